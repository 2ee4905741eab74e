"""The default preset's terms for covariates, settlement types and regions, and the choice of interactions."""

import itertools
from collections.abc import Container

import numpy as np
from scipy import linalg

from peoplegrid.config.model import Normal
from peoplegrid.model.groups import Groups
from peoplegrid.model.presets.gains import ALIKE, rank_correlations
from peoplegrid.model.presets.pilot import Pilot
from peoplegrid.model.priors import DefaultPriors
from peoplegrid.model.regressors import Regressors
from peoplegrid.model.terms import Term, indicators, slope_basis, type_labels
from peoplegrid.model.training import Training
from peoplegrid.prepare.prepared import Labels

INTERACTING = 3  # the strongest layers, whose products are regressors too
FEWEST_PER_GROUP = 5  # clusters; with fewer, a type within a small region cannot be told from the region or from noise


def typical_slope(regressors: Regressors, sizes: dict[int, float], priors: DefaultPriors) -> float:
    """A lesser principal component counts as a part of a layer."""
    n_layers = sum(sizes.get(column, 1) ** 2 for column in regressors.column)
    return float(priors.slope * np.sqrt(priors.usual_layers / max(n_layers, priors.usual_layers)))


def slope_term(regressors: Regressors, labels: Labels, given: dict[int, Normal]) -> Term:
    """The slopes of some regressors, with fixed priors."""
    names = regressors.names(labels.columns)
    (mean, sd) = np.reshape([(one.mean, one.sd) for one in given.values()], (-1, 2)).T
    basis = slope_basis(regressors, len(labels.types), list(given))
    return Term("slope", "effect", basis, sd, mean, [f"slope[{names[j]}]" for j in given])


def effect_terms(
    training: Training, regressors: Regressors, scores: np.ndarray, priors: DefaultPriors, fixed: Container[int] = ()
) -> list[Term]:
    """The terms whose scales are learned. `scores` are those of the pieces, and `fixed` slopes are left out."""
    labels, by_type, weight = training.labels, training.by_type, training.by_exposure.share
    n_types = len(labels.types)
    names = regressors.names(labels.columns)
    sd = typical_slope(regressors, training.sizes, priors)
    layers, products = list(range(len(regressors.column))), list(range(len(regressors.column), len(regressors)))

    def slopes(name: str, which: list[int], sd: float) -> Term:
        basis = slope_basis(regressors, n_types, which)
        return Term(name, "effect", basis, sd, labels=[f"slope[{names[j]}]" for j in which])

    terms = [
        slopes("slope", [j for j in layers if j not in fixed], sd),
        slopes("product", products, priors.product * sd),
        Term("bend", "effect", np.tile(_hinges(regressors, scores, weight), (n_types, 1)), priors.bend * sd),
    ]
    if n_types > 1:
        others = slope_basis(regressors, n_types, [j for j in layers if j not in by_type], by_type=True)
        named = slope_basis(regressors, n_types, by_type, by_type=True)
        changes = [label for j in by_type for label in type_labels(labels, "slope_change", f"{names[j]},")]
        terms.append(Term("type:slope", "effect", others, priors.type_slope * sd))
        terms.append(Term("by_settlement", "effect", named, priors.named_type_slope * sd, labels=changes))
    return [term for term in terms if term.sd]


def _hinges(regressors: Regressors, scores: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A change of slope at each inner knot of each layer, less the straight line that comes closest to it."""
    blocks, share = [], weight / weight.sum()
    for knots, score in zip(regressors.knots[: len(regressors.column)], scores, strict=False):
        hinge, at_knots = (np.abs(x[:, None] - knots[1:-1]) / 2 for x in (score, knots))
        blocks.append(at_knots - share @ hinge - np.outer(knots, share * score @ hinge) / max(share @ score**2, 1e-12))
    products = np.zeros((regressors.knots[len(blocks) :].size, 0))
    return np.asarray(linalg.block_diag(*blocks, products))


def interacting_pairs(regressors: Regressors, scores: np.ndarray, pilot: Pilot) -> np.ndarray:
    """Pairs of the layers whose effects vary most over the survey, among those that predict clusters left out.

    A layer of noise has a small fitted effect too, which would rank among the strongest where layers are few.
    """
    pooled, is_alike = pilot.effect.mean(axis=0, keepdims=True)[..., None], np.abs(rank_correlations(scores)) > ALIKE
    strength = [regressors.effect_of(j, pooled, score).std() for j, score in enumerate(scores)]
    strongest: list[int] = []
    for j in np.argsort(strength)[::-1].tolist():
        if len(strongest) == INTERACTING or not scores[j].any() or is_alike[j, strongest].any():
            continue
        if pilot.ridge.gain_alone(j).is_sure or pilot.ridge.gain_beside_others(np.flatnonzero(is_alike[j])).is_sure:
            strongest.append(j)
    return np.array(list(itertools.combinations(sorted(strongest), 2)), int).reshape(-1, 2)


def group_terms(groups: Groups, surveyed_groups: np.ndarray, n_clusters: int, priors: DefaultPriors) -> list[Term]:
    """Varying intercepts by type and by each level of regions, and each region's slope on the density index."""
    labels, sd = groups.labels, priors.region
    terms, has_types = [], len(labels.types) > 1
    if has_types:
        terms.append(Term("type", "level", groups.basis(True, 0), priors.type, labels=type_labels(labels, "type")))
    for depth, name in enumerate(labels.levels, 1):
        regions, both = groups.basis(False, depth), groups.keys(True, depth)
        terms.append(Term(name, "level", regions, sd, members=groups.paths(depth)))
        terms.append(Term(f"{name}:index_slope", "index_slope", regions, priors.region_slope * sd, on_index=True))
        if has_types and (depth == 1 or n_clusters >= FEWEST_PER_GROUP * len(np.unique(both[surveyed_groups]))):
            terms.append(Term(f"type:{name}", "level", indicators(both), priors.type_in_region * sd))
    return terms
