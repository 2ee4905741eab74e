"""Writing a cloud-optimised GeoTIFF from the values of settled cells and of stretches of land, a strip at a time."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numba
import numpy as np
from isal import isal_zlib
from rasterio.io import MemoryFile

from peoplegrid.core.errors import ResultsError
from peoplegrid.core.files import full_disk
from peoplegrid.geo.coverage import Runs
from peoplegrid.geo.grid import Grid
from peoplegrid.io.cog_file import save_cog

BLOCK = 256
NODATA = {"float32": -99999, "uint8": 255}
Strips = Iterator[tuple[int, np.ndarray]]  # the first row of each, and its values


@dataclass(frozen=True)
class RasterBand:
    values: np.ndarray  # float32 or uint8, for each settled cell
    description: str
    unit: str
    is_count: bool  # overviews average a count over all cells, and anything else over the settled ones
    on_land: np.ndarray | None = None  # float32: a count in each cell of `Pyramid.land`, by its stretch's owner


@dataclass(frozen=True)
class Canvas:
    """The settled cells of a grid, in order of row and column, and the cells that are mapped."""

    grid: Grid
    row: np.ndarray
    col: np.ndarray
    mapped: Runs  # in order of row

    def shrunk(self, grid: Grid, new_row: np.ndarray, new_col: np.ndarray) -> tuple[Self, np.ndarray]:
        """The canvas whose rows and columns are these for each old one, and where each settled cell went."""
        # With `return_index`, NumPy takes a merge sort, which is quick on keys that are so nearly in order.
        keys, _, place = np.unique(
            new_row[self.row] * grid.width + new_col[self.col], return_index=True, return_inverse=True
        )
        runs = self.mapped
        mapped = replace(runs, row=new_row[runs.row], start=new_col[runs.start], stop=new_col[runs.stop - 1] + 1)
        return type(self)(grid, keys // grid.width, keys % grid.width, mapped), place

    def halved(self) -> tuple[Self, np.ndarray]:
        """An overview covers the same extent, so its cells are not quite twice as wide when the width is odd."""
        grid = self.grid
        height, width = math.ceil(grid.height / 2), math.ceil(grid.width / 2)
        size = grid.cell_width * grid.width / width, grid.cell_height * grid.height / height
        halved = Grid(grid.crs, grid.west, grid.north, *size, height, width)
        return self.shrunk(halved, _halved(grid.height), _halved(grid.width))

    def strips(self, values: np.ndarray, n_rows: int) -> Strips:
        """Each strip is overwritten by the next."""
        (height, width), runs = self.grid.shape, self.mapped
        rows = np.arange(height + 1, dtype=self.row.dtype)
        first_cell, first_run = np.searchsorted(self.row, rows), np.searchsorted(runs.row, rows)
        buffer, nodata = np.empty((min(n_rows, height), width), values.dtype), NODATA[values.dtype.name]
        # Every raster and overview uses the same compiled types.
        start, stop, col = (np.ascontiguousarray(columns, np.int32) for columns in (runs.start, runs.stop, self.col))
        values = np.ascontiguousarray(values)
        for top in range(0, height, n_rows):
            strip = buffer[: height - top]
            _paint(strip, nodata, first_run[top:], start, stop, first_cell[top:], col, values)
            yield top, strip


def _halved(size: int, times: int = 1) -> np.ndarray:
    """The row or column of an overview that holds the centre of each of `size`."""
    index = np.arange(size)
    for _ in range(times):
        index, size = (2 * index + 1) * math.ceil(size / 2) // (2 * size), math.ceil(size / 2)
    return index


@numba.njit(cache=True, nogil=True)
def _paint(
    strip: np.ndarray,
    nodata: int,
    first_run: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    first_cell: np.ndarray,
    col: np.ndarray,
    values: np.ndarray,
) -> None:
    """Fill each row with nodata, then its mapped runs with 0, and then its settled cells with their values."""
    for row in range(len(strip)):
        line = strip[row]
        line[:] = nodata
        for run in range(first_run[row], first_run[row + 1]):
            line[start[run] : stop[run]] = 0
        for cell in range(first_cell[row], first_cell[row + 1]):
            line[col[cell]] = values[cell]


@numba.njit(cache=True, nogil=True)
def _add_land(
    strip: np.ndarray,
    new_row: np.ndarray,
    row: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    owner: np.ndarray,
    values: np.ndarray,
    new_col: np.ndarray,
    new_first: np.ndarray,
) -> None:
    """Add each stretch's value for each of its cells. `new_first` is the first column that goes to each `new_col`."""
    for run in range(len(row)):
        value, line, low, high = values[owner[run]], new_row[row[run]], start[run], stop[run]
        if value > 0:
            for col in range(new_col[low], new_col[high - 1] + 1):
                strip[line, col] += value * np.float32(min(high, new_first[col + 1]) - max(low, new_first[col]))


class Pyramid:
    """A canvas and its overviews, which every raster of the grid shares.

    `land` has stretches of other cells, in order of row. A band may give a value to all the cells of each owner.
    """

    def __init__(self, canvas: Canvas, land: Runs | None = None) -> None:
        self.canvas, self.land, self.overviews = canvas, land, []
        # Validators take a tile that is exactly as wide as the raster for a strip.
        self.side = 2 * BLOCK if canvas.grid.width == BLOCK else BLOCK
        while max(canvas.grid.shape) > BLOCK:
            canvas, place = canvas.halved()
            self.overviews.append((canvas, place))

    def write(self, path: Path, band: RasterBand, tags: dict[str, str] | None = None) -> None:
        """Write the raster with any `tags` of its own."""
        grid, dtype = self.canvas.grid, band.values.dtype.name
        tiles, mapped = list[bytes](), 0
        for _, strip in self._with_land(self.canvas.strips(band.values, self.side), band, 0, 1):
            tiles += self._tiles(strip)
            mapped += int(np.count_nonzero(strip != NODATA[dtype]))
        smaller = [[tile for _, strip in strips for tile in self._tiles(strip)] for strips in self._overviews(band)]
        with ExitStack() as stack:
            grids, levels = [grid, *(canvas.grid for canvas, _ in self.overviews)], []
            for own in grids:
                levels.append(stack.enter_context(MemoryFile(ext="vrt")))
                profile = {"crs": own.crs, "transform": own.transform, "dtype": dtype, "nodata": NODATA[dtype]}
                with levels[-1].open("VRT", own.width, own.height, 1, **profile) as raster:
                    if own is grid:
                        raster.descriptions, raster.units = (band.description,), (band.unit,)
                        raster.update_tags(1, **_statistics(band, self._land_cells, mapped, math.prod(grid.shape)))
                        raster.update_tags(**tags or {})
            try:
                save_cog(path, levels[0], levels[1:], [tiles, *smaller], self.side)
            except OSError as error:
                unexplained = f"{path.name} was not written ({error}). See whether the disk is full or failing."
                raise full_disk(path, error) or ResultsError(unexplained) from error

    def _tiles(self, strip: np.ndarray) -> Iterator[bytes]:
        """Compressed, and filled up with zeros past the raster's edges."""
        for left in range(0, strip.shape[1], self.side):
            tile, own = np.zeros((self.side, self.side), strip.dtype), strip[:, left : left + self.side]
            tile[: len(own), : own.shape[1]] = own
            yield isal_zlib.compress(tile.data)

    @cached_property
    def _land_cells(self) -> np.ndarray:
        """The number of cells that each owner has."""
        return np.bincount(self.land.owner, self.land.stop - self.land.start) if self.land else np.zeros(0)

    def _overviews(self, band: RasterBand) -> Iterator[Strips]:
        sums, settled = band.values, None
        for level, (canvas, place) in enumerate(self.overviews, 1):
            sums, settled = np.bincount(place, sums), np.bincount(place, settled)
            cells = math.prod(self.canvas.grid.shape) / math.prod(canvas.grid.shape)
            mean = sums / (cells if band.is_count else settled)
            values = (mean + 0.5 * (band.values.dtype == np.uint8)).astype(band.values.dtype)
            yield self._with_land(canvas.strips(values, self.side), band, level, cells)

    def _with_land(self, strips: Strips, band: RasterBand, level: int, cells: float) -> Strips:
        """Add the land's values to the strips of a level, each of whose cells is the mean of so many `cells`."""
        land = self.land
        if land is None or band.on_land is None or not band.on_land.any():
            yield from strips
            return
        new_row, new_col = (_halved(size, level) for size in self.canvas.grid.shape)
        new_first, values = np.searchsorted(new_col, np.arange(new_col[-1] + 2)), band.on_land / np.float32(cells)
        for top, strip in strips:
            rows = np.searchsorted(new_row, [top, top + len(strip)]).astype(np.int32)
            own = land.take(slice(*np.searchsorted(land.row, rows)))
            _add_land(strip, new_row - top, own.row, own.start, own.stop, own.owner, values, new_col, new_first)
            yield top, strip


def _statistics(band: RasterBand, land_cells: np.ndarray, mapped: int, cells: int) -> dict[str, float]:
    """GDAL's own tags. Mapped cells that have no value are 0."""
    values, owners = band.values, np.flatnonzero(land_cells)
    on_land, times = (np.zeros(0), np.zeros(0)) if band.on_land is None else (band.on_land[owners], land_cells[owners])
    mean = (values.sum(dtype=np.float64) + (times * on_land).sum()) / mapped
    squares = np.square(values, dtype=np.float64).sum() + (times * on_land * on_land).sum()
    is_full = mapped == len(values) + times.sum()
    return {
        "STATISTICS_MINIMUM": float(on_land.min(initial=values.min())) if is_full else 0,
        "STATISTICS_MAXIMUM": float(on_land.max(initial=values.max())),
        "STATISTICS_MEAN": float(mean),
        "STATISTICS_STDDEV": math.sqrt(max(0, squares / mapped - mean**2)),
        "STATISTICS_VALID_PERCENT": 100 * mapped / cells,
    }
