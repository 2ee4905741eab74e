"""A modeller's own Stan program: the data that it gets, and the way from its variables to the map.

stan/plain.stan is the program to start from, and documents both.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from peoplegrid.core.errors import InputError
from peoplegrid.model.fields import Field, Fields
from peoplegrid.model.lattice import LEVEL, SLOPE, field_and_lattice
from peoplegrid.model.linear import Intercepts
from peoplegrid.model.posterior import Posterior, PosteriorDraws
from peoplegrid.model.presets.density import intercept_prior, linearised
from peoplegrid.model.presets.effects import typical_slope
from peoplegrid.model.priors import DefaultPriors
from peoplegrid.model.specification import Specification, Variables
from peoplegrid.model.stan.sampling import Sampled, sample
from peoplegrid.model.stan.toolchain import compiled, declarations
from peoplegrid.model.terms import Loadings, slope_basis, type_labels
from peoplegrid.model.training import Training

# Each variable that is mapped, and the name of its length in the data; a number has none.
MAPPED = {
    "type_intercept": "n_types",
    "slope": "n_slopes",
    "region_effect": "n_regions",
    "effect_sd": "n_effects",
    "class_effect": "n_classes",
    "field_sd": "n_lattices",
    "node": "n_nodes",
    "adjustment": "n_adjustments",
    "cell_cv": None,
}
STRAIGHT_LINES = DefaultPriors(bend=0, named_type_slope=0, type_slope=0, product=0)  # of the pilot, as of the program
# Without the presets' coordinates the sampler needs longer to adapt, and takes smaller steps.
WARMUP, SAMPLES, ADAPT_DELTA = 500, 500, 0.9
MOST_NODES = 5000  # the finest lattices are left out until there are no more, as each node slows every step
MOST_LISTED = 100  # elements of a further parameter that is summarised; longer ones are by cluster or by node


def check_declarations(path: Path) -> None:
    """Refuse a program that has a syntax error, wants data that do not exist, or lacks a variable that is mapped."""
    declared, offered = declarations(path), declarations("plain")["inputs"]
    if unknown := [name for name in declared.pop("inputs") if name not in offered]:
        raise InputError(
            f"{path.name} declares the data `{unknown[0]}`, which peoplegrid does not give. Work it out in "
            f"`transformed data` from those that it does: {', '.join(offered)}."
        )
    variables = {name: about for block in declared.values() for name, about in block.items()}
    for name, length in MAPPED.items():
        if variables.get(name) != {"type": "real", "dimensions": int(bool(length))}:
            fault = "has the wrong shape or type for" if name in variables else "lacks"
            raise InputError(f"{path.name} {fault} `{name}`. {_remedy(name)}")


def _remedy(name: str) -> str:
    kind = f"vector[{MAPPED[name]}]" if MAPPED[name] else "real"
    return f"The map needs `{kind} {name}` as a parameter, a transformed parameter or a generated quantity."


def specify_own(training: Training) -> "OwnProgram":
    density, groups, clusters = linearised(training, STRAIGHT_LINES), training.groups, training.survey.clusters
    average, adjust, n_slopes = density.average, training.adjust, len(density.regressors)
    group = groups.of(clusters["type"].to_numpy(), clusters["region"].to_numpy())
    region_of_group, level_of_region = _numbered_on(
        [groups.keys(False, n + 1) for n in range(len(groups.labels.levels))]
    )
    class_loadings, entries = training.classes.loadings(average, clusters), training.class_entries
    class_of, effect_of_class = _numbered_on(
        [class_loadings[:, own].argmax(axis=1) for own in entries.values()], [len(own) for own in entries.values()]
    )
    fields, finest = _fields(training, average)
    slope_prior = np.tile([0, typical_slope(density.regressors, training.sizes, STRAIGHT_LINES)], (n_slopes, 1))
    for j, prior in training.slope_priors(density.regressors).items():
        slope_prior[j] = prior.mean, prior.sd
    data = {
        "n": len(clusters),
        "count": clusters["count"].to_numpy(int),
        "log_exposure": density.counts.log_offset,
        "weight": training.weights(average, density.scores, density.level),
        "concentration": density.squared_shares().total,
        "count_variance": density.counts.variance,
        "n_slopes": n_slopes,
        "x": average.on_slopes(density.scores).toarray(),
        "slope_prior_mean": slope_prior[:, 0],
        "slope_prior_sd": slope_prior[:, 1],
        "n_types": len(training.labels.types),
        "type": clusters["type"].to_numpy() + 1,
        "log_density": intercept_prior(training, STRAIGHT_LINES)[0],
        "n_levels": len(region_of_group),
        "n_regions": len(level_of_region),
        "level_of_region": level_of_region + 1,
        "region": [own[group] + 1 for own in region_of_group],
        "n_effects": len(entries),
        "n_classes": len(effect_of_class),
        "effect_of_class": effect_of_class + 1,
        "class_of": [own + 1 for own in class_of],
        "n_lattices": len(fields.terms),
        "n_nodes": len(fields.keys),
        "n_weights": fields.loadings.nnz,
        "lattice_of_node": field_and_lattice(fields.keys)[1] - finest + 1,
        "node_weight": fields.loadings.data,
        "node_of_weight": fields.loadings.indices + 1,
        "first_weight": fields.loadings.indptr + 1,
        "n_adjustments": len(adjust.mean),
        "x_adjustment": sparse.hstack(list(adjust.loadings(clusters).values())).toarray(),
        "adjustment_prior_mean": adjust.mean,
        "adjustment_prior_sd": adjust.sd,
    }
    constants = replace(density.constants, variance_group=np.zeros(len(groups), int))
    return OwnProgram(training, density.regressors, constants, data, region_of_group, fields.keys)


def _numbered_on(codes: list[np.ndarray], sizes: list[int] | None = None) -> tuple[list[np.ndarray], np.ndarray]:
    """Several sets of codes, each numbered on from the last; and the set that each number belongs to."""
    sizes = [own.max() + 1 for own in codes] if sizes is None else sizes
    numbered = [own + first for own, first in zip(codes, np.cumsum([0, *sizes]), strict=False)]
    return numbered, np.repeat(np.arange(len(sizes)), np.array(sizes, int))


def _fields(training: Training, average: Loadings, finest: int = 0) -> tuple[Fields, int]:
    fields = Fields([Field(LEVEL, "field", STRAIGHT_LINES.field, finest=finest)], training.spacings, average)
    return (fields, finest) if len(fields.keys) <= MOST_NODES else _fields(training, average, finest + 1)


@dataclass(frozen=True)
class OwnProgram(Specification):
    region_of_group: list[np.ndarray]  # for each level, the element of `region_effect` that each group takes
    node_keys: np.ndarray

    @property
    def path(self) -> Path:
        return Path(*self.training.model.programs.values())

    def sample(self, draws: int, threads: int, rng: np.random.Generator) -> Sampled:
        check_declarations(self.path)
        settings: dict[str, Any] = {"warmup": WARMUP, "samples": SAMPLES, "adapt_delta": ADAPT_DELTA, "inits": 0.5}
        sampler, seed = self.training.model.sampler, int(rng.integers(2**30))
        sampled = sample(
            compiled(self.path),
            self.data,
            sampler=sampler,
            seed=seed,
            threads=threads,
            draws=draws,
            checked=list(MAPPED),
            section="program",
            **settings,
        )
        for name, length in MAPPED.items():
            if length and (found := sampled.chains[name].shape[2]) != self.data[length]:
                fault = f"`{name}` has {found} elements, and `{length}` is {self.data[length]}"
                raise InputError(f"{self.path.name}: {fault}. {_remedy(name)}")
        for name in ("cell_cv", "field_sd", "effect_sd"):
            if (sampled.chains[name] < 0).any():
                raise InputError(f"{self.path.name}: `{name}` is negative in some draws. Declare it with `<lower=0>`.")
        return sampled

    def posterior(self, stan: Variables, rng: np.random.Generator) -> Posterior:
        training, regressors, n_draws = self.training, self.regressors, len(stan["cell_cv"])
        n_types, n_lattices, n_sources = self.data["n_types"], len(training.spacings), len(training.adjust.sources)
        level = stan["type_intercept"].T[training.groups.types]
        for region in self.region_of_group:
            level = level + stan["region_effect"].T[region]
        classes = np.zeros((training.classes.size, n_draws))
        sds = dict(zip(training.class_entries, stan["effect_sd"].T, strict=True))
        classes[np.concatenate([[], *training.class_entries.values()]).astype(int)] = stan["class_effect"].T
        level, classes = training.classes.averaged_out(level, classes, sds)
        effect = slope_basis(regressors, n_types, list(range(len(regressors)))) @ stan["slope"].T
        field_sd = np.zeros((SLOPE + 1, n_lattices, n_draws))
        field_sd[LEVEL, n_lattices - self.data["n_lattices"] :] = stan["field_sd"].T
        draws = PosteriorDraws.plain(
            len(training.order),
            effect=effect.reshape(n_types, *regressors.knots.shape, n_draws).astype(np.float32),
            level=level.astype(np.float32),
            slope=np.zeros(level.shape, np.float32),
            classes=classes,
            source=stan["adjustment"].T[:n_sources],
            growth=stan["adjustment"].T[n_sources:],
            node_key=self.node_keys,
            node=stan["node"].T.astype(np.float32),
            field_sd=field_sd,
            log_cv=np.log(np.maximum(stan["cell_cv"], 1e-6))[None],
        )
        return Posterior(regressors, self.constants, draws)

    def parameters(self, stan: Variables, rng: np.random.Generator) -> Variables:
        """Only variables that are mapped. What else a program computes may be one cluster's own."""
        training, spacings = self.training, self.training.spacings
        labels = {
            "type_intercept": type_labels(training.labels, "intercept"),
            "slope": [f"slope[{name}]" for name in self.regressors.names(training.labels.columns)],
            "effect_sd": [f"sd[effect:{name}]" for name in training.class_entries],
            "field_sd": [f"sd[field:{spacing}]" for spacing in spacings[len(spacings) - self.data["n_lattices"] :]],
            "adjustment": [label for term in training.adjust.terms() for label in term.labels],
        }
        named = {label: stan[name][..., j] for name, own in labels.items() for j, label in enumerate(own)}
        return {"cell_cv": stan["cell_cv"]} | named

    def further_parameters(self, stan: Variables) -> Variables:
        is_short = {name: 0 < values[0, 0].size < min(MOST_LISTED, self.data["n"]) for name, values in stan.items()}
        return {name: values for name, values in stan.items() if is_short[name] and name not in MAPPED}

    def intercepts(self, stan: Variables, rng: np.random.Generator) -> list[Intercepts]:
        training, data, found = self.training, self.data, []
        regions = {name: training.groups.paths(depth) for depth, name in enumerate(training.labels.levels, 1)}
        classes = {name: training.classes.names[name] for name in training.class_entries}
        for groupings, variable, grouping_of, member in (
            (regions, "region_effect", data["level_of_region"], data["region"]),
            (classes, "class_effect", data["effect_of_class"], data["class_of"]),
        ):
            for number, (name, members) in enumerate(groupings.items()):
                own, n_clusters = grouping_of == number + 1, np.bincount(member[number] - 1, minlength=len(grouping_of))
                found.append(Intercepts(variable, name, members, n_clusters[own], stan[variable][..., own]))
        return found

    def log_likelihood(self, stan: Variables) -> tuple[np.ndarray, np.ndarray] | None:
        if "log_lik" not in stan or stan["log_lik"].shape[2:] != (self.data["n"],):
            return None
        return self.training.with_exposure, stan["log_lik"]
