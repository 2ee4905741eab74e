"""Scores of draws of people, (clusters, draws), against the counts that were observed."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.spatial import KDTree

from peoplegrid.draws.summaries import quantile

LEVELS = (50, 80, 95)
NEIGHBOURS = (1, 2, 4, 8, 16)


def mean_distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For each row, the mean absolute difference between a draw of `a` and a draw of `b`, of equal numbers of draws."""

    def within(draws: np.ndarray) -> np.ndarray:
        n = draws.shape[1]
        return np.asarray(np.sort(draws, axis=1) @ (2.0 * np.arange(n) - n + 1) * 2 / n**2)

    return within(a) if a is b else 2 * within(np.hstack([a, b])) - (within(a) + within(b)) / 2


def cluster_scores(observed: np.ndarray, mean: np.ndarray, people: np.ndarray) -> pd.DataFrame:
    scores = {
        "observed": observed,
        "mean": mean,
        "crps": np.abs(people - observed[:, None]).mean(axis=1) - mean_distance(people, people) / 2,
    }
    ordered = np.sort(people, axis=1)
    for level in LEVELS:
        lower, upper = quantile(ordered, 0.5 - level / 200), quantile(ordered, 0.5 + level / 200)
        scores[f"coverage_{level}"] = (lower <= observed) & (observed <= upper)
    return pd.DataFrame(scores)


def metrics(scores: pd.DataFrame, weight: np.ndarray) -> dict[str, float]:
    """Bias, imprecision and inaccuracy are the mean, sd and mean absolute value of predicted less observed people."""
    error = (scores["mean"] - scores.observed).to_numpy()
    bias, people = np.average(error, weights=weight), np.average(scores.observed, weights=weight)
    (spread, joint), (_, other) = np.cov(scores["mean"], scores.observed, aweights=weight, ddof=0)
    return {
        "clusters": len(scores),
        "bias": bias,
        "relative_bias": bias / people if people else np.nan,
        "imprecision": np.sqrt(np.average((error - bias) ** 2, weights=weight)),
        "inaccuracy": np.average(np.abs(error), weights=weight),
        "r2": joint**2 / (spread * other) if len(scores) > 2 and spread * other else np.nan,
    } | {name: np.average(scores[name], weights=weight) for name in scores if name.startswith(("crps", "coverage"))}


def mean_and_error(values: np.ndarray, weight: np.ndarray, cluster: np.ndarray) -> tuple[float, float]:
    """A weighted mean and its standard error. Rows with one code in `cluster` are visits, which err together."""
    mean = np.average(values, weights=weight)
    return float(mean), float(np.linalg.norm(np.bincount(cluster, weight * (values - mean))) / weight.sum())


def joint_errors(
    people: np.ndarray, weight: np.ndarray, regions: list[np.ndarray], rng: np.random.Generator
) -> dict[str, float]:
    """The standard errors of relative bias and of 95% coverage, where the clusters of each of `regions` err together.

    If the model is right, a region's counts are like one more of its joint draws, so the draws show what chance does.
    They are skewed, so each standard error is half the distance that their 2.5% tails reach.
    """
    surveys = np.empty_like(people)
    for region in regions:  # all folds use the same random numbers, which would make regions err together too
        surveys[region] = rng.permutation(people[region], axis=1)
    ordered, totals = np.sort(surveys, axis=1), weight @ surveys
    is_inside = (quantile(ordered, 0.025)[:, None] <= surveys) & (surveys <= quantile(ordered, 0.975)[:, None])
    coverage = np.average(is_inside, axis=0, weights=weight)
    return {
        "bias_se": float(np.ptp(np.quantile(totals, [0.025, 0.975])) / np.median(totals) / 4),
        "coverage_se": float(coverage.mean() - np.quantile(coverage, 0.025)) / 2,
    }


def stacking_weights(observed: np.ndarray, people: list[np.ndarray], weight: np.ndarray) -> np.ndarray:
    """The mixture of models with the lowest CRPS, which is quadratic in the weights."""
    miss = np.array([np.average(np.abs(draws - observed[:, None]).mean(axis=1), weights=weight) for draws in people])
    apart = np.array([[np.average(mean_distance(a, b), weights=weight) for a in people] for b in people])
    best = minimize(
        lambda w: (miss @ w - w @ apart @ w / 2) / miss.min(),
        np.full(len(people), 1 / len(people)),
        bounds=[(0, 1)] * len(people),
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        method="SLSQP",
        tol=1e-12,
    )
    return np.asarray(best.x)


def spatial_correlation(points: np.ndarray, residual: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Moran's I of the residuals over each cluster's nearest neighbours, and its 95% range when they are shuffled."""
    counts = [k for k in NEIGHBOURS if k < len(points) - 1]
    distance, found = KDTree(points).query(points, max(counts) + 1)
    # Where clusters share a place, a cluster may not be its own first neighbour.
    others = np.argsort(found == np.arange(len(points))[:, None], axis=1, kind="stable")[:, :-1]
    distance, found = np.take_along_axis(distance, others, 1), np.take_along_axis(found, others, 1)
    z = (residual - residual.mean()) / residual.std()
    orders = [z, *(rng.permutation(z) for _ in range(199))]
    moran = np.array([np.cumsum(values @ values[found]) / len(z) for values in orders]) / np.arange(1, max(counts) + 1)
    rows = [
        (k, np.median(distance[:, k - 1]) / 1000, moran[0, k - 1], *np.quantile(moran[1:, k - 1], [0.025, 0.975]))
        for k in counts
    ]
    return pd.DataFrame(rows, columns=["neighbours", "distance_km", "moran", "shuffled_q025", "shuffled_q975"])
