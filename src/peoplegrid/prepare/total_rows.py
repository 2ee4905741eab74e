"""Leaving out a spreadsheet's totals and subtotals, which would otherwise pass for very large places."""

import contextlib
import functools
from collections.abc import Sequence

import geopandas as gpd
import numpy as np
import pandas as pd

from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings, some
from peoplegrid.io.columns import find_column, has_column, numbers, says_total, select, text
from peoplegrid.io.origins import attributes, origin, refuse
from peoplegrid.io.tables import combine

MANY = 20  # rows, above which no real place is expected to hold exactly as many people as all the others


def unfiltered(source: Source) -> Source:
    """The source to read for `without_totals`: a total is the sum of the rows as they stand in the file."""
    return source.model_copy(update={"where": {}})


def without_totals(rows: pd.DataFrame, source: Source, id_column: str, count: str, findings: Findings) -> pd.DataFrame:
    """The rows that pass the source's `where` and are not totals. A warning names those that are.

    A total has no coordinates, is called a total or has no id, and holds the sum of rows next to it. A row that meets
    only some of these conditions is never dropped: it is kept, or refused if it is unlikely to be a place.
    """
    located = rows.geometry.notna().to_numpy() if isinstance(rows, gpd.GeoDataFrame) else np.zeros(len(rows), bool)
    if len(rows) < 2 or not has_column(rows, count) or (origin(rows).unit == "feature" and located.all()):
        return combine([rows], source)
    sums = _Sums(rows, id_column, count)
    adds_up, wanted = sums.holds_sum_of_neighbours(), select(rows, source.where)
    is_total, remedy = adds_up & ~located, "Remove it, or leave it out with `where`; if it is a place, rename it"

    problem = f"it is called a total, but `{count}` is not the sum of the rows above or below it"
    refuse(rows, wanted & sums.named & ~adds_up & ~located, problem, remedy, sums.ids)
    problem = "it looks like a total of other rows, but has coordinates"
    refuse(rows, wanted & adds_up & located & (sums.people > 0), problem, remedy, sums.ids)

    places = np.flatnonzero(~is_total)
    is_half = (2 * sums.people == sums.people[places].sum()) & (sums.people > 0)
    for row in np.flatnonzero(is_half & wanted & ~is_total).tolist():
        problem = f"`{count}` is the sum of all other rows"
        if len(places) > MANY and not located[row] and sums.other_columns_agree(row, places[places != row]):
            remedy = "Remove it, or leave it out with `where`"
            refuse(rows, np.arange(len(rows)) == row, f"{problem}, so it looks like a total", remedy, sums.ids)
        if len(places) > 2:
            findings.warn(f"{sums.named_rows([row])}: {problem}. It is kept as a place; if it is a total, remove it.")
    if (dropped := is_total & wanted).any():
        findings.warn(f"{sums.named_rows(np.flatnonzero(dropped).tolist())}: left out as totals of other rows.")
    return combine([rows[~is_total].copy()], source)


class _Sums:
    """The evidence that rows are totals: what they are called, and what they add up to."""

    def __init__(self, rows: pd.DataFrame, id_column: str, count: str) -> None:
        has_ids = has_column(rows, id_column)
        used = [find_column(rows, name) for name in (id_column, count) if has_column(rows, name)]
        self.rows = rows
        self.others = [name for name in attributes(rows).columns.drop_duplicates(keep=False) if name not in used]
        self.people = np.nan_to_num(numbers(rows, count, strict=False))
        self.ids = text(rows, id_column) if has_ids else np.full(len(rows), "", object)
        labelled = _called_total(rows, self.others)
        self.named = says_total(self.ids) | (labelled & (self.ids == ""))
        self.possible = self.named | labelled | ((self.ids == "") & has_ids)

    def named_rows(self, positions: Sequence[int]) -> str:
        about, index, ids = origin(self.rows), self.rows.index, self.ids
        listed = some(f"{index[row]} ({ids[row]!r})" if ids[row] else index[row] for row in positions)
        return f"{about.name}, {about.unit} {listed}"

    def holds_sum_of_neighbours(self) -> np.ndarray:
        """A row that is named as a total may sum one row. Any other must sum several, in a second column too."""
        parts, found = np.flatnonzero(~self.possible), np.zeros(len(self.people), bool)
        running = np.concatenate([[0], np.cumsum(self.people[parts])])
        for row in np.flatnonzero(self.possible).tolist():
            summed = parts[_summed_run(running, int(np.searchsorted(parts, row)), self.people[row])]
            if self.named[row]:
                found[row] = len(summed) > 0 or self.people[row] == 0
            else:
                found[row] = len(summed) > 1 and self.other_columns_agree(row, summed)
        return found

    def other_columns_agree(self, row: int, summed: np.ndarray) -> bool:
        """Whether a second column adds up too, or the row holds no other number."""
        filled = [values for values in self._other_numbers if values[row] > 0]
        return not filled or any(np.isclose(values[row], np.nansum(values[summed]), rtol=1e-4) for values in filled)

    @functools.cached_property
    def _other_numbers(self) -> list[np.ndarray]:
        found = []
        for name in self.others:
            with contextlib.suppress(InputError):  # the decimal mark of a column that may never be used is in doubt
                found.append(numbers(self.rows, name, strict=False))
        return found


def _called_total(rows: pd.DataFrame, names: list[str]) -> np.ndarray:
    """Where a column says "total". One that says so in most rows, as of sex or coverage, means something else."""
    found = np.zeros(len(rows), bool)
    for name in names:
        if pd.api.types.infer_dtype(rows[name]) == "string" and (says := says_total(rows[name])).mean() <= 0.5:
            found |= says
    return found


def _summed_run(running: np.ndarray, at: int, total: float) -> slice:
    """The rows that end or start at a position and add up to `total`, from their cumulative sum; or all; or none."""
    start, end = np.searchsorted(running, [running[at] - total - 1e-6, running[at] + total - 1e-6])
    for first, last in ((start, at), (at, end), (0, len(running) - 1)):
        if first < last < len(running) and abs(running[last] - running[first] - total) < 1e-6:
            return slice(first, last)
    return slice(0, 0)
