"""What every section that names input files has: where they are, and how to read them."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Discriminator, Field, Tag, field_validator, model_validator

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


class Condition(Section):
    """A row with an empty cell passes neither `min` nor `max`."""

    min: float | None = None
    """Keep the rows with at least this number."""
    max: float | None = None
    """Keep the rows with at most this number."""
    exclude: str | list[str] = Field(default=[])
    """Leave out the rows with this value, or one of these values."""

    @model_validator(mode="before")
    @classmethod
    def _has_known_keys(cls, given: object) -> object:
        if isinstance(given, dict) and not (given and given.keys() <= cls.model_fields.keys()):
            raise ValueError("give `min`, `max` or `exclude`, as in `{min: 0.75}` or `{exclude: [shed, garage]}`")
        return given

    @model_validator(mode="after")
    def _range_is_ordered(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`")
        return self


def _kind_of_filter(given: object) -> str:
    return "condition" if isinstance(given, dict | Condition) else "values"


Filter = Annotated[
    Annotated[str | list[str], Tag("values")] | Annotated[Condition, Tag("condition")], Discriminator(_kind_of_filter)
]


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
    """The encoding of a text table or shapefile that is not UTF-8 and does not state its own, such as `cp1252`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where numbers such as 1.234 are ambiguous."""
    date_order: Literal["dmy", "mdy"] | None = None
    """The order of day and month, where dates such as 01/02/2024 are ambiguous."""
    x: str | None = None
    """A table's column of longitudes or eastings, if its name is unusual."""
    y: str | None = None
    """Likewise, of latitudes or northings."""
    wkt: str | None = None
    """Likewise, of shapes as well-known text."""
    where: dict[str, Filter] = Field(default={})
    """Keep only the rows that pass in each column: a value, a list of values, or a condition, as in
    `{round: [1, 2], confidence: {min: 0.75}, class: {exclude: [shed, garage]}}`."""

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


class FileSource(Source):
    @model_validator(mode="after")
    def _has_path(self) -> Self:
        if not self.path:
            raise ValueError("give a `path`")
        return self


def resolved(section: Any, base: Path) -> Any:
    """A copy of a config, or of a part of one, in which the path of every source is absolute."""
    if isinstance(section, dict):
        return {key: resolved(item, base) for key, item in section.items()}
    if not isinstance(section, BaseModel):
        return section
    changes = {name: resolved(getattr(section, name), base) for name in section.model_fields_set}
    if isinstance(section, Source) and section.path:
        paths = [_absolute(path, base) for path in section.paths]
        changes["path"] = paths[0] if isinstance(section.path, str) else paths
    return section.model_copy(update=changes)


def sources(section: object, name: str = "") -> Iterator[tuple[str, Source]]:
    """Every source with a path in a config or a part of one, with its key, such as `covariates.floors`."""
    if isinstance(section, Source) and section.path:
        yield name, section
    if isinstance(section, BaseModel | dict):
        for key, value in dict(section).items():
            yield from sources(value, f"{name}.{key}".lstrip("."))
