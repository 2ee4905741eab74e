"""The exposure inside outlines that cut cells, against the houses that they really hold."""

import geopandas as gpd
import numpy as np
import pytest
import shapely

from tests.input_files import NORTH, UTM, WEST, box, prepared, town, write_features, write_raster

SIDE = 120  # cells


@pytest.fixture(scope="module")
def houses():
    """225 hamlets. Each house stands in the middle of a square of 10 m."""
    rng = np.random.default_rng(0)
    centres = (np.indices((15, 15)).reshape(2, -1).T + rng.uniform(0.35, 0.65, (225, 2))) * 800
    hamlet = np.repeat(np.arange(225), rng.integers(20, 81, 225))
    radius, angle = 100 * np.sqrt(rng.random(len(hamlet))), rng.uniform(0, 2 * np.pi, len(hamlet))
    east, south = (centres[hamlet] + radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])).T // 10 * 10 + 5
    table = {"id": hamlet, "east": east, "south": south, "population": rng.poisson(5, len(hamlet))}
    return gpd.GeoDataFrame(table, geometry=shapely.points(WEST + east, NORTH - south), crs=UTM).drop_duplicates(
        "geometry"
    )


def raster(houses, path, size):
    edges = np.arange(0, 100 * SIDE + 1, size)
    return {"path": write_raster(path, np.histogram2d(houses.south, houses.east, [edges, edges])[0].astype("f4"), size)}


def surveyed(folder, houses, outlines, exposure):
    """The prepared survey, and the true houses in each cluster."""
    cluster, house = shapely.STRtree(houses.geometry).query(outlines, "contains")
    people = np.bincount(cluster, houses.population.to_numpy()[house], len(outlines))
    keys = {
        "survey": {"path": write_features(folder / "s.gpkg", outlines, population=people)},
        "grid": {"boundary": write_features(folder / "b.gpkg", [box(0, 0, SIDE, SIDE)]), "resolution": 100},
    }
    return prepared(town(folder, exposure=exposure, **keys), folder), np.bincount(cluster, minlength=len(outlines))


def hulls(houses, margin):
    return houses[houses.id % 3 > 0].dissolve("id").convex_hull.buffer(margin).to_numpy()


@pytest.mark.parametrize("kind", ["points", "roofs", "areas", "fine raster", "a further map"])
def test_footprints_and_finer_rasters_give_what_lies_inside(tmp_path, houses, kind):
    shapes = houses.geometry if kind == "points" else houses.buffer(2, cap_style="square")
    exposure = {"path": write_features(tmp_path / "h.gpkg", shapes)} | ({"measure": "area"} if kind == "areas" else {})
    if kind == "fine raster":
        exposure = raster(houses, tmp_path / "e.tif", 10)
    if kind == "a further map":
        exposure = raster(houses, tmp_path / "e.tif", 100) | {"also": {"roofs": exposure}}
    halves = shapely.intersection(hulls(houses, 20)[:15], box(0, 0, 3.7, SIDE))  # a line cuts through these hamlets
    result, truth = surveyed(
        tmp_path, houses, np.append(halves[shapely.area(halves) > 0], hulls(houses, 20)[15:]), exposure
    )
    np.testing.assert_allclose(result.survey.clusters.exposure / (16 if kind == "areas" else 1), truth, rtol=2e-3)


@pytest.mark.parametrize("size", [100, 50])
@pytest.mark.parametrize("margin", [20, 50])
def test_the_survey_tells_that_outlines_hold_their_edge_cells(tmp_path, houses, size, margin):
    result, truth = surveyed(tmp_path, houses, hulls(houses, margin), raster(houses, tmp_path / "e.tif", size))
    clusters = result.survey.clusters
    assert clusters.exposure.sum() == pytest.approx(truth.sum(), rel=0.03)
    assert 0 < clusters.exposure_sd.mean() < 0.05 and any("follow the houses" in note for note in result.notes)


def test_outlines_that_cut_through_settlement_keep_their_shares_of_area(tmp_path, houses):
    corners = np.random.default_rng(1).uniform(0, SIDE - 8, (400, 2))
    outlines = np.array([box(row, col, 7.3, 6.4) for row, col in corners])
    result, _ = surveyed(tmp_path, houses, outlines, raster(houses, tmp_path / "e.tif", 100))
    pieces = result.survey.pieces
    cells = [box(row, col) for row, col in zip(pieces.row, pieces.col, strict=True)]
    np.testing.assert_allclose(pieces.share, shapely.area(shapely.intersection(cells, outlines[pieces.cluster])) / 1e4)
    assert "exposure_sd" not in result.survey.clusters


@pytest.mark.parametrize(("moved", "kinds"), [(0, []), (8, ["outlines"])])
def test_outlines_in_the_wrong_place_put_the_total_in_doubt(tmp_path, moved, kinds):
    rng = np.random.default_rng(0)
    exposure = np.kron(rng.lognormal(0, 1, (15, 15)), np.ones((8, 8))).astype("f4")
    corners = 8 * np.indices((14, 14)).reshape(2, -1).T
    people = rng.poisson([3 * exposure[row : row + 8, col : col + 8].sum() for row, col in corners])
    outlines = [box(row + moved * rng.random(), col + moved * rng.random(), 8, 8) for row, col in corners]
    survey = {"path": write_features(tmp_path / "s.gpkg", outlines, population=people)}
    result = prepared(
        town(tmp_path, survey=survey, exposure={"path": write_raster(tmp_path / "e.tif", exposure)}), tmp_path
    )
    assert [kind for kind, _ in result.doubts] == kinds


@pytest.mark.parametrize(("n_missed", "people", "kinds"), [(3, 200, []), (5, 200, ["outlines"]), (5, 8, [])])
def test_a_few_outlines_with_people_but_hardly_a_building_are_named(tmp_path, n_missed, people, kinds):
    corners = 2 * np.indices((14, 14)).reshape(2, -1).T
    exposure, counts = np.full((28, 28), 12, "f4"), np.random.default_rng(0).poisson(200, len(corners))
    exposure[:2, : 2 * n_missed], counts[:n_missed] = 0.5, people
    survey = {"path": write_features(tmp_path / "s.gpkg", [box(*at, 2, 2) for at in corners], population=counts)}
    result = prepared(
        town(tmp_path, survey=survey, exposure={"path": write_raster(tmp_path / "e.tif", exposure)}), tmp_path
    )
    assert [kind for kind, _ in result.doubts] == kinds
