import getpass
import os
import shutil
import subprocess
import sys
import tempfile

import pandas as pd
import pytest

from peoplegrid.core import cache
from peoplegrid.core.shipped import PACKAGE
from tests.conftest import ROOT

CACHE_VARIABLES = ("PEOPLEGRID_CACHE", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "NUMBA_CACHE_DIR", "MPLCONFIGDIR")
QUERY = """
import numba, peoplegrid, peoplegrid.report.figures
assert "install" in peoplegrid.__file__
print(peoplegrid.open("results").aggregate("zones.zip", id="id")["mean"].iloc[0])
"""


@pytest.fixture
def homeless(tmp_path, monkeypatch):
    """A file stands where the home folder should be, which stops root too, unlike permissions."""
    (tmp_path / "home").touch()
    (tmp_path / "tmp").mkdir()
    for name in CACHE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    cache._temporary_cache.cache_clear()
    yield
    cache._temporary_cache.cache_clear()


@pytest.mark.slow
def test_a_read_only_install_without_a_home_answers_queries(homeless, tmp_path):
    install = shutil.copytree(PACKAGE, tmp_path / "install/peoplegrid", ignore=shutil.ignore_patterns("__pycache__"))
    for module in list(install.rglob("*.py")):
        (module.parent / "__pycache__").touch()
    shutil.unpack_archive(ROOT / "tests/query/stores/format-1.zip", results := tmp_path / "results")
    shutil.make_archive(str(tmp_path / "zones"), "zip", results, "zones.geojson")
    environment = os.environ | {"PYTHONPATH": str(install.parent), "NUMBA_OPT": "0"}
    done = subprocess.run([sys.executable, "-c", QUERY], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "MPLCONFIGDIR" not in done.stderr
    assert float(done.stdout) == pytest.approx(pd.read_csv(results / "summaries.csv")["mean"][0], rel=1e-4)


def test_snakemake_gets_a_cache_a_home_and_a_name_and_an_images_cache_stays(homeless, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path / "image"), "TMPDIR": str(tmp_path / "tmp")})
    (models := tmp_path / "image/peoplegrid/models").mkdir(parents=True)
    (tmp_path / "image/snakemake").touch()  # so that Snakemake cannot write there
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    cache.make_room_for_snakemake()
    assert os.environ["XDG_CACHE_HOME"].startswith(str(tmp_path / "tmp")) and getpass.getuser()
    assert os.path.isdir(os.path.expanduser("~"))
    assert cache.user_cache("models") == models


def test_a_temporary_cache_that_others_can_write_is_not_used(homeless, tmp_path):
    usual = cache.user_cache()
    assert usual.parent == tmp_path / "tmp"
    usual.chmod(0o777)
    cache._temporary_cache.cache_clear()
    assert cache.user_cache() != usual


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME is a convention of Linux")
def test_only_data_follows_peoplegrid_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache.user_cache() == tmp_path / "xdg/peoplegrid"
    assert cache.entry("downloads", "a").parent == tmp_path / "cache/downloads"
    monkeypatch.delenv("PEOPLEGRID_CACHE")
    assert cache.entry("downloads", "a").parent == tmp_path / "xdg/peoplegrid/downloads"
