"""A modeller's loop: the whole command on Buenos Aires, with five folds and with none.

    python -m benchmarks.loop FOLDER [--beside SRC] [--repeats 3]

SRC is the folder src/ of another checkout, whose runs take turns with this one's. Each figure is a median.
"""

from pathlib import Path
from statistics import median

from benchmarks.censuses import census_config
from benchmarks.common import DATA, command_line, timed_run, written

parser = command_line(__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--beside", type=Path)
parser.add_argument("--repeats", type=int, default=3)
args = parser.parse_args()
cases = {"five folds": (5, None), "no folds": (0, None)} | ({"beside": (5, args.beside)} if args.beside else {})
zones = {"barrio": {"path": str(DATA / "buenos_aires" / "radios.gpkg"), "id": "barrio"}}
seconds = {name: [] for name in cases}
for _ in range(args.repeats):
    for name, (folds, source) in cases.items():
        folder = args.folder.resolve() / name.replace(" ", "-")
        content = census_config("buenos_aires", 1, folder) | {"zones": zones, "validation": {"folds": folds}}
        seconds[name].append(timed_run(written(folder, content), source=source))
for name, runs in seconds.items():
    ratio = median(seconds["five folds"]) / median(runs)
    print(f"{name}: {median(runs):.1f} s ({min(runs):.1f} to {max(runs):.1f}); five folds here take {ratio:.2f} of it")
