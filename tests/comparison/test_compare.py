import json
import os
import re
import shutil

import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st

import peoplegrid
from peoplegrid.cli import main
from peoplegrid.comparison.differences import Side, describe
from peoplegrid.comparison.raster import raster_totals
from peoplegrid.config.layers import Layer
from peoplegrid.core.errors import InputError
from tests.query.support import CRS, box, frame, make_results, make_shares

NAMES = [f"{number:02}" for number in range(1, 13)]
ZONES = frame(*(box(35 * (n % 4), 40 * (n // 4), 35 * (n % 4 + 1), 40 * (n // 4 + 1)) for n in range(12)), code=NAMES)
MOLLWEIDE = "ESRI:54009"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_results(tmp_path_factory.mktemp("run"))


def write_raster(path, values, crs, transform, nodata=None):
    with rasterio.open(path, "w", "GTiff", *values.shape[::-1], 1, crs, transform, "float32", nodata) as raster:
        raster.write(values.astype("f4"), 1)
    return path


def test_a_run_beside_itself_differs_by_nothing_within_the_spread_of_two_independent_draws(run):
    table, own = peoplegrid.compare(run, run.layout.root, ZONES, "code").table, run.aggregate(ZONES, "code")
    assert (table["difference"] == 0).all() and (table.p_higher == 0.5).all() and table.agrees_50.all()
    assert (table.difference_q025 == -table.difference_q975).all()
    assert np.mean(table.difference_q975 / (1.96 * np.sqrt(2) * own.sd)) == pytest.approx(1, abs=0.08)
    np.testing.assert_array_equal(table[["mean", "q025", "q975"]], own[["mean", "q025", "q975"]])


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(-1, 1), st.sampled_from([700, 2000]), st.integers(0, 99))
def test_shared_noise_does_not_narrow_the_interval_and_swapping_only_changes_the_sign(correlation, n, seed):
    shared, own = np.random.default_rng(seed).standard_normal((2, 1, 2000))
    ours = Side(np.array([1500.0]), 1500 + 300 * shared)
    theirs = Side(np.array([1000.0]), 1000 + 400 * (correlation * shared + np.sqrt(1 - correlation**2) * own)[:, :n])
    found, swapped = describe(ours, theirs), describe(theirs, ours)
    assert found["difference_q975"] - found["difference_q025"] == pytest.approx(2 * 1.96 * 500, rel=0.08)
    assert found["p_higher"] == pytest.approx(0.841, abs=0.04)
    assert found["difference_q975"] == -swapped["difference_q025"]


@pytest.mark.parametrize("crs, size", [(MOLLWEIDE, 700), ("EPSG:4326", 0.007), (CRS, 730)])
def test_a_raster_on_any_grid_is_summed_by_exact_area_and_its_gaps_are_reported(run, tmp_path, crs, size):
    zones = ZONES.set_geometry(ZONES.segmentize(200)).to_crs(crs)
    west, _, _, north = zones.total_bounds + 0.3 * size * np.array([-1, 0, 0, 1])
    values = np.random.default_rng(0).uniform(0, 500, (20, 14))  # the zones reach further east
    values[3:5, 2:6] = -200
    for name, left in (("a", 0), ("b", 6)):  # tiles that overlap, of which one has lost its tag
        transform = Affine(size, 0, west + left * size, 0, -size, north)
        write_raster(tmp_path / f"{name}.tif", values[:, left : left + 8], crs, transform, -200 if left else None)
    row, col = np.nonzero(values >= 0)
    cells = shapely.box(west + col * size, north - (row + 1) * size, west + (col + 1) * size, north - row * size)
    overlap = shapely.area(shapely.intersection(zones.geometry.to_numpy()[:, None], cells))
    table = peoplegrid.compare(run, tmp_path / "*.tif", ZONES, "code").table
    expected = np.where(zones.bounds.maxx < west + 14 * size, overlap @ values[row, col] / size**2, np.nan)
    np.testing.assert_allclose(table["other"], expected, rtol=2e-3)
    np.testing.assert_allclose(table.other_share, overlap.sum(axis=1) / shapely.area(zones.geometry), atol=1e-3)
    assert "data for" in table.note[0] and "no figure" in table.note[3] and table.note[4] == ""


@pytest.mark.parametrize("crs, size", [(MOLLWEIDE, 50_000), ("EPSG:4326", 0.5)])
def test_a_zone_across_the_antimeridian_takes_both_edges_of_a_world_raster(tmp_path, crs, size):
    west, north = (-18_050_000, 9_050_000) if crs == MOLLWEIDE else (-180, 90)
    ones = np.ones((round(2 * north / size), round(-2 * west / size)))
    path = write_raster(tmp_path / "world.tif", ones, crs, Affine(size, 0, west, 0, -size, north))
    fiji = frame(shapely.box(179, -18, 181, -16).segmentize(0.02)).set_crs(4326, allow_override=True).to_crs(3460)
    cells = abs(pyproj.Geod(a=6378137, f=0).polygon_area_perimeter([0, 2, 2, 0], [-18, -18, -16, -16])[0]) / size**2
    people, share = raster_totals(Layer(path=str(path)), fiji)
    assert (people[0], share[0]) == pytest.approx((cells if crs == MOLLWEIDE else 16, 1), rel=1e-3)


def test_a_census_is_joined_as_a_spreadsheet_saved_it(run, tmp_path, caplog):
    own = run.aggregate(ZONES, "code")
    people = own.q50.astype(int).to_numpy() * np.where(np.arange(12) == 4, 3, 1)
    rows = [f"{number + 1};{count:,}".replace(",", " ") for number, count in enumerate(people[:11])][::-1]
    text = "\r\n".join(["Census of 2020", "Code;Habitants", *rows, "99;7", f"Total;{people[:11].sum() + 7}", ""])
    (tmp_path / "census.csv").write_text(text, encoding="utf-8-sig")
    found = peoplegrid.compare(run, tmp_path / "census.csv", ZONES, "code", count="habitants")
    np.testing.assert_array_equal(found.table["other"], [*people[:11], np.nan])
    np.testing.assert_array_equal(found.compared.difference_q025, (own.q025 - people)[:11])
    assert list(found.largest(1).id) == ["05"] and "no zone has: 99" in caplog.text
    assert found.summary["zones"] == 11 and found.summary["coverage_95"] == pytest.approx(10 / 11)
    summed = run.draws(ZONES[:11], "code").sum("zone") - people[:11].sum()
    assert found.total.difference_q025 == np.quantile(summed, 0.025, method="inverted_cdf")


@pytest.mark.parametrize(
    "text, said",
    [
        ("code,men,women\n01,1,2\n", "--count"),
        ("code,population\nx,1\n", "--other-id"),
        ("code,population\n01,5\n02,-9\n", "row 3: `population` is negative"),
        ("code,population\n01,5\n02,7\n01,5\n", "row 4: it repeats"),
        ("code,population\n01,many\n", "not a number"),
        ("code,population\n01,\n", "No zone has figures from both"),
    ],
)
def test_a_census_that_cannot_be_used_is_refused(run, tmp_path, text, said):
    (tmp_path / "census.csv").write_text(text)
    with pytest.raises(InputError, match=said):
        peoplegrid.compare(run, tmp_path / "census.csv", ZONES, "code")


def test_the_page_lists_and_names_only_disagreements_and_speaks_french(run, tmp_path):
    people = run.aggregate(ZONES, "code")["q50"] * np.where(np.arange(12) == 4, 3, 1)
    ZONES.assign(population=people).to_file(zones := tmp_path / "zones.gpkg")
    options = ["--id", "code", "--language", "fr", "-o", str(tmp_path / "page.html")]
    assert main(["compare", str(run.layout.root), str(zones), str(zones), *options]) == 0
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert re.findall(r"<text [^>]*>(\w+)", page) == ["05", "05"]  # on both maps
    assert re.findall(r"<tr><th>(\w+)", page[page.index('id="largest"') :]) == ["05"]
    words = re.sub("<[^>]+>", " ", page[page.index("<body>") :])
    assert "Dans les 12 zones" in words and not re.findall(r"\b(?:the|of|and|to|is|people|more|against)\b", words)


def test_a_group_is_never_set_beside_everyone(tmp_path):
    aged = make_results(tmp_path / "aged", shares=make_shares())
    everyone, young = (aged.aggregate(ZONES, "code", group=group)["mean"].round() for group in ("all", "under5"))
    ZONES.assign(population=everyone, young=young).to_file(census := tmp_path / "census.gpkg")
    for other, count in ((census, None), (census, "population"), (aged.rasters["mean"], None)):
        with pytest.raises(InputError, match=r"Say where|nearer to the run's"):
            peoplegrid.compare(aged, other, ZONES, "code", group="under5", count=count)
    for other, count in ((census, "young"), (aged.rasters["under5"], None)):
        assert peoplegrid.compare(aged, other, ZONES, "code", group="under5", count=count).largest().empty


def by_sex_and_age(both, all_ages, dropped=()):
    """Two zones, of 1,450 and 2,900 people."""
    cells = {("f", "0-14"): 310, ("f", "15+"): 420, ("m", "0-14"): 330, ("m", "15+"): 390}
    cells |= {("f", all_ages): 730, ("m", all_ages): 720, (both, "0-14"): 640, (both, "15+"): 810}
    cells[both, all_ages] = 1450
    rows = [f"0{zone},{sex},{age},{zone * n}" for zone in (1, 2) for (sex, age), n in cells.items() if n not in dropped]
    return "\n".join(["code,sex,age,population", *rows])


@pytest.mark.parametrize("words", [("all", "all"), ("Both sexes", "All ages"), ("_T", "Total")])
@pytest.mark.parametrize("dropped", [(), (640, 810), (730, 720, 1450), (310, 420, 330, 390)])
def test_the_margins_of_a_long_census_are_not_added_to_their_parts(run, tmp_path, words, dropped):
    (path := tmp_path / "census.csv").write_text(by_sex_and_age(*words, dropped))
    assert peoplegrid.compare(run, path, ZONES, "code").table["other"][:2].tolist() == [1450, 2900]


@pytest.mark.parametrize(
    "text",
    [
        by_sex_and_age("T", "T"),
        by_sex_and_age("9", "999", (730, 720, 1450)),
        by_sex_and_age("all", "all", (330,)),
        "code,year,population\n01,2010,500\n01,2020,700\n",
    ],
)
def test_rows_that_may_count_people_twice_are_refused(run, tmp_path, text):
    (path := tmp_path / "census.csv").write_text(text)
    with pytest.raises(InputError, match="--other-where"):
        peoplegrid.compare(run, path, ZONES, "code")


def test_the_command_chooses_rows_of_the_census(run, tmp_path, capsys):
    (path := tmp_path / "census.csv").write_text(by_sex_and_age("T", "T"))
    ZONES.to_file(zones := tmp_path / "zones.gpkg")
    chosen = ["--other-where", "sex=T", "--other-where", "age!=T"]
    assert main(["compare", *map(str, [run.layout.root, path, zones]), "--id", "code", *chosen]) == 0
    assert "against 4,350" in capsys.readouterr().out


def test_text_with_points_in_a_workbook_asks_for_the_decimal_mark(run, tmp_path):
    table = pd.DataFrame({"code": ["01", "02"], "area": [2.5, 3.25], "population": ["12.345", "980"]})
    table.to_excel(path := tmp_path / "census.xlsx", index=False)
    with pytest.raises(InputError, match="--other-decimal"):
        peoplegrid.compare(run, path, ZONES, "code")
    assert peoplegrid.compare(run, path, ZONES, "code", other_decimal=",").table["other"][:2].tolist() == [12345, 980]


def test_the_command_writes_a_table_and_a_page_that_names_what_differs(run, tmp_path, capsys):
    for name, seed, digest in (("old", 1, "a"), ("new", 2, "b")):
        inputs = [{"key": "survey", "sha256": 64 * digest}, {"key": "exposure", "sha256": 64 * "c"}]
        config = {"seed": seed, "output": name, "exposure": {"path": name}, "model": {"spatial": seed == 1}}
        shutil.copytree(run.layout.root, tmp_path / name)
        manifest = {"inputs": inputs, "config": config, "versions": {}}
        (tmp_path / name / "manifest.json").write_text(json.dumps(manifest))
    ZONES.assign(code=["<b>&", *NAMES[1:]]).to_file(tmp_path / "zones.gpkg")
    paths = [str(tmp_path / name) for name in ("new", "old", "zones.gpkg", "out.html", "out.csv")]
    assert main(["compare", *paths[:3], "--id", "code", "-o", paths[3], "-o", paths[4]]) == 0
    assert "test (new) less test (old), in 12 of 12 zones" in capsys.readouterr().out
    assert list(pd.read_csv(paths[4]).difference) == [0] * 12
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert page.count("<path ") == 12 and "&lt;b&gt;&amp;" in page and "<b>&" not in page and "://" not in page
    differing = peoplegrid.compare(*paths[:3]).settings
    assert list(differing.setting) == ["seed", "model.spatial", "contents of survey"]
    assert main(["compare", *paths[:3], "-o", paths[2]]) == 1


def test_the_files_are_written_even_if_nobody_reads_what_is_printed(run, tmp_path, monkeypatch):
    ZONES.to_file(zones := tmp_path / "zones.gpkg")
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w", buffering=1, encoding="utf-8") as closed, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", closed)
        status = main(["compare", *map(str, [run.layout.root, run.layout.root, zones, "-o", tmp_path / "out.csv"])])
    assert status == 141 and len(pd.read_csv(tmp_path / "out.csv")) == 12
