"""Scaling the cells so that a GIS finds the known totals in the mean raster.

Factors alone meet a total in every draw, but they make a cell that two areas share denser on one side of the border,
and a GIS takes a cell as even. So each cell is first given a multiplier, after which the mean density is the same on
both sides. The multipliers come from one scale for each area, found by iterative proportional fitting.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from peoplegrid.draws.generator import Selection
from peoplegrid.population.known import capacity, room
from peoplegrid.population.plan import Plan

STEP = 2_000_000  # areas or cells × draws, in float64 at once
EMPTY = 1e-12  # expected people; a draw with fewer says nothing about where an area's people live
WHOLE = 1 - 1e-6  # of the part of a cell in which people may live
# Limits of the log scale of an area with no cell of its own. The lower is narrow, as it thins out its neighbours too.
UNRESOLVED_LIMITS = np.log([[0.25], [1000.0]])
CORRECTION_LIMIT = 2  # of the log of the corrections for the draws' factors
TOLERANCE = 2e-5  # of an area's total
FITTING_ROUNDS, CORRECTION_ROUNDS = 300, 12


@dataclass(frozen=True)
class Balanced:
    log_multiplier: np.ndarray  # (cells,)
    is_empty: np.ndarray  # bool (areas, draws): the cells that should hold most of the area's people hold nobody
    error: np.ndarray  # (areas,): what a GIS finds in the mean raster, less the total


def steps(n: int, draws: int) -> list[slice]:
    """Ranges of n things whose draws fit in memory together."""
    step = max(1, STEP // draws)
    return [slice(at, min(at + step, n)) for at in range(0, n, step)]


def balance(plan: Plan, inside: Selection, uncounted: np.ndarray, mean: np.ndarray, total: np.ndarray) -> Balanced:
    """`uncounted` is the share of each cell that keeps the model's people, and `mean` is the model's mean there.

    An area's factor is low in the draws in which its cells are high, so even after fitting, the two sides of a cell
    differ a little on average. That is measured on the draws, and the fit is repeated with corrected targets.
    """
    cells, target = _Cells(plan, inside, uncounted, mean, total), total.mean(axis=1)
    scale, correction = np.zeros(len(target)), np.zeros(len(target))
    is_empty = cells.empty_draws(cells.fit(target, scale)[0])
    for _ in range(CORRECTION_ROUNDS):
        scale, is_free = cells.fit(target * np.exp(correction), scale)
        transfers = cells.transfers(cells.measure(scale, is_empty), scale)
        # Nothing can be done about what passes to and from an area whose scale is at its limit.
        movable = sparse.diags_array(np.append(is_free, True).astype(float))
        among_free = movable @ transfers @ movable
        gain = _net_gain(among_free)
        if (np.abs(gain) <= TOLERANCE * target)[cells.is_resolved].all():
            break
        # Raising an area's target lowers its factors, and in proportion the people that it loses to each neighbour.
        loss = among_free.sum(axis=0)[:-1] + 1e-6 * target + EMPTY
        change = spsolve(sparse.csc_array(sparse.diags_array(loss) - among_free[:-1, :-1]), -gain)
        correction = np.clip(correction + change, -CORRECTION_LIMIT, CORRECTION_LIMIT)
    return Balanced(cells.log_multiplier(scale), is_empty, _net_gain(transfers))


def _net_gain(transfers: sparse.sparray) -> np.ndarray:
    return np.asarray(transfers.sum(axis=1) - transfers.sum(axis=0))[:-1]


class _Cells:
    """The cells of the counted areas: those that an area has to itself, and those that it shares.

    The sea and areas that count nobody share no cell, as none of its people are theirs. All of an area's own cells take
    its scale, so only their sums are kept. `area`, `cell` and `part` have an entry for each area in each shared cell.
    """

    def __init__(
        self, plan: Plan, inside: Selection, uncounted: np.ndarray, mean: np.ndarray, total: np.ndarray
    ) -> None:
        self.plan, self.total, self.n, self.n_cells = plan, total, len(inside), len(mean)
        inside = inside.entries(total.max(axis=1)[inside.owner] > 0)
        inhabited = np.bincount(inside.cell, inside.weight, len(mean)) + uncounted
        part = inside.weight / inhabited[inside.cell]
        is_shared = ~np.isin(inside.cell, inside.cell[part > WHOLE])
        self.own, self.shared = inside.entries(part > WHOLE), inside.entries(is_shared)
        self.own_mean = np.bincount(self.own.owner, self.own.weight * mean[self.own.cell], self.n)
        self.own_draws = np.zeros((self.n, plan.recipe.n_draws), np.float32)
        for some in steps(self.n, plan.recipe.n_draws) if len(self.shared.cell) else []:
            self.own_draws[some] = plan.expected(self.own.sets(some))
        self.is_resolved = self.own_mean > EMPTY

        self.area, self.part = self.shared.owner, part[is_shared]
        self.shared_cells, self.cell = np.unique(self.shared.cell, return_inverse=True)
        self.mean, self.uncounted = mean[self.shared_cells], uncounted[self.shared_cells]
        self.uncounted_part = self.uncounted / inhabited[self.shared_cells]
        # Where all is counted, the model's overall level does not matter, and limits are set around the counts' level.
        expected = (inside.weight * mean[inside.cell]).sum()
        self.level = 0 if uncounted.any() else np.log((total.mean(axis=1).sum() + EMPTY) / (expected + EMPTY))

    def _shared_log_multiplier(self, scale: np.ndarray) -> np.ndarray:
        """The average of the log scales in each shared cell, where that of uncounted land is 0.

        It is capped so that no area's part holds more than the whole cell would at that area's own scale. A camp then
        fills its own cells, and does not spill into its neighbours' halves of the others.
        """
        found = np.bincount(self.cell, self.part * scale[self.area], len(self.mean)).astype(float)
        np.minimum.at(found, self.cell, scale[self.area] - np.log(self.part))
        with np.errstate(divide="ignore"):
            return np.asarray(np.minimum(found, -np.log(self.uncounted_part)))

    def log_multiplier(self, scale: np.ndarray) -> np.ndarray:
        found = np.zeros(self.n_cells)
        found[self.own.cell], found[self.shared_cells] = scale[self.own.owner], self._shared_log_multiplier(scale)
        return found

    def _held(self, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each area's mean people before factors, in its own cells and in shared ones."""
        people = self.shared.weight * (self.mean * np.exp(self._shared_log_multiplier(scale)))[self.cell]
        return self.own_mean * np.exp(scale), np.bincount(self.area, people, self.n)

    def fit(self, target: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log scales at which the areas hold their targets, and which of them are within their limits."""
        low, high = self.level + np.where(self.is_resolved, [[-np.inf], [np.inf]], UNRESOLVED_LIMITS)
        for _ in range(FITTING_ROUNDS):
            own, shared = self._held(scale)
            step = np.log((target + EMPTY) / (own + shared + EMPTY))
            scale, before = np.clip(scale + step, low, high), scale
            if np.abs(scale - before).max() < TOLERANCE / 100:
                break
        return scale, (low < scale) & (scale < high)

    def empty_draws(self, scale: np.ndarray) -> np.ndarray:
        """`Balanced.is_empty`. A factor would put all the people of such a draw into the shared cells."""
        own, shared = self._held(scale)
        return np.asarray((self.own_draws == 0) & ((own > shared) & (shared > 0))[:, None])

    def measure(self, scale: np.ndarray, is_empty: np.ndarray) -> np.ndarray:
        """Each entry's mean people once the factors are applied, as `UnderKnownTotals` applies them."""
        plan, recipe = self.plan, self.plan.recipe
        weight = self.shared.weight * np.exp(self._shared_log_multiplier(scale))[self.cell]
        shared = Selection(self.shared.cell, weight, self.shared.first)
        people, to_spread = np.zeros(len(weight)), np.zeros(self.n)
        for some in steps(self.n, recipe.n_draws):
            sets, first = shared.sets(some), shared.first[some.start]
            raw = self.own_draws[some] * np.exp(scale[some, None]) + plan.expected(sets)
            factor = factors(self.total[some], raw, is_empty[some])
            to_spread[some] = (self.total[some] * (factor == 0)).mean(axis=1)
            for entries in steps(len(sets.cell), recipe.n_draws):
                each = Selection.each(sets.cell[entries], sets.weight[entries])
                scaled = plan.expected(each) * factor[self.area[first:][entries] - some.start]
                people[first:][entries] = scaled.mean(axis=1)

        space = weight * room(self.plan, shared.cell)
        capacities = capacity(self.plan, self.own) * np.exp(scale) + np.bincount(self.area, space, self.n)
        return np.asarray(people + to_spread[self.area] * space / capacities[self.area])

    def transfers(self, people: np.ndarray, scale: np.ndarray) -> sparse.sparray:
        """The people of the column's area that a GIS gives to the row's. Uncounted land is the last area."""
        n_cells = len(self.mean)
        where = np.append(self.area, np.full(n_cells, self.n)), np.append(self.cell, np.arange(n_cells))
        uncounted = self.uncounted * self.mean * np.exp(self._shared_log_multiplier(scale))
        parts = sparse.csr_array((np.append(self.part, self.uncounted_part), where), shape=(self.n + 1, n_cells))
        return parts @ sparse.csr_array((np.append(people, uncounted), where), shape=parts.shape).T


def factors(total: np.ndarray, raw: np.ndarray, is_empty: np.ndarray) -> np.ndarray:
    """What takes the generator's draws to the totals; 0 where the people must be spread by capacity instead."""
    return np.where((raw > EMPTY) & ~is_empty, total / np.maximum(raw, EMPTY), 0)
