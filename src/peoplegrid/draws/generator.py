"""The one generator of draws, for tiles, zones, calibration and validation. It adds no Poisson noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from peoplegrid.core.files import Arrays
from peoplegrid.draws.kernel import generate
from peoplegrid.draws.recipe import FeatureArrays, Features, Recipe, RecipeArrays


@dataclass(frozen=True)
class Selection:
    """Sets of weighted cells: set s is `cell[first[s]:first[s + 1]]`. Neighbours in a row are generated fastest."""

    cell: np.ndarray
    weight: np.ndarray
    first: np.ndarray

    def __len__(self) -> int:
        return len(self.first) - 1

    @property
    def owner(self) -> np.ndarray:
        """The set of each entry."""
        return np.repeat(np.arange(len(self)), np.diff(self.first))

    @classmethod
    def by_owner(cls, owner: np.ndarray, cell: np.ndarray, weight: np.ndarray, n_sets: int) -> Self:
        """From entries that are sorted by their set."""
        return cls(cell, weight, np.searchsorted(owner, np.arange(n_sets + 1)))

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
    sums = np.zeros((len(selection), recipe.n_draws))
    generate(
        features=FeatureArrays(**_contiguous(features)),
        recipe=RecipeArrays(**_contiguous(recipe)),
        cell=np.ascontiguousarray(selection.cell, np.int64),
        weight=np.ascontiguousarray(selection.weight, np.float64),
        first=np.ascontiguousarray(selection.first, np.int64),
        noisy=noisy,
        first_draw=0,
        last_draw=recipe.n_draws,
        sums=sums,
        moments=moments,
    )
    return sums


def _contiguous(arrays: Arrays) -> dict[str, np.ndarray]:
    return {name: np.ascontiguousarray(array) for name, array in arrays.arrays().items()}
