import numpy as np
import pytest

from peoplegrid.prepare import stage, unsettled
from peoplegrid.prepare.prepared import Pieces
from peoplegrid.runner.check import check
from tests.input_files import box, prepared, town, write_features, write_raster

ROW, COL = np.indices((41, 45))
EXPOSURE = np.where(COL > 42, np.nan, (COL < 15) * ((ROW + COL) % 3 > 0) * 2).astype("f4")
SETTLED = [box(6 * number, 2, 3, 3) for number in range(6)]
VILLAGE = box(10.5, 22, 3, 4)


def valley(folder, count=50, village=VILLAGE, **changes):
    """Settlement in the west, and one cluster in the unsettled east."""
    survey = write_features(folder / "s.gpkg", [*SETTLED, village], population=[30, 31, 35, 28, 40, 33, count])
    exposure, east = write_raster(folder / "e.tif", EXPOSURE), write_raster(folder / "c.tif", COL.astype("f4"))
    keys = {"survey": {"path": survey}, "exposure": {"path": exposure}, "covariates": {"east": {"path": east}}}
    return town(folder, **keys | changes)


@pytest.mark.parametrize(("budget", "side"), [(2000, 1), (150, 4), (100, 8)])
def test_squares_divide_the_unsettled_land_within_their_budget(tmp_path, monkeypatch, budget, side):
    monkeypatch.setattr(unsettled, "FEW_SQUARES", budget)
    result = prepared(valley(tmp_path), tmp_path)
    squares, pieces = result.unsettled.squares, result.survey.unsettled
    assert result.unsettled.side == side and len(squares.row) <= budget
    keys, area = np.unique((ROW // side * 100 + COL // side)[EXPOSURE == 0], return_counts=True)
    np.testing.assert_array_equal(squares.row // side * 100 + squares.col // side, keys)
    np.testing.assert_array_equal(squares.exposure, area)
    assert (EXPOSURE[squares.row, squares.col] == 0).all() and (squares.covariates[:, 0] == squares.col).all()
    assert np.bincount(pieces.cluster, pieces.share * pieces.exposure) == pytest.approx([3] * 6 + [12])


@pytest.mark.parametrize(
    ("count", "village", "has_squares"),
    [(0, VILLAGE, False), (50, box(11, 14, 1, 12), False), (500, box(11, 14, 1, 12), True)],
)
def test_squares_need_people_whom_the_exposure_does_not_explain(tmp_path, count, village, has_squares):
    assert (prepared(valley(tmp_path, count, village), tmp_path).unsettled is not None) == has_squares


def test_a_region_with_no_settlement_is_added_and_land_outside_all_regions_is_left_out(tmp_path):
    path = write_features(tmp_path / "r.gpkg", [box(0, 0, 41, 20), box(0, 20, 30, 25)], state=["west", "east"])
    result = prepared(
        valley(tmp_path, village=box(10, 16, 3, 3), regions={"path": path, "levels": ["state"]}), tmp_path
    )
    squares = result.unsettled.squares
    names = np.array(result.labels.regions)[squares.region, 0]
    np.testing.assert_array_equal(names, np.where(squares.col < 20, "west", "east"))
    assert squares.row[squares.col >= 20].max() < 30


@pytest.mark.parametrize(
    ("count", "preset", "is_refused"), [(50, "default", False), (0, "default", True), (50, "textbook", True)]
)
def test_check_accepts_a_counted_area_on_unsettled_land_if_people_live_there(tmp_path, count, preset, is_refused):
    known = {"path": write_features(tmp_path / "k.gpkg", [box(20, 20, 9, 9)], id=["camp"], population=[700])}
    errors = check(valley(tmp_path, count, known_totals=known, model={"preset": preset})).errors
    assert ["no settled cell" in error for error in errors] == ([True] if is_refused else [])


def test_squares_are_the_same_if_their_need_shows_only_after_the_layers_are_read(tmp_path, monkeypatch):
    early = prepared(valley(tmp_path), tmp_path).unsettled.squares
    monkeypatch.setattr(stage, "shows_people_off_the_map", lambda _, pieces: isinstance(pieces, Pieces))
    np.testing.assert_equal(prepared(valley(tmp_path), tmp_path).unsettled.squares.arrays(), early.arrays())


@pytest.mark.parametrize(("top", "is_fitted"), [(29.99, False), (28, True)])
def test_people_outside_the_regions_are_not_fitted_to_a_sliver_inside_them(tmp_path, top, is_fitted):
    path = write_features(tmp_path / "r.gpkg", [box(0, 0, 41, 20), box(0, 20, 30, 25)], state=["west", "east"])
    clusters, people = [*SETTLED, VILLAGE, box(top, 30, 4, 4)], [30, 31, 35, 28, 40, 33, 50, 400]
    survey = {"path": write_features(tmp_path / "t.gpkg", clusters, population=people)}
    result = prepared(valley(tmp_path, survey=survey, regions={"path": path, "levels": ["state"]}), tmp_path)
    assert result.survey.clusters["count"].iloc[7] == 400
    assert 6 in result.survey.unsettled.cluster and (7 in result.survey.unsettled.cluster) == is_fitted
