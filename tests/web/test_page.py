import json
import shutil

import geopandas as gpd
import pandas as pd
import pytest
import shapely
from playwright.sync_api import expect, sync_playwright

from tests.query.support import box, frame, point

NAME = '<img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, url):
    """The map. It must raise no error, and ask nothing of any other server."""
    page, faults = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith((url, "data:", "blob:")) or faults.append(request.url))
    page.goto(url)
    yield settled(page)
    page.close()
    assert not faults


def settled(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    return page


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Tab")
    settled(page)


def downloaded(page, kind):
    page.get_by_label("File format").select_option(kind)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    return download.value.path()


def test_a_point_with_a_radius_a_group_and_a_threshold(page, served):
    expect(page.locator("#total")).to_have_text(f"{served.total()['mean'][0]:,.0f} people")
    page.get_by_text("Uncertainty", exact=True).click()
    expect(page.locator("img.leaflet-tile-loaded[src*=uncertainty]").first).to_be_visible()
    page.locator("#map").click()
    enter(settled(page), "Radius in km", "2.5")
    enter(page, "Who", "under5")
    row = pd.read_csv(downloaded(page, "csv"))
    enter(page, "Threshold", str(threshold := row["q25"][0]))

    wanted = served.aggregate(row[["lon", "lat"]], buffer=2500, group="under5", above=threshold).iloc[0]
    assert row["mean"].tolist() == [pytest.approx(wanted["mean"])]
    expect(page.locator(".estimate")).to_have_text(f"{wanted['mean']:,.0f} children under 5")
    expect(page.locator("#range")).to_contain_text(f"{wanted['q025']:,.0f} and {wanted['q975']:,.0f}")
    expect(page.locator("#chance")).to_contain_text(f"{int(100 * wanted['p_above'] + 0.5)}%")
    assert page.locator("#histogram rect").count() > 15
    expect(page.locator("#histogram .threshold")).to_have_count(1)
    expect(page.locator("#pyramid .whisker")).to_have_count(len(served.bands))

    enter(page, "Who", "under100")
    expect(page.get_by_role("alert")).to_contain_text("cuts through")
    expect(page.get_by_label("Who")).to_have_value("under5")


def test_a_drawn_polygon_and_a_picked_boundary(page, served):
    page.get_by_text("Boundary", exact=True).click()
    page.locator("#map").click(position={"x": 300, "y": 400})
    expect(page.locator("#answer-name")).to_have_text("ward West")
    page.get_by_text("Draw", exact=True).click()
    for x, y in [(300, 300), (600, 320), (500, 520), (301, 301)]:
        page.locator("#map").click(position={"x": x, "y": y})
    expect(page.locator("#rows tr")).to_have_count(2)

    rows = gpd.GeoDataFrame.from_features(json.loads(downloaded(page, "geojson").read_text()), 4326)
    assert shapely.get_num_coordinates(rows.geometry[1]) == 4
    wanted = pd.concat([served.aggregate(frame(box(0, 0, 70, 120))).to_crs(4326), served.aggregate(rows[1:].geometry)])
    assert rows[["q025", "q975"]].to_numpy().tolist() == wanted[["q025", "q975"]].to_numpy().tolist()
    page.get_by_role("button", name="Remove Shape 1").click()
    expect(page.locator("#answer-name")).to_have_text("ward West")


def test_a_dropped_file_whose_names_stay_text(page, served):
    clinics = frame(point(30, 40), point(100, 70), point(-900, 0), name=[NAME, "=1+1", "far"]).to_crs(4326)
    files = page.evaluate_handle(
        "text => { const t = new DataTransfer(); t.items.add(new File([text], 'clinics.geojson')); return t }",
        clinics.to_json(drop_id=True),
    )
    page.dispatch_event("#map", "drop", {"dataTransfer": files})
    settled(page).get_by_label("Count people").select_option("nearest")
    expect(settled(page).locator("#rows td:first-child")).to_have_text([NAME, "=1+1", "far"])
    expect(page.locator("#answer-name")).to_have_text(NAME)
    expect(page.locator("img[src=x]")).to_have_count(0)
    sheet = pd.read_excel(downloaded(page, "xlsx"))
    assert sheet["id"].tolist() == [NAME, "=1+1", "far"]
    assert sheet["mean"].sum() == pytest.approx(served.total()["mean"][0])

    page.get_by_role("button", name="far", exact=True).click()
    expect(page.locator("#estimate")).to_have_text("No estimate")
    expect(page.locator("#caution")).to_contain_text("outside the mapped area")
    page.locator("#file").set_input_files({"name": "notes.csv", "mimeType": "text/csv", "buffer": b"a,b\n1,2\n"})
    expect(page.get_by_role("alert")).to_contain_text("notes.csv has no coordinates")


def test_the_verdict_is_shown_with_its_reasons(page):
    page.get_by_text("Use with care").click()
    expect(page.get_by_text("Half of the counts were missed.")).to_be_visible()


def test_the_page_has_a_field_for_each_remedy_of_a_refused_file(page):
    text = "nombre;x;y\r\nVélez;507050;995950\r\n"
    page.locator("#file").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": text.encode("cp1252")})
    settled(page).get_by_label("Text saved as").select_option("cp1252")
    enter(settled(page), "Coordinate system", "EPSG:32631")
    expect(page.locator("#answer-name")).to_have_text("Vélez")
    expect(page.locator("#caution")).to_contain_text("only its own cell")


def test_places_of_one_name_are_told_apart(page):
    districts = frame(box(0, 0, 30, 30), box(60, 60, 90, 90), province=["North", "South"], district=["Central"] * 2)
    content = districts.to_crs(4326).to_json(drop_id=True).encode()
    page.locator("#file").set_input_files({"name": "a.geojson", "mimeType": "application/json", "buffer": content})
    settled(page).get_by_label("Name zones by").select_option("district")
    expect(settled(page).get_by_role("alert")).to_contain_text("Different places share a name")
    enter(page, "Threshold", "100")
    expect(page.locator("#rows td:first-child")).to_have_text(["North / Central", "South / Central"])
