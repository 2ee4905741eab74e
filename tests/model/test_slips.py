"""Gross errors in counts."""

import numpy as np
import pytest

from peoplegrid.model.observations import Counts
from peoplegrid.model.priors import DefaultPriors
from peoplegrid.prepare.prepared import Survey
from tests.support import block_of, fitted, make_country, make_survey, totals


def test_stray_zeros_are_found_and_do_not_move_the_total():
    rng, country = np.random.default_rng(0), make_country(160, 170, settled=0.4)
    cells, block = country.cells, block_of(country.cells, 3)
    people = rng.poisson(cells.exposure * rng.lognormal(3, 0.4, len(block)))
    survey = make_survey(cells, block, np.sort(rng.choice(block.max(), 200, replace=False)), people)
    count = survey.clusters["count"].to_numpy().copy()
    slipped = np.argsort(count)[[120, 160, 190]]
    count[slipped] *= 10
    assert count.sum() > 1.2 * survey.clusters["count"].sum()
    result, predictor = fitted(country, Survey(survey.clusters.assign(count=count), survey.pieces))
    assert set(np.flatnonzero(result.posterior.draws.slip > 0.5)) == set(slipped)
    assert totals(predictor, cells).mean() == pytest.approx(people.sum(), rel=0.04)


def test_a_slip_is_likelier_in_a_round_count_and_unlikely_in_a_usual_one():
    usual = np.rint(np.random.default_rng(0).lognormal(np.log(800), 0.3, 300))
    count = np.concatenate([[8000, 8003, 800], usual])
    round_and_large, large, round_and_usual = Counts(count, 0 * count).slip_data(DefaultPriors.slips)[
        "slip_prior_odds"
    ][:3]
    assert round_and_large > large + 4 and round_and_large > round_and_usual + 5
