"""The methods note must be true of its own run: it describes every part that was used, and no other."""

import re
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import yaml

import peoplegrid
from peoplegrid.config import Config
from peoplegrid.core.layout import Layout
from peoplegrid.core.shipped import STAN
from peoplegrid.demo.recipe import Island, generate
from peoplegrid.public_copy.export import export
from peoplegrid.report.circumstances import rounded_response
from peoplegrid.report.page import rounded, write_report
from tests.forecast.support import birth_table, saved
from tests.report.helpers import facts_of, note_of, reported

PHRASES = {  # by the part of a run that each describes
    "survey": "fitted to a survey of clusters",
    "no survey": "No sample survey was used",
    "weights": "pseudo-likelihood",
    "strata": "sampling strata",
    "response": "The response rate of clusters",
    "undercount": "are corrected for undercount",
    "textbook": "the software's textbook preset",
    "own program": "a Stan program that the producer supplied",
    "types": "for each settlement type",
    "regions": "intercepts for the regions",
    "splines": "Piecewise linear splines",
    "field": "A Gaussian spatial random field",
    "slips": "Recording errors",
    "sampler": "Hamiltonian Monte Carlo",
    "approximation": "approximated by expectation propagation",
    "calibration": "Fay–Herriot",
    "stack": "called a stack",
    "known totals": "were benchmarked",
    "ages": "bands of age and sex",
    "households": "expected households are a rate",
    "growth": "grows at a constant annual rate",
    "cohorts": "cohort-component",
    "official totals": "series of official totals",
    "validation": "The model was cross-validated",
}
DEFAULT = {"splines", "slips"}


def described(results):
    note = note_of(results)
    assert not re.search(r"\b(nan|None(?! of)|inf)\b|[{}]", note)
    return {part for part, phrase in PHRASES.items() if phrase in note}


def reworded(results, folder, **keys):
    """The note of the same results, under a config with other keys."""
    layout = Layout(shutil.copytree(results, folder / "results"))
    write_report(Config.model_validate(facts_of(results).config.model_dump() | keys), layout)
    return note_of(layout.root)


@pytest.fixture(scope="module")
def island(tmp_path_factory):
    path = generate(tmp_path_factory.mktemp("methods"), Island(size=120, clusters=60, covariates=2))
    quick = {"model": {"method": "approximate"}, "predict": {"draws": 100}, "validation": {"folds": 0}, "zones": {}}
    return path.parent, yaml.safe_load(path.read_text()) | quick | {"age_sex": None, "projection": None}


def exported(island, name, **keys):
    folder, content = island
    _, layout = reported(folder / f"{name}.yaml", content | {"output": name} | keys)
    export(layout.root, public := folder / f"{name}-public")
    assert described(public) == described(layout.root)
    return public


def test_the_note_of_the_demo(demo_results):
    of_model = DEFAULT | {"types", "regions", "field", "sampler", "calibration"}
    assert described(demo_results) == of_model | {"survey", "ages", "households", "growth", "validation"}
    note, total = note_of(demo_results), peoplegrid.open(demo_results).total().iloc[0]
    assert f"total is {rounded(total['mean'], total)} people" in note and "120 counted clusters" in note
    assert "Whole mapped area 2.50% 0.50%" in note and "confidential" in note
    assert re.search(r"The peoplegrid demo \(\d{4}\)\. Population of the demo island \[data set\]", note)


def test_the_note_of_the_textbook_model_has_none_of_the_defaults_parts(quick_project):
    assert described(quick_project.results) == {"survey", "textbook", "sampler"}
    note = note_of(quick_project.results)
    assert "mean 5 and standard deviation 10" in note and "not calibrated" in note and "Not validated" in note


def test_the_note_in_french(demo_results, tmp_path):
    note = reworded(demo_results, tmp_path, language="fr", about={}, credits={})
    assert "Note méthodologique" in note and "2,50\xa0%" in note and "faite par un modèle de langage" in note
    assert not re.findall(r".{20}\b(?:the|of|and|is|were|people)\b.{20}", note)


def test_a_variants_program_is_named_without_its_folder(demo_results, tmp_path):
    variants = {"mine": {"program": "/secret/mine.stan", "covariates": [], "sampler": {"chains": 2}}}
    note = reworded(demo_results, tmp_path, validation={"folds": 2, "variants": variants})
    assert "own Stan program, mine.stan. It has no covariates. These settings differ: sampler.chains: 4 → 2." in note
    assert "secret" not in note


@pytest.mark.slow
def test_a_weighted_stack_of_layers_from_features(island):
    folder, rng = island[0], np.random.default_rng(0)
    clusters = gpd.read_file(folder / "inputs/clusters.gpkg")
    clusters.assign(
        w=rng.uniform(1, 3, 60), layer=np.arange(60) % 3, by=["secret village"] * 3 + ["office"] * 57, hidden="x"
    ).to_file(folder / "weighted.gpkg")
    survey = {"path": "weighted.gpkg", "weight": "w", "stratum": "layer", "source": "by", "where": {"hidden": "x"}}
    wards, buildings = {"path": "inputs/wards.gpkg"}, {"path": "inputs/buildings.tif"}
    covariates = {
        "wards": wards | {"focal": {"radius": 1500, "statistic": "sum"}, "log": "plus_one"},
        "lights": {"path": "inputs/night_lights.tif", "divide_by": buildings},
        "unused": {"path": "inputs/building_size.tif"},
    }
    public = exported(
        island,
        "stack",
        survey=survey,
        sources={"office": {"mean": 0.9, "sd": 0.03}, "secret village": {"mean": 0.8, "sd": 0.1}},
        covariates=covariates,
        model={"method": "approximate", "spatial": False, "covariates": ["wards", "lights"]},
        validation={"folds": 2, "stack": True, "variants": {"raw": {"calibrate": False}}},
    )
    of_model = DEFAULT | {"types", "regions", "approximation", "calibration", "stack"}
    assert described(public) == of_model | {"survey", "weights", "strata", "undercount", "validation"}
    note, weight = note_of(public), pd.read_csv(public / "validation/comparison.csv", index_col="variant")
    assert f"raw It is not calibrated. {weight.stacking_weight['raw']:.0%}" in note
    assert "in 3 sampling strata" in note and "office 90.0% 3.0%" in note
    assert (
        "wards The number of vector features in each cell. Each cell then took the sum of the cells within 1,500"
        in note
    )
    assert "lights A raster, averaged within each cell. The result was divided by a second layer. (A raster" in note
    assert not re.search(r"secret|hidden|unused|\.gpkg|\.tif", note)


@pytest.mark.slow
def test_a_census_that_is_projected_by_cohorts(island):
    folder = island[0]
    truth = pd.read_csv(folder / "inputs/truth/ward.csv")[["id", "population"]]
    wards = gpd.read_file(folder / "inputs/wards.gpkg").merge(truth, left_on="ward", right_on="id")
    wards.to_file(folder / "counted.gpkg")
    shares = pd.DataFrame({f"{sex}{age}": [100 - age] for sex in "fm" for age in (0, 1, *range(5, 81, 5))})
    deaths = pd.DataFrame({"age": [0, 1, *range(5, 101, 5)], "mxF": 1 / 50, "mxM": 1 / 40})  # so lives last 50 and 40
    tables = {"mortality": saved(deaths, folder / "m.csv"), "fertility": saved(birth_table(), folder / "f.csv")}
    public = exported(
        island,
        "census",
        survey=None,
        known_totals={"path": "counted.gpkg", "date": 2020},
        age_sex={"kind": "shares"} | saved(shares, folder / "shares.csv"),
        projection={"target": 2026} | tables,
        model={"spatial": False},
    )
    of_model = DEFAULT | {"types", "regions", "sampler", "calibration"}
    assert described(public) == of_model | {"no survey", "known totals", "ages", "cohorts"}
    note, children = note_of(public), 5 * birth_table().asfr.sum()
    assert all(f"{year}-01-01 50.0 40.0 {children:.2f} 1.05" in note for year in (2020, 2025))
    assert f"{len(wards)} completely counted areas, which add up to {truth.population.sum():,} people" in note
    assert "cluster" not in note


def test_a_survey_of_households_with_official_totals(island):
    folder = island[0]
    homes = pd.read_csv(folder / "inputs/truth/ward.csv").population.sum() // 4
    totals = saved(pd.DataFrame({"year": [2030], "population": [homes]}), folder / "totals.csv")
    survey = {"path": "inputs/clusters.gpkg", "count": "households", "households": "households"}
    public = exported(island, "homes", survey=survey, projection={"surveyed": 2025, "target": 2028, "totals": totals})
    of_model = DEFAULT | {"types", "regions", "field", "approximation", "calibration"}
    assert described(public) == of_model | {"survey", "official totals"}
    assert "estimates the number of households" in note_of(public) and not re.search(r"\bpeople\b", note_of(public))


@pytest.mark.slow
def test_a_program_of_ones_own_is_not_given_the_presets_likelihood(island):
    shutil.copyfile(STAN / "plain.stan", island[0] / "mine.stan")
    public = exported(island, "own", model={"program": "mine.stan"})
    assert described(public) == {"survey", "own program", "households", "types", "field", "sampler", "calibration"}
    assert "Priors" not in note_of(public) and str(island[0]) not in note_of(public)


@pytest.mark.parametrize("seed", range(20))
def test_the_response_rate_is_rounded_more_coarsely_than_one_cluster_moves_it(seed):
    rng = np.random.default_rng(seed)
    drawn, share = rng.integers(5, 200, 4), rng.dirichlet(np.ones(4))
    counted = rng.integers(1, drawn - 1)

    def published(counted):
        return rounded_response(pd.DataFrame({"drawn": drawn, "counted": counted, "share": share}).to_dict("records"))

    most_moved = (share / drawn).max()
    assert published(counted) == pytest.approx(share @ (counted / drawn), abs=1.5 * most_moved)
    for one_more in np.eye(4, dtype=int):
        change = published(counted + one_more) - published(counted)
        assert change == 0 or change > most_moved
