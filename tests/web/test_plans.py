"""Campaign plans that are made on the map, in Chromium."""

import shlex
import subprocess

import pandas as pd
import pytest
from playwright.sync_api import expect

from peoplegrid.cli import main
from tests.query.support import box, frame, point
from tests.query.test_manual_pages import write_campaign_inputs
from tests.test_manual import blocks
from tests.web.planner import file, geojson, sheets, shown

CLINICS = frame(
    *(point(*place) for place in [(20, 20), (65, 90), (40, 60)]),
    ward="West",
    name=["A", "B", "C"],
    code=["a1", "b2", "c3"],
).to_crs(4326)
WARDS = frame(box(0, 0, 70, 120), box(70, 0, 140, 120), ward=["West", "East"])


@pytest.fixture
def planner(user):
    """Has given the land to the nearest of three clinics, all in one ward."""
    user.give(geojson("clinics.geojson", CLINICS))
    user.choose("Count people", "nearest")
    return user


def names(plan):
    return [row[:2] for row in plan[3:]]


@pytest.mark.parametrize("language", ["en", "fr"])
def test_the_workbook_of_the_manual_is_that_of_the_command(visit, served, tmp_path, monkeypatch, language):
    write_campaign_inputs(tmp_path)
    (tmp_path / "results").symlink_to(served.layout.root)
    monkeypatch.chdir(tmp_path)
    scripts = [script for _, script in blocks("docs/guide/campaign.md", "sh")]
    subprocess.run(["sh", "-ec", scripts[0]], check=True)
    assert main([*shlex.split(scripts[-1].replace("\\\n", ""))[1:], "--language", language]) == 0

    user = visit()
    user.give(tmp_path / "clinics.csv")
    user.choose("Larger area", "district")
    user.choose("Keep rows by", "status")
    user.field("closed").uncheck()
    user.give([tmp_path / name for name in ("districts.gpkg", "roads.gpkg", "speeds.csv", "land_cover.tif")])
    user.enter("Minutes at most", "60")
    user.press("Add another item")
    for line, (item, served_by_one, group) in enumerate([("nets", "1.8", "all"), ("doses", "0.9", "under5")]):
        user.field("Item to supply").nth(line).fill(item)
        user.field("People for each item").nth(line).fill(served_by_one)
        user.field("Whom the item is for").nth(line).select_option(group)
    user.field("Whole numbers that add up").check()
    if language == "fr":
        user.open("Français")
        user.page.wait_for_selector("html[lang=fr] body[data-busy=false]")

    found, wanted = user.book(), sheets("campaign.xlsx")
    found_rows, wanted_rows = (pd.DataFrame(rows[1:], columns=rows[0]) for rows in (found["zones"], wanted["zones"]))
    how_made = ["source", "method", "distance_km", "max_minutes"]
    pd.testing.assert_frame_equal(found_rows.drop(columns=how_made), wanted_rows)
    assert found | {"zones": None} == wanted | {"zones": None}
    about = dict(list(found.values())[2])
    assert {"districts.gpkg", "land_cover.tif", "roads.gpkg", "speeds.csv", "status = open"} <= set(about.values())
    assert not about.keys() & {"where", "id", "nearest", "within", "max_minutes", "group", "whole", "supplies"}


def test_catchments_stay_inside_their_larger_area_and_each_has_its_people_not_reached(planner, served):
    planner.enter("Distance in km", "3")
    assert planner.csv()["mean"].sum() == pytest.approx(served.total()["mean"][0]) and "not reached" in planner.table
    planner.choose("Larger area", "ward")
    planner.sees("#rows .file", "inside the areas of “ward”")
    plan = planner.book()["Plan"]
    subtotals = {row[0]: row[2] for row in plan if row[1] == "Subtotal"}
    assert subtotals == shown(served.aggregate(WARDS, "ward"))
    assert {("West", "not reached"), ("East", "not reached")} <= set(names(plan))


def test_a_larger_area_that_the_run_lacks_is_not_counted_until_its_boundaries_are_settled(planner):
    planner.choose("Larger area", "code")
    planner.sees("#incomplete", "Choose the areas that catchments stay inside")
    planner.press("Download")
    planner.sees("#error", "Finish or cancel")
    planner.give(geojson("areas.geojson", WARDS))
    assert planner.column("name")[:3] == ["a1 / A", "b2 / B", "c3 / C"]
    planner.sees("#rows .file", "inside the areas of “areas.geojson”")


def test_removed_and_renamed_clinics_stay_so_however_the_rows_are_named(planner, served):
    planner.press("Remove C")
    planner.press("B")
    planner.enter("Name", "CSI Nord / Sud")
    planner.choose("Larger area", "ward")
    planner.choose("Name areas by", "code")
    wanted = served.aggregate(
        CLINICS[:2].assign(code=["a1", "CSI Nord / Sud"]), ["ward", "code"], nearest=True, within=WARDS
    )
    assert planner.table == shown(wanted)
    planner.sees("#answer-name", "West / CSI Nord / Sud")
    book = planner.book()
    assert names(book["Plan"])[:3] == [("West", "a1"), ("West", "CSI Nord / Sud"), ("West", "Subtotal")]
    assert dict(book["About"])["Removed"] == "West / c3"


def test_a_file_keeps_its_subtotals_beside_other_rows_and_is_removed_at_once(planner):
    planner.choose("Larger area", "ward")
    planner.field("Whole numbers that add up").check()
    alone = planner.book()["Plan"]
    planner.open("Point")
    planner.click_map()
    planner.give(geojson("wards.geojson", WARDS))
    plan = planner.book()["Plan"]
    assert [row[1:5] for row in plan[3 : len(alone)]] == [row[1:5] for row in alone[3:]]
    assert names(plan)[len(alone) - 4 :] == [
        ("Total of clinics.geojson", None),
        (None, "Point 1"),
        (None, "West"),
        (None, "East"),
    ]
    planner.press("Remove all rows of clinics.geojson")
    assert list(planner.table) == ["Point 1", "West", "East"]


def test_clinics_that_share_a_name_keep_a_row_each(planner, served):
    planner.choose("Name areas by", "ward")
    apart = CLINICS.assign(id=[f"West (feature {n})" for n in (1, 2, 3)])
    assert planner.table == shown(served.aggregate(apart, nearest=True))
    planner.sees("#caution", "same name")
    planner.press("Remove West (feature 1)")
    assert planner.csv()["id"].tolist() == apart["id"][1:].tolist()


def test_a_click_that_enters_a_name_also_chooses_its_row(planner):
    planner.field("Name").fill("Market")
    planner.page.get_by_role("button", name="B", exact=True).hover()
    planner.page.mouse.down()
    planner.wait()  # as long as a finger takes to come up
    planner.page.mouse.up()
    planner.sees("#answer-name", "B")
    planner.enter("Name", "Ferry")
    assert list(planner.table) == ["Market", "Ferry", "C"]


def test_an_error_stays_for_as_long_as_the_fields_and_the_numbers_disagree(planner, served):
    planner.enter("Distance in km", "far")
    planner.press("B")
    planner.sees("#error", "Distance in km: give a number")
    planner.press("Cancel")
    assert planner.field("Distance in km").input_value() == "" and planner.table

    planner.page.route("**/api/collection", lambda route: route.abort())
    planner.choose("Who", "under5")
    planner.press("B")
    planner.sees("#error", "does not answer")
    planner.page.unroute("**/api/collection")
    planner.press("C")
    assert planner.table == shown(served.aggregate(CLINICS, "name", nearest=True, group="under5"))


def test_nothing_is_downloaded_during_an_unfinished_switch_to_travel_time(planner):
    asked = []
    planner.page.on("request", lambda request: asked.append(request.url))
    planner.choose("Count people", "land_cover")
    planner.give(file("speeds.csv", b"class,speed\n1,5\n"))
    for button in ("B", "Download"):
        planner.press(button)
        planner.sees("#error", "Finish or cancel your change to clinics.geojson first.")
    expect(planner.page.locator("#speeds-name")).to_have_text("speeds.csv")
    assert not [url for url in asked if "format=" in url]


def test_the_screen_and_the_download_flag_the_same_overlaps(planner):
    planner.choose("Larger area", "ward")
    planner.give(geojson("farm.geojson", frame(box(15, 15, 18, 18), name=["Farm"])))
    on_screen = [name for name, note in zip(planner.table, planner.column("how em"), strict=True) if "overlaps" in note]
    rows = planner.csv()
    assert on_screen == rows["id"][rows["note"].str.contains("overlaps", na=False)].tolist() == ["West / A", "Farm"]
