"""What Snakemake would run again in a finished demo, as its dry run lists it."""

import os
import re
import shutil
from pathlib import Path

import pytest

from peoplegrid.cli import main
from peoplegrid.config.load import load_config
from peoplegrid.core.errors import ConfigError
from peoplegrid.core.shipped import PACKAGE
from peoplegrid.runner.tasks import TASKS
from tests.conftest import Project

TABLES = {"aggregate-province", "aggregate-district"}
MAP = {"plan", "predict", "assemble"} | TABLES
FOLDS = {"fold-main", "score"} | TABLES
VARIANT = {"fold-plain", "variant-plain", "compare_variants"}
FIT = {"fit", "fit_households"} | MAP | FOLDS
ALL = {"prepare", "fit_age_sex"} | FIT


@pytest.fixture
def demo(demo_results, tmp_path):
    return Project(shutil.copytree(demo_results.parent, tmp_path / "moved"))


@pytest.fixture
def planned(demo, capfd):
    def planned(*overrides):
        assert main(["run", str(demo.config), "--dry-run", *(["--config", *overrides] if overrides else [])]) == 0
        logs = re.findall(r"log: work/logs/(\S+?)(?:-\d-of-\d)?\.log", "".join(capfd.readouterr()))
        jobs = set(logs) - {"check"}
        assert not jobs or jobs >= {"report", "publish"}
        return jobs - {"report", "publish"}

    return planned


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("zones={province: {id: ward}}", {"aggregate-province"}),
        ("model={priors: {slope: 1}}", FIT),
        ("validation={variants: {plain: {spatial: false}}}", VARIANT | {"score"} | TABLES),
        ("validation={folds: 3}", FOLDS),
        ("validation={folds: 0}", TABLES),
        ("covariates={night_lights: {by_settlement: true}}", FIT),
        ("covariates={night_lights: {log: true}}", ALL),
        ("sources={all: {mean: 0.9, sd: 0}}", FIT),
        ("age_sex={groups: [f]}", {"fit_age_sex"} | MAP),
        ("known_totals={path: inputs/wards.gpkg}", MAP),
        ("name=other", MAP),
        ("seed=2", ALL - {"prepare"}),
        ("predict={batches: 3}", set()),
    ],
)
def test_a_setting_reruns_what_depends_on_it(planned, override, expected):
    assert planned(override) == expected


@pytest.mark.parametrize(
    ("file", "reruns", "stays"),
    [
        ("age_sex/stage.py", {"fit_age_sex"} | MAP, {"prepare", "fit"}),
        ("predict/tiles.py", MAP, {"prepare", "fit"}),  # `plan` too, which clears the old tiles
        ("report/checks.py", TABLES, {"prepare", "fit", "plan"}),
        ("web/api.py", set(), ALL),
    ],
)
def test_an_edit_to_the_code_reruns_the_rules_that_import_it(planned, monkeypatch, file, reruns, stays):
    edit(monkeypatch, PACKAGE / file)
    jobs = planned()
    assert jobs >= reruns and not jobs & stays


def test_the_plan_follows_the_code_for_ages_that_it_uses(monkeypatch):
    before = TASKS["plan"].digest()
    edit(monkeypatch, PACKAGE / "age_sex/groups.py")
    assert TASKS["plan"].digest() != before


def edit(monkeypatch, file):
    assert file.exists()
    read = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"# edited" * (path == file))


def test_a_file_replaced_by_an_older_one_is_noticed(demo, planned):
    assert not planned()
    os.utime(demo.folder / "inputs/night_lights.tif", (10**9, 10**9))
    assert planned() == ALL


@pytest.mark.parametrize("name", ["night_lights.tif.aux.xml", "night_lights.tfw", "clusters.gpkg-wal"])
def test_a_file_that_is_read_beside_an_input_is_noticed(demo, planned, name):
    (demo.folder / "inputs" / name).write_text("new")
    assert planned() == ALL


def test_rules_can_be_forced_left_out_listed_and_drawn(demo, capfd):
    def said(*options):
        assert main(["run", str(demo.config), *options]) == 0
        return "".join(capfd.readouterr())

    assert "rule prepare:" in said("-n", "--forceall")
    forced = said("-n", "--forcerun", "fit", "--omit-from", "assemble")
    assert "rule plan:" in forced and "rule prepare:" not in forced and "rule assemble:" not in forced
    for option in ("--list-rules", "--rulegraph", "--dag"):
        assert "fit_fold" in (shown := said(option)) and "up to date" not in shown


def test_a_column_without_a_path_means_no_map(planned):
    assert not MAP & planned("covariates={x: {column: x}}")


def test_a_dry_run_writes_and_downloads_nothing(demo, server, planned):
    demo.set(exposure={"path": f"{server.url}/buildings.tif"}, output="new")
    before = set(demo.folder.parent.rglob("*"))
    assert planned() >= ALL | {"pull"}
    assert not server.requests
    assert {path.name for path in set(demo.folder.parent.rglob("*")) - before if ".snakemake" not in path.parts} == {
        "new"
    }


def test_a_zone_name_cannot_leave_its_folder(demo):
    with pytest.raises(ConfigError, match="zones"):
        load_config(demo.config, {"zones": {"../up": {"path": "states.gpkg"}}})
