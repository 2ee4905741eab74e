"""What can be asked. These models are the Python keywords, the command's flags and the HTTP API's fields alike."""

import difflib
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, field_validator, model_validator

from peoplegrid.config.base import LanguageCode, Section
from peoplegrid.config.model import Year
from peoplegrid.config.sources import Filter, Source
from peoplegrid.core.dates import as_date
from peoplegrid.core.errors import InputError
from peoplegrid.draws.summaries import QUANTILES

MAX_METRES = 2_000_000
Years = Annotated[list[Year], Field(min_length=1, max_length=100)]
Options = TypeVar("Options", bound=Section)


def _has_no_thousands_mark(value: Any) -> Any:
    """Typed in much of the world, 20.000 is twenty thousand."""
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}([., ]\d{3})+", value.strip()):
        raise ValueError(f"write {value} with no mark between thousands, as {re.sub('[., ]', '', value)}")
    return value


def _is_not_in_percent(value: float) -> float:
    if value > 1:
        raise ValueError("write a probability, such as 0.95 for 95%")
    return value


Probability = Annotated[float, AfterValidator(_is_not_in_percent), Field(gt=0, lt=1)]
Number = Annotated[float, BeforeValidator(_has_no_thousands_mark)]
NumberOrColumn = Annotated[
    float | str | None, Field(union_mode="left_to_right"), BeforeValidator(_has_no_thousands_mark)
]


class Reading(Section):
    """How to read a file."""

    layer: str | None = None
    """The layer or sheet of a file that has several."""
    crs: str | None = None
    """The coordinate system of a file that states none, such as EPSG:32633."""
    encoding: str | None = None
    """The encoding of a text table or shapefile that is not UTF-8 and does not state its own."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where a table leaves it open."""
    x: str | None = None
    """A table's column of longitudes or eastings, if its name is unusual."""
    y: str | None = None
    """A table's column of latitudes or northings, if its name is unusual."""
    wkt: str | None = None
    """A table's column of shapes as well-known text, if its name is unusual."""
    where: dict[str, Filter] | list[str] | str = Field(default={})
    """Keep only the rows that pass conditions such as type=clinic, status!=closed or beds>=10."""

    def as_source(self) -> Source:
        keys = {name: getattr(self, name) for name in Reading.model_fields}
        return parse_options(Source, keys | {"where": parse_where(self.where)})


class Zoning(Reading):
    """Zones, and whom to count in them."""

    id: str | Annotated[list[str], Field(max_length=20)] | None = None
    """The column of zone ids, or several. Features that share an id form one zone."""
    name: str | None = None
    """The column of the zones' names, where their ids are codes. The answer gets a column `name` beside `id`."""
    buffer: NumberOrColumn = None
    """Grow each feature by this many metres, or by those in this column."""
    group: str | Annotated[list[str], Field(min_length=1, max_length=300)] | None = None
    """Count households, or an age-sex group such as under5 or f15_49. Several groups give a row each."""
    year: Year | Years | None = None
    """Count at this date in place of the map's: 2030 (1 January) or 2030-07-01. Several give a row each."""

    @field_validator("year", mode="before")
    @classmethod
    def _is_a_list_if_several(cls, value: Any) -> Any:
        """A range, a tuple or an array stands for a list."""
        return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else value

    @model_validator(mode="after")
    def _buffer_is_in_range(self) -> Self:
        if isinstance(self.buffer, float) and not 0 <= self.buffer <= MAX_METRES:
            raise ValueError(f"`buffer` must be from 0 to {MAX_METRES:,} metres")
        return self

    @property
    def groups(self) -> list[str]:
        return [self.group] if isinstance(self.group, str) else list(dict.fromkeys(self.group or ["all"]))

    @property
    def years(self) -> list[float]:
        """Those that are asked for, with one for each day."""
        asked = [self.year] if isinstance(self.year, float) else self.year or []
        return list({as_date(year): year for year in asked}.values())

    @property
    def n_rows(self) -> int:
        """The rows of the answer for each zone: one for each group and year."""
        return len(self.groups) * max(1, len(self.years))


class Counting(Zoning):
    """Rasters that divide or weight the people of zones."""

    by: Any = None
    """A raster of classes. Each zone gets a row for each class, with its share."""
    breaks: list[float] | None = Field(None, min_length=1, max_length=98)
    """Cut a continuous `by` raster into classes at these values. A value on a break is in the class above."""
    weight: Any = None
    """A raster, such as of prevalence or coverage. Each person counts by its value."""

    @field_validator("breaks", mode="before")
    @classmethod
    def _is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, int | float) else value

    @model_validator(mode="after")
    def _breaks_rise(self) -> Self:
        if self.breaks and self.by is None:
            raise ValueError("`breaks` belongs to `by`, so name a raster with that")
        if self.breaks and self.breaks != sorted(set(self.breaks)):
            raise ValueError("give `breaks` in rising order, each once")
        return self


class Question(Counting):
    """Summaries."""

    quantiles: list[Probability] = Field(list(QUANTILES), max_length=200)
    """The probabilities of the quantile columns."""
    level: Probability | None = None
    """Add the columns lower and upper, an interval that holds this probability, such as 0.9."""
    interval: Literal["equal", "hdi", "at_least", "at_most"] | None = None
    """The kind of interval: equal tails (the default), the shortest (hdi), or one-sided (at_least, at_most)."""
    above: NumberOrColumn = None
    """Add p_above, the probability of more people than this number, or than that in this column."""
    below: NumberOrColumn = None
    """Add p_below, the probability of fewer people than this number, or than that in this column."""
    cost_too_many: float | None = Field(None, gt=0)
    """The cost of planning for one person too many. With the other cost it adds plan, the number to plan for."""
    cost_too_few: float | None = Field(None, gt=0)
    """The cost of planning for one person too few."""
    language: LanguageCode = "en"
    """The language of the notes and the workbook: en or fr. Column names do not change."""

    @model_validator(mode="after")
    def _has_both_costs(self) -> Self:
        if (self.cost_too_many is None) != (self.cost_too_few is None):
            raise ValueError("give both `cost_too_many` and `cost_too_few`")
        return self


def parse_where(conditions: dict[str, Any] | list[str] | str) -> dict[str, Any]:
    """The `where` of a config's source. A row may have any of the values that are given for one column."""
    if isinstance(conditions, dict):
        return conditions
    where: dict[str, Any] = {}
    for condition in [conditions] if isinstance(conditions, str) else conditions:
        found = re.fullmatch(r"([^<>=!]+)([<>!]?=)=?(.*)", condition)
        if not found:
            raise InputError("`where`: write COLUMN=VALUE, COLUMN!=VALUE, COLUMN>=NUMBER or COLUMN<=NUMBER.")
        column, sign, value = (part.strip() for part in found.groups())
        wanted = where.setdefault(column, [] if sign == "=" else {})
        if isinstance(wanted, list) != (sign == "="):
            raise InputError(f"`where`: give either values of `{column}` to keep, or other conditions on it.")
        if sign == "=":
            wanted.append(value)
        elif sign == "!=":
            wanted.setdefault("exclude", []).append(value)
        else:
            wanted["min" if sign == ">=" else "max"] = value
    return where


def parse_options(model: type[Options], options: dict[str, Any]) -> Options:
    for name in options.keys() - model.model_fields.keys():
        if name in Reading.model_fields:
            raise InputError(f"Say how to read a file where you name it, as in {{path: FILE, {name}: VALUE}}.")
        near = difflib.get_close_matches(name, model.model_fields, n=1) or model.model_fields
        raise InputError(f"There is no option `{name}`. Use {', '.join(near)}.")
    try:
        return model(**options)
    except ValidationError as error:
        raise InputError(explain(error.errors())) from None


def explain(errors: Any) -> str:
    """Pydantic's first complaint, as a sentence."""
    where = [part for part in errors[0]["loc"] if isinstance(part, str) and part not in ("body", "query", "path")]
    problem = errors[0]["msg"].removeprefix("Value error, ")
    return f"`{where[0][:60]}`: {problem}." if where else f"{problem[0].upper()}{problem[1:]}."
