from dataclasses import replace

import numpy as np

from peoplegrid.age_sex.bands import OPEN, Band
from peoplegrid.age_sex.gradients import fit_gradients
from peoplegrid.age_sex.patterns import Patterns
from tests.support import block_of, make_country, make_survey

BANDS = [Band("", 0, 15), Band("", 15, OPEN)]
COUNTRY = make_country(120, 130, settled=0.6)
COUNTRY = replace(COUNTRY, grid=replace(COUNTRY.grid, cell_width=2000, cell_height=2000))
CELLS, BLOCK = COUNTRY.cells, block_of(COUNTRY.cells, 2)


def log_tilts(children):
    """Each cell's tilt of children against adults, from a survey of a country with these shares of children."""
    rng, people = np.random.default_rng(0), np.rint(100 * CELLS.exposure).astype(int)
    chosen = np.sort(rng.choice(BLOCK.max() + 1, 300, replace=False))
    survey = make_survey(CELLS, BLOCK, chosen, people)
    row, col = (np.bincount(BLOCK, axis)[chosen] / np.bincount(BLOCK)[chosen] for axis in (CELLS.row, CELLS.col))
    survey.clusters["x"], survey.clusters["y"] = COUNTRY.grid.centre(row, col)
    young, aged = np.bincount(BLOCK, rng.binomial(people, children))[chosen], survey.clusters["count"].to_numpy(float)
    patterns = Patterns.around(BANDS, np.array([3e5, 7e5]))
    scores = patterns.scores(np.column_stack([young, aged - young]) / aged[:, None])
    found = fit_gradients(replace(COUNTRY, survey=survey), survey.clusters, patterns, scores, aged, 1)
    if found is None:
        return np.zeros(len(people))
    tilt = found[0].tilt[found[0].tracts.of(CELLS.type, CELLS.region, CELLS.row, CELLS.col)]
    return np.log(tilt[:, 0] / tilt[:, 1])


def test_a_gradient_within_regions_is_mapped():
    log_odds = 0.4 * np.sin(CELLS.row / 20)
    found = log_tilts(1 / (1 + np.exp(0.85 - log_odds)))
    assert (found - log_odds).std() < 0.4 * log_odds.std()


def test_none_is_invented():
    assert log_tilts(np.full(len(BLOCK), 0.3)).std() < 0.01
