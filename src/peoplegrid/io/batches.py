"""Reading files of any size a batch at a time."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from tqdm import tqdm

from peoplegrid.config.sources import Condition, Source
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings, some
from peoplegrid.core.threads import in_threads
from peoplegrid.geo.crs import LONLAT
from peoplegrid.io import footprint_files, formats
from peoplegrid.io.columns import find_column, numbers, select
from peoplegrid.io.fills import Tally, is_nodata
from peoplegrid.io.locate import File, locate
from peoplegrid.io.origins import FEATURE, REPAIRED, Origin, origin, shape_faults, with_origin
from peoplegrid.io.tables import combine, read_file, reading, vector_encoding, vector_layers
from peoplegrid.io.text_tables import TextLayout, numbered, stream_text, text_layout
from peoplegrid.io.vectors import coordinate_columns, needing_geometry, no_coordinates, repair

T = TypeVar("T")
Parser = Callable[[np.ndarray], gpd.array.GeometryArray]
# Rows, and what parses their column `geometry` if it is still binary or GeoJSON. That spares the thread that reads.
Batch = tuple[pd.DataFrame, Parser | None]

SMALL = 16 * 2**20  # bytes up to which a file is read whole
ROWS = 100_000


@dataclass
class Batches:
    """The features of a layer, file after file. A `quick` one gives only the first batch of its first few files."""

    source: Source
    files: list[File]
    columns: list[str]  # the attributes that are needed
    findings: Findings
    threads: int = 1
    quick: bool = False

    @property
    def name(self) -> str:
        return some((file.name for file in self.files), 2)

    @property
    def is_partial(self) -> bool:
        return self.quick and sum(file.path.stat().st_size for file in self.files) > SMALL

    def map(self, work: Callable[[gpd.GeoDataFrame], T]) -> Iterator[T]:
        """Parse, repair and work on each batch in threads. Features without a shape are left out and reported."""

        def run(batch: Batch) -> tuple[T, int, int, pd.DataFrame]:
            features = self._features(*batch)
            is_kept = features.geometry.notna()
            return work(features[is_kept]), is_kept.sum(), features[REPAIRED].sum(), features[~is_kept]

        batches = itertools.chain.from_iterable(map(self._batches, self.files))
        results = in_threads(run, itertools.islice(batches, 2 if self.is_partial else None), self.threads)
        n_kept, n_repaired, n_lost, example = 0, 0, 0, pd.DataFrame()
        with tqdm(desc=self.files[0].path.name, unit=" features", unit_scale=True, delay=2, disable=None) as bar:
            for result, kept, repaired, lost in results:
                example = example if n_lost else lost
                n_kept, n_repaired, n_lost = n_kept + kept, n_repaired + repaired, n_lost + len(lost)
                bar.update(kept)
                yield result
        if n_lost:
            self._report_lost(n_lost, n_kept, example)
        if n_repaired:
            self.findings.warn(f"{self.name}: {n_repaired:,} invalid shapes were repaired.")
        if not n_kept and not self.is_partial:
            raise InputError(f"{self.name} has no features{' that match `where`' * bool(self.source.where)}. Check it.")

    def _report_lost(self, n_lost: int, n_kept: int, first: pd.DataFrame) -> None:
        about, row, fault = origin(first), first.index[0], shape_faults(first)[0]
        message = f"{about.name}: {n_lost:,} features cannot be placed, such as {about.unit} {row}: {fault}"
        if n_lost > 0.05 * (n_kept + n_lost) and (n_lost > 2 or not n_kept):
            raise InputError(f"{message}. Mend or remove them.")
        self.findings.warn(f"{message}. They are left out.")

    def _features(self, frame: pd.DataFrame, parse: Parser | None) -> gpd.GeoDataFrame:
        if self.source.where:
            frame = frame[self._select(frame)]
        if parse:
            shapes = parse(frame["geometry"].to_numpy(object, na_value=None))
            frame = with_origin(gpd.GeoDataFrame(frame.drop(columns="geometry"), geometry=shapes), origin(frame))
        return repair(needing_geometry(frame, self.source))

    def _select(self, frame: pd.DataFrame) -> np.ndarray:
        """The rows that pass `where`. An unknown value is in no range, which can empty whole regions and so is said."""
        keep, nodata = select(frame, self.source.where), getattr(self.source, "nodata", None)
        for name, wanted in self.source.where.items():
            if not isinstance(wanted, Condition) or (wanted.min is None and wanted.max is None):
                continue
            values = numbers(frame, name, strict=False)
            if nodata is not None:
                values[is_nodata(values, nodata)] = np.nan
                keep &= ~np.isnan(values)
            if (~keep & (np.isnan(values) | np.isin(values, Tally.of(values).fills))).any():
                self.findings.warn(
                    f"{self.name}: `where` leaves out the features whose `{name}` is unknown (empty, or a code such "
                    "as -1). If they are real, filter only the files that have it."
                )
        return keep

    def _batches(self, file: File) -> Iterator[Batch]:
        source, wanted = self.source, [*self.columns, *self.source.where]
        with reading(file):
            lines = footprint_files.first_lines(file, source)
            is_small = file.path.stat().st_size <= SMALL
            if footprint_files.is_geojson_lines(file, lines):
                yield from _geojson_batches(file, source, wanted)
            elif header := footprint_files.open_buildings_header(lines[0]):
                yield from _text_batches(file, source, wanted, TextLayout(",", header, 0))
            elif file.suffix in formats.PARQUET:
                yield from _parquet_batches(file, source, wanted, is_small)
            elif not is_small and file.suffix in formats.TEXT:
                yield from _text_batches(file, source, wanted, text_layout(file, source, wanted))
            elif not is_small and file.suffix not in formats.TABLES:
                yield from _vector_batches(file, source, wanted)
            else:
                yield read_file(file, source, wanted, geometry=True), None


def read_kept_rows(source: Source, expect: Sequence[str] = ()) -> pd.DataFrame:
    """As `read_table`, for text files that may be far larger than the part of them that `where` keeps."""

    def kept(file: File) -> pd.DataFrame:
        if not source.where or file.suffix not in formats.TEXT or file.path.stat().st_size <= SMALL:
            return read_file(file, source, expect)
        with reading(file):
            layout, parts = text_layout(file, source, expect), []
            names = _needed(layout.names, file, source, layout.names, coordinates=False)
            for batch in stream_text(file, source, layout, names, ROWS * 100):
                parts.append(batch[select(batch, source.where)])
        # If nothing is kept, the last batch shows `combine` some values that could be chosen.
        return pd.concat(parts) if any(map(len, parts)) else batch

    return combine([kept(file) for file in locate(source, formats.TABLES)], source)


def _needed(names: list[str], file: File, source: Source, wanted: list[str], coordinates: bool) -> list[str]:
    header = with_origin(pd.DataFrame(columns=names), Origin(file.name))
    place = coordinate_columns(header, source) if coordinates else []
    if coordinates and not place:
        raise no_coordinates(header)
    return list(dict.fromkeys([*place, *(find_column(header, name) for name in wanted)]))


def _from_wkb(frames: Iterator[pd.DataFrame], column: str, crs: object) -> Iterator[Batch]:
    parse = functools.partial(gpd.array.from_wkb, crs=crs, on_invalid="fix")
    return ((frame.rename(columns={column: "geometry"}), parse) for frame in frames)


def _from_geojson(shapes: np.ndarray) -> gpd.array.GeometryArray:
    return gpd.array.from_shapely(shapely.from_geojson(shapes, on_invalid="ignore"), LONLAT)


def _geojson_batches(file: File, source: Source, wanted: list[str]) -> Iterator[Batch]:
    features, first, names = footprint_files.geojson_features(file, source), 1, None
    while batch := list(itertools.islice(features, ROWS // 2)):
        shapes, attributes = zip(*batch, strict=True)
        if names is None:
            present = list(dict.fromkeys(itertools.chain.from_iterable(attributes)))
            names = _needed(present, file, source, wanted, coordinates=False)
        columns = {name: [row.get(name) for row in attributes] for name in names}
        frame = pd.DataFrame(columns | {"geometry": shapes}, pd.RangeIndex(first, first := first + len(batch)))
        yield with_origin(frame, Origin(file.name, FEATURE, source.decimal)), _from_geojson


def _text_batches(file: File, source: Source, wanted: list[str], layout: TextLayout) -> Iterator[Batch]:
    names = _needed(layout.names, file, source, wanted, coordinates=True)
    return ((frame, None) for frame in stream_text(file, source, layout, names, ROWS * 100))


def _parquet_batches(file: File, source: Source, wanted: list[str], is_small: bool) -> Iterator[Batch]:
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(file.path)
    column, about = formats.geoparquet_column(table.schema_arrow.metadata)
    if column and about["encoding"] != "WKB":
        if is_small:
            return iter([(read_file(file, source, wanted, geometry=True), None)])
        raise InputError(f"{file.name} holds GeoArrow shapes. Save a file of this size with WKB encoding.")
    present = footprint_files.nested_columns(table.schema_arrow.empty_table()).column_names
    names = [*filter(None, [column]), *_needed(present, file, source, wanted, coordinates=not column)]
    stored = [top for top in table.schema_arrow.names if any(f"{name}.".startswith(f"{top}.") for name in names)]
    batches = (pa.table(batch) for batch in table.iter_batches(ROWS, columns=stored))
    flat = (footprint_files.nested_columns(batch).select(names) for batch in batches)
    frames = numbered(flat, 1, Origin(file.name, decimal=source.decimal))
    return _from_wkb(frames, column, about["crs"]) if column else ((frame, None) for frame in frames)


def _vector_batches(file: File, source: Source, wanted: list[str]) -> Iterator[Batch]:
    import pyogrio

    for layer in vector_layers(file, source):
        encoding = vector_encoding(file, source)
        fields = list(pyogrio.read_info(file.for_gdal, layer, encoding)["fields"]) if wanted else []
        names = _needed(fields, file, source, wanted, coordinates=False)
        options = {"encoding": encoding, "columns": names, "batch_size": ROWS, "use_pyarrow": True}
        with pyogrio.open_arrow(file.for_gdal, layer, **options) as (about, reader):
            frames = numbered(reader, 1, Origin(file.name, FEATURE, source.decimal))
            yield from _from_wkb(frames, about["geometry_name"] or "wkb_geometry", about["crs"])
