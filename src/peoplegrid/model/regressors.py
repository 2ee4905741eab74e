"""Covariates on the scales that the model uses. The scales are learned from the survey and stored with the fit.

A regressor is a scaled covariate, the scaled log exposure, or the product of two of those. Its effect on log density is
piecewise linear between KNOTS knots, so an effect is a table of values by settlement type, regressor and knot.

Every point, knot and range comes from `SurveyQuantiles`, so that none identifies a surveyed cell.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.special import ndtr

from peoplegrid.core.files import Arrays
from peoplegrid.model import piecewise
from peoplegrid.model.ladder import SurveyQuantiles
from peoplegrid.prepare.prepared import Cells

KNOTS = 7
EXPOSURE = -1  # stands for log exposure in `Regressors.column`
_SCORES = np.linspace(-3, 3, 31)
_POINT_RANKS = np.concatenate([[0], ndtr(_SCORES[1:-1]), [1]])
_KNOT_RANKS = np.linspace(0, 1, KNOTS)


def raw_values(cells: Cells, column: int) -> np.ndarray:
    return np.log(cells.exposure) if column == EXPOSURE else cells.covariates[:, column]


@dataclass(frozen=True)
class Regressors(Arrays):
    column: np.ndarray  # (layers,): the covariate behind each regressor that is not a product
    surveyed: np.ndarray  # (layers, 2): the range that the survey saw, rounded, in the user's units
    value: np.ndarray  # (layers, points): values, rising, and...
    score: np.ndarray  # ...their scores. Past the last point a score stays the same.
    pairs: np.ndarray  # (products, 2): the layers whose scores are multiplied
    knots: np.ndarray  # (regressors, KNOTS), rising

    def __len__(self) -> int:
        return len(self.knots)

    @classmethod
    def bounded(cls, quantiles: SurveyQuantiles, columns: list[int], sizes: dict[int, float] | None = None) -> Self:
        """Scores halfway between the standardised value and the normal score of its rank, flat outside the survey.

        Values alone let a few extreme cells set a slope; ranks alone bend an effect that is truly linear. Scores
        have the sd 1, or that in `sizes`.
        """
        values, scores, knots = [], [], []
        for column in columns:
            rounded = quantiles(partial(raw_values, column=column), np.concatenate([_POINT_RANKS, _KNOT_RANKS]))
            points, at_knots = np.split(rounded, [len(_POINT_RANKS)])
            # Clipped, or else one extreme cell could set the sd, and be known by it.
            raw = np.clip(raw_values(quantiles.pieces, column).astype(np.float64), points[0], points[-1])
            _, tie = np.unique(points, return_inverse=True)
            mean, sd = quantiles.mean_and_sd(raw, points[0], points[-1])
            score = (np.bincount(tie, _SCORES) / np.bincount(tie))[tie] + np.clip((points - mean) / sd, -4, 4)
            centre, spread = quantiles.mean_and_sd(np.interp(raw, points, score), score[0], score[-1])
            values.append(points)
            scores.append((score - centre) / spread * np.isfinite(sd) * (sizes or {}).get(column, 1))
            knots.append(_knots(np.interp(at_knots, points, scores[-1])))
        value = np.reshape(values, (len(columns), len(_SCORES)))
        return cls(
            np.array(columns, int),
            _reaches(quantiles, columns),
            value,
            np.reshape(scores, value.shape),
            np.empty((0, 2), int),
            np.reshape(knots, (len(columns), KNOTS)),
        )

    @classmethod
    def linear(cls, quantiles: SurveyQuantiles, cluster_means: np.ndarray, columns: list[int]) -> Self:
        """Covariates standardised over clusters, with no bound."""
        reach, surveyed, n = np.array([-1e6, 1e6]), _reaches(quantiles, columns), len(cluster_means)
        means = cluster_means[:, columns][quantiles.pieces.cluster]
        moments = [quantiles.mean_and_sd(values, *ends) for values, ends in zip(means.T, surveyed, strict=True)]
        mean, sd = np.reshape(moments, (len(columns), 2)).T[:, :, None]
        varies = np.isfinite(sd)
        return cls(
            np.array(columns, int),
            surveyed,
            mean + np.where(varies, sd * np.sqrt(n / (n - 1)), 1) * reach,
            varies * reach,
            np.empty((0, 2), int),
            np.tile(np.linspace(-3, 3, KNOTS), (len(columns), 1)),
        )

    def with_products(self, pairs: np.ndarray, quantiles: SurveyQuantiles) -> Self:
        def product(cells: Cells, pair: np.ndarray) -> np.ndarray:
            return np.asarray(self._layer_score(cells, pair[0]) * self._layer_score(cells, pair[1]))

        knots = [_knots(quantiles(partial(product, pair=pair), _KNOT_RANKS)) for pair in pairs]
        return replace(self, pairs=pairs, knots=np.vstack([self.knots, *knots]))

    def _layer_score(self, cells: Cells, layer: int) -> np.ndarray:
        return np.asarray(np.interp(raw_values(cells, self.column[layer]), self.value[layer], self.score[layer]))

    def scores(self, cells: Cells) -> np.ndarray:
        """Float32 (regressors, cells)."""
        scores = np.empty((len(self), len(cells.row)), np.float32)
        raw = np.empty((len(cells.row), len(self.column)), np.float32)
        is_exposure = self.column == EXPOSURE
        if not is_exposure.all():
            cells.covariates.astype(np.float32, copy=False).take(self.column, axis=1, out=raw, mode="clip")
        if is_exposure.any():
            raw[:, is_exposure] = raw_values(cells, EXPOSURE)[:, None]
        piecewise.interpolate(raw, self.value, self.score, scores)
        for j, (a, b) in enumerate(self.pairs, len(self.column)):
            scores[j] = np.clip(scores[a] * scores[b], self.knots[j, 0], self.knots[j, -1])
        return scores

    def outside(self, cells: Cells, n_covariates: int) -> np.ndarray:
        """Which cells have an exposure or a covariate that the survey did not reach. Derived layers do not count."""
        outside = np.zeros(len(cells.row), bool)
        for column, (low, high) in zip(self.column, self.surveyed, strict=True):
            if column >= n_covariates:
                continue
            raw, slack = raw_values(cells, column), 1e-6 * (high - low)
            outside |= (raw < low - slack) | (raw > high + slack)
        return outside

    def effect_of(self, regressor: int, table: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Draws of one regressor's effect, (types, scores, draws), from a (types, regressors, knots, draws) table."""
        n, knots = len(scores), self.knots[[regressor]]
        weights = piecewise.knot_weights(knots, np.array([scores], np.float32), np.ones(n), np.arange(n), n)
        return np.asarray(weights[:, 0] @ table[:, regressor])

    def total_effect(self, table: np.ndarray, scores: np.ndarray, types: np.ndarray) -> np.ndarray:
        """Each cell's sum of effects, from a (types, regressors, knots) table."""
        return piecewise.total_effect(self.knots, table.astype(float), scores, types.astype(np.int32, copy=False))

    def names(self, covariates: list[str]) -> list[str]:
        layers = ["log_exposure" if column == EXPOSURE else covariates[column] for column in self.column]
        return layers + [f"{layers[a]}*{layers[b]}" for a, b in self.pairs]


def _reaches(quantiles: SurveyQuantiles, columns: list[int]) -> np.ndarray:
    ranges = [quantiles.reach(partial(raw_values, column=column), len(columns)) for column in columns]
    return np.reshape(ranges, (-1, 2))


def _knots(by_rank: np.ndarray) -> np.ndarray:
    """Halfway between even steps in score and `by_rank`, the scores at even steps in rank."""
    low, high = float(by_rank[0]), float(by_rank[-1])
    if high - low < 1e-4:
        return low + np.linspace(0, 1, KNOTS)
    return np.asarray((by_rank + np.linspace(low, high, KNOTS)) / 2)
