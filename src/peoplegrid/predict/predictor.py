"""From a posterior to what the generator reads: a recipe that is calibrated to the survey, and features of cells."""

import copy
import itertools
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Self

import numpy as np

from peoplegrid.config.model import Model
from peoplegrid.core.threads import in_threads
from peoplegrid.draws.generator import Selection, draw_sums
from peoplegrid.draws.noise import make_bank
from peoplegrid.draws.recipe import SETTINGS, Features, Recipe
from peoplegrid.model.adjustments import Adjustments
from peoplegrid.model.calibration import Calibration, calibrate
from peoplegrid.model.fields import placed
from peoplegrid.model.groups import Groups
from peoplegrid.model.ladder import sample_with_extremes
from peoplegrid.model.posterior import NEVER, OffMapDraws, Posterior
from peoplegrid.predict.effects import BinnedClasses, BinnedEffects
from peoplegrid.prepare.prepared import PLACES, Cells, DisplacedPieces, Pieces, Prepared, Survey

CHUNK = 2**15  # cells whose features are worked out at once, in the processor's cache
MOST_NOISE_SD = 2.5  # of mean-one noise; beyond it a mean rests on draws too rare to be made


class Predictor:
    """Predicts `targets`, and cells like them. Its recipe is for the fit's reference date.

    `squares` are the unsettled land, if the posterior has people off the map. They form one more group in each region,
    after all others. The bins and the range of calibration are made from the targets and the squares,
    so those of a map must not include the survey.
    """

    def __init__(
        self,
        posterior: Posterior,
        adjust: Adjustments,
        targets: Cells,
        seed: int,
        squares: Cells | None = None,
        threads: int = 1,
    ) -> None:
        self.posterior, self.adjust, self.seed, self.threads = posterior, adjust, seed, threads
        constants, draws, off_map = posterior.constants, posterior.draws, posterior.off_map
        self.sample = _as_cells(sample_with_extremes(targets))
        self.effects = BinnedEffects(posterior.regressors, draws.effect, self.sample)
        self.classes = BinnedClasses(adjust.classes, draws.classes, len(posterior.regressors))
        self.width = max(self.classes.last_slot, len(posterior.off_map_regressors or ()))
        self.mean_level, self.log_cv = draws.level.mean(axis=1), draws.log_cv.mean(axis=1)
        self.calibration = Calibration()
        self.has_vacancy = len(draws.emptiness) > 0
        self.groups = Groups(adjust.labels, constants.group_code)
        kind, self.region_of_group = self.groups.types, self.groups.regions
        finest = off_map.finest_lattice if off_map else 0
        self.recipe = Recipe(
            group_level=draws.level,
            group_slope=draws.slope,
            group_emptiness=draws.emptiness.astype(np.float32),
            group_rows=np.column_stack([kind, constants.variance_group, np.zeros((len(kind), 2))]).astype(np.int32),
            effect=self.classes.added_to_table(self.effects.table(self.width)),
            noise_sd_ratio=_sd_ratio(draws.log_cv),
            node_key=draws.node_key,
            node_value=draws.node.astype(np.float32),
            field_sd=draws.field_sd.astype(np.float32),
            thin=draws.thin.astype(np.float32),
            bank=make_bank(seed, draws.level.shape[1]),
            settings=np.array((seed, constants.patch_shift, constants.mean_one, self.has_vacancy, finest), SETTINGS),
        )
        if off_map:
            assert posterior.off_map_regressors is not None and squares is not None
            self.square_sample = sample = sample_with_extremes(squares)
            self.cell_weight, self.square_weight = _sample_weights(targets), _sample_weights(squares)
            self.off_map_effects = BinnedEffects(posterior.off_map_regressors, off_map.effect, sample)
            self.recipe = self._with_off_map_groups(self.recipe, off_map)
            self.region_of_group = np.append(self.region_of_group, np.arange(len(off_map.level)))
        self.recipe = self.recipe.with_short_effects()
        self.fitted_level = self.recipe.group_level  # before calibration

    @classmethod
    def of_map(cls, posterior: Posterior, adjust: Adjustments, prepared: Prepared, seed: int, threads: int = 1) -> Self:
        cells, *squares = prepared.places
        return cls(posterior, adjust, cells, seed, squares[0] if squares else None, threads)

    @classmethod
    def of_survey(cls, posterior: Posterior, adjust: Adjustments, survey: Survey, seed: int) -> Self:
        return cls(posterior, adjust, survey.pieces, seed, survey.unsettled)

    def calibrated(self, survey: Survey, model: Model, unvisited: Sequence[list[str]] = ()) -> Self:
        """To the `survey` that was fitted."""
        return self.scaled_by(calibrate(self.scaled_by(Calibration()), survey, model, unvisited))

    def scaled_by(self, calibration: Calibration) -> Self:
        """The same fit, with this calibration in place of its own."""
        level, is_off_map = self.fitted_level.copy(), np.arange(len(self.fitted_level)) >= len(self.groups)
        for factor in calibration.factors:
            groups = np.where(is_off_map, factor.off_map, factor.on_map)
            by_region = np.broadcast_to(factor.log_factor, (len(self.adjust.labels.regions), level.shape[1]))
            level[groups] += by_region[self.region_of_group[groups]]
        scaled = copy.copy(self)
        scaled.calibration, scaled.recipe = calibration, replace(self.recipe, group_level=level)
        return scaled

    def mapped(self, prepared: Prepared) -> tuple[Features, np.ndarray]:
        """The features of the settled cells and then of any squares, and which of them are unlike the survey."""
        posterior, (cells, *squares), n_covariates = self.posterior, prepared.places, len(prepared.labels.covariates)
        chunks = [cells.take(slice(first, first + CHUNK)) for first in range(0, len(cells.row), CHUNK)]
        features = list(in_threads(self.features, chunks, self.threads))
        is_new_type = ~posterior.constants.surveyed_type
        unlike = [posterior.regressors.outside(chunk, n_covariates) | is_new_type[chunk.type] for chunk in chunks]
        if posterior.off_map_regressors:
            features.append(self.off_map_features(*squares))
            unlike.append(posterior.off_map_regressors.outside(squares[0], n_covariates))
        return Features.concatenate(features), np.concatenate(unlike)

    def _with_off_map_groups(self, recipe: Recipe, off_map: OffMapDraws) -> Recipe:
        emptiness = recipe.group_emptiness if self.has_vacancy else np.full_like(recipe.group_level, NEVER)
        row = np.array([len(recipe.effect), len(recipe.noise_sd_ratio), 1, 0], np.int32)
        return replace(
            recipe,
            group_level=np.vstack([recipe.group_level, off_map.level]),
            group_slope=np.vstack([recipe.group_slope, np.zeros_like(off_map.level)]),
            group_emptiness=np.vstack([emptiness, off_map.emptiness]),
            group_rows=np.vstack([recipe.group_rows, np.tile(row, (len(off_map.level), 1))]),
            effect=np.concatenate([recipe.effect, self.off_map_effects.table(self.width)]),
            noise_sd_ratio=np.vstack([recipe.noise_sd_ratio, _sd_ratio(off_map.log_cv[None])]),
        )

    def features(self, cells: Cells) -> Features:
        """Of settled cells, or of their pieces."""
        regressors, constants, draws = self.posterior.regressors, self.posterior.constants, self.posterior.draws
        scores, group = regressors.scores(cells), self.groups.of(cells.type, cells.region)
        index = constants.density_index(regressors, scores, cells.type)
        log_cv = self.log_cv[constants.variance_group[group]] + np.log(constants.concentration(cells)) / 2
        kind = np.array([constants.log_exposure(cells), index])
        noise_sd = _log_sd(log_cv + draws.log_cv_slopes @ kind)
        offset = self._offset(cells, scores)
        offset += self.calibration.power * np.clip(offset + self.mean_level[group], *self.calibration.power_range)
        emptiness = draws.emptiness_slopes[: len(scores)] @ scores
        if nearby := self.posterior.vacancy_regressors:
            emptiness += draws.emptiness_slopes[len(scores) :] @ nearby.scores(cells)
        return Features(
            row=cells.row,
            col=cells.col,
            group=group,
            offset=offset.astype(np.float32),
            density_index=index.astype(np.float32),
            noise_sd=np.minimum(noise_sd, MOST_NOISE_SD if constants.mean_one else np.inf).astype(np.float32),
            thinness=(draws.thinness_slopes @ kind + emptiness).astype(np.float32),
            emptiness=emptiness.astype(np.float32),
            bin=self.classes.added_to_bins(self.effects.bins(scores, self.width), cells),
        )

    def off_map_features(self, squares: Cells) -> Features:
        """Of squares of unsettled land, or of their pieces."""
        off_map, effects, n = self.posterior.off_map, self.off_map_effects, len(squares.row)
        assert off_map is not None
        scores = effects.regressors.scores(squares)
        offset = np.log(squares.exposure) + effects.mean_total(scores, np.zeros(n, int))
        return Features(
            row=squares.row,
            col=squares.col,
            group=(len(self.groups) + squares.region).astype(np.int32),
            offset=offset.astype(np.float32),
            density_index=np.zeros(n, np.float32),
            noise_sd=np.full(n, min(_log_sd(off_map.log_cv.mean()), MOST_NOISE_SD), np.float32),
            thinness=np.full(n, NEVER, np.float32),
            emptiness=(off_map.emptiness_slopes @ scores).astype(np.float32),
            bin=effects.bins(scores, self.width),
        )

    def clusters(self, survey: Survey, *, noisy: bool = True) -> np.ndarray:
        """The count to expect in each cluster, by its own source and at its own date, (clusters, draws)."""
        expected = self.on_map(survey, noisy=noisy)
        return expected + self.off_map(survey, noisy=noisy) if self.posterior.off_map else expected

    def on_map(self, survey: Survey, *, noisy: bool, n_draws: int | None = None) -> np.ndarray:
        """The part of `clusters` that lives in settled cells. Without `noisy`, the noise of cells is averaged out."""
        pieces, recipe = placed(survey.pieces), self.recipe.first_draws(n_draws or self.recipe.n_draws)
        if not (noisy and isinstance(pieces, DisplacedPieces)):
            return self._sums(survey, pieces, self.features, recipe, noisy)
        expected = np.empty((len(survey.clusters), recipe.n_draws))
        for place in range(PLACES):  # each draw puts a displaced cluster at one of its places
            sums = self._sums(survey, pieces.at_place(place), self.features, recipe, noisy)
            expected[:, place::PLACES] = sums[:, place::PLACES]
        return expected

    def off_map(self, survey: Survey, *, noisy: bool, n_draws: int | None = None) -> np.ndarray:
        assert survey.unsettled is not None
        recipe = self.recipe.first_draws(n_draws or self.recipe.n_draws)
        return self._sums(survey, survey.unsettled, self.off_map_features, recipe, noisy)

    def _sums(
        self, survey: Survey, pieces: Pieces, describe: Callable[[Cells], Features], recipe: Recipe, noisy: bool
    ) -> np.ndarray:
        n, draws = len(survey.clusters), self.posterior.draws
        sums, first = np.empty((n, recipe.n_draws)), np.searchsorted(pieces.cluster, np.arange(n + 1))

        def fill(clusters: tuple[int, int]) -> None:
            start, stop = clusters
            own = pieces.take(slice(first[start], first[stop]))
            selection = Selection(np.arange(len(own.row)), own.share, first[start : stop + 1] - first[start])
            sums[start:stop] = draw_sums(describe(own), recipe, selection, noisy=noisy)

        edges = np.unique([0, *pieces.cluster[CHUNK::CHUNK], n])
        list(in_threads(fill, itertools.pairwise(edges), self.threads))
        sums *= self.adjust.counted(
            survey.clusters, draws.source[:, : recipe.n_draws], draws.growth[:, : recipe.n_draws]
        )
        for rows in self.adjust.classes.of_clusters(survey.clusters):  # the effects that have no map
            sums *= np.exp(draws.classes[rows, : recipe.n_draws])
        return sums

    def off_map_odds(self) -> np.ndarray:
        """The people off the map for each person on it, over all targets and in each draw."""
        squares = self._total(self.off_map_features(self.square_sample), self.square_weight)
        return np.asarray(squares / self._total(self.features(self.sample), self.cell_weight))

    def _total(self, features: Features, weight: np.ndarray) -> np.ndarray:
        everything = Selection.together(np.arange(len(weight)), weight)
        return np.asarray(draw_sums(features, self.recipe, everything, noisy=False)[0])

    def log_people(self, cells: Cells) -> np.ndarray:
        """At the posterior mean, before calibration."""
        offset = self._offset(cells, self.posterior.regressors.scores(cells))
        return np.asarray(offset + self.mean_level[self.groups.of(cells.type, cells.region)])

    def _offset(self, cells: Cells, scores: np.ndarray) -> np.ndarray:
        effect = self.effects.mean_total(scores, cells.type) + self.classes.mean_total(cells)
        return np.asarray(np.log(cells.exposure) + effect)


def _log_sd(log_cv: np.ndarray) -> np.ndarray:
    """The sd of the log of a lognormal variable, from the log of its coefficient of variation."""
    return np.asarray(np.sqrt(np.logaddexp(0, 2 * log_cv)))


def _sd_ratio(log_cv: np.ndarray) -> np.ndarray:
    """Each draw's sd of log noise over that at the posterior mean, (variance groups, draws)."""
    return np.asarray(_log_sd(log_cv) / _log_sd(log_cv.mean(axis=1, keepdims=True)), np.float32)


def _sample_weights(cells: Cells) -> np.ndarray:
    """What each of `sample_with_extremes` stands for, in whole cells."""
    sample = sample_with_extremes(cells)
    weight = np.full(len(sample.row), len(cells.row) / max(len(sample.row), 1))
    return weight * sample.share if isinstance(sample, Pieces) else weight


def _as_cells(cells: Cells) -> Cells:
    """Without the fields that only pieces have."""
    return Cells(**{field.name: getattr(cells, field.name) for field in fields(Cells)})
