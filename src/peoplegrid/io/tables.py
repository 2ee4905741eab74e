"""Reading tables as users save them: text with any separator, workbooks, Stata, SPSS and Parquet."""

import csv
import gzip
import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pandas as pd
from python_calamine import PasswordError

from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError, PeoplegridError, ReadingError
from peoplegrid.core.findings import some
from peoplegrid.core.redaction import redact
from peoplegrid.io import formats
from peoplegrid.io.columns import FEATURE, ROW, Origin, labels, matching, origin, select
from peoplegrid.io.headers import HEAD, count_expected, find_header
from peoplegrid.io.labelled import read_labelled
from peoplegrid.io.locate import File, locate
from peoplegrid.io.sheets import Sheet, read_sheets
from peoplegrid.language import stored

SEPARATORS = "\t;|,"  # of two that fit equally well, the first is the less likely to be part of a value


def as_source(source: Source | str | Path) -> Source:
    return source if isinstance(source, Source) else Source(path=str(source))


def read_table(source: Source | str | Path, encoding: str | None = None, expect: Sequence[str] = ()) -> pd.DataFrame:
    """The rows of a table, or the attributes of a vector file, for `io.columns` to read.

    Text stays text. The index is the row number that the user sees. `expect` names columns that mark the header.
    """
    source = as_source(source)
    if encoding:
        source = source.model_copy(update={"encoding": encoding})
    files = locate(source, formats.TABLES + formats.VECTORS)
    return combine([read_file(file, source, expect) for file in files], source)


def combine(frames: list[pd.DataFrame], source: Source) -> pd.DataFrame:
    """Stack the files of one source, and keep the rows that it asks for."""
    frame = frames[0]
    if len(frames) > 1:
        spelled = [{c: next(iter(matching(frame.columns, c)), c) for c in other.columns} for other in frames]
        frame = pd.concat([other.rename(columns=names) for other, names in zip(frames, spelled, strict=True)])
        frame.index = pd.RangeIndex(1, len(frame) + 1)
        frame.attrs["origin"] = _stacked_origin(frames, spelled)
    keep = select(frame, source.where)
    if source.where and not keep.any():
        found = "; ".join(f"`{name}` holds {some(sorted(set(labels(frame, name))), 10)}" for name in source.where)
        raise InputError(f"{origin(frame).name}: no row matches `where` ({found}). Choose among these values.")
    return frame if keep.all() else frame[keep]


def _stacked_origin(frames: list[pd.DataFrame], spelled: list[dict[str, str]]) -> Origin:
    """What is known of each file's rows and columns, under their numbers and names in the stack."""
    first, name = origin(frames[0]), some(origin(frame).name for frame in frames)
    stacked = Origin(name, "stacked row", first.decimal, first.separator, first.date_order)
    start = 1
    for frame, names in zip(frames, spelled, strict=True):
        about = origin(frame)
        stacked.faults |= {start + frame.index.get_loc(row): reason for row, reason in about.faults.items()}
        for column, rows in about.merged.items():
            stacked.merged.setdefault(names[column], []).extend(start + frame.index.get_indexer(rows))
        for column, codes in about.codes.items():
            known = stacked.codes.setdefault(names[column], {})
            known |= {label: code if known.get(label, code) == code else label for label, code in codes.items()}
        start += len(frame)
    return stacked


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
    about = Origin(file.name, decimal=source.decimal, date_order=source.date_order)
    with reading(file):
        if file.suffix in formats.TEXT:
            about.separator = text_layout(file, source, expect)[0]
            frame = _frame(Sheet(_text_rows(file, source, about.separator), []), about, expect)
        elif file.suffix in formats.WORKBOOKS:
            frame = _frame(_sheet(file, source, expect), about, expect)
        else:
            if file.suffix in formats.LABELLED:
                frame, about.codes = read_labelled(file, source.encoding)
            else:
                frame = _typed(file, source, expect, geometry)
            frame.index = pd.RangeIndex(1, len(frame) + 1)
            about.unit = ROW if file.suffix in formats.TABLES else FEATURE
    frame.attrs = {"origin": about}
    return frame


def _typed(file: File, source: Source, expect: Sequence[str], geometry: bool) -> pd.DataFrame:
    if file.suffix in formats.PARQUET:
        import geopandas
        import pyarrow.parquet

        if geometry and b"geo" in (pyarrow.parquet.read_schema(file.path).metadata or {}):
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


def _sheet(file: File, source: Source, expect: Sequence[str]) -> Sheet:
    sheets = read_sheets(file.path, source.decimal)
    fits = {  # a sheet of notes has no expected name, and seldom a second column
        name: (max(count_expected(row, expect) for row in sheet.rows[:HEAD]), len(sheet.rows[0]) > 1)
        for name, sheet in sheets.items()
    }
    return sheets[choose([name for name in fits if source.layer or fits[name] == max(fits.values())], file, source)]


def open_text(file: File, source: Source) -> IO[str]:
    opener = gzip.open if str(file.path).lower().endswith(".gz") else open
    encoding = "utf-8-sig" if (source.encoding or "utf-8").lower() in ("utf-8", "utf8") else source.encoding
    return opener(file.path, "rt", encoding=encoding, newline="")


def text_layout(file: File, source: Source, expect: Sequence[str] = ()) -> tuple[str, int, list[str]]:
    """The separator of a text table, the number of rows above the last of its header, and the column names."""
    csv.field_size_limit(2**30)  # a cell may hold a detailed outline
    with open_text(file, source) as stream:
        lines = list(itertools.islice(stream, HEAD))
    if any("\0" in line for line in lines):
        raise UnicodeError
    heads = {mark: list(csv.reader(lines, delimiter=mark, skipinitialspace=True)) for mark in SEPARATORS}

    def fit(mark: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in heads[mark] if len(row) > 1)
        return max((count_expected(row, expect) for row in heads[mark]), default=0), max(widths.values(), default=0)

    separator = max(SEPARATORS, key=fit)
    header = find_header(heads[separator], file.name, expect)
    return separator, header.last, header.names


def _text_rows(file: File, source: Source, separator: str) -> list[list[str]]:
    with open_text(file, source) as stream:
        lines = stream.readlines()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = list(reader)
    cut_short = len(rows) > 1 and 0 < len(rows[-1]) < len(rows[-2]) and not lines[-1].endswith(("\n", "\r"))
    if cut_short and any(cell.strip() for cell in rows[-1]):
        truncated = stored("{name} is truncated: it ends in the middle of row {row}. Copy it again.")
        raise InputError(truncated.format(name=file.name, row=len(rows)))
    if len(rows) < len(lines):
        _refuse_open_quote(rows, file, separator)
    return rows


def _refuse_open_quote(rows: list[list[str]], file: File, separator: str) -> None:
    """A quote that is never closed swallows the rows after it."""
    last = rows[-1][-1] if rows[-1] else ""
    if last.endswith(("\n", "\r")) and separator in last:
        unclosed = stored("{name}, row {row}: a quotation mark is never closed. Close or remove it.")
        raise InputError(unclosed.format(name=file.name, row=len(rows)))


def _frame(sheet: Sheet, about: Origin, expect: Sequence[str]) -> pd.DataFrame:
    """The rows below the header, without empty ones and repeats of the header."""
    header = find_header(sheet.rows, about.name, expect)
    names, header_rows = header.names, sheet.rows[header.first : header.last + 1]
    kept = {}
    for number, row in enumerate(sheet.rows[header.last + 1 :], header.last + 2):
        if "".join(row[len(names) :]).strip():
            too_long = stored(
                "{name}, row {row}: there are more values than the header has names. "
                "Put quotes around values that hold the separator."
            )
            raise InputError(too_long.format(name=about.name, row=number))
        if "".join(row).strip() and row not in header_rows:
            kept[number] = row if len(row) == len(names) else (row + [""] * len(names))[: len(names)]
    for position, column in sheet.copied:
        if position + 1 in kept and names[column]:
            about.merged.setdefault(names[column], []).append(position + 1)
    frame = pd.DataFrame(list(kept.values()), index=list(kept), columns=names, dtype=str)
    return frame.loc[:, [bool(name) for name in names]]
