"""Writing an answer, and the sheet of its workbook that a planner reads."""

import bisect
import datetime
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from peoplegrid.io.spreadsheets import Column, Worksheet
from peoplegrid.language import later, retell, tr
from peoplegrid.planning.about import HEADINGS, about_sheet, document_properties, interval_columns, plain
from peoplegrid.planning.answer import Answer
from peoplegrid.planning.campaign import SUPPLY
from peoplegrid.query.formats import write_table
from peoplegrid.query.ids import id_columns
from peoplegrid.query.options import Question
from peoplegrid.query.summaries import number_format

NOTABLE = 0.1  # the share of a zone's people from which a planner is warned
OFF_MAP = later("{share:.0%} of its people are expected outside mapped settlements")
EXTRAPOLATED = later("{share:.0%} of its people live in places unlike any that were surveyed")
MADE = {
    "source": later("Source"),
    "method": later("Method"),
    "distance_km": later("Distance in km"),
    "max_minutes": later("Minutes at most"),
}


def write_answer(answer: Answer, path: Path) -> None:
    """A workbook also gets the sheets that a planner reads, in the current language and with all subtotals."""
    if path.suffix.lower() == ".xlsx":
        write_table(answer.as_asked(), path, [plan_sheet(answer), about_sheet(answer)], document_properties(answer))
    else:
        write_table(answer.as_asked(), path)


def plan_sheet(answer: Answer) -> Worksheet:
    """A row for each zone and class, with each subtotal below its parts; and columns for each group and year."""
    zones, question, ours = answer.zones, answer.question, answer.figures
    n_classes = len(ours) // max(1, len(zones.ids) * question.n_rows)
    zone = np.repeat(_parts_first(zones.parent), n_classes)
    first = (zone * n_classes + np.tile(np.arange(n_classes), len(zones.ids))) * question.n_rows
    columns = [Column(heading, names.iloc[zone]) for heading, names in _names(answer)]
    if zones.names is not None:
        columns.append(Column(tr("Name"), pd.Series(zones.names[zone])))
    if question.by is not None:
        columns.append(Column(tr("Class"), ours["class"].iloc[first]))
    n_names = len(columns)
    for row in range(question.n_rows if len(ours) else 0):
        block, above = ours.iloc[first + row], _block_heading(ours.iloc[row], answer)
        for name, heading in _headings(ours, question).items():
            if name == "mean" or block[name].notna().any():
                columns.append(Column(heading, block[name], number_format(name, block[name]), above))
    if len(answer.sets) > 1:  # how a single set was made is the same in every row, and About says it
        how_made = zones.attributes.filter(items=MADE).dropna(axis=1, how="all")
        columns += [Column(tr(MADE[str(name)]), values.iloc[zone]) for name, values in how_made.items()]
    if any(notes := notes_to_read(ours.iloc[first], question)):
        columns.append(Column(tr("Notes"), pd.Series(notes), wrap_at=62))
    title = tr("{name}: {verdict}", name=answer.results.about.title, verdict=retell(answer.verdict.headline))
    return Worksheet(tr("Plan"), columns, n_names, title, zones.is_subtotal[zone])


def notes_to_read(rows: pd.DataFrame, question: Question) -> np.ndarray:
    """The notes of an answer, with the warnings that a program would take from `off_map` and `extrapolated_share`."""
    notes = rows["note"].to_numpy(object, copy=True)
    is_notable = (rows["off_map"] >= 1) & (question.weight is None)
    off_map = (rows["off_map"] / rows["mean"]).clip(upper=1).where(is_notable)
    for warning, shares in ((OFF_MAP, off_map), (EXTRAPOLATED, rows["extrapolated_share"])):
        for row in np.flatnonzero(shares >= NOTABLE):
            said = tr(warning, share=shares.iloc[row])
            notes[row] = tr("{first}; {second}", first=notes[row], second=said) if notes[row] else said
    return notes


def _parts_first(parent: np.ndarray) -> np.ndarray:
    """The zones in their own order, but gathered above their subtotals."""
    parts = pd.Series(parent).groupby(parent).indices

    def below(row: int) -> Iterator[int]:
        for part in sorted(parts.get(row, []), key=lambda part: part not in parts):  # a zone in no subtotal is last
            yield from below(part)
            yield part

    return np.fromiter(below(-1), int)


def _names(answer: Answer) -> list[tuple[str, pd.Series]]:
    """The headings and values of the columns that name the zones."""
    zones, sets = answer.zones, answer.sets
    if zones.keys.empty:
        heading = id_columns(sets[0].zoning.id) if len(sets) == 1 else []
        return [(plain(next(iter(heading), tr("Zone"))), pd.Series(zones.ids))]
    names, depth = zones.keys.to_numpy(object, copy=True), (zones.keys != "").sum(axis=1).to_numpy()
    for zone in np.flatnonzero(zones.is_subtotal):
        file = sets[bisect.bisect(zones.starts, zone) - 1].file
        total = tr("Total of {name}", name=file) if len(sets) > 1 and file else tr("Total")
        names[zone, depth[zone]] = tr("Subtotal") if depth[zone] else total
    return [(plain(str(name)), pd.Series(values)) for name, values in zip(zones.keys, names.T, strict=True)]


def _block_heading(row: pd.Series, answer: Answer) -> str:
    who = plain(row.get("counted", tr("people")))
    if answer.question.weight is not None:
        who = tr("{who}, weighted", who=who)
    return tr("{who}, {date}", who=who, date=datetime.date.fromisoformat(row["date"])) if "date" in row else who


def _headings(ours: pd.DataFrame, question: Question) -> dict[str, str]:
    """The columns that the plan shows for each group and year."""
    ends = dict(zip(interval_columns(question)[0], (tr("Low"), tr("High")), strict=False))
    others = {name: tr(heading) for name, heading in HEADINGS.items() if name in ours}
    if isinstance(question.above, float):
        others["p_above"] = tr("Chance of more than {n:,.12g}", n=question.above)
    if isinstance(question.below, float):
        others["p_below"] = tr("Chance of fewer than {n:,.12g}", n=question.below)
    supplies = {name: plain(name.removeprefix(SUPPLY)) for name in ours if name.startswith(SUPPLY)}
    return {"mean": tr("Estimate")} | ends | others | supplies
