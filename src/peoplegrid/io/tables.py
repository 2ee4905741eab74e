"""Reading tables as users save them: text with any separator, workbooks, Stata, SPSS and Parquet."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from python_calamine import PasswordError

from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError, PeoplegridError, ReadingError
from peoplegrid.core.findings import some
from peoplegrid.core.redaction import redact
from peoplegrid.io import formats
from peoplegrid.io.columns import MergedCell, labels, matching, select
from peoplegrid.io.headers import HEAD, count_expected, find_header
from peoplegrid.io.labelled import read_labelled
from peoplegrid.io.locate import File, locate
from peoplegrid.io.origins import FEATURE, ROW, Origin, origin, with_origin
from peoplegrid.io.sheets import read_sheets
from peoplegrid.io.text_tables import text_layout, text_rows
from peoplegrid.language import stored

CELLS = 200_000  # that are held as Python strings at a time, which take several times the memory of a frame's


def as_source(source: Source | str | Path) -> Source:
    return source if isinstance(source, Source) else Source(path=str(source))


def read_table(source: Source | str | Path, expect: Sequence[str] = ()) -> pd.DataFrame:
    """The rows of a table, or the attributes of a vector file, for `io.columns` to read.

    Text stays text. The index is the row number that the user sees. `expect` names columns that mark the header.
    """
    source = as_source(source)
    files = locate(source, formats.TABLES + formats.VECTORS)
    return combine([read_file(file, source, expect) for file in files], source)


def combine(frames: list[pd.DataFrame], source: Source) -> pd.DataFrame:
    """Stack the files of one source, and keep the rows that it asks for."""
    frame = frames[0]
    if len(frames) > 1:
        spelled = [{c: next(iter(matching(frame.columns, c)), c) for c in other.columns} for other in frames]
        frame = pd.concat([other.rename(columns=names) for other, names in zip(frames, spelled, strict=True)])
        frame.index = pd.RangeIndex(1, len(frame) + 1)
        name = some(origin(other).name for other in frames)
        frame = with_origin(frame, replace(origin(frames[0]), name=name, unit="stacked row"))
    keep = select(frame, source.where)
    if source.where and not keep.any():
        found = "; ".join(f"`{name}` holds {some(sorted(set(labels(frame, name))), 10)}" for name in source.where)
        raise InputError(f"{origin(frame).name}: no row matches `where` ({found}). Choose among these values.")
    return frame if keep.all() else frame[keep]


@contextmanager
def reading(file: File) -> Iterator[None]:
    """Turn whatever a format's library raises into a message that names the file and the cause."""
    try:
        yield
    except (PeoplegridError, MemoryError):
        raise
    except UnicodeError as error:
        raise ReadingError(
            f"{file.name} has letters that cannot be read. Save it as UTF-8, or set `encoding`, "
            "for example to cp1252 (Excel on Windows) or utf-16 (Excel's Unicode text).",
            file.name,
            "encoding",
        ) from error
    except Exception as error:
        cause = " ".join(redact(str(error.__cause__ or error)).split())[:300]
        why = _why_unreadable(file, error, cause)
        raise InputError(stored("{name} cannot be read: {why}.").format(name=file.name, why=why)) from error


def _why_unreadable(file: File, error: Exception, cause: str) -> str:
    if file.path.exists() and not os.access(file.path, os.R_OK):
        return "you have no permission to open it. Change its permissions, or copy it"
    if file.path.is_dir() and file.suffix != ".gdb":
        return "it is a folder. Name a file in it, or several with a pattern such as *.csv"
    if file.path.is_file() and not file.path.stat().st_size:
        return stored("it is empty. Download or export it again")
    if isinstance(error, PasswordError):
        return stored("it is protected by a password. Save a copy without one")
    if file.suffix not in (*formats.ALL, ".zip"):
        return "files of this type are not read. Save it as CSV, GeoPackage or GeoTIFF"
    if type(error).__name__ == "DataSourceError" and "not recognized as" in cause:  # by any of GDAL's vector drivers
        return stored("it holds no table or features in a known format. Export them as CSV or GeoPackage")
    damaged = stored("it is truncated, damaged or not what its name says ({cause}). Download or export it again")
    return damaged.format(cause=cause)


def read_file(file: File, source: Source, expect: Sequence[str] = (), geometry: bool = False) -> pd.DataFrame:
    """One table or vector file. With `geometry`, a format that holds shapes gives a GeoDataFrame."""
    separator, unit = None, ROW if file.suffix in formats.TABLES else FEATURE
    with reading(file):
        if file.suffix in formats.TEXT:
            separator = text_layout(file, source, expect).separator
            frame = _frame(text_rows(file, source, separator), file, expect)
        elif file.suffix in formats.WORKBOOKS:
            rows = _sheet(file, source, expect)
            has_merges = any(MergedCell in map(type, row) for row in rows)  # which a column of `str` would forget
            frame = _frame(rows, file, expect, object if has_merges else str)
        else:
            frame = _typed(file, source, expect, geometry)
            frame.index = pd.RangeIndex(1, len(frame) + 1)
    return with_origin(frame, Origin(file.name, unit, source.decimal, separator, source.date_order))


def _typed(file: File, source: Source, expect: Sequence[str], geometry: bool) -> pd.DataFrame:
    if file.suffix in formats.LABELLED:
        return read_labelled(file, source.encoding)
    if file.suffix in formats.PARQUET:
        import geopandas
        import pyarrow.parquet

        if geometry and formats.geoparquet_column(pyarrow.parquet.read_schema(file.path).metadata)[0]:
            return geopandas.read_parquet(file.path)
        frame = pd.read_parquet(file.path)
        return frame.reset_index() if frame.index.name else frame
    layers = [_vector_layer(file, layer, source, expect, geometry) for layer in vector_layers(file, source)]
    return pd.concat(layers) if len(layers) > 1 else layers[0]


def _vector_layer(file: File, layer: str, source: Source, expect: Sequence[str], geometry: bool) -> pd.DataFrame:
    import pyogrio

    encoding = vector_encoding(file, source)
    frame = pyogrio.read_dataframe(
        file.for_gdal, layer, encoding, read_geometry=geometry, force_2d=True, on_invalid="fix", fid_as_index=True
    )
    if file.suffix in (".gpkg", ".sqlite", ".gdb"):  # GIS programs show the primary key as a column
        primary = pyogrio.read_info(file.for_gdal, layer)["fid_column"]
        if primary and primary not in frame and (primary != "fid" or matching(expect, primary)):
            frame.insert(0, primary, frame.index)
    if file.suffix in (".kml", ".kmz") and (own := matching(frame.columns, "id2")) and "id" in frame:
        frame["id"] = frame.pop(own[0])  # GDAL gives `id` to the placemark's own, and renames the user's column
    lacks_crs = file.suffix in (".json", ".topojson") and "geometry" in frame and frame.crs is None  # usual in TopoJSON
    if lacks_crs and (abs(frame.total_bounds) <= (360, 90.001, 360, 90.001)).all():
        frame = frame.set_crs("EPSG:4326")
    return frame


def vector_encoding(file: File, source: Source) -> str | None:
    """The encoding to ask GDAL for. A shapefile that states none is UTF-8, as a table is."""
    import pyogrio

    if source.encoding or file.suffix not in (".shp", ".dbf"):
        return source.encoding
    # pyogrio reports UTF-8 if the file states an encoding for GDAL to convert from, and ISO-8859-1 if it states none.
    return None if pyogrio.read_info(file.path)["encoding"] == "UTF-8" else "UTF-8"


def choose(names: list[str], file: File, source: Source) -> str:
    """The layer or sheet that the source asks for, or the only one."""
    found = matching(names, source.layer) if source.layer else names
    if not names:
        raise InputError(stored("{name} is empty. Export it again.").format(name=file.name))
    if len(found) != 1:
        wanted = f"has no layer `{source.layer}`" if source.layer else "has several layers"
        raise ReadingError(f"{file.name} {wanted}. Set `layer` to one of {some(names, 30)}.", file.name, "layer", names)
    return found[0]


def vector_layers(file: File, source: Source) -> list[str]:
    """The layers to read: one, or all the folders of a KML file."""
    import pyogrio

    if file.suffix == ".shp":
        parts = {end: [file.path.with_suffix(end), file.path.with_suffix(end.upper())] for end in (".shx", ".dbf")}
        if file.path.exists() and (lacking := [end for end in parts if not any(map(Path.exists, parts[end]))]):
            incomplete = stored(
                "{name} lacks its {parts}. A shapefile is several files of one name: "
                "keep the .shp, .shx, .dbf and .prj together."
            )
            parts_lacking = stored(".shx and .dbf") if len(lacking) > 1 else lacking[0]
            raise InputError(incomplete.format(name=file.name, parts=parts_lacking))
        with file.path.open("rb") as stream:  # GDAL reads the lost shapes as empty ones
            if 2 * int.from_bytes(stream.read(28)[24:]) > file.path.stat().st_size:
                raise InputError(stored("{name} is truncated. Download or export it again.").format(name=file.name))
    layers = pyogrio.list_layers(file.for_gdal)
    spatial = [name for name, kind in layers if kind]
    if file.suffix in (".kml", ".kmz") and spatial and not source.layer:
        return spatial
    return [choose(spatial if spatial and not source.layer else list(layers[:, 0]), file, source)]


def _sheet(file: File, source: Source, expect: Sequence[str]) -> list[list[str]]:
    sheets = read_sheets(file.path, source.decimal)
    fits = {  # a sheet of notes has no expected name, and seldom a second column
        name: (max(count_expected(row, expect) for row in rows[:HEAD]), len(rows[0]) > 1)
        for name, rows in sheets.items()
    }
    return sheets[choose([name for name in fits if source.layer or fits[name] == max(fits.values())], file, source)]


def _frame(rows: Iterable[list[str]], file: File, expect: Sequence[str], dtype: type = str) -> pd.DataFrame:
    """The rows below the header, without empty ones and repeats of the header."""
    head = list(itertools.islice(rows := iter(rows), HEAD))
    header = find_header(head, file.name, expect)
    width, header_rows = len(header.names), head[header.first : header.last + 1]
    parts, numbers, cells = [], list[int](), list[str]()

    def part() -> pd.DataFrame:
        return pd.DataFrame(np.array(cells, object).reshape(-1, width), np.array(numbers, np.int64), dtype=dtype)

    for number, row in enumerate(itertools.chain(head[header.last + 1 :], rows), header.last + 2):
        if "".join(row).strip() and row not in header_rows:
            numbers.append(number)
            cells += row if len(row) == width else _of_width(row, width, file, number)
            if len(cells) >= CELLS:
                parts.append(part())
                numbers, cells = [], []
    frame = pd.concat([*parts, part()]).set_axis(header.names, axis="columns")
    return frame.loc[:, [bool(name) for name in header.names]]


def _of_width(row: list[str], width: int, file: File, number: int) -> list[str]:
    if "".join(row[width:]).strip():
        too_long = stored(
            "{name}, row {row}: there are more values than the header has names. "
            "Put quotes around values that hold the separator."
        )
        raise InputError(too_long.format(name=file.name, row=number))
    return (row + [""] * width)[:width]
