"""The fit stage: from a prepared survey to the folder model/."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from peoplegrid.config import Config
from peoplegrid.config.model import Model
from peoplegrid.core.dates import as_date
from peoplegrid.core.errors import FitError
from peoplegrid.core.files import atomic, write_json
from peoplegrid.core.findings import some
from peoplegrid.core.layout import Layout
from peoplegrid.core.seeds import secret_generator
from peoplegrid.io.spreadsheets import write_csv
from peoplegrid.model.approximate.propagation import UntrustedError
from peoplegrid.model.details import write_details
from peoplegrid.model.own_program import specify_own
from peoplegrid.model.posterior import Posterior
from peoplegrid.model.presets.default import Default, specify_default
from peoplegrid.model.presets.textbook import specify_textbook
from peoplegrid.model.priors import DefaultPriors
from peoplegrid.model.screening import covariate_table, screening_table
from peoplegrid.model.specification import Preset, Specification
from peoplegrid.model.stan.sampling import Sampled, summary_table, write_draws
from peoplegrid.model.training import Training
from peoplegrid.model.weights import expansion_estimate, ratio_estimate, unmapped_share
from peoplegrid.prepare.prepared import Prepared, Survey

log = logging.getLogger(__name__)

PRIOR_DRAWS = 400  # enough for the 95% ranges of the prior's checks
LARGE_SURVEY = 1000  # clusters; from here up `auto` approximates. Its known failures are in smaller surveys


@dataclass(frozen=True)
class Fit:
    spec: Specification
    method: str  # the one that ran
    sampled: Sampled  # the approximation's draws are independent, and form one chain
    posterior: Posterior


def specify(config: Config, model: Model, prepared: Prepared, survey: Survey) -> Specification:
    training = Training.of(config, model, prepared, survey)
    if model.program:
        return specify_own(training)
    if model.preset == "textbook":
        return specify_textbook(training)
    return specify_default(training, DefaultPriors().given(model.priors))


def fit_model(spec: Specification, seed: int, draws: int, threads: int, *, is_fold: bool = False) -> Fit:
    """By the model's `method`. Where `auto` tries the approximation and its checks fail, the sampler takes over."""
    method, is_large = spec.training.model.method, len(spec.training.order) >= LARGE_SURVEY
    rng, sampled = secret_generator([seed, 1], spec.training.count), None
    if isinstance(spec, Default) and (method == "approximate" or (method == "auto" and (is_fold or is_large))):
        try:
            sampled, method = spec.approximate(draws, threads, rng, is_fold=is_fold), "approximate"
        except UntrustedError as error:
            if method == "approximate":
                raise FitError(
                    f"The approximate fit cannot be trusted for this survey, so nothing is made from it: {error}. "
                    "Set `model.method` to `auto` or `sample`."
                ) from error
            log.warning("The approximate fit cannot be trusted for this survey: %s. Sampling instead.", error)
    if sampled is None:
        sampled, method = spec.sample(draws, threads, rng), "sample"
    return Fit(spec, method, sampled, spec.posterior(sampled.all_thinned(), rng))


def fit(config: Config, layout: Layout, threads: int) -> None:
    prepared = Prepared.load(layout.prepared)
    spec = specify(config, config.model, prepared, prepared.survey)
    fitted = fit_model(spec, config.seed, config.predict.draws, threads)
    rng = secret_generator([config.seed, 2], spec.training.count)
    named = spec.parameters(fitted.sampled.chains, rng)
    with atomic(layout.model) as folder:
        fitted.posterior.save(folder / "posterior")
        if isinstance(spec, Preset):
            prior = spec.prior((PRIOR_DRAWS,), rng)
            spec.posterior(prior, rng).save(folder / "prior")
            write_csv(_quantile_table(spec.parameters(prior, rng)), folder / "priors.csv")
        write_csv(summary_table(named), folder / "summary.csv")
        write_csv(_effect_table(fitted.posterior, spec), folder / "effects.csv")
        write_csv(screening_table(spec), folder / "screening.csv")
        write_csv(covariate_table(prepared), folder / "covariates.csv")
        _write_draws(folder / "draws.nc", named, fitted.sampled)
        write_details(folder, spec, fitted.sampled.chains, rng)
        write_json(folder / "diagnostics.json", {"method": fitted.method} | fitted.sampled.diagnostics)
        write_json(folder / "survey.json", _survey_facts(prepared, fitted))


def _quantile_table(named: dict[str, np.ndarray]) -> pd.DataFrame:
    rows = [(name, *np.quantile(values, [0.025, 0.5, 0.975])) for name, values in named.items()]
    return pd.DataFrame(rows, columns=["parameter", "q025", "q50", "q975"])


def _effect_table(posterior: Posterior, spec: Specification) -> pd.DataFrame:
    """Each layer's effect on log density over its surveyed range, with the others at their means."""
    regressors, rows = posterior.regressors, []
    for j, name in enumerate(regressors.names(spec.training.labels.columns)[: len(regressors.column)]):
        values = np.linspace(regressors.surveyed[j, 0], regressors.surveyed[j, 1], 41)
        effect = regressors.effect_of(
            j, posterior.draws.effect, np.interp(values, regressors.value[j], regressors.score[j])
        )
        for kind, draws in zip(spec.training.labels.types, effect, strict=True):
            columns = (values, draws.mean(axis=1), *np.quantile(draws, [0.025, 0.975], axis=1))
            rows += [(name, kind, *row) for row in zip(*columns, strict=True)]
    return pd.DataFrame(rows, columns=["covariate", "type", "value", "mean", "q025", "q975"])


def _write_draws(path: Path, named: dict[str, np.ndarray], sampled: Sampled) -> None:
    """`slope[x1]` becomes the variable `slope` at the coordinate `x1`."""
    families: dict[str, dict[str, np.ndarray]] = {}
    variables = {name: values for name, values in named.items() if "[" not in name}
    for name, values in named.items():
        if "[" in name:
            family, label = name[:-1].split("[", 1)
            families.setdefault(family + "_by_group" * (family in variables), {})[label] = values
    variables |= {family: np.stack(list(members.values()), axis=-1) for family, members in families.items()}
    coords = {f"{family}_of": list(members) for family, members in families.items()}
    groups = {"posterior": variables, "sample_stats": sampled.sample_stats}
    write_draws(path, groups, coords, {family: [f"{family}_of"] for family in families})


def _survey_facts(prepared: Prepared, fitted: Fit) -> dict[str, object]:
    """Totals over the survey, and the design-based estimate for the survey's date to set beside the model's."""
    clusters, adjust, draws = prepared.survey.clusters, fitted.spec.training.adjust, fitted.posterior.draws
    count = clusters["count"].to_numpy(float)
    facts: dict[str, object] = {
        "clusters": len(clusters),
        "people": count.sum(),
        "date": as_date(adjust.reference).isoformat() if adjust.rates else None,
        "empty_clusters": int((count == 0).sum()),
        "unmapped_share": unmapped_share(clusters),
        "design_based": None,
        "expansion": None,
        "response": prepared.response,
    }
    if facts["unmapped_share"]:
        log.warning(
            "%.1f%% of the survey's %s live where the exposure layer shows nothing. Totals include them, %s.",
            100 * unmapped_share(clusters),
            prepared.labels.counted,
            "on unsettled land" if fitted.posterior.off_map else "spread over the settled cells",
        )
    if (is_slip := draws.slip > 0.5).any():
        log.warning(
            "The counts of %s look like slips, such as a stray zero, and have little say. Check them.",
            some(clusters.id[is_slip]),
        )
    if prepared.cells is not None:
        people = count / adjust.mean_counted(clusters, draws.source, draws.growth)
        facts["design_based"] = ratio_estimate(
            clusters, people, clusters.exposure.to_numpy(), float(prepared.cells.exposure.sum(dtype=float))
        )
        if prepared.frame:
            facts["expansion"] = expansion_estimate(clusters, people, prepared.frame.size)
    return facts
