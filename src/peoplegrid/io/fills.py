"""Fill values: the numbers that stand for unknown in files that do not say so."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

ENORMOUS = 1e30  # no measurement is this large; writers round ±3.4e38 in several ways
LOW_FILLS = (-999, -9999, -99999, -999999, -9999999, -999999999, -32767, -32768, -(2**31) + 1, -(2**31))
HIGH_FILLS = (9999, 32767, 65535, 99999, 999999, 2**31, 2**32)  # the last two as float32 rounds them
BYTE_FILL = 255
SMALL_FILLS = (-1, -9, -99)  # usual in attributes, such as the height of Microsoft's footprints
ATTRIBUTE_FILLS = np.array([*SMALL_FILLS, *LOW_FILLS, *HIGH_FILLS, 2**31 - 1, 2**32 - 1], float)


def is_nodata(stored: np.ndarray, nodata: float) -> np.ndarray:
    return np.abs(stored) > ENORMOUS if abs(nodata) > ENORMOUS else stored == nodata


def is_fill(candidate: float, values: np.ndarray) -> bool:
    """Whether one of the usual fill values stands apart from the other values."""
    is_equal = values == candidate
    n_near = np.count_nonzero(_is_near(values, candidate) & ~is_equal)
    return bool(_stands_apart(np.array(candidate), np.count_nonzero(is_equal), n_near))


def _stands_apart(fill: np.ndarray, n_equal: Any, n_near: Any) -> np.ndarray:
    """A low fill has no value like it. A high one is too common to be a measurement, though a few bytes may be 255."""
    return np.where(fill < 0, n_near == 0, n_equal - 2 * (fill == BYTE_FILL) > 5 * n_near)


@dataclass(frozen=True)
class Tally:
    """For each of ATTRIBUTE_FILLS, how many values equal it and how many suggest that it is a measurement.

    Tallies add up, so that an attribute that is read in batches is judged as a whole.
    """

    n_equal: np.ndarray
    n_near: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        values = values[(np.abs(values) <= ENORMOUS) & ((values < 0) | (values >= min(HIGH_FILLS) / 2))]
        others = values[~np.isin(values, ATTRIBUTE_FILLS)]
        n_equal = [np.count_nonzero(values == fill) for fill in ATTRIBUTE_FILLS]
        return cls(np.array(n_equal), np.array([np.count_nonzero(_is_near(others, fill)) for fill in ATTRIBUTE_FILLS]))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.n_equal + other.n_equal, self.n_near + other.n_near)

    @property
    def fills(self) -> np.ndarray:
        """The usual fill values that occur and stand apart from the rest."""
        return ATTRIBUTE_FILLS[(self.n_equal > 0) & _stands_apart(ATTRIBUTE_FILLS, self.n_equal, self.n_near)]

    @property
    def measurements(self) -> np.ndarray:
        """Those that occur among values like them."""
        return np.setdiff1d(ATTRIBUTE_FILLS[self.n_equal > 0], self.fills)


def _is_near(values: np.ndarray, fill: float) -> np.ndarray:
    if fill in SMALL_FILLS:
        return values < 0
    return values < 0.99 * fill if fill < 0 else values >= fill / 2
