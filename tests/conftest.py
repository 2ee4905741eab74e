import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from peoplegrid.demo.recipe import Island, generate
from peoplegrid.geo import windows
from peoplegrid.io.fetch import transfers

ROOT = Path(__file__).parents[1]


class Project:
    """A folder with a demo country's inputs and its config, run through the real command."""

    def __init__(self, folder):
        self.folder, self.config, self.results = folder, folder / "config.yaml", folder / "results"

    def set(self, **keys):
        """Replace top-level keys of the config; None removes one."""
        content = yaml.safe_load(self.config.read_text()) | keys
        self.config.write_text(yaml.safe_dump({k: v for k, v in content.items() if v is not None}, sort_keys=False))

    def command(self, *options):
        return [sys.executable, "-m", "peoplegrid", "run", str(self.config), *options]

    def run(self, *options, succeeds=True):
        done = subprocess.run(self.command(*options), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert (done.returncode == 0) == succeeds, done.stdout
        assert "Traceback" not in done.stdout
        return done.stdout

    def copy(self, folder):
        return Project(shutil.copytree(self.folder, folder))


@pytest.fixture(autouse=True)
def forget_the_terminal():
    """A command that ran in this process leaves a handler on its test's standard error, which is then closed."""
    yield
    logging.getLogger("peoplegrid").handlers.clear()


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PEOPLEGRID_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(transfers, "FIRST_WAIT", 0.001)


@pytest.fixture
def small_windows(monkeypatch):
    """Windows of a few cells, so that small grids have seams."""
    monkeypatch.setattr(windows, "HEIGHT", 7)
    monkeypatch.setattr(windows, "WIDTH", 9)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets, which are not part of the project."""
    folder = Path(os.environ.get("PEOPLEGRID_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        pytest.skip(f"the real data are not in {folder}; set PEOPLEGRID_DATA")
    return folder


@pytest.fixture(scope="session")
def demo_results(tmp_path_factory):
    """The results folder of a small demo with everything on. Its config and inputs lie beside it. Only read it."""
    project = Project(generate(tmp_path_factory.mktemp("demo"), Island(size=250, clusters=120, covariates=2)).parent)
    project.set(validation={"folds": 2}, predict={"draws": 400})
    project.run()
    return project.results


@pytest.fixture(scope="session")
def quick_project(tmp_path_factory):
    """A finished run of the cheapest kind, in a folder whose name is hard to quote. Only read it."""
    folder = tmp_path_factory.mktemp("quick") / 'Côte d\'Or {v1} "$x" [a]'
    project = Project(generate(folder, Island(size=120, clusters=60, covariates=1)).parent)
    project.set(survey={"path": "inputs/clusters.gpkg", "id": "id", "count": "population"}, projection=None)
    project.set(model={"preset": "textbook"}, validation={"folds": 0}, predict={"draws": 100})
    project.set(
        age_sex=None, regions=None, settlement=None, zones={"ward": {"path": "inputs/wards.gpkg", "id": "ward"}}
    )
    project.run()
    return project


@pytest.fixture
def project(quick_project, tmp_path):
    """A copy of `quick_project` to change and run again."""
    return quick_project.copy(tmp_path / quick_project.folder.name)
