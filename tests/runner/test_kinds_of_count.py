"""Whole runs of the kinds of count that touch every stage."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

import peoplegrid
from peoplegrid.public_copy.export import export

pytestmark = pytest.mark.slow


def test_a_census_with_gaps_is_corrected_projected_and_divided_by_age(project):
    truth = pd.read_csv(project.folder / "inputs/truth/ward.csv", dtype={"id": str})
    wards = gpd.read_file(project.folder / "inputs/wards.gpkg").merge(truth, left_on="ward", right_on="id")
    wards = wards[wards.population > 200].reset_index(drop=True)
    census = wards.assign(age0_4=wards.under5, age5plus=wards.population - wards.under5).drop(columns="under5")
    census[census.index % 4 > 0].to_file(project.folder / "inputs/census.gpkg")
    project.set(survey=None, known_totals={"path": "inputs/census.gpkg"}, age_sex={})
    projection = {"surveyed": 2020, "target": 2025, "growth": {"mean": 0.02, "sd": 0.002}}
    project.set(sources={"census": {"mean": 0.9, "sd": 0.02}}, projection=projection)
    project.run()
    counted = wards[wards.index % 4 > 0]
    found = peoplegrid.open(project.results).aggregate(counted[["geometry"]], group=["all", "under5"])
    people, children = (found[found.group == group] for group in ("all", "under5"))
    np.testing.assert_allclose(people["mean"], counted.population * 1.02**5 / 0.9, rtol=0.02)
    assert (people.sd > 0.02 * people["mean"]).all()
    assert children["mean"].sum() == pytest.approx(counted.under5.sum() * 1.02**5 / 0.9, rel=0.06)


def test_displaced_revisits_with_households_are_validated_and_exported(project, tmp_path):
    rng, clusters = np.random.default_rng(0), gpd.read_file(project.folder / "inputs/clusters.gpkg")
    before = peoplegrid.open(project.results).total()["mean"][0]
    clusters["roofs"] = pd.read_parquet(project.results / "work/prepared/clusters.parquet").exposure.round()
    points = clusters.to_crs(clusters.estimate_utm_crs()).centroid.translate(300, -200)
    first = clusters[["id", "population", "roofs"]].assign(year=2020).set_geometry(points)
    later = first[:30].assign(year=2024, population=rng.poisson(first.population[:30] * 1.03**4))
    both = pd.concat([first, later], ignore_index=True)
    both.assign(hh=rng.binomial(both.population, 0.2)).to_file(project.folder / "inputs/points.gpkg")
    project.set(survey={"path": "inputs/points.gpkg", "displacement": 1000, "date": "year", "households": "hh"})
    project.set(exposure={"path": "inputs/buildings.tif", "column": "roofs"}, model={}, validation={"folds": 2})
    project.set(projection={"target": 2020, "growth": {"mean": 0.02, "sd": 0.02}})
    assert "off by that factor" not in project.run()
    assert pd.read_csv(project.results / "validation/metrics.csv").coverage_95[0] > 0.85
    export(project.results, tmp_path / "copy")
    people, households = peoplegrid.open(tmp_path / "copy").total(group=["all", "households"])["mean"]
    assert people == pytest.approx(before, rel=0.2) and households == pytest.approx(people / 5, rel=0.05)
