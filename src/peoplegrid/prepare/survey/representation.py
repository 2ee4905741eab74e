"""Whether the sample represents the map. Validation cannot tell, since held-out clusters share the sample's faults."""

from itertools import compress

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from peoplegrid.core.findings import Findings, some
from peoplegrid.language import stored
from peoplegrid.prepare.prepared import Cells, Prepared, Survey

FEWEST_CLUSTERS = 50  # with a place on the map; fewer show nothing
MOST_CELLS, MOST_CLUSTERS = 20_000, 5000  # that are compared
# A region with no cluster was not visited if so many were expected, and chance would this rarely leave one so large
# empty. For that chance the expected number is halved, since the region's areas may be twice as large as the others.
EXPECTED, BY_CHANCE = 5, 0.05
STRAYS = 0.1  # of the expected clusters; so few are those that reach over a border, and make no visit
SOME_EXPECTED = 2  # then the other empty regions of its level count too, if their exposure leads one to expect so many
RANK_GAP, RANK_Z = 0.1, 4  # between a layer's mean rank in the survey and on the map, where it is a half
NEIGHBOURS = 8
# The rank correlation of a cluster's density with the sampling fraction around it, and the same times the root of the
# number of clusters. In 30 random samples of each of five censuses, its mean was at most 0.05 and its sd at most 0.11.
PREFERENCE, PREFERENCE_Z = 0.2, 3.5
# For `_is_made_from_survey`: the nearest clusters that each surface averages, and the partial correlation that shows
# it. In five censuses that was above -0.2 for a layer of the true density, and about -0.3 for one that averages a
# survey's 5 to 20 nearest clusters.
SMOOTHED, SHARED_NOISE = (1, 2, 4, 8), -0.2


def unvisited_regions(prepared: Prepared) -> list[list[str]]:
    """The paths of the largest regions that have no cluster, where that is not by chance.

    A sample may follow settled land or exposure, so a region's expected clusters are the fewer of the two.
    """
    cells, labels, clusters = prepared.cells, prepared.labels, prepared.survey.clusters.drop_duplicates("id")
    assert cells is not None
    weight = _weights(clusters)
    n, found = weight.sum() ** 2 / (weight**2).sum(), list[list[str]]()
    in_smallest = [np.bincount(cells.region, size, len(labels.regions)) for size in (None, cells.exposure)]
    for depth in range(1, len(labels.levels) + 1):
        code, paths = labels.codes(depth), [list(path) for path in labels.paths(depth)]
        by_cells, by_exposure = (n * np.bincount(code, size) / size.sum() for size in in_smallest)
        expected, held = np.minimum(by_cells, by_exposure), np.bincount(code[clusters.region], weight, len(paths))
        is_empty = n * held / weight.sum() <= STRAYS * expected
        is_empty &= [not any(path[: len(larger)] == larger for larger in found) for path in paths]
        most = expected[is_empty].max(initial=0)
        if most >= EXPECTED and np.exp(-expected[expected >= most] / 2).sum() < BY_CHANCE:
            found += [paths[region] for region in np.flatnonzero(is_empty & (by_exposure >= SOME_EXPECTED))]
    return found


def note_unrepresentative(prepared: Prepared, findings: Findings) -> None:
    cells, survey = prepared.cells, prepared.survey
    assert cells is not None
    is_used = (survey.clusters.exposure > 0) & survey.clusters.x.notna() & ~survey.clusters["id"].duplicated()
    chosen = np.flatnonzero(is_used)
    if len(chosen) < FEWEST_CLUSTERS:
        return
    had_chance = (prepared.labels.among(prepared.unvisited) < 0)[cells.region]  # the verdict names the rest by itself
    if prepared.frame and prepared.grid:
        had_chance &= ~prepared.frame.lacks(cells.row, cells.col, prepared.grid.width)
    survey = survey.subset(chosen[:: len(chosen) // MOST_CLUSTERS + 1])
    cells = cells.take(np.flatnonzero(had_chance)[:: np.count_nonzero(had_chance) // MOST_CELLS + 1])
    pieces, density = survey.pieces, np.log((survey.clusters["count"] + 0.5) / survey.clusters.exposure).to_numpy()
    mass = pieces.exposure * pieces.share
    share = mass / np.bincount(pieces.cluster, mass)[pieces.cluster]
    places = np.column_stack([np.bincount(pieces.cluster, share * axis) for axis in (pieces.row, pieces.col)])

    covariates = prepared.labels.covariates
    names = [*(f"`{name}`" for name in ("exposure", *covariates)), "y", "x"]
    on_map, surveyed = (
        [one.exposure, *one.covariates.T[: len(covariates)], one.row, one.col] for one in (cells, pieces)
    )
    is_comparable = not ({"is_lump", "displacement"} & set(survey.clusters))  # else a column stands for the exposure
    layers = zip(names, on_map, surveyed, strict=True) if is_comparable else ()
    unlike = [name for name, *values in layers if _is_unlike(cells, survey, *values)]
    if unlike or _prefers_dense_places(cells, survey, places, density):
        said = stored(
            "The sample is unlike the map in {layers}. If some areas had a greater chance, as when they are drawn by "
            "size, give 1 / that chance as `survey.weight`. If some had none, give `survey.frame`, or narrow `grid`."
        )
        findings.doubt("sample", said.format(layers=some(unlike) or stored("its density")))
    is_made = _is_made_from_survey(cells, len(covariates), places, density)
    if made := list(compress(names[1:-2], is_made)):
        said = stored(
            "{layers} seems to have been made from the survey's own counts. The model would trust it too much, and "
            "validation would not notice. Leave it out: the spatial field already smooths the counts."
        )
        findings.doubt("layers", said.format(layers=some(made)))


def _weights(clusters: pd.DataFrame) -> np.ndarray:
    return clusters["weight"].to_numpy(float) if "weight" in clusters else np.ones(len(clusters))


def _is_unlike(cells: Cells, survey: Survey, on_map: np.ndarray, surveyed: np.ndarray) -> bool:
    """Whether the survey's weighted exposure lies at other ranks of a layer than the map's exposure does."""
    order, pieces = np.argsort(on_map), survey.pieces
    below = np.append(0, np.cumsum(cells.exposure[order], dtype=float)) / cells.exposure.sum(dtype=float)
    rank = np.mean([below[np.searchsorted(on_map[order], surveyed, side)] for side in ("left", "right")], axis=0)
    mass = pieces.exposure * pieces.share * _weights(survey.clusters)[pieces.cluster]
    mean = np.average(rank, weights=mass)
    se = np.linalg.norm(np.bincount(pieces.cluster, mass * (rank - mean))) / mass.sum()
    return bool(abs(mean - 0.5) > max(RANK_GAP, RANK_Z * se))


def _prefers_dense_places(cells: Cells, survey: Survey, places: np.ndarray, density: np.ndarray) -> bool:
    """Whether more of the exposure was sampled around the denser clusters, after weighting. No layer need show that."""
    distance, nearest = KDTree(places).query(places, NEIGHBOURS + 2)
    near = KDTree(np.column_stack([cells.row, cells.col])).query_ball_point(places, distance[:, -1])
    around = np.array([cells.exposure[own].sum() for own in near])
    exposure, neighbours = survey.clusters.exposure.to_numpy(), nearest[:, 1:-1]
    fraction = (_weights(survey.clusters) * exposure)[neighbours].sum(axis=1) / np.maximum(around, 1e-30)
    # Both follow the size of the clusters thereabouts, so their correlation is taken given that size.
    ranks = pd.DataFrame(np.column_stack([fraction, density, exposure, exposure[neighbours].sum(axis=1)])).rank()
    precision = np.linalg.pinv(ranks.cov())
    correlation = -precision[0, 1] / np.sqrt(max(precision[0, 0] * precision[1, 1], 1e-300))
    return bool(correlation > max(PREFERENCE, PREFERENCE_Z / np.sqrt(len(density))))


def _is_made_from_survey(cells: Cells, n_covariates: int, places: np.ndarray, density: np.ndarray) -> np.ndarray:
    """For each covariate, whether it holds the chance errors of the counts.

    Two halves of the survey are each smoothed into a surface of density. Given any layer that was made without them,
    the surfaces are correlated positively or not at all. Given one that mixes them, they are correlated negatively.
    """
    rng, cells = np.random.default_rng(0), cells.take(slice(None, None, len(cells.row) // 2000 + 1))
    points, n, partial = np.column_stack([cells.row, cells.col]), len(SMOOTHED), []
    for _ in range(8):
        halves = np.array_split(rng.permutation(len(density)), 2)
        nearest = [density[half][KDTree(places[half]).query(points, max(SMOOTHED))[1]] for half in halves]
        surfaces = [values[:, :k].mean(axis=1) for values in nearest for k in SMOOTHED]
        ranks = pd.DataFrame(np.column_stack([*surfaces, cells.covariates[:, :n_covariates]])).rank()
        correlation = ranks.corr().fillna(0).to_numpy()
        together = correlation.diagonal(n)[:n, None]
        one, other = correlation[:n, 2 * n :], correlation[n : 2 * n, 2 * n :]
        partial.append((together - one * other) / np.sqrt(np.maximum((1 - one**2) * (1 - other**2), 1e-12)))
    return np.asarray(np.mean(partial, axis=0).min(axis=0) < SHARED_NOISE)
