"""Each unit's chance of being drawn, and the draw itself."""

import bisect
from dataclasses import dataclass

import numpy as np

from peoplegrid.survey_design.pivotal import inclusion_probabilities, local_pivotal
from peoplegrid.survey_design.units import Units

# Before a fit, a unit's size is a power of its exposure: see `size_from_exposure`.
LEAST_POWER, POWER_PER_SLOPE = 0.25, 1.5
EVEN_SHARE = 0.15  # of the sample is spread evenly over the units, which bounds the weights where the map is wrong
UNSETTLED_SHARE = 0.05  # of the sample goes to units without exposure, unless they are fewer than that
AIMED_SHARE = 0.9  # of the sample goes to the zones that are aimed at; the rest gives every other place a chance
COMPONENTS, COMPONENT_SCALE = 2, 0.2  # principal components of the layers to balance on, and their sd against space's
STRATA_APART = 1000  # a distance that makes the units of each stratum compete among themselves first
UNSETTLED, ELSEWHERE = -2, -1  # the strata beside the zones that are aimed at, which count from 0


def size_from_exposure(units: Units) -> np.ndarray:
    """A guess at the units' people, up to a factor, before anything is fitted.

    Among units of one area, such as grid squares, it is their exposure. Where more exposure comes with more area, the
    units may have been drawn to hold equal numbers of people, as enumeration areas are. Drawing those by exposure would
    miss the small, crowded ones. So the power falls with the slope of log area on log exposure.
    """
    settled = units.take(units.exposure > 0)
    log_exposure = np.log(settled.exposure) - np.log(settled.exposure).mean()
    slope = log_exposure @ np.log(settled.area) / max(log_exposure @ log_exposure, 1e-9)
    return np.asarray(units.exposure ** np.clip(1 - POWER_PER_SLOPE * slope, LEAST_POWER, 1))


@dataclass(frozen=True)
class Allocation:
    share: np.ndarray  # of the sample, for each unit; all are positive
    stratum: np.ndarray
    points: np.ndarray  # (units, dimensions): the space in which the sample is spread evenly

    def probabilities(self, n: int) -> np.ndarray:
        return inclusion_probabilities(self.share, n)

    def affordable(self, cost: np.ndarray, budget: float) -> int:
        """The most clusters whose expected cost is within the budget."""
        return bisect.bisect_right(
            range(1, len(cost) + 1), budget * (1 + 1e-9), key=lambda n: self.probabilities(n) @ cost
        )

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return local_pivotal(self.probabilities(n), self.points, rng)

    def reserves(self, drawn: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        """Up to `n` further units in random order, whose overall chances are about proportional to the sample's."""
        probability = self.probabilities(len(drawn))
        odds = probability / np.maximum(1 - probability, 1e-9)
        odds[drawn] = 0
        return rng.permutation(local_pivotal(inclusion_probabilities(odds, n), self.points, rng))


def allocate(units: Units, size: np.ndarray, cost: np.ndarray, zone: np.ndarray, zone_sd: np.ndarray) -> Allocation:
    """Neyman's allocation with costs: chances go with size over the square root of cost.

    `zone` is the zone aimed at that holds each unit, or -1. `zone_sd` is the doubt about each such zone's people.
    """
    share = size / np.sqrt(cost)
    share = (1 - EVEN_SHARE) * share / share.sum() + EVEN_SHARE / len(units)
    is_unsettled = units.exposure == 0
    wanted = min(UNSETTLED_SHARE, is_unsettled.mean())
    if share[is_unsettled].sum() < wanted:
        share[is_unsettled] *= wanted / share[is_unsettled].sum()
        share[~is_unsettled] *= (1 - wanted) / share[~is_unsettled].sum()
    if (is_aimed := zone >= 0).any():
        # A zone's error falls with the square root of its clusters, so this power gives the least summed error.
        held = np.bincount(zone[is_aimed], share[is_aimed], len(zone_sd))
        of_zone = np.where(held > 0, zone_sd ** (2 / 3), 0)
        aimed = np.zeros(len(units))
        aimed[is_aimed] = share[is_aimed] * of_zone[zone[is_aimed]] / held[zone[is_aimed]]
        share = AIMED_SHARE * aimed / max(aimed.sum(), 1e-300) + (1 - AIMED_SHARE) * share
    stratum = np.where(is_unsettled, UNSETTLED, zone)
    return Allocation(share, stratum, np.column_stack([_spread_over(units), STRATA_APART * stratum]))


def _spread_over(units: Units) -> np.ndarray:
    """Places, and the leading principal components of the layers."""
    places = np.column_stack([units.row - units.row.mean(), units.col - units.col.mean()])
    scores = units.scores()
    components = scores @ np.linalg.eigh(scores.T @ scores)[1][:, -COMPONENTS:]
    return np.hstack([places / (places.std() or 1), COMPONENT_SCALE * components / (components[:, -1].std() or 1)])
