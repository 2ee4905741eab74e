"""Each unit's chance of being drawn, and the draw itself."""

import bisect
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from peoplegrid.core.errors import InputError
from peoplegrid.survey_design.pivotal import inclusion_probabilities, local_pivotal
from peoplegrid.survey_design.units import Units

# Before a fit, a unit's size is a power of its exposure: see `size_from_exposure`.
LEAST_POWER, POWER_PER_SLOPE = 0.25, 1.5
EVEN_SHARE = 0.15  # of the sample is spread evenly over the units, which bounds the weights where the map is wrong
UNSETTLED_SHARE = 0.05  # of the sample goes to units without exposure, unless they are fewer than that
AIMED_SHARE = 0.9  # of the sample goes to the zones that are aimed at; the rest gives every other place a chance
COMPONENTS, COMPONENT_SCALE = 2, 0.2  # principal components of the layers to balance on, and their sd against space's
STRATA_APART = 1000  # a distance that makes the units of each stratum compete among themselves first
CLUSTERS_PER_RESERVE = 10
UNSETTLED, ELSEWHERE = -2, -1  # the strata beside the zones that are aimed at, which count from 0
OTHER_STRATA = ["unsettled", "settled"]  # their names, which follow those of the zones and so count from the end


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


def apportion(n: int, share: np.ndarray, most: np.ndarray, at_least: int) -> np.ndarray:
    """Whole numbers that sum to `n`, in proportion to `share` between the bounds, by Webster's method.

    Unlike rounding by largest remainders, it never takes a cluster from a stratum when `n` grows.
    """
    stratum = np.repeat(np.arange(len(most)), most)  # for each place that could be filled
    filled_before = np.arange(len(stratum)) - (most.cumsum() - most)[stratum]
    turn = np.where(filled_before < at_least, filled_before - at_least, (filled_before + 0.5) / share[stratum])
    return np.bincount(stratum[np.argsort(turn, kind="stable")[:n]], minlength=len(most))


@dataclass(frozen=True)
class Allocation:
    share: np.ndarray  # of the sample, for each unit; zero only for one that must not be drawn
    stratum: np.ndarray
    points: np.ndarray  # (units, dimensions): the space in which the sample is spread evenly
    at_least: int = 0  # clusters in each stratum; with no minimum, the strata's sizes are not fixed

    @cached_property
    def parts(self) -> list[np.ndarray]:
        """The sets of units that each get a whole number of clusters: the strata, or else the whole frame."""
        units = np.flatnonzero(self.share > 0)
        if not self.at_least:
            return [units]
        return [units[own] for own in pd.Series(units).groupby(self.stratum[units]).indices.values()]

    @property
    def fewest(self) -> int:
        """The clusters that the strata's minimums add up to."""
        return sum(min(len(part), self.at_least) for part in self.parts)

    def sizes(self, n: int) -> np.ndarray:
        """The clusters of each part, in a sample of `n`."""
        share = np.array([self.share[part].sum() for part in self.parts])
        return apportion(n, share, np.array([len(part) for part in self.parts]), self.at_least)

    def probabilities(self, n: int) -> np.ndarray:
        probability = np.zeros(len(self.share))
        for part, size in zip(self.parts, self.sizes(n), strict=True):
            probability[part] = inclusion_probabilities(self.share[part], size)
        return probability

    def affordable(self, cost: np.ndarray, budget: float) -> int:
        """The most clusters whose expected cost is within the budget."""
        sizes = range(1, np.count_nonzero(self.share) + 1)
        return bisect.bisect_right(sizes, budget * (1 + 1e-9), key=lambda n: self.probabilities(n) @ cost)

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        probability = self.probabilities(n)
        return np.concatenate([part[local_pivotal(probability[part], self.points[part], rng)] for part in self.parts])

    def reserve_sizes(self, n: int, is_free: np.ndarray, total: int | None) -> np.ndarray:
        """The reserves of each part, for a sample of `n` that leaves these units free."""
        clusters, free = self.sizes(n), np.array([is_free[part].sum() for part in self.parts])
        if total is None:
            return np.minimum(np.ceil(clusters / CLUSTERS_PER_RESERVE).astype(int), free)
        if 0 < total < (needed := np.count_nonzero(free)):
            raise InputError(f"Each of {needed:,} strata needs a reserve. Ask for that many `reserves` or more, or 0.")
        return apportion(total, clusters, free, 1)

    def reserves(self, n: int, is_free: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Up to so many free units of each part, in random order, with overall chances in proportion to a sample's."""
        probability = self.probabilities(n)
        odds = is_free * probability / np.maximum(1 - probability, 1e-9)
        chosen = [
            part[local_pivotal(inclusion_probabilities(odds[part], size), self.points[part], rng)]
            for part, size in zip(self.parts, sizes, strict=True)
        ]
        return rng.permutation(np.concatenate(chosen))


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
