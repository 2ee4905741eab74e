"""The workbook's sheet About: the run, how the zones were made, the question, and a key to the plan."""

import datetime
from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from peoplegrid.config.sources import Condition, Filter
from peoplegrid.core.dates import as_date
from peoplegrid.io.spreadsheets import Column, Worksheet
from peoplegrid.language import ENGLISH, current, retell, tr
from peoplegrid.query import wording
from peoplegrid.query.inputs import file_name
from peoplegrid.query.options import FILES, Zoning
from peoplegrid.query.planning.workbook import DATA_SHEET, Context, interval_columns, our_columns, plain
from peoplegrid.query.sets import ZoneSet

Lines = Iterator[tuple[str, str]]


def about_sheet(table: pd.DataFrame, context: Context) -> Worksheet:
    ours = our_columns(table, context)
    groups = dict(zip(ours["group"], ours["counted"], strict=True)) if "counted" in ours else {}
    made_alike = dict.fromkeys(tuple(_about_the_zones(zone_set)) for zone_set in context.sets)
    sections = [
        (wording.RUN_HEADING, list(_about_the_run(context))),
        *((wording.ZONES_HEADING, own) for own in made_alike),
        (wording.QUESTION_HEADING, list(_about_the_question(context, groups))),
        (wording.KEY_HEADING, list(_key(ours, context, groups))),
    ]
    lines = pd.DataFrame([line for heading, own in sections if own for line in [(tr(heading), None), *own]])
    columns = [Column("", lines[0]), Column("", lines[1], wrap_at=120)]
    return Worksheet(tr(wording.ABOUT_SHEET), columns, strong_rows=lines[1].isna().to_numpy())


def _about_the_run(context: Context) -> Lines:
    verdict = context.verdict
    yield tr(wording.RUN), context.name
    yield tr(wording.MAP_DATE), current().date(context.date) if context.date else tr(wording.NO_DATE)
    yield tr(wording.MADE_ON), current().date(datetime.date.today())
    yield tr(wording.VERDICT), f"{retell(verdict.headline)}. {retell(verdict.advice)}"
    if current().code != ENGLISH:
        yield tr("Translation"), tr("This translation was made by a language model.")
    yield from ((tr(wording.CONCERN), retell(finding.answer)) for finding in verdict.concerns)


def _about_the_zones(zone_set: ZoneSet) -> Lines:
    yield tr(wording.ZONES_FILE), zone_set.file or tr(wording.SENT)
    for column, wanted in zone_set.where.items():
        yield tr(wording.KEPT), "; ".join(f"{column} {condition}" for condition in _conditions(wanted))
    if zone_set.removed:
        yield tr(wording.REMOVED), _spelled(list(zone_set.removed))
    yield from ((tr(wording.RENAMED), f"{old} → {new}") for old, new in zone_set.renamed.items())
    yield from _options(zone_set.zoning, wording.ZONE_OPTIONS)


def _conditions(wanted: Filter) -> list[str]:
    if not isinstance(wanted, Condition):
        return [f"= {_spelled(wanted)}"]
    limits = {"≠": wanted.exclude or None, "≥": wanted.min, "≤": wanted.max}
    return [f"{sign} {_spelled(value)}" for sign, value in limits.items() if value is not None]


def _about_the_question(context: Context, groups: Mapping[str, str]) -> Lines:
    question = context.question
    yield from ((tr(wording.GROUP), plain(words)) for words in groups.values())
    if question.years:
        yield tr(wording.DATES), _spelled([current().date(as_date(year)) for year in question.years])
    yield from _options(question, wording.QUESTION_OPTIONS)


def _options(asked: Zoning, headings: Mapping[str, str]) -> Lines:
    """Each option that was given. Files are named without their folders."""
    for name, heading in headings.items():
        value = getattr(asked, name)
        if name in FILES and value is not None:
            is_listed = name == "speeds" and type(value) is dict
            yield tr(heading), file_name(value) or (_spelled(value) if is_listed else tr(wording.SENT))
        elif name not in FILES and value not in (type(asked).model_fields[name].default, []):
            yield tr(heading), tr(wording.INTERVALS[value]) if name == "interval" else _spelled(value)


def _spelled(value: object) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {_spelled(part)}" for key, part in value.items())
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ("; " if all(isinstance(one, float) for one in value) else ", ").join(map(_spelled, value))
    if isinstance(value, bool):
        return tr(wording.YES) if value else tr(wording.NO)
    return current().number(f"{value:.10g}") if isinstance(value, float) else str(value)


def _key(ours: pd.DataFrame, context: Context, groups: Mapping[str, str]) -> Lines:
    question, (ends, level) = context.question, interval_columns(context.question)
    estimate = [tr(wording.WHOLE_KEY)] if question.whole else [tr(wording.ESTIMATE_KEY), tr(wording.UNROUNDED_KEY)]
    if question.weight is not None:
        estimate.append(tr(wording.WEIGHTED_KEY))
    yield tr(wording.ESTIMATE), " ".join(estimate)
    if ends:
        yield tr(wording.INTERVAL), tr(wording.INTERVAL_KEY, percent=round(100 * level, 6))
    yield from ((tr(wording.HEADINGS[name]), tr(key)) for name, key in wording.COLUMN_KEYS.items() if name in ours)
    basis = tr(wording.HEADINGS["plan"]) if "plan" in ours else tr(wording.ESTIMATE)
    for item, group, people in question.supply_list:
        key = wording.GROUP_SUPPLY_KEY if group in groups and len(groups) > 1 else wording.SUPPLY_KEY
        yield plain(item), tr(key, n=people, basis=basis, who=groups.get(group))
    if context.zones.is_subtotal.any():
        yield tr(wording.SUBTOTAL), tr(wording.SUBTOTAL_KEY)
    if context.zones.is_rest.any():
        yield plain(tr(wording.NOT_REACHED)), tr(wording.NOT_REACHED_KEY)
    yield tr(wording.DATA_SHEET, name=DATA_SHEET), tr(wording.DATA_SHEET_KEY)
