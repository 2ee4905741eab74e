import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import yaml

import peoplegrid
from peoplegrid.core.files import read_json
from peoplegrid.demo.recipe import Island, generate
from peoplegrid.public_copy.export import export
from peoplegrid.report.facts import read_output
from peoplegrid.report.sensitivity import moves, write_sensitivity
from tests.report.helpers import reported, unpacked

FIGURES = ["mean", "sd", "q025", "q975"]
BLIND = {"method": "approximate", "covariates": []}


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    """A config's folder and keys. The survey has households, with one slip among them."""
    path = generate(tmp_path_factory.mktemp("variants"), Island(size=120, clusters=60, covariates=1))
    clusters = gpd.read_file(path.parent / "inputs/clusters.gpkg")
    clusters["hh"] = np.random.default_rng(0).binomial(clusters.population, 0.2)
    clusters.loc[clusters.population.idxmax(), ["id", "hh"]] = "<b>slip", 1
    clusters.to_file(path.parent / "survey.gpkg")
    keys = {"survey": {"path": "survey.gpkg", "households": "hh"}, "age_sex": None, "predict": {"draws": 200}}
    return path.parent, yaml.safe_load(path.read_text()) | keys


@pytest.fixture(scope="module")
def compared(content):
    folder, keys = content
    validation = {"folds": 2, "variants": {"blind": BLIND, "same": {}}}
    return reported(folder / "main.yaml", keys | {"model": {"method": "approximate"}, "validation": validation})


def test_each_variant_has_the_figures_of_a_run_that_maps_it(content, compared):
    folder, keys = content
    _, blind = reported(folder / "blind.yaml", keys | {"model": BLIND, "validation": {"folds": 0}, "output": "blind"})
    table = read_output(compared[1].validation / "sensitivity.csv")
    for variant, layout in (("main", compared[1]), ("blind", blind)):
        own = table[table.variant == variant]
        districts = own[own.zones == "district"].set_index("id")
        mapped = read_output(layout.zones / "district.csv").set_index("id").loc[districts.index]
        np.testing.assert_allclose(districts[FIGURES], mapped[FIGURES], rtol=1e-3)
        total = peoplegrid.open(layout.root).total()
        np.testing.assert_allclose(own[own.zones.isna()][FIGURES], total[FIGURES], rtol=1e-3)
    main, moved, same = (table[table.variant == name].reset_index() for name in ("main", "blind", "same"))
    np.testing.assert_allclose(moved.change, moved["mean"] / main["mean"] - 1, atol=1e-5)
    np.testing.assert_allclose(moved.change_in_sd, (moved["mean"] - main["mean"]) / main.sd, atol=1e-4)
    assert moved.beyond_noise.any() and not same.beyond_noise.any()


def test_only_the_producers_report_has_moves_residuals_and_the_fit_of_households(compared, tmp_path):
    layout = compared[1]
    export(layout.root, public := tmp_path / "public")
    private_page, public_page = (unpacked(root / "report.html") for root in (layout.root, public))
    for text in (
        "How far the variants move",
        "Map: Residuals",
        "Residuals by region",
        "Household size",
        "&lt;b&gt;slip",
    ):
        assert text in private_page and text not in public_page
    assert read_json(layout.households / "diagnostics.json")["left_out"] == ["<b>slip"]
    assert [path.name for path in (public / "validation").iterdir()] == ["metrics.csv"]
    assert not (public / "households").exists()


def test_without_zones_the_regions_are_compared(compared):
    config, layout = compared
    path = layout.validation / "sensitivity.csv"
    by_outline, original = read_output(path).query("zones == 'province'"), path.read_bytes()
    write_sensitivity(config.model_copy(update={"zones": {}}), layout, 2)
    by_cell = read_output(path).query("zones == 'province'")
    path.write_bytes(original)
    means = [table.set_index(["variant", "id"])["mean"].sort_index() for table in (by_cell, by_outline)]
    pd.testing.assert_series_equal(*means, rtol=0.02)


def test_noise_alone_seldom_marks_any_zone_of_a_set():
    """Each of 500 sets has 30 zones. The first zone of all has really moved."""
    main = pd.DataFrame({"zones": np.repeat(np.arange(500), 30), "mean": 1000.0, "sd": 100.0})
    differences = np.random.default_rng(0).normal(0, 20, (len(main), 20))
    differences[0] += 50
    found = moves(main, differences)
    assert found.beyond_noise[0] and found.beyond_noise[1:].groupby(main.zones).any().mean() < 0.025
    assert found.change_mcse.mean() == pytest.approx(0.02 / np.sqrt(20), rel=0.03)
