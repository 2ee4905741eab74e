"""The steps from inputs to a map, each measured in a process of its own, as a cluster runs them."""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.common import CORES, opened


def prepare_step(config, layout):
    from peoplegrid.prepare.stage import prepare

    prepare(config, layout, CORES)


def fit_step(config, layout):
    from peoplegrid.model.fit import fit

    fit(config, layout, CORES)


def plan_step(config, layout):
    from peoplegrid.predict.plan import plan

    plan(config, layout, CORES)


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
    """Seconds, CPU seconds and peak MB of a step in a new process, with its start-up."""
    start = time.perf_counter()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        cpu, peak = pool.submit(_measured, step, path).result()
    return time.perf_counter() - start, cpu, peak
