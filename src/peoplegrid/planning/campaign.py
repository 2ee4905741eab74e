"""The figures that a campaign orders from: whole numbers that add up, and supplies."""

from itertools import pairwise

import numpy as np

from peoplegrid.planning.options import CampaignQuestion
from peoplegrid.planning.rounding import summed, whole_numbers
from peoplegrid.population.asked import Asked
from peoplegrid.query.zones import Zones

SUPPLY = "supply_"  # starts the name of each supply's column
SLIVERS = 1e-3  # of a subtotal; parts that exceed it by less overlap only along their borders


class Campaign:
    """Its arrays have a value for each zone, class, group and year, in that order."""

    def __init__(self, zones: Zones, question: CampaignQuestion, mean: np.ndarray) -> None:
        self.question, self.parent, self.starts = question, zones.parent, zones.starts
        self.shape = (len(zones.ids), -1, len(question.groups), max(1, len(question.years)))
        self.mean = mean.reshape(self.shape)
        own, of_parts = (np.nansum(values, axis=(1, 2, 3)) for values in (self.mean, self._summed(self.mean)))
        self.overlaps = of_parts > own * (1 + SLIVERS) + 0.5  # the subtotals that count once those whom parts share

    def whole(self, asked: Asked) -> np.ndarray:
        """Each set of zones is rounded alone, so that its figures are the same beside any other."""
        members, whole = _members(asked), np.nan_to_num(self.mean)
        for start, stop in pairwise([*self.starts, len(whole)]):
            parent = np.maximum(self.parent[start:stop] - start, -1)
            for year in range(whole.shape[-1] if stop > start else 0):
                whole[start:stop, ..., year] = whole_numbers(whole[start:stop, ..., year], parent, members)
        whole[self.overlaps] = np.rint(self.mean[self.overlaps])
        return np.where(np.isnan(self.mean), np.nan, whole).ravel()

    def supplies(self, people: np.ndarray) -> dict[str, np.ndarray]:
        """A column for each supply: enough for each zone's `people`, and for a subtotal the sum of its parts'."""
        columns: dict[str, np.ndarray] = {}
        for name, group, people_each in self.question.supply_list:
            own = np.ceil(np.round(people.reshape(self.shape) / people_each, 6))
            needed = np.where(self.overlaps[:, None, None, None] | np.isnan(own), own, self._summed(own))
            is_for = np.array([one == group or not group for one in self.question.groups])
            column = columns.setdefault(SUPPLY + name, np.full(len(people), np.nan))
            column.reshape(self.shape)[:, :, is_for] = needed[:, :, is_for]
        return columns

    def _summed(self, values: np.ndarray) -> np.ndarray:
        return summed(np.nan_to_num(values), self.parent)


def _members(asked: Asked) -> np.ndarray:
    """Which disjoint parts make up each group: bands, slices of bands, each derived quantity, and births."""
    derived = [asked.derived.get(number) for number in range(asked.n_groups)]
    of_quantity = [[one is quantity for one in derived] for quantity in dict.fromkeys(asked.derived.values())]
    is_people = np.array([one is None for one in derived])
    ages = np.ones((0, 1), bool)
    if slices := asked.slices:
        is_sliced = np.isin(np.arange(slices.whole.shape[1]), slices.band)
        ages = np.hstack([slices.whole[:, ~is_sliced], slices.whole[:, slices.band] | slices.chosen])
    people = np.repeat(~asked.is_births[:, None], ages.shape[1], axis=1)
    people[asked.by_age] = ages
    return np.column_stack([people & is_people[:, None], *of_quantity, asked.is_births & is_people])
