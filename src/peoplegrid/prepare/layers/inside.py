"""Where in their cells the exposure lies, for layers that know more than the grid does: features, and finer rasters."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import shapely

from peoplegrid.core.files import Arrays
from peoplegrid.geo.coverage import cover
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import ranges, sample, under
from peoplegrid.io.mosaic import Mosaic

FINER = 1.4  # pixels along a cell's side, from which a raster is read more finely than the grid
MOST_SUBCELLS = 20_000_000  # that are read along the outlines of all clusters


@dataclass(frozen=True)
class Cut(Arrays):
    """Cells that outlines cover in part."""

    owner: np.ndarray  # the outline
    key: np.ndarray
    share: np.ndarray  # of the cell's area


@dataclass(frozen=True)
class Parts(Arrays):
    """Parts of such cells. One that holds no exposure is not listed, unless it is all that its outline covers there."""

    cut: np.ndarray  # the row of `Cut`
    held: np.ndarray  # the part's share of its cell's exposure
    share: np.ndarray  # the outline's share of the part


# Takes the outlines. It gives no part of a cell in which its layer has nothing.
Inside = Callable[[np.ndarray, Cut], Parts]


def inside_raster(mosaic: Mosaic) -> Inside | None:
    """Each cell is divided about as finely as the raster is."""
    grid = mosaic.grid
    if mosaic.pixels_per_cell < FINER:
        return None

    def parts(outlines: np.ndarray, cut: Cut) -> Parts:
        cells, cell = np.unique(cut.key, return_inverse=True)
        side = min(math.ceil(mosaic.pixels_per_cell - 0.1), max(2, math.isqrt(MOST_SUBCELLS // len(cells))))
        size = grid.cell_width / side, grid.cell_height / side
        fine = Grid(grid.crs, grid.west, grid.north, *size, grid.height * side, grid.width * side)
        (row, col), (down, across) = np.divmod(cells[:, None], grid.width), np.divmod(np.arange(side**2), side)
        keys = ((row * side + down) * fine.width + col * side + across).ravel()
        order = np.argsort(keys)
        values = np.nan_to_num(sample(replace(mosaic, grid=fine, method="sum", reach=0), fine, keys[order]))
        keys, of_cell, values = (part[values > 0] for part in (keys[order], order // side**2, values))
        total, runs = np.bincount(of_cell, values, len(cells)), cover(fine, outlines)
        run, subcell = under(runs, keys, fine.width)
        pairs = cut.owner * np.int64(len(cells)) + cell
        wanted = runs.owner[run] * np.int64(len(cells)) + of_cell[subcell]
        by_pair = np.argsort(pairs)
        row = by_pair[np.searchsorted(pairs[by_pair], wanted).clip(max=len(pairs) - 1)]
        found = Parts(row, values[subcell] / total[of_cell[subcell]], runs.share[run]).take(pairs[row] == wanted)
        empty = np.setdiff1d(np.flatnonzero(total[cell] > 0), found.cut)
        return Parts.concatenate([found, Parts(empty, np.zeros(len(empty)), np.ones(len(empty)))])

    return parts


@dataclass(frozen=True)
class Points(Arrays):
    """The centroids of features that are smaller than a cell, in order of key."""

    key: np.ndarray
    x: np.ndarray
    y: np.ndarray
    amount: np.ndarray


def inside_features(points: Points, in_cells: Callable[[np.ndarray], np.ndarray]) -> Inside:
    """A small feature lies where its centroid does. `in_cells` gives all that the cells with some sorted keys hold."""

    def parts(outlines: np.ndarray, cut: Cut) -> Parts:
        cells, cell = np.unique(cut.key, return_inverse=True)
        total = in_cells(cells)[cell]
        row, point = ranges(np.searchsorted(points.key, cut.key), np.searchsorted(points.key, cut.key, "right"))
        shapely.prepare(outlines)
        is_inside = shapely.intersects_xy(outlines[cut.owner[row]], points.x[point], points.y[point])
        small, inside = (np.bincount(row, points.amount[point] * part, len(cell)) for part in (1, is_inside))
        large = np.where(total - small > 1e-5 * total, total - small, 0)  # spread evenly; less is float32's rounding
        known = np.flatnonzero(total > 0)
        held = (inside + large * cut.share)[known] / (small + large)[known]
        return Parts(known, held, np.ones(len(known)))

    return parts
