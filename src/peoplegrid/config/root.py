"""The whole config."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from peoplegrid.config.about import About
from peoplegrid.config.age_sex import AgeSex
from peoplegrid.config.base import LanguageCode, Section, otherwise
from peoplegrid.config.layers import Covariate, Effect, Exposure, GridConfig, Layer, Regions, Settlement
from peoplegrid.config.model import Coverage, Model, Projection, Validation
from peoplegrid.config.nested import merged
from peoplegrid.config.predict import Predict
from peoplegrid.config.survey import KnownTotals, SurveyConfig
from peoplegrid.config.zones import ZoneSource
from peoplegrid.core.layout import MAIN, STACK

FileName = Annotated[
    str, Field(pattern=r"^[\w][\w.-]*$"), otherwise("it starts file names, so use letters, digits and _ but no spaces")
]
ZonesName = Annotated[
    str, Field(pattern=r"^\w[\w .-]*$"), otherwise("it names a file, so use letters, digits, spaces and _")
]


class Config(Section):
    name: FileName = "population"
    """The prefix of the raster files."""
    about: About = About()
    """The title, publisher, licence and contact that the results and an export carry. Changing them does not refit."""
    output: str = "results"
    """The results folder."""
    seed: int = Field(1, ge=0, lt=2**31)
    """The same seed gives the same results."""
    language: LanguageCode = "en"
    """That of the report, the methods note and the notes in zone tables: `en` or `fr`. Changing it does not refit."""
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
    effects: dict[str, Effect] = {}
    """Further varying intercepts, by name. They are crossed with settlement types and regions."""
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
    """The coverage of each value of `survey.source`. Without that column, one entry stands for the whole survey, or for
    `known_totals` if there is no survey."""
    projection: Projection | None = None
    """Map another date than that of the survey, or of `known_totals` if there is no survey."""
    zones: dict[ZonesName, ZoneSource] = {}
    """Sets of zones to total, by name."""
    credits: dict[str, str] = {}
    """The maker and licence of each input, under any name. They go into the methods note, the README and the
    manifest of the results, and of an export."""

    @property
    def variants(self) -> dict[str, Model]:
        """Every model that is fitted, by name, the main one first."""
        return {MAIN: self.model} | self.validation.variants

    def program(self, name: str) -> str | Path:
        """The Stan program that has this name in any model's `programs`, or among ours."""
        return next((model.programs[name] for model in self.variants.values() if name in model.programs), name)

    @property
    def mapped_variant(self) -> str:
        return STACK if self.validation.stack else MAIN

    @field_validator("validation", mode="before")
    @classmethod
    def _variants_start_from_model(cls, given: Any, info: ValidationInfo) -> Any:
        """Anything that is not well formed is passed on as it is, to be refused with its own message."""
        if not (isinstance(given, dict) and isinstance(given.get("variants"), dict) and "model" in info.data):
            return given
        model = info.data["model"].model_dump(exclude_unset=True)
        return given | {"variants": {name: merged(model, own) for name, own in given["variants"].items()}}

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        source, date = (self.survey.source, self.survey.date) if self.survey else (None, None)
        if not self.survey and len(self.sources) > 1:
            raise ValueError("without a `survey`, give one entry in `sources`: the coverage of all `known_totals`")
        if self.survey and self.survey.displacement and not self.exposure.column:
            raise ValueError(
                "a displaced point does not show which cells were counted: set `exposure.column` to the survey's "
                "column of buildings or households in each cluster"
            )
        if source and not self.sources:
            raise ValueError(
                "the level of population is not identified: `survey.source` lets every source miss people, and "
                "`sources` gives no coverage. Give at least one, such as {mean: 0.9, sd: 0.03}"
            )
        if len(self.sources) > 1 and not source:
            raise ValueError("with several `sources`, set `survey.source` to the column that names each cluster's")
        if self.survey and self.projection and bool(date) == (self.projection.surveyed is not None):
            raise ValueError("give the survey's date once: as the column `survey.date`, or as `projection.surveyed`")
        if self.projection and self.projection.mortality and not self.age_sex:
            raise ValueError("`projection.mortality` and `fertility` project a pyramid: add an `age_sex` section")
        if self.projection and self.projection.totals and self.survey and self.known_totals:
            raise ValueError(
                "`projection.totals` and `known_totals` would both fix the map's totals: keep one of them, or give "
                "growth rates in place of `projection.totals`"
            )
        if date and not self.projection:
            raise ValueError("`survey.date` needs a `projection` with a target date and growth rates")
        if self.validation.leave_out not in (None, *(self.regions.levels if self.regions else [])):
            raise ValueError("`validation.leave_out` must be one of `regions.levels`")
        for model in self.variants.values():
            if unknown := [name for name in model.covariates or [] if name not in self.covariates]:
                raise ValueError(f"a model lists {', '.join(unknown)}, which `covariates` does not define")
            if unknown := [name for name in model.effects or [] if name not in self.effects]:
                raise ValueError(f"a model lists {', '.join(unknown)}, which `effects` does not define")
        return self

    @model_validator(mode="after")
    def _known_totals_are_dated(self) -> Self:
        if not self.known_totals:
            return self
        date, projection = self.known_totals.date, self.projection
        if date and not projection:
            raise ValueError("`known_totals.date` needs a `projection` with a target date and growth rates")
        if (
            projection
            and not date
            and (projection.surveyed != projection.target if self.survey else not projection.surveyed)
        ):
            raise ValueError(
                "give the date on which the `known_totals` were counted as `known_totals.date`: a date, or a column. "
                "If they are estimates for the map's date, repeat `projection.target` there"
            )
        if projection and date and not self.survey and projection.surveyed not in (None, date):
            raise ValueError("without a `survey`, `projection.surveyed` is the date of the `known_totals`: remove it")
        return self


def class_layers(config: Config) -> dict[str, Layer]:
    """By their keys: the settlement types, and the effects that are mapped."""
    effects: dict[str, Layer] = {f"effects.{name}": effect for name, effect in config.effects.items() if effect.path}
    return {"settlement": config.settlement, **effects} if config.settlement else effects


def may_map_households(config: Config) -> bool:
    """Beside people. Only the survey's file tells whether it has people too."""
    survey = config.survey
    are_counted = survey and (survey.households or (survey.listing and survey.listing.size))
    return bool(are_counted) and not unmapped_layers(config)


def unmapped_layers(config: Config) -> list[str]:
    """The layers that are survey columns alone. A map is made only if there are none."""
    layers = [("exposure", config.exposure), ("settlement", config.settlement), ("regions", config.regions)]
    return [name for name, layer in [*layers, *config.covariates.items()] if layer and not layer.path]
