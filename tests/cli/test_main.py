import os
import subprocess
import sys
from pathlib import Path

import pytest

from peoplegrid.cli import COMMANDS, main
from peoplegrid.demo.recipe import Island, generate


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as stop:
        main([command, "--help"])
    assert stop.value.code == 0
    assert f"peoplegrid {command}" in capsys.readouterr().out


def test_check_lists_every_problem_at_once(tmp_path, capsys):
    config = generate(tmp_path, Island(size=120, clusters=40))
    assert main(["check", str(config)]) == 0
    for name in ("elevation.tif", "settlement.tif"):
        (tmp_path / "inputs" / name).unlink()
    assert main(["check", str(config)]) == 1
    said = capsys.readouterr()
    assert "elevation.tif" in said.err and "settlement.tif" in said.err and "Errors: 2." in said.out
    assert not (tmp_path / "results").exists()


def test_a_terminal_that_lacks_a_letter(tmp_path):
    command = [sys.executable, "-m", "peoplegrid", "init", tmp_path / "Vélez"]
    assert rb"V\xe9lez" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})


def test_a_reader_that_stops_early_causes_no_traceback(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "peoplegrid", "init", tmp_path / "new"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("option", "message"),
    [("--no-such-option", "--no-such-option"), ("--cores=0", "1 or more"), ("--cores=-1", "1 or more")],
)
def test_a_bad_option_is_named(tmp_path, capsys, option, message):
    assert main(["run", str(tmp_path / "config.yaml"), option]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_an_installed_copy_runs_the_demo_in_any_folder(tmp_path):
    """pip builds a wheel from the last commit, so this also shows that the wheel carries all it needs."""
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    url = f"git+{Path(__file__).parents[2].as_uri()}"
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", url], check=True)
    demo = [tmp_path / "venv/bin/peoplegrid", "demo", "--size", "250", "--clusters", "120"]
    said = subprocess.check_output(demo, cwd=tmp_path, text=True)
    assert "95% interval" in said and "True total" in said
    assert (tmp_path / "demo/results/report.html").is_file()
