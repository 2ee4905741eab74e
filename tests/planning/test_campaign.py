"""Subtotals, whole numbers, supplies and the workbook."""

import datetime
from functools import partial

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import peoplegrid
from peoplegrid.cli import main
from peoplegrid.core.errors import InputError
from peoplegrid.geo.overlaps import overlap_another
from tests.forecast.support import GROWTH, dated
from tests.query.support import box, frame, judged, point, raster

WARDS = frame(
    *(box(20 * col, 40 * row, 20 * col + 20, 40 * row + 40) for col in range(7) for row in range(3)),
    province=["North", "North", "South"] * 7,
    district=["Hill", "=Lake", "Hill"] * 7,
    ward=[f"{number:02}" for number in range(21)],
    teams=range(21),
)
LEVELS = ["province", "district", "ward"]


def test_a_subtotal_is_the_answer_for_its_own_area(aged):
    table = aged.aggregate(WARDS, id=LEVELS, group=["all", "under5"], subtotals=True)
    subtotals = table[table["subtotal"]]
    assert subtotals["id"][::2].tolist() == [
        *("North / Hill / total", "North / =Lake / total", "South / Hill / total"),
        *("North / total", "South / total", "total"),
    ]
    asked = ({"id": LEVELS[:2]}, {"id": "province"}, {"id": "country"})
    alone = pd.concat(aged.aggregate(WARDS.assign(country="A"), group=["all", "under5"], **own) for own in asked)
    np.testing.assert_allclose(subtotals.loc[:, "mean":"q975"], alone.loc[:, "mean":"q975"])
    assert subtotals.geometry.isna().all() and subtotals["ward"].eq("").all() and table["teams"][2] == 1
    draws = aged.draws(WARDS, id=LEVELS, subtotals=True, expected=True)
    np.testing.assert_allclose(draws[draws["subtotal"]].mean("draw"), subtotals["mean"][::2], rtol=1e-5)
    assert len(aged.draws(WARDS, id=LEVELS)) == 21


@pytest.mark.parametrize("whole", [False, True])
def test_a_column_sums_to_the_people_unless_subtotals_are_asked_for(results, tmp_path, whole):
    asked, people = {"id": LEVELS, "whole": whole}, results.store.mean.sum(dtype=float)
    wards = results.aggregate(WARDS, subtotals=True, **asked)["mean"][:21]
    assert wards.sum() == pytest.approx(people, abs=1)
    readers = {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": partial(pd.read_excel, engine="openpyxl")}
    for suffix, read in (readers | {"gpkg": partial(gpd.read_file, layer="wards")}).items():
        returned = results.aggregate(WARDS, output=tmp_path / f"wards.{suffix}", **asked)
        for table in (returned, read(tmp_path / f"wards.{suffix}")):
            np.testing.assert_allclose(table["mean"], wards)
            assert "subtotal" not in table


@pytest.mark.parametrize(
    ("flags", "in_table", "in_plan"), [([], 21, 27), (["--subtotals"], 27, 27), (["--no-subtotals"], 21, 21)]
)
def test_which_sheets_have_subtotals(results, tmp_path, flags, in_table, in_plan):
    WARDS.to_file(wards := tmp_path / "wards.gpkg")
    asked = ["zones", results.layout.root, wards, "--id", *LEVELS, "-o", tmp_path / "plan.xlsx", *flags]
    assert main(list(map(str, asked))) == 0
    book = openpyxl.load_workbook(tmp_path / "plan.xlsx")
    assert (book["zones"].max_row - 1, book["Plan"].max_row - 3) == (in_table, in_plan)


def test_whole_numbers_and_supplies_add_up(aged, tmp_path):
    stripes = raster(tmp_path / "stripes.tif", (np.indices((120, 150))[1] // 7 % 2).astype("u1"))
    asked = {"id": LEVELS, "group": ["all", "f", "m", "under5"], "by": stripes, "subtotals": True}
    table = aged.aggregate(WARDS, whole=True, supplies={"nets": 1.8, "doses:under5": 0.5}, **asked)
    assert (table["mean"] % 1 == 0).all() and (table["mean"] - aged.aggregate(WARDS, **asked)["mean"]).abs().max() < 2
    by_group = table["mean"].to_numpy().reshape(-1, 4)
    assert np.array_equal(by_group[:, 0], by_group[:, 1] + by_group[:, 2])
    wards, columns = table[~table["subtotal"]], ["mean", "supply_nets", "supply_doses"]
    for row in table[table["subtotal"]].to_dict("records"):
        keys = [name for name in [*LEVELS, "class", "group"] if row[name]]
        parts = wards[(wards[keys] == [row[name] for name in keys]).all(axis=1)]
        np.testing.assert_array_equal(parts[columns].sum(min_count=1), [row[name] for name in columns])
    assert (wards["supply_nets"] == -(-wards["mean"] * 10 // 18)).all()
    np.testing.assert_array_equal(wards["supply_doses"], 2 * wards["mean"].where(wards["group"] == "under5"))


def test_overlapping_buffers_say_so_and_their_subtotal_counts_each_person_once(results):
    clinics = frame(point(30, 30), point(40, 30), point(100, 90), None, district=list("AABB"), name=list("abcd"))
    table = results.aggregate(clinics, id=["district", "name"], buffer=1500, whole=True, subtotals=True).set_index("id")
    assert table["note"][:3].str.contains("overlaps another").tolist() == [True, True, False]
    assert table["mean"]["A / total"] == round(results.aggregate(clinics[:2], id="district", buffer=1500)["mean"][0])
    assert table["note"][4:].str.contains("counts each person once").tolist() == [True, False, True]
    assert table["note"][4:].str.contains("has no estimate").tolist() == [False, True, True]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12), st.integers(1, 5)), max_size=12))
def test_overlaps_are_those_of_every_pair(squares):
    shapes = np.array([None, *(shapely.box(x, y, x + side, y + side) for x, y, side in squares)])
    shared = shapely.area(shapely.intersection(shapes[:, None], shapes)) > 0
    assert np.array_equal(overlap_another(shapes), shared.sum(axis=1) > 1)


def test_the_workbook(aged, tmp_path):
    WARDS.to_file(wards := tmp_path / "wards.gpkg")
    book = openpyxl.Workbook()
    book.active.title = "Plan"
    book.save(path := tmp_path / "plan.xlsx")
    asked = ["zones", judged(aged, tmp_path / "results", "caution"), wards, "--id", *LEVELS, "-o", path]
    asked += ["--where", "teams<=5", "--group", "all", "under5", "--whole", "--supplies", "nets:all=1.8", "--subtotals"]
    for _ in range(2):
        assert main(list(map(str, asked))) == 0
    book, table = (
        openpyxl.load_workbook(path),
        pd.read_excel(path, "zones", engine="openpyxl").set_index(["id", "group"]),
    )
    assert book.sheetnames == ["Plan", "zones", "Plan1", "About"] and book.active.title == "Plan1"
    title, above, headings, *rows = book.active.values
    assert title[0] == "Test: Use with care"
    assert [above[3], above[7]] == ["People of all ages", "People aged 0 to 4 years"]
    assert headings[:10] == (
        "Province",
        "District",
        "Ward",
        "Estimate",
        "Low",
        "High",
        "Nets",
        "Estimate",
        "Low",
        "High",
    )
    assert [row[2] or row[1] or row[0] for row in rows] == [
        *("00", "03", "Subtotal", "01", "04", "Subtotal", "Subtotal", "02", "05", "Subtotal", "Subtotal", "Total")
    ]
    assert list(rows[5][7:10]) == table.loc[("North / =Lake / total", "under5"), ["mean", "q025", "q975"]].tolist()
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)
    assert book.active["D4"].number_format == "#,##0" and book.active["D6"].font.b and not book.active["D5"].font.b
    about = dict(book["About"].values)
    assert about["Workbook made on"] == datetime.date.today().isoformat() and "missed" in about["Concern"]
    assert (about["Source"], about["Rows kept"], about["Group"]) == ("wards.gpkg", "teams ≤ 5", above[7])
    assert "95%" in about["Low, High"] and "1.8" in about["Nets"]


def test_where(results):
    def kept(*where):
        return results.aggregate(WARDS, id="ward", where=list(where))["id"].tolist()

    assert kept("ward=01", "ward = 04", "teams>=2") == ["04"]
    assert kept("province!=north", "teams>=3", "teams<=9") == ["05", "08"]
    with pytest.raises(InputError, match="COLUMN=VALUE"):
        kept("teams>3")


@pytest.mark.parametrize("supplies", ["nets", "nets=0", "nets=1,8", {"nets": -1}, "=A1=2", "doses:under5=1"])
def test_odd_supplies_are_refused(results, supplies):
    with pytest.raises(InputError, match="`supplies`"):
        results.aggregate(WARDS, supplies=supplies)


def test_a_comparison_takes_catchments(results):
    table = peoplegrid.compare(results, results, frame(point(5, 5), point(50, 5)), nearest=True, within=WARDS).table
    assert table["id"].tolist() == ["0", "1", "not reached"] and not table["difference"].any()


def test_groups_that_cut_through_bands_add_up_too(aged):
    table = aged.aggregate(WARDS, id=LEVELS, group=["all", "0_1", "2_9", "10plus", "under10"], whole=True)
    everyone, infants, children, others, young = table["mean"].to_numpy().reshape(-1, 5).T
    assert np.array_equal(infants + children, young) and np.array_equal(young + others, everyone)


def test_each_year_has_its_classes_and_its_columns(tmp_path):
    results, halves = (
        dated(tmp_path, growth=GROWTH),
        raster(tmp_path / "by.tif", np.uint8([[1], [2]]).repeat(3, 1), 6000),
    )
    asked = {"id": LEVELS, "group": ["all", "under5"], "year": [2025, 2030], "subtotals": True}
    assert (results.draws(WARDS[:2], by=halves, **asked).sum("class") == results.draws(WARDS[:2], **asked)).all()
    table = results.aggregate(WARDS[:2], by=halves, whole=True, output=tmp_path / "plan.xlsx", **asked)
    _, above, headings, *rows = openpyxl.load_workbook(tmp_path / "plan.xlsx").active.values
    column = above.index("People aged 0 to 4 years, 2030-01-01")
    wanted = table.query("id == 'total' and group == 'under5' and year == 2030")
    assert headings[column] == "Estimate" and [row[column] for row in rows[-2:]] == wanted["mean"].tolist()


def test_a_larger_area_has_one_subtotal_however_it_is_capitalised(results):
    shapes = box(0, 0, 50, 120), box(50, 0, 90, 120), box(90, 0, 150, 120)
    wards = frame(*shapes, state=["North", "NORTH", "North"], ward=list("aAb"))
    table = results.aggregate(wards, ["state", "ward"], subtotals=True)
    assert table["id"].tolist() == ["North / a", "North / A", "North / b", "North / total", "total"]
    assert table["mean"][3] == pytest.approx(table["mean"][:3].sum())
