"""The land that known totals leave empty: finding it, and taking it out of the squares of unsettled land.

A raster spreads a square's people evenly over its land. If that took in the sea, or an area that counts nobody, a GIS
would find people there, and miss them in the counted area that they belong to.
"""

from dataclasses import replace

import numpy as np
import shapely

from peoplegrid.geo.coverage import cover
from peoplegrid.geo.windows import in_both
from peoplegrid.population.overlay import ROUNDING, THIN
from peoplegrid.population.plan import Plan

NO_LAND = 1e-30  # the share of its people that a square with no land left keeps, so that its log is finite


def is_only_margin(plan: Plan, shapes: np.ndarray, listed: np.ndarray, rest: np.ndarray) -> bool:
    """Is everywhere counted, but for the parts of cells that reach over the outer border, such as into the sea?

    Unsettled land outside the areas, or in their holes, is taken for water unless it is listed as an uncounted area.
    """
    if (rest[: plan.n_settled] > 1 - ROUNDING).any():
        return False
    is_counted = shapely.STRtree(shapely.point_on_surface(listed)).query(shapes, "intersects")[1]
    uncounted = np.delete(listed, is_counted)
    if (rest[plan.locate(cover(plan.grid, uncounted), len(uncounted)).cell] > ROUNDING).any():
        return False
    union = shapely.union_all(shapes)
    holes = shapely.difference(
        shapely.union_all(shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(union)))), union
    )
    return not (plan.locate_settled(cover(plan.grid, np.array([holes])), 1).weight > THIN).any()


def without_empty_land(plan: Plan, shapes: np.ndarray, is_empty: np.ndarray, has_uncounted: bool) -> Plan:
    """The squares keep their density."""
    assert plan.unsettled and plan.squares
    if has_uncounted:
        inhabited = shapely.difference(shapely.box(*plan.grid.bounds), shapely.union_all(shapes[is_empty]))
    else:
        inhabited = shapely.union_all(shapes[~is_empty])
    land = in_both(plan.unsettled.mapped, cover(plan.grid, np.array([inhabited])), plan.grid.width)
    _, position, cells = replace(plan.unsettled, mapped=land).under(land)
    area = np.zeros_like(plan.squares.area)
    area[plan.squares.by_key[position]] = cells
    offset = plan.cells.offset.copy()
    offset[plan.n_settled :] += np.log(np.maximum(area / plan.squares.area, NO_LAND))
    return replace(plan, cells=replace(plan.cells, offset=offset), squares=replace(plan.squares, area=area), land=land)
