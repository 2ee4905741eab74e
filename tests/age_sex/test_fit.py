from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.age_sex import BANDS, score, simulate, survey
from peoplegrid.age_sex.fit import Observed, draw_scores, fit_shares, kept_draws, stan_data
from peoplegrid.config.age_sex import AgeSex
from peoplegrid.core.errors import FitError
from peoplegrid.model.stan.toolchain import compiled

# Five districts in three states, and two types. The last district, which is a whole state, has no cluster.
STATE = np.array([0, 0, 1, 1, 2])
SURVEYED = np.array([[1, 1], [1, 0], [0, 1], [1, 1], [0, 0]], bool)
EDGES = np.array([0, 1, 3])
PRIOR = np.outer([0.3, 0.5, 2, 0.7, 0.2, 0.4], [1, 0.5])  # district, state, nation, type, unit, cluster
LEARNED = np.array([0, 1, 3, 4, 5])
SCATTER = (np.array([[4.0, 2, 3]]), np.array([[6.0, 2]]), np.array([5.0]))


@pytest.fixture(scope="module")
def observed():
    rng = np.random.default_rng(0)
    score, noise = rng.normal(size=(5, 2, 3)), rng.uniform(0.1, 0.5, (5, 2, 2))
    return Observed(score * SURVEYED[..., None], noise * SURVEYED[..., None], [STATE, np.zeros(3, int)])


def covariances(observed, variance):
    """Of all units' true scores, and of the surveyed units' observed scores, as dense matrices."""
    district, kind = np.divmod(np.arange(10), 2)
    groups = [district, STATE[district], 0 * kind, kind, np.arange(10)]
    true = sum(v * (group == group[:, None]) for v, group in zip(variance, groups, strict=False))
    seen = SURVEYED.ravel()
    return true, true[np.ix_(seen, seen)] + np.diag(observed.noise[SURVEYED] @ [variance[5], 1])


def test_stans_density_is_that_of_the_dense_normal(observed):
    data, ours, exact = stan_data(observed, SCATTER, EDGES, PRIOR, LEARNED, 1), [], []
    for z in np.random.default_rng(1).normal(0, 2, (3, 10)):
        ours.append(compiled("age_sex").log_prob({"z": z}, data, sig_figs=12)["lp__"].item())
        log_sd_ratio, variance = data["spread"] @ z, PRIOR.copy()
        variance[LEARNED] *= np.exp(2 * log_sd_ratio.reshape(2, 5).T)
        density = stats.norm.logpdf(data["whiten"] @ log_sd_ratio).sum()
        for pattern, part in enumerate([0, 1, 1]):
            normal = stats.multivariate_normal(cov=covariances(observed, variance[:, part])[1])
            density += normal.logpdf(observed.score[SURVEYED][:, pattern])
        scale = (6 * variance[5] + 2) / 5
        exact.append(density + stats.chi2.logpdf([4, 5], [5, 10], scale=scale).sum())
    np.testing.assert_allclose(np.diff(ours), np.diff(exact), atol=1e-7)


def test_drawn_scores_have_the_exact_posterior_in_surveyed_and_unsurveyed_units(observed, tmp_path):
    n = 20_000
    data = stan_data(observed, SCATTER, EDGES, PRIOR, LEARNED, n // 20)
    settings = {"chains": 1, "iter_warmup": 0, "iter_sampling": 20, "adapt_engaged": False, "show_progress": False}
    fit = compiled("age_sex").sample(data, fixed_param=True, inits=0, seed=1, output_dir=tmp_path, **settings)
    variance = np.broadcast_to(PRIOR[:, [0, 1, 1]], (n, 6, 3))
    types = fit.stan_variable("type_effect").reshape(n, 2, 3)
    drawn = draw_scores(observed, variance, types, np.arange(10), np.random.default_rng(2))
    for pattern in range(3):
        true, seen = covariances(observed, variance[0, :, pattern])
        gain = true[:, SURVEYED.ravel()] @ np.linalg.inv(seen)
        np.testing.assert_allclose(drawn[..., pattern].mean(1), gain @ observed.score[SURVEYED][:, pattern], atol=0.03)
        np.testing.assert_allclose(np.cov(drawn[..., pattern]), true - gain @ true[SURVEYED.ravel()], atol=0.04)


def test_many_units_keep_fewer_draws():
    assert [kept_draws(1000, units, 36) for units in (37 * 5, 1000, 774 * 5)] == [1000, 444, 200]


def small_survey():
    rng = np.random.default_rng(1)
    return survey(simulate(rng), 15, rng)


def fitted(prepared, counts, **sampler):
    settings = AgeSex(sampler={"retries": 0} | sampler)
    return fit_shares(prepared, BANDS, counts, settings, depth=2, draws=200, seed=1, threads=1)


@pytest.mark.slow
def test_counting_the_same_people_again_changes_nothing():
    """Taken for further clusters, these visits stopped the chains from mixing, and hid most local variation."""
    prepared, counts = small_survey()
    rounds = pd.concat([prepared.survey.clusters.assign(date=year) for year in (2020.0, 2021.0)], ignore_index=True)
    revisited = replace(prepared, survey=replace(prepared.survey, clusters=rounds))
    once = fitted(prepared, counts)
    for first_round in (counts, counts // 3):
        twice = fitted(revisited, np.vstack([first_round, counts]))
        np.testing.assert_allclose(twice.values, once.values, rtol=1e-3)
        np.testing.assert_allclose(twice.local.variance, once.local.variance, rtol=1e-3)


def test_a_fit_that_does_not_converge_names_itself_and_its_keys(monkeypatch):
    monkeypatch.setattr("peoplegrid.model.stan.sampling.MIN_ESS_BULK", 10**6)
    with pytest.raises(FitError, match=r"fit of the age-sex model.*`age_sex\.sampler\.warmup`") as refusal:
        fitted(*small_survey(), samples=10)
    assert "covariates" not in str(refusal.value)


@pytest.mark.slow
def test_intervals_cover_and_smoothing_halves_the_error_on_truths_that_the_model_does_not_assume():
    scored = [score(seed, 300, AgeSex()) for seed in range(1, 11)]
    covered = [frame.query("zone == 'district' and group == 'under5'")["covered"].mean() for frame, _ in scored]
    error = sum(frame.groupby("estimate")["all bands"].sum() for _, frame in scored)
    assert 0.9 <= np.mean(covered) <= 0.98
    assert error["model"] <= error["raw"] / 2
