"""The people of a population raster in each zone, by the exact share of each of its cells."""

import itertools
import logging
import math

import geopandas as gpd
import numpy as np
import shapely
from shapely.affinity import translate

from peoplegrid.config.layers import Layer
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings
from peoplegrid.geo.coverage import Runs, cover
from peoplegrid.geo.crs import TURNS, parse_crs, same_crs
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import Window, by_row
from peoplegrid.io import formats
from peoplegrid.io.locate import locate
from peoplegrid.io.mosaic import Mosaic
from peoplegrid.io.rasters import Raster, drop_fills, open_raster
from peoplegrid.io.vectors import repair, to_grid
from peoplegrid.query.formats import in_lonlat

log = logging.getLogger(__name__)
STRIP = 2**22  # cells read at a time
MOST_BEYOND = 0.05  # of a zone's area; with more of it past the raster's edges, its sum would mislead
LONGEST_EDGE = 0.02  # degrees; a longer edge bends noticeably when it is projected
MOST_CELLS = 2**34  # in the box around the zones: Russia at 100 m has a fifth as many


def raster_totals(source: Layer, areas: gpd.GeoDataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each zone's sum, and the share of its area in which the raster has data.

    The sum is NaN for a zone that has no data, or that reaches well past the raster's edges.
    The raster may come in tiles, and is read only under the zones.
    """
    rasters, findings = [open_raster(file, source) for file in locate(source, formats.RASTERS)], Findings()
    grid, shapes = _under_zones(rasters[0], areas)
    mosaic, runs = Mosaic(rasters, grid, "sum", drop_fills(findings)), cover(grid, shapes)
    within_edges = Mosaic(rasters, grid, "mean", missing_is_zero=True)  # which is NaN only where no tile lies
    runs, rows = by_row(runs), max(1, STRIP // grid.width)
    people, known, beyond = np.zeros((3, len(shapes)))
    for first, last in itertools.pairwise(np.searchsorted(runs.row, np.arange(0, grid.height + rows, rows))):
        if last == first:
            continue
        own = runs.take(slice(first, last))
        top, left = int(own.row[0]), int(own.start.min())
        window = Window(top, left, int(own.row[-1]) + 1 - top, int(own.stop.max()) - left)
        values = mosaic(window, slice(None)).reshape(window.height, window.width)
        if (values < 0).any():  # such as the -200 of GHS-POP, in a copy that has lost its tag
            findings.warn(f"{rasters[0].file.name} holds negative numbers, which are read as no data.")
        has_data = values >= 0
        people += _sums(np.where(has_data, values, 0), window, own, len(shapes))
        known += _sums(has_data, window, own, len(shapes))
        if not has_data.all():
            beyond += _sums(np.isnan(within_edges(window, slice(None))).reshape(values.shape), window, own, len(shapes))
    for warning in findings.warnings:
        log.warning("%s", warning)
    cells = np.nan_to_num(shapely.area(shapes)) / (grid.cell_width * grid.cell_height)
    share = np.divide(known, cells, out=np.zeros_like(known), where=cells > 0)
    is_covered = (share > 1e-6) & (beyond <= MOST_BEYOND * cells)
    return np.where(is_covered, people, np.nan), np.where(share > 1 - 1e-6, 1, share)


def _sums(values: np.ndarray, window: Window, runs: Runs, n_zones: int) -> np.ndarray:
    before = np.zeros((window.height, window.width + 1))
    np.cumsum(values, axis=1, dtype=np.float64, out=before[:, 1:])
    row = runs.row - window.row
    in_run = before[row, runs.stop - window.col] - before[row, runs.start - window.col]
    return np.bincount(runs.owner, runs.share * in_run, n_zones)


def _under_zones(raster: Raster, areas: gpd.GeoDataFrame) -> tuple[Grid, np.ndarray]:
    """The part of the raster's lattice that holds the zones, and their shapes in its CRS."""
    a, b, west, d, e, north = tuple(raster.transform)[:6]
    lattice = Grid(raster.crs, west, north, math.hypot(a, d), math.hypot(b, e), *raster.shape)
    if same_crs(raster.crs, areas.crs) or parse_crs(raster.crs).is_geographic:
        areas = to_grid(areas, lattice)
    else:
        areas = repair(_cut_at_antimeridian(in_lonlat(areas)).to_crs(raster.crs))
    left, bottom, right, top = areas.total_bounds
    if not np.isfinite(left):
        raise InputError(f"No zone can be placed on {raster.file.name}. Check the CRS of both.")
    (first_row, first_col), (last_row, last_col) = lattice.position(left, top), lattice.position(right, bottom)
    row, col = math.floor(first_row), math.floor(first_col)
    grid = lattice.window(row, col, math.floor(last_row) + 1 - row, math.floor(last_col) + 1 - col)
    if grid.height * grid.width > MOST_CELLS:
        raise InputError(
            f"The zones span {grid.height:,} by {grid.width:,} cells of {raster.file.name}, and the limit is "
            f"{MOST_CELLS:,} cells. Check the CRS of both, or use a coarser raster."
        )
    return grid, areas.geometry.to_numpy()


def _cut_at_antimeridian(areas: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """A projection of the world, such as Mollweide's, puts the two sides of a zone at its opposite edges."""
    shapes, world = areas.geometry.to_numpy().copy(), shapely.box(-180, -90, 180, 90)
    for zone in np.flatnonzero((np.abs(shapely.bounds(shapes)[:, ::2]) > 180).any(axis=1)):
        parts = (translate(shapes[zone], turn) & world for turn in TURNS)
        shapes[zone] = shapely.union_all([part for part in parts if part.area])
    return gpd.GeoDataFrame(geometry=shapely.segmentize(shapes, LONGEST_EDGE), crs=areas.crs)
