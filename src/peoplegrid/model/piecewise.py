"""Piecewise linear functions of many cells, compiled. A fit evaluates them for every surveyed cell dozens of times.

`knots` is (regressors, knots), `scores` is (regressors, cells), and a table of effects is (types, regressors, knots).
"""

import numba
import numpy as np

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")


@numba.njit(inline="always", error_model="numpy")
def _between(knots: np.ndarray, j: int, x: float) -> tuple[int, float]:
    """The knot of row j that lies below x, and how far x is towards the next. Past the ends the line goes on."""
    below, count = 0, knots.shape[1] - 1
    while count > 1:  # a binary search whose steps do not depend on x, so that the processor need not guess
        half = count // 2
        below += half * (x > knots[j, below + half])
        count -= half
    width = knots[j, below + 1] - knots[j, below]
    return below, (x - knots[j, below]) / width if width > 0 else 0.0


@_compiled
def interpolate(raw: np.ndarray, points: np.ndarray, values: np.ndarray, scores: np.ndarray) -> None:
    """Fill row j of `scores` as `np.interp(raw[:, j], points[j], values[j])` would."""
    for cell in range(len(raw)):
        for j in range(raw.shape[1]):
            below, part = _between(points, j, min(max(raw[cell, j], points[j, 0]), points[j, -1]))
            scores[j, cell] = values[j, below] + part * (values[j, below + 1] - values[j, below])


@_compiled
def nearest(centres: np.ndarray, scores: np.ndarray, found: np.ndarray) -> None:
    """Fill column j of `found` with the one of `centres[j]` that is nearest to each score."""
    for j in range(len(scores)):
        for cell in range(scores.shape[1]):
            below, part = _between(centres, j, scores[j, cell])
            found[cell, j] = below + (part > 0.5)


@_compiled
def total_effect(knots: np.ndarray, table: np.ndarray, scores: np.ndarray, types: np.ndarray) -> np.ndarray:
    total = np.zeros(len(types))
    for j in range(len(knots)):
        for cell in range(len(types)):
            below, part = _between(knots, j, scores[j, cell])
            total[cell] += (1 - part) * table[types[cell], j, below] + part * table[types[cell], j, below + 1]
    return total


@_compiled
def knot_weights(
    knots: np.ndarray, scores: np.ndarray, weight: np.ndarray, owner: np.ndarray, n_owners: int
) -> np.ndarray:
    """What each owner's weighted cells take of the effect at each knot, (owners, regressors, knots)."""
    taken = np.zeros((n_owners, *knots.shape))
    for cell in range(len(owner)):
        for j in range(len(knots)):
            below, part = _between(knots, j, scores[j, cell])
            taken[owner[cell], j, below] += weight[cell] * (1 - part)
            taken[owner[cell], j, below + 1] += weight[cell] * part
    return taken
