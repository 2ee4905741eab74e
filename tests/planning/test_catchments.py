import numpy as np
import pytest

from tests.query.support import frame, mean_in, point


@pytest.mark.parametrize("reach", [None, 2500])
def test_each_place_goes_to_its_nearest_facility(results, reach):
    sites = np.random.default_rng(0).uniform(-5, 130, (12, 2))
    table = results.aggregate(frame(*(point(*site) for site in sites)).to_crs(4326), nearest=True, max_distance=reach)
    cells, within = results.store.cells, (np.arange(10) + 0.5) / 10
    places = (cells.col + 1j * cells.row)[:, None] + (within + 1j * within[:, None]).ravel()
    metres = np.abs(places[..., None] - sites @ [1, 1j]) * 100 / 0.9996
    people = results.store.mean[:, None] / 100 * (metres.min(axis=2) < (reach or np.inf))
    wanted = np.bincount(metres.argmin(axis=2).ravel(), people.ravel()).tolist()
    not_reached = [results.store.mean.sum() - people.sum()] if reach else []
    assert table["mean"].tolist() == pytest.approx(wanted + not_reached, rel=3e-3)
    assert table.crs == 4326


def test_catchments_share_out_everyone_once(results):
    clinic = point(30, 30)
    table = results.aggregate(frame(clinic, None, point(99, 70), clinic, point(5000, 0)), nearest=True)
    assert table["mean"].isna().tolist() == [False, True, False, True, True]
    assert table["mean"].sum() == pytest.approx(results.total()["mean"][0], rel=1e-6)
    assert "same place as feature 0" in table["note"][3] and "outside the mapped area" in table["note"][4]


def test_one_facility(results):
    alone = frame(point(70, 60))
    assert results.aggregate(alone, nearest=True)["mean"][0] == pytest.approx(results.total()["mean"][0])
    circle = mean_in(results, point(70, 60).buffer(3000 * 0.9996, quad_segs=200))
    assert results.aggregate(alone, nearest=True, max_distance=3000)["mean"][0] == pytest.approx(circle, rel=1e-3)


def test_facilities_with_swapped_axes_get_nobody(results):
    clinics = frame(point(30, 30), point(99, 70)).to_crs(4326)
    table = results.aggregate(clinics.set_geometry(clinics.geometry.transform(np.fliplr)), nearest=True)
    assert table["mean"].isna().all() and table["note"].str.contains("swapped").all()


def test_a_facility_beyond_the_edge_serves_unless_it_is_far(results):
    near, far = (results.aggregate(frame(point(col, 60)), nearest=True) for col in (-500, -5000))
    assert near["mean"][0] == pytest.approx(results.total()["mean"][0])
    assert np.isnan(far["mean"][0]) and "far outside the mapped area" in far["note"][0]
