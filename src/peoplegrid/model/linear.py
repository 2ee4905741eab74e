"""The linear mixed model that both Stan programs share: its data, its sampling coordinates, and its draws as tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from peoplegrid.model.terms import Table, Term, dense

LARGE_COUNT = 30  # from here up, the normal form of the likelihood is exact enough
QUADRATURE_NODES = 9
NODE_BUDGET = 2500  # lattice nodes that are sampled; it bounds the time of a fit
NEGLIGIBLE = 0.01  # prior variance times information, below which the survey says nothing of a coefficient


@dataclass(frozen=True)
class Columns:
    """A term whose scale is learned, as Stan sees it."""

    term: Term
    rotation: np.ndarray | None  # turns Stan's coefficients into the term's; the prior is the same in both
    matrix: sparse.csc_array  # (clusters, coefficients)
    sampled: np.ndarray  # bool (coefficients,); the others are drawn from the prior


class LinearModel:
    """`precision` is a rough precision of each cluster's log density."""

    def __init__(
        self, fixed: list[Term], varying: list[Term], loadings: dict[Table, sparse.csr_array], precision: np.ndarray
    ) -> None:
        self.fixed, self.loadings, self.precision = fixed, loadings, precision
        self.x_fixed = np.hstack([dense(loadings[term.table] @ term.basis) for term in fixed])
        self.fixed_mean = np.concatenate([np.broadcast_to(term.mean, term.basis.shape[1]) for term in fixed])
        self.fixed_sd = np.concatenate([np.broadcast_to(term.sd, term.basis.shape[1]) for term in fixed])
        varying = sorted((term for term in varying if term.basis.shape[1]), key=lambda term: term.table != "effect")
        self.varying = _columns(varying, loadings, precision)
        empty = sparse.csc_array((len(precision), 0))
        self.x_varying = sparse.hstack([empty] + [part.matrix[:, part.sampled] for part in self.varying], "csc")
        self.term_of = np.repeat(np.arange(len(varying)), [part.sampled.sum() for part in self.varying])

    @property
    def typical_scale(self) -> np.ndarray:
        return np.array([part.term.sd for part in self.varying], float)

    def unshared(self) -> np.ndarray:
        """Each cluster's variance from the coefficients that are not sampled, per unit of each term's variance."""
        return np.column_stack([(part.matrix[:, ~part.sampled] ** 2).sum(axis=1) for part in self.varying])

    def stan_data(self, count: np.ndarray, baseline: np.ndarray, weight: np.ndarray) -> dict[str, Any]:
        """The data of stan/blocks/linear_data.stan, but for the noise. Clusters must be in order of falling count."""
        n_dense = int(sum(part.sampled.sum() for part in self.varying if part.term.table == "effect"))
        x_sparse = self.x_varying[:, n_dense:].tocsr()
        nodes, node_weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_NODES)
        weighted = self.x_fixed.T * self.precision
        covariance = linalg.inv(weighted @ self.x_fixed + np.diag(self.fixed_sd**-2.0), assume_a="pos")
        pull = weighted @ (np.log(count + 0.5) - baseline) + self.fixed_mean / self.fixed_sd**2
        return {
            "n_large": int((count >= LARGE_COUNT).sum()),
            "n_small": int((count < LARGE_COUNT).sum()),
            "count": count,
            "weight": weight,
            "baseline": baseline,
            "n_nodes": QUADRATURE_NODES,
            "nodes": nodes,
            "node_weights": node_weights / node_weights.sum(),
            "n_fixed": len(self.fixed_sd),
            "x_fixed": self.x_fixed,
            "fixed_mean": self.fixed_mean,
            "fixed_sd": self.fixed_sd,
            "n_terms": len(self.varying),
            "n_dense": n_dense,
            "n_sparse": x_sparse.shape[1],
            "n_entries": x_sparse.nnz,
            "x_dense": self.x_varying[:, :n_dense].toarray(),
            "entry": x_sparse.data,
            "entry_column": x_sparse.indices + 1,
            "row_start": x_sparse.indptr + 1,
            "term": self.term_of + 1,
            "information": self._information(),
            "fixed_guess": covariance @ pull,
            "fixed_spread": np.linalg.cholesky(covariance),
            "fixed_shear": covariance @ weighted @ self.x_varying,
        }

    def _information(self, draws: int = 64) -> np.ndarray:
        """What the survey adds to each varying coefficient's prior precision, when all the others are unknown too.

        It comes from the Gaussian approximation at typical scales, by sampling that with a sparse factorisation.
        """
        rng = np.random.default_rng(0)
        x = sparse.diags_array(np.sqrt(self.precision)) @ sparse.hstack([self.x_fixed, self.x_varying], "csc")
        prior = np.concatenate([self.fixed_sd, self.typical_scale[self.term_of]]) ** -2.0
        hessian = (x.T @ x + sparse.diags_array(prior)).tocsc()
        shock = x.T @ rng.standard_normal((x.shape[0], draws))
        shock += np.sqrt(prior)[:, None] * rng.standard_normal(shock.shape)
        draw = splu(hessian, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve(shock)
        diagonal = hessian.diagonal()
        variance = 1 / diagonal + ((draw - shock / diagonal[:, None]) ** 2).mean(axis=1)
        return np.asarray(np.maximum(1 / variance - prior, 0)[len(self.fixed_sd) :])

    def prior(self, scale: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Draws of Stan's variables from the prior, given (..., terms) draws of the scales."""
        shape = scale.shape[:-1]
        return {
            "scale": scale,
            "fixed": rng.normal(self.fixed_mean, self.fixed_sd, (*shape, len(self.fixed_sd))),
            "varying": scale[..., self.term_of] * rng.standard_normal((*shape, len(self.term_of))),
        }

    def coefficients(self, stan: dict[str, np.ndarray], rng: np.random.Generator) -> list[tuple[Term, np.ndarray]]:
        """Every term but the fields, with its (..., coefficients) draws.

        A coefficient that no cluster informs, such as an unsurveyed region's, is drawn afresh from its parent.
        """
        ends = np.cumsum([term.basis.shape[1] for term in self.fixed])
        found = list(zip(self.fixed, np.split(stan["fixed"], ends[:-1], axis=-1), strict=True))
        for index, part in enumerate(self.varying):
            if part.term.table != "node":
                scale = stan["scale"][..., index, None].astype(np.float32)
                values = scale * rng.standard_normal((*scale.shape[:-1], len(part.sampled)), np.float32)
                values[..., part.sampled] = stan["varying"][..., self.term_of == index]
                found.append((part.term, values if part.rotation is None else values @ part.rotation.T))
        return found

    def tables(self, coefficients: list[tuple[Term, np.ndarray]]) -> dict[Table, np.ndarray]:
        """Each table as (entries, draws), from (draws, coefficients)."""
        draws = len(coefficients[0][1])
        tables = {
            name: np.zeros((x.shape[1], draws), np.float32) for name, x in self.loadings.items() if name != "node"
        }
        for term, values in coefficients:
            tables[term.table] += term.basis @ values.T
        return tables

    def nodes(self, varying: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The entries of the node table that were sampled, and their (entries, draws) values."""
        fields = [index for index, part in enumerate(self.varying) if part.term.table == "node"]
        entries = [self.varying[i].term.basis.T @ np.arange(self.loadings["node"].shape[1]) for i in fields]
        sampled = [entry[self.varying[i].sampled] for i, entry in zip(fields, entries, strict=True)]
        return np.concatenate([[], *sampled]).astype(int), varying[:, np.isin(self.term_of, fields)].T


def _columns(terms: list[Term], loadings: dict[Table, sparse.csr_array], precision: np.ndarray) -> list[Columns]:
    """Decide which coefficients Stan samples.

    Effects are rotated so that their columns are orthogonal. A lattice node that only one cluster touches is just more
    noise in that cluster, and is integrated out exactly; the least shared of the rest go the same way, to fit the budget.
    """
    parts, worth = [], []
    for term in terms:
        matrix, rotation = loadings[term.table] @ term.basis, None
        if term.table == "effect":
            rotation = np.linalg.eigh(matrix.T * precision @ matrix)[1]
            matrix = matrix @ rotation
        matrix = sparse.csc_array(matrix)
        informed = sparse.diags_array(precision * term.sd**2) @ matrix**2
        alone = informed.max(axis=0).toarray().ravel() if term.table == "node" else 0
        worth.append(informed.sum(axis=0) - alone)
        parts.append((term, rotation, matrix))
    node_worth = np.sort(np.concatenate([[], *(w for t, w in zip(terms, worth, strict=True) if t.table == "node")]))
    least = {"node": node_worth[:-NODE_BUDGET].max(initial=NEGLIGIBLE / 10), "effect": NEGLIGIBLE}
    return [Columns(*part, w > least.get(part[0].table, 0)) for part, w in zip(parts, worth, strict=True)]
