from dataclasses import replace

import numpy as np
import pytest

from peoplegrid.core.errors import FitError
from peoplegrid.model.fit import fit_model, specify
from tests.support import block_of, configured, fitted, make_country, make_survey

COUNTRY = make_country(120, 120, settled=0.4)


def model_of(preset):
    """Thin and empty clusters are far commoner than the priors expect."""
    rng, cells, block = np.random.default_rng(0), COUNTRY.cells, block_of(COUNTRY.cells, 2)
    state = rng.choice([1, 0.1, 0], block.max() + 1, p=[0.6, 0.25, 0.15])[block]
    people = rng.poisson(cells.exposure * rng.lognormal(3 + 0.3 * cells.covariates[:, 0], 0.2) * state)
    survey = make_survey(cells, block, np.sort(rng.choice(block.max(), 400, replace=False)), people)
    config = configured(model={"preset": preset, "spatial": False, "sampler": {"retries": 0}})
    return specify(config, config.model, replace(COUNTRY, survey=survey), survey)


@pytest.mark.parametrize(("preset", "widest_median"), [("default", 1.2), ("textbook", 1.4)])
@pytest.mark.slow
def test_the_sampler_sees_the_hyperparameters_as_standard_normals(preset, widest_median):
    spec = model_of(preset)
    chains, guess = fit_model(spec, 1, 200, 2).sampled.chains, spec.for_sampler()[1].mean
    raw, values = chains["raw_hyper"], chains["hyper"]
    assert (np.abs(values.mean(axis=(0, 1)) - guess) / values.std(axis=(0, 1))).max() > 5
    assert np.abs(raw.mean(axis=(0, 1))).max() < 2
    least, median, most = np.quantile(raw.std(axis=(0, 1)), [0, 0.5, 1])
    assert least > 0.5 and median < widest_median and most < 4


@pytest.mark.slow
def test_noise_that_a_whole_cluster_shares_needs_no_second_attempt():
    """The finest field then takes the place of cell noise, far from where the priors put either."""
    rng, country = np.random.default_rng(0), make_country(500, 500, settled=0.3)
    cells, block = country.cells, block_of(country.cells, 3)
    people = rng.poisson(cells.exposure * rng.lognormal(2, 0.5, block.max() + 1)[block])
    survey = make_survey(cells, block, np.sort(rng.choice(np.unique(block), 600, replace=False)), people)
    result, _ = fitted(country, survey)
    assert result.sampled.diagnostics["attempts"] == 1
    assert result.sampled.diagnostics["mean_leapfrog_steps"] < 64


def test_data_without_a_mode_give_the_samplers_own_error():
    spec = model_of("textbook")
    spec = replace(spec, data=spec.data | {"observation_variance": np.full(spec.data["n"], np.nan)})
    with pytest.raises(FitError, match="Stan stopped without draws"):
        fit_model(spec, 1, 200, 2)
