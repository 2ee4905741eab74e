"""Catchments by travel time. They are traced as outlines, and then counted like any other zones."""

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import rasterio.features
import shapely

from peoplegrid.core.errors import InputError, ResultsError
from peoplegrid.core.files import atomic
from peoplegrid.geo.coverage import cover
from peoplegrid.geo.crs import cell_metres, project_to_grid
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.outlines import outlines
from peoplegrid.geo.windows import pixel_range
from peoplegrid.io.vectors import to_grid
from peoplegrid.planning.friction import read_pace
from peoplegrid.planning.options import CatchmentZoning

NEARBY = 1000  # metres that a facility may be moved, to passable ground or into an area of `within`
MOST_EDGES = 10_000_000  # between cells of different catchments, along the rows
NODATA = -1.0


@dataclass(frozen=True)
class Reach:
    """What the facilities of one region reach, in the map's CRS."""

    site: np.ndarray  # for each facility, its entry of `areas`, which those in one cell share; -1 if it has none
    is_moved: np.ndarray  # it stands on impassable ground, and starts from a cell nearby
    areas: np.ndarray
    everything: shapely.Geometry  # their union


class Travel:
    """The pace of travel around a map, and the minutes to the nearest facility, which `reach` fills in."""

    def __init__(self, zoning: CatchmentZoning, mapped: Grid) -> None:
        self.mapped, self.limit = mapped, zoning.max_minutes
        self.grid, self.pace = read_pace(zoning, mapped)
        self.minutes = np.full(self.grid.shape, NODATA, np.float32)

    def reach(self, sites: np.ndarray, crs: str, region: shapely.Geometry | None) -> Reach:
        """`sites` are points in `crs`. Paths keep to the cells that `region`, in the map's CRS, touches."""
        from peoplegrid.geo.travel import UNREACHED, travel_times  # other queries start faster without SciPy

        rows, cols, share = self._cells_of(region)
        grid = self.grid.window(rows.start, cols.start, rows.stop - rows.start, cols.stop - cols.start)
        pace = self.pace[rows, cols] if share is None else np.where(share > 0, self.pace[rows, cols], np.nan)
        x, y = shapely.get_coordinates(sites).T
        places = np.column_stack(grid.position(*project_to_grid(x, y, crs, self.grid)))
        cell = np.array([_nearest_passable(pace, grid, *place) for place in places])
        site, starts = np.full(len(sites), -1), np.unique(cell[cell >= 0])
        site[cell >= 0] = np.searchsorted(starts, cell[cell >= 0])
        is_moved = (cell >= 0) & (cell != np.floor(places) @ [grid.width, 1])
        if not len(starts):
            return Reach(site, is_moved, np.empty(0, object), shapely.Polygon())

        minutes, source = travel_times(pace, grid, *np.divmod(starts, grid.width), self.limit)
        is_reached, kept = source != UNREACHED, self.minutes[rows, cols]
        # A cell on a border shows the minutes of the region that holds most of it.
        np.copyto(kept, minutes, where=is_reached if share is None else is_reached & ((share > 0.5) | (kept < 0)))
        del minutes
        if np.count_nonzero(source[:, 1:] != source[:, :-1]) > MOST_EDGES:
            raise InputError(
                f"The catchments' outlines would pass the limit of {MOST_EDGES:,} edges. Make the travel raster "
                "coarser, or fill its scattered impassable cells."
            )
        areas = self._on_map(outlines(source, is_reached, len(starts), grid.transform))
        (everything,) = self._on_map(outlines(np.zeros(grid.shape, np.uint8), is_reached, 1, grid.transform))
        return Reach(site, is_moved, areas, everything)

    def save(self, path: Path) -> None:
        """Write the minutes as a GeoTIFF, with nodata where no facility is reached."""
        grid = self.grid
        profile = {"driver": "GTiff", "count": 1, "dtype": "float32", "nodata": NODATA, "crs": grid.crs}
        profile |= {"height": grid.height, "width": grid.width, "transform": grid.transform}
        try:
            with atomic(path) as scratch, rasterio.open(scratch, "w", tiled=True, compress="lzw", **profile) as file:
                file.write(self.minutes, 1)
                file.descriptions, file.units = ["travel time to the nearest facility"], ["minutes"]
        except OSError as error:
            raise ResultsError(f"{path} cannot be written ({error}). Close it, or choose another place.") from error

    def _cells_of(self, region: shapely.Geometry | None) -> tuple[slice, slice, np.ndarray | None]:
        """The rows and columns around a region, and its share of each of those cells."""
        if region is None:
            return slice(0, self.grid.height), slice(0, self.grid.width), None
        shapes = to_grid(gpd.GeoDataFrame(geometry=[region], crs=self.mapped.crs), self.grid).geometry.to_numpy()
        rows, cols = pixel_range(np.nan_to_num(shapely.bounds(shapes[0])), self.grid.transform, self.grid.shape)
        runs = cover(self.grid.window(rows.start, cols.start, len(rows), len(cols)), shapes)
        share = np.zeros((len(rows), len(cols)), np.float32)
        for row, start, stop, part in zip(runs.row, runs.start, runs.stop, runs.share, strict=True):
            share[row, start:stop] = part
        return slice(rows.start, rows.start + len(rows)), slice(cols.start, cols.start + len(cols)), share

    def _on_map(self, shapes: np.ndarray) -> np.ndarray:
        return to_grid(gpd.GeoDataFrame(geometry=shapes, crs=self.grid.crs), self.mapped).geometry.to_numpy()


def _nearest_passable(pace: np.ndarray, grid: Grid, y: float, x: float) -> int:
    """The key of the passable cell at a fractional row and column, or else of the nearest one nearby, or else -1."""
    if not (pace.size and np.isfinite(y + x)):
        return -1
    (width,), (height,) = cell_metres(grid, np.clip([y], 0, grid.height))
    rows = np.arange(max(int(y - NEARBY / height), 0), min(int(y + NEARBY / height) + 1, grid.height))
    cols = np.arange(max(int(x - NEARBY / width), 0), min(int(x + NEARBY / width) + 1, grid.width))
    if int(np.floor(y)) in rows and int(np.floor(x)) in cols and pace[int(y), int(x)] > 0:
        return int(y) * grid.width + int(x)
    metres = np.hypot((rows[:, None] + 0.5 - y) * height, (cols + 0.5 - x) * width)
    metres[~(pace[np.ix_(rows, cols)] > 0)] = np.inf
    if not np.isfinite(metres).any():
        return -1
    i, j = np.unravel_index(metres.argmin(), metres.shape)
    return int(rows[i] * grid.width + cols[j])
