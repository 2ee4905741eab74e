"""The linear predictor as a list of terms.

Prediction reads tables: effects by type, regressor and knot; levels by group; values by lattice node. A cluster's
*loadings* say how much of each table entry it takes, and a term's *basis* maps its coefficients onto a table.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from peoplegrid.model import piecewise
from peoplegrid.model.regressors import KNOTS, Regressors
from peoplegrid.prepare.prepared import Labels, Pieces

Table = Literal["effect", "level", "index_slope", "slope", "source", "growth", "class", "node"]


@dataclass(frozen=True)
class Term:
    name: str
    table: Table
    basis: np.ndarray | sparse.sparray  # (table entries, coefficients)
    sd: float | np.ndarray  # of the prior; for a term whose scale is learned, its typical value
    mean: float | np.ndarray = 0.0
    labels: list[str] = field(default_factory=list)  # of the coefficients that the summary lists
    members: list[str] = field(default_factory=list)  # the regions or classes, if it is their intercepts
    on_index: bool = False  # whether it multiplies the density index
    field_and_lattice: tuple[int, int] | None = None  # of a term of lattice nodes

    @property
    def is_used(self) -> bool:
        return bool(self.basis.shape[1] and np.any(self.sd))


def type_labels(labels: Labels, name: str, prefix: str = "") -> list[str]:
    return [f"{name}[{prefix}type={kind}]" for kind in labels.types]


def indicators(keys: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(keys)), (np.arange(len(keys)), keys)))


def slope_basis(regressors: Regressors, n_types: int, which: list[int], by_type: bool = False) -> np.ndarray:
    """One straight line for each regressor in `which`, or for each of those regressors and each type."""
    lines = np.eye(len(regressors))[:, None, which] * regressors.knots[:, :, None]  # (regressors, knots, lines)
    types = np.eye(n_types) if by_type else np.ones((n_types, 1))
    return np.einsum("tu,jkl->tjklu", types, lines).reshape(
        n_types * len(regressors) * KNOTS, len(which) * types.shape[1]
    )


class Loadings:
    """Averages over the pieces of each cluster, weighted by each piece's share of the cluster's expected people."""

    def __init__(self, pieces: Pieces, mass: np.ndarray) -> None:
        self.pieces = pieces
        self.total = np.bincount(pieces.cluster, mass)
        self.share = mass / self.total[pieces.cluster]

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.pieces.cluster, self.share * values)

    def concentration(self, patch_shift: int) -> np.ndarray:
        """The sum of the squared shares of each cluster's patches: one over the effective number of them."""
        pieces = self.pieces
        patch = [pieces.cluster, pieces.row >> patch_shift, pieces.col >> patch_shift]
        shares = pd.Series(self.share).groupby(patch).sum()
        return np.minimum((shares**2).groupby(level=0).sum().to_numpy(), 1)

    def on(self, entry: np.ndarray, n_entries: int, times: np.ndarray | float = 1.0) -> sparse.csr_array:
        """(clusters, entries), where each piece loads `times` on its `entry`. Both may be (several, pieces)."""
        entry, times = (np.atleast_2d(part).T for part in np.broadcast_arrays(entry, np.asarray(times, float)))
        starts = np.arange(len(entry) + 1) * entry.shape[1]
        return self._averaging @ sparse.csr_array((times.ravel(), entry.ravel(), starts), (len(entry), n_entries))

    @cached_property
    def _averaging(self) -> sparse.csr_array:
        """(clusters, pieces). A product with it adds up each cluster's pieces without sorting them."""
        return sparse.csr_array((self.share, (self.pieces.cluster, np.arange(len(self.share)))))

    def on_slopes(self, scores: np.ndarray) -> sparse.csr_array:
        """(clusters, regressors), for effects that are straight lines."""
        return sparse.csr_array(np.reshape([self.mean(score) for score in scores], (-1, len(self.total))).T)

    def on_effects(self, regressors: Regressors, scores: np.ndarray, n_types: int) -> sparse.csr_array:
        """(clusters, types × regressors × knots). Each settlement type in a cluster has one block of that row."""
        block, cluster_and_type = pd.factorize(self.pieces.cluster.astype(int) * n_types + self.pieces.type, sort=True)
        cluster, kind = np.divmod(cluster_and_type, n_types)
        weights = piecewise.knot_weights(regressors.knots, scores, self.share, block, len(cluster))
        blocks = sparse.csr_array(weights.reshape(len(cluster), regressors.knots.size))
        size, first_block = blocks.shape[1], np.searchsorted(cluster, np.arange(len(self.total) + 1))
        column = blocks.indices + np.repeat((kind * size).astype(blocks.indices.dtype), np.diff(blocks.indptr))
        return sparse.csr_array((blocks.data, column, blocks.indptr[first_block]), (len(self.total), n_types * size))
