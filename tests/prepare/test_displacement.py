"""Points that were moved at random."""

import numpy as np
import pytest
from pydantic import ValidationError

from peoplegrid.config import Config
from peoplegrid.core.errors import InputError
from peoplegrid.prepare.prepared import PLACES
from tests.input_files import box, point, prepared, write_features, write_raster

ROW, COL = np.mgrid[:80, :80]
BUILDINGS = np.where(COL < 40, 2, 6).astype("f4") * (ROW < 60)


def displaced(folder, shapes, metres=1500, keys=None, **columns):
    columns = {"population": 100, "roofs": 20} | columns
    columns = {name: np.broadcast_to(values, len(shapes)) for name, values in columns.items()}
    config = Config(
        survey={"path": write_features(folder / "s.gpkg", shapes, **columns), "displacement": metres},
        exposure={"path": write_raster(folder / "e.tif", BUILDINGS), "column": "roofs"},
        covariates={"east": {"path": write_raster(folder / "c.tif", COL.astype("f4"))}},
        **(keys or {}),
    )
    return prepared(config, folder)


def test_places_are_those_from_which_simulated_moves_reach_the_point(tmp_path):
    rng, n = np.random.default_rng(0), 3_000_000
    cell = rng.choice(BUILDINGS.size, n, p=BUILDINGS.ravel() / BUILDINGS.sum(dtype=float))
    row, col = np.divmod(cell, 80) + rng.random((2, n))
    move = 15 * rng.random(n) * np.exp(2j * np.pi * rng.random(n))
    arrives = np.abs(col + 1j * row + move - (37 + 55j)) < 0.7
    result = displaced(tmp_path, [point(55, 37)])
    pieces = result.survey.pieces
    assert len(pieces.row) == PLACES and result.survey.clusters.exposure[0] == pytest.approx(20)
    for ours, theirs in ((pieces.row, row), (pieces.covariates[:, 0], col)):
        assert ours.mean() + 0.5 == pytest.approx(theirs[arrives].mean(), abs=0.6)
        assert ours.std() == pytest.approx(theirs[arrives].std(), rel=0.15)
    assert not any("off by" in note or "overlap" in note for note in result.notes)


def test_a_cluster_has_the_noise_of_its_own_cells_and_the_variance_between_its_places(tmp_path):
    cols = np.linspace(16, 24, 40)
    shapes, metres = [*(point(30, col) for col in cols), box(5, 5, 2, 5)], [*[1500] * 39, 500, None]
    people = np.rint(1000 * np.exp(0.1 * np.append(cols, 7.5)))
    survey = displaced(tmp_path, shapes, "moved", moved=np.array(metres, float), population=people).survey
    for pieces in (survey.pieces, survey.pieces.at_place(7)):
        share = pieces.exposure * pieces.share / 20
        np.testing.assert_allclose(np.bincount(pieces.cluster, share), 1)
        np.testing.assert_allclose(np.bincount(pieces.cluster, share**2 * pieces.concentration), 1 / 10)
    # A distance that is even up to R has a variance of R² / 6 along one axis. The ridge shrinks the slope a little.
    variance = survey.clusters.place_variance.to_numpy()
    assert variance[:39].mean() == pytest.approx(0.1**2 * 15**2 / 6, rel=0.3)
    assert variance[39] < variance[:39].mean() / 5 and variance[40] == 0


def test_places_keep_to_the_surveys_own_type_and_may_lie_on_the_grid_when_the_point_does_not(tmp_path):
    types = {"settlement": {"path": write_raster(tmp_path / "t.tif", (COL >= 40).astype("i2")), "column": "urban"}}
    shapes = [point(30, 38), point(30, 38), point(-8, 10), point(79, 10), point(30, 10)]
    result = displaced(tmp_path, shapes, keys=types, urban=[1, 0, 0, 0, 0], roofs=[20, 20, 20, 20, 0])
    pieces = result.survey.pieces
    assert (pieces.col[pieces.cluster == 0] >= 40).all() and (pieces.col[pieces.cluster == 1] < 40).all()
    assert np.bincount(pieces.cluster).tolist() == [PLACES, PLACES, PLACES, 1]
    assert any("Clusters 4 have no settled cell within reach" in note for note in result.notes)


def test_kilometres_another_unit_and_no_exposure_column_are_refused(tmp_path):
    with pytest.raises(InputError, match="Give it in metres"):
        displaced(tmp_path, [point(30, 30)], 5)
    with pytest.raises(InputError, match="in the map's unit"):
        displaced(tmp_path, [point(30, 30)], roofs=20_000)
    with pytest.raises(ValidationError, match=r"exposure\.column"):
        Config(survey={"path": "s.csv", "displacement": 5000}, exposure={"path": "e.tif"})


def test_a_point_with_the_villages_limit_is_not_put_in_the_town_beside_it(tmp_path):
    types = {"settlement": {"path": write_raster(tmp_path / "t.tif", (COL >= 40).astype("i2"))}}
    shapes = [*[point(30, 60)] * 20, *[point(30, 10)] * 20, point(30, 39)]
    pieces = displaced(tmp_path, shapes, "moved", types, moved=[*[600] * 20, *[1500] * 21]).survey.pieces
    assert np.mean(pieces.col[pieces.cluster == 40] >= 40) < 0.15  # it would be 0.65 by exposure and distance alone
