"""Shapes as arrays, which can be stored and mapped into memory like any others."""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely

from peoplegrid.core.files import Arrays


@dataclass(frozen=True)
class Packed(Arrays):
    outline: np.ndarray  # uint8: the shapes as WKB, end to end
    outline_first: np.ndarray  # int64 (shapes + 1,)

    @classmethod
    def of(cls, shapes: np.ndarray) -> Self:
        parts = shapely.to_wkb(shapes)
        return cls(np.frombuffer(b"".join(parts), np.uint8), np.cumsum([0, *map(len, parts)]))

    def shapes(self) -> np.ndarray:
        wkb, first = self.outline.tobytes(), self.outline_first.tolist()
        return np.asarray(shapely.from_wkb([wkb[start:stop] for start, stop in itertools.pairwise(first)]))
