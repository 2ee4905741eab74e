"""The default model's log density: its regressors, the density index, and the terms of its linear predictor."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from peoplegrid.model.fields import Field, Fields
from peoplegrid.model.lattice import LEVEL, SLOPE
from peoplegrid.model.linear import LinearModel
from peoplegrid.model.observations import Counts
from peoplegrid.model.posterior import Constants
from peoplegrid.model.presets.effects import effect_terms, group_terms, interacting_pairs, slope_term
from peoplegrid.model.presets.pilot import Pilot, fit_pilot
from peoplegrid.model.priors import DefaultPriors
from peoplegrid.model.regressors import EXPOSURE, Regressors
from peoplegrid.model.terms import Loadings, Table, Term
from peoplegrid.model.training import Training
from peoplegrid.prepare.prepared import FRAME_LAYER, Cells

# Of the density index. Nearly empty land can lie far below the rest, and a varying slope times so long a lever would
# put thousands of people there in a few draws.
INDEX_BOUNDS = (-2, 4)


@dataclass(frozen=True)
class Density:
    """The survey's clusters as rows of a regression, linearised around the pilot."""

    regressors: Regressors
    scores: np.ndarray  # (regressors, pieces)
    pilot: Pilot
    constants: Constants
    index: np.ndarray  # the density index of each piece
    average: Loadings  # weighted by the people whom the pilot expects in each piece
    level: sparse.csr_array  # (clusters, groups)
    counts: Counts

    def squared_shares(self) -> Loadings:
        """Averages by each piece's part in its cluster's noise. Their total is one over its effective cells."""
        return Loadings(self.average.pieces, self.average.share**2 * self.constants.concentration(self.average.pieces))


def linearised(training: Training, priors: DefaultPriors) -> Density:
    regressors, scores, pilot = _choose_regressors(training, priors)
    pieces, groups, constants = training.pieces, training.groups, _constants(training, regressors, pilot)
    average = Loadings(pieces, pieces.exposure * pieces.share * np.exp(pilot.log_density))
    index = constants.density_index(regressors, scores, pieces.type)
    level = average.on(groups.of(pieces.type, pieces.region), len(groups))
    counts = Counts.of(training.survey.clusters, np.log(average.total) - average.mean(pilot.log_density))
    return Density(regressors, scores, pilot, constants, index, average, level, counts)


def _uses_exposure(training: Training) -> bool:
    """As a regressor. The exposure of a whole cluster is not comparable with that of the map's cells."""
    return training.in_cells or training.prepared.cells is None


def _choose_regressors(training: Training, priors: DefaultPriors) -> tuple[Regressors, np.ndarray, Pilot]:
    """Fit the pilot to the layers alone, add products of the strongest, and fit it again."""
    labels, quantiles = training.labels, training.quantiles

    def fit(regressors: Regressors) -> tuple[Regressors, np.ndarray, Pilot]:
        scores = regressors.scores(training.pieces)
        terms = effect_terms(training, regressors, scores, priors)
        return regressors, scores, fit_pilot(training, regressors, scores, terms, priors.type)

    columns = training.covariates + [EXPOSURE] * _uses_exposure(training)
    if training.in_cells:
        columns += [labels.columns.index(name) for name in labels.context]
    regressors, scores, pilot = fit(Regressors.bounded(quantiles, columns, training.sizes))
    if training.in_cells and FRAME_LAYER in labels.context:  # it is kept only if it predicts clusters left out
        number = columns.index(labels.columns.index(FRAME_LAYER))
        if not pilot.ridge.gain_beside_others(np.array([number])).is_sure:
            del columns[number]
            regressors, scores, pilot = fit(Regressors.bounded(quantiles, columns, training.sizes))
    if not priors.product:
        return regressors, scores, pilot
    return fit(regressors.with_products(interacting_pairs(regressors, scores, pilot), quantiles))


def _constants(training: Training, regressors: Regressors, pilot: Pilot) -> Constants:
    quantiles, pieces, cells = training.quantiles, training.pieces, training.prepared.cells

    def log_density(cells: Cells) -> np.ndarray:
        effect = regressors.total_effect(pilot.effect, regressors.scores(cells), cells.type)
        return np.asarray(pilot.level[cells.type] + effect)

    low, centre, high = quantiles(log_density, [0.01, 0.5, 0.999])
    sd = quantiles.mean_and_sd(pilot.log_density, low, high)[1]
    exposure_range = np.zeros(3)
    if _uses_exposure(training):
        exposure_range = quantiles(lambda cells: np.log(cells.exposure), [0, 0.5, 1])
    cell_exposure, cells_across = np.inf, 0.5
    if training.in_cells:
        cells_across = np.sqrt(np.median(np.bincount(pieces.cluster, pieces.share)))
    elif cells is not None:
        cell_exposure = np.average(cells.exposure, weights=cells.exposure)
        cells_across = np.sqrt(np.median(pieces.exposure * pieces.share) / cell_exposure)
    return Constants(
        index_effect=pilot.effect / sd,
        index_level=(pilot.level - centre) / sd,
        index_range=np.clip((np.array([low, high]) - centre) / sd, *INDEX_BOUNDS),
        exposure_range=exposure_range,
        cell_exposure=np.array(cell_exposure),
        group_code=training.groups.code,
        variance_group=training.variance_group,
        surveyed_type=training.surveyed_type,
        # Patches are twice as wide as clusters, so that a zone like a cluster often lies within one.
        patch_shift=np.array(max(0, round(np.log2(2 * cells_across)))),
        mean_one=np.array(True),
    )


def intercept_prior(training: Training, priors: DefaultPriors) -> tuple[float, float]:
    """Its mean and sd."""
    if priors.intercept:
        return priors.intercept.mean, priors.intercept.sd
    return np.log(training.count.sum() / (training.pieces.exposure * training.pieces.share).sum()), priors.intercept_sd


def density_predictor(training: Training, density: Density, priors: DefaultPriors) -> LinearModel:
    groups = training.groups
    average = density.average
    regressors = density.regressors
    clusters = training.survey.clusters
    group, given = groups.of(training.pieces.type, training.pieces.region), training.slope_priors(regressors)
    of_slope = Field(SLOPE, "slope_field", priors.slope_field * priors.field, density.index)
    fields = Fields(
        [one for one in (Field(LEVEL, "field", priors.field), of_slope) if one.sd], training.spacings, average
    )
    loadings: dict[Table, sparse.csr_array] = {
        "effect": average.on_effects(regressors, density.scores, len(training.labels.types)),
        "level": density.level,
        "index_slope": average.on(group, len(groups), density.index),
        "class": training.classes.loadings(average, clusters),
        **training.adjust.loadings(clusters),
    }
    (mean, sd), ones = intercept_prior(training, priors), np.ones((len(groups), 1))
    fixed = [Term("intercept", "level", ones, sd, mean, ["intercept"]), *training.adjust.terms()]
    fixed.append(slope_term(regressors, training.labels, given))
    varying = effect_terms(training, regressors, density.scores, priors, given)
    varying += group_terms(groups, group, len(clusters), priors)
    varying += training.classes.terms(list(training.class_entries), priors.effect)
    if not any(term.is_used for term in varying + fields.terms):  # Stan's coordinates need one learned scale
        varying = [Term("type", "level", ones, priors.type)]
    return LinearModel(fixed, varying, loadings, density.pilot.precision, fields)
