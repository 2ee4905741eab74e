"""The map in Chromium. Its numbers are held against those of the Python API."""

import io
import json
import re
import zipfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pytest
import shapely
from fastapi.testclient import TestClient
from playwright.sync_api import expect

import peoplegrid
from peoplegrid.core.files import write_json
from peoplegrid.web.app import create_app
from tests.query.support import box, frame, judged, point, raster
from tests.web.planner import DESKTOP, PHONE, file, geojson, shown

AXE = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"
MARKUP = '<img src=x onerror="document.title=1">'
CLINICS = frame(point(30, 40), point(100, 70), point(60, 100), name=["A", "B", "C"]).to_crs(4326)
WARDS = frame(box(0, 0, 30, 30), box(60, 60, 90, 90), ward=["North", "South"], date="soon", counted=9).to_crs(4326)


def test_polygons_are_never_counted_as_the_catchments_of_their_centres(user, served):
    user.give(geojson("clinics.geojson", CLINICS))
    user.choose("Count people", "nearest")
    assert user.table == shown(served.aggregate(CLINICS, "name", nearest=True))
    user.press("Clear")
    user.give(geojson("wards.geojson", WARDS))
    assert user.table == shown(served.aggregate(WARDS, "ward"))
    user.sees("#who", "People, ")  # and not what the file's own `counted` says
    assert user.page.locator("#mode option").all_text_contents() == ["inside each shape", "within a distance"]

    user.give(geojson("clinics.geojson", CLINICS))
    user.choose("Count people", "nearest")
    user.give(geojson("clinics.geojson", WARDS[:1].assign(ward="East")))  # polygons, under the points' file name
    assert user.table["East"] == user.table["North"]


def test_a_corrected_file_replaces_its_rows_and_a_removed_clinic_gives_up_its_people(user, served):
    user.give(geojson("clinics.geojson", CLINICS[:2]))
    user.choose("Count people", "nearest")
    user.give(geojson("clinics.geojson", CLINICS))
    assert user.table == shown(served.aggregate(CLINICS, "name", nearest=True))

    user.choose("Name areas by", "")  # numbers, which must not shift
    user.press("Remove 1")
    assert user.csv()["mean"].sum() == pytest.approx(served.total()["mean"][0])
    user.enter("Distance in km", "4")
    assert user.table == shown(served.aggregate(CLINICS[1:].assign(id=[2, 3]), nearest=True, max_distance=4000))


def test_each_point_keeps_its_own_radius_and_carries_it_into_downloads(user, served):
    place = user.page.locator(".label", has_text="West").bounding_box()
    user.enter("Next radius in km", "5")
    user.click_map()
    user.field("Next radius in km").fill("2,5")
    user.click_map(480, 330, times=2)
    assert user.csv()["distance_km"].tolist() == [5, 2.5]
    assert user.page.locator(".label", has_text="West").bounding_box() == place  # the table has not moved the map

    user.press("Point 1")
    user.enter("Distance in km", "3")
    user.enter("Name", "Market")
    rows = user.csv()
    assert rows[["id", "method", "distance_km"]].to_numpy().tolist() == [
        ["Market", "within a distance", 3],
        ["Point 2", "within a distance", 2.5],
    ]
    wanted = served.aggregate(rows[["id", "lon", "lat"]].assign(metres=[3000, 2500]), buffer="metres")
    assert user.table == shown(wanted) and rows["q975"].tolist() == wanted["q975"].tolist()
    assert user.column("how span") == ["Within 3 km · point", "Within 2.5 km · point"]
    expect(user.page.locator(".label", has_text="Market")).to_have_count(1)
    user.enter("Distance in km", "0")
    assert user.csv()["method"].tolist() == ["in its own cell", "within a distance"]


def test_a_mistake_in_a_field_stays_and_stops_every_count(user, served):
    user.give(geojson("wards.geojson", WARDS))
    user.open("More options")
    user.enter("Threshold", "5.000")
    user.click_map()
    user.sees("#error", "5.000 can be read in two ways")
    user.enter("Threshold", "5,000")
    user.sees("#chance-heading", "more than 5,000")

    user.choose("Who", "other")
    user.enter("First age", "under-fives")
    user.enter("Last age, included", "59")
    for act in (user.click_map, lambda: user.press("Download")):
        act()
        user.sees("#error", "First age: give a whole number")
        assert user.field("First age").input_value() == "under-fives" and len(user.column("name")) == 2
    user.enter("First age", "6")
    user.sees("#error", "cuts through")  # 6 to 59 years
    user.choose("Ages in", "m")
    assert user.table == shown(served.aggregate(WARDS, "ward", group="6_59m"))
    user.sees("#who", "People aged 6 to 59 months")
    expect(user.page.locator("#pyramid .whisker")).to_have_count(len(served.bands))
    assert user.page.locator("#histogram rect").count() > 5

    user.choose("Who", "households")
    expect(user.field("Whom the item is for")).to_have_value("households")
    user.choose("Date", str(year := served.date.year + 4))
    assert user.table == shown(served.aggregate(WARDS, "ward", group="households", year=year))
    assert user.csv()[["group", "year"]].to_numpy().tolist() == [["households", year]] * 2


def test_the_verdict_is_that_of_the_date_that_is_counted(user, served):
    year, verdict = served.date.year + 1, {"grade": "fail", "headline": "Of that date", "advice": "", "concerns": []}
    assert user.page.request.get(f"{user.page.url}api/info?year=2020").json()["verdict"]["concerns"][1:] == []
    user.page.route(f"**/api/info?*year={year}", lambda route: route.fulfill(json={"verdict": verdict}))
    user.sees("#verdict", "None of them can test the change")
    user.open("More options")
    user.choose("Date", str(year))
    user.sees("#verdict", "Of that date")


def test_work_outlasts_a_reload_the_api_link_and_a_double_click(user, served):
    user.give(geojson("clinics.geojson", CLINICS))
    user.choose("Count people", "buffer")
    user.choose("Who", "under5")
    wanted = shown(served.aggregate(CLINICS, "name", buffer=5000, group="under5"))
    user.page.reload()
    user.wait()
    assert user.table == wanted and user.field("Who").input_value() == "under5"
    user.sees("#answer-name", "A")
    user.page.route("**/docs", lambda route: route.fulfill(body="API"))
    user.page.get_by_role("link", name="API").click()
    user.page.go_back()
    user.wait()

    cross = user.page.get_by_label("Remove A", exact=True).bounding_box()
    user.page.mouse.move(cross["x"] + 9, cross["y"] + 9)
    for count in (1, 2):
        user.page.mouse.down(click_count=count)
        user.page.mouse.up(click_count=count)
        user.wait()
    assert list(user.table) == user.csv()["id"].tolist() == ["B", "C"]
    user.press("Undo")
    assert user.table == wanted


def corners(user):
    rows = gpd.GeoDataFrame.from_features(json.loads(user.download("geojson").read_text()))
    return (rows.count_coordinates() - 1).tolist()


def test_a_double_click_or_enter_finishes_a_shape_and_an_abandoned_one_is_forgotten(user):
    user.open("Draw")
    user.click_map(200, 100)
    user.open("Point")
    user.open("Draw")
    for x, y, times in [(300, 200, 1), (500, 220, 1), (400, 400, 2), (200, 200, 1), (250, 220, 1), (220, 300, 1)]:
        user.click_map(x, y, times)
    user.page.keyboard.press("Enter")
    user.wait()
    assert corners(user) == [3, 3]


def test_a_click_on_a_name_chooses_the_area_that_it_names(user):
    """This strip is narrower than its name, so the name's ends lie in its neighbour."""
    strip = frame(box(68, 55, 69.9, 57), id=["West"], label_lon=0.0, label_lat=0.0).to_crs(4326)
    strip[["label_lon", "label_lat"]] = strip.representative_point().get_coordinates()
    user.page.route("**/api/boundaries/ward?", lambda route: route.fulfill(json=strip.to_geo_dict()))
    user.choose("Boundaries", "")
    user.choose("Boundaries", "ward")
    user.open("Boundary")
    name = user.page.locator(".label span").bounding_box()
    user.page.mouse.click(name["x"] + name["width"] - 2, name["y"] + name["height"] / 2)
    user.wait()
    assert list(user.table) == ["West"]


def test_the_header_has_about_and_coded_boundaries_go_by_their_names(user, served, tmp_path):
    folder = judged(served, tmp_path / "results", "pass")
    wards = frame(box(0, 0, 70, 120), box(70, 0, 140, 120), code=["W01", "W02"], label=["West", MARKUP])
    served.aggregate(wards, "code", name="label", output=folder / "zones/ward.gpkg")
    about = {"title": MARKUP, "publisher": "The Office", "licence": "CC-BY-4.0"}
    write_json(folder / "stac.json", {"properties": {"peoplegrid:about": about}})
    client = TestClient(create_app(peoplegrid.open(folder), None))

    def from_this_folder(route):
        answer = client.get(route.request.url)
        route.fulfill(json=answer.json())

    user.page.route(re.compile("/api/(info|boundaries)"), from_this_folder)
    user.page.reload()
    user.wait()
    assert user.page.locator("header .title").inner_text().endswith(f"{MARKUP}\n\nThe Office · CC-BY-4.0")
    assert user.page.locator(".label").all_text_contents() == ["West", MARKUP]
    user.open("Boundary")
    user.page.locator("#search").fill("wes")
    user.press("West (ward W01)")
    assert list(user.table) == ["West"] and user.csv().loc[0, ["id", "name"]].tolist() == ["W01", "West"]
    user.page.locator("#rename").fill("Coast")
    user.page.keyboard.press("Tab")
    user.wait()
    assert list(user.table) == ["Coast"] and user.csv().loc[0, ["id", "name"]].tolist() == ["W01", "Coast"]


def test_open_ages_numbers_with_two_readings_and_a_coast(user, served):
    user.enter("Next radius in km", "5.000")
    user.click_map()
    expect(user.error).to_have_text("Next radius in km: 5.000 can be read in two ways. Write 5.")
    user.give(geojson("coast.geojson", coast := frame(point(20, 5), name=["Port"])))
    user.choose("Count people", "buffer")
    user.choose("Who", "other")
    user.enter("First age", "15")
    assert user.table == shown(served.aggregate(coast, "name", buffer=5000, group="15plus"))
    user.page.reload()
    user.wait()
    user.sees("#who", "People aged 15 years or over")
    assert user.field("First age").input_value() == "15"
    user.sees("#caution", "of its area is mapped")
    expect(user.page.locator(".warning:visible")).to_have_count(0)


def test_swapped_coordinates_are_diagnosed_in_every_mode_and_can_be_mended(user):
    lon, lat = CLINICS.get_coordinates().iloc[0]
    user.open("Type coordinates")
    user.enter("Latitude", f"{lon:.5f}")
    user.enter("Longitude", f"{lat:.5f}")
    user.press("Add this place")
    user.sees("#error", "swapped")
    user.give(file("a.csv", f"name,lon,lat\nA,{lat},{lon}\n".encode()))
    for mode in ("own", "nearest", "buffer"):
        user.choose("Count people", mode)
        user.sees("#caution", "seem to be swapped")
        expect(user.page.locator(".label span", has_text="West")).to_be_in_viewport()
    user.choose("Column of longitudes", "lat")
    user.choose("Column of latitudes", "lon")
    assert user.table["A"] > 0


def test_a_failed_request_keeps_a_drawn_outline(user, served):
    user.open("Draw")
    user.page.route("**/api/collection", lambda route: route.abort())
    for x, y in [(300, 200), (500, 220), (400, 400), (301, 201)]:
        user.click_map(x, y)
    user.sees("#error", "does not answer")
    user.page.unroute("**/api/collection")
    user.press("Finish")
    user.open("Boundary")
    user.click_map(250, 280)
    rows = gpd.GeoDataFrame.from_features(json.loads(user.download("geojson").read_text()), 4326)
    assert rows["source"].tolist() == ["drawn shape", "ward"] and rows.count_coordinates()[0] == 4
    assert user.table == shown(served.aggregate(rows[["id", "geometry"]]))
    assert rows["mean"][1] == pytest.approx(served.aggregate(frame(box(0, 0, 70, 120)))["mean"][0])


def test_rows_can_be_changed_after_a_wrong_file_and_after_theirs_is_saved_again(user, served, tmp_path):
    clinics = CLINICS.assign(name=[MARKUP, "=1+1", "C"])
    clinics.to_file(path := tmp_path / "clinics.gpkg")
    user.give(path)
    path.write_bytes(b"saved again")
    user.give([file("notes.docx", b"words"), geojson("wards.geojson", WARDS)])
    user.sees("#error", "notes.docx cannot be uploaded")
    user.sees("#error", "Then add wards.geojson again.")
    user.press("C")
    user.choose("Count people", "nearest")
    assert user.table == shown(served.aggregate(clinics, "name", nearest=True))
    assert pd.read_excel(user.download("xlsx"), engine="openpyxl")["id"].tolist() == [MARKUP, "=1+1", "C"]
    expect(user.page.locator("img[src=x]")).to_have_count(0)


def test_shapefiles_as_dropped_parts_and_as_layers_of_a_zip(user, served, tmp_path):
    WARDS.to_file(tmp_path / "wards.shp")
    parts = {path.name: list(path.read_bytes()) for path in tmp_path.glob("wards.*")}
    dropped = user.page.evaluate_handle(
        """parts => {
          const transfer = new DataTransfer();
          for (const name in parts) transfer.items.add(new File([new Uint8Array(parts[name])], name));
          return transfer;
        }""",
        parts,
    )
    user.page.dispatch_event("#map", "drop", {"dataTransfer": dropped})
    user.wait()
    assert user.table == shown(served.aggregate(WARDS, "ward"))

    user.press("Clear")
    CLINICS.to_file(tmp_path / "clinics.shp")
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for path in tmp_path.glob("*.*"):
            archive.write(path, path.name)
    user.give(file("both.zip", packed.getvalue()))
    expect(user.error).to_have_text("both.zip has several layers or sheets. Choose one.")
    for layer, names in (("wards", ["North", "South"]), ("clinics", ["A", "B", "C"])):
        user.choose("Layer or sheet", layer)
        assert list(user.table) == names


def test_each_remedy_has_a_field_and_namesakes_are_told_apart(user, served):
    user.give(file("a.csv", "nombre;uno;dos\r\nVélez;507050;995950\r\n".encode("cp1252")))
    user.choose("Text saved as", "cp1252")
    user.choose("Column of longitudes", "uno")
    user.choose("Column of latitudes", "dos")
    user.enter("Coordinate system", "32631")
    assert list(user.table) == ["Vélez"]
    user.sees("#caution", "only its own cell")

    user.give(file("a.csv", "nombre;uno;dos\r\nVélez;507.050;995.950\r\n".encode()))  # UTF-8 this time
    user.sees("#error", "Choose its decimal mark")
    user.choose("Decimal mark", ",")
    user.choose("Count people", "buffer")
    assert user.table == shown(served.aggregate(frame(point(70.5, 40.5), id=["Vélez"]), buffer=5000))

    user.give(
        geojson(
            "b.geojson", WARDS.assign(province=["N", "S"], district="Central").drop(columns=["ward", "date", "counted"])
        )
    )
    user.choose("Name areas by", "district")
    assert list(user.table) == ["Vélez", "N / Central", "S / Central"]


def test_travel_times_and_the_campaign_workbook(user, served, tmp_path):
    friction = raster(tmp_path / "friction.tif", np.full((12, 15), 0.012, "f4"), size=1000)
    user.give(geojson("clinics.geojson", clinics := CLINICS.assign(district=["X", "X", "Y"])))
    user.choose("Larger area", "district")
    user.choose("Count people", "friction")
    user.choose("Keep catchments inside", "none")
    user.give(friction, "#friction")
    user.enter("Minutes at most", "40")
    asked = {"id": ["district", "name"], "nearest": True, "friction": friction, "max_minutes": 40}
    assert user.table == shown(served.aggregate(clinics, subtotals=False, **asked)) and "not reached" in user.table
    assert user.csv()["mean"].sum() == pytest.approx(served.total()["mean"][0])

    user.choose("Count people", "land_cover")  # the same speed, as one class of land
    user.give(cover := raster(tmp_path / "cover.tif", np.ones((12, 15), "u1"), size=1000), "#land_cover")
    user.give(file("speeds.csv", b"class,speed\n1,5\nmain,60\n"), "#speeds")
    on_foot = user.table
    assert on_foot == shown(served.aggregate(clinics, subtotals=False, **asked))

    roads = frame(shapely.LineString([point(30, 40), point(135, 5)]), **{"class": ["main"]})
    roads.to_file(tmp_path / "roads.shp")
    user.give([tmp_path / f"roads.{end}" for end in ("shp", "shx", "dbf")], "#roads")
    user.sees("#error", "roads.zip does not say where its coordinates lie. Save it with")  # and no field is offered
    user.give(list(tmp_path.glob("roads.*")), "#roads")
    by_road = asked | {"friction": None, "land_cover": cover, "speeds": {1: 5, "main": 60}, "roads": roads}
    assert user.table == shown(served.aggregate(clinics, subtotals=False, **by_road))
    assert user.table["not reached"] < on_foot["not reached"]
    user.press("Leave out the roads")
    assert user.table == on_foot

    user.enter("Item to supply", "nets")
    user.enter("People for each item", "1,8")
    user.field("Whole numbers that add up").check()
    book = pd.read_excel(user.download("xlsx"), sheet_name=None, engine="openpyxl")
    wanted, columns = served.aggregate(clinics, whole=True, supplies="nets=1.8", **asked), ["id", "mean", "supply_nets"]
    assert book["zones"][columns].to_numpy().tolist() == wanted[columns].to_numpy().tolist()
    assert "Subtotal" in book["Plan"].to_numpy() and {"cover.tif", "40"} <= set(book["About"].to_numpy().ravel())


def test_every_job_by_keyboard_on_a_phone(visit):
    user, (lon, lat) = visit(PHONE), CLINICS.get_coordinates().iloc[0]
    expect(user.page.locator("#scale")).to_be_in_viewport(ratio=1)
    user.keys("#map")
    for part in ("#map", "#estimate", "#range"):
        expect(user.page.locator(part)).to_be_in_viewport(ratio=1)
    user.keys("#rename", "Centre")
    user.keys("[data-tools] > summary")
    user.keys("#latitude", "north")
    expect(user.error).to_be_in_viewport(ratio=1)
    user.keys("#latitude", f"{lat:.5f}", "Tab")
    user.keys("#longitude", f"{lon:.5f}")

    user.keys("[name=tool]:checked", then="ArrowRight")
    for step in (0, 1, 2):
        user.keys("#latitude", f"{lat + 0.02 * (step == 1):.5f}", "Tab")
        user.keys("#longitude", f"{lon + 0.01 * step:.5f}")
    user.keys("#finish")
    user.keys("[name=tool]:checked", then="ArrowRight")
    user.keys("#search", "wés")
    user.page.keyboard.press("Enter")
    user.wait()
    user.keys("[name=tool]:checked", then="ArrowRight")
    with user.page.expect_file_chooser() as chooser:
        user.keys("#file", then="Space")
    chooser.value.set_files(geojson("wards.geojson", WARDS))
    user.wait()
    user.keys("#group", then="ArrowDown")
    user.keys("[aria-label='Remove South']")
    assert list(user.table) == ["Centre", "Point 2", "Shape 3", "West", "North"]
    expect(user.page.locator("#rows .interval").last).to_be_in_viewport(ratio=1)
    with user.page.expect_download() as download:
        user.keys("#download")
    assert set(pd.read_excel(download.value.path(), engine="openpyxl")["group"]) == {"under5"}
    expect(user.page.locator("#map")).to_be_in_viewport(ratio=1)
    assert user.page.evaluate("document.querySelector('#panel').scrollWidth") == PHONE["width"]


def test_french_follows_the_browser_and_the_switch_keeps_the_work(visit, served):
    user = visit(languages="wo,fr-SN;q=0.9,en;q=0.8")
    user.sees("#verdict", "À utiliser avec prudence")
    user.sees("#total", f"{served.total()['mean'][0]:,.0f}".replace(",", "\u202f"))
    user.enter("Prochain rayon en km", "1,500")
    user.click_map()
    user.sees("#error", "peut se lire de deux façons")
    user.enter("Prochain rayon en km", "1,5")
    user.click_map()
    user.sees("#rows", "1,5 km")
    assert openpyxl.load_workbook(io.BytesIO(user.download("xlsx").read_bytes())).sheetnames[2] == "À propos"
    user.give(file("sites.csv", b"nom,lon,lat\nA,9.01,3.05\nB,est,3\n"))
    user.sees("#error", "Rien dans sites.csv n’a d’estimation")
    user.sees("#rows", "; hors de la zone cartographiée")
    user.sees("#rows", "lon contient 'est', qui n’est pas une longitude")
    user.sees("#total-range", "Intervalle à 95\xa0%\xa0: de ")
    user.sees("#year", "1er janvier")
    user.enter("Article à fournir", "MILDA (PBO)")
    user.enter("Habitants par article", "1,8")
    user.open("English")
    expect(user.field("People for each item")).to_have_value("1,8")
    assert "supply_MILDA (PBO)" in user.csv()
    user.sees("#rows", "Within 1.5 km")
    user.open("Use with care.")
    user.sees("#verdict", "Half of the counts were missed.")
    user.open("Uncertainty")
    user.sees("#scale", "(surer)")
    expect(user.page.locator("img.leaflet-tile-loaded[src*=uncertainty]").first).to_be_visible()


@pytest.mark.skipif(not AXE.exists(), reason="axe-core is not installed; `make test` installs it")
@pytest.mark.parametrize(("viewport", "locale"), [(DESKTOP, "en"), (PHONE, "fr")])
def test_axe_finds_no_serious_fault(visit, viewport, locale):
    user = visit(viewport, locale)
    user.give(geojson("clinics.geojson", CLINICS))
    user.page.locator("#mode").select_option("nearest")
    user.page.locator("#where-column").select_option("name")
    user.page.locator("#group").select_option("other")
    user.page.locator("#download").click()
    user.wait()
    expect(user.error).to_be_visible()
    user.page.evaluate(AXE.read_text())
    found = user.page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    assert not [(one["id"], one["nodes"][0]["html"]) for one in found if one["impact"] in ("serious", "critical")]


def test_a_table_of_5000_rows_is_paged_and_searched(user):
    boxes = [box(col, row, col + 1, row + 1) for col in range(100) for row in range(50)]
    user.give(geojson("many.geojson", frame(*boxes, name=[f"Area {n}" for n in range(5000)])))
    user.press("Next rows")
    user.sees("#page-range", "51–100 of 5,000")
    asked = []
    user.page.on("request", lambda request: asked.append(request.url))
    user.field("Find in the table").fill("area 4999")
    user.press("Area 4999")
    user.sees("#answer-name", "Area 4999")
    user.press("Remove Area 4999")
    user.sees("#count", "4,999 areas")
    assert not [url for url in asked if "collection" in url]  # nothing is counted again
