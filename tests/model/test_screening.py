from dataclasses import replace

import numpy as np
import pytest

from peoplegrid.model.fit import specify
from peoplegrid.model.presets.gains import NO_LAYER, Ridge
from peoplegrid.model.screening import covariate_table, screening_table
from tests.support import LABELS, block_of, configured, make_country, make_survey

COUNTRY = make_country()
NAMES = ["light", "noise", "copy", "count"]


def surveyed(seed):
    """Density follows light and exposure. `copy` is a skewed function of light, and `count` is constant."""
    rng, cells = np.random.default_rng(seed), COUNTRY.cells
    light = cells.covariates[:, 0]
    layers = np.column_stack([light, rng.standard_normal(len(light)), np.exp(2 * light), 0 * light]).astype("f4")
    cells, block = replace(cells, covariates=layers), block_of(cells, 3)
    people = rng.poisson(4 * cells.exposure**1.5 * np.exp(0.4 * light + rng.normal(0, 0.3, len(light))))
    survey = make_survey(cells, block, np.sort(rng.choice(block.max(), 250, replace=False)), people)
    return replace(COUNTRY, labels=replace(LABELS, covariates=NAMES), cells=cells, survey=survey)


def screened(country, **model):
    config = configured()
    spec = specify(config, config.model.model_copy(update=model), country, country.survey)
    return screening_table(spec).set_index("layer")


def test_gains_are_those_of_fitting_again_without_each_cluster():
    rng, layer = np.random.default_rng(0), np.array([NO_LAYER, 0, 0, 1, 2])
    x, precision, weight = rng.standard_normal((40, 5)), rng.uniform(0.5, 2, 40), rng.uniform(0.5, 2, 40)
    y, sd = x @ [1, 0.5, -0.5, 0, 1] + rng.standard_normal(40), np.array([10, 1, 0.3, 0.5, 2])

    def error(layers):
        own, errors = np.isin(layer, [NO_LAYER, *layers]), []
        for left_out in range(40):
            root = np.sqrt(precision) * (np.arange(40) != left_out)
            rows = np.vstack([x[:, own] * root[:, None], np.diag(1 / sd[own])])
            coefficients = np.linalg.lstsq(rows, np.append(y * root, 0 * sd[own]))[0]
            errors.append(abs(y[left_out] - x[left_out, own] @ coefficients))
        return weight @ errors

    ridge = Ridge(x, y, precision, sd, layer, weight)
    assert ridge.gain_alone(0).share == pytest.approx(1 - error([0]) / error([]))
    assert ridge.gain_beside_others([0, 1]).share == pytest.approx(1 - error([0, 1, 2]) / error([2]))


@pytest.mark.parametrize("seed", range(5))
def test_noise_ranks_low_and_never_interacts_and_a_copy_is_named(seed):
    table = screened(surveyed(seed))
    assert set(table.index[:3]) == {"light", "copy", "log_exposure"}
    assert abs(table.gain["noise"]) < 0.02 < 2 * table.gain_se["light"] < table.gain["light"] == table.gain["copy"]
    assert table.near_copies[table.near_copies != ""].to_dict() == {"light": "copy", "copy": "light"}
    assert set(table.index[table.interacts]) in ({"light", "log_exposure"}, {"copy", "log_exposure"})


@pytest.mark.parametrize("preset", ["default", "textbook"])
def test_a_covariate_that_the_model_leaves_out_is_ranked_too(preset):
    table = screened(surveyed(0), preset=preset, covariates=["noise"])
    assert table.gain["light"] > 0.1 and not table.in_model["light"] and table.in_model["noise"]


def test_the_table_of_clusters_averages_layers_by_exposure_and_keeps_the_counts():
    country = surveyed(0)
    table, pieces = covariate_table(country), country.survey.pieces
    own = pieces.cluster == 7
    assert table.light[7] == pytest.approx(np.average(pieces.covariates[own, 0], weights=pieces.exposure[own]), 1e-5)
    assert table["count"].equals(country.survey.clusters["count"]) and not table.layer_count.any()
    assert set(table.state) == {"east", "west"}
