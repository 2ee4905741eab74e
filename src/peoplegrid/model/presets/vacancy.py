"""Vacancy: built-up land on which few people live or none, such as ports and industrial estates.

One linear predictor raises the probits of both an empty and a thin patch. It follows the regressors, the layers of the
cells nearby, the settlement type, the region and a spatial field, so that vacant land is learned from its neighbours.
"""

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from peoplegrid.model import lattice
from peoplegrid.model.fields import Field, Fields
from peoplegrid.model.groups import Groups
from peoplegrid.model.linear import LinearModel
from peoplegrid.model.terms import Loadings, Table, Term, indicators

FIELD_SD = 0.5  # typical of each lattice, on the probit scale
GROUP_SD = 0.5
SLOPES_SD = 0.8  # of the sum of all regressors' effects
MOST_GROUPS = 60  # a probit does not vary by a grouping with more
BUDGET_SHARE = 0.4  # of the nodes that the density may have


class Vacancy:
    """`scores` is (regressors, pieces), and `empty_share` the share of clusters with no people."""

    def __init__(
        self, average: Loadings, scores: np.ndarray, empty_share: float, groups: Groups, spacings: list[int]
    ) -> None:
        pieces, n = average.pieces, len(average.total)
        n_groups = len(groups)
        share = np.clip(empty_share, 1 / n, 0.9)
        # Half of the zeros are expected to be empty patches, and the rest small counts that happen to be zero.
        fixed = [Term("vacancy", "level", np.ones((n_groups, 1)), 1.0, ndtri(share / 2))]
        types, regions, both = (groups.keys(*kind) for kind in ((True, 0), (False, 1), (True, 1)))
        for keys, coarser in ((types, 0), (regions, 0), (both, max(types.max(), regions.max()))):
            if coarser < keys.max() < MOST_GROUPS:
                fixed.append(Term("vacancy_group", "level", indicators(keys), GROUP_SD))
        fixed.append(Term("vacancy_slope", "slope", np.eye(len(scores)), SLOPES_SD / np.sqrt(max(len(scores), 1))))
        self.fields = Fields([Field(lattice.VACANCY, "vacancy_field", FIELD_SD)], spacings, average)
        loadings: dict[Table, sparse.csr_array] = {
            "level": average.on(groups.of(pieces.type, pieces.region), n_groups),
            "slope": average.on_slopes(scores),
            "node": self.fields.loadings,
        }
        self.linear = LinearModel(
            fixed, self.fields.terms, loadings, np.full(n, probit_information(share)), BUDGET_SHARE
        )


def probit_information(probability: float) -> float:
    """Fisher's information on the probit from one yes or no."""
    return float(np.exp(-(ndtri(probability) ** 2)) / (2 * np.pi * probability * (1 - probability)))
