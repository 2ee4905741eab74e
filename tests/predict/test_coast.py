"""An island whose coast cuts through settled cells, from its files to its zone tables."""

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

import peoplegrid
from peoplegrid.config import Config
from peoplegrid.core.layout import Layout
from peoplegrid.model.fit import fit
from peoplegrid.predict.assemble import assemble
from peoplegrid.predict.plan import plan
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.prepare.stage import prepare
from peoplegrid.query.stage import write_zones
from peoplegrid.runner.check import check
from tests.input_files import box, point, write_features, write_raster, write_text

ISLAND = point(20, 20).buffer(1730)
HALVES = [ISLAND & box(0, 0, 40, 18.4), ISLAND & box(0, 18.4, 40, 22)]
CELLS = np.array([[box(row, col) for col in range(40)] for row in range(40)])
OFFICIAL = 20_000


@pytest.fixture(scope="module")
def island(tmp_path_factory):
    """People live off the map too, and the exposure shows a hamlet beyond the regions."""
    folder, rng = tmp_path_factory.mktemp("island"), np.random.default_rng(0)
    exposure = shapely.intersects(CELLS, ISLAND) * rng.integers(1, 9, CELLS.shape).astype("f4")
    exposure[14:26, 2:12], exposure[0, :3] = 0, 5
    blocks = [
        (row, col) for row in range(2, 38, 4) for col in range(2, 38, 4) if ISLAND.intersects(box(row, col, 2, 2))
    ]
    people = [rng.poisson(4 * exposure[row : row + 2, col : col + 2].sum() or 20) for row, col in blocks]
    survey = write_features(folder / "s.gpkg", [box(*corner, 2, 2) & ISLAND for corner in blocks], population=people)
    halves = write_features(folder / "r.gpkg", HALVES, name=["west", "east"], code=[1, 2])
    keys = {
        "survey": {"path": survey},
        "exposure": {"path": write_raster(folder / "e.tif", exposure)},
        "regions": {"path": halves, "levels": ["name"]},
        "zones": {
            "both": {"path": halves, "id": "name"},
            "one": {"path": halves, "id": "name", "where": {"code": "1"}},
        },
        "model": {"method": "approximate"},
        "predict": {"draws": 200},
    }
    prepare(Config(**keys), layout := Layout(folder / "results"))
    fit(Config(**keys), layout, 1)
    return keys, layout, [exposure[row : row + 2, col : col + 2].sum() for row, col in blocks]


def tables(layout, **keys):
    config = Config(**keys)
    plan(config, layout)
    assemble(config, layout, 1)
    for key in config.zones:
        write_zones(config, layout, key)
    return [pd.read_csv(layout.zones / f"{key}.csv", index_col="id", dtype={"code": str}) for key in config.zones]


def test_a_coastal_cluster_has_all_the_exposure_of_its_cells(island):
    _, layout, exposure = island
    np.testing.assert_allclose(Prepared.load(layout.prepared).survey.clusters.exposure, exposure, rtol=1e-3)


def test_zone_tables_add_up_to_the_total_with_a_row_for_those_left_out(island):
    keys, layout, _ = island
    (both, one), results = tables(layout, **keys), peoplegrid.open(layout.root)
    total, hamlet = results.total().iloc[0], results.grid["mean"][0, :3].sum()
    assert total.off_map > 100 and both["mean"]["in no zone"] == pytest.approx(float(hamlet), rel=1e-4)
    assert one.index.tolist() == ["west", "in no zone"] and one.code.iloc[0] == "1"
    for table in (both, one):
        assert table["mean"].sum() == pytest.approx(total["mean"], rel=1e-4)


def test_zones_that_cover_the_regions_add_up_to_an_official_total(island, tmp_path):
    keys, layout, _ = island
    totals = write_text(tmp_path / "totals.csv", f"year,population\n2024,{OFFICIAL}\n")
    keys = keys | {"projection": {"surveyed": 2020, "target": 2024, "totals": {"path": totals}}}
    assert any("3 settled cells lie outside" in warning for warning in check(Config(**keys)).warnings)
    fit(Config(**keys), layout, 1)
    both, _ = tables(layout, **keys)
    assert both.index.tolist() == ["west", "east"] and both["mean"].sum() == pytest.approx(OFFICIAL, rel=1e-4)
    with rasterio.open(layout.raster("population")) as raster:
        assert raster.read(1, masked=True).sum() == pytest.approx(OFFICIAL, rel=1e-4)


def test_an_uncounted_region_keeps_its_coastal_people_beside_known_totals(island, tmp_path):
    keys, layout, _ = island
    fit(Config(**keys), layout, 1)
    free, _ = tables(layout, **keys)
    counted = write_features(tmp_path / "k.gpkg", HALVES[:1], population=[round(free["mean"]["west"])])
    both, _ = tables(layout, **keys, known_totals={"path": counted})
    assert both["sd"]["west"] == 0 and both["mean"]["east"] == pytest.approx(free["mean"]["east"], rel=0.005)
