"""Sharing out the pixels of another lattice among the cells of a window, by the exact area of each overlap."""

import math

import numba
import numpy as np

from peoplegrid.geo.coverage import NEGLIGIBLE
from peoplegrid.geo.windows import Window

MOST_CLASSES = 12  # that one cell keeps apart; further ones displace its rarest


class Sums:
    """Running sums for the wanted cells of a window. Areas are in cells. `depth` is the shape of a pixel's values."""

    def __init__(self, window: Window, index: np.ndarray | slice, method: str, depth: tuple[int, ...] = ()) -> None:
        n = window.height * window.width if isinstance(index, slice) else len(index)
        self.method, self.depth = method, depth
        self.slot = np.full(window[2:], -1, np.int32)
        self.slot.ravel()[index] = np.arange(n)
        self.open, self.closed = np.zeros((2, n, math.prod(depth) + 1))  # each band's total, and the known area
        self.classes = np.zeros((n, MOST_CLASSES if method == "mode" else 0, 2))  # value and area

    def wants(self, y: np.ndarray, x: np.ndarray) -> bool:
        """Whether a wanted cell lies among these positions."""
        finite = np.isfinite(y + x)
        if not finite.any():
            return False
        rows, cols = (slice(max(int(v.min()), 0), max(int(v.max()) + 1, 0)) for v in (y[finite], x[finite]))
        return bool((self.slot[rows, cols] >= 0).any())

    def add(self, values: np.ndarray, y: np.ndarray, x: np.ndarray, step: int) -> None:
        """Add pixels, given the position in the window of every `step`-th of their corners."""
        pixels = np.ascontiguousarray(np.atleast_3d(values), float)
        _spread(pixels, y, x, step, self.slot, self.method == "sum", self.open, self.classes)

    def close_lattice(self) -> None:
        """Tiles of a later lattice fill only the part of a cell that earlier ones left."""
        room = np.maximum(1 - self.closed[:, -1], 0)
        overfull = self.open[:, -1] > room + 1e-3
        self.open[overfull] *= (room[overfull] / self.open[overfull, -1])[:, None]
        self.closed += self.open
        self.open[:] = 0

    def result(self) -> np.ndarray:
        total, area = self.closed[:, :-1], self.closed[:, -1:]
        if self.method == "mode":
            values, areas = self.classes[..., 0], self.classes[..., 1]
            total = np.where(areas >= areas.max(axis=1, keepdims=True) - 1e-6, values, np.inf)
            total = total.min(axis=1, keepdims=True)
        elif self.method == "mean":
            total = total / np.maximum(area, NEGLIGIBLE)
        return np.where(area > 0, total, np.nan).reshape(len(area), *self.depth)


@numba.njit(cache=True, nogil=True)
def _spread(
    values: np.ndarray,
    node_y: np.ndarray,
    node_x: np.ndarray,
    step: int,
    slot: np.ndarray,
    conserve: bool,
    sums: np.ndarray,
    classes: np.ndarray,
) -> None:
    (height, width), n_bands = slot.shape, values.shape[2]
    y, x = np.empty((2, values.shape[1] + 1)), np.empty((2, values.shape[1] + 1))  # corners above and below a row
    _interpolate(node_y, 0, step, y[1])
    _interpolate(node_x, 0, step, x[1])
    for i in range(values.shape[0]):
        y[0], x[0] = y[1], x[1]
        _interpolate(node_y, i + 1, step, y[1])
        _interpolate(node_x, i + 1, step, x[1])
        for j in range(values.shape[1]):
            value = values[i, j, 0]
            for band in range(1, n_bands):
                value += values[i, j, band]  # so that it is unknown if any band is
            ys, xs = (y[0, j], y[0, j + 1], y[1, j + 1], y[1, j]), (x[0, j], x[0, j + 1], x[1, j + 1], x[1, j])
            whole = ((xs[2] - xs[0]) * (ys[3] - ys[1]) - (xs[3] - xs[1]) * (ys[2] - ys[0])) / 2  # signed
            if not np.isfinite(value + whole):
                continue
            top, bottom, west, east = np.floor(min(ys)), np.floor(max(ys)), np.floor(min(xs)), np.floor(max(xs))
            for row in range(int(max(top, 0)), int(min(bottom + 1, height))):
                for col in range(int(max(west, 0)), int(min(east + 1, width))):
                    cell = slot[row, col]
                    if cell < 0:
                        continue
                    area = whole
                    if top != bottom or west != east:
                        area = 0.0
                        for k in range(4):
                            area += _west_of(xs[k - 1] - col, ys[k - 1] - row, xs[k] - col, ys[k] - row)
                    area = abs(area)
                    if area > 1e-7 * min(abs(whole), 1.0):  # less is the rounding error of a shared edge
                        part = area / abs(whole) if conserve else area
                        for band in range(n_bands):
                            sums[cell, band] += values[i, j, band] * part
                        sums[cell, n_bands] += area
                        if classes.shape[1]:
                            _tally(classes[cell], value, area)


@numba.njit(cache=True, nogil=True)
def _interpolate(nodes: np.ndarray, row: int, step: int, out: np.ndarray) -> None:
    i, down = row // step, row % step / step
    for j in range((len(out) - 1) // step + 1):
        left = nodes[i, j] + down * (nodes[i + 1, j] - nodes[i, j])
        slope = (nodes[i, j + 1] + down * (nodes[i + 1, j + 1] - nodes[i, j + 1]) - left) / step
        for k in range(min(step, len(out) - j * step)):
            out[j * step + k] = left + k * slope


@numba.njit(cache=True, nogil=True, inline="always")
def _west_of(x0: float, y0: float, x1: float, y1: float) -> float:
    """The area of the unit square west of an edge, signed by the edge's direction. A ring's sum is its overlap."""
    start, end = min(max(y0, 0.0), 1.0), min(max(y1, 0.0), 1.0)
    if start == end:
        return 0.0
    slope = (x1 - x0) / (y1 - y0)
    a, b = x0 + (start - y0) * slope, x0 + (end - y0) * slope
    west, east = min(a, b), max(a, b)
    left, right = min(max(west, 0.0), 1.0), min(max(east, 0.0), 1.0)
    if left == right:
        return (end - start) * left
    return (end - start) * ((right - left) * (right + left) / 2 + max(east - 1, 0.0)) / (east - west)


@numba.njit(cache=True, nogil=True)
def _tally(classes: np.ndarray, value: float, area: float) -> None:
    rarest = 0
    for k in range(len(classes)):
        if classes[k, 0] == value:
            classes[k, 1] += area
            return
        if classes[k, 1] < classes[rarest, 1]:
            rarest = k
    if area > classes[rarest, 1]:
        classes[rarest, 0], classes[rarest, 1] = value, area
