"""Simulation-based calibration: the true value's rank among posterior draws is uniform over draws from the prior."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, special, stats

from peoplegrid.model.fit import fit_model, specify
from peoplegrid.model.observations import Counts
from tests.support import block_of, configured, make_country, make_survey

REPEATS, CLUSTERS = 80, 60


def matrix(data, prefix, n_columns):
    parts = data[f"{prefix}entry"], data[f"{prefix}entry_column"] - 1, data[f"{prefix}row_start"] - 1
    return sparse.csr_array(parts, (data["n"], n_columns))


def simulate_counts(data, truth, rng):
    """The model of docs/model.md with vacancy, written afresh from Stan's data."""
    coefficient = truth["coefficient"]
    eta = data["log_offset"] + np.hstack([data["x_dense"], matrix(data, "", data["n_sparse"]).toarray()]) @ coefficient
    eta -= data["density_index"] * (data["common_slope"] @ coefficient)
    cells = np.logaddexp(0, data["log_concentration"] + 2 * data["x_noise"] @ truth["noise"])
    log_rate = rng.normal(eta - cells / 2, np.sqrt(cells + data["integrated_loading"] @ truth["scale"] ** 2))
    latent_sd = np.sqrt(1 + data["field_loading"][0] @ truth["aux_scale"] ** 2)
    vacancy = matrix(data, "aux_", data["n_aux"] + data["n_node"]) @ np.append(latent_sd * truth["aux"], truth["node"])
    vacancy = rng.normal(vacancy, np.sqrt(data["aux_integrated_loading"] @ truth["aux_scale"] ** 2))
    thin, empty = (rng.normal(size=len(eta)) < vacancy + own for own in (latent_sd * data["x_thin"] @ truth["thin"], 0))
    mean, sd = data["largest_thin_factor"] * special.expit(truth["thin_factor"][0]), np.exp(truth["thin_factor"][1])
    return rng.poisson(np.exp(log_rate + thin * rng.normal(np.log(mean) - sd**2 / 2, sd, len(eta))) * ~empty)


def with_counts(spec, count):
    """The same columns and priors, with other counts and so in another order. None of them is a slip."""
    order, spec = np.argsort(-count, kind="stable"), copy.copy(spec)
    data, *hyperparameters = spec.for_sampler()
    counts = Counts(count.astype(float), data["log_offset"] - spec.linear.x_fixed @ spec.linear.fixed_mean)
    data |= counts.stan_data() | spec.linear.sampler_data(counts, data["weight"])[0]
    for prefix, n_columns in (("", data["n_sparse"]), ("aux_", data["n_aux"] + data["n_node"])):
        x = matrix(data, prefix, n_columns)[order]
        data |= {f"{prefix}entry": x.data, f"{prefix}entry_column": x.indices + 1, f"{prefix}row_start": x.indptr + 1}
    by_cluster = "count log_offset density_index integrated_loading aux_integrated_loading log_concentration"
    for name in (*by_cluster.split(), "x_dense", "x_noise", "x_thin"):
        data[name] = data[name][order]
    data["slip_prior_odds"] = np.full(data["n_large"], -1000)
    vars(spec).update(data=data, for_sampler=lambda: (data, *hyperparameters))
    return spec


@pytest.mark.slow
def test_ranks_of_the_truth_are_uniform():
    rng, country = np.random.default_rng(0), make_country(40, 50, settled=0.5)
    cells, block = country.cells, block_of(country.cells, 2)
    people = rng.poisson(cells.exposure * rng.lognormal(3 + 0.4 * cells.covariates[:, 0], 0.4)) * (block % 8 > 0)
    survey = make_survey(cells, block, np.sort(rng.choice(block.max(), CLUSTERS, replace=False)), people)
    config = configured(model={"priors": {"intercept": {"mean": 3, "sd": 0.7}}, "sampler": {"chains": 2}})
    spec = specify(config, config.model, replace(country, survey=survey), survey)
    data = spec.for_sampler().data
    assert data["n_node"] and data["n_weak"]
    ranks = []
    for repeat in range(REPEATS):
        truth = spec.prior((), rng)
        sampled = fit_model(with_counts(spec, simulate_counts(data, truth, rng)), repeat, 200, 2).sampled
        ranks.append(
            {name: (sampled.thinned(name) < value).mean(axis=0) for name, value in truth.items() if value.size}
        )
    for name in ranks[0]:
        table = np.array([rank[name] for rank in ranks])  # (repeats, elements)
        worst = min(stats.kstest(column, "uniform").pvalue for column in table.T)
        assert worst * table.shape[1] > 0.002, name
        assert 0.88 < np.mean(np.abs(table - 0.5) < 0.475) <= 0.995, name
