"""What a planner wants to know of a zone's draws."""

import numpy as np

from peoplegrid.draws.summaries import draws_needed, quantile, summary_columns
from peoplegrid.population.zones import Drawn
from peoplegrid.query.options import Question


def describe(drawn: Drawn, question: Question, thresholds: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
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
