"""The commands and snippets of the README, the tutorial and the page on fieldwork, run as they are written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest

import peoplegrid

ROOT = Path(__file__).parents[1]


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


def run(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def as_shell(language, text):
    return {"sh": text, "python": f"python - <<'END'\n{text}END\n", "yaml": f"cat > mine.yaml <<'END'\n{text}END\n"}[
        language
    ]


def test_the_tutorial(tmp_path):
    printed = run("".join(as_shell(*block) for block in blocks("docs/tutorial.md")), tmp_path)
    folder = tmp_path / "practice"
    truth = pd.read_csv(folder / "inputs/truth/province.csv").population.sum()
    total = peoplegrid.open(folder / "results").total().iloc[0]
    assert total["mean"] == pytest.approx(truth, rel=0.25)
    assert pd.read_excel(folder / "wards.xlsx")["mean"].sum() == pytest.approx(total["mean"], rel=0.01)
    assert "Chance that the first" in printed
    assert (folder / "results/rasters/island_v1_gridded.tif").exists() and (folder / "island_v1.zip").exists()


@pytest.mark.slow
def test_the_walk_through_two_rounds_of_fieldwork(tmp_path):
    printed = run("".join(as_shell(*block) for block in blocks("docs/fieldwork.md")), tmp_path)
    assert "Expected cost of the clusters: 25,000" in printed
    folder = tmp_path / "practice"
    first, both = (gpd.read_file(folder / name) for name in ("round1_counted.gpkg", "survey.gpkg"))
    missed = set(first["id"][first.population.isna()])
    assert missed and missed <= set(both["id"]) and not missed & set(gpd.read_file(folder / "round2.gpkg")["id"])
    truth = pd.read_csv(folder / "inputs/truth/district.csv", index_col="id").population
    districts = pd.read_csv(folder / "results/zones/district.csv", index_col="id").loc[truth.index]
    assert districts["mean"].sum() == pytest.approx(truth.sum(), rel=0.1)
    assert truth.between(districts.q025, districts.q975).sum() >= len(truth) - 1


def test_the_readmes_queries(demo_results, tmp_path):
    shutil.copytree(demo_results.parent, tmp_path / "demo")
    queries = [block for block in blocks("README.md") if "demo/results" in block[1]]
    assert [language for language, _ in queries] == ["sh", "python"]
    district = pd.read_csv(demo_results / "zones/district.csv", dtype={"id": str}).id[0]
    for block in queries:
        assert district in run(as_shell(*block), tmp_path)


@pytest.mark.slow
def test_the_readmes_first_commands(tmp_path):
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    printed = run(f"python -m venv ../env\n. ../env/bin/activate\n{blocks('README.md')[0][1]}", tmp_path / "clone")
    assert "True total" in printed


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], anchor
