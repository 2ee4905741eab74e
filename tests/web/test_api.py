import io
import json
import re
import sqlite3
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import geopandas as gpd
import httpx
import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image, ImageColor

from peoplegrid.cli import main
from peoplegrid.web.limits import LIMITS
from peoplegrid.web.schemas import Refusal, ZonesAnswer
from tests.query.support import box, frame, point

ZONES = frame(point(70, 60).buffer(4000), box(0.5, 0.5, 33.3, 47.1), box(-90, 0, -80, 9), name=["01", "=A1", "far"])
LONLAT = ZONES.to_crs(4326)
FEATURES = LONLAT.to_geo_dict(drop_id=True)
VRT = b'<OGRVRTDataSource><OGRVRTLayer name="zones"><SrcDataSource>%b</SrcDataSource></OGRVRTLayer></OGRVRTDataSource>'


@pytest.fixture
def client(url):
    with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
        yield client


def numbers(table):
    return table.loc[:, "mean":"extrapolated_share"].to_numpy(float)


def rows(response):
    assert response.status_code == 200, response.text
    return pd.DataFrame([feature["properties"] for feature in response.json()["features"]])


def refusal(response, status):
    assert response.status_code == status, response.text
    return response.json()["detail"]


def test_subtotals_come_only_when_asked_for_or_on_the_plan_sheet(client):
    asked = {"features": LONLAT.assign(area="A").to_geo_dict(drop_id=True), "id": ["area", "name"]}
    for route, body in (("/api/zones", asked), ("/api/collection", {"parts": [asked]})):
        assert len(rows(client.post(route, json=body | {"whole": True}))) == 3
        assert rows(client.post(route, json=body | {"subtotals": True}))["id"][3:].tolist() == ["A / total", "total"]
        book = pd.read_excel(
            io.BytesIO(client.post(f"{route}?format=xlsx", json=body).content), None, engine="openpyxl"
        )
        assert len(book["zones"]) == 3 and "Subtotal" in book["Plan"].to_numpy()
    assert len(client.post("/api/draws", json=asked | {"subtotals": True}).json()["zones"]) == 5


def test_clients_at_once_get_the_answers_of_the_python_api(client, served):
    kinds = [{}, {"buffer": 700, "above": 3000}, {"group": ["under5", "m"], "interval": "hdi"}, {"nearest": True}]
    wanted = [served.aggregate(LONLAT, id="name", **options) for options in kinds]

    def ask(number):
        return rows(client.post("/api/zones", json={"features": FEATURES, "id": "name", **kinds[number % 4]}))

    with ThreadPoolExecutor(8) as pool:
        for number, table in enumerate(pool.map(ask, range(48))):
            assert table["id"].tolist() == wanted[number % 4]["id"].tolist()
            assert np.array_equal(numbers(table), numbers(wanted[number % 4]), equal_nan=True)


def test_each_row_has_the_exact_outline_of_its_own_zone(client):
    shapes = frame(box(10, 10, 60, 50) - box(20, 20, 30, 30), None, box(0, 0, 5, 5) | box(70, 70, 80, 80)).to_crs(4326)
    sent = json.loads(shapes.to_json())
    answer = client.post("/api/zones", json={"features": sent, "group": ["all", "under5"]}).json()
    assert [row["geometry"] for row in answer["features"]] == [
        one["geometry"] for one in sent["features"] for _ in "ab"
    ]


def test_draws(client, served):
    answer = client.post("/api/draws", json={"features": FEATURES, "id": "name", "group": "under5"}).json()
    assert (answer["zones"], answer["notes"][2]) == (["01", "=A1", "far"], "outside the mapped area")
    assert np.array_equal(np.array(answer["draws"], float), served.draws(LONLAT, group="under5"), equal_nan=True)


def test_a_bad_feature_costs_no_other(client):
    bad = [
        {"geometry": {"type": "Polygon", "coordinates": "x"}},
        None,
        {"geometry": shapely.Point(9, 200).__geo_interface__},
    ]
    table = rows(client.post("/api/zones", json={"features": FEATURES | {"features": bad + FEATURES["features"]}}))
    assert table["mean"].notna().tolist() == [False, False, False, True, True, False]
    assert table["note"][2].startswith("feature 3: it is not on the globe")


def saved(suffix, folder):
    path = folder / f"zones.{suffix}"
    if suffix == "zip":
        ZONES.to_file(path := folder / "zones.shp.zip")
    elif suffix in ("csv", "xlsx"):
        getattr(LONLAT.to_wkt(rounding_precision=-1), {"csv": "to_csv", "xlsx": "to_excel"}[suffix])(path, index=False)
    else:
        ZONES.to_parquet(path) if suffix == "parquet" else ZONES.to_file(path)
    return path


@pytest.mark.parametrize("suffix", ["geojson", "gpkg", "zip", "csv", "xlsx", "parquet"])
def test_an_upload_is_answered_as_its_file_is(client, served, tmp_path, suffix):
    path = saved(suffix, tmp_path)
    asked = {"filename": f"../{path.name.upper()}", "id": "name", "group": "under5", "quantiles": [0.1, 0.9]}
    found = rows(client.post("/api/upload", params=asked, content=path.read_bytes()))
    wanted = served.aggregate(path, id="name", group="under5", quantiles=[0.1, 0.9])
    assert np.array_equal(numbers(found), numbers(wanted), equal_nan=True)


@pytest.mark.parametrize("suffix", ["vrt", "geojson", "gpkg", "zip", "csv", "xlsx", "parquet"])
def test_an_upload_that_names_another_file_is_not_followed(client, tmp_path, suffix):
    other = bytes(saved("gpkg", tmp_path))
    for content in (other, VRT % other):
        if suffix == "zip":
            with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
                archive.writestr("zones.shp", content)
            content = packed.getvalue()
        assert f"a.{suffix}" in refusal(client.post(f"/api/upload?filename=a.{suffix}", content=content), 422)


def test_a_geopackage_that_holds_sql_is_refused(client, tmp_path):
    with closing(sqlite3.connect(path := saved("gpkg", tmp_path))) as database:
        database.execute("CREATE VIEW everything AS SELECT * FROM zones")
    assert "views" in refusal(client.post("/api/upload?filename=a.gpkg", content=path.read_bytes()), 422)


def test_downloads(client):
    answer = client.post("/api/zones", json={"features": FEATURES, "id": "name"})
    for path, body in (("zones", {"features": FEATURES, "id": "name"}), ("table", answer.json())):
        sheet = pd.read_excel(io.BytesIO(client.post(f"/api/{path}?format=xlsx", json=body).content), dtype={"id": str})
        assert sheet["id"].tolist() == ["01", "=A1", "far"]
        np.testing.assert_allclose(numbers(sheet), numbers(rows(answer)))
        shapes = gpd.read_parquet(io.BytesIO(client.post(f"/api/{path}?format=parquet", json=body).content))
        assert shapes.geometry[0].equals(LONLAT.geometry[0])


def test_mistakes_get_one_message(client):
    assert "0.95 for 95%" in refusal(client.post("/api/zones", json={"features": FEATURES, "level": 95}), 422)
    assert "no column `ward`" in refusal(client.post("/api/zones", json={"features": FEATURES, "id": "ward"}), 422)
    assert "`features`" in refusal(client.post("/api/zones", json={"features": "zones.gpkg"}), 422)
    assert "not GeoJSON" in refusal(client.post("/api/zones", json={"features": {"path": "zones.gpkg"}}), 422)
    assert "JSON" in refusal(client.post("/api/zones", content="{", headers={"content-type": "application/json"}), 422)


def test_requests_past_a_limit_are_refused(client):
    def ask(features, path="/api/zones", **options):
        return refusal(client.post(path, json={"features": features, **options}), 413)

    def points(count):
        return {
            "type": "FeatureCollection",
            "features": [{"geometry": LONLAT.geometry[0].centroid.__geo_interface__}] * count,
        }

    assert "20,000 features" in ask(points(20_001))
    assert "km of outline" in ask({"type": "LineString", "coordinates": [[-80, -80], [80, 80]] * 30})
    assert "km of outline" in ask(points(200), buffer=2e6)
    assert "draws" in ask(points(9000), "/api/draws", group=["f", "m", "all"])
    assert "vertices" in refusal(
        client.post(
            "/api/upload?filename=a.csv", content=b'wkt\n"LINESTRING(' + b"3 9," * LIMITS["vertices"] + b'3 9)"\n'
        ),
        413,
    )
    unstated = (b" " * 10**6 for _ in range(LIMITS["bytes"] // 10**6 + 1))
    assert "bytes" in refusal(client.post("/api/zones", content=unstated), 413)


def test_only_its_own_names_and_pages_are_answered(client):
    assert client.get("/api/info", headers={"Host": "localhost:1"}).status_code == 200
    for headers in ({"Host": "example.org"}, {"Host": "localhost.example.org"}, {"Origin": "https://example.org"}):
        assert "--allow-host" in refusal(client.get("/api/info", headers=headers), 403)


@pytest.mark.parametrize(
    "path", ["/static/%2e%2e/app.py", "/api/boundaries/..%2Fzones%2Fward", "/tiles/store/0/0/0.png"]
)
def test_only_listed_files_are_served(client, path):
    assert client.get(path).status_code == 404


def test_the_docs_describe_every_option_and_need_no_network(client):
    links = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert links and all(link.startswith("/") and client.get(link).status_code == 200 for link in links)
    fields = client.get("/openapi.json").json()["components"]["schemas"]["ZonesRequest"]["properties"]
    assert all(field["description"] for field in fields.values())


def test_a_tile_shows_each_cell_in_its_class(client, served):
    layer, cells, zoom = client.get("/api/info").json()["layers"][0], served.store.cells, 13
    centres = frame(*map(point, cells.col + 0.5, cells.row + 0.5)).to_crs(3857).get_coordinates().to_numpy()
    pixels = ((centres * (1, -1) / 40_075_016.686 + 0.5) * 256 * 2**zoom).astype(int)
    x, y = pixels[len(pixels) // 2] // 256
    image = np.array(Image.open(io.BytesIO(client.get(f"/tiles/mean/{zoom}/{x}/{y}.png").content)).convert("RGB"))
    shown = (pixels // 256 == (x, y)).all(axis=1)
    colours = np.array([ImageColor.getrgb(colour) for colour in layer["colours"]])
    wanted = colours[np.digitize(served.store.mean[shown], layer["breaks"], right=True)]
    assert len(np.unique(wanted, axis=0)) > 2
    assert np.array_equal(image[pixels[shown, 1] % 256, pixels[shown, 0] % 256], wanted)


def test_a_port_in_use_is_explained(served, url, capsys, caplog):
    assert main(["serve", str(served.layout.root), "--port", url.rpartition(":")[2]]) == 1
    assert "Choose another with --port" in caplog.text + capsys.readouterr().err


def test_places_of_one_name_are_refused_with_the_columns_that_work(client):
    districts = LONLAT[:2].assign(name="Central", province=["North", "South"])
    refused = client.post("/api/zones", json={"features": districts.to_geo_dict(), "id": "name"})
    assert "different places" in refusal(refused, 422)
    asked = {"filename": "districts.geojson", "id": refused.json()["id"]}
    answer = rows(client.post("/api/upload", params=asked, content=districts.to_json()))
    assert answer["id"].tolist() == ["North / Central", "South / Central"]


def test_a_tangled_outline_costs_no_other_zone_and_many_are_refused(client):
    corner = shapely.get_coordinates(LONLAT.geometry[1])[0]
    tangle = shapely.Polygon(corner + np.random.default_rng(0).uniform(0, 0.01, (2000, 2)))
    one, many = (gpd.GeoSeries([LONLAT.geometry[1], *[tangle] * n]).__geo_interface__ for n in (1, 11))
    answer = rows(client.post("/api/zones", json={"features": one}))
    assert answer["mean"].notna().tolist() == [True, False] and "crosses itself" in answer["note"][1]
    assert "self-crossings" in refusal(client.post("/api/zones", json={"features": many}), 413)


def test_the_examples_and_schemas_of_the_docs_are_true(client):
    schema = client.get("/openapi.json").json()
    for path in ("zones", "draws", "table", "file", "collection"):
        operation = schema["paths"][f"/api/{path}"]["post"]
        (example,) = operation["requestBody"]["content"]["application/json"]["schema"]["examples"]
        answer = client.post(f"/api/{path}", params={"format": "csv"} if path == "table" else {}, json=example)
        assert answer.status_code == 200, answer.text
        assert operation["responses"]["422"]["content"]["application/json"]["schema"]["$ref"].endswith("/Refusal")
    answers = schema["paths"]["/api/zones"]["post"]["responses"]["200"]["content"]
    assert answers["application/json"]["schema"]["$ref"].endswith("/ZonesAnswer")
    ZonesAnswer.model_validate(client.post("/api/zones", json={"features": FEATURES}).json())
    Refusal.model_validate(client.post("/api/zones", json={}).json())
