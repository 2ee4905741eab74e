from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
from rasterio.features import rasterize
from scipy.ndimage import uniform_filter

from peoplegrid.core.errors import ConfigError
from peoplegrid.demo import country
from peoplegrid.demo.recipe import Island, generate, true_total
from peoplegrid.demo.survey import BANDS

RECIPE = Island(size=300, clusters=200, covariates=10)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(country, "TILE", 128)
        return generate(tmp_path_factory.mktemp("country"), RECIPE).parent / "inputs"


def people_in(shapes, inputs, layer="truth/population"):
    with rasterio.open(inputs / f"{layer}.tif") as raster:
        people = raster.read(1, masked=True).filled(0)
        owner = rasterize(zip(shapes, range(1, len(shapes) + 1), strict=True), raster.shape, transform=raster.transform)
    return np.bincount(owner.ravel().astype(int), people.ravel())


def test_clusters_count_exactly_the_people_in_them(inputs):
    clusters = gpd.read_file(inputs / "clusters.gpkg")
    assert len(clusters) == RECIPE.clusters
    np.testing.assert_array_equal(people_in(clusters.geometry, inputs)[1:], clusters.population)
    np.testing.assert_array_equal(clusters[BANDS].sum(axis=1), clusters.population)


def test_clusters_have_households_of_a_usual_size(inputs):
    clusters = gpd.read_file(inputs / "clusters.gpkg")
    assert clusters.households.between(clusters.population.clip(upper=1), clusters.population).all()
    assert 3.5 < clusters.population.sum() / clusters.households.sum() < 6


def test_true_totals_are_those_of_the_true_raster(inputs):
    districts = gpd.read_file(inputs / "wards.gpkg").dissolve("district")
    truth = pd.read_csv(inputs / "truth/district.csv", index_col="id")
    np.testing.assert_array_equal(people_in(districts.geometry, inputs), [0, *truth.population[districts.index]])
    assert truth.population.sum() == true_total(inputs.parent)
    assert (truth.under5 / truth.population).between(0.06, 0.22).all()


def read(inputs, name):
    with rasterio.open(inputs / f"{name}.tif") as raster:
        return raster.read(1, masked=True)


def test_the_survey_meets_a_lit_valley_that_the_map_misses_and_an_empty_estate(tmp_path):
    inputs = generate(tmp_path, Island()).parent / "inputs"
    people, buildings = read(inputs, "truth/population").filled(0), read(inputs, "buildings").filled(0)
    missed, lights = (people > 0) & (buildings == 0), read(inputs, "night_lights")
    assert 0.02 < people[missed].sum() / people.sum() < 0.05
    assert read(inputs, "settlement").mask[missed].all() and read(inputs, "building_size").mask[missed].all()
    assert np.average(lights[missed], weights=people[missed]) > lights[people == 0].mean() + 0.2
    clusters = gpd.read_file(inputs / "clusters.gpkg")
    mapped = people_in(clusters.geometry, inputs, "buildings")[1:]
    assert ((mapped == 0) & (clusters.population > 0)).sum() >= 8
    assert ((mapped > 20) & (clusters.population < 0.2 * mapped)).sum() >= 3
    near_buildings, near_people = (uniform_filter(values.astype(float), 14) for values in (buildings, people))
    assert ((near_buildings > 8) & (near_people < 0.2 * near_buildings)).any()


def test_smooth_layers_do_not_depend_on_the_tiling(inputs, tmp_path):
    whole = generate(tmp_path, RECIPE).parent / "inputs"
    for name in ("night_lights", "road_distance", "elevation"):
        with rasterio.open(inputs / f"{name}.tif") as tiled, rasterio.open(whole / f"{name}.tif") as untiled:
            np.testing.assert_array_equal(tiled.read(), untiled.read())


def test_no_config_is_overwritten(inputs, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(ConfigError, match="not the demo's"):
        generate(tmp_path, RECIPE)
    (inputs.parent / "config.yaml").write_text("edited")
    assert generate(inputs.parent, RECIPE).read_text() == "edited"
    with pytest.raises(ConfigError, match="--size 300"):
        generate(inputs.parent, Island())


def test_inputs_are_made_again_beside_an_edited_config(tmp_path):
    edited = RECIPE.config().replace(", households: households", "")
    (tmp_path / "config.yaml").write_text(edited)
    assert generate(tmp_path, Island(size=120, clusters=30)).read_text() == edited and true_total(tmp_path)


def test_the_checkouts_config_is_the_demos():
    text = (Path(__file__).parents[2] / "config" / "config.yaml").read_text()
    assert text == Island().config("../demo/inputs", "../demo/results")
