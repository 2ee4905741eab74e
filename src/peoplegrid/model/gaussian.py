"""The normal posterior of any regression with normal priors, by nested dissection and a multifrontal Cholesky factor.

SciPy's sparse solvers give no marginal variances, and the approximate fit needs that of every row in every iteration.

The rows are halved again and again by place. A column is eliminated in the smallest part that holds all of its rows: a
fine lattice node within a few clusters, a region further up, and a covariate in the whole survey. Each part is a
*front*: a small dense matrix over its `own` columns and the `rest` that its rows share with other parts. A dense
regression is one front.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeVar

import numba
import numpy as np
from scipy import linalg, sparse

from peoplegrid.core.threads import in_threads

T = TypeVar("T")
# A part is not halved if it has few rows, or if it has few columns and its rows fit the processor's cache. By
# measurement, copying between more fronts then costs more than it saves.
FEW_ROWS, FEW_COLUMNS, MOST_ROWS = 48, 256, 1024


@dataclass
class Front:
    own: np.ndarray
    rest: np.ndarray
    children: list[tuple[int, np.ndarray]]  # the number of each, and where its `rest` lies in own + rest
    rows: np.ndarray | None  # these two only in a part that is not halved
    x: sparse.csr_array | np.ndarray | None  # (rows, own + rest)

    def dense_rows(self) -> np.ndarray:
        assert self.x is not None
        return self.x if isinstance(self.x, np.ndarray) else self.x.toarray()


def dissect(x: sparse.csr_array, places: np.ndarray) -> list[Front]:
    """The fronts of a design matrix, children before their parent. `places` is (rows, 2)."""
    fronts: list[Front] = []
    rows_of_column = np.bincount(x.indices, minlength=x.shape[1])
    position = np.empty(x.shape[1], np.uint32)

    def add(rows: np.ndarray) -> np.ndarray:
        """Add the front of these rows, and return how many of them each column has."""
        part = x[rows] if len(rows) <= MOST_ROWS else None
        seen = np.zeros(x.shape[1], np.int64) if part is None else np.bincount(part.indices, minlength=x.shape[1])
        is_leaf = part is not None and (len(rows) <= FEW_ROWS or np.count_nonzero(seen) <= FEW_COLUMNS)
        children, columns = [], np.flatnonzero(seen)
        if not is_leaf:
            along = np.ptp(places[rows], axis=0).argmax()
            seen = np.zeros_like(seen)
            for half in np.array_split(rows[np.argsort(places[rows, along], kind="stable")], 2):
                seen += add(half)
                children.append(len(fronts) - 1)
            columns = np.union1d(*(fronts[child].rest for child in children))
        if len(rows) == x.shape[0]:  # columns that no row has belong to the whole
            columns = np.union1d(columns, np.flatnonzero(rows_of_column == 0))
        is_own = seen[columns] == rows_of_column[columns]
        own, rest = columns[is_own], columns[~is_own]
        position[np.append(own, rest)] = np.arange(len(columns))
        front = Front(own, rest, [(child, position[fronts[child].rest]) for child in children], None, None)
        if is_leaf and part is not None:
            front.rows = rows
            front.x = sparse.csr_array(
                (part.data, position[part.indices].astype(np.int32), part.indptr), (len(rows), len(columns))
            )
        fronts.append(front)
        return seen

    add(np.arange(x.shape[0]))
    return fronts


class Factor:
    """The factorisation of the precision matrix H = X' diag(`row_precision`) X + diag(`prior_precision`)."""

    def __init__(
        self, fronts: list[Front], row_precision: np.ndarray, prior_precision: np.ndarray, threads: int = 1
    ) -> None:
        self.fronts, self.row_precision, self.prior_precision = fronts, row_precision, prior_precision
        self.threads = threads if len(row_precision) > MOST_ROWS else 1
        # Given the rest, a front's own coefficients have the mean -regression @ rest and the covariance root @ root'.
        self.roots = [np.empty((0, 0))] * len(fronts)
        self.regressions = [np.empty((0, 0))] * len(fronts)
        self._eliminate(len(fronts) - 1, self.threads)

    @classmethod
    def dense(cls, x: np.ndarray, row_precision: np.ndarray, prior_precision: np.ndarray) -> Self:
        whole = Front(np.arange(x.shape[1]), np.empty(0, int), [], np.arange(len(x)), x)
        return cls([whole], row_precision, prior_precision)

    @property
    def log_determinant(self) -> float:
        return float(-2 * sum(np.log(root.diagonal()).sum() for root in self.roots))

    def _eliminate(self, number: int, threads: int) -> np.ndarray:
        """Factorise a front and all below it, and return the precision that they give its `rest`."""
        front = self.fronts[number]
        k, size = len(front.own), len(front.own) + len(front.rest)
        if front.x is not None:
            x = front.dense_rows() * np.sqrt(self.row_precision[front.rows, None])
            h = x.T @ x  # NumPy sees that this is symmetric, and does half the work
        else:
            remainders = _each_child(lambda child: self._eliminate(child[0], threads // 2), front, threads)
            h = np.zeros((size, size))
            for (_, at), remainder in zip(front.children, remainders, strict=True):
                _add_at(h, at, remainder)
        h[range(k), range(k)] += self.prior_precision[front.own]
        root = linalg.lapack.dtrtri(np.linalg.cholesky(h[:k, :k]), lower=True)[0].T if k else np.empty((0, 0))
        whitened = root.T @ h[:k, k:]
        self.roots[number], self.regressions[number] = root, root @ whitened
        explained = whitened.T @ whitened
        return np.asarray(np.subtract(h[k:, k:], explained, out=explained))

    def solve(self, right: np.ndarray) -> np.ndarray:
        """H⁻¹ @ right, in the precision of `right`."""
        values = right.copy()
        for front, root, regression in zip(self.fronts, self.roots, self.regressions, strict=True):
            own = values[front.own]
            values[front.rest] -= regression.T.astype(right.dtype, copy=False) @ own
            values[front.own] = root.T.astype(right.dtype, copy=False) @ own
        return self.correlate(values)

    def correlate(self, values: np.ndarray) -> np.ndarray:
        """Turn columns of independent standard normals into draws of covariance H⁻¹, in place."""
        for front, root, regression in zip(self.fronts[::-1], self.roots[::-1], self.regressions[::-1], strict=True):
            root, regression = root.astype(values.dtype, copy=False), regression.astype(values.dtype, copy=False)
            values[front.own] = root @ values[front.own] - regression @ values[front.rest]
        return values

    def variances(self) -> tuple[np.ndarray, np.ndarray]:
        """The diagonals of X H⁻¹ X' and of H⁻¹, by Takahashi's recursion from the whole down to its parts."""
        found = np.empty(len(self.row_precision)), np.empty(len(self.prior_precision))
        self._fill_variances(len(self.fronts) - 1, np.empty((0, 0)), *found, self.threads)
        return found

    def _fill_variances(
        self, number: int, rest: np.ndarray, of_rows: np.ndarray, of_columns: np.ndarray, threads: int
    ) -> None:
        """Those of a front and all below it, from the covariance of its `rest`."""
        front, root, regression = self.fronts[number], self.roots[number], self.regressions[number]
        cross = -regression @ rest
        own = root @ root.T - cross @ regression.T
        of_columns[front.own] = own.diagonal()
        covariance = np.ascontiguousarray(np.block([[own, cross], [cross.T, rest]]))
        if front.x is not None:
            x = front.dense_rows()
            of_rows[front.rows] = np.einsum("ij,ij->i", x @ covariance, x)

        def descend(child: tuple[int, np.ndarray]) -> None:
            self._fill_variances(child[0], _taken_at(covariance, child[1]), of_rows, of_columns, threads // 2)

        _each_child(descend, front, threads)


def _each_child(work: Callable[[tuple[int, np.ndarray]], T], front: Front, threads: int) -> list[T]:
    """The two halves of a part are independent."""
    return list(in_threads(work, front.children, 2) if threads > 1 else map(work, front.children))


@numba.njit(cache=True, nogil=True)
def _add_at(matrix: np.ndarray, at: np.ndarray, part: np.ndarray) -> None:
    """matrix[np.ix_(at, at)] += part. NumPy takes five times as long, and lets no other thread run meanwhile."""
    for i in range(len(at)):
        for j in range(len(at)):
            matrix[at[i], at[j]] += part[i, j]


@numba.njit(cache=True, nogil=True)
def _taken_at(matrix: np.ndarray, at: np.ndarray) -> np.ndarray:
    """matrix[np.ix_(at, at)]"""
    part = np.empty((len(at), len(at)))
    for i in range(len(at)):
        for j in range(len(at)):
            part[i, j] = matrix[at[i], at[j]]
    return part
