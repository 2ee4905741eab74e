"""The config's `effects` and a slope's `prior`, against a known truth."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from peoplegrid.prepare.prepared import EFFECT_COLUMN
from tests.support import block_of, fitted, make_country, make_survey, totals

TEAMS, ZONES, SD = 15, 40, 0.25  # more zones than fit in one of the generator's slots


def surveyed(seed):
    """A country with its survey, the true effects, and the people whom the average team would count in each cell."""
    rng, country = np.random.default_rng(seed), make_country(seed=seed)
    cells, block = country.cells, block_of(country.cells, 3)
    zone = KDTree(rng.uniform(0, (120, 140), (ZONES, 2))).query(np.column_stack([cells.row, cells.col]))[1]
    cells, team = replace(cells, classes=zone[:, None].astype("u1")), rng.integers(TEAMS, size=block.max() + 1)
    true = {"zone": rng.normal(0, SD, ZONES), "team": rng.normal(0, SD, TEAMS)}
    rate = cells.exposure * rng.lognormal(2.5 + 0.3 * cells.covariates[:, 0] + true["zone"][zone], 0.4)
    chosen = np.sort(rng.choice(block.max(), 300, replace=False))
    teams = {EFFECT_COLUMN.format(name="team"): [f"{number:02}" for number in team[chosen]]}
    survey = make_survey(cells, block, chosen, rng.poisson(rate * np.exp(true["team"][team[block]])), **teams)
    labels = replace(country.labels, effects={"zone": [f"{number:02}" for number in range(ZONES)]})
    return replace(country, labels=labels, cells=cells, survey=survey), true, rate * np.exp(SD**2 / 2)


def covered(draws, true):
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    return np.mean((low <= true) & (true <= high))


def recovery(method, seed, **model):
    country, true, people = surveyed(seed)
    result, predictor = fitted(country, country.survey, draws=1000, threads=1, model={"method": method} | model)
    row, zone = {}, country.cells.classes[:, 0]
    for own in result.spec.intercepts(result.sampled.chains, np.random.default_rng(0)):
        if own.variable == "class_effect":
            draws, name = own.draws.reshape(-1, len(own.members)), own.grouping
            row[f"{name} coverage"] = covered(draws, true[name])
            row[f"{name} correlation"] = np.corrcoef(draws.mean(axis=0), true[name])[0, 1]
    zones, in_zones = totals(predictor, country.cells, zone), np.bincount(zone, people)
    row["people of zones, coverage"] = covered(zones.T, in_zones)
    row["people of zones, error"] = np.abs(zones.mean(axis=1) - in_zones).sum() / people.sum()
    row["total, coverage"] = covered(zones.sum(axis=0), people.sum())
    row["total, bias"] = zones.sum(axis=0).mean() / people.sum() - 1
    counts = country.survey.clusters["count"].to_numpy()
    row["clusters, error"] = np.abs(predictor.clusters(country.survey).mean(axis=1) - counts).sum() / counts.sum()
    return row


@pytest.mark.parametrize("method", ["sample", "approximate"])
def test_effects_are_recovered_and_reach_the_map(method):
    found, without = recovery(method, 0), recovery("approximate", 0, effects=[])
    assert found["team correlation"] > 0.9 and found["zone correlation"] > 0.7
    assert min(found["team coverage"], found["zone coverage"], found["people of zones, coverage"]) >= 0.85
    assert "team coverage" not in without
    assert found["people of zones, error"] < 0.9 * without["people of zones, error"]
    assert found["clusters, error"] < 0.8 * without["clusters, error"]


def test_a_firm_prior_holds_one_slope_and_leaves_the_others_free():
    country, _, _ = surveyed(0)
    light = {"path": "light.tif", "prior": {"mean": 0.1, "sd": 0.002}}
    result, _ = fitted(country, country.survey, model={"method": "approximate"}, covariates={"light": light})
    named = result.spec.parameters(result.sampled.chains, np.random.default_rng(0))
    assert named["slope[light]"].mean() == pytest.approx(0.1, abs=0.005)
    assert named["slope[light]"].std() == pytest.approx(0.002, rel=0.1)
    assert named["slope[log_exposure]"].std() > 0.005
