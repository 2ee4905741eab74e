"""Households as the store holds them, and their draws in zones and intervals in cells.

    expected households = households per person × people + households per unit of exposure × exposure

Both rates have draws for each group of cells, which is one settlement type in one smallest region.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from peoplegrid.core.files import Arrays

STREAM = 0x4048  # ends every seed here, so that no draw of people shares its random numbers
# A cell's exposure stands for at most this many times its mean people. So an area that is known to be empty gets no
# households from its buildings.
MOST_EXPOSURE = 3
# A known total that differs from the model changes the size of households by up to this factor, and then their number.
MOST_SIZE_CHANGE = 1.25
Z_95 = 1.96


@dataclass(frozen=True)
class Households(Arrays):
    per_person: np.ndarray  # float32 (groups, draws)
    per_exposure: np.ndarray  # float32 (groups, draws)
    exposure: np.ndarray  # float32 (cells,): in people, at the density of the cell's settlement type; 0 for a square
    place_people: np.ndarray  # (groups, scales): people in a typical cluster, and in ever larger blocks of a group
    place_variance: np.ndarray  # (scales,): the relative variance of households between such places
    count_variance: np.ndarray  # (): that of the households that a number of people form, times those households

    def grown(self, factor: np.ndarray) -> Self:
        """After the people of each group have grown by a (groups, draws) factor. Households keep their size."""
        return replace(self, per_exposure=(self.per_exposure * factor).astype(np.float32))

    def rescaled(self, log_multiplier: np.ndarray) -> Self:
        """With `exposure` scaled, after known totals have multiplied each cell's people.

        Left as it is, it would give a camp that the exposure does not show a few enormous households.
        """
        by_size = log_multiplier.clip(-np.log(MOST_SIZE_CHANGE), np.log(MOST_SIZE_CHANGE))
        return replace(self, exposure=(self.exposure * np.exp(log_multiplier - by_size)).astype(np.float32))

    def usable_exposure(self, cell: np.ndarray, mean_people: np.ndarray) -> np.ndarray:
        return np.asarray(np.minimum(self.exposure[cell], MOST_EXPOSURE * mean_people))

    def local_variance(self, place_people: np.ndarray, people: np.ndarray) -> np.ndarray:
        """The relative variance of zones about their groups' rates. Places smaller than a zone average out."""
        return np.asarray(np.minimum(1, place_people / np.maximum(people, 1e-9)[..., None]) @ self.place_variance)

    def draw(
        self,
        groups: np.ndarray,
        expected: np.ndarray,
        exposure: np.ndarray,
        people: np.ndarray,
        seed: Sequence[int],
        drift: np.ndarray | float = 1.0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """One zone's expected households and its households, each (draws,).

        `expected` is the (`groups`, draws) expected people of its parts, and `exposure` their usable exposure, with the
        same shape or one column. `people` is the zone's draws, with count noise and the factor `drift`.
        """
        total = expected.sum(axis=0)
        if not total.any():
            return total, total
        by_people = (self.per_person[groups] * expected).sum(axis=0)
        by_exposure = (self.per_exposure[groups] * exposure).sum(axis=0)
        given_people = by_people * people / np.maximum(total, 1e-300) + by_exposure * drift
        place_people = np.average(self.place_people[groups], axis=0, weights=expected.mean(axis=1))
        variance = self.local_variance(place_people, total.mean()) + self.count_variance / np.maximum(given_people, 1)
        rng = np.random.default_rng([*seed, STREAM])
        households = np.floor(given_people * rng.gamma(1 / variance, variance) + rng.random(len(total)))
        return np.minimum(by_people + by_exposure, total), np.minimum(households, people)

    def cell_summaries(
        self, cell: np.ndarray, group: np.ndarray, area: np.ndarray, people: np.ndarray, by_people: np.ndarray
    ) -> np.ndarray:
        """Mean, lower and upper, (cells, 3), from those of `people` and the mean households that follow people.

        The interval of people is carried over, and widened on the square-root scale, where count noise is even.
        """
        groups, which = np.unique(group, return_inverse=True)
        per_person, per_exposure = (rate[groups].mean(axis=1)[which] for rate in (self.per_person, self.per_exposure))
        by_exposure = per_exposure * self.usable_exposure(cell, people[:, 0])
        mean = np.minimum(by_people + by_exposure, people[:, 0])
        centre = np.sqrt(mean / area)  # the interval of a square is that of one of its cells
        local = self.local_variance(self.place_people[group], people[:, 0] / area)
        noise_sd = np.sqrt(self.count_variance + local * centre**2) / 2
        carried = np.sqrt(per_person[:, None] * people[:, 1:] + by_exposure[:, None])
        reach = np.hypot(carried - centre[:, None], Z_95 * noise_sd[:, None])
        ends = np.rint(np.maximum(centre[:, None] + [-1, 1] * reach, 0) ** 2)
        return np.column_stack([mean, np.minimum(ends, people[:, 1:])]).astype(np.float32)
