"""Quantities that follow from people, which a query asks for by name as it does for an age-sex group.

To add one, write a subclass of `Derived` and name it in `derived_quantities`. A subclass of `Mapped` also gets rasters
and columns in the run's zone tables.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from peoplegrid.core.counted import HOUSEHOLDS
from peoplegrid.core.errors import InputError
from peoplegrid.households.rates import Households
from peoplegrid.language import stored
from peoplegrid.population.plan import Plan
from peoplegrid.population.predicted import Predicted
from peoplegrid.population.zone import DrawnZone


class Base(NamedTuple):
    """A zone's people of the group that a quantity follows, at one date."""

    expected: np.ndarray  # (draws,)
    people: np.ndarray  # (draws,), with drift and count noise
    growth: np.ndarray  # (parts, draws or 1): of everyone in each part of the zone, since the map's date
    drift: np.ndarray  # (draws,): the factor on everyone


class Derived(ABC):
    label: str  # what it counts, in words
    group = "all"  # the age-sex group that it follows

    @abstractmethod
    def in_zone(self, store: Predicted, zone: DrawnZone, base: Base) -> tuple[np.ndarray, np.ndarray]:
        """Its expected number and its number, each (draws,)."""


class Mapped(Derived):
    @abstractmethod
    def per_person(self, groups: np.ndarray) -> np.ndarray:
        """The number that follows each person of any age in these groups of cells, (groups, draws)."""

    @abstractmethod
    def in_cells(self, plan: Plan, cell: np.ndarray, people: np.ndarray, following: np.ndarray) -> np.ndarray:
        """Mean, lower and upper, (cells, 3), from those of everyone and those of the number that follows people."""


class _Households(Mapped):
    label = stored("households")

    def __init__(self, rates: Households) -> None:
        self.rates = rates

    def in_zone(self, store: Predicted, zone: DrawnZone, base: Base) -> tuple[np.ndarray, np.ndarray]:
        """Households keep their size, so those that follow exposure grow as people do."""
        usable = self.rates.usable_exposure(zone.cell, store.mean[zone.cell])
        exposure = np.add.reduceat(zone.weight * usable, zone.first)[:, None] * base.growth
        return self.rates.draw(zone.group, zone.expected * base.growth, exposure, base.people, zone.seed, base.drift)

    def per_person(self, groups: np.ndarray) -> np.ndarray:
        return np.asarray(self.rates.per_person[groups])

    def in_cells(self, plan: Plan, cell: np.ndarray, people: np.ndarray, following: np.ndarray) -> np.ndarray:
        return self.rates.cell_summaries(cell, plan.cells.group[cell], plan.area(cell), people, following[:, 0])


def derived_quantities(plan: Plan) -> dict[str, Derived]:
    """Those that a plan can give, by name."""
    return {HOUSEHOLDS: _Households(plan.households)} if plan.households else {}


def mapped_quantities(plan: Plan) -> dict[str, Mapped]:
    return {name: one for name, one in derived_quantities(plan).items() if isinstance(one, Mapped)}


def group_behind(plan: Plan, name: str) -> str:
    """The age-sex group that must be drawn for one of a question's `groups`."""
    key = name.strip().lower()
    if derived := derived_quantities(plan).get(key):
        return derived.group
    if key == plan.counted == HOUSEHOLDS:
        return "all"
    if key == HOUSEHOLDS:
        raise InputError("These results have no households. Add `survey.households` to the config and run again.")
    return name


def label_of(plan: Plan, name: str) -> str | None:
    """In words, if the name is not that of an age-sex group."""
    key = name.strip().lower()
    derived = derived_quantities(plan).get(key)
    return derived.label if derived else _Households.label if key == HOUSEHOLDS else None
