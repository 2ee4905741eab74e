"""The speed, memory and size of prediction, beside the NumPy yardstick that lies beside the real data.

    python -m benchmarks.predict FOLDER [--only cells sumatra]

FOLDER/sumatra/results is then a results folder for benchmarks/zones.py.
"""

import runpy
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.common import BASELINE, CORES, DATA, command_line, opened, plain_island, timed_run, written


def yardstick():
    """Seconds for one cell on one core: the best of three, by the clock and by CPU time."""
    measure, runs = runpy.run_path(str(BASELINE / "yardsticks.py"))["predict_seconds_per_cell"], []
    for _ in range(3):
        start = time.process_time()
        runs.append((measure(10_000), (time.process_time() - start) / 10_000))
    return min(wall for wall, _ in runs), min(cpu for _, cpu in runs)


def cells(folder, per_cell):
    import numpy as np

    from peoplegrid.demo.recipe import Island
    from peoplegrid.predict.blocks import predict_blocks
    from peoplegrid.predict.store import read_plan

    content = plain_island(folder, Island(size=1600, clusters=300, covariates=7))
    path = written(folder, content | {"age_sex": None, "validation": {"folds": 0}})
    timed_run(path, afresh=False)
    plan = read_plan(opened(path)[1].build.plan)

    def measure(what, n_cells):
        runs = []
        for _ in range(3):
            start = time.process_time()
            predict_blocks(plan, 0, np.searchsorted(plan.index.block_first, n_cells))
            runs.append((time.process_time() - start) / n_cells)
        print(
            f"{what}: {1e6 * min(runs):.2f} µs of CPU a cell, {per_cell[1] / min(runs):.0f}× the yardstick (target 50)"
        )

    print(f"\nCell summaries and block sums, default model, 7 covariates, {len(plan.cells.row):,} cells, one core:")
    measure("with vacancy and people off the map", len(plan.cells.row))
    # The generated country has both. The same settled cells without them take the work of a sound settlement map.
    settings = plan.recipe.settings.copy()
    settings["thin_follows_vacancy"] = 0
    recipe = replace(plan.recipe, group_emptiness=plan.recipe.group_emptiness[:0], settings=settings)
    plan = replace(plan, recipe=recipe)
    measure("with neither", plan.n_settled)


def sumatra(folder, per_cell):
    import pandas as pd

    from peoplegrid.predict.store import Store
    from peoplegrid.runner.resources import megabytes

    buildings = str(DATA / "sumatra" / "buildings.tif")
    content = {
        "name": "sumatra",
        "survey": {"path": str(DATA / "sumatra" / "simulated_clusters.gpkg")},
        "exposure": {"path": buildings},
        "covariates": {"buildings": {"path": buildings, "log": True}},
    }
    path = written(folder, content | {"validation": {"folds": 0}})
    whole, layout = timed_run(path), opened(path)[1]
    store, jobs = Store(layout.store), sorted((layout.work / "benchmarks").glob("*.tsv"))
    seconds = {job.stem.split("-")[0]: pd.read_csv(job, sep="\t").s[0] for job in jobs}  # with the start of each job
    n, (height, width) = store.n_settled, store.grid.shape
    theirs, stage = n * per_cell[0] / CORES, sum(seconds[rule] for rule in ("plan", "predict", "assemble"))
    print(f"\nSumatra: {height * width:,} cells, {n:,} settled, {CORES} cores; the whole command {whole:.1f} s")
    print(", ".join(f"{rule} {value:.1f} s" for rule, value in seconds.items()))
    print(f"plan, predict and assemble: {stage:.1f} s; the yardstick's arithmetic: {theirs:.0f} s")
    print(f"{theirs / stage:.1f}× (target 12); with prepare {theirs / (stage + seconds['prepare']):.1f}×")
    print(f"peak memory: {pd.read_csv(layout.root / 'timings.csv').peak_mb.max():,} MB")
    print(f"store: {1e6 * megabytes(layout.store) / n:.1f} bytes a settled cell (target 100)")


def main():
    measures = {measure.__name__: measure for measure in (cells, sumatra)}
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    args = parser.parse_args()
    per_cell = yardstick()
    print(f"Yardstick at 1,000 draws: {1e6 * per_cell[0]:.1f} µs a cell, {1e6 * per_cell[1]:.1f} µs of CPU", flush=True)
    for name in args.only:
        measures[name](args.folder.resolve() / name, per_cell)


if __name__ == "__main__":
    main()
