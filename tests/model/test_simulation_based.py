"""Simulation-based calibration: the true value's rank among posterior draws is uniform over draws from the prior."""

from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats

from peoplegrid.model.approximate.propagation import UntrustedError
from peoplegrid.model.fit import specify
from peoplegrid.model.observations import Counts
from peoplegrid.model.presets.default import Default
from peoplegrid.prepare.prepared import Cells, Pieces, Survey, Unsettled
from tests.support import block_of, configured, make_country, make_survey

REPEATS, CLUSTERS = 80, 60
MIXED, BARE = 15, 25  # clusters that hold unsettled land, with exposure and without
SLIP_ODDS = 0.04  # far more than in real surveys, so that most repeats have a few
BY_CLUSTER = "count weight observation_variance log_offset density_index integrated_loading log_concentration"
BY_CLUSTER += " x_dense x_noise x_thin"
BY_OFF = "off_count off_patches off_observation_variance off_log_concentration off_weight off_log_offset off_adjustment"


def with_unsettled_land(country, survey, rng):
    """A square in each of the first clusters, and further clusters that are a square and nothing else."""
    n, (row, col) = 400, np.divmod(np.arange(400, dtype="i4"), 20)
    layers, region = rng.normal(size=(n, 3)).astype("f4"), (col < 10).astype("i4")
    squares = Cells(2 * row, 2 * col, np.full(n, 4, "f4"), np.full(n, 2, "i4"), region, layers)
    own = squares.take(rng.choice(n, MIXED + BARE, replace=False))
    cluster = np.r_[:MIXED, CLUSTERS : CLUSTERS + BARE].astype("i4")
    bare = {"id": [f"bare{i}" for i in range(BARE)], "count": rng.poisson(40, BARE), "exposure": 0.0, "type": 0}
    bare |= {"region": own.region[MIXED:], "x": own.col[MIXED:] * 100.0, "y": own.row[MIXED:] * -100.0}
    clusters = pd.concat([survey.clusters, pd.DataFrame(bare)], ignore_index=True)
    survey = Survey(clusters, survey.pieces, Pieces(**own.arrays(), cluster=cluster, share=np.ones(len(cluster))))
    return replace(country, survey=survey, unsettled=Unsettled(2, squares, ["light", "share", "near"], country.mapped))


def make_model(has_off_map):
    rng, country = np.random.default_rng(0), make_country(40, 50, settled=0.5)
    cells, block = country.cells, block_of(country.cells, 2)
    people = rng.poisson(cells.exposure * rng.lognormal(3 + 0.4 * cells.covariates[:, 0], 0.4)) * (block % 8 > 0)
    survey = make_survey(cells, block, np.sort(rng.choice(block.max(), CLUSTERS, replace=False)), people)
    country = with_unsettled_land(country, survey, rng) if has_off_map else replace(country, survey=survey)
    config = configured(model={"priors": {"intercept": {"mean": 3, "sd": 0.7}}, "sampler": {"chains": 2}})
    return specify(config, config.model, country, country.survey)


def matrix(data, prefix):
    parts = data[f"{prefix}entry"], data[f"{prefix}entry_column"] - 1, data[f"{prefix}row_start"] - 1
    return sparse.csr_array(parts, (len(parts[2]) - 1, data["n_aux"] + data["n_node"] if prefix else data["n_sparse"]))


def simulate_counts(data, truth, rng):
    """The model of docs/methods.md, written afresh from Stan's data: the two sets of counts, and which are slips."""
    coefficient, n, n_off = truth["coefficient"], data["n"], data["n_off"]
    eta = data["log_offset"] + np.hstack([data["x_dense"], matrix(data, "").toarray()]) @ coefficient
    eta -= data["density_index"] * (data["common_slope"] @ coefficient)
    cells = np.logaddexp(0, data["log_concentration"] + 2 * data["x_noise"] @ truth["noise"])
    settled = rng.lognormal(eta - cells / 2, np.sqrt(cells + data["integrated_loading"] @ truth["scale"] ** 2))

    latent_sd = np.sqrt(1 + data["field_loading"] @ truth["aux_scale"] ** 2)
    auxiliary = matrix(data, "aux_") @ np.append(latent_sd[data["aux_predictor"] - 1] * truth["aux"], truth["node"])
    auxiliary = rng.normal(auxiliary, np.sqrt(data["aux_integrated_loading"] @ truth["aux_scale"] ** 2))
    vacancy, nobody, log_off = np.split(auxiliary, [n, n + n_off])
    squares = np.logaddexp(0, 2 * truth["off_noise"].sum())
    off = rng.lognormal(data["off_log_offset"] + log_off - squares / 2, np.sqrt(squares))
    off *= rng.normal(size=n_off) > nobody
    mixed_off, mixed_settled = (np.asarray(data[name], int) - 1 for name in ("mixed_off", "mixed_settled"))

    thin_probit = vacancy + latent_sd[0] * data["x_thin"] @ truth["thin"]
    thin, empty, slip = rng.normal(size=n) < thin_probit, rng.normal(size=n) < vacancy, rng.random(n) < SLIP_ODDS
    mean, sd = data["largest_thin_factor"] * special.expit(truth["thin_factor"][0]), np.exp(truth["thin_factor"][1])
    ordinary = settled + np.bincount(mixed_settled, off[mixed_off], n)
    rate = np.where(thin, settled * rng.lognormal(np.log(mean) - sd**2 / 2, sd, n), ordinary)
    rate = np.where(slip, settled * rng.lognormal(np.log(10), 0.2, n), rate) * ~empty
    count, off_count = rng.poisson(rate), rng.poisson(off)
    off_count[mixed_off] = count[mixed_settled]
    return count.astype(float), off_count.astype(float), slip & ~empty


def with_counts(spec, count, off_count):
    """The same columns and priors with other counts, which Stan needs in another order."""
    order, off_order = np.argsort(-count, kind="stable"), np.argsort(-off_count, kind="stable")
    aux_order = np.concatenate([order, len(count) + off_order, len(count) + len(off_count) + off_order])
    counts = Counts(count, spec.counts.log_offset)
    data = spec.data | counts.stan_data() | Counts(off_count, 0).stan_data("off_")
    data["slip_prior_odds"] = np.full(data["n_large"], special.logit(SLIP_ODDS))
    unordered = replace(spec, counts=counts, data=data)

    def in_order(data):
        orders = dict.fromkeys(BY_CLUSTER.split(), order) | dict.fromkeys(BY_OFF.split(), off_order)
        orders["aux_integrated_loading"] = aux_order
        data = data | {name: data[name][rows] for name, rows in orders.items() if name in data}
        for name, rows in (("mixed_off", off_order), ("mixed_settled", order)):
            data[name] = np.argsort(rows)[np.asarray(data[name], int) - 1] + 1
        return data

    class Reordered(Default):
        def for_sampler(self):
            data, guess = unordered.for_sampler()
            for prefix, rows in (("", order), ("aux_", aux_order)):
                x = matrix(data, prefix)[rows]
                parts = {"entry": x.data, "entry_column": x.indices + 1, "row_start": x.indptr + 1}
                data |= {prefix + name: values for name, values in parts.items()}
            return in_order(data), guess

        def for_approximation(self):
            problem = unordered.for_approximation()
            by_row = ["x", "offset", "weight", "places", "response", "precision"]
            latents = [
                replace(latent, **{name: getattr(latent, name)[rows] for name in by_row})
                for latent, rows in zip(problem.latents, [order, order, off_order, off_order], strict=False)
            ]
            return replace(problem, data=in_order(problem.data), latents=latents)

    return Reordered(**{field.name: getattr(unordered, field.name) for field in fields(Default)}), order


def calibration_trials(method, has_off_map):
    """The (repeats, elements) ranks of each variable; and each large count's probability of a slip, and the truth."""
    rng, spec = np.random.default_rng(1), make_model(has_off_map)
    data, ranks, slips = spec.for_sampler()[0], [], []
    assert data["n_node"] and data["n_weak"] and data["n_off"] == has_off_map * (MIXED + BARE)
    for _ in range(REPEATS):
        truth = spec.prior((), rng)
        count, off_count, is_slip = simulate_counts(data, truth, rng)
        own, order = with_counts(spec, count, off_count)
        try:
            sampled = own.sample(200, 2, rng) if method == "sample" else own.approximate(200, 1, rng, is_fold=True)
        except UntrustedError:  # the product then samples
            continue
        ranks.append({name: (sampled.thinned(name) < true).mean(axis=0) for name, true in truth.items() if true.size})
        chance = special.expit(sampled.chains["slip_odds"]).mean(axis=(0, 1))
        slips.append([chance, is_slip[order][: len(chance)]])
    assert len(ranks) >= 0.8 * REPEATS
    return {name: np.array([rank[name] for rank in ranks]) for name in ranks[0]}, *np.hstack(slips)


@pytest.mark.slow
@pytest.mark.parametrize("has_off_map", [False, True])
@pytest.mark.parametrize("method", ["sample", "approximate"])
def test_ranks_of_the_truth_are_uniform(method, has_off_map):
    """The sampler must be exact. In so small a survey the approximation is not, and is held to its stated weaknesses:
    it lightens the upper tail of each scale, and it judges slips at the mode of the noise, which makes it too sure.
    """
    ranks, chance, is_slip = calibration_trials(method, has_off_map)
    is_exact = method == "sample"
    for name, table in ranks.items():
        worst = min(stats.kstest(column, "uniform").pvalue for column in table.T)
        assert worst * table.shape[1] > 0.002, name
        least = 0.88 if is_exact or not name.endswith("scale") else 0.8
        assert least < np.mean(np.abs(table - 0.5) < 0.475) <= 0.995, name
    for band in (chance < 0.1, (chance >= 0.1) & (chance < 0.5), chance >= 0.5):
        allowed = 3.5 * np.sqrt(chance[band] @ (1 - chance[band])) + (0 if is_exact else 0.1 * chance[band].sum())
        assert abs(is_slip[band].sum() - chance[band].sum()) < allowed
