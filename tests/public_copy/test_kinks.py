"""Someone who has the layers finds the kinks of what was published, and looks up the cells that have those values."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from peoplegrid.core.layout import Layout
from peoplegrid.draws.generator import Selection, draw_sums_and_moments
from peoplegrid.model.ladder import Ladder, SurveyQuantiles
from peoplegrid.model.posterior import Posterior
from peoplegrid.model.regressors import Regressors, raw_values
from peoplegrid.predict.arrange import arranged
from peoplegrid.predict.store import Store, write_plan
from peoplegrid.prepare.prepared import Labels, Prepared
from peoplegrid.public_copy.conceal import concealed
from tests.predict.helpers import mapped, read
from tests.support import block_of, fitted, make_country, make_survey

GUESSES = 30  # for each array; a layer's score has 29 kinks between its ends


def kinks(x, y):
    """The values of `x` at which `y` departs most clearly from the line through its neighbours."""
    x, inverse = np.unique(x, return_inverse=True)
    y = np.bincount(inverse, y) / np.bincount(inverse)
    before, after = np.diff(x)[:-1], np.diff(x)[1:]
    off_line = np.abs(np.diff(np.diff(y) / np.diff(x))) * before * after / (before + after)
    around = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(off_line, 7, "reflect"), 15), axis=1)
    return x[1:-1][np.argsort(-off_line / (around + 1e-7), kind="stable")[:GUESSES]]


def found_sites(x, values, surveyed):
    """Surveyed cells among those that have the values, and the most that chance allows. Ties share a guess."""
    values = np.unique(values)
    nearest = [x == x[np.abs(x - value).argmin()] for value in values]
    return sum(surveyed[cells].mean() for cells in nearest), binom.ppf(0.999, len(values), surveyed.mean())


def search(layer, folder):
    """Publish a map with one layer that varies, which is the easiest to search, and search each of its arrays."""
    country, rng = make_country(100, 110, settled=0.4), np.random.default_rng(1)
    cells, zeros = country.cells, np.zeros_like(country.cells.type)
    if layer == "unrounded covariate":
        cells = replace(cells, exposure=np.full_like(cells.exposure, 5))
        x = cells.covariates[:, 0].astype(float)
    else:
        cells = replace(cells, exposure=cells.exposure.round(3), covariates=cells.covariates[:, :0])
        x = np.log(cells.exposure).astype(float)
    cells, block = replace(cells, type=zeros, region=zeros), block_of(cells, 2)
    country = replace(country, cells=cells, labels=Labels(["all"], [], [[]], ["light"][: cells.covariates.shape[1]]))
    lived_in = (rng.random(block.max() + 1) > 0.1)[block]
    people = rng.poisson(lived_in * cells.exposure * np.exp(1.5 + 0.5 * x + rng.normal(0, 0.3, len(x))))
    chosen = np.sort(rng.choice(block.max() + 1, 80, replace=False))
    _, predictor = fitted(country, make_survey(cells, block, chosen, people), draws=100, model={"spatial": False})

    public = Layout(folder / "public")
    plan = arranged("test", country, predictor.features(cells), predictor.recipe, zeros > 0, None)
    write_plan(concealed(plan), public.plan)
    store = Store(mapped(public).store)
    stored = store.cells.take(store.index.by_row)  # in the order of `cells`
    arrays = {name: getattr(stored, name) for name in ("emptiness", "offset", "density_index", "noise_sd", "thinness")}
    # The raster's kinks are hidden by the noise of the draws, but the store lets anyone make that noise again.
    each = Selection.by_owner(zeros, np.arange(len(x)), np.ones(len(x)), 1)
    noise = draw_sums_and_moments(replace(stored, offset=0 * stored.offset), store.recipe, each)[1][:, 0]
    mean = read(public)[cells.row, cells.col].astype(float)
    arrays |= {"bin": stored.bin.sum(axis=1), "mean raster": np.log(mean), "less noise": np.log(mean / noise)}
    return {name: found_sites(x, kinks(x, y.astype(float)), np.isin(block, chosen)) for name, y in arrays.items()}


@pytest.mark.parametrize("layer", ["unrounded covariate", "rounded exposure"])
def test_the_kink_search_does_no_better_than_chance(layer, tmp_path):
    found = search(layer, tmp_path)
    assert all(sites <= chance for sites, chance in found.values()), found


def test_the_same_search_finds_sites_if_quantiles_are_not_rounded(tmp_path, monkeypatch):
    monkeypatch.setattr(Ladder, "round", lambda self, values: values)
    monkeypatch.setattr(Ladder, "round_range", lambda self, low, high, by_chance: (low, high))
    found = search("unrounded covariate", tmp_path)
    telling = {name for name, (sites, chance) in found.items() if sites > chance}
    assert telling >= {"emptiness", "offset", "density_index", "noise_sd", "thinness", "less noise"}, found


def test_over_many_surveys_the_cell_at_a_kink_is_surveyed_about_as_often_as_any():
    cells, rng = make_country(100, 110, settled=0.4).cells, np.random.default_rng(0)
    block, rates = block_of(cells, 2), []
    for _ in range(200):
        chosen = np.sort(rng.choice(block.max() + 1, 80, replace=False))
        pieces, surveyed = make_survey(cells, block, chosen, cells.exposure).pieces, np.isin(block, chosen)
        points = Regressors.bounded(SurveyQuantiles(pieces, pieces.share, cells), [0]).value[0]
        rates.append((surveyed[np.isin(cells.covariates[:, 0], points)].mean(), surveyed.mean()))
    at_kinks, anywhere = np.mean(rates, axis=0)
    assert at_kinks < 1.35 * anywhere


def test_a_perfect_search_of_the_demo_would_do_no_better(demo_results):
    """Several layers and their products: look up the fit's own points and ranges, which no search can improve on."""
    layout = Layout(demo_results)
    prepared, posterior = Prepared.load(layout.prepared), Posterior.load(layout.model / "posterior")
    cells, pieces, regressors, constants = (
        prepared.cells,
        prepared.survey.pieces,
        posterior.regressors,
        posterior.constants,
    )
    surveyed = np.isin(cells.row * prepared.grid.width + cells.col, pieces.row * prepared.grid.width + pieces.col)
    scores = regressors.scores(cells)
    contrast = replace(constants, index_range=[-np.inf, np.inf]).density_index(regressors, scores, cells.type)
    for column, points in zip(regressors.column, regressors.value, strict=True):
        sites, chance = found_sites(raw_values(cells, column), points, surveyed)
        assert sites <= chance
    ends = [(contrast, [0, *constants.index_range]), (np.log(cells.exposure), constants.exposure_range)]
    products = zip(regressors.pairs, regressors.knots[len(regressors.column) :], strict=True)
    ends += [(scores[a] * scores[b], knots[[0, -1]]) for (a, b), knots in products]
    sites = sum(found_sites(x, values, surveyed)[0] for x, values in ends)
    assert sites <= binom.ppf(0.999, sum(len(values) for _, values in ends), surveyed.mean())
