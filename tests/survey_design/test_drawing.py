"""Chances, weights and variances, against repeated draws and plain linear algebra."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import shapely
from scipy import sparse

from peoplegrid.config.survey import SurveyConfig
from peoplegrid.geo.coverage import cover
from peoplegrid.geo.grid import Grid
from peoplegrid.prepare.survey.response import as_drawn, response_by_stratum
from peoplegrid.survey_design import widths
from peoplegrid.survey_design.allocation import UNSETTLED, allocate, size_from_exposure
from peoplegrid.survey_design.knowledge import Earlier
from peoplegrid.survey_design.pivotal import inclusion_probabilities, local_pivotal
from peoplegrid.survey_design.rounds import Rounds, joined_weights
from peoplegrid.survey_design.targets import Targets
from peoplegrid.survey_design.units import Land, Units


def frame(n, seed=0):
    """Units of one area, of which the first tenth have no exposure."""
    rng = np.random.default_rng(seed)
    exposure = rng.lognormal(3, 1.2, n) * (np.arange(n) >= n // 10)
    layers = np.column_stack([np.log1p(exposure), rng.normal(size=n)])
    row, col = rng.uniform(0, 60, (2, n))
    return Units(
        row, col, np.ones(n), exposure, layers, np.zeros((n, 1), int), 5 * exposure, np.full(n, 0.1), layers[:, 1]
    )


def plain(units, cost=None):
    n = len(units)
    return allocate(units, units.exposure, np.ones(n) if cost is None else cost, np.full(n, -1), np.empty(0))


@pytest.mark.parametrize(("at_least", "repeats"), [(0, 1000), (4, 400)])
def test_repeated_draws_have_the_stated_probabilities_and_size(at_least, repeats):
    allocation, rng = plain(frame(60)), np.random.default_rng(1)
    if at_least:
        allocation = replace(allocation, stratum=np.digitize(np.arange(60), [15, 18]), at_least=at_least)
    probability, draws = allocation.probabilities(20), [allocation.draw(20, rng) for _ in range(repeats)]
    assert {len(drawn) for drawn in draws} == {20} and probability.max() == 1 and probability.min() > 0
    times, is_random = np.bincount(np.concatenate(draws), minlength=60), probability < 1
    assert (times[~is_random] == repeats).all()
    z = (times - repeats * probability)[is_random] / np.sqrt(repeats * probability * (1 - probability))[is_random]
    assert np.abs(z).max() < 4 and z.std() < 1.3


@pytest.mark.parametrize("seed", range(10))
def test_probabilities_are_proportional_below_one(seed):
    rng = np.random.default_rng(seed)
    size, n = rng.lognormal(0, 3, 30), rng.integers(1, 31)
    probability = inclusion_probabilities(size, n)
    assert probability.sum() == pytest.approx(n) and probability.max() <= 1
    ratio = (probability / size)[probability < 1 - 1e-9]
    np.testing.assert_allclose(ratio, ratio.max(initial=0))
    assert len(local_pivotal(probability, np.zeros((30, 2)), rng)) == n  # units in one place still compete


@pytest.mark.parametrize("seed", range(10))
def test_each_stratum_gets_its_minimum_its_share_and_its_own_reserves(seed):
    rng = np.random.default_rng(seed)
    stratum, at_least = np.unique(rng.geometric(0.4, 150), return_inverse=True)[1], rng.integers(1, 5)
    allocation, held = replace(plain(frame(150, seed)), stratum=stratum, at_least=at_least), np.bincount(stratum)
    least = np.minimum(held, at_least)
    n = rng.integers(least.sum(), 150)
    drawn, probability = allocation.draw(n, rng), allocation.probabilities(n)
    sizes = np.bincount(stratum[drawn])
    assert allocation.fewest == least.sum() and sizes.sum() == n and (sizes >= least).all() and probability.min() > 0
    np.testing.assert_allclose(np.bincount(stratum, probability), sizes)
    assert (allocation.sizes(n + 1) >= sizes).all()
    # One factor turns every stratum's share into its size, by rounding and then keeping within its bounds.
    share = np.bincount(stratum, allocation.share)
    assert ((sizes - 0.5) / share)[sizes > least].max(initial=0) <= ((sizes + 0.5) / share)[sizes < held].min()

    is_free = ~np.isin(np.arange(150), drawn)
    for asked in (None, len(held)):
        reserves = allocation.reserves(n, is_free, allocation.reserve_sizes(n, is_free, asked), rng)
        assert is_free[reserves].all() and set(stratum[reserves]) == set(stratum[is_free])


def test_the_sample_is_balanced_over_space_and_covariates():
    units, rng = frame(1000), np.random.default_rng(2)
    allocation, values = plain(units), np.column_stack([units.row, units.col, units.layers[:, 1]])
    probability = allocation.probabilities(100)
    spread = np.var([values[allocation.draw(100, rng)].mean(axis=0) for _ in range(60)], axis=0)
    unspread = [values[local_pivotal(probability, rng.random((1000, 1)), rng)].mean(axis=0) for _ in range(60)]
    assert (spread / np.var(unspread, axis=0) < [0.3, 0.3, 0.7]).all()


def test_costs_budgets_aims_and_reserves():
    units, rng = frame(400), np.random.default_rng(3)
    cost = np.where(units.row < 30, 1.0, 9.0)
    allocation = plain(units, cost)
    assert allocation.share[cost == 1].sum() > 1.3 * plain(units).share[cost == 1].sum()
    assert allocation.share[allocation.stratum == UNSETTLED].sum() == pytest.approx(0.05)
    n = allocation.affordable(cost, 200)
    assert allocation.probabilities(n) @ cost <= 200 < allocation.probabilities(n + 1) @ cost
    is_free = ~np.isin(np.arange(400), allocation.draw(n, rng))
    for asked, given in [(9, 9), (1000, 400 - n)]:
        reserves = allocation.reserves(n, is_free, allocation.reserve_sizes(n, is_free, asked), rng)
        assert len(set(reserves)) == given and is_free[reserves].all()
    zone = np.digitize(units.col, [50, 55]) - 1
    aimed = allocate(units, units.exposure, np.ones(400), zone, np.array([1.0, 8.0]))
    assert aimed.share.min() > 0 and aimed.share.sum() == pytest.approx(1)
    np.testing.assert_allclose(np.bincount(zone + 1, aimed.share)[1:], [0.18, 0.72], atol=0.02)


def test_units_that_grow_in_area_with_their_exposure_are_drawn_more_evenly():
    units = frame(200)
    np.testing.assert_allclose(size_from_exposure(units), units.exposure)
    np.testing.assert_allclose(size_from_exposure(replace(units, area=units.exposure + 1)), units.exposure**0.25)


def test_joined_weights_give_every_part_of_the_frame_its_people():
    """The earlier round favours the north, which its exposure does not show, and leaves out unsettled land."""
    units, rng = frame(600), np.random.default_rng(4)
    people, part = units.people + 20, (units.row < 30) + 2 * (units.col < 10)
    part[units.exposure == 0] = 4
    first = inclusion_probabilities(np.sqrt(units.exposure) * (1 + 2 * (units.row < 30)), 150)
    second, totals = inclusion_probabilities(1 + 9.0 * (units.col < 10), 100), []
    for _ in range(1000):
        old, new = (np.flatnonzero(rng.random(600) < chance) for chance in (first, second))
        weights = joined_weights(1 / first[old], old, units.exposure, second, np.ones(600, bool))
        both = np.append(old, new)
        totals.append(np.bincount(part[both], people[both] * np.append(weights[0], weights[1][new]), 5))
    np.testing.assert_allclose(np.mean(totals, axis=0), np.bincount(part, people), rtol=0.04)


def test_rounds_with_reserves_and_areas_that_are_never_reached_have_unbiased_weights():
    """A row of 200 cells in two strata. In one, a third of the units cannot be reached."""
    rng, cells, grid = np.random.default_rng(5), np.arange(200), Grid("EPSG:32633", 0, 100, 100, 100, 1, 200)
    shapes, exposure = shapely.box(100 * cells, 0, 100 * cells + 100, 100), rng.uniform(5, 15, 200)
    land = Land(grid, cover(grid, shapes), cells, exposure, np.empty((200, 0)), np.zeros((200, 1), int))
    units, stratum, survey = (
        Units.of(shapes, land),
        cells % 2,
        SurveyConfig(path="-", weight="weight", stratum="stratum"),
    )
    people, is_reached = exposure * (2 + 6 * stratum), (stratum == 0) | (cells % 3 > 0)
    table = gpd.GeoDataFrame({"id": cells.astype(str), "stratum": stratum, "reserve": 0}, geometry=shapes, crs=grid.crs)
    first, second = inclusion_probabilities(exposure, 80), np.full(200, 0.3)
    as_drawn_sums, totals = [], []
    for _ in range(40):
        order = rng.permutation(200)
        drawn = local_pivotal(first, cells[:, None], rng)
        both = np.append(drawn, order[~np.isin(order, drawn)][:20])
        rows = table.assign(weight=1 / first, reserve=1 * ~np.isin(cells, drawn)).iloc[both]
        count = np.where(is_reached, people, np.nan)[both]
        rounds = Rounds.of(Earlier(rows, as_drawn(rows, survey), shapes[both], count, exposure[both]), shapes)
        drawn = local_pivotal(second * ~rounds.was_missed, cells[:, None], rng)
        joined = rounds.joined(table.assign(weight=1 / second), drawn, units, land, survey)[0]
        unit = joined["id"].to_numpy(int)
        as_drawn_sums.append(np.bincount(is_reached[unit], joined.weight * (joined.reserve == 0) * people[unit]))
        factor = response_by_stratum(joined, is_reached[unit], survey).factor
        totals.append((joined.weight * joined.stratum.astype(str).map(factor) * is_reached[unit]) @ people[unit])
    np.testing.assert_allclose(np.mean(as_drawn_sums, axis=0), np.bincount(is_reached, people), rtol=0.05)
    assert np.mean(totals) == pytest.approx(people.sum(), rel=0.02)


def test_variances_are_those_of_conditioning_on_each_number_of_clusters():
    units, field_sd = frame(80), widths.typical_field_sd(60)
    zones = np.array([units.col < 30, units.col >= 30, np.zeros(80)], float)
    counted, sizes = np.arange(20, 60), np.array([5, 40])
    targets = Targets(np.arange(3), np.zeros(3, bool), sparse.csr_array(zones), np.ones(3), None, np.full(3, 0.002))
    found = widths.relative_variances(units, targets, counted, sizes, field_sd)
    assert np.isnan(found[2]).all()
    share = zones[:2] * units.people / (zones[:2] @ units.people)[:, None]
    loadings = widths._loadings(units, field_sd).toarray()
    for column, size in enumerate(sizes):
        seen, precision = loadings[counted[:size]], 1 / (0.1 + 1 / (units.people[counted[:size]] + 0.5))
        covariance = np.linalg.inv(np.eye(loadings.shape[1]) + seen.T * precision @ seen)
        smooth = np.diag(share @ loadings @ covariance @ loadings.T @ share.T)
        expected = smooth + 0.002 + 1 / (size / np.mean(0.1 + 1 / (units.people[counted] + 0.5)) + 1 / 4)
        np.testing.assert_allclose(found[:2, column], expected, rtol=1e-6)
