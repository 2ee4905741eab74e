"""Config sections for counts of people: the survey, and known totals."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from peoplegrid.config.base import Section
from peoplegrid.config.model import Year
from peoplegrid.config.sources import FileSource


class Listing(FileSource):
    """A table with one row for each household or person."""

    cluster: str = "cluster"
    """The column of cluster ids."""
    size: str | None = None
    """The column of household sizes. Without it, each row is one person."""
    unknown: list[str] = Field(default=[])
    """Values of `size` that are codes and not sizes, such as `[99]`. Such a household, and then also one with an empty
    size, takes the mean size in its cluster."""
    absent: Literal["refuse", "zero"] = "refuse"
    """What to do with a cluster that has no row: `zero` if it was visited and nobody lives there."""


class Subsample(Section):
    size: PositiveInt
    """How many clusters to keep."""
    seed: int = Field(1, ge=0)
    """The same seed picks the same clusters."""


class Shapes(FileSource):
    """Outlines for a table of counts."""

    id: str | None = None
    """The column that holds the table's ids. By default, the one of the same name."""


class SurveyConfig(FileSource):
    id: str = "id"
    """The column of cluster ids. If it is not given and there is no `id` column, rows are numbered from 1."""
    count: str = "population"
    """The column of people counted."""
    listing: Listing | None = None
    """Count the people in a household listing, instead of reading `count`."""
    households: str | None = None
    """The column of households in the whole cluster, which are then mapped too. A `listing` of fewer is a sample of
    them, and is scaled up. If the survey has no counts of people, the map is of households alone."""
    coverage: str | None = None
    """The column of the share of each cluster's people that was counted, such as 0.8. Empty means all."""
    frame: Shapes | None = None
    """Every area that could have been drawn. A survey that has no outlines is joined to it by id."""
    reached: str | None = None
    """The column that is false where a cluster was drawn but not counted. Keep such rows: they adjust the weights."""
    exclude: dict[str, str] = Field(default={})
    """Clusters to leave out, each with the reason: `{EA17: flooded}`. They count as not reached."""
    radius: PositiveFloat | str | None = Field(None, union_mode="left_to_right")
    """For clusters given as points: their radius in metres, or the column that holds it."""
    displacement: PositiveFloat | str | None = Field(None, union_mode="left_to_right")
    """For points that were moved at random, as DHS and MICS publish them: the most metres, or the column that holds
    them. It needs `exposure.column`."""
    sample: Subsample | None = None
    """Keep a simple random sample of the clusters, as when trying the method on a census."""
    weight: str | None = None
    """The column of survey weights: 1 / the probability that the cluster was picked."""
    stratum: str | None = None
    """The column of sampling strata."""
    fold: str | None = None
    """The column of cross-validation folds."""
    source: str | None = None
    """The column that says which of `sources` counted each cluster."""
    date: str | None = None
    """The column of dates or years. A cluster id that repeats on another date is a revisit."""

    @model_validator(mode="after")
    def _scales_once(self) -> Self:
        if self.households and self.coverage and self.listing and self.listing.size:
            raise ValueError("give `households` or `coverage`, not both: each scales the listing to the whole cluster")
        return self


class KnownTotals(FileSource):
    id: str = "id"
    """The column of area ids. Features that share an id form one area."""
    count: str = "population"
    """The column of people. An area where it is empty was not counted."""
    se: str | None = None
    """The column of standard errors. Totals without one are exact."""
    date: Year | str | None = Field(None, union_mode="left_to_right")
    """When the areas were counted: a date, or the column that holds each one's. It needs a `projection`, which carries
    the counts to any other date."""
    complete: str | None = None
    """The column that says whether an area was wholly counted. Where it is false, the count is only a floor."""
    shapes: Shapes | None = None
    """The outlines of a table that has none, joined by id. By default, those of `regions`."""
    add_parts: bool = False
    """Features that share an id each hold the count of their own part, instead of repeating the area's total."""
