"""Shares that vary within a unit, with the covariates and over space.

The map is cut into compact tracts of about equal people. The surveyed tracts' scores on the smoothest patterns of age
are regressed on their covariates, regions and positions by a Gaussian process, which then predicts every tract. Each
tract's shares are its unit's times a tilt, and the tilts of a unit average out.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from peoplegrid.age_sex.patterns import Patterns
from peoplegrid.age_sex.places import FRAME_CELLS, comparison_weight, densities, totals, unit_codes
from peoplegrid.core.files import Arrays
from peoplegrid.geo.crs import cell_metres
from peoplegrid.model.gaussian import Factor
from peoplegrid.prepare.prepared import Cells, Prepared

PATTERNS = 4
MOST_TRACTS = 1000  # about; each is a group of the store. No more than this many surveyed ones are fitted
FEWEST_CLUSTERS = 10  # a tract holds the people of about this many clusters, or more
FEWEST_SURVEYED = 10  # tracts
RANGES = (2, 8)  # of the spatial fields, in distances between neighbouring tracts
MOST_COLUMNS = 200  # of a term; its finer variation then counts as the noise of clusters
STEPS = 20  # of the estimation of variances
# Tilts are published. So positions are snapped to a lattice of this many metres, as the exported fields of density
# are, and log tilts are rounded, so that the regression cannot be undone to give a tract's own clusters.
LATTICE, ROUNDING = 5000, 0.01


@dataclass(frozen=True)
class Tracts(Arrays):
    """A tree for each settlement type in each smallest region, whose nodes cut their cells in two by row or column."""

    root: np.ndarray  # (types, smallest regions)
    child: np.ndarray  # (nodes,): the first of two; -1 at a tract
    is_by_row: np.ndarray  # bool (nodes,)
    cut: np.ndarray  # (nodes,): the first row or column of the second child

    @classmethod
    def grow(cls, cells: Cells, people: np.ndarray, shape: tuple[int, int], most: float) -> Self:
        """Halve the people of each node along its longer side, until it has at most `most`."""
        root = np.arange(np.prod(shape)).reshape(shape)
        child, is_by_row, cut = [-1] * root.size, [False] * root.size, [0] * root.size
        start = root[cells.type, cells.region]
        waiting = list(pd.Series(start).groupby(start).indices.items())
        while waiting:
            node, own = waiting.pop()
            by_row = bool(np.ptp(cells.row[own]) >= np.ptp(cells.col[own]))
            position = (cells.row if by_row else cells.col)[own]
            if people[own].sum() <= most or position.min() == position.max():
                continue
            middle = np.quantile(position, 0.5, weights=people[own], method="inverted_cdf")
            child[node], is_by_row[node], cut[node] = len(child), by_row, int(max(middle, position.min() + 1))
            waiting += [(len(child), own[position < cut[node]]), (len(child) + 1, own[position >= cut[node]])]
            child, is_by_row, cut = [*child, -1, -1], [*is_by_row, False, False], [*cut, 0, 0]
        return cls(root, np.array(child), np.array(is_by_row), np.array(cut))

    def of(self, types: np.ndarray, regions: np.ndarray, row: np.ndarray, col: np.ndarray) -> np.ndarray:
        """The node at which each cell ends."""
        node = self.root[types, regions]
        while len(inner := np.flatnonzero(self.child[node] >= 0)):
            at = node[inner]
            node[inner] = self.child[at] + (np.where(self.is_by_row[at], row[inner], col[inner]) >= self.cut[at])
        return np.asarray(node)


@dataclass(frozen=True)
class Gradients(Arrays):
    tracts: Tracts
    tilt: np.ndarray  # float32 (nodes, bands): factors on the shares of the tract's unit


def fit_gradients(
    prepared: Prepared, clusters: pd.DataFrame, patterns: Patterns, scores: np.ndarray, aged: np.ndarray, depth: int
) -> tuple[Gradients, np.ndarray] | None:
    """The tilts, and the variance of each of the first patterns that they explain. None if they would all be 1.

    `scores` are the clusters', and `aged` their effective numbers of persons.
    """
    grid, labels, is_placed = prepared.grid, prepared.labels, clusters["x"].notna().to_numpy()
    if prepared.cells is None or grid is None or not is_placed.any():
        return None
    clusters, scores, aged = clusters[is_placed], scores[is_placed, :PATTERNS], aged[is_placed]
    stride = len(prepared.cells.row) // FRAME_CELLS + 1
    cells = prepared.cells.take(slice(None, None, stride))
    people = stride * cells.exposure * densities(prepared)[cells.type]
    # Halving leaves a tract with 70% of the most that it may hold, on average.
    most = max(people.sum() / MOST_TRACTS, FEWEST_CLUSTERS * float(f"{clusters['count'].mean():.1g}")) / 0.7
    tree = Tracts.grow(cells, people, (len(labels.types), len(labels.regions)), most)
    nodes, example, tract = np.unique(tree.of(cells.type, cells.region, cells.row, cells.col), True, True)
    position = np.floor(grid.position(clusters["x"].to_numpy(), clusters["y"].to_numpy()))
    of_cluster = pd.Index(nodes).get_indexer(
        tree.of(clusters["type"].to_numpy(), clusters["region"].to_numpy(), *position)
    )

    weight = comparison_weight(aged) * (of_cluster >= 0)
    held = np.bincount(of_cluster.clip(0), weight, len(nodes))
    surveyed = np.argsort(-held, kind="stable")[: min(np.count_nonzero(held), MOST_TRACTS)]
    if len(surveyed) < FEWEST_SURVEYED:
        return None
    share = weight / np.maximum(held, 1e-300)[of_cluster]
    observed, from_clusters, from_counting = (
        totals(of_cluster.clip(0), values, len(nodes))[surveyed]
        for values in (share[:, None] * scores, share**2, share**2 / aged)
    )

    size = np.bincount(tract, people)
    unit = unit_codes(labels, depth)[cells.type[example], cells.region[example]]
    layers = rankdata(np.column_stack([cells.exposure, cells.covariates]), axis=0) / len(people)
    means = totals(tract, people[:, None] * np.column_stack([cells.row, cells.col, layers])) / size[:, None]
    spacing = max(1.0, LATTICE / np.min(cell_metres(grid, np.array([grid.height / 2]))))
    kernels = _kernels(np.round(means[:, :2] / spacing), means[:, 2:], [unit, cells.region[example]], surveyed)
    terms = [_columns(kernel, surveyed) for kernel in kernels]
    predicted = np.column_stack(
        [_predict(terms, surveyed, one - one.mean(), from_clusters, from_counting) for one in observed.T]
    )
    predicted -= (totals(unit, size[:, None] * predicted) / np.maximum(np.bincount(unit, size), 1e-300)[:, None])[unit]

    tilt = np.ones((len(tree.child), len(patterns.change)))
    log_tilt = np.log(np.maximum(1 + predicted @ patterns.change[:, :PATTERNS].T, 0.3))
    tilt[nodes] = np.exp(ROUNDING * np.round(log_tilt / ROUNDING))
    if (tilt == 1).all():
        return None
    return Gradients(tree, tilt.astype(np.float32)), np.average(predicted**2, axis=0, weights=size)


def _kernels(
    position: np.ndarray, layers: np.ndarray, codes: list[np.ndarray], surveyed: np.ndarray
) -> list[np.ndarray]:
    """For each term, the correlation of every tract with the surveyed ones."""
    distance = cdist(position, position[surveyed])
    near = np.maximum(np.median(np.partition(distance, 1, axis=1)[:, 1]), 1)
    layers = (layers - layers.mean(axis=0)) / np.maximum(layers.std(axis=0), 1e-9)
    fields = [np.exp(-distance / (reach * near)) for reach in RANGES]
    return [
        *fields,
        layers @ layers[surveyed].T / layers.shape[1],
        *(code[:, None] == code[surveyed] for code in codes),
    ]


def _columns(kernel: np.ndarray, surveyed: np.ndarray) -> np.ndarray:
    """(tracts, columns) whose coefficients, if independent, give the surveyed tracts this kernel's correlations."""
    values, vectors = np.linalg.eigh(kernel[surveyed].astype(float))
    kept = np.flatnonzero(values > 1e-8 * values[-1])[-MOST_COLUMNS:]
    return np.asarray(kernel @ (vectors[:, kept] / np.sqrt(values[kept])))


def _predict(
    terms: list[np.ndarray], surveyed: np.ndarray, y: np.ndarray, from_clusters: np.ndarray, from_counting: np.ndarray
) -> np.ndarray:
    """Every tract's posterior mean, with the variances that maximise the likelihood (by Fellner and Schall's steps)."""
    x, term_of = np.hstack(terms), np.repeat(np.arange(len(terms)), [term.shape[1] for term in terms])
    of_clusters = (y.var() + 1e-12) / (len(terms) + 1)
    variance = np.full(len(term_of), of_clusters)
    for _ in range(STEPS):
        precision = 1 / (of_clusters * from_clusters + from_counting)
        factor = Factor.dense(x[surveyed], precision, 1 / variance)
        mean, (of_rows, of_columns) = factor.solve(x[surveyed].T @ (precision * y)), factor.variances()
        size, learned = np.bincount(term_of, mean**2), np.bincount(term_of, 1 - of_columns / variance)
        variance = np.maximum(size / np.maximum(learned, 1e-12), 1e-14)[term_of]
        pull = precision * (y - x[surveyed] @ mean)
        of_clusters *= from_clusters @ pull**2 / (from_clusters @ (precision * (1 - precision * of_rows)))
    return np.asarray(x @ mean)
