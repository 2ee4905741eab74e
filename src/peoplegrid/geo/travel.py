"""Least-cost travel over a grid, from the nearest of several sources.

A path steps between the centres of neighbouring cells, in eight directions. A step costs its length on the ground times
the mean pace of its two cells. It cannot pass diagonally between two impassable cells, so a thin river has no gaps.
The exception is a step to or from a speck of a few passable cells: a slanting bridge is a chain of those.

SciPy's Dijkstra finds the paths. Its graph takes about 100 bytes a cell, so it is given one tile at a time. Tiles
overlap by a cell, and each is solved again whenever a neighbour has found a quicker way to a cell that they share.
"""

import itertools

import numba
import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from peoplegrid.geo.crs import cell_metres
from peoplegrid.geo.grid import Grid

TILE = 96  # cells on a side
NEVER = 1e6  # minutes, about two years: the limit where none is given
TOLERANCE = 1e-6  # minutes; a path that saves less is no quicker
SPECK = 4  # the most cells in one
UNREACHED = -1
# A tile's paces and specks, and its rows' widths and heights.
Ground = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def travel_times(
    pace: np.ndarray, grid: Grid, row: np.ndarray, col: np.ndarray, limit: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's minutes from the nearest source, and that source's position in `row` and `col`.

    `pace` is in minutes per metre, and NaN where a cell is impassable. Sources lie in different, passable cells.
    A cell that no path reaches within `limit` minutes gets NaN and UNREACHED.
    """
    ceiling = min(limit or NEVER, NEVER) * (1 + 1e-6) + 2 * TOLERANCE  # paces are rounded to single precision
    is_speck = _specks(pace)
    minutes, source = np.full(grid.shape, ceiling), np.full(grid.shape, UNREACHED, np.int32)
    minutes[row, col], source[row, col] = 0, np.arange(len(row))
    width, height = cell_metres(grid, np.arange(grid.height))
    # For each tile, the least of the minutes that have changed in it since it was solved. The earliest goes first.
    waiting = np.full((-(-grid.height // TILE), -(-grid.width // TILE)), np.inf)
    waiting[row // TILE, col // TILE] = 0
    while np.isfinite(waiting.flat[tile := waiting.argmin()]):
        waiting.flat[tile] = np.inf
        down, across = divmod(int(tile), waiting.shape[1])
        rows, cols = _span(down), _span(across)
        ground = pace[rows, cols].astype(np.float32), is_speck[rows, cols].copy(), width[rows], height[rows]
        changed = _improve(ground, minutes[rows, cols], source[rows, cols])
        if changed is None:
            continue
        for (i, shared_rows), (j, shared_cols) in itertools.product(
            _overlaps(down, waiting.shape[0]), _overlaps(across, waiting.shape[1])
        ):  # the tile itself is among them, as one shortcut may hide another
            waiting[i, j] = min(waiting[i, j], changed[shared_rows, shared_cols].min())
    minutes[source == UNREACHED] = np.nan
    return minutes, source


def _specks(pace: np.ndarray) -> np.ndarray:
    """Which cells lie in a patch of at most SPECK passable cells that share sides."""
    patch, _ = ndimage.label(pace > 0)
    return np.asarray((np.bincount(patch.ravel()) <= SPECK)[patch])


def _span(tile: int) -> slice:
    """A tile's rows or columns, with one more on each side."""
    return slice(max(tile * TILE - 1, 0), (tile + 1) * TILE + 1)


def _overlaps(tile: int, n_tiles: int) -> list[tuple[int, slice]]:
    """Along one axis, the tiles that overlap this one, each with the part of this one's span that it shares."""
    shared = {tile - 1: slice(0, 2), tile: slice(None), tile + 1: slice(-2, None)}
    return [(other, part) for other, part in shared.items() if 0 <= other < n_tiles]


def _improve(ground: Ground, minutes: np.ndarray, source: np.ndarray) -> np.ndarray | None:
    """Lower one tile's minutes in place. Return the new minutes, infinite where they are as before; or None if all are.

    Each step is weighted by its slack: the minutes on arriving by it, less the minutes known for that cell (Johnson's
    reweighting). A step with negative slack is a shortcut. The search starts at the shortcuts, and stops where slack
    has used up what they saved, so it visits only the cells that improve.
    """
    first, target, slack, start, end, saved = _steps(*ground, minutes.copy())
    if not len(saved):
        return None
    # Each shortcut gets a node of its own, with one edge. The more it saves, the shorter that edge is.
    n_cells, most = minutes.size, saved.max()
    first = np.append(first, first[-1] + np.arange(1, len(saved) + 1, dtype=np.int32))
    graph = sparse.csr_array((np.append(slack, most - saved), np.append(target, end), first), (len(first) - 1,) * 2)
    shortcuts = n_cells + np.arange(len(saved))
    distance, _, via = dijkstra(
        graph, indices=shortcuts, min_only=True, return_predecessors=True, limit=most - TOLERANCE / 2
    )
    better = np.flatnonzero(np.isfinite(distance[:n_cells]))
    changed = np.full(minutes.shape, np.inf)
    changed.flat[better] = minutes.flat[better] = minutes.flat[better] - (most - distance[better])
    source.flat[better] = source.flat[start[via[better] - n_cells]]
    return changed


@numba.njit(cache=True, nogil=True)
def _steps(
    pace: np.ndarray, is_speck: np.ndarray, width: np.ndarray, height: np.ndarray, minutes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The index pointers, targets and slacks of a sparse graph; and each shortcut's start, end and minutes saved."""
    n_rows, n_cols = pace.shape
    first, target, slack = np.zeros(pace.size + 1, np.int32), np.empty(8 * pace.size, np.int32), np.empty(8 * pace.size)
    saved, start, n = np.zeros(pace.size), np.empty(pace.size, np.int32), 0
    for row in range(n_rows):
        diagonal = np.hypot(width[row], height[row])
        for col in range(n_cols):
            cell, own = row * n_cols + col, np.float64(pace[row, col])
            for i in range(max(row - 1, 0), min(row + 2, n_rows) if own > 0 else 0):
                for j in range(max(col - 1, 0), min(col + 2, n_cols)):
                    if not pace[i, j] > 0 or (i == row and j == col):
                        continue
                    is_squeezed = not (pace[row, j] > 0 or pace[i, col] > 0)
                    if is_squeezed and not (is_speck[row, col] or is_speck[i, j]):
                        continue
                    metres = width[row] if i == row else height[row] if j == col else diagonal
                    extra, other = minutes[row, col] + metres * (own + pace[i, j]) / 2 - minutes[i, j], i * n_cols + j
                    target[n], slack[n] = other, max(extra, 0.0)
                    n += 1
                    if -extra > saved[other]:
                        saved[other], start[other] = -extra, cell
            first[cell + 1] = n
    end = np.flatnonzero(saved > TOLERANCE).astype(np.int32)
    return first, target[:n], slack[:n], start[end], end, saved[end]
