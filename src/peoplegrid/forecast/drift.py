"""Drift: how far the growth and the ages of a place depart from what is projected for it.

Cells are lined up along a Z-order curve, and the line is cut into places of 500 people, of 2,000, and so on. Each place
has a yearly departure with heavy tails, and a zone has the mean of the places that its people live in. So villages
drift far and provinces little, and zones that overlap or lie side by side drift together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from peoplegrid.age_sex.bands import Band
from peoplegrid.age_sex.patterns import ages_of
from peoplegrid.core.seeds import hashed
from peoplegrid.forecast.cohorts import migration_profile
from peoplegrid.geo.z_order import z_order

SMALLEST, RATIO, N_SCALES = 500, 4, 9  # people in a place of the finest scale, and the ratio between scales
TYPICAL = 10_000  # the people of a zone whose drift has the sd `local_sd`
DECAY = 0.0  # the sd between places falls with this power of their size; `benchmarks.forecasts` measures it
TAIL, MOST_SDS = 0.15, 8  # Tukey's h, which makes normal noise heavy-tailed; and where that is cut off
STRADDLING = 0.75  # the share of the places' variance that a zone keeps, as it lies across their borders
MOST_PLACES = 32  # that are followed for one zone; the lesser ones together give one normal term
# The yearly sd of the shares of those born since the survey, of young adults and of the old, over that of growth.
CHILDREN_SD, YOUNG_SD, OLD_SD = 0.8, 0.7, 0.6
MOVERS = 0.5  # the share of a place's drift that has the ages of migrants
AGEING_SD = 0.0005  # without cohorts: the yearly change of log shares for each year of age, in all places alike


def heavy_tailed(normal: np.ndarray) -> np.ndarray:
    """Noise of variance about 1, from standard normal noise."""
    return np.asarray((normal * np.exp(TAIL / 2 * normal**2) * (1 - 2 * TAIL) ** 0.75).clip(-MOST_SDS, MOST_SDS))


def noise_of_places(bank: np.ndarray, key: np.ndarray) -> np.ndarray:
    """(places, draws): the rotation of a row of the bank that each place's int64 key selects."""
    draws = bank.shape[1] // 2
    mixed = hashed(key) * 0x5851F42D4C957F2D  # a second product mixes the high bits, which are the ones used
    rotations = np.lib.stride_tricks.sliding_window_view(bank, draws, axis=1)
    return np.asarray(rotations[(mixed >> 40) % len(bank), (mixed >> 20) % draws])


def mean_one(log_factor: np.ndarray) -> np.ndarray:
    """Factors whose mean over the draws, which are the last axis, is 1."""
    factor = np.exp(log_factor)
    return np.asarray(factor / factor.mean(axis=-1, keepdims=True))


@dataclass(frozen=True)
class Scales:
    """The sizes of places, up to that of a whole map, and the variance of yearly growth between those of each size."""

    size: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, local_sd: float, people: float, decay: float = DECAY) -> "Scales":
        size = SMALLEST * float(RATIO) ** np.arange(N_SCALES)
        variance = size ** (-2 * decay)
        variance *= local_sd**2 / cls(size, variance).sd(np.array(TYPICAL)) ** 2
        used = size < max(people, SMALLEST + 1)
        return cls(size[used], variance[used])

    def sd(self, people: np.ndarray) -> np.ndarray:
        """Of the yearly growth of compact zones. Places that are smaller than a zone average out."""
        ratio = self.size / np.maximum(people, 1e-9)[..., None]
        return np.asarray(np.sqrt(np.minimum(1, STRADDLING * ratio) @ self.variance))


@dataclass(frozen=True)
class Drift:
    """Threads may share it."""

    scales: Scales
    row: np.ndarray  # these three are of each cell
    col: np.ndarray
    people: np.ndarray
    bank: np.ndarray  # see `draws.noise.make_bank`

    @cached_property
    def _finest_place(self) -> np.ndarray:
        order, place = z_order(self.row, self.col), np.empty(len(self.people), np.int32)
        place[order] = (np.cumsum(self.people[order], dtype=float) - self.people[order] / 2) // SMALLEST
        return place

    @cached_property
    def _noise(self) -> np.ndarray:
        return heavy_tailed(self.bank)

    def yearly(self, cell: np.ndarray, weight: np.ndarray, within: float, rng: np.random.Generator) -> np.ndarray:
        """Draws of a zone's departure in log growth a year, from that of a region of `within` people."""
        held, used = weight * self.people[cell], self.scales.size < within
        if not held.any() or not used.any():
            return np.zeros(self.bank.shape[1] // 2)
        size, variance = self.scales.size[used, None], self.scales.variance[used, None]
        finest, which = np.unique(self._finest_place[cell], return_inverse=True)
        in_finest = np.bincount(which, held)
        # A cell with more people than a place stands for several places, which average out.
        cell_people = np.bincount(which, held * self.people[cell]) / np.maximum(in_finest, 1e-300)
        loading = in_finest / held.sum() * np.sqrt(variance * size / np.maximum(size, cell_people))
        # A place's key is its number along the curve, with its scale in the last four bits. Equal keys adjoin.
        key = (finest // (size // SMALLEST).astype(np.int64) * 16 + np.arange(len(size))[:, None]).ravel()
        first = np.flatnonzero(np.diff(key, prepend=-1))
        key, loading = key[first], np.add.reduceat(loading.ravel(), first)
        order = np.argsort(-loading, kind="stable")
        followed, rest = order[:MOST_PLACES], order[MOST_PLACES:]
        noise = noise_of_places(self._noise, key[followed])
        lesser = np.linalg.norm(loading[rest]) * rng.standard_normal(noise.shape[1])
        return np.asarray(loading[followed].astype(np.float32) @ noise + lesser)


@dataclass(frozen=True)
class AgeDrift:
    """The change of each band's log share over some years, for each unit of five causes.

    The first is a place's yearly drift, which is largely young adults who move. The next three are its own births,
    students and deaths, each with the sd of that drift. The last is the ageing of all places, if shares are fixed.
    """

    effects: np.ndarray  # (bands, 5)

    @classmethod
    def over(cls, bands: Sequence[Band], years: float, *, has_cohorts: bool) -> "AgeDrift":
        (middle, width), span = ages_of(bands), abs(years)
        lived = middle[:, None] - span * np.linspace(0, 1, 11)
        # Before their birth, children move with their mothers, who are taken to be 27 at the birth.
        moving = migration_profile(np.where(lived < 0, 27 + lived, lived).clip(0)).mean(axis=1)
        born_since = ((span + 1 - (middle - width / 2)) / width).clip(0, 1)
        young, old = np.exp(-(((middle - 25) / 7) ** 2)), ((middle - 40) / 30).clip(0, 1)
        by_growth = MOVERS * (moving / migration_profile(np.arange(60.0)).mean() - 1)
        shares_are_fixed = not has_cohorts or years < 0  # cohorts are not traced back
        ageing = AGEING_SD * (middle - 30) if shares_are_fixed else np.zeros(len(bands))
        return cls(
            years * np.column_stack([by_growth, CHILDREN_SD * born_since, YOUNG_SD * young, OLD_SD * old, ageing])
        )

    def loadings(self, sd: float) -> np.ndarray:
        """The effects of standard normal causes, in a place whose drift has this sd."""
        return np.asarray(self.effects * [sd, sd, sd, sd, 1])


def years_pinned(pinned: np.ndarray, counted_after: np.ndarray) -> np.ndarray:
    """The years of drift that a count takes out of a zone, if it was made so many years after the survey.

    A zone that holds the share `pinned` of a counted area keeps 1 - `pinned` of the variance of its drift until then.
    """
    return np.asarray((1 - np.sqrt(np.maximum(1 - pinned, 0))) * counted_after)
