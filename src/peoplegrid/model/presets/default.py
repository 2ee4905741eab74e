"""The default preset. docs/methods.md gives its equations, and the reason for each departure from the textbook."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, ndtr

from peoplegrid.model.approximate.propagation import Problem, approximate
from peoplegrid.model.auxiliary import Auxiliary
from peoplegrid.model.fields import scale_prior
from peoplegrid.model.hyperparameters import Hyperparameters, independent
from peoplegrid.model.linear import LinearModel, field_draws
from peoplegrid.model.observations import Counts
from peoplegrid.model.posterior import Posterior, PosteriorDraws
from peoplegrid.model.presets.density import Density, density_predictor, linearised
from peoplegrid.model.presets.off_map import OffMap, without_off_map
from peoplegrid.model.presets.vacancy import vacancy_predictor
from peoplegrid.model.priors import DefaultPriors
from peoplegrid.model.regressors import Regressors
from peoplegrid.model.specification import MOST_POINTWISE, Preset, Variables, counts_data, places
from peoplegrid.model.stan.sampling import Sampled
from peoplegrid.model.stan.toolchain import executable
from peoplegrid.model.terms import Loadings, Table
from peoplegrid.model.training import Training


def specify_default(training: Training, priors: DefaultPriors) -> "Default":
    density = linearised(training, priors)
    linear = density_predictor(training, density, priors)
    vacancy, vacancy_regressors = vacancy_predictor(training, density, priors)
    off_map = OffMap.of(training, priors)
    probits = [model for model in (vacancy, off_map and off_map.nobody) if model]
    auxiliary = Auxiliary(probits, [off_map.somebody] if off_map else [])

    # The log of a cell's coefficient of variation has a constant, two slopes, and a shift for each variance group.
    squares, groups = density.squared_shares(), training.variance_columns(density.level)
    x_noise = np.column_stack([_cell_columns(density, squares), groups])
    x_thin = _cell_columns(density, density.average)
    noise_mean = [np.log(priors.cell_cv), *priors.noise_slopes, *[0] * groups.shape[1]]
    thin = ((0, 0, 0), priors.thin_beside_vacancy_sd) if vacancy else (priors.thin_mean, priors.thin_sd)
    hyperprior = Hyperparameters(
        {
            "scale": scale_prior(linear.varying_terms, priors.scale_spread, priors.lattice_correlation),
            "aux_scale": scale_prior(auxiliary.terms, priors.auxiliary_spread, priors.lattice_correlation),
            "thin_factor": independent(priors.thin_factor_mean, priors.thin_factor_sd),
            "thin": independent(*thin),
            "off_noise": independent(*priors.square_log_cv) if off_map else independent([], []),
            "noise": independent(noise_mean, [*priors.noise_sd, *[priors.noise_group_sd] * groups.shape[1]]),
        }
    )
    data = {
        **counts_data(
            density.counts, training.weights(density.average, density.scores, density.level), linear, x_noise
        ),
        **auxiliary.stan_data(),
        **(off_map.stan_data(int(density.constants.patch_shift)) if off_map else without_off_map()),
        **density.counts.slip_data(priors.slips),
        "integrated_loading": linear.integrated_loading(),
        "log_concentration": np.log(squares.total),
        "n_thin": x_thin.shape[1],
        "x_thin": x_thin,
        "largest_thin_factor": priors.largest_thin_factor,
        "n_vacancy": len(training.count) if vacancy else 0,
        "n_with_prior": len(hyperprior.mean),
        "hyper_prior_mean": hyperprior.mean,
        "hyper_prior_root": hyperprior.root,
    }
    shared = training, density.regressors, density.constants, data, linear, density.counts
    return Default(*shared, hyperprior, vacancy, vacancy_regressors, off_map, auxiliary)


def _cell_columns(density: Density, average: Loadings) -> np.ndarray:
    log_exposure = density.constants.log_exposure(average.pieces)
    return np.column_stack([np.ones(len(average.total)), average.mean(log_exposure), average.mean(density.index)])


@dataclass(frozen=True)
class Default(Preset):
    program, warmup, samples = "default", 120, 350

    hyperprior: Hyperparameters
    vacancy: LinearModel | None
    vacancy_regressors: Regressors | None  # those that explain vacancy alone
    off_map: OffMap | None
    auxiliary: Auxiliary

    def _named(self, hyper: np.ndarray) -> Variables:
        """Stan's variables, from (..., hyperparameters)."""
        named = self.hyperprior.split(hyper)
        return named | {name: np.exp(named[name]) for name in ("scale", "aux_scale")}

    def for_sampler(self) -> tuple[dict[str, Any], Hyperparameters]:
        linear, auxiliary, none = self.linear, self.auxiliary, np.empty(0)
        data, scale = linear.sampler_data(self.counts, self.data["weight"], places(self.training.survey.clusters))
        data |= self.off_map.offsets(linear) if self.off_map else {"off_log_offset": none, "off_adjustment": none}
        data |= {"density_index": linear.density_index, "common_slope": linear.common_slope}
        guess = {
            "scale": (np.log(scale), self.hyperprior.parts["scale"][1]),
            "aux": independent(auxiliary.mean, auxiliary.sd),
        }
        data = self.data | data | auxiliary.sampler_data() | {"n_fixed": len(linear.fixed_sd)}
        return data, self.hyperprior.with_parts(**guess)

    def approximate(self, draws: int, threads: int, rng: np.random.Generator, *, is_fold: bool) -> Sampled:
        """The draws are independent, and form one chain."""
        is_pointwise = not is_fold and len(self.training.order) <= MOST_POINTWISE
        fitted = approximate(
            executable("default_marginal"), self.for_approximation(), draws, threads, rng, is_pointwise
        )
        named, (density, *auxiliary) = self._named(fitted.hyper), fitted.coefficients
        named |= {"coefficient": density[:, 1:], "slip_odds": fitted.slip_odds[None]}
        named |= self.auxiliary.variables(named["aux_scale"], auxiliary)
        if fitted.log_lik is not None:
            named["log_lik"], named["off_log_lik"] = np.split(fitted.log_lik, [self.data["n"]], axis=1)
        return Sampled({name: values[None] for name, values in named.items()}, {}, fitted.diagnostics, draws)

    def for_approximation(self) -> Problem:
        weight, where = self.data["weight"], places(self.training.survey.clusters)
        rows = [(np.zeros(len(weight)), weight, where)] if self.vacancy else []
        if off_map := self.off_map:
            off_weight, off_places = self.data["off_weight"].copy(), places(off_map.clusters)
            off_weight[off_map.is_mixed] = weight[off_map.settled_row[off_map.is_mixed]]
            # Undercount and growth are at their prior means there. Calibration scales each draw to the counts.
            offsets = np.zeros(len(off_weight)), off_map.offsets(self.linear)["off_log_offset"]
            rows += [(offset, off_weight, off_places) for offset in offsets]

        def scales(hyper: np.ndarray) -> np.ndarray:
            named = self._named(hyper)
            return np.concatenate([named["scale"], self.auxiliary.scales(named["aux_scale"])], axis=-1)

        latents = [self.linear.latent(self.counts, weight, where), *self.auxiliary.latents(self.data["n_terms"], rows)]
        prior = self.hyperprior
        return Problem(self.data | prior.layout(), latents, prior.mean, prior.root, scales)

    def log_likelihood(self, stan: Variables) -> tuple[np.ndarray, np.ndarray] | None:
        rows, log_lik = self.training.with_exposure, stan["log_lik"] + self.counts.left_out_of_likelihood
        log_lik[..., : self.data["n_large"]] -= np.logaddexp(0, self.data["slip_prior_odds"])
        if not (off_map := self.off_map):
            return rows, log_lik
        is_bare, counts = ~off_map.is_mixed, Counts.of(off_map.clusters, np.empty(0))
        of_bare = (stan["off_log_lik"] + counts.left_out_of_likelihood)[..., is_bare]
        return np.append(rows, self.training.order[off_map.rows[is_bare]]), np.concatenate([log_lik, of_bare], axis=-1)

    def prior(self, shape: tuple[int, ...], rng: np.random.Generator) -> Variables:
        mean, root = self.hyperprior.mean, self.hyperprior.root
        named = self._named(mean + rng.standard_normal((*shape, len(mean))) @ root.T)
        return named | self.linear.prior(named["scale"], rng) | self.auxiliary.prior(named["aux_scale"], rng)

    def parameters(self, stan: Variables, rng: np.random.Generator) -> Variables:
        noise, thin, of_density = stan["noise"], stan["thin"], super().parameters(stan, rng)
        vacancy = stan["aux"][..., 0] if self.vacancy else 0  # its intercept
        typical = np.median(self.data["log_concentration"]).round(1)  # unrounded, it is one cluster's own
        named = {
            "sigma": np.sqrt(np.logaddexp(0, 2 * noise[..., 0] + typical)),
            "cell_cv": np.exp(noise[..., 0]),
            "cell_cv_slope[log_exposure]": noise[..., 1],
            "cell_cv_slope[density_index]": noise[..., 2],
        }
        for j, name in enumerate(self.training.variance_names(), 3):
            named[f"cell_cv[{name}]"] = np.exp(noise[..., 0] + noise[..., j])
        named |= {
            "thin_share": ndtr(thin[..., 0] + vacancy),
            "thin_slope[log_exposure]": thin[..., 1],
            "thin_slope[density_index]": thin[..., 2],
            "thin_mean": self.data["largest_thin_factor"] * expit(stan["thin_factor"][..., 0]),
            "thin_sd": np.exp(stan["thin_factor"][..., 1]),
        }
        if self.vacancy:
            named["empty_share"] = ndtr(vacancy)
        if self.off_map:
            named["off_map_cv"] = np.exp(stan["off_noise"][..., 0])
        for model in self.auxiliary.models:
            named |= model.named(self.auxiliary.draws_of(model, stan), rng)
        return named | of_density

    def posterior(self, stan: Variables, rng: np.random.Generator) -> Posterior:
        def tables(model: LinearModel) -> dict[Table, np.ndarray]:
            return model.tables(self.auxiliary.draws_of(model, stan), rng)

        of_density, noise, thin = self.density_tables(stan, rng), stan["noise"].T, stan["thin"]
        emptiness, slopes = np.empty((0, len(thin))), np.zeros(len(self.regressors))
        if self.vacancy:
            thin, vacancy = thin * self.auxiliary.latent_sd(self.vacancy, stan)[:, None], tables(self.vacancy)
            emptiness, slopes = vacancy["level"], vacancy["slope"].mean(axis=1)
        logit, log_sd = stan["thin_factor"].T
        log_factor = np.log(self.data["largest_thin_factor"] * expit(logit)) - np.exp(2 * log_sd) / 2
        parts = [(model, self.auxiliary.draws_of(model, stan)) for model in self.auxiliary.models]
        draws = PosteriorDraws(
            **of_density,
            **field_draws([(self.linear, stan), *parts], len(self.training.spacings)),
            log_cv=noise[0] + noise[3:] if len(noise) > 3 else noise[:1],
            log_cv_slopes=noise[1:3].mean(axis=1),
            thin=np.array([thin[:, 0], log_factor, np.exp(log_sd)]),
            thinness_slopes=thin[:, 1:].mean(axis=0),
            emptiness=emptiness,
            emptiness_slopes=slopes,
            slip=self._slips(stan),
        )
        settled = self.regressors, self.constants, draws, self.vacancy_regressors
        if (off_map := self.off_map) is None:
            return Posterior(*settled)
        off_map_draws = off_map.draws(tables(off_map.nobody), tables(off_map.somebody), stan["off_noise"][:, 0])
        return Posterior(*settled, off_map.regressors, off_map_draws)

    def _slips(self, stan: Variables) -> np.ndarray:
        """The probability that each count is one, in the order in which the clusters were given."""
        slip = np.zeros(len(self.training.order))
        if "slip_odds" in stan:  # draws of the prior have none
            slip[self.training.with_exposure[: self.data["n_large"]]] = expit(stan["slip_odds"]).mean(axis=0)
        return slip
