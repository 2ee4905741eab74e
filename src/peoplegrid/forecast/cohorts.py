"""The cohort-component projection, by sex and single year of age, in steps of one year from the survey's date.

People are (2, AGES, columns) arrays. A column is a draw, or in `transitions` the descendants of one band.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from peoplegrid.age_sex.bands import OPEN, Band
from peoplegrid.age_sex.graduation import AGE, AGES, FEMALE, band_cover, graduate, single_years, smooth_noise
from peoplegrid.forecast.inputs import PAST_YEARS, RATE_YEARS, Rates

STREAM = 0xC0F0  # ends every seed here, so that no draw of people shares its random numbers
EARLY_DEATHS = 0.85  # the share of a year's infant mortality that the infants of any date have already been through
# Standard deviations of the logs of rates: at the survey's date, and of each year's step in a random walk.
MORTALITY_ERROR, FERTILITY_ERROR = (0.1, 0.025), (0.05, 0.03)
MORTALITY_AGES = 30  # years of age over which the error of mortality stays alike
OWN_ERROR = 0.25  # the share of the errors' variance that regions with different tables do not have in common
# Arrivals and departures differ in age even where they cancel: the sd of a year's effect, and its range of ages.
TURNOVER_SD, TURNOVER_AGES = 0.002, 15
# The share of a place's excess of children per woman that its births keep, and the years in which that falls by e.
FERTILITY_KEPT, FERTILITY_FADES = 0.8, 25
CHILD_AGE = 5  # children are those in the bands that start below it
MOST_MIGRATION = 0.3  # of any age in a year; what is left of a gap is spread over all ages alike


def migration_profile(age: np.ndarray) -> np.ndarray:
    """How likely each age is to move: the standard schedule of Rogers and Castro, which peaks at 1 near 23."""
    children, workers = 0.02 * np.exp(-0.1 * age), 0.06 * np.exp(-0.1 * (age - 20) - np.exp(-0.4 * (age - 20)))
    return np.asarray((children + workers + 0.003) / 0.038)


def survival(mortality: np.ndarray) -> np.ndarray:
    """From (2, AGES, ...) death rates, the share that survives into each age within a year, and then in the last."""
    before, after = 0.5 * mortality, 0.5 * mortality  # the hazard in the two halves of each year of age
    before[:, 0], after[:, 0] = EARLY_DEATHS * mortality[:, 0], (1 - EARLY_DEATHS) * mortality[:, 0]
    return np.exp(-np.concatenate([before[:, :1], after[:, :-1] + before[:, 1:], mortality[:, -1:]], axis=1))


def step(people: np.ndarray, survive: np.ndarray, fertility: np.ndarray, boys: float) -> tuple[np.ndarray, np.ndarray]:
    """The people a year later, and the births in that year. `fertility` is (AGES, columns or 1)."""
    later = np.zeros_like(people)
    later[:, 1:] = people[:, :-1] * survive[:, 1:-1]
    later[:, -1] += people[:, -1] * survive[:, -1]
    births = (fertility * (people[FEMALE] + later[FEMALE])).sum(axis=0) / 2
    later[:, 0] = _infants(births, survive, boys)
    return later, births


def _infants(births: np.ndarray, survive: np.ndarray, boys: float) -> np.ndarray:
    return np.asarray(np.array([[1 - boys], [boys]]) * survive[:, 0] * births)


def migrate(people: np.ndarray, total: np.ndarray) -> np.ndarray:
    """(areas, 2, AGES, draws) people after the net migration that brings all areas together to `total`."""
    profile = migration_profile(AGE)[:, None]
    by_age = people.sum(axis=(0, 1))
    rate = (total - by_age.sum(axis=0)) / np.maximum((profile * by_age).sum(axis=0), 1e-30)
    factor = 1 + rate.clip(-MOST_MIGRATION, MOST_MIGRATION) * profile
    return np.asarray(people * (factor * total / np.maximum((factor * by_age).sum(axis=0), 1e-30)))


@dataclass(frozen=True)
class RateErrors:
    """Draws of the errors of one table. Each lasts from year to year, and is shared by neighbouring ages."""

    mortality: np.ndarray  # (AGES, draws): log factors at the survey's date
    mortality_change: np.ndarray  # (years, draws): added to them in each year from the survey
    fertility: np.ndarray  # (years, draws): log factors
    turnover: np.ndarray  # (AGES, draws): the log factor of each age's people in every year

    @classmethod
    def draw(cls, seed: int, table: Sequence[int], draws: int) -> Self:
        def errors(*key: int) -> list[np.ndarray]:
            rng = np.random.default_rng([seed, *key, STREAM])
            walks = rng.standard_normal((2, RATE_YEARS - PAST_YEARS, draws)).cumsum(axis=1)
            return [
                MORTALITY_ERROR[0] * smooth_noise(MORTALITY_AGES, draws, rng),
                MORTALITY_ERROR[1] * walks[0],
                FERTILITY_ERROR[0] * rng.standard_normal(draws) + FERTILITY_ERROR[1] * walks[1],
                TURNOVER_SD * smooth_noise(TURNOVER_AGES, draws, rng),
            ]

        pairs = zip(errors(0), errors(1, *table), strict=True)
        return cls(*(np.sqrt(1 - OWN_ERROR) * common + np.sqrt(OWN_ERROR) * own for common, own in pairs))


class Cohorts:
    """The projection of one area."""

    def __init__(self, bands: Sequence[Band], rates: Rates, area: int, seed: int) -> None:
        of_mortality, of_fertility = rates.table[area].tolist()
        self.bands, self.pyramid = bands, rates.pyramid[area]
        self.mortality, self.fertility = rates.mortality[of_mortality], rates.fertility[of_fertility]
        self.boys, self.is_child = float(rates.boys[of_fertility]), np.array([band.start < CHILD_AGE for band in bands])
        self.errors = RateErrors.draw(seed, (of_mortality, of_fertility), self.pyramid.shape[1])
        self.start = single_years(bands, self.pyramid, seed).reshape(2, AGES, -1)
        self.excess_children = self._excess_children()

    def _excess_children(self) -> np.ndarray:
        """The children that were surveyed over those whom the rates give the surveyed women, (draws,)."""
        children = (band_cover(self.bands)[self.is_child].sum(axis=0) > 0).reshape(2, AGES)
        survive = survival(self.mortality[PAST_YEARS - 1, ..., None])
        alive = np.cumprod(survive[:, :-1, 0], axis=1)
        expected = np.zeros(self.start.shape[-1])
        for age in np.flatnonzero(children.any(axis=0)).tolist():
            # Half a year more than `age` has passed since they were born. Some of the mothers have died since.
            rate = self.fertility[max(PAST_YEARS - 1 - age, 0)]
            rate_then = np.interp(AGE - age - 0.5, AGE, rate * alive[FEMALE], left=0) / alive[FEMALE].clip(1e-3)
            survivors = (np.array([1 - self.boys, self.boys]) * alive[:, age]) @ children[:, age]
            expected += survivors * (rate_then @ self.start[FEMALE])
        return np.asarray((self.pyramid[self.is_child].sum(axis=0) / np.maximum(expected, 1e-30)).clip(0.25, 4))

    def advance(self, people: np.ndarray, year: int) -> tuple[np.ndarray, np.ndarray]:
        """`step` for the draws, before net migration, in the year that starts `year` years after the survey."""
        errors = self.errors
        error = np.exp(errors.mortality + errors.mortality_change[year])
        level = self.excess_children ** _kept(year) * np.exp(errors.fertility[year])
        survive = survival(self.mortality[PAST_YEARS + year, ..., None] * error)
        later, births = step(people, survive, np.outer(self.fertility[PAST_YEARS + year], level), self.boys)
        turned = later * np.exp(errors.turnover)
        return turned * (later.sum(axis=(0, 1)) / np.maximum(turned.sum(axis=(0, 1)), 1e-30)), births

    def transitions(self) -> Iterator[np.ndarray]:
        """For each year from the survey, the people in each band for each surveyed person in each band, at mean rates.

        Births are credited partly to the bands that their mothers were in, and partly to the bands of children. So a
        place with more children per woman than its area has more births, by the share that `_kept` gives.
        """
        members, pyramid = band_cover(self.bands), self.pyramid.mean(axis=1) + 1e-9
        people = (members * graduate(self.bands, pyramid)).T.reshape(2, AGES, -1)
        children = pyramid * self.is_child / pyramid[self.is_child].sum()
        for year in range(RATE_YEARS - PAST_YEARS):
            yield members @ people.reshape(2 * AGES, -1) / pyramid
            survive = survival(self.mortality[PAST_YEARS + year, ..., None])
            level = self.excess_children.mean() ** _kept(year)
            people, births = step(people, survive, level * self.fertility[PAST_YEARS + year, :, None], self.boys)
            credited = (1 - _kept(year)) * births + _kept(year) * births.sum() * children
            people[:, 0] = _infants(credited, survive, self.boys)


def _kept(year: int) -> float:
    """The share of a place's excess of children per woman that its births keep, so many years after the survey."""
    return float(FERTILITY_KEPT * np.exp(-year / FERTILITY_FADES))


def can_project(bands: Sequence[Band]) -> bool:
    """Children must be told from their mothers, and mothers from the old."""
    has_children = all((band.end or OPEN) <= 20 for band in bands if band.start < CHILD_AGE)
    return has_children and all(band.start >= 45 for band in bands if band.end in (None, OPEN))
