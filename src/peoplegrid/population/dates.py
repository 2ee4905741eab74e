"""A zone's people at other dates: their expected growth, and the zone's own drift from it."""

from functools import cached_property

import numpy as np

from peoplegrid.forecast.drift import Drift, mean_one
from peoplegrid.forecast.outlook import Stage
from peoplegrid.population.asked import Asked
from peoplegrid.population.plan import Plan
from peoplegrid.population.predicted import Predicted
from peoplegrid.population.zone import DrawnZone


class Carried:
    """The expected people of some parts of a zone, taken back to the survey's date and from there to any other."""

    def __init__(self, plan: Plan, asked: Asked, group: np.ndarray, on_map: np.ndarray) -> None:
        self.shares, self.forecast, self.asked, self.group = plan.shares, plan.forecast, asked, group
        self.on_map = on_map.sum(axis=0)
        self.people = on_map / self.forecast.to_target[group] if self.forecast else on_map
        self.area = self.forecast.area[group] if self.forecast else np.zeros(len(group), int)
        self.areas = np.unique(self.area).tolist()

    @cached_property
    def by_band(self) -> list[np.ndarray]:
        """(bands, draws) in each of `areas`."""
        assert self.shares is not None
        return [
            self.shares.by_band(self.group[self.area == area], self.people[self.area == area]) for area in self.areas
        ]

    def stages(self, date: int) -> list[Stage]:
        return [self.asked.outlook.stages(area)[date] for area in self.areas]

    def is_on_map(self, date: int) -> bool:
        return self.forecast is None or self.asked.years[date] == self.forecast.target

    def total(self, date: int) -> np.ndarray:
        if self.is_on_map(date):
            return np.asarray(self.on_map)
        total = np.zeros(len(self.on_map))
        for number, (area, stage) in enumerate(zip(self.areas, self.stages(date), strict=True)):
            if stage.transition is None:
                total += stage.growth[0] * self.people[self.area == area].sum(axis=0)
            else:
                total += np.einsum("bd,bd->d", stage.growth, self.by_band[number])
        return total

    def growth_of_parts(self, date: int) -> np.ndarray:
        """From the map's date, (parts, draws or 1)."""
        if self.forecast is None or self.is_on_map(date):
            return np.ones((len(self.group), 1))
        return np.asarray(self.asked.outlook.growth(self.group, date) / self.forecast.to_target[self.group])


class Drifts:
    """The drift of a dated store's zones. Threads may share it."""

    def __init__(self, store: Predicted) -> None:
        assert store.forecast is not None and store.drift is not None
        self.store, self.forecast, self.scales = store, store.forecast, store.drift
        self.places = Drift(store.drift, store.cells.row, store.cells.col, store.mean, store.recipe.bank)

    @cached_property
    def _control_people(self) -> np.ndarray:
        """The mean people of each control region, on the map."""
        by_group = np.bincount(self.store.cells.group, self.store.mean, len(self.forecast.area))
        return np.bincount(self.forecast.control[self.forecast.area], by_group)

    def rate_and_shift(self, zone: DrawnZone) -> np.ndarray:
        """(2, draws). A zone that fills its control regions has their growth, and no drift of its own."""
        regions = self._control_people
        in_parts = np.add.reduceat(zone.weight * self.store.mean[zone.cell], zone.first)
        held = np.bincount(self.forecast.control[self.forecast.area[zone.group]], in_parts, len(regions))
        share = held / max(held.sum(), 1e-300)
        free = max(0.0, 1 - share @ (held / np.maximum(regions, 1e-300)))
        return np.asarray(np.sqrt(free) * self.places.draw(zone.cell, zone.weight, share @ regions, zone.rng(0)))


class ZoneDrift:
    """How one zone's people depart from their expected growth. The same causes act at every date."""

    def __init__(self, drifts: Drifts, zone: DrawnZone) -> None:
        self.drifts, self.zone, self.on_map = drifts, zone, zone.expected.sum(axis=0)
        self._rounding = zone.rng(1).random(len(self.on_map))

    @cached_property
    def rate_and_shift(self) -> np.ndarray:
        return self.drifts.rate_and_shift(self.zone)

    def factor(self, year: float) -> np.ndarray:
        years = year - float(self.drifts.forecast.surveyed)
        reach = np.array(self.drifts.scales.reach(years, self.zone.pinned, self.zone.counted_after))
        return mean_one(reach @ self.rate_and_shift) if reach.any() else np.ones(len(self.on_map))

    def count(self, expected: np.ndarray) -> np.ndarray:
        """The zone's count on the map, grown in proportion. So count noise does not pass for change between dates."""
        grown = self.zone.people * (expected / np.maximum(self.on_map, 1e-300))
        return np.asarray(np.floor(grown + self._rounding))
