"""Effects as the generator takes them: each cell's posterior mean, and draws around it in bins."""

import numpy as np

from peoplegrid.model import piecewise
from peoplegrid.model.classes import EffectClasses
from peoplegrid.model.regressors import Regressors
from peoplegrid.prepare.prepared import Cells

BINS = 32


class BinnedEffects:
    """`effect` is a (types, regressors, knots, draws) table. The bins are placed to suit the `sample` of cells."""

    def __init__(self, regressors: Regressors, effect: np.ndarray, sample: Cells) -> None:
        self.regressors, self.mean = regressors, effect.mean(axis=-1)
        steps = np.linspace(0, 1, BINS)  # halfway between even steps in rank and even steps in score
        centres = [(np.quantile(x, steps) + x.min() + np.ptp(x) * steps) / 2 for x in regressors.scores(sample)]
        self.centres = np.reshape(centres, (-1, BINS))
        self.change = effect - self.mean[..., None]

    def table(self, width: int) -> np.ndarray:
        """Each effect less its mean, (types, width, bins, draws). Regressors beyond the last have none."""
        table = np.zeros((len(self.change), width, BINS, self.change.shape[-1]), np.float32)
        for j, centres in enumerate(self.centres):
            table[:, j] = self.regressors.effect_of(j, self.change, centres)
        return table

    def bins(self, scores: np.ndarray, width: int) -> np.ndarray:
        """The nearest bin of each score, (cells, width)."""
        bins = np.zeros((scores.shape[1], width), np.uint8)
        piecewise.nearest(self.centres, scores, bins)
        return bins

    def mean_total(self, scores: np.ndarray, types: np.ndarray) -> np.ndarray:
        return self.regressors.total_effect(self.mean, scores, types)


class BinnedClasses:
    """The mapped `effects`. To the generator they are further regressors, from `first_slot` on, whose bins are classes.

    Bin 0 has no effect. So an effect with many classes fills several slots, and a cell's class is in just one of them.
    """

    def __init__(self, classes: EffectClasses, draws: np.ndarray, first_slot: int) -> None:
        self.draws: dict[int, np.ndarray] = {}  # (classes, draws), by column of `Cells.classes`
        self.slot: dict[int, np.ndarray] = {}
        self.bin: dict[int, np.ndarray] = {}
        self.last_slot = first_slot
        for column, rows in enumerate(list(classes.entries.values())[: classes.n_mapped]):
            if draws[rows].any():  # else the model does not use it
                slot, position = np.divmod(np.arange(len(rows)), BINS - 1)
                self.draws[column] = draws[rows]
                self.slot[column] = self.last_slot + slot
                self.bin[column] = position + 1
                self.last_slot += int(slot.max()) + 1

    def added_to_table(self, table: np.ndarray) -> np.ndarray:
        for column, draws in self.draws.items():
            table[:, self.slot[column], self.bin[column]] = draws - draws.mean(axis=1, keepdims=True)
        return table

    def added_to_bins(self, bins: np.ndarray, cells: Cells) -> np.ndarray:
        for column, code in self._codes(cells):
            bins[np.arange(len(code)), self.slot[column][code]] = self.bin[column][code]
        return bins

    def mean_total(self, cells: Cells) -> np.ndarray | float:
        return sum((self.draws[column].mean(axis=1)[code] for column, code in self._codes(cells)), 0.0)

    def _codes(self, cells: Cells) -> list[tuple[int, np.ndarray]]:
        return [] if cells.classes is None else [(column, cells.classes[:, column]) for column in self.draws]
