"""A quick penalised regression that the default model is built around.

A cluster's expected count is the sum over its cells of exposure × exp(linear predictor). Around the pilot's fit, the
log of that sum is linear in the coefficients up to second-order terms, with each cell weighted by its share of the
cluster's people. So Stan sees one row for each cluster, however many cells it has.
"""

from dataclasses import dataclass

import numpy as np

from peoplegrid.model.gaussian import Factor
from peoplegrid.model.observations import Counts
from peoplegrid.model.presets.gains import NO_LAYER, Ridge
from peoplegrid.model.regressors import KNOTS, Regressors
from peoplegrid.model.stan.coordinates import MOST_LEVERAGE, next_scales, robust_precision
from peoplegrid.model.terms import Loadings, Term
from peoplegrid.model.training import Training

STEPS = 6  # the pilot only weights the cells of each cluster, and need not converge fully
FIRST_VARIANCE = 0.3  # of log density between clusters, until there are residuals to estimate it from
FLAT_SD = 100  # of the intercept


@dataclass(frozen=True)
class Pilot:
    effect: np.ndarray  # (types, regressors, knots)
    level: np.ndarray  # (types,)
    log_density: np.ndarray  # of each piece
    precision: np.ndarray  # of each cluster's log density around the fit
    ridge: Ridge  # its last step


def fit_pilot(
    training: Training, regressors: Regressors, scores: np.ndarray, effects: list[Term], type_sd: float
) -> Pilot:
    """Gauss-Newton steps for an intercept, levels by type and `effects`, with MacKay's steps for their scales."""
    pieces, count, n_types = training.pieces, training.count, len(training.labels.types)
    mass = pieces.exposure * pieces.share
    basis = np.hstack([term.basis for term in effects])
    sd = np.concatenate([[FLAT_SD], [type_sd] * n_types, *(np.full(term.basis.shape[1], term.sd) for term in effects)])
    typical = np.array([term.sd for term in effects])
    term_of = np.repeat(np.arange(len(effects)), [term.basis.shape[1] for term in effects])
    counts = Counts(count, np.zeros(len(count)))
    log_density, precision = np.zeros(len(mass)), counts.is_positive / (FIRST_VARIANCE + counts.working_variance)
    evenly = np.sqrt(precision)
    for _ in range(STEPS):
        loadings = Loadings(pieces, mass * np.exp(log_density))
        types = loadings.on(pieces.type, n_types).toarray()
        x = np.column_stack([np.ones(len(count)), types, loadings.on_effects(regressors, scores, n_types) @ basis])
        y = Counts(count, np.log(loadings.total) - loadings.mean(log_density)).working_response
        factor = Factor.dense(x, precision, sd**-2.0)
        coefficients, (of_rows, variance) = factor.solve(x.T @ (precision * y)), factor.variances()
        learned = (1 - variance / sd**2)[1 + n_types :]
        sd[1 + n_types :] = next_scales(coefficients[1 + n_types :], learned, term_of, typical)[term_of]
        level = coefficients[0] + coefficients[1 : 1 + n_types]
        effect = (basis @ coefficients[1 + n_types :]).reshape(n_types, len(regressors), KNOTS)
        log_density = level[pieces.type] + regressors.total_effect(effect, scores, pieces.type)
        leverage = np.minimum(precision * of_rows, MOST_LEVERAGE)
        precision = robust_precision(((y - x @ coefficients) / (1 - leverage)) ** 2, counts)
    on_regressor = np.abs(basis).reshape(n_types, len(regressors), KNOTS, basis.shape[1]).sum(axis=(0, 2))
    regressor = np.append(np.full(1 + n_types, NO_LAYER), on_regressor.argmax(axis=0) if basis.size else [])
    return Pilot(effect, level, log_density, precision, Ridge(x, y, precision, sd, regressor, evenly))
