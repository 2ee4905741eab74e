"""One zone's draws, as dates, ages, derived quantities and classes take them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

STREAM = 0xDA7E  # ends every seed that divides a zone, so that no draw of people shares its random numbers


class Rows(NamedTuple):
    """Draws of a zone. The draw is the last axis."""

    expected: np.ndarray
    people: np.ndarray  # with drift and count noise


@dataclass(frozen=True)
class DrawnZone:
    """One zone at the map's date, in parts whose people divide alike. It has at least one part."""

    group: np.ndarray  # (parts,): the store's group of cells
    expected: np.ndarray  # (parts, draws)
    people: np.ndarray  # (draws,): of the whole zone, with count noise
    cell: np.ndarray  # the zone's cells, part after part
    weight: np.ndarray  # its share of each
    first: np.ndarray  # (parts,): where each part starts in `cell`
    seed: Sequence[int]
    pinned: float  # this and the next are as in `Headcount`
    counted_after: float

    def only(self, parts: np.ndarray, expected: np.ndarray) -> Self:
        """The parts that a mask selects, with their rows of `expected`. They have no count of their own."""
        sizes = np.diff(self.first, append=len(self.cell))
        cells, first = np.repeat(parts, sizes), np.cumsum(sizes[parts]) - sizes[parts]
        own = self.group[parts], expected[parts], 0 * self.people, self.cell[cells], self.weight[cells], first
        return type(self)(*own, self.seed, self.pinned, self.counted_after)

    def rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([*self.seed, stream, STREAM])
