"""The values of the methods note. Its templates say when each sentence applies.

The note goes into every export, so it reads only the folder's own files, `Circumstances`, and those settings of the
config that are no path, filter or id.
"""

import datetime
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from peoplegrid.config import Config
from peoplegrid.core.dates import as_date
from peoplegrid.core.layout import MAIN
from peoplegrid.forecast import cohorts
from peoplegrid.forecast.inputs import PAST_YEARS, Forecast, Rates
from peoplegrid.forecast.setup import NET_MIGRATION_SD
from peoplegrid.forecast.tables import life_expectancy
from peoplegrid.io.columns import label_key
from peoplegrid.language import tr
from peoplegrid.model import calibration
from peoplegrid.model.approximate import propagation
from peoplegrid.model.presets import textbook
from peoplegrid.model.priors import DefaultPriors
from peoplegrid.model.stan import sampling
from peoplegrid.prepare.context import LOG_EXPOSURE
from peoplegrid.prepare.further_maps import SHARE_LAYER
from peoplegrid.prepare.prepared import FRAME_LAYER, Labels
from peoplegrid.report.facts import Facts
from peoplegrid.validate.folds import MOST_TRAINING

# The note quotes the constants of these modules.
QUOTED = {"calibration": calibration, "cohorts": cohorts, "propagation": propagation, "sampling": sampling}
QUOTED |= {"textbook": textbook}


@dataclass(frozen=True)
class FittedParts:
    """The parts of the main model. The survey decides some of them, so they are read off its parameters."""

    summary: pd.DataFrame  # model/summary.csv, indexed by parameter

    def __contains__(self, parameter: str) -> bool:
        return parameter in self.summary.index

    def members(self, start: str, end: str = "]") -> list[str]:
        """What stands between these two in the names of parameters: `sd[field:` gives the spacings of the field."""
        names = [name for name in self.summary.index if name.startswith(start) and name.endswith(end)]
        return [name.removeprefix(start).removesuffix(end) for name in names]

    def factor(self, parameter: str) -> pd.Series:
        """The posterior of a parameter that is a logarithm, on the natural scale."""
        return np.exp(self.summary.loc[parameter, ["mean", "q025", "q975"]])


def methods_context(facts: Facts) -> dict[str, Any]:
    config, summary = facts.config, facts.table("model/summary")
    assert summary is not None
    fitted, store = FittedParts(summary.set_index("parameter")), facts.results and facts.results.store
    models = [config.variants[name] for name in {MAIN, *facts.mapped_weights}]
    with_effects = [model for model in models if model.preset != "textbook"]
    sources = facts.record("manifest")["config"]["sources"]  # an export's lacks those with few clusters
    coverages = {label_key(name): prior for name, prior in sources.items()}
    return QUOTED | {
        "NET_MIGRATION_SD": NET_MIGRATION_SD,
        "MOST_TRAINING": MOST_TRAINING,
        "fitted": fitted,
        "store": store,
        "labels": store and Labels(**store.labels),
        "covariates": _used(config.covariates, [model.covariates for model in models]),
        "effects": _used(config.effects, [model.effects for model in with_effects]),
        "tables": _tables(config),
        "predictors": [_in_words(name) for name in fitted.members("slope[") if "*" not in name],
        "products": [" × ".join(map(_in_words, name.split("*"))) for name in fitted.members("slope[") if "*" in name],
        "priors": DefaultPriors().given(config.model.priors),
        "coverages": {name: coverages.get(label_key(name)) for name in fitted.members("log_coverage[")},
        "counted_on": facts.survey.get("date") and datetime.date.fromisoformat(facts.survey["date"]),
        "vital_rates": vital_rates(store.rates, store.forecast) if store and store.rates and store.forecast else [],
        "today": datetime.date.today(),
    }


def _tables(config: Config) -> list[str]:
    """The keys of the inputs that are not layers."""
    keys = [key for key in ("survey", "known_totals") if getattr(config, key)]
    keys += ["frame"] if config.survey and config.survey.frame else []
    keys += ["age_sex"] if getattr(config.age_sex, "path", None) else []
    return keys + [key for key in ("mortality", "fertility", "totals") if getattr(config.projection, key, None)]


def _used(layers: dict[str, Any], chosen: list[list[str] | None]) -> dict[str, Any]:
    """The layers that any of some models uses. A model that chooses None uses all."""
    return {name: layer for name, layer in layers.items() if any(own is None or name in own for own in chosen)}


def _in_words(predictor: str) -> str:
    """The layers that the software derives have names that mean nothing to a reader."""
    if predictor.startswith(SHARE_LAYER):
        return tr("the share of exposure that comes from {name}", name=predictor.removeprefix(SHARE_LAYER))
    if predictor == FRAME_LAYER:
        return tr("log of the total exposure of the enumeration area that holds the cell")
    return tr("log exposure") if predictor == LOG_EXPOSURE else predictor


def vital_rates(rates: Rates, forecast: Forecast) -> list[dict[str, Any]]:
    """For the first and the last year of the projection, each figure in every table that is used."""
    mortality, fertility = (np.unique(tables) for tables in rates.table.T)
    last = max(math.ceil(forecast.target - forecast.surveyed) - 1, 0)
    return [
        {
            "start": as_date(float(forecast.surveyed) + year),
            "female": [life_expectancy(female) for female, _ in rates.mortality[mortality, PAST_YEARS + year]],
            "male": [life_expectancy(male) for _, male in rates.mortality[mortality, PAST_YEARS + year]],
            "fertility": rates.fertility[fertility, PAST_YEARS + year].sum(axis=1),
            "sex_ratio": rates.boys[fertility] / (1 - rates.boys[fertility]),
        }
        for year in sorted({0, last})
    ]
