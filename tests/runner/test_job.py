import hashlib

import pytest

from peoplegrid.config import Config
from peoplegrid.core.errors import InputError
from peoplegrid.runner.job import _reading
from peoplegrid.runner.tasks import RulePaths


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "table.csv").write_text("first")
    return path


def read(table, work):
    return _reading(Config(survey={"path": str(table)}, exposure={"column": "area"}), ["survey"], work)["survey"]


def test_a_file_that_is_saved_while_a_job_reads_it_is_read_again(table):
    seen = []

    def work():
        seen.append(table.read_text())
        if seen == ["first"]:
            table.write_text("the second")

    assert read(table, work)[0]["sha256"] == hashlib.sha256(b"the second").hexdigest()
    assert seen == ["first", "the second"]


def test_a_job_has_only_the_paths_that_its_rule_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = RulePaths({"prepared": "elsewhere"})
    assert paths.prepared == tmp_path / "elsewhere"
    with pytest.raises(AttributeError, match="`model`"):
        _ = paths.model


def test_a_file_that_keeps_changing_is_named(table):
    with pytest.raises(InputError, match=r"table\.csv changed while it was being read"):
        read(table, lambda: table.write_text(table.read_text() + "more"))
