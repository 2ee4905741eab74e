import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peoplegrid.model.disclosure import MOST_FOR_MODEL, rounded_mean, rounded_ratio, rounded_sum


def survey(seed, n):
    rng = np.random.default_rng(seed)
    exposure = rng.lognormal(3, 1, n)
    return rng.poisson(exposure * rng.lognormal(1, 0.5, n)).astype(float), exposure, rng.lognormal(0, 0.5, n)


STATISTICS = {  # rounded, and exact
    "sum": (lambda count, *_: rounded_sum(count), lambda count, *_: count.sum()),
    "mean": (lambda count, _, weight: rounded_mean(count, weight), lambda count, _, w: np.average(count, weights=w)),
    "ratio": (lambda count, size, w: rounded_ratio(w * count, w * size), lambda count, size, w: w @ count / (w @ size)),
}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(10, 150), st.sampled_from(list(STATISTICS)))
def test_a_figure_is_a_multiple_of_a_step_that_no_cluster_moves_it_by(seed, n, name):
    columns, (rounded, exact) = survey(seed, n), STATISTICS[name]
    without = [exact(*(np.delete(column, left_out) for column in columns)) for left_out in range(n)]
    most, published = np.abs(np.array(without) - exact(*columns)).max(), rounded(*columns)
    steps = np.outer(10.0 ** np.arange(-4, 8), [1, 2, 5]).ravel()
    nearest = steps * np.round(exact(*columns) / steps)
    assert np.isclose(nearest[steps > most], published, rtol=1e-9).any()


def test_a_large_survey_keeps_the_digits_that_matter():
    count, exposure, weight = survey(0, 3000)
    for rounded, exact in STATISTICS.values():
        assert rounded(count, exposure, weight) == pytest.approx(exact(count, exposure, weight), rel=0.1)


def test_the_ratio_of_one_cluster_keeps_one_digit_for_the_model_and_none_otherwise():
    count, exposure = np.array([173.0]), np.array([41.0])
    assert rounded_ratio(count, exposure, MOST_FOR_MODEL) == 4 and rounded_ratio(count, exposure) == 0
