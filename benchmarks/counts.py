"""Slips, sampled listings, households, partial censuses and displaced points, each against a known truth.

    python -m benchmarks.counts FOLDER [--only CASE ...] [--surveys 1 2 3] [--method auto] [--draws 1000] [--folds 5]

Fits are kept in FOLDER. Error is the summed absolute error over the truth, and coverage is that of 95% intervals.
"""

import shutil
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from unittest import mock

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from exactextract import exact_extract

from benchmarks.censuses import census_config, units
from benchmarks.common import command_line, mapped, opened, written
from peoplegrid.config.model import Model
from peoplegrid.core.errors import FitError
from peoplegrid.core.layout import MAIN
from peoplegrid.demo.recipe import Island, generate
from peoplegrid.io.placing import overlapping
from peoplegrid.model.fit import fit
from peoplegrid.model.observations import Counts
from peoplegrid.prepare.counted_areas import MISFIT
from peoplegrid.prepare.stage import prepare
from peoplegrid.validate.folds import fold_names, run_fold
from peoplegrid.validate.stage import write_tables

CAP = 25  # households
TOWN = 3  # the demo's settlement type


@dataclass(frozen=True)
class Trial:
    """One repeat of one case."""

    folder: Path
    survey: int
    settings: dict  # for every config

    @property
    def rng(self):
        return np.random.default_rng([self.survey, 15])

    def write(self, name, table):
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / name
        if path.suffix == ".csv":
            table.to_csv(path, index=False)
        else:
            table.to_file(path)
        return str(path)

    def map(self, name, content):
        return mapped(self.folder / name, content | self.settings, 1)


def scored(name, results, zones, truth, **options):
    table, truth = results.aggregate(zones[["geometry"]].reset_index(drop=True), **options), np.asarray(truth)
    inside = (table.q025 <= truth) & (truth <= table.q975)
    return {f"{name} error": np.abs(table["mean"] - truth).sum() / truth.sum(), f"{name} coverage": inside.mean()}


def total(results):
    return results.total()["mean"][0]


def slips(name, trial):
    """One count in a hundred is multiplied by ten. The clean survey is also fitted by a model that allows no slip."""
    content = census_config(name, trial.survey, trial.folder) | trial.settings
    config, clean = opened(written(trial.folder / "clean", content))
    if not clean.prepared.exists():
        prepare(config, clean, 1)
    clusters = pd.read_parquet(clean.prepared / "clusters.parquet")
    is_slip = trial.rng.permutation(len(clusters)) < round(len(clusters) / 100)

    def run(variant, count, validates=True):
        config, layout = opened(written(trial.folder / variant, content))
        if not layout.prepared.exists():
            shutil.copytree(clean.prepared, layout.prepared)
            clusters.assign(count=count).to_parquet(layout.prepared / "clusters.parquet")
        if not layout.model.exists():
            fit(config, layout, 1)
        if validates and not layout.validation.exists():
            for fold in fold_names(config, layout):
                run_fold(config.model_copy(update={"model": Model()}), layout, MAIN, fold, 1)
            write_tables(config, layout)
        suspect = gpd.read_file(layout.validation / "clusters.gpkg").suspect.to_numpy() if validates else None
        return total(trial.map(variant, content)), suspect

    as_counted, wrongly_marked = run("clean", clusters["count"])
    slipped, marked = run("slipped", clusters["count"] * np.where(is_slip, 10, 1))
    slip_data = Counts.slip_data
    with mock.patch.object(Counts, "slip_data", lambda counts, _: slip_data(counts, (1e-30, 1e-30))):
        trusting, _ = run("trusting", clusters["count"], validates=False)
    return {
        "move of the total": slipped / as_counted - 1,
        "slips marked": marked[is_slip].mean(),
        "clean counts marked": wrongly_marked.mean(),
        "move of a clean total": as_counted / trusting - 1,
    }


def listings(trial, clusters, content, districts):
    """Scores of a complete and a capped listing, and the first's results. `clusters` have `population` and `hh`."""
    rng, sizes = trial.rng, []
    for people, households in zip(clusters.population.astype(int), clusters.hh.astype(int), strict=True):
        odds = rng.gamma(8, size=households)
        sizes += list(1 + rng.multinomial(people - households, odds / odds.sum())) if households else []
    listing = pd.DataFrame({"cluster": clusters.id.repeat(clusters.hh.astype(int)).to_numpy(), "size": sizes})
    survey, found = {"path": trial.write("clusters.gpkg", clusters[["id", "hh", "geometry"]]), "households": "hh"}, {}
    for name, rows in {"full": listing, "capped": listing.groupby("cluster").head(CAP)}.items():
        listed = {"path": trial.write(f"{name}.csv", rows), "size": "size", "absent": "zero"}
        found[name] = trial.map(name, content | {"survey": survey | {"listing": listed}})
    row = {"capped ÷ full - 1": total(found["capped"]) / total(found["full"]) - 1}
    for name, results in found.items():
        row |= scored(f"{name}: district", results, districts, districts.population)
    return row | {"bias of full": total(found["full"]) / districts.population.sum() - 1}, found["full"]


@cache
def sri_lanka_2012():
    """The GN divisions, DS divisions and districts, with their `population` and `hh`."""
    census = units("sri_lanka").dropna(subset="households_min_2012")
    census = census.assign(population=census.population_2012, hh=census.households_min_2012)
    ds = census.dissolve("dsd", {"district": "first", "population": "sum", "hh": "sum"})
    return census, ds, ds.dissolve("district", "sum")


def sri_lanka_listings(trial):
    """People and households of 2012. Only the sizes of single households are simulated."""
    (census, ds, districts), content = sri_lanka_2012(), census_config("sri_lanka", trial.survey, trial.folder)
    clusters = census[census.id.isin(gpd.read_file(content["survey"]["path"]).id)]
    row, results = listings(trial, clusters, content, districts)
    for name, zones in {"DS division": ds, "district": districts}.items():
        row |= scored(f"households: {name}", results, zones, zones.hh, group="households")
    return row


def island(trial):
    """The demo with the trial's number as its seed: its layers, its clusters and its districts."""
    path = generate(trial.folder.parents[1] / "islands" / str(trial.survey), Island(seed=trial.survey))
    inputs, layers = path.parent / "inputs", {"exposure", "covariates", "settlement", "regions"}
    content = opened(path)[0].model_dump(include=layers, exclude_defaults=True)
    districts = gpd.read_file(inputs / "wards.gpkg").dissolve("district")
    truth = pd.read_csv(inputs / "truth" / "district.csv", dtype={"id": str}).set_index("id").population
    clusters = gpd.read_file(inputs / "clusters.gpkg")[["id", "population", "geometry"]]
    return content, clusters, districts.assign(population=truth)


def demo_listings(trial):
    content, clusters, districts = island(trial)
    households = np.minimum(clusters.population, 1) + trial.rng.binomial(np.maximum(clusters.population - 1, 0), 0.2)
    return listings(trial, clusters.assign(hh=households), content, districts)[0]


def displaced(trial):
    """Points are moved as DHS moves them, and each has the mapped buildings of its true outline as its exposure."""
    (content, clusters, districts), rng = island(trial), trial.rng
    with rasterio.open(content["exposure"]["path"]) as buildings, rasterio.open(content["settlement"]["path"]) as types:
        roofs = exact_extract(buildings, clusters, "sum", output="pandas")["sum"].round()
        metres = np.where(exact_extract(types, clusters, "majority", output="pandas")["majority"] == TOWN, 2000, 5000)
    points = clusters.to_crs(clusters.estimate_utm_crs()).centroid
    move = metres * rng.random(len(points)) * np.exp(2j * np.pi * rng.random(len(points)))
    moved = gpd.GeoSeries(shapely.points(points.x + move.real, points.y + move.imag), crs=points.crs)
    path = trial.write("points.gpkg", clusters.assign(roofs=roofs, metres=metres).set_geometry(moved))
    content["exposure"]["column"] = "roofs"
    results = trial.map("displaced", content | {"survey": {"path": path, "displacement": "metres"}})
    bias = total(results) / districts.population.sum() - 1
    return scored("district", results, districts, districts.population) | {"bias": bias}


@cache
def divisions(level):
    """Without the few whose outlines lie largely on another's, which a run refuses."""
    areas = units("sri_lanka")[[level, "population", "geometry"]].dissolve(level, "sum").reset_index()
    pairs = overlapping(areas.make_valid().to_numpy(), areas[level].to_numpy(), MISFIT)
    return areas[~areas[level].isin([name for pair in pairs for name in pair.split(" with ")])]


def partial_census(level, trial):
    """Sri Lanka in 2024 with no survey: a third of the divisions complete, a third counted to 30-90%, a third not."""
    areas, rng = divisions(level), trial.rng
    kind = rng.permutation(len(areas)) % 3
    count = np.floor(areas.population * np.choose(kind, [1, rng.uniform(0.3, 0.9, len(areas)), np.nan]))
    path = trial.write("census.gpkg", areas.assign(population=count, whole=kind == 0))
    content = census_config("sri_lanka", trial.survey, trial.folder) | {"survey": None}
    results = trial.map("census", content | {"known_totals": {"path": path, "id": level, "complete": "whole"}})
    row, partly = {}, areas[kind == 1]
    for name, own in {"partly counted": partly, "uncounted": areas[kind == 2]}.items():
        row |= scored(name, results, own, own.population)
    lowest = results.draws(partly[["geometry"]]).min("draw").to_numpy()
    bias = total(results) / units("sri_lanka").population.sum() - 1
    return row | {"areas with a draw below their count": np.mean(lowest < count[kind == 1]), "bias": bias}


CASES = {
    "buenos_aires_slips": partial(slips, "buenos_aires"),
    "sri_lanka_slips": partial(slips, "sri_lanka"),
    "demo_listings": demo_listings,
    "sri_lanka_listings": sri_lanka_listings,
    "partial_census_gn": partial(partial_census, "id"),
    "partial_census_ds": partial(partial_census, "dsd"),
    "displaced": displaced,
}


def main():
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--surveys", nargs="+", type=int, default=range(1, 11), help="their numbers, from 1 to 10")
    parser.add_argument("--method", default="auto", help="`model.method`, but for the folds")
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--folds", type=int, default=5)
    args = parser.parse_args()
    settings = {"model": {"method": args.method}, "predict": {"draws": args.draws}, "validation": {"folds": args.folds}}
    for case in args.only:
        rows = []
        for survey in args.surveys:
            try:
                rows.append(CASES[case](Trial(args.folder.resolve() / case / str(survey), survey, settings)))
            except FitError as error:
                print(case, survey, "is left out.", error, flush=True)
                continue
            print(case, survey, *(f"{100 * value:.1f}" for value in rows[-1].values()), flush=True)
        table = 100 * pd.DataFrame(rows).agg(["mean", "min", "max"]).T
        print(f"\n{case}, in per cent, over {len(rows)} surveys\n{table.round(1).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
