"""Carrying a census's counts to the map: through its undercount, and to the map's date."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from peoplegrid.core.files import load_array
from peoplegrid.draws.generator import Selection
from peoplegrid.predict.store import Store
from peoplegrid.predict.totals.known import room


@dataclass(frozen=True)
class Carry:
    """The same draws of coverage and growth that the uncounted places have."""

    coverage: np.ndarray  # (draws,)
    log_growth: np.ndarray  # (smallest regions, draws)
    local_sd: float  # of the log growth of a small part of a region, about the region's own

    def region_room(self, plan: Store) -> np.ndarray:
        every = np.arange(len(plan.cells.row))
        return np.bincount(self._region(plan, every), room(plan, every), len(self.log_growth))

    def growth(
        self, plan: Store, areas: Selection, region_room: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (areas, draws) factor by which each area's regions grow, and that of the area's own departure from it."""
        entries = areas.weight * room(plan, areas.cell), (areas.owner, self._region(plan, areas.cell))
        held = sparse.csr_array(entries, shape=(len(areas), len(self.log_growth)))
        whole = np.maximum(held.sum(axis=1), 1e-300)[:, None]
        regional = 1 + held @ np.expm1(self.log_growth) / whole
        # An area that fills its regions has their growth, and none of its own.
        filled = (held**2 @ (1 / np.maximum(region_room, 1e-300)))[:, None] / whole
        sd = self.local_sd * np.sqrt(np.maximum(1 - filled, 0))
        return regional, rng.lognormal(-(sd**2) / 2, sd, regional.shape)

    def _region(self, plan: Store, cell: np.ndarray) -> np.ndarray:
        return np.asarray(load_array(plan.folder / "groups.npy")[plan.cells.group[cell], 1])
