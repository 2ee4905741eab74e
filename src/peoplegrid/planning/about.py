"""The workbook's sheet About: the run, how the zones were made, the question, and a key to the plan."""

import datetime
from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from peoplegrid.config.sources import Condition, Filter
from peoplegrid.core.dates import as_date
from peoplegrid.draws.summaries import quantile_column
from peoplegrid.io.spreadsheets import Column, Worksheet
from peoplegrid.language import ENGLISH, current, later, retell, tr
from peoplegrid.planning.answer import Answer
from peoplegrid.planning.options import FILES
from peoplegrid.planning.sets import ZoneSet
from peoplegrid.query.formats import DATA_SHEET
from peoplegrid.query.inputs import file_name
from peoplegrid.query.options import Question, Zoning

Lines = Iterator[tuple[str, str]]
ABOUT = {
    "title": later("Title"),
    "publisher": later("Publisher"),
    "licence": later("Licence"),
    "contact": later("Contact"),
}
ZONE_OPTIONS = {
    "id": later("Named by"),
    "name": later("Column of names"),
    "buffer": later("Distance around each, in metres"),
    "nearest": later("People go to the nearest"),
    "max_distance": later("Longest distance, in metres"),
    "within": later("Catchments stay inside"),
    "friction": later("Minutes per metre"),
    "land_cover": later("Land cover"),
    "roads": later("Roads"),
    "speeds": later("Speeds"),
    "max_minutes": later("Longest journey, in minutes"),
}
QUESTION_OPTIONS = {  # supplies are in the key
    "by": later("Raster of classes"),
    "breaks": later("Breaks between classes"),
    "weight": later("Raster of weights"),
    "quantiles": later("Quantiles"),
    "level": later("Level of the interval"),
    "interval": later("Kind of interval"),
    "above": later("Chance of more than"),
    "below": later("Chance of fewer than"),
    "cost_too_many": later("Cost of one too many"),
    "cost_too_few": later("Cost of one too few"),
    "whole": later("Whole numbers that add up"),
}
INTERVALS = {
    "equal": later("equal tails"),
    "hdi": later("the shortest"),
    "at_least": later("a lower bound"),
    "at_most": later("an upper bound"),
}
HEADINGS = {
    "plan": later("Plan for"),
    "p_above": later("Chance of more"),
    "p_below": later("Chance of fewer"),
    "share": later("Share of zone"),
    "share_lower": later("Share, low"),
    "share_upper": later("Share, high"),
    "per_person": later("Per person"),
    "per_person_lower": later("Per person, low"),
    "per_person_upper": later("Per person, high"),
    "no_data": later("People without data"),
}
COLUMN_KEYS = {
    "plan": later("The number with the least expected cost, given the costs of planning for too many and for too few."),
    "p_above": later("The chance that the true number is above the threshold in the question."),
    "p_below": later("The chance that the true number is below the threshold in the question."),
    "share": later("The class's part of its zone, with a low and a high end."),
    "per_person": later("The average weight of the people who have one, with a low and a high end."),
    "no_data": later("The people who live where the weight raster has no data. They are not in the estimate."),
}
WHOLE_KEY = later(
    "The average of the numbers that the survey and the map allow, rounded so that parts add up to their totals."
)
NOT_REACHED_KEY = later(
    "These people have no facility in their area, are too far from every facility, are cut off by a barrier, or live "
    "where there are no travel data."
)
SUPPLY_KEY = later("The column “{basis}” divided by {n:g}, and rounded up in each zone. A subtotal adds up its zones.")
GROUP_SUPPLY_KEY = later(
    "The column “{basis}” for {who}, divided by {n:g} and rounded up in each zone. A subtotal adds up its zones."
)
DATA_SHEET_KEY = later(
    "The same answer in full, for other programs. There, mean is the estimate, sd its standard deviation, and q025 the "
    "number that the truth stays below with a chance of 2.5%."
)
INTERVAL_KEY = later("The true number lies in this range with a chance of {percent:g}%. Never add up these columns.")


def about_sheet(answer: Answer) -> Worksheet:
    ours = answer.figures
    groups = dict(zip(ours["group"], ours["counted"], strict=True)) if "counted" in ours else {}
    made_alike = dict.fromkeys(tuple(_about_the_zones(zone_set)) for zone_set in answer.sets)
    sections = [
        (tr("These numbers"), list(_about_the_run(answer))),
        *((tr("The zones"), own) for own in made_alike),
        (tr("The question"), list(_about_the_question(answer, groups))),
        (tr("Key"), list(_key(ours, answer, groups))),
    ]
    lines = pd.DataFrame([line for heading, own in sections if own for line in [(heading, None), *own]])
    columns = [Column("", lines[0]), Column("", lines[1], wrap_at=120)]
    return Worksheet(tr("About"), columns, strong_rows=lines[1].isna().to_numpy())


def document_properties(answer: Answer) -> dict[str, str]:
    """By openpyxl's names. A workbook has no property for a licence or a contact, so they go into its description."""
    about = answer.results.about.given
    lines = [tr("{label}: {text}", label=tr(ABOUT[key]), text=text) for key, text in about.items() if key != "title"]
    return {"title": about["title"], "creator": about.get("publisher", "peoplegrid"), "description": "\n".join(lines)}


def _about_the_run(answer: Answer) -> Lines:
    verdict, date = answer.verdict, answer.results.date
    yield from ((tr(ABOUT[key]), text) for key, text in answer.results.about.given.items())
    yield tr("Population map"), answer.results.name
    yield tr("Date of the map"), current().date(date) if date else tr("The map has the date of its survey.")
    yield tr("Workbook made on"), current().date(datetime.date.today())
    yield tr("Verdict"), f"{retell(verdict.headline)}. {retell(verdict.advice)}"
    if current().code != ENGLISH:
        yield tr("Translation"), tr("This translation was made by a language model.")
    yield from ((tr("Concern"), retell(finding.answer)) for finding in verdict.concerns)


def _about_the_zones(zone_set: ZoneSet) -> Lines:
    yield tr("Source"), zone_set.file or tr("Sent with the question")
    for column, wanted in zone_set.zoning.as_source().where.items():
        yield tr("Rows kept"), "; ".join(f"{column} {condition}" for condition in _conditions(wanted))
    if zone_set.removed:
        yield tr("Removed"), _spelled(list(zone_set.removed))
    yield from ((tr("Renamed"), f"{old} → {new}") for old, new in zone_set.renamed.items())
    yield from _options(zone_set.zoning, ZONE_OPTIONS)


def _conditions(wanted: Filter) -> list[str]:
    if not isinstance(wanted, Condition):
        return [f"= {_spelled(wanted)}"]
    limits = {"≠": wanted.exclude or None, "≥": wanted.min, "≤": wanted.max}
    return [f"{sign} {_spelled(value)}" for sign, value in limits.items() if value is not None]


def _about_the_question(answer: Answer, groups: Mapping[str, str]) -> Lines:
    question = answer.question
    yield from ((tr("Group"), plain(words)) for words in groups.values())
    if question.years:
        yield tr("Dates"), _spelled([current().date(as_date(year)) for year in question.years])
    yield from _options(question, QUESTION_OPTIONS)


def _options(asked: Zoning, headings: Mapping[str, str]) -> Lines:
    """Each option that was given. Files are named without their folders."""
    for name, heading in headings.items():
        value = getattr(asked, name)
        if name in FILES and value is not None:
            is_listed = name == "speeds" and type(value) is dict
            yield tr(heading), file_name(value) or (_spelled(value) if is_listed else tr("Sent with the question"))
        elif name not in FILES and value not in (type(asked).model_fields[name].default, []):
            yield tr(heading), tr(INTERVALS[value]) if name == "interval" else _spelled(value)


def _spelled(value: object) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {_spelled(part)}" for key, part in value.items())
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ("; " if all(isinstance(one, float) for one in value) else ", ").join(map(_spelled, value))
    if isinstance(value, bool):
        return tr("yes") if value else tr("no")
    return current().number(f"{value:.10g}") if isinstance(value, float) else str(value)


def _key(ours: pd.DataFrame, answer: Answer, groups: Mapping[str, str]) -> Lines:
    question, (ends, level) = answer.question, interval_columns(answer.question)
    if question.whole:
        estimate = [tr(WHOLE_KEY)]
    else:
        estimate = [tr("The average of the numbers that the survey and the map allow.")]
        estimate.append(tr("Decimals are hidden, so the figures shown may not add up exactly."))
    if question.weight is not None:
        estimate.append(tr("Each person counts by the value of the weight raster where they live."))
    yield tr("Estimate"), " ".join(estimate)
    if ends:
        yield tr("Low, High"), tr(INTERVAL_KEY, percent=round(100 * level, 6))
    yield from ((tr(HEADINGS[name]), tr(key)) for name, key in COLUMN_KEYS.items() if name in ours)
    basis = tr(HEADINGS["plan"]) if "plan" in ours else tr("Estimate")
    for item, group, people in question.supply_list:
        key = GROUP_SUPPLY_KEY if group in groups and len(groups) > 1 else SUPPLY_KEY
        yield plain(item), tr(key, n=people, basis=basis, who=groups.get(group))
    if answer.zones.is_subtotal.any():
        yield tr("Subtotal"), tr("It has a range of its own, which is narrower than the sum of its parts' ranges.")
    if answer.zones.is_rest.any():
        yield plain(tr("not reached")), tr(NOT_REACHED_KEY)
    yield tr("Sheet “{name}”", name=DATA_SHEET), tr(DATA_SHEET_KEY)


def plain(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


def interval_columns(question: Question) -> tuple[list[str], float]:
    """The columns of the interval's two ends, or none; and the probability between them."""
    if question.level or question.interval:
        return ["lower", "upper"], question.level or 0.95
    if len(set(question.quantiles)) < 2:
        return [], 0
    low, high = min(question.quantiles), max(question.quantiles)
    return [quantile_column(low), quantile_column(high)], high - low
