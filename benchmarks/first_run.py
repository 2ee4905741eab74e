"""The first demo on empty caches, which installs CmdStan and compiles the Stan programs and the kernels.

    python -m benchmarks.first_run FOLDER [--beside SRC] [--python PYTHON]

SRC is the folder src/ of another checkout, which runs after this one. PYTHON is that of another environment, such as
one that has the wheel. Memory is the peak of all processes together. The download of CmdStan is part of the time.
"""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.common import checkouts, command_line
from peoplegrid.core.files import remove


def resident(process):
    total = 0
    for one in [process, *process.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            total += one.memory_info().rss
    return total


parser = command_line(__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--beside", type=Path)
parser.add_argument("--python", default=sys.executable)
args = parser.parse_args()
for name, source in checkouts(args.beside).items():
    remove(folder := args.folder.resolve() / name)
    folder.mkdir(parents=True)
    environment = {key: value for key, value in os.environ.items() if key not in ("CMDSTAN", "PYTHONPATH")}
    environment |= {"XDG_CACHE_HOME": str(folder / "cache"), "NUMBA_CACHE_DIR": str(folder / "numba")}
    environment |= {"PYTHONPATH": str(source)} if source else {}
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([args.python, "-m", "peoplegrid", "demo"], cwd=folder, env=environment)
    while process.returncode is None:
        peak = max(peak, resident(process))
        with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
            process.wait(0.25)
    assert process.returncode == 0
    seconds, timings = time.perf_counter() - start, pd.read_csv(folder / "demo/results/timings.csv", index_col="stage")
    stages = ", ".join(f"{stage} {value:.0f}" for stage, value in timings.seconds.items())
    print(f"{name}: {seconds:.0f} s, {peak / 1e9:.1f} GB ({stages})", flush=True)
