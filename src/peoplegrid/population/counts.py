"""The people in any weighted cells, at the map's date. `known.py` wraps these draws where totals are known."""

from collections.abc import Sequence
from dataclasses import dataclass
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
    weighted: np.ndarray  # (weightings, parts, draws): `expected` under each row of `times`, if that was given


class Modelled:
    """The model's own draws. Threads may share it."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def draw(self, places: Places, times: np.ndarray | None = None) -> Headcount:
        """Expected counts are added first, and Poisson noise is drawn once for each place.

        `times` is (weightings, entries of `places.parts`): how many times the people of each entry count.
        """
        parts, first = places.parts, places.first_part.tolist()
        if times is not None:  # as further sets, so that each cell is generated once for them all
            weighting, entry = np.nonzero(np.vstack([np.ones(len(parts.cell), bool), times != 0]))
            weight = parts.weight[entry] * np.where(weighting > 0, times[weighting - 1, entry], 1)
            owner, n_sets = weighting * len(parts) + parts.owner[entry], (1 + len(times)) * len(parts)
            parts = Selection.by_owner(owner, parts.cell[entry], weight, n_sets)
        shape = (1 if times is None else 1 + len(times), len(places.parts), self.plan.recipe.n_draws)
        expected = self.plan.expected(parts).reshape(shape)
        people = np.zeros((len(places.seeds), shape[2]), np.int64)
        for place in np.flatnonzero(np.diff(first)).tolist():
            total = expected[0, first[place] : first[place + 1]].sum(axis=0)
            people[place] = np.random.default_rng(places.seeds[place]).poisson(total)
        return Headcount(expected[0], people, np.zeros(len(people)), np.zeros(len(people)), expected[1:])
