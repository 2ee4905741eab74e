import numpy as np
import pandas as pd
import pytest

from peoplegrid.model.calibration import off_map_share
from peoplegrid.model.resampling import Resampling

DRAWS = 2000


def resampling(count, slip=0.0):
    return Resampling(pd.DataFrame({"count": count}), np.broadcast_to(slip, len(count)), DRAWS, 1)


def test_a_count_that_may_be_a_slip_gives_an_interval_that_spans_both_readings():
    count, slip = np.append(np.full(99, 100), 10_000), np.append(np.zeros(99), 0.5)
    ratio = np.exp(resampling(count, slip).log_ratio(np.ones(100), np.full((100, DRAWS), 100.0)))
    as_counted, as_slip = count.sum() / 10_000, (count.sum() - 9000) / 10_000
    assert np.quantile(ratio, 0.025) < as_slip < as_counted < np.quantile(ratio, 0.975)
    assert ratio.mean() == pytest.approx((as_counted + as_slip) / 2, rel=0.05)


@pytest.mark.parametrize("missed", [0, 0.3])
def test_regional_errors_follow_a_clear_miss_and_are_small_where_there_is_none(missed):
    rng, region = np.random.default_rng(0), np.repeat(np.arange(8), 60)
    truth = missed * np.where(np.arange(8) % 2, 1, -1)
    count = rng.poisson(200 * (1 + truth[region]) * rng.lognormal(-0.02, 0.2, len(region)))
    errors = resampling(count).regional_errors(np.ones(len(region)), np.full((len(region), DRAWS), 200.0), region, 9)
    np.testing.assert_allclose(errors[:8].mean(axis=1), truth, atol=0.07)
    # The ninth region has no cluster, so its error is a fresh draw from the distribution of the others'.
    assert abs(errors[8].mean()) < 0.02
    assert errors[8].std() > 0.15 if missed else errors[8].std() < 0.04


def test_a_count_is_divided_between_the_people_on_the_map_and_those_off_it():
    rng = np.random.default_rng(0)
    on_map = rng.lognormal(np.log(100), 0.1, (4, DRAWS)) * np.array([[1], [1], [0], [1]])
    off_map = (
        rng.lognormal(np.log(300), 1, (4, DRAWS)) * (rng.random((4, DRAWS)) < 0.2) * np.array([[1], [1], [1], [0]])
    )
    explained, with_a_village, bare, no_land = off_map_share(np.array([100, 500, 40, 500]), on_map, off_map)
    assert explained < 0.02 and with_a_village == pytest.approx(0.8, abs=0.03) and bare == 1 and no_land == 0
