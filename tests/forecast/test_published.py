"""Tables of rates and totals in the forms in which they are published."""

import numpy as np
import pandas as pd
import pytest

from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings
from peoplegrid.forecast.tables import read_fertility, read_mortality, read_totals
from tests.forecast.support import AGE_STARTS, COUNTRY, SURVEYED, birth_table, life_table, saved

BIRTHS = pd.concat(
    birth_table().eval(f"asfr = asfr * {times}").assign(period=period)
    for period, times in [("2015-2020", 1), ("2020-2025", 0.5)]
)
DEATHS = life_table().melt("age", var_name="Sex", value_name="mx").replace({"mxF": "Female", "mxM": "Male"})
TOTALS = pd.DataFrame({"state": ["east", "west"] * 2, "year": [2020, 2020, 2030, 2030], "total": [50, 70, 60, 80]})
MX, QX = "Age specific mortality rate m(x,n) - abridged", "Probability of dying q(x,n) - abridged"


@pytest.fixture
def read(tmp_path):
    def read(reader, table, **keys):
        findings, source = Findings(), Source(**saved(table, tmp_path / "t.csv"), **keys)
        dates = [] if reader is read_totals else [SURVEYED]
        return reader(source, COUNTRY.labels, *dates, findings)[0], findings

    return read


def from_the_portal(table, column, indicator):
    return table.rename(columns={column: "Value"}).assign(IndicatorName=indicator)


def with_variants(*names):
    return BIRTHS.assign(Variant=np.repeat(names, 7))


@pytest.mark.parametrize(
    "table",
    [
        with_variants("Estimates", "Medium variant"),
        with_variants("Observé", "Projeté"),
        pd.concat(
            [with_variants("Estimates", "Medium-fertility"), birth_table().assign(period="2020-2025", Variant="Hi")]
        ),
        BIRTHS.pivot(index="period", columns="age", values="asfr").reset_index(),
        BIRTHS.pivot(index="period", columns="age", values="asfr").add_prefix("asfr_").reset_index(),
        BIRTHS.pivot(index="age", columns="period", values="asfr").reset_index(),
        from_the_portal(BIRTHS, "asfr", "Fertility rates by age of mother (5-year)"),
    ],
)
def test_fertility_in_any_layout(read, table):
    rates, findings = read(read_fertility, table)
    np.testing.assert_array_equal(rates, read(read_fertility, BIRTHS)[0])
    assert findings.read == {"Fertility": "children per woman: 3.60 in 2015-2020, 1.80 in 2020-2025"}
    assert bool(findings.warnings) == ("Hi" in table.to_numpy())


@pytest.mark.parametrize(
    "table",
    [
        DEATHS.replace({"Female": "Femmes", "Male": "Hommes"}),
        DEATHS.replace({"Female": "F", "Male": "H"}).rename(columns={"Sex": "Sexe"}),
        DEATHS.replace({"age": {0: "<1 year", 1: "1-4 years", 100: "100 and over"}}),
        pd.concat([from_the_portal(DEATHS, "mx", MX), from_the_portal(DEATHS.assign(mx=0.5), "mx", QX)]),
    ],
)
def test_mortality_in_any_wording(read, table):
    np.testing.assert_array_equal(read(read_mortality, table)[0], read(read_mortality, life_table())[0])


def test_life_expectancy_is_shown_and_may_once_have_been_below_15(read):
    rates = {1993: 0.02, 1994: 0.1, 2019: 0.02, 2020: 0.125, 2021: 0.0125}
    table = pd.concat(pd.DataFrame({"age": AGE_STARTS, "mx": rate, "Time": year}) for year, rate in rates.items())
    said = read(read_mortality, table)[1].read
    assert said["Females"] == said["Males"] == "life expectancy at birth: 50.0 in 2019, 8.0 in 2020, 80.0 in 2021"


@pytest.mark.parametrize(
    ("reader", "table", "message"),
    [
        (read_mortality, from_the_portal(DEATHS, "mx", QX), "`IndicatorName` says that it holds 'Probability"),
        (read_mortality, DEATHS.assign(mx=np.where(DEATHS.age == 100, 1, DEATHS.mx)), "probability of dying"),
        (read_mortality, DEATHS.replace({"Female": "M", "Male": "H"}), "`Sex` is not a known sex"),
        (read_mortality, DEATHS.replace({"Female": 2, "Male": 1}), "`Sex` is not a known sex"),
        (read_mortality, DEATHS.rename(columns={"Sex": "Kelamin"}), r"differ in `Kelamin` \(Female, Male\)"),
        (read_fertility, from_the_portal(BIRTHS, "asfr", "Percentage of total fertility by age"), "Percentage"),
        (read_fertility, birth_table().assign(asfr=[10, 25, 25, 20, 12, 6, 2]), "add up to 100"),
        (read_fertility, pd.concat(with_variants("Estimates", name) for name in ("Low", "High")), "where: {Variant"),
        (read_totals, TOTALS.assign(state=["east*", "west", "east", "west"]), "east\\*"),
        (read_totals, pd.DataFrame({"2020": [5], "2030 low": [6]}), "what the column `2030 low` holds"),
    ],
)
def test_what_is_ambiguous_or_another_indicator_is_refused(read, reader, table, message):
    with pytest.raises(InputError, match=message):
        read(reader, table)


@pytest.mark.parametrize("heading", ["{}", "X{}", "pop_{}", "{0} [YR{0}]", "{}-01-01"])
def test_totals_with_a_column_for_each_year(read, heading):
    wide = TOTALS.pivot(index="state", columns="year", values="total").rename(columns=heading.format).reset_index()
    series, _ = read(read_totals, wide)
    assert [one[["date", "people"]].to_numpy().tolist() for one in series] == [
        [[2020, 50], [2030, 60]],
        [[2020, 70], [2030, 80]],
    ]


@pytest.mark.parametrize(
    ("column", "date"), [("PopTotal", 2030.5), ("TPopulation1July", 2030.5), ("TPopulation1Jan", 2030)]
)
def test_the_uns_totals_are_in_thousands_at_their_own_date(read, column, date):
    (series,), findings = read(read_totals, pd.DataFrame({"Time": [2030], column: [12.345]}))
    assert series.to_numpy().tolist() == [[date, pytest.approx(12345), 0]] and "12,345 on" in findings.read["Totals"]


def test_a_year_goes_before_other_columns_of_time(read):
    (series,), _ = read(read_totals, pd.DataFrame({"period": ["plan"], "Time": [2029], "year": [2030], "total": [9]}))
    assert series.date.tolist() == [2030]


def test_rows_of_regions_beyond_the_map_are_named(read):
    table = pd.concat([TOTALS, pd.DataFrame({"state": ["abroad"], "year": 2030, "total": 9})])
    (warning,) = read(read_totals, table)[1].warnings
    assert warning.endswith("row 6: not used, because the map has no region 'abroad'.")
