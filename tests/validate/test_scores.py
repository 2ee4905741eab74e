import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from peoplegrid.draws.summaries import summarise
from peoplegrid.validate.scores import (
    cluster_scores,
    joint_errors,
    mean_and_error,
    mean_distance,
    metrics,
    spatial_correlation,
    stacking_weights,
)

draws = arrays(int, (3, 7), elements=st.integers(0, 50))


@settings(max_examples=50, derandomize=True)
@given(draws, draws)
def test_mean_distances_equal_those_of_all_pairs(a, b):
    for other in (a, b):
        np.testing.assert_allclose(
            mean_distance(a, other), np.abs(a[:, :, None] - other[:, None]).mean(axis=(1, 2)), atol=1e-9
        )


def test_metrics_of_a_known_forecast():
    rng = np.random.default_rng(0)
    mean = rng.normal(100, 10, 4000)
    observed, people = rng.normal(mean, 10), rng.normal(mean[:, None], 10, (4000, 500))
    found = metrics(cluster_scores(observed, mean + 5, people), np.ones(4000))
    expected = {"bias": 5, "relative_bias": 0.05, "imprecision": 10, "inaccuracy": 8.96, "r2": 0.5}
    expected |= {"crps": 10 / np.sqrt(np.pi), "coverage_50": 0.5, "coverage_80": 0.8, "coverage_95": 0.95}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.06)


def test_stacking_finds_the_mixture_that_made_the_data():
    rng = np.random.default_rng(0)
    observed = rng.normal(np.where(rng.random(3000) < 0.7, 0, 4))
    people = [rng.normal(centre, 1, (3000, 100)) for centre in (0, 4, 20)]
    assert stacking_weights(observed, people, np.ones(3000)) == pytest.approx([0.7, 0.3, 0], abs=0.03)


def test_spatial_correlation_is_found_only_where_it_is():
    rng = np.random.default_rng(0)
    points = np.repeat(rng.uniform(0, 1e4, (200, 3)), 2, axis=0)  # pairs share a place
    smooth, noise = (spatial_correlation(points, z, rng) for z in (np.sin(points[:, 0] / 2e3), rng.normal(size=400)))
    assert smooth.moran[0] == pytest.approx(1) and (smooth.moran > smooth.shuffled_q975).all()
    assert noise.moran.abs().max() < 0.15


def test_coverage_counts_the_very_intervals_that_the_predictions_list():
    people, observed = np.tile(np.arange(1, 1001), (4, 1)), np.array([24, 25, 975, 976])
    listed = summarise(people, people)
    assert (listed.q025[0], listed.q975[0]) == (25, 975)
    assert list(cluster_scores(observed, listed["mean"], people).coverage_95) == [False, True, True, False]


def test_chance_is_what_repeated_surveys_give_when_the_clusters_of_a_region_err_together():
    rng, region = np.random.default_rng(0), np.repeat(np.arange(6), 50)
    size, weight = rng.lognormal(5, 0.5, (300, 1)), rng.uniform(0.5, 2, 300)

    def counts(regional):
        return size * np.exp(0.25 * regional[region] + 0.2 * rng.standard_normal((300, regional.shape[1])))

    people = counts(np.tile(rng.standard_normal(2000), (6, 1)))  # every fold draws the same numbers
    found = joint_errors(people, weight, [region == code for code in range(6)], rng)
    surveys, ends = counts(rng.standard_normal((6, 4000))), size * np.exp(np.hypot(0.25, 0.2) * np.array([-1.96, 1.96]))
    bias = weight @ people.mean(axis=1) / (weight @ surveys) - 1
    coverage = np.average((ends[:, :1] <= surveys) & (surveys <= ends[:, 1:]), axis=0, weights=weight)
    assert np.mean(np.abs(bias) > 2 * found["bias_se"]) == pytest.approx(0.05, abs=0.02)
    assert np.mean(coverage + 2 * found["coverage_se"] < 0.95) == pytest.approx(0.025, abs=0.012)


def test_revisits_do_not_shrink_a_standard_error():
    values = np.random.default_rng(0).normal(size=40)
    twice = mean_and_error(np.tile(values, 2), np.ones(80), np.tile(np.arange(40), 2))
    assert twice == pytest.approx((values.mean(), values.std() / np.sqrt(40)))
