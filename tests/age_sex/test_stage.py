"""The config examples of the manual, run on a survey with known shares."""

import numpy as np
import pandas as pd
import pytest

from peoplegrid.age_sex.bands import Shares, select
from peoplegrid.age_sex.stage import fit_age_sex
from peoplegrid.config.load import load_config
from peoplegrid.core.layout import Layout
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.prepare.stage import prepare
from tests.test_manual import example

OWN_COLUMNS = example("docs/guide/demography.md", "age_sex:").split("\n", 1)[1]  # without its regions
PERSONS, TABLE = (example("docs/reference/inputs.md", f"kind: {kind}") for kind in ("persons", "shares"))
BASE = """
survey: {path: clusters.csv, weight: weight}
exposure: {column: area}
settlement: {column: type}
predict: {draws: 1000}
"""
STARTS = np.array([0, 1, 5, 15, 50, 65])
NAMES = [f"{sex}{start}" for sex in "fm" for start in STARTS]
YOUNG, OLD = (np.array(shares * 2) / 100 for shares in ([2, 8, 14, 21, 3, 2], [1, 4, 9, 24, 7, 5]))


def run(folder, example, scale=1):
    """North is young, South old. In Mixed, half of the clusters are young, but they stand for 90% of the people."""
    rng = np.random.default_rng(0)
    state = np.repeat(["North", "South", "Mixed", "Unasked"], [30, 30, 120, 2])
    young = (state == "North") | ((state == "Mixed") & (np.arange(len(state)) % 2 == 0))
    counts = rng.multinomial(np.where(state == "Unasked", 0, 200), np.where(young[:, None], YOUNG, OLD))
    clusters = pd.DataFrame(counts, columns=NAMES).assign(state=state, district="one", type="rural", area=1)
    clusters = clusters.assign(id=range(len(state)), population=200, weight=scale * np.where(young, 9, 1))
    folder.mkdir(exist_ok=True)
    clusters.to_csv(folder / "clusters.csv", index=False)
    cluster, band = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), len(NAMES))
    persons = pd.DataFrame({"cluster": cluster, "age_years": STARTS[band % 6], "sex": 2 - band // 6})
    persons.to_csv(folder / "persons.csv", index=False)
    table = pd.DataFrame([YOUNG, OLD, OLD, OLD], pd.Index(pd.unique(state), name="state"), NAMES)
    table.to_csv(folder / "census_shares.csv")
    levels = "state, district" if "level: district" in example else "state"
    (folder / "config.yaml").write_text(f"{BASE}regions: {{levels: [{levels}]}}\n{example}")
    config, layout = load_config(folder / "config.yaml"), Layout(folder / "results")
    prepare(config, layout, 1)
    fit_age_sex(config, layout, 1)
    shares, regions = Shares.load(layout.root / "age_sex"), Prepared.load(layout.prepared).labels.regions
    np.testing.assert_allclose(shares.values.sum(axis=1), 1, rtol=1e-5)
    return shares, {
        path[0]: shares.values[shares.unit(0, code), select(shares.bands, "under5")].sum(axis=0)
        for code, path in enumerate(regions)
    }


@pytest.mark.parametrize("example", [OWN_COLUMNS, PERSONS], ids=["counts", "persons"])
@pytest.mark.slow
def test_weighted_shares_are_recovered_and_an_unasked_region_is_uncertain(tmp_path, example):
    shares, under5 = run(tmp_path, example)
    for state, truth in {"North": 0.2, "South": 0.1, "Mixed": 0.19}.items():
        assert under5[state].mean() == pytest.approx(truth, abs=0.012)
        assert 0.002 < under5[state].std() < 0.012
    assert 0.1 < under5["Unasked"].mean() < 0.2
    assert under5["Unasked"].std() > 3 * under5["North"].std()
    assert shares.groups[0] == "under5"
    pyramid = pd.read_csv(tmp_path / "results/age_sex/pyramid.csv")
    np.testing.assert_allclose(pyramid.groupby("region")["mean"].sum(), [1] * 5, rtol=1e-3)
    assert pd.read_csv(tmp_path / "results/age_sex/summary.csv")["rhat"].max() < 1.05


def test_multiplying_all_weights_changes_nothing(tmp_path):
    first, second = (run(tmp_path / str(scale), "age_sex: {}", scale)[0] for scale in (1, 1024))
    np.testing.assert_array_equal(first.values, second.values)


def test_a_table_gives_its_shares_with_their_error(tmp_path):
    shares, under5 = run(tmp_path, TABLE)
    assert [under5[state].mean() for state in ("North", "South")] == pytest.approx([0.2, 0.1], rel=1e-4)
    mean, relative = shares.values.mean(axis=2), shares.values.std(axis=2) / shares.values.mean(axis=2)
    assert np.sqrt((mean * relative**2).sum(axis=1).mean()) == pytest.approx(0.05, rel=0.1)
