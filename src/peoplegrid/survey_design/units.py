"""What is known of the units of a sampling frame before they are counted."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import shapely
from scipy.special import ndtri
from scipy.stats import rankdata

from peoplegrid.core.files import Arrays
from peoplegrid.draws.generator import Selection
from peoplegrid.draws.recipe import Features
from peoplegrid.geo.coverage import Runs, cover
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import heaviest, under
from peoplegrid.model.priors import DefaultPriors


@dataclass(frozen=True)
class Land:
    """The settled cells of a config, in order of key, and their layers."""

    grid: Grid
    mapped: Runs
    keys: np.ndarray
    exposure: np.ndarray
    covariates: np.ndarray  # (cells, covariates)
    groups: np.ndarray  # (cells, groupings): the codes of the settlement type and of each level of regions

    def select(self, shapes: np.ndarray) -> Selection:
        runs = cover(self.grid, shapes)
        run, cell = under(runs, self.keys, self.grid.width)
        return Selection.by_owner(runs.owner[run], cell, runs.share[run], len(shapes))


@dataclass(frozen=True)
class Units(Arrays):
    row: np.ndarray  # fractional, of a point inside the unit
    col: np.ndarray
    area: np.ndarray  # in cells
    exposure: np.ndarray
    layers: np.ndarray  # (units, layers): the mean log exposure of its settled cells, and their mean covariates
    groups: np.ndarray  # as `Land.groups`, where most of its exposure lies; -1 without exposure
    people: np.ndarray  # expected; without a map of people, the exposure times a guess at the people in a unit of it
    noise: np.ndarray  # the variance of log people around what any survey of other places could predict
    density_index: np.ndarray  # as that of `Features`; without a map of people, from the exposure of its cells

    def __len__(self) -> int:
        return len(self.row)

    @classmethod
    def of(cls, shapes: np.ndarray, land: Land, people_per_exposure: float = 1) -> Self:
        """From shapes in the grid's CRS."""
        grid, cells, n = land.grid, land.select(shapes), len(shapes)
        owner, mass = cells.owner, cells.weight * land.exposure[cells.cell]
        exposure = np.bincount(owner, mass, n)
        layers = [np.log(land.exposure[cells.cell]), *land.covariates[cells.cell].T]
        means = np.column_stack([np.bincount(owner, mass / exposure[owner] * layer, n) for layer in layers])
        crowding = means[exposure > 0, 0] if exposure.any() else np.zeros(1)
        row, col = grid.position(*shapely.bounds(shapely.point_on_surface(shapes))[:, :2].T)
        return cls(
            row=row,
            col=col,
            area=shapely.area(shapes) / (grid.cell_width * grid.cell_height),
            exposure=exposure,
            layers=means,
            groups=np.column_stack([heaviest(owner, codes, mass, n) for codes in land.groups[cells.cell].T]),
            people=exposure * people_per_exposure,
            noise=_noise(owner, mass, DefaultPriors.cell_cv**2, n),
            density_index=(means[:, 0] - crowding.mean()) / (crowding.std() or 1) * (exposure > 0),
        )

    def with_map(self, cells: Selection, mean: np.ndarray, features: Features) -> Self:
        """With what a fitted map knows. `cells` selects each unit's rows of the map's `mean` and `features`."""
        owner, people, n = cells.owner, cells.weight * mean[cells.cell], len(self)
        total, index = (np.bincount(owner, people * values, n) for values in (1, features.density_index[cells.cell]))
        noise = _noise(owner, people, np.expm1(features.noise_sd[cells.cell].astype(float) ** 2), n)
        return replace(self, people=total, noise=noise, density_index=index / np.where(total > 0, total, 1))

    def scores(self) -> np.ndarray:
        """The layers as normal scores; zero for a unit without exposure."""
        scores, is_settled = np.zeros(self.layers.shape), self.exposure > 0
        scores[is_settled] = ndtri(rankdata(self.layers[is_settled].round(5), axis=0) / (is_settled.sum() + 1))
        return scores


def _noise(owner: np.ndarray, people: np.ndarray, squared_cv: np.ndarray | float, n: int) -> np.ndarray:
    """The variance of the log of each owner's sum of cells that vary independently."""
    total = np.bincount(owner, people, n)
    return np.log1p(np.bincount(owner, people**2 * squared_cv, n) / np.where(total > 0, total, 1) ** 2)
