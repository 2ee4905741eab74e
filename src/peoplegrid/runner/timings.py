"""Measuring jobs, and adding them up by stage for timings.csv."""

import csv
import resource
import socket
import sys
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from peoplegrid.core.files import atomic

STAGES = ("check", "prepare", "compile", "sample", "age_sex", "predict", "aggregate", "validate", "report")


@dataclass(frozen=True)
class Timing:
    stage: str
    host: str
    start: float
    end: float
    peak_mb: float


class Meter:
    """Follows the resident memory of this process and all of its descendants."""

    def __init__(self, stage: str) -> None:
        self.stage, self.start, self.peak = stage, time.time(), 0
        self.inherited = _high_water()  # a new process starts with its parent's mark

    def sample(self) -> None:
        total, me = 0, psutil.Process()
        for process in (me, *me.children(recursive=True)):
            with suppress(psutil.Error):
                # A child that has yet to start its program still shows its parent's memory.
                if process is me or process.cmdline() != me.cmdline():
                    total += process.memory_info().rss
        self.peak = max(self.peak, total, _high_water() if _high_water() > self.inherited else 0)

    def read(self) -> Timing:
        self.sample()
        return Timing(self.stage, socket.gethostname(), self.start, time.time(), self.peak / 1e6)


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


def write_timings(timings: list[Timing], path: Path) -> None:
    """A stage that did not need to run again keeps the figures of the run that made its files."""
    by_stage = defaultdict(list)
    for timing in timings:
        by_stage[timing.stage].append(timing)
    with atomic(path) as scratch, scratch.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["stage", "seconds", "peak_mb"])
        for stage in sorted(by_stage, key=STAGES.index):
            seconds, peak_mb = add_up(by_stage[stage])
            writer.writerow([stage, f"{seconds:.2f}", f"{peak_mb:.0f}"])
