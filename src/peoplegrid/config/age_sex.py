"""The config section for age and sex."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from peoplegrid.config.base import otherwise
from peoplegrid.config.model import Sampler
from peoplegrid.config.sources import Source

Group = Annotated[str, Field(pattern=r"^[A-Za-z0-9_+-]+$"), otherwise("write a group such as under5 or f15_49")]


class AgeSex(Source):
    """With no keys, counts are read from the columns f0, f1, f5 ... m80, or those of another banding, of the survey
    or else of `known_totals`."""

    kind: Literal["counts", "persons", "shares"] = "counts"
    """What the table holds: a row of `counts` per cluster, a row for each of the `persons`, or `shares` by region."""
    id: str | None = None
    """The column of cluster ids. By default it has the name of `survey.id`."""
    columns: dict[str, str] = Field({})
    """The band in each column, where names do not say it: `{girls: f0_14, women: f15plus, ...}`."""
    age: str = "age"
    """The column of ages in completed years, in a listing of persons."""
    sex: str | None = "sex"
    """The column of sexes in a listing of persons, or null if it has none."""
    female: str | None = None
    """The code for female in that column, unless it is a word or F."""
    male: str | None = None
    """The code for male in that column, unless it is a word or M."""
    unknown: list[str] = Field([])
    """Codes for an unknown age or sex, such as 999. Those persons are left out, as are those with an empty value."""
    bands: list[Annotated[int, Field(ge=0, le=120)]] = Field([0, 1, *range(5, 81, 5)])
    """The first age of each band into which a listing of persons is counted."""
    level: str | None = None
    """The level of `regions` down to which shares are mapped. By default the largest; in a table of shares, its own."""
    neighbour_difference: float = Field(0.05, gt=0, le=1)
    """Strength of the smoothing prior: the expected difference between neighbouring five-year age groups in how far a
    place departs from the wider pyramid. At 0.05, where ages 5-9 are 20% above it, ages 10-14 are about 15% or 25%."""
    table_error: float = Field(0.05, ge=0, le=1)
    """The relative standard error of a typical band in a table of shares."""
    groups: list[Group] | None = None
    """The groups that get rasters and zone tables. By default `under5` and `f15_49`, if they are whole bands."""
    sampler: Sampler = Sampler()
    """Settings of Stan's sampler."""

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        if self.kind != "counts" and self.path is None:
            raise ValueError(f"`kind: {self.kind}` needs the `path` of its table")
        if self.bands[:1] != [0] or self.bands != sorted(set(self.bands)):
            raise ValueError("`bands` must start at 0 and rise, such as [0, 5, 15, 50, 65]")
        if self.female is not None and self.female == self.male:
            raise ValueError("`female` and `male` must be different codes")
        return self
