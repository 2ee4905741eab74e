"""What a tile holds: sums of draws by block, and each cell's mean and interval, for everyone and for each group."""

from dataclasses import replace

import numpy as np

from peoplegrid.draws.generator import Selection, draw_sums, draw_sums_and_moments
from peoplegrid.forecast.drift import noise_of_places
from peoplegrid.population.cells import cell_drift_variance, drift_factors, drifted, group_shares
from peoplegrid.population.counts import Places
from peoplegrid.population.derived import mapped_quantities
from peoplegrid.population.known import UnderKnownTotals
from peoplegrid.population.plan import Plan
from peoplegrid.predict.quantiles import TAIL, cell_summaries, intervals_of_rates

STEP = 2_000_000  # cells × draws that known totals may hold in memory at once


def draw_summaries(expected: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Mean, lower and upper, (rows, 3), of rows of draws."""
    from peoplegrid.draws.summaries import quantile  # pandas, which most maps are made without

    ordered = np.sort(people, axis=1)
    return np.column_stack([expected.mean(axis=1), quantile(ordered, TAIL), quantile(ordered, 1 - TAIL)])


def predict_blocks(plan: Plan, start: int, stop: int) -> dict[str, np.ndarray]:
    """`block_sums`, which known totals do not touch; and (cells, 3) mean, lower and upper as `people` and by group.

    A square's mean is that of all its people, and its interval is that of one of its cells.
    """
    first, known = plan.index.block_first[start : stop + 1], UnderKnownTotals(plan) if plan.known else None
    if known is None:
        return _Blocks(plan, first, None).summarise()
    step = max(1, STEP // plan.recipe.n_draws // int(np.diff(first).max()))
    steps = [_Blocks(plan, first[at : at + step + 1], known).summarise() for at in range(0, stop - start, step)]
    made = {name: np.concatenate([part[name] for part in steps]) for name in steps[0]}
    return made | {"block_sums": plan.expected(Selection.consecutive(first)).astype(np.float32)}


class _Blocks:
    """Consecutive blocks of cells, whose edges are `first`.

    Cells are of one *kind* if they share their group and their counted areas. A known total's factor, or an age-sex
    share, goes through the generator as part of the level of a kind.
    """

    def __init__(self, plan: Plan, first: np.ndarray, known: UnderKnownTotals | None) -> None:
        start, stop = first[[0, -1]]
        self.plan, self.known, self.cell = plan, known, np.arange(start, stop)
        self.blocks, self.area = Selection.consecutive(first - start), plan.area(self.cell)
        features, mix = plan.cells.take(slice(start, stop)), known.members.mixes(start, stop) if known else 0
        _, example, self.kind = np.unique(mix * len(plan.groups) + features.group, True, True)
        self.group, self.features = features.group[example], replace(features, group=self.kind.astype(np.int32))
        self.recipe = plan.recipe.of_groups(self.group)
        self.factor = known.cell_factors(start + example) if known else np.ones((len(example), 1), np.float32)
        # Moments do not describe the cells of a patch that holds much of a counted area. The small ones among those
        # take their intervals from draws of their rates, and the large ones from draws of their people.
        self.small = self.large = np.empty(0, int)
        if known and (is_drawn := known.members.drawn[start:stop]).any():
            is_small = known.holds_little(start, self._of_share()[1][:, 0])
            self.small, self.large = np.flatnonzero(is_drawn & is_small), np.flatnonzero(is_drawn & ~is_small)

    def summarise(self) -> dict[str, np.ndarray]:
        sums, people = self._of_share()
        shares, quantities = group_shares(self.plan, self.group), mapped_quantities(self.plan)
        for name, quantity in quantities.items():
            shares[name] = quantity.per_person(self.group), np.zeros(len(self.group), np.float32)
        groups = {name: self._of_share(*share, people[:, 0])[1] for name, share in shares.items()}
        if len(self.large):
            people[self.large], drawn = self._large_cells(shares)
            for name, summaries in drawn.items():
                groups[name][self.large] = summaries
        for name, quantity in quantities.items():
            groups[name] = quantity.in_cells(self.plan, self.cell, people, groups[name])
        by_group = {f"group_{name}": summaries for name, summaries in groups.items()}
        return {"block_sums": sums.astype(np.float32), "people": people} | by_group

    def _of_share(
        self, share: np.ndarray | float = 1.0, variance: np.ndarray | float = 0.0, everyone: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The sums of blocks and the summaries of cells, for a (kinds, draws) share of the people.

        `variance` is that of the log of the share between the cells of each kind. The share drifts as `everyone` does,
        which is the mean people of each cell.
        """
        plan, small, factor = self.plan, self.small, self.factor * share
        assert plan.quantile_table is not None
        level = self.recipe.group_level + np.log(np.maximum(factor, np.float32(1e-30)))
        recipe = replace(self.recipe, group_level=level)
        sums, moments = draw_sums_and_moments(self.features, recipe, self.blocks)
        everyone = moments[:, 0] if everyone is None else everyone
        of_share = np.broadcast_to(np.float32(variance), len(self.group))[self.kind]
        total = of_share + cell_drift_variance(plan, everyone)
        moments[:, 1] -= total / 2 + np.log(self.area)
        moments[:, 2] = np.sqrt(moments[:, 2] ** 2 + total)
        moments[(factor.max(axis=1) == 0)[self.kind]] = 0, 0, 1, 1, 0  # always empty
        summaries = cell_summaries(moments, plan.quantile_table)
        if len(small):
            rates = draw_sums(self.features, recipe, Selection.each(small, 1 / self.area[small]))
            rates *= drift_factors(plan, everyone[small], self.cell[small])
            if (sd := np.sqrt(of_share[small, None])).any():  # with other keys than drift, and so other noise
                rates *= np.exp(sd * noise_of_places(recipe.bank, ~self.cell[small]) - sd**2 / 2)
            summaries[small, 1:] = intervals_of_rates(rates)
        return sums, summaries

    def _large_cells(
        self, shares: dict[str, tuple[np.ndarray, np.ndarray]]
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The summaries of everyone, and of each share."""
        assert self.known is not None
        cell, kind, area = self.cell[self.large], self.kind[self.large], self.area[self.large]
        seeds = [[self.plan.seed, 6, number] for number in cell.tolist()]
        drawn = self.known.draw(Places.of(Selection.each(cell, np.ones(len(cell))), seeds))
        people, groups = drifted(self.plan, drawn, cell), {}
        for row in np.flatnonzero(area > 1).tolist():
            people[row] = np.random.default_rng([*seeds[row], 2]).binomial(people[row], 1 / area[row])
        for name, (share, variance) in shares.items():
            chosen, sd, in_group = share[kind], np.sqrt(variance[kind]), np.empty_like(people)
            for row, seed in enumerate(seeds):
                rng = np.random.default_rng([*seed, 1])
                chance = chosen[row] * rng.lognormal(-(sd[row] ** 2) / 2, sd[row], people.shape[1])
                in_group[row] = rng.binomial(people[row], np.minimum(chance, 1))
            groups[name] = draw_summaries(drawn.expected * chosen, in_group)
        return draw_summaries(drawn.expected, people), groups
