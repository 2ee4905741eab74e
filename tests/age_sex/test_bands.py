from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peoplegrid.age_sex.bands import OPEN, Band, Local, Shares, deal, parse_band, select
from peoplegrid.core.errors import InputError

BANDS = [Band(sex, *ages) for sex in "fm" for ages in pairwise([0, 1, 5, 15, 50, 65, OPEN])]
PYRAMID = np.array([2, 7, 13, 22, 4, 2] * 2) / 100
EACH = np.eye(len(BANDS), dtype=bool)


def make_shares(variance=(0.01, 0.0025), draws=4000, kept=1):
    """Two units with the same pyramid. Locally, under-fives vary against everyone else."""
    values = np.tile(PYRAMID[:, None], (2, 1, kept)).astype("f4")
    young = select(BANDS, "under5")
    pattern = np.where(young, 1, -0.18 / 0.82)[:, None]
    local = Local(pattern, np.array(variance)[:, None], np.array([[1e3, 1e6]] * 2), np.full(2, 1e9))
    return Shares(BANDS, ["under5"], draws, np.array([[0, 0, 1]], "i4"), values, local)


def divide(shares, chosen, people, seed=1):
    expected = np.full((1, shares.draws), float(people))
    chosen, group = np.array(chosen), np.array([0])
    by_band = shares.by_band(group, expected)
    return chosen @ by_band, deal(chosen, by_band * shares.departure(group, expected, [seed]), expected[0], [seed])


@pytest.mark.parametrize(
    ("group", "names"),
    [
        ("under5", "f0_0 f1_4 m0_0 m1_4"),
        ("U5", "f0_0 f1_4 m0_0 m1_4"),
        ("f15_49", "f15_49"),
        ("Female 15-49", "f15_49"),
        ("f1", "f1_4"),
        ("m", "m0_0 m1_4 m5_14 m15_49 m50_64 m65plus"),
        ("65plus", "f65plus m65plus"),
        ("65+", "f65plus m65plus"),
        ("f0+m0", "f0_0 m0_0"),
        ("f65+, m0", "f65plus m0_0"),
        ("f65++m0", "f65plus m0_0"),
        ("f_under5+f1_14", "f0_0 f1_4 f5_14"),
    ],
)
def test_groups_select_their_bands(group, names):
    assert [band.name for band, chosen in zip(BANDS, select(BANDS, group), strict=True) if chosen] == names.split()


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ("under18", "cuts through f15_49, m15_49"),
        ("f15_50", "cuts through f50_64"),
        ("f20", "cuts through f15_49"),
        ("m65_99", "cuts through m65plus"),
        ("children", "not an age-sex group"),
        ("f49_15", "not an age-sex group"),
        ("under0", "not an age-sex group"),
        ("", "not an age-sex group"),
    ],
)
def test_groups_that_the_bands_cannot_make_are_refused(group, message):
    with pytest.raises(InputError, match=message):
        select(BANDS, group)


def test_one_sex_cannot_be_taken_from_bands_of_both():
    with pytest.raises(InputError, match="cuts through 0_4"):
        select([Band("", 0, 5), Band("", 5, OPEN)], "f0_4")


@settings(derandomize=True, max_examples=50)
@given(st.sampled_from(["f", "m", ""]), st.integers(0, 100), st.integers(1, 30) | st.none())
def test_a_bands_name_reads_back(sex, start, width):
    band = Band(sex, start, start + width if width else OPEN)
    assert parse_band(band.name) == band


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.booleans(), min_size=12, max_size=12), st.integers(0, 10**7), st.integers(0, 2**63))
def test_groups_asked_separately_add_up_in_every_draw(chosen, people, seed):
    shares, chosen = make_shares(draws=20), np.array(chosen)
    by_band = divide(shares, EACH, people, seed)[1]
    (expected, group), (expected_rest, rest) = (divide(shares, [part], people, seed) for part in (chosen, ~chosen))
    assert (group + rest == people).all()
    assert (group[0] == by_band[chosen].sum(axis=0)).all()
    np.testing.assert_allclose(expected + expected_rest, people, rtol=1e-6)


def test_without_local_variation_people_are_multinomial():
    people = divide(make_shares(variance=(1e-12, 1e-12)), EACH, 500)[1]
    np.testing.assert_allclose(people.mean(axis=1), 500 * PYRAMID, rtol=0.02)
    np.testing.assert_allclose(np.cov(people), 500 * (np.diag(PYRAMID) - np.outer(PYRAMID, PYRAMID)), rtol=0.1, atol=3)


@pytest.mark.parametrize(
    ("people", "variance"), [(100, 0.0125), (1e3, 0.0125), (1e6, 0.01 / 1000 + 0.0025), (1e7, 0.00251 / 10)]
)
def test_local_variation_averages_out_in_larger_zones(people, variance):
    expected, drawn = divide(make_shares(), [select(BANDS, "under5")], people)
    np.testing.assert_allclose(expected, 0.18 * people, rtol=1e-6)
    assert drawn.mean() == pytest.approx(0.18 * people, rel=0.015)
    assert drawn.var() / drawn.mean() ** 2 == pytest.approx(variance + 0.82 / (0.18 * people), rel=0.1)


def test_draws_with_more_people_have_more_children_where_the_survey_shows_that():
    shares = replace(make_shares(), crowding=np.array([0.6]))
    people = np.random.default_rng(0).lognormal(5, 0.2, (1, shares.draws))
    young = np.log(shares.departure(np.array([0]), people, [1])[0])
    assert np.corrcoef(young, np.log(people))[0, 1] == pytest.approx(0.6, abs=0.04)
    assert young.var() == pytest.approx(0.0125, rel=0.1)


def test_cells_vary_as_the_smallest_zones_do():
    np.testing.assert_allclose(make_shares().cell_variance([0], select(BANDS, "under5")), 0.0125, rtol=1e-4)
    np.testing.assert_allclose(make_shares().cell_variance([0], select(BANDS, "all")), 0, atol=1e-6)


def test_saved_shares_answer_with_all_draws(tmp_path):
    shares = make_shares(draws=5, kept=2)
    shares.values[1, :, 1] = np.roll(PYRAMID, 1)
    shares.save(tmp_path / "shares")
    loaded = Shares.load(tmp_path / "shares")
    assert (loaded.bands, loaded.groups) == (BANDS, ["under5"])
    assert list(loaded.unit(np.array([0, 0]), np.array([1, 2]))) == [0, 1]
    young = loaded.weighted(np.array([0, 2]), select(BANDS, "under5")[:, None])
    np.testing.assert_allclose(young, [[0.18] * 5, [0.18, 0.08, 0.18, 0.08, 0.18]], rtol=1e-6)
