"""Spatial fields as terms of a linear predictor."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from peoplegrid.model import lattice
from peoplegrid.model.terms import Loadings, Term
from peoplegrid.prepare.prepared import Pieces


@dataclass(frozen=True)
class Field:
    number: int  # one of those in `lattice`
    name: str
    sd: float  # typical of each lattice
    times: np.ndarray | float = 1.0  # what it is multiplied by in each piece
    finest: int = 0  # the first lattice that carries it


class Fields:
    """A term for each field and lattice, and the clusters' loadings on the nodes around them."""

    def __init__(self, fields: list[Field], spacings: list[int], average: Loadings) -> None:
        pieces = placed(average.pieces)
        layers = [(field, number) for field in fields for number in range(field.finest, len(spacings))]
        keys, loadings = [np.empty(0, np.int64)], [sparse.csr_array((len(average.total), 0))]
        for field, number in layers:
            around, weight = lattice.corners(field.number, number, pieces.row, pieces.col)
            entry, distinct = pd.factorize(around.ravel(), sort=True)
            keys.append(distinct)
            loadings.append(average.on(entry.reshape(around.shape), len(distinct), weight * field.times))
        self.keys, self.loadings = np.concatenate(keys), sparse.hstack(loadings, "csr")
        table, ends = sparse.eye_array(len(self.keys), format="csc"), np.cumsum([len(part) for part in keys])
        self.terms = [
            Term(
                f"{field.name}:{spacings[number]}",
                "node",
                table[:, ends[i] : ends[i + 1]],
                field.sd,
                on_index=field.number == lattice.SLOPE,
                field_and_lattice=(field.number, number),
            )
            for i, (field, number) in enumerate(layers)
        ]


def placed(pieces: Pieces) -> Pieces:
    """A cluster with no place is put far from the grid and from all others, so that it has fields of its own."""
    if pieces.row.min(initial=0) >= 0:
        return pieces
    row, col = lattice.remote_cells(pieces.cluster)
    return replace(pieces, row=np.where(pieces.row < 0, row, pieces.row), col=np.where(pieces.row < 0, col, pieces.col))


def scale_prior(terms: list[Term], spread: float, lattice_correlation: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the joint normal prior of these terms' log scales, and the Cholesky factor of its covariance."""
    field, number = np.reshape([term.field_and_lattice or (-1 - j, 0) for j, term in enumerate(terms)], (-1, 2)).T
    correlation = (field[:, None] == field) * lattice_correlation ** np.abs(number[:, None] - number)
    return np.log(np.array([term.sd for term in terms], float)), spread * np.linalg.cholesky(correlation)
