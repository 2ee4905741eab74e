"""Built-up land on which nobody lives, in patches that no layer shows."""

import numpy as np
import pytest

from tests.support import block_of, fitted, make_country, make_survey, smooth_noise, totals

COUNTRY = make_country(96, 106, settled=0.9)
CELLS, BLOCK = COUNTRY.cells, block_of(COUNTRY.cells, 2)


@pytest.fixture(scope="module")
def patchy():
    rng = np.random.default_rng(0)
    is_vacant = smooth_noise(rng, COUNTRY.grid.shape, 6)[CELLS.row // 2 * 2, CELLS.col // 2 * 2] > 0.6
    people = rng.poisson(CELLS.exposure * rng.lognormal(3, 0.3, len(BLOCK)) * ~is_vacant)
    # The survey does not reach the southern quarter.
    reached = np.unique(BLOCK[CELLS.row < 72])
    survey = make_survey(CELLS, BLOCK, np.sort(rng.choice(reached, 350, replace=False)), people)
    return people, *fitted(COUNTRY, survey)


def test_empty_land_is_learned_from_its_neighbours(patchy):
    people, result, predictor = patchy
    assert result.sampled.diagnostics["attempts"] == 1
    zone = block_of(CELLS, 12)
    draws, truth, is_reached = (
        totals(predictor, CELLS, zone),
        np.bincount(zone, people),
        np.bincount(zone, CELLS.row >= 72) == 0,
    )
    by_exposure = np.bincount(zone, CELLS.exposure) * people.sum() / CELLS.exposure.sum()
    error, naive = (np.abs(estimate - truth)[is_reached].sum() for estimate in (draws.mean(axis=1), by_exposure))
    assert error < 0.5 * naive
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=1)
    assert np.mean((lower <= truth + 1) & (truth <= upper)) > 0.85


def test_doubt_about_vacancy_does_not_average_out_where_the_survey_did_not_go(patchy):
    _, _, predictor = patchy
    north, _, _, south = totals(predictor, CELLS, CELLS.row // 24)
    assert south.std() / south.mean() > 2 * north.std() / north.mean()
    assert south.std() / south.mean() > 0.12


def test_a_little_nearly_empty_land_does_not_inflate_the_mean(shared_data, tmp_path):
    """In this sample of Providence, too low a density index lets the slope field put millions there."""
    from benchmarks.design import Case

    case = Case("providence", tmp_path)
    chosen = case.allocation.draw(347, np.random.default_rng([5, 347]))
    assert case.fitted(chosen)[1].sum(axis=0).mean() == pytest.approx(178_040, rel=0.15)
