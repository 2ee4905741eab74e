import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

import peoplegrid
from peoplegrid.config.survey import KnownTotals
from peoplegrid.core.errors import InputError
from peoplegrid.predict.dating import with_forecast
from peoplegrid.predict.store import fingerprint, read_plan
from peoplegrid.predict.totals import constrain, refusals
from tests.forecast.support import set_up
from tests.predict.helpers import add_counts, mapped, planned, read, settings
from tests.query.support import box, frame, point
from tests.support import change_plan

NORTH, SOUTH = box(0, 0, 140, 60), box(0, 60, 140, 120)


def opened(folder, counted=(), **plan):
    return peoplegrid.open(mapped(planned(folder, counted, **plan)).root)


@pytest.mark.parametrize("se", [0, 5, 400, 1e7])
def test_uncertain_totals_are_combined_by_precision(se):
    rng = np.random.default_rng(0)
    people = 10_000 + 300 * (rng.standard_normal(20_000) + np.zeros((2, 1)))  # two areas with one error
    total = constrain.combine(people, np.full(2, 11_000.0), np.full(2, se), rng)
    weight = 300**2 / (300**2 + se**2)
    assert total[0].mean() == pytest.approx(10_000 + 1000 * weight, abs=10)
    assert total[0].std() == pytest.approx(300 * np.sqrt(1 - weight), rel=0.02)
    assert (total[0] - total[1]).std() == pytest.approx(np.sqrt(2) * weight * se, rel=0.03)


@pytest.mark.parametrize("floor", [0, 5000, 10_000, 12_000, 40_000])
def test_draws_above_a_floor_are_those_of_rejection_sampling(floor):
    rng = np.random.default_rng(0)
    people, many = (rng.lognormal(np.log(10_000), 0.1, n) for n in ((1, 4000), 1_000_000))
    (moved,) = constrain.at_least(people, np.array([floor], float))
    assert moved.min() >= floor and (np.diff(moved[people[0].argsort()]) >= 0).all()
    kept = many[many >= floor] if floor < 40_000 else np.array([floor * 1.005])
    np.testing.assert_allclose(*(np.quantile(x, [0.025, 0.5, 0.975]) for x in (moved, kept)), rtol=0.025)


def test_a_partial_count_is_a_floor_and_does_not_drag_the_estimate_down(tmp_path):
    free = opened(tmp_path / "free").aggregate(frame(NORTH, SOUTH))
    layout, low, high = planned(tmp_path / "floors"), round(free["mean"][0] / 3), round(free["mean"][1])
    add_counts(layout, [(NORTH, low, 0), (SOUTH, high, 0)], is_floor=True)
    north, south = peoplegrid.open(mapped(layout).root).draws(frame(NORTH, SOUTH)).to_numpy()
    assert north.mean() == pytest.approx(free["mean"][0], rel=0.01) and north.std() > 0.8 * free["sd"][0]
    assert south.min() >= high and south.mean() > high + 0.5 * free["sd"][1]


def test_a_censuss_counts_take_its_undercount_and_their_regions_growth(tmp_path):
    rng, layout = np.random.default_rng(0), planned(tmp_path, is_dated=True)
    coverage, growth = rng.normal(0.9, 0.02, 200), np.log(rng.normal([[1.5], [1.1]], 0.03, (2, 200)))
    rates = {name: {"mean": 0.02, "sd": 0.01} for name in ("east", "west")}
    change_plan(layout, with_forecast, set_up(regions=rates, local_sd=0)[0], growth / 5)
    east, village, floor = box(75, 0, 150, 120), box(0, 0, 20, 30), box(0, 60, 75, 120)
    add_counts(layout, [(east, 30_000, 0), (village, 4000, 0), (floor, 90_000, 0)], [False, False, True], coverage)
    drawn = peoplegrid.open(mapped(layout).root).draws(frame(east, village, floor)).to_numpy()
    np.testing.assert_allclose(drawn[0], 30_000 * np.exp(growth[0]) / coverage, rtol=1e-3)
    np.testing.assert_allclose(drawn[1], 4000 * np.exp(growth[1]) / coverage, rtol=1e-3)
    assert drawn[2].mean() == pytest.approx(90_000 * 1.1, rel=0.03)


def test_an_uncertain_total_reaches_queries_without_more_count_noise(tmp_path):
    table = opened(tmp_path, [(NORTH, 40_000, 20)], draws=1000).aggregate(frame(NORTH))
    assert table["mean"][0] == pytest.approx(40_000, abs=5) and table["sd"][0] == pytest.approx(20, rel=0.1)


def test_the_uncounted_half_keeps_the_models_draws(tmp_path):
    before, after = (opened(tmp_path / name, counted) for name, counted in (("a", ()), ("b", [(NORTH, 50_000, 0)])))
    np.testing.assert_allclose(*(results.draws(frame(SOUTH), expected=True) for results in (before, after)), rtol=1e-6)


def test_a_whole_census_puts_nobody_over_the_border(tmp_path):
    results = opened(tmp_path, [(box(0.4, 0.4, 70, 119.5), 40_000, 0), (box(70, 0.4, 139.5, 119.5), 45_000, 0)])
    assert results.total()["sd"][0] == 0
    assert read(results.layout).clip(0).sum(dtype=float) == pytest.approx(85_000, rel=1e-6)


def test_an_uncounted_hole_smaller_than_a_cell_keeps_its_people(tmp_path):
    layout = planned(tmp_path)
    cells = read_plan(layout.plan).cells
    hole = point(cells.col[900] + 0.5, cells.row[900] + 0.5).buffer(40)
    add_counts(layout, [((NORTH | SOUTH) - hole, 85_000, 0)])
    assert peoplegrid.open(mapped(layout).root).aggregate(frame(hole))["mean"][0] > 0.1


@pytest.mark.parametrize("joined", [False, True])
def test_an_uncounted_coastal_ward_within_shared_cells_is_not_sea(tmp_path, joined):
    layout, coast = planned(tmp_path), box(0, 0, 0.6, 120)
    wards = frame(coast, box(0.6, 0, 140, 120), id=["coast", "inland"], population=[None, 85_000])
    wards.to_file(path := str(tmp_path / "wards.gpkg"))
    (table := tmp_path / "counts.csv").write_text("id,population\ninland,85000\n")
    source = {"path": str(table), "shapes": {"path": path}} if joined else {"path": path}
    known = KnownTotals(**source, id="id", count="population")
    change_plan(layout, constrain.with_known_totals, settings().model_copy(update={"known_totals": known}))
    found, model = (r.aggregate(wards) for r in (peoplegrid.open(mapped(layout).root), opened(tmp_path / "plain")))
    assert model["mean"][0] > 50 and found["mean"][0] == pytest.approx(model["mean"][0], rel=0.1)
    assert found["mean"][1] == pytest.approx(85_000)


def test_people_without_a_settled_cell_are_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="areas area2 have people but no settled cell"):
        planned(tmp_path, [(NORTH, 40_000, 0), (box(141, 0, 149, 9), 0, 0), (box(140, 20, 149, 29), 12, 0)])


def test_a_total_in_the_wrong_unit_is_named(tmp_path, caplog):
    planned(tmp_path, [(NORTH, 40_000, 0), (SOUTH, 40, 0)])
    assert "check them: area1." in caplog.text


def test_too_many_factors_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(refusals, "MOST_FACTORS", 300)
    with pytest.raises(InputError, match="150 or fewer"):
        planned(tmp_path, [(NORTH, 40_000, 0), (SOUTH, 40_000, 0)])


def test_other_totals_give_another_fingerprint(tmp_path):
    plans = [planned(tmp_path / str(count), [(NORTH, count, 0)]).plan for count in (40_000, 40_001)]
    assert len({fingerprint(plan) for plan in plans}) == 2


def test_an_exact_a_vague_and_an_uncounted_area_in_one_run(project):
    truth = pd.read_csv(project.folder / "inputs/truth/ward.csv", dtype={"id": str}).set_index("id")["population"]
    wards = gpd.read_file(project.folder / "inputs/wards.gpkg").set_index("ward")[["geometry"]]
    exact, vague, uncounted = truth.nlargest(3).index
    wards["population"], wards["se"] = truth[[exact, vague]], pd.Series({vague: 10})
    wards.to_file(project.folder / "counted.gpkg")
    project.set(known_totals={"path": "counted.gpkg", "id": "ward", "count": "population", "se": "se"})
    project.run()
    table = pd.read_csv(project.results / "zones/ward.csv", dtype={"id": str}).set_index("id")
    assert table.loc[exact, ["mean", "q025", "q975"]].tolist() == pytest.approx([truth[exact]] * 3, abs=1e-6)
    assert table.loc[vague, ["mean", "sd"]].tolist() == pytest.approx([truth[vague], 10], abs=4)
    assert table.loc[uncounted, "sd"] > 30
