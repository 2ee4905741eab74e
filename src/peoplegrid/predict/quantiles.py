"""A cell's 95% interval for people, from the moments of its log rate: no Poisson draws and no sorting.

Given the state of its patch, a cell's log rate is close to normal, so the quantiles of its count depend on few numbers.
They are tabulated once for each fit, by quadrature. A count is at most k exactly when a Gamma(k + 1) variable
exceeds the rate, so the table holds log(k + 1) for real k, which interpolates smoothly.
"""

import functools

import numba
import numpy as np
from scipy.special import gammaincc, ndtr, ndtri

from peoplegrid.draws.recipe import Recipe

TAIL = 0.025
MEANS = np.arange(-12, 14.01, 0.25)  # of the log rate; above the last, quantiles grow in proportion to the rate
ROOT_SDS = np.arange(0.15, 2.26, 0.075)  # square roots of its sd
PROBITS = ndtri(TAIL) * np.linspace(1.5, -1, 11)  # of the probability; both ends of the interval are on this axis
THINNESS = np.array([-4, -3, -2.6, -2.3, -2.1, -1.9, -1.7, -1.4, -1, -0.3, 0.5, 2])  # closest where it passes the tail
_STEP = 0.025
_LOG_RATES = np.arange(-16, 30, _STEP)
_LOG_SHAPES = np.concatenate([np.arange(-2.5, 16, 0.07), np.arange(16, 28, 0.5)])
_STEPS_IN_BIN = 4  # of a histogram of log rates


@functools.cache
def _at_most() -> np.ndarray:
    """The Poisson distribution function, (rates, shapes)."""
    at_most = gammaincc(np.exp(_LOG_SHAPES), np.exp(_LOG_RATES)[:, None])
    return np.where(at_most < 1e-12, 0, at_most).astype(np.float32)  # subnormal numbers slow a product down


def _log_shapes_at(distribution: np.ndarray, probits: np.ndarray) -> np.ndarray:
    """log(k + 1) at which (..., shapes) distribution functions reach each probit."""
    distribution = np.clip(distribution, 1e-6, 1 - 1e-6)
    after = np.stack([(distribution < p).sum(axis=-1) for p in ndtr(probits)], axis=-1).clip(1, len(_LOG_SHAPES) - 1)
    low, high = (ndtri(np.take_along_axis(distribution, at, axis=-1)) for at in (after - 1, after))
    part = np.clip((probits - low) / np.maximum(high - low, 1e-9), 0, 1)
    return np.asarray(_LOG_SHAPES[after - 1] + part * np.diff(_LOG_SHAPES)[after - 1])


def intervals_of_rates(rates: np.ndarray) -> np.ndarray:
    """Lower and upper, (cells, 2), of counts that are Poisson around (cells, draws) rates of any distribution."""
    at_most = _at_most()[::_STEPS_IN_BIN]
    steps = (np.log(np.maximum(rates, 1e-30, dtype=np.float32)) - np.float32(_LOG_RATES[0])) / (_STEP * _STEPS_IN_BIN)
    bins = np.rint(steps).clip(0, len(at_most) - 1).astype(np.intp) + len(at_most) * np.arange(len(rates))[:, None]
    histogram = np.bincount(bins.ravel(), minlength=len(rates) * len(at_most)).astype(np.float32) / rates.shape[1]
    log_shapes = _log_shapes_at(histogram.reshape(len(rates), -1) @ at_most, ndtri([TAIL, 1 - TAIL]))
    return np.asarray(np.ceil(np.exp(log_shapes)) - 1)


def quantile_table(recipe: Recipe) -> np.ndarray:
    """log(k + 1) at each of MEANS, ROOT_SDS, THINNESS and PROBITS."""
    shift, size = recipe.thin[1:, :: max(1, recipe.n_draws // 25), None].astype(np.float64)
    reach = np.arange(-45, 45, _STEP)  # log rate less its mean
    edges = np.rint((_LOG_RATES[:-1] - MEANS[:, None] - reach[0]) / _STEP).astype(int)

    def distribution(below: np.ndarray) -> np.ndarray:
        """Of the count, (means, shapes), from that of the log rate."""
        mass = np.diff(below[edges], prepend=0, append=1)
        return np.asarray(np.where(mass < 1e-12, 0, mass).astype(np.float32) @ _at_most())

    chance = ndtr(THINNESS)[:, None, None]
    table = np.empty((len(MEANS), len(ROOT_SDS), len(THINNESS), len(PROBITS)), np.float32)
    for column, sd in enumerate(ROOT_SDS**2):
        usual = distribution(ndtr((reach + _STEP / 2) / sd))
        thin = distribution(ndtr((reach + _STEP / 2 - shift) / np.hypot(sd, size)).mean(axis=0))
        table[:, column] = _log_shapes_at(((1 - chance) * usual + chance * thin).swapaxes(0, 1), PROBITS)
    return table


def cell_summaries(moments: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Mean, lower and upper, (cells, 3), from the generator's moments."""
    empty, probability = moments[:, 3], np.array([[TAIL], [1 - TAIL]])
    probit = np.repeat(ndtri(probability), len(empty), axis=1)  # of each end, among the draws that are not empty
    some = np.flatnonzero(empty)
    probit[:, some] = ndtri(np.maximum(probability - empty[some], 1e-9) / np.maximum(1 - empty[some], 1e-6))
    return _look_up(moments, probit, table)


@numba.njit(cache=True, nogil=True, inline="always")
def _place(axis: np.ndarray, value: float) -> tuple[int, float]:
    """The step of a rising axis that holds a value, and how far along it the value is. The ends are flat."""
    step = 0
    for point in range(1, len(axis) - 1):
        step += axis[point] <= value
    return step, min(max((value - axis[step]) / (axis[step + 1] - axis[step]), 0.0), 1.0)


@numba.njit(cache=True, nogil=True)
def _look_up(moments: np.ndarray, probit: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Multilinear interpolation in the table, for both ends of each cell's interval."""
    found = np.zeros((len(moments), 3), np.float32)
    for cell in range(len(moments)):
        found[cell, 0], log_mean, empty = moments[cell, 0], moments[cell, 1], moments[cell, 3]
        i, down = _place(MEANS, log_mean)
        j, across = _place(ROOT_SDS, np.sqrt(moments[cell, 2]))
        k, deep = _place(THINNESS, moments[cell, 4])
        for end, probability in enumerate((TAIL, 1 - TAIL)):
            if empty >= probability:
                continue
            below, part = _place(PROBITS, probit[end, cell])
            log_shape = max(log_mean - MEANS[-1], 0.0)
            for corner in range(8):
                a, b, c = corner // 4, corner // 2 % 2, corner % 2
                weight = (down if a else 1 - down) * (across if b else 1 - across) * (deep if c else 1 - deep)
                low, high = table[i + a, j + b, k + c, below], table[i + a, j + b, k + c, below + 1]
                log_shape += weight * (low + part * (high - low))
            found[cell, 1 + end] = np.ceil(np.exp(log_shape)) - 1
    return found
