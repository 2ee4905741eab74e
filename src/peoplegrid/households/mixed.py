"""A normal regression with random intercepts, whose likelihood and posterior are exact given its variances."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from peoplegrid.model.terms import indicators


class RandomIntercepts:
    """`codes` has, for each term, every observation's level. `sizes` is each term's number of levels, seen or not.

    The terms are nested or small, so the sparse factorisation grows in proportion to the observations. The dense fronts
    of `model.gaussian` suit spatial fields: with 5,000 clusters they take 50 times as long here.
    """

    def __init__(self, codes: list[np.ndarray], sizes: list[int]) -> None:
        columns = [indicators(code) for code in codes]
        for column, size in zip(columns, sizes, strict=True):
            column.resize(column.shape[0], size)
        # Eliminating the finest levels first adds next to no entries to the factor.
        order = np.argsort(sizes)[::-1]
        self.x = sparse.hstack([columns[term] for term in order], "csc")
        self.term_of = np.repeat(order, np.array(sizes)[order])

    def _factorised(self, variance: np.ndarray, noise: np.ndarray) -> SuperLU:
        """The posterior precision of the effects."""
        precision = self.x.T @ self.x.multiply(1 / noise[:, None]) + sparse.diags_array(1 / variance[self.term_of])
        return splu(sparse.csc_array(precision), permc_spec="NATURAL", diag_pivot_thresh=0)

    def log_likelihood(self, y: np.ndarray, variance: np.ndarray, noise: np.ndarray) -> float:
        """With the effects integrated out, up to a constant. `variance` is by term, and `noise` by observation."""
        factor, score = self._factorised(variance, noise), self.x.T @ (y / noise)
        log_det = np.log(np.abs(factor.U.diagonal())).sum() + np.log(variance[self.term_of]).sum() + np.log(noise).sum()
        return float(-(log_det + y @ (y / noise) - score @ factor.solve(score)) / 2)

    def draw(
        self, y: np.ndarray, variance: np.ndarray, noise: np.ndarray, draws: int, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """Each term's (levels, draws) effects. Solving with noise added to the data and the prior gives exact draws."""
        noisy = y[:, None] + np.sqrt(noise)[:, None] * rng.standard_normal((len(y), draws))
        from_prior = rng.standard_normal((len(self.term_of), draws)) / np.sqrt(variance[self.term_of])[:, None]
        effects = self._factorised(variance, noise).solve(self.x.T @ (noisy / noise[:, None]) + from_prior)
        return [effects[self.term_of == term] for term in range(len(variance))]
