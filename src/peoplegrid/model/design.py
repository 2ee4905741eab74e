"""What a preset makes of a survey, and what both presets share."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from peoplegrid.config.model import Model
from peoplegrid.errors import InputError
from peoplegrid.inputs.prepared import Prepared, Survey
from peoplegrid.model.adjustments import Adjustments
from peoplegrid.model.linear import LinearModel
from peoplegrid.model.posterior import Draws, Frame, Posterior
from peoplegrid.model.signals import KNOTS, Signals
from peoplegrid.model.terms import Loadings, Table, group_codes, group_keys, indicators, variance_groups
from peoplegrid.model.weights import likelihood_weights

FEWEST_CLUSTERS = 5
GROUP_NOISE_SD = 0.25  # of the log residual scale between variance groups


class Design(ABC):
    """A subclass sets `signals`, `frame`, `linear` and `data`. Draws of Stan's variables have the draw's axes first."""

    program: ClassVar[str]
    warmup: ClassVar[int]
    samples: ClassVar[int]
    sigma_by: ClassVar[str]
    signals: Signals
    frame: Frame
    linear: LinearModel
    data: dict[str, Any]

    def __init__(self, model: Model, by_settlement: list[str], prepared: Prepared, survey: Survey, adjust: Adjustments):
        exposed = survey.subset(survey.clusters.exposure.to_numpy() > 0)
        if (exposed.clusters["count"] > 0).sum() < FEWEST_CLUSTERS:
            raise InputError(
                f"Only {(exposed.clusters['count'] > 0).sum()} clusters have both people and exposure, and a fit needs "
                f"{FEWEST_CLUSTERS}. Check that the survey lies on the exposure layer, or use fewer validation folds."
            )
        self.survey = _by_falling_count(exposed)
        self.model, self.prepared, self.labels, self.adjust = model, prepared, prepared.labels, adjust
        self.pieces, self.count = self.survey.pieces, self.survey.clusters["count"].to_numpy(float)
        self.mass = self.pieces.exposure * self.pieces.share
        self.n_types, self.n_groups = len(self.labels.types), len(self.labels.types) * len(self.labels.regions)
        self.group = group_codes(self.pieces.type, self.pieces.region, self.labels)
        self.variance_group = variance_groups(self.labels, model.sigma_by or self.sigma_by)
        self.surveyed_type = np.bincount(self.pieces.type, minlength=self.n_types) > 0
        names = self.labels.covariates
        self.covariates = [j for j, name in enumerate(names) if model.covariates is None or name in model.covariates]
        self.by_type = [j for j, column in enumerate(self.covariates) if names[column] in by_settlement]
        self.build()

    @abstractmethod
    def build(self) -> None: ...

    @abstractmethod
    def prior(self, shape: tuple[int, ...], rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Draws of Stan's variables from the prior."""

    @abstractmethod
    def residual(self, stan: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The fields of `Draws` that are not tables of the linear model."""

    @abstractmethod
    def own_parameters(self, stan: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Named draws, beside those of the linear model."""

    @abstractmethod
    def start(self, rng: np.random.Generator) -> dict[str, Any]:
        """Initial values of the parameters that not both programs have."""

    def inits(self, rng: np.random.Generator) -> dict[str, Any]:
        """A scattered start for one chain."""
        noise = self.data["noise_mean"] + 0.3 * self.data["noise_sd"] * rng.standard_normal(self.data["n_noise"])
        varying = 0.1 * self.linear.typical_scale[self.linear.term_of] * rng.standard_normal(len(self.linear.term_of))
        return {"noise": noise, "varying": varying, "whitened": rng.normal(size=self.data["n_fixed"])} | self.start(rng)

    def weights(self, loadings: Loadings, scores: np.ndarray, level: sparse.csr_array) -> np.ndarray:
        types = (level @ indicators(group_keys(self.labels, True, 0))).toarray()
        return likelihood_weights(self.survey.clusters, np.column_stack([*map(loadings.mean, scores), 2 * types]))

    def variance_columns(self, level: sparse.csr_array) -> np.ndarray:
        """Each cluster's share in each variance group; no columns if there is only one."""
        shares = (level @ indicators(self.variance_group)).toarray()
        return np.asarray(shares if shares.shape[1] > 1 else shares[:, :0])

    def variance_names(self) -> list[str]:
        """The names of the columns of `variance_columns`."""
        by, n_regions = self.model.sigma_by or self.sigma_by, len(self.labels.regions)
        names = []
        for group in np.unique(self.variance_group, return_index=True)[1]:
            kind, path = self.labels.types[group // n_regions], self.labels.regions[group % n_regions]
            parts = [f"type={kind}"] * ("type" in by) + [f"region={name}" for name in path[: "region" in by]]
            names.append(",".join(parts))
        return names if len(names) > 1 else []

    def type_labels(self, name: str, prefix: str = "") -> list[str]:
        return [f"{name}[{prefix}type={kind}]" for kind in self.labels.types]

    def parameters(self, stan: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The draws that the summary lists, by name."""
        named = self.own_parameters(stan)
        for term, values in self.linear.coefficients(stan, rng):
            named |= {label: values[..., j] for j, label in enumerate(term.labels)}
        return named | {f"sd[{part.term.name}]": stan["scale"][..., j] for j, part in enumerate(self.linear.varying)}

    def posterior(self, stan: dict[str, np.ndarray], rng: np.random.Generator) -> Posterior:
        """From one axis of draws."""
        tables: dict[Table, np.ndarray] = self.linear.tables(self.linear.coefficients(stan, rng))
        effect = tables["effect"].reshape(self.n_types, len(self.signals), KNOTS, len(stan["fixed"]))
        draws = Draws(
            effect, tables["level"], tables["contrast"], tables["source"], tables["growth"], **self.residual(stan)
        )
        return Posterior(self.signals, self.frame, draws)


def _by_falling_count(survey: Survey) -> Survey:
    order = np.argsort(-survey.clusters["count"].to_numpy(), kind="stable")
    pieces = replace(survey.pieces, cluster=np.argsort(order)[survey.pieces.cluster])
    return Survey(
        survey.clusters.iloc[order].reset_index(drop=True), pieces.take(np.argsort(pieces.cluster, kind="stable"))
    )


def normal_prior(name: str, mean: list[float] | np.ndarray, sd: list[float] | np.ndarray) -> dict[str, np.ndarray]:
    """Stan's data for a vector with independent normal priors."""
    return {f"{name}_mean": np.asarray(mean, float), f"{name}_sd": np.asarray(sd, float)}


def draw_normal(data: dict[str, Any], name: str, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return rng.normal(data[f"{name}_mean"], data[f"{name}_sd"], (*shape, len(data[f"{name}_sd"])))
