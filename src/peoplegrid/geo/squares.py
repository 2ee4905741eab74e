"""Unsettled land, measured in the squares of a coarse lattice.

A square has `side` × `side` cells, and the lattice starts at the grid's north-west corner. Its key is its row in the
lattice times `KEY_ROW`, plus its column.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numba
import numpy as np
from numba import uint64

from peoplegrid.geo.coverage import Runs
from peoplegrid.geo.windows import covered, ranges

KEY_ROW = 1 << 32
ROUNDING = 1e-9  # a smaller share of a cell is rounding error


def square_keys(row: np.ndarray, col: np.ndarray, side: int) -> np.ndarray:
    return np.asarray(row // side * np.int64(KEY_ROW) + col // side)


def touched_squares(runs: Runs, side: int) -> np.ndarray:
    """The sorted keys of the squares that hold any cell of the runs."""
    spans = replace(runs, row=runs.row // side, start=runs.start // side, stop=(runs.stop - 1) // side + 1)
    spans = covered(replace(spans, share=np.ones(len(spans.row))), KEY_ROW - 1, 1)
    line = spans.row * np.int64(KEY_ROW)
    return ranges(line + spans.start, line + spans.stop)[1]


@dataclass(frozen=True)
class UnsettledLand:
    """The mapped cells that are not settled, in some of the lattice's squares."""

    side: int
    keys: np.ndarray  # int64, sorted: the squares
    mapped: Runs  # in order of row and column
    settled_first: np.ndarray  # int64 (grid rows + 1,): where each row starts in `settled_col`
    settled_col: np.ndarray  # int32: the settled cells' columns, in order of row and column

    def under(self, runs: Runs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each owner of `runs` and square that share unsettled land: the owner, the square, and the area in cells.

        They are sorted by owner and square. A square is given as its position in `keys`.
        """
        return _under(
            owner=runs.owner,
            row=runs.row,
            start=runs.start,
            stop=runs.stop,
            share=runs.share,
            side=self.side,
            keys=self.keys,
            mapped_first=self._mapped_first,
            mapped_start=self.mapped.start,
            mapped_stop=self.mapped.stop,
            settled_first=self.settled_first,
            settled_col=self.settled_col,
        )

    def stretches(self) -> Runs:
        """All of the land, in order of row and column. A stretch's owner is the position of its square in `keys`."""
        mapped = self.mapped
        found = _stretches(
            mapped.row, mapped.start, mapped.stop, self.side, self.keys, self.settled_first, self.settled_col
        )
        square, row, start, stop = found
        return Runs(square, row, start, stop, np.broadcast_to(1.0, len(row)))

    @cached_property
    def _mapped_first(self) -> np.ndarray:
        return np.searchsorted(self.mapped.row, np.arange(len(self.settled_first), dtype=np.int32))


@numba.njit(cache=True, nogil=True)
def _stretches(
    row: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    side: int,
    keys: np.ndarray,
    settled_first: np.ndarray,
    settled_col: np.ndarray,
) -> np.ndarray:
    """Cut the mapped runs at the sides of squares and around settled cells: (square, row, start, stop) × stretches."""
    most = len(settled_col) + np.minimum((stop - start) // side + 2, len(keys)).sum()
    found, n = np.empty((4, most), np.int32), 0
    for run in range(len(row)):
        r = row[run]
        line, cols = np.int64(r // side) * KEY_ROW, settled_col[settled_first[r] : settled_first[r + 1]]
        cell = np.searchsorted(cols, start[run])
        low, high = line + start[run] // side, line + (stop[run] - 1) // side
        for square in range(np.searchsorted(keys, low), np.searchsorted(keys, high, "right")):
            left = (keys[square] - line) * side
            first, last = max(start[run], left), min(stop[run], left + side)
            while first < last:
                while cell < len(cols) and cols[cell] < first:
                    cell += 1
                end = min(last, cols[cell]) if cell < len(cols) else last
                if end > first:
                    found[0, n], found[1, n], found[2, n], found[3, n] = square, r, first, end
                    n += 1
                first = end + 1
    return found[:, :n]


@numba.njit(cache=True, nogil=True)
def _under(
    owner: np.ndarray,
    row: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    share: np.ndarray,
    side: int,
    keys: np.ndarray,
    mapped_first: np.ndarray,
    mapped_start: np.ndarray,
    mapped_stop: np.ndarray,
    settled_first: np.ndarray,
    settled_col: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    area, touched, n_touched = np.zeros(len(keys)), np.empty(len(keys), np.int64), 0
    most = min(((stop - start) // side + 2).sum(), len(keys) * (owner[-1] + 1 if len(owner) else 0))
    owners, squares, areas, n = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most), 0
    for run in range(len(row)):
        r, weight = row[run], share[run]
        line, stops = np.int64(r // side) * KEY_ROW, mapped_stop[mapped_first[r] : mapped_first[r + 1]]
        cols = settled_col[settled_first[r] : settled_first[r + 1]]
        for land in range(mapped_first[r] + np.searchsorted(stops, start[run], "right"), mapped_first[r + 1]):
            low, high = max(start[run], mapped_start[land]), min(stop[run], mapped_stop[land])
            if low >= high or weight <= ROUNDING:
                break
            # Unsigned indices spare the inner loop its checks for negative ones.
            square, last_key = uint64(np.searchsorted(keys, line + low // side)), line + (high - 1) // side
            cell = uint64(np.searchsorted(cols, low))
            while square < uint64(len(keys)) and keys[square] <= last_key:
                left = (keys[square] - line) * side
                first, last = max(low, left), min(high, left + side)
                unsettled = last - first
                while cell < uint64(len(cols)) and cols[cell] < last:
                    unsettled -= cols[cell] >= first
                    cell += uint64(1)
                if unsettled > 0:
                    if area[square] == 0:
                        touched[n_touched], n_touched = square, n_touched + 1
                    area[square] += weight * unsettled
                square += uint64(1)
        if n_touched and (run + 1 == len(row) or owner[run + 1] != owner[run]):
            for position in _in_order(touched[:n_touched], area):
                owners[n], squares[n], areas[n] = owner[run], position, area[position]
                area[position], n = 0, n + 1
            n_touched = 0
    return owners[:n].copy(), squares[:n].copy(), areas[:n].copy()


@numba.njit(cache=True, nogil=True)
def _in_order(touched: np.ndarray, area: np.ndarray) -> np.ndarray:
    """The squares that have an area, sorted. Where they lie close together, a scan is faster than sorting."""
    low, high = touched.min(), touched.max() + 1
    return low + np.flatnonzero(area[low:high]) if high - low < 16 * len(touched) else np.sort(touched)
