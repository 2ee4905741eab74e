"""A model that is ready to be fitted: its Stan data, and the way from Stan's draws to a posterior."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from peoplegrid.model.hyperparameters import Hyperparameters
from peoplegrid.model.linear import Intercepts, LinearModel
from peoplegrid.model.observations import Counts
from peoplegrid.model.posterior import Constants, Posterior
from peoplegrid.model.regressors import Regressors
from peoplegrid.model.stan.laplace import scattered, standardise
from peoplegrid.model.stan.sampling import Sampled, sample
from peoplegrid.model.stan.toolchain import compiled
from peoplegrid.model.terms import type_labels
from peoplegrid.model.training import Training

Variables = dict[str, np.ndarray]  # draws of Stan's variables, with the axes of chain and draw first
MOST_POINTWISE = 5000  # clusters whose log likelihood is kept for every draw; it takes 4 kB for each


@dataclass(frozen=True)
class Specification(ABC):
    training: Training
    regressors: Regressors
    constants: Constants
    data: dict[str, Any]  # for Stan

    @abstractmethod
    def sample(self, draws: int, threads: int, rng: np.random.Generator) -> Sampled: ...

    @abstractmethod
    def posterior(self, stan: Variables, rng: np.random.Generator) -> Posterior:
        """From one axis of draws."""

    @abstractmethod
    def parameters(self, stan: Variables, rng: np.random.Generator) -> Variables:
        """The draws that the summary lists, by name. They are exported."""

    @abstractmethod
    def intercepts(self, stan: Variables, rng: np.random.Generator) -> list[Intercepts]: ...

    @abstractmethod
    def log_likelihood(self, stan: Variables) -> tuple[np.ndarray, np.ndarray] | None:
        """The rows of the fitted clusters among those that were given, and their (chain, draw, rows) log likelihood."""

    def further_parameters(self, stan: Variables) -> Variables:
        """Those that a modeller has added. They are not exported."""
        return {}


@dataclass(frozen=True)
class Preset(Specification):
    """One of our programs, whose coefficients are those of a `LinearModel`."""

    program: ClassVar[str]
    warmup: ClassVar[int]  # these two are short, as the coordinates are nearly normal; a failed check doubles them
    samples: ClassVar[int]

    linear: LinearModel  # of log density
    counts: Counts

    @abstractmethod
    def for_sampler(self) -> tuple[dict[str, Any], Hyperparameters]:
        """All of the sampler's data; and a guess at its hyperparameters, with the spread of their prior."""

    @abstractmethod
    def prior(self, shape: tuple[int, ...], rng: np.random.Generator) -> Variables: ...

    def sample(self, draws: int, threads: int, rng: np.random.Generator) -> Sampled:
        sampler, model, (data, guess) = self.training.model.sampler, compiled(self.program), self.for_sampler()
        data, start = standardise(model, data | guess.layout(), guess.mean, np.linalg.norm(guess.root, axis=1))
        inits = [scattered(start, rng) for _ in range(sampler.chains)]
        return sample(
            model,
            data,
            sampler=sampler,
            warmup=self.warmup,
            samples=self.samples,
            seed=int(rng.integers(2**30)),
            threads=threads,
            draws=draws,
            inits=inits,
            standardised=list(start),
            checked=list(self.prior((), rng)),
        )

    def parameters(self, stan: Variables, rng: np.random.Generator) -> Variables:
        named, labels = self.linear.named(stan, rng), self.training.labels
        for total, change in zip(type_labels(labels, "intercept"), type_labels(labels, "type"), strict=True):
            if change in named:
                named[total] = named["intercept"] + named.pop(change)
        return dict(sorted(named.items(), key=lambda item: item[0].split("[")[0]))

    def intercepts(self, stan: Variables, rng: np.random.Generator) -> list[Intercepts]:
        return self.linear.intercepts(stan, rng)

    def log_likelihood(self, stan: Variables) -> tuple[np.ndarray, np.ndarray] | None:
        return self.training.with_exposure, stan["log_lik"] + self.counts.left_out_of_likelihood

    def density_tables(self, stan: Variables, rng: np.random.Generator) -> Variables:
        """The fields of `PosteriorDraws` that come from `linear`, but for its nodes."""
        training, tables = self.training, self.linear.tables(stan, rng)
        shape = len(training.labels.types), *self.regressors.knots.shape, len(stan["scale"])
        scales = dict(zip([term.name for term in self.linear.varying_terms], stan["scale"].T, strict=True))
        sds = {name: scales[f"effect:{name}"] for name in training.class_entries}
        level, classes = training.classes.averaged_out(tables["level"], tables["class"], sds)
        slope = tables["index_slope"] - (stan["coefficient"] @ self.linear.common_slope).astype(np.float32)
        made = {"effect": tables["effect"].reshape(shape), "level": level, "slope": slope, "classes": classes}
        return made | {"source": tables["source"], "growth": tables["growth"]}


def counts_data(counts: Counts, weight: np.ndarray, linear: LinearModel, x_noise: np.ndarray) -> dict[str, Any]:
    """The data of stan/blocks/counts_data.stan, but for the layout of the hyperparameters."""
    sizes = {"n": len(weight), "n_terms": len(linear.varying), "n_noise": x_noise.shape[1]}
    return counts.stan_data() | sizes | {"weight": weight, "x_noise": x_noise}


def places(clusters: pd.DataFrame) -> np.ndarray:
    """(clusters, 2) coordinates. Without any, a cluster is close to the others of its region."""
    return np.where(clusters[["x", "y"]].isna(), clusters[["region", "region"]], clusters[["x", "y"]]).astype(float)
