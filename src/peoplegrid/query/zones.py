"""From features to zones: one id, one area on the grid, and the attributes that its features share."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike

from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import some
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.overlaps import overlap_another
from peoplegrid.geo.tangles import TANGLED, tangled
from peoplegrid.io.columns import has_column, numbers
from peoplegrid.io.origins import REPAIRED, attributes, origin, shape_faults
from peoplegrid.io.placing import SWAPPED
from peoplegrid.io.vectors import buffer_metres, mend, to_grid
from peoplegrid.language import stored
from peoplegrid.query import wording
from peoplegrid.query.catchments.larger_areas import larger_areas
from peoplegrid.query.catchments.nearest import FAR_OUTSIDE, Catchments, are_swapped, nearest_areas
from peoplegrid.query.catchments.travel import Travel
from peoplegrid.query.ids import BETWEEN, zone_ids
from peoplegrid.query.options import MAX_METRES, Zoning

log = logging.getLogger(__name__)
POINT, LINE, POLYGON = 0, 1, 2  # dimensions
ONE_CELL = stored("a point counts only its own cell, so give it a distance for a catchment")
TINY = stored("the catchment is smaller than one cell, so its distance may be in metres where km were meant")
ELSEWHERE = stored("it stands in {area}, so its catchment lies there")
SAME_ID = stored("{n:,} points have this id, and are counted together")


@dataclass(frozen=True)
class Zones:
    ids: np.ndarray  # text
    keys: pd.DataFrame  # the columns that make up the ids, if there are several
    areas: np.ndarray  # polygons in the grid's CRS; None where the note says why
    notes: np.ndarray  # text, empty where all is well
    attributes: pd.DataFrame
    geometry: gpd.GeoSeries  # to hand back, in the user's CRS
    is_rest: np.ndarray  # bool: it is the land in no catchment, which may be none, or mostly unmapped
    is_shared: np.ndarray  # bool: it is the catchment of the nearest facility
    parent: np.ndarray  # the position of the subtotal that each belongs to, or -1
    travel: Travel | None = None
    starts: tuple[int, ...] = (0,)  # the position of the first zone of each set
    is_whole_map: bool = False  # the one zone stands for the mapped area, though its shape is the grid's

    @property
    def is_subtotal(self) -> np.ndarray:
        return np.isin(np.arange(len(self.ids)), self.parent)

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
        """With more zones, which have no notes and no attributes."""
        n_new = len(ids)
        return replace(
            self,
            ids=np.append(self.ids, ids),
            keys=pd.concat([self.keys, keys], ignore_index=True),
            areas=np.append(self.areas, areas),
            notes=np.append(self.notes, np.full(n_new, "", object)),
            attributes=_nullable(self.attributes).reindex(range(len(self.ids) + n_new)),
            geometry=gpd.GeoSeries(np.append(self.geometry.to_numpy(), shown), crs=self.geometry.crs),
            is_rest=np.append(self.is_rest, np.full(n_new, is_rest)),
            is_shared=np.append(self.is_shared, np.zeros(n_new, bool)),
            parent=np.append(self.parent, np.full(n_new, -1)),
        )


def make_zones(features: gpd.GeoDataFrame, grid: Grid, zoning: Zoning) -> Zones:
    """Zones in the order in which their ids first appear. A bad feature is noted and costs no other zone."""
    about, crs, faults = origin(features), features.crs, shape_faults(features)
    ids, keys = zone_ids(features, zoning.id)
    is_point = shapely.get_dimensions(features.geometry.to_numpy()) == POINT
    is_swapped = not zoning.nearest and are_swapped(features, grid)  # catchments have it among their faults
    catchments = nearest_areas(features, grid, zoning) if zoning.nearest else None
    if catchments:
        features = features.set_geometry(gpd.GeoSeries(catchments.areas, features.index, grid.crs))
        faults = catchments.faults
    elif zoning.buffer:
        metres = _metres(features, zoning.buffer)
        faults[tangled(features.geometry.to_numpy(), lines=True)] = TANGLED
        faults[np.isnan(metres)] = f"`{zoning.buffer}` is not 0 to {MAX_METRES:,} metres"
        features = buffer_metres(features.set_geometry(features.geometry.where(faults == "")), metres)
    placed = to_grid(features, grid).geometry.to_numpy()
    faults[shapely.is_missing(placed) & ~features.geometry.isna()] = stored("it lies far outside the mapped area")
    faults[shapely.get_dimensions(placed) == LINE] = stored("a line has no area, so give it a buffer")
    areas = _areas(placed, grid)

    zone, names = pd.factorize(ids)
    notes = np.full(len(names), "", object)
    missing = shapely.is_missing(areas)
    usable = np.bincount(zone, ~missing, len(names)) > 0
    for position in np.flatnonzero(missing):
        label, z = features.index[position], zone[position]
        problem = faults[position] or stored("it has no area")
        if len(notes[z]) < 500:
            said = wording.LEFT_OUT if usable[z] else wording.FAULT
            add_note(notes, [z], said.format(unit=about.unit, label=label, problem=problem))
    if missing.any():
        log.warning("%s: %s", about.name, some(notes[notes != ""]))
    add_note(notes, zone[features[REPAIRED] & ~missing], stored("its outline was invalid and was repaired"))
    add_note(notes, zone[(shapely.get_dimensions(features.geometry.to_numpy()) == POINT) & ~missing], ONE_CELL)
    if is_swapped:
        notes[usable] = FAR_OUTSIDE.format(remedy=SWAPPED)
    points = np.bincount(zone[is_point], minlength=len(names))
    for shared in np.flatnonzero(points > 1):  # two clinics often have one name
        add_note(notes, [shared], SAME_ID.format(n=points[shared]))
    if zoning.buffer or zoning.max_distance:
        add_note(notes, zone[shapely.area(areas) < 0.99 * grid.cell_width * grid.cell_height], TINY)
    for note, positions in catchments.notes.items() if catchments else []:
        add_note(notes, zone[positions], note)

    shown = (features.to_crs(crs) if zoning.nearest else features).geometry.to_numpy().copy()
    areas, shown = (merge(shapes, zone, len(names)) for shapes in (areas, shown))
    if zoning.buffer:
        add_note(notes, np.flatnonzero(overlap_another(areas)), wording.OVERLAPS)
    own = attributes(features)
    if keys.shape[1] > 1 or [str(name).strip().lower() for name in keys] == ["id"]:
        own = own.drop(columns=keys.columns)
    if keys.shape[1] == 1:  # the id says it all
        keys = keys.iloc[:, :0]
    zones = Zones(
        ids=np.asarray(names, object),
        keys=keys.iloc[np.unique(zone, return_index=True)[1]].reset_index(drop=True),
        areas=areas,
        notes=notes,
        attributes=_shared(own, zone),
        geometry=gpd.GeoSeries(shown, crs=crs),
        is_rest=np.zeros(len(names), bool),
        is_shared=np.full(len(names), zoning.nearest),
        parent=np.full(len(names), -1),
        travel=catchments.travel if catchments else None,
    )
    return _with_rest(zones, catchments, keys, zone, grid) if catchments and catchments.leftovers else zones


def _with_rest(zones: Zones, catchments: Catchments, keys: pd.DataFrame, zone_of: np.ndarray, grid: Grid) -> Zones:
    """Add a zone of the people whom no facility reaches. With several id columns, each larger area gets its own.

    `keys` and `zone_of` have a row for each facility.
    """
    names, strays = larger_areas(catchments.regions, catchments.home, keys.iloc[:, :-1])
    for facility, area in strays.items():
        add_note(zones.notes, [zone_of[facility]], ELSEWHERE.format(area=area))
    rows = [[*names[region], wording.NOT_REACHED] for region in catchments.leftovers]
    zone, ids = pd.factorize(np.array([BETWEEN.join(filter(None, row)) for row in rows], object))
    areas = merge(np.array([area or None for area in catchments.leftovers.values()], object), zone, len(ids))
    own_keys = pd.DataFrame([rows[first] for first in np.unique(zone, return_index=True)[1]])
    own_keys = own_keys.iloc[:, : keys.shape[1]].set_axis(keys.columns, axis=1)
    shown = gpd.GeoSeries(areas, crs=grid.crs).to_crs(zones.geometry.crs).to_numpy()
    extended = zones.extended(ids, own_keys, areas, shown, is_rest=True)
    add_note(extended.notes, np.flatnonzero(extended.is_rest), wording.IN_NO_CATCHMENT)
    return extended


def add_note(notes: np.ndarray, zones: ArrayLike, said: str) -> None:
    for zone in np.unique(zones):
        notes[zone] = wording.TWO_NOTES.format(first=notes[zone], second=said) if notes[zone] else said


def _metres(features: gpd.GeoDataFrame, buffer: float | str) -> np.ndarray:
    """The buffer of each feature; NaN where it has no usable one."""
    if not isinstance(buffer, str):
        return np.full(len(features), buffer, float)
    if buffer[:1].isdigit() and not has_column(features, buffer):
        raise InputError(f"`buffer`: `{buffer}` is not a column. Write metres in digits alone, such as 5000 for 5 km.")
    metres = numbers(features, buffer, strict=False)
    return np.where((metres >= 0) & (metres <= MAX_METRES), metres, np.nan)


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


def _shared(table: pd.DataFrame, zone: np.ndarray) -> pd.DataFrame:
    """Each zone's attributes, where its features agree. Columns that describe the features and not the zones go."""
    first = np.unique(zone, return_index=True)[1]
    shared = table.iloc[first].reset_index(drop=True)
    if len(first) == len(zone):
        return shared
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
