"""The option `name`, by each way of asking."""

import pandas as pd
import pytest
from fastapi.testclient import TestClient

import peoplegrid
from peoplegrid.cli import main
from peoplegrid.comparison.page import write_comparison
from peoplegrid.query.ids import shown_names
from peoplegrid.web.app import create_app
from tests.query.support import box, frame, point
from tests.web.planner import sheets

WARDS = frame(
    *(box(30 * col, 0, 30 * col + 30, 60) for col in range(4)),
    district=["D1", "D1", "D1", "D2"],
    code=["01", "02", "02", "03"],
    label=["Hill", None, "Hill", None],  # two wards are namesakes, and one has no name
    name="theirs",
)
IDS, NAMES = ["01", "02", "03"], ["Hill", "Hill", ""]


def test_names_stand_beside_the_ids_and_change_no_figure(results):
    plain, named = results.aggregate(WARDS, "code"), results.aggregate(WARDS, "code", name="label")
    assert named.iloc[:, :2].to_dict("list") == {"id": IDS, "name": NAMES}
    pd.testing.assert_frame_equal(named.loc[:, "mean":"note"], plain.loc[:, "mean":"note"])
    assert "label" not in named and named["input_name"][0] == plain["name"][0] == "theirs"
    assert shown_names(named).tolist() == ["Hill", "Hill", "03"] and shown_names(plain).tolist() == IDS
    assert results.draws(WARDS, "code", name="label")["name"].values.tolist() == NAMES


def test_an_id_column_that_is_called_name_is_no_column_of_names(results):
    table = results.aggregate(WARDS, ["name", "code"])
    assert table.columns[1] == "name" and shown_names(table).tolist() == table["id"].tolist()
    assert results.aggregate(WARDS, ["name", "code"], name="label")["name"].tolist() == NAMES


def test_the_command_writes_them_into_the_plan_beside_its_subtotals(results, tmp_path):
    WARDS.to_file(path := tmp_path / "wards.gpkg")
    asked = ["--id", "district", "code", "--name", "label", "-o", str(tmp_path / "plan.xlsx")]
    assert main(["zones", str(results.layout.root), str(path), *asked]) == 0
    book = sheets(tmp_path / "plan.xlsx")
    assert [row[:3] for row in book["Plan"][2:6]] == [
        ("District", "Code", "Name"),
        ("D1", "01", "Hill"),
        ("D1", "02", "Hill"),
        ("D1", "Subtotal", None),
    ]
    assert book["Plan"][3][3] == pytest.approx(results.aggregate(WARDS, "code")["mean"][0])
    assert book["zones"][0][:4] == ("id", "name", "district", "code") and ("Column of names", "label") in book["About"]


def test_catchments_have_the_names_of_their_facilities(results):
    clinics = frame(point(30, 40), point(100, 70), code=[7, 8], label=["Port", "Mill"])
    table = results.aggregate(clinics, "code", name="label", nearest=True, max_distance=2000)
    assert shown_names(table).tolist() == ["Port", "Mill", "not reached"]


def test_http_gives_names_only_if_they_are_asked_for(results):
    client = TestClient(create_app(results, None))
    asked = {"features": WARDS.to_crs(4326).to_geo_dict(drop_id=True), "id": "code"}
    named = asked | {"name": "label"}
    assert [one["properties"]["name"] for one in client.post("/api/zones", json=named).json()["features"]] == NAMES
    plain, with_names = (client.post("/api/draws", json=one).json() for one in (asked, named))
    assert with_names == plain | {"names": NAMES} and "names" not in plain and plain["classes"] is None
    parts = [named | {"id": ["district", "code"], "member_names": {1: "Ridge"}}, asked]
    rows = [one["properties"] for one in client.post("/api/collection", json={"parts": parts}).json()["features"]]
    assert [row["name"] for row in rows] == ["Ridge", "Hill", "", "", "", ""] and rows[0]["id"] == "D1 / 01"


def test_a_comparison_joins_by_code_and_shows_names(results, tmp_path):
    people = results.aggregate(WARDS, "code")["mean"] * [3, 1, 1]
    pd.DataFrame({"code": IDS, "population": people.round()}).to_csv(tmp_path / "census.csv", index=False)
    comparison = peoplegrid.compare(results, tmp_path / "census.csv", WARDS, "code", name="label")
    assert comparison.table["name"].tolist() == NAMES and "  Hill: " in str(comparison)
    write_comparison(comparison, tmp_path / "page.html")
    assert "<th>Hill <small>01</small></th>" in (tmp_path / "page.html").read_text()
