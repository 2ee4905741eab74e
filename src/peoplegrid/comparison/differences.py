"""Draws of the difference between a run and something else, and what is said of them for each zone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from peoplegrid.draws.summaries import quantile

LEVELS = (50, 80, 95)
SHUFFLES = 2  # each gives two pairings of the draws
ROUNDING = 0.5  # people; a raster holds fractions, and draws are whole numbers


@dataclass(frozen=True)
class Side:
    """One side's figures for some zones. A raster or a census has a single draw."""

    mean: np.ndarray  # (zones,)
    people: np.ndarray  # (zones, draws)

    @classmethod
    def concatenate(cls, sides: Sequence["Side"]) -> "Side":
        return cls(np.concatenate([side.mean for side in sides]), np.vstack([side.people for side in sides]))

    def total(self, chosen: np.ndarray | slice = slice(None)) -> "Side":
        return Side(self.mean[chosen].sum(keepdims=True), self.people[chosen].sum(axis=0, keepdims=True))


def difference_draws(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Differences between independent draws of each, from (zones, draws) of any two lengths.

    Draws of the same number share their noise if the two runs have one seed, and subtracting them would cancel an
    arbitrary part of it. So they are paired at random. Each shuffle is applied to one side and then to the other,
    which makes the result change only its sign when the sides are swapped.
    """
    if theirs.shape[1] == 1:
        return np.asarray(ours - theirs)
    n, rng = max(ours.shape[1], theirs.shape[1]), np.random.default_rng(0)
    ours, theirs = (draws[:, np.arange(n) * draws.shape[1] // n] for draws in (ours, theirs))
    orders = [rng.permutation(n) for _ in range(SHUFFLES)]
    return np.hstack([part for order in orders for part in (ours - theirs[:, order], ours[:, order] - theirs)])


def describe(ours: Side, theirs: Side) -> dict[str, np.ndarray]:
    """The columns of the comparison. `agrees_95` is 1 where the 95% interval of the difference holds zero."""
    difference, draws = ours.mean - theirs.mean, np.sort(difference_draws(ours.people, theirs.people), axis=1)
    columns = {"mean": ours.mean, **_ends("", ours.people), "other": theirs.mean}
    if theirs.people.shape[1] > 1:
        columns |= _ends("other_", theirs.people)
    lower, upper = _interval(draws, 95)
    spread = np.maximum(draws.std(axis=1), ROUNDING)
    with np.errstate(divide="ignore", invalid="ignore"):
        relative = np.where(theirs.mean > 0, difference / theirs.mean, np.nan)
    columns |= {"difference": difference, "difference_q025": lower, "difference_q975": upper}
    columns |= {"relative_difference": relative, "z": difference / spread}
    chances = {"p_higher": ((draws > 0).mean(axis=1) + (draws >= 0).mean(axis=1)) / 2}
    for level in LEVELS:
        lower, upper = _interval(draws, level)
        chances[f"agrees_{level}"] = (lower <= ROUNDING) & (upper >= -ROUNDING)
    return columns | {name: np.where(np.isnan(difference), np.nan, values) for name, values in chances.items()}


def _ends(prefix: str, people: np.ndarray) -> dict[str, np.ndarray]:
    """As `peoplegrid zones` gives them."""
    ordered = np.sort(people, axis=1)
    return {f"{prefix}q025": quantile(ordered, 0.025), f"{prefix}q975": quantile(ordered, 0.975)}


def _interval(ordered: np.ndarray, level: int) -> tuple[np.ndarray, np.ndarray]:
    """Both ends leave out the same number of draws."""
    tail = 0.5 - level / 200
    return quantile(ordered, tail), quantile(ordered[:, ::-1], tail)
