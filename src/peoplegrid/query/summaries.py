"""From the draws of zones to their table: its figures, its notes, and how its numbers are shown."""

import logging
import re
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from peoplegrid.core.findings import some
from peoplegrid.draws.summaries import draws_needed, quantile, summary_columns
from peoplegrid.io.columns import free_names
from peoplegrid.language import stored
from peoplegrid.population.zones import UNSETTLED, Drawn, Population
from peoplegrid.query.options import Question
from peoplegrid.query.verdict import Verdict
from peoplegrid.query.zones import Zones, add_note, told

log = logging.getLogger(__name__)
OUTSIDE = stored("outside the mapped area")
PARTLY_MAPPED = stored("{share:.1%} of its area is mapped")
HARDLY_MAPPED = stored("under 0.1% of its area is mapped")
COUNT, DECIMAL, PERCENT, RATE = "#,##0", "#,##0.0", "0.0%", "#,##0.000"
FORMATS = {  # of our own columns, by the pattern of their names
    r"mean|sd|q\d+|lower|upper|plan|off_map|no_data|supply_.*": COUNT,
    r"p_above|p_below|\w+_share|share(_lower|_upper)?": PERCENT,
    r"per_person.*": RATE,
}


def completed(zones: Zones, drawn: Drawn) -> Drawn:
    """The draws, changed in place for zones that stand for more than their shapes."""
    is_empty = zones.is_rest[drawn.zones] & np.isnan(drawn.extrapolated_share)  # everyone is reached
    for column in (drawn.expected, drawn.people, drawn.off_map, drawn.extrapolated_share):
        column[is_empty] = 0
    if zones.is_whole_map:
        drawn.mapped_share[:] = 1
    return drawn


def zone_notes(zones: Zones, mapped: np.ndarray, remarks: np.ndarray, verdict: Verdict) -> np.ndarray:
    """The zones' own notes, and a word on those that the map does not cover or that have a `Drawn.remark`."""
    notes = zones.notes.copy()
    # Nearest-facility catchments and the land in none of them share out the grid, with its sea, so their mapped
    # share says nothing about missing people.
    mapped = np.where(zones.or_its_subtotals(zones.is_rest | (zones.is_shared & (mapped > 0))), 1, mapped)
    if verdict.note:
        add_note(notes, np.flatnonzero(mapped > 0), verdict.note)
    for zone in np.flatnonzero((remarks != "") & ~(zones.is_rest & (remarks == UNSETTLED))):
        add_note(notes, [zone], remarks[zone])
    for zone in np.flatnonzero(mapped < 0.999):
        said = PARTLY_MAPPED.format(share=mapped[zone]) if mapped[zone] >= 0.001 else HARDLY_MAPPED
        add_note(notes, [zone], said if mapped[zone] else OUTSIDE)
    if (mapped == 0).any():
        has_any = (mapped[~zones.is_rest] > 0).any()
        hint = "" if has_any else ". Check the CRS, and that longitude comes before latitude"
        log.warning("Zones %s have no estimate: %s%s.", OUTSIDE, some(zones.ids[mapped == 0]), hint)
    return notes


def as_table(zones: Zones, columns: dict[str, np.ndarray]) -> gpd.GeoDataFrame:
    """From `Results.columns`, with the zones' ids, attributes and shapes. Notes are told in the current language."""
    zone = np.arange(len(zones.ids)).repeat(len(columns["note"]) // max(1, len(zones.ids)))
    columns = columns | {"note": told(columns["note"])}
    names = sorted(columns, key=lambda name: (name == "note", name == "counted"))  # long words follow the figures
    leading = zones.identifying
    theirs = [values for frame in (leading, zones.attributes) for _, values in frame.items()]
    labels, n_keys = free_names((values.name for values in theirs), ["id", *names, "geometry"]), leading.shape[1]
    given = [(label, values.array[zone]) for label, values in zip(labels, theirs, strict=True)]
    table = [("id", zones.ids[zone]), *given[:n_keys], *((name, columns[name]) for name in names), *given[n_keys:]]
    rows = pd.RangeIndex(len(zone))
    return gpd.GeoDataFrame(
        {name: _plain(values, rows) for name, values in table}, rows, geometry=zones.geometry.array[zone]
    )


def _plain(values: Any, rows: pd.Index) -> Any:
    """Text stays in plain columns, as in pandas 2. R's reticulate cannot convert the string type of pandas 3."""
    if pd.api.types.is_object_dtype(values.dtype) or isinstance(values.dtype, pd.StringDtype):
        return pd.Series(np.asarray(values, object), rows, object, copy=False)
    return values


def number_format(name: str, values: pd.Series) -> str | None:
    """As a spreadsheet is to show one of our columns. Small sums, such as those of a rare weight, keep decimals."""
    if values.dtype.kind != "f":
        return None
    form = next((form for pattern, form in FORMATS.items() if re.fullmatch(pattern, name)), None)
    if form == COUNT and (values.dropna() % 1).any() and values.max() < 100:
        return DECIMAL if values.max() >= 1 else RATE
    return form


def total_off_map(population: Population) -> pd.Series:
    """The mean, sd and quantiles of all the people off the settlement map."""
    whole = np.array([shapely.box(*population.store.grid.bounds)])
    (expected,) = population.each_chunk(whole, population.ask(), lambda drawn: drawn.expected_off_map, 1)
    people = np.random.default_rng([population.store.seed, 8]).poisson(expected).astype(float)
    return pd.DataFrame(statistics(expected, people, Question(), {})).iloc[0]


def chunk_columns(drawn: Drawn, question: Question, thresholds: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A chunk's columns, and `remark` for each of its zones. `thresholds` has a value for every zone."""
    (n_zones, n_rows, n_draws), level = drawn.people.shape, question.level or 0.95
    own = {side: values[drawn.zones].repeat(n_rows) for side, values in thresholds.items()}
    columns = statistics(drawn.expected.reshape(-1, n_draws), drawn.people.reshape(-1, n_draws), question, own)
    if question.by is not None:
        by_class = (n_zones, n_rows // question.n_rows, question.n_rows, n_draws)
        columns |= _class_shares(drawn.expected.reshape(by_class), drawn.people.reshape(by_class), level)
    if weights := drawn.per_person:
        mean = columns["mean"]
        columns |= _ratios("per_person", mean, weights.with_data.ravel(), weights.draws.reshape(-1, n_draws), level)
        columns["no_data"] = np.where(np.isnan(mean), np.nan, weights.no_data.ravel())
    return columns | {
        "mapped_share": drawn.mapped_share.repeat(n_rows),
        "extrapolated_share": drawn.extrapolated_share.repeat(n_rows),
        "off_map": drawn.off_map.ravel(),
        "remark": drawn.remark,
    }


def statistics(
    expected: np.ndarray, people: np.ndarray, question: Question, thresholds: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Columns for rows of draws. `thresholds` holds each row's `above` and `below`, where they were asked for."""
    ordered = np.sort(people, axis=1)
    columns = summary_columns(expected, ordered, question.quantiles)
    if question.level or question.interval:
        columns["lower"], columns["upper"] = interval(ordered, question.level or 0.95, question.interval or "equal")
    for side, threshold in thresholds.items():
        passed = ordered > threshold[:, None] if side == "above" else ordered < threshold[:, None]
        columns[f"p_{side}"] = np.where(np.isnan(threshold + ordered[:, 0]), np.nan, passed.mean(axis=1))
    if question.cost_too_few and question.cost_too_many:
        # Planning for one more person pays while the chance of needing it outweighs the cost of the waste.
        columns["plan"] = quantile(ordered, 1 / (1 + question.cost_too_many / question.cost_too_few))
    return columns


def _ratios(name: str, mean: np.ndarray, total: np.ndarray, draws: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """A column of `mean` ÷ `total`, and two of the equal-tailed interval of its draws. Draws of 0 ÷ 0 are left out."""
    ordered, n_known = np.sort(draws, axis=1), np.isfinite(draws).sum(axis=1)
    columns = {name: np.divide(mean, total, out=np.full(len(mean), np.nan), where=total > 0)}
    for end, probability in (("lower", (1 - level) / 2), ("upper", (1 + level) / 2)):
        position = np.maximum(np.ceil(np.round(probability * n_known, 6)).astype(int), 1) - 1
        columns[f"{name}_{end}"] = ordered[np.arange(len(ordered)), position]
    return columns


def _class_shares(expected: np.ndarray, people: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """Each class's share of its zone, from (zones, classes, rows, draws) draws."""
    mean = expected.mean(axis=3)
    total = np.broadcast_to(mean.sum(axis=1, keepdims=True), mean.shape)
    with np.errstate(invalid="ignore"):
        draws = people / people.sum(axis=1, keepdims=True)
    return _ratios("share", mean.ravel(), total.ravel(), draws.reshape(-1, people.shape[3]), level)


def interval(ordered: np.ndarray, level: float, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """The ends of an interval that holds at least `level` of each row of sorted draws. An open end is NaN."""
    if kind == "equal":
        return quantile(ordered, (1 - level) / 2), quantile(ordered, (1 + level) / 2)
    if kind == "at_most":
        return ordered[:, 0] * 0, quantile(ordered, level)
    if kind == "at_least":
        return quantile(ordered[:, ::-1], level), np.full(len(ordered), np.nan)
    rows, reach = np.arange(len(ordered)), draws_needed(level, ordered.shape[1]) - 1
    widths = ordered[:, reach:] - ordered[:, : ordered.shape[1] - reach]
    # Counts tie, so several intervals can be the shortest: the middle one is taken.
    shortest = np.cumsum(widths == widths.min(axis=1, keepdims=True), axis=1)
    start = (2 * shortest > shortest[:, -1:]).argmax(axis=1)
    return ordered[rows, start], ordered[rows, start + reach]
