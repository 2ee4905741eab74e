from dataclasses import replace

import numpy as np
import pytest

from peoplegrid.errors import FitError
from peoplegrid.model.fit import fit_design, make_design
from tests.support import block_of, configured, make_country, make_survey

COUNTRY = make_country(120, 120, settled=0.4)


def design_of(preset):
    """Thin and empty clusters are far commoner than the priors expect."""
    rng, cells, block = np.random.default_rng(0), COUNTRY.cells, block_of(COUNTRY.cells, 2)
    state = rng.choice([1, 0.1, 0], block.max() + 1, p=[0.6, 0.25, 0.15])[block]
    people = rng.poisson(cells.exposure * rng.lognormal(3 + 0.3 * cells.covariates[:, 0], 0.2) * state)
    survey = make_survey(cells, block, np.sort(rng.choice(block.max(), 400, replace=False)), people)
    config = configured(model={"preset": preset, "spatial": False, "sampler": {"retries": 0}})
    return make_design(config, config.model, replace(COUNTRY, survey=survey), survey)


@pytest.mark.parametrize("preset", ["default", "textbook"])
def test_the_sampler_sees_the_residuals_parameters_as_standard_normals(preset):
    design = design_of(preset)
    guess, chains = design.guess(), fit_design(design, 1, 200, 2).sampled.chains
    raw, values = (chains[name][..., len(guess.scale) :] for name in ("raw_hyper", "hyper"))
    assert (np.abs(values.mean(axis=(0, 1)) - guess.residual) / values.std(axis=(0, 1))).max() > 5
    assert np.abs(raw.mean(axis=(0, 1))).max() < 2
    assert raw.std(axis=(0, 1)).min() > 0.5 and raw.std(axis=(0, 1)).max() < 2


def test_data_without_a_mode_give_the_samplers_own_error():
    design = design_of("textbook")
    design.data["baseline"] = design.data["baseline"] + np.inf
    with pytest.raises(FitError, match="Stan stopped without draws"):
        fit_design(design, 1, 200, 2)
