import numpy as np
import pandas as pd
import pytest

from peoplegrid.report.sites import FEWEST, binned, errors


def survey(rng, n):
    """Predictions that are 10% too high, with honest intervals."""
    truth = rng.lognormal(5, 0.6, n)
    table = {"observed": truth * rng.normal(1, 0.2, n), "mean": 1.1 * truth}
    return pd.DataFrame(table | {"q025": truth * (1 - 0.392), "q975": truth * (1 + 0.392)}), rng.uniform(0.2, 3, n)


def test_standard_errors_match_the_spread_over_repeated_surveys():
    rng = np.random.default_rng(0)
    found = pd.DataFrame([vars(errors(*survey(rng, 300))) for _ in range(400)])
    assert found[["bias", "coverage"]].mean().tolist() == pytest.approx([0.1, 0.95], abs=0.004)
    assert found.bias_se.mean() == pytest.approx(found.bias.std(), rel=0.12)
    assert found.coverage_se.mean() == pytest.approx(found.coverage.std(), rel=0.12)


@pytest.mark.parametrize("n", [10, 19, 45, 5000])
def test_no_bin_averages_too_few_clusters(n):
    counted = pd.DataFrame({"mean": np.arange(n), "observed": np.eye(1, n, n - 1)[0]})
    assert 1 / binned(counted, np.ones(n)).observed.iloc[-1] >= FEWEST - 1e-9
