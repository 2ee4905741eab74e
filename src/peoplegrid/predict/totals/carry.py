"""Carrying a census's counts to the map: through its undercount, and to the map's date."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from peoplegrid.draws.generator import Selection
from peoplegrid.predict.store import Store


@dataclass(frozen=True)
class Carry:
    """The same draws of coverage and growth that the uncounted places have."""

    coverage: np.ndarray  # (draws,)
    to_target: np.ndarray  # (groups, draws): as in `Forecast`

    def growth(self, plan: Store, areas: Selection, mean: np.ndarray) -> np.ndarray:
        """The (areas, draws) factor by which each area grows. `mean` has the people of their cells on the map."""
        group = plan.cells.group[areas.cell]
        counted = areas.weight * (mean + 1e-12) / self.to_target.mean(axis=1)[group]
        held = sparse.csr_array((counted, (areas.owner, group)), shape=(len(areas), len(self.to_target)))
        return np.asarray(1 + held @ (self.to_target - 1) / np.maximum(held.sum(axis=1), 1e-300)[:, None])
