"""The whole command with no survey and 42,000 counted areas: the Philippines' barangays of 2015, a cell each.

    python -m benchmarks.counted_areas FOLDER [--beside SRC]

SRC is the folder src/ of another checkout, which runs after this one.
"""

from pathlib import Path

import pandas as pd

from benchmarks.common import checkouts, command_line, timed_run, written
from benchmarks.forecasts import from_census, smallest_areas

parser = command_line(__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--beside", type=Path)
args = parser.parse_args()
folder, seconds = args.folder.resolve(), {}
path = written(folder, from_census(folder, "philippines", smallest_areas("philippines")))
for name, source in checkouts(args.beside).items():
    seconds[name] = timed_run(path, source=source)
    timings = pd.read_csv(folder / "results" / "timings.csv", index_col="stage")
    stages = ", ".join(f"{stage} {value:.1f}" for stage, value in timings.seconds.items())
    print(f"{name}: {seconds[name]:.1f} s, {timings.peak_mb.max():,} MB ({stages})", flush=True)
if args.beside:
    print(f"here takes {seconds['here'] / seconds['beside']:.2f} of the time")
