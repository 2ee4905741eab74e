"""What a modeller may want to see of a fit beyond its summary. It can describe clusters, so is never exported."""

from pathlib import Path

import numpy as np
import pandas as pd

from peoplegrid.io.spreadsheets import write_csv
from peoplegrid.model.linear import Intercepts
from peoplegrid.model.specification import MOST_POINTWISE, Specification, Variables
from peoplegrid.model.stan.sampling import summary_table, write_draws

COLUMNS = ["grouping", "name", "clusters", "mean", "sd", "q025", "q975"]  # of intercepts.csv


def write_details(folder: Path, spec: Specification, chains: Variables, rng: np.random.Generator) -> None:
    intercepts, further = spec.intercepts(chains, rng), spec.further_parameters(chains)
    write_csv(
        pd.DataFrame([row for own in intercepts for row in _rows(own)], columns=COLUMNS), folder / "intercepts.csv"
    )
    if further:
        write_csv(summary_table(_by_element(further)), folder / "own_parameters.csv")
    groups, dims = {"posterior": dict(further)}, {"count": ["cluster"]}
    coords: dict[str, list[str]] = {}
    for variable in {own.variable for own in intercepts}:
        parts, axis = [own for own in intercepts if own.variable == variable], variable.removesuffix("_effect")
        groups["posterior"][variable] = np.concatenate([own.draws for own in parts], axis=-1)
        coords[axis], dims[variable] = [f"{own.grouping}={name}" for own in parts for name in own.members], [axis]
    clusters, observed = spec.training.prepared.survey.clusters, None
    if len(clusters) <= MOST_POINTWISE and (pointwise := spec.log_likelihood(chains)):
        rows, log_lik = pointwise
        order = np.argsort(rows)
        groups["log_likelihood"] = {"count": log_lik[..., order].astype(np.float32)}
        coords["cluster"] = clusters["id"].to_numpy(str)[rows[order]].tolist()
        observed = {"count": clusters["count"].to_numpy()[rows[order]]}
    write_draws(folder / "details.nc", groups, coords, dims, observed)


def _rows(own: Intercepts) -> list[tuple[object, ...]]:
    draws = own.draws.reshape(-1, len(own.members))
    columns = (
        own.members,
        own.n_clusters,
        draws.mean(axis=0),
        draws.std(axis=0),
        *np.quantile(draws, [0.025, 0.975], axis=0),
    )
    return [(own.grouping, *row) for row in zip(*columns, strict=True)]


def _by_element(variables: Variables) -> Variables:
    """Under Stan's names, such as beta[2]."""
    return {
        name + (str([i + 1 for i in at]).replace(" ", "") if at else ""): values[:, :, *at]
        for name, values in variables.items()
        for at in np.ndindex(values.shape[2:])
    }
