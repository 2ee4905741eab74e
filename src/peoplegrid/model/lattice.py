"""The nested lattices that carry the spatial fields. A field is a sum of bilinear surfaces, one for each spacing."""

from typing import Any

import numba
import numpy as np

FINEST = 4  # cells between the nodes of the finest lattice
GROWTH = 4  # each spacing is this multiple of the one before, so a coarse surface is bilinear on finer squares too
# The fields: on log density, on its slope on the density index, and on the vacancy probit; then, off the map, on log
# density and on the probit of nobody living there.
LEVEL, SLOPE, VACANCY, OFF_LEVEL, OFF_EMPTY = range(5)
_APART = 2**19  # cells; more than the side of any grid, and twice the widest spacing


def spacings(extent: int) -> list[int]:
    """Spacings in cells, finest first, for a study area `extent` cells across."""
    found = [FINEST]
    while found[-1] * GROWTH < extent:
        found.append(found[-1] * GROWTH)
    return found


@numba.njit(cache=True, inline="always")
def node_key(field: int, scale: int, row: Any, col: Any) -> Any:
    """One 64-bit number for a node, from its field, the index of its lattice, and its row and column there."""
    return (field << 60) + (scale << 52) + (row << 26) + col


def field_and_lattice(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those that went into each `node_key`."""
    return keys >> 60, keys >> 52 & 255


@numba.njit(cache=True, inline="always")
def bilinear(down: np.ndarray | float, across: np.ndarray | float) -> tuple:
    """Weights of a square's north-west, north-east, south-west and south-east corners."""
    return (1 - down) * (1 - across), (1 - down) * across, down * (1 - across), down * across


def remote_cells(number: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of a cell for each number, which shares no node with any grid or with a nearby number's.

    It lies a third of the way across its square on every lattice, where a field has about its average variance.
    """
    row, col = np.divmod(number % (250 * 250), 250)  # so that rows and columns fit in a node's key
    return ((row + 1) * 2 * _APART + _APART // 6).astype(np.int32), (col * 2 * _APART + _APART // 6).astype(np.int32)


def corners(field: int, scale: int, row: np.ndarray, col: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keys and weights, each (4, cells), of the nodes around cell centres."""
    spacing = FINEST * GROWTH**scale
    (i, down), (j, across) = np.divmod(row.astype(np.int64), spacing), np.divmod(col.astype(np.int64), spacing)
    keys = [node_key.py_func(field, scale, i + corner // 2, j + corner % 2) for corner in range(4)]
    return np.array(keys), np.array(bilinear.py_func((down + 0.5) / spacing, (across + 0.5) / spacing))
