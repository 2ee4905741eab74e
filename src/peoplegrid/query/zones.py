"""From features to zones: one id, one area on the grid, and the attributes that its features share."""

import functools
import logging
import os
from dataclasses import dataclass, replace
from typing import Self

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike

from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import some
from peoplegrid.core.threads import in_threads
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.overlaps import overlap_another
from peoplegrid.geo.tangles import TANGLED, tangled
from peoplegrid.io.columns import find_column, free_names, has_column, numbers
from peoplegrid.io.origins import REPAIRED, attributes, origin, shape_faults
from peoplegrid.io.placing import SWAPPED, centre_cells, on_grid, remedy_for
from peoplegrid.io.vectors import buffer_metres, mend, to_grid
from peoplegrid.language import retell, stored, tr
from peoplegrid.query.ids import zone_ids, zone_names
from peoplegrid.query.options import MAX_METRES, Zoning

log = logging.getLogger(__name__)
POINT, LINE, POLYGON = 0, 1, 2  # dimensions
SAMPLE, BATCH = 100, 2_000  # features
THREADS = min(4, os.cpu_count() or 1)
ONE_CELL = stored("a point counts only its own cell, so give it a distance for a catchment")
TINY = stored("the catchment is smaller than one cell, so its distance may be in metres where km were meant")
OVERLAPS = stored("it overlaps another catchment, so do not add them up")
FAR_OUTSIDE = stored("it lies far outside the mapped area. {remedy}")
NO_AREA = stored("{unit} {label}: {problem}")
LEFT_OUT = stored("{unit} {label} is left out: {problem}")
SAME_ID = stored("{n:,} points have this id, and are counted together")


@dataclass(frozen=True)
class Zones:
    ids: np.ndarray  # text
    keys: pd.DataFrame  # the columns that make up the ids, if there are several
    areas: np.ndarray  # polygons in the grid's CRS; None where the note says why
    notes: np.ndarray  # a tuple of messages for each, which is empty where all is well
    attributes: pd.DataFrame
    geometry: gpd.GeoSeries  # to hand back, in the user's CRS
    is_rest: np.ndarray  # bool: it is the land in no catchment, which may be none, or mostly unmapped
    is_shared: np.ndarray  # bool: it is the catchment of the nearest facility
    parent: np.ndarray  # the position of the subtotal that each belongs to, or -1
    starts: tuple[int, ...] = (0,)  # the position of the first zone of each set
    is_whole_map: bool = False  # the one zone stands for the mapped area, though its shape is the grid's
    names: np.ndarray | None = None  # text, if the option `name` was given; empty for a zone that has none

    @property
    def identifying(self) -> pd.DataFrame:
        """The columns that follow `id` in a table: any names, and then the keys."""
        if self.names is None:
            return self.keys
        keys = self.keys.set_axis(free_names(self.keys.columns, ["name"]), axis=1)
        return pd.concat([pd.Series(self.names, name="name", dtype=object), keys], axis=1)

    @property
    def is_subtotal(self) -> np.ndarray:
        return np.bincount(self.parent + 1, minlength=len(self.ids) + 1)[1:] > 0

    def or_its_subtotals(self, chosen: np.ndarray) -> np.ndarray:
        """A mask of zones, with the subtotals that include any of them."""
        holds = chosen.copy()
        larger = self.parent[holds]
        while len(larger := larger[larger >= 0]):
            holds[larger], larger = True, self.parent[larger]
        return holds

    def extended(
        self, ids: np.ndarray, keys: pd.DataFrame, areas: np.ndarray, shown: np.ndarray, is_rest: bool
    ) -> Self:
        """With more zones, which have no names, notes or attributes."""
        n_new = len(ids)
        return replace(
            self,
            ids=np.append(self.ids, ids),
            keys=pd.concat([self.keys, keys], ignore_index=True),
            areas=np.append(self.areas, areas),
            notes=np.append(self.notes, no_notes(n_new)),
            attributes=_nullable(self.attributes).reindex(range(len(self.ids) + n_new)),
            geometry=gpd.GeoSeries(np.append(self.geometry.to_numpy(), shown), crs=self.geometry.crs),
            is_rest=np.append(self.is_rest, np.full(n_new, is_rest)),
            is_shared=np.append(self.is_shared, np.zeros(n_new, bool)),
            parent=np.append(self.parent, np.full(n_new, -1)),
            names=None if self.names is None else np.append(self.names, np.full(n_new, "", object)),
        )


def make_zones(features: gpd.GeoDataFrame, grid: Grid, zoning: Zoning) -> Zones:
    """The zones of the features themselves, or of their buffers."""
    outlines, faults = features, shape_faults(features)
    if zoning.buffer:
        metres = _metres(features, zoning.buffer)
        faults[tangled(features.geometry.to_numpy(), lines=True)] = TANGLED
        faults[np.isnan(metres)] = f"`{zoning.buffer}` is not 0 to {MAX_METRES:,} metres"
        outlines = features.set_geometry(features.geometry.where(faults == "")) if faults.any() else features
        outlines = _buffered(outlines, metres)
    zones = dissolve(features, outlines, faults, grid, zoning, has_distance=bool(zoning.buffer))
    if not shapely.intersects(zones.areas[:SAMPLE], shapely.box(*grid.bounds)).any() and are_swapped(features, grid):
        add_note(zones.notes, np.flatnonzero(~shapely.is_missing(zones.areas)), FAR_OUTSIDE.format(remedy=SWAPPED))
    if zoning.buffer:
        add_note(zones.notes, np.flatnonzero(overlap_another(zones.areas)), OVERLAPS)
    return zones


def dissolve(
    features: gpd.GeoDataFrame,
    outlines: gpd.GeoDataFrame,
    faults: np.ndarray,
    grid: Grid,
    zoning: Zoning,
    *,
    has_distance: bool,
) -> Zones:
    """Zones in the order in which their ids first appear. A bad feature is noted and costs no other zone.

    `outlines` is the land that each feature stands for, and `faults` says why one has none.
    """
    about, (ids, keys), given = origin(features), zone_ids(features, zoning.id), features.geometry.array
    shapes, placed = outlines.geometry.array, to_grid(outlines, grid).geometry.to_numpy()
    faults[shapely.is_missing(placed) & ~shapes.isna()] = stored("it lies far outside the mapped area")
    faults[shapely.get_dimensions(placed) == LINE] = stored("a line has no area, so give it a buffer")
    areas = _areas(placed, grid)

    zone, distinct = pd.factorize(ids)
    notes, missing = no_notes(len(distinct)), shapely.is_missing(areas)
    usable = np.bincount(zone, ~missing, len(distinct)) > 0
    for position in np.flatnonzero(missing):
        label, z = features.index[position], zone[position]
        problem = faults[position] or stored("it has no area")
        if len("; ".join(notes[z])) < 500:
            said = LEFT_OUT if usable[z] else NO_AREA
            add_note(notes, [z], said.format(unit=about.unit, label=label, problem=problem))
    if missing.any():
        log.warning("%s: %s", about.name, some("; ".join(own) for own in notes if own))
    add_note(notes, zone[features[REPAIRED].to_numpy() & ~missing], stored("its outline was invalid and was repaired"))
    add_note(notes, zone[(shapely.get_dimensions(shapes) == POINT) & ~missing], ONE_CELL)
    points = np.bincount(zone[shapely.get_dimensions(given) == POINT], minlength=len(distinct))
    for shared in np.flatnonzero(points > 1):  # two clinics often have one name
        add_note(notes, [shared], SAME_ID.format(n=points[shared]))
    if has_distance:
        add_note(notes, zone[shapely.area(areas) < 0.99 * grid.cell_width * grid.cell_height], TINY)

    own = attributes(features)
    if keys.shape[1] > 1 or [str(name).strip().lower() for name in keys] == ["id"]:
        own = own.drop(columns=keys.columns)
    if zoning.name:
        own = own.drop(columns=find_column(features, zoning.name), errors="ignore")
    first = np.unique(zone, return_index=True)[1]
    # A single column of keys is the id itself.
    keys = keys.iloc[first].reset_index(drop=True) if keys.shape[1] > 1 else pd.DataFrame(index=range(len(distinct)))
    return Zones(
        ids=np.asarray(distinct, object),
        keys=keys,
        areas=merge(areas, zone, len(distinct)),
        notes=notes,
        attributes=_shared(own, zone, first),
        geometry=gpd.GeoSeries(merge(np.asarray(shapes.to_crs(given.crs)), zone, len(distinct)), crs=given.crs),
        is_rest=np.zeros(len(distinct), bool),
        is_shared=np.zeros(len(distinct), bool),
        parent=np.full(len(distinct), -1),
        names=zone_names(features, zoning.name, ids) if zoning.name else None,
    )


def whole_grid(grid: Grid) -> gpd.GeoDataFrame:
    return gpd.GeoDataFrame({"id": ["total"]}, geometry=[shapely.box(*grid.bounds)], crs=grid.crs)


def are_swapped(features: gpd.GeoDataFrame, grid: Grid) -> bool:
    """Whether no feature lies on the grid, though most would with their axes swapped. A sample is enough to tell."""
    placed = features[shapely.get_num_coordinates(features.geometry.to_numpy()) > 0]
    sample = placed.iloc[:: len(placed) // SAMPLE + 1]
    is_off = len(sample) > 0 and (centre_cells(sample, grid) < 0).all()
    return bool(is_off and remedy_for(sample, grid) == SWAPPED and not on_grid(to_grid(placed, grid), grid).any())


def no_notes(n_zones: int) -> np.ndarray:
    return np.fromiter([()] * n_zones, object)


def add_note(notes: np.ndarray, zones: ArrayLike, said: str) -> None:
    """To each of these zones that does not have it yet."""
    for zone in np.unique(zones).tolist():
        if said not in notes[zone]:
            notes[zone] += (said,)


def told(notes: np.ndarray) -> np.ndarray:
    """Each zone's notes as one plain text, in the current language."""

    @functools.cache
    def as_text(own: tuple[str, ...]) -> str:
        if len(own) > 1:
            return tr("{first}; {second}", first=as_text(own[:-1]), second=own[-1])
        return retell(own[0]) if own else ""

    return np.array(list(map(as_text, notes)), object)


def _metres(features: gpd.GeoDataFrame, buffer: float | str) -> np.ndarray:
    """The buffer of each feature; NaN where it has no usable one."""
    if not isinstance(buffer, str):
        return np.full(len(features), buffer, float)
    if buffer[:1].isdigit() and not has_column(features, buffer):
        raise InputError(f"`buffer`: `{buffer}` is not a column. Write metres in digits alone, such as 5000 for 5 km.")
    metres = numbers(features, buffer, strict=False)
    return np.where((metres >= 0) & (metres <= MAX_METRES), metres, np.nan)


def _buffered(features: gpd.GeoDataFrame, metres: np.ndarray) -> gpd.GeoDataFrame:
    """GEOS and PROJ release the GIL, so threads share a long list."""
    if len(features) <= BATCH:
        return buffer_metres(features, metres)
    batches = [slice(start, start + BATCH) for start in range(0, len(features), BATCH)]
    return pd.concat(in_threads(lambda own: buffer_metres(features.iloc[own], metres[own]), batches, THREADS))


def _areas(placed: np.ndarray, grid: Grid) -> np.ndarray:
    """Polygons, from shapes in the grid's CRS. A point stands for its cell."""
    shapes = placed.copy()
    kind = shapely.get_type_id(shapes)
    single = (kind == shapely.GeometryType.POINT) & ~shapely.is_empty(shapes)
    shapes[single] = _cells(shapes[single], grid)
    mixed = (kind == shapely.GeometryType.MULTIPOINT) | (kind == shapely.GeometryType.GEOMETRYCOLLECTION)
    for position in np.flatnonzero(mixed & (shapely.get_dimensions(shapes) != LINE)):
        parts = shapely.get_parts(shapely.union_all(shapes[position]))
        polygons = parts[shapely.get_dimensions(parts) == POLYGON]
        shapes[position] = shapely.union_all(polygons if len(polygons) else _cells(parts, grid))
    shapes[(shapely.get_dimensions(shapes) != POLYGON) | shapely.is_empty(shapes)] = None
    return shapes


def _cells(points: np.ndarray, grid: Grid) -> np.ndarray:
    row, col = np.floor(grid.position(*shapely.get_coordinates(points).T))
    west, north = grid.centre(row - 0.5, col - 0.5)
    east, south = grid.centre(row + 0.5, col + 0.5)
    return shapely.box(west, south, east, north)


def merge(shapes: np.ndarray, zone: np.ndarray, n_zones: int) -> np.ndarray:
    """The union of each zone's shapes, so that an overlap counts once."""
    if n_zones == len(shapes):
        return shapes
    shapes = shapes.copy()
    mend(shapes)
    groups = np.split(shapes[np.argsort(zone, kind="stable")], np.cumsum(np.bincount(zone))[:-1])
    merged = np.array([group[0] if len(group) == 1 else shapely.union_all(group) for group in groups], object)
    merged[shapely.is_empty(merged)] = None
    return merged


def _shared(table: pd.DataFrame, zone: np.ndarray, first: np.ndarray) -> pd.DataFrame:
    """Each zone's attributes, where its features agree. Columns that describe the features and not the zones go."""
    if len(first) == len(zone):
        return table.reset_index(drop=True)
    shared = table.iloc[first].reset_index(drop=True)
    merged, columns = np.bincount(zone) > 1, []
    for position in range(shared.shape[1]):
        codes = pd.factorize(table.iloc[:, position].astype(str))[0]
        agree = np.bincount(zone, codes != codes[first][zone]) == 0
        if agree[merged].any() or merged.mean() < 0.5:
            column = shared.iloc[:, [position]]
            columns.append(column if agree.all() else _nullable(column).where(agree[:, None]))
    return pd.concat([shared.iloc[:, :0], *columns], axis=1)


def _nullable(table: pd.DataFrame) -> pd.DataFrame:
    """With types that can hold an empty cell. NumPy's integers would become floats, which round long codes."""
    nullable = {"i": "Int64", "u": "UInt64", "b": "boolean"}
    return table.astype({name: nullable[dtype.kind] for name, dtype in table.dtypes.items() if dtype.kind in nullable})
