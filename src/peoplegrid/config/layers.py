"""Config sections that name input files."""

import glob
import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from peoplegrid.config.base import Section, otherwise

Sha256 = Annotated[
    str, Field(pattern=r"^[0-9a-fA-F]{64}$"), otherwise("a SHA-256 hash has 64 of the signs 0-9 and a-f")
]


def is_url(path: str) -> bool:
    return "://" in path


def _listed(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []


def _absolute(path: str, base: Path) -> str:
    if is_url(path):
        return path
    if not os.path.exists(base / path):
        path = path.replace("\\", "/")  # as typed on Windows
    is_pattern = glob.has_magic(path) and not (base / path).exists()
    return os.path.normpath(os.path.join(glob.escape(str(base)) if is_pattern else base, os.path.expanduser(path)))


class Source(Section):
    path: str | list[str] | None = None
    """A file, an http(s) or cloud-storage URL, a file inside a zip (`data.zip/roads.shp`), a glob, or a list."""
    sha256: Sha256 | list[Sha256] | None = None
    """The expected hash of each path (of the zip, for a file inside one)."""
    layer: str | None = None
    """The layer of a GeoPackage, or the sheet of a workbook, that has several."""
    crs: str | None = None
    """The coordinate system of a file that states none, such as `EPSG:32633`."""
    encoding: str | None = None
    """The encoding of a text table that is not UTF-8, such as `cp1252`, or of a shapefile that states none."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where a table leaves it open whether 1.234 is above a thousand."""
    date_order: Literal["dmy", "mdy"] | None = None
    """The order of day and month, where a table leaves it open whether 01/02/2024 is in January."""
    x: str | None = None
    """A table's column of longitudes or eastings. Usual names are found without it."""
    y: str | None = None
    """A table's column of latitudes or northings. Usual names are found without it."""
    wkt: str | None = None
    """A table's column of shapes as well-known text. Usual names are found without it."""
    where: dict[str, str | list[str]] = Field(default={})
    """Keep only the rows that have this value, or one of these values, in each column: `{survey: 1}`."""

    @property
    def paths(self) -> list[str]:
        return _listed(self.path)

    @property
    def hashes(self) -> list[str | None]:
        """One for each path."""
        return [digest.lower() for digest in _listed(self.sha256)] or [None] * len(self.paths)

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"`{name}` is not an encoding: try cp1252, latin-1 or utf-16") from None
        return name

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if len(self.hashes) != len(self.paths):
            raise ValueError("give one sha256 for each path")
        if (self.x is None) != (self.y is None):
            raise ValueError("give both `x` and `y`")
        return self

    def resolved(self, base: Path) -> Self:
        """A copy whose paths, and those of the sources inside it, are absolute."""
        changes: dict[str, Any] = {key: value.resolved(base) for key, value in self if isinstance(value, Source)}
        if self.path:
            paths = [_absolute(path, base) for path in self.paths]
            changes["path"] = paths[0] if isinstance(self.path, str) else paths
        return self.model_copy(update=changes)


class FileSource(Source):
    @model_validator(mode="after")
    def _has_path(self) -> Self:
        if not self.path:
            raise ValueError("give a `path`")
        return self


class Layer(Source):
    column: str | None = None
    """A survey column that stands for the layer when fitting, as it is: `log` and the like apply to `path` alone."""
    band: PositiveInt | None = None
    """The band of a raster that has several, from 1."""
    nodata: float | None = None
    """A raster value that means unknown, where the file does not say so."""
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


class Exposure(Quantity):
    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.log or self.measure in ("distance", "mean_area"):
            raise ValueError("exposure must add up over cells, which logs, distances and mean areas do not")
        return self


class Covariate(Quantity):
    by_settlement: bool = False
    """Give the covariate one slope for each settlement type."""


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


class Listing(FileSource):
    """A table with one row for each household or person."""

    cluster: str = "cluster"
    """The column of cluster ids."""
    size: str | None = None
    """The column of household sizes. Without it, each row is one person."""
    absent: Literal["refuse", "zero"] = "refuse"
    """What to do with a cluster that has no row: `zero` if it was visited and nobody lives there."""


class Sample(Section):
    size: PositiveInt
    """How many clusters to keep."""
    seed: int = Field(1, ge=0)
    """The same seed picks the same clusters."""


class SurveyConfig(FileSource):
    id: str = "id"
    """The column of cluster ids. If it is not given and there is no `id` column, rows are numbered from 1."""
    count: str = "population"
    """The column of people counted."""
    listing: Listing | None = None
    """Count the people in a household listing, instead of reading `count`."""
    radius: PositiveFloat | str | None = Field(None, union_mode="left_to_right")
    """For clusters given as points: their radius in metres, or the column that holds it."""
    sample: Sample | None = None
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
    """The column of dates or years."""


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


class Zones(FileSource):
    id: str | None = None
    """The column of zone ids. Features that share an id form one zone."""


class KnownTotals(FileSource):
    id: str = "id"
    """The column of area ids. Features that share an id form one area."""
    count: str = "population"
    """The column of people. An area where it is empty was not counted."""
    se: str | None = None
    """The column of standard errors. Totals without one are exact."""
    add_parts: bool = False
    """Features that share an id each hold the count of their own part, instead of repeating the area's total."""
