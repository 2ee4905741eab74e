import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.io.columns import counts, find_column, natural, numbers, text, years
from peoplegrid.io.tables import read_table
from tests.input_files import write_text


def column(*values):
    return pd.DataFrame({"v": values})


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_in_any_convention_come_back(cents, marks):
    spelled = [f"{value / 100:,.2f}".translate(str.maketrans(",.", marks)) for value in cents]
    assert list(numbers(column(*spelled), "v")) == [value / 100 for value in cents]


def test_a_number_that_could_be_thousands_is_refused_until_the_mark_is_stated(tmp_path):
    path = write_text(tmp_path / "t.csv", "id;area\na;1.234\nb;7\n")
    with pytest.raises(InputError, match=r"row 2 \('1.234'\).*`decimal"):
        numbers(read_table(path), "area")
    assert numbers(read_table(Source(path=path, decimal=",")), "area")[0] == 1234
    assert numbers(read_table(Source(path=path, decimal=".")), "area")[0] == 1.234


def test_number_cells_of_a_workbook_are_never_thousands(tmp_path):
    pd.DataFrame({"area": [1.234, 7], "note": ["1,5", "2,5"]}).to_excel(tmp_path / "t.xlsx", index=False)
    assert list(numbers(read_table(tmp_path / "t.xlsx"), "area")) == [1.234, 7]


@pytest.mark.parametrize("bad", ["12 people", "1,5", "inf", "1e999"])
def test_what_is_not_a_number_is_refused(bad):
    with pytest.raises(InputError, match=r"row 1 .* is not a number"):
        numbers(column("2.25", bad), "v")


def test_every_kind_of_bad_count_is_named_with_its_row(tmp_path):
    table = read_table(write_text(tmp_path / "t.csv", "Title\nid,n\na,-9\nb,2.5\n\nc,\nd,many\ne,4\n"))
    with pytest.raises(InputError) as error:
        counts(table, "n")
    for row, fault in ((3, "negative"), (4, "fractional"), (6, "missing"), (7, "not a number")):
        assert any(f"t.csv, row {row} " in line and fault in line for line in str(error.value).splitlines())


def test_numeric_ids_are_text_without_a_fraction():
    assert list(text(column(1.0, 2.5, None), "v")) == ["1", "2.5", ""]
    assert list(text(column(2**60 + 1), "v")) == [str(2**60 + 1)]


def test_labels_sort_naturally():
    assert sorted(["10", "b", "2", "A1", "a10", "a2"], key=natural) == ["2", "10", "A1", "a2", "a10", "b"]


def test_a_missing_or_doubled_column_is_named():
    with pytest.raises(InputError, match="Did you mean `population`"):
        find_column(pd.DataFrame(columns=["population"]), "popluation")
    with pytest.raises(InputError, match="2 columns called"):
        find_column(pd.DataFrame(columns=["Pop", "POP"]), "pop")


@pytest.mark.parametrize(
    "spelling",
    ["2023-03-15", "15/03/2023", "3/15/23", "15.03.2023", "15 March 2023", "Mar 15, 2023", "15-Mar-23", "20230315",
     "2023-03-15T10:00:00Z", "2023/3/15", "2023-03", "March 2023", "45000", "2023.2", pd.Timestamp("2023-03-15")],
)  # fmt: skip
def test_dates_in_any_spelling(spelling):
    assert years(column(spelling), "v")[0] == pytest.approx(2023.2)


@pytest.mark.parametrize(
    "spelling", ["201203", "2012M03", "2012-03", "3/2012", "Mar 2012", "20120315", "20120315T0930"]
)
def test_a_month_stands_for_its_middle(spelling):
    assert years(column(spelling), "v")[0] == pytest.approx(2012 + 74 / 366, abs=1e-6)


def test_the_year_is_not_taken_for_the_day_nor_a_stated_order_overruled(tmp_path):
    with pytest.raises(InputError, match="the day or the year first"):
        years(column("24-03-15", "24-03-16"), "v")
    assert years(column("24/03/15", "25/03/15"), "v").astype(int).tolist() == [2015, 2015]
    path = write_text(tmp_path / "t.csv", "id,v\na,25/03/2023\n")
    with pytest.raises(InputError, match="is not a date"):
        years(read_table(Source(path=path, date_order="mdy")), "v")


def test_a_point_in_a_count_is_not_a_decimal_mark_because_another_column_has_one(tmp_path):
    path = write_text(tmp_path / "t.csv", "n,area\n2.000,0.5\n830,1.25\n")
    with pytest.raises(InputError, match=r"row 2 .* Set `decimal"):
        counts(read_table(path), "n")
    assert counts(read_table(Source(path=path, decimal=",")), "n").tolist() == [2000, 830]


def test_day_and_month_are_never_guessed(tmp_path):
    path = write_text(tmp_path / "t.csv", "id,v\na,01/02/2023\n")
    with pytest.raises(InputError, match="`date_order"):
        years(read_table(path), "v")
    assert years(read_table(Source(path=path, date_order="mdy")), "v")[0] == pytest.approx(2023 + 1 / 365)
    assert years(column("01/02/2023", "13/02/2023", "2023-02-01"), "v")[[0, 2]] == pytest.approx(2023 + 31 / 365)


@pytest.mark.parametrize("bad", ["", "soon", "March", "7", "150312", "201213", "2012-13", "2012-25-03", "22000"])
def test_what_is_not_a_date_is_refused(bad):
    with pytest.raises(InputError, match="is not a date"):
        years(column(bad), "v")


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ({"confidence": {"min": 0.7}}, "bc"),
        ({"confidence": {"min": "0.6", "max": "0.7"}}, "ab"),
        ({"kind": {"exclude": ["shed", "garage"]}}, "bd"),
        ({"kind": {"exclude": "shed"}, "confidence": {"max": 0.8}}, "b"),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_where_takes_ranges_and_exclusions(tmp_path, suffix, where, kept):
    rows = pd.DataFrame(
        {"id": list("abcd"), "confidence": [0.6, 0.7, 0.9, None], "kind": ["Shed", "house", "garage", None]}
    )
    getattr(rows.astype({"confidence": "float32"}), f"to_{suffix}")(path := tmp_path / f"t.{suffix}", index=False)
    source = Source(path=str(path), where=where)
    assert Source.model_validate_json(source.model_dump_json()) == source
    assert "".join(text(read_table(source), "id")) == kept


@pytest.mark.parametrize(
    ("condition", "message"), [({"above": 1}, "give `min`"), ({"min": 2, "max": 1}, "above `max`")]
)
def test_a_condition_that_makes_no_sense_is_refused(condition, message):
    with pytest.raises(ValueError, match=message):
        Source(where={"v": condition})
