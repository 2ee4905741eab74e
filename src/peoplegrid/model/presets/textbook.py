"""The textbook preset: intercepts by type and region, covariates averaged over the cluster, independent cell noise."""

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from peoplegrid.config.model import Normal
from peoplegrid.model.approximate.propagation import Approximation, Problem
from peoplegrid.model.design import GROUP_NOISE_SD, Design, draw_normal, normal_prior, places
from peoplegrid.model.ladder import SurveyQuantiles
from peoplegrid.model.linear import LinearModel
from peoplegrid.model.observations import Counts
from peoplegrid.model.posterior import NEVER, Constants, Posterior
from peoplegrid.model.regressors import KNOTS, Regressors
from peoplegrid.model.terms import Loadings, Table, Term, slope_basis, type_labels

REACH = np.log(10)  # how far the intercept of a group with no cluster may lie beyond the surveyed ones
# Guesses that shape only the sampler's coordinates: the sd between regions, and σ as a share of the sd of log density.
TYPICAL_SD, UNEXPLAINED = 0.3, 0.75


class Textbook(Design):
    program, warmup, samples, sigma_by = "textbook", 75, 500, "none"

    def build(self) -> None:
        priors, clusters = self.model.priors, self.survey.clusters
        average = Loadings(self.pieces, self.mass)
        means = np.reshape([average.mean(x) for x in self.pieces.covariates.T], (-1, len(self.count))).T
        quantiles = SurveyQuantiles.on_map(self.pieces, average.share, self.prepared.cells)
        self.regressors = Regressors.linear(quantiles, means, self.covariates)
        scores = self.regressors.scores(self.pieces)
        self.group_of_cluster = group = self.groups.of(clusters.type.to_numpy(), clusters.region.to_numpy())
        level = sparse.eye_array(self.n_groups, format="csr")[group]
        loadings: dict[Table, sparse.csr_array] = {
            "effect": average.on_effects(self.regressors, scores, self.n_types),
            "level": level,
            "index_slope": sparse.csr_array(level.shape),
            **self.adjust.loadings(clusters),
        }

        intercept, slope_sd = priors.intercept or Normal(mean=5, sd=10), priors.slope or 10
        names = self.regressors.names(self.labels.covariates)
        shared = [j for j in range(len(names)) if j not in self.by_type]
        types = self.groups.basis(True, 0)
        fixed = [
            Term("intercept", "level", np.ones((self.n_groups, 1)), intercept.sd, intercept.mean, ["intercept"]),
            Term(
                "slope",
                "effect",
                slope_basis(self.regressors, self.n_types, shared),
                slope_sd,
                labels=[f"slope[{names[j]}]" for j in shared],
            ),
            Term(
                "type_slope",
                "effect",
                slope_basis(self.regressors, self.n_types, self.by_type, by_type=True)
                # With a prior this wide, a type that has no cluster takes the surveyed types' mean slope.
                @ np.kron(np.eye(len(self.by_type)), self._slope_of_type()),
                slope_sd,
                labels=[label for j in self.by_type for label in self._surveyed_labels(names[j])],
            ),
            *self.adjust.terms(),
        ]
        varying = [Term("type", "level", types, 3 * TYPICAL_SD, labels=type_labels(self.labels, "type"))] + [
            Term(f"type:{name}", "level", self.groups.basis(True, depth), TYPICAL_SD)
            for depth, name in enumerate(self.labels.levels, 1)
        ]
        self.counts = counts = Counts.of(clusters, np.log(average.total))
        self.typical_sigma = max(0.05, UNEXPLAINED * float(np.std(counts.working_response)))
        self.linear = LinearModel(fixed, varying, loadings, 1 / (self.typical_sigma**2 + counts.working_variance))
        self.data = self.counts_data(self.weights(average, scores, level)) | {
            **normal_prior("noise", 0, GROUP_NOISE_SD, self.variance_columns(level)),
            "max_sd": priors.group_sd or 15,
            "max_sigma": priors.sigma or 10,
        }
        self.constants = Constants(
            index_effect=np.zeros((self.n_types, len(self.regressors), KNOTS)),
            index_level=np.zeros(self.n_types),
            index_range=np.zeros(2),
            exposure_range=np.zeros(3),
            cell_exposure=np.array(np.inf),
            group_code=self.groups.code,
            variance_group=self.variance_group,
            surveyed_type=self.surveyed_type,
            patch_shift=np.array(0),
            mean_one=np.array(False),
        )

    def _slope_of_type(self) -> np.ndarray:
        own = np.eye(self.n_types)[:, self.surveyed_type]
        return np.where(self.surveyed_type[:, None], own, 1 / own.shape[1])

    def _surveyed_labels(self, name: str) -> list[str]:
        return list(np.array(type_labels(self.labels, "slope", f"{name},"))[self.surveyed_type])

    def _guess(self, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        data = self.data
        shares = np.append(scale / data["max_sd"], self.typical_sigma / data["max_sigma"])
        guess = np.append(logit(np.minimum(shares, 0.5)), data["noise_mean"])
        return guess, np.append(np.ones(len(shares)), data["noise_sd"])

    def hyperparameters(self) -> tuple[np.ndarray, np.ndarray]:
        return self._guess(self.linear.estimated_scale)

    def _scales(self, hyper: np.ndarray) -> np.ndarray:
        return np.asarray(self.data["max_sd"] * expit(hyper[..., : self.data["n_terms"]]))

    def problem(self) -> Problem:
        latent = self.linear.latent(self.counts, self.data["weight"], places(self.survey.clusters))
        guess, sd = self._guess(np.array([term.sd for term in self.linear.varying_terms]))
        return Problem(self.data, [latent], guess, np.diag(sd), self._scales, self.derived)

    def variables(self, fitted: Approximation) -> dict[str, np.ndarray]:
        n_terms = self.data["n_terms"]
        return {
            "scale": self._scales(fitted.hyper),
            "coefficient": fitted.coefficients[0][:, 1:],
            "sigma": self.data["max_sigma"] * expit(fitted.hyper[:, n_terms]),
            "noise": fitted.hyper[:, n_terms + 1 :],
        }

    def prior(self, shape: tuple[int, ...], rng: np.random.Generator) -> dict[str, np.ndarray]:
        scale = rng.uniform(0, self.data["max_sd"], (*shape, self.data["n_terms"]))
        residual = {
            "sigma": rng.uniform(0, self.data["max_sigma"], shape),
            "noise": draw_normal(self.data, "noise", shape, rng),
        }
        return self.linear.prior(scale, rng) | residual

    def posterior(self, stan: dict[str, np.ndarray], rng: np.random.Generator) -> Posterior:
        """With few types or regions the uniform prior allows a sd of 15, and one such draw would outweigh a country."""
        posterior = super().posterior(stan, rng)
        level = posterior.draws.level
        surveyed = level[np.unique(self.group_of_cluster)]
        np.clip(level, surveyed.min(axis=0) - REACH, surveyed.max(axis=0) + REACH, out=level)
        return posterior

    def own_parameters(self, stan: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {"sigma": stan["sigma"]} | {
            f"sigma[{name}]": stan["sigma"] * np.exp(stan["noise"][..., j])
            for j, name in enumerate(self.variance_names())
        }

    def residual(self, stan: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
        draws = len(stan["sigma"])
        sigma = stan["sigma"] * (np.exp(stan["noise"].T) if self.data["n_noise"] else np.ones((1, draws)))
        return {
            "node_key": np.empty(0, np.int64),
            "node": np.empty((0, draws)),
            "field_sd": np.empty((2, 0, draws)),
            "log_cv": (sigma**2 + np.log(-np.expm1(-(sigma**2)))) / 2,
            "log_cv_slopes": np.zeros(2),
            "thin": np.tile([[NEVER], [0], [0]], draws),
            "thinness_slopes": np.zeros(2),
            "slip": np.zeros(len(self.order)),
            "emptiness": np.empty((0, draws)),
            "emptiness_slopes": np.zeros(len(self.regressors)),
        }
