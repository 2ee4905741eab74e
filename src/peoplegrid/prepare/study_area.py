"""The output grid, and the part of it that is to be mapped."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import shapely

from peoplegrid.config.layers import Exposure, GridConfig
from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings
from peoplegrid.geo.coverage import cover
from peoplegrid.geo.crs import LONLAT, cell_metres, move, parse_crs
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import ALL, Window, by_row, covered_keys, padded, sample, under, within
from peoplegrid.io.fetch.clips import locate_over
from peoplegrid.io.mosaic import Mosaic, lattices
from peoplegrid.io.origins import origin
from peoplegrid.io.placing import misplaced, refuse_faults
from peoplegrid.io.rasters import Raster, drop_fills
from peoplegrid.io.vectors import read_features, to_grid
from peoplegrid.prepare.layers.derive import open_rasters

MAX_CELLS = 20 * 10**9  # Africa at 100 m has 8 billion
MAX_SIDE = 500_000
NOMINAL_CELL = 100.0  # metres


@dataclass
class StudyArea:
    grid: Grid
    boundary: np.ndarray | None = None  # polygons in the grid's CRS
    mastergrid: Mosaic | None = None

    def __post_init__(self) -> None:
        self.runs = None if self.boundary is None else by_row(cover(self.grid, self.boundary))

    def holds(self, window: Window) -> np.ndarray:
        """Which cells belong to the study area."""
        inside = np.full(window.height * window.width, self.runs is None)
        if self.runs is not None:
            inside[within(self.runs, window)[1]] = True
        if self.mastergrid and inside.any():
            inside &= ~np.isnan(self.mastergrid(window, ALL))
        return inside

    def in_boundary(self, keys: np.ndarray) -> np.ndarray:
        """Which of the cells with these sorted keys the boundary touches; all, if there is none."""
        inside = np.full(len(keys), self.runs is None)
        if self.runs is not None:
            inside[under(self.runs, keys, self.grid.width)[1]] = True
        return inside

    def in_mastergrid(self, keys: np.ndarray) -> np.ndarray:
        """Which of the cells with these sorted keys have a value in the mastergrid; all, if there is none."""
        return ~np.isnan(sample(self.mastergrid, self.grid, keys)) if self.mastergrid else np.ones(len(keys), bool)

    def touches(self, shapes: np.ndarray) -> np.ndarray:
        """Which shapes, in the grid's CRS, reach into the study area. To share a border with it is not enough."""
        found = shapely.intersects(shapes, shapely.box(*self.grid.bounds))
        has_area = shapely.area(shapes) > 0
        if self.boundary is not None:
            shapely.prepare(self.boundary)
            outline, shape = shapely.STRtree(shapes).query(self.boundary, "intersects")
            # A shape reaches in if a point inside it does, or else if they share some area.
            reaches = shapely.intersects(self.boundary[outline], shapely.point_on_surface(shapes[shape]))
            rest = np.flatnonzero(~reaches)
            reaches[rest] = ~has_area[shape[rest]] | ~shapely.touches(self.boundary[outline[rest]], shapes[shape[rest]])
            found &= np.isin(np.arange(len(shapes)), shape[reaches])
        if self.mastergrid:
            keys, runs = covered_keys(self.grid, shapes), cover(self.grid, shapes)
            run, _ = under(runs, keys[self.in_mastergrid(keys)], self.grid.width)
            found &= np.isin(np.arange(len(shapes)), runs.owner[run]) | ~has_area
        return found


def study_area(
    config: GridConfig | None, exposure: Exposure, radius: float, findings: Findings
) -> tuple[StudyArea, Grid]:
    """The study area, and the wider area over which layers are needed for a focal radius."""
    boundary = _read_boundary(config.boundary) if config and config.boundary else None
    rasters, area = [], None
    if config and config.resolution and boundary is not None:
        grid = _around(boundary, config.crs or boundary.crs, config.resolution)
    else:
        area = None if boundary is None else _widened(_extent(boundary), radius)
        rasters = _grid_rasters((config and config.mastergrid) or exposure, area)
        grid = _grid_of(rasters, boundary, area)
    if grid.height * grid.width > MAX_CELLS or max(grid.shape) > MAX_SIDE:
        raise InputError(
            f"The grid would have {grid.height:,} × {grid.width:,} cells; the limit is {MAX_CELLS:,}, and {MAX_SIDE:,} "
            "on a side. Set `grid.boundary`, or a coarser `grid.resolution` in the units of the CRS."
        )
    shapes = None if boundary is None else to_grid(boundary, grid).geometry.to_numpy()
    mask = Mosaic(rasters, grid, "mean", drop_fills(findings)) if config and config.mastergrid else None
    return StudyArea(grid, shapes, mask), _widened(grid, radius)


def _read_boundary(source: Source) -> gpd.GeoDataFrame:
    boundary = read_features(source)
    refuse_faults(boundary)
    if not (shapely.area(boundary.geometry.to_numpy()) > 0).any():
        raise InputError(f"{origin(boundary).name} has no polygons. Give the outline of the study area.")
    return boundary


def _widened(grid: Grid, metres: float) -> Grid:
    return padded(grid, int(metres / np.nanmin(cell_metres(grid, np.array([0, grid.height - 1])))) + 3)


def _bounds(features: gpd.GeoDataFrame, crs: object) -> np.ndarray:
    """The bounds of features in a CRS, the short way round the globe."""
    wkt = parse_crs(crs).to_wkt()
    if not parse_crs(crs).is_geographic:
        return shapely.total_bounds(move(features.geometry.to_numpy(), features.crs, crs))
    sides = [to_grid(features, Grid(wkt, centre, 0, 0, 0, 1, 1)).total_bounds for centre in (0, 180)]
    return min(sides, key=lambda bounds: round(bounds[2] - bounds[0], 6))


def _extent(features: gpd.GeoDataFrame) -> Grid:
    west, south, east, north = map(float, _bounds(features, features.crs))
    return Grid(features.crs.to_wkt(), west, north, (east - west) / 100, (north - south) / 100, 100, 100)


def _around(features: gpd.GeoDataFrame, crs: object, size: float) -> Grid:
    """The smallest grid that holds the features, with cell edges at multiples of their size."""
    if parse_crs(crs).is_geographic and size > 1:
        raise InputError(
            f"`grid.resolution: {size:g}` is in degrees for this CRS. Use 0.000833333333, or a metric `crs`."
        )
    bounds = np.round(_bounds(features, crs) / size, 6)
    if not np.isfinite(bounds).all():
        raise InputError(f"{origin(features).name} lies outside the range of `grid.crs`. Choose a CRS for this place.")
    (west, south), (east, north) = np.floor(bounds[:2]), np.ceil(bounds[2:])
    height, width = max(int(north - south), 1), max(int(east - west), 1)
    return Grid(parse_crs(crs).to_wkt(), float(west * size), float(north * size), size, size, height, width)


def _grid_rasters(source: Source, area: Grid | None) -> list[Raster]:
    files = locate_over(source, area)
    if not (rasters := open_rasters(files, source, None if isinstance(source, Exposure) else 1)):
        raise InputError(
            f"{files[0].name} is not a raster, so it gives no grid. Set `grid.mastergrid` to a raster, or "
            "`grid.boundary` with `grid.resolution` and `grid.crs`."
        )
    return rasters


def _grid_of(rasters: list[Raster], boundary: gpd.GeoDataFrame | None, area: Grid | None) -> Grid:
    """The cells of the first tile, over all the tiles or over a boundary."""
    first, *others = lattices(rasters, area) or lattices(rasters, None)
    extent = first.extent()
    width, shear_x, west, shear_y, height, north = tuple(first.transform_at(extent.row, extent.col))[:6]
    if shear_x or shear_y or width < 0:
        raise InputError(f"{rasters[0].file.name} is rotated. Set `grid.boundary` and `grid.resolution` for a grid.")
    grid = Grid(first.crs, west, north, width, -height, extent.height, extent.width)
    if parse_crs(grid.crs).is_geographic and max(abs(grid.bounds[1]), abs(north)) > 90 - height:
        raise InputError(
            f"{rasters[0].file.name} reaches past a pole: latitude and longitude are swapped, or its CRS is wrong. "
            "Export it again, or set `crs`."
        )
    if boundary is not None:
        bounds = to_grid(boundary, grid).total_bounds
        if not shapely.intersects(shapely.box(*bounds), shapely.box(*grid.bounds)):
            raise misplaced(boundary, grid)
    elif others or (parse_crs(grid.crs).is_geographic and len(rasters) > 1):
        outlines = [
            move(shapely.segmentize(box := shapely.box(*r.bounds), box.length / 100), r.crs, grid.crs) for r in rasters
        ]
        bounds = _bounds(gpd.GeoDataFrame(geometry=outlines, crs=grid.crs), grid.crs)
    else:
        return grid
    top, left = (int(np.floor(edge + 1e-3)) for edge in grid.position(bounds[0], bounds[3]))
    bottom, right = (int(np.ceil(edge - 1e-3)) for edge in grid.position(bounds[2], bounds[1]))
    return grid.window(top, left, max(bottom - top, 1), max(right - left, 1))


def nominal_area(clusters: gpd.GeoDataFrame, radius: float) -> tuple[StudyArea, Grid]:
    """A metric grid around clusters, for runs without a map: it only gives them places."""
    west, south, east, north = _bounds(clusters, LONLAT)
    crs = f"+proj=laea +lon_0={(west + east) / 2:.2f} +lat_0={(south + north) / 2:.2f} +datum=WGS84"
    grid = padded(_around(clusters, crs, NOMINAL_CELL), 1)
    return StudyArea(grid), _widened(grid, radius)
