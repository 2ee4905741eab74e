"""Counts, areas and attributes of features, cell by cell.

A feature belongs to the cell of its centroid. A polygon that is wider or taller than a cell is counted there too, but
its area and its attribute are shared among the cells that it covers. A repeated feature counts once.
"""

from dataclasses import dataclass, replace
from functools import partial

import geopandas as gpd
import numpy as np
import shapely

from peoplegrid.core.errors import InputError
from peoplegrid.core.files import Arrays
from peoplegrid.geo.coverage import Runs, cover
from peoplegrid.geo.crs import cell_metres, project_to_grid, unit_area
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import Field, Window, by_row, keys_at, padded, ranges, sample, within
from peoplegrid.io.batches import Batches
from peoplegrid.io.columns import numbers
from peoplegrid.io.fills import ATTRIBUTE_FILLS, ENORMOUS, Tally, is_nodata
from peoplegrid.io.origins import origin
from peoplegrid.io.placing import misplaced
from peoplegrid.io.vectors import to_grid
from peoplegrid.prepare.layers.inside import Inside, Points, inside_features
from peoplegrid.prepare.layers.repeats import Repeats

COUNT, WHOLE_AREA, AREA, TOTAL, VALUE, WEIGHT = range(6)
# The sum that a measure takes, and the one that divides it.
MEASURES = {
    "count": (COUNT, None),
    "area": (AREA, None),
    "mean_area": (WHOLE_AREA, COUNT),
    "sum": (TOTAL, None),
    "mean": (VALUE, WEIGHT),
}


@dataclass(frozen=True)
class Bins(Arrays):
    key: np.ndarray  # int64
    sums: np.ndarray  # float32 (cells, 6)

    def merged(self) -> "Bins":
        """One row for each cell, sorted."""
        key, cell = np.unique(self.key, return_inverse=True)
        sums = np.empty((len(key), self.sums.shape[1]), np.float32)
        for column in range(sums.shape[1]):
            sums[:, column] = np.bincount(cell, self.sums[:, column], len(key))
        return Bins(key, sums)


@dataclass(frozen=True)
class Measured:
    """The features of one batch that reach the grid."""

    file: str
    row: np.ndarray  # of the centroid, with a fraction
    col: np.ndarray
    area: np.ndarray  # m²
    value: np.ndarray  # NaN where unknown
    bins: Bins  # a row for each feature; the key is -1 where the centroid is off the grid
    runs: Runs  # of large polygons, owned by the features
    per_cell: np.ndarray  # (runs, 6): what a run adds to each of its cells
    tally: Tally  # of the stored values
    elsewhere: gpd.GeoDataFrame  # a few features, if none is on the grid


class Footprints:
    """Reads the features for all measures at once. Memory follows the cells that hold any, and a key for each."""

    def __init__(self, batches: Batches, grid: Grid, reach: int, nodata: float | None, cut_cells: np.ndarray) -> None:
        """The places of single features are kept in the cells with the sorted keys `cut_cells`."""
        self.unpadded, self.cut_cells = grid, cut_cells
        self.batches, self.reach, self.grid, self.nodata = batches, reach, padded(grid, reach), nodata
        self.attribute = batches.columns[0] if batches.columns else None
        # Only the whole layer shows whether a value such as -1 is a fill. It usually is, and one reading is enough.
        self.fills = ATTRIBUTE_FILLS if nodata is None else np.empty(0)
        tally = self._read()
        if nodata is None:
            self.fills = tally.fills
            if len(tally.measurements):
                self._read()
        if self.n_repeated:
            batches.findings.warn(f"{batches.name}: {self.n_repeated:,} features repeat others, and are counted once.")
        if self.n_unknown:
            batches.findings.warn(
                f"{batches.name}: {self.n_unknown:,} features have no `{self.attribute}` and add nothing."
            )

    def _read(self) -> Tally:
        self.n_unknown, self.n_repeated, self.lowest, self.has_area = 0, 0, np.inf, False
        bins, runs, per_cell, tally, elsewhere, repeats = [], [], [], Tally.of(np.empty(0)), None, Repeats()
        self.in_cut_cells: list[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]] = []
        width, height = cell_metres(self.grid, np.array([self.grid.height / 2]))
        for part in self.batches.map(self._measure):
            is_new = ~repeats.find(part.file, part.row * height, part.col * width, part.area, part.value)
            bins.append(part.bins.take(is_new & (part.bins.key >= 0)).merged())
            row, col = part.row - self.reach, part.col - self.reach
            key = keys_at(self.unpadded, row, col)
            kept = is_new & np.isin(key, self.cut_cells)
            self.in_cut_cells.append((key[kept], row[kept], col[kept], part.bins.sums[kept]))
            if sum(len(other.key) for other in bins[1:]) > max(len(bins[0].key) // 2, 10**6):
                bins = [Bins.concatenate(bins).merged()]
            runs.append(part.runs.take(is_new[part.runs.owner]))
            per_cell.append(part.per_cell[is_new[part.runs.owner]])
            self.n_repeated += int(np.count_nonzero(~is_new))
            self.n_unknown += int(np.count_nonzero(np.isnan(part.value[is_new])))
            self.lowest = np.fmin.reduce(part.value, initial=self.lowest)
            self.has_area |= bool(part.area.any())
            tally += part.tally
            elsewhere = part.elsewhere if len(part.elsewhere) else elsewhere
        self.bins, joined = Bins.concatenate(bins).merged(), Runs.concatenate(runs)
        self.per_cell = np.concatenate(per_cell)
        self.runs = by_row(replace(joined, owner=np.arange(len(joined.row))))
        if not len(self.bins.key) and not len(self.runs.row):
            if not self.batches.is_partial:
                raise misplaced(elsewhere, self.grid)
            self.has_area = True  # the features that were left unread may have one
        return tally

    def _measure(self, features: gpd.GeoDataFrame) -> Measured:
        grid, shapes = self.grid, features.geometry.to_numpy()
        stored = numbers(features, self.attribute) if self.attribute else np.zeros(len(shapes))
        known = (np.abs(stored) <= ENORMOUS) & ~np.isin(stored, self.fills)
        if self.attribute and self.nodata is not None:
            known &= ~is_nodata(stored, self.nodata)
        value = np.where(known, stored, 0)
        centres = shapely.centroid(shapes)
        if (collapsed := shapely.is_empty(centres)).any():
            centres[collapsed] = None
        x, y, area = shapely.get_x(centres), shapely.get_y(centres), shapely.area(shapes)
        row, col = grid.position(*project_to_grid(x, y, features.crs, grid))
        large = np.zeros(len(shapes), bool)
        if area.any():
            area *= np.nan_to_num(unit_area(x, y, features.crs))
            west, south, east, north = shapely.bounds(shapes).T
            corners = [
                grid.position(*project_to_grid(*at, features.crs, grid)) for at in ((west, south), (east, north))
            ]
            large = (area > 0) & ~(np.abs(np.subtract(corners[0], corners[1])).max(axis=0) <= 1)
        small = ~large
        sums = np.column_stack([np.ones(len(shapes)), area, area * small, value * small, value * small, known & small])
        key = keys_at(grid, row, col)
        spread = to_grid(features[large], grid).geometry.to_numpy()
        runs, cells = cover(grid, spread), shapely.area(spread) / (grid.cell_width * grid.cell_height)
        zero = np.zeros(len(spread))
        density = np.column_stack([zero, zero, area[large] / cells, value[large] / cells, value[large], known[large]])
        per_cell = (density[runs.owner] * runs.share[:, None]).astype(np.float32)
        owner, reaches = np.flatnonzero(large)[runs.owner], key >= 0
        reaches[owner] = True
        return Measured(
            file=origin(features).name,
            row=np.nan_to_num(row[reaches], posinf=0, neginf=0),
            col=np.nan_to_num(col[reaches], posinf=0, neginf=0),
            area=area[reaches],
            value=np.where(known, value, np.nan)[reaches],
            bins=Bins(key, sums).take(reaches),
            runs=replace(runs, owner=(np.cumsum(reaches) - 1)[owner]),
            per_cell=per_cell,
            tally=Tally.of(stored),
            elsewhere=features.iloc[: 0 if (key >= 0).any() else 100].copy(),
        )

    def _sum(self, column: int, window: Window) -> np.ndarray:
        window, width = window._replace(row=window.row + self.reach, col=window.col + self.reach), self.grid.width
        first = np.arange(window.row, window.row + window.height) * width + window.col
        row, cell = ranges(*np.searchsorted(self.bins.key, [first, first + window.width]))
        found = np.zeros(window.height * window.width, np.float32)
        found[row * window.width + self.bins.key[cell] - first[row]] = self.bins.sums[cell, column]
        run, position = within(self.runs, window)
        np.add.at(found, position, self.per_cell[self.runs.owner[run], column])
        return found

    def inside(self, measure: str) -> Inside:
        key, row, col, sums = (np.concatenate(parts) for parts in zip(*self.in_cut_cells, strict=True))
        points = Points(key, *self.unpadded.centre(row - 0.5, col - 0.5), sums[:, MEASURES[measure][0]].astype(float))
        return inside_features(points.take(np.argsort(key)), partial(sample, self.field(measure, True), self.unpadded))

    def field(self, measure: str, missing_is_zero: bool) -> Field:
        """A cell without features has a count, area and sum of zero, and no mean."""
        if "area" in measure and not self.has_area:
            raise InputError(
                f"{self.batches.name} has no polygons, so no `{measure}`. Use `attribute` for an area column."
            )
        total, divisor = MEASURES[measure]

        def values(window: Window, index: np.ndarray | slice) -> np.ndarray:
            found = self._sum(total, window)[index]
            if divisor is None:
                return found
            weight = self._sum(divisor, window)[index]
            return np.divide(found, weight, out=np.full_like(found, 0 if missing_is_zero else np.nan), where=weight > 0)

        return values
