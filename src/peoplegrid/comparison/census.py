"""The people of a census table in each zone, joined by the zones' ids."""

import logging
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from peoplegrid.age_sex.wording import sex_of
from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import some
from peoplegrid.io.columns import (
    find_column,
    has_column,
    label_key,
    labels,
    matching,
    numbers,
    refuse_merged,
    says_total,
    text,
)
from peoplegrid.io.origins import origin, refuse
from peoplegrid.io.tables import read_table
from peoplegrid.query.ids import BETWEEN

log = logging.getLogger(__name__)
USUAL_COUNTS = ("population", "people", "pop", "count")
DATES = ("year", "census year", "period", "time period", "année", "año", "ano")
ALL_AGES = ("all ages", "tous âges", "tous ages", "todas las edades")
CHOOSE = "Keep the rows that count each person once with `where`, as in `sex=all` or `age!=all`"


def census_totals(source: Source, ids: np.ndarray, id_columns: list[str], count: str | None) -> np.ndarray:
    """The sum of the rows that have each of `ids`. It is NaN where there are none, or one of them has no count."""
    if not id_columns:
        raise InputError("A table is joined to the zones by their ids. Name the column with `--id`.")
    rows = read_table(source, expect=[*id_columns, *source.where, *([count] if count else USUAL_COUNTS)])
    id_columns, count = [find_column(rows, name) for name in id_columns], count or _count_column(rows)
    refuse_merged(rows, count)
    about, people = origin(rows), numbers(rows, count, of_people=True)
    refuse(rows, people < 0, f"`{count}` is negative", "Enter the count, or leave it empty if it is not known")
    if about.unit == "row":
        repeated = rows.astype(str).duplicated().to_numpy()
        refuse(rows, repeated, "it repeats an earlier row", "Remove it, or add a column that tells the two apart")
    own = np.array([BETWEEN.join(key) for key in zip(*(text(rows, name) for name in id_columns), strict=True)], object)
    zone = _match(own, ids)
    if (zone < 0).all():
        raise InputError(
            f"No id of {about.name} ({some(own, 3)}) is that of a zone ({some(ids, 3)}). "
            "Name its column of ids with `--other-id`."
        )
    if (totals := (zone < 0) & says_total(own)).any():
        log.warning("%s, %s %s: left out as totals of other rows.", about.name, about.unit, some(rows.index[totals]))
    if (unmatched := (zone < 0) & ~totals).any():
        log.warning("%s has ids that no zone has: %s.", about.name, some(dict.fromkeys(own[unmatched])))
    is_used = zone >= 0
    if (shared := is_used & pd.Index(zone).duplicated(keep=False)).any():
        others = rows.drop(columns=[*id_columns, find_column(rows, count)])
        is_used[shared] = _parts(others[shared], zone[shared], people[shared])
    n_rows = np.bincount(zone[is_used], minlength=len(ids))
    if (n_rows > 1).any():
        log.warning("%s has several rows for %s. They are added up.", about.name, some(ids[n_rows > 1]))
    return np.where(n_rows > 0, np.bincount(zone[is_used], people[is_used], len(ids)), np.nan)


def _parts(rows: pd.DataFrame, zone: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Which of the rows that share a zone count each of its people once.

    A table by sex and age may also have margins, which are called totals in some columns. The rows that are called so
    in the same columns form a set, and all of a zone's sets must have one sum.
    """
    found = pd.DataFrame({name: labels(rows, name) for name in rows.columns.drop_duplicates(keep=False)}, rows.index)
    found = found.loc[:, found.groupby(zone).nunique().max() > 1]
    for name in found:
        if matching(DATES, name):
            problem = f"its zone has rows for several values of `{name}`"
            refuse(rows, found[name].groupby(zone).transform("nunique") > 1, problem, CHOOSE, found[name])
    margins = found.apply(_is_margin).to_numpy(bool)
    sets = pd.Series(people).groupby([zone, *margins.T])
    sums, rounding = sets.transform("sum").groupby(zone), pd.Series(zone).groupby(zone).transform("size") / 2
    differs = (sums.transform("max") - sums.transform("min") > rounding).to_numpy()
    refuse(rows, differs & margins.any(axis=1), "it is called a total, but is not the sum of its zone's parts", CHOOSE)
    number = sets.ngroup()  # the finest set of a zone sorts first
    is_part = (number == number.groupby(zone).transform("min")).to_numpy()
    for groups in [np.arange(len(rows)), *found.to_numpy().T]:
        if _has_unnamed_total(people[is_part], zone[is_part], groups[is_part]):
            refuse(rows, is_part, f"some of these rows, which differ in {some(found)}, add up to others", CHOOSE)
    if not is_part.all():
        about = origin(rows)
        log.warning("%s, %s %s: left out as totals of other rows.", about.name, about.unit, some(rows.index[~is_part]))
    return np.asarray(is_part)


def _is_margin(column: pd.Series) -> np.ndarray:
    """A single letter is too common as the name of a place to be taken for "both"."""
    both_sexes = [label for label in set(column) if sex_of(label) == "" and len(label) > 1]
    return np.asarray(says_total(column) | column.isin(both_sexes) | column.map(label_key).isin(ALL_AGES))


def _has_unnamed_total(people: np.ndarray, zone: np.ndarray, groups: np.ndarray) -> bool:
    """Whether, in most zones, the rows add up to an exact multiple of their largest group, as they do with a total."""
    sums = pd.Series(people).groupby([zone, groups]).sum().groupby(level=0).agg(["sum", "max", "size"])
    sums = sums[(sums["size"] > 2) & (sums["max"] >= 100)]
    times = sums["sum"] / sums["max"]
    return bool(((times % 1 == 0) & (times > 1) & (times < sums["size"])).mean() > 0.5)


def _count_column(rows: pd.DataFrame) -> str:
    found = [name for name in USUAL_COUNTS if has_column(rows, name)]
    if len(found) != 1:
        raise InputError(
            f"It is not clear which column of {origin(rows).name} holds the people: it has {some(rows.columns, 30)}. "
            "Name it with `--count`."
        )
    return found[0]


def _match(own: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Each row's zone, or -1. Letter case and leading zeros count only where they tell two zones or rows apart."""
    zone = np.full(len(own), -1)
    spellings: tuple[Callable[[str], str], ...] = (str, label_key, _without_leading_zeros)
    for spelling in spellings:
        keys = pd.Series([spelling(name) for name in ids])
        keys = keys[~keys.duplicated(keep=False)]
        if spelling is _without_leading_zeros:  # 1 and 01 are two places if the table has both
            keys = keys[~keys.index.isin(zone)]
        known = dict(zip(keys, keys.index, strict=True))
        zone[zone < 0] = [known.get(spelling(name), -1) for name in own[zone < 0]]
    return zone


def _without_leading_zeros(name: str) -> str:
    """As a spreadsheet saves the code 0102."""
    return BETWEEN.join(re.sub(r"^0+(?=\d+$)", "", label_key(part)) for part in name.split(BETWEEN))
