"""Draws under known totals: each counted area scales the generator's draws by its own factor in each draw."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
import shapely

from peoplegrid.draws.generator import Selection
from peoplegrid.geo.windows import ranges
from peoplegrid.population.counts import Headcount, Modelled, Places
from peoplegrid.population.overlay import Overlay, cut
from peoplegrid.population.plan import Membership, Plan

STEP = 500  # pairs of a zone and an area whose draws are in memory at once
SMALL_SHARE = 0.05  # of an area; the sd of such a binomial share is within 3% of the Poisson sd
WHOLE = 1 - 1e-6  # of an area's people; the rest is the rounding of float32


def counts_of(plan: Plan) -> Modelled:
    """The object that gives a plan's draws for any weighted cells, under its known totals if it has any."""
    return UnderKnownTotals(plan) if plan.known else Modelled(plan)


def room(plan: Plan, cell: np.ndarray) -> np.ndarray:
    """Each cell's exposure times its covariates' effects. It places an area's people in draws that leave it empty.

    A square's exposure is land, so it is converted by the ratio of densities, and by its chance of being inhabited.
    """
    cells, log_room = plan.cells, plan.cells.offset[cell].astype(np.float64)
    if (is_square := cell >= plan.n_settled).any():
        from scipy.special import log_ndtr  # other queries start faster without SciPy

        square, recipe = cell[is_square], plan.recipe
        groups, group = np.unique(cells.group[square], return_inverse=True)
        log_ratio = recipe.group_level[groups].mean(axis=1) - plan.settled_level
        nobody = recipe.group_emptiness[groups].mean(axis=1)[group] + cells.emptiness[square]
        log_room[is_square] += log_ratio[group] + log_ndtr(-nobody)
    return np.exp(log_room)


def capacity(plan: Plan, selection: Selection) -> np.ndarray:
    """The `room` in each set."""
    return np.bincount(selection.owner, selection.weight * room(plan, selection.cell), len(selection))


class UnderKnownTotals(Modelled):
    def __init__(self, plan: Plan) -> None:
        assert plan.known is not None
        self.plan, self.areas = plan, plan.known
        self.counted_after = (
            self.areas.date - plan.forecast.surveyed if plan.forecast else np.zeros(len(self.areas.date))
        )

    @functools.cached_property
    def outlines(self) -> shapely.STRtree:
        return shapely.STRtree(self.areas.shapes())

    @functools.cached_property
    def _mean_total(self) -> np.ndarray:
        return np.asarray(self.areas.total.mean(axis=1))

    @property
    def members(self) -> Membership:
        assert self.plan.membership is not None, "a store has none, so its places must have shapes"
        return self.plan.membership

    def holds_little(self, start: int, mean: np.ndarray) -> np.ndarray:
        """For cells from `start` on, with these people: is a Poisson count as good as a binomial share of each area?"""
        entry = self.members.first[start : start + len(mean) + 1]
        most = self._most_in_small_cell[self.members.area[entry[0] : entry[-1]]]
        return np.asarray(mean < np.minimum.reduceat(most, entry[:-1] - entry[0]))

    @functools.cached_property
    def _most_in_small_cell(self) -> np.ndarray:
        """For each area. None of its cells is small if some draws leave it empty, and so place its people by `room`."""
        return np.append(np.where(self.areas.factor[:-1].all(axis=1), SMALL_SHARE * self._mean_total, 0), np.inf)

    def cell_factors(self, cell: np.ndarray) -> np.ndarray:
        """The factors of each cell's areas, mixed by their shares of it, (cells, draws)."""
        members, factor = self.members, np.zeros((len(cell), self.plan.recipe.n_draws), np.float32)
        start, count = members.first[cell], members.first[cell + 1] - members.first[cell]
        for nth in range(count.max()):
            entry = start[count > nth] + nth
            factor[count > nth] += (
                members.share[entry, None].astype(np.float32) * self.areas.factor[members.area[entry]]
            )
        return factor

    def draw(self, places: Places, times: np.ndarray | None = None) -> Headcount:
        drawn = self._draw(self._overlay(places), len(places.parts), places.seeds)
        if times is None:
            return drawn
        weighted = np.zeros((len(times), *drawn.expected.shape))
        for row in np.flatnonzero(times.any(axis=1)):
            weighted[row] = self._draw(self._overlay(places, times[row]), len(places.parts), places.seeds).expected
        return drawn._replace(weighted=weighted)

    def _overlay(self, places: Places, times: np.ndarray | None = None) -> Overlay:
        parts = places.parts
        if places.shapes is not None:
            return cut(self.plan, self.outlines, places.shapes, parts, places.first_part, times)
        members, weight = self.members, parts.weight if times is None else parts.weight * times
        which, entry = ranges(members.first[parts.cell], members.first[parts.cell + 1])
        part, area, share = parts.owner[which], members.area[entry], members.share[entry] * weight[which]
        return Overlay.of(places.place_of_part[part], area, part, parts.cell[which], share, np.zeros(len(area), bool))

    def _draw(self, overlay: Overlay, n_parts: int, seeds: Sequence[Sequence[int]]) -> Headcount:
        draws = self.plan.recipe.n_draws
        by_part, people = np.zeros((n_parts, draws)), np.zeros((len(seeds), draws), np.int64)
        held, pinned, years = np.zeros((3, len(seeds)))
        rng = functools.lru_cache(1)(lambda zone: np.random.default_rng(seeds[zone]))
        pairs = overlay.first_of_pair
        for at in range(0, len(pairs) - 1, STEP):
            edges = pairs[at : at + STEP + 1].tolist()
            selection = overlay.selection.sets(slice(edges[0], edges[-1]))
            raw, capacities = self.plan.expected(selection), capacity(self.plan, selection)
            for start, stop in itertools.pairwise(edges):
                zone, own = int(overlay.zone[start]), slice(start - edges[0], stop - edges[0])
                expected, counted = self._scale(
                    overlay.area[start], overlay.whole[start], raw[own], capacities[own], rng(zone)
                )
                by_part[overlay.part[start:stop]] += expected
                people[zone] += counted
                mean = expected.sum() / draws
                held[zone] += mean
                if overlay.area[start] < len(self.areas.total):
                    fixed = mean**2 / max(self._mean_total[overlay.area[start]], 1e-300)
                    pinned[zone] += fixed
                    years[zone] += fixed * self.counted_after[overlay.area[start]]
        years /= np.maximum(pinned, 1e-300)
        pinned /= np.maximum(held, 1e-300)
        return Headcount(by_part, people, np.where(pinned > WHOLE, 1, pinned), years, np.empty((0, n_parts, draws)))

    def _scale(
        self, area: int, whole: bool, raw: np.ndarray, capacities: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """What one zone holds of one area: expected people by part, and people."""
        factor = self.areas.factor[area]
        expected = raw * factor
        if area == len(self.areas.total):
            return expected, rng.poisson(expected.sum(axis=0))
        total = self.areas.total[area]
        if not factor.all():
            expected += capacities[:, None] / self.areas.capacity[area] * total * (factor == 0)
        share, count = expected.sum(axis=0) / np.maximum(total, 1e-300), np.rint(total).astype(np.int64)
        if whole:
            return expected / np.maximum(share, 1e-300), count
        return expected, rng.binomial(count, np.where(share > WHOLE, 1, share))
