import shutil

import exactextract
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

import peoplegrid
from peoplegrid.cli import main
from peoplegrid.config import Config
from peoplegrid.core.errors import ResultsError
from peoplegrid.core.layout import Layout
from peoplegrid.query.stage import write_zones
from tests.query.support import CRS, box, frame, make_results, point

ZONES = frame(point(70, 60).buffer(4000), box(0.5, 0.5, 33.3, 47.1), ward=["01", "02"])


@pytest.fixture
def copy(aged, tmp_path):
    return shutil.copytree(aged.layout.root, tmp_path / "moved here", ignore=shutil.ignore_patterns("work"))


@pytest.mark.parametrize(("layer", "group"), [("mean", None), ("under5", "under5")])
def test_the_mean_raster_sums_to_the_zones_mean(aged, layer, group):
    summed = exactextract.exact_extract(str(aged.rasters[layer]), ZONES, "sum", output="pandas")["sum"]
    np.testing.assert_allclose(aged.aggregate(ZONES, group=group)["mean"], summed, rtol=1e-4)


def test_the_grid_is_lazy_and_placed(results):
    grid = results.grid
    assert {"mean", "lower", "upper", "uncertainty"} <= set(grid)
    assert grid["mean"].chunks and grid.rio.crs == CRS and grid.rio.transform() == results.store.grid.transform
    assert grid["mean"][:, 140:].isnull().all()
    assert float(grid["mean"].sum()) == pytest.approx(results.total()["mean"][0], rel=1e-5)


def test_a_moved_read_only_folder_answers_and_is_left_as_it_was(aged, copy):
    def listing():
        return {path: path.stat().st_mtime_ns for path in [copy, *copy.rglob("*")]}

    for path in (before := listing()):
        path.chmod(0o555)
    moved = peoplegrid.open(copy)
    assert moved.draws(ZONES, group="f").equals(aged.draws(ZONES, group="f"))
    assert moved.grid["upper"].equals(aged.grid["upper"])
    assert listing() == before
    for path in before:
        path.chmod(0o755)


def test_an_unfinished_run_does_not_pass_for_a_finished_one(copy, caplog):
    (copy / ".peoplegrid").mkdir()
    opened = peoplegrid.open(copy)
    assert "has not finished" in caplog.text
    (copy / "store" / "block_sums.npy").unlink()
    with pytest.raises(ResultsError, match="incomplete"):
        peoplegrid.open(copy)
    shutil.rmtree(copy / "store")
    with pytest.raises(ResultsError, match="unfinished, has failed"):
        peoplegrid.open(copy)
    with pytest.raises(ResultsError, match="have changed"):
        opened.check_current()
    with pytest.raises(ResultsError, match="is not a folder"):
        peoplegrid.open(copy / "absent")


def test_results_that_were_opened_before_a_rerun_never_mix_two_fits(copy, tmp_path):
    opened, unused = peoplegrid.open(copy), peoplegrid.open(copy)
    total, grid = opened.total()["mean"][0], opened.grid
    later = make_results(tmp_path / "later", seed=5)
    assert later.total()["mean"][0] != pytest.approx(total, rel=1e-3)
    shutil.rmtree(copy)
    later.layout.root.rename(copy)
    assert float(grid["mean"].sum()) == pytest.approx(total, rel=1e-5)
    for name in ("verdict", "rasters", "grid"):
        with pytest.raises(ResultsError, match="have changed"):
            getattr(unused, name)
    for ask in (opened.total, lambda: opened.aggregate(ZONES), lambda: opened.draws(ZONES)):
        with pytest.raises(ResultsError, match="have changed"):
            ask()


def test_the_total_is_written_as_it_is_returned(results, tmp_path):
    total = results.total(output=tmp_path / "total.csv")
    for table in (total, pd.read_csv(tmp_path / "total.csv", keep_default_na=False)):
        assert table[["mapped_share", "note"]].to_numpy().tolist() == [[1, ""]]


def test_the_workflow_the_command_and_python_agree(aged, copy, tmp_path):
    ZONES.to_file(path := str(tmp_path / "wards.gpkg"))
    unused, inside = {"path": "unused"}, ZONES.representative_point().iloc[0]
    Layout(copy).prepared.mkdir(parents=True)
    visits = pd.DataFrame({"id": ["a", "a", "b", "unplaced"], "x": [inside.x] * 3 + [np.nan], "y": inside.y})
    visits.to_parquet(Layout(copy).prepared / "clusters.parquet")
    write_zones(
        Config(survey=unused, exposure=unused, zones={"ward": {"path": path, "id": "ward"}}), Layout(copy), "ward"
    )
    assert main(["zones", str(copy), path, "--id", "ward", "-o", str(tmp_path / "out.csv")]) == 0
    python = aged.aggregate(ZONES, id="ward")
    run = pd.read_csv(copy / "zones" / "ward.csv", dtype={"id": str})
    for table in (
        run[:-1],
        gpd.read_file(copy / "zones" / "ward.gpkg", layer="ward")[:-1],
        pd.read_csv(tmp_path / "out.csv", dtype={"id": str}),
    ):
        assert table["id"].tolist() == ["01", "02"]
        np.testing.assert_allclose(table.loc[:, "mean":"q975"], python.loc[:, "mean":"q975"], rtol=1e-12)
    assert run["id"].iloc[-1] == "in no zone" and run["clusters"].tolist() == [2, 0, 0]
    assert run["under5_q975"][:-1].tolist() == aged.aggregate(ZONES, group="under5")["q975"].tolist()


def test_the_command_prints_a_table(aged, tmp_path, capsys):
    (path := tmp_path / "clinics.csv").write_text("name,x,y\n\x1b[2Jnorth,507000,996000\nlost,,\n")
    command = ["zones", str(aged.layout.root), str(path), "--crs", "EPSG:32631", "--id", "name"]
    assert main([*command, "--buffer", "2000", "--group", "under5", "--above", "1"]) == 0
    header, north, lost = capsys.readouterr().out.splitlines()
    mean = aged.aggregate(frame(point(70, 40)), buffer=2000, group="under5")["mean"][0]
    assert header.split()[:3] == ["id", "group", "mean"] and "p_above" in header
    assert north.split()[:3] == ["[2Jnorth", "under5", f"{mean:,.1f}"] and "100.0%" in north
    assert "row 3: its geometry is missing" in lost
    assert main([*command, "-o", str(path)]) == 1
    assert path.read_text().startswith("name,x,y")


def test_a_folder_or_zip_around_the_results_gets_the_remedy(copy):
    with pytest.raises(ResultsError, match=f"Did you mean .*{copy.name}"):
        peoplegrid.open(copy.parent)
    with pytest.raises(ResultsError, match="Unzip it"):
        peoplegrid.open(shutil.make_archive(copy, "zip", copy))
