"""People off the map: those who live where the exposure layer shows nothing.

Unsettled land is described in squares. A patch of it holds nobody, or else a lognormal number of people for each
unsettled cell. The probit of the first and the log density of the second each follow the covariates, the mapped
settlement nearby, the region and a spatial field. A cluster's count is the sum of its people on and off the map.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from peoplegrid.model import lattice
from peoplegrid.model.adjustments import Adjustments
from peoplegrid.model.fields import Field, Fields
from peoplegrid.model.ladder import SurveyQuantiles
from peoplegrid.model.linear import LinearModel
from peoplegrid.model.observations import Counts
from peoplegrid.model.posterior import OffMapDraws
from peoplegrid.model.presets.vacancy import BUDGET_SHARE, MOST_GROUPS, probit_information
from peoplegrid.model.priors import DefaultPriors, PredictorPriors
from peoplegrid.model.regressors import Regressors
from peoplegrid.model.terms import Loadings, Table, Term, indicators
from peoplegrid.model.training import Training
from peoplegrid.model.weights import likelihood_weights
from peoplegrid.prepare.prepared import Survey

SQUARES_BETWEEN_NODES = 4  # at least; a finer lattice would be one more noise for each square
# How much a cluster with exposure says of its people off the map, beside one without. It sets only which nodes are
# sampled, and the sampler's coordinates.
MIXED_INFORMATION = 0.15


@dataclass(frozen=True)
class OffMap:
    """Each array has a row for each cluster that holds unsettled land, in order of falling count."""

    clusters: pd.DataFrame
    rows: np.ndarray  # of `Training.whole_survey`
    is_mixed: np.ndarray  # it has exposure too
    settled_row: np.ndarray  # if so, its row among the clusters that have exposure
    average: Loadings  # over its squares
    adjust: Adjustments
    regressors: Regressors
    finest: int  # the first lattice that carries the fields
    nobody: LinearModel  # the probit of an empty patch
    somebody: LinearModel  # the log density otherwise

    @classmethod
    def of(cls, training: Training, priors: DefaultPriors) -> Self | None:
        """None unless the survey holds unsettled land."""
        survey = training.whole_survey
        unsettled = training.prepared.unsettled
        labels = training.labels
        spacings = training.spacings
        if not (unsettled and survey.unsettled and len(survey.unsettled.row)):
            return None
        has_exposure, rows = survey.clusters.exposure.to_numpy() > 0, np.unique(survey.unsettled.cluster)
        pieces = survey.unsettled.of_clusters(rows)
        average = Loadings(pieces, pieces.exposure * pieces.share)
        quantiles = SurveyQuantiles.on_map(pieces, average.share, unsettled.squares)
        regressors = _regressors(quantiles, training, range(len(labels.covariates), len(unsettled.columns)))
        finest = min(
            sum(spacing < SQUARES_BETWEEN_NODES * unsettled.side for spacing in spacings), max(len(spacings) - 1, 0)
        )
        n_layers, n_products, names = len(regressors.column), len(regressors.pairs), regressors.names(unsettled.columns)
        shares = np.repeat([1 / n_layers, priors.products_share / n_products], [n_layers, n_products])
        loadings: dict[Table, sparse.csr_array] = {
            "level": average.on(pieces.region, len(labels.regions)),
            "slope": average.on_slopes(regressors.scores(pieces)),
        }

        def predictor(name: str, field: int, sd: PredictorPriors, centre: float, precision: np.ndarray) -> LinearModel:
            slopes = [f"{name}_slope[{layer}]" for layer in names]
            fixed = [
                Term(name, "level", np.ones((len(labels.regions), 1)), sd.intercept, centre, [f"{name}_intercept"]),
                Term(name, "slope", np.eye(len(names)), sd.slopes * np.sqrt(shares), labels=slopes),
            ]
            if 0 < (regions := labels.codes(1)).max() < MOST_GROUPS:
                fixed.append(Term(name, "level", indicators(regions), sd.groups))
            fields = Fields([Field(field, f"{name}_field", sd.field, finest=finest)], spacings, average)
            return LinearModel(fixed, [], loadings, precision, fields, BUDGET_SHARE)

        information = np.where(has_exposure[rows], MIXED_INFORMATION, 1)
        typical = _typical_log_density(survey, rows, average.total)
        nobody = predictor("off_map_empty", lattice.OFF_EMPTY, priors.nobody, 0, information * probit_information(0.5))
        somebody = predictor("off_map", lattice.OFF_LEVEL, priors.somebody, typical, information)
        of_rows = survey.clusters.iloc[rows], rows, has_exposure[rows], (np.cumsum(has_exposure) - 1)[rows], average
        return cls(*of_rows, training.adjust, regressors, finest, nobody, somebody)

    def stan_data(self, patch_shift: int) -> dict[str, Any]:
        weight = np.zeros(len(self.clusters))
        if (is_bare := ~self.is_mixed).any():
            weight[is_bare] = likelihood_weights(self.clusters[is_bare], np.empty((is_bare.sum(), 0)))
        return Counts.of(self.clusters, np.log(self.average.total)).stan_data("off_") | {
            "n_off": len(self.clusters),
            "off_patches": 1 / self.average.concentration(patch_shift),
            "n_mixed": int(self.is_mixed.sum()),
            "mixed_off": np.flatnonzero(self.is_mixed) + 1,
            "mixed_settled": self.settled_row[self.is_mixed] + 1,
            "off_weight": weight,
            "off_log_concentration": np.log(self.average.mean(self.average.share)),
            "n_off_noise": 1,
            "x_off_noise": np.ones((len(self.clusters), 1)),
        }

    def offsets(self, settled: LinearModel) -> dict[str, np.ndarray]:
        """Undercount and growth apply off the map too. Their coefficients are among the fixed ones of `settled`."""
        loadings, n = self.adjust.loadings(self.clusters), len(self.clusters)
        adjustment = np.hstack(
            [
                loadings[term.table] @ term.basis if term.table in loadings else np.zeros((n, term.basis.shape[1]))
                for term in settled.fixed
            ]
        )
        log_offset = np.log(self.average.total) + adjustment @ settled.fixed_mean
        return {"off_log_offset": log_offset, "off_adjustment": adjustment}

    def draws(
        self, nobody: dict[Table, np.ndarray], density: dict[Table, np.ndarray], log_cv: np.ndarray
    ) -> OffMapDraws:
        """From the tables of the two linear predictors."""
        return OffMapDraws(
            effect=(density["slope"][:, None] * self.regressors.knots[..., None])[None].astype(np.float32),
            level=density["level"],
            emptiness=nobody["level"],
            emptiness_slopes=nobody["slope"].mean(axis=1),
            log_cv=log_cv,
            finest_lattice=np.array(self.finest),
        )


def _regressors(quantiles: SurveyQuantiles, training: Training, context: range) -> Regressors:
    """The context is a square's unsettled share, and then the exposure near it.

    A covariate such as night lights points to missed people where there is room for them and little is mapped. So it is
    also multiplied by the first two layers of context.
    """
    covariates = training.covariates
    share, near = len(covariates), len(covariates) + 1
    pairs = [(share, near), *((j, k) for j in range(len(covariates)) for k in (share, near))]
    layers = Regressors.bounded(quantiles, [*covariates, *context], training.sizes)
    return layers.with_products(np.array(pairs), quantiles)


def _typical_log_density(survey: Survey, rows: np.ndarray, land: np.ndarray) -> float:
    """The centre of the intercept's prior, from the survey so that it suits any size of cell.

    It is the people for each cell of `land` in those clusters among `rows` that their exposure does not explain.
    Slivers of land can make that absurd, so it is at most the people of an average settled cell.
    """
    count, exposure = (survey.clusters[name].to_numpy(float) for name in ("count", "exposure"))
    explained = exposure * np.median(count[exposure > 0] / exposure[exposure > 0])
    excess = np.maximum(count - explained, 0)[rows]
    is_unexplained = excess > count[rows] / 2
    if not is_unexplained.any():
        is_unexplained[:] = True
    typical = np.median((excess[is_unexplained] + 1) / land[is_unexplained])
    return float(np.log(min(typical, count.sum() / survey.pieces.share.sum())))


def without_off_map() -> dict[str, Any]:
    """Stan's data for a survey that found nobody off the map."""
    sizes = ("n_off", "n_off_large", "n_mixed", "n_off_noise")
    arrays = ["count", "patches", "observation_variance", "log_concentration", "weight"]
    empty = ["mixed_off", "mixed_settled", "x_off_noise", *(f"off_{name}" for name in arrays)]
    return dict.fromkeys(sizes, 0) | {name: np.empty(0) for name in empty}
