"""What a request may hold. Where Python takes a path, a request holds the file itself."""

from typing import Annotated, Any, Literal, Self

from pydantic import Base64Bytes, Field, PositiveInt, model_validator

from peoplegrid.config.base import LanguageCode, Section, otherwise
from peoplegrid.config.model import Year
from peoplegrid.config.sources import Filter
from peoplegrid.planning.options import CampaignCounting, CampaignQuestion, CatchmentZoning
from peoplegrid.query.options import Reading, Years

Format = Literal["json", "csv", "xlsx", "gpkg", "geojson", "parquet"]
GeoJSON = Annotated[dict[str, Any], Field(description="A FeatureCollection, a Feature or a geometry.")]
Conditions = Annotated[list[str], Field(max_length=200)]


class SafeReading(Reading):
    """How to read a file, in words that cannot name another."""

    crs: Annotated[str | None, Field(pattern=r"^(EPSG|epsg):\d{4,6}$"), otherwise("write a code as EPSG:32633")] = None
    """The coordinate system of a file that states none, such as EPSG:32633."""
    encoding: str | None = Field(None, pattern=r"^[\w-]{1,20}$")
    """The encoding of a text table or shapefile that is not UTF-8 and does not state its own."""
    where: dict[str, Filter] | Conditions = Field(default={})
    """Keep only the rows that pass: as in a config, or as a list such as ["type=clinic", "beds>=10"]."""


class Attached(Section):
    """A file inside a JSON request."""

    filename: str = Field(max_length=255)
    """Its ending gives the format."""
    content: Base64Bytes = Field(repr=False)
    """The file's bytes, in base64."""


class AttachedTable(Attached, SafeReading):
    """A vector file or a table, with how to read it."""


class AttachedRaster(Attached):
    """A GeoTIFF."""

    band: PositiveInt | None = None
    """The band of a raster that has several, from 1."""
    nodata: float | None = None
    """A value that means unknown, where the file does not say so."""


Shapes = Annotated[AttachedTable | GeoJSON, Field(union_mode="left_to_right")]


class Sent(SafeReading):
    """The features and files of a JSON request. The keys that say how to read a file apply to `features`."""

    features: Annotated[Attached | GeoJSON, Field(union_mode="left_to_right")]
    """A FeatureCollection, a Feature or a geometry; or a file of the kinds that /api/upload takes."""
    within: Shapes | None = None
    """Polygons, such as districts. Each nearest-facility catchment stays inside the one that holds its facility."""
    friction: AttachedRaster | None = None
    """Minutes per metre. The nearest facility is then the quickest to reach."""
    land_cover: AttachedRaster | None = None
    """Classes, which with `speeds` take the place of `friction`."""
    roads: Shapes | None = None
    """Lines with a column `class`, which are laid over `land_cover`."""
    speeds: AttachedTable | dict[str, float] | None = None
    """The speed in km/h of each class of land cover and road, or a table of `class` and `speed`. 0 is a barrier."""
    by: AttachedRaster | None = None
    """Classes. Each zone gets a row for each class, with its share."""
    weight: AttachedRaster | None = None
    """Values such as prevalence or coverage. Each person counts by the value where they live."""


class ZonesRequest(Sent, CampaignQuestion):
    geometry: bool = True
    """Whether a JSON answer holds each zone's shape."""


class DrawsRequest(Sent, CampaignCounting):
    expected: bool = False
    """Leave out count noise, so that the parts of a zone add up to it in every draw."""


class FileRequest(SafeReading):
    features: Attached
    """The file."""


class Part(Sent, CatchmentZoning):
    """One set of zones, and how they are made."""

    by: None = None
    weight: None = None
    group: None = None
    year: None = None
    source: str | None = Field(None, max_length=255)
    """What the column `source` says; by default the file's name."""
    without: list[str] = Field(default=[])
    """The ids of zones to leave out before catchments are made."""
    names: dict[str, str] = Field(default={})
    """New names for some of the ids. A zone stays in its larger areas."""
    without_members: list[int] = Field(default=[])
    """As `without`, by the numbers of features that an answer gives as `members`. They hold under any `id`."""
    member_names: dict[int, str] = Field(default={})
    """As `names`, by the same numbers."""
    apart: bool = False
    """Points that share an id stay zones of their own, with their numbers after their names."""
    boundaries: str | None = None
    """In place of `within`, the key of one of the run's own sets of zones."""

    @model_validator(mode="after")
    def _has_one_kind_of_within(self) -> Self:
        if self.boundaries is not None and (self.within is not None or not self.nearest):
            raise ValueError("`boundaries` belongs to `nearest`, and takes the place of `within`")
        return self

    @property
    def source_name(self) -> str | None:
        return self.source or (self.features.filename if isinstance(self.features, Attached) else None)


class CollectionRequest(Section):
    """Sets of zones, and whom to count in all of them. The other fields are as for /api/zones."""

    parts: list[Part] = Field(min_length=1, max_length=1000)
    """Up to 1,000 sets of zones."""
    group: str | list[str] | None = None
    year: Year | None = None
    above: float | None = None
    subtotals: bool | None = None
    whole: bool = False
    supplies: dict[str, float] = Field(default={})
    language: LanguageCode = "en"


NotInQuery = Annotated[None, otherwise("send this file to /api/zones"), Field(description="Only in /api/zones.")]


class UploadOptions(SafeReading, CampaignQuestion):
    filename: str = Field(max_length=255)
    """The name of the file. Its ending gives the format."""
    format: Format = "json"
    """The format of the answer."""
    id: list[str] | None = Field(None, max_length=20)
    """The column of zone ids; repeat it for several. Features that share an id form one zone."""
    group: list[str] | None = Field(None, min_length=1, max_length=300)
    """As for /api/zones; repeat it for several."""
    year: Years | None = None
    """As for /api/zones; repeat it for several."""
    where: Conditions = Field(default=[])
    """Keep only the rows that pass, such as type=clinic or beds>=10; repeat it for several."""
    supplies: Conditions = Field(default=[])
    """An item and the people that one serves, such as nets=1.8; repeat it for several."""
    within: NotInQuery = None
    friction: NotInQuery = None
    land_cover: NotInQuery = None
    roads: NotInQuery = None
    speeds: NotInQuery = None
    by: NotInQuery = None
    weight: NotInQuery = None
