"""The whole config."""

from pydantic import Field

from peoplegrid.config.age_sex import AgeSex
from peoplegrid.config.base import Section
from peoplegrid.config.layers import (
    Covariate,
    Exposure,
    GridConfig,
    KnownTotals,
    Regions,
    Settlement,
    SurveyConfig,
    Zones,
)
from peoplegrid.config.model import Coverage, Model, Projection, Validation
from peoplegrid.config.predict import Predict


class Config(Section):
    name: str = Field("population", pattern=r"^[\w][\w.-]*$")
    """The prefix of the raster files."""
    output: str = "results"
    """The results folder. Like every path, it is relative to the config file."""
    seed: int = Field(1, ge=0, lt=2**31)
    """The same seed gives the same results."""
    survey: SurveyConfig | None = None
    """The counted clusters. It may be left out when `known_totals` are given."""
    grid: GridConfig | None = None
    """The output grid. By default, that of the exposure raster."""
    exposure: Exposure
    """Settled area or buildings in each cell."""
    covariates: dict[str, Covariate] = {}
    """Layers that help to explain density, by name."""
    settlement: Settlement | None = None
    """Settlement types."""
    regions: Regions | None = None
    """Nested regions."""
    model: Model = Model()
    """The model that is mapped."""
    predict: Predict = Predict()
    """How cells are predicted."""
    validation: Validation = Validation()
    """Out-of-sample checks."""
    known_totals: KnownTotals | None = None
    """Areas whose population has been counted."""
    age_sex: AgeSex | None = None
    """Shares of age and sex groups."""
    sources: dict[str, Coverage] = {}
    """The coverage of each value of `survey.source`. Without that column, one entry stands for the whole survey."""
    projection: Projection | None = None
    """Map another date than the survey's."""
    zones: dict[str, Zones] = {}
    """Sets of zones to total, by name."""
