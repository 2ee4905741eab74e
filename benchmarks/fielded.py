"""Surveys as they are really fielded: how good each map is, and whether its verdict says so.

    python -m benchmarks.fielded FOLDER [--only "tight raster germany" ...] [--surveys 5] [--first 1]

Each scenario of benchmarks/scenarios.py is run with the defaults, but for the approximate fit. The middle zones are
scored as in benchmarks.accuracy. A map is bad if under 85% of them lie in their intervals, or if its total is over 5%
off and outside its interval. Runs are kept in FOLDER, and are judged anew each time.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy import scores
from benchmarks.common import CORES, command_line, mapped, opened, written
from benchmarks.scenarios import SCENARIOS
from peoplegrid.core.errors import FitError
from peoplegrid.core.files import read_json, write_json
from peoplegrid.core.layout import MAIN
from peoplegrid.report.checks import judge
from peoplegrid.report.facts import Facts
from peoplegrid.validate.folds import run_batch
from peoplegrid.validate.stage import write_tables


def scored(folder, fielded):
    for method in ("approximate", "auto"):  # the sampler takes over if the approximation refuses a fit or a fold
        try:
            results = mapped(folder, fielded.config | {"model": {"method": method}}, 1)
            config, layout = opened(written(folder, fielded.config | {"model": {"method": method}}))
            run_batch(config, layout, MAIN, 0, 1, 1)
            break
        except FitError as error:
            print(folder, error, flush=True)
    write_tables(config, layout)
    draws = results.draws(fielded.zones[["geometry"]].reset_index(drop=True)).fillna(0).to_numpy()
    people, (lower, upper) = fielded.zones["population"].to_numpy(), np.quantile(draws, [0.025, 0.975], axis=1)
    row = {
        key.removeprefix("zones "): value
        for key, value in scores("zones", people, draws.mean(axis=1), lower, upper).items()
    }
    low, high = np.quantile(draws.sum(axis=0), [0.025, 0.975])
    row |= {"total": draws.sum(axis=0).mean() / people.sum() - 1, "total held": bool(low <= people.sum() <= high)}
    if fielded.unvisited:
        row["coverage there"] = np.mean(((lower <= people) & (people <= upper))[fielded.is_unvisited])
    return row | {"unvisited": fielded.unvisited}


def run(root, name, survey):
    folder = root / name / str(survey)
    if not (folder / "scores.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_json(folder / "scores.json", scored(folder, SCENARIOS[name](folder, survey)))
    row, facts = read_json(folder / "scores.json"), Facts.of_run(*opened(folder / "benchmark.yaml"))
    verdict = judge(facts)
    if unvisited := row.pop("unvisited"):
        named = {path[0].lstrip("0") for path in facts.results.store.unvisited}
        row["named"] = named >= {region.lstrip("0") for region in unvisited}
    row["bad"] = row["coverage"] < 0.85 or (abs(row["total"]) > 0.05 and not row["total held"])
    row["passed"] = verdict.grade == "pass"
    figures = f"error {row['error']:.3f}, coverage {row['coverage']:.2f}, total {row['total']:+.3f}"
    concerns = "; ".join(f"{one.grade}: {one.question}" for one in verdict.concerns)
    print(f"{name} {survey}: {figures}{', BAD' * row['bad']} | {concerns}", flush=True)
    return {"scenario": name} | row


def main():
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--surveys", type=int, default=5)
    parser.add_argument("--first", type=int, default=1, help="the number of the first survey")
    args = parser.parse_args()
    surveys = range(args.first, args.first + args.surveys)
    jobs = [(args.folder.resolve(), name, survey) for survey in surveys for name in args.only]
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        rows = pd.DataFrame(pool.map(run, *zip(*jobs, strict=True)))
    scenarios = rows.set_index("scenario").astype(float).groupby("scenario", sort=False)
    print(
        scenarios.mean()
        .assign(**{"worst total": scenarios.total.agg(lambda total: max(total, key=abs))})
        .round(3)
        .to_string()
    )
    kinds = {"bad maps": rows.bad, "good maps": ~rows.bad, "clean surveys": rows.scenario.str.startswith("clean")}
    for kind, chosen in kinds.items():
        print(f"{kind}: {rows.passed[chosen].sum()} of {chosen.sum()} passed")


if __name__ == "__main__":
    main()
