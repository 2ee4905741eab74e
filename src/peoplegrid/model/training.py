"""The clusters that a model is fitted to, and what the config says of that model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from peoplegrid.config import Config
from peoplegrid.config.model import Model, Normal
from peoplegrid.core.errors import InputError
from peoplegrid.model import lattice
from peoplegrid.model.adjustments import Adjustments, adjustments
from peoplegrid.model.classes import EffectClasses
from peoplegrid.model.groups import Groups
from peoplegrid.model.ladder import SurveyQuantiles
from peoplegrid.model.regressors import Regressors
from peoplegrid.model.terms import Loadings, indicators
from peoplegrid.model.weights import area_columns, exposure_columns, likelihood_weights
from peoplegrid.prepare.prepared import Labels, Pieces, Prepared, Survey, refuse_too_few

FEWEST_IN_TRAINING = 2  # usable clusters behind the prediction of a fold; a residual variance needs two
MOST_UNPLACED = 0.2  # of clusters; with more that have no geometry, a field would be little but noise
MOST_LUMPS = 0.05  # of clusters; with more whose exposure is all in one piece, pieces say nothing of the size of cells


@dataclass(frozen=True)
class Training:
    model: Model
    prepared: Prepared
    adjust: Adjustments
    order: np.ndarray  # of the clusters that were given, by falling count, which is how Stan takes them
    whole_survey: Survey  # in that order
    survey: Survey  # those of them that have exposure
    groups: Groups
    covariates: list[int]  # the columns of `Cells.covariates` that the model uses
    by_type: list[int]  # positions in `covariates` of those that have a slope for each settlement type
    priors_by_layer: dict[str, Normal]  # of the slopes that the config gives one

    @classmethod
    def of(cls, config: Config, model: Model, prepared: Prepared, survey: Survey) -> Self:
        refuse_too_few(prepared.survey.n_usable, has_survey=config.survey is not None)
        if survey.n_usable < FEWEST_IN_TRAINING:
            raise InputError(
                f"A validation fold leaves only {survey.n_usable} cluster(s) with both people and exposure to learn "
                "from. Use more and smaller folds, or set `validation.folds` to 0."
            )
        adjust, names = adjustments(config, prepared).after_revisits(survey.clusters), prepared.labels.covariates
        order = np.argsort(-survey.clusters["count"].to_numpy(), kind="stable")
        whole = survey.subset(order)
        exposed = whole.subset(whole.clusters.exposure.to_numpy() > 0)
        parts = prepared.labels.component_names
        used = names if model.covariates is None else [name for entry in model.covariates for name in parts(entry)]
        covariates = [j for j, name in enumerate(names) if name in used]
        marked = [name for entry, layer in config.covariates.items() if layer.by_settlement for name in parts(entry)]
        by_type = [j for j, column in enumerate(covariates) if names[column] in marked]
        priors = {name: layer.prior for name, layer in config.covariates.items() if layer.prior}
        return cls(
            model, prepared, adjust, order, whole, exposed, Groups.occupied(prepared), covariates, by_type, priors
        )

    @property
    def labels(self) -> Labels:
        return self.prepared.labels

    @property
    def pieces(self) -> Pieces:
        return self.survey.pieces

    @property
    def count(self) -> np.ndarray:
        return self.survey.clusters["count"].to_numpy(float)

    @property
    def with_exposure(self) -> np.ndarray:
        """The row of each cluster of `survey` among those that were given."""
        return np.asarray(self.order[self.whole_survey.clusters.exposure.to_numpy() > 0])

    @property
    def classes(self) -> EffectClasses:
        return self.adjust.classes

    @property
    def class_entries(self) -> dict[str, np.ndarray]:
        """`EffectClasses.entries` of the effects that the model uses."""
        used = [] if self.model.preset == "textbook" else self.model.effects
        return {name: rows for name, rows in self.classes.entries.items() if used is None or name in used}

    @property
    def sizes(self) -> dict[int, float]:
        """The sd of the scores of each column that is a principal component. Lesser ones are so shrunk more."""
        labels = self.labels
        named = {
            name: sd
            for entry, sds in labels.components.items()
            for name, sd in zip(labels.component_names(entry), sds, strict=True)
        }
        return {column: named[name] for column, name in enumerate(labels.covariates) if name in named}

    def slope_priors(self, regressors: Regressors) -> dict[int, Normal]:
        """By regressor."""
        names = regressors.names(self.labels.columns)
        return {j: self.priors_by_layer[name] for j, name in enumerate(names) if name in self.priors_by_layer}

    @cached_property
    def by_exposure(self) -> Loadings:
        """Averages over each cluster's pieces. As weights of pieces, its shares give each cluster the same say."""
        return Loadings(self.pieces, self.pieces.exposure * self.pieces.share)

    @cached_property
    def quantiles(self) -> SurveyQuantiles:
        return SurveyQuantiles.on_map(self.pieces, self.by_exposure.share, self.prepared.cells)

    @property
    def surveyed_type(self) -> np.ndarray:
        return np.bincount(self.pieces.type, minlength=len(self.labels.types)) > 0

    @property
    def is_located(self) -> bool:
        return int((self.pieces.row < 0).sum()) <= MOST_UNPLACED * len(self.count)

    @property
    def in_cells(self) -> bool:
        """Whether pieces are like the map's cells. A point, or a cluster without geometry, is one large piece."""
        return self.is_located and float(np.mean(self.survey.clusters.get("is_lump", 0))) <= MOST_LUMPS

    @property
    def spacings(self) -> list[int]:
        """Those of the lattices; none if there are no spatial fields."""
        grid, is_spatial = self.prepared.grid, self.model.spatial and self.model.preset != "textbook"
        return lattice.spacings(max(grid.shape)) if grid and is_spatial and self.is_located else []

    def weights(self, average: Loadings, scores: np.ndarray, level: sparse.csr_array) -> np.ndarray:
        """The power of each cluster's likelihood. `level` is the clusters' loadings on the groups."""
        clusters, types = self.survey.clusters, (level @ self.groups.basis(True, 0)).toarray()
        explained = [*map(average.mean, scores), 2 * types, exposure_columns(clusters)]
        if self.spacings:
            explained.append(area_columns(clusters))
        return likelihood_weights(clusters, np.column_stack(explained))

    @property
    def sigma_by(self) -> str:
        return self.model.sigma_by or ("none" if self.model.preset == "textbook" else "type")

    @property
    def variance_group(self) -> np.ndarray:
        """That of each group."""
        return self.groups.keys("type" in self.sigma_by, int("region" in self.sigma_by))

    def variance_columns(self, level: sparse.csr_array) -> np.ndarray:
        """Each cluster's share in each variance group; no columns if there is only one."""
        shares = (level @ indicators(self.variance_group)).toarray()
        return np.asarray(shares if shares.shape[1] > 1 else shares[:, :0])

    def variance_names(self) -> list[str]:
        """The names of the columns of `variance_columns`."""
        names = self.groups.names("type" in self.sigma_by, int("region" in self.sigma_by))
        return names if len(names) > 1 else []
