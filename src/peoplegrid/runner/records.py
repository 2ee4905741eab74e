"""What each finished job leaves for timings.csv and manifest.json.

Snakemake's `benchmark` cannot serve: a forked job is no child of its command, so it would measure only that command.
"""

import csv
import os
import resource
import socket
import sys
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import psutil

from peoplegrid.core.files import atomic, read_json, write_json

STAGES = (
    "check",
    "prepare",
    "compile",
    "sample",
    "age_sex",
    "households",
    "predict",
    "aggregate",
    "validate",
    "report",
)
Inputs = dict[str, list[dict[str, Any]]]  # the manifest's entries, by the config key of their source


@dataclass(frozen=True)
class Timing:
    stage: str
    host: str
    start: float
    end: float
    peak_mb: float


class Meter:
    """Follows the resident memory of this process and all of its descendants."""

    def __init__(self) -> None:
        self.start, self.peak = time.time(), 0
        self.inherited = _high_water()  # a new process starts with its parent's mark

    def sample(self) -> None:
        total, me = 0, psutil.Process()
        for process in (me, *me.children(recursive=True)):
            with suppress(psutil.Error):
                # A child that has yet to start its program still shows its parent's memory.
                if process is me or process.cmdline() != me.cmdline():
                    total += process.memory_info().rss
        self.peak = max(self.peak, total, _high_water() if _high_water() > self.inherited else 0)

    def read(self, stage: str) -> Timing:
        self.sample()
        return Timing(stage, socket.gethostname(), self.start, time.time(), self.peak / 1e6)


def _high_water() -> int:
    """The most bytes that this process has held, which catches peaks between samples."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def add_up(jobs: list[Timing]) -> tuple[float, float]:
    """The seconds during which any job ran, and the highest sum of the peaks of jobs that ran together on one host."""
    seconds, reached = 0.0, 0.0
    for job in sorted(jobs, key=lambda job: job.start):
        seconds += max(0.0, job.end - max(job.start, reached))
        reached = max(reached, job.end)
    together = (
        sum(other.peak_mb for other in jobs if other.host == job.host and other.start <= job.start <= other.end)
        for job in jobs
    )
    return seconds, max(together)


def save(path: Path, made: Path, timing: Timing, inputs: Inputs) -> None:
    write_json(path, {"made": os.path.relpath(made, path.parent), "timing": asdict(timing), "inputs": inputs})


def _standing(folder: Path) -> list[Any]:
    """The records of the jobs whose outputs are still there, oldest first."""
    records = map(read_json, folder.glob("[!.]*.json"))
    return sorted((one for one in records if (folder / one["made"]).exists()), key=lambda one: one["timing"]["end"])


def inputs_read(folder: Path) -> Inputs:
    return {key: entries for record in _standing(folder) for key, entries in record["inputs"].items()}


def write_timings(folder: Path, path: Path) -> None:
    """A stage that did not need to run again keeps the figures of the run that made its files."""
    by_stage = defaultdict(list)
    for record in _standing(folder):
        by_stage[record["timing"]["stage"]].append(Timing(**record["timing"]))
    with atomic(path) as scratch, scratch.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["stage", "seconds", "peak_mb"])
        for stage in sorted(by_stage, key=STAGES.index):
            seconds, peak_mb = add_up(by_stage[stage])
            writer.writerow([stage, f"{seconds:.2f}", f"{peak_mb:.0f}"])
