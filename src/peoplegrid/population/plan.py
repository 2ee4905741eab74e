"""A plan: all that is needed to make any draw of any cell. docs/reference/store.md describes each part.

Where people live off the settlement map, squares of unsettled land follow the settled cells, in blocks of their own.
A square is generated and added up like a cell, and a zone's weight on it is the zone's share of its unsettled land.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numba
import numpy as np
from numba.extending import register_jitable

from peoplegrid.age_sex.bands import Shares
from peoplegrid.age_sex.groups import Slices
from peoplegrid.core.counted import PEOPLE
from peoplegrid.core.files import Arrays
from peoplegrid.draws.generator import Selection, draw_sums
from peoplegrid.draws.recipe import IS_OFF_MAP, Features, Recipe
from peoplegrid.forecast.drift import Scales
from peoplegrid.forecast.inputs import Forecast, Rates
from peoplegrid.forecast.outlook import Outlook
from peoplegrid.geo.coast import Coast
from peoplegrid.geo.coverage import Runs, cover
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.packed import Packed
from peoplegrid.geo.squares import UnsettledLand
from peoplegrid.geo.windows import ranges
from peoplegrid.households.rates import Households


@dataclass(frozen=True)
class Index(Arrays):
    """Cells are stored along a Z-order curve, cut into blocks. See `block_units`."""

    block_first: np.ndarray  # int64 (blocks + 1,): the first cell of each block
    by_row: np.ndarray  # uint32 (settled cells,): those cells in order of row and column
    row_first: np.ndarray  # int64 (grid rows + 1,): where each row starts in `by_row`


@dataclass(frozen=True)
class Squares(Arrays):
    """The squares of unsettled land, which are numbered from 0 in the order of the store."""

    key: np.ndarray  # int64, sorted: their places in the lattice
    by_key: np.ndarray  # uint32: the square that has each key
    area: np.ndarray  # int32: each square's unsettled cells, over which its people are spread evenly


@dataclass(frozen=True)
class CountedAreas(Packed):
    """The areas of known totals. Everything outside them is one more area, the last, whose factor is 1 or 0."""

    count: np.ndarray  # (areas,): as the user gave it
    date: np.ndarray  # (areas,): of the count; NaN in a run with no projection
    total: np.ndarray  # float64 (areas, draws), or (areas, 1) if all are exact: the people at the map's date
    factor: np.ndarray  # float32 (areas + 1, draws); 0 where the generator leaves the area empty
    capacity: np.ndarray  # float64 (areas,): see `known.capacity`


@dataclass(frozen=True)
class Membership(Arrays):
    """The areas of each cell: entries `first[cell]` to `first[cell + 1] - 1`. Rasters need it, and queries do not."""

    first: np.ndarray  # int64 (cells + 1,)
    area: np.ndarray  # int32
    share: np.ndarray  # float64, of the cell
    drawn: np.ndarray  # bool (cells,): its interval must come from draws

    def mixes(self, start: int, stop: int) -> np.ndarray:
        """For a range of cells, numbers that are equal where the cells lie wholly in the same area."""
        entry = self.first[start : stop + 1]
        is_shared = (np.diff(entry) > 1) | (self.share[entry[:-1]] != 1)
        return np.where(is_shared, -1 - np.arange(stop - start), self.area[entry[:-1]])


def block_units(n_groups: int, shares: Shares | None, *, by_group: bool) -> np.ndarray | None:
    """For each group of cells, a code that is the same where people divide and grow alike.

    No block crosses such a unit. Households and forecasts differ `by_group`, and so do shares that are tilted.
    """
    if by_group or (shares is not None and shares.tilt is not None):
        return np.arange(n_groups)
    return None if shares is None else shares.units.ravel()


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """Each step of prediction returns a new plan, and `predict/store.py` writes and reads them."""

    name: str
    grid: Grid
    labels: dict[str, Any]  # the fields of `Labels`
    cells: Features
    recipe: Recipe
    groups: np.ndarray  # (groups, 2): the settlement type and the smallest region of each group of cells
    index: Index
    mapped: Runs
    extrapolated: np.ndarray  # bool (cells,)
    unvisited: list[list[str]]  # the paths of the regions that the survey did not visit
    coast: Coast | None = None
    squares: Squares | None = None
    square_side: int = 0  # in cells
    land: Runs | None = None  # where the people of the squares may live
    shares: Shares | None = None  # of age and sex
    households: Households | None = None  # if the survey counted both people and households
    forecast: Forecast | None = None  # this and `drift` carry the map to other dates
    drift: Scales | None = None
    rates: Rates | None = None  # mortality and fertility, if the projection is by cohorts
    known: CountedAreas | None = None
    # Only rasters need these two, and a store leaves them out.
    membership: Membership | None = None
    quantile_table: np.ndarray | None = None

    @property
    def seed(self) -> int:
        return int(self.recipe.settings["seed"])

    @property
    def n_settled(self) -> int:
        """The rows of `cells` that come before the squares."""
        return len(self.index.by_row)

    @cached_property
    def unsettled(self) -> UnsettledLand | None:
        """The land on which the squares' people live."""
        if self.squares is None or self.land is None:
            return None
        cols = self.cells.col[self.index.by_row]
        return UnsettledLand(self.square_side, self.squares.key, self.land, self.index.row_first, cols)

    def area(self, cell: np.ndarray) -> np.ndarray:
        """The cells of the grid that these rows of `cells` stand for: 1, or the unsettled cells of a square."""
        area = np.ones(len(cell), np.int32)
        if self.squares:
            is_square = cell >= self.n_settled
            area[is_square] = np.maximum(self.squares.area[cell[is_square] - self.n_settled], 1)
        return area

    @cached_property
    def settled_level(self) -> float:
        """The mean log density of the groups on the settlement map."""
        return float(self.recipe.group_level[self.recipe.group_rows[:, IS_OFF_MAP] == 0].mean())

    def per_unsettled_cell(self, people: np.ndarray) -> np.ndarray:
        """From people in each row of `cells`, those in one cell of each square, in order of key."""
        assert self.squares is not None
        square = self.n_settled + self.squares.by_key.astype(np.int64)
        return np.asarray(people[square] / self.area(square), np.float32)

    @cached_property
    def outlook(self) -> Outlook:
        """For the map's date, and the age-sex groups that have rasters."""
        slices = Slices.of(self.shares.bands, self.shares.groups) if self.shares and self.shares.groups else None
        years = [float(self.forecast.target)] if self.forecast else []
        return Outlook(self.shares, self.forecast, self.rates, self.seed, years, slices)

    @property
    def block_units(self) -> np.ndarray | None:
        by_group = self.households is not None or self.forecast is not None
        return block_units(len(self.recipe.group_level), self.shares, by_group=by_group)

    @property
    def counted(self) -> str:
        """What the draws are numbers of: people, or households if the survey counted only those."""
        return str(self.labels.get("counted", PEOPLE))

    def grown(self, factor: np.ndarray) -> Self:
        """With the people of each group of cells multiplied by a (groups, draws) factor."""
        recipe = replace(self.recipe, group_level=(self.recipe.group_level + np.log(factor)).astype(np.float32))
        return replace(self, recipe=recipe, households=self.households and self.households.grown(factor))

    def rescaled(self, log_multiplier: np.ndarray) -> Self:
        """With the people of each cell multiplied, as known totals do."""
        cells = replace(self.cells, offset=self.cells.offset + log_multiplier.astype(np.float32))
        return replace(self, cells=cells, households=self.households and self.households.rescaled(log_multiplier))

    def select(self, shapes: np.ndarray, runs: Runs | None = None) -> Selection:
        """The cells and squares in each shape, weighted by its share of their people. `runs` is its cover, if known."""
        found = self.locate(cover(self.grid, shapes) if runs is None else runs, len(shapes))
        if self.coast is None:
            return found
        cut = np.flatnonzero((found.weight < 1) & (found.cell < self.n_settled))
        key = self.cells.row[found.cell[cut]].astype(np.int64) * self.grid.width + self.cells.col[found.cell[cut]]
        owner = np.searchsorted(found.first, cut, "right") - 1
        found.weight[cut] = self.coast.shares(self.grid, shapes, owner, key, found.weight[cut])
        return found.entries(found.weight != 0)

    def locate(self, runs: Runs, n_sets: int) -> Selection:
        """The settled cells and then the squares in each owner's runs, weighted by its share of their area."""
        settled = self.locate_settled(runs, n_sets)
        if self.unsettled is None or self.squares is None:
            return settled
        owner, position, area = self.unsettled.under(runs)
        square = self.squares.by_key[position].astype(np.int64)
        squares = Selection.by_owner(owner, self.n_settled + square, area / self.squares.area[square], n_sets)
        after = settled.first[owner + 1]
        cell, weight = np.insert(settled.cell, after, squares.cell), np.insert(settled.weight, after, squares.weight)
        return Selection(cell, weight, settled.first + squares.first)

    def locate_settled(self, runs: Runs, n_sets: int) -> Selection:
        index, spans = self.index, np.empty((2, len(runs.row)), np.int64)
        _find_spans(runs.row, runs.start, runs.stop, index.row_first, index.by_row, self.cells.col, spans)
        run, position = ranges(*spans)
        first = np.searchsorted(run, np.searchsorted(runs.owner, np.arange(n_sets + 1)))
        return Selection(index.by_row[position].astype(np.int64), runs.share[run], first)

    def expected(self, selection: Selection) -> np.ndarray:
        """The model's expected people, (sets, draws), before any known totals."""
        return draw_sums(self.cells, self.recipe, selection)


@numba.njit(cache=True, nogil=True)
def _find_spans(
    row: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    row_first: np.ndarray,
    by_row: np.ndarray,
    cols: np.ndarray,
    spans: np.ndarray,
) -> None:
    """Fill `spans` with where each run's cells start in `by_row`, and where they stop."""
    low = 0
    for run in range(len(row)):
        if run == 0 or row[run] != row[run - 1] or start[run] != stop[run - 1]:  # most runs adjoin the one before
            low = _first_from(start[run], row_first[row[run]], row_first[row[run] + 1], by_row, cols)
        spans[0, run] = low
        high = min(row_first[row[run] + 1], low + stop[run] - start[run])
        spans[1, run] = low = _first_from(stop[run], low, high, by_row, cols)


@register_jitable
def _first_from(col: int, low: int, high: int, by_row: np.ndarray, cols: np.ndarray) -> int:
    """Bisect a stretch of `by_row` for its first cell in this column or further east."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if cols[by_row[middle]] < col else (low, middle)
    return low
