"""The regressors' effects as the generator takes them: each cell's posterior mean, and draws around it in bins."""

import numpy as np

from peoplegrid.model import piecewise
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
