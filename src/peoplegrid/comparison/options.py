"""What a user may ask of a comparison."""

from typing import Literal

from peoplegrid.config.base import LanguageCode
from peoplegrid.config.sources import Filter
from peoplegrid.language import ENGLISH
from peoplegrid.planning.options import CatchmentZoning


class CompareOptions(CatchmentZoning):
    """How to read the other source, and the language."""

    count: str | None = None
    """A table's column of people, if it is not called population."""
    other_id: str | list[str] | None = None
    """A table's columns of ids, if they are not called as those of the zones."""
    other_where: dict[str, Filter] | list[str] | str | None = None
    """Keep only a table's rows that pass conditions such as sex=all."""
    other_layer: str | None = None
    """The layer or sheet of a file that has several."""
    other_encoding: str | None = None
    """The encoding of a text table that is not UTF-8."""
    other_decimal: Literal[".", ","] | None = None
    """The decimal mark, where a table leaves it open."""
    other_crs: str | None = None
    """The coordinate system of a raster that states none."""
    other_band: int | None = None
    """The band of a raster that has several."""
    other_nodata: float | None = None
    """A raster's value that stands for no data, and is not tagged so."""
    language: LanguageCode = ENGLISH
    """The language of the notes and the page: en or fr."""
