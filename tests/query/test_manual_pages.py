"""The pages on campaigns and on R, run as they are written."""

import os
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import shapely

from peoplegrid.cli import main
from tests.query.support import box, frame, point, raster
from tests.test_manual import blocks

DISTRICTS = frame(box(0, 0, 60, 120), box(60, 0, 140, 120), district=["Côte", "Hills"])


def write_campaign_inputs(folder):
    places = frame(*(point(*place) for place in [(20, 20), (40, 90), (55, 60), (80, 30), (120, 100)])).to_crs(4326)
    clinics = {"district": ["Côte"] * 3 + ["Hills"] * 2, "name": ["St Mary", "Ferry", "Old Mill", "Ridge", "Far Post"]}
    clinics |= {
        "status": ["open", "open", "closed", "open", "open"],
        "lon": places.geometry.x,
        "lat": places.geometry.y,
    }
    pd.DataFrame(clinics).to_csv(folder / "clinics.csv", index=False)
    DISTRICTS.to_file(folder / "districts.gpkg")
    row, col = np.indices((60, 75))
    raster(folder / "land_cover.tif", np.where(row == 33, 3, 1 + (col > 45)).astype("u1"), size=200)
    roads = shapely.LineString([point(20, 0), point(40, 120)]), shapely.LineString([point(80, 30), point(139, 50)])
    frame(*roads, **{"class": ["main", "track"]}).to_file(folder / "roads.gpkg")


def test_from_clinics_to_the_workbook(aged, tmp_path, monkeypatch, capsys):
    write_campaign_inputs(tmp_path)
    (tmp_path / "results").symlink_to(aged.layout.root)
    monkeypatch.chdir(tmp_path)
    for _, script in blocks("docs/guide/campaign.md", "sh"):
        if script.startswith("peoplegrid"):
            assert main(shlex.split(script.replace("\\\n", ""))[1:]) == 0
        else:
            subprocess.run(["sh", "-ec", script], check=True)
    assert "30 to under 60" in capsys.readouterr().out
    plan = pd.read_excel("campaign.xlsx", "Plan", header=2, engine="openpyxl")
    assert plan["Name"].tolist()[:4] == ["St Mary", "Ferry", "not reached", "Subtotal"]
    assert (
        plan["Estimate"][:3].sum() == plan["Estimate"][3] == pytest.approx(aged.aggregate(DISTRICTS)["mean"][0], abs=1)
    )
    assert plan["Estimate.1"].iloc[-1] == round(aged.total(group="under5")["mean"][0])


@pytest.mark.r
def test_from_sf_to_sf_and_draws_to_a_matrix(aged, tmp_path):
    has_packages = ["Rscript", "-e", "library(sf); library(reticulate)"]
    if not shutil.which("Rscript") or subprocess.run(has_packages, capture_output=True, check=False).returncode:
        pytest.skip("needs Rscript on the PATH, with sf and reticulate")
    wards = DISTRICTS.assign(ward=["01", "Côte"])
    (tmp_path / "inputs").mkdir()
    wards.to_file(tmp_path / "inputs/wards.gpkg")
    (tmp_path / "results").symlink_to(aged.layout.root)
    checks = """
        stopifnot(inherits(answer, "sf"), st_crs(answer) == st_crs(wards), identical(answer$id, wards$ward))
        stopifnot(is.character(children$group), nrow(children) == 4, identical(rownames(draws), wards$ward))
        stopifnot(grepl("docs/guide/zones.md", tryCatch(results$aggregate(wards), error = conditionMessage)))
        stopifnot(identical(results$aggregate("inputs/wards.gpkg", id = "ward")$id, wards$ward))
        write.csv(cbind(answer$mean, draws), "found.csv", row.names = FALSE)
    """
    (tmp_path / "page.R").write_text(
        "".join(code for _, code in blocks("docs/guide/zones.md", "r")) + checks, encoding="utf-8"
    )
    environment = os.environ | {"RETICULATE_PYTHON": sys.executable, "LC_ALL": "C.UTF-8"}
    done = subprocess.run(["Rscript", "page.R"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    wanted = np.column_stack([aged.aggregate(wards)["mean"], aged.draws(wards)])
    np.testing.assert_allclose(pd.read_csv(tmp_path / "found.csv"), wanted)
