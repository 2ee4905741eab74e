"""Vacancy: built-up land on which few people live or none, such as ports and industrial estates.

One linear predictor raises the probits of both an empty and a thin patch. It follows the regressors, the layers of the
cells nearby, the settlement type, the region and a spatial field, so that vacant land is learned from its neighbours.
"""

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from peoplegrid.model import lattice
from peoplegrid.model.fields import Field, Fields
from peoplegrid.model.linear import LinearModel
from peoplegrid.model.presets.density import Density
from peoplegrid.model.priors import DefaultPriors
from peoplegrid.model.regressors import Regressors
from peoplegrid.model.terms import Table, Term, indicators
from peoplegrid.model.training import Training
from peoplegrid.prepare.context import nearby

THIN_RATIO, THIN_SHARE = 0.25, 0.05  # vacancy is modelled if so many clusters hold under this much of the pilot's fit
MOST_GROUPS = 60  # a probit does not vary by a grouping with more, as the sampler treats these coefficients jointly
BUDGET_SHARE = 0.4  # of the nodes that the density may have; yes and no resolve less detail than counts


def vacancy_predictor(
    training: Training, density: Density, priors: DefaultPriors
) -> tuple[LinearModel | None, Regressors | None]:
    """The probit, where the survey shows vacant land; and any regressors that explain it alone."""
    labels, groups, average, count = training.labels, training.groups, density.average, training.count
    if not training.survey.shows_empty_land and np.mean(count < THIN_RATIO * average.total) < THIN_SHARE:
        return None, None
    scores, regressors, sd = density.scores, None, priors.vacancy
    if training.in_cells and labels.vacancy_context:
        unused = {nearby(name) for j, name in enumerate(labels.columns) if j not in density.regressors.column}
        columns = [labels.columns.index(name) for name in labels.vacancy_context if name not in unused]
        regressors = Regressors.bounded(training.quantiles, columns)
        scores = np.vstack([scores, regressors.scores(training.pieces)])
    share = np.clip(np.mean(count == 0), 1 / len(count), 0.9)
    # Half of the zeros are expected to be empty patches, and the rest small counts that happen to be zero.
    fixed = [Term("vacancy", "level", np.ones((len(groups), 1)), sd.intercept, ndtri(share / 2))]
    types, regions, both = (groups.keys(*kind) for kind in ((True, 0), (False, 1), (True, 1)))
    for keys, coarser in ((types, 0), (regions, 0), (both, max(types.max(), regions.max()))):
        if coarser < keys.max() < MOST_GROUPS:
            fixed.append(Term("vacancy_group", "level", indicators(keys), sd.groups))
    fixed.append(Term("vacancy_slope", "slope", np.eye(len(scores)), sd.slopes / np.sqrt(max(len(scores), 1))))
    fields = Fields([Field(lattice.VACANCY, "vacancy_field", sd.field)], training.spacings, average)
    loadings: dict[Table, sparse.csr_array] = {"level": density.level, "slope": average.on_slopes(scores)}
    precision = np.full(len(count), probit_information(share))
    return LinearModel(fixed, [], loadings, precision, fields, BUDGET_SHARE), regressors


def probit_information(probability: float) -> float:
    """Fisher's information on the probit from one yes or no."""
    return float(np.exp(-(ndtri(probability) ** 2)) / (2 * np.pi * probability * (1 - probability)))
