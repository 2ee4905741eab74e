"""A cell's 95% interval for people, from the moments of its log rate: no Poisson draws and no sorting.

Given the state of its patch, a cell's log rate is close to normal, so the quantiles of its count depend on two numbers
only. They are tabulated once for each fit, by quadrature. A count is at most k exactly when a Gamma(k + 1) variable
exceeds the rate, so the table holds log(k + 1) for real k, which interpolates smoothly.
"""

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.special import gammaincc, ndtr, ndtri

from peoplegrid.predict.recipe import Recipe

TAIL = 0.025
MEANS = np.arange(-12, 14.01, 0.25)  # of the log rate; above the last, quantiles grow in proportion to the rate
ROOT_SDS = np.arange(0.15, 2.26, 0.075)  # square roots of its sd
PROBITS = ndtri(TAIL) * np.linspace(1.5, -1, 11)  # of the probability; both ends of the interval are on this axis
_STEP = 0.025


def quantile_table(recipe: Recipe) -> np.ndarray:
    """log(k + 1) at each of MEANS, ROOT_SDS and PROBITS."""
    log_rate = np.arange(-16, 30, _STEP)
    log_shape = np.arange(-2.5, 28, 0.05)
    at_most = gammaincc(np.exp(log_shape), np.exp(log_rate)[:, None]).astype(np.float32)
    probit, shift, size = recipe.unusual[:, :: max(1, recipe.n_draws // 50), None].astype(np.float64)
    chance = ndtr(probit)
    reach = np.arange(-45, 45, _STEP)  # log rate less its mean
    edges = np.rint((log_rate[:-1] - MEANS[:, None] - reach[0]) / _STEP).astype(int)
    table = np.empty((len(MEANS), len(ROOT_SDS), len(PROBITS)), np.float32)
    for column, sd in enumerate(ROOT_SDS**2):
        unusual = (chance * ndtr((reach + _STEP / 2 - shift) / np.hypot(sd, size))).mean(axis=0)
        below = (1 - chance.mean()) * ndtr((reach + _STEP / 2) / sd) + unusual
        mass = np.diff(below[edges], prepend=0, append=1)
        mass[mass < 1e-12] = 0  # subnormal numbers slow the product down
        probits = ndtri(np.clip(mass.astype(np.float32) @ np.where(at_most < 1e-12, 0, at_most), 1e-6, 1 - 1e-6))
        table[:, column] = [np.interp(PROBITS, np.maximum.accumulate(row), log_shape) for row in probits]
    return table


def cell_summaries(moments: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Mean, lower and upper, (cells, 3), from the generator's moments."""
    mean, log_mean, log_sd, empty = moments.T
    place = [
        (log_mean - MEANS[0]) / (MEANS[1] - MEANS[0]),
        (np.sqrt(log_sd) - ROOT_SDS[0]) / (ROOT_SDS[1] - ROOT_SDS[0]),
    ]
    summaries = np.empty((len(moments), 3), np.float32)
    summaries[:, 0] = mean
    for column, probability in ((1, TAIL), (2, 1 - TAIL)):
        inhabited = np.maximum(probability - empty, 1e-9) / np.maximum(1 - empty, 1e-6)
        probit = (ndtri(inhabited) - PROBITS[0]) / (PROBITS[1] - PROBITS[0])
        log_shape = map_coordinates(table, [*place, probit], order=1, mode="nearest")
        count = np.ceil(np.exp(log_shape + np.maximum(log_mean - MEANS[-1], 0))) - 1
        summaries[:, column] = np.where(empty >= probability, 0, count)
    return summaries
