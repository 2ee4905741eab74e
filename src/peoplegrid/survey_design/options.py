"""What a user may ask of a design."""

from typing import Any, Self

from pydantic import Field, model_validator

from peoplegrid.config.base import Section
from peoplegrid.query.options import Number, NumberOrColumn


class DesignOptions(Section):
    """The sample, its costs, and the zones that it is for."""

    clusters: Number | None = Field(None, ge=1, le=1e7, multiple_of=1)
    """How many clusters to draw."""
    frame: Any = None
    """The polygons to draw from. By default `survey.frame`, or else the map is cut into small areas."""
    id: str | list[str] | None = None
    """The frame's column of ids, or several."""
    strata: str | None = None
    """A column of the frame, or else a level of `regions`. Each of its values gets its own clusters and reserves."""
    at_least: int = Field(2, ge=1)
    """The fewest clusters in each of the `strata`. By default 2, which can show a stratum's variance."""
    reserves: int | None = Field(None, ge=0)
    """How many substitutes to draw. By default, a tenth of the clusters."""
    seed: int | None = Field(None, ge=0)
    """The same seed draws the same sample. By default, the config's."""
    budget: Number | None = Field(None, gt=0)
    """Draw as many clusters as this is expected to pay for."""
    cost_per_cluster: NumberOrColumn = 1.0
    """A number, or a column of the frame. By default 1."""
    cost_per_person: Number = Field(0, ge=0)
    """For each person who is counted."""
    population: Number | None = Field(None, gt=0)
    """A rough total of the whole map, where nothing has been counted yet."""
    zones: Any = None
    """The zones whose intervals are forecast. By default, the first of the config's."""
    zone_id: str | list[str] | None = None
    """Their column of ids, or several."""
    aim: str | list[str] = Field(default=[])
    """The ids of the zones that are to get most of the sample."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if (self.clusters is None) == (self.budget is None):
            raise ValueError("give the size of the survey once: as `clusters`, or as a `budget`")
        if "at_least" in self.model_fields_set and not self.strata:
            raise ValueError("`at_least` is the minimum for each stratum, so give `strata` too")
        if not isinstance(self.cost_per_cluster, str) and not (self.cost_per_cluster or 0) > 0:
            raise ValueError("`cost_per_cluster` must be above zero")
        if self.zone_id and self.zones is None:
            raise ValueError("`zone_id` names a column of `zones`, so give that too")
        return self
