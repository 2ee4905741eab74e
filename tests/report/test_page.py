import re
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import peoplegrid
from peoplegrid.config import Config
from peoplegrid.config.model import Projection
from peoplegrid.core.files import read_json, write_json
from peoplegrid.core.layout import Layout
from peoplegrid.forecast.setup import Setup
from peoplegrid.model.adjustments import adjustments
from peoplegrid.predict.assemble import assemble
from peoplegrid.predict.dating import with_forecast
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.public_copy.export import export
from peoplegrid.query.formats import write_table
from peoplegrid.report.page import MOST_ROWS, rounded, write_report
from tests.report.helpers import facts_of, note_of, unpacked
from tests.support import change_plan

HOSTILE = "<img src=x>$\\x$ 北京 & '"


def test_the_report_gives_the_total_that_a_query_gives_and_every_section(demo_results):
    page, total = unpacked(demo_results / "report.html"), peoplegrid.open(demo_results).total().iloc[0]
    assert "".join(f"<td>{total[name]:,.0f}</td>" for name in ("mean", "q025", "q975")) in page
    assert f"{read_json(demo_results / 'model/survey.json')['design_based']['estimate']:,.0f}" in page
    sections = ["maps", "trust", "zones", "ages", "forecast", "validation", "model", "inputs", "provenance"]
    assert re.findall(r'<h2 id="(\w+)"', page) == re.findall(r'<a href="#(\w+)"', page) == sections
    assert not re.search(r"\b(nan|None(?! of| was)|inf)\b", page)


def test_the_maps_name_the_zones(demo_results):
    page = unpacked(demo_results / "report.html")
    maps = page[page.index('<h2 id="maps"') : page.index('<h2 id="trust"')]
    assert pd.read_csv(demo_results / "zones/district.csv").nlargest(1, "mean")["id"].item() in maps
    assert "LineCollection" in maps


def test_the_report_in_french(demo_results, tmp_path):
    layout, config = Layout(shutil.copytree(demo_results, tmp_path / "results")), facts_of(demo_results).config
    write_report(config.model_copy(update={"language": "fr"}), layout)
    page, total = unpacked(layout.root / "report.html"), peoplegrid.open(demo_results).total()["mean"][0]
    assert f"<td>{total:,.0f}</td>".replace(",", "\u202f") in page and "Habitants comptés" in page
    assert "faite par un modèle de langage" in page
    before_notes = page[page.index("<body>") : page.index('<h2 id="inputs"')]  # notes on the inputs stay in English
    assert not re.findall(r".{20}\b(?:the|of|and|is|were|people)\b.{20}", re.sub("<[^>]+>", " ", before_notes))
    assert peoplegrid.open(layout.root).verdict == peoplegrid.open(demo_results).verdict


def test_the_verdict_and_the_metrics_agree_on_the_errors(demo_results):
    metrics, errors = pd.read_csv(demo_results / "validation/metrics.csv"), facts_of(demo_results).sites.errors["fold"]
    assert errors.bias == pytest.approx(metrics.relative_bias[0], abs=1e-6)
    assert errors.coverage == pytest.approx(metrics.coverage_95[0], abs=0.01)


def test_a_run_without_validation_says_so_everywhere(quick_project):
    for name in ("report.html", "README.md", "stac.json"):
        assert "Not validated" in (quick_project.results / name).read_text()
    assert peoplegrid.open(quick_project.results).verdict.grade == "untested"
    assert "The textbook model takes" in (quick_project.results / "report.html").read_text()


def test_a_store_that_is_copied_alone_keeps_the_verdict(quick_project, tmp_path):
    shutil.copytree(quick_project.results / "store", tmp_path / "store")
    in_report = read_json(quick_project.results / "stac.json")["properties"]["peoplegrid:checks"]
    assert [vars(finding) for finding in peoplegrid.open(tmp_path).verdict.findings] == in_report


@pytest.mark.parametrize(("language", "differs"), [("en", "differs from “main” in"), ("fr", "diffère de")])
def test_the_report_says_how_each_variant_differs(demo_results, tmp_path, language, differs):
    layout = Layout(shutil.copytree(demo_results, tmp_path / "results"))
    keys = facts_of(demo_results).config.model_dump()
    keys["model"]["spatial"], keys["language"] = False, language
    keys["validation"]["variants"] = {"tight": {"priors": {"slope": 0.1}}}
    main = pd.read_csv(path := layout.validation / "comparison.csv")
    pd.concat([main, main.assign(variant="tight")]).to_csv(path, index=False)
    write_report(Config.model_validate(keys), layout)
    page = (layout.root / "report.html").read_text()
    assert re.search(rf"tight\W+{differs}[^<]*<code>priors.slope: null → 0.1</code></li>", page)


def test_names_stay_text_in_a_browser_that_is_asked_for_nothing(demo_results, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    layout, config = Layout(shutil.copytree(demo_results, tmp_path / "results")), facts_of(demo_results).config
    zones = gpd.read_file(layout.zones / "district.gpkg", layer="district")
    many = zones.sample(500, replace=True, random_state=0).assign(id=HOSTILE, note=HOSTILE)
    write_table(many, layout.zones / "district.gpkg")
    effects, prepared = pd.read_csv(layout.model / "effects.csv"), read_json(layout.prepared / "prepared.json")
    effects.assign(covariate=f"\x01{HOSTILE}").to_csv(layout.model / "effects.csv", index=False)
    write_json(layout.prepared / "prepared.json", prepared | {"notes": [f"`{HOSTILE}` {HOSTILE}"]})
    write_report(config, layout)
    with sync_playwright() as playwright:
        page, asked = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        page.set_viewport_size({"width": 380, "height": 700})
        page.goto(address := (layout.root / "report.html").as_uri())
        assert [url for url in asked if not url.startswith("data:")] == [address]
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 16
        assert page.inner_text("body").count(HOSTILE) == 2 * MOST_ROWS + 2
        assert page.evaluate("document.documentElement.scrollWidth") == 380


@pytest.mark.parametrize(("width", "text"), [(156_801, "1,370,000"), (9000, "1,371,200"), (0, "1,371,159")])
def test_the_headline_has_only_the_digits_that_the_interval_supports(width, text):
    assert rounded(1_371_159.2, pd.Series({"q025": 0, "q975": width})) == text


@pytest.mark.slow
def test_a_run_on_columns_has_no_total(project, tmp_path):
    table = gpd.read_file(project.folder / "inputs/clusters.gpkg").drop(columns="geometry")
    table.assign(area=table.population // 5 + table.index % 7 + 1).to_csv(project.folder / "table.csv")
    project.set(survey={"path": "table.csv"}, exposure={"column": "area"}, covariates=None, zones=None, age_sex={})
    project.set(validation={"folds": 2})
    project.run()
    export(project.results, tmp_path / "public")
    for folder in (project.results, tmp_path / "public"):
        page = (folder / "report.html").read_text()
        assert "no map and no total" in page and 'alt="Age pyramid"' in page
        assert ("Mean error" if folder == project.results else "but not the errors of prediction") in page
        note = note_of(folder)
        assert "no map and no total" in note and "A value that the survey recorded" in note and "cell" not in note


@pytest.mark.slow
def test_a_total_that_was_given_is_not_called_an_estimate(project, tmp_path):
    truth = pd.read_csv(project.folder / "inputs/truth/ward.csv")
    wards = gpd.read_file(project.folder / "inputs/wards.gpkg").merge(truth, left_on="ward", right_on="id")
    wards.to_file(project.folder / "counted.gpkg")
    project.set(survey=None, known_totals={"path": "counted.gpkg"}, model=None)
    project.run()
    export(project.results, tmp_path / "public")
    for folder in (project.results, tmp_path / "public"):
        page = (folder / "report.html").read_text()
        assert f"<strong>{truth.population.sum():,}</strong>" in page and "sum of the counts that were given" in page
        assert "survey alone" not in page and (folder / "zones/ward.csv").exists()
        assert f"{truth.population.sum():,} people is the sum of the known totals" in note_of(folder)


@pytest.mark.slow
def test_another_language_remakes_the_report_and_fits_nothing(project):
    project.set(language="fr")
    said = project.run()
    assert "Totalling the zones" in said and "Fitting" not in said and "Predicting" not in said
    assert "Non validé" in (project.results / "report.html").read_text()


def test_the_survey_alone_is_given_for_its_own_date(demo_results, tmp_path):
    """The official total has doubled the people, which must not make the survey appear to agree."""
    layout, facts = Layout(shutil.copytree(demo_results, tmp_path / "results")), facts_of(demo_results)
    people, alone = facts.total["mean"], facts.survey["design_based"]["estimate"]
    (tmp_path / "totals.csv").write_text(f"year,population\n2024,{2 * people:.0f}\n")
    projection = Projection(surveyed=2012, target=2024, totals={"path": str(tmp_path / "totals.csv")})
    config = facts.config.model_copy(update={"projection": projection})
    prepared = Prepared.load(layout.prepared)
    change_plan(layout, with_forecast, Setup.read(projection, adjustments(config, prepared)), np.zeros((1, 400)))
    assemble(config, layout, 1)
    write_report(config, layout)
    page = (layout.root / "report.html").read_text()
    model, survey = (
        re.search(rf"<th>{row}</th>\s*<td>([\d,]+)", page)[1] for row in ("The model.*?", "The survey alone.*?")
    )
    assert survey == f"{alone:,.0f}" and int(model.replace(",", "")) == pytest.approx(people, rel=1e-3)
    assert re.search("Total on [^<]*2012", page) and "Has the forecast been tested?" in page
    then = peoplegrid.open(layout.root).total(year=2021).iloc[0]
    assert re.search(rf"<th>2021-01-01</th>\s*<td>{then['mean']:,.0f}</td><td>{then.q025:,.0f}", page)
