"""The textbook preset: intercepts by type and region, covariates averaged over the cluster, independent cell noise."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from peoplegrid.config.model import Normal
from peoplegrid.model.approximate.propagation import Approximation, Problem
from peoplegrid.model.linear import LinearModel
from peoplegrid.model.observations import Counts
from peoplegrid.model.posterior import Constants, Posterior, PosteriorDraws
from peoplegrid.model.priors import DefaultPriors
from peoplegrid.model.regressors import KNOTS, Regressors
from peoplegrid.model.specification import SamplerProblem, Specification, Variables, counts_data, normal_prior, places
from peoplegrid.model.terms import Table, Term, slope_basis, type_labels
from peoplegrid.model.training import Training

# The priors of WorldPop's tutorial: the intercept, the sd of slopes, and the upper bounds of the sds and of σ.
INTERCEPT, SLOPE_SD, MOST_SD, MOST_SIGMA = Normal(mean=5, sd=10), 10, 15, 10
REACH = np.log(10)  # how far the intercept of a group with no cluster may lie beyond the surveyed ones
# Guesses that shape only the sampler's coordinates: the sd between regions, and σ as a share of the sd of log density.
TYPICAL_SD, UNEXPLAINED = 0.3, 0.75


def specify_textbook(training: Training) -> "Textbook":
    priors, clusters, groups, average = (
        training.model.priors,
        training.survey.clusters,
        training.groups,
        training.by_exposure,
    )
    n_types = len(training.labels.types)
    means = np.reshape([average.mean(x) for x in training.pieces.covariates.T], (-1, len(clusters))).T
    regressors = Regressors.linear(training.quantiles, means, training.covariates)
    scores, group = regressors.scores(training.pieces), groups.of(clusters.type.to_numpy(), clusters.region.to_numpy())
    level = sparse.eye_array(len(groups), format="csr")[group]
    loadings: dict[Table, sparse.csr_array] = {
        "effect": average.on_effects(regressors, scores, n_types),
        "level": level,
        "index_slope": sparse.csr_array(level.shape),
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
        varying.append(Term(f"type:{name}", "level", groups.basis(True, depth), TYPICAL_SD))
    counts = Counts.of(clusters, np.log(average.total))
    typical_sigma = max(0.05, UNEXPLAINED * float(np.std(counts.working_response)))
    linear = LinearModel(fixed, varying, loadings, 1 / (typical_sigma**2 + counts.working_variance))
    data = counts_data(counts, training.weights(average, scores, level), linear) | {
        **normal_prior("noise", 0, DefaultPriors.noise_group_sd, training.variance_columns(level)),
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
    return Textbook(training, regressors, constants, linear, counts, data, np.unique(group), typical_sigma)


def _slope_terms(training: Training, regressors: Regressors, sd: float) -> list[Term]:
    labels, by_type, is_surveyed = training.labels, training.by_type, training.surveyed_type
    names, n_types = regressors.names(labels.covariates), len(labels.types)
    shared = [j for j in range(len(names)) if j not in by_type]
    # With a prior this wide, a type that has no cluster takes the surveyed types' mean slope.
    of_type = np.where(is_surveyed[:, None], np.eye(n_types)[:, is_surveyed], 1 / is_surveyed.sum())
    basis = slope_basis(regressors, n_types, by_type, by_type=True) @ np.kron(np.eye(len(by_type)), of_type)
    named = [label for j in by_type for label in np.array(type_labels(labels, "slope", f"{names[j]},"))[is_surveyed]]
    return [
        Term(
            "slope",
            "effect",
            slope_basis(regressors, n_types, shared),
            sd,
            labels=[f"slope[{names[j]}]" for j in shared],
        ),
        Term("type_slope", "effect", basis, sd, labels=named),
    ]


@dataclass(frozen=True)
class Textbook(Specification):
    program, warmup, samples = "textbook", 75, 500

    surveyed_groups: np.ndarray
    typical_sigma: float

    def _guess(self, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        data = self.data
        shares = np.append(scale / data["max_sd"], self.typical_sigma / data["max_sigma"])
        guess = np.append(logit(np.minimum(shares, 0.5)), data["noise_mean"])
        return guess, np.append(np.ones(len(shares)), data["noise_sd"])

    def for_sampler(self) -> SamplerProblem:
        data, scale = self.linear.sampler_data(self.counts, self.data["weight"])
        return SamplerProblem(self.data | data, *self._guess(scale))

    def _scales(self, hyper: np.ndarray) -> np.ndarray:
        return np.asarray(self.data["max_sd"] * expit(hyper[..., : self.data["n_terms"]]))

    def for_approximation(self) -> Problem:
        latent = self.linear.latent(self.counts, self.data["weight"], places(self.training.survey.clusters))
        guess, sd = self._guess(np.array([term.sd for term in self.linear.varying_terms]))
        return Problem(self.data, [latent], guess, np.diag(sd), self._scales, self.derived)

    def variables(self, fitted: Approximation) -> Variables:
        n_terms = self.data["n_terms"]
        return {
            "scale": self._scales(fitted.hyper),
            "coefficient": fitted.coefficients[0][:, 1:],
            "sigma": self.data["max_sigma"] * expit(fitted.hyper[:, n_terms]),
            "noise": fitted.hyper[:, n_terms + 1 :],
        }

    def prior(self, shape: tuple[int, ...], rng: np.random.Generator) -> Variables:
        data = self.data
        scale, sigma = (
            rng.uniform(0, data["max_sd"], (*shape, data["n_terms"])),
            rng.uniform(0, data["max_sigma"], shape),
        )
        noise = rng.normal(data["noise_mean"], data["noise_sd"], (*shape, data["n_noise"]))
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
