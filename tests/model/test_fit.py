from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from peoplegrid.config import Config
from peoplegrid.core.errors import FitError, InputError
from peoplegrid.core.layout import Layout
from peoplegrid.model.fit import fit, specify
from peoplegrid.prepare.prepared import Labels, Survey
from peoplegrid.prepare.stage import prepare
from tests.input_files import NORTH, UTM, WEST, prepared, write_raster
from tests.support import block_of, configured, fitted, make_country, make_survey, totals

COUNTRY = make_country(160, 170, settled=0.4)
CELLS, BLOCK = COUNTRY.cells, block_of(COUNTRY.cells, 2)
LIGHT = CELLS.covariates[:, 0]


def simulate(log_density, n=200, seed=0, sigma=0.4, block=BLOCK, among=None, **columns):
    """People in every cell, and a simple random sample of blocks."""
    rng = np.random.default_rng(seed)
    people = rng.poisson(CELLS.exposure * np.exp(log_density + rng.normal(-(sigma**2) / 2, sigma, len(LIGHT))))
    chosen = np.sort(rng.choice(np.unique(block if among is None else block[among]), n, replace=False))
    return people, make_survey(CELLS, block, chosen, people, **columns)


def holds(draws, truth):
    return np.quantile(draws, 0.002) <= truth <= np.quantile(draws, 0.998)


def test_the_textbook_preset_reproduces_the_published_posterior(shared_data, tmp_path):
    config = Config(
        survey={"path": str(shared_data / "nigeria" / "clusters.csv"), "count": "N"},
        exposure={"column": "A"},
        covariates={f"x{j}": {"column": f"x{j}", "by_settlement": j == 4} for j in range(1, 7)},
        settlement={"column": "type"},
        regions={"levels": ["region"]},
        model={"preset": "textbook"},
    )
    layout = Layout(tmp_path)
    prepare(config, layout, 1)
    fit(config, layout, 2)
    published = pd.read_csv(shared_data / "nigeria" / "textbook_posterior.csv", index_col=0)
    ours = pd.read_csv(layout.model / "summary.csv", index_col=0).loc[published.index]
    assert ((ours["mean"] - published["mean"]).abs() < 0.2 * published.sd).all()
    np.testing.assert_allclose(ours.sd, published.sd, rtol=0.15)
    with xr.open_dataset(layout.model / "draws.nc", group="posterior") as draws:
        assert float(draws["slope"].sel(slope_of="x1").mean()) == pytest.approx(ours["mean"]["slope[x1]"])


def test_the_textbook_preset_recovers_its_parameters_from_small_counts():
    _, survey = simulate(-1 + 0.5 * CELLS.type + 0.3 * LIGHT, n=500, sigma=0.6, block=np.arange(len(LIGHT)))
    assert (survey.clusters["count"] == 0).mean() > 0.2
    result, _ = fitted(COUNTRY, survey, model={"preset": "textbook", "sigma_by": "type"})
    named = result.spec.parameters(result.sampled.chains, np.random.default_rng(0))
    assert holds(named["slope[light]"], 0.3 * survey.pieces.covariates.std())
    assert holds(named["sigma[type=urban]"], 0.6)
    assert named["sigma[type=urban]"].std() < 0.08 and named["slope[light]"].std() < 0.06


def test_the_default_preset_recovers_a_curved_effect_and_the_total():
    people, survey = simulate(3 + 0.5 * np.abs(LIGHT), n=250)
    result, predictor = fitted(COUNTRY, survey)
    regressors, x = result.posterior.regressors, np.array([-1.5, 0, 1.5, 50, 500])
    effect = regressors.effect_of(
        0, result.posterior.draws.effect, np.interp(x, regressors.value[0], regressors.score[0])
    )[0]
    np.testing.assert_allclose((effect[[0, 2]] - effect[1]).mean(axis=1), 0.75, atol=0.2)
    np.testing.assert_array_equal(effect[3], effect[4])  # bounded outside the surveyed range
    assert regressors.outside(replace(CELLS, covariates=CELLS.covariates + 50), 1).all()
    assert regressors.outside(survey.pieces, 1).mean() < 0.01  # the range is rounded
    total = totals(predictor, CELLS)[0]
    assert holds(total, people.sum()) and total.std() < 0.05 * people.sum()


def test_clusters_of_a_thousand_cells_are_summed_and_not_averaged():
    # Light varies within each cluster, so exponentiating its mean would miss a quarter of the people.
    people, survey = simulate(2 + 0.8 * LIGHT, n=20, block=block_of(CELLS, 32))
    _, predictor = fitted(COUNTRY, survey, model={"calibrate": False})
    assert totals(predictor, CELLS).mean() == pytest.approx(people.sum(), rel=0.1)
    bright, dark = totals(predictor, CELLS, LIGHT < 0)
    assert holds(bright / dark, people[LIGHT >= 0].sum() / people[LIGHT < 0].sum())


@pytest.mark.parametrize("preset", ["default", "textbook"])
def test_an_unsurveyed_region_is_drawn_from_its_parent(preset):
    region = (CELLS.col // 20).astype("i4")
    labels = Labels(["rural", "urban"], ["state"], [[f"s{j}"] for j in range(8)], ["light"])
    level = np.array([0.5, -0.4, 0.3, -0.5, 0.1, 0.4, -0.3, 0])
    _, survey = simulate(3 + level[region], n=140, among=region < 7)
    pieces = replace(survey.pieces, region=(survey.pieces.col // 20).astype("i4"))
    survey = Survey(survey.clusters.assign(region=survey.clusters.x.astype(int) // 2000), pieces)
    country = replace(COUNTRY, labels=labels, cells=replace(CELLS, region=region))
    _, predictor = fitted(country, survey, model={"preset": preset, "spatial": False})
    spread = np.log(totals(predictor, country.cells, region)).std(axis=1)
    assert spread[7] > 0.2 and spread[7] > 2 * np.median(spread[:7])


def test_an_unsurveyed_type_is_vague_but_not_absurd_under_the_textbook_priors():
    people, survey = simulate(np.full(len(LIGHT), 3.0), n=100, block=np.arange(len(LIGHT)), among=CELLS.type == 0)
    urban = totals(fitted(COUNTRY, survey, model={"preset": "textbook"})[1], CELLS, CELLS.type)[1]
    truth = people[CELLS.type == 1].sum()
    assert holds(urban, truth) and truth / 2 < urban.mean() < 12 * truth and np.log(urban).std() > 1


def test_empty_clusters_stay_where_they_are_and_unmapped_people_are_counted():
    rng = np.random.default_rng(1)
    vacant = (rng.random(BLOCK.max() + 1) < 0.5)[BLOCK] & (CELLS.region == 0) & (CELLS.type == 0)
    people, survey = simulate(np.where(vacant, -50, 3), n=300)
    unmapped = survey.clusters[:10].assign(exposure=0.0, count=survey.clusters["count"].sum() // 100)
    _, predictor = fitted(COUNTRY, Survey(pd.concat([survey.clusters, unmapped], ignore_index=True), survey.pieces))
    part = CELLS.type * 2 + CELLS.region
    estimate = totals(predictor, CELLS, part)
    np.testing.assert_allclose(estimate.mean(axis=1), 1.1 * np.bincount(part, people), rtol=0.25)
    assert estimate.sum(axis=0).mean() == pytest.approx(1.1 * people.sum(), rel=0.06)
    counts, observed = rng.poisson(predictor.clusters(survey)), survey.clusters["count"].to_numpy()
    assert (np.quantile(counts[observed == 0], 0.025, axis=1) == 0).mean() > 0.85


def test_weights_undo_selection_by_size_and_their_unit_changes_nothing():
    people, _ = simulate(3 + np.random.default_rng(2).normal(0, 0.7, BLOCK.max() + 1)[BLOCK])
    size = np.bincount(BLOCK, people)
    chance = np.minimum(1, 250 * size / size.sum())
    chosen = np.flatnonzero(np.random.default_rng(3).random(len(size)) < chance)
    survey = make_survey(CELLS, BLOCK, chosen, people, weight=1 / chance[chosen])
    total = totals(fitted(COUNTRY, survey, model={"spatial": False})[1], CELLS)[0]
    assert holds(total, people.sum()) and total.mean() == pytest.approx(people.sum(), rel=0.12)
    assert survey.clusters["count"].sum() / survey.clusters.exposure.sum() * CELLS.exposure.sum() > 1.3 * people.sum()

    config, scaled = configured(), Survey(survey.clusters.assign(weight=survey.clusters.weight * 7.3), survey.pieces)
    one, other = (specify(config, config.model, replace(COUNTRY, survey=s), s).data for s in (survey, scaled))
    np.testing.assert_equal(one, other)


@pytest.mark.slow
def test_dozens_of_correlated_useless_covariates_cost_little():
    rng = np.random.default_rng(4)
    useless = rng.normal(size=(len(LIGHT), 1)) + 0.5 * rng.normal(size=(len(LIGHT), 39))
    cells = replace(CELLS, covariates=np.column_stack([LIGHT, useless]).astype("f4"))
    country = replace(COUNTRY, cells=cells, labels=replace(COUNTRY.labels, covariates=[f"x{j}" for j in range(40)]))
    people, _ = simulate(3 + 0.4 * LIGHT)
    survey = make_survey(cells, BLOCK, np.sort(rng.choice(BLOCK.max(), 120, replace=False)), people)
    estimate = totals(fitted(country, survey)[1], cells, BLOCK).mean(axis=1)
    assert np.std(np.log(estimate / np.bincount(BLOCK, CELLS.exposure * np.exp(3 + 0.4 * LIGHT)))) < 0.17


def test_thirty_clusters_without_coordinates_or_covariates_make_a_map():
    errors = []
    for seed in range(6):
        people, survey = simulate(np.full(len(LIGHT), 3.0), n=30, seed=seed, block=block_of(CELLS, 4))
        whole = survey.pieces.take(np.searchsorted(survey.pieces.cluster, np.arange(30)))
        nowhere = np.full(30, -1, "i4")
        whole = replace(whole, row=nowhere, col=nowhere, exposure=survey.clusters.exposure.to_numpy("f4"))
        result, predictor = fitted(COUNTRY, Survey(survey.clusters, whole), model={"covariates": []})
        assert result.posterior.draws.field_sd.size == 0
        total = np.log(totals(predictor, CELLS)[0] / people.sum())
        errors.append(total.mean() / total.std())
        # Such clusters say nothing of the slope on a cell's exposure, whose prior has long tails. So a single draw may
        # lie far out, and the test is of what is reported: the mean and the interval.
        assert abs(np.exp(total).mean() - 1) < 0.15 and np.ptp(np.quantile(total, [0.025, 0.975])) < 0.6
    assert np.sqrt(np.mean(np.square(errors))) < 1.7, errors  # the 99th percentile for six standard normals


@pytest.mark.parametrize("columns", [["x", "y"], []], ids=["points", "no place"])
def test_a_whole_clusters_exposure_is_not_taken_for_a_cells(tmp_path, columns):
    # Large clusters are thinner, as enumeration areas are. Every cell is smaller than a cluster, but is no denser.
    rng = np.random.default_rng(5)
    exposure = rng.lognormal(0, 0.3, (15, 15)) * rng.lognormal(0, 0.7, (15, 15))
    people = rng.poisson(80 * exposure**0.5)
    row, col = np.divmod(rng.choice(225, 80, replace=False), 15)
    table = {"x": WEST + 400 * col + 150, "y": NORTH - 400 * row - 150, "n": people[row, col]}
    pd.DataFrame(table)[[*columns, "n"]].assign(a=16 * exposure[row, col]).to_csv(tmp_path / "s.csv", index=False)
    path = write_raster(tmp_path / "e.tif", np.kron(exposure, np.ones((4, 4))) * rng.uniform(0.99, 1.01, (60, 60)))
    survey = {"path": str(tmp_path / "s.csv"), "count": "n"} | ({"crs": f"EPSG:{UTM}"} if columns else {})
    country = prepared(Config(survey=survey, exposure={"path": path, "column": "a"}), tmp_path)
    result, predictor = fitted(country, country.survey)
    total = totals(predictor, country.cells)[0]
    assert holds(total, people.sum()) and total.mean() == pytest.approx(people.sum(), rel=0.12)
    assert bool(result.posterior.draws.field_sd.size) == bool(columns)


def test_a_cluster_without_a_place_does_not_cost_the_others_their_field():
    _, survey = simulate(np.full(len(LIGHT), 3.0), n=100, block=np.arange(len(LIGHT)))
    row, col = (np.where(survey.pieces.cluster == 0, -1, axis) for axis in (survey.pieces.row, survey.pieces.col))
    config, survey = configured(), Survey(survey.clusters, replace(survey.pieces, row=row, col=col))
    spec = specify(config, config.model, replace(COUNTRY, survey=survey), survey)
    assert spec.training.spacings == [4, 16, 64]
    # It has fields of its own, which are integrated out: it neither informs a node of the map nor takes one's value.
    own = spec.training.survey.clusters.id == survey.clusters.id[0]
    is_node = np.array([term.table == "node" for term in spec.linear.varying_terms])
    assert abs(spec.linear.x_varying[np.flatnonzero(own)][:, is_node[spec.linear.term_of]]).sum() == 0
    level_field = [term.name.startswith("field") for term in spec.linear.varying_terms]
    np.testing.assert_allclose(spec.data["integrated_loading"][own][:, level_field], 0.3, atol=0.05)

    _, predictor = fitted(COUNTRY, survey)
    recipe, before = predictor.recipe, predictor.clusters(survey, noisy=False).mean(axis=1)
    predictor.recipe = replace(recipe, node_value=recipe.node_value + 1)
    change = predictor.clusters(survey, noisy=False).mean(axis=1) / before
    assert change[0] == 1 and (np.abs(np.log(change[1:])) > 0.1).mean() > 0.8


def test_a_fit_that_does_not_converge_stops_with_advice():
    _, survey = simulate(np.full(len(LIGHT), 3.0), n=60)
    sampler = {"chains": 2, "warmup": 20, "samples": 10, "retries": 1}
    with pytest.raises(FitError, match=r"did not converge in 2 attempt"):
        fitted(COUNTRY, survey, draws=20, model={"sampler": sampler})


def test_too_few_clusters_are_refused():
    with pytest.raises(InputError, match="Only 4 clusters"):
        fitted(COUNTRY, simulate(np.full(len(LIGHT), 3.0), n=4)[1])
