"""The manual's examples, run as they are written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
import yaml

import peoplegrid
from peoplegrid.config.load import load_config

ROOT = Path(__file__).parents[1]


def blocks(page, *languages):
    found = re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)
    return [block for block in found if not languages or block[0] in languages]


def example(page, holding):
    """The first example of a page that holds this text."""
    return next(text for _, text in blocks(page) if holding in text)


def run(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def as_shell(language, text):
    """An example of YAML adds sections to mine.yaml, or replaces them, as the guide tells its reader to."""
    if language == "yaml":
        language, text = (
            "python",
            (
                f"import pathlib, yaml\npath, new = pathlib.Path('mine.yaml'), yaml.safe_load({text!r})\n"
                "path.write_text(yaml.safe_dump((yaml.safe_load(path.read_text()) if path.exists() else {}) | new))\n"
            ),
        )
    return f"python - <<'END'\n{text}END\n" if language == "python" else text


def follow(page, folder):
    return run("".join(as_shell(*block) for block in blocks(f"docs/{page}", "sh", "python", "yaml")), folder)


def truth(folder, level):
    return pd.read_csv(folder / f"inputs/truth/{level}.csv", index_col="id")


@pytest.fixture(scope="module")
def first_map(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guide")
    follow("guide/first-map.md", folder)
    return folder / "practice"


@pytest.fixture
def practice(first_map, tmp_path):
    return shutil.copytree(first_map, tmp_path / "practice")


def test_from_a_first_map_to_a_campaign_and_an_export(practice):
    """These pages share one test, so that the map is made once when tests run side by side."""
    total = peoplegrid.open(practice / "results").total(group=["all", "under5"])["mean"]
    assert total[0] == pytest.approx(truth(practice, "province").population.sum(), rel=0.25)
    assert (practice / "results/rasters/island_v1_gridded.tif").exists() and (practice / "people.svg").exists()

    assert "Chance that the first" in follow("guide/zones.md", practice)
    wards = pd.read_excel(practice / "wards.xlsx", engine="openpyxl")
    assert wards["mean"].sum() == pytest.approx(total.sum(), rel=0.001)
    assert (gpd.read_file(practice / "sites.gpkg", layer="sites")["mean"] > 0).all()
    assert float(follow("reference/store.md", practice).split()[0]) == pytest.approx(total[0], rel=0.001)

    assert "30 to under 60" in follow("guide/campaign.md", practice)
    plan = pd.read_excel(practice / "campaign.xlsx", "Plan", header=2, engine="openpyxl")
    assert plan[["Estimate", "Estimate.1"]].iloc[-1].tolist() == pytest.approx(total.tolist(), rel=0.001)

    follow("guide/publishing.md", practice)
    assert peoplegrid.open(practice / "public").total()["mean"][0] == pytest.approx(total[0], rel=0.001)
    assert "Island Statistics Office" in (practice / "public/methods.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_changing_the_model(practice):
    follow("guide/model.md", practice)
    assert (practice / "runs.html").exists() and (practice / "truth.html").exists()
    census = pd.read_csv(practice / "census.csv", index_col="id")
    assert census["other"].to_dict() == truth(practice, "district").population.to_dict()
    total = peoplegrid.open(practice / "results").total()["mean"][0]
    assert total == pytest.approx(census["other"].sum(), rel=0.25)


@pytest.mark.slow
def test_ages_households_and_known_totals(practice):
    follow("guide/demography.md", practice)
    counted, wards = (pd.read_csv(practice / name, index_col="id") for name in ("counted.csv", "wards.csv"))
    people, households = (wards[wards.group == group] for group in ("all", "households"))
    for column in ("mean", "q025", "q975"):
        assert people.loc[counted.index, column].tolist() == pytest.approx(counted.population.tolist())
    assert 3 < people["mean"].sum() / households["mean"].sum() < 7  # the island's range of household sizes


@pytest.mark.slow
def test_forecasts(practice):
    assert "births" in follow("guide/forecasts.md", practice)
    now, later = peoplegrid.open(practice / "results").total(year=["2025-07-01", "2030-07-01"])["mean"]
    assert 1.05 < later / now < 1.25  # 4.5 children per woman, and low mortality


@pytest.mark.parametrize("page", ["reference/inputs.md", "guide/running.md"])
def test_the_examples_that_need_other_files_are_valid_configs(page, tmp_path):
    base = {"survey": {"path": "clusters.gpkg"}, "exposure": {"path": "buildings.tif"}}
    for _, text in blocks(f"docs/{page}", "yaml"):
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(base | yaml.safe_load(text)))
        assert load_config(tmp_path / "config.yaml").model_fields_set >= yaml.safe_load(text).keys()


@pytest.mark.slow
def test_two_rounds_of_fieldwork(tmp_path):
    printed = follow("guide/survey.md", tmp_path)
    assert "Expected cost of the clusters: 25,000" in printed
    folder = tmp_path / "fieldwork"
    first, both = (gpd.read_file(folder / name) for name in ("round1_counted.gpkg", "survey.gpkg"))
    missed = set(first["id"][first.population.isna()])
    assert missed and missed <= set(both["id"]) and not missed & set(gpd.read_file(folder / "round2.gpkg")["id"])
    people = truth(folder, "district").population
    districts = pd.read_csv(folder / "results/zones/district.csv", index_col="id").loc[people.index]
    assert districts["mean"].sum() == pytest.approx(people.sum(), rel=0.1)
    assert people.between(districts.q025, districts.q975).sum() >= len(people) - 1
    teams = gpd.read_file(folder / "teams.gpkg", layer="teams")
    assert teams["mean"].sum() == pytest.approx(districts["mean"].sum(), rel=0.001)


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
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], anchor
