"""Config sections for the model and its validation."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, field_validator, model_validator

from peoplegrid.config.base import Section, otherwise
from peoplegrid.config.sources import FileSource, is_url
from peoplegrid.core.dates import decimal_year


class Normal(Section):
    mean: float
    """The expected value."""
    sd: PositiveFloat
    """Its standard deviation."""


class Priors(Section):
    """Scales are on the log of density. One that is left out takes the preset's value."""

    intercept: Normal | None = None
    """Normal prior of the overall log density."""
    slope: PositiveFloat | None = None
    """Standard deviation of the slopes (textbook), or its typical value (default)."""
    group_sd: PositiveFloat | None = None
    """Upper bound (textbook) or typical value (default) of the standard deviation between regions."""
    sigma: PositiveFloat | None = None
    """Upper bound of the residual sd (textbook), or a cell's typical coefficient of variation (default)."""
    field_sd: PositiveFloat | None = None
    """Typical standard deviation of each scale of the spatial field."""


class Sampler(Section):
    chains: int = Field(4, ge=2, le=64)
    """Markov chains."""
    warmup: int | None = Field(None, ge=20, le=100_000)
    """Warm-up iterations of each chain. By default the preset decides."""
    samples: int | None = Field(None, ge=10, le=100_000)
    """Kept iterations of each chain. By default the preset decides."""
    retries: int = Field(2, ge=0, le=4)
    """How often a fit that fails its checks is repeated with smaller steps and longer chains."""


class Model(Section):
    preset: Literal["default", "textbook"] = "default"
    """`textbook` is the model as WorldPop teaches it, for reproducing published work."""
    program: FileSource | None = None
    """The path of a Stan program of your own, which is sampled in place of a preset. `peoplegrid init --stan FILE`
    writes one to edit."""
    method: Literal["auto", "sample", "approximate"] = "auto"
    """Stan's sampler, or a much faster approximation that checks itself. `auto` approximates validation folds and
    surveys of 1,000 clusters or more, and samples the rest and any fit whose checks fail. Only the default
    preset is ever approximated."""
    covariates: list[str] | None = None
    """The covariates to use. By default, all."""
    effects: list[str] | None = None
    """The effects to use. By default, all. The textbook preset has none."""
    spatial: bool = True
    """Use the spatial field where clusters have coordinates (default preset)."""
    calibrate: bool = True
    """Scale each draw to the survey's weighted total (default preset)."""
    sigma_by: Literal["none", "type", "region", "type_and_region"] | None = None
    """Groups with their own residual variance; `region` is the largest level. By default `type`; textbook: `none`."""
    priors: Priors = Priors()
    """Priors that replace the preset's."""
    sampler: Sampler = Sampler()
    """Settings of Stan's sampler."""

    @field_validator("program", mode="before")
    @classmethod
    def _bare_path(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _program_stands_alone(self) -> Self:
        if self.program and (len(self.program.paths) > 1 or is_url(self.program.paths[0])):
            raise ValueError("`program` is one file on this machine")
        if self.program and (self.preset != "default" or self.priors != Priors() or self.sigma_by):
            raise ValueError(
                "a `program` has its own priors and noise: remove `preset`, `priors` and `sigma_by`, and edit it "
                "instead. A variant can set `program: null`"
            )
        return self

    @property
    def is_default(self) -> bool:
        """Whether this is the one model with empty patches, slips and people off the settlement map."""
        return self.preset == "default" and not self.program

    @property
    def may_approximate(self) -> bool:
        return self.is_default and self.method != "sample"

    @property
    def programs(self) -> dict[str, str | Path]:
        """The Stan programs that a fit may need, by a name that is safe for files. Ours are given by name alone."""
        if self.program:
            path = Path(re.sub(r"\[([*?[])\]", r"\1", self.program.paths[0]))  # undoes glob.escape
            return {"own-" + re.sub(r"\W", "_", path.stem): path}
        names = ["default_marginal"] if self.may_approximate else []
        if not (self.may_approximate and self.method == "approximate"):
            names.insert(0, self.preset)
        return {name: name for name in names}


class Validation(Section):
    folds: int = Field(5, ge=0, le=100)
    """Random folds, unless `survey.fold` names a column of them. 0 turns validation off."""
    leave_out: str | None = None
    """A level of `regions`: each of its regions is also predicted from all the others."""
    variants: dict[
        Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$"), otherwise("use only A to Z, digits, - and _")], Model
    ] = {}
    """Other models to compare with `model` on the same folds, by name. Each gives the keys in which it differs."""
    stack: bool = False
    """Map the average of `model` and the variants, under the weights that predict the held-out clusters best."""

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.folds == 1:
            raise ValueError("one fold leaves nothing to train on: use 2 or more, or 0 for no validation")
        if "main" in self.variants:
            raise ValueError("`main` is the name of the mapped model: give the variant another name")
        if self.stack and not self.variants:
            raise ValueError("`stack` averages `model` with other models: name at least one in `variants`")
        if self.stack and "stack" in self.variants:
            raise ValueError("`stack` is the name of the variants' average: give the variant another name")
        if self.folds == 0 and self.variants:
            raise ValueError("variants are compared on folds: set `folds` to 2 or more")
        return self


class Coverage(Section):
    mean: float = Field(gt=0, le=1.5)
    """The share of people that the source is expected to have counted, such as 0.9."""
    sd: float = Field(ge=0, le=0.5)
    """Its standard deviation, such as 0.03. 0 if it is known exactly."""


Year = Annotated[float, BeforeValidator(decimal_year), Field(ge=1800, le=2300)]


class Rate(Section):
    mean: float = Field(ge=-0.5, le=0.5)
    """Growth in a year, such as 0.025 for 2.5%."""
    sd: float = Field(ge=0, le=0.5)
    """Its standard deviation, such as 0.005."""


class Projection(Section):
    target: Year
    """The date of the map: 2027-07-01, or a year with a fraction (2027 is 1 January)."""
    surveyed: Year | None = None
    """The date of all clusters, unless `survey.date` names a column."""
    growth: Rate | None = None
    """The growth rate of every region that has none of its own."""
    regions: dict[str, Rate] = {}
    """Growth rates by region: a name at the largest level, or a path such as `North/Kano`."""
    mortality: FileSource | None = None
    """Death rates by age and sex, for the nation or by region. With `fertility`, ages are projected by cohorts."""
    fertility: FileSource | None = None
    """Birth rates by the mother's age, for the nation or by region."""
    totals: FileSource | None = None
    """Official totals by `date` or `year`, for the nation or by region. They take the place of the growth rates."""
    local_sd: float = Field(0.01, ge=0, le=0.5)
    """How much the yearly growth of a place of 10,000 people differs from its region's, on average over ten years.
    Larger places differ less. At 0 nothing drifts."""

    @model_validator(mode="after")
    def _has_rates(self) -> Self:
        if (self.mortality is None) != (self.fertility is None):
            raise ValueError("give both `mortality` and `fertility`")
        if not (self.growth or self.regions or self.mortality or self.totals):
            raise ValueError(
                "give `growth`, such as {mean: 0.025, sd: 0.005}, rates for all `regions`, `totals`, or `mortality` "
                "and `fertility`"
            )
        return self

    @property
    def for_fit(self) -> dict[str, object]:
        """The keys that a fit depends on. The others apply to its results."""
        return {"surveyed": self.surveyed, "growth": self.growth, "regions": self.regions}
