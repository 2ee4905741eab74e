"""What a user may ask of `peoplegrid areas`."""

from typing import Any

from pydantic import Field

from peoplegrid.config.base import Section
from peoplegrid.query.options import Number

DISTANCE = 200  # metres between the centres of cells of one settlement


class AreaOptions(Section):
    """The areas."""

    people: Number | None = Field(None, ge=1, le=1e10)
    """Cut areas of about this many people, instead of settlements."""
    distance: Number = Field(DISTANCE, gt=0, le=100_000)
    """Settled cells whose centres are within this many metres of each other are one settlement. By default 200."""
    within: Any = None
    """Polygons, such as wards, whose boundaries no area crosses."""
    id: str | list[str] | None = None
    """The column of their names, or several, which start the areas' ids."""
