import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pytest

from peoplegrid.core.errors import InputError, ResultsError
from peoplegrid.query.formats import write_table
from tests.query.support import box, frame

NAMES = ["01", "=1+1", "@SUM(A1)", "-5", "Ñandú\x07"]


@pytest.fixture(scope="module")
def table(results):
    shapes = [box(0, 0, 30, 30), box(9, 9, 50, 50), None, box(-90, 0, -80, 9), box(60, 60, 70, 70)]
    columns = {"name": NAMES, "fid": ["a"] * 5, "geom": [1, "b", 2, 3, 4], "=head": pd.to_datetime(["2024-02-01"] * 5)}
    columns |= {"wait": pd.Timedelta(1, "D"), "code": [10**30] * 5, "tags": [[1, 2]] * 5}
    zones = frame(*shapes, **columns)
    return results.aggregate(zones.assign(area=zones.geometry).set_geometry("area"), id="name")


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "parquet"])
def test_shapes_and_columns_come_back(table, tmp_path, suffix):
    write_table(table, path := tmp_path / f"zones.{suffix}")
    back = gpd.read_parquet(path) if suffix == "parquet" else gpd.read_file(path)
    assert back["id"].tolist() == NAMES
    assert (back["code"][0], back["input_geometry"][0]) == (str(10**30), table.geometry[0].wkt)
    assert set(back.columns) == set(table.columns)
    np.testing.assert_allclose(back.loc[:, "mean":"q975"], table.loc[:, "mean":"q975"])
    assert back.to_crs(table.crs).geometry[1].hausdorff_distance(table.geometry[1]) < 0.01
    assert [file.name for file in tmp_path.iterdir()] == [path.name]


def test_names_stay_text_in_a_workbook(table, tmp_path):
    write_table(table, tmp_path / "zones.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "zones.xlsx").active
    assert [cell.value for cell in sheet["A"]] == ["id", *NAMES[:4], "Ñandú"]
    assert not any(cell.data_type == "f" for row in sheet for cell in row)
    assert [sheet["B2"].value, sheet["B4"].value] == [pytest.approx(table["mean"][0]), None]


@pytest.mark.parametrize("kind", ["int64", "uint64", "geojson"])
def test_long_codes_keep_every_digit_in_a_workbook(results, tmp_path, kind):
    """Zone c has no one code, and its gap must not turn the others into floats."""
    codes = [12345678901234567, 999999999999999, 3, 4, 5, 5]
    zones = frame(*[box(0, 0, 30, 30)] * 6, district="A", name=list("abccdd"), code=codes)
    if kind == "geojson":
        zones = zones.to_crs(4326).to_geo_dict(drop_id=True)
        zones["features"][2]["properties"]["code"] = None
    else:
        zones = zones.astype({"code": kind})
    results.aggregate(zones, id=["district", "name"], output=tmp_path / "zones.xlsx")
    back = pd.read_excel(tmp_path / "zones.xlsx", dtype=object, keep_default_na=False, engine="openpyxl")
    assert list(map(str, back["code"])) == ["12345678901234567", "999999999999999", "", "5"]


def test_names_stay_text_in_a_csv(table, tmp_path):
    write_table(table, tmp_path / "zones.csv")
    back = pd.read_csv(tmp_path / "zones.csv", dtype={"id": str})
    assert back["id"].tolist() == back["name"].tolist() == ["01", "'=1+1", "'@SUM(A1)", "-5", NAMES[4]]
    assert list(back.columns[:10]) == ["id", "mean", "sd", "q025", "q05", "q25", "q50", "q75", "q95", "q975"]
    assert "'=head" in back
    np.testing.assert_allclose(back["mean"], table["mean"])


def test_what_cannot_be_written_is_explained(table, tmp_path):
    with pytest.raises(InputError, match="End it in"):
        write_table(table, tmp_path / "zones.shp")
    (tmp_path / "file").touch()
    with pytest.raises(ResultsError, match="cannot be written"):
        write_table(table, tmp_path / "file" / "zones.gpkg")
