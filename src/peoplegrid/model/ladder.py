"""Quantiles of the survey, rounded so that they identify no surveyed cell.

A prediction has a kink at each knot and at each end of a range. Anyone who has the layers can find the kinks in a
published map, and look up the cells that have those values. So the values that a quantity takes on the map are cut into
steps, without regard to where the survey went, and a quantile of the survey is replaced by the rung of its step.

A step is as wide as the standard error of a quantile there, so rounding costs little accuracy. The steps at the ends
are the narrowest, and even they are expected to hold a cluster wherever the survey went.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from peoplegrid.model.disclosure import MOST_FOR_MODEL, rounded_mean, rounded_ratio
from peoplegrid.prepare.prepared import Cells, Pieces

FEWEST_CELLS = 20  # in a step
MOST_BY_CHANCE = (
    0.1  # of the map; a longer tail of a layer that the survey missed is extrapolated, however it came about
)
SAMPLE = 50_000  # cells; a map with twice as many or more is thinned


def sample_with_extremes(cells: Cells) -> Cells:
    """Evenly spaced cells, and those with the lowest and highest value of each layer."""
    n = len(cells.row)
    if n < 2 * SAMPLE:
        return cells
    extremes = [end(values) for values in (cells.exposure, *cells.covariates.T) for end in (np.argmin, np.argmax)]
    return cells.take(np.concatenate([np.arange(0, n, n // SAMPLE), extremes]))


def _cut_ranks(n: int) -> np.ndarray:
    """Ranks from 1/n to 1 - 1/n. On the scale arcsin(√rank), a quantile of n values has standard error 1/(2√n)."""
    first, last = np.arcsin(np.sqrt([1 / max(n, 2), 1 - 1 / max(n, 2)]))
    return np.asarray(np.sin(np.linspace(first, last, 1 + int((last - first) * 2 * np.sqrt(n)))) ** 2)


class Ladder:
    """The steps of one quantity, from its `values` in cells of the map."""

    def __init__(self, values: np.ndarray, exposure: np.ndarray, n_clusters: int) -> None:
        order = np.argsort(values)
        values = values[order].astype(np.float64)
        # Surveys draw clusters with equal chances or in proportion to size, so a cell counts half by each.
        chance = np.cumsum(1 / len(order) + exposure[order] / exposure.sum(dtype=float)) / 2
        at_cuts = values[np.searchsorted(chance, _cut_ranks(n_clusters))]
        # Equal values stay together, so a cut moves to both ends of a run of them.
        cuts = np.union1d(np.searchsorted(values, at_cuts, "left"), np.searchsorted(values, at_cuts, "right"))
        starts = [0]
        for cut in cuts:
            if starts[-1] + FEWEST_CELLS <= cut <= len(values) - FEWEST_CELLS:
                starts.append(cut)
        self.edges = values[starts[1:]]  # the lowest value of each step but the first
        self.rungs = values[(np.array(starts) + np.array([*starts[1:], len(values)])) // 2]  # the median of each step
        before = np.append(0, chance)
        self.below = before[np.searchsorted(values, self.rungs, "left")]  # the share of the map, for each rung
        self.above = 1 - before[np.searchsorted(values, self.rungs, "right")]
        # The ends are fenced, so that a wild value on the map stays outside the range of any survey.
        reach = self.rungs[-1] - self.rungs[0]
        self.bottom, self.top = max(values[0], self.rungs[0] - reach), min(values[-1], self.rungs[-1] + reach)

    def round(self, values: ArrayLike) -> np.ndarray:
        return self.rungs[np.searchsorted(self.edges, values, "right")]

    def round_range(self, low: float, high: float, by_chance: float = 0) -> tuple[float, float]:
        """A range that reaches the first or last step takes all of that step.

        One that leaves out a tail of at most `by_chance` of the map takes that too, as far as its own width away.
        """
        first, last = np.searchsorted(self.edges, [low, high], "right")
        low, high = self.rungs[first], self.rungs[last]
        width = high - low
        if self.below[first] <= by_chance:
            low = max(low - width, self.bottom)
        if self.above[last] <= by_chance:
            high = min(high + width, self.top)
        return self.bottom if first == 0 else low, self.top if last == len(self.edges) else high


@dataclass(frozen=True)
class SurveyQuantiles:
    """The only way from values of surveyed cells to a knot, a centre, a scale or the end of a range."""

    pieces: Pieces
    weight: np.ndarray  # of each piece
    cells: Cells | None  # a sample of the map. With no map nothing can be looked up, and nothing is rounded.

    @classmethod
    def on_map(cls, pieces: Pieces, weight: np.ndarray, cells: Cells | None) -> Self:
        return cls(pieces, weight, None if cells is None else sample_with_extremes(cells))

    @property
    def n_clusters(self) -> int:
        return int(self.pieces.cluster.max()) + 1

    def __call__(self, quantity: Callable[[Cells], np.ndarray], probabilities: ArrayLike) -> np.ndarray:
        """Rounded quantiles of a quantity over the pieces."""
        values = quantity(self.pieces).astype(np.float64)
        quantiles = np.quantile(values, np.asarray(probabilities), weights=self.weight, method="inverted_cdf")
        return quantiles if self.cells is None else self._ladder(quantity, self.cells).round(quantiles)

    def reach(self, quantity: Callable[[Cells], np.ndarray], n_layers: int) -> np.ndarray:
        """The range outside which a cell is unlike the survey. It may pass the ends at which effects level off.

        A fair sample of n clusters misses a tail that holds the share s of the map with probability exp(-ns). Among
        many layers it misses many such tails, and most cells lie in one of them. At s = (1 + log(layers)) / n, the
        expected number of missed tails is that of a single layer at 1/n, so shorter ones are put down to chance.
        """
        values = quantity(self.pieces).astype(np.float64)
        ends = values.min(), values.max()
        if self.cells is None:
            return np.array(ends)
        by_chance = min((1 + np.log(n_layers)) / self.n_clusters, MOST_BY_CHANCE)
        return np.array(self._ladder(quantity, self.cells).round_range(*ends, by_chance))

    def mean_and_sd(self, values: np.ndarray, low: float, high: float) -> tuple[float, float]:
        """Of the pieces' values. The sd is infinite if they do not vary, so that standardising turns them into zeros.

        Both are rounded as shares of the range from `low` to `high`, so that the layer's unit makes no difference.
        """
        mean = np.average(values, weights=self.weight)
        sd = np.sqrt(np.average((values - mean) ** 2, weights=self.weight))
        if not sd > 1e-6 * abs(mean) + 1e-30:
            return float(mean), np.inf
        if self.cells is None:
            return float(mean), float(sd)
        span, cluster = (high - low) or 1.0, self.pieces.cluster
        scaled, weight = (values - low) / span, np.bincount(cluster, self.weight)
        centre = rounded_mean(np.bincount(cluster, self.weight * scaled) / weight, weight)
        variance = rounded_ratio(np.bincount(cluster, self.weight * (scaled - centre) ** 2), weight, MOST_FOR_MODEL)
        return float(low + span * centre), float(span * np.sqrt(variance))

    def _ladder(self, quantity: Callable[[Cells], np.ndarray], cells: Cells) -> Ladder:
        return Ladder(quantity(cells), cells.exposure, self.n_clusters)
