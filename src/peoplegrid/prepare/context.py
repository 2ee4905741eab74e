"""Layers that describe a cell's surroundings, derived from the layers of the settled cells around it.

Ports and industrial estates are known by the land around a cell more than by the cell itself.
"""

from dataclasses import replace

import numpy as np

from peoplegrid.geo.smoothing import local_sums
from peoplegrid.prepare.prepared import Cells, Labels, Prepared

SIDE = 4  # cells; of the squares that means are taken over, as on the finest lattice
LOG_EXPOSURE = "log_exposure"


def nearby(layer: str) -> str:
    """The name of a layer's mean over the cells nearby."""
    return f"{layer}_within_{SIDE}_cells"


def with_context(prepared: Prepared) -> Prepared:
    """Add the mean of every layer over the cells nearby, if the survey found empty land for them to explain."""
    cells, labels = prepared.cells, prepared.labels
    assert cells is not None
    if not prepared.survey.shows_empty_land:
        return prepared
    means = _means(cells, np.column_stack([cells.covariates, np.log(cells.exposure)]), prepared.survey.pieces)
    labels = replace(labels, vacancy_context=[nearby(layer) for layer in (*labels.columns, LOG_EXPOSURE)])
    return _with_columns(prepared, labels, *np.split(means, [len(cells.row)]))


def with_layers(prepared: Prepared, names: list[str], values: np.ndarray) -> Prepared:
    """Add derived layers, from their (cells, layers) values. The cells must be in the order of their keys."""
    cells, grid, labels = prepared.cells, prepared.grid, prepared.labels
    assert cells is not None and grid is not None
    cell = np.searchsorted(cells.keys(grid.width), prepared.survey.pieces.keys(grid.width)).clip(max=len(values) - 1)
    return _with_columns(prepared, replace(labels, context=[*labels.context, *names]), values, values[cell])


def _with_columns(prepared: Prepared, labels: Labels, on_cells: np.ndarray, on_pieces: np.ndarray) -> Prepared:
    cells, pieces = prepared.cells, prepared.survey.pieces
    assert cells is not None
    cells = replace(cells, covariates=np.hstack([cells.covariates, on_cells], dtype=np.float32))
    pieces = replace(pieces, covariates=np.hstack([pieces.covariates, on_pieces], dtype=np.float32))
    return replace(prepared, labels=labels, cells=cells, survey=replace(prepared.survey, pieces=pieces))


def _means(cells: Cells, values: np.ndarray, pieces: Cells) -> np.ndarray:
    """Around each cell and then each piece. A piece with no place, or no settled cell near it, takes the map's mean."""
    row, col = np.concatenate([cells.row, pieces.row]), np.concatenate([cells.col, pieces.col])
    centre = values.mean(axis=0, dtype=np.float64).astype(np.float32)  # so that sums keep their precision in float32
    counted = np.column_stack([np.ones(len(values), np.float32), values - centre])
    sums = local_sums(cells.row, cells.col, counted, SIDE, row, col)
    sums[row < 0] = 0
    return np.asarray(centre + sums[:, 1:] / np.maximum(sums[:, :1], np.float32(1e-9)))
