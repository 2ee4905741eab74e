"""The pace of travel in each cell, from a friction raster, or from land cover and roads with a table of speeds."""

import logging
import math

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio.features
import shapely

from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings, some
from peoplegrid.geo.crs import bounds_in, cells_in, parse_crs
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import ALL, bands, padded
from peoplegrid.io.columns import cell_text, has_column, label_key, numbers, text
from peoplegrid.io.mosaic import Mosaic
from peoplegrid.io.origins import origin, refuse
from peoplegrid.io.rasters import Raster, drop_fills
from peoplegrid.io.vectors import to_grid
from peoplegrid.language import stored
from peoplegrid.planning.options import CatchmentZoning
from peoplegrid.query.inputs import open_features, open_rasters, open_table

log = logging.getLogger(__name__)
MARGIN = 30_000  # metres around the map in which facilities and paths are looked for
MOST_CELLS = 250_000_000  # travel takes about 25 bytes a cell
FASTEST = 300  # km/h
SLOWEST = 0.06  # km/h, of the typical cell of a friction raster: a minute a metre
# A raster in seconds per metre or hours per kilometre makes its typical cell slower than the first of these km/h, and
# its quickest slower than the second. Mountains can be as slow, but have a path somewhere.
CRAWLING, WALKING = 0.4, 2
ROAD_CLASS = ("class", "highway", "fclass", "type")  # the usual names of the column, in order of preference


def read_pace(zoning: CatchmentZoning, mapped: Grid) -> tuple[Grid, np.ndarray]:
    """The raster's own grid around the map, and minutes per metre on it. Impassable cells are NaN."""
    option = "friction" if zoning.friction is not None else "land_cover"
    rasters, findings = open_rasters(option, getattr(zoning, option)), Findings()
    name, paces = rasters[0].file.name, None if zoning.speeds is None else _paces(zoning.speeds)
    Mosaic(rasters, mapped, "mean")  # refuses a raster of another place
    grid = _around(rasters, mapped)
    mosaic = Mosaic(rasters, grid, "mean" if paces is None else "mode", drop_fills(findings))
    pace, land_classes = np.empty(grid.shape, np.float32), set[str]()
    for window in (window for band in bands(grid) for window in band):
        values = mosaic(window, ALL)
        if paces is not None:
            codes, classes = pd.factorize(values)
            land_classes.update(map(cell_text, classes))
            values = np.append(_look_up(paces, list(map(cell_text, classes)), name), np.nan)[codes]
        rows, cols = slice(window.row, window.row + window.height), slice(window.col, window.col + window.width)
        pace[rows, cols] = values.reshape(window.height, window.width)
    if paces is None:
        _check_friction(pace, name, findings)
    elif zoning.roads is not None:
        _add_roads(pace, grid, *_read_roads(zoning.roads, paces, land_classes, findings))
    for warning in findings.warnings:
        log.warning("%s", warning)
    return grid, pace


def _around(rasters: list[Raster], mapped: Grid) -> Grid:
    """The part of the raster's lattice that lies near the map."""
    first = rasters[0]
    a, b, west, d, e, north = tuple(first.transform)[:6]
    lattice = Grid(first.crs, west, north, math.hypot(a, d), math.hypot(b, e), *first.shape)
    left, bottom, right, top = bounds_in(padded(mapped, cells_in(MARGIN, mapped)), first.crs)
    if not (parse_crs(first.crs).is_geographic and max(abs(left), abs(right)) > 180):  # the raster's may wrap around
        extents = np.array([raster.bounds for raster in rasters if raster.crs == first.crs])
        left, bottom = np.maximum([left, bottom], extents[:, :2].min(axis=0))
        right, top = np.minimum([right, top], extents[:, 2:].max(axis=0))
    row, col = (math.floor(round(edge, 6)) for edge in lattice.position(left, top))
    last_row, last_col = (math.ceil(round(edge, 6)) for edge in lattice.position(right, bottom))
    grid = lattice.window(row, col, max(last_row - row, 1), max(last_col - col, 1))
    if grid.height * grid.width > MOST_CELLS:
        raise InputError(
            f"{first.file.name} has {grid.height:,} by {grid.width:,} cells around the map, and the limit for travel "
            f"is {MOST_CELLS:,} cells. Make it coarser, or cut it down to the area that you plan for."
        )
    return grid


def _check_friction(pace: np.ndarray, name: str, findings: Findings) -> None:
    """Refuse a raster in other units, and make impassable, in place, the cells that hold no pace."""
    if (pace <= 0).any():
        findings.warn(f"{name} holds zero or negative values. Those cells are taken to be impassable.")
    pace[(pace <= 0) | np.isinf(pace)] = np.nan
    sample = pace.ravel()[:: max(1, pace.size // 1_000_000)]
    if np.isnan(sample).all():
        return
    typical = float(np.nanmedian(sample))
    speed, quickest = 0.06 / typical, 0.06 / np.nanmin(pace)
    if not SLOWEST <= speed <= FASTEST or (speed < CRAWLING and quickest < WALKING):
        other_units = stored(
            "{name} typically holds {typical:.3g}, which in minutes per metre is {speed:.3g} km/h. Convert "
            "it to minutes per metre (walking is about 0.012), or give classes as `land_cover`, with `speeds`."
        )
        raise InputError(other_units.format(name=name, typical=typical, speed=speed))


def _paces(speeds: object) -> dict[str, float]:
    """Minutes per metre by class. A speed of 0 is a barrier."""
    table = open_table("speeds", speeds, ("class", "speed"))
    classes, speed = np.array([label_key(label) for label in text(table, "class")]), numbers(table, "speed")
    is_odd = ~((speed >= 0) & (speed <= FASTEST))
    problem = stored("`speed` is not 0 to {most} km/h").format(most=FASTEST)
    refuse(table, is_odd, problem, stored("Give 0 for a barrier"), text(table, "speed"))
    differs = pd.Series(speed).groupby(classes).transform("nunique").to_numpy() > 1
    remedy = stored("Give land cover and roads different classes")
    refuse(table, differs, stored("its class has two speeds"), remedy, classes)
    return {label: 0.06 / kmh if kmh else np.nan for label, kmh in zip(classes, speed, strict=True)}


def _look_up(paces: dict[str, float], classes: list[str], name: str) -> np.ndarray:
    if lacking := [label for label in classes if label_key(label) not in paces]:
        unlisted = stored("{name} has classes with no speed: {classes}. Add them to `speeds`, in km/h.")
        raise InputError(unlisted.format(name=name, classes=some(lacking, 20)))
    return np.array([paces[label_key(label)] for label in classes], np.float32)


def _read_roads(
    given: object, paces: dict[str, float], land_classes: set[str], findings: Findings
) -> tuple[gpd.GeoDataFrame, np.ndarray]:
    """The roads, and the pace of each."""
    roads = open_features("roads", given)
    name = origin(roads).name
    column = next((column for column in ROAD_CLASS if has_column(roads, column)), None)
    if column is None:
        unclassed = stored("{name} has no column of road classes. Call it `class`, with values that `speeds` lists.")
        raise InputError(unclassed.format(name=name))
    if column == "highway" and (is_other := text(roads, column) == "").any():  # OpenStreetMap's streams and fences
        findings.warn(f"{name}: {is_other.sum():,} lines have no `highway`, so they are not roads and are left out.")
        roads = roads[~is_other]
    codes, classes = pd.factorize(text(roads, column))
    if lacking := [label for label in classes if label_key(label) not in paces]:
        unlisted = stored(
            "{name} has classes with no speed: {classes}. Add them to `speeds`, in km/h, or leave those lines out "
            "with `where`, by giving `roads` as {keys}."
        )
        keys = f"{{path: FILE, where: {{{column}: {{exclude: {lacking[:20]}}}}}}}"
        raise InputError(unlisted.format(name=name, classes=some([one or "(empty)" for one in lacking], 20), keys=keys))
    # AccessMod adds 1000 to the classes of roads, so its tables list as 1001 the road that its layer calls 1.
    renumbered = {
        cell_text(int(label) - 1000) for label in paces.keys() - {*land_classes, *classes} if label.isdecimal()
    }
    if shared := [label for label in classes if label_key(label) in land_classes | renumbered]:
        ambiguous = stored(
            "{name} has the classes {classes}, which would take the speeds of land cover. Give the roads classes of "
            "their own, such as 1001 in place of 1, as `speeds` lists them."
        )
        raise InputError(ambiguous.format(name=name, classes=some(shared, 20)))
    return roads, _look_up(paces, list(classes), name)[codes]


def _add_roads(pace: np.ndarray, grid: Grid, roads: gpd.GeoDataFrame, of_road: np.ndarray) -> None:
    """Give every cell that a road touches its pace, if that is quicker. A line with a speed of 0 is a barrier.

    Barriers are laid first, so that a road over one is a bridge.
    """
    name, shapes = origin(roads).name, to_grid(roads, grid).geometry.to_numpy()
    is_near = shapely.intersects(shapes, shapely.box(*grid.bounds))
    if not is_near.any():
        raise InputError(stored("{name} does not overlap the land cover. Check its CRS.").format(name=name))
    barriers = shapes[is_near & np.isnan(of_road)]
    if len(barriers):
        rasterio.features.rasterize(barriers, out=pace, transform=grid.transform, all_touched=True, default_value=0)
        pace[pace == 0] = np.nan
    open_roads = np.flatnonzero(is_near & ~np.isnan(of_road))
    if len(open_roads):
        fastest_last = open_roads[np.argsort(-of_road[open_roads])]
        pairs = zip(shapes[fastest_last], of_road[fastest_last].tolist(), strict=True)
        on_road = rasterio.features.rasterize(
            pairs, grid.shape, fill=np.nan, transform=grid.transform, all_touched=True, dtype="float32"
        )
        np.fmin(pace, on_road, out=pace)
