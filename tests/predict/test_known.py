"""Known totals from the plan to rasters and queries, against cell-by-cell answers."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import peoplegrid
from peoplegrid.population.known import Membership
from tests.predict.helpers import assert_intervals_hold, at_cells, mapped, planned, read
from tests.query.support import box, cell_draws, cell_shares, frame, point

WEST = shapely.Polygon([point(0, 0), point(80.3, 0), point(50.6, 70.2), point(0, 70.2)])
EAST = shapely.Polygon([point(80.3, 0), point(140, 0), point(140, 70.2), point(50.6, 70.2)])
VAGUE, NOBODY = box(0, 70.2, 40.5, 120), box(100.5, 90, 140, 120)
COUNTED = [(WEST, 21_000, 0), (EAST, 26_000, 0), (VAGUE, 9000, 150), (NOBODY, 0, 0)]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    layout = planned(tmp_path_factory.mktemp("known"), COUNTED, ages=True, empty=True)
    return peoplegrid.open(mapped(layout, coarser=[10]).root)


def brute_force(results, zone):
    """Expected people, from every cell's draws."""
    raw, areas = cell_draws(results), results.store.known
    within, rest = [], zone
    for (shape, _, _), total in zip(COUNTED, areas.total, strict=True):
        within.append(cell_shares(results, zone & shape) @ raw / (cell_shares(results, shape) @ raw) * total)
        rest -= shape
    return sum(within) + cell_shares(results, rest) @ raw * areas.factor[-1]


@pytest.mark.parametrize("expected", [False, True])
def test_exact_totals_hold_in_every_draw_where_areas_share_cells(results, expected):
    draws = results.draws(frame(WEST, EAST, WEST | EAST, NOBODY, box(-50, -50, 200, 70.2)), expected=expected)
    np.testing.assert_allclose(draws, np.repeat([[21_000], [26_000], [47_000], [0], [47_000]], 200, axis=1), rtol=1e-12)


def test_slivers_of_reprojection_and_rounding_change_nothing(results):
    lonlat = frame(WEST.segmentize(300), EAST.segmentize(300)).to_crs(4326).set_precision(1e-6)
    table = results.aggregate(lonlat)
    assert table["sd"].tolist() == [0, 0] and table["q50"].tolist() == [21_000, 26_000]
    assert table["mean"].tolist() == pytest.approx([21_000, 26_000], rel=1e-9)


def test_a_missing_cell_is_no_sliver(results):
    cells = results.store.cells
    cell = np.argmax(results.store.mean * (cell_shares(results, WEST) > 0.999))
    hole = box(cells.col[cell], cells.row[cell], cells.col[cell] + 1, cells.row[cell] + 1)
    table = results.aggregate(frame(WEST - hole, hole, hole | EAST))
    assert table["mean"].tolist() == pytest.approx(
        np.array([-1, 1, 1]) * results.store.mean[cell] + [21_000, 0, 26_000]
    )
    assert table["sd"].tolist() == pytest.approx([table["sd"][1]] * 3, rel=0.1)


def test_a_zone_across_areas_agrees_with_brute_force(results):
    zone = point(62, 72).buffer(4700, quad_segs=3)
    np.testing.assert_allclose(results.draws(frame(zone), expected=True)[0], brute_force(results, zone), rtol=1e-5)


def test_people_in_part_of_an_exact_area_are_binomial(results):
    zone = frame(WEST - box(0, 0, 25, 25))
    people, expected = (results.draws(zone, expected=flag).to_numpy()[0] for flag in (False, True))
    assert expected.mean() > 0.7 * 21_000
    assert np.std((people - expected) / np.sqrt(expected * (1 - expected / 21_000))) == pytest.approx(1, abs=0.15)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(5, 135), st.floats(5, 115), st.floats(300, 9000))
def test_splitting_a_zone_conserves_it_in_every_draw(results, col, row, radius):
    zone, knife = box(10.2, 5.5, 130.1, 110.9), point(col, row).buffer(radius)
    whole, one, other = results.draws(frame(zone, zone & knife, zone - knife), expected=True).fillna(0)
    np.testing.assert_allclose(one + other, whole, rtol=1e-5)


def test_groups_add_up_to_the_exact_total(results):
    draws = results.draws(frame(WEST), group=["f", "m"])
    assert (draws.sum("group") == 21_000).all() and (draws.std("draw") > 10).all()


def test_a_gis_finds_the_totals_in_the_mean_raster(results):
    sums = [cell_shares(results, shape) @ at_cells(results.layout) for shape in (WEST, EAST)]
    assert sums == pytest.approx([21_000, 26_000], rel=1e-4)


def test_rasters_agree_with_queries(results):
    layout, zone = results.layout, box(30, 20, 110, 100)
    assert cell_shares(results, zone) @ at_cells(layout) == pytest.approx(
        results.aggregate(frame(zone))["mean"][0], 1e-5
    )
    for layer, group in (("", "all"), ("under5", "under5"), ("x10", "all")):
        assert read(layout, layer).clip(0).sum(dtype=float) == pytest.approx(
            results.total(group=group)["mean"][0], 1e-5
        )
    assert not read(layout, "upper")[90:, 101:140].any() and not read(layout)[90:, 101:140].any()
    assert not (layout.store / "membership").exists()


@pytest.mark.parametrize("side", [0.8, 2.5, 6.5, 14.5, 30])
def test_cell_intervals_hold_for_areas_of_any_size(tmp_path, side):
    """With empty patches, the smallest areas are left empty in many draws."""
    plain = peoplegrid.open(mapped(planned(tmp_path / "plain", empty=True, height=30, width=40, settled=0.7)).root)
    corners = np.arange(0, 30, side)
    shapes = [box(x, y, min(x + side, 30), min(y + side, 30)) for x in corners for y in corners]
    means = plain.aggregate(frame(*shapes))["mean"]
    counted = [(shape, round(mean * 9 + 1) * (mean > 0.01), 0) for shape, mean in zip(shapes, means, strict=True)]
    layout = mapped(planned(tmp_path / "known", counted, empty=True, height=30, width=40, settled=0.7))
    results, cells = peoplegrid.open(layout.root), plain.store.cells
    counts = np.array([count for _, count, _ in counted])
    assert (results.draws(frame(*shapes)) == counts[:, None]).all()
    assert (results.total()["q025"][0], results.total()["q975"][0]) == (counts.sum(), counts.sum())
    squares = frame(*map(box, cells.col, cells.row, cells.col + 1, cells.row + 1))
    np.testing.assert_allclose(at_cells(layout), results.aggregate(squares)["mean"], rtol=1e-4, atol=1e-6)
    assert_intervals_hold(results.draws(squares).to_numpy(), at_cells(layout, "lower"), at_cells(layout, "upper"))
    drawn = Membership.load(layout.plan / "membership").drawn.mean()
    assert drawn > 0.9 if side < 3 else drawn < 0.3 or side < 14


def test_areas_that_overlap_a_little_keep_their_own_totals(tmp_path):
    one, other = box(0, 0, 70.3, 100), box(70, 0, 140, 100)
    results = peoplegrid.open(mapped(planned(tmp_path, [(one, 40_000, 0), (other, 45_000, 0)])).root)
    assert (results.draws(frame(one, other, one | other)) == np.array([[40_000], [45_000], [85_000]])).all()
