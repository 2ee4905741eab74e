"""Time and memory of the whole workflow, without validation, on a generated country and on one a tenth its size.

    python -m benchmarks.national FOLDER [--prepare [--beside SRC]]

Half of the ten covariates have a value in every land cell, and half only in settled cells. The folder needs about
4 GB; its inputs are kept for the next time, and its results are made afresh. `--prepare` times that stage alone on the
larger country, and then with SRC, the folder src/ of another checkout.
"""

import math
from pathlib import Path

import pandas as pd

import peoplegrid
from benchmarks.common import checkouts, command_line, plain_island, stage_cost, timed_run, written
from peoplegrid.core.console import show_messages
from peoplegrid.demo.recipe import Island, true_total
from peoplegrid.runner.resources import megabytes


def country(folder: Path, cells: float, clusters: int, age_sex: bool, folds: int = 0) -> Path:
    """Generate a country, and return the path of its config."""
    size = round(math.sqrt(cells))
    folder = folder / f"{size}-cells-a-side-{clusters}-clusters"
    config = plain_island(folder, Island(size, clusters, covariates=10))
    config |= {"validation": {"folds": folds}, "age_sex": {} if age_sex else None}
    return written(folder, config)


def measure(folder: Path, cells: float, clusters: int, cores: int, age_sex: bool, folds: int = 0) -> pd.DataFrame:
    """Run one country, print its figures, and return its timings with a last row for the whole command."""
    path = country(folder, cells, clusters, age_sex, folds)
    results = path.with_name("results")
    seconds, idle = timed_run(path, cores), timed_run(path, cores, afresh=False)
    timings = pd.read_csv(results / "timings.csv", index_col="stage")
    timings.loc["whole command"] = seconds, timings.peak_mb.max()
    settled, store = peoplegrid.open(results).store.n_settled, megabytes(results / "store")
    estimate = pd.read_csv(results / "zones/province.csv")["mean"].sum()
    print(f"\n{cells:,.0f} cells, {settled:,} settled; {clusters:,} clusters; {cores} cores")
    print(timings.round(1).to_string())
    print(f"rerun with nothing to do: {idle:.2f} s")
    print(f"store: {store:,.0f} MB, {1e6 * store / settled:.1f} bytes a settled cell")
    print(f"estimate: {estimate:,.0f}; true total: {true_total(path.parent):,}\n", flush=True)
    return timings


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cells", type=float, default=166e6, help="in the larger country (166e6)")
    parser.add_argument("--clusters", type=int, default=1000, help="in both countries (1000)")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--age-sex", action="store_true", help="also fit and map two age-sex groups")
    parser.add_argument("--prepare", action="store_true")
    parser.add_argument("--beside", type=Path)
    args = parser.parse_args()
    show_messages()
    if args.prepare:
        path = country(args.folder, args.cells, args.clusters, args.age_sex)
        for name, source in checkouts(args.beside).items():
            timed_run(path, args.cores, source=source, options=["--until", "prepare"])
            seconds, with_start, peak = stage_cost(path.with_name("results"), "prepare")
            print(f"{name}: prepare {seconds:.1f} s ({with_start:.1f} s with its start), {peak:,.0f} MB", flush=True)
        return
    tenth, whole = (
        measure(args.folder, cells, args.clusters, args.cores, args.age_sex) for cells in (args.cells / 10, args.cells)
    )
    print("Ten times the cells cost this many times the time:")
    print((whole.seconds / tenth.seconds).drop("compile").round(1).to_string())


if __name__ == "__main__":
    main()
