"""The whole workflow, through its commands."""

import contextlib
import functools
import hashlib
import http.server
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
import zipfile

import geopandas as gpd
import numpy as np
import pandas as pd
import psutil
import pytest
import rasterio
import yaml
from dask.utils import parse_bytes

import peoplegrid
from peoplegrid.cli import main
from peoplegrid.core.errors import ResultsError
from peoplegrid.core.files import read_json
from peoplegrid.core.shipped import WORKFLOW
from peoplegrid.public_copy.export import export

PRIOR = {"preset": "textbook", "priors": {"slope": 2}}
STAND_IN_FOR_CONDA = """#!/bin/sh
echo '{"conda_prefix": "/absent", "platform": "linux-64"}'
"""
SITE_PROFILE = """
executor: local
cores: 2
jobs: 2
local-cores: 1
max-threads: 1
set-threads: {aggregate: 1}
resources: {mem_mb: 64000}
default-resources: {slurm_account: mine}
set-resources: {report: {mem_mb: 2000}}
restart-times: 1
latency-wait: 10
keep-going: true
max-jobs-per-second: 50
max-jobs-per-timespan: 50/1s
max-status-checks-per-second: 1
seconds-between-status-checks: 1
printshellcmds: true
verbose: true
quiet: host
nocolor: true
show-failed-logs: true
use-conda: true
use-apptainer: true
use-envmodules: true
software-deployment-method: conda
"""


def written(results):
    """When each published file was made."""
    paths = (path.relative_to(results) for path in results.rglob("*") if path.is_file())
    return {str(p): (results / p).stat().st_mtime_ns for p in paths if not str(p).startswith((".", "work"))}


def remade(before, results):
    return {name.split("/")[0] for name, moment in written(results).items() if before.get(name) != moment}


def assert_same_rasters(results, expected):
    names = sorted(path.name for path in (expected / "rasters").glob("*.tif"))
    assert len(names) >= 4
    assert sorted(path.name for path in (results / "rasters").glob("*.tif")) == names
    for name in names:
        with rasterio.open(results / "rasters" / name) as ours, rasterio.open(expected / "rasters" / name) as theirs:
            np.testing.assert_array_equal(ours.read(), theirs.read())


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, "the run ended too early"
        time.sleep(0.01)


def test_the_demo_finds_the_truth_and_times_every_stage(demo_results):
    zones = pd.read_csv(demo_results / "zones/province.csv", index_col="id")
    truth = pd.read_csv(demo_results.parent / "inputs/truth/province.csv", index_col="id").population
    assert zones["mean"].sum() == pytest.approx(truth.sum(), rel=0.15)
    timings = pd.read_csv(demo_results / "timings.csv", index_col="stage")
    assert {"prepare", "compile", "sample", "predict", "aggregate", "validate", "report"} <= set(timings.index)
    assert (timings.peak_mb > 20).all()
    assert timings.seconds["sample"] > 0


def test_a_moved_project_has_nothing_to_do(project):
    before = written(project.results)
    said = project.run()
    assert "Nothing to do" in said and "95% interval" in said and "Verdict     Not validated" in said
    assert "Nothing to be done" in project.run("--dry-run")
    assert written(project.results) == before


def test_changing_zones_reruns_only_aggregation_even_without_snakemakes_records(project):
    before = written(project.results)
    shutil.rmtree(project.results / ".snakemake")
    project.set(zones={"my provinces": {"path": "inputs/wards.gpkg", "id": "province"}})
    project.run()
    assert {name for name in remade(before, project.results) if "." not in name} == {"zones"}
    assert "report.html" in remade(before, project.results)
    assert sorted(os.listdir(project.results / "zones")) == ["my provinces.csv", "my provinces.gpkg"]


@pytest.mark.slow
def test_changing_about_neither_refits_nor_predicts_and_reaches_the_rasters(project):
    project.set(about={"title": "Second edition"})
    said = project.run()
    assert not [title for title in ("Bringing", "Fitting", "Applying", "Predicting") if title in said]
    results = peoplegrid.open(project.results)
    assert results.about.title == results.grid["mean"].attrs["TITLE"] == "Second edition"


@pytest.mark.slow
def test_a_sites_profile_works_without_a_writable_home_and_a_change_is_carried_out(project, tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/config.yaml").write_text(SITE_PROFILE)
    (conda := tmp_path / "conda").write_text(STAND_IN_FOR_CONDA)
    conda.chmod(0o755)
    monkeypatch.setenv("PATH", str(conda.parent), prepend=os.pathsep)
    (tmp_path / "home").touch()  # a file in its place stops root too, unlike permissions
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    project.set(zones={"province": {"path": "inputs/wards.gpkg", "id": "province"}})
    project.run("--profile", str(tmp_path / "site"))
    assert sorted(os.listdir(project.results / "zones")) == ["province.csv", "province.gpkg"]


def test_a_publish_that_does_not_finish_leaves_the_earlier_results_exportable(project, tmp_path):
    (project.results / "zones/ward.csv").write_text("my edit")
    (project.results / "kept").touch()  # where the edited file would go
    project.run(succeeds=False)
    shutil.rmtree(project.results / "work/prepared")  # as a later run does
    (project.results / "kept").unlink()
    shutil.copy(project.results / "work/build/zones/ward.csv", project.results / "zones")
    export(project.results, tmp_path / "public")


def test_a_mistake_in_the_inputs_is_named_and_loses_nothing(project):
    before, survey = written(project.results), gpd.read_file(project.folder / "inputs/clusters.gpkg")
    survey.loc[3, "population"] = -5
    survey.to_file(project.folder / "inputs/clusters.gpkg")
    said = project.run(succeeds=False)
    assert len(said.splitlines()) == 1
    assert "clusters.gpkg" in said and "-5" in said
    assert written(project.results) == before


def test_a_failed_fit_leaves_the_old_results_whole(project, tmp_path):
    before, total = written(project.results), peoplegrid.open(project.results).total()
    project.set(model=PRIOR | {"sampler": {"chains": 2, "warmup": 20, "samples": 10, "retries": 0}})
    prepared = (project.results / "work/prepared/prepared.json").stat().st_mtime_ns
    said = project.run(succeeds=False)
    assert said.count("Error") == 1 and "did not converge" in said
    assert written(project.results) == before
    assert peoplegrid.open(project.results).total().equals(total)
    assert (project.results / "work/prepared/prepared.json").stat().st_mtime_ns == prepared


@pytest.mark.slow
def test_a_misspelt_region_is_refused_before_anything_is_built(project):
    before = written(project.results)
    project.set(projection={"target": 2030, "surveyed": 2025, "regions": {"Nroth": {"mean": 0.02, "sd": 0.01}}})
    said = project.run(succeeds=False)
    (error,) = [line for line in said.splitlines() if not line.startswith("Warning: ")]
    assert error.startswith("Error: ") and "Nroth" in error
    assert written(project.results) == before
    project.set(projection=None)
    assert "Fitting" not in project.run()


@pytest.mark.slow
def test_a_deleted_result_comes_back_and_a_deleted_work_folder_is_remade_for_export(project, quick_project, tmp_path):
    shutil.rmtree(project.results / "rasters")
    assert "Fitting" not in project.run()
    assert_same_rasters(project.results, quick_project.results)
    shutil.rmtree(project.results / "work")
    with pytest.raises(ResultsError, match="`peoplegrid run` makes"):
        export(project.results, tmp_path / "public")
    project.run()
    assert written(project.results)["store/mean.npy"] == written(project.results / "work/build")["store/mean.npy"]
    # A later run that stops half way must not mix its survey into the copy.
    export(project.results, tmp_path / "before")
    gpd.read_file(path := project.folder / "inputs/clusters.gpkg").head(25).to_file(path)
    project.run("--until", "prepare")
    export(project.results, tmp_path / "public")
    assert peoplegrid.open(tmp_path / "public").verdict == peoplegrid.open(tmp_path / "before").verdict
    assert_same_rasters(project.results, quick_project.results)


@pytest.mark.slow
def test_the_rules_of_a_stack_name_all_that_their_jobs_read(project):
    variants = {"other": {"preset": "default", "method": "approximate"}}
    project.set(validation={"folds": 2, "variants": variants, "stack": True})
    project.run()
    assert "stack" in pd.read_csv(project.results / "validation/comparison.csv").variant.tolist()
    totals = pd.read_csv(project.results / "validation/sensitivity.csv").query("zones.isna()")
    assert totals.variant.tolist() == ["main", "other"]


@pytest.mark.slow
def test_a_download_is_asked_for_in_every_run_and_reruns_only_when_it_changed(project, server):
    wards = gpd.read_file(project.folder / "inputs/wards.gpkg")
    server.files = {"wards.geojson": wards.to_json(to_wgs84=True).encode()}
    project.set(zones={"ward": {"path": f"{server.url}/wards.geojson", "id": "ward"}})
    assert "Fitting" not in project.run()
    before, asked = written(project.results), len(server.requests)
    assert "Nothing to do" in project.run()
    assert len(server.requests) > asked and written(project.results) == before
    server.files = {"wards.geojson": (content := wards.head(2).to_json(to_wgs84=True).encode())}
    project.run()
    assert {name for name in remade(before, project.results) if "." not in name} == {"zones"}
    assert pd.read_csv(project.results / "zones/ward.csv")["id"].tolist() == [*wards.ward[:2], "in no zone"]
    hashes = {entry["key"]: entry["sha256"] for entry in read_json(project.results / "manifest.json")["inputs"]}
    assert hashes["zones.ward"] == hashlib.sha256(content).hexdigest()


@pytest.mark.slow
def test_a_glob_is_followed_and_a_file_dated_in_the_future_is_no_trouble(project, capfd):
    wards = gpd.read_file(project.folder / "inputs/wards.gpkg")
    first, second, third = (project.folder / f"inputs/part{number}.gpkg" for number in range(3))
    wards[:2].to_file(first)
    wards[2:].to_file(second)
    os.utime(first, (time.time() + 3600,) * 2)
    project.set(zones={"ward": {"path": "inputs/part*.gpkg", "id": "ward"}})
    project.run()

    def is_current():
        assert main(["run", str(project.config), "--dry-run"]) == 0
        return "Nothing to be done" in "".join(capfd.readouterr())

    assert is_current()
    shutil.copy2(second, third)
    assert not is_current()
    third.unlink()
    assert is_current()
    second.unlink()
    assert not is_current()


@pytest.mark.slow
def test_a_workflow_imports_the_module_as_the_manual_shows_and_reports_maps_and_tables(quick_project, tmp_path):
    shutil.copytree(quick_project.folder / "inputs", tmp_path / "inputs")
    settings = yaml.safe_load(quick_project.config.read_text()) | {"name": "population", "output": "results"}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"peoplegrid": settings, "other": 1}))
    manual = (WORKFLOW.parent / "docs/guide/running.md").read_text(encoding="utf-8")
    (tmp_path / "Snakefile").write_text(re.search(r"```python\n(.*?)```", manual, re.S)[1])

    def snakemake(*options, succeeds=True):
        done = subprocess.run(
            [sys.executable, "-m", "snakemake", *options], cwd=tmp_path, capture_output=True, text=True
        )
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout + done.stderr

    snakemake("-c2")
    total = peoplegrid.open(quick_project.results).total()["mean"][0]
    assert float((tmp_path / "total.txt").read_text()) == pytest.approx(total, rel=1e-4)
    assert "Nothing to be done" in snakemake("-c2")
    assert "with --drop-metadata" in snakemake("-c2", "--drop-metadata", "--directory", tmp_path, succeeds=False)
    snakemake("--report", "report.zip")
    shown = {name.rsplit("/")[-1] for name in zipfile.ZipFile(tmp_path / "report.zip").namelist()}
    assert shown >= {"Population.svg", "Uncertainty.svg", "ward.csv", "summary.csv"}


def test_plain_snakemake_in_a_checkout_plans_the_demo_and_generates_nothing_in_a_dry_run(tmp_path):
    for name in ("workflow", "profiles", "config"):
        shutil.copytree(WORKFLOW.parent / name, tmp_path / name)
    shutil.copy(WORKFLOW.parent / "Snakefile", tmp_path)
    profile = "profiles/default/config.yaml"
    assert (tmp_path / profile).read_text() == (WORKFLOW / profile).read_text()
    done = subprocess.run([sys.executable, "-m", "snakemake", "-n"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {"pull", "fit", "publish"} <= set(re.findall(r"(?:rule|checkpoint) (\w+):", done.stdout))
    assert os.listdir(tmp_path / "demo") == ["results"]


def test_the_only_lint_is_that_rules_have_no_environment_of_their_own(project):
    said = project.run("--lint", succeeds=False)
    assert set(re.findall(r"\* (.*):", said)) == {"Specify a conda environment or container for each rule."}


def test_the_zone_tables_of_a_run_that_fails_a_check_say_so(project, tmp_path):
    assert pd.read_csv(project.results / "zones/ward.csv").note.isna().all()
    gpd.read_file(path := project.folder / "inputs/clusters.gpkg").sample(25, random_state=1).to_file(path)
    assert "Do not plan" in project.run()
    export(project.results, tmp_path / "public")
    for root in (project.results, tmp_path / "public"):
        for table in (pd.read_csv(root / "zones/ward.csv"), gpd.read_file(root / "zones/ward.gpkg", layer="ward")):
            assert table.note.str.contains("do not plan").all()


def test_a_killed_run_is_carried_on_and_a_living_one_is_not_disturbed(project, quick_project):
    before, built = written(project.results), project.results / "work/build"
    for name in ("build/model", "tiles"):
        shutil.rmtree(project.results / "work" / name)
    with subprocess.Popen(project.command(), stderr=subprocess.DEVNULL) as first:
        wait_for(lambda: not (project.results / "work/records/fit.json").exists(), first)
        first.send_signal(signal.SIGSTOP)
        assert "Another run is at work" in project.run(succeeds=False)
        first.send_signal(signal.SIGCONT)
        wait_for(lambda: any((project.results / "work/tiles").glob("*.done")), first)
        wait_for(psutil.Process(first.pid).children, first)
        orphans = psutil.Process(first.pid).children(recursive=True)
        first.kill()
    assert written(project.results) == before
    assert peoplegrid.open(project.results).total().equals(peoplegrid.open(quick_project.results).total())
    fitted = written(built)["model/summary.csv"]
    project.run()
    assert written(project.results)["model/summary.csv"] == fitted
    assert not [orphan for orphan in orphans if orphan.is_running() and orphan.status() != psutil.STATUS_ZOMBIE]
    assert_same_rasters(project.results, quick_project.results)


@pytest.mark.parametrize(
    ("number", "to", "message"),
    [
        (signal.SIGINT, "all", "The run was stopped"),
        (signal.SIGTERM, "run", "The run was stopped"),
        (signal.SIGKILL, "job", "The rule 'prepare' failed.\nA job that gives no reason"),
    ],
)
@pytest.mark.slow
def test_a_run_that_a_signal_ends_says_why(project, number, to, message):
    command = project.command("--forcerun", "prepare")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as run:
        next(line for line in run.stderr if "onto one grid" in line)
        if to == "job":
            started = psutil.Process(run.pid).children(recursive=True)
            next(one for one in started if any("prepare.log" in file.path for file in one.open_files())).kill()
        else:
            (os.killpg if to == "all" else os.kill)(run.pid, number)
        said = run.stderr.read()
    assert run.returncode == 1 and f"Error: {message}" in said and "Traceback" not in said, said


@pytest.mark.slow
def test_plain_snakemake_runs_columns_from_a_url_without_a_map_or_a_leaked_password(project, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    area = rng.uniform(5, 50, 80)
    table = pd.DataFrame({"A": area, "N": rng.poisson(area * rng.lognormal(2, 0.3, 80)), "part": ["a/b", "{c}"] * 40})
    table.to_csv(tmp_path / "table.csv", index=False)
    monkeypatch.setenv("PEOPLEGRID_CACHE", str(tmp_path / "cache"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://me:hunter2@127.0.0.1:{server.server_port}/table.csv?token=hunter2"
        project.set(survey={"path": url, "count": "N", "fold": "part"}, exposure={"column": "A"})
        project.set(covariates=None, zones=None, validation=None)
        command = [
            sys.executable,
            "-m",
            "snakemake",
            "-s",
            WORKFLOW / "Snakefile",
            "-c2",
            "--configfile",
            project.config,
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        server.shutdown()
    assert done.returncode == 0, done.stderr
    assert {name for name in os.listdir(project.results) if "." not in name} == {"model", "validation", "work"}
    assert len(pd.read_csv(project.results / "validation/predictions.csv")) == 80
    assert "hunter2" not in done.stdout + done.stderr
    assert [f for f in tmp_path.rglob("*") if f.is_file() and b"hunter2" in f.read_bytes()] == [project.config]

    project.set(sead=1)
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and "Did you mean `seed`?" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [1, 2, 3, 4.5, 6, 7.5, 9])
def test_killing_every_process_at_any_moment_ends_in_the_same_rasters(project, quick_project, seconds):
    shutil.rmtree(project.results)
    with subprocess.Popen(project.command(), stderr=subprocess.DEVNULL, start_new_session=True) as first:
        with contextlib.suppress(subprocess.TimeoutExpired):
            first.wait(seconds)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(first.pid, signal.SIGKILL)
    project.run()
    assert_same_rasters(project.results, quick_project.results)


@pytest.mark.parametrize("kilobytes", [600, *range(100, 2600, 350)])
@pytest.mark.slow
def test_a_full_disk_is_named_and_the_run_carries_on_once_there_is_room(project, quick_project, kilobytes):
    isolated = ["unshare", "--mount", "--map-root-user"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*isolated, "mount", "-t", "tmpfs", "x", project.results]).returncode
    ):
        pytest.skip("this system does not let the test mount a small disk")
    script = """
        mount -t tmpfs -o size=$1k small results && shift
        "$@" 2>../said && exit 1
        mount -o remount,size=200m results && "$@" && cp -r results/rasters .
    """
    subprocess.run(
        [*isolated, "sh", "-c", script, "sh", str(kilobytes), *project.command()], cwd=project.folder, check=True
    )
    said = (project.folder.parent / "said").read_text()
    assert "disk is full" in said and "Traceback" not in said, said
    assert_same_rasters(project.folder, quick_project.results)


def slurm_jobs(rule=""):
    """The jobs so far of one rule or of all, oldest first: id, state, memory."""
    listed = subprocess.check_output(["squeue", "--noheader", "--states=all", "--sort=i", "--format=%i %T %m %k"])
    jobs = [line.split(maxsplit=3) for line in listed.decode().splitlines()]
    return [(id, state, parse_bytes(memory)) for id, state, memory, comment in jobs if f"rule_{rule}" in comment]


@pytest.mark.slurm
def test_slurm_gives_the_same_rasters_and_retries_a_lost_job_with_more_memory(quick_project, tmp_path):
    project = quick_project.copy(tmp_path / "Côte d'Or {v1}")
    shutil.rmtree(project.results)
    project.set(validation={"folds": 2})
    options = "--profile slurm --max-threads 1 --slurm-status-command squeue --slurm-no-account"
    options += " --slurm-init-seconds-before-status-checks 2 --seconds-between-status-checks 2"
    log = tmp_path / "run.log"
    with log.open("w") as out, subprocess.Popen(project.command(*options.split()), stdout=out, stderr=out) as run:
        wait_for(lambda: slurm_jobs("assemble"), run)
        subprocess.run(["scancel", lost := slurm_jobs("assemble")[0][0]], check=True)
    assert run.returncode == 0, log.read_text()
    assert "Traceback" not in log.read_text()
    assert_same_rasters(project.results, quick_project.results)
    assert [(id, state) for id, state, _ in slurm_jobs() if state != "COMPLETED"] == [(lost, "CANCELLED")]
    states = {rule: [job[1] for job in slurm_jobs(rule)] for rule in ("fit_fold", "predict", "assemble", "compile")}
    twice = ["COMPLETED"] * 2
    assert states == {"fit_fold": twice, "predict": twice, "assemble": ["CANCELLED", "COMPLETED"], "compile": []}
    first, second = (job[2] for job in slurm_jobs("assemble"))
    assert second == pytest.approx(2 * first, rel=0.03)
