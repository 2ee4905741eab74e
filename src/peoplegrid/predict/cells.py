"""What a tile holds: sums of draws by block, and each cell's mean and interval, for everyone and for age-sex groups."""

from dataclasses import replace

import numpy as np

from peoplegrid.ages import Shares
from peoplegrid.files import load_array
from peoplegrid.predict.generator import Selection, draw_sums, draw_sums_and_moments
from peoplegrid.predict.known import Known, Membership
from peoplegrid.predict.quantiles import TAIL, cell_summaries
from peoplegrid.predict.store import Store

STEP = 4_000_000  # cells × draws that known totals may hold in memory at once


def load_shares(store: Store) -> Shares | None:
    return Shares.load(store.folder / "age_sex") if (store.folder / "age_sex").is_dir() else None


def draw_summaries(expected: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Mean, lower and upper, (rows, 3), of rows of draws."""
    from peoplegrid.summaries import quantile  # pandas, which most maps are made without

    ordered = np.sort(people, axis=1)
    return np.column_stack([expected.mean(axis=1), quantile(ordered, TAIL), quantile(ordered, 1 - TAIL)])


def predict_blocks(plan: Store, start: int, stop: int) -> dict[str, np.ndarray]:
    """`block_sums`, which known totals do not touch; and (cells, 3) mean, lower and upper as `people` and by group."""
    first = plan.index.block_first[start : stop + 1]
    blocks, table = Selection.consecutive(first), load_array(plan.folder / "quantile_table.npy")
    known, shares = Known.open(plan), load_shares(plan)
    if known is None:
        raw, moments = draw_sums_and_moments(plan.cells, plan.recipe, blocks)
        sums = raw
    else:
        raw, members = draw_sums(plan.cells, plan.recipe, blocks), Membership.load(plan.folder / "membership")
        step = max(1, STEP // plan.recipe.n_draws // int(np.diff(first).max()))
        steps = [_scaled(known, members, first[at : at + step + 1]) for at in range(0, len(blocks), step)]
        sums, moments = (np.concatenate(part) for part in zip(*steps, strict=True))
    made = {"people": cell_summaries(moments, table)}
    groups = {}
    if shares is not None:
        units, unit = np.unique(shares.units.ravel()[plan.cells.group[first[:-1]]], return_inverse=True)
        own = replace(shares, values=shares.values[units])
        for group in shares.groups:
            share, variance = own.of(group)[unit], np.log1p(own.cell_variation(group)[unit] ** 2)
            groups[f"group_{group}"] = share, variance
            made[f"group_{group}"] = cell_summaries(_of_group(moments, sums, blocks.owner, share, variance), table)
    if known is not None:
        _draw_cells(known, members, blocks, groups, made)
    return {"block_sums": raw.astype(np.float32), **made}


def _scaled(known: Known, members: Membership, first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sums and moments of blocks, with each cell's mix of factors added to the level of a group of its own."""
    recipe, features = known.store.recipe, known.store.cells.take(slice(first[0], first[-1]))
    entry = members.first[first[0] : first[-1] + 1]
    shared = (np.diff(entry) > 1) | (members.share[entry[:-1]] != 1)
    mix = np.where(shared, -1 - np.arange(len(shared)), members.area[entry[:-1]])
    _, example, kind = np.unique(mix * len(recipe.group_level) + features.group, return_index=True, return_inverse=True)
    factor = np.zeros((len(example), recipe.n_draws), np.float32)
    start, count = entry[example], np.diff(entry)[example]
    for nth in range(count.max()):
        at = start[count > nth] + nth
        factor[count > nth] += members.share[at, None].astype(np.float32) * known.areas.factor[members.area[at]]
    group = features.group[example]
    recipe = replace(
        recipe,
        group_level=recipe.group_level[group] + np.log(np.maximum(factor, 1e-30)),
        group_contrast=recipe.group_contrast[group],
        group_emptiness=recipe.group_emptiness[group] if len(recipe.group_emptiness) else recipe.group_emptiness,
        group_index=recipe.group_index[group],
    )
    features = replace(features, group=kind.astype(np.int32))
    sums, moments = draw_sums_and_moments(features, recipe, Selection.consecutive(first - first[0]))
    moments[~factor.any(axis=1)[kind]] = 0, 0, 1, 1  # counted as empty
    return sums, moments


def _of_group(
    moments: np.ndarray, sums: np.ndarray, block: np.ndarray, share: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """A group's moments, from its (blocks, draws) share and the variance of that share's log between cells.

    Shares are fitted apart from densities, so their moments add. The mean share is weighted by the block's draws, so
    that the cells of a block add up to what a query gives.
    """
    log_share, weight = np.log(np.maximum(share, 1e-30)), sums + 1e-30
    scaled = moments.copy()
    scaled[:, 0] *= ((weight * share).sum(axis=1) / weight.sum(axis=1))[block]
    scaled[:, 1] += (log_share.mean(axis=1) - variance / 2)[block]
    scaled[:, 2] = np.sqrt(moments[:, 2] ** 2 + (log_share.var(axis=1) + variance)[block])
    return scaled


def _draw_cells(
    known: Known,
    members: Membership,
    blocks: Selection,
    groups: dict[str, tuple[np.ndarray, np.ndarray]],
    made: dict[str, np.ndarray],
) -> None:
    """Summarise from draws the cells that hold so much of a counted area that moments do not describe them."""
    drawn, block, seed = np.flatnonzero(members.drawn[blocks.cell]), blocks.owner, known.store.about["seed"]
    step = max(1, STEP // 4 // known.store.recipe.n_draws)
    for at in range(0, len(drawn), step):
        own = drawn[at : at + step]
        cell = blocks.cell[own]
        seeds = [[seed, 6, number] for number in cell.tolist()]
        expected, people = known.draw_cells(members, cell, np.arange(len(cell)), seeds)
        made["people"][own] = draw_summaries(expected, people)
        for name, (share, variance) in groups.items():
            chosen, sd = share[block[own]], np.sqrt(variance[block[own]])
            in_group = np.empty_like(people)
            for row, key in enumerate(seeds):
                rng = np.random.default_rng([*key, 1])
                chance = chosen[row] * rng.lognormal(-(sd[row] ** 2) / 2, sd[row], people.shape[1])
                in_group[row] = rng.binomial(people[row], np.minimum(chance, 1))
            made[name][own] = draw_summaries(expected * chosen, in_group)
