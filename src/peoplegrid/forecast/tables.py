"""Reading tables of mortality, fertility and official totals, for the nation or by region."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from peoplegrid.age_sex.graduation import AGES
from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import some
from peoplegrid.forecast.inputs import PAST_YEARS, RATE_YEARS
from peoplegrid.io.batches import read_kept_rows
from peoplegrid.io.columns import has_column, label_key, numbers, origin, refuse, text, years
from peoplegrid.prepare.prepared import Labels

# The names that a column may have, the most exact first. They include those of the UN's downloads and data portal.
AGE_COLUMNS, PERIOD_COLUMNS = ("AgeGrpStart", "AgeStart", "age", "AgeGrp"), ("period", "Time", "year")
TOTAL_COLUMNS = ("population", "total", "people", "count")
CENTRAL_VARIANTS = ("medium", "median", "estimates", "")
SEX_WORDS = (("f", "female", "females", "women"), ("m", "male", "males", "men"))
BOYS_PER_GIRL = 1.05
FARTHEST = 10  # years from the survey to the nearest period of a table
MOST_CHILDREN, FEWEST_CHILDREN = 10, 0.3  # that the fertility of any population gives a woman
LIFE_EXPECTANCY = (15, 100)  # the same for mortality, in years
ONE_PLACE = "Keep one country and variant with `where`, as in `where: {Location: Brazil}`, or name each row's region"


@dataclass(frozen=True)
class ByRegion:
    """The rows of a table, in sets that each serve some of the smallest regions."""

    tables: list[pd.DataFrame]
    of_region: np.ndarray

    @classmethod
    def read(cls, source: Source, labels: Labels, expect: Sequence[str], *, are_sums: bool = False) -> "ByRegion":
        """Rows name their regions in columns called as in `regions.levels`, and an empty name stands for any.

        A region takes the rows that name it most exactly. Rows that `are_sums` over regions must serve all of those.
        """
        frame = read_kept_rows(source, expect)
        if has_column(frame, "Variant") and len(set(variant := _keys(frame, "Variant"))) > 1:
            frame = frame[np.isin(variant, CENTRAL_VARIANTS)]
        if frame.empty:
            raise InputError(f"{origin(frame).name} has no rows to use. {ONE_PLACE}.")
        depths = [depth for depth, level in enumerate(labels.levels) if has_column(frame, level)]
        columns = [_keys(frame, labels.levels[depth]) for depth in depths]
        if not columns:
            return cls([frame], np.zeros(len(labels.regions), int))
        code, distinct = pd.MultiIndex.from_arrays(columns).factorize()
        paths = np.array([[label_key(path[depth]) for depth in depths] for path in labels.regions], object)
        of_region = np.full(len(paths), -1)
        names, n_named = np.array(list(distinct), object), np.zeros(len(distinct), int)
        for number in np.lexsort((names != "").T):  # larger regions first, so that smaller ones overwrite them
            name = names[number]
            fits = _matches(paths, name)
            of_region[fits], n_named[number] = number, fits.sum()
            # A table may reach beyond the map. But a misspelt region would take a larger one's rows unseen.
            if not fits.any() and (_matches(name, names) & (n_named > 0)).any():
                refuse(frame, code == number, f"'{'/'.join(name)}' is no region of the map", "Correct or delete it")
        if (of_region < 0).any():
            lacking = ["/".join(labels.regions[region]) for region in np.flatnonzero(of_region < 0)]
            remedy = "or add them" if are_sums else "add them, or add rows with an empty region to serve all the rest"
            raise InputError(f"{origin(frame).name} has no rows for {some(lacking)}. Check the spelling, {remedy}.")
        used, of_region, n_served = np.unique(of_region, return_inverse=True, return_counts=True)
        if are_sums:
            problem = "part of its area has a total of its own, so this may be the total of the whole or of the rest"
            remedy = "Give every part its own rows, or keep only those of the whole"
            refuse(frame, np.isin(code, used[n_served < n_named[used]]), problem, remedy)
        return cls([frame[code == number] for number in used], of_region)


def _matches(paths: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Whether paths of regions lie in what is named. The last axis is the level, and the others are broadcast."""
    return np.asarray(((paths == names) | (names == "")).all(axis=-1))


def read_mortality(source: Source, labels: Labels, surveyed: float) -> tuple[np.ndarray, np.ndarray]:
    """`Rates.mortality`, and the table of each smallest region."""
    regional = ByRegion.read(source, labels, AGE_COLUMNS)
    tables = [
        np.stack([_by_year(*_of_sex(frame, sex), surveyed, _death_rates) for sex in range(2)], axis=1)
        for frame in regional.tables
    ]
    return np.array(tables, np.float32), regional.of_region


def read_fertility(source: Source, labels: Labels, surveyed: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`Rates.fertility` and `Rates.boys`, and the table of each smallest region."""
    regional, tables, boys = ByRegion.read(source, labels, AGE_COLUMNS), [], []
    for frame in regional.tables:
        tables.append(_by_year(frame, _column(frame, ("asfr", "Value")), surveyed, _birth_rates))
        ratio = _amounts(frame, "srb") if has_column(frame, "srb") else np.full(len(frame), BOYS_PER_GIRL)
        ratio = np.where(ratio > 50, ratio / 100, ratio)
        refuse(frame, np.abs(ratio - 1.1) > 0.3, "`srb` is no sex ratio at birth", "Give boys per girl, such as 1.05")
        boys.append(ratio.mean() / (1 + ratio.mean()))
    return np.array(tables, np.float32), np.array(boys), regional.of_region


def read_totals(source: Source, labels: Labels) -> tuple[list[pd.DataFrame], np.ndarray]:
    """Series with the columns date, people and se, in order of date; and the series of each smallest region."""
    regional, series = ByRegion.read(source, labels, ("date", "year"), are_sums=True), []
    for frame in regional.tables:
        date, people = years(frame, _column(frame, ("date", "year"))), _amounts(frame, _column(frame, TOTAL_COLUMNS))
        refuse(frame, people == 0, "the total is 0", "Give the people of the whole region, or delete the row")
        refuse(frame, pd.Index(date).duplicated(), "its date is given twice", "Keep one row for each region and date")
        se = np.nan_to_num(numbers(frame, "se")) if has_column(frame, "se") else np.zeros(len(frame))
        refuse(frame, (se < 0) | (se > people / 2), "`se` is not 0 to half of the total", "Give it in people")
        series.append(pd.DataFrame({"date": date, "people": people, "se": se}).sort_values("date"))
    return series, regional.of_region


def _keys(frame: pd.DataFrame, name: str) -> np.ndarray:
    codes, values = pd.factorize(text(frame, name))
    return np.array([label_key(value) for value in values], object)[codes]


def _column(frame: pd.DataFrame, names: Sequence[str]) -> str:
    for name in names:
        if has_column(frame, name):
            return name
    raise InputError(
        f"{origin(frame).name} has no column {' or '.join(f'`{name}`' for name in names)}. "
        f"Its columns are {some(frame.columns)}. Rename the one that holds it."
    )


def _amounts(frame: pd.DataFrame, name: str) -> np.ndarray:
    values = numbers(frame, name)
    refuse(frame, ~(np.isfinite(values) & (values >= 0)), f"`{name}` is empty or negative", "Fill it in")
    return values


def _of_sex(frame: pd.DataFrame, sex: int) -> tuple[pd.DataFrame, str]:
    """The rows and the column of one sex's death rates. A table that has no sexes serves both."""
    if has_column(frame, own := ("mxF", "mxM")[sex]):
        return frame, own
    if has_column(frame, "sex") and np.isin(sexes := _keys(frame, "sex"), SEX_WORDS).any():
        if not np.isin(sexes, SEX_WORDS[sex]).any():
            raise InputError(
                f"{origin(frame).name} has no rows for {SEX_WORDS[sex][2]}. List both sexes' files in `path`."
            )
        frame = frame[np.isin(sexes, SEX_WORDS[sex])]
    return frame, _column(frame, (own, "mx", "Value"))


def _leading_numbers(frame: pd.DataFrame, name: str, example: str) -> list[list[float]]:
    """The one or two numbers of each cell, as in 15, 15-19, 100+ or 2020-2025."""
    values = text(frame, name)
    found = [re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:\+|(?:[-–_]|to)\s*(\d+))?", value) for value in values]
    refuse(frame, np.array([not one for one in found]), f"`{name}` cannot be read", f"Write it as {example}", values)
    return [[float(part) for part in one.groups() if part] for one in found if one]


Schedule = Callable[[pd.DataFrame, np.ndarray, np.ndarray], np.ndarray]


def _by_year(frame: pd.DataFrame, column: str, surveyed: float, schedule: Schedule) -> np.ndarray:
    """(RATE_YEARS, AGES) rates. They are linear between the middles of periods, and constant beyond the table."""
    rate = _amounts(frame, column)
    age = np.array([ends[0] for ends in _leading_numbers(frame, _column(frame, AGE_COLUMNS), "15 or 15-19")])
    middle = np.full(len(frame), surveyed)
    if any(has_column(frame, name) for name in PERIOD_COLUMNS):
        periods = _leading_numbers(frame, _column(frame, PERIOD_COLUMNS), "2024 or 2020-2025")
        middle = np.array([_middle(*ends) for ends in periods])
    refuse(
        frame, pd.MultiIndex.from_arrays([middle, age]).duplicated(), "its age and period are given twice", ONE_PLACE
    )
    if np.abs(middle - surveyed).min() > FARTHEST:
        raise InputError(
            f"{origin(frame).name} has rates for {middle.min():.0f} to {middle.max():.0f}, and none within {FARTHEST} "
            f"years of the survey in {int(surveyed)}. Add the survey's years."
        )
    middles, schedules = np.unique(middle), []
    for period in middles:
        own = np.flatnonzero(middle == period)[np.argsort(age[middle == period])]
        schedules.append(schedule(frame.iloc[own], age[own], rate[own]))
    dates = surveyed - PAST_YEARS + 0.5 + np.arange(RATE_YEARS)
    return np.column_stack([np.interp(dates, middles, at_age) for at_age in np.transpose(schedules)])


def _middle(first: float, last: float | None = None) -> float:
    """Of a year, or of a period such as 2020-2025 or 2020-25."""
    return int(first) + 0.5 if last is None else first + (last - first) % 100 / 2


def _death_rates(rows: pd.DataFrame, start: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """Each rate holds from its age to the next that is given."""
    every_row = np.ones(len(rows), bool)
    if start[0] > 0 or start[-1] < 60 or np.diff(start).max() > 10:
        refuse(
            rows, every_row, "a life table lacks some ages", "Give rates from 0 to 60 or more, at most 10 years apart"
        )
    rates = rate[np.searchsorted(start, np.arange(AGES), "right") - 1]
    life = np.exp(-np.cumsum(rates)).sum()
    if not LIFE_EXPECTANCY[0] < life < LIFE_EXPECTANCY[1]:
        refuse(
            rows, every_row, f"the rates give a life of {life:.0f} years", "Give deaths per person and year, as 0.002"
        )
    return np.asarray(rates)


def _birth_rates(rows: pd.DataFrame, start: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """Age groups are of one width. Rates per thousand women, as the UN gives them, are known by their size."""
    every_row, widths = np.ones(len(rows), bool), np.unique(np.diff(start))
    if len(widths) != 1 or start[0] > 15 or start[-1] < 40:
        refuse(
            rows, every_row, "some ages of mothers are lacking", "Give equal age groups, from 15 or less to 44 or more"
        )
    rates, age = np.zeros(AGES), np.arange(AGES)
    fertile = (age >= start[0]) & (age < start[-1] + widths[0])
    rates[fertile] = rate[np.searchsorted(start, age[fertile], "right") - 1]
    if rates.sum() > 1000 * FEWEST_CHILDREN:
        rates /= 1000
    if not FEWEST_CHILDREN < rates.sum() < MOST_CHILDREN:
        problem = f"the rates give a woman {rates.sum():.3g} children"
        refuse(rows, every_row, problem, "Give births per woman and year, or per thousand women")
    return rates
