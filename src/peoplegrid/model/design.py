"""What a preset makes of a survey, and what both presets share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from peoplegrid.config.model import Model
from peoplegrid.core.errors import InputError
from peoplegrid.model.adjustments import Adjustments
from peoplegrid.model.approximate.propagation import Approximation, Problem
from peoplegrid.model.groups import Groups
from peoplegrid.model.linear import LinearModel
from peoplegrid.model.observations import Counts
from peoplegrid.model.posterior import Constants, Posterior, PosteriorDraws
from peoplegrid.model.regressors import KNOTS, Regressors
from peoplegrid.model.terms import Loadings, Table, indicators, type_labels
from peoplegrid.model.weights import area_columns, exposure_columns, likelihood_weights
from peoplegrid.prepare.prepared import Prepared, Survey

FEWEST_IN_TRAINING = 2  # usable clusters behind the prediction of a fold
GROUP_NOISE_SD = 0.25  # of the log residual scale between variance groups


class Design(ABC):
    """A subclass sets `regressors`, `constants`, `linear`, `counts` and `data`, which is what the likelihood needs.

    Draws of Stan's variables have the axes of chain and draw first.
    """

    program: ClassVar[str]
    warmup: ClassVar[int]
    samples: ClassVar[int]
    sigma_by: ClassVar[str]
    derived: ClassVar[tuple[str, ...]] = ()  # what `residual` reads from Stan besides the variables of `prior`
    regressors: Regressors
    constants: Constants
    linear: LinearModel
    counts: Counts
    data: dict[str, Any]

    def __init__(self, model: Model, by_settlement: list[str], prepared: Prepared, survey: Survey, adjust: Adjustments):
        if survey.n_usable < FEWEST_IN_TRAINING:
            raise InputError(
                f"A validation fold leaves only {survey.n_usable} cluster(s) with both people and exposure to learn "
                "from. Use more and smaller folds, or set `validation.folds` to 0."
            )
        self.order = np.argsort(-survey.clusters["count"].to_numpy(), kind="stable")
        self.whole_survey = survey.subset(self.order)
        self.survey = self.whole_survey.subset(self.whole_survey.clusters.exposure.to_numpy() > 0)
        self.model, self.prepared, self.labels, self.adjust = model, prepared, prepared.labels, adjust
        self.pieces, self.count = self.survey.pieces, self.survey.clusters["count"].to_numpy(float)
        self.mass = self.pieces.exposure * self.pieces.share
        self.groups, sigma_by = Groups.occupied(prepared), model.sigma_by or self.sigma_by
        self.n_types, self.n_groups = len(self.labels.types), len(self.groups)
        self.group = self.groups.of(self.pieces.type, self.pieces.region)
        self.variance_group = self.groups.keys("type" in sigma_by, int("region" in sigma_by))
        self.surveyed_type = np.bincount(self.pieces.type, minlength=self.n_types) > 0
        names = self.labels.covariates
        self.covariates = [j for j, name in enumerate(names) if model.covariates is None or name in model.covariates]
        self.by_type = [j for j, column in enumerate(self.covariates) if names[column] in by_settlement]
        self.spacings: list[int] = []  # of the lattices, if the preset has spatial fields
        self.build()

    @abstractmethod
    def build(self) -> None: ...

    @abstractmethod
    def prior(self, shape: tuple[int, ...], rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Draws of Stan's variables from the prior."""

    @abstractmethod
    def residual(self, stan: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The fields of `PosteriorDraws` that are not tables of the linear model."""

    @abstractmethod
    def own_parameters(self, stan: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Named draws, beside those of the linear model."""

    @abstractmethod
    def hyperparameters(self) -> tuple[np.ndarray, np.ndarray]:
        """A guess at the sampler's vector `hyper`, and its prior sds. It needs `sampler_data` to have been called."""

    @abstractmethod
    def problem(self) -> Problem:
        """The model as the approximate fit takes it."""

    @abstractmethod
    def variables(self, fitted: Approximation) -> dict[str, np.ndarray]:
        """The approximate fit's draws as the variables of `prior`."""

    def sampler_data(self) -> dict[str, Any]:
        return self.data | self.linear.sampler_data(self.counts, self.data["weight"])

    def counts_data(self, weight: np.ndarray) -> dict[str, Any]:
        """The data of stan/blocks/counts_data.stan, but for the noise."""
        return self.counts.stan_data() | {"n": len(weight), "weight": weight, "n_terms": len(self.linear.varying)}

    def weights(self, loadings: Loadings, scores: np.ndarray, level: sparse.csr_array) -> np.ndarray:
        types = (level @ self.groups.basis(True, 0)).toarray()
        clusters = self.survey.clusters
        explained = [*map(loadings.mean, scores), 2 * types, exposure_columns(clusters)]
        if self.spacings:
            explained.append(area_columns(clusters))
        return likelihood_weights(clusters, np.column_stack(explained))

    def variance_columns(self, level: sparse.csr_array) -> np.ndarray:
        """Each cluster's share in each variance group; no columns if there is only one."""
        shares = (level @ indicators(self.variance_group)).toarray()
        return np.asarray(shares if shares.shape[1] > 1 else shares[:, :0])

    def variance_names(self) -> list[str]:
        """The names of the columns of `variance_columns`."""
        by, types, regions = self.model.sigma_by or self.sigma_by, self.groups.types, self.groups.regions
        names = []
        for group in np.unique(self.variance_group, return_index=True)[1]:
            kind, path = self.labels.types[types[group]], self.labels.regions[regions[group]]
            parts = [f"type={kind}"] if "type" in by else []
            if "region" in by and path:
                parts.append(f"region={path[0]}")
            names.append(",".join(parts))
        return names if len(names) > 1 else []

    def parameters(self, stan: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The draws that the summary lists, by name."""
        named = self.linear.named(stan, rng)
        for total, change in zip(type_labels(self.labels, "intercept"), type_labels(self.labels, "type"), strict=True):
            if change in named:
                named[total] = named["intercept"] + named.pop(change)
        return self.own_parameters(stan, rng) | dict(sorted(named.items(), key=lambda item: item[0].split("[")[0]))

    def posterior(self, stan: dict[str, np.ndarray], rng: np.random.Generator) -> Posterior:
        """From one axis of draws."""
        tables: dict[Table, np.ndarray] = self.linear.tables(self.linear.coefficients(stan, rng))
        tables["index_slope"] -= stan["coefficient"] @ self.linear.common_slope
        effect = tables["effect"].reshape(self.n_types, len(self.regressors), KNOTS, len(stan["scale"]))
        draws = PosteriorDraws(
            effect,
            tables["level"],
            tables["index_slope"],
            tables["source"],
            tables["growth"],
            **self.residual(stan, rng),
        )
        return Posterior(self.regressors, self.constants, draws)


def places(clusters: pd.DataFrame) -> np.ndarray:
    """(clusters, 2) coordinates. Without any, a cluster is close to the others of its region."""
    return np.where(clusters[["x", "y"]].isna(), clusters[["region", "region"]], clusters[["x", "y"]]).astype(float)


def normal_prior(name: str, mean: ArrayLike, sd: ArrayLike, x: np.ndarray) -> dict[str, Any]:
    """Stan's data for coefficients of the columns `x` with normal priors."""
    mean, sd = np.broadcast_to(mean, x.shape[1]), np.broadcast_to(sd, x.shape[1])
    return {f"n_{name}": x.shape[1], f"x_{name}": x, f"{name}_mean": mean, f"{name}_sd": sd}


def draw_normal(data: dict[str, Any], name: str, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return rng.normal(data[f"{name}_mean"], data[f"{name}_sd"], (*shape, len(data[f"{name}_sd"])))
