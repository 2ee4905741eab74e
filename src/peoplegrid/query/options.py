"""What can be asked. These models are the Python keywords, the command's flags and the HTTP API's fields alike."""

import difflib
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from peoplegrid.config.base import Section
from peoplegrid.config.model import Year
from peoplegrid.config.sources import Source
from peoplegrid.core.dates import as_date
from peoplegrid.core.errors import InputError
from peoplegrid.draws.summaries import QUANTILES

MAX_METRES = 2_000_000
READING = ("layer", "crs", "encoding", "decimal", "x", "y", "wkt", "where")  # keys of a config's sources
Years = Annotated[list[Year], Field(min_length=1, max_length=100)]
Probability = Annotated[float, Field(gt=0, lt=1)]


def _has_no_thousands_mark(value: Any) -> Any:
    """Typed in much of the world, 20.000 is twenty thousand."""
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}([., ]\d{3})+", value.strip()):
        raise ValueError(f"write {value} with no mark between thousands, as {re.sub('[., ]', '', value)}")
    return value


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


class Question(Zoning):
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


Asked = TypeVar("Asked", bound=Zoning)


def split_options(model: type[Asked], options: dict[str, Any]) -> tuple[Asked, Source]:
    """Check a user's options, and part those that ask something from those that say how to read a file."""
    known = [*model.model_fields, *READING]
    for name in options.keys() - known:
        near = difflib.get_close_matches(name, known, n=1) or known
        raise InputError(f"There is no option `{name}`. Use {', '.join(near)}.")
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
