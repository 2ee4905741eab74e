"""Cells that the outlines of the regions cover only in part, as at a coast or a national border.

The people of such a cell live in the part that is covered, which is called its land. So a zone's share of the cell is
its share of that land, and zones that cover the regions hold all of the cell's people. The land is represented by a few
points, since cutting each zone along a coastline would take longer than the rest of a query.

Slivers where neighbouring outlines overlap or leave a gap are not land either, so nobody is lost or counted twice.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely

from peoplegrid.core.files import Arrays
from peoplegrid.geo.coverage import Runs
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import under

WHOLE = 0.999  # of a cell; a smaller gap or overlap is the rounding of coordinates
MOST_OVERLAP = 0.5  # of a cell; a larger one is a region inside another, and no sliver
# Rows and columns within a cell. This low-discrepancy sequence spreads them evenly, and puts none on a regular border.
POINTS = (0.5 + np.outer(np.arange(1, 17), [0.7548776662466927, 0.5698402909980532])) % 1


@dataclass(frozen=True)
class Coast(Arrays):
    key: np.ndarray  # int64, sorted: row × width + column
    is_land: np.ndarray  # bool (cells, POINTS)
    shift: np.ndarray  # (cells, 2): added to POINTS; zero, unless a sliver of land would hold none of them

    @classmethod
    def of(cls, grid: Grid, regions: np.ndarray, runs: Runs, keys: np.ndarray) -> Self:
        """Among the cells with these sorted keys. `runs` is the cover of the regions' shapes."""
        run, cell = under(runs, keys, grid.width)
        covered = np.bincount(cell, runs.share[run], len(keys))
        is_cut = (covered > 0) & (np.abs(covered - 1) > 1 - WHOLE) & (covered < 1 + MOST_OVERLAP)
        run, cell, n = run[is_cut[cell]], (np.cumsum(is_cut) - 1)[cell[is_cut[cell]]], int(is_cut.sum())
        coast = cls(keys[is_cut], np.zeros((n, len(POINTS)), bool), np.zeros((n, 2)))
        holders = np.zeros((n, len(POINTS)))
        np.add.at(holders, cell, coast._holds(grid, regions, runs.owner[run], cell))
        coast.is_land[:] = holders == 1

        sliver = np.flatnonzero(~coast.is_land.any(axis=1))
        region = np.empty(n, int)
        by_share = np.argsort(runs.share[run])
        region[cell[by_share]] = runs.owner[run[by_share]]  # the largest share is written last
        row, col = np.divmod(coast.key[sliver], grid.width)
        boxes = shapely.box(*grid.centre(row + 0.5, col - 0.5), *grid.centre(row - 0.5, col + 0.5))
        x, y = shapely.bounds(shapely.point_on_surface(shapely.intersection(boxes, regions[region[sliver]])))[:, :2].T
        coast.shift[sliver] = np.column_stack(grid.position(x, y)) - np.column_stack([row, col]) - POINTS[0]
        coast.is_land[sliver, 0] = True
        return coast.take(np.isfinite(coast.shift[:, 0]))

    def shares(
        self, grid: Grid, shapes: np.ndarray, owner: np.ndarray, key: np.ndarray, share: np.ndarray
    ) -> np.ndarray:
        """Shares of cells' people, from the shares of their area that `shapes[owner]` cover."""
        entry = np.flatnonzero(share < 1)
        cell = np.searchsorted(self.key, key[entry])
        is_coastal = np.append(self.key, -1)[cell] == key[entry]
        entry, cell, share = entry[is_coastal], cell[is_coastal], share.copy()
        is_land = self.is_land[cell]
        share[entry] = (self._holds(grid, shapes, owner[entry], cell) & is_land).sum(axis=1) / is_land.sum(axis=1)
        return share

    def _holds(self, grid: Grid, shapes: np.ndarray, owner: np.ndarray, cell: np.ndarray) -> np.ndarray:
        """Which points of each cell lie in its owner's shape, (pairs, POINTS)."""
        used, which = np.unique(owner, return_inverse=True)
        copies = shapely.from_wkb(shapely.to_wkb(shapes[used]))  # a prepared shape cannot be shared between threads
        shapely.prepare(copies)
        corner = np.column_stack(np.divmod(self.key[cell], grid.width)) + self.shift[cell]
        row, col = np.moveaxis(corner[:, None] + POINTS, -1, 0)
        return np.asarray(shapely.contains_xy(copies[which, None], *grid.centre(row - 0.5, col - 0.5)))
