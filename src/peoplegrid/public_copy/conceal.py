"""A plan for publication: the same map, without the parts that show where the survey went.

Only lattice nodes near clusters are fitted, so a store's list of them is a map of the survey. Decoys would not help:
anyone can tell a node that was drawn from the prior. So the fine nodes are dropped, and like all others are then drawn
from the prior. What they said is put back in two places: each cell's mean, which the raster publishes anyway, and the
total of each settlement type in each region, draw by draw.
"""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np

from peoplegrid.core.threads import in_threads
from peoplegrid.draws.generator import Selection, draw_sums_and_moments
from peoplegrid.draws.recipe import Features, Recipe
from peoplegrid.geo.crs import cell_metres
from peoplegrid.geo.grid import Grid
from peoplegrid.model.lattice import FINEST, GROWTH, field_and_lattice
from peoplegrid.population.plan import Plan
from peoplegrid.predict.totals.constrain import constrained_again

NEAREST = 5000  # metres; lattices with nodes closer together than this are dropped
NOBODY = 1e-9  # people
CHUNK = 2**15  # cells; a thread takes whole groups that hold about so many


def concealed(plan: Plan, threads: int = 1) -> Plan:
    if not is_fine(plan.recipe.node_key, plan.grid).any():
        return plan
    plan = _without_fine_nodes(plan, threads)
    return constrained_again(plan) if plan.known else plan


def is_fine(keys: np.ndarray, grid: Grid) -> np.ndarray:
    _, scale = field_and_lattice(keys)
    return np.asarray(FINEST * GROWTH**scale * np.min(cell_metres(grid, np.array([grid.height / 2]))) < NEAREST)


def _without_fine_nodes(plan: Plan, threads: int) -> Plan:
    cells, recipe = plan.cells, plan.recipe
    # A code for each group's type and region. Groups that are tracts are too small for their totals to be kept.
    kept_by = np.unique(plan.groups, axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(kept_by[cells.group], kind="stable")
    groups = Selection.by_owner(kept_by[cells.group[order]], order, np.ones(len(order)), kept_by.max() + 1)
    edges = np.unique([0, *groups.owner[CHUNK::CHUNK], len(groups)])
    parts = [groups.sets(slice(*own)) for own in itertools.pairwise(edges)]

    def totals_and_means(cells: Features, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
        drawn = list(in_threads(partial(draw_sums_and_moments, cells, recipe), parts, threads, ahead=len(parts)))
        return np.concatenate([sums for sums, _ in drawn]), np.concatenate([moments[:, 0] for _, moments in drawn])

    totals, means = totals_and_means(cells, recipe)

    def with_old_means(recipe: Recipe) -> Features:
        offset = cells.offset.copy()
        offset[order] += _log_ratio(means, totals_and_means(cells, recipe)[1])
        return replace(cells, offset=offset)

    kept = ~is_fine(recipe.node_key, plan.grid)
    recipe = replace(recipe, node_key=recipe.node_key[kept], node_value=recipe.node_value[kept])
    shift = _log_ratio(totals, totals_and_means(with_old_means(recipe), recipe)[0])
    recipe = replace(recipe, group_level=recipe.group_level + shift[kept_by])
    return replace(plan, cells=with_old_means(recipe), recipe=recipe)


def _log_ratio(wanted: np.ndarray, found: np.ndarray) -> np.ndarray:
    """No factor helps where nobody is found. Where nobody is wanted, next to nobody is left."""
    ratio = np.divide(np.maximum(wanted, NOBODY), found, out=np.ones_like(wanted), where=found > 0)
    return np.asarray(np.log(ratio), np.float32)
