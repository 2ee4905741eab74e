import json

import numpy as np
import pandas as pd
import pytest

import peoplegrid
from peoplegrid.demo.recipe import Island, generate
from peoplegrid.public_copy.export import export
from tests.conftest import Project
from tests.forecast.support import GROWTH, with_rates


@pytest.mark.slow
def test_a_forecast_states_its_date_moves_without_a_refit_and_is_exported(tmp_path):
    project = Project(generate(tmp_path / "demo", Island(size=250, clusters=120, covariates=2)).parent)
    projection = {"surveyed": "2024-03-01", "target": "2032-07-01", "growth": GROWTH} | with_rates(tmp_path)
    project.set(model={"method": "approximate"}, validation={"folds": 0}, predict={"draws": 200})
    project.set(projection=projection, age_sex={"groups": ["under5", "6_59m"]})
    assert " people on 2032-07-01, with" in project.run()
    for name in ("README.md", "report.html", "stac.json", *(path for path in project.results.glob("zones/*.csv"))):
        assert "2032-07-01" in (project.results / name).read_text()
    assert 'alt="Fan chart' in (page := (project.results / "report.html").read_text()) and "then and now" in page
    grades = {finding.question: finding.grade for finding in peoplegrid.open(project.results).verdict.findings}
    assert grades["Does the survey alone give a similar total?"] == "pass"

    question = {"group": ["all", "9m_14", "births"], "year": [2026, 2040]}
    before, fitted = peoplegrid.open(project.results).total(**question), project.results / "work/logs/fit.log"
    fitted_at = fitted.stat().st_mtime_ns
    project.set(projection=projection | {"target": 2026})
    project.run()
    assert fitted.stat().st_mtime_ns == fitted_at
    assert set(pd.read_csv(next(project.results.glob("zones/*.csv")))["date"]) == {"2026-01-01"}
    np.testing.assert_allclose(peoplegrid.open(project.results).total(**question)["mean"], before["mean"], rtol=1e-4)

    export(project.results, tmp_path / "public")
    np.testing.assert_allclose(
        peoplegrid.open(tmp_path / "public").total(**question)["mean"], before["mean"], rtol=1e-3
    )
    assert "mortality" not in json.loads((tmp_path / "public" / "manifest.json").read_text())["config"]["projection"]
