import contextlib
import io
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from peoplegrid.core.errors import FitError
from peoplegrid.model.stan import toolchain


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """Stands in for the compiler, in an empty cache, and lists what it was asked to build."""
    built = []

    def build(code, flags, cmdstan, target):
        built.append(code)
        target.write_text(code)

    monkeypatch.setenv("CMDSTAN", str(toolchain.find_cmdstan()))
    monkeypatch.setattr(toolchain, "user_cache", lambda: tmp_path / "cache")
    monkeypatch.setattr(toolchain, "_build", build)
    return built


def test_a_model_is_built_once_for_each_content_of_what_it_includes(builds, tmp_path):
    model = tmp_path / "model.stan"
    model.write_text("functions {\n  #include outer.stan\n}")
    (tmp_path / "outer.stan").write_text('#include "inner.stan"')
    (tmp_path / "inner.stan").write_text("one")
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(toolchain.executable, [model] * 4))) == 1
    for name in ("unrelated.stan", "inner.stan"):
        (tmp_path / name).write_text("two")
        toolchain.executable(model)
    assert builds == ["functions {\none\n}", "functions {\ntwo\n}"]


@pytest.mark.parametrize(
    ("memory", "limit", "together"), [(8e9, "max", False), (16e9, "max", True), (64e9, 2**32, False)]
)
def test_builds_run_side_by_side_only_where_memory_allows(builds, monkeypatch, tmp_path, memory, limit, together):
    both = threading.Barrier(2, timeout=30 if together else 0.5)

    def build(code, flags, cmdstan, target):
        with contextlib.suppress(threading.BrokenBarrierError):
            both.wait()

    monkeypatch.setattr(toolchain, "_build", build)
    monkeypatch.setattr(toolchain, "_MAIN", "makefile")  # as in a CmdStan that has built a model before
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=memory))
    monkeypatch.setattr("distributed.system.open", lambda cgroup_file: io.StringIO(str(limit)), raising=False)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(toolchain.executable, ["default", "textbook"]))
    assert both.broken != together


def test_the_users_newest_cmdstan_comes_first_and_an_old_one_is_refused(monkeypatch, tmp_path):
    for version in ("2.9.0", "2.38.0", "2.100.0"):
        (tmp_path / f".cmdstan/cmdstan-{version}").mkdir(parents=True)
        (tmp_path / f".cmdstan/cmdstan-{version}/makefile").write_text(f"CMDSTAN_VERSION := {version}\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    for name in ("CMDSTAN", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    assert toolchain.find_cmdstan().name == "cmdstan-2.100.0"
    monkeypatch.setenv("CMDSTAN", str(tmp_path / ".cmdstan/cmdstan-2.38.0"))
    assert toolchain.find_cmdstan().name == "cmdstan-2.38.0"
    monkeypatch.setenv("CMDSTAN", str(tmp_path / ".cmdstan/cmdstan-2.9.0"))
    with pytest.raises(FitError, match=r"2\.37 or newer"):
        toolchain.find_cmdstan()


@pytest.mark.parametrize("temporary", ["tmp", "my files", "d'or$:1"])
def test_stans_own_complaint_reaches_the_user_whatever_the_temporary_folder(tmp_path, monkeypatch, temporary):
    (tmp_path / temporary).mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / temporary))
    monkeypatch.setattr("tempfile.tempdir", None)
    (tmp_path / "broken.stan").write_text("model { undeclared ~ normal(0, 1); }")
    with pytest.raises(FitError, match="undeclared"):
        toolchain.executable(tmp_path / "broken.stan")
