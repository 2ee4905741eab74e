"""What a survey observes in a cluster, and how that relates to the people who are expected there.

Everything that depends on the kind of observation is here, and in stan/functions/counts.stan for its density.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import gammaln

LARGE_COUNT = 30  # from here up, the normal form of the likelihood is exact enough
SLIP_FACTOR, SLIP_SD = 10, 0.2  # by which a stray digit multiplies a count, and the sd of its log
MAD_TO_SD = 1.4826  # for a normal variable
TAILS = 4  # degrees of freedom of the distribution of log counts; few, so that no count seems impossible
MOST_PEOPLE = 1e15  # a vague prior can expect more than a Poisson generator accepts


@dataclass(frozen=True)
class Counts:
    """People counted in clusters. Each count is Poisson around exp(`log_offset` + its linear predictor)."""

    count: np.ndarray
    log_offset: np.ndarray
    variance: np.ndarray | float = 0.0  # of the log of a count, from how it was taken and beyond Poisson noise

    @classmethod
    def of(cls, clusters: pd.DataFrame, log_offset: np.ndarray) -> Self:
        """The fit averages over the places where a displaced cluster may be, so their differences are noise too."""
        variance = count_variance(clusters) + np.asarray(clusters.get("place_variance", 0.0))
        return cls(clusters["count"].to_numpy(float), log_offset, variance)

    @property
    def is_positive(self) -> np.ndarray:
        return self.count > 0

    @property
    def working_response(self) -> np.ndarray:
        """The linear predictor that each count points to, for regressions that approximate the model."""
        return log_count(self.count) - self.log_offset

    @property
    def working_variance(self) -> np.ndarray:
        """The variance that counting adds to `working_response`."""
        return 1 / (self.count + 0.5) + self.variance

    def stan_data(self, prefix: str = "") -> dict[str, Any]:
        """Stan takes the counts in falling order."""
        return {
            f"n_{prefix}large": int((self.count >= LARGE_COUNT).sum()),
            f"{prefix}count": self.count,
            f"{prefix}observation_variance": np.broadcast_to(self.variance, len(self.count)),
        }

    @property
    def left_out_of_likelihood(self) -> np.ndarray:
        """The constant that stan/functions/counts.stan leaves out of each count's log probability."""
        large = np.log(np.maximum(self.count, 1) * np.sqrt(2 * np.pi))
        return -np.where(self.count >= LARGE_COUNT, large, gammaln(self.count + 1))

    def slip_data(self, shares: tuple[float, float]) -> dict[str, Any]:
        """Stan's data for gross errors in the large counts. `shares` is `DefaultPriors.slips`.

        Two things about a count bear on it besides its exposure. Only a multiple of ten can have a stray zero. And a
        count that is usual in this survey, while a tenth of it would not be, is unlikely to be a slip. That keeps
        towers and slums, whose enumeration areas are drawn to hold as many people as others.
        """
        logs, large = np.log(self.count[self.is_positive]), self.count[self.count >= LARGE_COUNT]
        centre = np.median(logs)
        scale = max(MAD_TO_SD * np.median(np.abs(logs - centre)), 0.1)

        def log_density(value: np.ndarray) -> np.ndarray:
            return np.asarray(-(TAILS + 1) / 2 * np.log1p(((value - centre) / scale) ** 2 / TAILS))

        evidence = np.minimum(log_density(np.log(large / SLIP_FACTOR)) - log_density(np.log(large)), 0)
        is_round = large % 10 == 0
        round_share = (is_round.sum() + 1) / (len(large) + 10)  # a tenth, unless the counts were rounded
        stray_zero, stray_digit = shares
        prior_odds = stray_digit + is_round * stray_zero / round_share
        return {"slip_prior_odds": np.log(prior_odds) + evidence, "slip_shift": np.log(SLIP_FACTOR), "slip_sd": SLIP_SD}


def simulate_counts(expected: np.ndarray, variance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Counts that the survey could have given, from the (clusters, draws) expected and each one's `count_variance`."""
    if variance.any():
        expected = expected * rng.lognormal(-variance[:, None] / 2, np.sqrt(variance[:, None]), expected.shape)
    return rng.poisson(np.minimum(expected, MOST_PEOPLE))


def count_variance(clusters: pd.DataFrame) -> np.ndarray:
    """Of the log of each count, beyond Poisson noise."""
    return clusters["count_variance"].to_numpy(float) if "count_variance" in clusters else np.zeros(len(clusters))


def log_count(count: np.ndarray) -> np.ndarray:
    """Half a person keeps it finite, and removes the first-order bias of the log of a Poisson count."""
    return np.asarray(np.log(count + 0.5))
