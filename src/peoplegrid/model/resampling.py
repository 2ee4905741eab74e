"""What a survey says of a fit's totals, with the error of having drawn these clusters and not others."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from peoplegrid.core.seeds import secret_generator
from peoplegrid.model.observations import SLIP_FACTOR, count_variance, log_count, simulate_counts
from peoplegrid.model.weights import bootstrap_weights, survey_weights, visits

# The prior of the sd between the largest regions of what the fit misses: its median, and the sd of its log. The fit has
# its own effects of regions, so what is left is a few percent.
REGION_SD, REGION_SD_SPREAD = 0.04, 0.7
SIZE_CLASS = 30  # clusters of like size that share an estimate of their relative error, which is then good to about 13%


class Resampling:
    """The survey as each draw sees it: with its own bootstrap weights, and with some counts taken for slips.

    `slip` is each count's probability of being one. So where the survey cannot tell a slip from a tower, intervals span
    both. Arrays of people are (clusters, draws).
    """

    def __init__(self, clusters: pd.DataFrame, slip: np.ndarray, n_draws: int, seed: int) -> None:
        count = clusters["count"].to_numpy(float)
        self.variance, self.visits = count_variance(clusters), visits(clusters)
        self.exposure_sd = np.broadcast_to(clusters.get("exposure_sd", 0.0), len(count))
        self.rng = secret_generator([seed, 3], count)
        self.weight, self.resampled = survey_weights(clusters), bootstrap_weights(clusters, n_draws, self.rng)
        self.counted = count[:, None] / np.where(self.rng.random(self.resampled.shape) < slip[:, None], SLIP_FACTOR, 1)

    def log_ratio(self, share: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """The log of weighted counted ÷ weighted fitted people in each draw, for this share of each count."""
        counted = (self.resampled * self.counted * share[:, None]).sum(axis=0)
        return log_count(counted) - log_count((self.resampled * fitted).sum(axis=0))

    def odds(self, share: np.ndarray) -> np.ndarray:
        """The ratio of this share of the counts to the rest of them, in each draw."""
        own, rest = ((self.resampled * self.counted * part[:, None]).sum(axis=0) for part in (share, 1 - share))
        return np.asarray((own + 0.5) / rest)

    def regional_errors(self, share: np.ndarray, fitted: np.ndarray, region: np.ndarray, n_regions: int) -> np.ndarray:
        """Draws of the log factor by which the fit misses each region's people beyond the nation's, (regions, draws).

        It is a Fay–Herriot model. Each region's ratio of counted to fitted people estimates its factor, with a sampling
        error that comes mostly from its few largest clusters. The factors are normal, with a variance that is learned.
        """
        counted, expected = self.weight * self.counted.mean(axis=1) * share, self.weight * fitted.mean(axis=1)
        expected *= counted.sum() / expected.sum()
        residual, squared_error = counted - expected, np.empty(len(counted))
        # A region's own residuals are too few to give its error, so each cluster's is that of clusters of its size.
        for own in np.array_split(np.argsort(expected), max(1, len(expected) // SIZE_CLASS)):
            squared_error[own] = (
                expected[own] ** 2 * (residual[own] ** 2).sum() / max((expected[own] ** 2).sum(), 1e-12)
            )
        squared_error *= self.visits  # the visits to a cluster err together
        total = np.bincount(region, expected, n_regions)
        is_surveyed = total > 0
        estimate, variance = np.zeros(n_regions), np.full(n_regions, 1e6)  # which says nothing
        estimate[is_surveyed] = np.bincount(region, residual, n_regions)[is_surveyed] / total[is_surveyed]
        variance[is_surveyed] = np.bincount(region, squared_error, n_regions)[is_surveyed] / total[is_surveyed] ** 2

        z = np.linspace(-3, 3, 61)  # the variance between regions has one dimension, so a grid gives its posterior
        candidates = (REGION_SD * np.exp(REGION_SD_SPREAD * z)) ** 2
        marginal = candidates[:, None] + variance
        log_posterior = -(z**2 + (np.log(marginal) + estimate**2 / marginal).sum(axis=1)) / 2
        between = self.rng.choice(candidates, fitted.shape[1], p=softmax(log_posterior))
        weight = between / (between + variance[:, None])
        noise = np.sqrt((1 - weight) * between) * self.rng.standard_normal(weight.shape)
        return np.asarray(weight * estimate[:, None] + noise)

    def exposure_error(self, fitted: np.ndarray) -> np.ndarray:
        """Draws of the log factor by which all densities are off, if the exposure inside the outlines is in doubt."""
        sd = np.average(self.exposure_sd, weights=self.weight * fitted.mean(axis=1))
        return np.asarray(sd * self.rng.standard_normal(fitted.shape[1]) - sd**2 / 2)

    def unseen_error(self, share: np.ndarray, fitted: np.ndarray, noisy: np.ndarray) -> np.ndarray:
        """Where a few clusters outweigh the rest, a bootstrap sees too little of the log ratio's error.

        Errors of the surveys that the model simulates from its `noisy` draws make up the difference.
        """
        log_fitted = log_count(self.weight @ fitted)
        seen = (self.log_ratio(share, fitted) - log_count(self.weight * share @ self.counted) + log_fitted).var()
        simulated = log_count(self.weight @ simulate_counts(noisy, self.variance, self.rng)) - log_fitted
        return np.asarray((simulated.mean() - simulated) * np.sqrt(max(0, 1 - seen / simulated.var())))
