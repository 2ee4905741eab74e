"""A model that is ready to be fitted: its Stan data, and the way from Stan's draws to a posterior."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from peoplegrid.model.approximate.propagation import Approximation, Problem
from peoplegrid.model.linear import LinearModel
from peoplegrid.model.observations import Counts
from peoplegrid.model.posterior import Constants, Posterior
from peoplegrid.model.regressors import KNOTS, Regressors
from peoplegrid.model.terms import type_labels
from peoplegrid.model.training import Training

Variables = dict[str, np.ndarray]  # draws of Stan's variables, with the axes of chain and draw first


class SamplerProblem(NamedTuple):
    data: dict[str, Any]
    guess: np.ndarray  # at the program's vector `hyper`
    prior_sd: np.ndarray  # of the same


@dataclass(frozen=True)
class Specification(ABC):
    program: ClassVar[str]
    warmup: ClassVar[int]
    samples: ClassVar[int]
    derived: ClassVar[tuple[str, ...]] = ()  # what `posterior` reads from Stan besides the variables of `prior`

    training: Training
    regressors: Regressors
    constants: Constants
    linear: LinearModel  # of log density
    counts: Counts
    data: dict[str, Any]  # what the likelihood needs

    @abstractmethod
    def for_sampler(self) -> SamplerProblem: ...

    @abstractmethod
    def for_approximation(self) -> Problem: ...

    @abstractmethod
    def variables(self, fitted: Approximation) -> Variables:
        """The approximate fit's draws as the variables of `prior`."""

    @abstractmethod
    def prior(self, shape: tuple[int, ...], rng: np.random.Generator) -> Variables: ...

    @abstractmethod
    def posterior(self, stan: Variables, rng: np.random.Generator) -> Posterior:
        """From one axis of draws."""

    def parameters(self, stan: Variables, rng: np.random.Generator) -> Variables:
        """The draws that the summary lists, by name."""
        named, labels = self.linear.named(stan, rng), self.training.labels
        for total, change in zip(type_labels(labels, "intercept"), type_labels(labels, "type"), strict=True):
            if change in named:
                named[total] = named["intercept"] + named.pop(change)
        return dict(sorted(named.items(), key=lambda item: item[0].split("[")[0]))

    def density_tables(self, stan: Variables, rng: np.random.Generator) -> Variables:
        """The fields of `PosteriorDraws` that come from `linear`, but for its nodes."""
        tables = self.linear.tables(stan, rng)
        shape = len(self.training.labels.types), len(self.regressors), KNOTS, len(stan["scale"])
        tables["index_slope"] -= stan["coefficient"] @ self.linear.common_slope
        renamed = {"effect": tables["effect"].reshape(shape), "slope": tables["index_slope"]}
        return renamed | {name: tables[name] for name in ("level", "source", "growth")}


def counts_data(counts: Counts, weight: np.ndarray, linear: LinearModel) -> dict[str, Any]:
    """The data of stan/blocks/counts_data.stan, but for the noise."""
    return counts.stan_data() | {"n": len(weight), "weight": weight, "n_terms": len(linear.varying)}


def places(clusters: pd.DataFrame) -> np.ndarray:
    """(clusters, 2) coordinates. Without any, a cluster is close to the others of its region."""
    return np.where(clusters[["x", "y"]].isna(), clusters[["region", "region"]], clusters[["x", "y"]]).astype(float)


def normal_prior(name: str, mean: ArrayLike, sd: ArrayLike, x: np.ndarray) -> dict[str, Any]:
    """Stan's data for coefficients of the columns `x` with normal priors."""
    mean, sd = np.broadcast_to(mean, x.shape[1]), np.broadcast_to(sd, x.shape[1])
    return {f"n_{name}": x.shape[1], f"x_{name}": x, f"{name}_mean": mean, f"{name}_sd": sd}
