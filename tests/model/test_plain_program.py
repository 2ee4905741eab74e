"""stan/plain.stan as the reference of the fast program, and as the start of a modeller's own."""

from dataclasses import replace

import numpy as np
import pytest

from peoplegrid.config.model import Normal
from peoplegrid.core.errors import InputError
from peoplegrid.core.shipped import STAN
from peoplegrid.model import linear, own_program
from peoplegrid.model.own_program import STRAIGHT_LINES, check_declarations, specify_own
from peoplegrid.model.presets.default import Default, specify_default
from peoplegrid.model.stan.toolchain import source
from peoplegrid.model.training import Training
from peoplegrid.predict.predictor import Predictor
from tests.support import block_of, configured, make_country, make_survey, smooth_noise, totals

PLAIN = {"program": str(STAN / "plain.stan")}
WITHOUT_EXTRAS = replace(
    STRAIGHT_LINES,
    type_in_region=0,
    region_slope=0,
    slope_field=0,
    noise_slopes=(0, 0),
    noise_sd=(0.8, 1e-3, 1e-3),
    thin_mean=(-8, 0, 0),
    thin_sd=(1e-3, 1e-3, 1e-3),
    slips=(1e-30, 1e-30),
)
DRAWS = 8000  # so that chance alone moves a mean by about 0.03 sd


def surveyed_country():
    """Each cluster lies in one type and one region, as the plain program takes it to."""
    rng, country = np.random.default_rng(0), make_country(60, 80, settled=0.5)
    block = block_of(country.cells, 2)
    cells = replace(country.cells, type=(np.random.default_rng(1).random(block.max() + 1) < 0.3)[block].astype("i4"))
    field = 0.2 * smooth_noise(rng, country.grid.shape, 8)[cells.row, cells.col]
    log_density = 2.5 + 0.5 * cells.type + 0.2 * cells.region + 0.3 * cells.covariates[:, 0] + field
    people = rng.poisson(cells.exposure * rng.lognormal(log_density, 0.4))
    survey = make_survey(cells, block, np.sort(rng.choice(block.max(), 200, replace=False)), people)
    return replace(country, cells=cells, survey=survey)


def summaries(spec, country):
    rng = np.random.default_rng(2)
    sampled = spec.sample(DRAWS, 2, rng)
    posterior, cells = spec.posterior(sampled.all_thinned(), rng), country.cells
    found = {name: values.ravel() for name, values in spec.parameters(sampled.chains, rng).items()}
    found |= {name: np.log(values) for name, values in found.items() if name.startswith("sd") or name == "cell_cv"}
    (regions,) = spec.intercepts(sampled.chains, rng)
    found |= dict(zip(regions.members, regions.draws.reshape(-1, 2).T, strict=True))
    predictor = Predictor.of_map(posterior, spec.training.adjust, country, 1)
    zones = totals(predictor, cells, cells.row // 20 * 4 + cells.col // 20)
    found |= {f"zone {number}": draws for number, draws in enumerate(zones)} | {"total": zones.sum(axis=0)}
    return found, spec.log_likelihood(sampled.chains)[1].mean(axis=(0, 1))


@pytest.mark.slow
def test_without_its_extras_the_fast_program_agrees_with_the_plain_one(monkeypatch):
    monkeypatch.setattr(linear, "NEGLIGIBLE", -1)  # so that every node is fitted, as in the plain program
    monkeypatch.setattr(Default, "samples", DRAWS // 4)
    monkeypatch.setattr(own_program, "SAMPLES", DRAWS // 4)
    country, fixed = surveyed_country(), dict.fromkeys(["light", "log_exposure"], Normal(mean=0, sd=0.3))

    def training(model):
        config = configured(model=model)
        return replace(Training.of(config, config.model, country, country.survey), priors_by_layer=fixed)

    fast, fast_log_lik = summaries(specify_default(training({"sigma_by": "none"}), WITHOUT_EXTRAS), country)
    plain, plain_log_lik = summaries(specify_own(training(PLAIN)), country)
    assert len(plain) > 20
    shift = {name: abs(fast[name].mean() - draws.mean()) / draws.std() for name, draws in plain.items()}
    widening = {name: abs(fast[name].std() / draws.std() - 1) for name, draws in plain.items()}
    assert max(shift.values()) < 0.15, shift
    assert max(widening.values()) < 0.1, widening
    np.testing.assert_allclose(fast_log_lik, plain_log_lik, atol=0.25)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("cell_cv", "cell_noise", "lacks `cell_cv`.*`real cell_cv`"),
        ("region_effect", "district", r"lacks `region_effect`.*`vector\[n_regions\] region_effect`"),
        ("real log_density;", "real log_density, rainfall;", "the data `rainfall`, which peoplegrid does not give"),
        ("real log_density;", "real log_density", "(?s)Stan cannot read.*mine.stan.*line"),
    ],
)
def test_a_fault_in_an_edited_program_is_named(tmp_path, old, new, said):
    path = tmp_path / "mine.stan"
    path.write_text(source("plain").replace(old, new))
    with pytest.raises(InputError, match=said):
        check_declarations(path)


def test_a_variable_of_another_shape_is_named(tmp_path):
    path, code = tmp_path / "mine.stan", source("plain").replace("cell_cv", "own_cv")
    path.write_text(code.replace("generated quantities {", "generated quantities {\n  vector[2] cell_cv;"))
    with pytest.raises(InputError, match="wrong shape or type for `cell_cv`"):
        check_declarations(path)
