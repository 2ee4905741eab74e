"""From a layer of the config to its values on the grid."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from peoplegrid.config.layers import Quantity
from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings, some
from peoplegrid.geo.coverage import cover
from peoplegrid.geo.crs import cells_in, unit_area
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import Field, Window, ranges
from peoplegrid.io.batches import Batches
from peoplegrid.io.fetch.clips import locate_over
from peoplegrid.io.locate import File
from peoplegrid.io.mosaic import Method, Mosaic
from peoplegrid.io.rasters import Raster, drop_fills, open_raster, refuse_fills
from peoplegrid.io.tiles import check_tiles
from peoplegrid.prepare.layers.components import Bands
from peoplegrid.prepare.layers.distance import Distance
from peoplegrid.prepare.layers.focal import focal
from peoplegrid.prepare.layers.footprints import Footprints
from peoplegrid.prepare.layers.inside import Inside, inside_raster

MAX_REACH = 2000  # cells in a focal radius


def open_rasters(files: list[File], source: Source, band: int | Literal["all"] | None = None) -> list[Raster]:
    """The tiles of a raster layer; none if the files hold features."""
    is_raster = [file.is_raster for file in files]
    if any(is_raster) and not all(is_raster):
        others = some(file.name for file in files if not file.is_raster)
        raise InputError(f"{others} is listed among rasters but is not one. Narrow `path`, as in `tiles/*.tif`.")
    return [open_raster(file, source, band, keep_open=len(files) <= 8) for file in files] if all(is_raster) else []


@dataclass
class Deriver:
    """Makes the fields of one run. Layers that come from the same features share one reading of them."""

    grid: Grid
    area: Grid | None  # over which huge remote rasters are read
    findings: Findings
    radius: float = 0  # the largest focal one
    threads: int = 1
    quick: bool = False
    outlines: np.ndarray | None = None  # of the clusters, in the grid's CRS
    inside: dict[str, Inside] = field(default_factory=dict)  # for each map of exposure that knows the inside of cells
    is_partial: bool = False  # whether some features were left unread, to be quick
    of_features: set[str] = field(default_factory=set)  # the paths of the layers that are features, and not rasters
    _footprints: dict[str, Footprints] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.reach = cells_in(self.radius, self.grid)
        if self.reach > MAX_REACH:
            raise InputError(
                f"A focal radius of {self.radius:,.0f} m is past the limit of {MAX_REACH} cells. Lower it."
            )

    @cached_property
    def _cut_cells(self) -> np.ndarray:
        """The sorted keys of the cells that an outline covers in part."""
        runs = cover(self.grid, np.empty(0, object) if self.outlines is None else self.outlines)
        runs = runs.take(runs.share < 1)
        line = runs.row.astype(np.int64) * self.grid.width
        return np.unique(ranges(line + runs.start, line + runs.stop)[1])

    def derive(self, layer: Quantity, is_exposure: bool = False) -> Field:
        files = locate_over(layer, self.area)
        rasters = open_rasters(files, layer)
        found = self._raster(layer, rasters, is_exposure) if rasters else self._features(layer, files, is_exposure)
        if layer.focal:
            found = focal(found, self.grid, layer.focal)
        if layer.divide_by:
            found = _ratio(found, self.derive(layer.divide_by))
        return _log(found, layer.log == "plus_one", files[0].name) if layer.log else found

    def bands(self, layer: Quantity, n_components: int) -> Bands:
        files = locate_over(layer, self.area)
        if not (rasters := open_rasters(files, layer, "all")):
            raise InputError(f"{files[0].name} holds features, and `components` is for a raster of many bands.")
        first, n_bands = rasters[0], len(rasters[0].bands)
        if others := [raster.file.name for raster in rasters if len(raster.bands) != n_bands]:
            raise InputError(
                f"{first.file.name} has {n_bands} band(s) and {some(others)} another number, so they are not tiles of "
                "one layer. Narrow `path`."
            )
        if n_bands < max(n_components, 2):
            raise InputError(
                f"{first.file.name} has {n_bands} band(s), too few for `components: {n_components}`. Lower it, or join "
                "files of one band each with `gdalbuildvrt -separate`."
            )
        check_tiles(open_rasters(files, layer, 1), layer, self.findings)
        # Decoding many bands again is slow, so each thread keeps its last tile open however many there are.
        rasters = [replace(raster, keep_open=True, handles=first.handles) for raster in rasters]
        mosaic = Mosaic(rasters, self.grid, "mean", drop_fills(self.findings), missing_is_zero=layer.missing == "zero")
        return Bands(mosaic, n_components)

    def _raster(self, layer: Quantity, rasters: list[Raster], is_exposure: bool) -> Field:
        has_classes = layer.classes is not None
        measure = layer.measure or ("sum" if is_exposure and not has_classes else "mean")
        if layer.attribute or measure not in (("sum", "mean", "area") if has_classes else ("sum", "mean")):
            raise InputError(
                f"{rasters[0].file.name} is a raster: its `measure` is `sum`, `mean`, or `area` with `classes`, and it "
                "has no `attribute`."
            )
        check_tiles(rasters, layer, self.findings)
        screen = refuse_fills if is_exposure and not has_classes else drop_fills(self.findings)
        method: Method = "sum" if measure == "sum" else "mean"
        mosaic = Mosaic(rasters, self.grid, method, screen, self.reach, layer.missing == "zero", layer.classes)
        if is_exposure and not layer.focal and (inside := inside_raster(mosaic)):
            self.inside.setdefault(str(layer.path), inside)
        return _times_area(mosaic, self.grid) if measure == "area" else mosaic

    def _features(self, layer: Quantity, files: list[File], is_exposure: bool) -> Field:
        measure, name = layer.measure or ("sum" if layer.attribute else "count"), files[0].name
        if layer.classes is not None or layer.band:
            raise InputError(f"{name} holds features: `classes` and `band` are for rasters. Use `where`.")
        if layer.nodata is not None and not layer.attribute and not layer.where:
            raise InputError(f"{name} holds features, so `nodata` needs an `attribute`. Name it, or remove `nodata`.")
        if (measure in ("sum", "mean")) != bool(layer.attribute):
            raise InputError(f"{name}: the measures `sum` and `mean`, and no others, need an `attribute`.")
        self.of_features.add(str(layer.path))
        columns = [layer.attribute] if layer.attribute else []
        batches = Batches(layer, files, columns, self.findings, self.threads, self.quick)
        self.is_partial |= batches.is_partial
        if measure == "distance":
            return Distance(batches, self.grid, self.reach)
        key = layer.model_dump_json(include={*Source.model_fields, "attribute", "nodata"})
        if key not in self._footprints:
            self._footprints[key] = Footprints(batches, self.grid, self.reach, layer.nodata, self._cut_cells)
        footprints = self._footprints[key]
        if is_exposure:
            _refuse_as_exposure(footprints, f"{name}: `{layer.attribute}`")
        if is_exposure and not layer.focal and measure != "mean" and str(layer.path) not in self.inside:
            self.inside[str(layer.path)] = footprints.inside(measure)
        for fill in footprints.fills:
            self.findings.warn(
                f"{batches.name}: `{layer.attribute}` holds {fill:.10g}, which is read as unknown. If it is a real "
                "value, set `nodata` to a number that does not occur."
            )
        return footprints.field(measure, layer.missing == "zero")


def _refuse_as_exposure(footprints: Footprints, column: str) -> None:
    """In the exposure, a guess about a fill value would add or lose people."""
    doubtful = [footprints.lowest] if footprints.lowest < 0 else footprints.fills
    if len(doubtful):
        value = doubtful[0]
        remedy = "exposure cannot be negative" if value < 0 else "if it is real, set `nodata: -1`"
        raise InputError(f"{column} holds {value:.10g}. If that means unknown, set `nodata: {value:.10g}`; {remedy}.")


def _times_area(share: Field, grid: Grid) -> Field:
    def values(window: Window, index: np.ndarray | slice) -> np.ndarray:
        found = share(window, index)
        (rows, cols), some_share = window.cells(index), found > 0
        square_metres = unit_area(*grid.centre(rows[some_share], cols[some_share]), grid.crs)
        found[some_share] *= square_metres * grid.cell_width * grid.cell_height
        return found

    return values


def _ratio(above: Field, below: Field) -> Field:
    def values(window: Window, index: np.ndarray | slice) -> np.ndarray:
        divisor = below(window, index)
        return above(window, index) / np.where(divisor == 0, np.nan, divisor)

    return values


def _log(inner: Field, plus_one: bool, name: str) -> Field:
    """The log of zero is minus infinity here: what stands for it depends on the whole layer."""

    def values(window: Window, index: np.ndarray | slice) -> np.ndarray:
        found = inner(window, index)
        if (found < -plus_one).any():
            raise InputError(f"{name} holds {np.nanmin(found):g}, which has no log. Remove `log`, or set `nodata`.")
        with np.errstate(divide="ignore"):
            return np.log1p(found) if plus_one else np.log(found)

    return values
