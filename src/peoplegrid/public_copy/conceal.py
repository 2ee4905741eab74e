"""A plan for publication: the same map, without the parts that show where the survey went.

Only lattice nodes near clusters are fitted, so a store's list of them is a map of the survey. Decoys would not help:
anyone can tell a node that was drawn from the prior. So the fine nodes are dropped, and like all others are then drawn
from the prior. What they said is put back in two places: each cell's mean, which the raster publishes anyway, and the
total of each settlement type in each region, draw by draw.
"""

from dataclasses import replace

import numpy as np

from peoplegrid.draws.generator import Selection, draw_sums, draw_sums_and_moments
from peoplegrid.draws.recipe import Features, Recipe
from peoplegrid.geo.crs import cell_metres
from peoplegrid.geo.grid import Grid
from peoplegrid.model.lattice import FINEST, GROWTH, field_and_lattice
from peoplegrid.population.plan import Plan
from peoplegrid.predict.totals.constrain import constrained_again

NEAREST = 5000  # metres; lattices with nodes closer together than this are dropped
NOBODY = 1e-9  # people


def concealed(plan: Plan) -> Plan:
    if not is_fine(plan.recipe.node_key, plan.grid).any():
        return plan
    plan = _without_fine_nodes(plan)
    return constrained_again(plan) if plan.known else plan


def is_fine(keys: np.ndarray, grid: Grid) -> np.ndarray:
    _, scale = field_and_lattice(keys)
    return np.asarray(FINEST * GROWTH**scale * np.min(cell_metres(grid, np.array([grid.height / 2]))) < NEAREST)


def _without_fine_nodes(plan: Plan) -> Plan:
    cells, recipe = plan.cells, plan.recipe
    # A code for each group's type and region. Groups that are tracts are too small for their totals to be kept.
    kept_by = np.unique(plan.groups, axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(kept_by[cells.group], kind="stable")
    groups = Selection.by_owner(kept_by[cells.group[order]], order, np.ones(len(order)), kept_by.max() + 1)
    totals, moments = draw_sums_and_moments(cells, recipe, groups)

    def with_old_means(recipe: Recipe) -> Features:
        offset = cells.offset.copy()
        offset[order] += _log_ratio(moments[:, 0], draw_sums_and_moments(cells, recipe, groups)[1][:, 0])
        return replace(cells, offset=offset)

    kept = ~is_fine(recipe.node_key, plan.grid)
    recipe = replace(recipe, node_key=recipe.node_key[kept], node_value=recipe.node_value[kept])
    shift = _log_ratio(totals, draw_sums(with_old_means(recipe), recipe, groups))
    recipe = replace(recipe, group_level=recipe.group_level + shift[kept_by])
    return replace(plan, cells=with_old_means(recipe), recipe=recipe)


def _log_ratio(wanted: np.ndarray, found: np.ndarray) -> np.ndarray:
    """No factor helps where nobody is found. Where nobody is wanted, next to nobody is left."""
    ratio = np.divide(np.maximum(wanted, NOBODY), found, out=np.ones_like(wanted), where=found > 0)
    return np.asarray(np.log(ratio), np.float32)
