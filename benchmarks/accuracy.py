"""Both presets, a random forest and gradient boosting against real censuses.

    python -m benchmarks.accuracy FOLDER [--only CASE ...] [--methods default forest] [--surveys 10]

The method `plain` is the program that `peoplegrid init --stan` writes.

Fits are kept in FOLDER. Error is the summed absolute error over the people; coverage is that of 95% intervals; the
interval score is their width plus 40 times their miss, summed, over the people. Figures are means over the surveys.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from benchmarks.censuses import CENSUSES, census_config, truth, units
from benchmarks.common import CORES, DATA, command_line, mapped, nigeria_config, opened, written
from benchmarks.peers import PEERS, people_in_cells
from benchmarks.scenarios import clean, with_frame
from peoplegrid.core.files import read_json
from peoplegrid.core.layout import MAIN
from peoplegrid.core.shipped import STAN
from peoplegrid.geo.coverage import cover
from peoplegrid.geo.windows import under
from peoplegrid.model.fit import fit
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.prepare.stage import prepare
from peoplegrid.validate.folds import fold_names, run_fold
from peoplegrid.validate.stage import write_tables

CLUSTERS = 300  # in the surveys that are drawn here


def scores(level, people, mean, lower=None, upper=None):
    row = {f"{level} error": np.abs(mean - people).sum() / people.sum()}
    if lower is not None:
        miss = np.maximum(lower - people, 0) + np.maximum(people - upper, 0)
        row[f"{level} coverage"] = np.mean(miss == 0)
        row[f"{level} interval score"] = (upper - lower + 40 * miss).sum() / people.sum()
    return row


def scored(results, levels):
    row = {}
    for level, zones in levels.items():
        table, people = results.aggregate(zones[["geometry"]].reset_index(drop=True)), zones["population"].to_numpy()
        mean, lower, upper = (table[column].fillna(0).to_numpy() for column in ("mean", "q025", "q975"))
        row |= scores(level, people, mean, lower, upper)
    diagnostics = read_json(results.layout.model / "diagnostics.json")
    row |= {"bias": mean.sum() / people.sum() - 1, "off the map": table["off_map"].sum() / mean.sum()}
    return row | {key: diagnostics.get(key, np.nan) for key in ("attempts", "max_rhat", "seconds")}


@cache
def covering(name, grid):
    return cover(grid, units(name).to_crs(grid.crs).make_valid().to_numpy())


def scored_peer(folder, peer, name, content):
    config, layout = opened(written(folder, content))
    if not layout.prepared.exists():
        prepare(config, layout, 1)
    prepared, census = Prepared.load(layout.prepared), units(name)
    cells, runs = prepared.cells, covering(name, prepared.grid)
    run, cell = under(runs, cells.row.astype(np.int64) * prepared.grid.width + cells.col, prepared.grid.width)
    estimate = np.bincount(runs.owner[run], runs.share[run] * people_in_cells(peer, prepared)[cell], len(census))
    row = {}
    for level in CENSUSES[name].levels:
        zones = census.assign(estimate=estimate).groupby(level)[["population", "estimate"]].sum()
        row |= scores(level, zones.population, zones.estimate)
    return row | {"bias": estimate.sum() / census.population.sum() - 1}


def census(name, has_frame=False):
    def case(folder, method, survey):
        folder.mkdir(parents=True, exist_ok=True)
        content = (with_frame(clean, name, folder, survey) if has_frame else clean(name, folder, survey)).config
        if method in PEERS:
            return scored_peer(folder, method, name, content)
        model = {"program": str(STAN / "plain.stan")} if method == "plain" else {"preset": method}
        return scored(mapped(folder, content | {"model": model}, 1), truth(name))

    return case


def drawn(folder, preset, clusters, **survey):
    """The results of Buenos Aires from these clusters."""
    folder.mkdir(parents=True, exist_ok=True)
    clusters.to_file(folder / "survey.gpkg")
    content = {"survey": {"path": "survey.gpkg", "id": "radio", **survey}, "model": {"preset": preset}}
    return mapped(folder, census_config("buenos_aires", 0, folder) | content, 1)


def weighted(folder, preset, survey):
    """Radios picked in proportion to their population, by systematic sampling from a shuffled list."""
    rng = np.random.default_rng([survey, 1])
    radios = truth("buenos_aires")["radio"].reset_index().sample(frac=1, random_state=rng)
    chance = CLUSTERS * radios.population / radios.population.sum()
    picked = np.searchsorted(chance.cumsum(), rng.random() + np.arange(CLUSTERS))
    results = drawn(folder, preset, radios.assign(weight=1 / chance).iloc[picked], weight="weight")
    return scored(results, truth("buenos_aires"))


def every_radio(folder, preset, survey):
    """Radios picked from all 3,554, those where the exposure shows nothing too."""
    radios = gpd.read_file(DATA / "buenos_aires" / "raw" / "caba_radios_censales_v2.geojson")
    radios = radios.assign(radio=range(len(radios)), population=radios.POBLACION, geometry=radios.make_valid())
    radios = radios[["radio", "population", "geometry"]]
    results = drawn(folder, preset, radios.sample(CLUSTERS, random_state=np.random.default_rng([survey, 2])))
    return scored(results, {"city": radios.dissolve(aggfunc="sum")})


def nigeria_peer(peer):
    table = pd.read_csv(DATA / "nigeria" / "clusters.csv")
    x, estimate = table[["type", "region", "state", "local", *(f"x{j}" for j in range(1, 7))]], np.zeros(len(table))
    x, count, exposure = np.column_stack([x, np.log(table.A)]), table.N.to_numpy(), table.A.to_numpy()
    for fold in table.fold.unique():
        train = (table.fold != fold).to_numpy()
        people = exposure * PEERS[peer](x[train], count[train], exposure[train])(x)
        estimate[~train] = people[~train] * count[train].sum() / people[train].sum()
    return {"inaccuracy": np.abs(estimate - count).mean(), "relative_bias": estimate.sum() / count.sum() - 1}


def nigeria(folder, preset, _):
    if preset in PEERS:
        return nigeria_peer(preset)
    config, layout = opened(written(folder, nigeria_config(preset)))
    if not layout.validation.exists():
        prepare(config, layout, 1)
        fit(config, layout, 1)
        for fold in fold_names(config, layout):
            run_fold(config, layout, MAIN, fold, 1)
        write_tables(config, layout)
    row = pd.read_csv(layout.validation / "metrics.csv").iloc[0]
    return row[["inaccuracy", "crps", "relative_bias", "coverage_95"]].to_dict()


CASES = {"nigeria": nigeria, "weighted": weighted, "every_radio": every_radio} | {
    name: census(name) for name in CENSUSES
}
CASES |= {f"{name}_with_frame": census(name, True) for name in CENSUSES if name != "germany_with_gaps"}


def run(folder, case, method, survey):
    row = CASES[case](folder / case / method / str(survey), method, survey)
    print(case, method, survey, *(f"{value:.3f}" for value in row.values()), flush=True)
    return {"case": case, "method": method} | row


def main():
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--methods", nargs="+", default=["default", "textbook", *PEERS])
    parser.add_argument("--surveys", type=int, default=10)
    args = parser.parse_args()
    jobs = [
        (args.folder.resolve(), case, method, survey)
        for case in args.only
        for method in args.methods
        for survey in range(1, 2 if case == "nigeria" else args.surveys + 1)
        if method not in PEERS or case not in ("weighted", "every_radio")  # the other cases test weights and totals
    ]
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        rows = pd.DataFrame(pool.map(run, *zip(*jobs, strict=True)))
    for case, part in rows.groupby("case", sort=False):
        methods = part.drop(columns="case").groupby("method", sort=False)
        table = methods.mean()
        if "seconds" in table:
            table["slowest ÷ median"] = methods.seconds.max() / methods.seconds.median()
        print(f"\n{case}\n{table.T.dropna(how='all').round(4).to_string()}")


if __name__ == "__main__":
    main()
