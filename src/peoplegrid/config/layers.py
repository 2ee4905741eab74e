"""Config sections that name input files."""

from peoplegrid.config.base import Section


class Source(Section):
    path: str | None = None
    """A file or URL."""


class Layer(Source):
    column: str | None = None
    """A survey column that stands for the layer when fitting."""


class SurveyConfig(Source):
    id: str = "id"
    count: str = "population"
    weight: str | None = None
    stratum: str | None = None
    fold: str | None = None
    source: str | None = None
    date: str | None = None


class GridConfig(Section):
    pass


class Exposure(Layer):
    pass


class Covariate(Layer):
    by_settlement: bool = False
    """Give the covariate one slope for each settlement type."""


class Settlement(Layer):
    pass


class Regions(Source):
    levels: list[str]


class Zones(Source):
    id: str | None = None


class KnownTotals(Source):
    id: str = "id"
    count: str = "population"
    se: str | None = None
    """The column of standard errors. Totals without one are exact."""
