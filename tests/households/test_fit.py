from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import OptimizeResult
from scipy.stats import multivariate_normal

from peoplegrid.core.errors import FitError
from peoplegrid.households import fit
from peoplegrid.households.fit import fit_households
from peoplegrid.households.mixed import RandomIntercepts
from peoplegrid.households.stage import fitted_against_counted
from tests.support import block_of, make_country, make_survey, smooth_noise

DRAWS = 400


def test_random_intercepts_agree_with_the_dense_normal():
    rng = np.random.default_rng(0)
    codes, variance = [rng.integers(0, 3, 30), rng.integers(0, 6, 30)], np.array([0.5, 2.0])
    y, noise, model = rng.normal(size=30), rng.uniform(0.2, 1, 30), RandomIntercepts(codes, [3, 7])
    x, prior = np.hstack([np.eye(3)[codes[0]], np.eye(7)[codes[1]]]), np.repeat(variance, [3, 7])
    dense = multivariate_normal(cov=x * prior @ x.T + np.diag(noise)).logpdf(y)
    assert model.log_likelihood(y, variance, noise) == pytest.approx(dense + 15 * np.log(2 * np.pi))
    covariance = np.linalg.inv(x.T / noise @ x + np.diag(1 / prior))
    drawn = np.vstack(model.draw(y, variance, noise, 40_000, rng))
    np.testing.assert_allclose(drawn.mean(axis=1), covariance @ x.T @ (y / noise), atol=0.03)
    np.testing.assert_allclose(np.cov(drawn), covariance, atol=0.05)


def census(seed, exposure_is_dwellings=False):
    """Household size varies by type, and smoothly over space."""
    rng, country = np.random.default_rng([seed, 1]), make_country(160, 170, seed=seed, settled=0.5)
    cells = country.cells
    size = np.exp(1.6 - 0.3 * cells.type + 0.1 * smooth_noise(rng, country.grid.shape, 6)[cells.row, cells.col])
    dwellings = 10 * cells.exposure
    households = (
        np.rint(dwellings) if exposure_is_dwellings else rng.poisson(dwellings * rng.gamma(3, 1 / 3, len(size)))
    )
    people, block = households + rng.poisson(households * (size - 1)), block_of(cells, 3)
    chosen = np.sort(rng.choice(block.max() + 1, 250, replace=False))
    survey = make_survey(cells, block, chosen, people, households=np.bincount(block, households)[chosen])
    return replace(country, survey=survey), people, households


def whole_fit(country):
    pairs, counted = np.argwhere(np.ones((2, 2))), np.ones(len(country.survey.clusters))
    return fit_households(country, pairs, counted, DRAWS, uses_exposure=True, seed=1)


def fitted(country):
    return whole_fit(country).rates


def drawn(model, cells, people, inside):
    """A zone's households, given its true people."""
    group = (2 * cells.type + cells.region)[inside]
    by_group, exposure = (np.bincount(group, values[inside], 4) for values in (people, model.exposure))
    expected = np.repeat(by_group[:, None], DRAWS, axis=1)
    return model.draw(np.arange(4), expected, exposure[:, None], expected.sum(axis=0), [int(inside.argmax())])[1]


@pytest.mark.slow
def test_intervals_hold_for_zones_of_every_size():
    covered = {3: [], 12: [], 40: []}
    for seed in range(16):
        country, people, households = census(seed)
        model = fitted(country)
        for side, found in covered.items():
            zone = block_of(country.cells, side)
            for number in np.random.default_rng(0).permutation(zone.max() + 1)[:100]:
                lower, upper = np.quantile(drawn(model, country.cells, people, zone == number), [0.025, 0.975])
                found.append(lower <= households[zone == number].sum() <= upper)
    assert all(0.88 < np.mean(found) < 0.995 for found in covered.values()), [*map(np.mean, covered.values())]


def test_households_follow_exposure_only_where_it_counts_dwellings():
    usual = fitted(census(0)[0])
    assert usual.per_exposure.mean() < 0.2 * usual.per_person.mean()
    country, people, households = census(0, exposure_is_dwellings=True)
    model, everywhere = fitted(country), np.ones(len(people), bool)
    assert model.per_exposure.mean() > model.per_person.mean()
    assert drawn(model, country.cells, people, everywhere).mean() == pytest.approx(households.sum(), rel=0.01)


def test_drawing_in_batches_gives_the_same_rates(monkeypatch):
    whole = fitted(census(0)[0]).per_person
    monkeypatch.setattr(fit, "MOST_VALUES", 250 * 150)
    batched = fitted(census(0)[0]).per_person
    assert batched.shape == whole.shape and len(np.unique(batched[0])) > 0.99 * DRAWS
    np.testing.assert_allclose(batched.mean(axis=1), whole.mean(axis=1), rtol=0.005)
    np.testing.assert_allclose(batched.std(axis=1), whole.std(axis=1), rtol=0.2)


def test_slips_and_unknown_households_do_not_move_the_rate():
    country = census(0)[0]
    clean, clusters = fitted(country).per_person.mean(axis=1), country.survey.clusters
    largest = clusters["count"].nlargest(10).index
    clusters.loc[largest[0], "count"] *= 10
    clusters.loc[largest[1], "households"] *= 10
    clusters.loc[:20, "households"] = np.nan
    np.testing.assert_allclose(fitted(country).per_person.mean(axis=1), clean, rtol=0.04)


def test_counting_the_same_households_again_changes_nothing():
    country = census(0)[0]
    rounds = pd.concat([country.survey.clusters.assign(date=year) for year in (2020.0, 2021.0)], ignore_index=True)
    once, twice = fitted(country), fitted(replace(country, survey=replace(country.survey, clusters=rounds)))
    for name in ("per_person", "place_variance", "count_variance"):
        np.testing.assert_allclose(getattr(twice, name), getattr(once, name), rtol=0.01)


def test_the_mode_is_found_however_large_the_log_likelihood_is(monkeypatch):
    """A constant cannot move the mode. One as large as a census's made the search stop early and report success."""
    country, exact = census(0, exposure_is_dwellings=True)[0], RandomIntercepts.log_likelihood
    plain = fitted(country)
    monkeypatch.setattr(RandomIntercepts, "log_likelihood", lambda *given: exact(*given) + 1e6)
    np.testing.assert_allclose(fitted(country).place_variance, plain.place_variance, rtol=0.01)


def test_a_search_that_is_stuck_stops_the_run_whatever_it_reports(monkeypatch):
    monkeypatch.setattr(fit, "minimize", lambda _, start, *given, **named: OptimizeResult(x=start, fun=0, success=True))
    with pytest.raises(FitError, match=r"household size did not converge.*`survey\.households`"):
        fitted(census(0)[0])


def test_the_check_shows_when_large_places_have_large_households():
    country = census(0)[0]
    clusters = country.survey.clusters
    found = whole_fit(country)
    assert found.parameters["mean_size"] == pytest.approx(clusters["count"].sum() / clusters.households.sum())
    sound = fitted_against_counted(found.clusters)
    assert ((sound.fitted - sound.counted).abs() < 3 * sound.se).all() and 0.9 < sound.coverage_95.mean() < 0.99
    clusters["households"] = np.ceil(clusters.households * (clusters["count"] + 1) ** -0.3)
    missed = fitted_against_counted(whole_fit(country).clusters)
    assert ((missed.fitted - missed.counted).abs() > 3 * missed.se).any()
