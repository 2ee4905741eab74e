"""The validation stage's last step: from the folds' draws to the tables of validation/."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from peoplegrid.config import Config
from peoplegrid.core.files import atomic
from peoplegrid.core.layout import MAIN, STACK, Layout
from peoplegrid.draws.summaries import summarise
from peoplegrid.geo.crs import geocentric
from peoplegrid.io.columns import natural
from peoplegrid.io.spreadsheets import write_csv
from peoplegrid.model.adjustments import adjustments
from peoplegrid.model.observations import count_variance, log_count, simulate_counts
from peoplegrid.model.posterior import Posterior
from peoplegrid.model.weights import at_most, cluster_codes, survey_weights
from peoplegrid.predict.predictor import Predictor
from peoplegrid.predict.stacking import Mixture
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.validate.folds import fold_draws, held_out
from peoplegrid.validate.neighbours import neighbour_scores
from peoplegrid.validate.residuals import by_layer, by_region, local_scores, quantile_residuals
from peoplegrid.validate.scores import (
    cluster_scores,
    joint_errors,
    mean_and_error,
    metrics,
    spatial_correlation,
    stacking_weights,
)
from peoplegrid.validate.suspects import cluster_table

MOST_CHECKED = 10_000  # clusters in the surveys that are simulated
STATISTICS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda counts: counts.mean(axis=0),
    "median": lambda counts: np.median(counts, axis=0),
    "sd": lambda counts: counts.std(axis=0),
    "q05": lambda counts: np.quantile(counts, 0.05, axis=0),
    "q95": lambda counts: np.quantile(counts, 0.95, axis=0),
    "share_empty": lambda counts: (counts == 0).mean(axis=0),
}


def write_tables(config: Config, layout: Layout) -> None:
    prepared, rng = Prepared.load(layout.prepared), np.random.default_rng([config.seed, 6])
    clusters, masks = prepared.survey.clusters, held_out(config, prepared)
    observed, weight, mapped = clusters["count"].to_numpy(), survey_weights(clusters), config.mapped_variant
    tables, rows, people, scores = {"checks": _predictive_checks(config, layout, prepared, rng)}, [], {}, {}
    weights: dict[str, float] = {}  # of stacking
    n_draws = fold_draws(config, len(clusters))

    def held_out_expected(variant: str, scheme: str) -> np.ndarray:
        if variant == STACK and config.validation.stack:
            mixture = Mixture.of(weights, n_draws)
            return mixture.mix({name: held_out_expected(name, scheme) for name in mixture.chosen})
        expected = np.empty((len(clusters), n_draws))
        for name in (name for name in masks if name.startswith(scheme)):
            expected[masks[name]] = np.load(layout.folds / variant / f"{name}.npz")["expected"]
        return expected

    for scheme in dict.fromkeys(name.split("-")[0] for name in masks):
        for variant in dict.fromkeys([*config.variants, mapped]):
            expected = held_out_expected(variant, scheme)
            draws = simulate_counts(expected, count_variance(clusters), rng)
            scored = cluster_scores(observed, expected.mean(axis=1), draws)
            rows += [
                {"variant": variant, "scheme": scheme, "by": by, "group": group} | metrics(scored[part], weight[part])
                for by, group, part in _groups(prepared)
            ]
            if scheme == "fold":
                people[variant], scores[variant] = draws, scored
            if not weights and len(people) == len(config.variants):
                # On the scale of people, the few largest clusters would decide the weights.
                found = stacking_weights(log_count(observed), [*map(log_count, people.values())], weight)
                weights |= zip(people, found.round(4).tolist(), strict=True)
            if variant == mapped:
                name = "predictions" if scheme == "fold" else "predictions_by_region"
                named = pd.DataFrame({"id": clusters.id, "observed": observed})
                tables[name] = pd.concat([named, summarise(expected, draws)], axis=1)
            if variant == mapped and scheme == "region":
                regions = [mask for name, mask in masks.items() if name.startswith(scheme)]
                tables["chance_by_region"] = pd.DataFrame([joint_errors(draws, weight, regions, rng)])
    tables |= {"metrics": pd.DataFrame(rows), "comparison": _comparison(clusters, scores, weights)}
    is_placed, points = clusters.x.notna().to_numpy(), np.full((len(clusters), 3), np.nan)
    if prepared.grid is not None:
        x, y = clusters.loc[is_placed, ["x", "y"]].to_numpy(float).T
        points[is_placed] = geocentric(x, y, prepared.grid.crs)
    residual = quantile_residuals(observed, people[mapped], rng)
    tables["residuals_by_layer"] = by_layer(prepared, residual)
    if prepared.labels.levels:
        tables["residuals_by_region"] = by_region(prepared, residual)
    if prepared.grid is not None and is_placed.all():
        tables["spatial"] = spatial_correlation(points, residual, rng)
    folds = [mask for name, mask in masks.items() if name.startswith("fold")]
    if len(sums := neighbour_scores(points, folds, observed, people[mapped], rng)):
        tables["neighbours"] = sums
    with atomic(layout.validation) as folder:
        folder.mkdir()
        for name, table in tables.items():
            write_csv(table, folder / f"{name}.csv")
        slip = Posterior.load(layout.model / "posterior").draws.slip
        local = local_scores(points, residual, cluster_codes(clusters))
        each = cluster_table(prepared, people[mapped], slip).assign(residual=residual, local_residual=local)
        each.to_file(folder / "clusters.gpkg", layer="clusters")


def _groups(prepared: Prepared) -> list[tuple[str, str, np.ndarray]]:
    """All clusters, those of each settlement type, and those of each of the largest regions."""
    clusters, labels = prepared.survey.clusters, prepared.labels
    names = {"all": np.full(len(clusters), "all")}
    if len(labels.types) > 1:
        names["type"] = np.array(labels.types)[clusters.type]
    if labels.levels:
        names["region"] = np.array([path[0] for path in labels.regions])[clusters.region]
    return [(by, group, values == group) for by, values in names.items() for group in sorted(set(values), key=natural)]


def _comparison(clusters: pd.DataFrame, scores: dict[str, pd.DataFrame], stacking: dict[str, float]) -> pd.DataFrame:
    """Variants side by side. A difference is from the main model, with the standard error of paired clusters."""
    rows, weight, cluster = [], survey_weights(clusters), cluster_codes(clusters)
    for variant, scored in scores.items():
        row: dict[str, object] = {"variant": variant, **metrics(scored, weight)}
        row["inaccuracy_se"] = mean_and_error((scored["mean"] - scored.observed).abs().to_numpy(), weight, cluster)[1]
        row["crps_se"] = mean_and_error(scored.crps.to_numpy(), weight, cluster)[1]
        difference = (scored.crps - scores[MAIN].crps).to_numpy()
        row["crps_difference"], row["crps_difference_se"] = mean_and_error(difference, weight, cluster)
        rows.append(row | {"stacking_weight": stacking.get(variant)})
    return pd.DataFrame(rows)


def _predictive_checks(config: Config, layout: Layout, prepared: Prepared, rng: np.random.Generator) -> pd.DataFrame:
    """Statistics of the survey's counts, beside those of surveys that the prior and the posterior simulate."""
    checked = at_most(prepared.survey.clusters, MOST_CHECKED, config.seed)
    survey, rows = prepared.survey.subset(checked), []
    for stage in ["posterior"] if config.model.program else ["prior", "posterior"]:
        posterior = Posterior.load(layout.model / stage)
        posterior = replace(posterior, draws=replace(posterior.draws, slip=posterior.draws.slip[checked]))
        predictor = Predictor.of_survey(posterior, adjustments(config, prepared), survey, config.seed)
        if stage == "posterior":
            predictor = predictor.calibrated(survey, config.model)
        simulated = simulate_counts(predictor.clusters(survey), count_variance(survey.clusters), rng)
        for name, statistic in STATISTICS.items():
            seen, values = statistic(survey.clusters["count"].to_numpy()), statistic(simulated)
            above = ((values > seen).mean() + (values >= seen).mean()) / 2
            rows.append((stage, name, seen, *np.quantile(values, [0.025, 0.5, 0.975]), above))
    return pd.DataFrame(rows, columns=["stage", "statistic", "observed", "q025", "q50", "q975", "share_above"])
