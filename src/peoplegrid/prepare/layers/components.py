"""A raster of many bands, such as satellite embeddings, as the leading principal components of its bands."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from peoplegrid.core.errors import InputError
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import Field, Window, sample
from peoplegrid.io.mosaic import Mosaic

SAMPLE = 20_000  # cells that components are learned from
PATCHES, PATCH_SIDE = 500, 32  # they are drawn from so many squares of cells, so that little of a fine raster is read
NEGLIGIBLE = 1e-4  # of the first component's sd; a smaller one is the rounding error of bands that repeat others


@dataclass(frozen=True)
class Bands:
    """All the bands of a layer or, once it is `reduced`, their components. A cell that lacks any band is unknown."""

    mosaic: Mosaic
    n_components: int
    centre: np.ndarray | None = None  # (bands,)
    loadings: np.ndarray | None = None  # (bands, components), for each band in its own unit
    sds: list[float] = field(default_factory=list)  # of the components, as shares of the first's

    def at(self, keys: np.ndarray, threads: int) -> np.ndarray:
        """Float32 (cells, bands or components). All bands are in memory only for one window at a time."""

        def values(window: Window, index: np.ndarray | slice) -> np.ndarray:
            bands = self.mosaic(window, index)
            bands[np.isinf(bands)] = np.nan
            return bands if self.loadings is None else (bands - self.centre) @ self.loadings

        depth = self.mosaic.depth if self.loadings is None else (self.n_components,)
        return sample(values, self.mosaic.grid, keys, threads, self.mosaic.window_shape, depth)

    def reduced(self, name: str, settled: np.ndarray, threads: int) -> Self:
        """Learn the components from the cells with these sorted keys.

        Bands are standardised first. That changes little where they share a unit, and otherwise it keeps the band
        with the largest numbers from becoming the first component by itself.
        """
        keys, repeats = np.unique(_sampled(settled, self.mosaic.grid.width), return_counts=True)
        bands = self.at(keys, threads).repeat(repeats, axis=0).astype(float)
        bands = bands[~np.isnan(bands).any(axis=1)]
        if not len(bands):
            raise InputError(
                f"`{name}` has no settled cell with a value in every band. Use a layer that overlaps the exposure, "
                "leave out empty bands, or set `missing: zero` if nodata means zero."
            )
        centre, sd = bands.mean(axis=0), bands.std(axis=0)
        scale = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 1e-6 * np.abs(centre))  # a constant band is left out
        _, spread, axes = np.linalg.svd((bands - centre) * scale, full_matrices=False)
        if (rank := np.count_nonzero(spread > NEGLIGIBLE * spread[0])) < self.n_components:
            raise InputError(
                f"The bands of `{name}` have only {rank} components in the settled cells, since the rest are constant "
                "or repeat others. Lower `components`, or check the file."
            )
        spread, axes = spread[: self.n_components], axes[: self.n_components]
        # An axis has no direction of its own, so its largest loading is made positive.
        axes *= np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1, keepdims=True), axis=1))
        return replace(self, centre=centre, loadings=(axes * scale).T, sds=(spread / spread[0]).tolist())


def values_at(layer: Field | Bands, grid: Grid, keys: np.ndarray, threads: int = 1) -> np.ndarray:
    """The (cells, covariates) that one entry of `covariates` has at sorted keys."""
    return layer.at(keys, threads) if isinstance(layer, Bands) else sample(layer, grid, keys, threads)[:, None]


def _sampled(keys: np.ndarray, width: int) -> np.ndarray:
    """A two-stage sample with replacement, in which every cell has the same chance."""
    if len(keys) <= SAMPLE:
        return keys
    rng = np.random.default_rng(0)
    patch = keys // width // PATCH_SIDE * width + keys % width // PATCH_SIDE
    drawn, times = np.unique(rng.choice(patch, PATCHES), return_counts=True)
    members = np.flatnonzero(np.isin(patch, drawn))
    own = np.searchsorted(drawn, patch[members])
    return rng.choice(keys[members], SAMPLE, p=(times / np.bincount(own))[own] / PATCHES)
