"""What each layer adds to the prediction of clusters that were left out, and which layers are near-copies.

The pilot is a penalised linear regression, so the error for a cluster that is left out is its residual divided by one
less its leverage. Nothing has to be fitted again for each cluster.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg

from peoplegrid.model.gaussian import Factor
from peoplegrid.model.stan.coordinates import MOST_LEVERAGE

ALIKE = 0.95  # the rank correlation above which two layers are near-copies
SURE = 2  # standard errors by which a gain must exceed zero
MOST_PIECES = 50_000  # from which correlations are worked out
NO_LAYER = -1


def rank_correlations(scores: np.ndarray) -> np.ndarray:
    """Between the rows of (layers, pieces). Ranks show a layer to be a copy of its own logarithm."""
    ranks = pd.DataFrame(scores[:, :: scores.shape[1] // MOST_PIECES + 1].T).rank()
    return np.where(np.eye(len(scores)), 1, ranks.corr().fillna(0))  # a constant layer is like no other


@dataclass(frozen=True)
class Gain:
    """The share by which the mean absolute error of log counts falls, and its standard error."""

    share: float
    se: float

    @property
    def is_sure(self) -> bool:
        return self.share > SURE * self.se


@dataclass(frozen=True)
class Ridge:
    """y = x @ coefficients + noise, with normal priors."""

    x: np.ndarray  # (clusters, coefficients)
    y: np.ndarray
    precision: np.ndarray  # of each cluster, in the fit
    prior_sd: np.ndarray
    layer: np.ndarray  # the regressor that each coefficient belongs to, or NO_LAYER
    weight: np.ndarray  # of each cluster's error in a gain; it does not depend on any fit

    def gain_alone(self, layer: int) -> Gain:
        """Of one layer, over a regression with none."""
        return self._gain(self._errors_with(np.isin(self.layer, [NO_LAYER, layer])), self._errors_with_none)

    def gain_beside_others(self, layers: np.ndarray) -> Gain:
        """Of some layers together, over a regression with all the others."""
        covariance, coefficients, spread, residual, leverage = self._whole
        own = np.isin(self.layer, layers)
        # Leaving coefficients out is the same as conditioning on their being zero.
        part = spread[:, own]
        change = part @ linalg.pinvh(covariance[np.ix_(own, own)])
        without = _left_out(residual + change @ coefficients[own], leverage - self.precision * (change * part).sum(1))
        return self._gain(_left_out(residual, leverage), without)

    def _fit(self, columns: np.ndarray | slice) -> tuple[np.ndarray, ...]:
        """The coefficients' covariance and mean; x times that covariance; the residuals and leverages."""
        x = self.x[:, columns]
        covariance = Factor.dense(x, self.precision, self.prior_sd[columns] ** -2.0).solve(np.eye(x.shape[1]))
        coefficients, spread = covariance @ (x.T @ (self.precision * self.y)), x @ covariance
        return covariance, coefficients, spread, self.y - x @ coefficients, self.precision * (spread * x).sum(axis=1)

    @cached_property
    def _whole(self) -> tuple[np.ndarray, ...]:
        return self._fit(slice(None))

    def _errors_with(self, columns: np.ndarray) -> np.ndarray:
        return _left_out(*self._fit(columns)[-2:])

    @cached_property
    def _errors_with_none(self) -> np.ndarray:
        return self._errors_with(self.layer == NO_LAYER)

    def _gain(self, errors: np.ndarray, baseline: np.ndarray) -> Gain:
        saved, total = self.weight * (np.abs(baseline) - np.abs(errors)), max(self.weight @ np.abs(baseline), 1e-12)
        share = saved.sum() / total
        return Gain(float(share), float(np.linalg.norm(saved - share * self.weight * np.abs(baseline)) / total))


def _left_out(residual: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    return np.asarray(residual / (1 - np.minimum(leverage, MOST_LEVERAGE)))
