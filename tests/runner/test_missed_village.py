"""A whole run on a settlement map that misses a valley."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import yaml
from exactextract import exact_extract

import peoplegrid
from peoplegrid.core.files import read_json
from peoplegrid.public_copy.export import export
from peoplegrid.query.summaries import total_off_map
from tests.conftest import Project
from tests.input_files import box, write_features, write_raster

VALLEY, MOOR, TOWN = box(0, 48, 32, 32), box(48, 48, 32, 32), box(0, 0, 80, 40)
RASTER = "rasters/gap_gridded_off_map.tif"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The results, and the people who truly live in the valley."""
    folder, rng = tmp_path_factory.mktemp("gap"), np.random.default_rng(0)
    buildings = np.zeros((80, 80), "f4")
    buildings[:, :40], buildings[:32, 48:] = rng.poisson(2, (80, 40)), rng.poisson(1, (32, 32))
    people = rng.poisson(4 * buildings * rng.lognormal(0, 0.2, buildings.shape))
    buildings[:32, 48:] = 0
    corners = 4 * np.column_stack(np.divmod(rng.choice(400, 100, replace=False), 20))
    counts = [people[row : row + 4, col : col + 4].sum() for row, col in corners]
    config = {
        "name": "gap",
        "survey": {"path": write_features(folder / "s.gpkg", [box(*at, 4, 4) for at in corners], population=counts)},
        "exposure": {"path": write_raster(folder / "e.tif", buildings)},
        "zones": {"part": {"path": write_features(folder / "z.gpkg", [VALLEY, MOOR, TOWN], id=list("vmt"))}},
        "validation": {"folds": 0},
        "predict": {"draws": 200},
    }
    project = Project(folder)
    project.config.write_text(yaml.safe_dump(config))
    project.run()
    return project.results, people[:32, 48:].sum()


@pytest.mark.slow
def test_the_valley_gets_its_people_and_a_note(run):
    results, truth = run
    valley, moor, town, _in_no_zone = pd.read_csv(results / "zones/part.csv", keep_default_na=False).itertuples()
    assert valley.q025 < truth < valley.q975 and valley.off_map == pytest.approx(valley.mean)
    assert moor.mean < 0.25 * valley.mean and town.off_map < 0.05 * town.mean
    assert ["no mapped settlement" in zone.note for zone in (valley, moor, town)] == [True, True, False]


@pytest.mark.slow
def test_the_report_and_its_copy_for_publication_show_them(run, tmp_path):
    export(run[0], tmp_path / "copy")
    for folder in (run[0], tmp_path / "copy"):
        zones = gpd.read_file(folder / "zones/part.gpkg", layer=0).dropna(subset="geometry")
        sums = exact_extract(str(folder / RASTER), zones, "sum", output="pandas")["sum"]
        np.testing.assert_allclose(sums, zones["off_map"], rtol=1e-4)
        page = (folder / "report.html").read_text()
        assert "Map: Outside mapped settlements" in page and "people outside mapped settlements (95% interval" in page
        assert RASTER in (folder / "README.md").read_text() and RASTER in read_json(folder / "stac.json")["assets"]
    private, public = (total_off_map(peoplegrid.open(folder).population) for folder in (run[0], tmp_path / "copy"))
    np.testing.assert_allclose(public["mean"], private["mean"], rtol=1e-3)
    # The copy draws its fine fields afresh, so its quantiles are other ones, of a similar spread.
    np.testing.assert_allclose(public.q975 - public.q025, private.q975 - private.q025, rtol=0.2)


def test_a_survey_that_found_nobody_off_the_map_leaves_no_trace(quick_project):
    results = peoplegrid.open(quick_project.results)
    assert "off_map" not in results.rasters and results.total()["off_map"][0] == 0
    assert "places nobody where the settlement map" in (quick_project.results / "report.html").read_text()
