"""From the config's `projection` and the fitted people to the `Forecast` and `Rates` of a store."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from peoplegrid.age_sex.bands import Band
from peoplegrid.config.model import Projection
from peoplegrid.core.dates import as_date
from peoplegrid.core.errors import ConfigError, InputError
from peoplegrid.core.findings import Findings
from peoplegrid.forecast.cohorts import STREAM, Cohorts, can_project
from peoplegrid.forecast.inputs import MOST_YEARS, Rates, refuse_outside
from peoplegrid.forecast.tables import read_fertility, read_mortality, read_totals
from peoplegrid.model.adjustments import Adjustments

MOST_AREAS = 1000  # whose cohorts are projected; each takes about a tenth of a second in a query
NET_MIGRATION_SD = 0.003  # a year, of the whole map, where neither growth nor totals are given
IMPLAUSIBLE = 2  # the factor by which an official total may differ from the survey's, beside the growth below
IMPOSSIBLE = 30  # the same before the fit, when the survey gives only a rough number
FASTEST = 0.05  # log growth a year


@dataclass(frozen=True)
class Setup:
    """The tables of a projection, as read and checked."""

    projection: Projection
    surveyed: float
    span: np.ndarray  # this and the next are as in `Forecast`
    control: np.ndarray
    area_of_region: np.ndarray
    totals: list[pd.DataFrame]  # by control region, if any are given
    rates: Rates | None  # with an empty pyramid

    @classmethod
    def read(cls, projection: Projection, adjust: Adjustments, findings: Findings | None = None) -> Self:
        labels, surveyed, findings = adjust.labels, adjust.reference, findings or Findings()
        span = np.array([surveyed - MOST_YEARS, surveyed + MOST_YEARS])
        control, totals = adjust.rate_of_region, list[pd.DataFrame]()
        if projection.totals:
            totals, control = read_totals(projection.totals, labels, findings)
            first, last = max(one.date.min() for one in totals), min(one.date.max() for one in totals)
            if last <= surveyed:
                raise InputError(
                    f"`projection.totals` needs a date after the survey's, {as_date(surveyed)}, in every region."
                )
            span = np.clip([min(first, surveyed), last], *span)
        refuse_outside(span, projection.target, "`projection.target`")
        if not (projection.mortality and projection.fertility):
            control, area = np.unique(control, return_inverse=True)
            return cls(projection, surveyed, span, control, area, totals, None)

        mortality, of_mortality = read_mortality(projection.mortality, labels, surveyed, findings)
        fertility, boys, of_fertility = read_fertility(projection.fertility, labels, surveyed, findings)
        areas, area = np.unique(np.column_stack([control, of_mortality, of_fertility]), axis=0, return_inverse=True)
        if len(areas) > MOST_AREAS:
            raise ConfigError(
                f"`projection` gives {len(areas):,} regions rates or totals of their own, and cohorts can be projected "
                f"for {MOST_AREAS:,}. Give them for a larger level of `regions`."
            )
        rates = Rates(mortality, fertility, boys, areas[:, 1:], np.empty((len(areas), 0, 0)))
        return cls(projection, surveyed, span, areas[:, 0], area.ravel(), totals, rates)

    def check_totals(self, people: np.ndarray, findings: Findings) -> None:
        """Set the official totals beside the rough people of each smallest region."""
        rough = np.bincount(self.control[self.area_of_region], people)
        for control in np.flatnonzero(rough).tolist():
            _refuse_implausible(self.totals[control], rough[control], self.surveyed, IMPOSSIBLE)
            try:
                _refuse_implausible(self.totals[control], rough[control], self.surveyed)
            except InputError as error:
                findings.warn(f"{error} The run will stop if the fit confirms this.")

    def official_path(self, fitted: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The knots and log growth that bring the (areas, draws) fitted people to the official totals.

        A series that starts after the survey is joined to the fitted people. One that spans its date replaces them.
        """
        knots = np.unique(np.concatenate([[self.surveyed], *(series.date for series in self.totals)]))
        log_growth = np.zeros((len(self.totals), len(knots), fitted.shape[1]))
        for control, series in enumerate(self.totals):
            people = fitted[self.control == control].sum(axis=0)
            if not people.all():  # the region lies off the map
                continue
            _refuse_implausible(series, people.mean(), self.surveyed)
            error = np.random.default_rng([seed, 3, control, STREAM]).standard_normal(len(people))
            relative = (series.se / series.people).to_numpy()[:, None]
            logs = np.log(np.outer(series.people, 1 / people)) + relative * (error - relative / 2)
            dates = series.date.to_numpy()
            if dates[0] > self.surveyed:
                dates, logs = np.append(self.surveyed, dates), np.vstack([np.zeros(len(people)), logs])
            weights = np.column_stack([np.interp(knots, dates, one) for one in np.eye(len(dates))])
            log_growth[control] = weights @ logs
        return knots, log_growth

    def natural_path(self, bands: Sequence[Band], rates: Rates, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The knots and log growth of the whole map by its births and deaths, with a net migration of mean zero."""
        years = np.arange(MOST_YEARS + 2)
        totals = np.zeros((len(years), rates.pyramid.shape[2]))
        for area in range(len(rates.pyramid)):
            cohorts = Cohorts(bands, rates, area, seed)
            people = cohorts.start
            for year in years.tolist():
                totals[year] += people.sum(axis=(0, 1))
                people = cohorts.advance(people, year)[0]
        migration = NET_MIGRATION_SD * np.random.default_rng([seed, 4, STREAM]).standard_normal(totals.shape[1])
        return self.surveyed + years, (np.log(totals / totals[0]) + np.outer(years, migration))[None]

    def steady_path(self, yearly: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The knots and log growth from (rates, draws) log growth a year."""
        return self.surveyed + np.arange(2), np.stack([np.zeros(yearly.shape), yearly], axis=1)


def refuse_coarse_bands(bands: Sequence[Band]) -> None:
    if not can_project(bands):
        raise ConfigError(
            f"Cohorts cannot be projected from the bands {', '.join(band.name for band in bands)}. The youngest must "
            "end by 20 and the oldest start at 45 or later. Give finer ages, or remove `mortality` and `fertility`."
        )


def _refuse_implausible(series: pd.DataFrame, people: float, surveyed: float, factor: float = IMPLAUSIBLE) -> None:
    beyond = np.abs(np.log(series.people / people)) - FASTEST * np.abs(series.date - surveyed)
    if beyond.max() > np.log(factor):
        worst = series.loc[beyond.idxmax()]
        raise InputError(
            f"`projection.totals` gives {worst.people:,.0f} people on {as_date(worst.date)} to a region that had about "
            f"{people:,.0f} at the survey. Check that it is in people and not thousands, and that all of it is mapped."
        )
