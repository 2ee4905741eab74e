import numpy as np

from peoplegrid.model import pooling
from peoplegrid.predict.predictor import Predictor
from tests.support import block_of, fitted, make_country, make_survey, totals


def test_pools_calibrate_as_their_clusters_do(monkeypatch):
    rng, country = np.random.default_rng(0), make_country(120, 120, settled=0.4)
    cells, block = country.cells, block_of(country.cells, 2)
    people = rng.poisson(cells.exposure * rng.lognormal(3 + 0.3 * cells.covariates[:, 0], 0.5))
    survey = make_survey(cells, block, np.sort(rng.choice(np.unique(block), 900, replace=False)), people)
    survey.clusters["weight"] = rng.uniform(1, 4, 900)
    survey.clusters["stratum"] = np.where(survey.clusters.weight > 2, "a", "b")
    result, whole = fitted(country, survey, model={"method": "approximate", "spatial": False})
    monkeypatch.setattr(pooling, "MOST_UNITS", 200)
    assert len(pooling.pooled(survey, result.posterior.draws.slip)[0].clusters) < 250
    in_pools = Predictor(result.posterior, result.spec.training.adjust, cells, 1)
    in_pools = in_pools.calibrated(survey, result.spec.training.model)
    expected, found = (totals(predictor, cells)[0] for predictor in (whole, in_pools))
    assert abs(found.mean() - expected.mean()) < 0.25 * expected.std()
    assert 0.8 < found.std() / expected.std() < 1.25
