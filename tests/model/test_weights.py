import numpy as np
import pandas as pd
import pytest

from peoplegrid.model.weights import (
    area_columns,
    bootstrap_weights,
    exposure_columns,
    likelihood_weights,
    ratio_estimate,
    strata,
    unmapped_share,
)

RNG = np.random.default_rng(0)
CLUSTERS = pd.DataFrame(
    {
        "count": RNG.integers(10, 500, 24),
        "exposure": RNG.uniform(1, 9, 24),
        "weight": np.repeat([1.0, 4, 9], 8),
        "stratum": np.repeat(["a", "b", "c"], 8),
    }
)


def test_the_jackknife_equals_leaving_each_cluster_out():
    def ratio(weight):
        return 1000 * (weight @ CLUSTERS["count"]) / (weight @ CLUSTERS.exposure)

    weight, variance = CLUSTERS.weight.to_numpy(), 0
    for left in range(24):
        changed = np.where(CLUSTERS.stratum == CLUSTERS.stratum[left], weight * 8 / 7, weight) * (np.arange(24) != left)
        variance += 7 / 8 * (ratio(changed) - ratio(weight)) ** 2
    found = ratio_estimate(CLUSTERS, CLUSTERS["count"].to_numpy(), CLUSTERS.exposure, 1000)
    assert (found["estimate"], found["se"]) == pytest.approx((ratio(weight), np.sqrt(variance)))
    assert found["q975"] - found["estimate"] == pytest.approx(2.0796 * found["se"], rel=1e-4)  # t with 21 degrees


def test_the_bootstrap_has_the_variance_of_a_stratified_total():
    scale = CLUSTERS.weight.mean()
    totals = CLUSTERS["count"].to_numpy() @ bootstrap_weights(CLUSTERS, 40_000, np.random.default_rng(1)) * scale
    weighted = CLUSTERS["count"] * CLUSTERS.weight
    assert totals.mean() == pytest.approx(weighted.sum(), rel=0.005)
    assert totals.var() == pytest.approx(8 * weighted.groupby(CLUSTERS.stratum).var().sum(), rel=0.03)


def test_no_stratum_is_left_with_one_cluster():
    for names in ("aaabbc", "aaabcd"):
        assert np.bincount(strata(pd.DataFrame({"stratum": list(names)}))).min() >= 2


def test_selection_that_the_model_explains_is_not_weighted_for():
    x = np.random.default_rng(2).normal(size=400)
    clusters = pd.DataFrame({"weight": np.exp(x)})
    np.testing.assert_allclose(likelihood_weights(clusters, x[:, None]), 1, atol=0.03)
    assert np.corrcoef(np.log(likelihood_weights(clusters, np.empty((400, 0)))), x)[0, 1] > 0.98


def test_the_unmapped_share_is_weighted():
    assert unmapped_share(pd.DataFrame({"count": [10, 30], "exposure": [0, 2], "weight": [3, 1]})) == pytest.approx(0.5)


def test_selection_by_size_or_by_area_is_not_weighted_for():
    rng = np.random.default_rng(3)
    clusters = pd.DataFrame({"exposure": rng.lognormal(3, 1, 300), "x": rng.random(300), "y": rng.random(300)})
    for is_dense, is_area in ((clusters.x < 0.2, True), (rng.random(300) < 0.5, False)):
        chosen = clusters.assign(stratum=is_dense, weight=np.where(is_dense, 1, 20) / (clusters.exposure + 5))
        weights = likelihood_weights(chosen, np.column_stack([exposure_columns(chosen), area_columns(chosen)]))
        assert weights.sum() > 295 if is_area else weights.sum() < 200


def test_noise_does_not_explain_weights():
    rng = np.random.default_rng(4)
    clusters = pd.DataFrame({"weight": rng.lognormal(0, 0.5, 60)})
    weights = likelihood_weights(clusters, rng.normal(size=(60, 25)))
    assert np.corrcoef(np.log(weights), np.log(clusters.weight))[0, 1] > 0.85
