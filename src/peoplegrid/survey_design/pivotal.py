"""Drawing a sample that has exact inclusion probabilities and is spread evenly: the local pivotal method."""

import numpy as np
from scipy.spatial import KDTree

DECIDED = 1e-9  # a probability this near to 0 or 1 is taken for it
JITTER = 1e-6  # breaks ties between neighbours that are equally near


def inclusion_probabilities(size: np.ndarray, n: float) -> np.ndarray:
    """Probabilities in proportion to size that sum to `n`. A unit whose probability would pass one is certain."""
    is_certain = np.zeros(len(size), bool)
    while size[~is_certain].any():
        probability = np.where(is_certain, 1, size * (n - is_certain.sum()) / size[~is_certain].sum())
        if probability.max() <= 1:
            return probability
        is_certain |= probability >= 1
    return is_certain.astype(float)


def local_pivotal(probability: np.ndarray, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The positions of the units that are drawn. `points` is (units, dimensions), on a scale of about one.

    Two units that are each other's nearest neighbours compete: one takes as much of their joint probability as it can
    hold, and the other keeps the rest. The odds leave each one's expected probability as it was. So neighbours are
    seldom both drawn, and every unit is drawn with exactly its probability.
    """
    probability = probability.astype(float)
    points = points + JITTER * rng.standard_normal(points.shape)
    while len(undecided := np.flatnonzero((probability > DECIDED) & (probability < 1 - DECIDED))) > 1:
        nearest = KDTree(points[undecided], balanced_tree=False).query(points[undecided], 2)[1][:, 1]
        own = np.arange(len(undecided))
        is_first_of_pair = (nearest[nearest] == own) & (own < nearest)
        one, other = undecided[is_first_of_pair], undecided[nearest[is_first_of_pair]]
        joint = probability[one] + probability[other]
        high, low = np.minimum(joint, 1), np.maximum(joint - 1, 0)
        wins = rng.random(len(one)) * (high - low) < probability[one] - low
        probability[one], probability[other] = np.where(wins, high, low), np.where(wins, low, high)
    return np.flatnonzero(rng.random(len(probability)) < probability.round(6))
