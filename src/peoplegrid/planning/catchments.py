"""The area that is nearer to each facility than to any other, as the crow flies or by travel time."""

from dataclasses import dataclass, field

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from peoplegrid.geo.crs import LONLAT, move, project
from peoplegrid.geo.grid import Grid
from peoplegrid.io.origins import origin, shape_faults
from peoplegrid.io.placing import remedy_for
from peoplegrid.io.vectors import buffer_metres, mend, to_grid
from peoplegrid.language import stored
from peoplegrid.planning.options import CatchmentZoning
from peoplegrid.planning.travel import NEARBY, Travel
from peoplegrid.planning.unreached import larger_areas, with_unreached
from peoplegrid.query.ids import zone_ids
from peoplegrid.query.inputs import open_within
from peoplegrid.query.zones import FAR_OUTSIDE, Zones, add_note, are_swapped, dissolve

STEP = 1000  # metres between the vertices of a border, which bends in other projections
REACH = 200_000  # metres from the grid, past which a facility is taken to be misplaced
MOVED = stored("it stands on impassable ground, so travel starts from the nearest passable cell")
SHARED = stored(
    "it shares its cell of the travel raster with another facility, and they divide the catchment by distance"
)
STRANDED = stored("it is over {metres:,} m from any passable cell of the travel raster").format(metres=NEARBY)
SAME_PLACE = stored("it stands at the same place as {unit} {label}, which has the catchment")
ELSEWHERE = stored("it stands in {area}, so its catchment lies there")
STRAY = stored("it lies in none of the areas that catchments must stay inside")


@dataclass
class Catchments:
    """Shapes in the grid's CRS, within its bounds."""

    areas: np.ndarray
    faults: np.ndarray  # text: why a facility has no catchment
    home: np.ndarray  # the position among `regions` of each facility's, or -1
    regions: pd.DataFrame = field(default_factory=pd.DataFrame)  # the areas of `within`
    notes: dict[str, list[int]] = field(default_factory=dict)  # the positions of the facilities that each applies to
    leftovers: dict[int, shapely.Geometry] = field(default_factory=dict)  # land in no catchment, by region or -1
    travel: Travel | None = None


def nearest_zones(facilities: gpd.GeoDataFrame, grid: Grid, zoning: CatchmentZoning) -> tuple[Zones, Travel | None]:
    """The catchments, then the land in none of them; and the travel times, if those decide."""
    ids, keys = zone_ids(facilities, zoning.id)
    found, zone = _nearest_areas(facilities, grid, zoning), pd.factorize(ids)[0]
    outlines = gpd.GeoDataFrame(geometry=found.areas, crs=grid.crs)
    zones = dissolve(facilities, outlines, found.faults, grid, zoning, has_distance=bool(zoning.max_distance))
    zones.is_shared[:] = True
    for note, positions in found.notes.items():
        add_note(zones.notes, zone[positions], note)
    if found.leftovers:
        names, strays = larger_areas(found.regions, found.home, keys.iloc[:, :-1])
        for facility, area in strays.items():
            add_note(zones.notes, [zone[facility]], ELSEWHERE.format(area=area))
        zones = with_unreached(zones, found.leftovers, names, grid)
    return zones, found.travel


def _nearest_areas(facilities: gpd.GeoDataFrame, grid: Grid, zoning: CatchmentZoning) -> Catchments:
    """A facility that is not a point stands at its centre."""
    finder = _Finder(facilities, grid, zoning)
    found, placed = finder.found, np.flatnonzero(~shapely.is_missing(finder.sites))
    if zoning.within is None:
        reached = finder.share_out(placed, None)
        if found.travel or zoning.max_distance:
            found.leftovers[-1] = finder.box - reached
    else:
        found.regions = open_within(zoning.within, grid)
        regions = found.regions.geometry.to_numpy()
        found.home[placed] = finder.homes(placed, regions)
        for number, region in enumerate(regions):
            reached = finder.share_out(np.flatnonzero(found.home == number), region)
            left = _polygons([(region & finder.box) - reached])[0]
            if left is not None and left.area > 1e-6 * region.area:
                found.leftovers[number] = left
        found.leftovers[-1] = finder.box - shapely.union_all(regions)
    found.areas = _polygons(shapely.intersection(found.areas, finder.box))
    is_outside = shapely.is_missing(found.areas[placed]) & (found.faults[placed] == "")
    found.faults[placed[is_outside]] = stored("its catchment is outside the mapped area")
    return found


class _Finder:
    """It measures distances in a conformal projection, which keeps a border where it is on the ground."""

    def __init__(self, facilities: gpd.GeoDataFrame, grid: Grid, zoning: CatchmentZoning) -> None:
        self.facilities, self.grid, self.max_distance = facilities, grid, zoning.max_distance
        west, south, east, north = grid.bounds
        lon, lat = project(np.array((west + east) / 2), np.array((south + north) / 2), grid.crs, LONLAT)
        self.flat = f"+proj=stere +lon_0={float(lon)} +lat_0={float(lat)} +datum=WGS84"
        self.box = shapely.box(west, south, east, north)
        self.extent = move(shapely.segmentize(self.box, self.box.length / 400), grid.crs, self.flat)
        self.frame = shapely.buffer(self.extent, STEP).envelope
        travel = Travel(zoning, grid) if zoning.is_by_travel else None
        n = len(facilities)
        self.found = Catchments(np.full(n, None, object), shape_faults(facilities), np.full(n, -1), travel=travel)
        self.sites = self._sites()

    def homes(self, members: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """The region in which each facility stands, or the nearest if it is just outside one; or else -1."""
        flat_regions = move(regions, self.grid.crs, self.flat)
        member, region = shapely.STRtree(flat_regions).query_nearest(self.sites[members], NEARBY, all_matches=False)
        home = np.full(len(members), -1)
        home[member] = region
        self.found.faults[members[home < 0]] = STRAY
        return home

    def share_out(self, members: np.ndarray, region: shapely.Geometry | None) -> shapely.Geometry:
        """Give these facilities their catchments in a region, or in the whole grid. Return all that they reach."""
        areas = self.found.areas
        if not len(members):
            return shapely.Polygon()
        if self.found.travel:
            reached = self._by_travel(members, region, self.found.travel)
        else:
            areas[members] = self._by_distance(members)
            reached = shapely.union_all(self._on_grid(self._circles(members))) if self.max_distance else self.box
        if region is not None:
            areas[members] = shapely.intersection(areas[members], region)
        return reached

    def _by_distance(self, members: np.ndarray) -> np.ndarray:
        cells = shapely.voronoi_polygons(shapely.multipoints(self.sites[members]), extend_to=self.frame, ordered=True)
        cells = shapely.intersection(shapely.get_parts(cells) if len(members) > 1 else [self.frame], self.frame)
        return self._on_grid(shapely.intersection(cells, self._circles(members)) if self.max_distance else cells)

    def _by_travel(self, members: np.ndarray, region: shapely.Geometry | None, travel: Travel) -> shapely.Geometry:
        reach, notes = travel.reach(self.sites[members], self.flat, region), self.found.notes
        self.found.faults[members[reach.site < 0]] = STRANDED
        notes.setdefault(MOVED, []).extend(members[reach.is_moved])
        for site, area in enumerate(reach.areas):
            own = members[reach.site == site]
            if len(own) == 1:
                self.found.areas[own[0]] = area
            else:
                self.found.areas[own] = shapely.intersection(self._by_distance(own), area)
                notes.setdefault(SHARED, []).extend(own)
        return reach.everything

    def _sites(self) -> np.ndarray:
        """Each facility's point. One that is misplaced, or stands where an earlier one does, has None."""
        facilities, about = self.facilities, origin(self.facilities)
        sites = shapely.centroid(move(facilities.geometry.to_numpy(), facilities.crs, self.flat))
        is_far = ~shapely.dwithin(self.extent, sites, max(REACH, self.max_distance or 0))
        # However far away the facilities are, one of them would be the nearest.
        is_misplaced = facilities.geometry.notna().to_numpy() & (is_far | are_swapped(facilities, self.grid))
        if is_misplaced.any():
            sites[is_misplaced] = None
            self.found.faults[is_misplaced] = FAR_OUTSIDE.format(remedy=remedy_for(facilities[is_misplaced], self.grid))
        points, owner = shapely.get_coordinates(sites, return_index=True)
        finite = np.isfinite(points).all(axis=1)
        points, owner = points[finite], owner[finite]
        _, first, same = np.unique(points.round(2), axis=0, return_index=True, return_inverse=True)
        for position, holder in zip(owner, owner[first][same], strict=True):
            if position != holder:
                self.found.faults[position] = SAME_PLACE.format(unit=about.unit, label=facilities.index[holder])
        sites[np.setdiff1d(np.arange(len(sites)), owner[first])] = None
        return np.asarray(sites)

    def _circles(self, members: np.ndarray) -> np.ndarray:
        points = gpd.GeoDataFrame(geometry=self.sites[members], crs=self.flat)
        circles = buffer_metres(points, self.max_distance or 0).geometry.to_numpy().copy()
        mend(circles)
        return circles

    def _on_grid(self, shapes: np.ndarray) -> np.ndarray:
        flat = gpd.GeoDataFrame(geometry=shapely.segmentize(shapes, STEP), crs=self.flat)
        return to_grid(flat, self.grid).geometry.to_numpy()


def _polygons(shapes: np.ndarray | list[shapely.Geometry]) -> np.ndarray:
    """Shapes without the lines and points that clipping leaves where outlines touch. None where nothing else is."""
    found = np.where(shapely.area(shapes) > 0, np.array(shapes, object), np.array(None))
    for position in np.flatnonzero(shapely.get_type_id(found) == shapely.GeometryType.GEOMETRYCOLLECTION):
        parts = shapely.get_parts(found[position])
        found[position] = shapely.multipolygons(parts[shapely.get_dimensions(parts) == 2])
    return found
