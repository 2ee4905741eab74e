"""What the rasters of `by` and `weight` hold under the people of some zones, by exact area.

Every quantity is a mean over a settled cell, or over the unsettled land that one zone has in one square. It multiplies
the zone's weight on that cell or square.
"""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from peoplegrid.core.findings import Findings
from peoplegrid.core.threads import in_threads
from peoplegrid.geo.coverage import Runs
from peoplegrid.geo.squares import square_keys
from peoplegrid.geo.windows import Window, by_row, ranges
from peoplegrid.population.classes import AREA, Crossing
from peoplegrid.predict.store import Store
from peoplegrid.query.cell_values import MOST_CLASSES, NO_DATA, Classes, Weights
from peoplegrid.query.inputs import open_rasters
from peoplegrid.query.options import Counting

log = logging.getLogger(__name__)
BAND_CELLS = 4_000_000  # read at a time
Entries = tuple[np.ndarray, np.ndarray]  # keys, and their (quantities, keys) values


def read_crossing(store: Store, runs: Runs, counting: Counting, threads: int) -> Crossing:
    """Read the rasters under the runs of all zones."""
    findings, grid = Findings(), store.grid
    classes = weights = None
    if counting.by is not None:
        classes = Classes(open_rasters("by", counting.by), grid, counting.breaks, findings)
    if counting.weight is not None:
        weights = Weights(open_rasters("weight", counting.weight), grid, findings)
    reader, runs, height = _Reader(store, classes, weights), by_row(runs), 512
    while height > 32 and height * grid.width > BAND_CELLS:
        height //= 2
    edges = np.unique(np.searchsorted(runs.row, np.arange(0, grid.height + height, height)))
    in_bands = (runs.take(slice(first, last)) for first, last in itertools.pairwise(edges))
    found = [entry for band in in_threads(reader.read, in_bands, threads) for entry in band]
    for warning in findings.warnings:
        log.warning("%s", warning)

    codes = sorted({code for code, _ in found} | set(range(len(counting.breaks) + 1) if counting.breaks else ()))
    if len(codes) > MOST_CLASSES:
        assert classes is not None
        raise classes.too_many()
    codes = codes or [NO_DATA]
    if classes and [code for code, _ in found].count(NO_DATA) == len(found) > 0:
        log.warning("%s has no data under any zone's people. Check its CRS and its extent.", classes.name)
    labels = [classes.label(code) if classes else "" for code in codes]
    pairs, table = _table(store, [(codes.index(code), entries) for code, entries in found], len(codes), bool(weights))
    return Crossing(labels, bool(weights), store.n_settled, len(store.cells.row), pairs, table)


def _table(
    store: Store, found: list[tuple[int, Entries]], n_classes: int, is_weighted: bool
) -> tuple[np.ndarray, sparse.csr_array]:
    """`Crossing.pairs` and `Crossing.table`. Entries of one pair are sums over parts of its land."""
    n_quantities, n_settled = 4 if is_weighted else 1, store.n_settled
    keys = [keys for _, (keys, _) in found]
    pairs = np.unique(np.concatenate([np.empty(0, np.int64), *(own[own >= n_settled] for own in keys)]))
    rows, columns, values = [np.empty(0, np.int32)], [np.empty(0, np.int32)], [np.empty(0, np.float32)]
    land = np.zeros(len(pairs))
    for number, (key, quantities) in found:
        is_pair, row = key >= n_settled, key.astype(np.int32)
        position = np.searchsorted(pairs, key[is_pair])
        row[is_pair] = n_settled + position
        np.add.at(land, position, quantities[AREA, is_pair])
        for quantity, value in enumerate(quantities):
            kept = value != 0
            rows.append(row[kept])
            values.append(value[kept].astype(np.float32))
            columns.append(np.full(len(rows[-1]), number * n_quantities + quantity, np.int32))
    shape = (n_settled + len(pairs) + 1, n_classes * n_quantities)
    table = sparse.csr_array((np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))), shape)
    table.data[table.indptr[n_settled] :] /= np.repeat(land, np.diff(table.indptr[n_settled:-1]))
    return pairs, table


@dataclass(frozen=True)
class _Reader:
    store: Store
    classes: Classes | None
    weights: Weights | None

    def read(self, runs: Runs) -> list[tuple[float, Entries]]:
        """For the runs of one band of rows, each class's code and entries. A key is a settled cell or a pair."""
        store = self.store
        top, left = int(runs.row[0]), int(runs.start.min())
        window = Window(top, left, int(runs.row[-1]) + 1 - top, int(runs.stop.max()) - left)
        cell, index = self._settled_under(runs, window)
        if store.unsettled is None:
            return [(code, (cell[at], values)) for code, at, values in self._quantities(window, index)]

        is_wanted = _mask(runs, window) & _mask(store.unsettled.mapped, window)
        is_wanted[index] = True
        wanted = np.flatnonzero(is_wanted)
        cell_at = np.full(len(wanted), -1)
        cell_at[np.searchsorted(wanted, index)] = cell
        pair, share, start, stop = self._stretches(runs, window)
        pairs, pair = np.unique(pair, return_inverse=True)
        found = []
        for code, at, values in self._quantities(window, wanted):
            is_settled = cell_at[at] >= 0
            # The sum over a stretch of land is the difference of two running sums.
            land = wanted[at[~is_settled]]
            before = np.zeros((len(values), len(land) + 1))
            np.cumsum(values[:, ~is_settled], axis=1, out=before[:, 1:])
            in_stretch = (before[:, np.searchsorted(land, stop)] - before[:, np.searchsorted(land, start)]) * share
            sums = np.array([np.bincount(pair, quantity, len(pairs)) for quantity in in_stretch])
            keys = np.concatenate([cell_at[at[is_settled]], pairs[sums[AREA] > 0]])
            if len(keys):
                found.append((code, (keys, np.hstack([values[:, is_settled], sums[:, sums[AREA] > 0]]))))
        return found

    def _settled_under(self, runs: Runs, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The settled cells that any run covers, and their sorted positions in the flattened window."""
        store, width = self.store, self.store.grid.width
        first = store.index.row_first[window.row : window.row + window.height + 1]
        cell = store.index.by_row[first[0] : first[-1]].astype(np.int64)
        row, col = np.repeat(np.arange(window.height), np.diff(first)), store.cells.col[cell]
        line = (runs.row - np.int64(window.row)) * width
        start, stop = (np.searchsorted(row * width + col, line + edge) for edge in (runs.start, runs.stop))
        is_covered = _in_any(start, stop, len(cell))
        return cell[is_covered], (row * window.width + col - window.col)[is_covered]

    def _stretches(self, runs: Runs, window: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The runs, cut at the sides of the squares: each piece's pair, share, and start and stop in the window."""
        store = self.store
        assert store.squares is not None and store.unsettled is not None
        side, squares = store.unsettled.side, store.squares
        run, column = ranges(runs.start // side, (runs.stop - 1) // side + 1)
        key = square_keys(runs.row[run], column * side, side)
        position = np.searchsorted(squares.key, key).clip(max=len(squares.key) - 1)
        is_square = squares.key[position] == key
        run, column, position = run[is_square], column[is_square], position[is_square]
        pair = runs.owner[run] * np.int64(len(store.cells.row)) + store.n_settled + squares.by_key[position]
        line = (runs.row[run] - np.int64(window.row)) * window.width - window.col
        start, stop = np.maximum(runs.start[run], column * side), np.minimum(runs.stop[run], (column + 1) * side)
        return pair, runs.share[run], line + start, line + stop

    def _quantities(self, window: Window, index: np.ndarray) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
        """Each class's code, the positions in `index` of the cells that it has a share of, and their quantities."""
        if not len(index):
            return
        factors = np.ones((1, len(index)))
        if self.weights:
            weight, known = self.weights.read(window, index)
            factors = np.array([factors[0], weight * known, weight**2 * known, 1 - known])
        everyone = [(0.0, np.arange(len(index)), np.ones(len(index)))]
        for code, at, share in self.classes.read(window, index) if self.classes else everyone:
            yield code, at, factors[:, at] * share


def _in_any(start: np.ndarray, stop: np.ndarray, size: int) -> np.ndarray:
    """Which positions lie in at least one range."""
    change = np.zeros(size + 1, np.int32)
    np.add.at(change, start, np.int32(1))
    np.subtract.at(change, stop, np.int32(1))
    return np.cumsum(change[:-1], dtype=np.int32) > 0


def _mask(runs: Runs, window: Window) -> np.ndarray:
    """Which cells of the flattened window lie in runs that are sorted by row."""
    first, last = np.searchsorted(runs.row, [window.row, window.row + window.height])
    line = (runs.row[first:last] - np.int64(window.row)) * window.width
    start, stop = (line + np.clip(edge[first:last] - window.col, 0, window.width) for edge in (runs.start, runs.stop))
    return _in_any(start, stop, window.height * window.width)
