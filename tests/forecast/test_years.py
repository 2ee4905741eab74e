import numpy as np
import pandas as pd
import pytest
import rasterio

import peoplegrid
from peoplegrid.cli import main
from peoplegrid.core.errors import InputError
from peoplegrid.core.layout import Layout
from peoplegrid.predict.dating import people_by_group, with_forecast
from peoplegrid.predict.store import read_plan
from tests.forecast.support import DRAWS, GROWTH, dated, saved, set_up, with_rates
from tests.households.test_results import make_households
from tests.predict.helpers import mapped
from tests.query.support import box, frame, make_results, make_shares
from tests.support import change_plan, make_stacked_plan

ZONES = frame(box(0, 0, 60, 50), box(20, 60, 130, 110), name=["a", "b"])
WHOLE, WEST, EAST = box(-5, -5, 200, 200), box(0, 0, 75, 120), box(75, 0, 150, 120)


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    return dated(tmp_path_factory.mktemp("grown"), growth={"mean": 0.03, "sd": 0})


@pytest.fixture(scope="module")
def cohorts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohorts")
    return dated(folder, growth=GROWTH, **with_rates(folder))


def test_an_answer_has_a_row_for_each_zone_group_and_year(grown):
    table = grown.aggregate(ZONES, id="name", group=["all", "f15_49"], year=[2025, "2035-01-01"])
    assert table.columns[:5].tolist() == ["id", "group", "year", "date", "mean"]
    assert table["date"].tolist() == ["2025-01-01", "2035-01-01"] * 4
    assert table["counted"][:4:2].tolist() == ["people of all ages", "females aged 15 to 49 years"]
    np.testing.assert_allclose(table["mean"][1::2], table["mean"][::2] * 1.03**10, rtol=1e-5)


@pytest.mark.parametrize("fixture", ["grown", "cohorts"])
def test_a_year_has_one_answer_whatever_else_is_asked(request, fixture):
    results = request.getfixturevalue(fixture)
    several = results.draws(ZONES, year=range(2018, 2028), group=["under5", "all"])
    assert several.dims == ("zone", "group", "year", "draw")
    assert (several.sel(year=2025, group="all") == results.draws(ZONES)).all()
    assert (several.sel(year=2027, group="under5") == results.draws(ZONES, year=2027, group="under5")).all()


def test_the_command_takes_years_and_rasters_state_their_date(grown, tmp_path, capsys):
    ZONES.to_file(tmp_path / "zones.gpkg")
    assert main(["zones", str(grown.layout.root), str(tmp_path / "zones.gpkg"), "--year", "2030", "2031-07-01"]) == 0
    assert "2031  2031-07-01" in capsys.readouterr().out
    for path in grown.rasters.values():
        with rasterio.open(path) as raster:
            assert raster.tags()["DATE"] == "2025-01-01"


def test_years_that_cannot_be_answered_are_refused(grown, tmp_path):
    with pytest.raises(InputError, match="another year"):
        make_results(tmp_path, height=8, width=20).aggregate(ZONES, year=2030)
    with pytest.raises(InputError, match="only from 1970-01-01 to 2070-01-01"):
        grown.aggregate(ZONES, year=2130)


def test_a_map_for_one_year_gives_what_a_map_for_another_is_asked(cohorts, tmp_path):
    later, groups = dated(tmp_path, target=2031.5, growth=GROWTH, **with_rates(tmp_path)), ["all", "under5", "6_59m"]
    asked = cohorts.draws(ZONES, group=groups, year=2031.5, expected=True)
    np.testing.assert_allclose(later.draws(ZONES, group=groups, expected=True), asked, rtol=1e-4)
    with rasterio.open(later.rasters["under5"]) as raster:
        assert raster.read(1, masked=True).sum() == pytest.approx(later.total(group="under5")["mean"][0], rel=1e-4)


def test_zones_and_groups_add_up_in_every_draw_and_year(cohorts):
    groups, years = ["all", "under6m", "6_59m", "5_17", "18plus"], [2019, 2020, 2033.3]
    expected = cohorts.draws(frame(WHOLE, WEST, EAST), group=groups, year=years, expected=True)
    np.testing.assert_allclose(expected[1:].sum("zone"), expected[0], rtol=1e-5)
    np.testing.assert_allclose(expected[:, 1:].sum("group"), expected[:, 0], rtol=1e-5)
    people = cohorts.draws(ZONES, group=groups, year=years)
    assert (people[:, 1:].sum("group") == people[:, 0]).all()


def test_migration_closes_the_gap_to_the_growth_rate(cohorts):
    then, now = cohorts.draws(frame(WHOLE), year=[2020, 2030], expected=True).values[0]
    yearly = (now / then) ** 0.1 - 1
    assert (yearly.mean(), yearly.std()) == pytest.approx((0.03, 0.005), abs=0.001)


def test_births_become_the_next_years_infants(cohorts, grown):
    for results in (cohorts, grown):
        means = results.total(group=["births", "under1"], year=[2026, 2027])["mean"]
        assert 0.94 < means[3] / means[0] < 1


def test_a_change_between_years_is_surer_than_either_year(grown):
    then, now = grown.draws(ZONES, year=[2025, 2026]).values[0]
    assert (now - then).std() < 0.2 * now.std()


def test_small_zones_drift_more_and_the_whole_map_not_at_all(grown):
    then, now = np.log(grown.draws(frame(box(60, 50, 70, 60), WEST, WHOLE), year=[2020, 2030])).transpose("year", ...)
    small, half, whole = (now - then).std("draw").values / 10
    assert 0.02 > small > 2 * half > 0.002 and whole < 1e-4


def test_official_totals_are_met_by_region(tmp_path):
    base = dated(tmp_path / "base", growth=GROWTH).aggregate(frame(EAST, WEST), year=2020)["mean"].round().to_numpy()
    table = pd.DataFrame({"state": ["east", "West"] * 2, "year": [2026, 2026, 2030, 2030]})
    table["population"] = np.round(np.tile(base, 2) * [1.3, 0.9, 1.5, 0.8])
    results = dated(tmp_path, totals=saved(table, tmp_path / "totals.csv"), **with_rates(tmp_path))
    found = results.aggregate(frame(EAST, WEST), year=[2026, 2030]).sort_values("year", kind="stable")
    for column in ("q025", "q975"):
        np.testing.assert_allclose(found[column], table["population"], rtol=0.02)  # count noise remains
    np.testing.assert_allclose(found["mean"], table["population"], rtol=1e-5)
    with pytest.raises(InputError, match="to 2030-01-01"):
        results.total(year=2031)
    with pytest.raises(InputError, match="not thousands"):
        dated(tmp_path / "small", totals=saved(table.assign(population=table.population // 1000), tmp_path / "k.csv"))


@pytest.mark.parametrize(("date", "target"), [(2025, 2025), (2020, 2025), (2023, 2025), (2023, 2035), (2023, 2020)])
def test_known_totals_hold_at_their_own_date_whatever_the_target_and_drift_from_there(tmp_path, date, target):
    village = box(0, 0, 20, 30)
    results = dated(tmp_path, [(village, 4000, 0)], date, target=target, growth={"mean": 0.03, "sd": 0})
    exact, *others = results.draws(frame(village), year=[date, date - 5, date + 5]).values[0]
    assert np.abs(exact - 4000).max() <= (date != target)  # people are rounded at the map's date too
    for drawn, years in zip(others, (-5, 5), strict=True):
        assert drawn.mean() == pytest.approx(4000 * 1.03**years, rel=0.002)
        assert 0.02 < drawn.std() / drawn.mean() < 0.08


def test_each_known_total_has_its_own_date_under_uncertain_regional_growth_and_cohorts(tmp_path):
    villages, keys = [box(0, 0, 20, 30), box(60, 40, 90, 60)], {"regions": {"east": {"mean": 0.06, "sd": 0.01}}}
    counted = [(village, 4000, 0) for village in villages]  # the second lies in both regions
    results = dated(tmp_path, counted, [2021, 2027], growth=GROWTH, **keys | with_rates(tmp_path))
    drawn = results.draws(frame(*villages), year=[2021, 2027]).values
    np.testing.assert_allclose([drawn[0, 0], drawn[1, 1]], 4000, atol=1)
    with pytest.raises(InputError, match=r"`known_totals\.date` is 1921-01-01"):
        dated(tmp_path / "typo", counted, [1921, 2027], growth=GROWTH)


@pytest.mark.parametrize(("count", "se", "is_floor"), [(10, 0, True), (4000, 40_000, False)])
def test_a_count_that_says_next_to_nothing_leaves_an_area_its_drift(tmp_path, count, se, is_floor):
    village, keys = box(0, 0, 20, 30), {"growth": {"mean": 0.03, "sd": 0}, "local_sd": 0.07}
    free, counted = (
        dated(tmp_path / "a", **keys),
        dated(tmp_path / "b", [(village, count, se)], is_floor=is_floor, **keys),
    )
    spread, wanted = (np.log(results.draws(frame(village)).values).std() for results in (counted, free))
    assert spread == pytest.approx(wanted, rel=0.15)


def test_households_and_people_off_the_map_grow_with_everyone(tmp_path):
    plan = {"ages": True, "square_side": 8, "households": make_households}
    results = dated(tmp_path, plan=plan, growth={"mean": 0.03, "sd": 0})
    table = results.total(group=["households", "6_59m"], year=[2020, 2025, 2030])
    for column in ("mean", "q50", "off_map"):
        found = table[column].to_numpy().reshape(2, 3)
        np.testing.assert_allclose(found[:, 1:] / found[:, :-1], 1.03**5, rtol=0.01)
    undated = make_results(tmp_path / "undated", square_side=8, households=make_households)
    assert table["mean"][0] == pytest.approx(undated.total(group="households")["mean"][0], rel=1e-4)


def test_a_stack_is_projected_like_one_model(tmp_path):
    layout = Layout(tmp_path / "results")
    make_stacked_plan(layout.plan, DRAWS, make_shares(), is_dated=True)
    fitted = people_by_group(read_plan(layout.plan)).sum(axis=0)
    change_plan(layout, with_forecast, set_up(growth=GROWTH, **with_rates(tmp_path))[0], np.full((1, DRAWS), 0.02))
    found = peoplegrid.open(mapped(layout).root).draws(frame(WHOLE), year=[2020, 2025, 2030], expected=True)[0]
    np.testing.assert_allclose(found, np.outer(np.exp([0, 0.1, 0.2]), fitted), rtol=1e-4)


def test_without_growth_rates_births_and_deaths_decide(tmp_path):
    results = dated(tmp_path, **with_rates(tmp_path))
    (then, now), (births, _) = (
        results.total(group=["all", "births"], year=[2020, 2021])["mean"].to_numpy().reshape(2, 2)
    )
    assert 0.003 < (then + births - now) / then < 0.03  # the crude death rate


@pytest.mark.parametrize(("target", "grade"), [(2020.25, "pass"), (2025, "caution"), (2015, "caution")])
def test_a_forecast_has_not_passed_every_check(tmp_path, target, grade):
    results = dated(tmp_path, target=target, growth=GROWTH)
    assert results.verdict.grade == grade
    results.total(year=2030, output=tmp_path / "plan.xlsx")
    about = pd.read_excel(tmp_path / "plan.xlsx", sheet_name="About").to_string()
    assert "Use with care" in about and "Passed every check" not in about
