"""A zone's people by age and sex, and their births."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from peoplegrid.age_sex.bands import deal
from peoplegrid.age_sex.graduation import LOCAL_SLOPE_SD
from peoplegrid.age_sex.groups import Slices
from peoplegrid.core.dates import as_date
from peoplegrid.population.dates import Carried, ZoneDrift
from peoplegrid.population.zone import STREAM, DrawnZone


def expected_by_group(carried: Carried, date: int, total: np.ndarray) -> np.ndarray:
    """(groups, draws). Groups that are not by age get the `total` of that date."""
    asked = carried.asked
    expected = np.tile(total, (asked.n_groups, 1))
    if asked.needs_ages:
        by_band, by_slice, expected[asked.is_births] = _ages(carried, date)
        if asked.slices:
            expected[asked.by_age] = asked.slices.sums(by_band, by_slice)
    return expected


def _ages(carried: Carried, date: int, departure: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
    """People by band and by slice, and births. `departure` multiplies the surveyed bands."""
    assert carried.shares is not None
    sliced, by_area = carried.asked.slices.band if carried.asked.slices else np.empty(0, int), []
    for stage, surveyed in zip(carried.stages(date), carried.by_band, strict=True):
        by_band = stage.carry(surveyed if departure is None else surveyed * departure)
        births = stage.births * by_band[carried.shares.is_youngest].sum(axis=0)
        by_area.append((by_band, stage.slice_share * by_band[sliced], births))
    return tuple(sum(tables[1:], tables[0]) for tables in zip(*by_area, strict=True))


class OwnPyramid:
    """One zone's ages, which depart from those that are expected of it. The same causes act at every date."""

    def __init__(self, zone: DrawnZone, carried: Carried, drift: ZoneDrift | None) -> None:
        assert carried.shares is not None
        self.zone, self.carried, self.drift = zone, carried, drift
        self.asked, self.shares = carried.asked, carried.shares
        self.departure = self.shares.departure(zone.group, carried.people, zone.seed)

    def divide(self, count: np.ndarray, date: int) -> np.ndarray:
        """The (groups, draws) people among the zone's `count`. Groups that are not by age get all of it."""
        asked, (odds, slice_odds, births) = self.asked, self._odds(date)
        seed = [*self.zone.seed, *(as_date(year).toordinal() for year in asked.years[date : date + 1])]
        people = np.tile(count.astype(float), (asked.n_groups, 1))
        if asked.slices:
            people[asked.by_age] = _deal_slices(asked.slices, odds, slice_odds, count, seed)
        if asked.is_births.any():
            rate = count * births / np.maximum(odds.sum(axis=0), 1e-300)
            people[asked.is_births] = np.random.default_rng([*seed, 1, STREAM]).poisson(rate)
        return people

    def _odds(self, date: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `_ages`, for the zone's own pyramid. Only the proportions count."""
        by_band, by_slice, births = _ages(self.carried, date, self.departure)
        if self.drift and self.asked.years[date] != self.drift.drifts.forecast.surveyed:
            factor = np.exp((self.asked.age_drift[date].effects @ self._causes).astype(np.float32))
            by_band, births = by_band * factor, births * factor[self.shares.is_youngest].mean(axis=0)
        return by_band, by_slice * self._slice_factor if len(by_slice) else by_slice, births

    @cached_property
    def _causes(self) -> np.ndarray:
        """(5, draws), for the columns of `AgeDrift.effects`."""
        assert self.drift is not None
        sd = self.drift.drifts.scales.ages_sd(self.drift.on_map.mean())
        own = sd * self.zone.rng(2).standard_normal((3, self.shares.draws))
        return np.vstack([self.drift.rate_and_shift[0], own, self.asked.ageing])

    @cached_property
    def _slice_factor(self) -> np.ndarray:
        """(slices, draws): inside a band, the zone's pyramid is steeper or flatter than its area's."""
        assert self.asked.slices is not None
        middles = np.array([(ages.start + ages.end) / 24 for ages in self.asked.slices.ages])
        return np.exp(np.outer(middles, LOCAL_SLOPE_SD * self.zone.rng(3).standard_normal(self.shares.draws)))


def _deal_slices(
    slices: Slices, odds: np.ndarray, slice_odds: np.ndarray, people: np.ndarray, seed: Sequence[int]
) -> np.ndarray:
    """(groups, draws) people. They are dealt to the bands, and those of a band that is cut to its slices."""
    cut = np.unique(slices.band)
    dealt = deal(np.vstack([slices.whole, cut[:, None] == np.arange(len(odds))]), odds, people, seed)
    in_groups = dealt[: len(slices.whole)]
    for band, in_band in zip(cut.tolist(), dealt[len(slices.whole) :], strict=True):
        own = slices.band == band
        in_groups += deal(slices.chosen[:, own], slice_odds[own], in_band, [*seed, band, STREAM])
    return in_groups
