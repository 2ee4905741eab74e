"""The nested lattices that carry the spatial fields. A field is a sum of bilinear surfaces, one for each spacing."""

from typing import Any

import numba
import numpy as np

FINEST = 4  # cells between the nodes of the finest lattice
GROWTH = 4  # each spacing is this multiple of the one before, so a coarse surface is bilinear on finer squares too
LEVEL, CONTRAST = 0, 1  # the field that shifts density, and the one that stretches the gap between dense and sparse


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


@numba.njit(cache=True, inline="always")
def bilinear(down: np.ndarray | float, across: np.ndarray | float) -> tuple:
    """Weights of a square's north-west, north-east, south-west and south-east corners."""
    return (1 - down) * (1 - across), (1 - down) * across, down * (1 - across), down * across


def corners(field: int, scale: int, row: np.ndarray, col: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keys and weights, each (4, cells), of the nodes around cell centres."""
    spacing = FINEST * GROWTH**scale
    (i, down), (j, across) = np.divmod(row.astype(np.int64), spacing), np.divmod(col.astype(np.int64), spacing)
    keys = [node_key.py_func(field, scale, i + corner // 2, j + corner % 2) for corner in range(4)]
    return np.array(keys), np.array(bilinear.py_func((down + 0.5) / spacing, (across + 0.5) / spacing))
