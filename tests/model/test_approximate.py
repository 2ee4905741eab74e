from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from peoplegrid.core.errors import FitError
from peoplegrid.model import fit, gaussian
from peoplegrid.model.approximate import parts, propagation
from peoplegrid.model.approximate.latent import Latent, NormalPosterior
from peoplegrid.model.approximate.likelihood import Likelihood
from peoplegrid.model.fit import fit_model, specify
from peoplegrid.model.stan.toolchain import executable
from tests.support import block_of, configured, fitted, make_country, make_survey, smooth_noise, totals

COUNTRY = make_country(120, 120, settled=0.4)
CELLS, BLOCK = COUNTRY.cells, block_of(COUNTRY.cells, 2)


def regression(rng, n_rows, n_local):
    """Three columns that every row has, one that none has, and local ones that neighbouring rows share."""
    places = rng.random((n_rows, 2))
    distance = np.linalg.norm(places[:, None] - rng.random((n_local, 2)), axis=2)
    return np.hstack([rng.normal(size=(n_rows, 3)), np.zeros((n_rows, 1)), np.maximum(0.12 - distance, 0)]), places


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 1500), st.integers(0, 700), st.booleans())
def test_the_fronts_give_the_dense_answers(n_rows, n_local, is_one_place):
    rng = np.random.default_rng(n_rows)
    x, places = regression(rng, n_rows, n_local)
    precision, prior = rng.exponential(50, n_rows) * (rng.random(n_rows) < 0.9), rng.uniform(0.1, 9, x.shape[1])
    factor = gaussian.Factor(gaussian.dissect(sparse.csr_array(x), places * (not is_one_place)), precision, prior, 4)
    covariance = np.linalg.inv(x.T * precision @ x + np.diag(prior))
    of_rows, of_columns = factor.variances()
    np.testing.assert_allclose(of_rows, (x @ covariance * x).sum(axis=1), rtol=1e-6)
    np.testing.assert_allclose(of_columns, covariance.diagonal(), rtol=1e-6)
    np.testing.assert_allclose(factor.solve(np.eye(len(prior))), covariance, atol=1e-8)
    assert factor.log_determinant == pytest.approx(-np.linalg.slogdet(covariance)[1])
    np.testing.assert_allclose(gaussian.Factor.dense(x, precision, prior).variances()[0], of_rows, rtol=1e-6)
    root = factor.correlate(np.eye(len(prior)))
    np.testing.assert_allclose(root @ root.T, covariance, atol=1e-8)


def test_a_cavity_is_the_posterior_without_its_row_and_obeys_the_tie():
    rng = np.random.default_rng(0)
    x, places = regression(rng, 80, 30)
    n, p = x.shape
    y, precision, tie = rng.normal(size=n), rng.uniform(1, 4, n), rng.normal(size=p)
    latent = Latent(
        sparse.csr_array(x), np.zeros(n), np.ones(2), np.zeros(p - 2, int), np.ones(n), places, y, precision, tie=tie
    )
    normal = NormalPosterior(latent)
    normal.refresh(np.ones(2))
    x = x - np.outer(x @ tie, tie) / (tie @ tie)  # under a standard normal prior, the tie is this projection
    for row in (0, 41):
        others = precision * (np.arange(n) != row)
        covariance = np.linalg.inv(x.T * others @ x + np.eye(p))
        assert normal.cavity_mean[row] == pytest.approx(x[row] @ covariance @ x.T @ (others * y))
        assert normal.cavity_variance[row] == pytest.approx(x[row] @ covariance @ x[row])
    np.testing.assert_allclose(tie @ normal.draws(5, rng), 0, atol=1e-4)


def patchy_survey(n):
    """Density and vacancy both vary over space, and the first count has a stray zero."""
    rng = np.random.default_rng(1)
    density, vacancy = (smooth_noise(rng, COUNTRY.grid.shape, 12)[CELLS.row, CELLS.col] for _ in range(2))
    is_inhabited = rng.normal(size=BLOCK.max() + 1)[BLOCK] > vacancy - 1.2
    rate = CELLS.exposure * rng.lognormal(3 + 0.3 * CELLS.covariates[:, 0] + 0.3 * density, 0.3) * is_inhabited
    survey = make_survey(CELLS, BLOCK, np.sort(rng.choice(np.unique(BLOCK), n, replace=False)), rng.poisson(rate))
    survey.clusters.loc[survey.clusters["count"].idxmax(), "count"] *= 10
    return survey


def test_zones_have_the_samplers_means_and_widths():
    survey, zone, zones, slips = patchy_survey(400), CELLS.row // 30 * 4 + CELLS.col // 30, [], []
    for method in ("sample", "approximate"):
        result, predictor = fitted(COUNTRY, survey, draws=1000, model={"method": method})
        assert result.method == method
        zones.append(totals(predictor, CELLS, zone))
        slips.append(result.posterior.draws.slip)
    sampled, approximate = zones
    assert (np.abs(approximate.mean(axis=1) - sampled.mean(axis=1)) < 0.25 * sampled.std(axis=1)).all()
    widths = [np.diff(np.quantile(draws, [0.025, 0.975], axis=1), axis=0) for draws in zones]
    assert 0.9 < np.median(widths[1] / widths[0]) < 1.1
    np.testing.assert_allclose(*slips, atol=0.1)
    assert slips[1].max() > 0.5


def small_model(**model):
    survey, config = patchy_survey(60), configured(model={"spatial": False} | model)
    return specify(config, config.model, replace(COUNTRY, survey=survey), survey)


def test_auto_approximates_folds_and_large_surveys(monkeypatch):
    spec = small_model()
    assert fit_model(spec, 1, 100, 2, is_fold=True).method == "approximate"
    monkeypatch.setattr(fit, "LARGE_SURVEY", 60)
    assert fit_model(spec, 1, 100, 2).method == "approximate"
    monkeypatch.setattr(fit, "LARGE_SURVEY", 61)
    assert fit_model(spec, 1, 100, 2).method == "sample"
    assert fit_model(small_model(preset="textbook", method="approximate"), 1, 100, 2).method == "sample"


def test_no_draw_of_a_weakly_known_field_outweighs_the_rest():
    """Sixty clusters say little of the fields' scales, but they do rule out one that dwarfs all their residuals."""
    survey = patchy_survey(60)
    result, predictor = fitted(COUNTRY, survey, draws=5000, model={"method": "approximate"})
    scales, (total,) = result.sampled.thinned("scale"), totals(predictor, CELLS)
    assert (scales.max(axis=0) / np.median(scales, axis=0)).max() < 9
    assert total.mean() == pytest.approx(np.median(total), rel=0.03)


def test_an_approximation_that_fails_a_check_is_never_mapped(monkeypatch, caplog):
    monkeypatch.setattr(propagation, "MOST_ITERATIONS", 2)
    with pytest.raises(FitError, match=r"cannot be trusted.*did not settle.*`auto` or `sample`"):
        fit_model(small_model(method="approximate"), 1, 100, 2)
    assert fit_model(small_model(), 1, 100, 2, is_fold=True).method == "sample"
    assert "Sampling instead" in caplog.text


def starting_normals(problem):
    normals = [NormalPosterior(latent) for latent in problem.latents]
    for normal in normals:
        normal.refresh(np.append(problem.scales(problem.start), 1))
    return normals


def test_a_gradient_that_is_not_finite_is_a_failure(tmp_path):
    problem = small_model().for_approximation()
    likelihood = Likelihood(executable("default_marginal"), problem.data, starting_normals(problem), tmp_path, 1)
    with pytest.raises(FloatingPointError, match="not finite"):
        likelihood.derivatives(problem.start + 800, with_hessian=False)


def test_a_survey_in_parts_has_the_derivatives_of_the_whole(monkeypatch, tmp_path):
    survey, config = patchy_survey(150), configured()
    problem = specify(config, config.model, replace(COUNTRY, survey=survey), survey).for_approximation()
    normals, found = starting_normals(problem), []
    for size in (150, 40):
        monkeypatch.setattr(parts, "PART", size)
        likelihood = Likelihood(executable("default_marginal"), problem.data, normals, tmp_path, 2)
        derivatives = likelihood.derivatives(problem.start, with_hessian=False)
        slip_odds = likelihood.by_cluster(problem.start, "slip_odds")
        found.append(np.concatenate([derivatives.gradient, *derivatives.slope, *derivatives.curvature, slip_odds]))
    assert len(likelihood.parts) == 4 and len(normals) == 2
    np.testing.assert_allclose(*found, rtol=1e-3, atol=1e-3)
