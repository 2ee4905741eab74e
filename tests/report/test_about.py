"""`about`, and the names of zones, from the config to every file of a run and of its export."""

import re

import geopandas as gpd
import openpyxl
import pandas as pd
import pytest
import rasterio
import yaml
from fastapi.testclient import TestClient

import peoplegrid
from peoplegrid.config.about import About
from peoplegrid.config.load import load_config
from peoplegrid.core.files import read_json
from peoplegrid.demo.recipe import Island, generate
from peoplegrid.public_copy.export import export
from peoplegrid.report.contents import spdx_identifier
from peoplegrid.runner.check import check
from peoplegrid.web.app import create_app
from tests.report.helpers import reported, unpacked

ABOUT = {
    "title": "=Côte <b>d'Or</b> & 北京",
    "publisher": "Office of *Statistics*",
    "licence": "Free for any use",
    "contact": "maps_desk@example.org",
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """A run whose districts have codes and names, and its export."""
    path = generate(tmp_path_factory.mktemp("about"), Island(size=120, clusters=60, covariates=1))
    wards = gpd.read_file(path.parent / "inputs/wards.gpkg")
    codes = [f"{number:03}" for number in pd.factorize(wards.district)[0]]
    wards.assign(code=codes, name="an attribute").to_file(path.parent / "coded.gpkg")
    zones = {
        "district": {"path": "coded.gpkg", "id": "code", "name": "district"},
        "province": {"path": "coded.gpkg", "id": "province"},
    }
    keys = {"about": ABOUT, "zones": zones, "age_sex": None, "predict": {"draws": 100}}
    keys |= {"model": {"method": "approximate"}, "validation": {"folds": 0}}
    _, layout = reported(path, yaml.safe_load(path.read_text()) | keys)
    export(layout.root, path.parent / "public")
    return {"run": layout.root, "export": path.parent / "public"}


@pytest.fixture(params=["run", "export"])
def root(folders, request):
    return folders[request.param]


def test_the_pages_show_about_as_text(root):
    for name in ("report.html", "methods.html"):
        page = (root / name).read_text()
        assert "<h1>=Côte &lt;b&gt;d&#39;Or&lt;/b&gt; &amp; 北京</h1>" in page and "<title>=Côte &lt;b" in page
        assert all(f"{key.capitalize()}: {ABOUT[key]}" in page for key in ("publisher", "licence", "contact"))
    readme = (root / "README.md").read_text()
    assert readme.startswith(
        "# =Côte \\<b>d'Or\\</b> & 北京\n\n- Publisher: Office of \\*Statistics\\*\n- Licence: Free"
    )


def test_stac_the_rasters_and_the_map_have_it(root):
    item, results = read_json(root / "stac.json"), peoplegrid.open(root)
    (provider,), (link,) = item["properties"]["providers"], item["links"]
    assert (item["properties"]["title"], provider["name"], link["title"], provider["description"]) == (*ABOUT.values(),)
    assert item["properties"]["license"] == "other" and link["rel"] == "license" and (root / link["href"]).is_file()
    for path in results.rasters.values():
        with rasterio.open(path) as raster:
            assert {key: raster.tags()[key.upper()] for key in ABOUT} == ABOUT
    assert TestClient(create_app(results, None)).get("/api/info").json()["about"] == ABOUT


def test_a_workbook_has_it_unless_it_is_the_users_own(root, tmp_path):
    own = openpyxl.Workbook()
    own.properties.title = "Mine"
    own.save(tmp_path / "own.xlsx")
    for name in ("new.xlsx", "own.xlsx"):
        peoplegrid.open(root).total(output=tmp_path / name)
    book = openpyxl.load_workbook(tmp_path / "new.xlsx")
    lines = {heading.value: text for heading, text in book["About"].rows}
    assert {key: lines[key.capitalize()].value for key in ABOUT} == ABOUT and lines["Title"].data_type == "s"
    assert (book.properties.title, book.properties.creator) == (ABOUT["title"], ABOUT["publisher"])
    assert ABOUT["licence"] in book.properties.description and ABOUT["contact"] in book.properties.description
    assert openpyxl.load_workbook(tmp_path / "own.xlsx").properties.title == "Mine"


@pytest.mark.parametrize(
    ("name", "title"),
    [("demo_population_v1_0", "Demo population v1.0"), ("NGA_2020_2025", "NGA 2020 2025"), ("a_v2_0_1", "A v2.0.1")],
)
def test_without_a_title_the_name_is_written_as_words(name, title):
    assert About(title=" ").titled(name).given == {"title": title}


def test_text_that_xml_cannot_hold_becomes_one_line():
    assert About(contact="Room 5\n\x01 Main Street\n").contact == "Room 5 Main Street"


@pytest.mark.parametrize(
    ("licence", "identifier"),
    [("CC-BY-4.0", "CC-BY-4.0"), ("cc by 4.0", "CC-BY-4.0"), ("ODbL 1.0", "ODbL-1.0"), ("CC BY", None), ("(", None)],
)
def test_only_a_licence_that_spdx_lists_gets_an_identifier(licence, identifier):
    assert spdx_identifier(licence) == identifier


def test_zones_keep_their_codes_and_are_shown_by_name(folders, root):
    given = gpd.read_file(folders["run"].parent / "coded.gpkg").groupby("code").district.first()
    table = pd.read_csv(root / "zones/district.csv", dtype=str).dropna(subset="name")
    assert list(table.columns[:2]) == ["id", "name"] and table.set_index("id")["name"].to_dict() == given.to_dict()
    code, name = table.loc[table["mean"].astype(float).idxmax(), ["id", "name"]]
    page = unpacked(root / "report.html")
    assert (
        f"<th>{name} <small>{code}</small>" in page and name in page[page.index('id="maps"') : page.index('id="trust"')]
    )
    assert "an attribute" not in page
    client = TestClient(create_app(peoplegrid.open(root), None))
    for wanted in (name.upper(), code):
        assert {"key": "district", "id": code, "name": name} in client.get(f"/api/boundaries?name={wanted}").json()
    assert "name" not in client.get("/api/boundaries/province").json()["features"][0]["properties"]


def test_an_export_keeps_no_attribute_that_is_merely_called_name(folders):
    assert [("an attribute" in (root / "zones/province.csv").read_text()) for root in folders.values()] == [True, False]


@pytest.mark.parametrize(
    ("zones", "problem"),
    [
        ({"path": "coded.gpkg", "id": "code", "name": "nom"}, "has no column `nom`"),
        ({"path": "coded.gpkg", "id": "province", "name": "district"}, "form one zone, but differ in `district`"),
        ({"path": "inputs/settlement.tif", "name": "type"}, "is a raster, so it has no column of names"),
    ],
)
def test_a_wrong_column_of_names_is_found_before_the_fit(folders, zones, problem):
    folder = folders["run"].parent
    content = yaml.safe_load((folder / "config.yaml").read_text()) | {"zones": {"some": zones}}
    (folder / "wrong.yaml").write_text(yaml.safe_dump(content))
    (error,) = check(load_config(folder / "wrong.yaml")).errors
    assert re.search(problem, error)
