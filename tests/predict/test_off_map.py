"""People off the settlement map, from the plan to rasters, queries and the export's plan."""

import numpy as np
import pytest
import rasterio
from exactextract import exact_extract
from rio_cogeo.cogeo import cog_validate

import peoplegrid
from peoplegrid.core.errors import InputError
from peoplegrid.query.summaries import total_off_map
from tests.predict.helpers import assert_intervals_hold, mapped, planned, read
from tests.query.support import box, cell_draws, frame, point
from tests.support import make_country, unsettled_cells

SIDE = 8
LAND = unsettled_cells(make_country())
ZONES = frame(
    box(-5, -5, 160, 130),
    box(3.3, 2.5, 77.7, 41.2),
    box(130.5, 100.5, 149, 119.5),
    point(70, 60).buffer(3100).difference(point(66, 55).buffer(900)),
    *(point(*place).buffer(170) for place in np.random.default_rng(0).uniform(10, 110, (20, 2))),
)
BARE = box(
    *next((c, r, c + 6, r + 6) for r in range(20, 100) for c in range(20, 50) if LAND[r : r + 6, c : c + 6].all())
)


def gis_sums(results, layer, zones):
    return exact_extract(str(results.rasters[layer]), zones, "sum", output="pandas")["sum"].to_numpy()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    layout = planned(tmp_path_factory.mktemp("map"), ages=True, empty=True, square_side=SIDE)
    return peoplegrid.open(mapped(layout, coarser=[3, 20], tile=1024).root)


def test_each_unsettled_cell_holds_an_even_share_of_its_square(results):
    store, wanted = results.store, np.zeros(LAND.shape)
    rows, cols = np.indices(LAND.shape) // SIDE
    for square, mean in list(enumerate(cell_draws(results).mean(axis=1)))[store.n_settled :]:
        own = LAND & (rows == store.cells.row[square] // SIDE) & (cols == store.cells.col[square] // SIDE)
        wanted[own] = mean / own.sum()
    assert wanted.sum() > 1000
    np.testing.assert_allclose(read(results.layout, "off_map")[:, :140], wanted[:, :140], rtol=1e-5)
    np.testing.assert_allclose(read(results.layout)[LAND], wanted[LAND], rtol=1e-5)
    assert (read(results.layout, "off_map")[:, 140:] == -99999).all()
    assert not read(results.layout, "uncertainty")[LAND].any()
    assert results.rasters["off_map"].with_suffix(".qml").exists()


def test_rasters_sum_to_the_means_of_any_zone(results):
    table, young = results.aggregate(ZONES), results.aggregate(ZONES, group="under5")
    np.testing.assert_allclose(gis_sums(results, "mean", ZONES), table["mean"], rtol=1e-4)
    np.testing.assert_allclose(gis_sums(results, "off_map", ZONES), table["off_map"], rtol=1e-4)
    np.testing.assert_allclose(gis_sums(results, "under5", ZONES), young["mean"], rtol=1e-4)
    assert young["off_map"][0] == pytest.approx(read(results.layout, "under5")[LAND].sum(), rel=1e-4)
    total = total_off_map(results.population)
    assert total.q025 < total["mean"] == pytest.approx(table["off_map"][0]) and total["mean"] < total.q975


def test_the_interval_of_an_unsettled_cell_is_that_of_a_query(results):
    row, col = np.argwhere(LAND[SIDE:] * 1)[::20].T + np.array([[SIDE], [0]])
    people = results.draws(frame(*map(box, col, row, col + 1, row + 1))).to_numpy()
    lower, upper = (read(results.layout, end)[row, col][:, None] for end in ("lower", "upper"))
    assert (people < lower).mean() < 0.03 and (people > upper).mean() < 0.03 < (people >= upper).mean() < 0.1


@pytest.mark.parametrize("side", [3, 20])
def test_coarser_grids_hold_them_too(results, side):
    fine, coarse = read(results.layout).clip(0), read(results.layout, f"x{side}").clip(0)
    sums = np.add.reduceat(np.add.reduceat(fine, range(0, 120, side)), range(0, 150, side), axis=1)
    np.testing.assert_allclose(coarse, sums, rtol=1e-4)
    row, col = np.nonzero(coarse > 0)
    people = results.draws(frame(*map(box, side * col, side * row, side * col + side, side * row + side))).to_numpy()
    assert_intervals_hold(people, *(read(results.layout, f"x{side}_{end}")[row, col] for end in ("lower", "upper")))


def test_overviews_and_statistics_count_them(tmp_path):
    layout = mapped(planned(tmp_path, square_side=16, height=523, width=301, settled=0.02, draws=40))
    for layer in ("", "off_map", "upper"):
        path, values = layout.raster("test", layer), read(layout, layer).astype(float)
        valid = values[values >= 0]
        assert cog_validate(path, strict=True, quiet=True)[0]
        with rasterio.open(path) as raster:
            stored = [float(raster.tags(1)[f"STATISTICS_{name}"]) for name in ("MINIMUM", "MAXIMUM", "MEAN", "STDDEV")]
        assert stored == pytest.approx([valid.min(), valid.max(), valid.mean(), valid.std()], rel=1e-5)
        for level in (0, 1):
            with rasterio.open(path, overview_level=level) as overview:
                small = overview.read(1, masked=True).filled(0)
            assert small.mean() == pytest.approx(valid.sum() / values.size, rel=1e-4)
            assert small[:, : small.shape[1] // 2].sum() / small.sum() == pytest.approx(
                values[:, :150].sum() / valid.sum(), abs=0.02
            )


@pytest.mark.parametrize("side", [None, SIDE])
def test_a_zone_with_no_mapped_settlement_says_so(tmp_path, side):
    results = peoplegrid.open(mapped(planned(tmp_path, square_side=side)).root)
    zones = frame(BARE, box(0, 0, 50, 50), box(200, 0, 210, 10)).to_crs(4326)
    table = results.aggregate(zones)
    notes = ["no mapped settlement", "", "outside the mapped area"]
    assert table["note"].tolist() == results.draws(zones)["note"].to_numpy().tolist() == notes
    assert table["off_map"][0] == pytest.approx(table["mean"][0], abs=1e-3) and np.isnan(table["off_map"][2])
    assert (table["off_map"][1] > 0) == ("off_map" in results.rasters) == (side is not None)
    assert (results.layout.store / "squares").exists() == (side is not None)


@pytest.mark.parametrize(
    "counted",
    [
        [(box(0, 0, 61.5, 120), 9000, 0), (box(61.5, 0, 110.2, 83), 30_000, 500)],
        [(box(0, 0, 61.5, 120), 9000, 0), (box(61.5, 0, 140, 83), 30_000, 0), (box(61.5, 83, 140, 120), 0, 0)],
    ],
)
def test_known_totals_are_met_in_draws_and_rasters(tmp_path, counted):
    results = peoplegrid.open(mapped(planned(tmp_path, counted, square_side=SIDE, ages=True), coarser=[5]).root)
    areas = frame(*(shape for shape, _, _ in counted))
    table = results.aggregate(areas)
    assert table["q025"][0] == table["q975"][0] == 9000 and 0 < table["off_map"][0] < 9000
    # Only the cells that an outline cuts can give people to an area that counts nobody.
    np.testing.assert_allclose(gis_sums(results, "mean", areas), table["mean"], rtol=1e-4, atol=60 * (len(areas) - 2))
    np.testing.assert_allclose(gis_sums(results, "off_map", areas), table["off_map"], rtol=0.02, atol=5)
    assert not read(results.layout)[84:, 62:140].any() or len(areas) == 2
    assert read(results.layout, "x5").clip(0).sum() == pytest.approx(results.total()["mean"][0], rel=1e-4)


def test_a_counted_area_with_no_settled_cell_is_placed_on_unsettled_land(tmp_path):
    with pytest.raises(InputError, match="no settled cell"):
        planned(tmp_path, [(BARE, 150, 0)])
    results = peoplegrid.open(mapped(planned(tmp_path, [(BARE, 150, 0)], square_side=2)).root)
    row = results.aggregate(frame(BARE)).iloc[0]
    assert (row.q025, row.q975, row.off_map, row.note) == (150, 150, pytest.approx(150), "no mapped settlement")
    assert gis_sums(results, "mean", frame(BARE)) == pytest.approx([150], rel=1e-3)
