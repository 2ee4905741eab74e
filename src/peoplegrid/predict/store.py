"""The store: the recipe of every settled cell, and sums of draws over blocks of cells. Queries read nothing else."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numba
import numpy as np

from peoplegrid.coverage import Runs
from peoplegrid.errors import ResultsError
from peoplegrid.files import Arrays, load_array, read_json
from peoplegrid.grid import Grid
from peoplegrid.predict.generator import Selection, draw_sums
from peoplegrid.predict.recipe import Features, Recipe

FORMAT = 1


@dataclass(frozen=True)
class Index(Arrays):
    """Cells are stored along a Z-order curve and cut into blocks. With age and sex, a block lies in one unit of shares."""

    block_first: np.ndarray  # int64 (blocks + 1,): the first cell of each block
    by_row: np.ndarray  # uint32 (cells,): the cells in order of row and column
    row_first: np.ndarray  # int64 (grid rows + 1,): where each row starts in `by_row`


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
            self.cells = Features.load(folder / "cells")
            self.recipe = Recipe.load(folder / "recipe")
            self.index = Index.load(folder / "index")
            self.mapped = Runs.load(folder / "mapped")
            self.extrapolated = load_array(folder / "extrapolated.npy")  # bool (cells,)
        except (OSError, ValueError, EOFError) as error:
            raise ResultsError(f"{folder} is damaged ({error}). Copy it again, or repeat the run.") from error

    @cached_property
    def block_sums(self) -> np.ndarray:
        """Expected people, float32 (blocks, draws)."""
        return load_array(self.folder / "block_sums.npy")

    @cached_property
    def mean(self) -> np.ndarray:
        """Each cell's mean over the draws, float32."""
        return load_array(self.folder / "mean.npy")

    def locate(self, runs: Runs, n_sets: int) -> Selection:
        """The settled cells in each owner's runs, weighted by their shares."""
        index = self.index
        return Selection(*_locate(*runs.arrays().values(), n_sets, index.row_first, index.by_row, self.cells.col))

    def expected(self, selection: Selection) -> np.ndarray:
        """Expected people, (sets, draws): stored sums for whole blocks, and the other cells regenerated.

        No cell may stand twice in one set. The GIL is released, so threads can share the work.
        """
        sums = np.zeros((len(selection), self.recipe.n_draws))
        rest = _add_whole_blocks(
            np.ascontiguousarray(selection.cell, np.int64),
            np.ascontiguousarray(selection.weight, np.float64),
            np.ascontiguousarray(selection.first, np.int64),
            self._block_of_cell,
            self.index.block_first,
            self.block_sums,
            sums,
        )
        return sums + draw_sums(self.cells, self.recipe, Selection(*rest))

    @cached_property
    def _block_of_cell(self) -> np.ndarray:
        sizes = np.diff(self.index.block_first)
        return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)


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
def _add_whole_blocks(
    cell: np.ndarray,
    weight: np.ndarray,
    first: np.ndarray,
    block_of: np.ndarray,
    block_first: np.ndarray,
    block_sums: np.ndarray,
    sums: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Add the blocks that a set covers entirely to its sums, and return its other cells in stored order."""
    covered = np.zeros(len(block_sums), np.int32)
    rest, rest_first, n = np.empty(len(cell), np.int64), np.zeros(len(first), np.int64), 0
    for s in range(len(first) - 1):
        for position in range(first[s], first[s + 1]):
            covered[block_of[cell[position]]] += weight[position] == 1
        for position in range(first[s], first[s + 1]):
            block = block_of[cell[position]]
            if covered[block] < block_first[block + 1] - block_first[block]:
                rest[n] = position
                n += 1
            elif cell[position] == block_first[block]:
                for d in range(sums.shape[1]):
                    sums[s, d] += block_sums[block, d]
        for position in range(first[s], first[s + 1]):
            covered[block_of[cell[position]]] = 0
        own = rest[rest_first[s] : n]
        own[:] = own[np.argsort(cell[own], kind="mergesort")]
        rest_first[s + 1] = n
    return cell[rest[:n]], weight[rest[:n]], rest_first
