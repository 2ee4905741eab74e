import numpy as np
import pytest

from peoplegrid.draws.noise import make_bank
from peoplegrid.forecast.drift import Drift, Mix, Scales
from peoplegrid.predict.earlier_formats import RATE_ONLY
from tests.forecast.support import dated
from tests.predict.helpers import at_cells
from tests.query.support import box, frame

SCALES = Scales.of(0.01, 1e9)
STEADY = {"mean": 0, "sd": 0}
VILLAGE = box(60, 50, 70, 60)


def even_drift(scales, people=25.0):
    """A square of 256 by 256 cells that all hold the same people."""
    row, col = np.divmod(np.arange(256**2), 256)
    return Drift(scales, row, col, np.full(len(row), people), make_bank(1, 1000))


def draws_of_square(drift, corner, side, years, rng):
    cell = ((corner[0] + np.arange(side))[:, None] * 256 + corner[1] + np.arange(side)).ravel()
    return np.array(drift.scales.reach(years)) @ drift.draw(cell, np.ones(len(cell)), drift.people.sum(), rng)


@pytest.mark.parametrize("local_sd", [0, 0.002, 0.01, 0.05])
def test_local_sd_is_that_of_the_mean_growth_of_ten_thousand_people_over_ten_years(local_sd):
    own_shift = min(0.04, 4 * local_sd)
    assert Scales.of(local_sd, 1e9).sd(10_000, 10) == pytest.approx(np.hypot(10 * local_sd, own_shift), rel=0.001)


def test_a_rate_grows_with_the_years_and_a_shift_levels_off():
    rate, shift = (Scales.of(0.01, 1e9, Mix(*sds)) for sds in ((1, 0, 0), (0, 1, 0)))
    years = np.array([-20, 0, 2, 20, 40])
    np.testing.assert_allclose(rate.sd(10_000, years), 0.01 * np.abs(years))
    np.testing.assert_allclose(shift.sd(10_000, years), [0.1, 0, 0.0795, 0.1, 0.1], rtol=0.005)


def test_the_variance_of_a_zones_own_shift_is_inversely_proportional_to_its_people_down_to_fifty():
    own = Scales.of(0.01, 1e9, Mix(1, 0, 10))
    np.testing.assert_allclose(own.own_variance(np.array([0, 50, 100, 2500])), [2, 2, 1, 0.04])


def test_a_count_takes_out_its_share_of_the_variance_and_drift_starts_again_from_it():
    for pinned in (0.02, 0.5, 0.99, 1):
        assert SCALES.sd(800, 6, pinned, 6) ** 2 == pytest.approx((1 - pinned) * SCALES.sd(800, 6) ** 2)
    np.testing.assert_allclose(SCALES.sd(800, np.array([3, 9]), 1, 6), SCALES.sd(800, 3))
    assert SCALES.reach(6.002, 1, 6)[1] == 0  # the same day, written in another way


@pytest.mark.parametrize(("side", "years"), [(2, 1), (2, 5), (7, 5), (7, -30), (40, 12)])
def test_zones_drift_as_much_as_the_closed_form_of_the_rasters_says(side, years):
    drift, rng = even_drift(Scales.of(0.01, 25 * 256**2)), np.random.default_rng(0)
    drawn = [draws_of_square(drift, corner, side, years, rng) for corner in rng.integers(0, 200, (30, 2))]
    assert np.std(drawn) == pytest.approx(drift.scales.sd(25 * side**2, years), rel=0.2)


def test_neighbours_shift_together_and_independently_of_their_rates():
    drift, rng = even_drift(Scales.of(0.01, 25 * 256**2)), np.random.default_rng(0)
    near, beside, far = (draws_of_square(drift, corner, 16, 1, rng) for corner in ((0, 0), (0, 16), (230, 230)))
    assert np.corrcoef(near, beside)[0, 1] > 0.3 > 0.1 > abs(np.corrcoef(near, far)[0, 1])
    rate, shift = drift.draw(np.arange(16), np.ones(16), drift.people.sum(), rng)
    assert abs(np.corrcoef(rate, shift)[0, 1]) < 0.1


def test_a_rate_alone_gives_the_draws_of_the_release_whose_stores_hold_no_scales():
    row, col = np.divmod(np.arange(400), 20)
    people, bank = 10.0 + np.arange(400), np.tile(np.sin(np.arange(4000.0) ** 2).reshape(1000, 4), 2).astype("f4")
    drift = Drift(Scales.of(0.01, 2**16, RATE_ONLY), row, col, people, bank)
    rate, shift = drift.draw(np.arange(100, 110), np.ones(10), people.sum(), np.random.default_rng(0))
    np.testing.assert_allclose(rate, [0.001143377, -0.007412316, -0.001176057, -0.004007428], rtol=1e-5)
    assert not shift.any()


def test_the_spread_of_a_villages_growth_rises_more_slowly_than_time(tmp_path):
    results = dated(tmp_path, growth=STEADY)
    then, *later = np.log(results.draws(frame(VILLAGE), year=[2020, 2025, 2030]).values[0])
    five, ten = (later - then).std(axis=1)
    assert 1 < ten / five < 1.4


def test_a_cell_has_the_same_interval_in_the_rasters_as_in_a_query(tmp_path):
    results = dated(tmp_path, growth=STEADY)
    cells, mean = results.store.cells, at_cells(results.layout)
    order = np.argsort(mean)
    for chosen in (order[len(order) // 2 :][:60], order[-60:]):
        squares = [
            box(col, row, col + 1, row + 1) for row, col in zip(cells.row[chosen], cells.col[chosen], strict=True)
        ]
        table = results.aggregate(frame(*squares))
        np.testing.assert_allclose(table["mean"], mean[chosen], rtol=1e-3)
        assert np.median(at_cells(results.layout, "upper")[chosen] / table["q975"]) == pytest.approx(1, abs=0.1)
