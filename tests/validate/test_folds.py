from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from peoplegrid.core.errors import ConfigError, FitError
from peoplegrid.core.layout import MAIN, Layout
from peoplegrid.model.fit import fit
from peoplegrid.prepare.prepared import Survey
from peoplegrid.report.sites import Sites
from peoplegrid.validate.folds import fold_names, held_out, run_fold
from peoplegrid.validate.stage import write_tables
from tests.support import block_of, configured, make_country, make_survey

COUNTRY, RNG = make_country(), np.random.default_rng(0)
CELLS, BLOCK = COUNTRY.cells, block_of(COUNTRY.cells, 2)
PEOPLE = RNG.poisson(CELLS.exposure * RNG.lognormal(3 + 0.6 * CELLS.covariates[:, 0], 0.3))
SURVEY = make_survey(CELLS, BLOCK, np.sort(RNG.choice(BLOCK.max(), 100, replace=False)), PEOPLE)


def saved(folder, survey):
    layout = Layout(folder)
    replace(COUNTRY, survey=survey).save(layout.prepared)
    return layout


def test_a_fold_learns_nothing_from_its_own_counts(tmp_path):
    config = configured(validation={"folds": 2}, predict={"draws": 100})
    mask = held_out(config, replace(COUNTRY, survey=SURVEY))["fold-1"]
    changed = Survey(SURVEY.clusters.assign(count=np.where(mask, 9999, SURVEY.clusters["count"])), SURVEY.pieces)
    layouts = saved(tmp_path / "a", SURVEY), saved(tmp_path / "b", changed)
    for layout in layouts:
        run_fold(config, layout, MAIN, "fold-1", 2)
    np.testing.assert_array_equal(*(np.load(layout.folds / MAIN / "fold-1.npz")["expected"] for layout in layouts))


def test_variants_are_compared_on_folds_and_on_regions_left_out(tmp_path):
    model = {"preset": "textbook", "priors": {"group_sd": 0.5}}
    validation = {"folds": 2, "leave_out": "state", "variants": {"blind": {"covariates": []}}}
    config = configured(model=model, validation=validation, regions={"levels": ["state"]}, predict={"draws": 200})
    survey = Survey(SURVEY.clusters.replace({"id": {SURVEY.clusters.id[0]: "=1+1"}}), SURVEY.pieces)
    layout = saved(tmp_path, survey)
    assert fold_names(config, layout) == ["fold-1", "fold-2", "region-1", "region-2"]
    fit(config, layout, 2)
    for variant in (MAIN, "blind"):
        for fold in fold_names(config, layout):
            run_fold(config, layout, variant, fold, 2)
    write_tables(config, layout)
    table = {path.stem: pd.read_csv(path) for path in layout.validation.glob("*.csv")}

    predictions, comparison = table["predictions"], table["comparison"].set_index("variant")
    assert list(predictions) == "id observed mean sd q025 q05 q25 q50 q75 q95 q975".split()  # noqa: SIM905
    assert list(predictions.id) == ["'=1+1", *SURVEY.clusters.id[1:]]
    assert comparison.inaccuracy[MAIN] == pytest.approx((predictions["mean"] - predictions.observed).abs().mean())
    assert comparison.crps_difference["blind"] > 2 * comparison.crps_difference_se["blind"]
    assert comparison.stacking_weight[MAIN] > 0.8
    assert table["metrics"].groupby(["variant", "scheme", "by"]).clusters.sum().tolist() == [100] * 12
    assert table["neighbours"][["size", "groups"]].to_numpy().tolist() == [[4, 24], [16, 6]]
    found, chance = Sites.load(layout).errors, table["chance_by_region"].iloc[0]
    assert found["region"].bias_se == chance.bias_se > 2 * found["fold"].bias_se
    assert found["region"].coverage_se == chance.coverage_se > found["fold"].coverage_se
    checks = table["checks"].set_index(["stage", "statistic"])
    assert 0.01 < checks.share_above["posterior", "median"] < 0.99
    assert checks.q975["prior", "mean"] > 100 * checks.q975["posterior", "mean"]


def test_a_variant_that_cannot_be_fitted_is_named_with_its_keys(tmp_path, monkeypatch):
    def fails(*given, **named):
        raise FitError("Raise `model.sampler.warmup`.")

    monkeypatch.setattr("peoplegrid.validate.folds.fit_model", fails)
    config = configured(validation={"variants": {"old": {"preset": "textbook"}}})
    with pytest.raises(FitError, match=r"variant `old` to the survey without fold-2.*`validation\.variants\.old`"):
        run_fold(config, saved(tmp_path, SURVEY), "old", "fold-2", 1)


def test_the_users_folds_are_kept_and_a_single_one_is_refused():
    def folds(values):
        survey = Survey(SURVEY.clusters.assign(fold=values), SURVEY.pieces)
        return held_out(configured(), replace(COUNTRY, survey=survey))

    assert [mask.sum() for mask in folds(["../x"] * 30 + ["y"] * 70).values()] == [30, 70]
    with pytest.raises(ConfigError, match=r"survey\.fold"):
        folds("same")


def test_the_fewest_areas_that_make_a_map_can_be_validated(tmp_path):
    survey = make_survey(CELLS, CELLS.row // 24, np.arange(5), PEOPLE)
    config, layout = configured(predict={"draws": 101}), saved(tmp_path, survey)
    fit(config, layout, 2)
    for fold in fold_names(config, layout):
        run_fold(config, layout, MAIN, fold, 2)
    write_tables(config, layout)
    predictions = pd.read_csv(layout.validation / "predictions.csv")
    assert predictions.observed.sum() == PEOPLE.sum()
    assert predictions["mean"].sum() == pytest.approx(PEOPLE.sum(), rel=0.2)
