"""A fit as prediction needs it. Both presets take this form."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from peoplegrid.core.files import Arrays
from peoplegrid.model.regressors import Regressors
from peoplegrid.prepare.prepared import Cells, DisplacedPieces, Pieces

# Above one standard deviation the density index rises faster by this much. Regions differ more in their densest places
# than a straight line through their villages would say, and those places hold many people but few clusters.
STEEPER_IN_CITIES = 0.5
NEVER = -9.0  # the probit of what does not happen


@dataclass(frozen=True)
class Constants(Arrays):
    """What is settled before sampling, from the survey's layout and the pilot regression."""

    index_effect: np.ndarray  # (types, regressors, knots): with `index_level`, gives a cell's density index
    index_level: np.ndarray  # (types,)
    index_range: np.ndarray  # (2,)
    exposure_range: np.ndarray  # (3,): lowest, typical and highest log exposure of a surveyed cell
    cell_exposure: np.ndarray  # (): typical of the map's cells, if pieces are whole clusters; else infinite
    group_code: np.ndarray  # (groups,): see `Groups`
    variance_group: np.ndarray  # (groups,)
    surveyed_type: np.ndarray  # bool (types,)
    patch_shift: np.ndarray  # (): log2 of a patch's side in cells
    mean_one: np.ndarray  # (): whether a cell's noise has mean one, or else median one

    def density_index(self, regressors: Regressors, scores: np.ndarray, types: np.ndarray) -> np.ndarray:
        total = self.index_level[types] + regressors.total_effect(self.index_effect, scores, types)
        total = np.clip(total, *self.index_range)
        return np.asarray(total + STEEPER_IN_CITIES * np.maximum(total - 1, 0))

    def log_exposure(self, cells: Cells) -> np.ndarray:
        low, typical, high = self.exposure_range
        return np.asarray(np.clip(np.log(cells.exposure), low, high) - typical)

    def concentration(self, cells: Cells) -> np.ndarray:
        """1 for a cell; for a piece that is a whole cluster, one over the number of cells that it stands for."""
        whole = np.where(isinstance(cells, Pieces), np.minimum(1, self.cell_exposure / cells.exposure), 1)
        return whole * cells.concentration if isinstance(cells, DisplacedPieces) else whole


@dataclass(frozen=True)
class PosteriorDraws(Arrays):
    """Tables of draws; the draw is the last axis unless stated."""

    effect: np.ndarray  # (types, regressors, knots, draws)
    level: np.ndarray  # (groups, draws)
    slope: np.ndarray  # (groups, draws): of log density on the density index
    classes: np.ndarray  # (rows of `EffectClasses`, draws): the intercepts of the config's `effects`
    source: np.ndarray  # (sources, draws): log coverage
    growth: np.ndarray  # (rates, draws): log growth a year
    node_key: np.ndarray  # (nodes,), sorted
    node: np.ndarray  # (nodes, draws)
    field_sd: np.ndarray  # (fields, lattices, draws)
    log_cv: np.ndarray  # (variance groups, draws): log coefficient of variation of a typical cell's noise
    log_cv_slopes: np.ndarray  # (2,): its mean slopes on log exposure and on the density index
    thin: np.ndarray  # (3, draws): the probit of a patch being thin; the mean and sd of its log factor then
    thinness_slopes: np.ndarray  # (2,): the probit's mean slopes on log exposure and on the density index
    emptiness: np.ndarray  # (groups or 0, draws): the probit of a patch being empty
    emptiness_slopes: np.ndarray  # its mean slopes on the scores of the regressors, and then of vacancy's own
    slip: np.ndarray  # (clusters,): the probability that each count of the fitted survey is a gross error

    @classmethod
    def plain(cls, n_clusters: int, **tables: np.ndarray) -> Self:
        """A lognormal model, with no patches or slips, and with no fields unless they are among the `tables`."""
        _, n_regressors, _, n_draws = tables["effect"].shape
        absent = {
            "node_key": np.empty(0, np.int64),
            "node": np.empty((0, n_draws)),
            "field_sd": np.empty((2, 0, n_draws)),
            "log_cv_slopes": np.zeros(2),
            "thin": np.tile([[NEVER], [0], [0]], n_draws),
            "thinness_slopes": np.zeros(2),
            "emptiness": np.empty((0, n_draws)),
            "emptiness_slopes": np.zeros(n_regressors),
            "slip": np.zeros(n_clusters),
        }
        return cls(**absent | tables)


@dataclass(frozen=True)
class OffMapDraws(Arrays):
    """The same for people off the map. Their fields are among the nodes of `PosteriorDraws`."""

    effect: np.ndarray  # (1, regressors, knots, draws)
    level: np.ndarray  # (regions, draws): log people in an unsettled cell, where there are any
    emptiness: np.ndarray  # (regions, draws): the probit of there being none
    emptiness_slopes: np.ndarray  # (regressors,): its mean slopes on the scores
    log_cv: np.ndarray  # (draws,): log coefficient of variation of a square's noise
    finest_lattice: np.ndarray  # (): the first that carries their fields


@dataclass(frozen=True)
class Posterior(Arrays):
    regressors: Regressors
    constants: Constants
    draws: PosteriorDraws
    vacancy_regressors: Regressors | None = None  # those that explain vacancy alone
    off_map_regressors: Regressors | None = None
    off_map: OffMapDraws | None = None
