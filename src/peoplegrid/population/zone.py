"""One zone's draws, as dates, ages, derived quantities and classes take them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

STREAM = 0xDA7E  # ends every seed that divides a zone, so that no draw of people shares its random numbers
Rows = tuple[np.ndarray, np.ndarray, np.ndarray]  # expected people and people, (rows, draws); mean people off the map


@dataclass(frozen=True)
class DrawnZone:
    """One zone at the map's date, in parts whose people divide alike. It has at least one part."""

    group: np.ndarray  # (parts,): the store's group of cells
    is_off_map: np.ndarray  # bool (parts,)
    expected: np.ndarray  # (parts, draws)
    people: np.ndarray  # (draws,): of the whole zone, with count noise
    cell: np.ndarray  # the zone's cells, part after part
    weight: np.ndarray  # its share of each
    first: np.ndarray  # (parts,): where each part starts in `cell`
    seed: Sequence[int]
    pinned: float  # this and the next are as in `Headcount`
    counted_after: float

    def rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([*self.seed, stream, STREAM])
