"""Rounding a statistic of the survey so that it can be published.

An exact sum or mean gives a cluster away to anyone who sees it with and without that cluster. So every statistic that
can reach an export, in a table or inside the store, is computed here. Each is rounded to a step that is larger than
the most by which one cluster moves it. Between two releases it then stays the same, or moves by a whole step.

The arguments have one value for each cluster. Quantiles are rounded by `ladder.py` instead.
"""

import math

import numpy as np

# A ratio that rests on very few clusters would round to zero. Where the model needs a positive value, one cluster is
# taken to move the ratio by at most this share of itself, so that it keeps about one significant digit.
MOST_FOR_MODEL = 0.2


def rounded_sum(values: np.ndarray) -> float:
    return _rounded(values.sum(), np.abs(values).max())


def rounded_mean(values: np.ndarray, weight: np.ndarray) -> float:
    """One cluster moves a mean by no more than its share of the weight, times the range of the values."""
    if np.ptp(values) == 0:
        return float(values[0])
    return _rounded(np.average(values, weights=weight), _largest_odds(weight) * np.ptp(values))


def rounded_ratio(numerator: np.ndarray, denominator: np.ndarray, most_moved: float = math.inf) -> float:
    """The ratio of two sums of values that are not negative. `most_moved` is a share of the ratio."""
    ratio = numerator.sum() / denominator.sum()
    return _rounded(ratio, ratio * min(max(_largest_odds(numerator), _largest_odds(denominator)), most_moved))


def _largest_odds(values: np.ndarray) -> float:
    """The largest value over the sum of the others."""
    others = values.sum() - values.max()
    return float(values.max() / others) if others > 0 else math.inf


def _rounded(value: float, most_moved: float) -> float:
    """To a multiple of the first of … 0.1, 0.2, 0.5, 1, 2, 5, 10 … that is larger than `most_moved`."""
    if not 0 < most_moved < math.inf:
        return 0.0
    power = 10.0 ** math.floor(math.log10(most_moved))
    step = next(factor * power for factor in (2, 5, 10, 20) if factor * power > most_moved)
    return float(f"{round(value / step) * step:.12g}")
