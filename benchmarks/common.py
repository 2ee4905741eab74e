"""What the benchmarks share: where the real data are, and the product's stages without the workflow's start-up."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import yaml

from peoplegrid.config.load import load_config
from peoplegrid.core.files import read_json
from peoplegrid.core.layout import Layout

DATA = Path(os.environ.get("PEOPLEGRID_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()
BASELINE = DATA.parent / "baseline"
CORES = 2


def command_line(description):
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)


def nigeria_config(preset):
    return {
        "survey": {"path": str(DATA / "nigeria" / "clusters.csv"), "count": "N", "fold": "fold"},
        "exposure": {"column": "A"},
        "covariates": {f"x{j}": {"column": f"x{j}", "by_settlement": j == 4} for j in range(1, 7)},
        "settlement": {"column": "type"},
        "regions": {"levels": ["region"] if preset == "textbook" else ["region", "state", "local"]},
        "model": {"preset": preset},
    }


def plain_island(folder, recipe):
    """Generate a demo, and return the keys of its config without households, the forecast or credits."""
    from peoplegrid.demo.recipe import generate

    content = yaml.safe_load(generate(folder, recipe).read_text())
    del content["about"], content["credits"]  # a checkout that is timed beside this one may not know these keys
    return content | {"survey": {"path": "inputs/clusters.gpkg"}, "projection": None}


def opened(path):
    config = load_config(path)
    return config, Layout(Path(config.output))


def written(folder, content):
    """Write a config into a folder, and return its path."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "benchmark.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    return folder / "benchmark.yaml"


def timed_run(path, cores=CORES, afresh=True, source=None, options=()):
    """The seconds of `peoplegrid run`. `source` is the folder src/ of another checkout, to run in place of this one."""
    if afresh:
        shutil.rmtree(path.parent / "results", ignore_errors=True)
    environment, start = os.environ | ({"PYTHONPATH": str(source)} if source else {}), time.perf_counter()
    command = [sys.executable, "-m", "peoplegrid", "run", path, f"-c{cores}", *options]
    subprocess.run(command, check=True, env=environment)
    return time.perf_counter() - start


def checkouts(beside):
    """The `source` of this checkout, and of any other that is timed beside it."""
    return {"here": None} | ({"beside": beside} if beside else {})


def stage_cost(results, stage):
    """The seconds that a stage's jobs worked, the seconds with the start of each job, and their peak in MB."""
    jobs = [read_json(path)["timing"] for path in Layout(results).records.glob("*.json")]
    own = [job for job in jobs if job["stage"] == stage]
    first, last = min(job["start"] for job in own), max(job["end"] for job in own)
    ready = max(job["end"] for job in jobs if job["end"] <= first)
    return sum(job["end"] - job["start"] for job in own), last - ready, max(job["peak_mb"] for job in own)


def mapped(folder, content, cores=CORES):
    """The results of a config. A fit that the folder already holds is kept."""
    # Benchmarks that measure a stage's start-up import this module first.
    from peoplegrid.config.root import may_map_households
    from peoplegrid.households.stage import write_households
    from peoplegrid.interface import OpenResults
    from peoplegrid.model.fit import fit
    from peoplegrid.predict.assemble import assemble
    from peoplegrid.predict.plan import plan
    from peoplegrid.prepare.stage import prepare

    config, layout = opened(written(folder, content))
    if not layout.model.exists():
        prepare(config, layout, cores)
        fit(config, layout, cores)
    if may_map_households(config):
        write_households(config, layout)
    plan(config, layout, cores)
    assemble(config, layout, cores)
    return OpenResults(layout)
