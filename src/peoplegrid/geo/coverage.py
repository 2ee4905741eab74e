"""Exact share of each cell that a polygon covers, as runs along rows.

The cost follows the length of a polygon's outline, not its area: every edge leaves signed areas in the cells that it
crosses, and a sweep along each row fills the stretches between them.
"""

from dataclasses import dataclass

import numba
import numpy as np
import shapely

from peoplegrid.core.files import Arrays
from peoplegrid.geo.grid import Grid

NEGLIGIBLE = 1e-9  # of a cell; below this a share is rounding error


@dataclass(frozen=True)
class Runs(Arrays):
    """Stretches of cells, sorted by owner, row and start. Columns `start` to `stop - 1` are each covered by `share`."""

    owner: np.ndarray  # int32: index of the shape
    row: np.ndarray  # int32
    start: np.ndarray  # int32
    stop: np.ndarray  # int32
    share: np.ndarray  # float64


def cover(grid: Grid, shapes: np.ndarray) -> Runs:
    """Cover the grid with valid shapes in its CRS. Missing shapes, points and lines cover nothing."""
    parts, owner = np.asarray(shapes, dtype=object), np.arange(len(shapes))
    while (shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():
        parts, parent = shapely.get_parts(parts, return_index=True)
        owner = owner[parent]
    rings, part = shapely.get_rings(parts, return_index=True)
    is_shell = np.diff(part, prepend=-1) != 0
    sign = np.where(shapely.is_ccw(rings) == is_shell, 1.0, -1.0)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    y, x = grid.position(points[:, 0], points[:, 1])
    first = np.flatnonzero(np.diff(ring) == 0)  # the point at which each edge starts
    # The compiled functions are given their arrays, since NumPy's functions would take seconds to compile.
    across, down = np.abs(np.diff(x)[first]).clip(max=grid.width), np.abs(np.diff(y)[first]).clip(max=grid.height)
    room = int(np.nansum(across + 2 * down)) + 6 * len(first)  # an upper bound on the cells that the edges cross
    key, inside, beyond = np.empty(room, np.int64), np.empty(room), np.empty(room)
    n = _trace(x, y, first, sign[ring[first]], owner[part][ring[first]], grid.height, grid.width, key, inside, beyond)
    runs, shares = np.empty((4, 2 * n), np.int32), np.empty(2 * n)
    n_runs = _sweep(np.argsort(key[:n], kind="stable"), key, inside, beyond, grid.height, grid.width, runs, shares)
    return Runs(*(column[:n_runs].copy() for column in (*runs, shares)))


@numba.njit(cache=True, nogil=True)
def _trace(
    x: np.ndarray,
    y: np.ndarray,
    first: np.ndarray,
    signs: np.ndarray,
    owner: np.ndarray,
    height: int,
    width: int,
    key: np.ndarray,
    inside: np.ndarray,
    beyond: np.ndarray,
) -> int:
    """Record, for each cell that an edge crosses, the signed area east of the edge in it and in every later cell.

    Keys run through the cells of one owner after another. The result is the number of records.
    """
    n = 0
    for edge in range(len(first)):
        p = first[edge]
        x0, y0, x1, y1, sign = x[p], y[p], x[p + 1], y[p + 1], signs[edge]
        if y0 > y1:
            x0, y0, x1, y1, sign = x1, y1, x0, y0, -sign
        if y0 == y1 or y1 <= 0 or y0 >= height:
            continue
        slope = (x1 - x0) / (y1 - y0)
        for row in range(int(max(y0, 0.0)), int(np.ceil(min(y1, float(height))))):
            top, bottom = max(y0, float(row)), min(y1, row + 1.0)
            a, b = x0 + (top - y0) * slope, x0 + (bottom - y0) * slope
            west, east, rise, line = min(a, b), max(a, b), sign * (bottom - top), (owner[edge] * height + row) * width
            if west >= width:
                continue
            if west < 0:  # the stretch west of the grid covers the whole row
                part = rise if east <= 0 else rise * -west / (east - west)
                key[n], inside[n], beyond[n] = line, part, part
                n += 1
                if east <= 0:
                    continue
            for col in range(int(max(west, 0.0)), int(min(east, width - 1.0)) + 1):
                left, right = max(west, float(col)), min(east, col + 1.0)
                part = rise if east == west else rise * (right - left) / (east - west)
                key[n], inside[n], beyond[n] = line + col, part * (col + 1 - (left + right) / 2), part
                n += 1
    return n


@numba.njit(cache=True, nogil=True)
def _sweep(
    order: np.ndarray,
    key: np.ndarray,
    inside: np.ndarray,
    beyond: np.ndarray,
    height: int,
    width: int,
    runs: np.ndarray,
    shares: np.ndarray,
) -> int:
    """Fill the owner, row, start and stop of the runs, and their shares, from the records. Returns their number."""
    carried, i, n, n_runs = 0.0, 0, len(order), 0
    while i < n:
        cell, own = key[order[i]], carried
        while i < n and key[order[i]] == cell:
            own += inside[order[i]]
            carried += beyond[order[i]]
            i += 1
        line, col = divmod(cell, width)
        owner, row = divmod(line, height)
        following = width if i == n else col + key[order[i]] - cell
        for start, stop, share in ((col, col + 1, own), (col + 1, width if following > width else following, carried)):
            if stop > start and share > NEGLIGIBLE:
                runs[0, n_runs], runs[1, n_runs], runs[2, n_runs], runs[3, n_runs] = owner, row, start, stop
                shares[n_runs] = 1.0 if share > 1 - NEGLIGIBLE else share
                n_runs += 1
        if following >= width:  # the row ends
            carried = 0.0
    return n_runs
