"""The speed, memory and size of prediction, beside the NumPy yardstick that lies beside the real data.

    python -m benchmarks.predict FOLDER [--only cells sumatra] [--beside SRC]

SRC is the folder src/ of another checkout, which also maps Sumatra.
FOLDER/sumatra/results is then a results folder for benchmarks/zones.py.
"""

import runpy
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.common import (
    BASELINE,
    CORES,
    DATA,
    checkouts,
    command_line,
    opened,
    plain_island,
    stage_cost,
    timed_run,
    written,
)
from peoplegrid.predict.store import Store, read_plan
from peoplegrid.runner.resources import megabytes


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
        print(f"{what}: {1e6 * min(runs):.2f} µs of CPU a cell, {per_cell[1] / min(runs):.0f}× the yardstick")

    print(f"\nCell summaries and block sums, default model, 7 covariates, {len(plan.cells.row):,} cells, one core:")
    measure("with vacancy and people off the map", len(plan.cells.row))
    # The generated country has both. The same settled cells without them take the work of a sound settlement map.
    settings = plan.recipe.settings.copy()
    settings["thin_follows_vacancy"] = 0
    recipe = replace(plan.recipe, group_emptiness=plan.recipe.group_emptiness[:0], settings=settings)
    plan = replace(plan, recipe=recipe)
    measure("with neither", plan.n_settled)


def sumatra(folder, per_cell, beside):
    buildings = str(DATA / "sumatra" / "buildings.tif")
    content = {
        "name": "sumatra",
        "survey": {"path": str(DATA / "sumatra" / "simulated_clusters.gpkg")},
        "exposure": {"path": buildings},
        "covariates": {"buildings": {"path": buildings, "log": True}},
    }
    path = written(folder, content | {"validation": {"folds": 0}})
    results, costs = folder / "results", {}
    for name, source in reversed(checkouts(beside).items()):  # so that this checkout's results are left
        costs[name] = timed_run(path, source=source), stage_cost(results, "prepare")[1], *stage_cost(results, "predict")
    store = Store(results / "store")
    n, (height, width) = store.n_settled, store.grid.shape
    theirs = n * per_cell[0] / CORES
    print(f"\nSumatra: {height * width:,} cells, {n:,} settled, {CORES} cores; the yardstick takes {theirs:.0f} s")
    for name, (whole, prepare, working, stage, peak) in costs.items():
        print(
            f"{name}: plan, predict and assemble {stage:.1f} s, {theirs / stage:.1f}×, {peak:,.0f} MB; without the "
            f"start of each job {working:.1f} s, {theirs / working:.1f}×; with prepare "
            f"{theirs / (stage + prepare):.1f}×; the whole command {whole:.1f} s"
        )
    print(f"store: {1e6 * megabytes(results / 'store') / n:.1f} bytes a settled cell")


def main():
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=["cells", "sumatra"], default=["cells", "sumatra"])
    parser.add_argument("--beside", type=Path)
    args = parser.parse_args()
    folder, per_cell = args.folder.resolve(), yardstick()
    print(f"Yardstick at 1,000 draws: {1e6 * per_cell[0]:.1f} µs a cell, {1e6 * per_cell[1]:.1f} µs of CPU", flush=True)
    if "cells" in args.only:
        cells(folder / "cells", per_cell)
    if "sumatra" in args.only:
        sumatra(folder / "sumatra", per_cell, args.beside)


if __name__ == "__main__":
    main()
