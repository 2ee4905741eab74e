"""Surveys as they are really fielded, drawn from the censuses. `benchmarks.fielded` maps and scores them.

A scenario writes one survey's files into a folder, and returns its config and the truth to score it against.
"""

from dataclasses import dataclass
from functools import cache, partial

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from scipy.spatial import KDTree

from benchmarks.censuses import CENSUSES, GERMANY, VILLAGES, census_config, frame, truth
from benchmarks.common import DATA
from peoplegrid.geo.coverage import cover
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import under

MIDDLE = {
    "buenos_aires": "barrio",
    "germany": "district",
    "germany_with_gaps": "district",
    "providence": "tract",
    "sri_lanka": "dsd",
    "sumatra_villages": "subdistrict",
}
CLUSTERS = {"buenos_aires": 300, "germany": 1000, "providence": 400, "sri_lanka": 500}
UNVISITED = {"germany": ("state", range(11, 17)), "buenos_aires": ("comuna", (4, 8, 9))}


@dataclass(frozen=True)
class Fielded:
    config: dict
    zones: gpd.GeoDataFrame  # the middle zones, with their `population`; they hold everyone
    unvisited: tuple = ()  # the names of the regions that the survey left out
    is_unvisited: np.ndarray | None = None  # of each zone


def saved(table, path):
    table[["id", "population", "geometry"]].to_file(path)
    return {"path": str(path)}


def write_raster(path, values, transform, crs):
    shape = dict(zip(("height", "width"), values.shape, strict=True))
    with rasterio.open(path, "w", "GTiff", count=1, dtype="float32", transform=transform, crs=crs, **shape) as raster:
        raster.write(values.astype("f4"), 1)
    return {"path": str(path)}


def clean(name, folder, survey):
    """A simple random sample of the census's areas."""
    return Fielded(census_config(name, survey, folder), truth(name)[MIDDLE[name]])


def with_clusters(name, folder, clusters):
    found = clean(name, folder, 1)
    found.config["survey"] = saved(clusters, folder / "clusters.gpkg")
    return found


def with_frame(scenario, name, folder, survey, where=None):
    """The frame's file has no counts."""
    found, areas = scenario(name, folder, survey), frame(name).query(where) if where else frame(name)
    areas[["id", "geometry"]].to_parquet(folder / "frame.parquet")
    found.config["survey"]["frame"] = {"path": str(folder / "frame.parquet"), "id": "id"}
    return found


def no_empty_land(name, folder, survey):
    return with_clusters(name, folder, frame(name).query("population > 0").sample(CLUSTERS[name], random_state=survey))


def by_size(name, folder, survey):
    """Drawn in proportion to population, and given without weights."""
    areas = frame(name)
    lots = np.random.default_rng(survey).exponential(size=len(areas)) / np.maximum(areas.population, 1e-9)
    return with_clusters(name, folder, areas.iloc[np.argsort(lots.to_numpy())[: CLUSTERS[name]]])


def unvisited(name, folder, survey):
    level, codes = UNVISITED[name]
    regions, zones, areas = truth(name)[level], truth(name)[MIDDLE[name]], frame(name)
    left_out = regions[regions.index.astype(int).isin(codes)]
    land = left_out.to_crs(areas.crs).make_valid().union_all()
    shapely.prepare(land)
    # An area whose centre is in the sea or abroad belongs to the nearest region.
    tree = shapely.STRtree(regions.to_crs(areas.crs).make_valid().to_numpy())
    nearest = tree.query_nearest(areas.representative_point().to_numpy(), all_matches=False)[1]
    reachable = areas[~regions.index[nearest].isin(left_out.index)]
    found = with_clusters(name, folder, reachable.sample(CLUSTERS[name], random_state=survey))
    is_unvisited = shapely.contains(land, zones.to_crs(areas.crs).representative_point().to_numpy())
    return Fielded(found.config, zones, tuple(map(str, left_out.index)), is_unvisited)


def two_stage(name, folder, survey):
    """Fifty of the middle zones, drawn by their number of areas, and ten areas in each."""
    areas, rng = frame(name), np.random.default_rng(survey)
    size = areas[MIDDLE[name]].value_counts().sort_index()
    first = size[size >= 10].sample(50, weights=size, random_state=rng, replace=True).index.unique()
    return with_clusters(
        name, folder, areas[areas[MIDDLE[name]].isin(first)].groupby(MIDDLE[name]).sample(10, random_state=rng)
    )


def offset(name, folder, survey):
    """Every outline lies 100 m from its true place."""
    clusters, rng = frame(name).sample(CLUSTERS[name], random_state=survey), np.random.default_rng(survey)
    clusters, angles = clusters.to_crs(clusters.estimate_utm_crs()), rng.uniform(0, 2 * np.pi, len(clusters))
    steps = 100 * np.column_stack([np.cos(angles), np.sin(angles)])
    moved = [shapely.affinity.translate(shape, *step) for shape, step in zip(clusters.geometry, steps, strict=True)]
    return with_clusters(name, folder, clusters.set_geometry(moved, crs=clusters.crs))


def exposure_of(name):
    with rasterio.open(CENSUSES[name].path(f"{CENSUSES[name].exposure}.tif")) as raster:
        return raster.read(1, masked=True).filled(0), raster.transform, raster.crs


def layer_from_survey(name, folder, survey):
    """One more covariate: log people per unit of exposure, smoothed from the 12 nearest clusters."""
    exposure, transform, crs = exposure_of(name)
    clusters = frame(name).sample(CLUSTERS[name], random_state=survey).to_crs(crs)
    grid = Grid(crs.to_wkt(), transform.c, transform.f, transform.a, -transform.e, *exposure.shape)
    runs = cover(grid, clusters.make_valid().to_numpy())
    run, cell = under(runs, np.arange(exposure.size), grid.width)
    held = np.bincount(runs.owner[run], runs.share[run] * exposure.ravel()[cell])
    log_density = np.log((clusters.population.to_numpy() + 0.5) / (held + 0.5))
    centres = np.column_stack(grid.centre(*np.indices(exposure.shape).reshape(2, -1)))
    distance, nearest = KDTree(shapely.get_coordinates(clusters.centroid)).query(centres, 12)
    layer = np.average(log_density[nearest], axis=1, weights=1 / (distance + transform.a)).reshape(exposure.shape)
    found = with_clusters(name, folder, clusters)
    found.config["covariates"]["density_nearby"] = write_raster(folder / "layer.tif", layer, transform, crs)
    return found


def collinear(name, folder, survey):
    """Sixty layers, each a covariate of the census with noise."""
    found, rng = clean(name, folder, survey), np.random.default_rng(survey)
    paths = [layer["path"] for layer in found.config["covariates"].values()]
    for number in range(60 - len(paths)):
        with rasterio.open(paths[number % len(paths)]) as raster:
            values = raster.read(1, masked=True).filled(np.nan)
            noisy = values + 0.3 * np.nanstd(values) * rng.standard_normal(values.shape)
            layer = write_raster(folder / f"{number}.tif", noisy, raster.transform, raster.crs)
        found.config["covariates"][f"copy_{number}"] = layer
    return found


def wrong_outlines(folder, survey):
    """Sumatra's villages on the outlines of COD-AB, with the uncut map of buildings."""
    path, name = DATA / "sumatra_villages" / "villages_cod_outlines.parquet", "sumatra_villages"
    villages = gpd.read_parquet(path)
    found = with_clusters(name, folder, villages.sample(VILLAGES, random_state=survey))
    for layer in (found.config["exposure"], *found.config["covariates"].values()):
        layer["path"] = str(DATA / "sumatra" / "buildings.tif")
    found.config["regions"]["path"], found.config["grid"] = str(path), {"boundary": str(path)}
    zones = villages.assign(geometry=villages.make_valid())[["subdistrict", "population", "geometry"]]
    return Fielded(found.config, zones.dissolve("subdistrict", "sum"))


def tight_blocks(folder, survey):
    """Germany in cells of 2 km. The outline of a block of 2 × 2 such cells omits its kilometres with no building."""
    buildings, transform, crs = exposure_of("germany")
    with rasterio.open(GERMANY.path("population.tif")) as raster:
        people = np.nan_to_num(raster.read(1)) * (buildings > 0)
    row, col = np.nonzero(buildings > 0)
    squares = shapely.box(*(transform * (col, row + 1)), *(transform * (col + 1, row)))
    table = gpd.GeoDataFrame(
        {"id": row // 4 * 1000 + col // 4, "population": people[row, col]}, geometry=squares, crs=crs
    )
    chosen = np.random.default_rng(survey).choice(table.id.unique(), 500, replace=False)
    clusters = table[table.id.isin(chosen)].dissolve("id", "sum").reset_index().round({"population": 0})
    coarse = buildings.reshape(len(buildings) // 2, 2, -1, 2).sum(axis=(1, 3))
    found = with_clusters("germany", folder, clusters)
    found.config["exposure"] = write_raster(folder / "2km.tif", coarse, transform * rasterio.Affine.scale(2), crs)
    found.config["covariates"].pop("log_buildings")  # it would show the finer cells
    return found


HAMLETS_CRS, HAMLETS_APART = 32633, 800  # metres


@cache
def hamlet_houses():
    """1,600 hamlets of 20 to 80 houses at 600 m² each. Households are larger in some hamlets and some parts."""
    rng = np.random.default_rng(0)
    centres = (np.indices((40, 40)).reshape(2, -1).T + rng.uniform(0.35, 0.65, (1600, 2))) * HAMLETS_APART
    size = rng.integers(20, 81, 1600)
    hamlet = np.repeat(np.arange(1600), size)
    radius, angle = (
        np.sqrt(rng.random(len(hamlet)) * 600 * size[hamlet] / np.pi),
        rng.uniform(0, 2 * np.pi, len(hamlet)),
    )
    x, y = (centres[hamlet] + radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])).T
    rate = 5 * np.exp(0.15 * np.sin(x / 4000) * np.cos(y / 5000) + rng.normal(0, 0.15, 1600)[hamlet])
    houses = {"id": hamlet, "population": rng.poisson(rate), "zone": x // 4000 * 8 + y // 4000}
    return gpd.GeoDataFrame(houses, geometry=shapely.points(x + 400_000, y + 1_000_000), crs=HAMLETS_CRS)


def hamlets(margin, folder, survey, exposure="footprints"):
    """200 hamlets, each counted within its hull plus a margin, on a grid of 100 m."""
    houses, rng = hamlet_houses(), np.random.default_rng(survey)
    counted = houses[houses.id.isin(rng.choice(1600, 200, replace=False))][["id", "population", "geometry"]]
    clusters = counted.dissolve("id", "sum").reset_index()
    zones = houses.groupby("zone")[["population"]].sum()
    west, south = 400_000 + zones.index.to_numpy() // 8 * 4000, 1_000_000 + zones.index.to_numpy() % 8 * 4000
    zones = gpd.GeoDataFrame(zones, geometry=shapely.box(west, south, west + 4000, south + 4000), crs=HAMLETS_CRS)
    zones[["geometry"]].to_file(folder / "zones.gpkg")
    config = {
        "survey": saved(clusters.set_geometry(clusters.convex_hull.buffer(margin)), folder / "clusters.gpkg"),
        "grid": {"boundary": str(folder / "zones.gpkg"), "resolution": 100},
        "exposure": {"path": str(folder / "roofs.parquet")},
    }
    if exposure == "merged roofs":  # a map draws one roof over the houses in each square of 30 m
        houses = houses[~pd.DataFrame({"x": houses.geometry.x // 30, "y": houses.geometry.y // 30}).duplicated()]
    if exposure == "raster":
        edges = np.arange(0, 32_001, 100)
        counts = np.histogram2d(1_032_000 - houses.geometry.y, houses.geometry.x - 400_000, [edges, edges])[0]
        transform = rasterio.Affine(100, 0, 400_000, 0, -100, 1_032_000)
        config["exposure"] = write_raster(folder / "roofs.tif", counts, transform, f"EPSG:{HAMLETS_CRS}")
    else:
        gpd.GeoDataFrame(geometry=houses.buffer(3, cap_style="square")).to_parquet(folder / "roofs.parquet")
    return Fielded(config, zones)


SCENARIOS = {
    **{f"clean {name}": partial(clean, name) for name in MIDDLE},
    **{f"framed {name}": partial(with_frame, clean, name) for name in MIDDLE if name != "germany_with_gaps"},
    "tight raster germany": tight_blocks,
    "tight raster hamlets": partial(hamlets, 20, exposure="raster"),
    **{f"tight footprints {margin} m": partial(hamlets, margin) for margin in (20, 50, 150)},
    "no empty land": partial(no_empty_land, "providence"),
    "no empty land, framed": partial(with_frame, no_empty_land, "providence", where="population > 0"),
    **{f"by size {name}": partial(by_size, name) for name in ("providence", "germany")},
    **{f"unvisited {name}": partial(unvisited, name) for name in UNVISITED},
    **{f"layer from survey {name}": partial(layer_from_survey, name) for name in ("germany", "buenos_aires")},
    "wrong outlines": wrong_outlines,
    "two stages": partial(two_stage, "sri_lanka"),
    "offset outlines": partial(offset, "buenos_aires"),
    "merged roofs": partial(hamlets, 150, exposure="merged roofs"),
    "collinear layers": partial(collinear, "buenos_aires"),
}
