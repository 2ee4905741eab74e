"""How much of a cell's exposure belongs to a cluster that covers only part of the cell.

Outlines that are drawn by hand run around the houses, and so hold more of a cell's exposure than of its area. Features
and finer rasters show what lies inside. What is left to a share of area is raised to a power, which the survey
estimates: 1 if outlines cut through settlements as they would at random, and 0 if they hold all that they touch.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import softmax

from peoplegrid.core.findings import Findings, some
from peoplegrid.language import stored
from peoplegrid.prepare.layers.inside import Cut, Inside, Parts
from peoplegrid.prepare.prepared import Pieces

WHOLE, SLIVER = 0.999, 0.01  # shares of a cell. A sliver is a slip of the pen or of a projection, and is never raised
POWERS = np.linspace(0, 1, 21)
FEWEST = 20  # clusters with people and a cut cell, from which a power is estimated
# Where outlines hug the houses, a cell of which they cover little holds little. That is taken as shown if log exposure
# rises with the covered share by this much, and by so many standard errors. It rises by about 3 there, and by under 0.2
# in five censuses whose areas cover the land.
HUGGING_SLOPE, HUGGING_Z = 0.5, 3
# Otherwise this is the prior log odds of a power below 1. Counts alone favoured one by up to 8 in those censuses, where
# it is wrong, since a lower power also smooths the errors of the settlement map.
UNLIKELY = -20
POOR_SLOPE, POOR_SD, FEWEST_CELLS = 0.7, 0.45, 10  # see `note_poor_outlines`
# An outline has missed its buildings if it holds under a tenth of the median exposure, and five times the median people
# for each unit. In five censuses under 0.4% of clusters are such, and 2% where outlines are of another source.
LITTLE_EXPOSURE, CROWDED, MOST_MISSED, FEWEST_MISSED = 0.1, 5, 0.01, 4


def share_edges(
    pieces: Pieces, count: np.ndarray, outlines: np.ndarray, width: int, maps: list[Inside], findings: Findings
) -> tuple[Pieces, np.ndarray]:
    """The pieces with their shares of their cells' exposure, and the sd of the log of each cluster's exposure.

    Of the `maps` that know the inside of cells, the first that has anything in a cell divides it.
    """
    edge = np.flatnonzero((pieces.share < WHOLE) & (pieces.exposure > 0))
    cut = Cut(pieces.cluster[edge], pieces.keys(width)[edge], pieces.share[edge])
    found, left = [], np.arange(len(edge))
    for inside in maps:
        if len(left):
            own = inside(outlines, cut.take(left))
            found.append(replace(own, cut=left[own.cut]))
            left = np.delete(left, own.cut)
    parts = Parts.concatenate([*found, Parts(left, np.ones(len(left)), cut.share[left])])  # the rest stay whole

    def shares(power: float) -> np.ndarray:
        raised, share = np.where(parts.share > SLIVER, parts.share**power, parts.share), pieces.share.copy()
        share[edge] = np.bincount(parts.cut, parts.held * raised, len(edge))
        return share

    by_area = replace(pieces, share=shares(1))
    exposure = np.array([np.bincount(pieces.cluster, pieces.exposure * shares(power)) for power in POWERS])
    is_used = (count > 0) & (exposure[-1] > 0)
    if (is_used & (exposure[0] > exposure[-1])).sum() < FEWEST:
        return by_area, np.zeros(len(count))
    in_part = (parts.share < WHOLE) & (parts.held > 0)
    amount = pieces.exposure[edge][parts.cut] * parts.held
    hugs = _hug_the_houses(cut.owner[parts.cut][in_part], parts.share[in_part], amount[in_part])
    layers = _cluster_layers(by_area)[is_used]
    chance = _posterior(np.log(count[is_used]), np.log(exposure[:, is_used]), layers, 0 if hugs else UNLIKELY)
    power = float(chance @ POWERS)
    if power > 0.99:
        return by_area, np.zeros(len(count))
    share, logs = shares(power), np.log(np.maximum(exposure, 1e-30))
    gain = share @ pieces.exposure / exposure[-1].sum() - 1
    findings.warn(
        f"The clusters' outlines seem to follow the houses, so they are given {gain:.0%} more exposure than their "
        "shares of the cells' area. Footprints, or a raster finer than the grid, would show what lies inside them."
    )
    return replace(pieces, share=share), np.sqrt(chance @ (logs - chance @ logs) ** 2)


def _hug_the_houses(cluster: np.ndarray, share: np.ndarray, exposure: np.ndarray) -> bool:
    """By a regression within clusters, over the cells that they cut."""
    size = np.maximum(np.bincount(cluster), 1)
    x, y = (values - (np.bincount(cluster, values) / size)[cluster] for values in (share, np.log(exposure)))
    slope = x @ y / max(x @ x, 1e-12)
    se = np.linalg.norm(np.bincount(cluster, x * (y - slope * x))) / max(x @ x, 1e-12)
    return bool(slope > max(HUGGING_SLOPE, HUGGING_Z * se))


def _cluster_layers(pieces: Pieces) -> np.ndarray:
    """Columns for a regression of log counts: a constant, log exposure, the settled area, and the covariates' means.

    Small clusters have the most edge, and are often the densest, so their size must not be left to explain a power.
    """
    mass = pieces.exposure * pieces.share
    exposure, area = (
        np.maximum(np.bincount(pieces.cluster, part), 1e-30) for part in (mass, pieces.share * (mass > 0))
    )
    means = [np.bincount(pieces.cluster, mass * values) / exposure for values in pieces.covariates.T]
    return np.column_stack([np.ones(len(area)), np.log(exposure), np.log(area), np.log(area) ** 2, *means])


def _residuals(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    return np.asarray(y - x @ np.linalg.lstsq(x, y)[0])


def _posterior(log_count: np.ndarray, log_exposure: np.ndarray, layers: np.ndarray, log_odds: float) -> np.ndarray:
    """The probability of each of POWERS. `log_exposure` is (powers, clusters), and errors follow Laplace's law.

    Below 1, half of the prior is on 0, as for outlines that are drawn around whole villages.
    """
    layers = layers[:, : max(4, len(layers) // 5)]  # a small survey cannot afford every covariate
    error = np.abs(_residuals((log_count - log_exposure).T, layers)).mean(axis=0)
    log_prior = np.where(POWERS == 0, np.log(1 / 2), -np.log(2 * (len(POWERS) - 2))) + log_odds
    log_prior[-1] = 0
    return np.asarray(softmax(log_prior - (len(layers) - layers.shape[1]) * np.log(error + 1e-9)))


def note_missed_buildings(clusters: pd.DataFrame, findings: Findings) -> None:
    clusters = clusters.query("count > 0 and exposure > 0").drop_duplicates("id")
    density = clusters["count"] / clusters.exposure
    is_bare = clusters.exposure < LITTLE_EXPOSURE * clusters.exposure.median()
    missed = clusters["id"][is_bare & (density > CROWDED * density.median())]
    if len(missed) >= FEWEST_MISSED and len(missed) > MOST_MISSED * len(clusters):
        said = stored(
            "The outlines of the clusters {ids} fit the settlement map badly: they hold many people and next to no "
            "exposure. Lay them over the buildings. If they are misplaced, use the outlines of the fieldwork."
        )
        findings.doubt("outlines", said.format(ids=some(missed)))


def note_poor_outlines(pieces: Pieces, count: np.ndarray, findings: Findings) -> None:
    """A misplaced outline holds the wrong buildings. Counts then follow exposure only loosely, and are far off it.

    Enumeration areas follow it loosely too, but have like counts. Clusters of a few cells are far off it by chance.
    """
    layers = _cluster_layers(pieces)
    is_used = (count > 0) & (layers[:, 2] >= np.log(FEWEST_CELLS))
    if is_used.sum() < max(FEWEST, len(count) / 2, 2 * layers.shape[1]):
        return
    y, x = np.log(count[is_used]), layers[is_used]
    slope, sd = np.polyfit(x[:, 1], y, 1)[0], _residuals(y, np.delete(x, [2, 3], axis=1)).std()
    if slope < POOR_SLOPE and sd > POOR_SD:
        said = stored(
            "The clusters' outlines fit the settlement map badly: the logs of their counts and of their exposure have "
            "a correlation of only {correlation:.2f}. Lay the outlines over the buildings, and use those of the "
            "fieldwork."
        )
        findings.doubt("outlines", said.format(correlation=np.corrcoef(x[:, 1], y)[0, 1]))
