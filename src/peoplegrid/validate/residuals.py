"""Residuals out of sample, and their means along each layer, in each region and around each cluster."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import chdtrc, ndtri

from peoplegrid.model.weights import cluster_codes, survey_weights
from peoplegrid.prepare.prepared import Prepared

FEWEST_IN_BIN, MOST_BINS = 15, 10
# A local mean is of this share of the clusters, within these numbers.
NEAR_SHARE, FEWEST_NEAR, MOST_NEAR = 0.02, 10, 100


def quantile_residuals(observed: np.ndarray, people: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The normal score of each count's rank among its (clusters, draws) `people`, with ties broken at random."""
    below, equal = ((compare(people, observed[:, None])).sum(axis=1) for compare in (np.less, np.equal))
    return np.asarray(ndtri((below + rng.random(len(below)) * (equal + 1)) / (people.shape[1] + 1)))


def _means(clusters: pd.DataFrame, residual: np.ndarray, group: np.ndarray) -> pd.DataFrame:
    """By `group`, which is NaN for a cluster in none. Errors use the survey's sd, as a small group's own is noisy."""
    weight = survey_weights(clusters)
    rows = pd.DataFrame(
        {"group": group, "cluster": cluster_codes(clusters), "weight": weight, "sum": weight * residual}
    )
    visits = rows.groupby(["group", "cluster"]).sum()  # which err together
    sums = visits.assign(square=visits.weight**2, clusters=1).groupby("group").sum()
    mean, error = sums["sum"] / sums.weight, residual.std() * np.sqrt(sums.square) / sums.weight
    return pd.DataFrame({"clusters": sums.clusters, "mean": mean, "se": error})


def by_region(prepared: Prepared, residual: np.ndarray) -> pd.DataFrame:
    """A row for each surveyed region of each level."""
    labels, clusters, tables = prepared.labels, prepared.survey.clusters, {}
    for depth, level in enumerate(labels.levels, 1):
        names = np.array(["/".join(path[:depth]) for path in labels.regions])
        tables[level] = _means(clusters, residual, names[clusters.region])
    return pd.concat(tables, names=["grouping", "name"]).reset_index()


def by_layer(prepared: Prepared, residual: np.ndarray) -> pd.DataFrame:
    """A row for each bin of each layer, whether or not the model uses it. The clearest patterns come first."""
    labels, clusters, pieces = prepared.labels, prepared.survey.clusters, prepared.survey.pieces
    exposure, mass = clusters.exposure.where(clusters.exposure > 0), pieces.exposure * pieces.share
    layers, tables = {"cluster_exposure": exposure}, {}
    for name, values in zip([*labels.covariates, *labels.context], pieces.covariates.T, strict=False):
        mean = np.bincount(pieces.cluster, mass * values, len(clusters)) / exposure
        layers[name] = mean.astype(np.float32)  # so that rounding error does not split a tie
    n_bins = np.clip(len(clusters) // FEWEST_IN_BIN, 2, MOST_BINS)
    for name, values in layers.items():
        bins = np.ceil(n_bins * values.rank(pct=True))
        table = pd.concat([values.groupby(bins).median().rename("value"), _means(clusters, residual, bins)], axis=1)
        tables[name] = table.assign(p_value=_p_value(table["mean"].to_numpy(), table["se"].to_numpy()))
    stacked = pd.concat(tables, names=["layer", None]).reset_index("layer")
    return stacked.sort_values("p_value", kind="stable")


def _p_value(mean: np.ndarray, se: np.ndarray) -> float:
    """Of a trend or a bend: the chi-squared test of a parabola through the bins' means, against a constant."""
    degree, position = min(2, len(mean) - 1), np.arange(len(mean))
    if degree < 1:
        return 1.0
    flat, bent = (np.polyval(np.polyfit(position, mean, order, w=1 / se), position) for order in (0, degree))
    return float(chdtrc(degree, (((bent - flat) / se) ** 2).sum()))


def local_scores(points: np.ndarray, residual: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """The mean residual of the clusters nearest each, itself included, in standard errors; NaN if it has no place.

    Rows with one code in `cluster` are visits, and count once.
    """
    own = pd.DataFrame(np.column_stack([points, residual])).groupby(cluster).mean().dropna()
    places, values = own.to_numpy()[:, :-1], own.to_numpy()[:, -1]
    n_near = int(np.clip(NEAR_SHARE * len(own), FEWEST_NEAR, MOST_NEAR))
    if len(own) < 2 * n_near:
        return np.full(len(residual), np.nan)
    score = values[KDTree(places).query(places, n_near)[1]].mean(axis=1) * np.sqrt(n_near) / values.std()
    return pd.Series(score, own.index).reindex(cluster).to_numpy()
