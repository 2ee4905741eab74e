"""The tables with which a modeller chooses layers. They cover every covariate, whether or not the model uses it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from peoplegrid.io.columns import free_names
from peoplegrid.model.ladder import SurveyQuantiles
from peoplegrid.model.presets.effects import effect_terms
from peoplegrid.model.presets.gains import ALIKE, rank_correlations
from peoplegrid.model.presets.pilot import fit_pilot
from peoplegrid.model.priors import DefaultPriors
from peoplegrid.model.regressors import Regressors
from peoplegrid.model.specification import Specification
from peoplegrid.model.weights import at_most
from peoplegrid.prepare.prepared import Prepared

MOST_CLUSTERS = 20_000  # a larger survey is screened on a random sample of about this size
COLUMNS = ["layer", "gain", "gain_se", "gain_alone", "gain_alone_se", "near_copies", "in_model", "interacts"]


def screening_table(spec: Specification) -> pd.DataFrame:
    """The layers in order of held-out gain. Near-copies are left out together, or each would hide the other."""
    survey, labels, fitted = spec.training.survey, spec.training.labels, spec.regressors
    columns = list(range(len(labels.covariates)))
    columns += [column for column in fitted.column if column not in columns]  # exposure, and layers derived from it
    if not columns:
        return pd.DataFrame(columns=COLUMNS)
    training = replace(spec.training, survey=survey.subset(at_most(survey.clusters, MOST_CLUSTERS, seed=0)), by_type=[])
    unrounded = SurveyQuantiles(training.pieces, training.by_exposure.share, None)
    regressors = Regressors.bounded(unrounded, columns, training.sizes)
    scores, names = regressors.scores(training.pieces), regressors.names(labels.columns)
    terms = effect_terms(training, regressors, scores, DefaultPriors())
    ridge = fit_pilot(training, regressors, scores, terms, DefaultPriors.type).ridge
    rows = []
    for j, is_alike in enumerate(np.abs(rank_correlations(scores)) > ALIKE):
        gain, alone = ridge.gain_beside_others(np.flatnonzero(is_alike)), ridge.gain_alone(j)
        figures = np.round([gain.share, gain.se, alone.share, alone.se], 4)
        copies = "; ".join(names[k] for k in np.flatnonzero(is_alike) if k != j)
        rows.append(
            (names[j], *figures, copies, columns[j] in fitted.column, columns[j] in fitted.column[fitted.pairs])
        )
    return pd.DataFrame(rows, columns=COLUMNS).sort_values(["gain", "gain_alone"], ascending=False)


def covariate_table(prepared: Prepared) -> pd.DataFrame:
    """Each cluster's count, and its layers averaged by exposure. It is confidential."""
    labels, clusters, pieces = prepared.labels, prepared.survey.clusters, prepared.survey.pieces
    table = clusters[[name for name in ("id", "count", "exposure", "weight", "x", "y") if name in clusters]].copy()
    table["type"] = np.array(labels.types)[clusters["type"]]
    regions = np.array(labels.regions, object)[clusters["region"]]
    added = list(zip(labels.levels, regions.T, strict=True))
    mass = pieces.exposure * pieces.share
    total = np.bincount(pieces.cluster, mass, len(clusters))
    for name, values in zip(labels.columns, pieces.covariates.T, strict=True):
        added.append((name, np.bincount(pieces.cluster, mass * values, len(clusters)) / np.where(total, total, np.nan)))
    names = free_names([name for name, _ in added], table.columns, "layer")
    return table.assign(**{name: values for name, (_, values) in zip(names, added, strict=True)})
