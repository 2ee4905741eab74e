"""The one generator of draws, for tiles, zones, calibration and validation. It adds no Poisson noise."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from peoplegrid.core.files import Arrays
from peoplegrid.draws.kernel import Workspace, aligned, generate, regressors_in_use
from peoplegrid.draws.recipe import FeatureArrays, Features, Recipe, RecipeArrays


@dataclass(frozen=True)
class Selection:
    """Sets of weighted cells: set s is `cell[first[s]:first[s + 1]]`."""

    cell: np.ndarray
    weight: np.ndarray
    first: np.ndarray

    def __len__(self) -> int:
        return len(self.first) - 1

    @property
    def owner(self) -> np.ndarray:
        """The set of each entry."""
        return np.repeat(np.arange(len(self)), np.diff(self.first))

    def sets(self, which: slice) -> Self:
        first = self.first[which.start : which.stop + 1]
        return type(self)(self.cell[first[0] : first[-1]], self.weight[first[0] : first[-1]], first - first[0])

    def entries(self, is_kept: np.ndarray) -> Self:
        """The same sets, with only the entries that a mask selects."""
        kept = np.flatnonzero(is_kept)
        return type(self)(self.cell[kept], self.weight[kept], np.searchsorted(kept, self.first))

    @classmethod
    def by_code(cls, code: np.ndarray, n_sets: int) -> Self:
        """Whole cells, each in the set that its code names."""
        order = np.argsort(code, kind="stable")
        return cls.by_owner(code[order], order, np.ones(len(order)), n_sets)

    @classmethod
    def by_owner(cls, owner: np.ndarray, cell: np.ndarray, weight: np.ndarray, n_sets: int) -> Self:
        """From entries that are sorted by their set."""
        return cls(cell, weight, np.searchsorted(owner, np.arange(n_sets + 1)))

    @classmethod
    def each(cls, cell: np.ndarray, weight: np.ndarray) -> Self:
        """Every cell as a set of its own."""
        return cls(cell, weight, np.arange(len(cell) + 1))

    @classmethod
    def together(cls, cell: np.ndarray, weight: np.ndarray) -> Self:
        """All the cells as one set."""
        return cls(cell, weight, np.array([0, len(cell)]))

    @classmethod
    def consecutive(cls, first: np.ndarray) -> Self:
        """Whole cells `first[s]` to `first[s + 1] - 1`."""
        return cls(np.arange(first[0], first[-1]), np.ones(first[-1] - first[0]), first - first[0])


def draw_sums(features: Features, recipe: Recipe, selection: Selection, *, noisy: bool = True) -> np.ndarray:
    """Expected people, (sets, draws). Without `noisy`, cell and patch noise is averaged out."""
    return _run(features, recipe, selection, noisy, np.empty((0, 5), np.float32))


def draw_sums_and_moments(features: Features, recipe: Recipe, selection: Selection) -> tuple[np.ndarray, np.ndarray]:
    """The sums, and the (cells, 5) moments that `quantiles.cell_summaries` takes; their first column is the mean."""
    moments = np.empty((len(selection.cell), 5), np.float32)
    return _run(features, recipe, selection, True, moments), moments


def _run(features: Features, recipe: Recipe, selection: Selection, noisy: bool, moments: np.ndarray) -> np.ndarray:
    sums = aligned((len(selection), recipe.n_draws), np.float64)
    sums[:] = 0
    # In stored order, neighbours share their nodes and patches, and a cell that is in several sets is generated once.
    order = slice(None) if len(moments) else np.argsort(selection.cell, kind="stable")
    cell, weight, owner = selection.cell[order], selection.weight[order], selection.owner[order]

    def run(features: Features, recipe: Recipe, cell: np.ndarray, draws: Sequence[int], moments: np.ndarray) -> None:
        square_bin = np.empty((0, 0), np.uint8) if features.square_bin is None else features.square_bin
        generate(
            features=FeatureArrays(*_contiguous(features, FeatureArrays._fields)),
            square_bin=np.ascontiguousarray(square_bin),
            recipe=RecipeArrays(*_contiguous(recipe, RecipeArrays._fields)),
            n_regressors=regressors_in_use(recipe.effect[..., draws[0] : draws[1]]),
            work=Workspace.of(recipe),
            cell=np.ascontiguousarray(cell, np.int64),
            weight=np.ascontiguousarray(weight, np.float64),
            owner=owner,
            thin_factor=None if noisy else np.exp(recipe.thin[1] + 0.5 * recipe.thin[2] ** 2),
            first_draw=draws[0],
            last_draw=draws[1],
            sums=sums,
            moments=moments,
        )

    if recipe.member_first is None or recipe.member_settings is None:
        run(features, recipe, cell, (0, recipe.n_draws), moments)
        return sums
    distinct, cell = np.unique(cell, return_inverse=True)
    selected, of_members = features.take(distinct), np.empty((len(recipe.member_settings), *moments.shape), "f4")
    for number, draws in enumerate(itertools.pairwise(recipe.member_first.tolist())):
        own = replace(recipe, settings=recipe.member_settings[number])
        run(selected.member(number), own, cell, draws, of_members[number])
    if len(moments):
        moments[:] = _mixed_moments(of_members, np.diff(recipe.member_first) / recipe.n_draws)
    return sums


def _mixed_moments(of_members: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The moments of a mixture, from the (members, cells, 5) moments of its members."""
    from scipy.special import ndtr, ndtri  # queries need no moments, and start faster without SciPy

    mean, log_mean, log_sd, empty, thinness = np.moveaxis(of_members, -1, 0)
    inhabited = share[:, None] * (1 - empty) + 1e-12
    inhabited /= inhabited.sum(axis=0)
    centre = (inhabited * log_mean).sum(axis=0)
    sd = np.sqrt((inhabited * (log_sd**2 + (log_mean - centre) ** 2)).sum(axis=0))
    thin = np.clip((inhabited * ndtr(thinness)).sum(axis=0), 1e-9, 1 - 1e-9)
    return np.column_stack([share @ mean, centre, sd, share @ empty, ndtri(thin)])


def _contiguous(arrays: Arrays, names: Sequence[str]) -> list[np.ndarray]:
    return [np.ascontiguousarray(getattr(arrays, name)) for name in names]
