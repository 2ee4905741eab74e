"""The config's `effects`: varying intercepts for the classes of a map, or of a column of the survey."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from peoplegrid.model.terms import Loadings, Term
from peoplegrid.prepare.prepared import EFFECT_COLUMN, Prepared


@dataclass(frozen=True)
class EffectClasses:
    """One table holds the classes of all effects, whether or not a model uses them. The mapped ones come first."""

    names: dict[str, list[str]]  # of the classes of each effect
    n_mapped: int  # effects

    @classmethod
    def of(cls, prepared: Prepared) -> Self:
        clusters, prefix = prepared.survey.clusters, EFFECT_COLUMN.format(name="")
        columns = {name.removeprefix(prefix): clusters[name] for name in clusters if name.startswith(prefix)}
        surveyed = {name: sorted(column.unique()) for name, column in columns.items()}
        return cls(prepared.labels.effects | surveyed, len(prepared.labels.effects))

    @property
    def size(self) -> int:
        return sum(map(len, self.names.values()))

    @property
    def entries(self) -> dict[str, np.ndarray]:
        """Each effect's rows of the table."""
        ends = np.cumsum([0, *map(len, self.names.values())])
        return {name: np.arange(ends[j], ends[j + 1]) for j, name in enumerate(self.names)}

    @property
    def unmapped(self) -> list[str]:
        return list(self.names)[self.n_mapped :]

    def of_clusters(self, clusters: pd.DataFrame) -> list[np.ndarray]:
        """For each effect that has no map, the row of each cluster."""
        return [
            self.entries[name][pd.Index(self.names[name]).get_indexer(clusters[EFFECT_COLUMN.format(name=name)])]
            for name in self.unmapped
        ]

    def loadings(self, average: Loadings, clusters: pd.DataFrame) -> sparse.csr_array:
        """(clusters, rows): the share of each cluster's people in each class."""
        pieces, rows = average.pieces, [own[average.pieces.cluster] for own in self.of_clusters(clusters)]
        if pieces.classes is not None:
            rows += [own[code] for own, code in zip(self.entries.values(), pieces.classes.T, strict=False)]
        return average.on(np.array(rows), self.size) if rows else sparse.csr_array((len(clusters), 0))

    def terms(self, used: list[str], sd: float) -> list[Term]:
        table = sparse.eye_array(self.size, format="csc")
        return [
            Term(f"effect:{name}", "class", table[:, self.entries[name]], sd, members=self.names[name]) for name in used
        ]

    def averaged_out(
        self, level: np.ndarray, table: np.ndarray, sds: dict[str, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The groups' levels and the table, once each effect that has no map is a factor with a mean of one.

        The map is then that of the average class, such as the average team. `sds` has draws for each effect in use.
        """
        table = table.copy()
        for name in (name for name in self.unmapped if name in sds):
            level = level + (sds[name] ** 2 / 2).astype(level.dtype)
            table[self.entries[name]] -= sds[name] ** 2 / 2
        return level, table
