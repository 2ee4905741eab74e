import numpy as np
import pytest
import shapely
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from peoplegrid.core.errors import InputError
from peoplegrid.population import zones as module
from tests.query.support import DRAWS, box, cell_draws, cell_shares, frame, make_results, make_shares, point

places = st.tuples(st.floats(-10, 160), st.floats(-10, 130)).map(lambda place: point(*np.round(place, 3)))
quick = settings(max_examples=25, deadline=None, derandomize=True)
RING = point(70, 60).buffer(5000).difference(point(62.3, 55.1).buffer(1500))


@pytest.mark.parametrize("shape", [RING, box(3.5, 7.25, 131.1, 99.9), box(-50, -50, 500, 500)])
@pytest.mark.parametrize("fixture", ["results", "aged"])
def test_expected_draws_are_the_sum_over_cells(request, fixture, shape):
    results = request.getfixturevalue(fixture)
    found = results.draws(frame(shape), expected=True)
    assert found.dims == ("zone", "draw")
    np.testing.assert_allclose(found[0], cell_shares(results, shape) @ cell_draws(results), rtol=1e-5)


def test_taking_cells_off_a_block_keeps_an_empty_draw_at_zero(tmp_path):
    results = make_results(tmp_path, empty=True, height=4, width=16, settled=0.9)  # one block, of two patches
    zone = box(0, 0, 4, 4)
    wanted = cell_shares(results, zone) @ cell_draws(results)
    assert cell_shares(results, zone).mean() > 0.5 and 0 < (wanted == 0).mean() < 1
    np.testing.assert_allclose(results.draws(frame(zone), expected=True)[0], wanted, rtol=1e-4, atol=0)


@quick
@given(corners=st.lists(places, min_size=3, max_size=9), cuts=st.lists(places, min_size=2, max_size=7))
def test_any_split_conserves_the_expected_total_in_every_draw(aged, corners, cuts):
    zone = shapely.make_valid(shapely.Polygon(corners), method="structure", keep_collapsed=False) | box(60, 50, 70, 60)
    pieces = shapely.get_parts(shapely.polygonize([shapely.union_all([zone.boundary, shapely.LineString(cuts)])]))
    pieces = [piece for piece in pieces if zone.contains(piece.point_on_surface())]
    assume(abs(shapely.area(pieces).sum() - zone.area) < 1e-3)  # a cut along an edge can defeat polygonize
    found = aged.draws(frame(zone, *pieces), expected=True, group=["all", "under5"])
    np.testing.assert_allclose(found[1:].sum("zone"), found[0], rtol=1e-5)


def test_summaries_match_a_brute_force_simulation_of_every_cell(results):
    zone = box(20, 20, 32, 32)
    rates = cell_draws(results)[cell_shares(results, zone) > 0.5]
    simulated = np.random.default_rng(0).poisson(rates, (50, *rates.shape)).sum(axis=1).ravel()
    found = results.aggregate(frame(zone)).iloc[0]
    assert found["mean"] == pytest.approx(simulated.mean(), rel=0.002)
    assert found["sd"] == pytest.approx(simulated.std(), rel=0.05)
    expected = np.quantile(simulated, [0.05, 0.5, 0.95])
    assert found[["q05", "q50", "q95"]].tolist() == pytest.approx(expected, abs=0.25 * simulated.std())


def test_count_noise_is_poisson_and_independent_between_distinct_zones(results):
    cell = results.store.mean.argmax()
    row, col = int(results.store.cells.row[cell]), int(results.store.cells.col[cell])
    zones = frame(*(box(col + i / 40, row, col + (i + 1) / 40, row + 1) for i in range(40)))
    expected = results.draws(zones, expected=True).values
    noise = (results.draws(zones).values - expected) / np.sqrt(expected)
    assert noise.mean() == pytest.approx(0, abs=0.04)
    assert noise.std() == pytest.approx(1, abs=0.04)
    assert np.abs(np.corrcoef(noise) - np.eye(40)).max() < 4.5 / np.sqrt(DRAWS)


def test_a_zone_has_one_answer_however_it_is_written_and_whatever_else_is_asked(aged, monkeypatch):
    alone = aged.draws(frame(RING))[0].values
    spellings = [RING, RING.reverse(), RING.segmentize(50), shapely.MultiPolygon([RING])]
    monkeypatch.setattr(module, "CHUNK_DRAWS", 2 * DRAWS)
    assert (aged.draws(frame(box(0, 0, 9, 9), *spellings, box(5, 5, 90, 90)))[1:-1] == alone).all()
    assert (aged.draws(frame(RING).to_crs(4326))[0] == alone).all()
    assert (aged.draws(frame(RING), group=["f", "all"])[0, 1] == alone).all()


@pytest.mark.parametrize("groups", [["f", "m"], ["under5", "5_14", "f15plus", "m15plus"], None])
def test_groups_sum_to_the_total_in_every_draw_even_when_asked_apart(aged, groups):
    zones = frame(RING, box(70, 60, 73, 62), box(-5, -5, 200, 200))
    assert (sum(aged.draws(zones, group=group) for group in groups or aged.bands) == aged.draws(zones)).all()
    means = aged.aggregate(zones, group=groups or aged.bands).groupby("id")["mean"].sum()
    np.testing.assert_allclose(means, aged.aggregate(zones)["mean"], rtol=1e-6)


def test_a_group_takes_the_shares_of_each_cells_unit(aged):
    shares, group = aged.store.shares, aged.store.cells.group
    by_cell = cell_draws(aged) * shares.values[:, [0, 4]].sum(axis=1)[make_shares().unit(*aged.store.groups[group].T)]
    found = aged.draws(frame(RING), group="under5", expected=True)[0]
    np.testing.assert_allclose(found, cell_shares(aged, RING) @ by_cell, rtol=1e-5)


def test_groups_that_cannot_be_answered_are_refused(results, aged):
    with pytest.raises(InputError, match="no age or sex"):
        results.aggregate(frame(RING), group="under5")
    with pytest.raises(InputError, match="cuts through"):
        aged.aggregate(frame(RING), group="under60")


def test_extrapolated_share_is_of_people(results):
    people = cell_shares(results, RING) * results.store.mean
    share = people[results.store.extrapolated].sum() / people.sum()
    assert 0 < share == pytest.approx(results.aggregate(frame(RING))["extrapolated_share"][0])
