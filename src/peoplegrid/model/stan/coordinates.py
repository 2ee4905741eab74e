"""The sampler's coordinates, from a Gaussian approximation of the model. They affect its speed, never its posterior."""

from typing import Any

import numpy as np

from peoplegrid.model.approximate.latent import Latent, NormalPosterior
from peoplegrid.model.observations import Counts

MEDIAN_SQUARE = 0.455  # of a standard normal variable: the square of its upper quartile, 0.6745
LEAST_VARIANCE = 0.003  # of log density between clusters, so that an exact fit has no infinite precision
# The strong coefficients are factorised in every gradient, at a cost of the cube of their number, while the rest of a
# gradient is linear in the clusters. By measurement the two costs are equal at this many times the clusters' cube root.
STRONG_PER_CUBE_ROOT = 6.5
TAILS = 5  # degrees of freedom of the residuals, so that near-empty clusters do not steer an approximation
TRUST = 0.5  # the number of coefficients that a term's typical scale counts for
STEPS = 4  # the scales need only be roughly right, since the sampler's coordinates follow them
MOST_LEVERAGE = 0.9  # so that a cluster that decides a coefficient alone keeps a finite residual


def robust_precision(squares: np.ndarray, counts: Counts) -> np.ndarray:
    """The precision of each cluster's log density from its squared residual, as in a Student-t regression.

    An empty cluster gets none.
    """
    positive, counting = counts.is_positive, counts.working_variance
    between = max(np.median(squares[positive]) / MEDIAN_SQUARE - np.median(counting[positive]), LEAST_VARIANCE)
    return np.asarray(positive * (TAILS + 1) / (TAILS * (between + counting) + squares))


def next_scales(coefficients: np.ndarray, learned: np.ndarray, term_of: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """MacKay's update. `learned` is the share of each coefficient's prior variance that the data remove."""
    size, used = (np.bincount(term_of, values, len(typical)) for values in (coefficients**2, learned))
    return np.asarray(np.sqrt((size + TRUST * typical**2) / (used + TRUST)))


def coordinates(latent: Latent, counts: Counts, typical: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
    """Stan's data for its coordinates, and estimates of the scales. The latent's first column is the density index."""
    assert latent.tie is not None
    normal, scale, y, n_fixed = NormalPosterior(latent), typical, latent.response, len(latent.fixed_sd) - 1
    for _ in range(STEPS):
        normal.refresh(np.append(scale, 1))
        mean, variance, prior = normal.mean[1:], normal.variance[1:], normal.prior[1:]
        scale = next_scales(mean[n_fixed:], np.maximum(1 - variance * prior, 0)[n_fixed:], latent.term_of, typical)
        leverage = np.minimum(latent.weight * normal.site_precision * normal.row_variance, MOST_LEVERAGE)
        precision = robust_precision((y - normal.row_mean) ** 2 / (1 - leverage), counts)
        normal.site_precision, normal.site_information = precision, precision * y
    x, index, common_slope = latent.x.tocsc()[:, 1:], latent.x[:, [0]].toarray().ravel(), latent.tie[1:]
    assumed, precision = 1 / precision[counts.is_positive].mean(), latent.weight * precision
    stiffness = (precision @ x**2) / prior
    stiffness[:n_fixed] = np.inf
    n_strong = max(n_fixed + 1, int(STRONG_PER_CUBE_ROOT * len(y) ** (1 / 3)))
    strong, weak = map(np.sort, np.split(np.argsort(-stiffness, kind="stable"), [n_strong]))
    columns = x[:, strong].toarray() - np.outer(index, common_slope[strong])
    weighted = columns.T * precision
    gram, term = weighted @ columns, np.concatenate([np.zeros(n_fixed, int), latent.term_of]) + 1
    information = np.maximum(1 / variance - prior, 0)
    data = {
        "n_strong": len(strong),
        "n_weak": len(weak),
        "strong_column": strong + 1,
        "weak_column": weak + 1,
        "strong_term": term[strong],
        "weak_term": term[weak],
        "fixed_precision": prior[strong] * (strong < n_fixed),
        "information_matrix": (gram + gram.T) / 2,
        "cross_information": weighted @ x[:, weak] - np.outer(weighted @ index, common_slope[weak]),
        "information_vector": weighted @ y,
        "weak_information": information[weak],
        "assumed_variance": assumed,
        "counting_variance": np.median(counts.working_variance[counts.is_positive]),
        "weak_information_vector": (mean * (information + prior))[weak],
    }
    return data, scale
