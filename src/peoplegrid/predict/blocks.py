"""What a tile holds: sums of draws by block, and each cell's mean and interval, for everyone and for each group."""

from dataclasses import replace

import numpy as np

from peoplegrid.draws.generator import Selection, draw_sums, draw_sums_and_moments
from peoplegrid.forecast.drift import noise_of_places
from peoplegrid.population.cells import cell_drift_variance, drifted, group_shares
from peoplegrid.population.counts import Places
from peoplegrid.population.derived import mapped_quantities
from peoplegrid.population.known import UnderKnownTotals
from peoplegrid.population.plan import Plan
from peoplegrid.predict.quantiles import TAIL, cell_summaries, intervals_of_rates

STEP = 2_000_000  # cells × draws that known totals may hold in memory at once
NO_CELLS = np.empty(0, int)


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
        return _summarise(plan, first, None)
    step = max(1, STEP // plan.recipe.n_draws // int(np.diff(first).max()))
    steps = [_summarise(plan, first[at : at + step + 1], known) for at in range(0, stop - start, step)]
    made = {name: np.concatenate([part[name] for part in steps]) for name in steps[0]}
    return made | {"block_sums": draw_sums(plan.cells, plan.recipe, Selection.consecutive(first)).astype(np.float32)}


def _summarise(plan: Plan, first: np.ndarray, known: UnderKnownTotals | None) -> dict[str, np.ndarray]:
    """A factor, or an age-sex share, goes through the generator as part of the level of a cell's group."""
    features, blocks = plan.cells.take(slice(first[0], first[-1])), Selection.consecutive(first - first[0])
    table = plan.quantile_table
    assert table is not None
    mix = known.members.mixes(first[0], first[-1]) if known else 0
    key = mix * len(plan.recipe.group_level) + features.group
    _, example, kind = np.unique(key, return_index=True, return_inverse=True)
    group, features = features.group[example], replace(features, group=kind.astype(np.int32))
    recipe, log_area = plan.recipe.of_groups(group), np.log(plan.area(np.arange(first[0], first[-1])))

    def scaled(
        factor: np.ndarray, of_kind: np.ndarray, small: np.ndarray, everyone: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`of_kind` is the variance of the log of more noise, of mean one, in each cell. Drift is added to it.

        The cells `small` take their intervals from draws of their rates, and the others from moments. A group
        drifts as `everyone` does, which is the mean people of each cell.
        """
        level = recipe.group_level + np.log(np.maximum(factor, np.float32(1e-30)))
        own = replace(recipe, group_level=level)
        sums, moments = draw_sums_and_moments(features, own, blocks)
        variance = of_kind[kind] + cell_drift_variance(plan, moments[:, 0] if everyone is None else everyone)
        moments[:, 1] -= variance / 2 + log_area
        moments[:, 2] = np.sqrt(moments[:, 2] ** 2 + variance)
        moments[(factor.max(axis=1) == 0)[kind]] = 0, 0, 1, 1, 0  # always empty
        summaries = cell_summaries(moments, table)
        if len(small):
            rates = draw_sums(features, own, Selection(small, np.exp(-log_area[small]), np.arange(len(small) + 1)))
            if (sd := np.sqrt(variance[small, None])).any():
                rates *= np.exp(sd * noise_of_places(recipe.bank, first[0] + small) - sd**2 / 2)
            summaries[small, 1:] = intervals_of_rates(rates)
        return sums, summaries

    # Moments do not describe the cells of a patch that holds much of a counted area, so those are drawn.
    factor, small, large = np.ones((len(group), 1), np.float32), NO_CELLS, NO_CELLS
    no_variance = np.zeros(len(group), np.float32)
    if known is not None:
        factor, is_drawn = known.cell_factors(first[0] + example), known.members.drawn[first[0] : first[-1]]
        if is_drawn.any():
            mean = scaled(factor, no_variance, NO_CELLS)[1][:, 0]
            is_small = known.holds_little(first[0], mean)
            small, large = np.flatnonzero(is_drawn & is_small), np.flatnonzero(is_drawn & ~is_small)
    sums, people = scaled(factor, no_variance, small)
    made, groups = {"block_sums": sums.astype(np.float32), "people": people}, {}
    if plan.shares is not None:
        for name, (share, variance) in group_shares(plan, group).items():
            groups[f"group_{name}"], made[f"group_{name}"] = (
                (share, variance),
                scaled(factor * share, variance, small, people[:, 0])[1],
            )
    quantities = mapped_quantities(plan)
    for name, quantity in quantities.items():
        share = quantity.per_person(group)
        groups[f"group_{name}"] = share, no_variance
        made[f"group_{name}"] = scaled(factor * share, no_variance, small, people[:, 0])[1]
    if known is not None and len(large):
        _draw_cells(known, first[0], large, kind, groups, made)
    for name, quantity in quantities.items():
        cell, following = np.arange(first[0], first[-1]), made[f"group_{name}"]
        made[f"group_{name}"] = quantity.in_cells(plan, cell, made["people"], following)
    return made


def _draw_cells(
    known: UnderKnownTotals,
    start: int,
    own: np.ndarray,
    kind: np.ndarray,
    groups: dict[str, tuple[np.ndarray, np.ndarray]],
    made: dict[str, np.ndarray],
) -> None:
    """Summarise the cells `start + own` from draws of their people."""
    seeds = [[known.plan.seed, 6, cell] for cell in (start + own).tolist()]
    drawn = known.draw(Places.of(Selection(start + own, np.ones(len(own)), np.arange(len(own) + 1)), seeds))
    expected = drawn.expected
    people = drifted(known.plan, drawn.people, start + own, drawn.pinned, drawn.counted_after)
    area = known.plan.area(start + own)
    for row in np.flatnonzero(area > 1).tolist():
        people[row] = np.random.default_rng([*seeds[row], 2]).binomial(people[row], 1 / area[row])
    made["people"][own] = draw_summaries(expected, people)
    for name, (share, variance) in groups.items():
        chosen, sd, in_group = share[kind[own]], np.sqrt(variance[kind[own]]), np.empty_like(people)
        for row, seed in enumerate(seeds):
            rng = np.random.default_rng([*seed, 1])
            chance = chosen[row] * rng.lognormal(-(sd[row] ** 2) / 2, sd[row], people.shape[1])
            in_group[row] = rng.binomial(people[row], np.minimum(chance, 1))
        made[name][own] = draw_summaries(expected * chosen, in_group)
