"""`init --country`, against a server on loopback that is laid out as the real ones are."""

import gzip
import json
import re

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
from exactextract import exact_extract

import peoplegrid
from peoplegrid.cli import main
from peoplegrid.config.load import load_config
from peoplegrid.config.sources import sources
from peoplegrid.demo.recipe import Island, generate, true_total
from peoplegrid.prepare.country import config as country
from peoplegrid.public_copy.export import export
from tests.conftest import Project
from tests.forecast.support import birth_table, life_table

RECORD = "www.geoboundaries.org/api/current/gbOpen/MWI/ADM{0}"
SHAPES = "github.com/wmgeolab/geoBoundaries/raw/9469f09/releaseData/gbOpen/MWI/ADM{0}/geoBoundaries-MWI-ADM{0}.geojson"
WORLDPOP = "data.worldpop.org/GIS/Covariates/Global_2015_2030/MWI/"
GOOGLE = WORLDPOP + "buildings/gl_v2_5/T_0_5/{0}/mwi_buildings_{0}_2023_glv2_5_t0_5_C_100m_v1.tif"
MICROSOFT = WORLDPOP + "buildings/ms/BCB/v1_1/mwi_buildings_{0}_BCB_ms_100m_v1_1.tif"
UN = "population.un.org/wpp/assets/Excel Files/1_Indicator (Standard)/CSV_FILES/WPP2024_{0}.csv.gz"
LICENCE = 'Côte\'s "open" licence: 2.0 # with signs'


@pytest.fixture(scope="module")
def island(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("island"), Island(size=140, clusters=30, covariates=9)).parent / "inputs"


def rasters(island):
    def read(name):
        with rasterio.open(island / f"{name}.tif") as raster:
            return raster.read(1, masked=True).astype("f4"), raster.profile | {"dtype": "float32", "nodata": -99999}

    count, profile = read("buildings")
    surface = count * np.ma.exp(read("building_size")[0])  # nodata wherever there are no buildings
    seen = np.random.default_rng(0).random(count.shape) < 0.8
    layers = {
        GOOGLE.format("count"): 0.9 * count,
        GOOGLE.format("surface"): surface,
        GOOGLE.format("volume"): surface * read("building_height")[0],
        MICROSOFT.format("count"): np.ma.masked_equal(count * seen, 0),
        MICROSOFT.format("total_area"): surface * seen,
        WORLDPOP + "VIIRS/v1/nvf/mwi_viirs_nvf_2023_100m_v1.tif": np.expm1(read("night_lights")[0]),
        WORLDPOP + "OSM/v1/mwi_highway_dist_osm_2023_100m_v1.tif": np.expm1(read("road_distance")[0]),
    }
    for name, values in layers.items():
        with rasterio.MemoryFile() as file:
            with file.open(**profile) as raster:
                raster.write(values.filled(-99999).astype("f4"), 1)
            yield name, file.read()


def rates():
    """Beside Malawi's, those of a country where people die and give birth at other rates."""

    def table(rows, column, years, variants=("Medium",)):
        parts = [
            rows.assign(ISO3_code=code, Variant=variant, Time=year, **{column: rows[column] * factor / (1 + number)})
            for code, factor in (("ZMB", 0.5), ("MWI", 1))
            for number, variant in enumerate(variants)
            for year in years
        ]
        return gzip.compress(pd.concat(parts).to_csv(index=False).encode("utf-8-sig"))

    life = life_table().rename(columns={"age": "AgeGrpStart", "mxF": "Female", "mxM": "Male"})
    life = life.assign(Total=life.Female).melt("AgeGrpStart", var_name="Sex", value_name="mx")
    births = pd.DataFrame({"AgeGrp": birth_table().age, "ASFR": 1000 * birth_table().asfr})
    yield UN.format("Life_Table_Abridged_Medium_1950-2023"), table(life, "mx", [2022, 2023])
    yield UN.format("Life_Table_Abridged_Medium_2024-2100"), table(life, "mx", [2024, 2025])
    yield UN.format("Fertility_by_Age5"), table(births, "ASFR", [2023, 2024], ["Medium", "Low"])


def boundaries(island, url):
    wards = gpd.read_file(island / "wards.gpkg").assign(country="Malawi")
    for level, column in enumerate(["country", "province", "district"]):
        shapes = wards.dissolve(column)[["geometry"]].reset_index(names="shapeName")
        if level == 2:
            shapes.loc[1, "shapeName"] = shapes.shapeName[0]
        yield SHAPES.format(level), shapes.assign(shapeID=[f"4225B{n}" for n in shapes.index]).to_json().encode()
        record = {
            "boundarySource": "OCHA",
            "boundaryLicense": LICENCE,
            "gjDownloadURL": f"{url}/{SHAPES.format(level)}",
        }
        yield RECORD.format(level), json.dumps(record).encode()


@pytest.fixture(autouse=True)
def servers(server, island, tmp_path, monkeypatch):
    """Each host of the sources becomes a folder of the one server."""
    local = tmp_path / "sources.yaml"
    local.write_text(re.sub(r"\w+://", f"{server.url}/", country.SOURCES.read_text()))
    monkeypatch.setattr(country, "SOURCES", local)
    server.files.update([*rasters(island), *rates(), *boundaries(island, server.url)])


def initialised(folder, code="MWI"):
    assert main(["init", str(folder), "--country", code]) == 0
    return Project(folder)


def remove(server, *parts):
    server.files = {name: body for name, body in server.files.items() if not any(part in name for part in parts)}


def test_from_a_code_through_a_design_to_a_map(server, island, tmp_path, capsys):
    project = initialised(tmp_path / "malawi", "mwi")
    assert not capsys.readouterr().err
    sample = project.folder / "sample.gpkg"
    assert main(["design", str(project.config), "--clusters", "60", "-o", str(sample)]) == 0
    assert not [name for method, name, _ in server.requests if method == "GET" and "WPP" in name]

    survey = gpd.read_file(sample)
    people = exact_extract(str(island / "truth/population.tif"), survey, "sum", output="pandas")["sum"].round()
    ages = np.random.default_rng(0).multinomial(people.astype(int), [0.09, 0.14, 0.22, 0.05] * 2)
    survey[[sex + band for sex in "fm" for band in ("0_4", "5_14", "15_49", "50plus")]] = ages
    survey.assign(population=people, date="2024-03-01").to_file(project.folder / "survey.gpkg")
    assert main(["check", str(project.config)]) == 0
    assert f"children per woman: {5 * birth_table().asfr.sum():.2f} in 2023" in capsys.readouterr().out

    quickly = ["model={method: approximate}", "validation={folds: 0}", "predict={draws: 100}"]
    project.run("--config", *quickly, "projection={target: 2027}")
    then, now = peoplegrid.open(project.results).total(year=["2024-03-01", 2027])["mean"]
    assert then == pytest.approx(true_total(island.parent), rel=0.2) and 1.01 < now / then < 1.12
    districts = pd.read_csv(project.results / "zones/adm2.csv").dropna(subset="shapeID")
    assert len(districts) == gpd.read_file(island / "wards.gpkg").district.nunique()
    assert districts["mean"].sum() == pytest.approx(now, rel=0.01)

    export(project.results, tmp_path / "copy")
    for folder in (project.results, tmp_path / "copy"):
        credits = json.loads((folder / "manifest.json").read_text())["config"]["credits"]
        assert LICENCE in credits["adm2"] and "ODbL" in credits["microsoft"]
        assert all(credit in (folder / "README.md").read_text(encoding="utf-8") for credit in credits.values())


@pytest.mark.parametrize(
    ("lacking", "exposure", "also", "left_out", "zones"),
    [
        (["gl_v2_5"], "BCB_ms", [], {"building_height"}, ["adm1", "adm2"]),
        (["BCB_ms", "ADM2"], "glv2_5", [], set(), ["adm1"]),
        (
            ["viirs", "surface", "ADM1", "ADM2"],
            "glv2_5",
            ["microsoft"],
            {"night_lights", "building_size", "building_height"},
            ["adm0"],
        ),
    ],
)
def test_what_a_country_lacks_is_left_out_and_named(server, tmp_path, capsys, lacking, exposure, also, left_out, zones):
    remove(server, *lacking)
    config = load_config(initialised(tmp_path).config)
    assert re.search(rf"{lacking[0]}.* was not found.*correct `layers\.\w+\.files", capsys.readouterr().err)
    assert ("google" in config.credits) == (exposure == "glv2_5")
    assert exposure in config.exposure.path and list(config.exposure.also) == also and list(config.zones) == zones
    covariates = {"buildings_nearby", "building_size", "building_height", "night_lights", "road_distance"}
    assert set(config.covariates) == covariates - left_out
    assert not [path for _, source in sources(config) for path in source.paths for part in lacking if part in path]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("Malawi", "`MALAWI` is not a country's code"),
        ("MLW", "no boundaries of `MLW`.*correct `boundaries` in .*sources.yaml"),
        ("all", "not the record of one country"),
    ],
)
def test_an_unknown_code_is_refused(server, tmp_path, capsys, code, message):
    server.files[RECORD.format(0).replace("MWI", "ALL")] = b"[]"
    assert main(["init", str(tmp_path), "--country", code]) == 1
    assert re.search(message, capsys.readouterr().err) and not (tmp_path / "config.yaml").exists()


def test_a_server_that_is_down_is_not_taken_to_lack_the_layer(server, tmp_path, capsys):
    remove(server, "viirs")
    server.faults[WORLDPOP + "VIIRS/v1/nvf/mwi_viirs_nvf_2023_100m_v1.tif"] = [503] * 10
    assert main(["init", str(tmp_path), "--country", "MWI"]) == 1
    assert "Try again later" in capsys.readouterr().err and not (tmp_path / "config.yaml").exists()


def test_a_moved_file_is_reported_once_with_the_entries_to_correct(server, tmp_path, capsys):
    config = initialised(tmp_path).config
    remove(server, "buildings_surface", "Fertility")
    assert main(["check", str(config)]) == 1
    surface, fertility = (line for line in capsys.readouterr().err.splitlines() if "HTTP 404" in line)
    assert "`covariates.building_size.path`, `covariates.building_height.divide_by.path`" in surface
    assert "correct the URL" in fertility and "`projection.fertility.path`" in fertility
