"""The speed of sampling: the textbook preset beside the Stan yardstick, and single default fits.

python -m benchmarks.sampling FOLDER [--only textbook censuses large]
"""

import os
import runpy
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.censuses import CENSUSES, census_config
from benchmarks.common import BASELINE, CORES, command_line, nigeria_config, opened, plain_island, written
from peoplegrid.core.files import read_json
from peoplegrid.demo.recipe import Island
from peoplegrid.model.fit import fit
from peoplegrid.model.stan.toolchain import build_environment, executable, find_cmdstan
from peoplegrid.prepare.stage import prepare


def timed(path):
    """The seconds of the fit stage once the model is compiled, its diagnostics and its summary."""
    config, layout = opened(path)
    prepare(config, layout, CORES)
    for program in config.model.programs:
        executable(program)
    start = time.perf_counter()
    fit(config, layout, CORES)
    seconds = time.perf_counter() - start
    return seconds, read_json(layout.model / "diagnostics.json"), pd.read_csv(layout.model / "summary.csv")


def report(name, seconds, diagnostics, _):
    figures = ", ".join(f"{key} {value:.4g}" for key, value in diagnostics.items() if not isinstance(value, str))
    print(f"{name}: {seconds:.0f} s ({figures})", flush=True)


def textbook(folder):
    ours = []
    for seed in (1, 2, 3):
        _, diagnostics, summary = timed(written(folder, nigeria_config("textbook") | {"seed": seed}))
        ours.append(min(diagnostics["min_ess_bulk"], summary.ess_bulk.min()) / diagnostics["seconds"])
    os.environ.update(build_environment(find_cmdstan()), CMDSTAN=str(find_cmdstan()))
    theirs = runpy.run_path(str(BASELINE / "yardsticks.py"))["fit_effective_draws_per_second"](seed=1)
    print(f"Lowest bulk ESS a second: {np.median(ours):.0f} (median of {np.round(ours)}); the yardstick's {theirs:.1f}")
    print(f"{np.median(ours) / theirs:.1f}× (target 5)", flush=True)


def censuses(folder):
    for name in CENSUSES:
        report(name, *timed(written(folder / name, census_config(name, 1, folder / name))))


def large(folder):
    content = plain_island(folder, Island(size=4000, clusters=20_000, covariates=10))
    report("20,000 clusters", *timed(written(folder, content)))


def main():
    measures = {measure.__name__: measure for measure in (textbook, censuses, large)}
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    args = parser.parse_args()
    for name in args.only:
        measures[name](args.folder.resolve() / name)


if __name__ == "__main__":
    main()
