import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from filelock import FileLock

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


def shared_run(tmp_path_factory, name, island, **keys):
    """A finished run that the first of pytest's workers makes, and that the others reuse."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / name
    with FileLock(f"{folder}.lock"):
        project = Project(folder)
        if not project.config.exists():
            generate(folder, island)
            project.set(**keys)
            project.run()
    return project


@pytest.fixture(scope="session")
def demo_results(tmp_path_factory):
    """The results folder of a small demo with everything on. Its config and inputs lie beside it. Only read it."""
    island = Island(size=250, clusters=120, covariates=2)
    return shared_run(tmp_path_factory, "demo", island, validation={"folds": 2}, predict={"draws": 400}).results


@pytest.fixture(scope="session")
def quick_project(tmp_path_factory):
    """A finished run of the cheapest kind, in a folder whose name is hard to quote. Only read it."""
    return shared_run(
        tmp_path_factory,
        'Côte d\'Or {v1} "$x" [a]',
        Island(size=120, clusters=60, covariates=1),
        survey={"path": "inputs/clusters.gpkg", "id": "id", "count": "population"},
        model={"preset": "textbook"},
        validation={"folds": 0},
        predict={"draws": 100},
        zones={"ward": {"path": "inputs/wards.gpkg", "id": "ward"}},
        **dict.fromkeys(["projection", "age_sex", "regions", "settlement"]),
    )


@pytest.fixture
def project(quick_project, tmp_path):
    """A copy of `quick_project` to change and run again."""
    return quick_project.copy(tmp_path / quick_project.folder.name)
