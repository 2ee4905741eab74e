"""Filling the gaps of a layer, so that no settled cell loses its people."""

import numpy as np
from scipy.spatial import KDTree

from peoplegrid.geo.windows import ranges

NEAR = 10  # cells within which a covariate's gap takes its neighbour's value


def nearest_known(keys: np.ndarray, known: np.ndarray, width: int, reach: float = np.inf) -> np.ndarray:
    """For each cell that is not known, the position of the nearest one that is; -1 if none is within reach."""
    gaps = np.column_stack(np.divmod(keys[~known], width))
    near = _near(keys, gaps, width, int(reach)) if np.isfinite(reach) else np.arange(len(keys))
    donors = near[known[near]]
    tree = KDTree(np.column_stack(np.divmod(keys[donors], width)), balanced_tree=False, compact_nodes=False)
    return np.append(donors, -1)[tree.query(gaps, distance_upper_bound=reach + 1e-6)[1]]


def _near(keys: np.ndarray, gaps: np.ndarray, width: int, side: int) -> np.ndarray:
    """The positions of the keys in or beside a block of `side` cells that holds one of the (rows, columns) `gaps`."""
    stride = width // side + 3  # with a spare block at each end of a row
    blocks = np.unique(gaps // side @ [stride, 1] + 1)
    row, col = np.divmod(np.unique(np.add.outer(blocks, np.add.outer([-stride, 0, stride], [-1, 0, 1]))), stride)
    lines = np.add.outer(np.arange(side), row * side) * width
    starts, stops = (np.sort(lines + np.clip(edge * side, 0, width), axis=None) for edge in (col - 1, col))
    return ranges(np.searchsorted(keys, starts), np.searchsorted(keys, stops))[1]


def fill_numbers(values: np.ndarray, keys: np.ndarray, width: int) -> None:
    """Give each NaN the value of the nearest known cell, if that is near, and else the median."""
    known = ~np.isnan(values)
    donor = nearest_known(keys, known, width, NEAR)
    values[~known] = np.where(donor >= 0, values[donor], np.median(values[known]))


def fill_codes(codes: np.ndarray, keys: np.ndarray, width: int) -> None:
    """Give each -1 the code of the nearest cell that has one."""
    known = codes >= 0
    for reach in (16, 256, np.inf):  # most gaps are at an edge, where a small search is enough
        left = np.flatnonzero(known | (codes < 0))
        donor = nearest_known(keys[left], known[left], width, reach)
        codes[left[~known[left]]] = np.where(donor >= 0, codes[left[donor]], -1)
        if (donor >= 0).all():
            return
