"""The people of a census table in each zone, joined by the zones' ids."""

import logging
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import some
from peoplegrid.io.columns import (
    find_column,
    has_column,
    label_key,
    numbers,
    origin,
    refuse,
    refuse_merged,
    says_total,
    text,
)
from peoplegrid.io.tables import read_table
from peoplegrid.prepare.total_rows import unfiltered, without_totals
from peoplegrid.query.ids import BETWEEN

log = logging.getLogger(__name__)
USUAL_COUNTS = ("population", "people", "pop", "count")


def census_totals(source: Source, ids: np.ndarray, id_columns: list[str], count: str | None) -> np.ndarray:
    """The sum of the rows that have each of `ids`. It is NaN where there are none, or one of them has no count."""
    if not id_columns:
        raise InputError("A table is joined to the zones by their ids. Name the column with `--id`.")
    rows = read_table(unfiltered(source), expect=[*id_columns, *([count] if count else USUAL_COUNTS)])
    id_columns, count = [find_column(rows, name) for name in id_columns], count or _count_column(rows)
    refuse_merged(rows, count)
    rows = without_totals(rows, source, id_columns[-1], count)
    about, people = origin(rows), numbers(rows, count)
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
    n_rows = np.bincount(zone[zone >= 0], minlength=len(ids))
    for note in about.notes:
        log.warning("%s", note)
    if (unmatched := (zone < 0) & ~says_total(own)).any():
        log.warning("%s has ids that no zone has: %s.", about.name, some(dict.fromkeys(own[unmatched])))
    if (n_rows > 1).any():
        log.warning("%s has several rows for %s. They are added up.", about.name, some(ids[n_rows > 1]))
    return np.where(n_rows > 0, np.bincount(zone[zone >= 0], people[zone >= 0], len(ids)), np.nan)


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
