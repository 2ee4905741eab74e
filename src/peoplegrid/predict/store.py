"""The store: the recipe of every settled cell, and sums of draws over blocks of cells. Queries read nothing else.

Where people live off the settlement map, squares of unsettled land follow the settled cells, in blocks of their own.
A square is generated and added up like a cell, and a zone's weight on it is the zone's share of its unsettled land.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numba
import numpy as np

from peoplegrid.age_sex.bands import Shares
from peoplegrid.age_sex.groups import Slices
from peoplegrid.core.counted import PEOPLE
from peoplegrid.core.errors import ResultsError
from peoplegrid.core.files import Arrays, load_array, read_json
from peoplegrid.draws.generator import Selection, draw_sums
from peoplegrid.draws.recipe import (
    EFFECT_BITS,
    IS_OFF_MAP,
    OFF_MAP_LATTICE,
    Features,
    Recipe,
    SplitFeatures,
    StackedFeatures,
    StackedRecipe,
)
from peoplegrid.forecast.drift import RATE_ONLY, Scales
from peoplegrid.forecast.inputs import Forecast, Rates
from peoplegrid.forecast.outlook import Outlook
from peoplegrid.geo.coast import Coast
from peoplegrid.geo.coverage import Runs, cover
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.squares import UnsettledLand
from peoplegrid.households.rates import Households

FORMAT = 4


@dataclass(frozen=True)
class Index(Arrays):
    """Cells are stored along a Z-order curve, cut into blocks. No block crosses one of `block_units`."""

    block_first: np.ndarray  # int64 (blocks + 1,): the first cell of each block
    by_row: np.ndarray  # uint32 (settled cells,): those cells in order of row and column
    row_first: np.ndarray  # int64 (grid rows + 1,): where each row starts in `by_row`


@dataclass(frozen=True)
class Squares(Arrays):
    """The squares of unsettled land, which are numbered from 0 in the order of the store."""

    key: np.ndarray  # int64, sorted: their places in the lattice
    by_key: np.ndarray  # uint32: the square that has each key
    area: np.ndarray  # int32: each square's unsettled cells, over which its people are spread evenly


def block_units(n_groups: int, shares: Shares | None, *, by_group: bool) -> np.ndarray | None:
    """For each group of cells, a code that is the same where people divide and grow alike.

    Households and forecasts differ `by_group`, and so do shares that are tilted.
    """
    if by_group or (shares is not None and shares.tilt is not None):
        return np.arange(n_groups)
    return None if shares is None else shares.units.ravel()


class Store:
    """A store folder, mapped into memory. A plan is a store without `block_sums` and `mean`."""

    def __init__(self, folder: Path) -> None:
        if not (folder / "store.json").is_file():
            raise ResultsError(f"{folder} is not a finished store. Name the results folder of a run that made a map.")
        self.folder = folder
        self.about = read_json(folder / "store.json")  # format, name, seed, fingerprint, grid, labels
        if self.about["format"] > FORMAT:
            raise ResultsError(f"{folder} was written by a newer peoplegrid. Upgrade to open it.")
        self.grid = Grid(**self.about["grid"])
        try:
            self.cells = _kind_of_features(self.about).load(folder / "cells")
            self.recipe = (StackedRecipe if "members" in self.about else Recipe).load(folder / "recipe")
            if self.about["format"] < FORMAT:
                self.recipe = _from_earlier_format(self.recipe)
            self.index = Index.load(folder / "index")
            self.mapped = Runs.load(folder / "mapped")
            self.extrapolated = load_array(folder / "extrapolated.npy")  # bool (cells,)
            self.squares = Squares.load(folder / "squares") if "square_side" in self.about else None
            self.coast = Coast.load(folder / "coast") if self.about.get("has_coast") else None
            self._land = Runs.load(folder / "squares" / "land") if self.squares else None
        except (OSError, ValueError, EOFError) as error:
            raise ResultsError(f"{folder} is damaged ({error}). Copy it again, or repeat the run.") from error

    @property
    def n_settled(self) -> int:
        """The rows of `cells` that come before the squares."""
        return len(self.index.by_row)

    @cached_property
    def groups(self) -> np.ndarray:
        """The settlement type and the smallest region of each group, (groups, 2)."""
        if self.about["format"] < 3:  # these have a group for every pair, and no file
            return np.column_stack(
                np.divmod(np.arange(len(self.recipe.group_level)), len(self.about["labels"]["regions"]))
            )
        return load_array(self.folder / "groups.npy")

    @property
    def unvisited(self) -> list[list[str]]:
        """The paths of the regions that the survey did not visit."""
        return list(self.about.get("unvisited", []))

    @cached_property
    def unsettled(self) -> UnsettledLand | None:
        """The land on which the squares' people live."""
        if self.squares is None or self._land is None:
            return None
        cols = self.cells.col[self.index.by_row]
        return UnsettledLand(self.about["square_side"], self.squares.key, self._land, self.index.row_first, cols)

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

    @cached_property
    def block_sums(self) -> np.ndarray:
        """Expected people, float32 (blocks, draws)."""
        return load_array(self.folder / "block_sums.npy")

    @cached_property
    def mean(self) -> np.ndarray:
        """The mean over the draws of each cell and of each whole square, float32."""
        return load_array(self.folder / "mean.npy")

    def per_unsettled_cell(self, people: np.ndarray) -> np.ndarray:
        """From people in each row of `cells`, those in one cell of each square, in order of key."""
        assert self.squares is not None
        square = self.n_settled + self.squares.by_key.astype(np.int64)
        return np.asarray(people[square] / self.area(square), np.float32)

    @cached_property
    def shares(self) -> Shares | None:
        """The shares of age and sex, if the run has them."""
        return Shares.load(self.folder / "age_sex") if (self.folder / "age_sex").is_dir() else None

    @cached_property
    def households(self) -> Households | None:
        """The households of the people, if the survey counted both."""
        return Households.load(self.folder / "households") if (self.folder / "households").is_dir() else None

    @cached_property
    def forecast(self) -> Forecast | None:
        """What carries the map to other dates, if the run has a projection."""
        return Forecast.open(self.folder / "forecast")

    @cached_property
    def rates(self) -> Rates | None:
        """Mortality and fertility, if the projection is by cohorts."""
        return Rates.load(self.folder / "rates") if (self.folder / "rates").is_dir() else None

    @cached_property
    def drift_scales(self) -> Scales:
        assert self.forecast is not None
        if (self.folder / "forecast" / "drift").is_dir():
            return Scales.load(self.folder / "forecast" / "drift")
        return Scales.of(float(self.forecast.local_sd), float(self.forecast.people), RATE_ONLY)

    @cached_property
    def outlook(self) -> Outlook:
        """For the map's date, and the age-sex groups that have rasters."""
        slices = Slices.of(self.shares.bands, self.shares.groups) if self.shares and self.shares.groups else None
        years = [float(self.forecast.target)] if self.forecast else []
        return Outlook(self.shares, self.forecast, self.rates, self.about["seed"], years, slices)

    @property
    def block_units(self) -> np.ndarray | None:
        by_group = self.households is not None or self.forecast is not None
        return block_units(len(self.recipe.group_level), self.shares, by_group=by_group)

    @property
    def counted(self) -> str:
        """What the draws are numbers of: people, or households if the survey counted only those."""
        return str(self.about["labels"].get("counted", PEOPLE))

    def select(self, shapes: np.ndarray, runs: Runs | None = None) -> Selection:
        """The cells and squares in each shape, weighted by its share of their people. `runs` is its cover, if known."""
        found = self.locate(cover(self.grid, shapes) if runs is None else runs, len(shapes))
        if self.coast is None:
            return found
        cut = np.flatnonzero((found.weight < 1) & (found.cell < self.n_settled))
        key = self.cells.row[found.cell[cut]].astype(np.int64) * self.grid.width + self.cells.col[found.cell[cut]]
        owner = np.searchsorted(found.first, cut, "right") - 1
        found.weight[cut] = self.coast.shares(self.grid, shapes, owner, key, found.weight[cut])
        kept = np.flatnonzero(found.weight)
        return Selection(found.cell[kept], found.weight[kept], np.searchsorted(kept, found.first))

    def locate(self, runs: Runs, n_sets: int) -> Selection:
        """The settled cells and then the squares in each owner's runs, weighted by its share of their area."""
        settled = self.locate_settled(runs, n_sets)
        if self.unsettled is None or self.squares is None:
            return settled
        owner, position, area = self.unsettled.under(runs)
        square = self.squares.by_key[position].astype(np.int64)
        squares = Selection.by_owner(owner, self.n_settled + square, area / self.squares.area[square], n_sets)
        first = settled.first + squares.first
        cell = _interleave(settled.cell, settled.first, squares.cell, squares.first)
        return Selection(cell, _interleave(settled.weight, settled.first, squares.weight, squares.first), first)

    def locate_settled(self, runs: Runs, n_sets: int) -> Selection:
        index = self.index
        return Selection(
            *_locate(
                runs.owner,
                runs.row,
                runs.start,
                runs.stop,
                runs.share,
                n_sets,
                index.row_first,
                index.by_row,
                self.cells.col,
            )
        )

    def expected(self, selection: Selection) -> np.ndarray:
        """Expected people, (sets, draws): stored sums for blocks, and the cells along each edge regenerated.

        No cell may stand twice in one set. The GIL is released, so threads can share the work.
        """
        sums = np.zeros((len(selection), self.recipe.n_draws))
        rest = _add_blocks(
            np.ascontiguousarray(selection.cell, np.int64),
            np.ascontiguousarray(selection.weight, np.float64),
            np.ascontiguousarray(selection.first, np.int64),
            self._block_of_cell,
            self.index.block_first,
            self.block_sums,
            self.cells.offset,
            sums,
        )
        total = sums + draw_sums(self.cells, self.recipe, Selection(*rest))
        total[total < 1e-5 * sums] = 0  # where cells were taken off a block, this little is float32's rounding
        return total

    @cached_property
    def _block_of_cell(self) -> np.ndarray:
        sizes = np.diff(self.index.block_first)
        return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)


def _kind_of_features(about: dict[str, Any]) -> type[Features]:
    """store.json decides, and not the files that are there, so that a store that has lost one is refused."""
    if "members" in about:
        return StackedFeatures
    return SplitFeatures if "square_bins" in about else Features


def _from_earlier_format(recipe: Recipe) -> Recipe:
    """Zeros in the columns and settings that it lacks mean float effects, no vacancy field and nobody off the map."""
    rows = np.pad(recipe.group_rows, ((0, 0), (0, EFFECT_BITS + 1 - recipe.group_rows.shape[1])))
    settings = np.pad(recipe.settings, (0, OFF_MAP_LATTICE + 1 - len(recipe.settings)))
    return replace(recipe, group_rows=rows, settings=settings)


@numba.njit(cache=True, nogil=True)
def _locate(
    owner: np.ndarray,
    row: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    share: np.ndarray,
    n_sets: int,
    row_first: np.ndarray,
    by_row: np.ndarray,
    cols: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    spans, first = np.empty((len(row), 2), np.int64), np.zeros(n_sets + 1, np.int64)
    for run in range(len(row)):
        low = row_first[row[run]]
        for end, col in enumerate((start[run], stop[run])):
            high = row_first[row[run] + 1]
            if end:
                high = min(high, low + stop[run] - start[run])
            while low < high:
                middle = (low + high) // 2
                if cols[by_row[middle]] < col:
                    low = middle + 1
                else:
                    high = middle
            spans[run, end] = low
        first[owner[run] + 1] += spans[run, 1] - spans[run, 0]
    first = np.cumsum(first)
    cell, weight, n = np.empty(first[-1], np.int64), np.empty(first[-1]), 0
    for run in range(len(row)):
        for position in range(spans[run, 0], spans[run, 1]):
            cell[n], weight[n] = by_row[position], share[run]
            n += 1
    return cell, weight, first


@numba.njit(cache=True, nogil=True)
def _interleave(one: np.ndarray, one_first: np.ndarray, other: np.ndarray, other_first: np.ndarray) -> np.ndarray:
    """Each set's entries in `one`, followed by its entries in `other`."""
    both = np.empty(len(one) + len(other), one.dtype)
    for s in range(len(one_first) - 1):
        for position in range(one_first[s], one_first[s + 1]):
            both[other_first[s] + position] = one[position]
        for position in range(other_first[s], other_first[s + 1]):
            both[one_first[s + 1] + position] = other[position]
    return both


@numba.njit(cache=True, nogil=True)
def _add_blocks(
    cell: np.ndarray,
    weight: np.ndarray,
    first: np.ndarray,
    block_of: np.ndarray,
    block_first: np.ndarray,
    block_sums: np.ndarray,
    offset: np.ndarray,
    sums: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Add the blocks that a set mostly covers to its sums, and return the cells still to add, in stored order.

    What a set leaves out of such a block comes back with a negative weight: that takes fewer cells.
    """
    slot = np.full(len(block_sums), -1, np.int32)  # where each block that the set touches starts in `held`
    touched = np.empty(min(len(cell), len(block_sums)), np.int32)
    rest, rest_weight, rest_first = np.empty(len(cell), np.int64), np.empty(len(cell)), np.zeros(len(first), np.int64)
    n = 0
    for s in range(len(first) - 1):
        n_touched = 0
        for position in range(first[s], first[s + 1]):
            block = block_of[cell[position]]
            if slot[block] < 0:
                slot[block], touched[n_touched] = 0, block
                n_touched += 1
        blocks = np.sort(touched[:n_touched])
        room = 0
        for block in blocks:
            slot[block] = room
            room += block_first[block + 1] - block_first[block]
        held = np.zeros(room)  # the set's weight on every cell of those blocks
        for position in range(first[s], first[s + 1]):
            block = block_of[cell[position]]
            held[slot[block] + cell[position] - block_first[block]] = weight[position]
        for block in blocks:
            start, stop = block_first[block], block_first[block + 1]
            own = held[slot[block] : slot[block] + stop - start]
            stored = _is_mostly_held(own, offset[start:stop])
            if stored:
                for d in range(sums.shape[1]):
                    sums[s, d] += block_sums[block, d]
            for i in range(len(own)):
                if own[i] != stored:
                    rest[n], rest_weight[n] = start + i, own[i] - stored
                    n += 1
            slot[block] = -1
        rest_first[s + 1] = n
    return rest[:n], rest_weight[:n], rest_first


@numba.njit(cache=True, nogil=True)
def _is_mostly_held(weight: np.ndarray, offset: np.ndarray) -> bool:
    """Whether fewer cells are to be taken off a block than added up, and enough people stay for that to be precise."""
    to_add = to_take = 0
    for share in weight:
        to_add += share != 0
        to_take += share != 1
    if to_take == 0 or to_take >= to_add:
        return to_take == 0
    size = np.exp(offset)
    return bool((size * weight).sum() > 0.2 * size.sum())
