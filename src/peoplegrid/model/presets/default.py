"""The default preset. docs/model.md gives its equations, and the reason for each departure from the textbook."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit, ndtr

from peoplegrid.config.model import Normal
from peoplegrid.model import lattice
from peoplegrid.model.approximate.propagation import Approximation, Problem
from peoplegrid.model.auxiliary import Auxiliary
from peoplegrid.model.design import GROUP_NOISE_SD, Design, normal_prior, places
from peoplegrid.model.fields import Field, Fields, field_draws, scale_prior
from peoplegrid.model.ladder import SurveyQuantiles
from peoplegrid.model.linear import LinearModel
from peoplegrid.model.observations import Counts
from peoplegrid.model.posterior import Constants, Posterior
from peoplegrid.model.presets import effects
from peoplegrid.model.presets.off_map import OffMap, without_off_map
from peoplegrid.model.presets.pilot import Pilot, fit_pilot
from peoplegrid.model.presets.vacancy import Vacancy
from peoplegrid.model.regressors import EXPOSURE, Regressors
from peoplegrid.model.terms import Loadings, Table, Term
from peoplegrid.prepare.context import nearby
from peoplegrid.prepare.prepared import FRAME_LAYER, Cells

# Priors. Scales are typical values on the log of density, and docs/model.md has them all in one table.
INTERCEPT_SD = 2  # wide, and centred on the survey, so that it suits any unit of exposure
FIELD_SD, SLOPE_FIELD_SHARE = 0.1, 0.75
# The log of a cell's coefficient of variation has a constant, and slopes on log exposure and on the density index. The
# first slope is 0 if a cell's buildings vary together, and -0.5 if they vary independently. Its prior keeps it near
# that range: a looser one gives it a mode for each end of the exposure at which the survey has a few outliers.
CELL_CV, NOISE_SLOPES, NOISE_SD = 0.5, (-0.25, 0), (0.8, 0.1, 0.3)
THIN_MEAN, THIN_SD = (-1.9, 0, 0), (0.45, 0.3, 0.2)  # the probit of a thin patch, in the same three columns
THIN_BESIDE_VACANCY_SD = (0.8, 0.3, 0.2)  # the same around zero, where it is added to the vacancy probit
THIN_FACTOR = {"thin_factor_mean": np.array([0.5, 0.0]), "thin_factor_sd": np.array([1.0, 0.1])}  # see default.stan
LARGEST_THIN_FACTOR = 0.6
# Of the density index. Nearly empty land can lie far below the rest, and a varying slope times so long a lever would
# put thousands of people there in a few draws.
INDEX_BOUNDS = (-2, 4)

MOST_UNPLACED = 0.2  # of clusters; with more that have no geometry, there are no spatial fields
MOST_LUMPS = 0.05  # of clusters; with more whose exposure is all in one piece, pieces say nothing of the size of cells
THIN_RATIO, THIN_SHARE = 0.25, 0.05  # vacancy is modelled if so many clusters hold under this much of the pilot's fit
# The hyperparameters after the scales, in Stan's order. The sampler's end in the auxiliary coefficients too.
NORMALS = ("thin_factor", "thin", "off_noise", "noise")


class Default(Design):
    program, warmup, samples, sigma_by = "default", 120, 350, "type"
    derived = ("slip_odds",)

    def build(self) -> None:
        is_located = int((self.pieces.row < 0).sum()) <= MOST_UNPLACED * len(self.count)
        grid = self.prepared.grid
        self.spacings = lattice.spacings(max(grid.shape)) if grid and is_located and self.model.spatial else []
        # A point, or a cluster without geometry, has an exposure that is not comparable with that of the map's cells.
        self.in_cells = is_located and float(np.mean(self.survey.clusters.get("is_lump", 0))) <= MOST_LUMPS
        self.uses_exposure = self.in_cells or self.prepared.cells is None  # as a regressor
        self.evenly = Loadings(self.pieces, self.mass).share  # weights of pieces that give each cluster the same say
        self.quantiles = SurveyQuantiles.on_map(self.pieces, self.evenly, self.prepared.cells)
        pilot, scores = self._choose_regressors()
        self.constants = self._constants(pilot)

        index = self.constants.density_index(self.regressors, scores, self.pieces.type)
        average = Loadings(self.pieces, self.mass * np.exp(pilot.log_density))
        level = average.on(self.group, self.n_groups)
        self.linear = self._density(average, scores, index, level, pilot)
        self.vacancy = self._vacancy(average, scores)
        self.off_map = None
        if self.prepared.unsettled and (pieces := self.whole_survey.unsettled) and len(pieces.row):
            self.off_map = OffMap(
                self.whole_survey, self.prepared.unsettled, self.covariates, self.adjust, self.spacings
            )
        models = [linear for _, linear in self._auxiliary_parts()]
        off_map_density = self.off_map.density[1] if self.off_map else None
        self.auxiliary = Auxiliary(models, is_probit=[model is not off_map_density for model in models])

        self.counts = Counts.of(self.survey.clusters, np.log(average.total) - average.mean(pilot.log_density))
        self.data = (
            self.counts_data(self.weights(average, scores, level))
            | self.auxiliary.stan_data()
            | (self.off_map.stan_data(int(self.constants.patch_shift)) if self.off_map else without_off_map())
            | scale_prior(self.linear.varying_terms + self.auxiliary.terms)
            | self._noise(average, index, level)
            | self._thinness(average, index)
            | self.counts.slip_data()
            | {"n_vacancy": len(self.count) if self.vacancy else 0}
            | {"integrated_loading": self.linear.integrated_loading()}
        )

    def _choose_regressors(self) -> tuple[Pilot, np.ndarray]:
        """Fit the pilot to the layers alone, add products of the strongest, and fit it again."""

        def fit() -> tuple[Pilot, np.ndarray]:
            scores, type_sd = self.regressors.scores(self.pieces), np.full(self.n_types, effects.TYPE_SD)
            return fit_pilot(self.pieces, self.count, self.regressors, scores, self._effects(scores), type_sd), scores

        columns = list(self.covariates)
        if self.uses_exposure:
            columns.append(EXPOSURE)
        if self.in_cells:
            columns += [self.labels.columns.index(name) for name in self.labels.context]
        self.regressors = Regressors.bounded(self.quantiles, columns)
        pilot, scores = fit()
        if self.in_cells and FRAME_LAYER in self.labels.context:  # it is kept only if it predicts clusters left out
            number = columns.index(self.labels.columns.index(FRAME_LAYER))
            if not pilot.ridge.gain_beside_others(np.array([number])).is_sure:
                self.regressors = Regressors.bounded(self.quantiles, columns[:number] + columns[number + 1 :])
                pilot, scores = fit()
        pairs = effects.interacting_pairs(self.regressors, scores, pilot)
        self.regressors = self.regressors.with_products(pairs, self.quantiles)
        return fit()

    def _effects(self, scores: np.ndarray) -> list[Term]:
        sd = self.model.priors.slope or effects.SLOPE_SD
        return effects.effect_terms(self.regressors, scores, self.evenly, self.labels, self.by_type, sd)

    def _constants(self, pilot: Pilot) -> Constants:
        def log_density(cells: Cells) -> np.ndarray:
            effect = self.regressors.total_effect(pilot.effect, self.regressors.scores(cells), cells.type)
            return np.asarray(pilot.level[cells.type] + effect)

        low, centre, high = self.quantiles(log_density, [0.01, 0.5, 0.999])
        sd = self.quantiles.mean_and_sd(pilot.log_density, low, high)[1]
        exposure_range = np.zeros(3)
        if self.uses_exposure:
            exposure_range = self.quantiles(lambda cells: np.log(cells.exposure), [0, 0.5, 1])
        cell_exposure, cells_across = np.inf, 0.5
        if self.in_cells:
            cells_across = np.sqrt(np.median(np.bincount(self.pieces.cluster, self.pieces.share)))
        elif self.prepared.cells is not None:
            exposure = self.prepared.cells.exposure
            cell_exposure = np.average(exposure, weights=exposure)
            cells_across = np.sqrt(np.median(self.mass) / cell_exposure)
        return Constants(
            index_effect=pilot.effect / sd,
            index_level=(pilot.level - centre) / sd,
            index_range=np.clip((np.array([low, high]) - centre) / sd, *INDEX_BOUNDS),
            exposure_range=exposure_range,
            cell_exposure=np.array(cell_exposure),
            group_code=self.groups.code,
            variance_group=self.variance_group,
            surveyed_type=self.surveyed_type,
            # Patches are twice as wide as clusters, so that a zone like a cluster often lies within one.
            patch_shift=np.array(max(0, round(np.log2(2 * cells_across)))),
            mean_one=np.array(True),
        )

    def _density(
        self, average: Loadings, scores: np.ndarray, index: np.ndarray, level: sparse.csr_array, pilot: Pilot
    ) -> LinearModel:
        """The linear predictor of log density."""
        priors, ones = self.model.priors, np.ones((self.n_groups, 1))
        sd = priors.field_sd or FIELD_SD
        both = [Field(lattice.LEVEL, "field", sd), Field(lattice.SLOPE, "slope_field", SLOPE_FIELD_SHARE * sd, index)]
        self.fields = Fields(both, self.spacings, average)
        loadings: dict[Table, sparse.csr_array] = {
            "effect": average.on_effects(self.regressors, scores, self.n_types),
            "level": level,
            "index_slope": average.on(self.group, self.n_groups, index),
            "node": self.fields.loadings,
            **self.adjust.loadings(self.survey.clusters),
        }
        intercept = priors.intercept or Normal(mean=np.log(self.count.sum() / self.mass.sum()), sd=INTERCEPT_SD)
        fixed = [Term("intercept", "level", ones, intercept.sd, intercept.mean, ["intercept"]), *self.adjust.terms()]
        groups = effects.group_terms(self.groups, self.group, len(self.count), priors.group_sd or effects.GROUP_SD)
        varying = self._effects(scores) + groups + self.fields.terms
        if not any(term.basis.shape[1] for term in varying):  # Stan's coordinates need one learned scale
            varying = [Term("type", "level", ones, effects.TYPE_SD)]
        return LinearModel(fixed, varying, loadings, pilot.precision)

    def _vacancy(self, average: Loadings, scores: np.ndarray) -> Vacancy | None:
        """Only where the survey shows vacant land."""
        self.vacancy_regressors = None
        if not self.survey.shows_empty_land and np.mean(self.count < THIN_RATIO * average.total) < THIN_SHARE:
            return None
        if self.in_cells and self.labels.vacancy_context:
            unused = {nearby(name) for j, name in enumerate(self.labels.columns) if j not in self.regressors.column}
            columns = [self.labels.columns.index(name) for name in self.labels.vacancy_context if name not in unused]
            self.vacancy_regressors = Regressors.bounded(self.quantiles, columns)
            scores = np.vstack([scores, self.vacancy_regressors.scores(self.pieces)])
        return Vacancy(average, scores, float(np.mean(self.count == 0)), self.groups, self.spacings)

    def _auxiliary_parts(self) -> list[tuple[Fields, LinearModel]]:
        """In the order of Stan's rows."""
        parts = [(self.vacancy.fields, self.vacancy.linear)] if self.vacancy else []
        return parts + ([self.off_map.nobody, self.off_map.density] if self.off_map else [])

    def _noise(self, average: Loadings, index: np.ndarray, level: sparse.csr_array) -> dict[str, Any]:
        """Columns for the log of a cell's coefficient of variation: a constant, exposure, index and variance groups."""
        squares = Loadings(self.pieces, average.share**2 * self.constants.concentration(self.pieces))
        groups = self.variance_columns(level)
        x = np.column_stack([self._cell_columns(squares, index), groups])
        mean = np.concatenate([[np.log(self.model.priors.sigma or CELL_CV)], NOISE_SLOPES, np.zeros(groups.shape[1])])
        sd = np.concatenate([NOISE_SD, np.full(groups.shape[1], GROUP_NOISE_SD)])
        return normal_prior("noise", mean, sd, x) | {"log_concentration": np.log(squares.total)}

    def _thinness(self, average: Loadings, index: np.ndarray) -> dict[str, Any]:
        mean, sd = ((0, 0, 0), THIN_BESIDE_VACANCY_SD) if self.vacancy else (THIN_MEAN, THIN_SD)
        probit = normal_prior("thin", mean, sd, self._cell_columns(average, index))
        return probit | THIN_FACTOR | {"largest_thin_factor": LARGEST_THIN_FACTOR}

    def _cell_columns(self, average: Loadings, index: np.ndarray) -> np.ndarray:
        log_exposure = self.constants.log_exposure(self.pieces)
        return np.column_stack([np.ones(len(self.count)), average.mean(log_exposure), average.mean(index)])

    def sampler_data(self) -> dict[str, Any]:
        linear, none = self.linear, np.empty(0)
        offsets = self.off_map.offsets(linear) if self.off_map else {"off_log_offset": none, "off_adjustment": none}
        own = {
            "n_fixed": len(linear.fixed_sd),
            "density_index": linear.density_index,
            "common_slope": linear.common_slope,
        }
        return super().sampler_data() | self.auxiliary.sampler_data() | offsets | own

    def _hyperprior(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean of the log scales and of the `NORMALS`, and the Cholesky factor of their covariance."""
        mean, sd = (np.concatenate([self.data[f"{name}_{part}"] for name in NORMALS]) for part in ("mean", "sd"))
        return np.append(self.data["log_scale_mean"], mean), linalg.block_diag(
            self.data["log_scale_factor"], np.diag(sd)
        )

    def _named(self, hyper: np.ndarray) -> dict[str, np.ndarray]:
        """The parts of (..., hyperparameters) under Stan's names."""
        sizes = [self.data["n_terms"], self.data["n_aux_terms"], *(len(self.data[f"{name}_sd"]) for name in NORMALS)]
        scale, aux_scale, *normals = np.split(hyper, np.cumsum(sizes)[:-1], axis=-1)
        return {"scale": np.exp(scale), "aux_scale": np.exp(aux_scale)} | dict(zip(NORMALS, normals, strict=True))

    def hyperparameters(self) -> tuple[np.ndarray, np.ndarray]:
        guess, root = self._hyperprior()
        guess[: self.data["n_terms"]] = np.log(self.linear.estimated_scale)
        return np.append(guess, self.auxiliary.mean), np.append(np.linalg.norm(root, axis=1), self.auxiliary.sd)

    def problem(self) -> Problem:
        weight, where = self.data["weight"], places(self.survey.clusters)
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

    def variables(self, fitted: Approximation) -> dict[str, np.ndarray]:
        named, (density, *auxiliary) = self._named(fitted.hyper), fitted.coefficients
        return named | {"coefficient": density[:, 1:]} | self.auxiliary.variables(named["aux_scale"], auxiliary)

    def prior(self, shape: tuple[int, ...], rng: np.random.Generator) -> dict[str, np.ndarray]:
        mean, root = self._hyperprior()
        named = self._named(mean + rng.standard_normal((*shape, len(mean))) @ root.T)
        return named | self.linear.prior(named["scale"], rng) | self.auxiliary.prior(named["aux_scale"], rng)

    def own_parameters(self, stan: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
        noise, thin = stan["noise"], stan["thin"]
        auxiliary: dict[str, np.ndarray] = {}
        for _, linear in self._auxiliary_parts():
            auxiliary |= linear.named(self.auxiliary.draws_of(linear, stan), rng)
        vacancy = stan["aux"][..., 0] if self.vacancy else 0  # its intercept
        typical = np.median(self.data["log_concentration"]).round(1)  # unrounded, it is one cluster's own
        named = {
            "sigma": np.sqrt(np.logaddexp(0, 2 * noise[..., 0] + typical)),
            "cell_cv": np.exp(noise[..., 0]),
            "cell_cv_slope[log_exposure]": noise[..., 1],
            "cell_cv_slope[density_index]": noise[..., 2],
        }
        for j, name in enumerate(self.variance_names(), len(NOISE_SD)):
            named[f"cell_cv[{name}]"] = np.exp(noise[..., 0] + noise[..., j])
        named |= {
            "thin_share": ndtr(thin[..., 0] + vacancy),
            "thin_slope[log_exposure]": thin[..., 1],
            "thin_slope[density_index]": thin[..., 2],
            "thin_mean": LARGEST_THIN_FACTOR * expit(stan["thin_factor"][..., 0]),
            "thin_sd": np.exp(stan["thin_factor"][..., 1]),
        }
        if self.vacancy:
            named["empty_share"] = ndtr(vacancy)
        if self.off_map:
            named["off_map_cv"] = np.exp(stan["off_noise"][..., 0])
        return named | auxiliary

    def residual(self, stan: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
        noise, (logit, log_sd), n_draws = stan["noise"].T, stan["thin_factor"].T, len(stan["noise"])
        parts = [(fields, linear, self.auxiliary.draws_of(linear, stan)) for fields, linear in self._auxiliary_parts()]
        emptiness, slopes, thin = np.empty((0, n_draws)), np.zeros(len(self.regressors)), stan["thin"]
        if self.vacancy:
            thin = thin * self.auxiliary.latent_sd(self.vacancy.linear, stan)[:, None]
            tables = self._tables(self.vacancy.linear, stan, rng)
            emptiness, slopes = tables["level"], tables["slope"].mean(axis=1)
        log_factor = np.log(LARGEST_THIN_FACTOR * expit(logit)) - np.exp(2 * log_sd) / 2
        slip = np.zeros(len(self.order))
        if "slip_odds" in stan:  # draws of the prior have none
            fitted = self.order[self.whole_survey.clusters.exposure.to_numpy() > 0]
            slip[fitted[: self.data["n_large"]]] = expit(stan["slip_odds"]).mean(axis=0)
        return field_draws([(self.fields, self.linear, stan), *parts], len(self.spacings)) | {
            "log_cv": noise[0] + noise[3:] if len(noise) > 3 else noise[:1],
            "log_cv_slopes": noise[1:3].mean(axis=1),
            "thin": np.array([thin[:, 0], log_factor, np.exp(log_sd)]),
            "slip": slip,
            "thinness_slopes": thin[:, 1:].mean(axis=0),
            "emptiness": emptiness,
            "emptiness_slopes": slopes,
        }

    def posterior(self, stan: dict[str, np.ndarray], rng: np.random.Generator) -> Posterior:
        posterior = replace(super().posterior(stan, rng), vacancy_regressors=self.vacancy_regressors)
        if self.off_map is None:
            return posterior
        nobody, density = (self._tables(part[1], stan, rng) for part in (self.off_map.nobody, self.off_map.density))
        draws = self.off_map.draws(nobody, density, stan["off_noise"][:, 0])
        return replace(posterior, off_map_regressors=self.off_map.regressors, off_map=draws)

    def _tables(
        self, linear: LinearModel, stan: dict[str, np.ndarray], rng: np.random.Generator
    ) -> dict[Table, np.ndarray]:
        return linear.tables(linear.coefficients(self.auxiliary.draws_of(linear, stan), rng))
