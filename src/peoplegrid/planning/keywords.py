"""What Python may pass for the options of `query` and `planning`. Their models explain each."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

import pandas as pd

from peoplegrid.query.keywords import File, Names, Shapes, Where

Date = float | str | datetime.date


class ZoneKeywords(TypedDict, total=False):
    name: str | None
    layer: str | None
    crs: str | int | None
    encoding: str | None
    decimal: Literal[".", ","] | None
    x: str | None
    y: str | None
    wkt: str | None
    where: Where
    buffer: float | str | None
    nearest: bool
    max_distance: float | None
    within: Shapes | None
    friction: File | None
    land_cover: File | None
    roads: Shapes | None
    speeds: File | pd.DataFrame | Mapping[Any, float] | None
    max_minutes: float | None


class GroupKeywords(TypedDict, total=False):
    group: Names | None
    year: Date | Iterable[Date] | None


class CountKeywords(GroupKeywords, total=False):
    by: File | None
    breaks: float | Sequence[float] | None
    weight: File | None


class DrawKeywords(ZoneKeywords, CountKeywords, total=False):
    subtotals: bool | None


class TotalKeywords(CountKeywords, total=False):
    quantiles: Sequence[float]
    level: float | None
    interval: Literal["equal", "hdi", "at_least", "at_most"] | None
    above: float | str | None
    below: float | str | None
    cost_too_many: float | None
    cost_too_few: float | None
    language: str
    whole: bool
    supplies: Mapping[str, float] | Names


class AggregateKeywords(DrawKeywords, TotalKeywords):
    pass
