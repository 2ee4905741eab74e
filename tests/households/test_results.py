"""Households in rasters and zones, and through the workflow."""

import re
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
from fastapi.testclient import TestClient

import peoplegrid
from peoplegrid.core.errors import InputError
from peoplegrid.households.rates import Households
from peoplegrid.public_copy.export import export
from peoplegrid.web.app import create_app
from tests.predict.helpers import at_cells, mapped, planned, read
from tests.query.support import DRAWS, box, cell_draws, frame
from tests.report.helpers import unpacked

RATES = np.array([0.15, 0.2, 0.25, 0.3, 0.2, 0.2])


def make_households(country):
    rate = RATES[:, None] * np.random.default_rng(0).lognormal(0, 0.03, (6, DRAWS))
    squares = np.zeros(len(country.unsettled.squares.row) if country.unsettled else 0)
    exposure, places = np.append(5 * country.cells.exposure, squares), np.tile([100.0, 3000.0], (6, 1))
    tables = (values.astype("f4") for values in (0.9 * rate, 0.1 * rate, exposure))
    return Households(*tables, places, np.array([0.01, 0.003]), np.array(0.3))


@pytest.fixture(scope="module")
def housed(tmp_path_factory):
    counted = [(box(10, 10, 50, 50), 9000, 0), (box(60, 10, 80, 40), 0, 0)]
    plan = {"ages": True, "square_side": 8, "households": make_households}
    return peoplegrid.open(mapped(planned(tmp_path_factory.mktemp("housed"), counted, **plan)).root)


def test_zones_add_up_to_each_other_and_to_the_raster(housed):
    zones = frame(box(0, 0, 150, 120), box(0, 0, 30.5, 120), box(30.5, 0, 150, 120), box(60, 10, 80, 40))
    whole, west, east, empty = housed.draws(zones, group="households", expected=True).to_numpy()
    np.testing.assert_allclose(west + east, whole, rtol=1e-5)
    raster = read(housed.layout, "households")
    assert raster[raster > 0].sum(dtype=float) == pytest.approx(whole.mean(), rel=1e-5) and not empty.any()
    assert housed.groups == ["under5", "f15_49", "households"]


def test_a_zone_has_the_households_of_its_cells(tmp_path):
    results = peoplegrid.open(mapped(planned(tmp_path, households=make_households)).root)
    cells, model = results.store.cells, results.store.households
    exposure = np.minimum(model.exposure, 3 * results.store.mean)[:, None]
    by_cell = model.per_person[cells.group] * cell_draws(results) + model.per_exposure[cells.group] * exposure
    drawn = results.draws(frame(box(40, 20, 110, 90)), group="Households", expected=True).to_numpy()[0]
    inside = (cells.col >= 40) & (cells.col < 110) & (cells.row >= 20) & (cells.row < 90)
    np.testing.assert_allclose(drawn, by_cell[inside].sum(axis=0), rtol=1e-4)


def test_cells_have_no_more_households_than_people_and_their_rasters_hold_the_draws(housed):
    cells, some = housed.store.cells, np.arange(0, housed.store.n_settled, 11)
    zones = frame(*(box(col, row, col + 1, row + 1) for row, col in zip(cells.row[some], cells.col[some], strict=True)))
    people, households, children = housed.draws(zones, group=["all", "households", "under5"]).to_numpy().swapaxes(0, 1)
    assert (households <= people).all() and (households == np.rint(households)).all()
    np.testing.assert_array_equal(children, housed.draws(zones, group="under5"))
    np.testing.assert_array_equal(households, housed.draws(zones, group="households"))
    assert households.sum() / DRAWS == pytest.approx(at_cells(housed.layout, "households")[some].sum(), rel=0.02)
    lower, upper = (at_cells(housed.layout, f"households_{end}")[some, None] for end in ("lower", "upper"))
    assert np.mean(households < lower) < 0.03 and 0.005 < np.mean(households > upper) < 0.03


def make_dwellings(country):
    """The exposure is nearly a count of dwellings, so people have the least weight."""
    rates = make_households(country)
    return replace(rates, per_person=rates.per_person / 0.9 * 0.2, per_exposure=rates.per_exposure / 0.1 * 0.8)


def test_a_camp_that_only_a_known_total_shows_has_households_of_a_usual_size(tmp_path):
    camp = box(10, 10, 30, 30)

    def people_and_size(name, *counted):
        results = peoplegrid.open(mapped(planned(tmp_path / name, counted, households=make_dwellings)).root)
        people, households = results.aggregate(frame(camp), group=["all", "households"])["mean"]
        return people, people / households

    people, usual = people_and_size("model")
    assert people_and_size("camp", (camp, round(20 * people), 0))[1] == pytest.approx(usual, rel=0.25)


def test_a_run_without_households_says_how_to_get_them(quick_project):
    with pytest.raises(InputError, match=r"survey\.households"):
        peoplegrid.open(quick_project.results).total(group="households")


def with_households(project, **keys):
    clusters = gpd.read_file(project.folder / "inputs/clusters.gpkg")[["id", "population", "geometry"]]
    clusters["hh"] = np.random.default_rng(0).binomial(clusters.population, 0.2)
    clusters.drop(**keys).to_file(project.folder / "inputs/households.gpkg")
    project.set(survey={"path": "inputs/households.gpkg", "households": "hh"})
    return project.run()


@pytest.mark.slow
def test_households_reach_the_tables_the_report_and_the_export(project, tmp_path):
    with_households(project, columns=[])
    export(project.results, tmp_path / "copy")
    for results in (project.results, tmp_path / "copy"):
        wards = pd.read_csv(results / "zones/ward.csv")
        assert wards.households_mean.sum() == pytest.approx(wards["mean"].sum() / 5, rel=0.05)
        assert "households (95% interval" in unpacked(results / "report.html")
        assert "households_upper" in peoplegrid.open(results).rasters


@pytest.mark.slow
def test_a_survey_of_households_alone_says_so_everywhere(project):
    printed, results = with_households(project, columns="population"), peoplegrid.open(project.results)
    assert "households, with a 95% interval" in printed
    assert set(pd.read_csv(project.results / "zones/ward.csv").group) == {"households"}
    assert results.total(group="households")["mean"][0] == results.total()["mean"][0]
    with rasterio.open(results.rasters["mean"]) as raster:
        assert raster.units[0] == "households per cell" and raster.descriptions[0].startswith("Households")
    page = unpacked(project.results / "report.html").split('id="inputs"')[0] + str(results.verdict)
    assert "households" in page and not re.search(r" people\b", page) and "People" not in page
    info = TestClient(create_app(results), base_url="http://localhost").get("/api/info").json()
    assert (info["counted"], info["layers"][0]["unit"]) == ("households", "Households in a cell")
