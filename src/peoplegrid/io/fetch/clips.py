"""Reading a huge remote GeoTIFF or GeoParquet file only over the study area, into the cache."""

import contextlib
import hashlib
import logging
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from fsspec.spec import AbstractBufferedFile
from rasterio.enums import MaskFlags
from rasterio.windows import Window

from peoplegrid.config.layers import Quantity
from peoplegrid.config.sources import Source, is_url
from peoplegrid.core import cache
from peoplegrid.core.errors import InputError
from peoplegrid.core.files import atomic
from peoplegrid.core.redaction import redact
from peoplegrid.geo.crs import TURNS, bounds_in, parse_crs
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import pixel_range
from peoplegrid.io import formats
from peoplegrid.io.fetch import downloads
from peoplegrid.io.fetch.transfers import FileChanged, NeedsWholeFile, ReadRange, Record, retried
from peoplegrid.io.locate import File, addresses, files_at

log = logging.getLogger(__name__)

BLOCK = 2**16  # bytes of the smallest request
EDGES = ("xmin", "ymin", "xmax", "ymax")


def locate_over(source: Source, area: Grid | None) -> list[File]:
    """The files of a source, of which huge remote ones are cut down to an area."""
    files = []
    for address in addresses(source):
        url = address.path
        if area and is_url(url) and not address.sha256:
            try:
                if (clips := _current_clips(url, area, source)) is not None:
                    files += [File(path, redact(url)) for path in clips]
                    continue
            except NeedsWholeFile as reason:
                log.info("%s is downloaded whole: %s.", redact(url), reason)
        files += files_at(address)
    if not files:
        raise InputError(f"{redact(source.paths[0])} does not overlap the study area. Use a layer that covers it.")
    return list({file.path: file for file in files}.values())


def _current_clips(url: str, area: Grid, source: Source) -> list[Path] | None:
    try:
        return _clips(url, downloads.recorded(url) or downloads.refresh(url), area, source)
    except FileChanged:
        log.info("%s has changed on its server, and is read again.", redact(url))
        return _clips(url, downloads.refresh(url), area, source)


def _clips(url: str, record: Record, area: Grid, source: Source) -> list[Path] | None:
    """None for a file that has been downloaded whole."""
    if record.sha256:
        return None
    is_parquet = record.name.lower().endswith(formats.PARQUET)
    if is_parquet and (not isinstance(source, Quantity) or source.measure == "distance"):
        raise NeedsWholeFile("features outside the study area matter to this layer")
    key = hashlib.sha256(repr((area, source.crs)).encode()).hexdigest()[:24]
    folder, clip = downloads.folder_of(url) / "clips" / key, _clip_features if is_parquet else _clip_raster
    if not folder.exists():
        with cache.locked(downloads.folder_of(url)):
            if not folder.exists():
                with (
                    atomic(folder) as scratch,
                    downloads.service(url).ranges(url, record.version) as read_range,
                    _Remote(url, record, read_range) as remote,
                ):
                    scratch.mkdir()
                    clip(remote, area, source.crs, scratch)
    return sorted(folder.iterdir())


class _Remote:
    """A remote file, read by byte ranges. GDAL never learns the URL, so it cannot log credentials.

    An exception cannot pass through GDAL, so a failed read gives no bytes and is raised on leaving.
    """

    def __init__(self, url: str, record: Record, read_range: ReadRange) -> None:
        self.name, self.size, self.read_range = redact(url), record.size or 0, read_range
        self.failure: InputError | None = None

    def open(self, name: str = "remote", mode: str = "rb") -> AbstractBufferedFile:
        if name != "remote":  # GDAL is looking for a sidecar
            raise FileNotFoundError(name)
        return _RemoteFile(self, name, block_size=BLOCK, size=self.size)

    def read(self, start: int, stop: int) -> bytes:
        if not self.failure and start < (stop := min(stop, self.size)):
            try:
                return retried(lambda: self.read_range(start, stop))
            except InputError as error:
                self.failure = error
        return b""

    def __enter__(self) -> "_Remote":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self.failure:
            raise self.failure from None
        # GDAL and Arrow raise an OSError for a damaged file too, but without an error number.
        if isinstance(error, ValueError) or (isinstance(error, OSError) and not error.errno):
            raise InputError(f"{self.name} cannot be read ({error}). Check the URL and the file.") from error


class _RemoteFile(AbstractBufferedFile):
    __hash__, __eq__ = object.__hash__, object.__eq__  # those of fsspec ask a file system

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self.fs.read(start, end)


def _boxes(area: Grid, crs: Any) -> list[np.ndarray]:
    """The area's bounds in a CRS. Longitudes may be a whole turn further east or west."""
    turns = TURNS if parse_crs(crs).is_geographic else [0]
    return [np.add(bounds_in(area, crs), (turn, 0, turn, 0)) for turn in turns]


def _clip_raster(remote: _Remote, area: Grid, crs: str | None, folder: Path) -> None:
    with rasterio.open("remote", driver="GTiff", opener=remote.open) as raster:
        if not (crs := crs or (raster.crs and raster.crs.to_wkt())):
            raise InputError(f"{remote.name} has no CRS. Set `crs`, such as EPSG:4326 for longitude and latitude.")
        for number, box in enumerate(_boxes(area, crs)):
            rows, cols = pixel_range(box, raster.transform, raster.shape)
            if rows and cols:
                _copy(raster, Window(cols.start, rows.start, len(cols), len(rows)), folder / f"{number}.tif")


def _copy(raster: Any, window: Window, path: Path) -> None:
    profile = {key: raster.profile[key] for key in ("dtype", "nodata", "count", "crs")}
    profile |= {"height": window.height, "width": window.width, "transform": raster.window_transform(window)}
    options = {"driver": "GTiff", "tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate"}
    with rasterio.open(path, "w", **profile, **options, bigtiff="IF_SAFER") as clip:
        clip.scales, clip.offsets, clip.colorinterp = raster.scales, raster.offsets, raster.colorinterp
        for _, block in clip.block_windows():
            there = Window(block.col_off + window.col_off, block.row_off + window.row_off, block.width, block.height)
            clip.write(raster.read(window=there), window=block)
            if raster.mask_flag_enums[0] == [MaskFlags.per_dataset]:
                clip.write_mask(raster.read_masks(1, window=there), window=block)


def _clip_features(remote: _Remote, area: Grid, crs: str | None, folder: Path) -> None:
    """GeoParquet may state the bounds of the file (`bbox`), and name columns with those of each row (`covering`)."""
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    file = pq.ParquetFile(remote.open())
    column, about = formats.geoparquet_column(file.schema_arrow.metadata)
    if not column or not (crs := crs or about["crs"]):
        raise NeedsWholeFile("it is not GeoParquet with a CRS")
    boxes = _boxes(area, crs)
    if bbox := about.get("bbox"):
        (west, south), (east, north) = bbox[:2], bbox[len(bbox) // 2 :][:2]  # it may have heights too
        if west <= east and not _meets(boxes, west, south, east, north):  # else it crosses the antimeridian
            return
    if not (covering := about.get("covering", {}).get("bbox")):
        raise NeedsWholeFile("it has no column of bounding boxes")
    with contextlib.ExitStack() as stack:
        writer = None
        for number in range(file.num_row_groups):
            if _meets(boxes, *_group_bounds(file.metadata.row_group(number), covering)):
                rows = file.read_row_group(number, use_threads=False)
                edges = (pc.struct_field(rows[covering[edge][0]], covering[edge][1:]).to_numpy() for edge in EDGES)
                if len(rows := rows.filter(_meets(boxes, *edges))):
                    writer = writer or stack.enter_context(pq.ParquetWriter(folder / "0.parquet", rows.schema))
                    writer.write_table(rows)


def _group_bounds(group: Any, covering: dict[str, list[str]]) -> list[float]:
    """The bounds of a row group, from its statistics. They are NaN where there are none."""
    statistics = {column.path_in_schema: column.statistics for column in map(group.column, range(group.num_columns))}
    found: list[Any] = [statistics.get(".".join(covering[edge])) for edge in EDGES]
    if not all(one and one.has_min_max for one in found):
        return [np.nan] * 4
    return [found[0].min, found[1].min, found[2].max, found[3].max]


def _meets(boxes: list[np.ndarray], west: Any, south: Any, east: Any, north: Any) -> np.ndarray:
    """Whether bounds reach into any of the boxes. Unknown bounds may."""
    apart = [(west > box[2]) | (south > box[3]) | (east < box[0]) | (north < box[1]) for box in boxes]
    return ~np.all(apart, axis=0)
