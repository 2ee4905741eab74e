"""Coordinate systems, the antimeridian and true metres."""

import functools

import numpy as np
import pyproj
import shapely

from peoplegrid.core.errors import InputError
from peoplegrid.geo.grid import Grid
from peoplegrid.language import stored

LONLAT = "EPSG:4326"
TURNS = (0, -360, 360)  # shifts of longitude that leave a place where it is
RADIUS, FLATTENING = 6_378_137.0, 1 / 298.257223563  # of WGS 84
ECCENTRICITY2 = FLATTENING * (2 - FLATTENING)


@functools.lru_cache
def parse_crs(crs: object) -> pyproj.CRS:
    try:
        return pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError as error:
        unknown = stored("`{crs}` is not a coordinate system. Write it like EPSG:32633.")
        raise InputError(unknown.format(crs=crs)) from error


@functools.lru_cache
def same_crs(one: object, other: object) -> bool:
    return parse_crs(one).equals(parse_crs(other), ignore_axis_order=True)


@functools.lru_cache
def _transformer(source: object, target: object) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(parse_crs(source), parse_crs(target), always_xy=True)


def project(x: np.ndarray, y: np.ndarray, source: object, target: object) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates in another CRS; infinite where it cannot hold them."""
    return (x, y) if same_crs(source, target) else _transformer(source, target).transform(x, y)


def project_to_grid(x: np.ndarray, y: np.ndarray, source: object, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates in a grid's CRS, on its side of the antimeridian."""
    x, y = project(x, y, source, grid.crs)
    if parse_crs(grid.crs).is_geographic:
        with np.errstate(invalid="ignore"):
            x = x + 360 * np.round(((grid.bounds[0] + grid.bounds[2]) / 2 - x) / 360)
    return x, y


def move(shapes: np.ndarray, source: object, target: object) -> np.ndarray:
    """Shapes with each vertex in another CRS."""
    return shapely.transform(
        shapes, lambda points: np.column_stack(project(points[:, 0], points[:, 1], source, target))
    )


def bounds_in(grid: Grid, crs: object) -> tuple[float, float, float, float]:
    """A grid's bounds in another CRS. Across the antimeridian, east is above 180."""
    if same_crs(grid.crs, crs):
        return grid.bounds
    west, south, east, north = _transformer(grid.crs, crs).transform_bounds(*grid.bounds, densify_pts=41)
    return west, south, east + 360 * (east < west), north


def unwrap(shapes: np.ndarray) -> np.ndarray:
    """Join up lon/lat shapes that lie on both sides of the antimeridian, by letting longitudes pass 180."""
    bounds = shapely.bounds(shapes)
    for index in np.flatnonzero((bounds[:, 0] < -90) & (bounds[:, 2] > 90)):
        points = shapely.get_coordinates(shapes[index])
        x = points[:, 0]
        steps = np.abs(np.diff(x))
        spans_the_world = (np.abs(x) >= 179.999).all() and steps.max() == 360
        if not spans_the_world and not ((x > -90) & (x < 15)).any():  # no country reaches around by the Atlantic
            x[x < 0] += 360
            shapes[index] = shapely.set_coordinates(shapes[index], points)
    return shapes


def geocentric(x: np.ndarray, y: np.ndarray, crs: object) -> np.ndarray:
    """Metres from the Earth's centre, (..., 3). Straight lines between near points are true distances."""
    lon, lat = np.radians(project(x, y, crs, LONLAT))
    normal = RADIUS / np.sqrt(1 - ECCENTRICITY2 * np.sin(lat) ** 2)
    ring = normal * np.cos(lat)
    return np.stack([ring * np.cos(lon), ring * np.sin(lon), normal * (1 - ECCENTRICITY2) * np.sin(lat)], axis=-1)


def _unit_steps(x: np.ndarray, y: np.ndarray, crs: object) -> tuple[np.ndarray, np.ndarray]:
    step = 1e-5 if parse_crs(crs).is_geographic else 1.0
    here = geocentric(x, y, crs)
    return (geocentric(x + step, y, crs) - here) / step, (geocentric(x, y - step, crs) - here) / step


def _nominal(metres: np.ndarray) -> np.ndarray:
    """A projection as true as UTM is taken at its word, so that 500 m is five cells of 100 m."""
    return np.where(np.abs(metres - 1) < 0.003, 1.0, metres)


def unit_lengths(x: np.ndarray, y: np.ndarray, crs: object) -> tuple[np.ndarray, np.ndarray]:
    """The true metres in one unit of x, and in one of y, at these places."""
    east, south = _unit_steps(x, y, crs)
    return _nominal(np.linalg.norm(east, axis=-1)), _nominal(np.linalg.norm(south, axis=-1))


def unit_area(x: np.ndarray, y: np.ndarray, crs: object) -> np.ndarray:
    """The true square metres in one square unit at these places."""
    return _nominal(np.linalg.norm(np.cross(*_unit_steps(x, y, crs)), axis=-1))


def cell_metres(grid: Grid, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The true width and height of cells in these rows, at the middle column."""
    east, south = unit_lengths(*grid.centre(rows, np.full(len(rows), grid.width / 2)), grid.crs)
    return east * grid.cell_width, south * grid.cell_height


def cells_in(metres: float, grid: Grid) -> int:
    """How many cells a distance can span, anywhere on the grid."""
    return int(np.ceil(metres / np.nanmin(cell_metres(grid, np.linspace(0, grid.height - 1, 9)))))
