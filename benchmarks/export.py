"""How an export differs from its run: the widths of intervals, and what the cells' means show of the survey.

    python -m benchmarks.export RESULTS

A cell's bump is the change in its offset, into which the export puts what the dropped nodes said of its mean.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import peoplegrid
from benchmarks.common import command_line
from peoplegrid.core.layout import Layout
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.public_copy.export import export

NEAR = 4  # cells


def widths(table):
    return table.q975 - table.q025


parser = command_line(__doc__)
parser.add_argument("results", type=Path)
root = parser.parse_args().results
with tempfile.TemporaryDirectory() as scratch:
    export(root, public := Path(scratch, "public"))
    run, copy = peoplegrid.open(root), peoplegrid.open(public)
    print(f"width in the copy ÷ that in the run: the total {(widths(copy.total()) / widths(run.total()))[0]:.2f}")
    for path in sorted((public / "zones").glob("*.csv")):
        ratio = widths(pd.read_csv(path)) / widths(pd.read_csv(root / "zones" / path.name))
        print(f"  {path.stem}: {ratio.min():.2f} to {ratio.max():.2f}; median {ratio.median():.2f}")
    cells, settled = run.store.cells, slice(run.store.n_settled)
    bump = np.abs(copy.store.cells.offset - cells.offset)[settled]
pieces = Prepared.load(Layout(root).published.prepared).survey.pieces
distance = KDTree(np.column_stack([pieces.row, pieces.col])).query(np.column_stack([cells.row, cells.col])[settled])[0]
for name, own in {"the 1% with the largest bumps": distance[bump >= np.quantile(bump, 0.99)], "all": distance}.items():
    print(f"Of settled cells, {name}: {np.mean(own == 0):.0%} surveyed, {np.mean(own <= NEAR):.0%} within {NEAR} cells")
