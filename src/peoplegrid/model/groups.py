"""Groups: the pairs of a settlement type and a smallest region. Tables have rows only for the pairs that occur."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from peoplegrid.model.terms import indicators
from peoplegrid.prepare.prepared import Labels, Prepared


@dataclass(frozen=True)
class Groups:
    labels: Labels
    code: np.ndarray  # (groups,), rising: settlement type × number of regions + region

    @classmethod
    def occupied(cls, prepared: Prepared) -> Self:
        """Those of the map's cells and of the survey. Every settlement type has at least one."""
        labels, pieces, clusters = prepared.labels, prepared.survey.pieces, prepared.survey.clusters
        occurs, clusters = np.zeros((len(labels.types), len(labels.regions)), bool), clusters[clusters.exposure > 0]
        occurs[pieces.type, pieces.region] = occurs[clusters["type"], clusters["region"]] = True
        if prepared.cells is not None:
            occurs[prepared.cells.type, prepared.cells.region] = True
        occurs[~occurs.any(axis=1), 0] = True
        return cls(labels, np.flatnonzero(occurs))

    def including(self, types: np.ndarray, regions: np.ndarray) -> Self:
        """With these pairs too."""
        return type(self)(self.labels, np.union1d(self.code, types * len(self.labels.regions) + regions))

    def __len__(self) -> int:
        return len(self.code)

    @property
    def types(self) -> np.ndarray:
        return self.code // len(self.labels.regions)

    @property
    def regions(self) -> np.ndarray:
        return self.code % len(self.labels.regions)

    def of(self, types: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """The group of each cell."""
        group = self._numbers[types, regions]
        assert group.min(initial=0) >= 0, "a cell is in none of the groups that were fitted"
        return np.asarray(group)

    @cached_property
    def _numbers(self) -> np.ndarray:
        numbers = np.full((len(self.labels.types), len(self.labels.regions)), -1, np.int32)
        numbers.flat[self.code] = np.arange(len(self))
        return numbers

    def keys(self, by_type: bool, depth: int) -> np.ndarray:
        """For every group, a number for its settlement type (if `by_type`) and its region `depth` levels down."""
        region = self.labels.codes(depth)
        return np.unique(self.types * by_type * (region.max() + 1) + region[self.regions], return_inverse=True)[1]

    def paths(self, depth: int) -> list[str]:
        """The name of each of `keys(False, depth)`, such as North/Kano."""
        return [name.removeprefix("region=") for name in self.names(False, depth)]

    def names(self, by_type: bool, depth: int) -> list[str]:
        """The name of each of `keys`, such as type=town,region=North."""
        names, types, regions = [], self.types, self.regions
        for group in np.unique(self.keys(by_type, depth), return_index=True)[1]:
            kind, path = self.labels.types[types[group]], "/".join(self.labels.regions[regions[group]][:depth])
            names.append(",".join([f"type={kind}"] * by_type + [f"region={path}"] * bool(path)))
        return names

    def basis(self, by_type: bool, depth: int) -> sparse.csr_array:
        """(groups, keys): one intercept for each of `keys`."""
        return indicators(self.keys(by_type, depth))
