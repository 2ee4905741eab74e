"""Drift: how far the growth and the ages of a place depart from what is projected for it.

Cells are lined up along a Z-order curve, and the line is cut into places of 500 people, of 2,000, and so on. Each place
has two random effects with heavy tails: a lasting *rate* of growth, and a *shift* of level that builds up in a few
years and then grows no further. A zone has the mean of the places that its people live in, and a shift of its own whose
variance is inversely proportional to its people. So villages drift far and provinces little, and zones that overlap or
lie side by side drift together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from peoplegrid.age_sex.bands import Band
from peoplegrid.age_sex.patterns import ages_of
from peoplegrid.core.files import Arrays
from peoplegrid.core.seeds import hashed
from peoplegrid.forecast.cohorts import migration_profile
from peoplegrid.geo.z_order import z_order

SMALLEST, RATIO, N_SCALES = 500, 4, 9  # people in a place of the finest scale, and the ratio between scales
TYPICAL, TYPICAL_YEARS = 10_000, 10  # `local_sd` is the sd of the mean yearly growth of so many people over so long
USUAL_SD = 0.01  # the `local_sd` of the censuses; a larger one leaves the own shifts of zones as they are
FEWEST = 50  # people; the censuses say little of smaller zones, which get the own shift of this many
DAY = 1 / 365  # dates that lie closer may be two ways of writing one day, so nothing shifts between them
TAIL, MOST_SDS = 0.15, 8  # Tukey's h, which makes normal noise heavy-tailed; and where that is cut off
STRADDLING = 0.75  # the share of the places' variance that a zone keeps, as it lies across their borders
MOST_PLACES = 32  # that are followed for one zone; the lesser ones together give one normal term
# The yearly sd of the shares of those born since the survey, of young adults and of the old, over `local_sd`.
CHILDREN_SD, YOUNG_SD, OLD_SD = 0.8, 0.7, 0.6
MOVERS = 0.5  # the share of a place's lasting rate that has the ages of migrants
AGEING_SD = 0.0005  # without cohorts: the yearly change of log shares for each year of age, in all places alike

Values = np.ndarray | float  # one for each zone, or one for all


class Mix(NamedTuple):
    """The sizes of the parts of drift. Only the ratio of the first two counts, since `local_sd` scales them."""

    rate: float  # the sd of log growth a year, between the places of each scale
    shift: float  # the sd of the full shift in log people, between the same places
    own: float  # the sd of a zone's own full shift, times the square root of its people
    shift_years: float = 2.0  # in which a shift reaches 1 - 1/e of its full variance


LEARNED = Mix(rate=0.0027, shift=0.029, own=4)  # from three pairs of censuses, by `benchmarks.forecasts`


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
class Scales(Arrays):
    """The sizes of places, up to that of a whole map, and the variances between places of each size."""

    size: np.ndarray  # (scales,), as are the next three
    rate: np.ndarray  # of log growth a year
    shift: np.ndarray  # of the full shift in log people
    ages: np.ndarray  # a year, of the causes in `AgeDrift` that are a place's own
    own: np.ndarray  # (): the variance of a zone's own full shift, times its people
    shift_years: np.ndarray  # (): as in `Mix`

    @classmethod
    def of(cls, local_sd: float, people: float, mix: Mix = LEARNED) -> Self:
        size, ones = SMALLEST * float(RATIO) ** np.arange(N_SCALES), np.ones(N_SCALES)
        unit = cls(size, mix.rate**2 * ones, mix.shift**2 * ones, ones, np.zeros(()), np.array(mix.shift_years))
        growth = (local_sd * TYPICAL_YEARS / unit.sd(TYPICAL, TYPICAL_YEARS)) ** 2
        used = size < max(people, SMALLEST + 1)
        return cls(
            size=size[used],
            rate=growth * unit.rate[used],
            shift=growth * unit.shift[used],
            ages=(local_sd / unit.ages_sd(TYPICAL)) ** 2 * unit.ages[used],
            own=np.array((mix.own * min(1.0, local_sd / USUAL_SD)) ** 2),
            shift_years=unit.shift_years,
        )

    def reach(self, years: Values, pinned: Values = 0, counted_after: Values = 0) -> tuple[np.ndarray, np.ndarray]:
        """The multipliers of a zone's rate and of its shift, so many years after the survey.

        The zone holds the share `pinned` of areas that were counted `counted_after` years after the survey. At that
        date it keeps 1 - `pinned` of the variance of its drift.
        """

        def built_up(span: Values) -> np.ndarray:
            return np.asarray(-np.expm1(-np.maximum(np.abs(span) - DAY, 0) / self.shift_years))

        uncounted = np.maximum(1 - pinned, 0)
        adrift = years - (1 - np.sqrt(uncounted)) * counted_after
        share = uncounted * built_up(years) + pinned * built_up(years - counted_after)
        return adrift, np.copysign(np.sqrt(share), adrift)

    def sd(self, people: Values, years: Values, pinned: Values = 0, counted_after: Values = 0) -> np.ndarray:
        """Of the drift in the log people of compact zones. The dates are as in `reach`."""
        kept, (of_rate, of_shift) = self._kept(people), self.reach(years, pinned, counted_after)
        shift = kept @ self.shift + self.own_variance(people)
        return np.asarray(np.sqrt(of_rate**2 * (kept @ self.rate) + of_shift**2 * shift))

    def own_variance(self, people: Values) -> np.ndarray:
        return np.asarray(self.own / np.maximum(people, FEWEST))

    def ages_sd(self, people: Values) -> np.ndarray:
        return np.asarray(np.sqrt(self._kept(people) @ self.ages))

    def _kept(self, people: Values) -> np.ndarray:
        """The share of each scale's variance in compact zones. Places that are smaller than a zone average out."""
        return np.asarray(np.minimum(1, STRADDLING * self.size / np.maximum(people, 1e-9)[..., None]))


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

    def draw(self, cell: np.ndarray, weight: np.ndarray, within: float, rng: np.random.Generator) -> np.ndarray:
        """(2, draws): a zone's rate and its full shift, as departures from a region of `within` people."""
        held, used = weight * self.people[cell], self.scales.size < within
        drawn = np.zeros((2, self.bank.shape[1] // 2))
        if held.any() and used.any():
            key, loading = self._places(cell, held, self.scales.size[used, None])
            scale = key % 16
            drawn[0] = self._sum(key, loading * np.sqrt(self.scales.rate[scale]), rng)
            drawn[1] = self._sum(~key, loading * np.sqrt(self.scales.shift[scale]), rng)  # other keys, other noise
        drawn[1] += np.sqrt(self.scales.own_variance(held.sum())) * heavy_tailed(rng.standard_normal(drawn.shape[1]))
        return drawn

    def _places(self, cell: np.ndarray, held: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The keys of the places in which a zone holds people, and the weight of each in the zone's drift."""
        finest, which = np.unique(self._finest_place[cell], return_inverse=True)
        in_finest = np.bincount(which, held)
        # A cell with more people than a place stands for several places, which average out.
        cell_people = np.bincount(which, held * self.people[cell]) / np.maximum(in_finest, 1e-300)
        loading = in_finest / held.sum() * np.sqrt(size / np.maximum(size, cell_people))
        # A place's key is its number along the curve, with its scale in the last four bits. Equal keys adjoin.
        key = (finest // (size // SMALLEST).astype(np.int64) * 16 + np.arange(len(size))[:, None]).ravel()
        first = np.flatnonzero(np.diff(key, prepend=-1))
        return key[first], np.add.reduceat(loading.ravel(), first)

    def _sum(self, key: np.ndarray, loading: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draws of the weighted sum of these places' noise."""
        order = np.argsort(-loading, kind="stable")
        followed, rest = order[:MOST_PLACES], order[MOST_PLACES:]
        noise = noise_of_places(self._noise, key[followed])
        lesser = np.linalg.norm(loading[rest]) * rng.standard_normal(noise.shape[1])
        return np.asarray(loading[followed].astype(np.float32) @ noise + lesser)


@dataclass(frozen=True)
class AgeDrift:
    """The change of each band's log share over some years, for each unit of five causes.

    The first is a place's lasting rate, which is largely young adults who move. The next three are its own births,
    students and deaths, each with `Scales.ages_sd`. The last is the ageing of all places, if shares are fixed.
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
        """The effects of standard normal causes, in a place with this `Scales.ages_sd`."""
        return np.asarray(self.effects * [sd, sd, sd, sd, 1])
