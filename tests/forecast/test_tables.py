from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings
from peoplegrid.forecast.inputs import PAST_YEARS
from peoplegrid.forecast.tables import read_totals
from peoplegrid.io import batches
from tests.forecast.support import COUNTRY, birth_table, life_table, saved, set_up, with_rates


def rates_of(folder, **tables):
    keys = with_rates(folder) | {name: saved(table, folder / f"{name}.csv") for name, table in tables.items()}
    return set_up(**keys)[0].rates


def test_the_layout_of_the_uns_downloads_gives_the_same_rates(tmp_path):
    plain = life_table()
    deaths = pd.concat(
        pd.DataFrame({"Variant": "Medium", "Time": year, "Sex": sex, "AgeGrpStart": plain.age, "mx": plain[column]})
        for year in (2019, 2020)
        for sex, column in [("Male", "mxM"), ("Female", "mxF"), ("Total", "mxM")]
    )
    births = pd.concat(
        pd.DataFrame(
            {"Variant": variant, "Time": 2020, "AgeGrp": birth_table().age, "ASFR": birth_table().asfr * times}
        )
        for variant, times in [("Medium", 1000), ("High", 1200)]
    )
    found, wanted = rates_of(tmp_path, mortality=deaths, fertility=births), rates_of(tmp_path)
    np.testing.assert_allclose(found.mortality, wanted.mortality, rtol=1e-6)
    np.testing.assert_allclose(found.fertility, wanted.fertility, rtol=1e-6)
    assert wanted.fertility[0, 0].sum() == pytest.approx(3.6)


def test_one_country_is_taken_from_a_large_file_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "SMALL", 0)
    monkeypatch.setattr(batches, "ROWS", 10)
    world = pd.concat(life_table().eval(f"mxF = mxF * {times}").assign(Location=f"c{times}") for times in (2, 1, 3))
    keys, wanted = with_rates(tmp_path), rates_of(tmp_path)
    keys["mortality"] = saved(world, tmp_path / "world.csv.gz") | {"where": {"Location": "c1"}}
    np.testing.assert_allclose(set_up(**keys)[0].rates.mortality, wanted.mortality)
    keys["mortality"]["where"] = {"Location": "c9"}
    with pytest.raises(InputError, match="no row matches"):
        set_up(**keys)


def test_rates_run_between_the_middles_of_periods_and_regions_take_their_own(tmp_path):
    rows = [("", "2020-2025", 1), ("", "2025-30", 0.5), ("West", "2020-2025", 2)]
    table = pd.concat(birth_table().eval(f"asfr = asfr * {times}").assign(state=r, period=p) for r, p, times in rows)
    rates = rates_of(tmp_path, fertility=table)
    east, west = rates.fertility[rates.table[:, 1]].sum(axis=2)[:, PAST_YEARS + np.array([0, 2, 3, 7, 30])] / 3.6
    np.testing.assert_allclose([east, west], [[1, 1, 0.9, 0.5, 0.5], [2] * 5], rtol=1e-5)


def test_totals_of_larger_regions_serve_only_where_no_part_has_its_own(tmp_path):
    labels = replace(COUNTRY.labels, levels=["state", "lga"], regions=[("n", "a"), ("n", "b"), ("s", "a"), ("s", "c")])

    def totals(*rows):
        table = pd.DataFrame(rows, columns=["state", "lga", "total"]).assign(year=2030)
        series, of_region = read_totals(Source(**saved(table, tmp_path / "totals.csv")), labels, Findings())
        return [series[number].people.item() for number in of_region]

    rows = [("N", "A", 1), ("", "", 10), ("N", "B", 2), ("N", "", 3), ("S", "", 7)]
    assert totals(*rows) == [1, 2, 7, 7]
    assert totals(("N", "", 3), ("S", "", 7), ("Unmapped", "", 5), ("Unmapped", "Z", 1)) == [3, 3, 7, 7]
    with pytest.raises(InputError, match="row 6: part of its area"):
        totals(*rows, ("S", "C", 4))
    with pytest.raises(InputError, match="'s/cc' is no region"):
        totals(("N", "", 3), ("S", "", 7), ("S", "CC", 4))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"mortality": pd.concat([life_table()] * 2)}, "given twice. Keep one country"),
        ({"mortality": life_table().eval("mxF = mxF * 1000")}, "deaths per person"),
        ({"mortality": life_table()[3:]}, "lacks some ages"),
        ({"mortality": life_table().drop(columns="mxM")}, "no column `mxM`"),
        ({"mortality": life_table().assign(year=1990)}, "none within 10 years"),
        ({"mortality": life_table().assign(state="east")}, "no rows for west"),
        ({"mortality": pd.concat(life_table().assign(state=name) for name in ("", "wset"))}, "'wset' is no region"),
        ({"fertility": birth_table().eval("asfr = asfr * 28")}, "give a woman 101 children"),
        ({"fertility": birth_table().drop(index=2)}, "ages of mothers are lacking"),
        ({"fertility": birth_table().replace(0.19, None)}, "row 4: `asfr` is empty"),
        ({"totals": pd.DataFrame({"state": ["", "east"], "year": 2030, "total": [9000, 2000]})}, "row 2: part of its"),
        ({"totals": pd.DataFrame({"year": [2010], "population": [5000]})}, "needs a date after"),
        ({"totals": pd.DataFrame({"year": [2022], "population": [5000]})}, "`projection.target` is 2025-01-01"),
    ],
)
def test_tables_that_would_give_a_wrong_forecast_are_refused(tmp_path, tables, message):
    with pytest.raises(InputError, match=message):
        rates_of(tmp_path, **tables)
