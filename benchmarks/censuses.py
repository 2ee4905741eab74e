"""The censuses that accuracy is measured against: their zones, their ten surveys, and the config of each survey."""

from dataclasses import dataclass, replace
from functools import cache

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely

from benchmarks.common import DATA


@dataclass(frozen=True)
class Census:
    folder: str
    units: str  # the file of the smallest areas
    exposure: str
    covariates: dict  # the keys of each beside its path; `file` names a raster of another name
    levels: tuple  # columns of `units`, smallest first
    regions: tuple  # those that the model is given, largest first
    count: str = "population"

    def path(self, name):
        return DATA / self.folder / name


GERMANY = Census(
    "germany",
    "municipalities.gpkg",
    "buildings",
    {"log_buildings": {}, "log_buildings_5km": {}},
    ("municipality", "district", "state", "country"),
    ("state",),
)
CENSUSES = {
    "buenos_aires": Census(
        "buenos_aires",
        "radios.gpkg",
        "parcels",
        {"log_floors": {}, "log_parcels": {}, "log_floors_500m": {}},
        ("radio", "barrio", "comuna", "city"),
        ("comuna",),
    ),
    "germany": GERMANY,
    "germany_with_gaps": replace(GERMANY, exposure="buildings_with_gaps", covariates={"log_buildings_5km": {}}),
    "providence": Census("providence", "blocks.gpkg", "developed", {"medium": {}, "high": {}}, ("id", "tract"), ()),
    "sri_lanka": Census(
        "sri_lanka",
        "units.parquet",
        "housing_units_2012",
        {"log_dwellings": {"file": "housing_units_2012", "log": True}},
        ("id", "dsd", "district", "country"),
        ("province", "district"),
        "population_2024",
    ),
    "sumatra_villages": Census(
        "sumatra_villages",
        "villages.parquet",
        "buildings",
        {"log_buildings_1km": {"file": "buildings", "focal": {"radius": 1000, "statistic": "sum"}, "log": True}},
        ("id", "subdistrict", "regency", "province"),
        ("province", "regency"),
    ),
}
VILLAGES = 300  # in a survey of a census that comes with none


@cache
def units(name):
    """The smallest areas that were counted, with their people as `population`."""
    census = CENSUSES[name]
    path = census.path(census.units)
    table = gpd.read_parquet(path) if path.suffix == ".parquet" else gpd.read_file(path)
    counts = table.filter(regex="^population")
    return table.assign(population=table[census.count])[counts.notna().all(axis=1)]


@cache
def truth(name):
    """The census at each level, as zones."""
    table = units(name)
    return {level: table[[level, "population", "geometry"]].dissolve(level, "sum") for level in CENSUSES[name].levels}


@cache
def frame(name):
    """Every area that a survey of the census could draw, with its `id` and `population`."""
    if CENSUSES[name].folder != "germany":
        table = units(name)
        return table.assign(id=table[CENSUSES[name].levels[0]].astype(str))
    # Every block of 2 × 2 cells that has buildings, with the people of its cells that have some.
    with (
        rasterio.open(GERMANY.path("buildings.tif")) as buildings,
        rasterio.open(GERMANY.path("population.tif")) as people,
    ):
        is_built, transform, crs = buildings.read(1) > 0, buildings.transform, buildings.crs
        counted = np.nan_to_num(people.read(1)) * is_built
    shape = (len(is_built) // 2, 2, -1, 2)
    row, col = np.nonzero(is_built.reshape(shape).any(axis=(1, 3)))
    boxes = shapely.box(*(transform * (2 * col, 2 * row + 2)), *(transform * (2 * col + 2, 2 * row)))
    population = counted.reshape(shape).sum(axis=(1, 3))[row, col].round()
    return gpd.GeoDataFrame(
        {"id": np.arange(len(boxes)).astype(str), "population": population}, geometry=boxes, crs=crs
    )


def census_config(name, survey, folder):
    """The config of one of a census's ten surveys. A survey that is given as a list of ids is written to `folder`."""
    census = CENSUSES[name]
    clusters = {"path": str(census.path("surveys.gpkg")), "where": {"survey": survey}}
    if not census.path("surveys.gpkg").exists():
        picked = units(name).id.sample(VILLAGES, random_state=survey)
        if census.path("surveys.csv").exists():
            picked = pd.read_csv(census.path("surveys.csv"), dtype={"id": str}).query("survey == @survey").id
        clusters = {"path": str(folder / "survey.gpkg")}
        folder.mkdir(parents=True, exist_ok=True)
        units(name).loc[units(name).id.isin(picked), ["id", "population", "geometry"]].to_file(clusters["path"])
    covariates = {}
    for layer, keys in census.covariates.items():
        keys = dict(keys)
        covariates[layer] = {"path": str(census.path(f"{keys.pop('file', layer)}.tif")), **keys}
    config = {
        "survey": clusters,
        "exposure": {"path": str(census.path(f"{census.exposure}.tif")), "missing": "zero"},
        "covariates": covariates,
    }
    if census.regions:
        config["regions"] = {"path": str(census.path(census.units)), "levels": list(census.regions)}
    return config
