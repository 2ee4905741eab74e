"""What revisits say of growth and coverage.

The visits to a cluster share its local effect. Given their sum, their counts depend on growth and coverage alone, and
the effect drops out. So the ratios between visits revise the priors of those two, and the main likelihood weighs all
the visits to a cluster as one.
"""

import numpy as np
import pandas as pd

from peoplegrid.model.observations import count_variance, log_count
from peoplegrid.model.weights import cluster_codes, survey_weights, visits

# The relative sd of a cluster's own change from visit to visit, and the number of clusters that this guess is worth.
CHANGE_SD, PRIOR_CLUSTERS = 0.15, 3
GROSS = 5  # visits that differ by this factor more than usual are taken for a slip
STEPS = 4


def revised_prior(
    clusters: pd.DataFrame, x: np.ndarray, mean: np.ndarray, sd: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The means and sds of normal coefficients after the revisits, where a count's log is offset by `x` times them.

    The estimate is that of a conditional Poisson regression, so it follows the ratio of totals. Its error is a sandwich
    that allows for each cluster's own change.
    """
    used = (visits(clusters) > 1) & ~_has_slip(clusters, x @ mean)
    count, cluster = clusters["count"].to_numpy(float), cluster_codes(clusters)
    used &= np.bincount(cluster, count)[cluster] > 0
    if not used.any():
        return mean, sd
    weight, counting = survey_weights(clusters)[used], count_variance(clusters)[used]
    count, x, cluster = count[used], x[used], pd.factorize(cluster[used])[0]
    total, freedom, estimate = np.bincount(cluster, count)[cluster], len(cluster) - cluster.max() - 1, mean
    for _ in range(STEPS):
        odds = np.exp(x @ estimate)
        share = odds / np.bincount(cluster, odds)[cluster]
        centred = x - np.column_stack([np.bincount(cluster, share * column) for column in x.T])[cluster]
        expected = total * share
        residual, noise = count / expected - 1, 1 / expected + counting
        excess = max((residual**2).sum() - (noise * (1 - share)).sum(), 0)
        change = (excess + PRIOR_CLUSTERS * CHANGE_SD**2) / (freedom + PRIOR_CLUSTERS)
        scores = (weight * expected)[:, None] * centred * sd  # in units of each prior's sd
        information = scores.T @ (centred * sd)
        gain = information @ np.linalg.pinv(scores.T * (change + noise) @ scores, rcond=1e-10, hermitian=True)
        covariance = np.linalg.inv(np.eye(len(sd)) + gain @ information)
        estimate = mean + sd * (covariance @ gain @ (scores.T @ residual + information @ ((estimate - mean) / sd)))
    return estimate, sd * np.sqrt(covariance.diagonal())


def _has_slip(clusters: pd.DataFrame, log_offset: np.ndarray) -> np.ndarray:
    """For each visit, whether those to its cluster are too far apart to be believed."""
    logs = pd.Series(log_count(clusters["count"].to_numpy(float)) - log_offset).groupby(cluster_codes(clusters))
    gap, is_revisited = (logs.transform("max") - logs.transform("min")).to_numpy(), visits(clusters) > 1
    return np.asarray(gap > np.log(GROSS) + (np.median(gap[is_revisited]) if is_revisited.any() else 0))
