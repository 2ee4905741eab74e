"""Each command once, on a generated island and on one with ten times the cells and clusters.

    python -m benchmarks.commands FOLDER [--only run check ...]

The islands have ages, households and a forecast, and are fitted approximately. The other commands need the results of
`run`. Its stages are listed by the clock alone.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import yaml

from benchmarks.common import CORES, command_line, written
from peoplegrid.core.files import remove
from peoplegrid.demo.recipe import Island, generate

ISLANDS = {"small": Island(1000, 200, seed=7), "large": Island(3162, 2000, seed=7)}
WARDS = "inputs/wards.gpkg --id ward"
COMMANDS = {
    "run": f"run benchmark.yaml -c{CORES}",
    "check": "check benchmark.yaml",
    "zones": f"zones results {WARDS} --group all under5 --whole -o wards.xlsx",
    "export": "export results public",
    "compare-raster": f"compare results inputs/truth/population.tif {WARDS} -o compared.html",
    "compare-run": f"compare results results {WARDS} -o compared.html",
    "design": "design benchmark.yaml --clusters {clusters} -o sample.gpkg",
    "settlements": "areas results -o settlements.gpkg",
    "work-areas": "areas results --people 1000 -o areas.gpkg",
}
MADE = {"run": "results", "export": "public"}


def measured(folder, arguments):
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "peoplegrid", *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{arguments} failed"
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime


parser = command_line(__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
args, seconds = parser.parse_args(), {}
for size, island in ISLANDS.items():
    folder = args.folder.resolve() / size
    written(folder, yaml.safe_load(generate(folder, island).read_text()) | {"model": {"method": "approximate"}})
    clock, cpu = seconds[size, "clock"], seconds[size, "CPU"] = {}, {}
    for name in args.only:
        if name in MADE:
            remove(folder / MADE[name])
        clock[name], cpu[name] = measured(folder, COMMANDS[name].format(clusters=island.clusters).split())
        print(f"{size}, {name}: {clock[name]:.1f} s, {cpu[name]:.1f} s of CPU", flush=True)
        if name == "run":
            timings = pd.read_csv(folder / "results" / "timings.csv", index_col="stage")
            clock |= timings.seconds.add_prefix("run: ").to_dict()
print(pd.DataFrame(seconds).round(1).to_string(na_rep=""))
