import geopandas as gpd
import numpy as np
import pyproj
import pytest
import shapely

from peoplegrid.core.errors import InputError
from peoplegrid.geo.grid import Grid
from tests.query.support import CRS, box, frame, make_results, mean_in, point

A, B = box(10, 10, 60, 50), box(40, 30, 90, 80)


def test_features_that_share_an_id_form_one_zone_and_overlap_once(results):
    zones = frame(A, B, box(0, 0, 5, 5), ward=["01", "01", "NA"], state=["x", "x", "y"], part=[1, 2, 3])
    table = results.aggregate(zones, id="Ward")
    assert table["id"].tolist() == ["01", "NA"]
    assert table["mean"][0] == pytest.approx(mean_in(results, A | B))
    assert table.geometry[0].equals(A | B)
    assert table["state"].tolist() == ["x", "y"]
    assert "part" not in table


def test_odd_shapes_each_get_a_right_answer_and_cost_no_other(results):
    bow_tie = shapely.Polygon([point(10, 10), point(60, 50), point(60, 10), point(10, 50)])
    overlapping = shapely.GeometryCollection([A, B, point(100, 100)])
    line, flat = shapely.LineString([point(1, 1), point(9, 9)]), shapely.Polygon([point(1, 1)] * 4)
    shapes = [bow_tie, overlapping, shapely.MultiPolygon([A, B]), None, shapely.Polygon(), line, flat, A]
    table = results.aggregate(frame(*shapes))
    wanted = [mean_in(results, shape) for shape in (shapely.make_valid(bow_tie), A | B, A | B, A)]
    assert table["mean"][[0, 1, 2, 7]].tolist() == pytest.approx(wanted)
    assert table.loc[3:6, "mean":"q975"].isna().all(axis=None)
    assert "repaired" in table["note"][0] and not table["note"][7]
    for position, reason in {3: "missing", 4: "missing", 5: "give it a buffer", 6: "no area"}.items():
        assert table["note"][position].startswith(f"feature {position}") and reason in table["note"][position]


def test_a_mistyped_vertex_costs_no_other_zone(results):
    table = results.aggregate(frame(A, shapely.box(0, 0, 1e12, 1e6)).set_crs(32632, allow_override=True))
    assert table["note"][0] == "outside the mapped area" and "not on the globe" in table["note"][1]


def test_a_bad_part_of_a_zone_is_named(results):
    table = results.aggregate(frame(A, None, B, ward=["a", "a", None]), id="ward")
    assert table["id"].tolist() == ["a", "feature 2 (no id)"]
    assert table["mean"][0] == pytest.approx(mean_in(results, A))
    assert table["note"][0].startswith("feature 1 is left out")


def test_unsettled_is_zero_and_unmapped_is_missing(results):
    cells = results.store.cells
    col = min(set(range(140)) - set(cells.col[cells.row == 0]))
    shapes = box(col, 0, col + 1, 1), box(142, 5, 148, 9), box(-900, 0, -800, 9), box(130, -10, 150, 30)
    table = results.aggregate(frame(*shapes), above=0)
    assert (table.loc[0, "mean":"p_above"] == 0).all()
    assert table.loc[1:2, "mean":"p_above"].isna().all(axis=None)
    assert table["mapped_share"].tolist() == pytest.approx([1, 0, 0, 0.375])
    assert table["note"].tolist() == [
        "no mapped settlement",
        *["outside the mapped area"] * 2,
        "37.5% of its area is mapped",
    ]
    assert table["mean"][3] == pytest.approx(mean_in(results, shapes[3]))


@pytest.mark.parametrize("radius", [1, 0.01, 1e-5])
def test_a_speck_is_still_inside_or_outside(results, radius):
    table = results.aggregate(frame(*(point(col, 50.5).buffer(radius) for col in (50.5, 145.5, -20.5))))
    assert table["mapped_share"].tolist() == [1, 0, 0]
    assert 0 <= table["mean"][0] < 0.1


def test_a_point_stands_for_its_cell(results):
    row, col, mean = results.store.cells.row[7], results.store.cells.col[7], results.store.mean[7]
    inside = [point(col + 0.1, row + 0.9), point(col + 0.8, row + 0.2)]
    table = results.aggregate(frame(*inside, shapely.MultiPoint(inside)).to_crs(4326))
    assert table["mean"].tolist() == pytest.approx([mean] * 3)


def test_buffers_are_true_metres_in_any_crs(results):
    road = shapely.LineString([point(10, 10), point(70, 40), point(120, 30)])
    wanted = [
        mean_in(results, shape.buffer(2000 * 0.9996, quad_segs=200)) for shape in (point(70, 60), road)
    ]  # UTM's scale
    for crs in (CRS, 4326, 3857):
        table = results.aggregate(frame(point(70, 60), road).to_crs(crs), buffer=2000)
        assert table["mean"].tolist() == pytest.approx(wanted, rel=1e-3)
        assert table.crs == crs


def test_buffers_are_the_same_when_threads_share_them(results, monkeypatch):
    zones = frame(*(point(20 * n, 60) for n in range(1, 6)), None, reach=[500, 900, -1, 0, 1500, 700])
    together = results.aggregate(zones, buffer="reach")
    monkeypatch.setattr("peoplegrid.query.zones.BATCH", 2)
    assert results.aggregate(zones, buffer="reach").equals(together)


def test_buffers_from_a_column(results):
    zones = frame(*[point(70, 60)] * 3, reach=["1500", "", "-3"])
    table = results.aggregate(zones, buffer="reach")
    assert table["mean"][0] == results.aggregate(zones, buffer=1500)["mean"][0]
    assert table["mean"][1:].isna().all() and table["note"][1:].str.contains("`reach` is not").all()
    assert zones.geometry.notna().all() and not zones.attrs


def test_long_edges_do_not_cut_corners(tmp_path):
    grid = Grid(pyproj.CRS(32633).to_wkt(), 492_000, 6_657_000, 100, 100, 120, 150)  # around 15° E, 60° N
    results = make_results(tmp_path, grid=grid)
    north = gpd.GeoDataFrame(geometry=[shapely.box(10, 60, 20, 61), shapely.box(-180, -90, 180, 90)], crs=4326)
    exact = north[:1].segmentize(0.001).to_crs(32633)[0] & shapely.box(*grid.bounds)
    total = results.total()["mean"][0]
    assert 0.2 < mean_in(results, exact) / total < 0.8
    assert results.aggregate(north)["mean"].tolist() == pytest.approx([mean_in(results, exact), total], rel=1e-4)


def test_a_country_across_the_antimeridian(tmp_path):
    results = make_results(tmp_path, grid=Grid(pyproj.CRS(4326).to_wkt(), 179.93, -17, 0.001, 0.001, 120, 150))
    halves = [shapely.box(179.9, -18, 180, -16), shapely.box(-180, -18, -179.9, -16)]
    table = results.aggregate([*halves, shapely.MultiPolygon(halves)])
    total = results.total()["mean"][0]
    assert [table["mean"][:2].sum(), table["mean"][2]] == pytest.approx([total, total])
    clinics = [shapely.Point(179.97, -17.05), shapely.Point(-179.97, -17.05)]
    assert results.aggregate(clinics, nearest=True)["mean"].tolist() == pytest.approx(table["mean"][:2], rel=1e-4)
    assert results.aggregate(clinics, buffer=30_000)["mean"].tolist() == pytest.approx([total, total])


def test_attributes_named_like_our_columns_are_kept_apart(results):
    table = results.aggregate(frame(A, B, id=[7, 7], Mean=[1.5, 2.5], input_mean=["a", "b"], ward=["x", "y"]), "ward")
    assert table["id"].tolist() == ["x", "y"]
    kept = table[["input_id", "input_Mean", "input_input_mean"]]
    assert kept.to_numpy().tolist() == [[7, 1.5, "a"], [7, 2.5, "b"]]
    assert (table["mean"] > 100).all()


def test_without_an_id_zones_take_a_unique_id_column_or_the_index(results):
    assert results.aggregate(frame(A, B, id=[7.0, 8.0]))["id"].tolist() == ["7", "8"]
    table = results.aggregate(frame(A, B, id=[7, 7]).set_axis(["a", "b"]))
    assert (table["id"].tolist(), table["input_id"].tolist()) == (["a", "b"], [7, 7])
    assert np.array_equal(results.draws(frame(A, B, ward=["01", "1"]).set_index("ward"), "ward").zone, ["01", "1"])


@pytest.mark.parametrize(
    ("options", "note"),
    [({}, "only its own cell"), ({"buffer": 5}, "in metres"), ({"nearest": True, "max_distance": 5}, "in metres")],
)
def test_a_catchment_without_its_metres_is_noted(results, options, note):
    clinic = frame(point(70.5, 40.5))
    assert note in results.aggregate(clinic, **options)["note"][0]
    assert results.aggregate(clinic, buffer=100)["note"][0] == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"buffer": "5km"}, "5000 for 5 km"),
        ({"buffer": "1.500"}, "as 1500"),
        ({"above": "20.000"}, "as 20000"),
        ({"below": "20,000"}, "as 20000"),
        ({"nearest": True, "max_distance": "10.000"}, "as 10000"),
    ],
)
def test_a_typed_number_that_could_be_misread_is_refused(results, options, message):
    with pytest.raises(InputError, match=message):
        results.aggregate(frame(point(70, 40)), **options)


@pytest.mark.parametrize("options", [{"buffer": 500}, {"nearest": True, "max_distance": 500}])
def test_points_that_share_a_name_are_noted(results, options):
    clinics = frame(point(20, 20), point(70, 40), point(100, 90), name=["St Mary", "Central", "St Mary"])
    notes = results.aggregate(clinics, id="name", **options)["note"].tolist()
    assert notes[:2] == ["2 points have this id, and are counted together", ""]


def test_a_tangled_line_is_not_buffered(results):
    tangle = shapely.LineString([point(*place) for place in np.random.default_rng(0).uniform(0, 99, (2000, 2))])
    table = results.aggregate(frame(tangle, shapely.LineString(tangle.coords[:20])), buffer=5)
    assert table["mean"].isna().tolist() == [True, False] and "crosses itself" in table["note"][0]
