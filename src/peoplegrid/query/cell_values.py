"""The classes or the weights that a raster on any grid gives the map's cells, by the exact area of each overlap."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.resample import Sums
from peoplegrid.geo.windows import Window
from peoplegrid.io.mosaic import Mosaic
from peoplegrid.io.rasters import Raster, drop_fills
from peoplegrid.language import stored

MOST_CLASSES = 100
NO_DATA = np.inf  # the code of the class of that name, which comes last
SLIVER = 1e-6  # of a cell; less is the rounding error of a shared edge


class Classes:
    """A class's code is the raster's value, or with `breaks` the number of breaks that the value reaches."""

    def __init__(self, rasters: list[Raster], grid: Grid, breaks: list[float] | None, findings: Findings) -> None:
        self.name, self.breaks = rasters[0].file.name, breaks
        needs_doubles = any(np.dtype(raster.dtype).itemsize > 2 and raster.dtype != "float32" for raster in rasters)
        self.mosaic = Mosaic(rasters, grid, "mode" if needs_doubles else "mean", drop_fills(findings))

    def read(self, window: Window, index: np.ndarray) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
        """Each class's code, the positions in `index` of the cells that it has a share of, and those shares."""
        if self.mosaic.start:
            number, codes = self._classify(self.mosaic(window, index))
            for own, code in enumerate(codes):
                at = np.flatnonzero(number == own)
                yield code, at, np.ones(len(at))
            return
        areas = _ClassAreas(window, index, self._classify)
        self.mosaic.spread(window, areas)
        shares = {code: sums.closed[:, 1] for code, sums in areas.of_class.items()}
        shares[NO_DATA] = 1 - sum(shares.values(), np.zeros(len(index)))
        shares = {code: np.where(share > SLIVER, share, 0) for code, share in shares.items()}
        total = sum(shares.values(), np.zeros(len(index)))
        for code, share in shares.items():
            if len(at := np.flatnonzero(share)):
                yield code, at, share[at] / total[at]

    def label(self, code: float) -> str:
        if code == NO_DATA:
            return stored("no data")
        if not self.breaks:
            return str(int(code))
        edges, number = self.breaks, int(code)
        if number == 0:
            return stored("under {high:.12g}").format(high=edges[0])
        if number == len(edges):
            return stored("{low:.12g} or more").format(low=edges[-1])
        return stored("{low:.12g} to under {high:.12g}").format(low=edges[number - 1], high=edges[number])

    def too_many(self) -> InputError:
        return InputError(
            f"{self.name} holds fractions, or more than {MOST_CLASSES} values, so they are not classes. "
            "Cut it into classes with `breaks`, or multiply people by it with `weight`."
        )

    def _classify(self, values: np.ndarray) -> tuple[np.ndarray, list[float]]:
        """Each value's position among the codes that occur, and those codes."""
        # The breaks get the values' precision, since 0.7 in single precision is below 0.7 in double.
        codes = np.digitize(values, np.array(self.breaks, values.dtype)) if self.breaks else values
        number, distinct = pd.factorize(np.where(np.isnan(values), NO_DATA, codes).ravel())
        if len(distinct) > MOST_CLASSES or (distinct != np.round(distinct)).any():
            raise self.too_many()
        return number.reshape(values.shape), distinct.tolist()


class _ClassAreas(Sums):
    """Running sums of the area of each class."""

    def __init__(
        self, window: Window, index: np.ndarray, classify: Callable[[np.ndarray], tuple[np.ndarray, list[float]]]
    ) -> None:
        super().__init__(window, index, "mean")
        self.window, self.index, self.classify = window, index, classify
        self.of_class: dict[float, Sums] = {}

    def add(self, values: np.ndarray, y: np.ndarray, x: np.ndarray, step: int) -> None:
        number, codes = self.classify(values)
        for own, code in enumerate(codes):
            if code == NO_DATA:
                continue
            if code not in self.of_class:
                self.of_class[code] = Sums(self.window, self.index, "mean")
            self.of_class[code].add(np.where(number == own, 1, np.nan), y, x, step)

    def close_lattice(self) -> None:
        for sums in self.of_class.values():
            sums.close_lattice()


class Weights:
    def __init__(self, rasters: list[Raster], grid: Grid, findings: Findings) -> None:
        self.name, self.mosaic = rasters[0].file.name, Mosaic(rasters, grid, "mean", drop_fills(findings))

    def read(self, window: Window, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean weight of the part of each cell that has one, or else 0; and that part's share of the cell."""
        if self.mosaic.start:
            weight = self.mosaic(window, index).astype(float)
            known = np.isfinite(weight).astype(float)
        else:
            sums = Sums(window, index, "mean")
            self.mosaic.spread(window, sums)
            weight, known = sums.result(), np.where(sums.closed[:, 1] > 1 - SLIVER, 1, sums.closed[:, 1])
        weight = np.where(known > 0, weight, 0)
        if weight.min() < 0:
            raise InputError(
                f"{self.name} holds {weight.min():.6g}, and a weight cannot be negative. If that stands for no data, "
                "tag it so, or give `weight` as {path: FILE, nodata: VALUE}."
            )
        return weight, known
