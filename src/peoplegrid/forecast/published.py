"""From a demographic table as it is published to one row for each figure of one indicator and variant."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from peoplegrid.age_sex.wording import band_of
from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings, some
from peoplegrid.io.batches import read_kept_rows
from peoplegrid.io.columns import has_column, labels, numbers, text
from peoplegrid.io.origins import origin, refuse, with_origin

# The names that a column may have, the most exact first. They include those of the UN's downloads and data portal.
AGE_COLUMNS = ("AgeGrpStart", "AgeStart", "age", "AgeGrp", "age group", "âge", "edad", "idade")
PERIOD_COLUMNS = ("date", "period", "Time", "year", "période", "année", "año", "ano")
INDICATOR_COLUMNS = ("IndicatorName", "Indicator", "IndicatorShortName", "Series Name", "measure", "indicateur")
VALUE = "Value"  # a column whose name does not say what it holds
CENTRAL_VARIANT = r"(?i)(?:medium|median|estimates?|)(?:[ -]fertility)?(?: variant| scenario)?"
YEAR = r"(?<!\d)(?:19|20|21)\d\d"
PERIOD_HEADING = rf"(?i)(?:x|y|yr|year|pop|population|total)?[ _]?({YEAR}(?:[-–_]\d\d+)*)(?:\*+| \[YR\d+\])?"


@dataclass(frozen=True)
class Indicator:
    name: str
    columns: tuple[str, ...]  # that hold it by their name
    wording: str  # a pattern that finds it in a column of indicators
    is_by_age: bool = True


MORTALITY = Indicator(
    "death rates by age, m(x)",
    ("mx", "nMx", "mxF", "mxM"),
    r"^(?!.*(?:probab|q\(?x))(?:.*(?:\bn?mx\b|m\(x|(?:mortality|death) rate|taux de mortalité))",
)
FERTILITY = Indicator(
    "birth rates by the mother's age",
    ("asfr",),
    r"^(?!.*(?:percent|proportion|total fert))(?:.*(?:\basfr\b|(?:fertility|birth) rate|taux de fécondité))",
)
POPULATION = Indicator(
    "the total population",
    ("population", "total", "people", "count", "PopTotal", "TPopulation1July", "TPopulation1Jan"),
    r"^(?:total population(?: by sex)?|population(?:, total)?)$",
    is_by_age=False,
)


def first_column(frame: pd.DataFrame, names: Sequence[str]) -> str | None:
    return next((name for name in names if has_column(frame, name)), None)


def needed_column(frame: pd.DataFrame, names: Sequence[str]) -> str:
    if name := first_column(frame, names):
        return name
    raise InputError(
        f"{origin(frame).name} has no column {' or '.join(f'`{name}`' for name in names[:4])}. "
        f"Its columns are {some(frame.columns, 20)}. Rename the one that holds it."
    )


def amounts(frame: pd.DataFrame, name: str, *, of_people: bool = False) -> np.ndarray:
    values = numbers(frame, name, of_people=of_people)
    refuse(frame, ~(values >= 0), f"`{name}` is empty or negative", "Fill it in, or leave the row out with `where`")
    return values


def read_published(source: Source, indicator: Indicator, levels: Sequence[str], findings: Findings) -> pd.DataFrame:
    """The rows keep the numbers that they have in the file, so those of a wide table repeat."""
    frame = read_kept_rows(source, [*AGE_COLUMNS, *PERIOD_COLUMNS, *INDICATOR_COLUMNS, *indicator.columns, *levels])
    if frame.empty:
        raise InputError(f"{origin(frame).name} has no rows. Check the file.")
    if not first_column(frame, indicator.columns):
        frame = _of_indicator(frame, indicator, findings)
        frame = frame if has_column(frame, VALUE) else _lengthened(frame, indicator, findings)
    return _of_central_variant(frame, levels, findings)


def _of_indicator(frame: pd.DataFrame, indicator: Indicator, findings: Findings) -> pd.DataFrame:
    if not (column := first_column(frame, INDICATOR_COLUMNS)):
        return frame
    names = pd.Series(labels(frame, column))
    is_wanted = names.str.contains(indicator.wording, case=False).to_numpy()
    others = some(map(repr, names[~is_wanted].unique()))
    if not is_wanted.any():
        raise InputError(
            f"{origin(frame).name}: `{column}` says that it holds {others}, and not {indicator.name}. Give a table "
            f"of that indicator. If this is one, call its column of values `{indicator.columns[0]}`."
        )
    if others:
        findings.warn(f"{origin(frame).name}: the rows whose `{column}` is {others} are not used.")
    return frame[is_wanted]


def _lengthened(frame: pd.DataFrame, indicator: Indicator, findings: Findings) -> pd.DataFrame:
    """A table that has a column for each period, or for each age, with a row for each of those cells instead."""
    if not first_column(frame, PERIOD_COLUMNS) and (dated := [name for name in frame if re.search(YEAR, str(name))]):
        found = {name: re.fullmatch(PERIOD_HEADING, str(name)) for name in dated}
        if strange := [f"`{name}`" for name in found if not found[name]]:
            raise InputError(
                f"{origin(frame).name}: it is not clear what the column {some(strange)} holds. Call it by its year or "
                "period alone, as 2024 or 2020-2025, or remove it."
            )
        across, headings = "period", {name: match[1] for name, match in found.items() if match}
    elif indicator.is_by_age and not first_column(frame, AGE_COLUMNS):
        ages = {name: re.sub(rf"(?i)^(?:{indicator.columns[0]}|x)[ _]?", "", str(name)) for name in frame}
        across, headings = "age", {name: age for name, age in ages.items() if re.search(r"\d", age) and band_of(age)}
    else:
        return frame
    filled = [name for name in headings if any(text(frame, name))]
    if not filled:
        return frame
    if empty := [f"`{name}`" for name in headings if name not in filled]:
        findings.warn(f"{origin(frame).name}: the column {some(empty)} is empty, and is not used.")
    wide = frame.assign(**{name: amounts(frame, name, of_people=not indicator.is_by_age) for name in filled})
    rows = wide.melt(wide.columns.difference(list(headings), sort=False), filled, across, VALUE, ignore_index=False)
    rows[across] = rows[across].map(headings)
    return with_origin(rows, origin(frame))


def _of_central_variant(frame: pd.DataFrame, levels: Sequence[str], findings: Findings) -> pd.DataFrame:
    """Variants that follow one another, as estimates and a projection do, are all used. Of rivals, the medium is."""
    if not has_column(frame, "Variant"):
        return frame
    variant = pd.Series(labels(frame, "Variant"))
    columns = [name for name in (*levels, first_column(frame, PERIOD_COLUMNS)) if name and has_column(frame, name)]
    place_and_period = [labels(frame, name) for name in columns] or [np.zeros(len(frame))]
    is_central = variant.str.fullmatch(CENTRAL_VARIANT)
    if is_central.all() or variant.groupby(place_and_period).nunique().max() == 1:
        return frame
    has_central = is_central.groupby(place_and_period).transform("any").to_numpy(bool)
    remedy = f"Choose among {some(variant.unique(), 20)} with `where: {{Variant: [...]}}`"
    refuse(frame, ~has_central, "its period has no `Variant` that is called medium", remedy)
    unused = some(variant[~is_central].unique())
    findings.warn(f"{origin(frame).name}: the medium `Variant` is used, and not {unused}. Choose another with `where`.")
    return frame[is_central.to_numpy()]
