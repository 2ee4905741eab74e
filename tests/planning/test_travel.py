import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

from peoplegrid.cli import main
from peoplegrid.core.errors import InputError
from tests.input_files import write_raster
from tests.query.support import box, frame, mean_in, point, raster

WALK = 0.012  # minutes per metre
CLINICS = frame(point(45.5, 60.5), point(120.5, 60.5), name=["West", "East"], district=["A", "B"])
DISTRICTS = frame(box(0, 0, 50.3, 120), box(50.3, 0, 130, 120), box(130, 0, 150, 120), district=list("ABC"))


@pytest.fixture
def river(tmp_path):
    """Walking, with a river in column 50."""
    return raster(tmp_path / "river.tif", np.where(np.indices((120, 150))[1] == 50, np.nan, WALK))


@pytest.fixture
def plain(tmp_path):
    return raster(tmp_path / "plain.tif", np.full((12, 15), WALK), size=1000)


def means(results, *shapes):
    return pytest.approx([mean_in(results, shape) if shape else 0 for shape in shapes], rel=1e-5, abs=1e-3)


def test_a_barrier_holds_and_a_row_says_who_is_not_reached(results, river):
    table = results.aggregate(CLINICS.to_crs(4326), id="name", nearest=True, friction=river)
    assert table["id"].tolist() == ["West", "East", "not reached"]
    assert table["mean"].tolist() == means(results, box(0, 0, 50, 120), box(51, 0, 150, 120), box(50, 0, 51, 120))
    assert table.to_crs(CLINICS.crs).geometry[0].symmetric_difference(box(0, 0, 50, 120)).area < 1e4


def test_the_limit_and_the_saved_minutes(results, river, tmp_path):
    CLINICS.to_file(clinics := tmp_path / "clinics.gpkg")
    asked = ["zones", results.layout.root, clinics, "--id", "name", "--where", "district!=B", "--nearest"]
    asked += ["--friction", river, "--max-minutes", 30, "--save-minutes", tmp_path / "m.tif", "-o", tmp_path / "a.gpkg"]
    assert main(list(map(str, asked))) == 0
    row, col = np.indices((120, 150))
    near, far = np.sort([abs(row - 60), abs(col - 45)], axis=0)
    wanted = np.where(col < 50, 100 * WALK * (far + near * (2**0.5 - 1)), np.inf)
    with rasterio.open(tmp_path / "m.tif") as saved:
        np.testing.assert_allclose(saved.read(1), np.where(wanted <= 30, wanted, saved.nodata), atol=1e-4)
    cells, table = results.store.cells, gpd.read_file(tmp_path / "a.gpkg", layer="a")
    assert table["mean"].tolist() == pytest.approx(np.bincount(wanted[cells.row, cells.col] > 30, results.store.mean))


def test_where_everyone_is_reached_the_row_says_zero(results, tmp_path):
    lonlat = write_raster(tmp_path / "f.tif", np.full((100, 100), WALK), 0.005, 2.8, 9.3, 4326)
    table = results.aggregate(CLINICS, nearest=True, friction=lonlat)
    assert table["mean"].sum() == pytest.approx(results.total()["mean"][0], rel=1e-5)
    assert table.loc[2, ["mean", "q975"]].tolist() == [0, 0]
    assert table["mean"][0] == pytest.approx(mean_in(results, box(0, 0, 83, 120)), rel=0.06)


def test_land_cover_and_roads_with_speeds(results, tmp_path):
    cover = raster(tmp_path / "cover.tif", np.where(np.indices((120, 150))[1] == 50, 80, 10).astype("u1"))
    road = frame(shapely.LineString([point(45.5, 60.5), point(100.5, 60.5)]), highway=["Primary"])
    (speeds := tmp_path / "speeds.csv").write_text("Class;Speed\n10;4,5\n80;0\nprimary;60\n")
    asked = {"nearest": True, "land_cover": cover, "speeds": speeds, "save_minutes": tmp_path / "m.tif"}
    assert results.aggregate(CLINICS[:1], **asked)["mean"][:1].tolist() == means(results, box(0, 0, 50, 120))
    results.aggregate(CLINICS[:1], roads=road.to_crs(4326), **asked)
    with rasterio.open(tmp_path / "m.tif") as saved:
        assert saved.read(1)[60, [100, 36]] == pytest.approx([5.5, 0.05 + 0.85 * 60 / 4.5], rel=1e-5)
    with pytest.raises(InputError, match="classes with no speed: 80"):
        results.aggregate(CLINICS, **asked | {"speeds": {10: 5}})


@pytest.mark.parametrize("speeds", [{2: 4}, {1: 5, 2: 4, 1001: 60}])
def test_a_road_does_not_take_the_speed_of_land_cover(results, tmp_path, speeds):
    cover = raster(tmp_path / "cover.tif", np.full((120, 150), 2, "u1"))
    road = frame(shapely.LineString([point(45.5, 60.5), point(100.5, 60.5)]), **{"class": [min(speeds)]})
    with pytest.raises(InputError, match="would take the speeds of land cover"):
        results.aggregate(CLINICS, nearest=True, land_cover=cover, speeds=speeds, roads=road)


def test_lines_that_are_no_roads_are_left_out_with_a_word(results, tmp_path, caplog):
    cover = raster(tmp_path / "cover.tif", np.full((120, 150), 2, "u1"))
    lines = [shapely.LineString([point(45.5, 60.5), point(100.5, row)]) for row in (60.5, 10.5)]
    asked = {"nearest": True, "land_cover": cover, "speeds": {2: 4, "track": 20}, "max_minutes": 20}

    def reached(roads):
        return results.aggregate(CLINICS[:1], roads=roads, **asked)["mean"][0]

    wanted = reached(frame(lines[0], highway=["track"]))
    assert reached(frame(*lines, highway=["track", None])) == wanted and "1 lines have no `highway`" in caplog.text
    frame(*lines, fclass=["track", None]).to_file(path := tmp_path / "lines.gpkg")
    with pytest.raises(InputError, match=r"where: \{fclass: \{exclude: \[''\]"):
        reached(path)
    assert reached({"path": path, "where": {"fclass": {"exclude": [""]}}}) == wanted


@pytest.mark.parametrize("by_travel", [False, True])
def test_catchments_stay_within_their_districts(results, plain, by_travel):
    """The border of A and B cuts through the friction raster's cells."""
    asked = {"nearest": True, "within": DISTRICTS.to_crs(4326)} | ({"friction": plain} if by_travel else {})
    table = results.aggregate(CLINICS, id=["district", "name"], subtotals=False, **asked)
    assert table["id"].tolist() == ["A / West", "B / East", "C / not reached", "not reached"]
    assert table["mean"].tolist() == pytest.approx([*(mean_in(results, d) for d in DISTRICTS.geometry), 0], abs=1)


def test_a_districts_subtotal_holds_its_people_who_are_not_reached(results):
    asked = {"nearest": True, "within": DISTRICTS[["geometry"]][:2], "max_distance": 2000}
    table = results.aggregate(CLINICS, id=["district", "name"], subtotals=True, **asked).set_index("id")["mean"]
    assert table[["A / total", "B / total", "total"]].tolist() == means(
        results, *DISTRICTS.geometry[:2], box(0, 0, 150, 120)
    )
    assert table["A / West"] + table["A / not reached"] == pytest.approx(table["A / total"])


def test_a_total_with_the_land_in_no_catchment_is_not_called_partly_mapped(results, plain):
    clinics = CLINICS.assign(district="A")
    table = results.aggregate(
        clinics, ["district", "name"], nearest=True, friction=plain, max_minutes=60, subtotals=True
    )
    table = table.set_index("id")
    assert table["mapped_share"]["total"] < 0.95 and table["note"]["total"] == ""
    assert table["mapped_share"]["A / East"] < 0.999 and table["note"]["A / East"] == ""  # nor is a catchment


def test_awkward_facilities(results, river, plain):
    clinics = frame(point(50.4, 60.5), point(-300, 60), point(120, 60))
    table = results.aggregate(clinics, nearest=True, friction=river)
    assert table["mean"][:1].tolist() == means(results, box(0, 0, 50, 120)) and "impassable" in table["note"][0]
    assert np.isnan(table["mean"][1]) and "any passable cell" in table["note"][1]
    table = results.aggregate(frame(point(61, 65), point(67, 65)), nearest=True, friction=plain)
    assert table["mean"][0] == pytest.approx(mean_in(results, box(0, 0, 64, 120)), rel=1e-3)
    assert "shares its cell" in table["note"][1]
    assert "none of the areas" in results.aggregate(CLINICS, nearest=True, within=DISTRICTS[:1])["note"][1]


def test_mistakes_are_explained(results, river, tmp_path):
    mistakes = {
        "minutes per metre": {"friction": raster(tmp_path / "kmh.tif", np.full((120, 150), 5.0))},
        "0.0833 km/h": {"friction": raster(tmp_path / "seconds.tif", np.full((12, 15), 60 * WALK), size=1000)},
        "0.3 km/h": {"friction": raster(tmp_path / "hours.tif", np.full((12, 15), 1 / 5), size=1000)},
        "does not overlap": {"friction": raster(tmp_path / "far.tif", np.full((9, 9), WALK), col=900)},
        "areas overlap": {"within": pd.concat([DISTRICTS, frame(box(0, 0, 150, 120))], ignore_index=True)},
        "no polygons": {"within": CLINICS},
        "needs `friction`": {"max_minutes": 60},
        "not `max_distance`": {"friction": river, "max_distance": 5000},
        "both `land_cover` and `speeds`": {"land_cover": river},
        "is the input": {"friction": river, "save_minutes": river},
        "belongs to `nearest`": {"friction": river, "nearest": False},
    }
    for message, options in mistakes.items():
        with pytest.raises(InputError, match=message):
            results.aggregate(CLINICS, **{"nearest": True} | options)
