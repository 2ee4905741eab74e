import re
import shutil
import zipfile

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr

import peoplegrid
from peoplegrid.cli import main
from peoplegrid.core.errors import ResultsError
from peoplegrid.core.files import read_json, save_array, write_json
from peoplegrid.core.layout import Layout
from peoplegrid.predict.store import Store, read_plan
from peoplegrid.predict.totals.constrain import constrained
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.public_copy.examined import ABOUT, ARRAYS
from peoplegrid.public_copy.export import export
from peoplegrid.query.formats import write_table
from peoplegrid.report.page import write_report
from tests.conftest import ROOT
from tests.report.helpers import facts_of, unpacked
from tests.support import change_plan

SECRET, COUNT = "secret-site", 7_654_321


@pytest.fixture(scope="module")
def private(demo_results, tmp_path_factory):
    """The demo's results, with an id and a count that cannot occur by chance wherever a real one could stand."""
    layout = Layout(shutil.copytree(demo_results, tmp_path_factory.mktemp("export") / "results")).published
    clusters = pd.read_parquet(layout.prepared / "clusters.parquet")
    clusters.assign(id=SECRET + clusters.id).to_parquet(layout.prepared / "clusters.parquet")
    write_json(path := layout.prepared / "prepared.json", read_json(path) | {"notes": [f"{SECRET} has {COUNT}"]})
    pd.read_csv(path := layout.validation / "predictions.csv").assign(id=SECRET).to_csv(path, index=False)
    pd.read_csv(path := layout.model / "covariates.csv").assign(id=SECRET).to_csv(path, index=False)
    checks = pd.read_csv(path := layout.validation / "checks.csv")
    checks.loc[checks.statistic.isin(["median", "q05", "q95"]), "observed"] = COUNT
    checks.to_csv(path, index=False)
    metrics = pd.read_csv(path := layout.validation / "metrics.csv")
    metrics.loc[len(metrics)] = {**metrics.iloc[-1], "group": SECRET, "clusters": 1, "bias": COUNT}
    metrics.to_csv(path, index=False)
    zones = gpd.read_file(path := layout.zones / "district.gpkg", layer="district")
    write_table(zones.assign(cluster=SECRET, counted=COUNT), path)
    sites = gpd.read_file(demo_results.parent / "inputs/clusters.gpkg")
    in_sites = peoplegrid.open(demo_results).aggregate(sites.geometry)
    write_table(in_sites.assign(id=SECRET, households_mean=COUNT), layout.zones / "province.gpkg")
    manifest = read_json(path := layout.root / "manifest.json")
    manifest["config"]["survey"]["where"] = {"id": SECRET}
    write_json(path, manifest)
    flags = np.arange(len(Store(layout.store).mean)) % 20 == 0  # this small demo may have no extrapolated cell
    for folder in (layout.plan, layout.store):
        save_array(folder / "extrapolated.npy", flags)
    for folder in (".", "model", "validation", "store", "rasters", "zones", "work/published/plan", "work/logs"):
        (layout.root / folder / "stray.txt").write_text(SECRET)
    write_report(facts_of(demo_results).config, layout)
    return layout


@pytest.fixture(scope="module")
def public(private):
    archive = private.root.with_name("public.zip")
    assert main(["export", str(private.root), str(archive)]) == 0
    with zipfile.ZipFile(archive) as files:
        files.extractall(archive.parent)
    return Layout(archive.with_suffix(""))


def leaks(root, clusters):
    """The files that hold an id, the marked count, a run of counts or any coordinate, as text or as numbers."""
    places = clusters[["x", "y"]].to_numpy().ravel()
    needles = [SECRET.encode(), SECRET.encode("utf-32-le"), str(COUNT).encode(), f"{COUNT:,}".encode()]
    needles += [clusters["count"].to_numpy()[:12].astype(kind).tobytes() for kind in ("i4", "i8", "f4", "f8")]
    typed = [repr(float(value))[:12].encode() for value in places if len(repr(float(value))) >= 10]
    assert len(typed) >= 30  # a shorter one, such as 11.99, occurs in a chart's outlines by chance
    needles += [value.tobytes() for value in places[:30]] + typed[:30]
    found = set()
    for path in (path for path in root.rglob("*") if path.is_file()):
        content = unpacked(path).encode() if path.suffix == ".html" else path.read_bytes()
        if any(needle in content for needle in needles):
            found.add(path.relative_to(root).as_posix())
    return found


def test_no_byte_of_the_copy_names_places_or_counts_a_cluster(private, public, demo_results):
    clusters = Prepared.load(private.prepared).survey.clusters
    marked = {"report.html", "manifest.json", "validation/checks.csv", "validation/metrics.csv", "zones/district.gpkg"}
    assert leaks(private.root, clusters) >= marked
    assert leaks(public.root, clusters) == set()
    survey_hash = next(
        one["sha256"] for one in read_json(private.root / "manifest.json")["inputs"] if one["key"] == "survey"
    )
    for path in (path for path in public.root.rglob("*") if path.is_file()):
        content = path.read_bytes()
        assert not any(str(text).encode() in content for text in (demo_results.parent, public.root.parent, survey_hash))
        if path.suffix == ".npy":
            assert len(clusters) not in np.load(path, mmap_mode="r").shape or path.stem.startswith("node"), path
        elif path.suffix == ".csv":
            assert not {"observed", "id"} <= {*pd.read_csv(path)}, path
    assert sorted(path.name for path in public.zones.iterdir()) == ["district.csv", "district.gpkg"]
    assert not any(path.exists() for path in (public.work, public.model / "posterior", public.model / "prior"))


def test_the_public_report_draws_no_cluster_and_keeps_the_verdict(private, public):
    before, after = (unpacked(layout.root / "report.html") for layout in (private, public))
    assert before.count("<use ") > 2 * 120 > 120 > after.count("<use ")  # markers, and the ticks of axes
    assert "Map: Clusters" in before and "Map: Clusters" not in after
    original, kept = (peoplegrid.open(layout.root).verdict.findings for layout in (private, public))
    assert [(one.question, one.grade) for one in kept] == [(one.question, one.grade) for one in original]
    of_survey = [one.answer for one in original if re.search("held back|surveyed people|own estimate", one.answer)]
    assert len(of_survey) >= 4 and not any(answer in after for answer in of_survey)


def test_the_store_keeps_no_node_within_5_km_of_the_next(private, public):
    before, after = (Store(layout.store).recipe.node_key >> 52 & 255 for layout in (private, public))
    assert (before < 2).any() and not (after < 2).any()


def test_the_report_the_tables_and_the_store_give_one_extrapolated_share(private, public):
    total = peoplegrid.open(public.root).total().iloc[0]  # the total that /api/info gives
    table, share = pd.read_csv(public.zones / "district.csv"), total.extrapolated_share
    # The districts leave out the seaward part of unsettled cells on the coast.
    assert share > 0 and table.extrapolated_share @ table["mean"] == pytest.approx(share * total["mean"], rel=5e-3)
    for page in (private.root / "report.html", public.root / "report.html", public.root / "stac.json"):
        assert f"{share:.1%} of the estimated people" in page.read_text()


def test_no_median_over_clusters_is_published_exactly(private, public):
    assert (private.validation / "spatial.csv").exists() and not (public.validation / "spatial.csv").exists()
    with xr.open_dataset(public.model / "draws.nc", group="posterior") as draws:
        concentration = float(np.log(np.expm1(draws.sigma**2) / draws.cell_cv**2).mean())
    assert concentration == pytest.approx(round(concentration, 1), abs=1e-4)


def test_the_metrics_are_those_of_all_clusters_rounded(private, public):
    before, after = (pd.read_csv(layout.validation / "metrics.csv") for layout in (private, public))
    assert [path.name for path in public.validation.iterdir()] == ["metrics.csv"] and after.by.tolist() == ["all"]
    assert after.relative_bias[0] == pytest.approx(before.relative_bias[0], abs=0.05)
    assert after.inaccuracy[0] == pytest.approx(before.inaccuracy[0], rel=0.2)
    assert after.coverage_95[0] == pytest.approx(before.coverage_95[0], abs=0.005)


def test_the_manual_accounts_for_every_file(public):
    page = (ROOT / "docs/reference/store.md").read_text()
    arrays = [name for names in ARRAYS.values() for name in names.split()] + ABOUT.split()
    files = [path for path in public.root.rglob("*") if path.is_file() and path.parent.name not in ("rasters", "zones")]
    names = arrays + [path.stem if path.suffix == ".npy" else path.name for path in files]
    assert [name for name in names if not re.search(rf"[`/]{re.escape(name)}`", page)] == []


def test_an_array_that_nobody_examined_stops_the_export(project, tmp_path):
    np.save(Layout(project.results).published.plan / "cells" / "residual.npy", np.zeros(3))
    with pytest.raises(ResultsError, match=r"cells/residual\.npy"):
        export(project.results, tmp_path / "public")


def test_a_fit_with_exact_statistics_of_the_survey_must_be_repeated(project, tmp_path):
    facts = read_json(path := project.results / "model/survey.json")
    write_json(path, {key: value for key, value in facts.items() if key != "date"})  # as those fits wrote it
    with pytest.raises(ResultsError, match="peoplegrid run CONFIG --forceall"):
        export(project.results, tmp_path / "public")
    assert not (tmp_path / "public").exists()


def test_the_copy_answers_as_its_rasters_and_tables_do_and_as_the_run_did(private, public, demo_results):
    wards, results = demo_results.parent / "inputs/wards.gpkg", peoplegrid.open(public.root)
    answer, original = (one.aggregate(wards, id="district") for one in (results, peoplegrid.open(private.root)))
    table = pd.read_csv(public.zones / "district.csv")
    np.testing.assert_allclose(answer[["mean", "q025", "q975"]], table[["mean", "q025", "q975"]], rtol=1e-6)
    np.testing.assert_allclose(answer["mean"], original["mean"], rtol=1e-5)
    np.testing.assert_allclose(answer.sd, original.sd, rtol=0.15)
    with rasterio.open(results.rasters["mean"]) as raster:
        cells, settled = results.store.cells, slice(results.store.n_settled)
        np.testing.assert_allclose(raster.read(1)[cells.row[settled], cells.col[settled]], results.store.mean[settled])
    assert results.total(group="under5")["mean"][0] == pytest.approx(float(results.grid["under5"].sum()), rel=1e-4)


def test_known_totals_that_are_clusters_are_refused(project, tmp_path):
    plan = read_plan(Layout(project.results).published.plan)
    clusters = gpd.read_file(project.folder / "inputs/clusters.gpkg").to_crs(plan.grid.crs).nlargest(1, "population")
    counted = clusters.assign(count=clusters.population, se=0, is_floor=False)
    change_plan(Layout(project.results).published, constrained, counted, clusters.geometry.to_numpy())
    with pytest.raises(ResultsError, match="are clusters of the survey"):
        export(project.results, tmp_path / "public")
    assert not list(tmp_path.glob("*public*"))


def test_clusters_that_are_given_only_as_known_totals_are_refused(project, tmp_path):
    plan = read_plan(Layout(project.results).published.plan)
    clusters = gpd.read_file(project.folder / "inputs/clusters.gpkg").to_crs(plan.grid.crs).nlargest(20, "population")
    counted = clusters.assign(count=clusters.population, se=0, is_floor=False)
    change_plan(Layout(project.results).published, constrained, counted, clusters.geometry.to_numpy())
    manifest = read_json(path := project.results / "manifest.json")
    manifest["config"] |= {"survey": None, "known_totals": {"path": "clusters.gpkg"}}
    write_json(path, manifest)
    with pytest.raises(ResultsError, match="Give them as `survey`"):
        export(project.results, tmp_path / "public")


def test_nothing_is_overwritten_and_only_a_finished_run_is_exported(project, tmp_path):
    export(project.results, copy := tmp_path / "public")
    before, after = (peoplegrid.open(path).total().loc[:, "mean":"q975"] for path in (project.results, copy))
    pd.testing.assert_frame_equal(before, after)
    for source, target, message in [
        (project.results, copy, "already exists"),
        (project.results, project.folder, "already exists"),
        (project.results, project.results / "public", "lies inside"),
        (copy, tmp_path / "again", "finished run"),
    ]:
        with pytest.raises(ResultsError, match=message):
            export(source, target)
