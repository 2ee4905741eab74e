"""What the store keeps so that a query can ask for any date."""

from dataclasses import dataclass

import numpy as np

from peoplegrid.core.dates import as_date
from peoplegrid.core.errors import InputError
from peoplegrid.core.files import Arrays

MOST_YEARS = 50  # before or after the survey
PAST_YEARS = 15  # of rates before the survey, in which its children were born
RATE_YEARS = PAST_YEARS + MOST_YEARS + 2


@dataclass(frozen=True)
class Rates(Arrays):
    """Rates by single year of age, for each year from PAST_YEARS before the survey. Areas may share a table."""

    mortality: np.ndarray  # float32 (tables, RATE_YEARS, 2, AGES): deaths for each year lived
    fertility: np.ndarray  # float32 (tables, RATE_YEARS, AGES): births for each year that a woman lives
    boys: np.ndarray  # (tables,) of fertility: their share of births
    table: np.ndarray  # (areas, 2): each area's table of mortality, and of fertility
    pyramid: np.ndarray  # (areas, bands, draws): the people at the survey's date


@dataclass(frozen=True)
class Forecast(Arrays):
    """A *control region* is all the regions that share one growth rate or one series of official totals.

    An *area* is all the regions of a control region that share their mortality and fertility too.
    """

    surveyed: np.ndarray  # (): the date to which the fit refers
    target: np.ndarray  # (): that of the map
    span: np.ndarray  # (2,): the first and last dates that can be asked for
    area: np.ndarray  # (groups,): of each group of cells
    control: np.ndarray  # (areas,): its control region
    knots: np.ndarray  # (knots,): two or more dates, rising
    log_growth: np.ndarray  # (control regions, knots, draws): from the fitted people to those at each knot
    to_target: np.ndarray  # float32 (groups, draws): the people on the map for each fitted person

    def growth(self, control: int, year: float) -> np.ndarray:
        """A control region's people at a date for each fitted person, (draws,). Its log is linear between knots."""
        after = int(np.searchsorted(self.knots, year).clip(1, len(self.knots) - 1))
        weight = (year - self.knots[after - 1]) / (self.knots[after] - self.knots[after - 1])
        early, late = self.log_growth[control, after - 1 : after + 1]
        return np.asarray(np.exp((1 - weight) * early + weight * late))


def refuse_outside(span: np.ndarray, year: float, what: str) -> None:
    first, last = map(as_date, span.tolist())
    if not first <= as_date(year) <= last:
        raise InputError(
            f"{what} is {as_date(year)}, but the projection reaches only from {first} to {last}. It goes at most "
            f"{MOST_YEARS} years from the survey, and not past the dates of any `projection.totals`."
        )
