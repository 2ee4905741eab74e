"""From whatever a user hands over to valid features: a file, a raster of ids, a frame, shapes or GeoJSON."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import shapely

from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.geo.crs import LONLAT, parse_crs
from peoplegrid.io import formats
from peoplegrid.io.locate import locate
from peoplegrid.io.origins import FEATURE, Origin, with_origin
from peoplegrid.io.tables import combine
from peoplegrid.io.vectors import needing_geometry, read_features, repair
from peoplegrid.language import stored
from peoplegrid.query.ids import id_columns

NESTING = {"LineString": 0, "MultiLineString": 1, "Polygon": 1, "MultiPolygon": 2}  # of GeoJSON's lists of vertices


def as_features(zones: Any, id: str | list[str] | None = None, source: Source | None = None) -> gpd.GeoDataFrame:
    """Valid features, as `read_features` gives them. `source` says how to read them, such as their `crs`."""
    source = source or Source()
    if isinstance(zones, str | os.PathLike):
        zones = source.model_copy(update={"path": os.fspath(zones)})
    if isinstance(zones, Source):
        return _read(zones, id_columns(id))
    frame = _as_frame(zones)
    if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    labels = frame.index if frame.index.is_unique and isinstance(zones, pd.DataFrame | pd.Series) else None
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1) if labels is None else labels)
    frame.columns = frame.columns.astype(object)  # pandas finds and adds columns faster than with its string type
    frame = needing_geometry(with_origin(frame, Origin("the input", FEATURE, source.decimal)), source)
    return repair(combine([frame], source))


def _read(source: Source, names: list[str]) -> gpd.GeoDataFrame:
    files = locate(source, formats.VECTORS + formats.TABLES)
    if not files[0].is_raster:
        return read_features(source, names)
    from peoplegrid.query.id_raster import outline_ids

    return repair(outline_ids(files, source, names[0] if names else "id"))


def _as_frame(zones: Any) -> pd.DataFrame:
    if isinstance(zones, gpd.GeoSeries):
        return gpd.GeoDataFrame(geometry=zones)
    if isinstance(zones, gpd.GeoDataFrame) and zones.active_geometry_name != "geometry":
        return zones.rename(columns={"geometry": "input_geometry"})
    if isinstance(zones, pd.DataFrame):
        _refuse_sf(zones)
        return zones
    if isinstance(zones, Mapping):
        return from_geojson(zones)
    shapes = list(zones) if isinstance(zones, list | tuple | np.ndarray) else [zones]
    if not shapely.is_valid_input(np.fromiter(shapes, object)).all():
        raise InputError("Zones must be a path, a GeoDataFrame, shapely shapes or GeoJSON.")
    return gpd.GeoDataFrame(geometry=shapes, crs=LONLAT)


def _refuse_sf(frame: pd.DataFrame) -> None:
    """reticulate hands over the shapes of an sf object as nested arrays, without their kind or their CRS."""
    for name in {"geometry", "geom"} & set(frame.columns) if len(frame) else ():
        value = frame[name].iloc[0]
        while isinstance(value, list) and value:
            value = value[0]
        if isinstance(value, np.ndarray):
            raise InputError(
                f"`{name}` holds bare arrays, as an sf object does once it has left R. Write it to a GeoPackage with "
                "st_write, and give that path; docs/guide/zones.md has a function that does so."
            )


def from_geojson(content: Any, name: str = "the input") -> gpd.GeoDataFrame:
    """Parsed GeoJSON: a collection, a feature or a bare geometry. An unreadable geometry becomes None."""
    kind = content.get("type") if isinstance(content, Mapping) else None
    if kind == "FeatureCollection":
        features = content.get("features")
    elif kind == "Feature":
        features = [content]
    else:
        features = [{"geometry": content}] if kind and content.keys() & {"coordinates", "geometries"} else None
    if not isinstance(features, list):
        raise InputError(stored("This is not GeoJSON. Give a FeatureCollection, a Feature or a geometry."))
    features = [feature if isinstance(feature, Mapping) else {} for feature in features]
    shapes = gpd.array.from_shapely(np.fromiter((_shape(feature.get("geometry")) for feature in features), object))
    attributes = pd.DataFrame(map(_attributes, features), dtype=object).apply(_typed)
    frame = gpd.GeoDataFrame(attributes, geometry=shapes, crs=_stated_crs(content))
    return with_origin(frame.set_axis(frame.index + 1), Origin(name, FEATURE))


def _typed(values: pd.Series) -> pd.Series:
    """Integers with gaps among them would become floats, which round long codes."""
    are_long = pd.api.types.infer_dtype(values) == "integer" and values.dropna().abs().max() >= 10**15
    return values if are_long and values.hasnans else pd.Series(values.tolist())


def _shape(geometry: Any) -> shapely.Geometry | None:
    try:
        geometry = getattr(geometry, "__geo_interface__", geometry)
        if (depth := NESTING.get(geometry["type"])) is not None:
            geometry = {**geometry, "coordinates": _as_arrays(geometry["coordinates"], depth)}
        return shapely.geometry.shape(geometry)
    except Exception:  # shapely raises whatever the first odd value causes
        return None


def _as_arrays(coordinates: Any, depth: int) -> Any:
    """shapely reads an array at once, but a list vertex by vertex."""
    return [_as_arrays(part, depth - 1) for part in coordinates] if depth else np.array(coordinates)


def _attributes(feature: Mapping) -> dict[str, Any]:
    given = feature.get("properties")
    found = ({"id": feature["id"]} if "id" in feature else {}) | dict(given if isinstance(given, Mapping) else {})
    return {
        "input_geometry" if name == "geometry" else name: json.dumps(value) if isinstance(value, list | dict) else value
        for name, value in found.items()
    }


def _stated_crs(content: Mapping) -> pyproj.CRS:
    """GeoJSON is in longitude and latitude, but GIS programs still write other systems with an EPSG code."""
    stated = re.search(r'EPSG[:/0.]*(\d{4,6})"', json.dumps(content.get("crs")), re.IGNORECASE)
    return parse_crs(f"EPSG:{stated[1]}" if stated else LONLAT)
