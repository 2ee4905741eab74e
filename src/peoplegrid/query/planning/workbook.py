"""The sheets of a workbook: the full table, and a plan with plain headings."""

import bisect
import datetime
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from peoplegrid.draws.summaries import quantile_column
from peoplegrid.io.spreadsheets import Column, Worksheet
from peoplegrid.language import retell, tr
from peoplegrid.query import wording
from peoplegrid.query.ids import id_columns
from peoplegrid.query.options import Question
from peoplegrid.query.planning.campaign import SUPPLY
from peoplegrid.query.sets import ZoneSet
from peoplegrid.query.translation import labels_retold
from peoplegrid.query.verdict import Verdict
from peoplegrid.query.zones import Zones

DATA_SHEET = "zones"
COUNT, DECIMAL, PERCENT, RATE = "#,##0", "#,##0.0", "0.0%", "#,##0.000"
NOTABLE = 0.1  # the share of a zone's people from which a planner is warned
FORMATS = {  # of our own columns, by the pattern of their names
    r"mean|sd|q\d+|lower|upper|plan|off_map|no_data|supply_.*": COUNT,
    r"p_above|p_below|\w+_share|share(_lower|_upper)?": PERCENT,
    r"per_person.*": RATE,
}


@dataclass(frozen=True)
class Context:
    """What a table of zones answers."""

    name: str  # of the run
    counted: str
    date: datetime.date | None
    verdict: Verdict
    sets: Sequence[ZoneSet]
    zones: Zones  # those of all sets, with their subtotals
    question: Question


def number_format(name: str) -> str | None:
    return next((form for pattern, form in FORMATS.items() if re.fullmatch(pattern, name)), None)


def data_sheet(table: pd.DataFrame) -> Worksheet:
    """The table as it is. The user's own attributes, which follow `note`, keep the general format."""
    n_ours = table.columns.get_loc("note") if "note" in table else 0
    columns = [
        Column(str(name), values, _format(str(name), values) if position < n_ours else None)
        for position, (name, values) in enumerate(table.items())
    ]
    return Worksheet(DATA_SHEET, columns, frozen_columns=1)


def plan_sheet(table: pd.DataFrame, context: Context) -> Worksheet:
    """A row for each zone and class, with each subtotal below its parts; and columns for each group and year."""
    zones, question, ours = context.zones, context.question, our_columns(table, context)
    n_classes = len(table) // max(1, len(zones.ids) * question.n_rows)
    zone = np.repeat(_parts_first(zones.parent), n_classes)
    first = (zone * n_classes + np.tile(np.arange(n_classes), len(zones.ids))) * question.n_rows
    columns = [Column(heading, names.iloc[zone]) for heading, names in _names(context)]
    if question.by is not None:
        columns.append(Column(tr(wording.CLASS), ours["class"].iloc[first]))
    n_names = len(columns)
    for row in range(question.n_rows if len(table) else 0):
        block, above = ours.iloc[first + row], _block_heading(ours.iloc[row], context)
        shown = (
            name for name in _headings(ours, question).items() if name[0] == "mean" or block[name[0]].notna().any()
        )
        columns += [Column(heading, block[name], _format(name, block[name]), above) for name, heading in shown]
    if len(context.sets) > 1:  # how a single set was made is the same in every row, and About says it
        how_made = zones.attributes.filter(items=wording.MADE).dropna(axis=1, how="all")
        columns += [Column(tr(wording.MADE[str(name)]), values.iloc[zone]) for name, values in how_made.items()]
    if any(notes := notes_to_read(ours.iloc[first], question)):
        columns.append(Column(tr(wording.NOTE), pd.Series(notes), wrap_at=62))
    title = tr(wording.TITLE, name=context.name, verdict=retell(context.verdict.headline))
    return Worksheet(tr(wording.PLAN_SHEET), columns, n_names, title, zones.is_subtotal[zone])


def notes_to_read(rows: pd.DataFrame, question: Question) -> np.ndarray:
    """The notes of an answer, with the warnings that a program would take from `off_map` and `extrapolated_share`."""
    notes = rows["note"].to_numpy(object, copy=True)
    is_notable = (rows["off_map"] >= 1) & (question.weight is None)
    off_map = (rows["off_map"] / rows["mean"]).clip(upper=1).where(is_notable)
    for warning, shares in ((wording.OFF_MAP, off_map), (wording.EXTRAPOLATED, rows["extrapolated_share"])):
        for row in np.flatnonzero(shares >= NOTABLE):
            said = tr(warning, share=shares.iloc[row])
            notes[row] = tr(wording.TWO_NOTES, first=notes[row], second=said) if notes[row] else said
    return notes


def our_columns(table: pd.DataFrame, context: Context) -> pd.DataFrame:
    return table.loc[:, :"note"].iloc[:, 1 + context.zones.keys.shape[1] :]


def _format(name: str, values: pd.Series) -> str | None:
    """Small sums, such as those of a rare weight, keep their decimals."""
    form = number_format(name) if values.dtype.kind == "f" else None
    if form == COUNT and (values.dropna() % 1).any() and values.max() < 100:
        return DECIMAL if values.max() >= 1 else RATE
    return form


def _parts_first(parent: np.ndarray) -> np.ndarray:
    """The zones in their own order, but gathered above their subtotals."""
    parts = pd.Series(parent).groupby(parent).indices

    def below(row: int) -> Iterator[int]:
        for part in sorted(parts.get(row, []), key=lambda part: part not in parts):  # a zone in no subtotal is last
            yield from below(part)
            yield part

    return np.fromiter(below(-1), int)


def _names(context: Context) -> list[tuple[str, pd.Series]]:
    """The headings and values of the columns that name the zones."""
    zones, sets = context.zones, context.sets
    if zones.keys.empty:
        heading = id_columns(sets[0].zoning.id) if len(sets) == 1 else []
        return [(plain(next(iter(heading), tr(wording.ZONE))), pd.Series(labels_retold(zones.ids, zones.is_rest)))]
    names, depth = zones.keys.to_numpy(object, copy=True), (zones.keys != "").sum(axis=1).to_numpy()
    names[:, -1] = labels_retold(names[:, -1], zones.is_rest)
    for zone in np.flatnonzero(zones.is_subtotal):
        file = sets[bisect.bisect(zones.starts, zone) - 1].file
        total = tr(wording.TOTAL_OF, name=file) if len(sets) > 1 and file else tr(wording.GRAND_TOTAL)
        names[zone, depth[zone]] = tr(wording.SUBTOTAL) if depth[zone] else total
    return [(plain(str(name)), pd.Series(values)) for name, values in zip(zones.keys, names.T, strict=True)]


def plain(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


def _block_heading(row: pd.Series, context: Context) -> str:
    who = plain(row.get("counted", tr("people")))
    if context.question.weight is not None:
        who = tr(wording.WEIGHTED, who=who)
    return tr(wording.ON_DATE, who=who, date=datetime.date.fromisoformat(row["date"])) if "date" in row else who


def interval_columns(question: Question) -> tuple[list[str], float]:
    """The columns of the interval's two ends, or none; and the probability between them."""
    if question.level or question.interval:
        return ["lower", "upper"], question.level or 0.95
    if len(set(question.quantiles)) < 2:
        return [], 0
    low, high = min(question.quantiles), max(question.quantiles)
    return [quantile_column(low), quantile_column(high)], high - low


def _headings(ours: pd.DataFrame, question: Question) -> dict[str, str]:
    """The columns that the plan shows for each group and year."""
    ends = dict(zip(interval_columns(question)[0], (tr(wording.LOW), tr(wording.HIGH)), strict=False))
    others = {name: tr(heading) for name, heading in wording.HEADINGS.items() if name in ours}
    if isinstance(question.above, float):
        others["p_above"] = tr(wording.MORE_THAN, n=question.above)
    if isinstance(question.below, float):
        others["p_below"] = tr(wording.FEWER_THAN, n=question.below)
    supplies = {name: plain(name.removeprefix(SUPPLY)) for name in ours if name.startswith(SUPPLY)}
    return {"mean": tr(wording.ESTIMATE)} | ends | others | supplies
