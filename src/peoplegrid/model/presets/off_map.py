"""People off the map: those who live where the exposure layer shows nothing.

Unsettled land is described in squares. A patch of it holds nobody, or else a lognormal number of people for each
unsettled cell. The probit of the first and the log density of the second each follow the covariates, the mapped
settlement nearby, the region and a spatial field. A cluster's count is the sum of its people on and off the map.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from peoplegrid.model import lattice
from peoplegrid.model.adjustments import Adjustments
from peoplegrid.model.design import normal_prior
from peoplegrid.model.fields import Field, Fields
from peoplegrid.model.ladder import SurveyQuantiles
from peoplegrid.model.linear import LinearModel
from peoplegrid.model.observations import Counts
from peoplegrid.model.posterior import OffMapDraws
from peoplegrid.model.presets.vacancy import BUDGET_SHARE, MOST_GROUPS, probit_information
from peoplegrid.model.regressors import Regressors
from peoplegrid.model.terms import Loadings, Table, Term, indicators
from peoplegrid.model.weights import likelihood_weights
from peoplegrid.prepare.prepared import Survey, Unsettled

# Priors, as (the probit of nobody, the log density otherwise).
INTERCEPT_SD, SLOPES_SD, REGION_SD, FIELD_SD = (1.0, 1.0), (1.5, 1.0), (0.3, 0.2), (0.4, 0.2)
PRODUCTS_SHARE = 0.25  # the prior variance of all products, as a share of that of all slopes
LOG_CV_MEAN, LOG_CV_SD = 0.0, 0.4  # of the people in an inhabited square
SQUARES_BETWEEN_NODES = 4  # at least; a finer lattice would be one more noise for each square
# How much a cluster with exposure says of its people off the map, beside one without. It sets only which nodes are
# sampled, and the sampler's coordinates.
MIXED_INFORMATION = 0.15


class OffMap:
    """`survey` is in order of falling count, and `covariates` are the columns of the config's covariates to use."""

    def __init__(
        self, survey: Survey, unsettled: Unsettled, covariates: list[int], adjust: Adjustments, spacings: list[int]
    ) -> None:
        assert survey.unsettled is not None
        has_exposure, self.rows = survey.clusters.exposure.to_numpy() > 0, np.unique(survey.unsettled.cluster)
        self.settled_row = (np.cumsum(has_exposure) - 1)[self.rows]
        self.is_mixed, self.adjust, self.labels = has_exposure[self.rows], adjust, adjust.labels
        self.clusters: pd.DataFrame = survey.clusters.iloc[self.rows]
        pieces = survey.unsettled.of_clusters(self.rows)
        self.average = Loadings(pieces, pieces.exposure * pieces.share)
        context = range(len(self.labels.covariates), len(unsettled.columns))
        quantiles = SurveyQuantiles.on_map(pieces, self.average.share, unsettled.squares)
        # A covariate such as night lights points to missed people where there is room for them and little is mapped.
        share, near = len(covariates), len(covariates) + 1
        pairs = [(share, near), *((j, k) for j in range(len(covariates)) for k in (share, near))]
        layers = Regressors.bounded(quantiles, [*covariates, *context])
        self.regressors = layers.with_products(np.array(pairs), quantiles)
        self.names, self.spacings = self.regressors.names(unsettled.columns), spacings
        finer = sum(spacing < SQUARES_BETWEEN_NODES * unsettled.side for spacing in spacings)
        self.finest = min(finer, max(len(spacings) - 1, 0))

        log_density = self._typical_log_density(survey)
        information = np.where(self.is_mixed, MIXED_INFORMATION, 1)
        self.nobody = self._predictor(0, "off_map_empty", lattice.OFF_EMPTY, 0, information * probit_information(0.5))
        self.density = self._predictor(1, "off_map", lattice.OFF_LEVEL, log_density, information)

    def _typical_log_density(self, survey: Survey) -> float:
        """The centre of the intercept's prior, from the survey so that it suits any size of cell.

        It is the people for each unsettled cell in the clusters that their exposure does not explain. Slivers of land
        can make that absurd, so it is at most the people of an average settled cell.
        """
        count, exposure = (survey.clusters[name].to_numpy(float) for name in ("count", "exposure"))
        explained = exposure * np.median(count[exposure > 0] / exposure[exposure > 0])
        excess = np.maximum(count - explained, 0)[self.rows]
        is_unexplained = excess > count[self.rows] / 2
        if not is_unexplained.any():
            is_unexplained[:] = True
        typical = np.median((excess[is_unexplained] + 1) / self.average.total[is_unexplained])
        return float(np.log(min(typical, count.sum() / survey.pieces.share.sum())))

    def _predictor(
        self, which: int, name: str, field: int, intercept: float, precision: np.ndarray
    ) -> tuple[Fields, LinearModel]:
        pieces, n_regions, n_slopes = self.average.pieces, len(self.labels.regions), len(self.regressors)
        slopes, n_layers = [f"{name}_slope[{layer}]" for layer in self.names], len(self.regressors.column)
        shares = np.repeat([1 / n_layers, PRODUCTS_SHARE / (n_slopes - n_layers)], [n_layers, n_slopes - n_layers])
        fixed = [
            Term(name, "level", np.ones((n_regions, 1)), INTERCEPT_SD[which], intercept, [f"{name}_intercept"]),
            Term(name, "slope", np.eye(n_slopes), SLOPES_SD[which] * np.sqrt(shares), labels=slopes),
        ]
        if 0 < (regions := self.labels.codes(1)).max() < MOST_GROUPS:
            fixed.append(Term(name, "level", indicators(regions), REGION_SD[which]))
        spatial = Field(field, f"{name}_field", FIELD_SD[which], finest=self.finest)
        fields = Fields([spatial], self.spacings, self.average)
        loadings: dict[Table, sparse.csr_array] = {
            "level": self.average.on(pieces.region, n_regions),
            "slope": self.average.on_slopes(self.regressors.scores(pieces)),
            "node": fields.loadings,
        }
        return fields, LinearModel(fixed, fields.terms, loadings, precision, BUDGET_SHARE)

    def stan_data(self, patch_shift: int) -> dict[str, Any]:
        weight = np.zeros(len(self.rows))
        if (is_bare := ~self.is_mixed).any():
            weight[is_bare] = likelihood_weights(self.clusters[is_bare], np.empty((is_bare.sum(), 0)))
        return Counts.of(self.clusters, np.log(self.average.total)).stan_data("off_") | {
            "n_off": len(self.rows),
            "off_patches": 1 / self.average.concentration(patch_shift),
            "n_mixed": int(self.is_mixed.sum()),
            "mixed_off": np.flatnonzero(self.is_mixed) + 1,
            "mixed_settled": self.settled_row[self.is_mixed] + 1,
            "off_weight": weight,
            "off_log_concentration": np.log(self.average.mean(self.average.share)),
            **normal_prior("off_noise", LOG_CV_MEAN, LOG_CV_SD, np.ones((len(self.rows), 1))),
        }

    def offsets(self, settled: LinearModel) -> dict[str, np.ndarray]:
        """Undercount and growth apply off the map too. Their coefficients are among the fixed ones of `settled`."""
        loadings, n = self.adjust.loadings(self.clusters), len(self.rows)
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


def without_off_map() -> dict[str, Any]:
    """Stan's data for a survey that found nobody off the map."""
    sizes = ("n_off", "n_off_large", "n_mixed", "n_off_noise")
    arrays = ["count", "patches", "observation_variance", "log_concentration", "weight", "noise_mean", "noise_sd"]
    empty = ["mixed_off", "mixed_settled", "x_off_noise", *(f"off_{name}" for name in arrays)]
    return dict.fromkeys(sizes, 0) | {name: np.empty(0) for name in empty}
