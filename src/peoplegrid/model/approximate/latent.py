"""The normal posterior of one linear predictor's coefficients, and the sites that stand for the counts in it.

A *site* is a normal factor on one row of the predictor. A row's *cavity* is its posterior without its own site.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from peoplegrid.model.gaussian import Factor, dissect

CONSTANT = -1  # the last term, whose scale is 1
MOST_LEVERAGE = 0.85  # a site is never taken to hold more of a row's precision, so that its cavity stays proper
# The least and the greatest share of the way to its target that a site moves in one iteration. The share is halved when
# its row swings by more than OVERSHOOT sds to the other side.
STEPS, OVERSHOOT = (0.05, 0.9), 0.05


@dataclass(frozen=True)
class Latent:
    """predictor = offset + x @ coefficients, whose priors are independent normals.

    The first have the prior normal(`fixed_mean`, `fixed_sd`), in units of the scale of `unit_term`. The others are
    around zero.
    """

    x: sparse.csr_array
    offset: np.ndarray
    fixed_sd: np.ndarray
    term_of: np.ndarray  # for each other coefficient, which of the model's learned scales is its sd
    weight: np.ndarray  # the power of each row's likelihood
    places: np.ndarray  # (rows, 2); rows that are close share most columns
    response: np.ndarray  # a first guess at each site: the value of x @ coefficients that the row points to...
    precision: np.ndarray  # ...and its precision
    fixed_mean: np.ndarray | float = 0.0
    unit_term: int = CONSTANT
    tie: np.ndarray | None = None  # a constraint: tie @ coefficients = 0


class NormalPosterior:
    """The posterior given the current sites and scales. Call `refresh` after changing either."""

    def __init__(self, latent: Latent) -> None:
        self.latent, self.fronts = latent, dissect(latent.x, latent.places)
        self.term = np.append(np.full(len(latent.fixed_sd), latent.unit_term), latent.term_of)  # of each coefficient
        self.site_precision, self.site_information = latent.precision.copy(), latent.precision * latent.response
        self.step, self.last_mismatch = np.full(len(latent.weight), STEPS[1]), np.zeros(len(latent.weight))
        self.dropped = np.zeros(len(latent.weight))  # the negative precision that each site would have had

    def refresh(self, scale: np.ndarray, threads: int = 1) -> None:
        latent = self.latent
        unit, fixed = scale[latent.unit_term], slice(len(latent.fixed_sd))
        self.prior = np.append(unit * latent.fixed_sd, scale[latent.term_of]) ** -2.0  # a precision
        self.prior_mean = np.zeros(len(self.prior))
        self.prior_mean[fixed] = unit * latent.fixed_mean
        self.factor = Factor(self.fronts, latent.weight * self.site_precision, self.prior, threads)
        self.row_variance, self.variance = self.factor.variances()
        if latent.tie is not None:  # conditioning on the constraint keeps the factorisation sparse
            along = self.factor.solve(latent.tie)
            self.along = along / (latent.tie @ along)
            self.variance -= self.along * along
            self.row_variance -= (latent.x @ self.along) * (latent.x @ along)
        self.row_variance = np.maximum(self.row_variance, 1e-12)
        self.mean = self.solve(latent.x.T @ (latent.weight * self.site_information) + self.prior * self.prior_mean)
        self.row_mean = latent.x @ self.mean
        # A weighted row loses one whole site, and not its weight's worth, as in power expectation propagation.
        self.kept = np.maximum(1 - self.site_precision * self.row_variance, 1 - MOST_LEVERAGE)
        self.cavity_variance = self.row_variance / self.kept
        pull = self.site_information - self.site_precision * self.row_mean
        self.cavity_mean = self.row_mean - self.cavity_variance * pull

    def solve(self, right: np.ndarray) -> np.ndarray:
        """The posterior covariance times `right`."""
        return self._tied(self.factor.solve(right))

    def _tied(self, values: np.ndarray) -> np.ndarray:
        if self.latent.tie is not None:
            values -= np.multiply.outer(self.along.astype(values.dtype), self.latent.tie.astype(values.dtype) @ values)
        return values

    def mismatch(self, slope: np.ndarray) -> np.ndarray:
        """The mean of each row's cavity times its likelihood, less its present mean, in posterior sds."""
        tilted = self.cavity_mean + self.cavity_variance * slope / self.latent.weight
        return np.asarray((tilted - self.row_mean) / np.sqrt(self.row_variance))

    def update_sites(self, slope: np.ndarray, curvature: np.ndarray) -> None:
        """Move each site towards the one that gives its row the mean and variance of its cavity times its likelihood.

        `slope` is the derivative of the log of their integral by the cavity's mean, and `curvature` minus the second.
        A count that lies between two parts of a mixture would get a negative precision. It gets none.
        """
        mismatch = self.mismatch(slope)
        overshot = mismatch * self.last_mismatch < -(OVERSHOOT**2)
        self.step = np.clip(self.step * np.where(overshot, 0.5, 1.2), *STEPS)
        self.last_mismatch = mismatch
        slope, curvature = slope / self.latent.weight, curvature / self.latent.weight
        precision = curvature / np.maximum(1 - curvature * self.cavity_variance, 1 - MOST_LEVERAGE)
        self.dropped, precision = np.maximum(-precision, 0), np.maximum(precision, 0)
        information = slope * (1 + precision * self.cavity_variance) + precision * self.cavity_mean
        self.site_precision += self.step * (precision - self.site_precision)
        self.site_information += self.step * (information - self.site_information)

    def pull(self, rows: np.ndarray, on_sites: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
        """How the hyperparameters change the gradient by the coefficients, (coefficients, hyperparameters).

        They change the information of the sites `rows` by `on_sites`, and the terms' log scales by `jacobian`.
        """
        shrinkage = self.prior * (2 * self.mean - self.prior_mean)
        return np.asarray(self.latent.x[rows].T @ on_sites + shrinkage[:, None] * jacobian[self.term])

    def by_term(self, values: np.ndarray, n_terms: int) -> np.ndarray:
        return np.bincount(self.term % n_terms, values, n_terms)

    def draws(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Deviations from the mean, float32 (coefficients, n)."""
        return self._tied(self.factor.correlate(rng.standard_normal((len(self.mean), n), np.float32)))
