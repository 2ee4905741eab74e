"""Working through a grid window by window, and through sets of cells by their keys.

A cell's key is row × width + column, so sorted keys run through the grid row by row.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from affine import Affine

from peoplegrid.core.threads import in_threads
from peoplegrid.geo.coverage import Runs, cover
from peoplegrid.geo.grid import Grid

HEIGHT, WIDTH = 512, 2048  # of a window, in cells
MOST_CELLS = 1024  # in the sample of a large shape
ALL = slice(None)


class Window(NamedTuple):
    """It may reach past the grid's edges."""

    row: int
    col: int
    height: int
    width: int

    def cells(self, index: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """The grid's rows and columns of positions in the flattened window."""
        flat = np.arange(self.height * self.width) if isinstance(index, slice) else index
        return flat // self.width + self.row, flat % self.width + self.col


# A layer on the grid: its values at ALL, or at sorted positions, of a flattened window. NaN is unknown.
Field = Callable[[Window, np.ndarray | slice], np.ndarray]


def padded(grid: Grid, cells: int) -> Grid:
    return grid.window(-cells, -cells, grid.height + 2 * cells, grid.width + 2 * cells)


def keys_at(grid: Grid, row: np.ndarray, col: np.ndarray) -> np.ndarray:
    """The key of the cell at each fractional row and column, or -1 off the grid."""
    inside = (row >= 0) & (row < grid.height) & (col >= 0) & (col < grid.width)
    keys = np.full(len(row), -1, np.int64)
    keys[inside] = np.floor(row[inside]) * grid.width + np.floor(col[inside])
    return keys


def bands(grid: Grid) -> list[list[Window]]:
    """Rows of windows. One thread takes a whole row, so that a striped file is decoded once."""
    return [
        [
            Window(row, col, min(HEIGHT, grid.height - row), min(WIDTH, grid.width - col))
            for col in range(0, grid.width, WIDTH)
        ]
        for row in range(0, grid.height, HEIGHT)
    ]


def sample(
    field: Field,
    grid: Grid,
    keys: np.ndarray,
    threads: int = 1,
    shape: tuple[int, int] | None = None,
    depth: tuple[int, ...] = (),
) -> np.ndarray:
    """A field's values at sorted keys. Each window, of this `shape`, is cut down to its cells, or skipped for none.

    A field that has several values in a cell gives their number as `depth`, and they are kept in single precision.
    """
    height, width = shape or (HEIGHT, WIDTH)

    def band(top: int) -> np.ndarray:
        first, last = np.searchsorted(keys, [top * grid.width, (top + height) * grid.width])
        rows, cols = np.divmod(keys[first:last], grid.width)
        found, column = np.empty((len(rows), *depth), np.float32 if depth else float), cols // width
        for number in np.flatnonzero(np.bincount(column)):
            here = np.flatnonzero(column == number)
            row, col = rows[here], cols[here]
            window = Window(int(row[0]), int(col.min()), int(row[-1] - row[0] + 1), int(np.ptp(col) + 1))
            found[here] = field(window, (row - window.row) * window.width + col - window.col)
        return found

    return np.concatenate(list(in_threads(band, range(0, grid.height, height), threads)))


def ranges(start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number of many ranges, with the range that it comes from."""
    length = stop - start
    which = np.repeat(np.arange(len(length)), length)
    return which, np.arange(len(which)) + (start - (np.cumsum(length) - length))[which]


def under(runs: Runs, keys: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of a run and a position in the sorted keys that it covers."""
    base = runs.row.astype(np.int64) * width
    return ranges(np.searchsorted(keys, base + runs.start), np.searchsorted(keys, base + runs.stop))


def in_runs(runs: Runs, keys: np.ndarray, width: int) -> np.ndarray:
    """Which keys, in any order, lie in runs that are in order of row and column and do not overlap."""
    base = runs.row.astype(np.int64) * width
    edges = np.column_stack([base + runs.start, base + runs.stop]).ravel()
    return np.searchsorted(edges, keys, "right") % 2 == 1


def covered_keys(grid: Grid, shapes: np.ndarray) -> np.ndarray:
    """The cells under shapes, thinned to a regular sample in large ones."""
    runs = cover(grid, shapes)
    stride = np.ceil(np.sqrt(np.bincount(runs.owner, runs.stop - runs.start) / MOST_CELLS)).astype(int)[runs.owner]
    keep = runs.row % stride == 0
    runs, stride = runs.take(keep), stride[keep]
    run, step = ranges(-(-runs.start // stride), -(-runs.stop // stride))
    keys = np.sort(runs.row[run].astype(np.int64) * grid.width + step * stride[run])
    return keys[np.diff(keys, prepend=-1) > 0]  # np.unique hashes integers, which takes twenty times as long here


def by_row(runs: Runs) -> Runs:
    return runs.take(np.argsort(runs.row, kind="stable"))


def within(runs: Runs, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of a run, of runs sorted by row, and a position in the flattened window that it covers."""
    first, last = np.searchsorted(runs.row, [window.row, window.row + window.height])
    base = (runs.row[first:last].astype(np.int64) - window.row) * window.width
    start, stop = (np.clip(edge[first:last] - window.col, 0, window.width) for edge in (runs.start, runs.stop))
    run, position = ranges(base + start, base + stop)
    return run + first, position


def runs_of(mask: np.ndarray, top: int) -> Runs:
    """The true stretches of a band of rows."""
    edges = np.flatnonzero(np.diff(mask, axis=1, prepend=False, append=False))
    row, col = (part.astype(np.int32) for part in np.divmod(edges, mask.shape[1] + 1))
    return Runs(np.zeros(len(row) // 2, np.int32), row[::2] + top, col[::2], col[1::2], np.ones(len(row) // 2))


def covered(runs: Runs, width: int, least: float) -> Runs:
    """The cells in which the shares of all the runs add up to `least` or more, in order of row and column."""
    line = runs.row.astype(np.int64) * (width + 1)
    edges, edge = np.unique(np.concatenate([line + runs.start, line + runs.stop]), return_inverse=True)
    depth = np.cumsum(np.bincount(edge, np.concatenate([runs.share, -runs.share])))
    changes = edges[np.diff(depth >= least, prepend=False)]
    row, col = (part.astype(np.int32) for part in np.divmod(changes, width + 1))
    return Runs(np.zeros_like(row[::2]), row[::2], col[::2], col[1::2], np.ones(len(row) // 2))


def in_both(one: Runs, other: Runs, width: int) -> Runs:
    """The whole cells that both touch. Neither may hold a cell twice."""
    both = Runs.concatenate([one, other])
    return covered(replace(both, share=np.ones(len(both.row))), width, 2)


def heaviest(group: np.ndarray, code: np.ndarray, weight: np.ndarray, n_groups: int) -> np.ndarray:
    """For each group the code with the largest summed weight, the lowest on a tie; -1 where there is none."""
    found = np.full(n_groups, -1, np.int32)
    found[group] = code
    contested = np.zeros(n_groups, bool)
    contested[group[found[group] != code]] = True
    if (keep := contested[group]).any():
        n_codes = int(code.max()) + 1
        pairs, pair = np.unique(group[keep].astype(np.int64) * n_codes + code[keep], return_inverse=True)
        order = np.lexsort((-np.bincount(pair, weight[keep]), pairs // n_codes))
        groups, first = np.unique(pairs[order] // n_codes, return_index=True)
        found[groups] = pairs[order][first] % n_codes
    return found


def pixel_range(bounds: Sequence[float] | np.ndarray, transform: Affine, shape: tuple[int, int]) -> tuple[range, range]:
    """The rows and columns of a raster that reach into these bounds, with a margin for curved edges."""
    west, south, east, north = np.clip(bounds, -1e12, 1e12)
    corners = np.array([[west, west, east, east], [south, north, south, north], [1, 1, 1, 1]])
    cols, rows, _ = np.reshape(tuple(~transform), (3, 3)) @ corners
    spans = [
        range(max(int(np.floor(edges.min())) - 2, 0), min(int(np.ceil(edges.max())) + 2, size))
        for edges, size in zip((rows, cols), shape, strict=True)
    ]
    return spans[0], spans[1]
