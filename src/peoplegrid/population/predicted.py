"""A plan whose cells have been predicted. Its sums of draws over blocks of cells make large zones quick."""

from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

from peoplegrid.draws.generator import Selection
from peoplegrid.population.plan import Plan


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Predicted(Plan):
    mean: np.ndarray  # float32 (cells,): over the draws, of each cell and of each whole square, under any known totals
    block_sums: np.ndarray  # float32 (blocks, draws): expected people, before any known totals

    def expected(self, selection: Selection) -> np.ndarray:
        """As `Plan.expected`, from the stored sums of blocks. Only the cells along each edge are generated.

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
        total = sums + super().expected(Selection(*rest))
        total[total < 1e-5 * sums] = 0  # where cells were taken off a block, this little is float32's rounding
        return total

    @cached_property
    def _block_of_cell(self) -> np.ndarray:
        sizes = np.diff(self.index.block_first)
        return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)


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
