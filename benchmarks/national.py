"""Time and memory of the whole workflow, without validation, on a generated country and on one a tenth its size.

    python -m benchmarks.national FOLDER

Half of the ten covariates have a value in every land cell, and half only in settled cells. The folder needs about
4 GB; its inputs are kept for the next time, and its results are made afresh.
"""

import math
from pathlib import Path

import pandas as pd

import peoplegrid
from benchmarks.common import command_line, plain_island, timed_run, written
from peoplegrid.core.console import show_messages
from peoplegrid.demo.recipe import Island, true_total
from peoplegrid.runner.resources import megabytes


def measure(folder: Path, cells: float, clusters: int, cores: int, age_sex: bool, folds: int = 0) -> pd.DataFrame:
    """Run one country, print its figures, and return its timings with a last row for the whole command."""
    size = round(math.sqrt(cells))
    folder = folder / f"{size}-cells-a-side-{clusters}-clusters"
    config = plain_island(folder, Island(size, clusters, covariates=10))
    config |= {"validation": {"folds": folds}, "age_sex": {} if age_sex else None}
    path, results = written(folder, config), folder / "results"
    seconds, idle = timed_run(path, cores), timed_run(path, cores, afresh=False)
    timings = pd.read_csv(results / "timings.csv", index_col="stage")
    timings.loc["whole command"] = seconds, timings.peak_mb.max()
    settled, store = peoplegrid.open(results).store.n_settled, megabytes(results / "store")
    estimate = pd.read_csv(results / "zones/province.csv")["mean"].sum()
    print(f"\n{size**2:,} cells, {settled:,} settled; {clusters:,} clusters; {cores} cores")
    print(timings.round(1).to_string())
    print(f"rerun with nothing to do: {idle:.2f} s")
    print(f"store: {store:,.0f} MB, {1e6 * store / settled:.1f} bytes a settled cell")
    print(f"estimate: {estimate:,.0f}; true total: {true_total(folder):,}\n", flush=True)
    return timings


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cells", type=float, default=166e6, help="in the larger country (166e6)")
    parser.add_argument("--clusters", type=int, default=1000, help="in both countries (1000)")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--age-sex", action="store_true", help="also fit and map two age-sex groups")
    args = parser.parse_args()
    show_messages()
    tenth, whole = (
        measure(args.folder, cells, args.clusters, args.cores, args.age_sex) for cells in (args.cells / 10, args.cells)
    )
    print("Ten times the cells cost this many times the time:")
    print((whole.seconds / tenth.seconds).drop("compile").round(1).to_string())


if __name__ == "__main__":
    main()
