"""Layers that describe a cell's surroundings, derived from the layers of the settled cells around it.

Ports and industrial estates are known by the land around a cell more than by the cell itself.
"""

from dataclasses import replace

import numpy as np

from peoplegrid.core.threads import in_threads
from peoplegrid.geo.smoothing import CHUNK, LocalSums
from peoplegrid.prepare.prepared import Cells, Prepared

SIDE = 4  # cells; of the squares that means are taken over, as on the finest lattice
LOG_EXPOSURE = "log_exposure"


def nearby(layer: str) -> str:
    """The name of a layer's mean over the cells nearby."""
    return f"{layer}_within_{SIDE}_cells"


def with_context(prepared: Prepared, threads: int) -> Prepared:
    """Add the mean of every layer over the cells nearby, if the survey found empty land for them to explain."""
    cells, labels, pieces = prepared.cells, prepared.labels, prepared.survey.pieces
    if cells is None or not prepared.survey.shows_empty_land:
        return prepared
    layers = [cells.covariates, np.log(cells.exposure)[:, None]]
    # Values are centred, so that their sums keep their precision in float32.
    centre = np.concatenate([values.mean(axis=0, dtype=np.float64) for values in layers], dtype=np.float32)

    def counted(own: slice) -> np.ndarray:
        centred = np.hstack([values[own] for values in layers]) - centre
        return np.column_stack([np.ones(len(centred), np.float32), centred])

    around = LocalSums(cells.row, cells.col, counted, SIDE, threads)

    def with_means(places: Cells) -> np.ndarray:
        """A piece with no place, or no settled cell near it, takes the map's means."""
        columns = np.empty((len(places.row), len(labels.columns) + len(centre)), np.float32)

        def fill(first: int) -> None:
            own = places.take(slice(first, first + CHUNK))
            sums = around.at(own.row, own.col)
            sums[own.row < 0] = 0
            means = centre + sums[:, 1:] / np.maximum(sums[:, :1], np.float32(1e-9))
            np.concatenate([own.covariates, means], axis=1, out=columns[first : first + CHUNK])

        list(in_threads(fill, range(0, len(columns), CHUNK), threads))
        return columns

    prepared = _with_covariates(prepared, with_means(cells), with_means(pieces))
    names = [nearby(layer) for layer in (*labels.columns, LOG_EXPOSURE)]
    return replace(prepared, labels=replace(labels, vacancy_context=names))


def with_layers(prepared: Prepared, names: list[str], values: np.ndarray) -> Prepared:
    """Add derived layers, from their (cells, layers) values. The cells must be in the order of their keys."""
    cells, pieces, grid, labels = prepared.cells, prepared.survey.pieces, prepared.grid, prepared.labels
    assert cells is not None and grid is not None
    cell = np.searchsorted(cells.keys(grid.width), pieces.keys(grid.width)).clip(max=len(values) - 1)
    on_cells = np.hstack([cells.covariates, values], dtype=np.float32)
    prepared = _with_covariates(prepared, on_cells, np.hstack([pieces.covariates, values[cell]], dtype=np.float32))
    return replace(prepared, labels=replace(labels, context=[*labels.context, *names]))


def _with_covariates(prepared: Prepared, on_cells: np.ndarray, on_pieces: np.ndarray) -> Prepared:
    assert prepared.cells is not None
    survey = replace(prepared.survey, pieces=replace(prepared.survey.pieces, covariates=on_pieces))
    return replace(prepared, cells=replace(prepared.cells, covariates=on_cells), survey=survey)
