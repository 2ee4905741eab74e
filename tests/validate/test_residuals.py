from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest

from peoplegrid.prepare.prepared import Survey
from peoplegrid.validate.residuals import by_layer, by_region, local_scores, quantile_residuals
from tests.support import block_of, make_country, make_survey

COUNTRY = make_country()
BLOCK = block_of(COUNTRY.cells, 2)
CHOSEN = np.sort(np.random.default_rng(0).choice(BLOCK.max(), 300, replace=False))
SURVEY = make_survey(COUNTRY.cells, BLOCK, CHOSEN, np.ones(len(BLOCK)))
PREPARED = replace(COUNTRY, survey=SURVEY)
LIGHT = np.bincount(SURVEY.pieces.cluster, SURVEY.pieces.exposure * SURVEY.pieces.covariates[:, 0])
LIGHT = LIGHT / SURVEY.clusters.exposure.to_numpy()


def noise(seed):
    return np.random.default_rng([seed, 1]).standard_normal(len(CHOSEN))


def test_a_right_model_has_standard_normal_residuals_even_for_small_counts():
    rng = np.random.default_rng(0)
    observed, people = rng.poisson(0.7, 3000), rng.poisson(0.7, (3000, 200))
    assert kstest(quantile_residuals(observed, people, rng), "norm").pvalue > 0.01
    assert quantile_residuals(observed + 2, people, rng).mean() > 1


@pytest.mark.parametrize("power", [1, 2])
def test_a_slope_or_a_bend_puts_its_layer_first(power):
    first = by_layer(PREPARED, noise(0) + 0.4 * LIGHT**power).iloc[0]
    assert first.layer == "light" and first.p_value < 1e-3
    assert first.value == pytest.approx(np.median(np.sort(LIGHT)[:30]), rel=1e-4)


def test_without_a_pattern_p_values_are_uniform():
    p_values = [by_layer(PREPARED, noise(seed)).groupby("layer").p_value.first() for seed in range(60)]
    assert kstest(np.ravel(p_values), "uniform").pvalue > 0.01


def test_a_region_has_the_weighted_mean_of_its_clusters_and_revisits_add_nothing():
    clusters, residual = SURVEY.clusters.assign(weight=np.linspace(1, 5, len(CHOSEN))), noise(0)
    twice = pd.concat([clusters.assign(date=year) for year in (2020.0, 2021.0)], ignore_index=True)
    found, again = (
        by_region(replace(COUNTRY, survey=Survey(rows, SURVEY.pieces)), np.resize(residual, len(rows)))
        for rows in (clusters, twice)
    )
    east, is_east = found.set_index("name").loc["east"], clusters.region == 0
    assert east["mean"] == pytest.approx(np.average(residual[is_east], weights=clusters.weight[is_east]))
    assert east.clusters == is_east.sum()
    pd.testing.assert_frame_equal(found, again)


def test_local_means_find_a_patch_and_skip_clusters_with_no_place():
    points = np.column_stack([np.random.default_rng(0).random((len(CHOSEN), 2)), np.zeros(len(CHOSEN))])
    is_in_patch, is_far = (points[:, :2] < 0.25).all(axis=1), (points[:, :2] > 0.5).any(axis=1)
    points[-1] = np.nan
    score = local_scores(points, noise(0) + 2 * is_in_patch, np.arange(len(CHOSEN)))
    assert np.isnan(score[-1]) and np.nanmedian(score[is_in_patch]) > 3 > np.nanmax(np.abs(score[is_far]))
