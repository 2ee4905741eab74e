"""What answers hold, as /docs describes them."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Refusal(BaseModel):
    detail: str = Field(description="The cause and the remedy, in the language of Accept-Language where it is known.")
    id: list[str] | None = Field(None, description="If different places share a name, the columns to ask with.")
    file: str | None = Field(None, description="The file that could be read if `needs` were given.")
    needs: str | None = Field(None, description="The field that it needs: layer, encoding, crs, decimal, or x with y.")
    choices: list[str] | None = Field(None, description="If a file needs a layer or columns named, those that it has.")


class Summary(BaseModel):
    """The columns that every answer has. Options add others, and the input's own attributes follow."""

    model_config = ConfigDict(extra="allow")

    id: str
    name: str | None = Field(None, description="Given if the option `name` is.")
    mean: float | None = Field(description="The estimate; null where `note` says why there is none.")
    sd: float | None
    q025: float | None = Field(None, description="The lower end of the 95% interval, unless `quantiles` leaves it out.")
    q975: float | None = Field(None, description="Its upper end.")
    subtotal: bool | None = Field(None, description="Given if there are subtotals. Leave those rows out of any sum.")
    mapped_share: float | None = Field(description="The share of the zone's area that is mapped.")
    extrapolated_share: float | None = Field(description="The share of its people in cells unlike any surveyed.")
    off_map: float | None = Field(description="The part of `mean` that lives where no settlement is mapped.")
    note: str


class Zone(BaseModel):
    type: Literal["Feature"]
    geometry: dict[str, Any] | None = Field(description="In longitude and latitude. A subtotal has none.")
    properties: Summary


class ZonesAnswer(BaseModel):
    type: Literal["FeatureCollection"]
    features: list[Zone]


class Draws(BaseModel):
    zones: list[str]
    names: list[str] | None = Field(None, description="Given if the option `name` is.")
    notes: list[str]
    classes: list[str] | None = Field(description="Given if there is a `by` raster.")
    groups: list[str] | None = Field(description="Given if a list of groups was asked for.")
    dates: list[str] | None = Field(description="The date of each year that was asked for, or else that of the map.")
    draws: list[Any] = Field(
        description="zone × draw, or zone × class × group × year × draw with those that were asked for as lists; "
        "null where a zone has no estimate."
    )


class Contents(BaseModel):
    columns: list[str]
    name: str | None = Field(description="A column of words that tells the features apart, if there is one.")
    points: bool = Field(description="Whether all features are points.")
    lines: bool = Field(description="Whether they are lines, such as roads.")
    values: dict[str, list[str]] = Field(description="The values of each column that has few, for `where`.")


Responses = dict[int | str, dict[str, Any]]
FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
ZONES: Responses = {200: {"model": ZonesAnswer, "description": "JSON, or the file of `format`.", "content": FILE}}
REFUSALS: Responses = {
    403: {"model": Refusal, "description": "The request is addressed to a name that is not this server's."},
    413: {"model": Refusal, "description": "The request is past a limit."},
    422: {"model": Refusal, "description": "The request has a mistake."},
    503: {"model": Refusal, "description": "A new run has replaced the results. Restart the server."},
}
