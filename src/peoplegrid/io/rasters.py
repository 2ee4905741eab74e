"""Reading one raster file: its place on the Earth, and its values with every kind of nodata as NaN."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import rasterio
from affine import Affine
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError

from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings
from peoplegrid.core.redaction import redact
from peoplegrid.io.fills import BYTE_FILL, ENORMOUS, HIGH_FILLS, LOW_FILLS, is_fill, is_nodata
from peoplegrid.io.locate import File
from peoplegrid.io.tables import reading
from peoplegrid.io.vectors import crs_of

REOPEN_AFTER = 2**22  # pixels

# Looks at the stored values of a window, in which tagged nodata is already NaN, and may set more to NaN.
Screen = Callable[["Raster", np.ndarray, int, int], None]


@dataclass
class Raster:
    """One band of a file, or all of them. South-up rasters are turned over, so that row 0 is in the north."""

    file: File
    bands: list[int]
    crs: str
    transform: Affine
    shape: tuple[int, int]
    dtype: str
    south_up: bool
    nodata: float | None  # as the config states it
    scale: np.ndarray  # of each band
    offset: np.ndarray
    block_height: int
    keep_open: bool
    handles: threading.local = field(default_factory=threading.local)  # each thread's open file; tiles may share it

    @property
    def depth(self) -> tuple[int, ...]:
        """The shape of a pixel's values."""
        return (len(self.bands),) if len(self.bands) > 1 else ()

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        (a, b, c, d, e, f), (height, width) = tuple(self.transform)[:6], self.shape
        cols, rows = np.array([[0, 0, width, width], [0, height, 0, height]])
        x, y = a * cols + b * rows + c, d * cols + e * rows + f
        return x.min(), y.min(), x.max(), y.max()

    def read(self, rows: range, cols: range, dtype: type, screen: Screen | None = None) -> np.ndarray:
        """Values with scale and offset applied: (rows, columns), or (rows, columns, bands)."""
        top = self.shape[0] - rows.stop if self.south_up else rows.start
        window = ((top, top + len(rows)), (cols.start, cols.stop))
        with _reading(self.file):
            dataset = self._dataset(rows, cols)
            if len(set(dataset.dtypes)) == 1:  # in one call, since a file may store each pixel's bands together
                stored = dataset.read(self.bands, window=window)
            else:
                stored = [dataset.read(band, window=window) for band in self.bands]
            with np.errstate(over="ignore"):  # a double's fill value becomes infinite, and is still seen as one
                values: np.ndarray = np.asarray(stored, dtype)
            tagged = dataset.nodatavals
            for number, band in enumerate(self.bands):
                for nodata in (tagged[band - 1], self.nodata):
                    if nodata is not None and not np.isnan(nodata):
                        values[number][is_nodata(stored[number], nodata)] = np.nan
            if MaskFlags.per_dataset in dataset.mask_flag_enums[self.bands[0] - 1]:
                values[:, dataset.read_masks(self.bands[0], window=window) == 0] = np.nan
        for own, scale, offset in zip(values, self.scale, self.offset, strict=True):
            if screen:
                screen(self, own, top, cols.start)
            if (scale, offset) != (1, 0):
                own[:] = own.astype(float) * scale + offset
        values = np.moveaxis(values, 0, -1) if self.depth else values[0]
        return values[::-1] if self.south_up else values

    def _dataset(self, rows: range, cols: range) -> Any:
        """GDAL keeps the decoded blocks of a file for as long as it is open.

        They are of no more use once reading has moved down past them, so a file that is quick to seek in is then opened
        anew, and their memory is used again.
        """
        file, dataset, bottom, n_read = vars(self.handles).get("last", (None, None, 0, 0))
        has_moved_on = n_read > REOPEN_AFTER and rows.start >= bottom
        if file is not self.file or (has_moved_on and dataset.driver == "GTiff" and Path(dataset.name).is_file()):
            dataset, bottom, n_read = open_dataset(self.file), 0, 0
        if self.keep_open:
            self.handles.last = self.file, dataset, max(bottom, rows.stop), n_read + len(rows) * len(cols)
        return dataset


def open_dataset(file: File) -> Any:
    with rasterio.Env(CPL_VSIL_GZIP_WRITE_PROPERTIES="NO"):  # or GDAL leaves a file of its own beside a gzipped one
        return rasterio.open(file.for_gdal)


@contextmanager
def _reading(file: File) -> Iterator[None]:
    """As `reading`, with the reasons for which GDAL cannot read a file that is whole."""
    with reading(file):
        try:
            yield
        except RasterioIOError as error:
            cause = str(error.__cause__ or error)
            if "not recognized as" in cause and os.access(file.path, os.R_OK):
                raise InputError(
                    f"{file.name} is not a raster in a known format. See that it is not empty or a web page saved "
                    "under this name, and that only a gzipped file ends in .gz; or export it as a GeoTIFF."
                ) from error
            if file.suffix == ".vrt" and "No such file" in cause:
                raise InputError(f"{file.name} names a file that is missing ({redact(cause)}). Restore it.") from error
            raise


def open_raster(file: File, source: Source, band: int | Literal["all"] | None = None, keep_open: bool = True) -> Raster:
    """Read a file's header, and its last cell to see that it is whole."""
    with _reading(file), warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        dataset = open_dataset(file)
    with dataset:
        bands = _bands(dataset, band or getattr(source, "band", None), file.name)
        with _reading(file):
            last = (dataset.height - 1, dataset.height), (dataset.width - 1, dataset.width)
            dataset.read(bands[-1], window=last)
        crs = crs_of(dataset.crs and dataset.crs.to_wkt(), source, file.name).to_wkt()
        a, b, c, d, e, f = tuple(dataset.transform)[:6]
        if (a, b, c, d, e, f) == (1, 0, 0, 0, 1, 0):
            raise InputError(f"{file.name} does not say where its cells are. Export it as a georeferenced GeoTIFF.")
        south_up = e > 0 and b == d == 0
        transform = Affine(a, b, c, d, -e, f + e * dataset.height) if south_up else dataset.transform
        index = np.subtract(bands, 1)
        return Raster(
            file=file,
            bands=bands,
            crs=crs,
            transform=transform,
            shape=dataset.shape,
            dtype=dataset.dtypes[index[0]],
            south_up=south_up,
            nodata=getattr(source, "nodata", None),
            scale=np.take(dataset.scales, index),
            offset=np.take(dataset.offsets, index),
            block_height=dataset.block_shapes[0][0],
            keep_open=keep_open,
        )


def _bands(dataset: Any, band: int | Literal["all"] | None, name: str) -> list[int]:
    bands = [number for number, kind in enumerate(dataset.colorinterp, 1) if kind != ColorInterp.alpha]
    if not bands:
        raise InputError(f"{name} holds several variables or none. Export the one that you want as a GeoTIFF.")
    if band == "all":
        return bands
    if len(bands) > 1 if band is None else band > dataset.count:
        raise InputError(f"{name} has {len(bands)} band(s). Set `band` to a number from 1 to {len(bands)}.")
    return [band or 1]


def _extremes(values: np.ndarray) -> tuple[float, float]:
    return float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))


def _is_fill(raster: Raster, values: np.ndarray, extreme: float) -> bool:
    """Whether the lowest or highest value is a fill. A stated `nodata` shows that the usual high ones are real."""
    is_high = extreme in HIGH_FILLS or (extreme == BYTE_FILL and raster.dtype == "uint8")
    is_usual = extreme in LOW_FILLS or (is_high and raster.nodata is None)
    return abs(extreme) > ENORMOUS or (is_usual and is_fill(extreme, values))


def refuse_fills(raster: Raster, values: np.ndarray, top: int, left: int) -> None:
    """The screen for exposure, where a guess about a fill value would add or lose people."""
    low, high = _extremes(values)
    is_negative = low * raster.scale[0] + raster.offset[0] < -1e-9
    if is_negative or _is_fill(raster, values, high):
        value = low if is_negative else high
        row, col = np.argwhere(values == value)[0]
        remedy = "exposure cannot be negative" if is_negative else "if it is real, set `nodata: -1`"
        raise InputError(
            f"{raster.file.name} holds {value:.8g} at row {top + row}, column {left + col}, which looks like a fill "
            f"value that is not tagged as nodata. If so, set `nodata: {value:.8g}`; {remedy}."
        )


def drop_fills(findings: Findings) -> Screen:
    """The screen for other layers: usual fill values are unknown, tagged or not."""

    def screen(raster: Raster, values: np.ndarray, top: int, left: int) -> None:
        for _ in range(3):  # a file may hold more than one
            low, high = _extremes(values)
            is_low = low < 0 and _is_fill(raster, values, low)
            if not is_low and not (high > BYTE_FILL and _is_fill(raster, values, high)):  # 255 may be a class
                return
            fill = low if is_low else high
            values[values == fill] = np.nan
            findings.warn(f"{raster.file.name} holds {fill:.8g}, which is not tagged as nodata. It is read as unknown.")

    return screen
