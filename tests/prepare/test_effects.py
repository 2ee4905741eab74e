from dataclasses import asdict

import numpy as np
import pytest
import shapely

from peoplegrid.config import Config
from peoplegrid.core.errors import InputError
from peoplegrid.prepare.prepared import EFFECT_COLUMN
from peoplegrid.public_copy.recognise import classes_that_are_clusters
from peoplegrid.runner.check import check
from tests.input_files import box, on_grid, point, prepared, town, write_features, write_raster, write_text

ROW, COL = np.indices((10, 10))
TEAMS = ["Amina", "amina ", "Bello", "Amina", "BELLO", "Bello"]


def surveyed(folder, effects, teams=TEAMS, **changes):
    """Six clusters of two cells, in rows 0 to 5 and in columns 2 and 3."""
    columns = {"population": np.arange(10, 16), "team": teams, "zone": ["dry", "Dry", "wet", "wet", "", "wet"]}
    path = write_features(folder / "s.gpkg", [box(row, 2, 1, 2) for row in range(6)], **columns)
    return town(folder, survey={"path": path}, effects=effects, **changes)


def zones(folder):
    shapes = [box(0, 0, 10, 3), box(0, 3, 10, 7)]
    return {"path": write_features(folder / "z.gpkg", shapes, name=["wet", "dry"]), "attribute": "name"}


def test_mapped_effects_reach_cells_and_pieces_and_a_column_stays_with_the_clusters(tmp_path, small_windows):
    soil = {"path": write_raster(tmp_path / "soil.tif", np.where(ROW < 4, 10, 2).astype("uint8"))}
    config = surveyed(tmp_path, {"eco": zones(tmp_path), "team": {"column": "team"}, "soil": soil})
    result = prepared(config, tmp_path)
    assert result.labels.effects == {"eco": ["dry", "wet"], "soil": ["2", "10"]}
    assert result.cells.classes.dtype == result.survey.pieces.classes.dtype == np.uint8
    assert (on_grid(result, result.cells.classes[:, 0]) == (COL < 3)).all()
    assert (on_grid(result, result.cells.classes[:, 1]) == (ROW < 4)).all()
    assert result.survey.pieces.classes.T.tolist() == [[1, 0] * 6, [1] * 8 + [0] * 4]
    teams = result.survey.clusters[EFFECT_COLUMN.format(name="team")]
    assert list(teams) == ["Amina", "Amina", "Bello", "Amina", "Bello", "Bello"]
    assert "Amina" not in str(asdict(result.labels)) and result.notes == []
    assert check(config).read["Effects"] == (
        "eco, mapped: 2 classes (dry, wet); soil, mapped: 2 classes (2, 10); "
        "team, averaged out of the map: 2 classes (Amina, Bello)"
    )


def test_a_column_stands_for_the_map_of_an_effect_where_it_is_filled_in(tmp_path):
    result = prepared(surveyed(tmp_path, {"eco": zones(tmp_path) | {"column": "zone"}}), tmp_path)
    assert list(result.survey.pieces.classes[:, 0]) == [0, 0, 0, 0, 1, 1, 1, 1, 1, 0, 1, 1]
    assert (on_grid(result, result.cells.classes[:, 0]) == (COL < 3)).all()


def test_clusters_without_geometry_need_the_column(tmp_path):
    path = write_text(tmp_path / "s.csv", "population,a,zone\n5,1,wet\n6,2,dry\n7,2,wet\n8,1,wet\n")
    keys = {"survey": {"path": path}, "exposure": town(tmp_path).exposure.model_dump() | {"column": "a"}}
    result = prepared(Config(**keys, effects={"eco": zones(tmp_path) | {"column": "zone"}}), tmp_path)
    assert list(result.survey.pieces.classes[:, 0]) == [1, 0, 1, 1] and len(result.cells.classes) == 100
    with pytest.raises(InputError, match=r"no coordinates, so effects\.eco cannot be read"):
        prepared(Config(**keys, effects={"eco": zones(tmp_path)}), tmp_path)


def test_a_displaced_cluster_has_the_class_of_each_of_its_places(tmp_path):
    path = write_features(tmp_path / "s.gpkg", [point(3, 3), point(7, 4)], population=[5, 6], a=[2, 2])
    exposure = {"path": str(tmp_path / "town.tif"), "column": "a"}
    survey = {"path": path, "displacement": 200}
    config = town(tmp_path, survey=survey, exposure=exposure, effects={"eco": zones(tmp_path)})
    pieces = prepared(config, tmp_path).survey.pieces
    assert (pieces.classes[:, 0] == (pieces.col < 3)).all() and set(pieces.at_place(0).classes.shape) == {2, 1}
    assert 0.3 < pieces.classes[pieces.cluster == 0].mean() < 0.7


def test_known_totals_alone_take_mapped_effects_only(tmp_path):
    path = write_features(tmp_path / "k.gpkg", [box(0, 0, 5, 10)], id=["a"], population=[70])
    keys = {"survey": None, "known_totals": {"path": path}}
    pieces = prepared(town(tmp_path, **keys, effects={"eco": zones(tmp_path)}), tmp_path).survey.pieces
    assert (pieces.classes[:, 0] == (pieces.col < 3)).all()
    with pytest.raises(InputError, match=r"every layer needs a `path`\. Give one for team"):
        prepared(town(tmp_path, **keys, effects={"team": {"column": "team"}}), tmp_path)


def test_unsettled_land_has_no_classes(tmp_path):
    exposure = {"path": write_raster(tmp_path / "e.tif", 2.0 * (ROW != 5))}
    result = prepared(surveyed(tmp_path, {"eco": zones(tmp_path)}, exposure=exposure), tmp_path)
    assert result.unsettled.squares.classes is None and result.survey.unsettled.classes is None
    assert result.cells.classes.shape == (90, 1)


@pytest.mark.parametrize(
    ("teams", "message"),
    [
        (["a", "", "b", None, "a", "b"], r"s\.gpkg, feature 2, 4: `team` is empty"),
        (["a", "A", "a ", "a", "a", "a"], "`team` is the same for every cluster"),
        (list("abcdea"), "`team` has 5 classes for 6 clusters"),
    ],
)
def test_a_column_that_cannot_be_an_effect(tmp_path, teams, message):
    with pytest.raises(InputError, match=message):
        prepared(surveyed(tmp_path, {"team": {"column": "team"}}, teams), tmp_path)


def test_a_map_of_one_class_or_of_too_many(tmp_path):
    def classes(n):
        exposure = {"path": write_raster(tmp_path / "e.tif", np.ones((20, 20)))}
        soil = {"path": write_raster(tmp_path / "soil.tif", np.arange(400, dtype="int16").reshape(20, 20) % n)}
        return prepared(surveyed(tmp_path, {"soil": soil}, exposure=exposure), tmp_path).cells.classes[:, 0]

    assert (classes(256) == np.arange(400) % 256).all()
    with pytest.raises(InputError, match=r"`effects\.soil` has 257 classes; the limit is 256.*`regions`"):
        classes(257)
    with pytest.raises(InputError, match=r"`effects\.soil` has the one class `0`"):
        classes(1)


def test_teams_that_each_had_their_own_regions_are_reported(tmp_path):
    regions = {"path": write_raster(tmp_path / "r.tif", (ROW // 2).astype("uint8")), "levels": ["ward"]}
    for teams, is_reported in (("aabbaa", True), ("aabbab", False)):
        config = surveyed(tmp_path, {"team": {"column": "team"}}, list(teams), regions=regions)
        assert ("never varies within one class of `regions`" in str(prepared(config, tmp_path).notes)) == is_reported


def test_classes_that_are_clusters_are_recognised_for_an_export(tmp_path):
    soil = np.where(COL < 5, 1, 2).astype("uint8")
    soil[0, 2:4], soil[2:5:2, 2:4], soil[5, 2], soil[1, 2:6] = 3, 4, 5, 6  # one cluster, two, half of one, one and more
    result = prepared(surveyed(tmp_path, {"soil": {"path": write_raster(tmp_path / "soil.tif", soil)}}), tmp_path)
    assert classes_that_are_clusters(result, "soil") == ["3", "4"]


@pytest.mark.parametrize("has_rest", [True, False])
def test_classes_drawn_from_the_outlines_of_clusters_that_cut_cells_are_recognised(tmp_path, has_rest):
    """Without a polygon for the rest of the map, every cell takes the class of the nearest cluster."""
    outlines, names = [box(row + 0.3, col + 0.3, 2, 2) for row in (2, 12) for col in (2, 12)], list("abcd")
    survey = {"path": write_features(tmp_path / "s.gpkg", outlines, population=[40, 30, 20, 50])}
    exposure = {"path": write_raster(tmp_path / "e.tif", np.full((20, 20), 2.0))}
    rest = [box(0, 0, 20, 20) - shapely.union_all(outlines)] * has_rest
    path = write_features(tmp_path / "z.gpkg", outlines + rest, name=names + ["rest"] * has_rest)
    config = town(tmp_path, survey=survey, exposure=exposure, effects={"site": {"path": path, "attribute": "name"}})
    assert classes_that_are_clusters(prepared(config, tmp_path), "site") == names
