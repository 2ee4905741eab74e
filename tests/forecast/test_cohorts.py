from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peoplegrid.age_sex.bands import OPEN, Band
from peoplegrid.forecast.cohorts import Cohorts, migrate, step, survival
from peoplegrid.forecast.inputs import RATE_YEARS, Rates

AGE = np.arange(101)
MORTALITY = np.array([[1], [1.3]]) * (0.05 * (AGE == 0) + 0.001 + 0.00004 * np.exp(0.09 * AGE))
FERTILITY, BOYS = 0.2 * np.exp(-(((AGE - 27) / 9) ** 2)) * (AGE >= 15) * (AGE < 50), 0.512
BANDS = [Band(sex, *ages) for sex in "fm" for ages in pairwise([*range(0, 81, 5), OPEN])]


def leslie_matrix():
    """From the years lived at each age in a life table that is integrated finely. Infants die early in their year."""
    matrix, lived = np.zeros((202, 202)), []
    for sex in range(2):
        hazard = np.repeat(MORTALITY[sex], 1000) / 1000
        hazard[:1000] = np.where(np.arange(1000) < 300, hazard[0] / 0.3, 0)
        lived.append(np.exp(-np.cumsum(hazard)).reshape(101, 1000).mean(axis=1))
        for age in range(100):
            matrix[101 * sex + age + 1, 101 * sex + age] = lived[sex][age + 1] / lived[sex][age]
        matrix[101 * sex + 100, 101 * sex + 100] = np.exp(-MORTALITY[sex, 100])
    for sex, share in enumerate([1 - BOYS, BOYS]):
        for age in range(100):
            mean_rate = (FERTILITY[age] + FERTILITY[age + 1] * matrix[age + 1, age]) / 2
            matrix[101 * sex, age] = share * lived[sex][0] * mean_rate
    return matrix


def stable_pyramid():
    values, vectors = np.linalg.eig(leslie_matrix())
    first = np.abs(values).argmax()
    return values[first].real, 1e6 * vectors[:, first].real / vectors[:, first].real.sum()


def in_bands(people):
    return np.add.reduceat(people.reshape(2, 101, -1), np.arange(0, 81, 5), axis=1).reshape(34, -1)


def make_cohorts(pyramid, draws=400):
    by_year = [np.broadcast_to(rates, (1, RATE_YEARS, *rates.shape)) for rates in (MORTALITY, FERTILITY)]
    return Cohorts(BANDS, Rates(*by_year, np.array([BOYS]), np.zeros((1, 2), int), np.tile(pyramid, draws)[None]), 0, 1)


def test_steps_are_those_of_a_leslie_matrix():
    start = np.random.default_rng(0).uniform(500, 1500, (2, 101, 3)) * np.exp(-AGE / 30)[:, None]
    people = start
    for _ in range(25):
        people, _ = step(people, survival(MORTALITY[..., None]), FERTILITY[:, None], BOYS)
    wanted = np.linalg.matrix_power(leslie_matrix(), 25) @ start.reshape(202, 3)
    np.testing.assert_allclose(in_bands(people), in_bands(wanted), rtol=0.002)


def test_a_stable_population_in_bands_grows_at_the_leslie_matrixs_rate():
    rate, pyramid = stable_pyramid()
    cohorts = make_cohorts(in_bands(pyramid))
    assert cohorts.excess_children.mean() == pytest.approx(1, abs=0.02)
    people, transitions = cohorts.start, cohorts.transitions()
    for year in range(12):
        people, _ = cohorts.advance(people, year)
        next(transitions)
    wanted = in_bands(pyramid) * rate**12
    np.testing.assert_allclose(in_bands(people).mean(axis=1, keepdims=True), wanted, rtol=0.03)
    np.testing.assert_allclose(next(transitions) @ in_bands(pyramid), wanted, rtol=0.02)
    spread = np.log(in_bands(people)).std(axis=1)
    assert spread[0] > 2 * spread[6] and spread[16] > 2 * spread[6]  # births and the old are the least sure


def test_a_place_with_more_children_per_woman_has_more_births_but_not_in_proportion():
    usual = in_bands(stable_pyramid()[1])
    young = usual * np.where([band.start == 0 for band in BANDS], 1.5, 1)[:, None]
    transitions = make_cohorts(usual, 2).transitions()
    in_five_years = [next(transitions) for _ in range(6)][-1]
    assert 1.2 < (in_five_years @ young)[0, 0] / (in_five_years @ usual)[0, 0] < 1.45


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.floats(0.2, 3))
def test_migration_meets_any_total_and_moves_young_adults_most(factor):
    people = np.tile(stable_pyramid()[1].reshape(1, 2, 101, 1), (2, 1, 1, 1))
    moved = migrate(people, np.array([2e6 * factor]))
    assert moved.sum() == pytest.approx(2e6 * factor) and moved.min() >= 0
    change = np.abs(np.log(moved / people))[0, 0, :, 0]
    assert change[23] >= change[70] - 1e-9
