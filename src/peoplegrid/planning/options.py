"""What a planner can ask, beyond the options of `query`."""

import re
from typing import Any, NamedTuple, Self

from pydantic import Field, model_validator

from peoplegrid.query.options import MAX_METRES, Counting, Number, Question, Zoning

MOST_SUPPLIES = 50
FILES = ("within", "friction", "land_cover", "roads", "speeds", "by", "weight")  # the options that may name a file


class CatchmentZoning(Zoning):
    """Catchments of the nearest facility."""

    nearest: bool = False
    """Give each point the area that is nearer to it than to any other."""
    max_distance: Number | None = Field(None, gt=0, le=MAX_METRES)
    """End nearest-facility catchments at this many metres."""
    within: Any = None
    """Polygons, such as districts. Each nearest-facility catchment stays inside the one that holds its facility."""
    friction: Any = None
    """A raster of minutes per metre. The nearest facility is then the quickest to reach."""
    land_cover: Any = None
    """A raster of classes, which with `speeds` takes the place of `friction`."""
    roads: Any = None
    """Lines with a column `class`, which are laid over `land_cover`."""
    speeds: Any = None
    """A table of each `class` of land cover and road, and its `speed` in km/h. 0 is a barrier."""
    max_minutes: Number | None = Field(None, gt=0, le=100_000)
    """End travel-time catchments at this many minutes."""

    @model_validator(mode="after")
    def _one_kind_of_catchment(self) -> Self:
        if self.max_distance and not self.nearest:
            raise ValueError("`max_distance` belongs to `nearest`; for plain circles use `buffer`")
        if self.nearest and self.buffer:
            raise ValueError("limit `nearest` catchments with `max_distance`, not `buffer`")
        return self

    @model_validator(mode="after")
    def _one_way_to_travel(self) -> Self:
        names = ("within", "friction", "land_cover", "roads", "speeds", "max_minutes")
        given = [name for name in names if getattr(self, name) is not None]
        if given and not self.nearest:
            raise ValueError(f"`{given[0]}` belongs to `nearest`, so give that too")
        if "friction" in given and {"land_cover", "roads", "speeds"} & set(given):
            raise ValueError("give either `friction`, or `land_cover` with `speeds` and perhaps `roads`")
        if {"land_cover", "roads", "speeds"} & set(given) and not {"land_cover", "speeds"} <= set(given):
            raise ValueError("give both `land_cover` and `speeds`")
        if self.max_minutes and not self.is_by_travel:
            raise ValueError("`max_minutes` needs `friction`, or `land_cover` and `speeds`")
        if self.max_distance and self.is_by_travel:
            raise ValueError("limit travel-time catchments with `max_minutes`, not `max_distance`")
        return self

    @property
    def is_by_travel(self) -> bool:
        return self.friction is not None or self.land_cover is not None


class CampaignCounting(CatchmentZoning, Counting):
    """Subtotals."""

    subtotals: bool | None = None
    """With several `id` columns, add a row for each value of the leading ones, and one for the total.

    By default only a workbook's Plan sheet has these rows.
    """


class CampaignQuestion(CampaignCounting, Question):
    """Rounding and supplies."""

    whole: bool = False
    """Round `mean` to whole numbers that add up across subtotals, groups and classes."""
    supplies: dict[str, float] | list[str] | str = Field(default={})
    """How many people one item serves, as in nets=1.8, or in doses:under5=0.9 for one group."""

    @model_validator(mode="after")
    def _has_usable_supplies(self) -> Self:
        if len(self.supply_list) > MOST_SUPPLIES:
            raise ValueError(f"give at most {MOST_SUPPLIES} `supplies`")
        for supply in self.supply_list:
            if supply.group and supply.group not in self.groups:
                raise ValueError(f"`supplies`: {supply.item} is for the group {supply.group}, so ask for that `group`")
        return self

    @property
    def supply_list(self) -> list["Supply"]:
        given = [self.supplies] if isinstance(self.supplies, str) else self.supplies
        return list(map(_supply, [f"{key}={given[key]:.12f}" for key in given] if isinstance(given, dict) else given))


class Supply(NamedTuple):
    item: str
    group: str  # empty for every group
    people: float  # that one item serves


def _supply(text: str) -> Supply:
    found = re.fullmatch(r"(\w[^:=\x00-\x1f]{0,59})(?::([^=]{1,100}))?= *(\d{0,12}\.?\d{1,12})", text.strip())
    if not found or not float(found[3]):
        raise ValueError(f"`supplies`: write each as nets=1.8, with the people that one serves, and not {text[:60]}")
    return Supply(found[1].strip(), (found[2] or "").strip(), float(found[3]))
