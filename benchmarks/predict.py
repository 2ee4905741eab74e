"""The speed, memory and size of prediction, beside the NumPy yardstick that lies beside the real data.

    python -m benchmarks.predict FOLDER [--only cells sumatra]

The fits are kept in FOLDER for the next time. FOLDER/sumatra/results is then a results folder for benchmarks/zones.py.
"""

import multiprocessing
import os
import re
import runpy
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import yaml

from benchmarks.common import BASELINE, CORES, DATA, command_line, opened, written


def prepare_step(config, layout):
    from peoplegrid.prepare.stage import prepare

    prepare(config, layout, CORES)


def fit_step(config, layout):
    from peoplegrid.model.fit import fit

    fit(config, layout, CORES)


def plan_step(config, layout):
    from peoplegrid.predict.plan import plan

    plan(config, layout)


def tiles_step(config, layout):
    from peoplegrid.core.files import remove
    from peoplegrid.predict.tiles import predict_batch

    remove(layout.work / "tiles")
    predict_batch(config, layout, 0, 1, CORES)


def assemble_step(config, layout):
    from peoplegrid.predict.assemble import assemble

    assemble(config, layout, CORES)


def _measured(step, path):
    step(*opened(path))
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())  # ru_maxrss counts the parent's too
    return time.process_time(), int(peak[1]) / 1000


def apart(step, path):
    """Seconds, CPU seconds and peak MB of a step in a new process, as the workflow runs it: start-up included."""
    start = time.perf_counter()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        cpu, peak = pool.submit(_measured, step, path).result()
    return time.perf_counter() - start, cpu, peak


def yardstick():
    """Seconds for one cell on one core: the best of three, by the clock and by CPU time."""
    measure, runs = runpy.run_path(str(BASELINE / "yardsticks.py"))["predict_seconds_per_cell"], []
    for _ in range(3):
        start = time.process_time()
        runs.append((measure(10_000), (time.process_time() - start) / 10_000))
    return min(wall for wall, _ in runs), min(cpu for _, cpu in runs)


def cells(folder, per_cell):
    import numpy as np

    from peoplegrid.demo.recipe import Recipe, generate
    from peoplegrid.draws.recipe import THIN_FOLLOWS_VACANCY
    from peoplegrid.predict.blocks import predict_blocks
    from peoplegrid.predict.store import Store

    content = yaml.safe_load(generate(folder, Recipe(size=1600, clusters=300, covariates=7)).read_text())
    path = written(folder, content | {"age_sex": None})
    layout = opened(path)[1]
    for step in (plan_step,) if layout.model.exists() else (prepare_step, fit_step, plan_step):
        apart(step, path)
    plan = Store(layout.plan)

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
    settings[THIN_FOLLOWS_VACANCY] = 0
    plan.recipe = replace(plan.recipe, group_emptiness=plan.recipe.group_emptiness[:0], settings=settings)
    measure("with neither", plan.n_settled)


def sumatra(folder, per_cell):
    from peoplegrid.predict.store import Store
    from peoplegrid.runner.resources import megabytes

    buildings = str(DATA / "sumatra" / "buildings.tif")
    content = {
        "name": "sumatra",
        "survey": {"path": str(DATA / "sumatra" / "simulated_clusters.gpkg")},
        "exposure": {"path": buildings},
        "covariates": {"buildings": {"path": buildings, "log": True}},
    }
    path = written(folder, content)
    layout, rows = opened(path)[1], {"prepare": apart(prepare_step, path)}
    if not layout.model.exists():
        apart(fit_step, path)
    rows |= {step.__name__.removesuffix("_step"): apart(step, path) for step in (plan_step, tiles_step, assemble_step)}
    store = Store(layout.store)
    n, (height, width) = store.n_settled, store.grid.shape
    print(f"\nSumatra: {height * width:,} cells, {n:,} settled, {CORES} cores\n")
    print("| step | seconds | CPU seconds | peak MB |\n|---|--:|--:|--:|")
    for name, (wall, cpu, peak) in rows.items():
        print(f"| {name} | {wall:.1f} | {cpu:.1f} | {peak:,.0f} |")
    print(f"| yardstick's arithmetic | {n * per_cell[0] / CORES:.1f} | {n * per_cell[1]:.1f} | |\n")
    for what, steps in (("plan, tiles and assemble", list(rows)[1:]), ("with prepare", list(rows))):
        wall, cpu = (sum(rows[step][column] for step in steps) for column in (0, 1))
        by_clock, by_cpu = n * per_cell[0] / CORES / wall, n * per_cell[1] / cpu
        print(f"{what}: {by_clock:.1f}× by the clock, {by_cpu:.1f}× by CPU (target 12)")
    print(f"store: {1e6 * megabytes(layout.store) / n:.1f} bytes a settled cell (target 100)")


def main():
    measures = {measure.__name__: measure for measure in (cells, sumatra)}
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    args = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before NumPy loads: the yardstick is that of one core
    per_cell = yardstick()
    print(f"Yardstick at 1,000 draws: {1e6 * per_cell[0]:.1f} µs a cell, {1e6 * per_cell[1]:.1f} µs of CPU", flush=True)
    for name in args.only:
        measures[name](args.folder.resolve() / name, per_cell)


if __name__ == "__main__":
    main()
