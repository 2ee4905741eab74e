"""Reading features from any vector file or table, and bringing them to a grid's coordinates."""

import functools
from collections.abc import Sequence
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import shapely

from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError, ReadingError
from peoplegrid.core.findings import some
from peoplegrid.geo.crs import LONLAT, TURNS, bounds_in, move, parse_crs, unwrap
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.tangles import TANGLED, tangled
from peoplegrid.io import formats
from peoplegrid.io.columns import has_column
from peoplegrid.io.coordinates import coordinate_columns, read_points, read_shapes
from peoplegrid.io.locate import locate
from peoplegrid.io.origins import FAULT, REPAIRED, origin, shape_faults, with_origin
from peoplegrid.io.tables import as_source, combine, read_file
from peoplegrid.language import stored

NO_SHAPE = stored("its geometry is missing or unreadable")
LONGEST_EDGE = 2_000  # metres; a longer edge is split before it is projected, since it bends
FAR = 25  # degrees from a grid, past which its projection cannot be trusted


def read_features(source: Source | str | Path, expect: Sequence[str] = ()) -> gpd.GeoDataFrame:
    """Valid 2-D features with their attributes, indexed by the row or feature number that the user sees.

    A bad feature never raises: its geometry is None, and `shape_faults` gives the reason.
    """
    frame = read_rows(source, expect)
    if not isinstance(frame, gpd.GeoDataFrame):
        raise no_coordinates(frame)
    return frame


def no_coordinates(frame: pd.DataFrame) -> InputError:
    return ReadingError(
        f"{origin(frame).name} has no coordinates: its columns are {some(frame.columns, 20)}. "
        "Rename those of the coordinates to `lon` and `lat`, or to `wkt`; or name them with `x` and `y`, or `wkt`.",
        origin(frame).name,
        "x",
        list(map(str, frame.columns)),
    )


def read_rows(source: Source | str | Path, expect: Sequence[str] = ()) -> pd.DataFrame:
    """As `read_features`, but a table without coordinates comes back as a plain DataFrame."""
    source = as_source(source)
    expect = [*expect, *filter(None, [source.x, source.y, source.wkt]), *source.where]
    files = locate(source, formats.VECTORS + formats.TABLES)
    frames = [with_geometry(read_file(file, source, expect, geometry=True), source) for file in files]
    if all(isinstance(frame, gpd.GeoDataFrame) for frame in frames):
        return repair(combine([frames[0], *(frame.to_crs(frames[0].crs) for frame in frames[1:])], source))
    return combine(frames, source)


def with_geometry(frame: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Give a table the geometry that its columns describe, if any, and give features their CRS."""
    about = origin(frame)
    if isinstance(frame, gpd.GeoDataFrame):
        frame = frame if frame.active_geometry_name == "geometry" else frame.rename_geometry("geometry")
        crs = crs_of(frame.crs, source, about.name)
        has_null_points = has_column(frame, "LATNUM")  # a DHS shapefile
    elif names := coordinate_columns(frame, source):
        if len(names) == 1:
            shapes, faults, stated = read_shapes(frame, names[0])
            frame = frame.drop(columns=names)
        else:
            (shapes, faults), stated = read_points(frame, names[0], names[1], source), None
        frame = gpd.GeoDataFrame(frame, geometry=gpd.array.from_shapely(shapes))
        frame[FAULT] = pd.Series(faults, frame.index, object)
        crs = crs_of(stated, source, about.name) if stated else table_crs(shapely.bounds(shapes), source, about.name)
        has_null_points = True
    else:
        return frame
    frame = frame.set_crs(crs, allow_override=True)
    if has_null_points and crs.is_geographic:  # surveys write (0, 0), which is at sea, for an unknown place
        frame.loc[(shapely.bounds(frame.geometry.to_numpy()) == 0).all(axis=1), "geometry"] = None
    return with_origin(frame, about)


def needing_geometry(frame: pd.DataFrame, source: Source) -> gpd.GeoDataFrame:
    """As `with_geometry`, where a table without coordinates is of no use."""
    features = with_geometry(frame, source)
    if not isinstance(features, gpd.GeoDataFrame):
        raise no_coordinates(features)
    return features


def crs_of(stated: object, source: Source, name: str) -> pyproj.CRS:
    """The file's own CRS, unless the config gives one."""
    crs = parse_crs(source.crs or stated) if source.crs or stated else None
    if crs is None or crs.is_engineering or crs.name.startswith("Undefined"):
        raise ReadingError(f"{name} has no CRS. Set `crs`, such as EPSG:4326 for longitude and latitude.", name, "crs")
    return crs.to_2d()


def table_crs(coordinates: np.ndarray, source: Source, name: str) -> pyproj.CRS:
    """A table's coordinates are longitude and latitude if most of them can be."""
    known = coordinates[np.isfinite(coordinates)]
    return crs_of(LONLAT if not known.size or np.median(np.abs(known)) <= 360 else None, source, name)


def repair(features: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Make shapes valid and flat, joined up across the antimeridian. What cannot be mended becomes None."""
    shapes, reasons = features.geometry.to_numpy().copy(), shape_faults(features)
    raised = shapely.has_z(shapes) | shapely.has_m(shapes)
    shapes[raised] = shapely.force_2d(shapes[raised])
    points, owner = shapely.get_coordinates(shapes, return_index=True)
    faults = {
        NO_SHAPE: np.flatnonzero(shapely.is_missing(shapes) | shapely.is_empty(shapes)),
        stored("a coordinate is not a number"): owner[~np.isfinite(points).all(axis=1)],
    }
    if features.crs.is_geographic:
        off_globe = stored("it is not on the globe: latitude and longitude may be swapped, or the CRS is wrong")
        faults[off_globe] = owner[(np.abs(points) > (360, 90.000001)).any(axis=1)]
    else:
        faults[stored("it is not on the globe: a coordinate is too large")] = owner[(np.abs(points) > 1e9).any(axis=1)]
    for reason, positions in faults.items():
        reasons[positions[reasons[positions] == ""]] = reason
        shapes[positions] = None
    if features.crs.is_geographic:
        shapes = unwrap(shapes)
    too_tangled = tangled(shapes)
    shapes[too_tangled], reasons[too_tangled] = None, TANGLED
    features = features.assign(**{FAULT: pd.Series(reasons, features.index, object), REPAIRED: mend(shapes)})
    return _with_shapes(features, shapes, features.crs)


def mend(shapes: np.ndarray) -> np.ndarray:
    """Make shapes valid in place, and say which were not."""
    invalid = ~shapely.is_valid(shapes) & ~shapely.is_missing(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    return invalid


def _with_shapes(features: gpd.GeoDataFrame, shapes: np.ndarray, crs: object) -> gpd.GeoDataFrame:
    changed = features.copy(deep=False)
    changed[features.active_geometry_name] = gpd.GeoSeries(shapes, index=features.index, crs=crs)
    return changed


def to_grid(features: gpd.GeoDataFrame, grid: Grid) -> gpd.GeoDataFrame:
    """The features in the grid's CRS, on its side of the antimeridian. One that the CRS cannot hold becomes None."""
    crs, shapes = parse_crs(grid.crs), features.geometry.to_numpy().copy()
    if not features.crs.equals(crs, ignore_axis_order=True):
        if features.crs.is_geographic and not crs.is_geographic:
            _trim_far_parts(shapes, grid)
        longest = LONGEST_EDGE / (111_000 if features.crs.is_geographic else 1)
        points, owner = shapely.get_coordinates(shapes, return_index=True)
        long = np.unique(owner[1:][(np.hypot(*np.diff(points, axis=0).T) > longest) & (np.diff(owner) == 0)])
        shapes[long] = shapely.segmentize(shapes[long], longest)
        shapes = move(shapes, features.crs, crs)
        points, owner = shapely.get_coordinates(shapes, return_index=True)
        shapes[owner[~np.isfinite(points).all(axis=1)]] = None
    if crs.is_geographic:
        shapes = _nearest_turn(unwrap(shapes), (grid.bounds[0] + grid.bounds[2]) / 2)
    mend(shapes)
    return _with_shapes(features, shapes, crs)


@functools.lru_cache
def _surroundings(grid: Grid) -> shapely.Geometry:
    west, south, east, north = bounds_in(grid, LONLAT)
    turns = np.array(TURNS)
    return shapely.union_all(shapely.box(west - FAR + turns, south - FAR, east + FAR + turns, north + FAR))


def _trim_far_parts(shapes: np.ndarray, grid: Grid) -> None:
    """Cut a shape of continental size down to the grid's surroundings, in place."""
    bounds = shapely.bounds(shapes)
    for index in np.flatnonzero((bounds[:, 2:] - bounds[:, :2]).max(axis=1) > FAR):
        if shapely.intersects(shapes[index], _surroundings(grid)):
            shapes[index] = shapely.intersection(shapes[index], _surroundings(grid))


def _nearest_turn(shapes: np.ndarray, longitude: float) -> np.ndarray:
    """Shift each part by whole turns to lie nearest to a longitude."""
    bounds = shapely.bounds(shapes)
    for index in np.flatnonzero((np.abs(bounds[:, ::2] - longitude) > 180).any(axis=1)):
        parts = []
        for part in shapely.get_parts(shapes[index]):
            west, _, east, _ = part.bounds
            turns = {round((longitude - edge) / 360) for edge in (west, east)} if east - west > 180 else None
            for turn in turns or [round((longitude - (west + east) / 2) / 360)]:
                parts.append(shapely.transform(part, functools.partial(np.add, (360 * turn, 0))))
        shapes[index] = shapely.union_all(shapely.make_valid(parts))
    return shapes


def buffer_metres(features: gpd.GeoDataFrame, metres: float | np.ndarray) -> gpd.GeoDataFrame:
    """The features grown by true metres (one distance, or one each), in their own CRS. 0 and NaN change nothing."""
    shapes = features.geometry.to_numpy().copy()
    distance = np.broadcast_to(np.asarray(metres, float), len(shapes))
    chosen = np.flatnonzero((distance > 0) & ~shapely.is_missing(shapes) & ~shapely.is_empty(shapes))
    for start in range(0, len(chosen), 10_000):
        batch = chosen[start : start + 10_000]
        grown = _grow(unwrap(move(shapes[batch], features.crs, LONLAT)), distance[batch])
        shapes[batch] = move(grown, LONLAT, features.crs)
    return _with_shapes(features, shapes, features.crs)


def _grow(shapes: np.ndarray, metres: np.ndarray) -> np.ndarray:
    """Buffer lon/lat shapes, each in the azimuthal equidistant projection around its own centre."""
    geod, sides = pyproj.Geod(ellps="WGS84"), 64
    bounds = shapely.bounds(shapes)
    lon, lat = ((bounds[:, :2] + bounds[:, 2:]) / 2).T
    shapes = shapely.segmentize(shapes, 0.1)
    points, owner = shapely.get_coordinates(shapes, return_index=True)
    azimuth, _, reach = geod.inv(lon[owner], lat[owner], points[:, 0], points[:, 1])
    azimuth = np.radians(azimuth)
    flat = shapely.set_coordinates(shapes, np.column_stack([reach * np.sin(azimuth), reach * np.cos(azimuth)]))
    same_area = np.sqrt(2 * np.pi / sides / np.sin(2 * np.pi / sides))  # of a polygon and the circle it stands for
    flat = shapely.buffer(flat, metres * np.where(shapely.get_dimensions(flat), 1, same_area), quad_segs=sides // 4)
    flat = shapely.segmentize(flat, 10_000)
    points, owner = shapely.get_coordinates(flat, return_index=True)
    x, y, _ = geod.fwd(lon[owner], lat[owner], np.degrees(np.arctan2(*points.T)), np.hypot(*points.T))
    return shapely.set_coordinates(flat, np.column_stack([x + 360 * np.round((lon[owner] - x) / 360), y]))
