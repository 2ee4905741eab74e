import gzip
import zipfile

import pandas as pd
import pytest

from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.io import tables
from peoplegrid.io.columns import counts, is_among, labels, numbers, text
from peoplegrid.io.tables import read_table
from tests.input_files import write_text

CLEAN = "id,population,area,type\n01,12,1.5,urban\nNA,1200,0.125,rural\n3,0,2,urban\n"
FRAME = pd.DataFrame(
    {"id": ["01", "NA", "3"], "population": [12, 1200, 0], "area": [1.5, 0.125, 2], "type": ["urban", "rural", "urban"]}
)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": SEMICOLONS,
    "thousands": SEMICOLONS.replace("1200", "1.200"),
    "quoted thousands": CLEAN.replace("1200", '"1,200"'),
    "spaced thousands": SEMICOLONS.replace("1200", "1\u202f200"),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Microcensus, round 2\n\n" + CLEAN,
    "padded title": "Microcensus;;;\n;;;\n" + SEMICOLONS,
    "excel's hint": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "case and spaces": CLEAN.replace("id,population", " ID , Population").replace("2,urban", "2,  Urban "),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "no last newline": CLEAN.strip(),
    "floats for counts": CLEAN.replace("12,", "12.0,"),
}


def assert_is_the_table(table):
    assert list(text(table, "id")) == ["01", "NA", "3"]
    assert list(counts(table, "population")) == [12, 1200, 0]
    assert list(numbers(table, "area")) == [1.5, 0.125, 2]
    assert list(labels(table, "type")) == ["urban", "rural", "urban"]


@pytest.mark.parametrize("name", SPELLINGS)
def test_text_tables_read_the_same_however_they_are_saved(tmp_path, name):
    assert_is_the_table(read_table(write_text(tmp_path / "t.csv", SPELLINGS[name])))


@pytest.mark.parametrize("suffix", ["xlsx", "dta", "parquet", "csv.gz", "zip"])
def test_other_formats(tmp_path, suffix):
    path = tmp_path / f"t.{suffix}"
    if suffix == "xlsx":
        with pd.ExcelWriter(path) as book:
            FRAME.to_excel(book, index=False, startrow=2)
            book.sheets["Sheet1"]["A1"] = "Microcensus"
    elif suffix == "dta":
        FRAME.astype({"type": "category"}).to_stata(path, write_index=False)
    elif suffix == "parquet":
        FRAME.set_index("id").to_parquet(path)
    elif suffix == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("data/t.csv", CLEAN)
            archive.writestr("__MACOSX/data/._t.csv", "")
            archive.writestr("README.txt", "About")
    else:
        path.write_bytes(gzip.compress(CLEAN.encode()))
    assert_is_the_table(read_table(path))


def test_xls_holds_the_same_clusters_as_the_csv(shared_data):
    old, plain = (read_table(shared_data / f"nigeria/nga_demo_data.{suffix}") for suffix in ("xls", "csv"))
    for name in plain.columns:
        assert numbers(old, name) == pytest.approx(numbers(plain, name), abs=1e-6, rel=1e-6)


def test_a_workbook_with_several_sheets_needs_one_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        FRAME.head(1).to_excel(book, sheet_name="Pilot")
        FRAME.to_excel(book, sheet_name="Main")
    with pytest.raises(InputError, match="Set `layer` to one of Pilot, Main"):
        read_table(path)
    assert_is_the_table(read_table(Source(path=str(path), layer="main")))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_a_key_that_the_error_names(tmp_path, encoding):
    path = write_text(tmp_path / "t.csv", "id,name\n1,Ségou\n", encoding)
    with pytest.raises(InputError, match=r"t\.csv.*`encoding`"):
        read_table(path)
    assert list(text(read_table(Source(path=str(path), encoding=encoding)), "name")) == ["Ségou"]


def test_files_are_stacked_and_filtered(tmp_path):
    write_text(tmp_path / "a.csv", "id,round\na,1\nb,2\n")
    write_text(tmp_path / "b.csv", "Round;ID\n1.0;c\n3;d\n")
    assert list(text(read_table(Source(path=f"{tmp_path}/*.csv", where={"round": [1, 3]})), "id")) == ["a", "c", "d"]
    with pytest.raises(InputError, match=r"no row matches `where`.*1, 2, 3"):
        read_table(Source(path=f"{tmp_path}/*.csv", where={"round": 4}))


def test_a_code_that_stacked_files_give_different_meanings_chooses_no_row(tmp_path):
    for name, order in (("a", ["male", "female"]), ("b", ["female", "male"])):
        rows = {"sex": pd.Categorical(["male", "female"], order), "type": pd.Categorical(["rural", "urban"])}
        pd.DataFrame(rows).to_stata(tmp_path / f"{name}.dta", write_index=False)
    table = read_table(f"{tmp_path}/*.dta")
    assert not is_among(table, "sex", "0").any()
    assert is_among(table, "sex", "male").tolist() == is_among(table, "type", "0").tolist() == [True, False] * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN[:-10], "truncated.*row 4"),
        (CLEAN + "4,5,1,5,urban\n", "row 5: there are more values"),
        (CLEAN.replace("rural", '"rural'), "row 3: a quotation mark"),
        ("\n\n", "is empty"),
    ],
)
def test_damaged_text_is_refused_by_row(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_table(write_text(tmp_path / "t.csv", content))


@pytest.mark.parametrize("writer", ["to_excel", "to_parquet", "to_stata"])
def test_truncated_binary_tables_are_refused(tmp_path, writer):
    path = tmp_path / {"to_excel": "t.xlsx", "to_parquet": "t.parquet", "to_stata": "t.dta"}[writer]
    getattr(FRAME, writer)(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=f"{path.name}.*truncated"):
        read_table(path)


def test_sheets_of_notes_are_passed_over(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        pd.DataFrame({"variable": ["area"], "meaning": ["hectares"]}).to_excel(book, sheet_name="Codebook")
        FRAME.to_excel(book, sheet_name="Data")
    assert_is_the_table(read_table(path, expect=["id", "population"]))


def test_a_table_that_is_read_in_parts_keeps_the_numbers_of_its_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "CELLS", 14)
    lines = ["id,people", *(f"c{row},{row}" for row in range(2, 200))]
    lines[99], lines[119], lines[139], lines[159] = "", "id,people", "c140,140,,", "c160"
    table = read_table(write_text(tmp_path / "t.csv", "\n".join(lines) + "\n"))
    rows = [row for row in range(2, 200) if row not in (100, 120)]
    assert list(table.index) == rows and list(text(table, "id")) == [f"c{row}" for row in rows]
    with pytest.raises(InputError, match=r"row 160 \(''\): the count `people` is missing"):
        counts(table, "people")
