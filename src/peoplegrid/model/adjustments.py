"""What stands between the people on the map and those that a cluster counted: undercount, and growth over time."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from peoplegrid.config import Config
from peoplegrid.config.model import Coverage, Projection, Rate
from peoplegrid.core.errors import ConfigError
from peoplegrid.io.columns import label_key
from peoplegrid.model.classes import EffectClasses
from peoplegrid.model.disclosure import rounded_mean
from peoplegrid.model.revisits import revised_prior
from peoplegrid.model.terms import Table, Term
from peoplegrid.prepare.prepared import Labels, Prepared

UNKNOWN_COVERAGE = Coverage(mean=1, sd=0.5)  # of a source that is tied to the others only through the survey
UNKNOWN_GROWTH = Rate(mean=0.015, sd=0.015)  # brings clusters to one date where the projection has no growth rates
EXACT = 1e-6  # the sd that stands for none
AT_ONCE = 5000  # clusters whose draws are held together


@dataclass(frozen=True)
class Adjustments:
    """Defined by the config and by the whole survey's sources and dates. Only `after_revisits` reads counts."""

    labels: Labels
    classes: EffectClasses
    sources: dict[str, Coverage]
    rates: dict[str, Rate]
    rate_of_region: np.ndarray
    reference: float  # the date that the fitted densities refer to
    mean: np.ndarray  # of the normal prior of each source's log coverage, and then of each rate's log growth a year
    sd: np.ndarray

    def terms(self) -> list[Term]:
        """Log coverage by source, and log growth a year by rate."""
        n, coverages = len(self.sources), [f"log_coverage[{name}]" for name in self.sources]
        growths = [f"log_growth[{name}]" for name in self.rates]
        return [
            Term("source", "source", np.eye(n), self.sd[:n], self.mean[:n], coverages),
            Term("growth", "growth", np.eye(len(growths)), self.sd[n:], self.mean[n:], growths),
        ]

    def after_revisits(self, clusters: pd.DataFrame) -> Self:
        """With the priors revised by the revisits among the clusters that are fitted."""
        x = sparse.hstack(list(self.loadings(clusters).values())).toarray()
        mean, sd = revised_prior(clusters, x, self.mean, self.sd)
        return replace(self, mean=mean, sd=sd)

    def loadings(self, clusters: pd.DataFrame) -> dict[Table, sparse.csr_array]:
        n = len(clusters)
        source, growth = np.ones((n, len(self.sources))), np.zeros((n, len(self.rates)))
        if "source" in clusters:
            source *= clusters.source.map(label_key).to_numpy()[:, None] == [label_key(name) for name in self.sources]
        if self.rates and "date" in clusters:
            growth[np.arange(n), self.rate_of_region[clusters.region]] = clusters.date - self.reference
        return {"source": sparse.csr_array(source), "growth": sparse.csr_array(growth)}

    def counted(self, clusters: pd.DataFrame, source: np.ndarray, growth: np.ndarray) -> np.ndarray:
        """People counted in each cluster for each person there at the reference date, (clusters, draws)."""
        if not len(source) and not len(growth):
            return np.broadcast_to(1.0, (len(clusters), source.shape[1]))
        loadings = self.loadings(clusters)
        return np.asarray(np.exp(loadings["source"] @ source + loadings["growth"] @ growth))

    def mean_counted(self, clusters: pd.DataFrame, source: np.ndarray, growth: np.ndarray) -> np.ndarray:
        """The mean of `counted` over the draws, without holding all of it."""
        parts = (clusters.iloc[first : first + AT_ONCE] for first in range(0, len(clusters), AT_ONCE))
        return np.concatenate([self.counted(part, source, growth).mean(axis=1) for part in parts])


def adjustments(config: Config, prepared: Prepared) -> Adjustments:
    clusters, projection = prepared.survey.clusters, config.projection
    rates: dict[str, Rate] = {}
    rate_of_region, reference = np.zeros(0, int), 0.0
    if projection is not None:
        rates, rate_of_region = _rates(projection, prepared.labels)
        reference = projection.surveyed or 0.0
        if "date" in clusters:
            reference = rounded_mean(clusters.date.to_numpy(float), np.ones(len(clusters)))
    sources = _sources(config.sources, clusters, prepared.labels)
    priors = [(prior.mean, prior.sd) for prior in sources.values()] + [(1 + r.mean, r.sd) for r in rates.values()]
    factor, sd = np.reshape(priors, (-1, 2)).T
    log_sd = np.maximum(sd / factor, EXACT)
    return Adjustments(
        prepared.labels, EffectClasses.of(prepared), sources, rates, rate_of_region, reference, np.log(factor), log_sd
    )


def _sources(priors: dict[str, Coverage], clusters: pd.DataFrame, labels: Labels) -> dict[str, Coverage]:
    if "source" not in clusters:
        return priors
    names = {label_key(name): name for name in sorted(clusters.source.unique())}
    if unused := [name for name in priors if label_key(name) not in names]:
        raise ConfigError(f"`sources` names {', '.join(unused)}, but the survey has only {', '.join(names.values())}.")
    known = {label_key(name): prior for name, prior in priors.items()}
    source = clusters.source.map(label_key)
    region = labels.codes(1)[clusters.region]
    for key, name in names.items():
        if key not in known and not np.isin(region[source == key], region[source.isin(known)]).any():
            raise ConfigError(
                f"The level of population is not identified where the source '{name}' counted: it has no coverage in "
                "`sources` and shares no region with a source that has, so its undercount cannot be told from low "
                "density. Give its coverage, such as {mean: 0.9, sd: 0.05}."
            )
    return {name: known.get(key, UNKNOWN_COVERAGE) for key, name in names.items()}


def _rates(projection: Projection, labels: Labels) -> tuple[dict[str, Rate], np.ndarray]:
    """The rates, and which each smallest region takes: that of its longest named path."""
    general = projection.growth or (None if projection.regions else UNKNOWN_GROWTH)
    rates = ({"all": general} if general else {}) | projection.regions
    rate_of_region = np.full(len(labels.regions), 0 if general else -1)
    paths = [label_key("/".join(path)) + "/" for path in labels.regions]
    for name in sorted(projection.regions, key=len):
        within = [path.startswith(label_key(name) + "/") for path in paths]
        if not any(within):
            example = "/".join(labels.regions[0]) or "none, as the config has no `regions`"
            raise ConfigError(f"`projection.regions` names '{name}', which is no region. An example is: {example}.")
        rate_of_region[within] = list(rates).index(name)
    if (rate_of_region < 0).any():
        lacking = "/".join(labels.regions[rate_of_region.argmin()])
        raise ConfigError(
            f"The region '{lacking}' has no growth rate. Add it, or set `projection.growth` for the rest."
        )
    return rates, rate_of_region
