"""Survey weights: in the likelihood, in the bootstrap that calibrates, and in the design-based estimate."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import stdtrit

MAX_WEIGHT = 5  # times the mean, in the likelihood; calibration uses the weights in full
RIDGES = (1, 0.1, 0.01, 0.001)  # penalties to choose from, times the number of columns
# A stratum is an area if it has this many clusters, and this share of them have their nearest neighbour in it.
FEWEST_IN_AREA, NEIGHBOURS_IN_AREA = 5, 0.8


def cluster_codes(clusters: pd.DataFrame) -> np.ndarray:
    """Codes from 0 in order of first appearance. The rows of a revisited cluster share one."""
    return pd.factorize(clusters["id"])[0] if "date" in clusters else np.arange(len(clusters))


def visits(clusters: pd.DataFrame) -> np.ndarray:
    """How many rows each row's cluster has."""
    code = cluster_codes(clusters)
    return np.asarray(np.bincount(code)[code])


def at_most(clusters: pd.DataFrame, n: int, seed: int) -> np.ndarray:
    """A mask of a random sample of about `n` clusters with all their visits; of every cluster if there are no more."""
    cluster = cluster_codes(clusters)
    return np.random.default_rng([seed, 7]).random(cluster.max() + 1)[cluster] < n / len(cluster)


def _first_visits(clusters: pd.DataFrame) -> pd.DataFrame:
    return clusters.iloc[np.unique(cluster_codes(clusters), return_index=True)[1]]


def survey_weights(clusters: pd.DataFrame) -> np.ndarray:
    """Weights with mean one, rounded so that the user's choice of unit cannot change a single draw.

    The visits to a cluster share its weight.
    """
    weight = clusters.weight.to_numpy(float) if "weight" in clusters else np.ones(len(clusters))
    weight = weight / visits(clusters)
    return (weight / weight.mean()).astype(np.float32).astype(float)


def unmapped_share(clusters: pd.DataFrame) -> float:
    """The weighted share of people who were counted in clusters with no exposure."""
    return float(np.average(clusters.exposure == 0, weights=survey_weights(clusters) * clusters["count"]))


def strata(clusters: pd.DataFrame) -> np.ndarray:
    """Codes of strata. Those of a single cluster are merged, since alone they show no variance."""
    if "stratum" not in clusters:
        return np.zeros(len(clusters), int)
    code = pd.factorize(clusters.stratum)[0]
    size = np.bincount(code)
    alone = size[code] == 1
    code[alone] = size.argmax() if alone.sum() == 1 else -1
    return pd.factorize(code)[0]


def exposure_columns(clusters: pd.DataFrame) -> np.ndarray:
    """Each cluster's log exposure as a line with bends at the quartiles, for samples that were drawn by size."""
    log_exposure = np.log(clusters.exposure.to_numpy(float))
    bends = np.quantile(log_exposure, [0, 0.25, 0.5, 0.75])
    columns = np.maximum(log_exposure[:, None], bends)
    return np.asarray(columns - columns.mean(axis=0))


def area_columns(clusters: pd.DataFrame) -> np.ndarray:
    """A level, and a slope on log exposure, for each stratum that is an area, such as a district sampled more densely.

    A stratum whose clusters lie among those of others was chosen by something that spatial fields cannot show.
    """
    stratum, first = strata(clusters), _first_visits(clusters).dropna(subset=["x", "y"])
    if stratum.max() == 0 or len(first) < 2:
        return np.empty((len(clusters), 0))
    own, points = stratum[clusters.index.get_indexer(first.index)], first[["x", "y"]].to_numpy()
    has_own_neighbour = own[KDTree(points).query(points, 2)[1][:, 1]] == own
    size = np.bincount(own)
    is_area = (size >= FEWEST_IN_AREA) & (np.bincount(own, has_own_neighbour) >= NEIGHBOURS_IN_AREA * size)
    levels = stratum[:, None] == np.flatnonzero(is_area)
    return np.hstack([levels, levels * exposure_columns(clusters)[:, :1]])


def _unexplained(values: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The residuals of a ridge regression whose penalty is chosen by leave-one-out cross-validation.

    The penalty keeps dozens of columns from explaining the weights of a small survey by chance.
    """
    basis, singular, _ = np.linalg.svd(x, full_matrices=False)
    residuals, errors = [], []
    for ridge in RIDGES:
        kept = singular**2 / (singular**2 + ridge * x.shape[1])
        residuals.append(values - basis @ (kept * (basis.T @ values)))
        errors.append(np.mean((residuals[-1] / (1 - basis**2 @ kept)) ** 2))
    return np.asarray(residuals[np.argmin(errors)])


def likelihood_weights(clusters: pd.DataFrame, explained: np.ndarray) -> np.ndarray:
    """Powers for each cluster's likelihood, which sum to the effective number of clusters.

    Selection that the model's own columns explain biases nothing, and weighting for it only costs precision. So that
    part is divided out (Pfeffermann and Sverchkov's q-weights). The visits to a cluster share its local effect, so
    together they count once.
    """
    weight = survey_weights(clusters.drop(columns="date", errors="ignore"))
    if np.ptp(weight) == 0:
        return np.asarray(weight / visits(clusters))
    x = np.column_stack([np.ones(len(weight)), explained])
    log_weight = np.log(weight) - np.log(weight).mean()
    weight = np.exp(_unexplained(log_weight, x))
    weight = np.minimum(weight, MAX_WEIGHT * weight.mean())
    return np.asarray(weight * weight.sum() / (weight**2).sum() / visits(clusters))


def bootstrap_weights(clusters: pd.DataFrame, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Survey weights times Bayesian bootstrap weights within strata, (clusters, draws). Revisits share theirs."""
    stratum = strata(_first_visits(clusters))
    weights = np.empty((len(stratum), draws))
    for code, size in enumerate(np.bincount(stratum)):
        # This concentration gives a stratum's mean the usual unbiased variance, which matters in small strata.
        weights[stratum == code] = size * rng.dirichlet(np.full(size, max(size - 2, 0.1) / size), draws).T
    return weights[cluster_codes(clusters)] * survey_weights(clusters)[:, None]


def expansion_estimate(clusters: pd.DataFrame, people: np.ndarray, n_areas: int) -> dict[str, float]:
    """The people in a frame of so many areas, which needs no map.

    It is the sum of weight × people if the weights add up to about the frame's size, and so are one over each chance.
    Weights in any other unit, or none, give the weighted mean of the people, times the number of areas.
    """
    ones, n_clusters = np.ones(len(clusters)), cluster_codes(clusters).max() + 1
    if "weight" in clusters:
        chance = 1 / clusters.weight.to_numpy(float)
        areas = ratio_estimate(clusters, ones, chance, n_clusters)
        if abs(areas["estimate"] - n_areas) < 3 * areas["se"]:
            return ratio_estimate(clusters, people, chance, n_clusters)
    return ratio_estimate(clusters, people, ones, n_areas)


def ratio_estimate(
    clusters: pd.DataFrame, people: np.ndarray, exposure: np.ndarray, total_exposure: float
) -> dict[str, float]:
    """Weighted people per unit of exposure, times all exposure, with a stratified jackknife's 95% interval."""
    stratum, code = strata(_first_visits(clusters)), cluster_codes(clusters)
    size = np.bincount(stratum)[stratum]
    weighted = np.array([np.bincount(code, survey_weights(clusters) * part) for part in (people, exposure)])
    total = weighted.sum(axis=1, keepdims=True)
    own_stratum = np.array([np.bincount(stratum, values)[stratum] for values in weighted])
    without = total - own_stratum + (own_stratum - weighted) * size / (size - 1)
    estimate = total_exposure * total[0, 0] / total[1, 0]
    se = np.sqrt(((size - 1) / size * (total_exposure * without[0] / without[1] - estimate) ** 2).sum())
    margin = se * stdtrit(len(stratum) - stratum.max() - 1, 0.975)
    return {"estimate": estimate, "se": se, "q025": max(estimate - margin, 0), "q975": estimate + margin}
