"""All that the report knows of single clusters. A public report gets only `Sites.withheld()`."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
import pyogrio

from peoplegrid.core.layout import Layout
from peoplegrid.model.weights import survey_weights, visits
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.report.circumstances import Circumstances

FEWEST = 10  # clusters in a survey or a source that is published, and in a group of the report's chart
BINS = 10
WORST = 10  # clusters that the report lists, unless more are suspect
SCHEMES = {"fold": "predictions", "region": "predictions_by_region"}  # and their files in validation/


@dataclass(frozen=True)
class HeldOutErrors:
    """How held-out clusters were predicted, with the standard errors that come of having only a sample."""

    bias: float  # predicted ÷ counted people, less one
    bias_se: float
    coverage: float  # of the 95% intervals
    coverage_se: float  # if they were right

    def at_least(self, bias_se: float, coverage_se: float) -> Self:
        """With these standard errors where they are larger, as they are if a region's clusters err together."""
        return type(self)(self.bias, max(self.bias_se, bias_se), self.coverage, max(self.coverage_se, coverage_se))


@dataclass(frozen=True)
class Sites:
    counted: str  # what the counts are numbers of
    n_notes: int
    circumstances: Circumstances | None = None
    notes: list[str] = field(default_factory=list)  # they name clusters and files
    errors: dict[str, HeldOutErrors] = field(default_factory=dict)  # by scheme; empty without validation
    bins: pd.DataFrame | None = None  # mean and observed of clusters predicted alike, and the error of observed
    places: np.ndarray | None = None  # (clusters, 2) in the grid's CRS
    predictions: pd.DataFrame | None = None
    residuals: pd.DataFrame | None = None  # x, y, residual and local_residual of the clusters that have a place
    worst: pd.DataFrame | None = None  # rows of validation/clusters.gpkg: suspects first, then by influence
    suspect_influence: float | None = None  # the summed size of the suspects' influence on the total
    doubts: list[tuple[str, str]] = field(default_factory=list)  # as in `Findings`

    @classmethod
    def load(cls, layout: Layout) -> Self:
        prepared, tables = Prepared.load(layout.prepared), read_predictions(layout)
        clusters = prepared.survey.clusters
        weight = survey_weights(clusters)
        predictions, places = tables.get("fold"), clusters[["x", "y"]].dropna().to_numpy(float)
        worst = influence = residuals = None
        if (path := layout.validation / "clusters.gpkg").exists():
            table = pyogrio.read_dataframe(path, read_geometry=False)
            influence = float(table.influence[table.suspect].abs().sum())
            worst = worst_first(table)
            if "residual" in table:  # earlier results, which can still be exported, have none
                residuals = clusters[["x", "y"]].join(table[["residual", "local_residual"]]).dropna(subset="x")
        found = {scheme: errors(table, weight, visits(clusters)) for scheme, table in tables.items()}
        if (path := layout.validation / "chance_by_region.csv").exists():
            found["region"] = found["region"].at_least(**pd.read_csv(path).iloc[0])
        return cls(
            counted=prepared.labels.counted,
            circumstances=Circumstances.of(prepared),
            doubts=prepared.doubts,
            worst=worst,
            suspect_influence=influence,
            errors=found,
            bins=None if predictions is None else binned(predictions, weight),
            n_notes=len(prepared.notes),
            notes=prepared.notes,
            places=places if len(places) else None,
            predictions=predictions,
            residuals=residuals,
        )

    def withheld(self) -> Self:
        """Nothing that was computed from the counts."""
        return type(self)(self.counted, self.n_notes, self.circumstances)


def read_predictions(layout: Layout) -> dict[str, pd.DataFrame]:
    """Each cluster's count and its prediction out of sample, by scheme."""
    paths = {scheme: layout.validation / f"{name}.csv" for scheme, name in SCHEMES.items()}
    return {scheme: pd.read_csv(path).drop(columns="id") for scheme, path in paths.items() if path.exists()}


def worst_first(clusters: pd.DataFrame) -> pd.DataFrame:
    """Every suspect, since the verdict counts them, and then others, each by the size of its influence."""
    ordered = clusters.sort_values(["suspect", "influence"], key=np.abs, ascending=False)
    return ordered.head(max(WORST, clusters.suspect.sum()))


def errors(predictions: pd.DataFrame, weight: np.ndarray, n_visits: np.ndarray | int = 1) -> HeldOutErrors:
    """The `n_visits` rows of a revisited cluster err together."""
    observed, mean = predictions["observed"].to_numpy(float), predictions["mean"].to_numpy()
    ratio = weight @ mean / (weight @ observed)
    ratio_se = np.linalg.norm(np.sqrt(n_visits) * weight * (mean - ratio * observed)) / (weight @ observed)
    inside = (predictions.q025 <= observed) & (observed <= predictions.q975)
    coverage_se = np.sqrt(0.95 * 0.05) * np.linalg.norm(np.sqrt(n_visits) * weight) / weight.sum()
    return HeldOutErrors(
        float(ratio - 1), float(ratio_se), float(np.average(inside, weights=weight)), float(coverage_se)
    )


def binned(predictions: pd.DataFrame, weight: np.ndarray) -> pd.DataFrame:
    order, rows = np.argsort(predictions["mean"].to_numpy()), []
    for own in np.array_split(order, np.clip(len(order) // FEWEST, 1, BINS)):
        values, share = predictions[["mean", "observed"]].to_numpy(float)[own], weight[own] / weight[own].sum()
        mean, observed = share @ values
        rows.append((mean, observed, np.linalg.norm(share * (values @ [-1, 1] - (observed - mean)))))
    return pd.DataFrame(rows, columns=["mean", "observed", "se"])
