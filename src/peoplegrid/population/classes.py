"""Dividing a zone's people among the classes of a raster, and weighting them.

The zone is first drawn as it would be without a raster. Each class is then the same zone with other weights on its
cells, and the zone's counts are dealt among the classes, so that they add up to it in every draw.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from peoplegrid.draws.generator import Selection
from peoplegrid.population.counts import Modelled, Places
from peoplegrid.population.zone import DrawnZone, Rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

STREAM = 0xC1A5  # ends every seed here, so that no draw of people shares its random numbers
TINY = 1e-300
# The quantities of a class in a cell: its share of the area; and that times the weight, the weight's square, and the
# share that has no weight.
AREA, WEIGHT, SQUARED_WEIGHT, UNWEIGHTED = range(4)


@dataclass(frozen=True)
class Crossing:
    """What rasters hold under the people of some zones. `query/crossing.py` reads it."""

    classes: list[str]  # their labels; without `by`, one class holds everyone
    is_weighted: bool
    n_settled: int
    n_cells: int  # with the squares
    pairs: np.ndarray  # sorted: zone × n_cells + square, for each square that a zone has land in
    table: "csr_array"  # (settled cells and then pairs, classes × quantities)

    def under(self, selection: Selection, zone: np.ndarray) -> np.ndarray:
        """(classes, quantities, entries) for a selection whose sets lie in these zones."""
        row, is_square = selection.cell.copy(), selection.cell >= self.n_settled
        if is_square.any():
            pair = zone[selection.owner[is_square]] * self.n_cells + row[is_square]
            row[is_square] = self.n_settled + np.searchsorted(self.pairs, pair)
        return np.asarray(self.table[row].T.toarray(order="C")).reshape(
            len(self.classes), 4 if self.is_weighted else 1, len(row)
        )


class PerPerson(NamedTuple):
    """What goes with sums of weights. The first axes are those of the sums."""

    draws: np.ndarray  # the mean weight of the people who have one
    with_data: np.ndarray  # the mean number of those
    no_data: np.ndarray  # that of the others

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> "PerPerson":
        return cls(np.full(shape, np.nan), np.zeros(shape[:-1]), np.zeros(shape[:-1]))


class Crossed:
    """The expected people in each class of the parts of a chunk's zones."""

    def __init__(
        self,
        quantities: np.ndarray,
        places: Places,
        cell_mean: np.ndarray,
        counts: Modelled,
        divide: Callable[[DrawnZone], Rows],
    ) -> None:
        """`quantities` is (classes, quantities, entries of `places.parts`). `divide` makes the rows of a zone."""
        parts, owner = places.parts, places.parts.owner
        self.quantities, self.first, self.divide = quantities, parts.first, divide
        self.people, self.is_weighted = parts.weight * cell_mean, quantities.shape[1] > 1
        # A part's largest class is what the others leave, which saves generating its cells.
        largest = np.argmax([np.bincount(owner, self.people * own[AREA], len(parts)) for own in quantities], axis=0)
        times = [quantities[:, AREA] * (largest[owner] != np.arange(len(quantities))[:, None])]
        if self.is_weighted:
            times += [quantities[:, WEIGHT], quantities[:, UNWEIGHTED]]
        self.counted = counts.draw(places, np.concatenate(times))  # the zones as they are without a raster
        self.expected, *weighted = np.split(self.counted.weighted, len(times))
        self.expected[largest, np.arange(len(parts))] = np.maximum(self.counted.expected - self.expected.sum(axis=0), 0)
        if self.is_weighted:
            self.weighted, self.unweighted = weighted

    def split(self, zone: DrawnZone, own: slice, whole: Rows) -> Rows:
        """The rows of each class of a zone, with the class as first axis. `own` is its parts, and `whole` its rows."""
        expected, people = np.zeros((2, len(self.expected), *whole.people.shape))
        totals, shares = self.expected[:, own].sum(axis=1), self.quantities[:, AREA, self._entries(own)]
        present = np.flatnonzero(totals.any(axis=1))
        if len(present) < 2:
            expected[present], people[present] = whole
            return Rows(expected, people)
        counts = multinomial(zone.people, totals[present], np.random.default_rng([*zone.seed, STREAM]))
        for nth, c in enumerate(present.tolist()):
            piece = replace(zone, expected=self.expected[c, own], people=counts[nth], weight=zone.weight * shares[c])
            piece = replace(piece, seed=[*zone.seed, nth, STREAM], pinned=zone.pinned * totals[c].sum() / totals.sum())
            expected[c], people[c] = self.divide(piece)
        expected *= whole.expected / np.maximum(expected.sum(axis=0), TINY)
        # Each class has divided its people among groups with noise of its own, and so has the zone.
        for row in np.flatnonzero((people.sum(axis=0) != whole.people).any(axis=1)):
            rng = np.random.default_rng([*zone.seed, 1, STREAM])
            people[present, row] = meet(people[present, row], whole.people[row], expected[present, row], rng)
        return Rows(expected, people)

    def weigh(self, zone: DrawnZone, own: slice, whole: Rows, by_class: Rows) -> tuple[Rows, PerPerson]:
        """The rows of `split` as sums of people's weights, which again add up to those of the zone."""
        expected, people = np.zeros((2, *by_class.people.shape))
        per_person = PerPerson.empty(people.shape)
        present = np.flatnonzero(by_class.expected.any(axis=(1, 2)))
        for nth, c in enumerate(present.tolist()):
            rows = Rows(by_class.expected[c], by_class.people[c])
            (expected[c], people[c]), found = self._weigh(zone, own, rows, slice(c, c + 1), nth)
            per_person.draws[c], per_person.with_data[c], per_person.no_data[c] = found
        if len(present) > 1:
            total = self._weigh(zone, own, whole, slice(None), 0)[0].people
            odds = np.where(people.any(axis=0), people, expected)
            people = odds * (total / np.maximum(odds.sum(axis=0), TINY))
        return Rows(expected, people), per_person

    def _weigh(self, zone: DrawnZone, own: slice, rows: Rows, classes: slice, nth: int) -> tuple[Rows, PerPerson]:
        """For some classes together: the number of people who have a weight, times their mean weight."""
        quantities = self.quantities[classes, :, self._entries(own)].sum(axis=0, dtype=float)

        def expected_of(by_class: np.ndarray, quantity: int) -> np.ndarray:
            by_part = by_class[classes, own].sum(axis=0)
            if not by_part.any():
                return np.zeros_like(rows.expected)
            return self.divide(replace(zone, expected=by_part, weight=zone.weight * quantities[quantity])).expected

        weighted, lacking = expected_of(self.weighted, WEIGHT), expected_of(self.unweighted, UNWEIGHTED)
        expected, people, sums = rows.expected, rows.people.copy(), quantities @ self.people[self._entries(own)]
        known = sums[AREA] - sums[UNWEIGHTED]
        having = np.maximum(expected - lacking, 0) * (known > 1e-6 * sums[AREA])
        mean, square = sums[[WEIGHT, SQUARED_WEIGHT]] / max(known, TINY) * having.any()
        largest = (quantities[SQUARED_WEIGHT] / np.maximum(quantities[WEIGHT], TINY)).max()
        per_person = np.minimum(weighted / np.maximum(having, TINY), largest) * (having > 0)
        for row in range(len(people)):
            rng = np.random.default_rng([*zone.seed, nth, 2, STREAM])
            if lacking[row].any():
                people[row] = multinomial(people[row], np.array([having[row], lacking[row]]), rng)[0]
            if square - mean**2 > 1e-6 * square:
                evenness = mean * (largest - mean) / (square - mean**2)
                per_person[row] = largest * _mean_of(people[row], per_person[row] / largest, evenness, rng)
        draws = np.where(having > 0, per_person, np.nan)
        found = PerPerson(draws, having.mean(axis=1), (expected - having).mean(axis=1))
        return Rows(weighted, people * per_person), found

    def _entries(self, own: slice) -> slice:
        return slice(self.first[own.start], self.first[own.stop])


def multinomial(people: np.ndarray, odds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each draw, a multinomial division of `people` by the (classes, draws) `odds`."""
    left, dealt = np.rint(people).astype(np.int64), np.empty(odds.shape, np.int64)
    remaining_odds = np.cumsum(odds[::-1], axis=0)[::-1]
    for number in range(len(odds) - 1):
        dealt[number] = rng.binomial(left, np.minimum(odds[number] / np.maximum(remaining_odds[number], TINY), 1))
        left = left - dealt[number]
    dealt[-1] = left
    return dealt


def meet(people: np.ndarray, total: np.ndarray, odds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Make (classes, draws) people add up to `total`, by dealing out those who lack or removing some at random.

    Either way, counts that were multinomial given their own sum become multinomial given the total.
    """
    people, total = np.rint(people).astype(np.int64), np.rint(total).astype(np.int64)
    others = people.sum(axis=0)
    added, surplus = multinomial(np.maximum(total - others, 0), odds, rng), np.maximum(others - total, 0)
    for number in range(len(people)):
        others = others - people[number]
        removed = rng.hypergeometric(people[number], others, surplus)
        people[number], surplus = people[number] - removed, surplus - removed
    return people + added


def _mean_of(people: np.ndarray, expected: np.ndarray, evenness: float, rng: np.random.Generator) -> np.ndarray:
    """The mean of so many people's weights between 0 and 1, which varies with where they happen to live.

    It is drawn from the beta distribution that has its mean and variance. One person's weight has the variance
    `expected` × (1 − `expected`) ÷ `evenness`.
    """
    concentration, share = np.maximum(people * evenness - 1, 1e-3), np.clip(expected, 1e-9, 1 - 1e-9)
    return np.where(
        (people > 0) & (expected > 0), rng.beta(share * concentration, (1 - share) * concentration), expected
    )
