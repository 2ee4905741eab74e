"""Coverage of totals that are corrected for undercount or projected, on truths that the model does not assume.

    python -m benchmarks.adjustments [--surveys 24]

Each survey has a new country of 4 provinces and 16 districts, with a threshold in the covariate's effect, a smooth
field and gamma noise. True coverages and growth rates are uniform, with the stated means and sds. Coverage also
varies between clusters; growth varies smoothly over space, and is faster in towns.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.common import CORES, command_line
from peoplegrid.forecast.drift import Drift, Scales, mean_one
from peoplegrid.model.calibration import Scaling
from peoplegrid.prepare.prepared import Labels
from tests.support import block_of, fitted, make_country, make_survey, smooth_noise, totals

CLUSTERS, YEARS = 200, 7


def uniform(rng, mean, sd):
    return mean + sd * np.sqrt(3) * rng.uniform(-1, 1)


def one_survey(case, seed):
    rng, country = np.random.default_rng([seed, 9]), make_country(120, 130, seed=seed, settled=0.4)
    cells, block = country.cells, block_of(country.cells, 2)
    district = (cells.row // 60 * 2 + cells.col // 60) * 4 + cells.row // 30 % 2 * 2 + cells.col // 30 % 2
    labels = Labels(
        ["rural", "urban"], ["province", "district"], [[f"p{j // 4}", f"d{j}"] for j in range(16)], ["light"]
    )
    cells = replace(cells, region=district.astype("i4"))
    field, drift = (smooth_noise(rng, country.grid.shape, sigma)[cells.row, cells.col] for sigma in (6, 15))
    log_density = 3 + 0.3 * cells.type + 0.4 * (cells.covariates[:, 0] > 0.5) + 0.15 * field
    rate = cells.exposure * np.exp(log_density) * rng.gamma(6, 1 / 6, len(field))
    chosen, second = np.sort(rng.choice(block.max() + 1, CLUSTERS, replace=False)), block % 2
    if case == "undercount":
        coverage = np.where(second, rng.uniform(0.6, 0.9), uniform(rng, 0.9, 0.03))
        people = rng.poisson(rate)
        counted = rng.binomial(people, np.minimum(1, coverage * rng.uniform(0.95, 1.05, block.max() + 1)[block]))
        columns = {"source": np.where(chosen % 2, "b", "a")}
        keys = {"survey": {"path": "-", "source": "source"}, "sources": {"a": {"mean": 0.9, "sd": 0.03}}}
    else:
        growth = 1 + uniform(rng, 0.025, 0.005) + 0.01 * drift + 0.005 * (cells.type - 0.7)
        people, counted = rng.poisson(rate * growth**YEARS), rng.poisson(rate * growth ** (4.0 * second - 2))
        columns = {"date": 2018.0 + 4 * (chosen % 2)}
        projection = {"target": 2020 + YEARS, "growth": {"mean": 0.025, "sd": 0.005}}
        keys = {"survey": {"path": "-", "date": "date"}, "projection": projection}
        keys["model"] = {"method": "approximate"}
    survey = make_survey(cells, block, chosen, counted, **columns)
    result, predictor = fitted(replace(country, labels=labels, cells=cells), survey, draws=1000, threads=1, **keys)
    horizon = (case == "projection") * (2020 + YEARS - predictor.adjust.reference)
    grown = Scaling("growth", result.posterior.draws.growth.sum(axis=0) * horizon)
    predictor = predictor.scaled_by(predictor.calibration.times(grown))
    mean = totals(predictor, cells, np.arange(len(field))).mean(axis=1)
    local = Drift(Scales.of(0.01, mean.sum()), cells.row, cells.col, mean, predictor.recipe.bank)
    row, reach = {"case": case}, np.array(local.scales.reach(horizon))
    for level, zone in {"district": district, "province": district // 4, "country": 0 * district}.items():
        members = [np.flatnonzero(zone == number) for number in range(zone.max() + 1)]
        drift = np.array([reach @ local.draw(cell, np.ones(len(cell)), mean.sum(), rng) for cell in members])
        drift *= np.sqrt(np.maximum(1 - np.bincount(zone, mean) / mean.sum(), 0))[:, None]
        truth = np.bincount(zone, people)
        draws = rng.poisson(totals(predictor, cells, zone) * mean_one(drift))
        lower, upper = np.quantile(draws, [0.025, 0.975], axis=1)
        row[f"{level} coverage"] = np.mean((lower <= truth) & (truth <= upper))
    return row | {"bias": draws.mean() / truth[0] - 1}


def main():
    parser = command_line(__doc__)
    parser.add_argument("--surveys", type=int, default=24)
    jobs = [(case, seed) for case in ("undercount", "projection") for seed in range(parser.parse_args().surveys)]
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        print(pd.DataFrame(pool.map(one_survey, *zip(*jobs, strict=True))).groupby("case").mean().round(3).to_string())


if __name__ == "__main__":
    main()
