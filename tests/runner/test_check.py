import re

import numpy as np
import pytest
import rasterio.shutil
import shapely

from peoplegrid.config import Config
from peoplegrid.core.errors import InputError
from peoplegrid.runner import check as checking
from peoplegrid.runner.check import check
from tests.input_files import WEST, box, prepared, town, write_features, write_raster, write_text


@pytest.fixture(params=["read whole", "sampled"])
def either_size(request, monkeypatch):
    if request.param == "sampled":
        monkeypatch.setattr(checking, "WHOLE", 0)


def assert_has(messages, *patterns):
    for pattern in patterns:
        assert any(re.search(pattern, message) for message in messages), (pattern, messages)
    assert len(messages) == len(patterns), messages


def in_a_row(folder, population):
    shapes = [box(place, place) for place in range(len(population))]
    return {"path": write_features(folder / "row.gpkg", shapes, population=population)}


def test_clean_inputs_give_no_findings(tmp_path, either_size):
    findings = check(town(tmp_path, survey=in_a_row(tmp_path, [5, 4, 3, 2, 1])))
    assert (findings.errors, findings.warnings) == ([], [])


def test_the_check_says_what_it_read(tmp_path):
    assert check(town(tmp_path, survey=in_a_row(tmp_path, [5, 4, 3, 2, 1]))).read == {
        "Counts": "15 people in 5 areas, from 1 to 5 in each, without weights",
        "Grid": "10 × 10 cells of about 100 m × 100 m",
        "Exposure": "200 in 100 settled cells",
        "Density": "1.5 people counted for each unit of exposure",
    }


@pytest.mark.parametrize("layer", [{"settlement": {"column": "kind"}}, {"regions": {"levels": ["kind"]}}])
def test_labels_without_a_map_are_accepted_beside_a_map_of_exposure(tmp_path, layer):
    shapes, kinds = [box(place, place) for place in range(5)], ["U", "R", "R", "U", "##N/A##"]
    path = write_features(tmp_path / "row.gpkg", shapes, population=[5, 4, 3, 2, 1], kind=kinds)
    findings = check(town(tmp_path, survey={"path": path}, **layer))
    assert not findings.errors
    assert_has(findings.warnings, "No map is made", "is missing for 1 clusters")


@pytest.mark.parametrize(
    ("name", "driver"),
    [("b.GTiff", "GTiff"), ("b", "GTiff"), ("b.dat", "ENVI"), ("b.txt", "AAIGrid"), ("b.gpkg", "GPKG")],
)
def test_gdal_decides_what_is_a_raster(tmp_path, name, driver):
    rasterio.shutil.copy(write_raster(tmp_path / "3.tif", np.full((10, 10), 3, "f4")), tmp_path / name, driver=driver)
    config = town(tmp_path, survey=in_a_row(tmp_path, [5, 4, 3, 2, 1]), exposure={"path": str(tmp_path / name)})
    assert check(config).read["Exposure"] == "300 in 100 settled cells"


@pytest.mark.parametrize(("total", "errors", "warnings"), [(310, 0, 0), (0.31, 1, 0), (1500, 0, 1)])
def test_official_totals_are_set_beside_the_survey_before_the_fit(tmp_path, either_size, total, errors, warnings):
    totals = {"path": write_text(tmp_path / "totals.csv", f"year,population\n2022,{total}\n")}
    projection = {"surveyed": 2020, "target": 2021, "totals": totals}
    config = town(tmp_path, survey=in_a_row(tmp_path, [5, 4, 3, 2, 1]), projection=projection)
    findings = check(config, prepares_next=True)
    assert_has(findings.errors, *["about 300 at the survey. .* not thousands"] * errors)
    assert_has(findings.warnings, *["about 300 at the survey"] * warnings)


def test_counts_that_are_all_alike_are_reported(tmp_path):
    assert_has(check(town(tmp_path, survey=in_a_row(tmp_path, [1] * 5))).warnings, "Every count is 1")


@pytest.mark.parametrize(
    ("levels", "warnings"),
    [(["state", "ward"], []), (["state", "number"], []), (["ward", "state"], ["`state` seems to be larger"])],
)
def test_levels_in_the_wrong_order_are_reported(tmp_path, levels, warnings):
    columns = {"state": list("AABBCCDDEE"), "ward": list("abcdefghij"), "number": [1, 2] * 5}
    path = write_features(tmp_path / "wards.gpkg", [box(row, 0, 1, 10) for row in range(10)], **columns)
    config = town(tmp_path, survey=in_a_row(tmp_path, [5, 4, 3, 2, 1]), regions={"path": path, "levels": levels})
    assert_has(check(config).warnings, *warnings)


def test_a_survey_too_small_to_fit_is_refused(tmp_path, either_size):
    assert_has(check(town(tmp_path, survey=in_a_row(tmp_path, [5, 4, 3, 2, 0]))).errors, "Only 4 clusters.*needs 5")


RATE = {"mean": 0.02, "sd": 0.01}


@pytest.mark.parametrize(
    ("columns", "keys", "error"),
    [
        ({}, {"projection": {"target": 2030, "surveyed": 2025, "growth": RATE, "regions": {"Nroth": RATE}}}, "'Nroth'"),
        ({"source": "team"}, {"sources": {"rde": {"mean": 0.9, "sd": 0.1}}}, "names rde, but the survey has only red"),
        ({"fold": "team"}, {}, "`survey.fold` makes 1 fold"),
        ({}, {"validation": {"leave_out": "state"}}, "`validation.leave_out` makes 1 fold"),
    ],
)
def test_names_that_the_data_lack_are_found_without_a_fit(tmp_path, either_size, columns, keys, error):
    shapes = [box(place, place) for place in range(5)]
    survey = write_features(tmp_path / "s.gpkg", shapes, population=[5, 4, 3, 2, 1], team=["red"] * 5)
    regions = {"path": write_features(tmp_path / "r.gpkg", [box(0, 0, 10, 10)], state=["North"]), "levels": ["state"]}
    assert_has(check(town(tmp_path, survey={"path": survey} | columns, regions=regions, **keys)).errors, error)


def test_every_problem_is_listed_at_once(tmp_path):
    shapes = [box(0, 0), box(2, 2), box(4, 4), box(400, 400)]
    columns = {"id": ["a", "a", "b", "c"], "population": [-1, 2.5, None, 4], "w": [1, 1, 0, 1]}
    ones = np.ones((10, 10))
    config = town(
        tmp_path,
        survey={"path": write_features(tmp_path / "s.gpkg", shapes, **columns), "weight": "w"},
        exposure={"path": write_raster(tmp_path / "e.tif", ones - 1e4 * np.eye(10))},
        covariates={
            "a": {"path": write_raster(tmp_path / "a.tif", ones, crs=None)},
            "b": {"path": write_raster(tmp_path / "b.tif", ones, west=WEST + 50_000)},
            "c": {"path": str(tmp_path / "absent.tif")},
        },
        zones={"z": {"path": str(tmp_path / "s.gpkg"), "id": "ward"}},
        known_totals={"path": write_features(tmp_path / "k.gpkg", shapes[:1], population=[-5])},
    )
    assert_has(
        check(config).errors,
        r"s\.gpkg, feature 1 \('a'\), 2 \('a'\): duplicate",
        r"feature 1 \('-1'\).*negative",
        r"feature 2 \('2.5'\).*fractional",
        r"feature 3 .*missing",
        r"feature 3 .*weight",
        r"feature 4 .*does not overlap",
        r"e\.tif holds -9999",
        r"a\.tif has no CRS",
        r"b\.tif does not overlap",
        r"absent\.tif does not exist",
        r"no column `ward`",
        r"k\.gpkg.*negative",
    )
    with pytest.raises(InputError, match=r"(?s)duplicate.*no CRS"):
        prepared(config, tmp_path)
    assert not (tmp_path / "results").exists()


def test_other_layers_are_checked_when_the_exposure_is_missing(tmp_path):
    covariates = {"a": {"path": write_raster(tmp_path / "a.tif", np.ones((2, 2)), crs=None)}}
    config = town(tmp_path, exposure={"path": str(tmp_path / "absent.tif")}, covariates=covariates)
    assert_has(check(config).errors, "absent.tif does not exist", "a.tif has no CRS")


def test_oddities_are_reported_and_do_not_stop_a_run(tmp_path, either_size):
    bow_tie = shapely.Polygon(np.array(box(6, 6).exterior.coords)[[0, 2, 1, 3]])
    shapes = [box(0, 0, 2, 2), box(1, 1, 2, 2), box(3, 1), bow_tie, box(9, 9)]
    survey = {"path": write_features(tmp_path / "s.gpkg", shapes, id=list("abcde"), population=[1, 2, 3, 4, 5])}
    findings = check(town(tmp_path, survey=survey, covariates={"flat": {"path": str(tmp_path / "town.tif")}}))
    assert not findings.errors
    assert_has(findings.warnings, r"clusters overlap \(a with b\)", "`flat` is constant", r"repaired \(feature 4\)")


@pytest.mark.parametrize(("west", "north"), [(30, 1), (110, -6), (5, 6)], ids=["off grid", "off globe", "on grid"])
def test_swapped_latitude_and_longitude(tmp_path, west, north):
    buildings = np.zeros((100, 100))
    buildings[70:, 60:] = 1
    exposure = {"path": write_raster(tmp_path / "e.tif", buildings, 0.01, west, north, 4326)}

    def errors(header):
        rows = "".join(f"{i},5,{west + 0.7 + i / 100},{north - 0.8}\n" for i in range(12))
        path = write_text(tmp_path / "s.csv", f"id,population,{header}\n{rows}")
        return check(Config(survey={"path": path, "radius": 100}, exposure=exposure)).errors

    assert not errors("lon,lat")
    assert_has(errors("lat,lon"), r"s\.csv.*swapped")


@pytest.mark.parametrize(
    ("grid", "message"),
    [({"resolution": 0.001}, "the limit is 20,000,000,000"), ({"resolution": 100, "crs": "EPSG:4326"}, "in degrees")],
)
def test_a_resolution_in_the_wrong_units_is_refused(tmp_path, grid, message):
    boundary = write_features(tmp_path / "b.gpkg", [box(0, 0, 10, 10)])
    assert_has(check(town(tmp_path, grid={"boundary": boundary, **grid})).errors, message)


def test_layers_and_surveys_that_do_not_go_together(tmp_path):
    table = write_text(tmp_path / "s.csv", "population,a\n1,2\n")
    assert_has(check(town(tmp_path, survey={"path": table})).errors, "no coordinates, so exposure cannot be read")
    assert_has(check(town(tmp_path, exposure={"path": str(tmp_path / "town.gpkg")})).errors, "gives no grid")
    assert_has(check(town(tmp_path, survey=None)).errors, "no counts to learn from")
    assert_has(check(town(tmp_path, covariates={"c": {"column": "population"}})).warnings, "No map is made.* c")


def test_a_known_area_needs_a_settled_cell(tmp_path):
    exposure = {"path": write_raster(tmp_path / "e.tif", np.eye(10))}
    known = {"path": write_features(tmp_path / "k.gpkg", [box(0, 5), box(9, 0)], id=["a", "b"], population=[9, 0])}
    config = town(tmp_path, survey=in_a_row(tmp_path, [5, 4, 3, 2, 1]), exposure=exposure, known_totals=known)
    assert_has(check(config).errors, "areas a have people but no settled")
