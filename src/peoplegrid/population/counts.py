"""The people in any weighted cells, at the map's date. `known.py` wraps these draws where totals are known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from peoplegrid.draws.generator import Selection
from peoplegrid.population.plan import Plan


@dataclass(frozen=True)
class Places:
    """Zones, or cells of a raster. Place p is the sets `first_part[p]` to `first_part[p + 1] - 1` of `parts`."""

    parts: Selection
    first_part: np.ndarray
    seeds: Sequence[Sequence[int]]  # of each place's count noise
    # In the grid's CRS. A place without a shape holds the same share of every counted area's part of a cell.
    shapes: np.ndarray | None = None

    @classmethod
    def of(cls, sets: Selection, seeds: Sequence[Sequence[int]]) -> Self:
        """Each set as a place of one part."""
        return cls(sets, np.arange(len(sets) + 1), seeds)

    @property
    def place_of_part(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.seeds)), np.diff(self.first_part))


class Headcount(NamedTuple):
    expected: np.ndarray  # (parts, draws)
    people: np.ndarray  # (places, draws), with count noise
    pinned: np.ndarray  # (places,): the share that a place holds of its counted areas, averaged over its people
    counted_after: np.ndarray  # (places,): the years from the survey to their counts, averaged in the same way


class Modelled:
    """The model's own draws. Threads may share it."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def draw(self, places: Places) -> Headcount:
        """Expected counts are added first, and Poisson noise is drawn once for each place."""
        expected, first = self.plan.expected(places.parts), places.first_part.tolist()
        people = np.zeros((len(places.seeds), expected.shape[1]), np.int64)
        for place in np.flatnonzero(np.diff(first)).tolist():
            total = expected[first[place] : first[place + 1]].sum(axis=0)
            people[place] = np.random.default_rng(places.seeds[place]).poisson(total)
        return Headcount(expected, people, *np.zeros((2, len(people))))

    def expected_times(self, places: Places, times: np.ndarray) -> np.ndarray:
        """The expected people of the parts, if those of each entry of `places.parts` count so many times."""
        return self.plan.expected(replace(places.parts, weight=places.parts.weight * times).entries(times != 0))
