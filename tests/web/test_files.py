"""Questions that come with files."""

import argparse
import base64
import io
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import rasterio.shutil
import shapely
from fastapi.testclient import TestClient

import peoplegrid
from peoplegrid.cli import zones as command
from peoplegrid.core.files import write_json
from peoplegrid.planning.options import FILES, CampaignQuestion
from peoplegrid.public_copy.export import export
from peoplegrid.web.app import create_app
from peoplegrid.web.limits import LIMITS
from peoplegrid.web.requests import UploadOptions, ZonesRequest
from tests.query.support import box, frame, judged, point, raster
from tests.web.test_api import numbers, refusal, rows

CLINICS = frame(point(20, 60), point(45, 30), point(120, 60), name=list("abc"), district=list("AAB"), beds=[9, 9, 1])
POINTS = CLINICS.to_crs(4326).to_geo_dict(drop_id=True)
DISTRICTS = frame(box(0, 0, 50, 120), box(50, 0, 150, 120)).to_crs(4326)


@pytest.fixture(scope="module")
def client(served):
    return TestClient(create_app(served), "http://localhost")


@pytest.fixture
def cover(tmp_path):
    return raster(tmp_path / "cover.tif", (np.indices((12, 15))[0] // 5 + 1).astype("u1"), size=1000)


def attached(path):
    return {"filename": Path(path).name, "content": base64.b64encode(Path(path).read_bytes()).decode()}


def test_every_option_is_in_every_interface():
    command.add_arguments(parser := argparse.ArgumentParser())
    options = set(CampaignQuestion.model_fields)
    assert options <= {action.dest for action in parser._actions}
    assert options <= set(ZonesRequest.model_fields) and options <= set(UploadOptions.model_fields)


def test_files_give_the_answers_of_the_python_api(client, served, cover, tmp_path):
    CLINICS.to_file(clinics := tmp_path / "clinics.gpkg")
    (speeds := tmp_path / "speeds.csv").write_text("class,speed\n1,5\n2,3\n3,0\ntrack,20\n")
    roads = frame(shapely.LineString([point(5, 5), point(45, 115)]), type=["track"]).to_crs(4326)
    asked = {"id": ["district", "name"], "where": ["beds>=2"], "nearest": True, "max_minutes": 50, "breaks": [2]}
    files = {"land_cover": cover, "speeds": speeds, "by": cover, "weight": cover}
    sent = {name: attached(path) for name, path in files.items()} | {"features": attached(clinics)}
    sent |= {"within": DISTRICTS.to_geo_dict(), "roads": roads.to_geo_dict(), **asked}
    asked |= files | {"within": DISTRICTS, "roads": roads}

    wanted = served.aggregate(clinics, whole=True, save_minutes=tmp_path / "minutes.tif", **asked)
    table = rows(client.post("/api/zones", json=sent | {"whole": True}))
    assert table["id"].tolist() == wanted["id"].tolist() and "A / not reached" in set(table["id"])
    np.testing.assert_allclose(numbers(table), numbers(wanted), rtol=1e-6)
    drawn = client.post("/api/draws", json=sent).json()
    assert drawn["classes"] == ["under 2", "2 or more"]
    np.testing.assert_allclose(drawn["draws"], served.draws(clinics, **asked), rtol=1e-6)
    assert client.post("/api/zones?format=tif", json=sent).content == (tmp_path / "minutes.tif").read_bytes()
    book = openpyxl.load_workbook(io.BytesIO(client.post("/api/zones?format=xlsx", json=sent).content))
    assert dict(book["About"].values)["Raster of weights"] == "cover.tif" and book.active.title == "Plan"


def test_the_map_is_told_where_each_facility_stands(client):
    part = {"features": POINTS, "id": "name", "nearest": True, "without": ["a"], "names": {"b": "Market"}}
    table = rows(client.post("/api/collection", json={"parts": [part, {"features": DISTRICTS.to_geo_dict()}]}))
    assert table["id"][:2].tolist() == ["Market", "c"] and table["site_lon"][2:].isna().all()
    np.testing.assert_allclose(table[["site_lon", "site_lat"]][:2], CLINICS[1:].to_crs(4326).get_coordinates())


def test_a_few_features_without_a_name_do_not_cost_the_others_theirs(client, tmp_path):
    CLINICS.assign(remark=["shut", None, None], name=None, site=["Ferry", None, "Mill"]).to_file(tmp_path / "a.gpkg")
    assert client.post("/api/file", json={"features": attached(tmp_path / "a.gpkg")}).json()["name"] == "site"


def test_a_file_without_content_is_explained(client):
    assert "base64" in refusal(client.post("/api/zones", json={"features": {"filename": "a.csv"}}), 422)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.docx", "words", "a.docx ne peut pas être envoyé"),
        ("a.xlsx", "words", "a.xlsx est illisible"),
        ("a.csv", "nom,lon,lat\n", "a.csv est vide"),
        ("a.csv", "nom,lon,lat\nA,3,9\nB,3,05,9\nC,3,9\n", "a.csv, ligne 3"),
    ],
)
def test_common_refusals_are_in_the_language_of_the_request(client, name, content, said):
    sent = {"filename": name, "content": base64.b64encode(content.encode()).decode()}
    answer = client.post("/api/file", json={"features": sent}, headers={"Accept-Language": "fr"})
    assert refusal(answer, 422).startswith(said)


def test_a_missing_column_in_french_and_what_a_file_needs(client):
    asked = {"params": {"filename": "a.csv", "id": "nom"}, "headers": {"Accept-Language": "fr"}}
    answer = client.post("/api/upload", content="name,lon,lat\nA,3,9\n", **asked)
    assert refusal(answer, 422).startswith("a.csv n’a pas de colonne `nom`")
    answer = client.post("/api/upload", content="nom,x,y\nA,507000,996000\n", **asked).json()
    assert (answer["file"], answer["needs"]) == ("a.csv", "crs")


def test_an_upload_takes_where_and_supplies(client):
    asked = {"filename": "a.csv", "x": "E", "y": "N", "crs": "EPSG:32631", "buffer": 900, "where": "kind!=shut"}
    content = "E,N,kind\n507000,996000,open\n503000,996000,shut\n"
    table = rows(client.post("/api/upload", params=asked | {"supplies": "nets=2"}, content=content))
    assert table["kind"].tolist() == ["open"] and table["supply_nets"][0] == np.ceil(table["mean"][0] / 2)


@pytest.mark.parametrize("option", [*FILES, "output", "save_minutes"])
def test_no_option_takes_a_path(client, cover, option):
    """With the server's own reading of that path, each of these would be answered."""
    DISTRICTS.assign(**{"class": 1, "speed": 5}).to_file(shapes := Path(cover).with_name("shapes.gpkg"))
    path = str(shapes) if option in ("within", "roads", "speeds") else cover
    others = {"land_cover": attached(cover), "speeds": {1: 5, 2: 5, 3: 5}} if option != "friction" else {}
    for value in (path, {"path": path}):
        answer = client.post("/api/zones", json={"features": POINTS, "nearest": True, **others, option: value})
        assert f"`{option}`" in refusal(answer, 422) or "not GeoJSON" in answer.text
    answer = client.post("/api/upload", params={"filename": "a.json", "nearest": True, option: path}, json=POINTS)
    assert f"`{option}`" in refusal(answer, 422)


def test_a_raster_cannot_refer_to_another_file_or_be_huge(client, cover, tmp_path, monkeypatch):
    def refused(path, status=422):
        return refusal(client.post("/api/zones", json={"features": POINTS, "by": attached(path)}), status)

    rasterio.shutil.copy(cover, tmp_path / "virtual.tif", driver="VRT")
    assert "not a GeoTIFF" in refused(tmp_path / "virtual.tif")
    with rasterio.open(other := raster(tmp_path / "other.tif", np.ones((9, 9), "u1")), "r+") as file:
        file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=cover)
    assert "refers to another file" in refused(other)
    (tmp_path / "cut.tif").write_bytes(Path(cover).read_bytes()[:100])
    assert refused(tmp_path / "cut.tif").startswith("cut.tif") and "peoplegrid-" not in refused(tmp_path / "cut.tif")
    monkeypatch.setitem(LIMITS, "cells of a raster", 100)
    assert "cells of a raster" in refused(cover, 413)


def test_only_an_export_shares_its_report_and_methods_note_with_other_machines(quick_project, tmp_path):
    export(quick_project.results, public := tmp_path / "public")
    for folder, is_shared in [(quick_project.results, False), (public, True)]:
        client = TestClient(create_app(peoplegrid.open(folder), None))
        for name in ("report.html", "methods.html"):
            assert (client.get(f"/{name}").text == (folder / name).read_text()) == is_shared


def test_a_report_that_shows_the_survey_is_linked_and_served_only_on_this_machine(served, tmp_path):
    folder = judged(served, tmp_path / "results", "pass")
    (folder / "report.html").write_text("clusters")

    def is_served(hosts=("localhost",), **headers):
        client = TestClient(create_app(peoplegrid.open(folder), hosts), "http://localhost", headers=headers)
        is_linked = 'href="report.html"' in client.get("/").text
        assert is_linked == (client.get("/report.html").text == "clusters")
        return is_linked

    assert is_served()
    assert not (is_served(None) or is_served(["localhost", "example.org"]) or is_served(forwarded="for=someone"))
    write_json(folder / "stac.json", {"properties": {}, "assets": {"report.html": {}}})  # any run's, before 0.2
    assert TestClient(create_app(peoplegrid.open(folder), None)).get("/report.html").status_code == 404
    write_json(
        folder / "stac.json", {"properties": {}, "assets": {"report.html": {}, "methods.html": {}}}
    )  # an export's
    assert is_served(None)


@pytest.mark.parametrize("way", [{}, {"buffer": 500}, {"nearest": True, "boundaries": "ward"}])
def test_a_set_whose_rows_are_all_removed_costs_the_others_nothing(client, way):
    emptied = {"features": POINTS, "id": ["district", "name"], "without_members": [1, 2, 3], "apart": True, **way}
    asked = {"parts": [emptied, {"features": POINTS, "id": "name"}], "whole": True}
    table = rows(client.post("/api/collection", json=asked))
    assert table["id"][table["reached"]].tolist() == list("abc")
    assert client.post("/api/collection?format=xlsx", json=asked).status_code == 200
