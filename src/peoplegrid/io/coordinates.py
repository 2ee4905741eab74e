"""Finding the columns that place a table's rows, and reading coordinates as people write them."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import shapely

from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import some
from peoplegrid.geo.crs import parse_crs
from peoplegrid.io.columns import NO_NUMBER, find_column, key, matching, numbers, says_total, text, tidy
from peoplegrid.io.origins import origin, refuse
from peoplegrid.language import stored

SHAPE_NAMES = ("geometry", "wkt", "geom", "the_geom", "wkt_geom", ".geo")
XY_NAMES = (
    *((x, y) for x in ("longitude", "lon", "long", "lng") for y in ("latitude", "lat")),
    ("longitud", "latitud"),
    ("longnum", "latnum"),  # DHS
    ("x", "y"),
    ("easting", "northing"),
    ("point_x", "point_y"),  # ArcGIS
    ("xcoord", "ycoord"),  # QGIS
)
# Columns that may hold both coordinates, latitude first, as maps on the web, GPS units, ODK and KoBo write them.
PAIR_NAMES = (
    *("location", "geolocation", "geopoint", "gps", "position", "latlon", "latlong", "latlng"),
    *("coordinates", "coords", "gps coordinates", "coordonnées", "coordonnées gps", "coordenadas"),
    *("lonlat", "longlat", "lnglat", "geoshape", "geotrace"),
)
GEOJSON_NAMES = ("coordinates", *SHAPE_NAMES)  # in which [3.5, 12.25] is a position of GeoJSON, as DHIS2 writes it
IS_TOTAL = stored("it is a total, whose coordinates are the sums of the others")
SAMPLE = 100  # values by which a column is recognised

_LATITUDE = re.compile(r"latitude|(?<![a-z])lat(?![a-z])")
_LONGITUDE = re.compile(r"longitude|(?<![a-z])(?:long?|lng)(?![a-z])")
_DECIMAL = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"
_PART = r"\d{1,3}(?:[.,]\d+)?"
_ANGLE = re.compile(
    rf"""(?P<before>[NSEWO])?\ ?(?P<sign>[+-])?\ ?(?P<degrees>{_PART})
    (?:(?:\ ?[°º˚:]\ ?|\ )(?P<minutes>{_PART})
        (?:(?:\ ?['’′:]\ ?|\ )(?P<seconds>{_PART}))?
    )?\ ?[°º˚'’′"”″]{{0,2}}\ ?(?P<after>[NSEWO])?""",
    re.VERBOSE | re.IGNORECASE,
)
_ODK_POINT = rf"{_DECIMAL}(?: {_DECIMAL}){{1,3}}"  # latitude and longitude, perhaps with altitude and accuracy
_SIGNS = {"x": {"E": 1, "W": -1, "O": -1}, "y": {"N": 1, "S": -1}}  # O is ouest or oeste
_SRID = re.compile(r"SRID=(\d+);", re.IGNORECASE)


def coordinate_columns(frame: pd.DataFrame, source: Source) -> list[str]:
    """The one column of shapes or of both coordinates, or the two of x and y, or none."""
    if stated := [source.wkt] if source.wkt else [source.x, source.y] if source.x and source.y else None:
        return [find_column(frame, name) for name in stated]
    shapes, pairs = (list(_present(frame, [[name] for name in names])) for names in (SHAPE_NAMES, PAIR_NAMES))

    def readable(columns: list[list[str]]) -> Iterator[list[str]]:
        return (names for names in columns if not len(frame) or _holds_places(frame, names[0]))

    return (
        next(readable(shapes), None)
        or next(_present(frame, [list(names) for names in XY_NAMES]), None)
        or _qualified_columns(frame)
        or next(readable(pairs), None)
        or next(iter(shapes), [])
    )


def _present(frame: pd.DataFrame, candidates: list[list[str]]) -> Iterator[list[str]]:
    for names in candidates:
        if all(matching(frame.columns, name) for name in names):
            yield [find_column(frame, name) for name in names]


def _qualified_columns(frame: pd.DataFrame) -> list[str]:
    """The only two columns whose names differ in longitude and latitude alone, as KoBo's `_gps_latitude` does."""
    x, y = (
        {axis.sub("\0", key(name)): name for name in frame.columns if axis.search(key(name))}
        for axis in (_LONGITUDE, _LATITUDE)
    )
    found = [[x[rest], y[rest]] for rest in x if rest in y]
    return found[0] if len(found) == 1 else []


def _holds_places(frame: pd.DataFrame, name: str) -> bool:
    values = (value for value in frame[name] if not _is_empty(value))
    sample = np.array([value for value, _ in zip(values, range(SAMPLE), strict=False)], object)
    return bool(len(sample) and np.mean(~shapely.is_missing(_parse_shapes(sample, name))) >= 0.5)


def _is_empty(value: object) -> bool:
    return pd.isna(value) is True or (isinstance(value, str) and len(value) < 20 and key(value) in NO_NUMBER)


def read_shapes(frame: pd.DataFrame, name: str) -> tuple[np.ndarray, np.ndarray, str | None]:
    """A column's shapes, the fault of each that is unreadable and so None, and the CRS that they state, if any."""
    values = frame[name].to_numpy(object, na_value=None)
    shapes = _parse_shapes(values, name)
    if _first_axis(name) is None and not matching(GEOJSON_NAMES, name):
        is_pair = np.array([isinstance(value, str) and bool(re.match(r"\s*\[[^[NSEWO]*$", value)) for value in values])
        problem = f"in square brackets, `{name}` could have the longitude or the latitude first"
        refuse(frame, is_pair & ~shapely.is_missing(shapes), problem, "Call the column `lonlat` or `latlon`", values)
    faults = _unreadable(frame[name], shapely.is_missing(shapes), stored("a shape or a pair of coordinates"))
    systems = sorted(set(np.unique(shapely.get_srid(shapes))) - {-1, 0})
    if len(systems) > 1:
        raise InputError(f"{origin(frame).name}: `{name}` mixes the SRIDs {some(systems)}. Export it in one CRS.")
    return shapes, faults, f"EPSG:{systems[0]}" if systems else None


def _first_axis(name: str) -> str | None:
    """Which of x and y comes first in a pair of coordinates, if the name of their column says it."""
    letters = re.sub(r"[\W_]", "", key(name))
    if re.search("(?:lon|long|longitude|lng)lat", letters):
        return "x"
    return "y" if re.search("lat(?:itude)?(?:lon|lng)", letters) or key(name) == "_geolocation" else None  # KoBo's


def _parse_shapes(values: np.ndarray, name: str) -> np.ndarray:
    """Well-known text and binary are parsed all at once, and what is left value by value."""
    shapes = np.full(len(values), None, object)
    for kind, parse in ((bytes, shapely.from_wkb), (str, shapely.from_wkt)):
        chosen = np.array([isinstance(value, kind) for value in values], bool)
        with np.errstate(over="ignore"):  # GEOS first tries hexadecimal text as a number
            shapes[chosen] = parse(values[chosen], on_invalid="fix")
    first_axis = _first_axis(name)
    for position in np.flatnonzero(shapely.is_missing(shapes)):
        value = values[position]
        if isinstance(value, shapely.Geometry):
            shapes[position] = value
        elif isinstance(value, str):
            shapes[position] = _parse_shape(value.strip(), first_axis)
    return shapes


def _parse_shape(value: str, first_axis: str | None) -> shapely.Geometry | None:
    """PostGIS's extended text or hexadecimal binary, GeoJSON or only its arrays, ODK's shapes, or two coordinates."""
    if srid := _SRID.match(value):
        return shapely.set_srid(shapely.from_wkt(value[srid.end() :], on_invalid="fix"), int(srid[1][:9]))
    if re.fullmatch(r"0[01][0-9A-Fa-f]{16,}", value):
        return shapely.from_wkb(value, on_invalid="fix")
    if value.startswith("{"):
        return shapely.from_geojson(value, on_invalid="ignore")
    if value.startswith("[") and (shape := _parse_arrays(value)):
        return shapely.transform(shape, np.fliplr) if first_axis == "y" else shape
    points = [" ".join(point.split()) for point in value.strip("()[]; ").split(";")]
    could_be_minutes = len(points) <= 2 and not re.match(r"[+-]?\d+\.\d+ [+-]?\d+\.\d+", points[0])  # 12 15.5; 3 30.5
    if not could_be_minutes and all(re.fullmatch(_ODK_POINT, point) for point in points):
        path = np.array([point.replace(",", ".").split()[:2] for point in points], float)
        return _along(path if first_axis == "x" else path[:, ::-1])
    x_first = first_axis == "x" or (first_axis is None and value.startswith("["))
    return _parse_pair("; ".join(points), x_first) if len(value) < 100 else None


def _along(path: np.ndarray) -> shapely.Geometry:
    """A point, a line, or a polygon if the path returns to its start."""
    if len(path) == 1:
        return shapely.Point(path[0])
    return shapely.Polygon(path) if len(path) > 3 and (path[0] == path[-1]).all() else shapely.LineString(path)


def _parse_arrays(value: str) -> shapely.Geometry | None:
    """The `coordinates` of GeoJSON, whose depth tells the kind of shape."""
    depth = re.split(r"[^[\s]", value, maxsplit=1)[0].count("[")
    kind = {1: "Point", 2: "LineString", 3: "Polygon"}.get(depth, "MultiPolygon")
    shape = shapely.from_geojson(f'{{"type": "{kind}", "coordinates": {value}}}', on_invalid="ignore")
    return _along(shapely.get_coordinates(shape)) if shape and depth == 2 else shape


def _parse_pair(value: str, x_first: bool) -> shapely.Geometry | None:
    """The letters of the hemispheres, if there are any, decide which is the longitude."""
    if not re.search(r"\d[.,]\d.*\d[.,]\d|[°º˚]", value):  # whole numbers, such as `12 4`, are seldom a place
        return None
    points = set()
    for gap in re.finditer(r" ?[;/,] ?| ", value):
        one, other = (value[: gap.start()], value[gap.end() :])[:: -1 if x_first else 1]
        x, y = degrees(other, "x"), degrees(one, "y")
        if np.isnan(x + y):
            x, y = degrees(one, "x"), degrees(other, "y")
        if not np.isnan(x + y):
            points.add((x, y))
    return shapely.Point(points.pop()) if len(points) == 1 else None


def degrees(value: str, axis: str) -> float:
    """Decimal degrees from text such as `31.9151 W` or `11°46'52.3"N`; NaN if it is no angle on this axis, x or y."""
    found = _ANGLE.fullmatch(value.replace("−", "-"))
    if not found or (found["before"] and found["after"]):
        return np.nan
    parts = [float(part.replace(",", ".")) for part in found.group("degrees", "minutes", "seconds") if part]
    letter = (found["before"] or found["after"] or "").upper()
    written = -1 if found["sign"] == "-" else 1
    sign = _SIGNS[axis].get(letter, np.nan) if letter else written
    is_sound = all(part <= 60 for part in parts[1:]) and all(part.is_integer() for part in parts[:-1])
    if not is_sound or (found["sign"] and sign != written):
        return np.nan
    return sign * sum(part / 60**place for place, part in enumerate(parts))


def read_points(frame: pd.DataFrame, x_name: str, y_name: str, source: Source) -> tuple[np.ndarray, np.ndarray]:
    """The points of two columns, and the fault of each that is unreadable and so None."""
    is_projected = bool(source.crs) and parse_crs(source.crs).is_projected
    axes, unreadable = [], []
    for axis, name in (("x", x_name), ("y", y_name)):
        is_plain = is_projected or pd.api.types.is_numeric_dtype(frame[name])
        axes.append(numbers(frame, name, strict=False) if is_plain else _angles(frame, name, axis))
        angle = stored("a longitude") if axis == "x" else stored("a latitude")
        wanted = stored("a coordinate") if is_projected else angle
        unreadable.append(_unreadable(frame[name], np.isnan(axes[-1]), wanted))
    x, y = axes
    points, faults = shapely.points(x, y), np.where(unreadable[0] != "", *unreadable)
    points[np.isnan(x + y)] = None
    for row in np.flatnonzero(_is_sum_of_others(x) & _is_sum_of_others(y) & (x != 0)):
        if says_total(frame.iloc[row].astype(str)).any():
            points[row], faults[row] = None, IS_TOTAL
    return points, faults


def _is_sum_of_others(values: np.ndarray) -> np.ndarray:
    return np.isclose(2 * values, np.nansum(values))


def _angles(frame: pd.DataFrame, name: str, axis: str) -> np.ndarray:
    """Degrees have no thousands, so each value may have its own decimal mark."""
    values = tidy(frame[name])
    is_decimal = values.str.fullmatch(_DECIMAL).to_numpy(bool)
    found = np.full(len(values), np.nan)
    found[is_decimal] = values[is_decimal].str.replace(",", ".").astype("float64[pyarrow]").to_numpy(float)
    found[~is_decimal] = [degrees(value, axis) for value in text(frame[~is_decimal], name)]
    if key(name) in ("x", "y", "easting", "northing"):  # perhaps metres with thousands, for which `crs` is then asked
        found[np.isnan(found)] = numbers(frame[np.isnan(found)], name, strict=False)
    return found


def _unreadable(column: pd.Series, lacking: np.ndarray, wanted: str) -> np.ndarray:
    fault, faults = stored("`{column}` holds {value}, which is not {wanted}"), np.full(len(column), "", object)
    for position, value in zip(np.flatnonzero(lacking), column[lacking], strict=True):
        if not _is_empty(value):
            faults[position] = fault.format(column=column.name, value=repr(str(value)[:40]), wanted=wanted)
    return faults
