"""From people at the survey's date to people at other dates, by age and sex.

Each area is projected draw by draw. A place within it takes the area's transition matrix at mean rates, and then
the factors that bring all of the area's places to the area's own draws. That is linear, so places still add up.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from peoplegrid.age_sex.bands import Shares
from peoplegrid.age_sex.graduation import AGES, band_cover, people_in, single_years
from peoplegrid.age_sex.groups import Slices
from peoplegrid.forecast.cohorts import STREAM, Cohorts, migrate
from peoplegrid.forecast.inputs import Forecast, Rates

INFANTS_LOST, INFANTS_LOST_SD = 0.03, 0.015  # the log of births over infants, where no mortality is given


@dataclass(frozen=True)
class Stage:
    """One area at one date."""

    factor: np.ndarray  # (bands, draws); or (1, draws) if all ages grow alike
    transition: np.ndarray | None  # (bands, bands), from columns to rows; None if all ages grow alike
    slice_share: np.ndarray  # (slices, draws): each slice's share of its band
    births: np.ndarray  # (draws,): in the next twelve months, for each person in the bands that start at birth

    def carry(self, surveyed: np.ndarray) -> np.ndarray:
        """(bands, draws) people at this date, from those at the survey's."""
        return np.asarray(self.factor * (surveyed if self.transition is None else self.transition @ surveyed))

    @cached_property
    def growth(self) -> np.ndarray:
        """The people of all ages at this date for each surveyed person of each band, shaped as `factor`."""
        return self.factor if self.transition is None else np.asarray(self.transition.T @ self.factor)


class Outlook:
    """The stages at some dates, which are worked out for a control region when one of its areas is first needed."""

    def __init__(
        self,
        shares: Shares | None,
        forecast: Forecast | None,
        rates: Rates | None,
        seed: int,
        years: Sequence[float],
        slices: Slices | None = None,
        with_births: bool = False,
    ) -> None:
        """Without a forecast there is one area and one stage."""
        self.shares, self.forecast, self.rates, self.seed, self.years = shares, forecast, rates, seed, years
        self.slices, self.with_births = slices, with_births
        self._stages: dict[int, list[Stage]] = {}

    def stages(self, area: int) -> list[Stage]:
        """One for each date."""
        if area not in self._stages:
            if self.forecast is None:
                self._stages[area] = [self._alike(self._surveyed_ages, np.ones(1), np.ones(1))]
            elif self.rates is None:
                control = int(self.forecast.control[area])
                self._stages[area] = [self._grown(control, self._surveyed_ages, year) for year in self.years]
            else:
                self._stages |= self._projected(int(self.forecast.control[area]))
        return self._stages[area]

    def growth(self, groups: np.ndarray, date: int) -> np.ndarray:
        """The people at one of the dates for each fitted person in these groups of cells, (groups, draws)."""
        assert self.forecast is not None
        growth, areas = np.empty((len(groups), self.forecast.log_growth.shape[2])), self.forecast.area[groups]
        for area in np.unique(areas).tolist():
            stage, own = self.stages(area)[date], areas == area
            if stage.transition is None or self.shares is None:
                growth[own] = stage.growth
            else:
                growth[own] = self.shares.weighted(groups[own], stage.growth)
        return growth

    @cached_property
    def _surveyed_ages(self) -> np.ndarray | None:
        """The whole map's pyramid by single year, if the question needs it."""
        if self.shares is None or not (self.with_births or (self.slices and self.slices.ages)):
            return None
        return single_years(self.shares.bands, self.shares.overall(), self.seed)

    def _grown(self, control: int, ages: np.ndarray | None, year: float) -> Stage:
        assert self.forecast is not None
        growth = self.forecast.growth(control, year)
        return self._alike(ages, growth, self.forecast.growth(control, year + 1) / growth)

    def _alike(self, ages: np.ndarray | None, growth: np.ndarray, next_year: np.ndarray) -> Stage:
        """The stage if ages stay as surveyed. The coming year's births are then next year's infants and those lost."""
        if ages is None:
            return Stage(growth[None], None, np.empty((0, 1)), np.zeros(1))
        lost = np.random.default_rng([self.seed, 2, STREAM]).normal(INFANTS_LOST, INFANTS_LOST_SD, ages.shape[1])
        return self._stage(growth[None], None, ages, (ages[0] + ages[AGES]) * next_year * np.exp(lost))

    def _stage(self, factor: np.ndarray, transition: np.ndarray | None, ages: np.ndarray, births: np.ndarray) -> Stage:
        assert self.shares is not None
        bands = self.shares.bands
        by_band = np.maximum(band_cover(bands) @ ages, 1e-300)
        share = np.empty((0, ages.shape[1]))
        if self.slices:
            share = people_in(self.slices.ages, ages, self.seed) / by_band[self.slices.band]
        return Stage(factor, transition, share, births / by_band[self.shares.is_youngest].sum(axis=0))

    def _projected(self, control: int) -> dict[int, list[Stage]]:
        """The stages of a control region's areas. Dates between whole years from the survey are interpolated."""
        assert self.forecast is not None and self.rates is not None and self.shares is not None
        forecast, surveyed, members = self.forecast, float(self.forecast.surveyed), band_cover(self.shares.bands)
        areas = np.flatnonzero(forecast.control == control).tolist()
        cohorts = [Cohorts(self.shares.bands, self.rates, area, self.seed) for area in areas]
        fitted = self.rates.pyramid[areas].sum(axis=(0, 1))
        whole_years = [math.floor(year - surveyed) for year in self.years]
        n_steps = max(*whole_years, -1) + 2

        people, kept = np.array([one.start for one in cohorts]) * forecast.growth(control, surveyed), {}
        for year in range(n_steps):
            later, births = zip(
                *(one.advance(own, year) for one, own in zip(cohorts, people, strict=True)), strict=True
            )
            if year in whole_years or year - 1 in whole_years:
                kept[year] = people.reshape(len(areas), 2 * AGES, -1), np.array(births)
            people = migrate(np.array(later), fitted * forecast.growth(control, surveyed + year + 1))
        transitions = [list(islice(one.transitions(), n_steps)) for one in cohorts]

        stages: dict[int, list[Stage]] = {area: [] for area in areas}
        for date, year in zip(self.years, whole_years, strict=True):
            if year < 0:  # cohorts are not traced back
                for area, one in zip(areas, cohorts, strict=True):
                    stages[area].append(self._grown(control, one.start.reshape(2 * AGES, -1), date))
                continue
            weight = date - surveyed - year
            ages, born = (_between(*pair, weight) for pair in zip(kept[year], kept[year + 1], strict=True))
            scale = fitted * forecast.growth(control, date) / np.maximum(ages.sum(axis=(0, 1)), 1e-300)
            for number, (area, one) in enumerate(zip(areas, cohorts, strict=True)):
                transition = _between(transitions[number][year], transitions[number][year + 1], weight)
                factor = scale * (members @ ages[number]) / np.maximum(transition @ one.pyramid, 1e-300)
                stages[area].append(self._stage(factor, transition, ages[number], born[number]))
        return stages


def _between(early: np.ndarray, late: np.ndarray, weight: float) -> np.ndarray:
    return np.asarray((1 - weight) * early + weight * late)
