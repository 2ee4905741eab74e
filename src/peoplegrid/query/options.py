"""What can be asked. These models are the Python keywords, the command's flags and the HTTP API's fields alike."""

import difflib
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from peoplegrid.config.base import LanguageCode, Section
from peoplegrid.config.model import Year
from peoplegrid.config.sources import Source
from peoplegrid.core.dates import as_date
from peoplegrid.core.errors import InputError
from peoplegrid.draws.summaries import QUANTILES

MOST_SUPPLIES = 50
MAX_METRES = 2_000_000
READING = ("layer", "crs", "encoding", "decimal", "x", "y", "wkt", "where")  # keys of a config's sources
FILES = ("within", "friction", "land_cover", "roads", "speeds", "by", "weight")  # the options that may name a file
Years = Annotated[list[Year], Field(min_length=1, max_length=100)]
Probability = Annotated[float, Field(gt=0, lt=1)]


def _has_no_thousands_mark(value: Any) -> Any:
    """Typed in much of the world, 20.000 is twenty thousand."""
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}([., ]\d{3})+", value.strip()):
        raise ValueError(f"write {value} with no mark between thousands, as {re.sub('[., ]', '', value)}")
    return value


Number = Annotated[float, BeforeValidator(_has_no_thousands_mark)]
NumberOrColumn = Annotated[
    float | str | None, Field(union_mode="left_to_right"), BeforeValidator(_has_no_thousands_mark)
]


class Zoning(Section):
    """How features become zones, and whom to count in them."""

    id: str | Annotated[list[str], Field(max_length=20)] | None = None
    """The column of zone ids, or several. Features that share an id form one zone."""
    buffer: NumberOrColumn = None
    """Grow each feature by this many metres, or by those in this column."""
    nearest: bool = False
    """Give each point the area that is nearer to it than to any other."""
    max_distance: Annotated[float | None, BeforeValidator(_has_no_thousands_mark)] = Field(None, gt=0, le=MAX_METRES)
    """End nearest-facility catchments at this many metres."""
    within: Any = None
    """Polygons, such as districts. Each nearest-facility catchment stays inside the one that holds its facility."""
    friction: Any = None
    """A raster of minutes per metre. The nearest facility is then the quickest to reach."""
    land_cover: Any = None
    """A raster of classes, which with `speeds` takes the place of `friction`."""
    roads: Any = None
    """Lines with a column `class`, which are laid over `land_cover`."""
    speeds: Any = None
    """A table of each `class` of land cover and road, and its `speed` in km/h. 0 is a barrier."""
    max_minutes: Annotated[float | None, BeforeValidator(_has_no_thousands_mark)] = Field(None, gt=0, le=100_000)
    """End travel-time catchments at this many minutes."""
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
    def _one_kind_of_catchment(self) -> Self:
        if self.max_distance and not self.nearest:
            raise ValueError("`max_distance` belongs to `nearest`; for plain circles use `buffer`")
        if self.nearest and self.buffer:
            raise ValueError("limit `nearest` catchments with `max_distance`, not `buffer`")
        if isinstance(self.buffer, float) and not 0 <= self.buffer <= MAX_METRES:
            raise ValueError(f"`buffer` must be from 0 to {MAX_METRES:,} metres")
        return self

    @model_validator(mode="after")
    def _one_way_to_travel(self) -> Self:
        names = ("within", "friction", "land_cover", "roads", "speeds", "max_minutes")
        given = [name for name in names if getattr(self, name) is not None]
        if given and not self.nearest:
            raise ValueError(f"`{given[0]}` belongs to `nearest`, so give that too")
        if "friction" in given and {"land_cover", "roads", "speeds"} & set(given):
            raise ValueError("give either `friction`, or `land_cover` with `speeds` and perhaps `roads`")
        if {"land_cover", "roads", "speeds"} & set(given) and not {"land_cover", "speeds"} <= set(given):
            raise ValueError("give both `land_cover` and `speeds`")
        if self.max_minutes and not self.is_by_travel:
            raise ValueError("`max_minutes` needs `friction`, or `land_cover` and `speeds`")
        if self.max_distance and self.is_by_travel:
            raise ValueError("limit travel-time catchments with `max_minutes`, not `max_distance`")
        return self

    @property
    def is_by_travel(self) -> bool:
        return self.friction is not None or self.land_cover is not None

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
    """Zones, and the rasters that divide or weight their people."""

    by: Any = None
    """A raster of classes. Each zone gets a row for each class, with its share."""
    breaks: list[float] | None = Field(None, min_length=1, max_length=98)
    """Cut a continuous `by` raster into classes at these values. A value on a break is in the class above."""
    weight: Any = None
    """A raster, such as of prevalence or coverage. Each person counts by its value."""
    subtotals: bool | None = None
    """With several `id` columns, add a row for each value of the leading ones, and one for the total.

    By default only a workbook's Plan sheet has these rows.
    """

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
    """Zones, and the summaries that are wanted of each."""

    quantiles: list[Probability] = Field(list(QUANTILES), max_length=200)
    """The probabilities of the quantile columns."""
    level: Probability | None = None
    """Add the columns lower and upper, an interval that holds this probability, such as 0.9."""
    interval: Literal["equal", "hdi", "at_least", "at_most"] | None = None
    """The kind of interval: equal tails (the default), the shortest (hdi), or one-sided."""
    above: NumberOrColumn = None
    """Add p_above, the probability of more people than this number, or than that in this column."""
    below: NumberOrColumn = None
    """Add p_below, the probability of fewer people than this number, or than that in this column."""
    cost_too_many: float | None = Field(None, gt=0)
    """The cost of planning for one person too many. With the other cost it adds plan, the number to plan for."""
    cost_too_few: float | None = Field(None, gt=0)
    """The cost of planning for one person too few."""
    whole: bool = False
    """Round `mean` to whole numbers that add up across subtotals, groups and classes."""
    supplies: dict[str, float] | list[str] | str = Field(default={})
    """The people that one of each item serves: {"nets": 1.8} or "nets=1.8". "doses:under5" is for one group."""
    language: LanguageCode = "en"
    """That of the notes and the workbook: en or fr. The names of columns do not change."""

    @field_validator("level", "quantiles", mode="before")
    @classmethod
    def _is_not_in_percent(cls, value: Any) -> Any:
        if any(isinstance(one, int | float) and one > 1 for one in (value if isinstance(value, list) else [value])):
            raise ValueError("write a probability, such as 0.95 for 95%")
        return value

    @model_validator(mode="after")
    def _has_both_costs(self) -> Self:
        if (self.cost_too_many is None) != (self.cost_too_few is None):
            raise ValueError("give both `cost_too_many` and `cost_too_few`")
        return self

    @model_validator(mode="after")
    def _has_usable_supplies(self) -> Self:
        if len(self.supply_list) > MOST_SUPPLIES:
            raise ValueError(f"give at most {MOST_SUPPLIES} `supplies`")
        for supply in self.supply_list:
            if supply.group and supply.group not in self.groups:
                raise ValueError(f"`supplies`: {supply.item} is for the group {supply.group}, so ask for that `group`")
        return self

    @property
    def supply_list(self) -> list["Supply"]:
        given = [self.supplies] if isinstance(self.supplies, str) else self.supplies
        return list(map(_supply, [f"{key}={given[key]:.12f}" for key in given] if isinstance(given, dict) else given))


class Supply(NamedTuple):
    item: str
    group: str  # empty for every group
    people: float  # that one item serves


def _supply(text: str) -> Supply:
    found = re.fullmatch(r"(\w[^:=\x00-\x1f]{0,59})(?::([^=]{1,100}))?= *(\d{0,12}\.?\d{1,12})", text.strip())
    if not found or not float(found[3]):
        raise ValueError(f"`supplies`: write each as nets=1.8, with the people that one serves, and not {text[:60]}")
    return Supply(found[1].strip(), (found[2] or "").strip(), float(found[3]))


def parse_where(conditions: Iterable[str]) -> dict[str, Any]:
    """The `where` of a config's source. A row may have any of the values that are given for one column."""
    where: dict[str, Any] = {}
    for condition in conditions:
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


Asked = TypeVar("Asked", bound=Section)


def split_options(model: type[Asked], options: dict[str, Any]) -> tuple[Asked, Source]:
    """Check a user's options, and part those that ask something from those that say how to read a file."""
    known = [*model.model_fields, *READING]
    for name in options.keys() - known:
        near = difflib.get_close_matches(name, known, n=1) or known
        raise InputError(f"There is no option `{name}`. Use {', '.join(near)}.")
    if isinstance(where := options.get("where"), str | list):
        options = options | {"where": parse_where([where] if isinstance(where, str) else map(str, where))}
    try:
        asked = model(**{name: value for name, value in options.items() if name not in READING})
        return asked, Source(**{name: value for name, value in options.items() if name in READING})
    except ValidationError as error:
        raise InputError(explain(error.errors())) from None


def explain(errors: Any) -> str:
    """Pydantic's first complaint, as a sentence."""
    where = [part for part in errors[0]["loc"] if isinstance(part, str) and part not in ("body", "query", "path")]
    problem = errors[0]["msg"].removeprefix("Value error, ")
    return f"`{where[0][:60]}`: {problem}." if where else f"{problem[0].upper()}{problem[1:]}."
