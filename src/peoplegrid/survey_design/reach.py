"""The part of the map that earlier rounds stand for. A first survey is often of only some provinces."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from peoplegrid.survey_design.units import Land, Units

# A piece of land with no cluster was left out if so many were expected there. Chance does that once in 3,000.
MANY_CLUSTERS = 8
SAMPLE = 200_000  # settled cells
DIRECTIONS = np.linspace(0, 2 * np.pi, 16, endpoint=False)


@dataclass(frozen=True)
class EarlierReach:
    exposure: float  # of all the land that the earlier rounds stand for, inside the new frame or not
    holds: np.ndarray  # whether each unit of the frame lies on that land

    @classmethod
    def of(cls, land: Land, clusters: Units, represented: np.ndarray, frame: Units) -> Self:
        """`represented` is each earlier cluster's weight times its exposure, in any unit."""
        sample = slice(None, None, len(land.keys) // SAMPLE + 1)
        exposure, (row, col) = land.exposure[sample].astype(float), np.divmod(land.keys[sample], land.grid.width)
        # The sampled cells, the clusters and the frame's units are given their pieces of land together.
        row = np.concatenate([row, clusters.row, frame.row]).clip(0).astype(np.int64)
        col = np.concatenate([col, clusters.col, frame.col]).clip(0).astype(np.int64)
        of_cells, of_clusters = slice(len(exposure)), slice(len(exposure), len(exposure) + len(clusters))
        # The pieces are regions, squares of every size, and what lies beyond the last cluster in each direction.
        regions = np.vstack([land.groups[sample], clusters.groups, frame.groups]).T[1:]
        squares = [(row >> bits << 32) + (col >> bits) for bits in range(max(land.grid.shape).bit_length())]
        along = (row * np.sin(angle) + col * np.cos(angle) for angle in DIRECTIONS)
        beyond = [distance > distance[of_clusters].max() for distance in along]

        # For each of them: the exposure of the largest piece around it that has no cluster.
        unsurveyed = np.zeros(len(row))
        for labels in [*regions, *squares, *beyond]:
            code, distinct = pd.factorize(labels)
            held = np.bincount(code[of_cells], exposure, len(distinct))
            held[code[of_clusters]] = 0
            unsurveyed = np.maximum(unsurveyed, held[code])

        # Leaving land out raises the density of clusters on the rest, which can show more land to be left out.
        effective_clusters = represented.sum() ** 2 / (represented**2).sum()
        reached = exposure.sum()
        while True:
            is_reached = unsurveyed / reached * effective_clusters < MANY_CLUSTERS
            left = exposure[is_reached[of_cells]].sum()
            if not 0 < left < reached:
                return cls(land.exposure.sum(dtype=float) * reached / exposure.sum(), is_reached[of_clusters.stop :])
            reached = left
