"""Sums of values around cells, at a cost that follows the number of cells and not the size of the grid."""

import itertools
from collections.abc import Callable

import numpy as np

from peoplegrid.core.threads import in_threads
from peoplegrid.geo.squares import KEY_ROW, square_keys

CHUNK = 2**16  # cells that are worked on at once, in the processor's cache


class LocalSums:
    """Values are added up in squares of `side` cells, and the sums are interpolated bilinearly between the squares'
    centres. That is close to a Gaussian kernel with a standard deviation of half a side, scaled to a square's area.

    The cells must be in order of row. `values` gives the (cells, layers) values of a range of them.
    """

    def __init__(
        self, row: np.ndarray, col: np.ndarray, values: Callable[[slice], np.ndarray], side: int, threads: int = 1
    ) -> None:
        def add_up(own: slice) -> tuple[np.ndarray, np.ndarray]:
            keys, square = np.unique(square_keys(row[own], col[own], side), return_inverse=True)
            return keys, np.stack([np.bincount(square, layer) for layer in values(own).T], 1, dtype=np.float32)

        edges = np.unique([*np.searchsorted(row, row[::CHUNK] // side * side), len(row)])  # they cut no square
        keys, sums = zip(*in_threads(add_up, itertools.starmap(slice, itertools.pairwise(edges)), threads), strict=True)
        self.side, self.keys = side, np.concatenate(keys)
        self.sums = np.concatenate([*sums, np.zeros_like(sums[0][:1])])  # the last row stands for squares with no cell

    def at(self, row: np.ndarray, col: np.ndarray) -> np.ndarray:
        """The (cells, layers) sums around any cells."""
        keys, found = self.keys, np.zeros((len(row), self.sums.shape[1]), np.float32)
        for first in range(0, len(row), CHUNK):
            own = slice(first, first + CHUNK)
            (top, down), (left, across) = (np.divmod((axis[own] + 0.5) / self.side - 0.5, 1) for axis in (row, col))
            corners, corner = np.unique(top.astype(np.int64) * KEY_ROW + left.astype(np.int64), return_inverse=True)
            for south, east in ((0, 0), (0, 1), (1, 0), (1, 1)):
                wanted = corners + south * KEY_ROW + east
                position = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
                position[keys[position] != wanted] = len(keys)
                weight = (down if south else 1 - down) * (across if east else 1 - across)
                found[own] += weight.astype(np.float32)[:, None] * self.sums.take(position[corner], axis=0)
        return found
