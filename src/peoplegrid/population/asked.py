"""The groups and the dates that a question asks for, checked against what a plan can give."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from peoplegrid.age_sex import groups as age_groups
from peoplegrid.age_sex.bands import OPEN, Band, parse_band
from peoplegrid.age_sex.groups import Slices
from peoplegrid.core.counted import PEOPLE
from peoplegrid.core.dates import as_date
from peoplegrid.core.errors import InputError
from peoplegrid.forecast.drift import AgeDrift
from peoplegrid.forecast.inputs import refuse_outside
from peoplegrid.forecast.outlook import Outlook
from peoplegrid.language import stored
from peoplegrid.population.derived import Derived, derived_quantities, group_behind, label_of
from peoplegrid.population.plan import Plan
from peoplegrid.population.zone import STREAM

BIRTHS = "births"
EVERYONE = [Band("", 0, OPEN)]  # the one band of a run without age and sex


@dataclass(frozen=True)
class Asked:
    """The groups and dates of a question. Answers have a row for each group and date, with the date running fastest."""

    n_groups: int
    by_age: np.ndarray  # the groups that are some ages or one sex; `slices` has a row for each
    slices: Slices | None
    derived: dict[int, Derived]  # by group. Such a group is first drawn as the one that the quantity follows
    is_births: np.ndarray  # bool (groups,)
    years: list[float]  # empty if the results have no date
    outlook: Outlook
    age_drift: list[AgeDrift]  # for each year, if ages are needed
    ageing: np.ndarray  # the standard normal draws of the last cause of `AgeDrift`, which all zones share

    @property
    def n_dates(self) -> int:
        return max(1, len(self.years))

    @property
    def n_rows(self) -> int:
        return self.n_groups * self.n_dates

    @property
    def is_plain(self) -> bool:
        """Whether the one row is everyone, in results that have no date."""
        return not (self.years or self.n_groups > 1 or self.needs_ages or self.derived)

    @property
    def needs_ages(self) -> bool:
        return self.slices is not None or bool(self.is_births.any())


def ask(plan: Plan, groups: Sequence[str], years: Sequence[float]) -> Asked:
    quantities, keys = derived_quantities(plan), [group.strip().lower() for group in groups]
    derived = {number: quantities[key] for number, key in enumerate(keys) if key in quantities}
    drawn = [group_behind(plan, group) for group in groups]
    is_births = np.array([group.strip().lower() == BIRTHS for group in drawn])
    is_everyone = np.array([parse_band(group) == EVERYONE[0] for group in drawn])
    if plan.shares is None and not is_everyone.all():
        if plan.counted != PEOPLE:
            raise InputError(f"These results count {plan.counted}, and have no people to give an age or sex.")
        raise InputError("These results have no age or sex. Add `age_sex` to the config and run again.")
    bands, by_age = plan.shares.bands if plan.shares else EVERYONE, np.flatnonzero(~is_everyone & ~is_births)
    if is_births.any() and any(band.start == 0 and band.end == OPEN for band in bands):
        raise InputError("These results have no band of children, from which `births` could be worked out.")
    slices = Slices.of(bands, [drawn[number] for number in by_age]) if len(by_age) else None
    dates, age_drift, ageing = dates_of(plan, years), [], np.empty(0)
    if plan.forecast:
        spans = [year - float(plan.forecast.surveyed) for year in dates]
        age_drift = [AgeDrift.over(bands, span, has_cohorts=plan.rates is not None) for span in spans]
        ageing = np.random.default_rng([plan.seed, STREAM]).standard_normal(plan.recipe.n_draws)
    outlook = Outlook(plan.shares, plan.forecast, plan.rates, plan.seed, dates, slices, bool(is_births.any()))
    return Asked(len(groups), by_age, slices, derived, is_births, dates, outlook, age_drift, ageing)


def dates_of(plan: Plan, years: Sequence[float]) -> list[float]:
    """The dates of an answer: those asked for, or else the map's, or none if the results have no date."""
    if plan.forecast is None:
        if years:
            raise InputError(
                "These results cannot be carried to another year. Give the survey's date and the growth in "
                "`projection` in the config, and run again."
            )
        return []
    target = float(plan.forecast.target)
    for year in years:
        refuse_outside(plan.forecast.span, year, "`year`")
    return [target if as_date(year) == as_date(target) else year for year in years] or [target]


def describe(plan: Plan, group: str) -> str:
    """Whom a group counts, in words."""
    if group.strip().lower() == BIRTHS:
        return stored("live births in the next 12 months")
    return label_of(plan, group) or age_groups.describe(plan.shares.bands if plan.shares else EVERYONE, group)
