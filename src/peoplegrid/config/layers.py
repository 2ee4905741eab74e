"""Config sections for the grid and the layers on it."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from peoplegrid.config.base import Section
from peoplegrid.config.model import Normal
from peoplegrid.config.sources import FileSource, Source


class Layer(Source):
    column: str | None = None
    """A survey column that stands for the layer when fitting, as it is: `log` and the like apply to `path` alone."""
    band: PositiveInt | None = None
    """The band of a raster that has several, from 1."""
    nodata: float | None = None
    """A value of the raster, or of the features' `attribute`, that means unknown, where the file does not say so."""
    attribute: str | None = None
    """The column of a vector file that holds the values."""

    @model_validator(mode="after")
    def _has_values(self) -> Self:
        if not self.path and not self.column:
            raise ValueError("give a `path`, a survey `column`, or both")
        return self


class Focal(Section):
    radius: PositiveFloat
    """Metres. A cell takes part if its centre is this near."""
    statistic: Literal["mean", "sum"] = "mean"
    """What to take over those cells. Unknown cells are left out."""


class Quantity(Layer):
    """A layer of numbers. Its steps run in this order: classes, missing, measure, focal, divide_by, log."""

    measure: Literal["count", "area", "mean_area", "sum", "mean", "distance"] | None = None
    """What a cell holds. Of features: their `count` (the default), their `area` or `mean_area` in m², the `sum` or
    `mean` of `attribute`, or the `distance` in metres to the nearest. Of a raster: the `sum`, which conserves counts
    (the default for exposure), the `mean` (the default otherwise), or the `area` in m² of its `classes`."""
    classes: list[float] | None = None
    """Take the share of each cell that the raster gives one of these values."""
    missing: Literal["unknown", "zero"] = "unknown"
    """What nodata means. Use `zero` for a raster that has values only where there are buildings."""
    focal: Focal | None = None
    """Take the mean or sum within a radius."""
    divide_by: "Quantity | None" = None
    """Divide by another layer. Where that is zero, the ratio is unknown."""
    log: bool | Literal["plus_one"] = False
    """Take the natural log, with the layer's smallest positive value in place of zero; `plus_one` takes log(1 + x)."""

    @model_validator(mode="after")
    def _steps_have_input(self) -> Self:
        if not self.path and (self.measure or self.classes or self.focal or self.divide_by or self.log):
            raise ValueError("measure, classes, focal, divide_by and log need a `path`: a `column` is used as it is")
        if self.divide_by and not self.divide_by.path:
            raise ValueError("`divide_by` needs a `path`")
        if self.attribute and self.measure in ("count", "distance"):
            raise ValueError(f"`measure: {self.measure}` uses no `attribute`")
        return self


class ExposureMap(Quantity):
    """Settled area or buildings, in any unit that adds up over cells."""

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.log or self.measure in ("distance", "mean_area"):
            raise ValueError("exposure must add up over cells, which logs, distances and mean areas do not")
        return self


class Exposure(ExposureMap):
    also: dict[str, ExposureMap] = Field(default={})
    """Further maps of the same settlements, by name, each with a `path` and in any unit. A cell is settled if any map
    says so, and the survey decides how far to trust each."""

    @model_validator(mode="after")
    def _further_maps_are_files(self) -> Self:
        if self.also and self.column:
            raise ValueError(
                "`also` compares maps under the clusters, so their exposure cannot be a survey `column`. Remove one"
            )
        if columns := [name for name, layer in self.also.items() if layer.column]:
            raise ValueError(f"`also.{columns[0]}` is a map: give it a `path` and no `column`")
        return self


class Covariate(Quantity):
    by_settlement: bool = False
    """Give the covariate one slope for each settlement type."""
    prior: Normal | None = None
    """A normal prior of its slope, as `model/summary.csv` gives that. Other slopes share a learned scale."""
    components: int | None = Field(None, ge=1, le=32)
    """For a raster of many bands, such as embeddings: use this many of their leading principal components."""

    @model_validator(mode="after")
    def _components_take_the_bands_as_they_are(self) -> Self:
        steps = ("column", "band", "attribute", "measure", "classes", "focal", "divide_by", "log", "prior")
        if self.components and (given := [name for name in steps if getattr(self, name)]):
            raise ValueError(f"`components` takes all the bands of `path` as they are: remove `{given[0]}`")
        return self


class Effect(Layer):
    """Varying intercepts for classes. Those of a `path`, which is a raster of classes or polygons with an `attribute`,
    are mapped. Those of a survey `column` alone, such as the team, are fitted and then averaged out of the map."""


class Settlement(Layer):
    """A raster of classes, or polygons with an `attribute`."""


class Regions(Source):
    levels: list[str] = Field(min_length=1)
    """Largest first: columns of the polygons, or of the survey where there is no `path`. For rasters, the names of
    the bands in order, or of the files where `path` lists one for each level."""
    nodata: float | None = None
    """A raster value that means unknown, where the file does not say so."""

    @model_validator(mode="after")
    def _levels_differ(self) -> Self:
        if len(set(self.levels)) < len(self.levels):
            raise ValueError("`levels` names a level twice")
        return self


class GridConfig(Section):
    mastergrid: FileSource | None = None
    """A raster whose grid is the output grid. Its nodata cells are outside the study area."""
    boundary: FileSource | None = None
    """Polygons of the study area: a cell that they touch is mapped."""
    resolution: PositiveFloat | None = None
    """The cell size, in the units of `crs`. Without it, cells are those of the mastergrid or the exposure raster."""
    crs: str | None = None
    """The coordinate system of a grid with a `resolution`. By default, that of the boundary."""

    @field_validator("mastergrid", "boundary", mode="before")
    @classmethod
    def _bare_path(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str | list) else value

    @model_validator(mode="after")
    def _defines_one_grid(self) -> Self:
        if self.mastergrid and self.resolution:
            raise ValueError("give a `mastergrid` or a `resolution`, not both")
        if self.crs and not self.resolution:
            raise ValueError("`crs` needs a `resolution`")
        if not self.mastergrid and not self.boundary:
            raise ValueError("give a `mastergrid`, or a `boundary` with a `resolution` and `crs`")
        return self
