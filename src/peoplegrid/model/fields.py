"""Spatial fields as terms of a linear predictor, and their draws as the nodes that prediction reads."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from peoplegrid.model import lattice
from peoplegrid.model.linear import LinearModel
from peoplegrid.model.terms import Loadings, Term
from peoplegrid.prepare.prepared import Pieces

# The prior sd of the log of a learned scale. That of an auxiliary field is smaller: yes and no say little of it, and a
# very large scale makes each of them a cliff in the posterior.
SCALE_SPREAD, AUXILIARY_SPREAD = 0.8, 0.5
# The prior correlation between the log scales of a field's successive lattices. A survey cannot tell a lattice that is
# finer than its own spacing from the noise of cells. If each scale were free, the posterior would have a mode for each
# way of sharing the residual among them. Tied like this, fine lattices follow those that the survey resolves.
LATTICE_CORRELATION = 0.75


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


def scale_prior(terms: list[Term]) -> dict[str, np.ndarray]:
    """Stan's data for the joint normal prior of these terms' log scales."""
    field, number = np.reshape([term.field_and_lattice or (-1 - j, 0) for j, term in enumerate(terms)], (-1, 2)).T
    correlation = (field[:, None] == field) * LATTICE_CORRELATION ** np.abs(number[:, None] - number)
    return {
        "log_scale_mean": np.log(np.array([term.sd for term in terms], float)),
        "log_scale_factor": np.where(field > lattice.SLOPE, AUXILIARY_SPREAD, SCALE_SPREAD)[:, None]
        * np.linalg.cholesky(correlation),
    }


def field_draws(
    parts: list[tuple[Fields, LinearModel, dict[str, np.ndarray]]], n_lattices: int
) -> dict[str, np.ndarray]:
    """The sampled nodes and the scales of the fields of several linear predictors, each with its draws from Stan."""
    keys, values, scales = [], [], {}
    for fields, linear, stan in parts:
        entries, sampled = linear.nodes(stan["coefficient"])
        keys.append(fields.keys[entries])
        values.append(sampled)
        for term, scale in zip(linear.varying_terms, stan["scale"].T, strict=True):
            if term.field_and_lattice:
                scales[term.field_and_lattice] = scale
    n_fields = max([lattice.SLOPE, *(field for field, _ in scales)]) + 1
    field_sd = np.zeros((n_fields, n_lattices, values[0].shape[1]))
    for place, scale in scales.items():
        field_sd[place] = scale
    order = np.argsort(node_key := np.concatenate(keys))
    return {"node_key": node_key[order], "node": np.vstack(values)[order].astype(np.float32), "field_sd": field_sd}
