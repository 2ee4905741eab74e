"""The map's table: what the user may do to a set of zones, and what the map must know of a file and of each row.

Rows are removed and renamed by the numbers of their features, which stay the same under any choice of id columns.
"""

from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from peoplegrid.core.errors import InputError
from peoplegrid.geo.crs import LONLAT
from peoplegrid.io.columns import free_names, labels, natural
from peoplegrid.io.origins import FEATURE, Origin, attributes, origin, with_origin
from peoplegrid.language import stored, tr
from peoplegrid.query.ids import BETWEEN, zone_ids
from peoplegrid.query.results import Results
from peoplegrid.query.zones import LINE, POINT, Zones, add_note
from peoplegrid.web.requests import Part
from peoplegrid.web.schemas import Contents

MOST_VALUES = 50  # of a column that rows can be filtered by
NAMESAKE = stored("another point has the same name, so check that it is not listed twice")


def boundary_files(results: Results) -> dict[str, Path]:
    """The run's own zones, by key."""
    return {path.stem: path for path in sorted(results.layout.zones.glob("[!.]*.gpkg"))}


def boundaries(results: Results, key: str) -> gpd.GeoDataFrame:
    if key not in (files := boundary_files(results)):
        raise InputError(f"This run has no such `boundaries`. It has {', '.join(files) or 'none'}.")
    zones = gpd.read_file(files[key], layer=0).dropna(subset="geometry")  # the row of people in no zone has none
    return with_origin(zones.set_axis(zones.index + 1), Origin(key, FEATURE))


def contents(features: gpd.GeoDataFrame) -> Contents:
    """What the map must know of a file before it asks about it."""
    if not len(features):
        raise InputError(stored("{name} is empty. Export it again.").format(name=origin(features).name))
    own = attributes(features)
    dimension = shapely.get_dimensions(features.geometry.to_numpy()).max(initial=-1)
    worded = {str(name): names for name, values in own.items() if (names := _names(values)) is not None}
    unique = [name for name, names in worded.items() if names.is_unique]
    # Points that share a name are kept apart, whereas polygons would be dissolved.
    usable = unique + [name for name in worded if dimension == POINT and worded[name].nunique() > len(features) / 2]
    named_so = [name for name in usable if name.lower() == "id" or "name" in name.lower() or "nom" in name.lower()]
    few = [str(name) for name, values in own.items() if values.astype(str).nunique() <= MOST_VALUES]
    return Contents(
        columns=list(map(str, own.columns)),
        name=next(iter(named_so or unique), None),
        points=dimension == POINT,
        lines=dimension == LINE,
        values={name: sorted(set(labels(features, name)), key=natural) for name in few},
    )


def _names(values: pd.Series) -> pd.Series | None:
    """The values of a column that holds words. A few features may lack one."""
    if pd.api.types.infer_dtype(values) != "string":
        return None
    names = values[values.notna() & (values != "")]
    return names if len(names) > len(values) / 2 and names.str.contains(r"[^\W\d_]").any() else None


class Edits:
    """A part's features, without those that were removed, and its zones under their new names."""

    def __init__(self, features: gpd.GeoDataFrame, part: Part) -> None:
        ids, keys = zone_ids(features, part.id)
        self.id = part.id
        is_namesake = np.zeros(len(ids), bool)
        if part.apart and (shapely.get_dimensions(features.geometry.to_numpy()) <= POINT).all():
            is_namesake = pd.Index(ids).duplicated(keep=False)
        if is_namesake.any():
            column, unit = keys.columns[-1], tr(origin(features).unit)
            numbered = keys[column] + [f" ({unit} {number})" for number in features.index]
            features = features.assign(**{column: keys[column].mask(is_namesake, numbered).to_numpy()})
            ids, keys = zone_ids(features, part.id)
        is_removed = pd.Index(ids).isin(part.without) | features.index.isin(part.without_members)
        if is_removed.any():  # the ids must not shift
            self.id = list(keys.columns) or "id"
            if keys.columns.empty:
                features = features.set_axis(free_names(features.columns, ["id"]), axis=1).assign(id=ids)
        self.removed = list(dict.fromkeys(ids[is_removed]))
        self.features, self.ids = features[~is_removed], ids[~is_removed]
        self.namesakes = ids[is_namesake]
        self.members: dict[str, list[int]] = {}
        for id, number in zip(self.ids, self.features.index, strict=True):
            self.members.setdefault(id, []).append(number)
        self.names = {}  # a zone takes a new name only if all of its features have been given that one
        for id, members in self.members.items():
            given = {part.member_names.get(number, part.names.get(id)) for number in members}
            if len(given) == 1 and (name := given.pop()):
                self.names[id] = name

    def applied(self, zones: Zones) -> tuple[Zones, dict[str, str]]:
        """Also returns the new id of each zone that is renamed. Its larger areas stay in front of its name.

        A zone that has a name beside its id keeps the id, and takes the new name.
        """
        ids, keys, notes, renamed = zones.ids.copy(), zones.keys.copy(), zones.notes.copy(), {}
        add_note(notes, np.flatnonzero(pd.Index(ids).isin(self.namesakes)), NAMESAKE)
        if zones.names is not None:
            names = np.array([self.names.get(id, name) for id, name in zip(ids, zones.names, strict=True)], object)
            return replace(zones, names=names, notes=notes), self.names
        prefixes = _prefixes(zones)
        for zone in np.flatnonzero(pd.Index(ids).isin(self.names)):
            name = self.names[ids[zone]].removeprefix(prefixes[zone])
            ids[zone] = renamed[zones.ids[zone]] = prefixes[zone] + name
            if not keys.columns.empty:
                keys.iloc[zone, -1] = name
        return replace(zones, ids=ids, keys=keys, notes=notes), renamed

    def for_the_map(self, zones: Zones) -> pd.DataFrame:
        """Each zone's features and larger areas, and where its point stands or its name may be written."""
        is_point = (self.features.geom_type == "Point").to_numpy()
        sites = _coordinates(self.features.geometry[is_point], "site").groupby(self.ids[is_point]).first()
        known = {"members": [self.members.get(id, []) for id in zones.ids], "prefix": _prefixes(zones)}
        places = [sites.reindex(zones.ids).reset_index(drop=True), label_places(zones.geometry)]
        return pd.concat([pd.DataFrame(known), *places], axis=1)


def _prefixes(zones: Zones) -> list[str]:
    """What stands before each zone's own name in its id."""
    return ["".join(name + BETWEEN for name in row[:-1] if name) for row in zones.keys.to_numpy()]


def label_places(shapes: gpd.GeoSeries) -> pd.DataFrame:
    """A point inside each shape. Its centre may lie in a neighbour."""
    return _coordinates(shapes.representative_point(), "label")


def _coordinates(points: gpd.GeoSeries, name: str) -> pd.DataFrame:
    return pd.DataFrame(points.to_crs(LONLAT).bounds.to_numpy()[:, :2], columns=[f"{name}_lon", f"{name}_lat"])


def labelled(zones: Zones, part: Part) -> Zones:
    """With columns that say how they were made."""
    metres = part.max_distance or (part.buffer if isinstance(part.buffer, float) else None)
    how = {
        "source": part.source_name or "",
        "method": _method(zones, part),
        "distance_km": metres / 1000 if metres else np.nan,
        "max_minutes": part.max_minutes or np.nan,
    }
    own = zones.attributes.set_axis(free_names(zones.attributes.columns, how), axis=1)
    return replace(zones, attributes=pd.concat([pd.DataFrame(how, own.index), own], axis=1))


def _method(zones: Zones, part: Part) -> str | np.ndarray:
    if part.is_by_travel:
        return tr("nearest by travel time")
    if part.nearest:
        return tr("nearest in a straight line")
    if part.buffer:
        return tr("within a distance")
    is_point = shapely.get_dimensions(zones.geometry.to_numpy()) == POINT
    return np.where(is_point, tr("in its own cell"), tr("inside the shape"))
