"""The map's table: several sets of zones, each made in its own way, which are answered as one."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from peoplegrid.core.errors import InputError
from peoplegrid.geo.crs import LONLAT
from peoplegrid.geo.overlaps import overlap_another
from peoplegrid.io.columns import free_names, origin
from peoplegrid.language import stored, tr
from peoplegrid.query import wording
from peoplegrid.query.ids import BETWEEN, zone_ids
from peoplegrid.query.zones import Zones, add_note
from peoplegrid.web.requests import Attached, Part
from peoplegrid.web.schemas import Contents


def contents(features: gpd.GeoDataFrame) -> Contents:
    """What the map must know of a file before it asks about it."""
    if not len(features):
        raise InputError(stored("{name} is empty. Export it again.").format(name=origin(features).name))
    attributes = features.drop(columns="geometry")
    usable = [str(name) for name, values in attributes.items() if _can_name(values)]
    named_so = [name for name in usable if name.lower() == "id" or "name" in name.lower() or "nom" in name.lower()]
    dimensions = shapely.get_dimensions(features.geometry.to_numpy())
    return Contents(
        columns=list(map(str, attributes.columns)),
        name=next(iter(named_so or usable), None),
        points=bool(dimensions.max(initial=-1) == 0),
    )


def _can_name(values: pd.Series) -> bool:
    """Whether a column holds words that tell features apart. A few may lack one."""
    if pd.api.types.infer_dtype(values) != "string":
        return False
    names = values[values.notna() & (values != "")]
    return bool(len(names) > len(values) / 2 and names.is_unique and names.str.contains(r"[^\W\d_]").any())


def remaining(features: gpd.GeoDataFrame, part: Part) -> tuple[gpd.GeoDataFrame, str | list[str] | None]:
    """The features of the zones that are not left out, and the columns that give them the ids that they had."""
    if not part.without:
        return features, part.id
    ids, keys = zone_ids(features, part.id)
    if keys.columns.empty:  # they are numbered, and the numbers must not shift
        features = features.set_axis(free_names(features.columns, ["id"]), axis=1).assign(id=ids)
    return features[~pd.Index(ids).isin(part.without)], list(keys.columns) or "id"


def sites(features: gpd.GeoDataFrame, id: str | list[str] | None, zones: Zones) -> pd.DataFrame:
    """Where each zone's point stands, so that the map can show it in its catchment. Other zones have NaN."""
    columns, points = ["site_lon", "site_lat"], (features.geom_type == "Point").to_numpy()
    if not points.any():
        return pd.DataFrame(np.nan, range(len(zones.ids)), columns)
    places = features.geometry[points].to_crs(LONLAT).bounds[["minx", "miny"]].set_axis(columns, axis=1)
    return places.groupby(zone_ids(features, id)[0][points]).first().reindex(zones.ids).reset_index(drop=True)


def labelled(zones: Zones, part: Part) -> Zones:
    """Under their new names, and with columns that say how they were made."""
    metres = part.max_distance or (part.buffer if isinstance(part.buffer, float) else None)
    how = {
        "source": part.source or (part.features.filename if isinstance(part.features, Attached) else ""),
        "method": _method(zones, part),
        "distance_km": metres / 1000 if metres else np.nan,
        "max_minutes": part.max_minutes or np.nan,
    }
    own = zones.attributes.set_axis(free_names(zones.attributes.columns, how), axis=1)
    ids, keys = zones.ids.copy(), zones.keys.copy()
    for zone in np.flatnonzero(pd.Index(ids).isin(part.names)):
        ids[zone] = name = part.names[ids[zone]]
        if not keys.columns.empty:
            keys.iloc[zone, -1] = name.split(BETWEEN)[-1]
    return replace(zones, ids=ids, keys=keys, attributes=pd.concat([pd.DataFrame(how, own.index), own], axis=1))


def _method(zones: Zones, part: Part) -> str | np.ndarray:
    if part.is_by_travel:
        return tr("nearest by travel time")
    if part.nearest:
        return tr("nearest in a straight line")
    if part.buffer:
        return tr("within a distance")
    is_point = shapely.get_dimensions(zones.geometry.to_numpy()) == 0
    return np.where(is_point, tr("in its own cell"), tr("inside the shape"))


def joined(parts: list[Zones]) -> Zones:
    """One set keeps its id columns, and so can have subtotals. Several are listed one after another."""
    if len(parts) == 1:
        return parts[0]
    ids, areas, notes, is_rest = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("ids", "areas", "notes", "is_rest")
    )
    is_noted = np.array([wording.OVERLAPS in note for note in notes], bool)
    add_note(notes, np.flatnonzero(overlap_another(areas) & ~is_noted), wording.OVERLAPS)
    shapes = np.concatenate([part.geometry.to_crs(LONLAT).to_numpy() for part in parts])
    return Zones(
        ids=ids,
        keys=pd.DataFrame(index=range(len(ids))),
        areas=areas,
        notes=notes,
        attributes=pd.concat([part.attributes for part in parts], ignore_index=True),
        geometry=gpd.GeoSeries(shapes, crs=LONLAT),
        is_rest=is_rest,
        parent=np.full(len(ids), -1),
    )
