"""A plan whose cells have been predicted. Its sums of draws over blocks of cells make large zones quick."""

import math
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
from numba.extending import register_jitable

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
        rest = np.empty(len(selection.cell), np.int64), np.empty(len(selection.cell)), np.zeros(len(sums) + 1, np.int64)
        _add_blocks(
            np.ascontiguousarray(selection.cell, np.int64),
            np.ascontiguousarray(selection.weight, np.float64),
            np.ascontiguousarray(selection.first, np.int64),
            self._block_of_cell,
            self.index.block_first,
            self.block_sums,
            self.cells.offset,
            np.full(len(self.block_sums), -1, np.int32),
            sums,
            *rest,
        )
        total = super().expected(Selection(*rest).sets(slice(0, len(sums))))
        total += sums
        sums *= 1e-5  # where cells were taken off a block, this little is float32's rounding
        total[total < sums] = 0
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
    slot: np.ndarray,
    sums: np.ndarray,
    rest: np.ndarray,
    rest_weight: np.ndarray,
    rest_first: np.ndarray,
) -> None:
    """Add the blocks that a set mostly covers to its sums, and fill `rest` with the cells to add, in stored order.

    What a set leaves out of such a block comes back with a negative weight: that takes fewer cells.
    `slot` is -1 for every block. It is used for where each block that a set touches starts in `held`.
    """
    n = 0
    for s in range(len(first) - 1):
        lowest, highest, room = len(slot), -1, 0
        for position in range(first[s], first[s + 1]):
            block = block_of[cell[position]]
            if slot[block] < 0:
                slot[block], lowest, highest = room, min(lowest, block), max(highest, block)
                room += block_first[block + 1] - block_first[block]
        held = np.zeros(room)  # the set's weight on every cell of those blocks
        for position in range(first[s], first[s + 1]):
            block = block_of[cell[position]]
            held[slot[block] + cell[position] - block_first[block]] = weight[position]
        for block in range(lowest, highest + 1):
            if slot[block] < 0:
                continue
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


@register_jitable
def _is_mostly_held(weight: np.ndarray, offset: np.ndarray) -> bool:
    """Whether fewer cells are to be taken off a block than added up, and enough people stay for that to be precise."""
    to_add = to_take = 0
    for share in weight:
        to_add += share != 0
        to_take += share != 1
    if to_take == 0 or to_take >= to_add:
        return to_take == 0
    held = size = 0.0
    for i in range(len(weight)):
        held, size = held + math.exp(offset[i]) * weight[i], size + math.exp(offset[i])
    return held > 0.2 * size
