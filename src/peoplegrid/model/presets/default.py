"""The default preset. docs/model.md gives its equations, and the reason for each departure from the textbook."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg
from scipy.special import expit, ndtr

from peoplegrid.model.approximate.propagation import Approximation, Problem
from peoplegrid.model.auxiliary import Auxiliary
from peoplegrid.model.fields import scale_prior
from peoplegrid.model.linear import LinearModel, field_draws
from peoplegrid.model.posterior import Posterior, PosteriorDraws
from peoplegrid.model.presets.density import Density, density_predictor, linearised
from peoplegrid.model.presets.off_map import OffMap, without_off_map
from peoplegrid.model.presets.vacancy import vacancy_predictor
from peoplegrid.model.priors import DefaultPriors
from peoplegrid.model.regressors import Regressors
from peoplegrid.model.specification import SamplerProblem, Specification, Variables, counts_data, normal_prior, places
from peoplegrid.model.terms import Loadings, Table
from peoplegrid.model.training import Training

# The hyperparameters after the scales, in Stan's order. The sampler's end in the auxiliary coefficients too.
NORMALS = ("thin_factor", "thin", "off_noise", "noise")


def specify_default(training: Training, priors: DefaultPriors) -> "Default":
    density = linearised(training, priors)
    linear = density_predictor(training, density, priors)
    vacancy, vacancy_regressors = vacancy_predictor(training, density, priors)
    off_map = OffMap.of(training, priors)
    probits = [model for model in (vacancy, off_map and off_map.nobody) if model]
    auxiliary = Auxiliary(probits, [off_map.somebody] if off_map else [])
    data = (
        counts_data(density.counts, training.weights(density.average, density.scores, density.level), linear)
        | auxiliary.stan_data()
        | (off_map.stan_data(int(density.constants.patch_shift), priors) if off_map else without_off_map())
        | scale_prior(linear.varying_terms + auxiliary.terms, priors)
        | _noise(training, density, priors)
        | _thinness(density, priors, has_vacancy=vacancy is not None)
        | density.counts.slip_data()
        | {"n_vacancy": len(training.count) if vacancy else 0, "integrated_loading": linear.integrated_loading()}
    )
    shared = training, density.regressors, density.constants, linear, density.counts, data
    return Default(*shared, vacancy, vacancy_regressors, off_map, auxiliary)


def _noise(training: Training, density: Density, priors: DefaultPriors) -> dict[str, Any]:
    """Columns for the log of a cell's coefficient of variation: a constant, exposure, index and variance groups."""
    squares, groups = density.squared_shares(), training.variance_columns(density.level)
    x = np.column_stack([_cell_columns(density, squares), groups])
    mean = np.concatenate([[np.log(priors.cell_cv)], priors.noise_slopes, np.zeros(groups.shape[1])])
    sd = np.concatenate([priors.noise_sd, np.full(groups.shape[1], priors.noise_group_sd)])
    return normal_prior("noise", mean, sd, x) | {"log_concentration": np.log(squares.total)}


def _thinness(density: Density, priors: DefaultPriors, *, has_vacancy: bool) -> dict[str, Any]:
    mean, sd = ((0, 0, 0), priors.thin_beside_vacancy_sd) if has_vacancy else (priors.thin_mean, priors.thin_sd)
    factor = {f"thin_factor_{part}": np.array(getattr(priors, f"thin_factor_{part}")) for part in ("mean", "sd")}
    probit = normal_prior("thin", mean, sd, _cell_columns(density, density.average))
    return probit | factor | {"largest_thin_factor": priors.largest_thin_factor}


def _cell_columns(density: Density, average: Loadings) -> np.ndarray:
    log_exposure = density.constants.log_exposure(average.pieces)
    return np.column_stack([np.ones(len(average.total)), average.mean(log_exposure), average.mean(density.index)])


@dataclass(frozen=True)
class Default(Specification):
    program, warmup, samples, derived = "default", 120, 350, ("slip_odds",)

    vacancy: LinearModel | None
    vacancy_regressors: Regressors | None  # those that explain vacancy alone
    off_map: OffMap | None
    auxiliary: Auxiliary

    def _hyperprior(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean of the log scales and of the `NORMALS`, and the Cholesky factor of their covariance."""
        mean, sd = (np.concatenate([self.data[f"{name}_{part}"] for name in NORMALS]) for part in ("mean", "sd"))
        root = linalg.block_diag(self.data["log_scale_factor"], np.diag(sd))
        return np.append(self.data["log_scale_mean"], mean), root

    def _named(self, hyper: np.ndarray) -> Variables:
        """The parts of (..., hyperparameters) under Stan's names."""
        sizes = [self.data["n_terms"], self.data["n_aux_terms"], *(len(self.data[f"{name}_sd"]) for name in NORMALS)]
        scale, aux_scale, *normals = np.split(hyper, np.cumsum(sizes)[:-1], axis=-1)
        return {"scale": np.exp(scale), "aux_scale": np.exp(aux_scale)} | dict(zip(NORMALS, normals, strict=True))

    def for_sampler(self) -> SamplerProblem:
        linear, auxiliary, none = self.linear, self.auxiliary, np.empty(0)
        data, scale = linear.sampler_data(self.counts, self.data["weight"])
        data |= self.off_map.offsets(linear) if self.off_map else {"off_log_offset": none, "off_adjustment": none}
        data |= {
            "n_fixed": len(linear.fixed_sd),
            "density_index": linear.density_index,
            "common_slope": linear.common_slope,
        }
        guess, root = self._hyperprior()
        guess[: len(scale)] = np.log(scale)
        sd = np.append(np.linalg.norm(root, axis=1), auxiliary.sd)
        return SamplerProblem(self.data | data | auxiliary.sampler_data(), np.append(guess, auxiliary.mean), sd)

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
        return Problem(self.data, latents, *self._hyperprior(), scales, self.derived)

    def variables(self, fitted: Approximation) -> Variables:
        named, (density, *auxiliary) = self._named(fitted.hyper), fitted.coefficients
        return named | {"coefficient": density[:, 1:]} | self.auxiliary.variables(named["aux_scale"], auxiliary)

    def prior(self, shape: tuple[int, ...], rng: np.random.Generator) -> Variables:
        mean, root = self._hyperprior()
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
        order, slip = self.training.order, np.zeros(len(self.training.order))
        if "slip_odds" in stan:  # draws of the prior have none
            fitted = order[self.training.whole_survey.clusters.exposure.to_numpy() > 0]
            slip[fitted[: self.data["n_large"]]] = expit(stan["slip_odds"]).mean(axis=0)
        return slip
