import re
from pathlib import Path

import pytest

from peoplegrid.core.errors import ConfigError
from peoplegrid.runner import options
from peoplegrid.runner.launch import _parse, run_workflow
from tests.conftest import ROOT

HIDING = ["--drop-metadata", "--persistence-backend db", "--touch", "--rerun-triggers mtime"]
UNTESTED = ["--list-changes params", "--delete-all-output", "--no-hooks", "--workflow-profile none", "--executor touch"]


def plain_snakemake(monkeypatch, words, is_module=False):
    monkeypatch.setattr("sys.argv", ["/bin/snakemake", *words.split()])
    options.check_command_line(ROOT, is_module)


@pytest.mark.parametrize("words", HIDING + UNTESTED)
def test_an_option_that_is_not_supported_is_refused_by_name_before_anything_is_read(words, monkeypatch):
    with pytest.raises(ConfigError, match=words.split()[0]):
        run_workflow(Path("absent.yaml"), words.split())
    with pytest.raises(ConfigError, match=words.split()[0]):
        plain_snakemake(monkeypatch, words)


@pytest.mark.parametrize("way", ["option", "environment"])
def test_a_profile_is_held_to_the_same_list(tmp_path, monkeypatch, way):
    (tmp_path / "config.yaml").write_text("jobs: 3\ndrop-metadata: true\nno-hooks: true")
    if way == "environment":
        monkeypatch.setenv("SNAKEMAKE_PROFILE", str(tmp_path))
    words = f"--profile {tmp_path}" if way == "option" else ""
    with pytest.raises(ConfigError, match=r"with --drop-metadata, --no-hooks\. Remove them .* profile"):
        _parse(words.split())
    with pytest.raises(ConfigError, match=r"with --drop-metadata\. Remove it"):
        plain_snakemake(monkeypatch, words, is_module=True)


def test_an_abbreviation_or_a_target_does_not_slip_through():
    with pytest.raises(ConfigError, match="--drop-metadata"):
        _parse(["--drop-m"])
    with pytest.raises(ConfigError, match="'fit' is not an option"):
        _parse(["fit"])


def test_a_workflow_that_imports_peoplegrid_keeps_all_options_that_hide_no_change(monkeypatch):
    plain_snakemake(monkeypatch, "--no-hooks --unlock --list-changes params --directory elsewhere", is_module=True)
    for words in HIDING:
        with pytest.raises(ConfigError, match=words.split()[0]):
            plain_snakemake(monkeypatch, words, is_module=True)


def test_plain_snakemake_takes_a_config_and_a_target_but_spares_the_report(monkeypatch):
    plain_snakemake(monkeypatch, "all -c2 -s workflow/Snakefile --configfile config/config.yaml")
    for words in ("--report", "--report ./report.html"):
        with pytest.raises(ConfigError, match="overwrite"):
            plain_snakemake(monkeypatch, words)


def test_the_options_of_the_manual_are_taken():
    page = (ROOT / "docs/guide/running.md").read_text("utf-8")
    examples = re.findall(r"^\| `(--[^`]+)` \|", page, re.MULTILINE) + re.findall(r"`(--slurm[^`]+)`", page)
    examples += re.findall(r"^peoplegrid run config.yaml (.*)", page, re.MULTILINE)
    assert len(examples) == 10
    _parse([word for example in examples for word in example.split()])
