"""Bringing the tiles of a raster layer onto the grid."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from affine import Affine

from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import some
from peoplegrid.geo.crs import TURNS, bounds_in, parse_crs, project, project_to_grid, same_crs
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.resample import Sums
from peoplegrid.geo.windows import Window, padded, pixel_range
from peoplegrid.io.rasters import Raster, Screen
from peoplegrid.language import stored

TOLERANCE = 0.02  # of a cell: lattices that part by less, anywhere in the layer, are the same
CHUNK = 1024  # pixels on a side that are resampled at a time
MOST_VALUES = 2**24  # of all bands, that are read at a time
NODE_SPACING = 16  # cells between points that are projected exactly; corners between them are interpolated

Method = Literal["sum", "mean", "mode"]


def _xy(transform: Affine, row: np.ndarray, col: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    a, b, c, d, e, f = tuple(transform)[:6]
    return a * col + b * row + c, d * col + e * row + f


def offset(inner: Affine, shape: tuple[int, int], outer: Affine) -> tuple[int, int] | None:
    """The row and column at which one lattice starts in another, if their cells coincide."""
    rows, cols = np.array([[0, 0, shape[0], shape[0]], [0, shape[1], 0, shape[1]]])
    x, y = _xy(inner, rows, cols)
    col, row = _xy(~outer, y, x)
    shift = round(row[0]), round(col[0])
    return shift if np.abs([row - rows - shift[0], col - cols - shift[1]]).max() <= TOLERANCE else None


@dataclass
class Lattice:
    """Tiles whose cells coincide. Where they overlap, the first that knows a value gives it."""

    crs: str
    transform: Affine
    tiles: list[tuple[Raster, int, int]] = field(default_factory=list)  # with the row and column where each starts

    def extent(self) -> Window:
        top, left = min(row for _, row, _ in self.tiles), min(col for _, _, col in self.tiles)
        bottom = max(row + raster.shape[0] for raster, row, _ in self.tiles)
        right = max(col + raster.shape[1] for raster, _, col in self.tiles)
        return Window(top, left, bottom - top, right - left)

    def transform_at(self, row: int, col: int) -> Affine:
        a, b, _, d, e, _ = tuple(self.transform)[:6]
        x, y = _xy(self.transform, np.array(row), np.array(col))
        return Affine(a, b, float(x), d, e, float(y))


def lattices(rasters: list[Raster], area: Grid | None) -> list[Lattice]:
    """Group the tiles that reach into an area. A lon/lat tile stands at every turn of the globe where it does."""
    found: list[Lattice] = []
    for raster in rasters:
        for turn in _turns(raster, area) if area else [0]:
            a, b, c, d, e, f = tuple(raster.transform)[:6]
            transform = Affine(a, b, c + turn, d, e, f)
            for lattice in found:
                if same_crs(raster.crs, lattice.crs) and (start := offset(transform, raster.shape, lattice.transform)):
                    lattice.tiles.append((raster, *start))
                    break
            else:
                found.append(Lattice(raster.crs, transform, [(raster, 0, 0)]))
    return found


def _turns(raster: Raster, area: Grid) -> list[int]:
    west, south, east, north = bounds_in(area, raster.crs)
    left, bottom, right, top = raster.bounds
    turns = TURNS if parse_crs(raster.crs).is_geographic else [0]
    return [turn for turn in turns if left + turn < east and right + turn > west and bottom < north and top > south]


@dataclass
class Mosaic:
    """A Field. Counts are conserved (`sum`), other numbers averaged by area (`mean`), and classes take the `mode`.

    Rasters of several bands give (cells, bands).
    """

    rasters: list[Raster]
    grid: Grid
    method: Method
    screen: Screen | None = None
    reach: int = 0  # cells past the grid's edges that may be asked for
    missing_is_zero: bool = False
    classes: list[float] | None = None

    def __post_init__(self) -> None:
        grid = self.grid
        if not any(_turns(raster, grid) for raster in self.rasters):
            elsewhere = stored(
                "{name} does not overlap the grid. Check its CRS, and "
                "that latitude and longitude are not swapped, or use a layer that covers the study area."
            )
            raise InputError(elsewhere.format(name=some(raster.file.name for raster in self.rasters)))
        self.area = padded(grid, self.reach)
        self.lattices = lattices(self.rasters, self.area)
        self.dtype = np.float64 if self.method == "mode" else np.float32  # ids need more digits
        self.depth = self.rasters[0].depth
        first = self.lattices[0]
        may_align = len(self.lattices) == 1 and same_crs(first.crs, grid.crs)
        self.start = offset(grid.transform, grid.shape, first.transform) if may_align else None

    def __call__(self, window: Window, index: np.ndarray | slice) -> np.ndarray:
        if self.start:
            there = window._replace(row=window.row + self.start[0], col=window.col + self.start[1])
            return self._read(self.lattices[0], there).reshape(-1, *self.depth)[index]
        sums = Sums(window, index, self.method, self.depth)
        self.spread(window, sums)
        return sums.result().astype(self.dtype)

    @property
    def pixels_per_cell(self) -> float:
        """Along a cell's side, up to 16."""
        return self._step(self.lattices[0]) / NODE_SPACING

    @property
    def window_shape(self) -> tuple[int, int]:
        """For many bands: windows that fit in memory, and are long and low if the file is stored in strips."""
        side = self._most_pixels()
        height = min(max(self.rasters[0].block_height, 32), side)
        return height, side**2 // height

    def _most_pixels(self) -> int:
        """Along the side of a square."""
        return min(CHUNK, math.isqrt(MOST_VALUES // math.prod(self.depth)))

    def spread(self, window: Window, sums: Sums) -> None:
        """Share out the pixels over a window among the wanted cells of `sums`."""
        for lattice in self.lattices:
            self._resample(lattice, window, sums)
            sums.close_lattice()

    def _read(self, lattice: Lattice, window: Window) -> np.ndarray:
        values, covered, shape = None, [], (*window[2:], *self.depth)
        for raster, top, left in lattice.tiles:
            row, col = window.row - top, window.col - left
            rows = range(max(row, 0), min(row + window.height, raster.shape[0]))
            cols = range(max(col, 0), min(col + window.width, raster.shape[1]))
            if not rows or not cols:
                continue
            part = raster.read(rows, cols, self.dtype, self.screen)
            covered.append(np.s_[rows.start - row : rows.stop - row, cols.start - col : cols.stop - col])
            if values is None and part.shape == shape:
                values = part
            else:
                values = np.full(shape, np.nan, self.dtype) if values is None else values
                np.copyto(values[covered[-1]], part, where=np.isnan(values[covered[-1]]))
        if values is None:
            return np.full(shape, np.nan, self.dtype)
        if self.classes is not None:
            np.copyto(values, np.isin(values, np.array(self.classes, self.dtype)), where=~np.isnan(values))
        for place in covered if self.missing_is_zero else []:
            np.copyto(values[place], 0, where=np.isnan(values[place]))
        return values

    def _resample(self, lattice: Lattice, window: Window, sums: Sums) -> None:
        extent = lattice.extent()
        transform = lattice.transform_at(extent.row, extent.col)
        bounds = np.array(bounds_in(self.grid.window(*window), lattice.crs))
        if parse_crs(lattice.crs).is_geographic:
            whole = bounds_in(self.area, lattice.crs)
            bounds[::2] += 360 * round((whole[0] + whole[2] - bounds[0] - bounds[2]) / 720)
        rows, cols = pixel_range(bounds, transform, extent[2:])
        step = self._step(lattice)
        size = max(self._most_pixels() // step, 1) * step
        # Nodes lie at fixed pixels, so that a pixel has the same corners in every window and counts are conserved.
        for top in range(rows.start // step * step, rows.stop, size) if rows else []:
            for left in range(cols.start // step * step, cols.stop, size) if cols else []:
                height, width = min(size, rows.stop - top), min(size, cols.stop - left)
                nodes = np.mgrid[top : top + height + step + 1 : step, left : left + width + step + 1 : step]
                y, x = self._position(lattice.crs, *_xy(transform, *nodes))
                y, x = y - window.row, x - window.col
                if sums.wants(y, x):
                    chunk = Window(extent.row + top, extent.col + left, height, width)
                    sums.add(self._read(lattice, chunk), y, x, step)

    def _position(self, crs: str, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.grid.position(*((x, y) if same_crs(crs, self.grid.crs) else project_to_grid(x, y, crs, self.grid)))

    def _step(self, lattice: Lattice) -> int:
        """Pixels from node to node."""
        ends = self.grid.centre(self.grid.height / 2 + np.array([0, NODE_SPACING]), np.full(2, self.grid.width / 2))
        x, y = project(*ends, self.grid.crs, lattice.crs)
        pixels = np.hypot(*np.diff(_xy(~lattice.transform, y, x)))[0]
        return int(np.clip(np.nan_to_num(pixels), 1, CHUNK // 4))
