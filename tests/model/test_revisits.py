"""The same cluster on several dates."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from peoplegrid.model.revisits import revised_prior
from peoplegrid.model.weights import bootstrap_weights, likelihood_weights, ratio_estimate
from peoplegrid.validate.folds import held_out
from tests.support import block_of, configured, fitted, make_country, make_survey, totals

GROWTH, YEARS = 0.03, 5


def panel(rng, n=60):
    """Clusters differ widely, and each changes by 10% of its own."""
    people = rng.lognormal(5, 0.7, n)
    counts = rng.poisson([people, people * np.exp(GROWTH * YEARS) * rng.gamma(100, 0.01, n)])
    return pd.DataFrame({"id": np.tile(np.arange(n), 2), "date": np.repeat([0.0, YEARS], n), "count": counts.ravel()})


def growth(clusters):
    return np.ravel(revised_prior(clusters, clusters[["date"]].to_numpy(), np.array([0.0]), np.array([0.1])))


def test_revisits_give_the_growth_rate_with_its_true_error_and_ignore_a_slip():
    rng = np.random.default_rng(0)
    mean, sd = np.array([growth(panel(rng)) for _ in range(150)]).T
    assert mean.mean() == pytest.approx(GROWTH, abs=0.001) and sd.mean() == pytest.approx(mean.std(), rel=0.25)
    clusters = panel(rng)
    clean = growth(clusters)
    clusters.loc[100, "count"] *= 10
    assert growth(clusters)[0] == pytest.approx(clean[0], abs=clean[1] / 2)
    assert growth(clusters.assign(id=range(120))).tolist() == [0, 0.1]


def test_a_repeated_count_adds_nothing_to_the_design():
    once = panel(np.random.default_rng(0))[:60].assign(exposure=np.linspace(1, 9, 60), weight=np.linspace(1, 3, 60))
    twice = pd.concat([once, once[:20].assign(date=1.0)], ignore_index=True)
    found, wanted = (ratio_estimate(table, table["count"].to_numpy(), table.exposure, 1000) for table in (twice, once))
    assert found == pytest.approx(wanted, rel=1e-5)
    weights = bootstrap_weights(twice, 5, np.random.default_rng(0))
    np.testing.assert_array_equal(weights[:20], weights[60:])
    assert likelihood_weights(twice.drop(columns="weight"), np.empty((80, 0))).sum() == 60


def test_visits_share_a_fold_and_sharpen_growth_but_not_the_total():
    country, rng = make_country(60, 70, settled=0.4), np.random.default_rng(0)
    cells, block = country.cells, block_of(country.cells, 2)
    rate = cells.exposure * rng.lognormal(3, 0.6, len(block))
    chosen = np.sort(rng.choice(block.max(), 80, replace=False))
    first = make_survey(cells, block, chosen, rng.poisson(rate), date=2020.0)
    again = replace(first.pieces, cluster=first.pieces.cluster + 80)
    later = make_survey(cells, block, chosen, rng.poisson(rate * np.exp(GROWTH * YEARS)), date=2020.0 + YEARS)
    clusters = pd.concat([first.clusters, later.clusters], ignore_index=True)
    both = replace(first, clusters=clusters, pieces=type(again).concatenate([first.pieces, again]))
    projection = {"target": 2020, "growth": {"mean": 0.01, "sd": 0.03}}
    keys = {"survey": {"path": "s.csv", "date": "date"}, "projection": projection, "model": {"method": "approximate"}}
    for mask in held_out(configured(**keys), replace(country, survey=both)).values():
        np.testing.assert_array_equal(mask[:80], mask[80:])
    (_, once), (result, twice) = (fitted(country, survey, draws=400, threads=1, **keys) for survey in (first, both))
    rates = result.posterior.draws.growth[0]
    assert rates.mean() == pytest.approx(GROWTH, abs=0.005) and rates.std() < 0.005
    assert np.log(totals(twice, cells)).std() == pytest.approx(np.log(totals(once, cells)).std(), rel=0.2)
