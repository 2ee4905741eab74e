import json

import numpy as np
import pytest
import xarray as xr
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from peoplegrid.config.model import Sampler
from peoplegrid.core.errors import FitError
from peoplegrid.model.stan.sampling import Sampled, diagnose, failures, sample, summary_table, write_draws
from peoplegrid.model.stan.toolchain import compiled

PROGRAM = """
data { int<lower=0> N; real gap; }
parameters { matrix[2, 3] x; vector[N] none; real side; }
model {
  to_vector(x) ~ normal(linspaced_vector(6, 1, 6), 0.1);
  none ~ std_normal();
  target += log_sum_exp(normal_lpdf(side | -gap, 0.1), normal_lpdf(side | gap, 0.1));
}
"""
CLEAN = {"divergences": 0, "iterations": 1000}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("stan") / "two_modes.stan"
    path.write_text(PROGRAM)

    def run(gap=0, n=0, **changes):
        settings = {"sampler": Sampler(), "warmup": 150, "samples": 100, "seed": 1, "threads": 1, "draws": 1000}
        return sample(compiled(path, checked=True), {"N": n, "gap": gap}, **settings | changes)

    return run


def test_draws_keep_their_shape_and_do_not_depend_on_threads(run):
    one, two = run(), run(threads=2)
    assert one.chains["x"].shape == (4, 250, 2, 3)
    assert one.thinned("none").shape == (1000, 0)
    np.testing.assert_allclose(one.thinned("x").mean(axis=0), [[1, 3, 5], [2, 4, 6]], atol=0.02)
    np.testing.assert_array_equal(one.chains["x"], two.chains["x"])
    assert json.loads(json.dumps(one.diagnostics))["attempts"] == 1


def test_short_chains_are_retried(run):
    sampled = run(draws=10, sampler=Sampler(samples=10, retries=4))
    assert sampled.diagnostics["attempts"] > 1
    assert sampled.chains["side"].shape == (4, 5 * 2 ** sampled.diagnostics["attempts"])


def test_chains_in_different_modes_stop_the_run(run):
    apart = {"gap": 5, "inits": [{"side": side} for side in (-5, -5, 5, 5)], "sampler": Sampler(retries=1)}
    with pytest.raises(FitError, match=r"2 attempt.*R-hat of side.*sampler\.warmup"):
        run(**apart)
    assert run(**apart, checked=["x", "none"]).diagnostics["attempts"] == 1


def test_an_error_of_stans_is_passed_on(run):
    with pytest.raises(FitError, match="N is -1"):
        run(n=-1)


def test_thinning_is_even_over_chains_and_repeats_nothing():
    thinned = Sampled({"a": np.arange(400).reshape(4, 100)}, {}, {}, 150).thinned("a")
    assert len(set(thinned)) == 150
    assert list(np.bincount(thinned // 100)) == [38, 38, 37, 37]
    assert (thinned % 100).max() > 95


@pytest.mark.parametrize("fault", ["none", "shifted", "narrow", "slow", "stuck"])
def test_one_bad_parameter_among_thousands_is_found(fault):
    draws = np.random.default_rng(0).normal(size=(4, 250, 2000))
    one = draws[:, :, 1234]
    one[0] = {"shifted": one[0] + 1, "narrow": one[0] / 10, "stuck": 0}.get(fault, one[0])
    if fault == "slow":
        one[:] = lfilter([1], [1, -0.93], one)
    diagnostics = diagnose({"constant": np.ones((4, 250)), "x": draws})
    assert bool(failures(diagnostics | CLEAN)) == (fault != "none")
    assert diagnostics["max_rhat"] >= array_stats.rhat(one)


def test_divergences_and_draws_that_are_not_numbers_fail():
    good = diagnose({"x": np.random.default_rng(0).normal(size=(4, 250))})
    assert failures(good | CLEAN | {"divergences": 6}) == ["6 of 1000 iterations diverged"]
    with pytest.raises(FitError, match="x are not finite"):
        diagnose({"x": np.full((4, 250), np.nan)})


def test_summaries_and_saved_draws(tmp_path):
    draws = np.random.default_rng(0).normal(3, 2, (4, 2000, 2))
    row = summary_table({"a": draws[..., 0]}).iloc[0]
    assert list(row.index) == ["parameter", "mean", "sd", "q025", "q975", "ess_bulk", "rhat"]
    assert list(row)[1:] == pytest.approx([3, 2, -0.92, 6.92, 8000, 1], rel=0.2)
    variables, stats = {"beta": draws, "none": draws[..., :0]}, {"diverging": draws[..., 0] > 9}
    groups = {"posterior": variables, "sample_stats": stats}
    write_draws(tmp_path / "draws.nc", groups, {"covariate": ["a", "b"]}, {"beta": ["covariate"]})
    with xr.open_datatree(tmp_path / "draws.nc") as tree:
        assert tree["posterior/beta"].dims == ("chain", "draw", "covariate")
        np.testing.assert_array_equal(tree["posterior/beta"].sel(covariate="b"), draws[..., 1])
        assert tree["sample_stats/diverging"].dtype == bool
