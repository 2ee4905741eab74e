from dataclasses import replace

import numpy as np
import pytest
import yaml
from pydantic import ValidationError

from peoplegrid.core.errors import ConfigError
from peoplegrid.model.adjustments import adjustments
from peoplegrid.model.calibration import Scaling
from tests.support import block_of, configured, fitted, make_country, make_survey, totals

COUNTRY = make_country(settled=0.4)
CELLS, BLOCK = COUNTRY.cells, block_of(COUNTRY.cells, 2)
CHOSEN = np.sort(np.random.default_rng(0).choice(BLOCK.max(), 200, replace=False))
RATE = CELLS.exposure * np.random.default_rng(1).lognormal(3, 0.2, len(BLOCK))
UNDERCOUNT = yaml.safe_load("""
survey: {path: clusters.gpkg, source: source}
sources: {microcensus: {mean: 0.9, sd: 0.03}}
""")
PROJECTION = yaml.safe_load("""
survey: {path: clusters.gpkg, date: date}
projection: {target: 2027-07-01, growth: {mean: 0.025, sd: 0.005}, regions: {east: {mean: 0.04, sd: 0.01}}}
""")


def test_undercount_is_made_up_to_the_true_population():
    second = BLOCK % 2 == 1
    counted = np.random.default_rng(2).poisson(RATE * np.where(second, 0.6, 0.9))
    survey = make_survey(CELLS, BLOCK, CHOSEN, counted, source=np.where(CHOSEN % 2, "Campaign", "Microcensus"))
    result, predictor = fitted(COUNTRY, survey, **UNDERCOUNT)
    total = totals(predictor, CELLS)[0]
    assert total.mean() == pytest.approx(RATE.sum(), rel=0.04)
    assert 0.03 < total.std() / total.mean() < 0.055  # the coverage's 3.3%, and a little more
    assert np.exp(result.posterior.draws.source).mean(axis=1) == pytest.approx([0.6, 0.9], abs=0.04)


def test_a_projection_brings_two_rounds_to_the_target_date():
    growth, date = np.where(CELLS.region == 0, 1.04, 1.025), np.where(BLOCK % 2, 2016.0, 2024.0)
    counted = np.random.default_rng(2).poisson(RATE * growth ** (date - 2020))
    survey = make_survey(CELLS, BLOCK, CHOSEN, counted, date=np.where(CHOSEN % 2, 2016.0, 2024.0))
    result, predictor = fitted(COUNTRY, survey, **PROJECTION)
    now = totals(predictor, CELLS, CELLS.region)
    adjust = predictor.adjust
    grown = result.posterior.draws.growth[adjust.rate_of_region] * (2027.496 - adjust.reference)
    predictor = predictor.scaled_by(predictor.calibration.times(Scaling("growth", grown)))
    then = totals(predictor, CELLS, CELLS.region)
    np.testing.assert_allclose(now.mean(axis=1), np.bincount(CELLS.region, RATE), rtol=0.04)
    np.testing.assert_allclose(then.mean(axis=1), np.bincount(CELLS.region, RATE * growth**7.496), rtol=0.06)
    assert (np.log(then).std(axis=1) > 1.2 * np.log(now).std(axis=1)).all()  # by the error of the rates


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"survey": {"path": "s.csv", "source": "source"}}, "not identified"),
        ({"sources": {"a": {"mean": 1, "sd": 0}, "b": {"mean": 1, "sd": 0}}}, "set `survey.source`"),
        ({"projection": {"target": 2027, "growth": {"mean": 0.02, "sd": 0}}}, "survey's date"),
        ({"projection": {"target": 2027, "surveyed": 2020}}, "give `growth`"),
    ],
)
def test_incomplete_configs_are_refused(keys, reason):
    with pytest.raises(ValidationError, match=reason):
        configured(**keys)


def test_a_source_that_nothing_ties_down_and_unknown_names_are_refused():
    survey = make_survey(CELLS, BLOCK, CHOSEN, RATE)
    survey.clusters["source"] = np.where(survey.clusters.region == 0, "a", "b")
    prepared, known, rate = replace(COUNTRY, survey=survey), {"mean": 0.9, "sd": 0.03}, {"mean": 0.02, "sd": 0.01}
    by_source, dated = {"survey": {"path": "s.csv", "source": "source"}}, {"target": 2027, "surveyed": 2020}
    both = by_source | {"sources": {"a": known, "b": known}}
    for keys, reason in [
        (by_source | {"sources": {"a": known}}, "not identified where the source 'b'"),
        (by_source | {"sources": {"c": known}}, "names c"),
        (both | {"projection": dated | {"regions": {"north": rate}}}, "'north', which is no region"),
        (both | {"projection": dated | {"regions": {"East": rate}}}, "'west' has no growth rate"),
    ]:
        with pytest.raises(ConfigError, match=reason):
            adjustments(configured(**keys), prepared)
