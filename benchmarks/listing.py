"""`peoplegrid check` of a large listing: its time and peak memory.

    python -m benchmarks.listing FOLDER [--beside SRC] [--rows 3000000] [--kinds households forms persons]

The listing is a CSV file with a row for each household, the same with the id of each form, or a row for each person,
from which ages are read too. SRC is the folder src/ of another checkout, which checks the same files.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import command_line, written

KINDS = ("households", "forms", "persons")
ROWS_IN_CLUSTER = 300


def write_inputs(folder, kind, n_rows):
    rng = np.random.default_rng(1)
    buildings = rng.lognormal(4, 0.5, n_rows // ROWS_IN_CLUSTER).round()
    ids = np.array([f"EA{number:06d}" for number in range(len(buildings))], object)
    rows = pd.DataFrame({"cluster": np.repeat(ids, rng.multinomial(n_rows, buildings / buildings.sum()))})
    place, listing = rows.groupby("cluster").cumcount(), {"path": "listing.csv"}
    content = {"survey": {"path": "clusters.csv", "listing": listing}, "exposure": {"column": "buildings"}}
    if kind == "persons":
        rows = rows.assign(household=place // 5 + 1, line=place % 5 + 1, sex=rng.choice(["F", "M"], n_rows))
        rows["age"] = rng.gamma(1.3, 18, n_rows).clip(0, 95).astype(int)
        content["age_sex"] = {"path": "listing.csv", "kind": "persons", "id": "cluster"}
    else:
        rows = rows.assign(household=place + 1, size=1 + rng.poisson(3.5, n_rows), team=rng.integers(1, 40, n_rows))
        rows["dwelling"] = rng.choice(["house", "flat", "hut"], n_rows)
        listing["size"] = "size"
    if kind == "forms":
        rows["uuid"] = [rng.bytes(16).hex() for _ in range(n_rows)]
    path = written(folder, content)
    pd.DataFrame({"id": ids, "buildings": buildings}).to_csv(folder / "clusters.csv", index=False)
    rows.to_csv(folder / "listing.csv", index=False)
    return path


def measured(path, source):
    environment, start = os.environ | ({"PYTHONPATH": str(source)} if source else {}), time.perf_counter()
    command = [sys.executable, "-m", "peoplegrid", "check", path]
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{path} was refused"
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return f"{seconds:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    args = parser.parse_args()
    for kind in args.kinds:
        # The peak memory that Linux reports for a child starts from its parent's, so this process stays small.
        with ProcessPoolExecutor(1) as pool:
            path = pool.submit(write_inputs, args.folder.resolve() / kind, kind, args.rows).result()
        for name, source in ({"here": None} | ({"beside": args.beside} if args.beside else {})).items():
            print(f"{args.rows:,} {kind}, {name}: {measured(path, source)}", flush=True)
