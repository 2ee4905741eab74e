"""The linear mixed model that both Stan programs share: its data, its sampling coordinates, and its draws as tables."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from peoplegrid.model.approximate.latent import Latent
from peoplegrid.model.fields import Fields
from peoplegrid.model.lattice import SLOPE
from peoplegrid.model.observations import Counts
from peoplegrid.model.stan.coordinates import coordinates
from peoplegrid.model.terms import Table, Term

# Lattice nodes that are fitted: so many for each cluster, within these bounds. Each takes time, and 4 kB of the store.
NODES_PER_CLUSTER, FEWEST_NODES, MOST_NODES = 0.5, 2500, 25_000
TIED_SD = 10  # the prior of a coefficient that the others determine, so wide that it adds nothing
NEGLIGIBLE = 0.01  # prior variance times information, below which the survey says nothing of a coefficient


class Intercepts(NamedTuple):
    """The varying intercepts of one level of regions, or of one of the config's `effects`."""

    variable: str  # region_effect or class_effect
    grouping: str
    members: list[str]
    n_clusters: np.ndarray  # in each member
    draws: np.ndarray  # (..., members)


@dataclass(frozen=True)
class Columns:
    """A term whose scale is learned, as Stan sees it."""

    term: Term
    rotation: np.ndarray | None  # turns Stan's coefficients into the term's; the prior is the same in both
    sampled: np.ndarray  # bool (coefficients,); the others are drawn from the prior
    n_clusters: np.ndarray  # that load on each coefficient
    # The variance that the term gives a cluster, per unit of its own: from all coefficients, in the average cluster;
    # and from those that are not sampled, in each cluster.
    mean_loading: float
    integrated_loading: np.ndarray


class LinearModel:
    """One linear predictor of the clusters. `precision` is a rough precision of what each cluster says of it.

    The density index is fitted to the same survey, so a slope on it that all places share would bring the covariates
    back without their shrinkage. So terms that vary that slope lose its common part, `common_slope @ coefficient`.
    """

    def __init__(
        self,
        fixed: list[Term],
        varying: list[Term],
        loadings: dict[Table, sparse.csr_array],
        precision: np.ndarray,
        fields: Fields | None = None,
        budget_share: float = 1.0,
    ) -> None:
        self.node_keys = fields.keys if fields else np.empty(0, np.int64)
        if fields:
            varying, loadings = varying + fields.terms, loadings | {"node": fields.loadings}
        node_budget = int(budget_share * np.clip(NODES_PER_CLUSTER * len(precision), FEWEST_NODES, MOST_NODES))
        self.fixed, self.precision = fixed, precision
        self.table_sizes = {table: x.shape[1] for table, x in loadings.items()}
        x_fixed = sparse.hstack([sparse.csc_array(loadings[term.table] @ term.basis) for term in fixed], "csc")
        self.x_fixed = _with_short_indices(x_fixed)
        self.fixed_mean = np.concatenate([np.broadcast_to(term.mean, term.basis.shape[1]) for term in fixed])
        self.fixed_sd = np.concatenate([np.broadcast_to(term.sd, term.basis.shape[1]) for term in fixed])
        varying = sorted((term for term in varying if term.is_used), key=lambda term: term.table != "effect")
        self.varying, self.x_varying = _columns(varying, loadings, precision, node_budget)
        self.varying_terms = varying
        self.term_of = np.repeat(np.arange(len(varying)), np.array([part.sampled.sum() for part in self.varying], int))

        self.density_index = loadings["index_slope"].sum(axis=1) if "index_slope" in loadings else 0 * precision
        centred = precision * (self.density_index - np.average(self.density_index, weights=precision))
        on_index = np.array([term.on_index for term in varying], bool)[self.term_of]
        slopes = on_index * (centred @ self.x_varying) / max(centred @ self.density_index, 1e-9)
        self.common_slope = np.concatenate([np.zeros(len(self.fixed_sd)), slopes])

    def integrated_loading(self) -> np.ndarray:
        """(clusters, terms): the variance from coefficients that are not sampled, per unit of their term's variance."""
        columns = [part.integrated_loading for part in self.varying]
        return np.reshape(columns, (len(columns), len(self.precision))).T

    def latent(self, counts: Counts, weight: np.ndarray, places: np.ndarray) -> Latent:
        """As a normal regression. The common slope is one more coefficient, the first, which is tied to the others."""
        counts = replace(counts, log_offset=counts.log_offset + self.x_fixed @ self.fixed_mean)
        return Latent(
            x=sparse.hstack(
                [sparse.csc_array(self.density_index[:, None]), self.x_fixed, self.x_varying], "csc"
            ).tocsr(),
            offset=counts.log_offset,
            fixed_sd=np.append(TIED_SD, self.fixed_sd),
            term_of=self.term_of,
            weight=weight,
            places=places,
            response=counts.working_response,
            precision=self.precision * counts.is_positive,
            tie=np.append(1, self.common_slope),
        )

    def sampler_data(self, counts: Counts, weight: np.ndarray, places: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
        """The data of stan/blocks/linear_data.stan, but for the hyperparameters; and estimates of the scales."""
        x, latent = sparse.hstack([self.x_fixed, self.x_varying], "csc"), self.latent(counts, weight, places)
        n_effects = sum(int(part.sampled.sum()) for part in self.varying if part.term.table == "effect")
        n_dense = len(self.fixed_sd) + n_effects
        x_sparse = x[:, n_dense:].tocsr()
        of_sampler, scale = coordinates(latent, counts, np.array([term.sd for term in self.varying_terms], float))
        data = {
            "log_offset": latent.offset,
            "n_dense": n_dense,
            "n_sparse": x_sparse.shape[1],
            "n_entries": x_sparse.nnz,
            "x_dense": x[:, :n_dense].toarray(),
            "entry": x_sparse.data,
            "entry_column": x_sparse.indices + 1,
            "row_start": x_sparse.indptr + 1,
        }
        return data | of_sampler, scale

    def prior(self, scale: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Draws of Stan's variables from the prior, given (..., terms) draws of the scales."""
        fixed = np.broadcast_to(self.fixed_sd, (*scale.shape[:-1], len(self.fixed_sd)))
        sd = np.concatenate([fixed, scale[..., self.term_of]], axis=-1)
        return {"scale": scale, "coefficient": rng.normal(0, sd)}

    def coefficients(self, stan: dict[str, np.ndarray], rng: np.random.Generator) -> list[tuple[Term, np.ndarray]]:
        """Every term but the fields, with its (..., coefficients) draws.

        A coefficient that no cluster informs, such as an unsurveyed region's, is drawn afresh from its parent.
        """
        ends = np.cumsum([term.basis.shape[1] for term in self.fixed])
        fixed, varying = np.split(stan["coefficient"], ends[-1:], axis=-1)
        found = list(zip(self.fixed, np.split(fixed + self.fixed_mean, ends[:-1], axis=-1), strict=True))
        for index, part in enumerate(self.varying):
            if part.term.table != "node":
                scale = stan["scale"][..., index, None].astype(np.float32)
                values = scale * rng.standard_normal((*scale.shape[:-1], len(part.sampled)), np.float32)
                values[..., part.sampled] = varying[..., self.term_of == index]
                found.append((part.term, values if part.rotation is None else values @ part.rotation.T))
        return found

    def named(self, stan: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Draws of the coefficients that have labels, and of the scales."""
        named: dict[str, np.ndarray] = {}
        for term, values in self.coefficients(stan, rng):
            named |= {label: values[..., j] for j, label in enumerate(term.labels)}
        return named | {f"sd[{term.name}]": stan["scale"][..., j] for j, term in enumerate(self.varying_terms)}

    def intercepts(self, stan: dict[str, np.ndarray], rng: np.random.Generator) -> list[Intercepts]:
        n_clusters, found = {part.term.name: part.n_clusters for part in self.varying}, []
        for term, draws in self.coefficients(stan, rng):
            if term.members:
                variable = "class_effect" if term.table == "class" else "region_effect"
                name = term.name.removeprefix("effect:")
                found.append(Intercepts(variable, name, term.members, n_clusters[term.name], draws))
        return found

    def tables(self, stan: dict[str, np.ndarray], rng: np.random.Generator) -> dict[Table, np.ndarray]:
        """Each table but that of the nodes, as (entries, draws)."""
        draws = len(stan["scale"])
        tables: dict[Table, np.ndarray] = {
            name: np.zeros((size, draws), np.float32) for name, size in self.table_sizes.items() if name != "node"
        }
        for term, values in self.coefficients(stan, rng):
            tables[term.table] += term.basis @ values.T
        return tables

    def nodes(self, coefficient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The keys of the nodes that were sampled, and their (nodes, draws) values."""
        fields = [index for index, part in enumerate(self.varying) if part.term.table == "node"]
        entries = [self.varying[i].term.basis.T @ np.arange(self.table_sizes["node"]) for i in fields]
        sampled = [entry[self.varying[i].sampled] for i, entry in zip(fields, entries, strict=True)]
        varying = coefficient[:, len(self.fixed_sd) :]
        return self.node_keys[np.concatenate([[], *sampled]).astype(int)], varying[:, np.isin(self.term_of, fields)].T


def field_draws(parts: list[tuple[LinearModel, dict[str, np.ndarray]]], n_lattices: int) -> dict[str, np.ndarray]:
    """The sampled nodes and the scales of the fields of several linear predictors, each with its draws from Stan."""
    keys, values = zip(*(linear.nodes(stan["coefficient"]) for linear, stan in parts), strict=True)
    scales = {
        term.field_and_lattice: scale
        for linear, stan in parts
        for term, scale in zip(linear.varying_terms, stan["scale"].T, strict=True)
        if term.field_and_lattice
    }
    field_sd = np.zeros((max([SLOPE, *(field for field, _ in scales)]) + 1, n_lattices, values[0].shape[1]))
    for place, scale in scales.items():
        field_sd[place] = scale
    order = np.argsort(node_key := np.concatenate(keys))
    return {"node_key": node_key[order], "node": np.vstack(values)[order].astype(np.float32), "field_sd": field_sd}


def _columns(
    terms: list[Term], loadings: dict[Table, sparse.csr_array], precision: np.ndarray, node_budget: int
) -> tuple[list[Columns], sparse.csc_array]:
    """Decide which coefficients Stan samples, and return their (clusters, coefficients) matrix too.

    Effects are rotated so that their columns are orthogonal. A lattice node that only one cluster touches is just more
    noise in that cluster, and is integrated out. The least shared of the rest go the same way, to fit the budget.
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
    least = {"node": node_worth[:-node_budget].max(initial=2 * NEGLIGIBLE), "effect": NEGLIGIBLE}
    columns, kept = [], [sparse.csc_array((len(precision), 0))]
    for own_worth in worth:
        term, rotation, matrix = parts.pop(0)  # in a large survey, each copy of these takes hundreds of megabytes
        sampled, squares = own_worth > least.get(term.table, 0), matrix**2
        columns.append(
            Columns(term, rotation, sampled, np.diff(matrix.indptr), squares.sum() / len(precision), squares @ ~sampled)
        )
        kept.append(_with_short_indices(matrix[:, sampled]))
    return columns, sparse.hstack(kept, "csc")


def _with_short_indices(x: sparse.csc_array) -> sparse.csc_array:
    x.indices, x.indptr = sparse.safely_cast_index_arrays(x)
    return x
