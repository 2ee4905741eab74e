"""The textbook preset: intercepts by type and region, covariates averaged over the cluster, independent cell noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit

from peoplegrid.config.model import Normal
from peoplegrid.model.hyperparameters import Hyperparameters, independent
from peoplegrid.model.linear import LinearModel
from peoplegrid.model.observations import Counts
from peoplegrid.model.posterior import Constants, Posterior, PosteriorDraws
from peoplegrid.model.presets.effects import slope_term
from peoplegrid.model.priors import DefaultPriors
from peoplegrid.model.regressors import KNOTS, Regressors
from peoplegrid.model.specification import Preset, Variables, counts_data, places
from peoplegrid.model.terms import Table, Term, slope_basis, type_labels
from peoplegrid.model.training import Training

# The priors of WorldPop's tutorial: the intercept, the sd of slopes, and the upper bounds of the sds and of σ.
INTERCEPT, SLOPE_SD, MOST_SD, MOST_SIGMA = Normal(mean=5, sd=10), 10, 15, 10
REACH = np.log(10)  # how far the intercept of a group with no cluster may lie beyond the surveyed ones
# Guesses that shape only the sampler's coordinates: the sd between regions, and σ as a share of the sd of log density.
TYPICAL_SD, UNEXPLAINED = 0.3, 0.75


def specify_textbook(training: Training) -> "Textbook":
    priors = training.model.priors
    clusters = training.survey.clusters
    groups = training.groups
    average = training.by_exposure
    n_types = len(training.labels.types)
    means = np.reshape([average.mean(x) for x in training.pieces.covariates.T], (-1, len(clusters))).T
    regressors = Regressors.linear(training.quantiles, means, training.covariates)
    scores, group = regressors.scores(training.pieces), groups.of(clusters.type.to_numpy(), clusters.region.to_numpy())
    level = sparse.eye_array(len(groups), format="csr")[group]
    loadings: dict[Table, sparse.csr_array] = {
        "effect": average.on_effects(regressors, scores, n_types),
        "level": level,
        "index_slope": sparse.csr_array(level.shape),
        "class": training.classes.loadings(average, clusters),
        **training.adjust.loadings(clusters),
    }
    intercept = priors.intercept or INTERCEPT
    fixed = [
        Term("intercept", "level", np.ones((len(groups), 1)), intercept.sd, intercept.mean, ["intercept"]),
        *_slope_terms(training, regressors, priors.slope or SLOPE_SD),
        *training.adjust.terms(),
    ]
    varying = [
        Term("type", "level", groups.basis(True, 0), 3 * TYPICAL_SD, labels=type_labels(training.labels, "type"))
    ]
    for depth, name in enumerate(training.labels.levels, 1):
        members = groups.names(True, depth) if n_types > 1 else groups.paths(depth)
        varying.append(Term(f"type:{name}", "level", groups.basis(True, depth), TYPICAL_SD, members=members))
    counts = Counts.of(clusters, np.log(average.total))
    typical_sigma = max(0.05, UNEXPLAINED * float(np.std(counts.working_response)))
    linear = LinearModel(fixed, varying, loadings, 1 / (typical_sigma**2 + counts.working_variance))
    data = counts_data(counts, training.weights(average, scores, level), linear, training.variance_columns(level)) | {
        "noise_sd": DefaultPriors.noise_group_sd,
        "max_sd": priors.group_sd or MOST_SD,
        "max_sigma": priors.sigma or MOST_SIGMA,
    }
    constants = Constants(
        index_effect=np.zeros((n_types, len(regressors), KNOTS)),
        index_level=np.zeros(n_types),
        index_range=np.zeros(2),
        exposure_range=np.zeros(3),
        cell_exposure=np.array(np.inf),
        group_code=groups.code,
        variance_group=training.variance_group,
        surveyed_type=training.surveyed_type,
        patch_shift=np.array(0),
        mean_one=np.array(False),
    )
    return Textbook(training, regressors, constants, data, linear, counts, np.unique(group), typical_sigma)


def _slope_terms(training: Training, regressors: Regressors, sd: float) -> list[Term]:
    labels, by_type, is_surveyed = training.labels, training.by_type, training.surveyed_type
    names, n_types = regressors.names(labels.covariates), len(labels.types)
    shared = {j: Normal(mean=0, sd=sd) for j in range(len(names)) if j not in by_type}
    shared |= training.slope_priors(regressors)
    # With a prior this wide, a type that has no cluster takes the surveyed types' mean slope.
    of_type = np.where(is_surveyed[:, None], np.eye(n_types)[:, is_surveyed], 1 / is_surveyed.sum())
    basis = slope_basis(regressors, n_types, by_type, by_type=True) @ np.kron(np.eye(len(by_type)), of_type)
    named = [label for j in by_type for label in np.array(type_labels(labels, "slope", f"{names[j]},"))[is_surveyed]]
    return [slope_term(regressors, labels, shared), Term("type_slope", "effect", basis, sd, labels=named)]


@dataclass(frozen=True)
class Textbook(Preset):
    program, warmup, samples = "textbook", 75, 500

    surveyed_groups: np.ndarray
    typical_sigma: float

    def for_sampler(self) -> tuple[dict[str, Any], Hyperparameters]:
        data, scale = self.linear.sampler_data(self.counts, self.data["weight"], places(self.training.survey.clusters))
        shares = {"scale": scale / self.data["max_sd"], "sigma": self.typical_sigma / self.data["max_sigma"]}
        parts = {name: independent(logit(np.minimum(share, 0.5)), 1) for name, share in shares.items()}
        noise = independent(np.zeros(self.data["n_noise"]), self.data["noise_sd"])
        return self.data | data, Hyperparameters(parts | {"noise": noise})

    def prior(self, shape: tuple[int, ...], rng: np.random.Generator) -> Variables:
        data = self.data
        scale = rng.uniform(0, data["max_sd"], (*shape, data["n_terms"]))
        sigma = rng.uniform(0, data["max_sigma"], shape)
        noise = rng.normal(0, data["noise_sd"], (*shape, data["n_noise"]))
        return self.linear.prior(scale, rng) | {"sigma": sigma, "noise": noise}

    def parameters(self, stan: Variables, rng: np.random.Generator) -> Variables:
        named = {"sigma": stan["sigma"]}
        for j, name in enumerate(self.training.variance_names()):
            named[f"sigma[{name}]"] = stan["sigma"] * np.exp(stan["noise"][..., j])
        return named | super().parameters(stan, rng)

    def posterior(self, stan: Variables, rng: np.random.Generator) -> Posterior:
        tables = self.density_tables(stan, rng)
        # With few types or regions the uniform prior allows a sd of 15, and one such draw would outweigh a country.
        surveyed = tables["level"][self.surveyed_groups]
        np.clip(tables["level"], surveyed.min(axis=0) - REACH, surveyed.max(axis=0) + REACH, out=tables["level"])
        sigma = stan["sigma"] * (np.exp(stan["noise"].T) if self.data["n_noise"] else np.ones((1, len(stan["sigma"]))))
        log_cv = (sigma**2 + np.log(-np.expm1(-(sigma**2)))) / 2
        draws = PosteriorDraws.plain(len(self.training.order), log_cv=log_cv, **tables)
        return Posterior(self.regressors, self.constants, draws)
