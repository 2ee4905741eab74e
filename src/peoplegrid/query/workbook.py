"""The sheets of a workbook: the full table, a plan with plain headings, and what is needed to read them."""

import datetime
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from peoplegrid.draws.summaries import quantile_column
from peoplegrid.io.spreadsheets import Column, Worksheet
from peoplegrid.language import ENGLISH, current, retell, speaking, tr
from peoplegrid.query import wording
from peoplegrid.query.campaign import SUPPLY
from peoplegrid.query.inputs import file_name
from peoplegrid.query.options import FILES, Question
from peoplegrid.query.translation import labels_retold
from peoplegrid.query.verdict import Verdict
from peoplegrid.query.zones import Zones

DATA_SHEET = "zones"
COUNT, DECIMAL, PERCENT, RATE = "#,##0", "#,##0.0", "0.0%", "#,##0.000"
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
    zones: Zones
    question: Question
    zones_file: str | None
    where: Mapping[str, Any]
    shown: Sequence[str] = ()  # the attributes that say how each zone was made, which the plan then shows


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
    zones, question, ours = context.zones, context.question, _our_columns(table, context)
    n_classes = len(table) // max(1, len(zones.ids) * question.n_rows)
    zone = np.repeat(_parts_first(zones.parent), n_classes)
    first = (zone * n_classes + np.tile(np.arange(n_classes), len(zones.ids))) * question.n_rows
    columns = [Column(heading, names.iloc[zone]) for heading, names in _names(zones, question)]
    if question.by is not None:
        columns.append(Column(tr(wording.CLASS), ours["class"].iloc[first]))
    n_names = len(columns)
    for row in range(question.n_rows if len(table) else 0):
        block, above = ours.iloc[first + row], _block_heading(ours.iloc[row], context)
        shown = (
            name for name in _headings(ours, question).items() if name[0] == "mean" or block[name[0]].notna().any()
        )
        columns += [Column(heading, block[name], _format(name, block[name]), above) for name, heading in shown]
    how_made = [name for name in context.shown if zones.attributes[name].notna().any()]
    columns += [Column(tr(wording.MADE[name]), zones.attributes[name].iloc[zone]) for name in how_made]
    if (ours["note"] != "").any():
        columns.append(Column(tr(wording.NOTE), ours["note"].iloc[first]))
    title = tr(wording.TITLE, name=context.name, verdict=retell(context.verdict.headline))
    return Worksheet(tr(wording.PLAN_SHEET), columns, n_names, title, zones.is_subtotal[zone])


def sheets_to_read(table: pd.DataFrame, context: Context) -> list[Worksheet]:
    with speaking(context.question.language, context.counted):
        return [plan_sheet(table, context), about_sheet(table, context)]


def about_sheet(table: pd.DataFrame, context: Context) -> Worksheet:
    sections = {
        tr(wording.RUN_HEADING): _about_the_run(context),
        tr(wording.QUESTION_HEADING): _about_the_question(context),
        tr(wording.KEY_HEADING): _key(_our_columns(table, context), context),
    }
    lines = pd.DataFrame([line for heading, own in sections.items() for line in [(heading, None), *own]])
    columns = [Column("", lines[0]), Column("", lines[1], is_prose=True)]
    return Worksheet(tr(wording.ABOUT_SHEET), columns, strong_rows=lines[1].isna().to_numpy())


def _our_columns(table: pd.DataFrame, context: Context) -> pd.DataFrame:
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


def _names(zones: Zones, question: Question) -> list[tuple[str, pd.Series]]:
    """The headings and values of the columns that name the zones."""
    if zones.keys.empty:
        heading = question.id[0] if isinstance(question.id, list) and question.id else question.id
        return [(_plain(str(heading or tr(wording.ZONE))), pd.Series(labels_retold(zones.ids, zones.is_rest)))]
    names, depth = zones.keys.to_numpy(object, copy=True), (zones.keys != "").sum(axis=1).to_numpy()
    names[:, -1] = labels_retold(names[:, -1], zones.is_rest)
    for zone in np.flatnonzero(zones.is_subtotal):
        names[zone, depth[zone]] = tr(wording.SUBTOTAL) if depth[zone] else tr(wording.GRAND_TOTAL)
    return [(_plain(str(name)), pd.Series(values)) for name, values in zip(zones.keys, names.T, strict=True)]


def _plain(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


def _block_heading(row: pd.Series, context: Context) -> str:
    who = _plain(row.get("counted", tr("people")))
    if context.question.weight is not None:
        who = tr(wording.WEIGHTED, who=who)
    return tr(wording.ON_DATE, who=who, date=row["date"]) if "date" in row else who


def _interval(question: Question) -> tuple[list[str], float]:
    """The columns of the interval's two ends, or none; and the probability between them."""
    if question.level or question.interval:
        return ["lower", "upper"], question.level or 0.95
    if len(set(question.quantiles)) < 2:
        return [], 0
    low, high = min(question.quantiles), max(question.quantiles)
    return [quantile_column(low), quantile_column(high)], high - low


def _headings(ours: pd.DataFrame, question: Question) -> dict[str, str]:
    """The columns that the plan shows for each group and year."""
    ends = dict(zip(_interval(question)[0], (tr(wording.LOW), tr(wording.HIGH)), strict=False))
    others = {name: tr(heading) for name, heading in wording.HEADINGS.items() if name in ours}
    if isinstance(question.above, float):
        others["p_above"] = tr(wording.MORE_THAN, n=question.above)
    if isinstance(question.below, float):
        others["p_below"] = tr(wording.FEWER_THAN, n=question.below)
    supplies = {name: _plain(name.removeprefix(SUPPLY)) for name in ours if name.startswith(SUPPLY)}
    return {"mean": tr(wording.ESTIMATE)} | ends | others | supplies


def _about_the_run(context: Context) -> Iterator[tuple[str, str]]:
    verdict = context.verdict
    yield tr(wording.RUN), context.name
    yield tr(wording.MAP_DATE), context.date.isoformat() if context.date else tr(wording.NO_DATE)
    yield tr(wording.MADE_ON), datetime.date.today().isoformat()
    yield tr(wording.VERDICT), f"{retell(verdict.headline)}. {retell(verdict.advice)}"
    if current().code != ENGLISH:
        yield tr("Translation"), tr("This translation was made by a language model.")
    yield from ((tr(wording.CONCERN), retell(finding.answer)) for finding in verdict.concerns)


def _about_the_question(context: Context) -> Iterator[tuple[str, str]]:
    """Each option that was given, under its own name. Files are named without their folders."""
    yield tr(wording.ZONES_FILE), context.zones_file or tr(wording.SENT)
    if context.where:
        yield "where", _spelled(context.where)
    for name, field in Question.model_fields.items():
        value = getattr(context.question, name)
        if name in FILES and value is not None:
            yield (
                name,
                file_name(value) or (_spelled(value) if name == "speeds" and type(value) is dict else tr(wording.SENT)),
            )
        elif name not in FILES and value != field.default and value != []:
            yield name, _spelled(value)


def _spelled(value: object) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {_spelled(part)}" for key, part in value.items())
    if isinstance(value, list):
        return ", ".join(map(_spelled, value))
    if isinstance(value, bool):
        return tr(wording.YES) if value else tr(wording.NO)
    return current().number(f"{value:.10g}") if isinstance(value, float) else str(value)


def _key(ours: pd.DataFrame, context: Context) -> Iterator[tuple[str, str]]:
    question, (ends, level) = context.question, _interval(context.question)
    estimate = [tr(wording.WHOLE_KEY)] if question.whole else [tr(wording.ESTIMATE_KEY), tr(wording.UNROUNDED_KEY)]
    if question.weight is not None:
        estimate.append(tr(wording.WEIGHTED_KEY))
    yield tr(wording.ESTIMATE), " ".join(estimate)
    if ends:
        yield tr(wording.INTERVAL), tr(wording.INTERVAL_KEY, percent=round(100 * level, 6))
    yield from ((tr(wording.HEADINGS[name]), tr(key)) for name, key in wording.COLUMN_KEYS.items() if name in ours)
    basis = tr(wording.HEADINGS["plan"]) if "plan" in ours else tr(wording.ESTIMATE)
    for item, group, people in question.supply_list:
        yield _plain(f"{item} ({group})" if group else item), tr(wording.SUPPLY_KEY, n=people, basis=basis)
    if context.zones.is_subtotal.any():
        yield tr(wording.SUBTOTAL), tr(wording.SUBTOTAL_KEY)
    if context.zones.is_rest.any():
        yield tr(wording.NOT_REACHED), tr(wording.NOT_REACHED_KEY)
    yield tr(wording.DATA_SHEET, name=DATA_SHEET), tr(wording.DATA_SHEET_KEY)
