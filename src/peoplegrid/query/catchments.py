"""The area that is nearer to each facility than to any other, as the crow flies or by travel time."""

from dataclasses import dataclass, field

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import some
from peoplegrid.geo.crs import LONLAT, move, project
from peoplegrid.geo.grid import Grid
from peoplegrid.io.columns import origin
from peoplegrid.io.placing import SWAPPED, centre_cells, misplaced, on_grid, overlapping, remedy_for
from peoplegrid.io.vectors import buffer_metres, mend, to_grid
from peoplegrid.language import stored
from peoplegrid.query.inputs import open_features
from peoplegrid.query.options import Zoning
from peoplegrid.query.travel import NEARBY, Travel

STEP = 1000  # metres between the vertices of a border, which bends in other projections
REACH = 200_000  # metres from the grid, past which a facility is taken to be misplaced
MOVED = stored("it stands on impassable ground, so travel starts from the nearest passable cell")
SHARED = stored(
    "it shares its cell of the travel raster with another facility, and they divide the catchment by distance"
)
STRANDED = stored("it is over {metres:,} m from any passable cell of the travel raster").format(metres=NEARBY)
SAME_PLACE = stored("it stands at the same place as {unit} {label}, which has the catchment")
FAR_OUTSIDE = stored("it lies far outside the mapped area. {remedy}")
STRAY = stored("it lies in none of the areas of `within`")


@dataclass(frozen=True)
class Leftover:
    """Land that is in no catchment."""

    area: shapely.Geometry
    facilities: np.ndarray  # the positions of those in the same area of `within`
    attributes: pd.DataFrame  # that area's one row; no row for the land outside all of them


@dataclass
class Catchments:
    """Shapes in the grid's CRS, within its bounds. The facilities' `origin` says why one has no catchment."""

    areas: np.ndarray
    notes: dict[str, list[int]] = field(default_factory=dict)  # the positions of the facilities that each applies to
    leftovers: list[Leftover] = field(default_factory=list)
    travel: Travel | None = None


def nearest_areas(facilities: gpd.GeoDataFrame, grid: Grid, zoning: Zoning) -> Catchments:
    """A facility that is not a point stands at its centre."""
    finder = _Finder(facilities, grid, zoning)
    found, placed = finder.found, np.flatnonzero(~shapely.is_missing(finder.sites))
    if zoning.within is None:
        reached = finder.share_out(placed, None)
        if found.travel:
            found.leftovers.append(Leftover(finder.box - reached, placed[:0], pd.DataFrame()))
    else:
        within = regions_on_grid(zoning.within, grid)
        regions = within.geometry.to_numpy()
        home = finder.homes(placed, regions)
        for number, region in enumerate(regions):
            members = placed[home == number]
            reached = finder.share_out(members, region)
            left = _polygons([(region & finder.box) - reached])[0]
            if left is not None and left.area > 1e-6 * region.area:
                found.leftovers.append(Leftover(left, members, within.iloc[[number]]))
        found.leftovers.append(Leftover(finder.box - shapely.union_all(regions), placed[:0], pd.DataFrame()))
    found.areas = _polygons(shapely.intersection(found.areas, finder.box))
    for label in facilities.index[placed[shapely.is_missing(found.areas[placed])]]:
        origin(facilities).faults.setdefault(label, stored("its catchment is outside the mapped area"))
    return found


class _Finder:
    """It measures distances in a conformal projection, which keeps a border where it is on the ground."""

    def __init__(self, facilities: gpd.GeoDataFrame, grid: Grid, zoning: Zoning) -> None:
        self.facilities, self.grid, self.max_distance = facilities, grid, zoning.max_distance
        west, south, east, north = grid.bounds
        lon, lat = project(np.array((west + east) / 2), np.array((south + north) / 2), grid.crs, LONLAT)
        self.flat = f"+proj=stere +lon_0={float(lon)} +lat_0={float(lat)} +datum=WGS84"
        self.box = shapely.box(west, south, east, north)
        self.extent = move(shapely.segmentize(self.box, self.box.length / 400), grid.crs, self.flat)
        self.frame = shapely.buffer(self.extent, STEP).envelope
        self.sites = self._sites()
        travel = Travel(zoning, grid) if zoning.is_by_travel else None
        self.found = Catchments(np.full(len(facilities), None, object), travel=travel)

    def homes(self, members: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """The region in which each facility stands, or the nearest if it is just outside one; or else -1."""
        flat_regions = move(regions, self.grid.crs, self.flat)
        member, region = shapely.STRtree(flat_regions).query_nearest(self.sites[members], NEARBY, all_matches=False)
        home = np.full(len(members), -1)
        home[member] = region
        self._fault(members[home < 0], STRAY)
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
            is_limited = region is not None and self.max_distance
            reached = shapely.union_all(self._on_grid(self._circles(members))) if is_limited else self.box
        if region is not None:
            areas[members] = shapely.intersection(areas[members], region)
        return reached

    def _by_distance(self, members: np.ndarray) -> np.ndarray:
        cells = shapely.voronoi_polygons(shapely.multipoints(self.sites[members]), extend_to=self.frame, ordered=True)
        cells = shapely.intersection(shapely.get_parts(cells) if len(members) > 1 else [self.frame], self.frame)
        return self._on_grid(shapely.intersection(cells, self._circles(members)) if self.max_distance else cells)

    def _by_travel(self, members: np.ndarray, region: shapely.Geometry | None, travel: Travel) -> shapely.Geometry:
        reach, notes = travel.reach(self.sites[members], self.flat, region), self.found.notes
        self._fault(members[reach.site < 0], STRANDED)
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
        sites[_misplaced(facilities, self.grid, is_far)] = None
        points, owner = shapely.get_coordinates(sites, return_index=True)
        finite = np.isfinite(points).all(axis=1)
        points, owner = points[finite], owner[finite]
        _, first, same = np.unique(points.round(2), axis=0, return_index=True, return_inverse=True)
        for position, holder in zip(owner, owner[first][same], strict=True):
            if position != holder:
                self._fault([position], SAME_PLACE.format(unit=about.unit, label=facilities.index[holder]))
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

    def _fault(self, positions: np.ndarray | list[int], reason: str) -> None:
        origin(self.facilities).faults |= dict.fromkeys(self.facilities.index[positions], reason)


def _misplaced(facilities: gpd.GeoDataFrame, grid: Grid, is_far: np.ndarray) -> np.ndarray:
    """Which facilities get no catchment, with the reason noted. However far, one of them would be the nearest."""
    placed = facilities.geometry.notna().to_numpy()
    misplaced = placed & is_far
    is_off = (centre_cells(facilities[placed], grid) < 0).all()
    if placed.any() and is_off and remedy_for(facilities[placed], grid) == SWAPPED:
        misplaced = placed
    if misplaced.any():
        reason = FAR_OUTSIDE.format(remedy=remedy_for(facilities[misplaced], grid))
        origin(facilities).faults |= dict.fromkeys(facilities.index[misplaced], reason)
    return misplaced


def regions_on_grid(within: object, grid: Grid) -> gpd.GeoDataFrame:
    """The polygons of `within` that touch the grid, in its CRS."""
    given = open_features("within", within)
    about = origin(given)
    given = given[shapely.get_dimensions(given.geometry.to_numpy()) == 2]
    if given.empty:
        raise InputError(f"{about.name} has no polygons. Give `within` the outlines of districts or other areas.")
    regions = to_grid(given, grid)
    regions = regions[on_grid(regions, grid)]
    if regions.empty:
        raise misplaced(given, grid)
    if pairs := overlapping(regions.geometry.to_numpy(), regions.index.to_numpy()):
        raise InputError(
            f"{about.name}: areas overlap ({about.unit} {some(pairs)}), so people would be counted twice. "
            "Give `within` the areas of one level."
        )
    return regions


def _polygons(shapes: np.ndarray | list[shapely.Geometry]) -> np.ndarray:
    """Shapes without the lines and points that clipping leaves where outlines touch. None where nothing else is."""
    found = np.where(shapely.area(shapes) > 0, np.array(shapes, object), np.array(None))
    for position in np.flatnonzero(shapely.get_type_id(found) == shapely.GeometryType.GEOMETRYCOLLECTION):
        parts = shapely.get_parts(found[position])
        found[position] = shapely.multipolygons(parts[shapely.get_dimensions(parts) == 2])
    return found
