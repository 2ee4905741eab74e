"""`peoplegrid.run`, `check` and `export`, and what they give, from a kernel and from a script."""

import logging
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import geopandas as gpd
import nbclient
import nbformat
import numpy as np
import pandas as pd
import psutil
import pytest

import peoplegrid
from peoplegrid.cli import main
from peoplegrid.core.errors import ConfigError, InputError, PeoplegridError, ResultsError
from peoplegrid.demo.recipe import true_total
from tests.test_manual import ROOT

STATE = "os.getcwd(), dict(os.environ), signal.getsignal(signal.SIGTERM), logging.getLogger('peoplegrid').handlers[:]"


@pytest.mark.slow
def test_the_notebook_goes_from_the_demo_to_an_edited_program_and_a_compared_map(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    notebook = nbformat.read(ROOT / "docs/guide/own-model.ipynb", as_version=4)
    new_cell = nbformat.v4.new_code_cell
    notebook.cells.insert(0, new_cell(f"import logging, os, signal, peoplegrid\nbefore = {STATE}"))
    plotting = next(n for n, cell in enumerate(notebook.cells) if cell.source == "default.plot()")
    notebook.cells.insert(plotting, new_cell(f"assert before == ({STATE})"))
    nbclient.execute(notebook, cwd=str(tmp_path))

    def outputs(code):
        return next(cell.outputs for cell in notebook.cells if cell.cell_type == "code" and code in cell.source)

    folder, ran = tmp_path / "island", outputs("mine = peoplegrid.run")
    progress = [output.text for output in ran[:-1]]
    assert "95% interval" not in next(text for text in progress if "Fitting" in text)  # shown before the run ended
    mine = peoplegrid.open(folder / "mine")
    total, page = mine.total().iloc[0], ran[-1].data["text/html"]
    assert f"{total['mean']:,.0f} people, with a 95% interval of {total.q025:,.0f}" in page and "Not validated" in page
    assert total.q025 < true_total(folder) < total.q975
    assert "People per km²" in outputs("default.plot()")[-1].data["image/svg+xml"]
    assert "model.program" in outputs("peoplegrid.compare")[-1].data["text/html"]
    assert "image/png" in outputs("relative_difference")[-1].data

    draws, clusters = mine.posterior(), gpd.read_file(folder / "inputs/clusters.gpkg").set_index("id")
    assert draws["posterior"]["region_df"].min() > 2
    assert (draws["posterior"]["intercept"].ndim, draws["posterior"]["own_intercept"].ndim) == (3, 2)
    districts = gpd.read_file(folder / "inputs/wards.gpkg").district
    assert set(draws["posterior"]["region_effect"].region.values) == set("district=" + districts)
    counts = draws["observed_data"]["count"].to_series()
    assert (counts == clusters.population[counts.index]).all()
    assert draws["log_likelihood"]["count"].shape == (*draws["posterior"]["region_df"].shape, len(counts))

    shutil.unpack_archive(folder / "mine.zip", tmp_path / "public")
    public = peoplegrid.open(next((tmp_path / "public").iterdir())).posterior()
    assert "log_likelihood" not in public and not {"region_effect", "region_df"} & set(public["posterior"])


def test_mistakes_raise_the_commands_messages_and_the_callers_logging_stays(project, capsys):
    project.set(survey={"path": "inputs/clusters.gpkg", "count": "people"})
    with pytest.raises(InputError) as raised:
        peoplegrid.check(project.config)
    assert not logging.getLogger("peoplegrid").handlers
    assert main(["check", str(project.config)]) == 1
    assert f"Error: {raised.value}" in capsys.readouterr().err
    with pytest.raises(ConfigError, match=r"`survey\.cuont` is not a config key\. Did you mean `count`"):
        peoplegrid.run({"survey": {"path": Path("a.csv"), "cuont": "n"}, "exposure": {"path": "a.tif"}})


def test_an_error_holds_no_credentials(server):
    url = server.url.replace("://", "://me:hunter2@") + "/absent.tif?token=hunter2"
    with pytest.raises(PeoplegridError, match="absent") as raised:
        peoplegrid.check({"survey": {"path": "a.csv"}, "exposure": {"path": url}})
    assert "hunter2" not in str(raised.value)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)])
def test_a_run_and_its_jobs_stop_with_the_script(project, tmp_path, number):
    project.set(seed=2, model={"preset": "textbook"}, validation={"folds": 20})
    (tmp_path / "script.py").write_text(
        "import signal, sys, peoplegrid\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "peoplegrid.run(sys.argv[1])"
    )
    report = (project.results / "report.html").read_bytes()
    command = [sys.executable, tmp_path / "script.py", project.config]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as script:
        next(line for line in script.stderr if line.startswith("["))  # a job has begun
        started = psutil.Process(script.pid).children(recursive=True)
        os.kill(script.pid, number)
        said = script.stderr.read()
    assert len(started) >= 3 and (number == signal.SIGKILL or said.endswith("KeyboardInterrupt\n"))
    deadline = time.monotonic() + 10
    while any(map(is_alive, started)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_alive, started))
    assert (project.results / "report.html").read_bytes() == report


@pytest.mark.slow
def test_a_run_without_a_map_gives_its_posterior(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    area = rng.uniform(5, 50, 80)
    pd.DataFrame({"A": area, "N": rng.poisson(area * rng.lognormal(2, 0.3, 80))}).to_csv(tmp_path / "table.csv")
    monkeypatch.chdir(tmp_path)
    config = {"survey": {"path": Path("table.csv"), "count": "N"}, "exposure": {"column": "A"}}
    config |= {"model": {"preset": "textbook"}, "validation": {"folds": 0}}
    results = peoplegrid.run(config, cores=1)
    assert float(results.posterior()["posterior"]["sigma"].mean()) == pytest.approx(0.3, abs=0.08)
    assert "without a map" in results._repr_html_() and results.verdict.grade == "untested"
    for question in (results.total, results.plot, lambda: peoplegrid.areas(results)):
        with pytest.raises(ResultsError, match="has no map"):
            question()
    peoplegrid.export(results, "public.zip")
    peoplegrid.run(config | {"seed": 2})
    with pytest.raises(ResultsError, match="have changed"):
        results.posterior()


def test_users_text_stays_text_in_a_notebook(quick_project):
    results = peoplegrid.open(quick_project.results)
    results.name = "<i>Côte & co"
    comparison = peoplegrid.compare(results, quick_project.results, quick_project.folder / "inputs/wards.gpkg")
    for page in (results._repr_html_(), comparison._repr_html_()):
        text = "".join(ElementTree.fromstring(f"<div>{page}</div>").itertext())
        assert results.name in text and "Not validated" in text


def test_a_plot_is_the_reports_map(demo_results, tmp_path):
    results = peoplegrid.open(demo_results)
    results.plot("uncertainty").save(tmp_path / "map.svg")
    assert (tmp_path / "map.svg").read_bytes() == (demo_results / "work/maps/Uncertainty.svg").read_bytes()
    with pytest.raises(InputError, match="Plot population, uncertainty or extrapolation"):
        results.plot("mean")
