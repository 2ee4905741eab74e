"""Reading tables of mortality, fertility and official totals, for the nation or by region."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from peoplegrid.age_sex.graduation import AGES
from peoplegrid.age_sex.wording import band_of, sexes_of
from peoplegrid.config.sources import Source
from peoplegrid.core.dates import as_date
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings, some
from peoplegrid.forecast.inputs import PAST_YEARS, RATE_YEARS
from peoplegrid.forecast.published import (
    AGE_COLUMNS,
    FERTILITY,
    MORTALITY,
    PERIOD_COLUMNS,
    POPULATION,
    VALUE,
    amounts,
    first_column,
    needed_column,
    read_published,
)
from peoplegrid.io.columns import find_column, has_column, label_key, label_keys, numbers, text, years
from peoplegrid.io.origins import origin, refuse
from peoplegrid.prepare.prepared import Labels

SEX_COLUMNS = ("sex", "gender", "sexe", "sexo")
# The UN's columns of totals: the people in one unit, and the part of the year that has passed when they are counted.
UN_TOTALS = {"PopTotal": (1000, 0.5), "TPopulation1July": (1000, 0.5), "TPopulation1Jan": (1000, 0)}
BOYS_PER_GIRL = 1.05
FARTHEST = 10  # years from the survey to the nearest period of a table
MOST_CHILDREN, FEWEST_CHILDREN = 10, 0.3  # that the fertility of any population gives a woman
LIFE_EXPECTANCY = (15, 110)  # the same for mortality, in a table's median period
SHORTEST_LIFE = 3  # in any one period, since war and famine have brought it well below 15


@dataclass(frozen=True)
class ByRegion:
    """The rows of a table, in sets that each serve some of the smallest regions."""

    tables: list[pd.DataFrame]
    of_region: np.ndarray

    @classmethod
    def of(cls, frame: pd.DataFrame, labels: Labels, findings: Findings, *, are_sums: bool = False) -> "ByRegion":
        """Rows name their regions in columns called as in `regions.levels`, and an empty name stands for any.

        A region takes the rows that name it most exactly. Rows that `are_sums` over regions must serve all of those.
        """
        depths = [depth for depth, level in enumerate(labels.levels) if has_column(frame, level)]
        columns = [label_keys(text(frame, labels.levels[depth])) for depth in depths]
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
        _note_unmapped(frame, code, names, n_named > 0, findings)
        used, of_region, n_served = np.unique(of_region, return_inverse=True, return_counts=True)
        if are_sums:
            problem = "part of its area has a total of its own, so this may be the total of the whole or of the rest"
            remedy = "Give every part its own rows, or keep only those of the whole"
            refuse(frame, np.isin(code, used[n_served < n_named[used]]), problem, remedy)
        return cls([frame[code == number] for number in used], of_region)


def _matches(paths: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Whether paths of regions lie in what is named. The last axis is the level, and the others are broadcast."""
    return np.asarray(((paths == names) | (names == "")).all(axis=-1))


def _note_unmapped(
    frame: pd.DataFrame, code: np.ndarray, names: np.ndarray, is_mapped: np.ndarray, findings: Findings
) -> None:
    """`code` is each row's place in `names`. A name that shares no period with a mapped one may be its misspelling."""
    if is_mapped.all():
        return
    regions = np.array(["/".join(filter(None, name)) for name in names], object)
    if column := first_column(frame, PERIOD_COLUMNS):
        has_period = pd.crosstab(code, text(frame, column)).to_numpy() > 0
        fills_gap = ~is_mapped & ~(has_period @ has_period[is_mapped].T).all(axis=1)
        problem = "its region is not on the map, and has only periods that a mapped region lacks"
        refuse(frame, fills_gap[code], problem, "Correct its spelling, or leave it out with `where`", regions[code])
    findings.warn(
        f"{origin(frame).name}, row {some(frame.index[~is_mapped[code]].unique())}: not used, because the map has no "
        f"region {some(map(repr, regions[~is_mapped]))}."
    )


@dataclass(frozen=True)
class Schedules:
    """One region's rates in each of its periods, in order."""

    periods: list[str]  # as the table writes them
    middles: np.ndarray
    rates: np.ndarray  # (periods, AGES)

    def by_year(self, surveyed: float) -> np.ndarray:
        """(RATE_YEARS, AGES) rates. They are linear between the middles of periods, and constant beyond the table."""
        dates = surveyed - PAST_YEARS + 0.5 + np.arange(RATE_YEARS)
        return np.column_stack([np.interp(dates, self.middles, at_age) for at_age in self.rates.T])


def read_mortality(
    source: Source, labels: Labels, surveyed: float, findings: Findings
) -> tuple[np.ndarray, np.ndarray]:
    """`Rates.mortality`, and the table of each smallest region."""
    regional = ByRegion.of(read_published(source, MORTALITY, labels.levels, findings), labels, findings)
    by_sex = []
    for sex, topic in (("f", "Females"), ("m", "Males")):
        tables = [_life_tables(*_of_sex(frame, sex), surveyed) for frame in regional.tables]
        findings.read[topic] = f"life expectancy at birth: {_by_period(tables, life_expectancy, '.1f', surveyed)}"
        by_sex.append([table.by_year(surveyed) for table in tables])
    return np.stack(by_sex, axis=2).astype(np.float32), regional.of_region


def read_fertility(
    source: Source, labels: Labels, surveyed: float, findings: Findings
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`Rates.fertility` and `Rates.boys`, and the table of each smallest region."""
    regional = ByRegion.of(read_published(source, FERTILITY, labels.levels, findings), labels, findings)
    tables, boys = [], []
    for frame in regional.tables:
        tables.append(_schedules(frame, needed_column(frame, (*FERTILITY.columns, VALUE)), surveyed, _birth_rates))
        ratio = amounts(frame, "srb") if has_column(frame, "srb") else np.full(len(frame), BOYS_PER_GIRL)
        ratio = np.where(ratio > 50, ratio / 100, ratio)
        refuse(frame, np.abs(ratio - 1.1) > 0.3, "`srb` is no sex ratio at birth", "Give boys per girl, such as 1.05")
        boys.append(ratio.mean() / (1 + ratio.mean()))
    findings.read["Fertility"] = f"children per woman: {_by_period(tables, np.sum, '.2f', surveyed)}"
    return np.array([table.by_year(surveyed) for table in tables], np.float32), np.array(boys), regional.of_region


def _by_period(tables: list[Schedules], figure: Callable[[np.ndarray], float], form: str, surveyed: float) -> str:
    """A figure for each period that a projection can use, as a range if regions differ."""
    found: dict[tuple[float, str], list[float]] = {}
    for table in tables:
        for middle, period, rates in zip(table.middles, table.periods, table.rates, strict=True):
            if 0 <= middle - surveyed + PAST_YEARS <= RATE_YEARS:
                found.setdefault((middle, period), []).append(figure(rates))
    said = []
    for (_, period), values in sorted(found.items()):
        ends = dict.fromkeys(format(end, form) for end in (min(values), max(values)))
        said.append(f"{' to '.join(ends)} in {period}")
    return ", ".join(said)


def read_totals(source: Source, labels: Labels, findings: Findings) -> tuple[list[pd.DataFrame], np.ndarray]:
    """Series with the columns date, people and se, in order of date; and the series of each smallest region."""
    table = read_published(source, POPULATION, labels.levels, findings)
    regional, series = ByRegion.of(table, labels, findings, are_sums=True), []
    dated = first_column(table, ("date", "year")) or needed_column(table, PERIOD_COLUMNS)
    column = needed_column(table, (*POPULATION.columns, VALUE))
    unit, part_of_year = UN_TOTALS.get(column, (1, 0.5 if dated == "Time" else 0))
    for frame in regional.tables:
        is_year = np.array([len(value) == 4 for value in label_keys(text(frame, dated))])
        date = years(frame, dated) + part_of_year * is_year
        people = unit * amounts(frame, column, of_people=unit == 1)
        refuse(frame, people == 0, "the total is 0", "Give the people of the whole region, or delete the row")
        _refuse_repeats(frame, [date], column, "its date is given twice")
        se = unit * np.nan_to_num(numbers(frame, "se")) if has_column(frame, "se") else np.zeros(len(frame))
        refuse(frame, (se < 0) | (se > people / 2), "`se` is not 0 to half of the total", "Give it in the same unit")
        series.append(pd.DataFrame({"date": date, "people": people, "se": se}).sort_values("date"))
    sums = pd.concat([one.set_index("date").people for one in series], axis=1, join="inner").sum(axis=1)
    if len(sums):
        findings.read["Totals"] = ", ".join(
            f"{sums[date]:,.0f} on {as_date(date)}" for date in sums.index[[0, -1]].unique()
        )
    return series, regional.of_region


def _refuse_repeats(frame: pd.DataFrame, keys: Sequence[np.ndarray], column: str, problem: str) -> None:
    """The remedy names the columns in which such rows differ, other than those of fractional numbers."""
    group = pd.MultiIndex.from_arrays(keys).factorize()[0]
    if not (repeats := pd.Index(group).duplicated()).any():
        return
    rivals = frame[group == group[repeats][0]].drop(columns=find_column(frame, column))
    names = rivals.columns.drop_duplicates(keep=False)
    values = {name: pd.Series(text(rivals, name)).drop_duplicates() for name in names}
    differing = [
        f"`{name}` ({some(found, 3)})"
        for name, found in values.items()
        if len(found) > 1 and not found.str.fullmatch(r"\d*[.,]\d+").any()
    ]
    remedy = "Keep one country and variant with `where`, as in `where: {Location: Brazil}`, or name each row's region"
    refuse(frame, repeats, problem, f"{remedy}. The rows differ in {some(differing, 8) or 'no label'}")


def _of_sex(frame: pd.DataFrame, sex: str) -> tuple[pd.DataFrame, str]:
    """The rows and the column of one sex's death rates. A table that has no sexes serves both."""
    if has_column(frame, own := f"mx{sex.upper()}"):
        return frame, own
    if column := first_column(frame, SEX_COLUMNS):
        written = text(frame, column)
        sexes = pd.Series(written).map(sexes_of(written) | {"": ""})
        problem = f"`{find_column(frame, column)}` is not a known sex"
        refuse(frame, sexes.isna().to_numpy(), problem, "Write female, male or both", written)
        if (sexes != "").any():
            if not (sexes == sex).any():
                lacking = "females" if sex == "f" else "males"
                raise InputError(f"{origin(frame).name} has no rows for {lacking}. List both sexes' files in `path`.")
            frame = frame[(sexes == sex).to_numpy()]
    return frame, needed_column(frame, (own, "mx", "nMx", VALUE))


def _first_ages(frame: pd.DataFrame) -> np.ndarray:
    name = needed_column(frame, AGE_COLUMNS)
    codes, written = pd.factorize(label_keys(text(frame, name)))
    bands = [band_of(age) if re.search(r"\d", age) and not re.search(r"\d[.,]\d$", age) else None for age in written]
    ages = np.array([band.start if band and not band.sex else -1 for band in bands])[codes]
    refuse(frame, ages < 0, f"`{name}` cannot be read", "Write it as 15 or 15-19", text(frame, name))
    return ages


def _periods(frame: pd.DataFrame, surveyed: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's period as it is written, and its middle."""
    if not (name := first_column(frame, PERIOD_COLUMNS[1:])):
        return np.full(len(frame), "all years"), np.full(len(frame), surveyed)
    written = text(frame, name)
    found = [re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:\+|(?:[-–_/]|to)\s*(\d+))?", period) for period in written]
    unread = np.array([not one for one in found])
    refuse(frame, unread, f"`{name}` cannot be read", "Write it as 2024 or 2020-2025", written)
    return written, np.array([_middle(*map(float, filter(None, one.groups()))) for one in found if one])


def _middle(first: float, last: float | None = None) -> float:
    """Of a year, or of a period such as 2020-2025 or 2020-25."""
    return int(first) + 0.5 if last is None else first + (last - first) % 100 / 2


Schedule = Callable[[pd.DataFrame, np.ndarray, np.ndarray], np.ndarray]


def _schedules(frame: pd.DataFrame, column: str, surveyed: float, schedule: Schedule) -> Schedules:
    rate, age, (written, middle) = amounts(frame, column), _first_ages(frame), _periods(frame, surveyed)
    _refuse_repeats(frame, [middle, age], column, "its age and period are given twice")
    if np.abs(middle - surveyed).min() > FARTHEST:
        raise InputError(
            f"{origin(frame).name} has rates for {middle.min():.0f} to {middle.max():.0f}, and none within {FARTHEST} "
            f"years of the survey in {int(surveyed)}. Add the survey's years."
        )
    (middles, first_rows), rates = np.unique(middle, return_index=True), []
    for period in middles:
        own = np.flatnonzero(middle == period)[np.argsort(age[middle == period])]
        rates.append(schedule(frame.iloc[own], age[own], rate[own]))
    return Schedules(list(written[first_rows]), middles, np.array(rates))


def _life_tables(frame: pd.DataFrame, column: str, surveyed: float) -> Schedules:
    tables = _schedules(frame, column, surveyed, _death_rates)
    problem = f"`{column}` is exactly 1 at the last age, as the probability of dying q(x) is"
    refuse(frame, (tables.rates[:, -1] == 1).all(), problem, "Give the death rates m(x)")
    _refuse_life(frame, float(np.median([life_expectancy(rates) for rates in tables.rates])), LIFE_EXPECTANCY[0])
    return tables


def life_expectancy(rates: np.ndarray) -> float:
    """At birth, with a constant force of mortality in each year of age. The last age is open."""
    rates = np.maximum(rates, 1e-12)
    alive = np.exp(rates - np.cumsum(rates))
    return float(-np.diff(alive, append=0) @ (1 / rates))


def _refuse_life(rows: pd.DataFrame, life: float, shortest: float) -> None:
    is_absurd = not shortest < life < LIFE_EXPECTANCY[1]
    refuse(rows, is_absurd, f"the rates give a life of {life:.0f} years", "Give deaths per person and year, as 0.002")


def _death_rates(rows: pd.DataFrame, start: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """Each rate holds from its age to the next that is given."""
    has_gaps = start[0] > 0 or start[-1] < 60 or np.diff(start).max() > 10
    refuse(rows, has_gaps, "a life table lacks some ages", "Give rates from 0 to 60 or more, at most 10 years apart")
    rates = np.asarray(rate[np.searchsorted(start, np.arange(AGES), "right") - 1])
    _refuse_life(rows, life_expectancy(rates), SHORTEST_LIFE)
    return rates


def _birth_rates(rows: pd.DataFrame, start: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """Age groups are of one width. Rates per thousand women, as the UN gives them, are known by their size."""
    widths = np.unique(np.diff(start))
    has_gaps = len(widths) != 1 or start[0] > 15 or start[-1] < 40
    refuse(rows, has_gaps, "some ages of mothers are lacking", "Give equal age groups, from 15 or less to 44 or more")
    problem = "the rates add up to 100, as percentages of all births do"
    refuse(rows, abs(rate.sum() - 100) < 1, problem, "Give births per woman and year")
    rates, age = np.zeros(AGES), np.arange(AGES)
    fertile = (age >= start[0]) & (age < start[-1] + widths[0])
    rates[fertile] = rate[np.searchsorted(start, age[fertile], "right") - 1]
    if rates.sum() > 1000 * FEWEST_CHILDREN:
        rates /= 1000
    problem = f"the rates give a woman {rates.sum():.3g} children"
    is_absurd = not FEWEST_CHILDREN < rates.sum() < MOST_CHILDREN
    refuse(rows, is_absurd, problem, "Give births per woman and year, or per thousand women")
    return rates
