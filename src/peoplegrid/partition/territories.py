"""The land that is nearest to each settled cell, and which of those territories adjoin.

Areas are unions of adjoining territories. So they are contiguous, although the settled cells in them lie apart.
"""

import numba
import numpy as np
from scipy import sparse

OUTSIDE, FREE = -2, -1  # in a raster of territories: land that is not to be cut, and land that no cell has reached


@numba.njit(cache=True, nogil=True)
def fill_runs(raster: np.ndarray, row: np.ndarray, start: np.ndarray, stop: np.ndarray, old: int, new: int) -> None:
    """Replace one value by another along runs, which may reach past the raster."""
    for run in range(len(row)):
        if 0 <= row[run] < raster.shape[0]:
            for col in range(max(start[run], 0), min(stop[run], raster.shape[1])):
                if raster[row[run], col] == old:
                    raster[row[run], col] = new


@numba.njit(cache=True, nogil=True)
def grow(raster: np.ndarray, row: np.ndarray, col: np.ndarray, steps: int) -> None:
    """Give each free cell, within so many steps along rows and columns, the number of the nearest of these cells."""
    height, width = raster.shape
    queue, done, end = np.empty(raster.size, np.int32), 0, len(row)
    for number in range(len(row)):
        raster[row[number], col[number]] = number
        queue[number] = row[number] * width + col[number]
    for _ in range(steps):
        front, done = queue[done:end], end
        if not len(front):
            break
        for cell in front:
            r, c = cell // width, cell % width
            for i, j in ((r, c - 1), (r, c + 1), (r - 1, c), (r + 1, c)):
                if 0 <= i < height and 0 <= j < width and raster[i, j] == FREE:
                    raster[i, j] = raster[r, c]
                    queue[end] = i * width + j
                    end += 1


def adjoining(raster: np.ndarray, n: int) -> sparse.csr_array:
    """Which of the `n` territories share an edge, as a symmetric matrix."""
    ends = []
    for one, other in ((raster[:, :-1], raster[:, 1:]), (raster[:-1], raster[1:])):
        is_border = (one != other) & (one >= 0) & (other >= 0)
        ends.append((one[is_border], other[is_border]))
    one, other = (np.concatenate(side) for side in zip(*ends, strict=True))
    pairs = sparse.csr_array((np.ones(len(one), bool), (one, other)), shape=(n, n))
    return pairs + pairs.T
