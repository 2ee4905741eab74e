"""Clusters whose published points were moved at random, to protect the people in them.

Such a cluster is described by a sample of the settled cells where it may really be. Each of these places takes an equal
part of the cluster's own exposure, so that covariates, types, regions and fields are averaged over them.
"""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy import sparse

from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings, some
from peoplegrid.geo.crs import cell_metres
from peoplegrid.geo.grid import Grid
from peoplegrid.io.columns import numbers, text
from peoplegrid.io.origins import origin, refuse
from peoplegrid.io.vectors import buffer_metres
from peoplegrid.prepare.layers.categories import Coded, merge
from peoplegrid.prepare.prepared import PLACES, DisplacedPieces, Survey
from peoplegrid.prepare.survey.pieces import Links

MOST_DISPLACEMENT = 20_000  # metres; DHS moves a few points by up to 10 km
NEAREST = 0.28  # of a cell's side: 1 / distance from a cell's centre, averaged over the cell, is one over this
MOST_LIMITS, EM_STEPS = 5, 30  # with more distinct displacements, they are not taken to stand for kinds of place
SLOPE_SD = 0.3  # the prior sd of a standardised layer's effect on log density


def read_displacement(rows: pd.DataFrame, setting: float | str) -> tuple[gpd.GeoDataFrame, np.ndarray]:
    """The rows with each displaced point grown to the disc in which it may lie, and the metres of each."""
    if not isinstance(rows, gpd.GeoDataFrame):
        raise InputError(f"{origin(rows).name} has no coordinates. Give them, or remove `survey.displacement`.")
    if isinstance(setting, str):
        metres, shown = numbers(rows, setting), text(rows, setting)
    else:
        metres = shown = np.full(len(rows), setting)
    is_point = shapely.get_dimensions(rows.geometry.to_numpy()) == 0
    # Under 50 m a point is not hidden, so such a figure is in kilometres.
    is_valid = (metres == 0) | ((metres >= 50) & (metres <= MOST_DISPLACEMENT))
    problem = f"the displacement is not from 50 to {MOST_DISPLACEMENT:,}"
    refuse(rows, is_point & ~is_valid, problem, "Give it in metres, or 0 for a point that was not moved", shown)
    if not is_point.any():
        raise InputError(f"{origin(rows).name} has no points. Give the points, or remove `survey.displacement`.")
    metres = np.where(is_point, metres, 0)
    return buffer_metres(rows, metres), metres


def possible_places(
    links: Links, grid: Grid, clusters: pd.DataFrame, labels: dict[str, tuple[Coded, Coded | None]]
) -> Links:
    """A systematic sample of `PLACES` of each cluster's links, by the probability that the cluster lies there.

    DHS draws a direction and a distance evenly, so the chance of a move falls as 1 / distance. Before the move, a
    cluster is likelier where there is more exposure. `clusters` has x, y, displacement and exposure. `labels` has, for
    each mapped layer of categories, the labels of the links' cells and those of the survey's column.
    """
    rank = np.unique(links.cluster, return_inverse=True)[1]
    centre_row, centre_col = grid.position(clusters["x"].to_numpy(), clusters["y"].to_numpy())
    row, col = np.divmod(links.key, grid.width)
    across, down = (metres[links.cluster] for metres in cell_metres(grid, np.nan_to_num(centre_row)))
    east, south = (col + 0.5 - centre_col[links.cluster]) * across, (row + 0.5 - centre_row[links.cluster]) * down
    chance = links.exposure * links.share / np.maximum(np.hypot(east, south), NEAREST * down)
    for mapped, column in labels.values():
        if column:  # DHS keeps a point in its region, and says whether it is urban
            (on_map, given), _ = merge([mapped, column])
            agrees = on_map == given[links.cluster]
            chance *= agrees | (np.bincount(rank, agrees) == 0)[rank]
    kind = labels["settlement"][0].codes if "settlement" in labels else np.floor(np.log2(links.exposure))
    chance *= _chance_of_limit(chance, rank, pd.factorize(kind)[0], clusters.iloc[np.unique(links.cluster)])
    cumulative = np.cumsum(chance / np.bincount(rank, chance)[rank])
    return links.take(np.searchsorted(cumulative, (np.arange(PLACES * (rank.max() + 1)) + 0.5) / PLACES))


def _chance_of_limit(chance: np.ndarray, cluster: np.ndarray, kind: np.ndarray, clusters: pd.DataFrame) -> np.ndarray:
    """For each link, the probability that a cluster in its kind of cell is given this cluster's limit of displacement.

    Towns are given a shorter limit than villages, so a cluster with the long one is not in the town beside it. The
    probabilities are estimated by expectation-maximisation, with clusters weighted by their exposure.
    """
    limit, limits = pd.factorize(clusters["displacement"])
    if not 1 < len(limits) <= MOST_LIMITS:
        return np.ones(len(chance))
    by_kind = sparse.coo_array((chance, (cluster, kind))).toarray()
    weight = np.eye(len(limits))[:, limit] * (clusters["exposure"] / clusters["exposure"].mean()).to_numpy()
    probability = np.ones((len(limits), by_kind.shape[1]))
    for _ in range(EM_STEPS):
        joint = by_kind * probability[limit]
        expected = weight @ (joint / joint.sum(axis=1, keepdims=True)) + 0.5  # half a cluster keeps each possible
        probability = expected / expected.sum(axis=0)
    return np.asarray(probability[limit[cluster], kind])


def with_own_exposure(places: Links, column: np.ndarray, *, has_map: bool) -> Links:
    """Give each place an equal part of its cluster's exposure. A cell keeps its own, which is a regressor."""
    of_cell = places.exposure if has_map else column[places.cluster]
    return Links(places.cluster, places.key, column[places.cluster] / PLACES / of_cell, of_cell)


def check_units(mapped: np.ndarray, column: np.ndarray, ids: np.ndarray, name: str, findings: Findings) -> None:
    """`mapped` is all the exposure within reach of each displaced cluster, which must include the cluster's own."""
    if np.mean(column > 1.5 * mapped) > 0.5:
        raise InputError(
            f"Most clusters have far more exposure in `{name}` than the map shows in all the land where they may lie. "
            "Give the column in the map's unit, and check `survey.displacement` and the coordinates."
        )
    findings.doubt(
        "inputs",
        f"The points are displaced, so `{name}` cannot be compared with the map under them. Each unit of the exposure "
        f"layer is taken for one unit of `{name}`: a count of households needs a map of households or of dwellings.",
    )
    if (is_remote := (mapped == 0) & (column > 0)).any():
        findings.warn(f"Clusters {some(ids[is_remote])} have no settled cell within reach, and are put at their point.")


def as_displaced(survey: Survey, is_displaced: np.ndarray) -> Survey:
    """Mark the places of these clusters as alternatives, and add the column `place_variance`."""
    pieces = survey.pieces
    is_possible = is_displaced[pieces.cluster]
    # Places run from north to south, so they are rotated: no draw takes the northernmost of every cluster.
    place = np.where(is_possible, (np.arange(len(is_possible)) + pieces.cluster) % PLACES, -1).astype(np.int32)
    marked = DisplacedPieces(**pieces.arrays(), place=place, chance=np.where(is_possible, 1 / PLACES, 1))
    variance = np.where(is_displaced, _variance_between_pieces(survey), 0)
    return replace(survey, clusters=survey.clusters.assign(place_variance=variance), pieces=marked)


def _variance_between_pieces(survey: Survey) -> np.ndarray:
    """How much log density differs between each cluster's pieces, by a ridge regression on their averaged layers."""
    pieces, clusters = survey.pieces, survey.clusters
    layers = np.column_stack([pieces.covariates, np.log(pieces.exposure)]).astype(float)
    scores = np.clip((layers - layers.mean(axis=0)) / (layers.std(axis=0) + 1e-9), -3, 3)
    x = np.column_stack([scores, np.eye(pieces.type.max() + 1)[pieces.type]])
    share = pieces.exposure * pieces.share / clusters["exposure"].to_numpy()[pieces.cluster]

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(pieces.cluster, share * values, len(clusters))

    used = ((clusters["count"] > 0) & (clusters["exposure"] > 0)).to_numpy()
    if not used.any():
        return np.zeros(len(clusters))
    y = np.log(clusters["count"].to_numpy()[used] / clusters["exposure"].to_numpy()[used])
    averaged = np.column_stack([mean(column) for column in x.T])[used]
    averaged -= averaged.mean(axis=0)
    ridge = (y.var() + 1e-9) / SLOPE_SD**2 * np.eye(x.shape[1])
    log_density = x @ np.linalg.solve(averaged.T @ averaged + ridge, averaged.T @ y)
    return np.maximum(mean(log_density**2) - mean(log_density) ** 2, 0)
