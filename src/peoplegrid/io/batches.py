"""Reading any number of features a batch at a time."""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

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
from peoplegrid.io.columns import Origin, find_column, numbers, origin, select
from peoplegrid.io.fills import Tally, is_nodata
from peoplegrid.io.locate import File, locate
from peoplegrid.io.tables import combine, read_file, reading, text_layout, vector_encoding, vector_layers
from peoplegrid.io.vectors import coordinate_columns, no_coordinates, repair, with_geometry

T = TypeVar("T")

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

        def run(frame: pd.DataFrame) -> tuple[T, Origin, int]:
            features = self._features(frame)
            kept = features[features.geometry.notna()]
            return work(kept), origin(features), len(kept)

        frames = itertools.chain.from_iterable(map(self._frames, self.files))
        n_kept, n_repaired, faults = 0, 0, []
        with tqdm(desc=self.files[0].path.name, unit=" features", unit_scale=True, delay=2, disable=None) as bar:
            for result, about, n in in_threads(
                run, itertools.islice(frames, 2 if self.is_partial else None), self.threads
            ):
                n_kept, n_repaired = n_kept + n, n_repaired + len(about.repaired)
                faults += [(about, row) for row in about.faults]
                bar.update(n)
                yield result
        self._report(n_kept, n_repaired, faults)

    def _report(self, n_kept: int, n_repaired: int, faults: list[tuple[Origin, int]]) -> None:
        if faults:
            about, row = faults[0]
            message = f"{about.name}: {len(faults):,} features cannot be placed, such as {about.unit} {row}: "
            if len(faults) > 0.05 * (n_kept + len(faults)) and (len(faults) > 2 or not n_kept):
                raise InputError(f"{message}{about.faults[row]}. Mend or remove them.")
            self.findings.warn(f"{message}{about.faults[row]}. They are left out.")
        if n_repaired:
            self.findings.warn(f"{self.name}: {n_repaired:,} invalid shapes were repaired.")
        if not n_kept and not self.is_partial:
            raise InputError(f"{self.name} has no features{' that match `where`' * bool(self.source.where)}. Check it.")

    def _features(self, frame: pd.DataFrame) -> gpd.GeoDataFrame:
        about, crs = origin(frame), frame.attrs.pop("crs", False)
        if self.source.where:
            frame = frame[self._select(frame)]
        if crs is not False:  # shapes came as well-known binary or GeoJSON, parsed here to spare the reading thread
            stored = frame["geometry"].to_numpy(object, na_value=None)
            if pd.api.types.infer_dtype(stored) == "string":
                shapes = shapely.from_geojson(stored, on_invalid="ignore")
            else:
                shapes = shapely.from_wkb(stored, on_invalid="fix")
            frame = gpd.GeoDataFrame(frame.drop(columns="geometry"), geometry=gpd.array.from_shapely(shapes, crs))
            frame.attrs["origin"] = about
        features = with_geometry(frame, self.source)
        if not isinstance(features, gpd.GeoDataFrame):
            raise no_coordinates(features)
        return repair(features)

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

    def _frames(self, file: File) -> Iterator[pd.DataFrame]:
        source, wanted = self.source, [*self.columns, *self.source.where]
        with reading(file):
            lines = footprint_files.first_lines(file, source)
            is_small = file.path.stat().st_size <= SMALL
            if footprint_files.is_geojson_lines(file, lines):
                yield from _geojson_batches(file, source, wanted)
            elif header := footprint_files.open_buildings_header(lines[0]):
                yield from _text_batches(file, source, wanted, (",", -1, header))
            elif file.suffix in formats.PARQUET:
                yield from _parquet_batches(file, source, wanted, is_small)
            elif not is_small and file.suffix in formats.TEXT:
                yield from _text_batches(file, source, wanted, text_layout(file, source, wanted))
            elif not is_small and file.suffix not in formats.TABLES:
                yield from _vector_batches(file, source, wanted)
            else:
                yield read_file(file, source, wanted, geometry=True)


def read_kept_rows(source: Source, expect: Sequence[str] = ()) -> pd.DataFrame:
    """As `read_table`, for text files that may be far larger than the part of them that `where` keeps."""

    def kept(file: File) -> pd.DataFrame:
        if not source.where or file.suffix not in formats.TEXT or file.path.stat().st_size <= SMALL:
            return read_file(file, source, expect)
        with reading(file):
            layout, parts = text_layout(file, source, expect), []
            for batch in _text_batches(file, source, layout[2], layout, coordinates=False):
                parts.append(batch[select(batch, source.where)])
        # If nothing is kept, the last batch shows `combine` some values that could be chosen.
        frame = pd.concat(parts) if any(map(len, parts)) else batch
        frame.attrs = batch.attrs
        return frame

    return combine([kept(file) for file in locate(source, formats.TABLES)], source)


def _needed(names: list[str], file: File, source: Source, wanted: list[str], coordinates: bool) -> list[str]:
    header = pd.DataFrame(columns=names)
    header.attrs["origin"] = Origin(file.name)
    place = coordinate_columns(header, source) if coordinates else []
    if coordinates and not place:
        raise no_coordinates(header)
    return list(dict.fromkeys([*place, *(find_column(header, name) for name in wanted)]))


def _numbered(batches: Any, first: int, about: Callable[[], Origin]) -> Iterator[pd.DataFrame]:
    for batch in batches:
        frame = batch.replace_schema_metadata().to_pandas(ignore_metadata=True)
        frame.index = pd.RangeIndex(first, first := first + len(frame))
        frame.attrs = {"origin": about()}
        yield frame


def _as_shapes(frames: Iterator[pd.DataFrame], column: str, crs: object) -> Iterator[pd.DataFrame]:
    for frame in frames:
        frame = frame.rename(columns={column: "geometry"})
        frame.attrs["crs"] = json.dumps(crs) if isinstance(crs, dict) else crs
        yield frame


def _geojson_batches(file: File, source: Source, wanted: list[str]) -> Iterator[pd.DataFrame]:
    features, first, names = footprint_files.geojson_features(file, source), 1, None
    while batch := list(itertools.islice(features, ROWS // 2)):
        shapes, attributes = zip(*batch, strict=True)
        if names is None:
            present = list(dict.fromkeys(itertools.chain.from_iterable(attributes)))
            names = _needed(present, file, source, wanted, coordinates=False)
        columns = {name: [row.get(name) for row in attributes] for name in names}
        frame = pd.DataFrame(columns | {"geometry": shapes}, pd.RangeIndex(first, first := first + len(batch)))
        frame.attrs = {"origin": Origin(file.name, "feature", source.decimal), "crs": LONLAT}
        yield frame


def _text_batches(
    file: File, source: Source, wanted: list[str], layout: tuple[str, int, list[str]], coordinates: bool = True
) -> Iterator[pd.DataFrame]:
    """`layout` is the separator, the header's row from 0 (-1 if the file has none), and the names of the columns."""
    import pyarrow.csv

    separator, above, header = layout
    names = _needed(header, file, source, wanted, coordinates)
    reader = pyarrow.csv.open_csv(
        file.path,
        pyarrow.csv.ReadOptions(
            skip_rows=above + 1, column_names=header, encoding=source.encoding or "utf8", block_size=ROWS * 100
        ),
        pyarrow.csv.ParseOptions(delimiter=separator),
        pyarrow.csv.ConvertOptions(include_columns=names, column_types=dict.fromkeys(names, pa.string())),
    )
    return _numbered(reader, above + 2, lambda: Origin(file.name, decimal=source.decimal, separator=separator))


def _parquet_batches(file: File, source: Source, wanted: list[str], is_small: bool) -> Iterator[pd.DataFrame]:
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(file.path)
    geo = json.loads((table.schema_arrow.metadata or {}).get(b"geo", "null"))
    shapes = [geo["primary_column"]] if geo else []
    about = geo["columns"][shapes[0]] if geo else {}
    if geo and about["encoding"] != "WKB":
        if is_small:
            return iter([read_file(file, source, wanted, geometry=True)])
        raise InputError(f"{file.name} holds GeoArrow shapes. Save a file of this size with WKB encoding.")
    present = footprint_files.nested_columns(table.schema_arrow.empty_table()).column_names
    names = shapes + _needed(present, file, source, wanted, coordinates=not geo)
    stored = [top for top in table.schema_arrow.names if any(f"{name}.".startswith(f"{top}.") for name in names)]
    batches = (pa.table(batch) for batch in table.iter_batches(ROWS, columns=stored))
    flat = (footprint_files.nested_columns(batch).select(names) for batch in batches)
    frames = _numbered(flat, 1, lambda: Origin(file.name, decimal=source.decimal))
    return _as_shapes(frames, shapes[0], about.get("crs", "OGC:CRS84")) if geo else frames  # the format's default


def _vector_batches(file: File, source: Source, wanted: list[str]) -> Iterator[pd.DataFrame]:
    import pyogrio

    for layer in vector_layers(file, source):
        encoding = vector_encoding(file, source)
        fields = list(pyogrio.read_info(file.for_gdal, layer, encoding)["fields"]) if wanted else []
        names = _needed(fields, file, source, wanted, coordinates=False)
        options = {"encoding": encoding, "columns": names, "batch_size": ROWS, "use_pyarrow": True}
        with pyogrio.open_arrow(file.for_gdal, layer, **options) as (about, reader):
            frames = _numbered(reader, 1, lambda: Origin(file.name, "feature", source.decimal))
            yield from _as_shapes(frames, about["geometry_name"] or "wkb_geometry", about["crs"])
