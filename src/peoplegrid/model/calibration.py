"""Calibration: scaling a fit so that, in each draw, it gives the survey's clusters the people that were counted.

A fit on the log scale gives a hamlet as much say as a city, and a total does not. `calibrate` finds the factors in
turn, each from predictions that have the earlier ones. docs/methods.md explains them.

The power and the regions' factors are small, and are kept for their coverage over ten surveys of each census. Without
the power, that of Buenos Aires's comunas falls by three points. Without the regions' factors, so does that of Germany's
states.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from peoplegrid.config.model import Model
from peoplegrid.model.adjustments import Adjustments
from peoplegrid.model.ladder import SurveyQuantiles
from peoplegrid.model.observations import log_count
from peoplegrid.model.pooling import pooled
from peoplegrid.model.posterior import Posterior
from peoplegrid.model.resampling import Resampling
from peoplegrid.model.terms import Loadings
from peoplegrid.model.weights import survey_weights, unmapped_share
from peoplegrid.prepare.prepared import Cells, Labels, Survey

# The prior sd of the power. At 0.1, a cell with ten times the people of another gains a quarter on it.
POWER_SD = 0.1
# Regions that a survey did not visit are seldom a random choice: they are remote, unsafe or poor. This is the sd of the
# log of how far they differ from the others, beyond what the model expects. They share half of its variance.
UNVISITED_SD = 0.2
BANDWIDTH = 0.2  # on the log scale: a simulated count within about a fifth of the real one can stand for it
# Means over the draws that enter sums over many pieces need fewer draws: at least the first of these, and as many
# more as keep pieces × draws below the second.
FEWEST_DRAWS, MOST_VALUES = 200, 50_000_000


class Scaling(NamedTuple):
    step: str
    log_factor: np.ndarray  # (draws,), or (smallest regions, draws)
    on_map: bool = True  # whether it scales the people of settled cells
    off_map: bool = False


@dataclass(frozen=True)
class Calibration:
    """A settled cell's expected people are first multiplied by themselves to the `power`, and then by the factors."""

    power: float = 0.0
    power_range: tuple[float, float] = (0.0, 0.0)  # of log people; cells beyond it are scaled as those at its ends are
    factors: tuple[Scaling, ...] = ()

    def times(self, factor: Scaling) -> Self:
        return replace(self, factors=(*self.factors, factor))

    def table(self, labels: Labels) -> pd.DataFrame:
        """A row for each factor. The power is given as what a cell gains on one with a tenth of its people."""

        def rows() -> Iterator[tuple[str, str | None, np.ndarray]]:
            if self.power:
                yield "power", None, np.array([self.power * np.log(10)])
            for step, log_factor, _, _ in self.factors:
                if log_factor.ndim == 1:
                    yield step, None, log_factor
                    continue
                members: dict[bytes, list[int]] = {}  # the smallest regions that have the same draws
                for region in np.flatnonzero(log_factor.any(axis=1)).tolist():
                    members.setdefault(log_factor[region].tobytes(), []).append(region)
                for own in members.values():
                    levels = zip(*(labels.regions[region] for region in own), strict=True)
                    shared = itertools.takewhile(lambda names: len(set(names)) == 1, levels)
                    yield step, "/".join(names[0] for names in shared), log_factor[own[0]]

        listed = [(*row, np.exp(log).mean(), *np.exp(np.quantile(log, [0.025, 0.975]))) for *row, log in rows()]
        return pd.DataFrame(listed, columns=["step", "region", "mean", "q025", "q975"])


class Predictions(Protocol):
    """What calibration asks of `peoplegrid.predict.predictor.Predictor`, which documents it."""

    posterior: Posterior
    adjust: Adjustments
    calibration: Calibration
    sample: Cells
    seed: int

    def scaled_by(self, calibration: Calibration) -> Self: ...
    def on_map(self, survey: Survey, *, noisy: bool, n_draws: int | None = None) -> np.ndarray: ...
    def off_map(self, survey: Survey, *, noisy: bool, n_draws: int | None = None) -> np.ndarray: ...
    def off_map_odds(self) -> np.ndarray: ...
    def log_people(self, cells: Cells) -> np.ndarray: ...


def calibrate(fit: Predictions, survey: Survey, model: Model, unvisited: Sequence[list[str]] = ()) -> Calibration:
    """What scales the people on the map, and those off it, each to their part of the `survey` that was fitted.

    People off the map are scaled even if the model is not to be calibrated. `unvisited` are paths of regions.
    """
    survey, slip = pooled(survey, fit.posterior.draws.slip)
    clusters, n_draws, has_off_map = survey.clusters, fit.posterior.draws.level.shape[1], bool(fit.posterior.off_map)
    resampling, found = Resampling(clusters, slip, n_draws, fit.seed), Calibration()
    is_textbook, off_map = model.preset == "textbook", np.zeros(len(clusters))
    if has_off_map:
        parts = (part(survey, noisy=True, n_draws=_draws_for_means(survey)) for part in (fit.on_map, fit.off_map))
        off_map = off_map_share(clusters["count"].to_numpy(float), *parts)
    if model.calibrate and not is_textbook:
        found = _calibrate_on_map(fit, survey, resampling, 1 - off_map)
    elif not has_off_map and unmapped_share(clusters):
        # The model fits nobody to the clusters that have no exposure, and totals must still take their people in. This
        # is the mean over secret resamples, since the survey's exact share could be read from the store.
        odds = resampling.odds(clusters.exposure.to_numpy() == 0).mean()
        found = found.times(Scaling("unmapped", np.full(n_draws, np.log1p(odds))))
    if has_off_map:
        found = _calibrate_off_map(fit.scaled_by(found), survey, resampling, off_map)
    if unvisited and not is_textbook:
        region, rng = fit.adjust.labels.among(list(unvisited)), np.random.default_rng([fit.seed, 9])
        found = found.times(Scaling("unvisited", unvisited_errors(region, n_draws, rng), off_map=True))
    return found


def _calibrate_on_map(fit: Predictions, survey: Survey, resampling: Resampling, share: np.ndarray) -> Calibration:
    """First the split between full and sparse cells, then that between the largest regions, and then the total."""
    if np.isinf(fit.posterior.constants.cell_exposure):  # else pieces are whole clusters, unlike the cells
        fit = fit.scaled_by(_power(fit, survey, resampling.counted.mean(axis=1) * share))
    fitted, largest = fit.on_map(survey, noisy=False), fit.adjust.labels.codes(1)
    if largest.max() > 0:
        region, pieces = largest[survey.clusters.region], survey.pieces
        errors = resampling.regional_errors(share, fitted, region, largest.max() + 1)
        fit = fit.scaled_by(fit.calibration.times(Scaling("region", errors[largest])))
        fitted *= np.exp(errors)[region]
        if len(astride := np.unique(pieces.cluster[largest[pieces.region] != region[pieces.cluster]])):
            fitted[astride] = fit.on_map(survey.subset(astride), noisy=False)
    error = resampling.unseen_error(share, fitted, fit.on_map(survey, noisy=True)) + resampling.exposure_error(fitted)
    return fit.calibration.times(Scaling("total", resampling.log_ratio(share, fitted) + error))


def _calibrate_off_map(fit: Predictions, survey: Survey, resampling: Resampling, share: np.ndarray) -> Calibration:
    """Scale to the survey's people off the map, unless the map then has far more of them than the survey's share.

    A survey meets few of a country's parks, forests and deserts, and its frame may leave them out. A rate that was
    learned beside settlements, spread over all of them, can give far too many people. Then that share is used.
    """
    log_ratio = resampling.log_ratio(share, fit.off_map(survey, noisy=False))
    found = fit.calibration.times(Scaling("off_map", log_ratio, on_map=False, off_map=True))
    modelled, surveyed = fit.scaled_by(found).off_map_odds(), resampling.odds(share)
    if modelled.mean() <= surveyed.mean() + surveyed.std():
        return found
    limit = np.log(surveyed / np.maximum(modelled, 1e-12))
    return found.times(Scaling("off_map_limit", limit, on_map=False, off_map=True))


def _power(fit: Predictions, survey: Survey, count: np.ndarray) -> Calibration:
    has_exposure = survey.clusters.exposure.to_numpy() > 0
    survey = survey.subset(has_exposure)
    fitted = fit.on_map(survey, noisy=False, n_draws=_draws_for_means(survey)).mean(axis=1)
    log_people = fit.log_people(survey.pieces)
    low, high = SurveyQuantiles(survey.pieces, survey.pieces.share, fit.sample)(fit.log_people, [0, 1])
    of_cluster = Loadings(survey.pieces, survey.pieces.share * np.exp(log_people)).mean(log_people)
    power = fit_power(count[has_exposure], fitted, of_cluster, survey_weights(survey.clusters))
    return Calibration(power, (float(low), float(high)))


def _draws_for_means(survey: Survey) -> int:
    return max(FEWEST_DRAWS, MOST_VALUES // len(survey.pieces.row))


def unvisited_errors(region: np.ndarray, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Log factors of mean one, (regions, draws). `region` numbers the unvisited area of each, and is -1 elsewhere."""
    noise = rng.standard_normal((region.max() + 2, n_draws))
    errors = UNVISITED_SD * (noise[region] + noise[-1]) / np.sqrt(2) - UNVISITED_SD**2 / 2
    return np.asarray(errors * (region >= 0)[:, None])


def off_map_share(count: np.ndarray, on_map: np.ndarray, off_map: np.ndarray) -> np.ndarray:
    """The share of each count that lives off the map: its mean over the noisy draws whose sum is near the count."""
    total = on_map + off_map
    distance = ((log_count(total) - log_count(count)[:, None]) / BANDWIDTH) ** 2
    weight = np.exp(-(distance - distance.min(axis=1, keepdims=True)) / 2)
    share = np.average(np.divide(off_map, total, out=np.zeros_like(total), where=total > 0), axis=1, weights=weight)
    return np.where(on_map.any(axis=1), share, off_map.any(axis=1))


def fit_power(count: np.ndarray, fitted: np.ndarray, log_people: np.ndarray, weight: np.ndarray) -> float:
    """The power of their expected people by which cells are scaled, so that full and sparse ones both match the survey.

    It is one step of a weighted Poisson regression of the counts on `log_people`, the mean over each cluster's cells,
    shrunk by its sandwich error.
    """
    fitted = fitted * (weight @ count) / (weight @ fitted)
    x = log_people - np.average(log_people, weights=weight * fitted)
    score, information = weight * (count - fitted) * x, weight @ (fitted * x**2)
    error = (score**2).sum() / POWER_SD**2
    return float(score.sum() * information / max(information**2 + error, 1e-12))
