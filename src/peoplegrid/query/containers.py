"""Adding a table of zones to a GeoPackage or a workbook, which may hold other things of the user's."""

import re
import sqlite3
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import geopandas as gpd
import pandas as pd
from pyogrio.errors import DataLayerError, DataSourceError

from peoplegrid.core.errors import InputError, ResultsError
from peoplegrid.core.files import atomic, remove
from peoplegrid.io.columns import free_names
from peoplegrid.io.spreadsheets import Worksheet
from peoplegrid.io.styles import style_zones
from peoplegrid.predict.palettes import people_scale

if TYPE_CHECKING:
    from openpyxl import Workbook

ANSWER = {"id", "mean", "sd", "mapped_share", "note"}  # columns by which an earlier answer is known
OURS = "peoplegrid_"  # starts the code name, which users do not see, of the sheets that go with an answer
# The parts of an xlsx file that openpyxl writes back, or that Excel makes anew. Charts and pictures are not among them.
PLAIN_PARTS = re.compile(
    r".*/|.*\.rels|\[Content_Types]\.xml|docProps/.*"
    r"|xl/(workbook|styles|sharedStrings|calcChain)\.xml|xl/(worksheets|theme|tables|printerSettings)/.*"
)


def write_geopackage(table: gpd.GeoDataFrame, path: Path) -> None:
    """Write a layer named after the file. In a file that exists, only an earlier answer of that name is replaced."""
    layer = re.sub(r"^(?i:gpkg|sqlite_|layer_styles)", r"_\g<0>", path.stem)  # names that the format keeps for itself
    try:
        if _has_content(path):
            _add_layer(table, path, layer)
        else:
            with atomic(path) as scratch:
                _write_layer(table, scratch, layer)
    except (sqlite3.Error, DataSourceError, DataLayerError) as error:
        raise ResultsError(
            f"{path} cannot be written ({error}), and is left as it is. Close it, or choose another place."
        ) from error


def _add_layer(table: gpd.GeoDataFrame, path: Path, layer: str) -> None:
    """The layer is added to a copy, which SQLite then copies back in one transaction.

    Renaming the copy would lose the edits that QGIS holds in the file's write-ahead log while it has the file open.
    """
    scratch = path.with_name(f".partial-copy-{path.name}")
    with closing(sqlite3.connect(path)) as package:
        package.execute("SELECT 1 FROM gpkg_contents")  # fails for any file but a GeoPackage
        if columns := package.execute("SELECT name FROM pragma_table_info(?)", (layer,)).fetchall():
            _refuse_unless_answer((name for (name,) in columns), path, f"layer `{layer}`")
        try:
            remove(scratch)
            with closing(sqlite3.connect(scratch)) as copy:
                package.backup(copy, progress=_stop_if_locked)
            _write_layer(table, scratch, layer)
            with closing(sqlite3.connect(scratch)) as copy:
                if not _layers(package) <= _layers(copy):  # pyogrio starts anew where GDAL cannot open a file
                    raise sqlite3.DatabaseError("GDAL cannot open it")
                copy.backup(package, progress=_stop_if_locked)
        finally:
            remove(scratch)


def _layers(package: sqlite3.Connection) -> set[tuple[str]]:
    return set(package.execute("SELECT lower(table_name) FROM gpkg_contents"))


def _stop_if_locked(status: int, remaining: int, total: int) -> None:
    """Left alone, a backup waits for ever."""
    if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        raise sqlite3.OperationalError("another program is using it")


def _write_layer(table: gpd.GeoDataFrame, path: Path, layer: str) -> None:
    own = dict(zip(("FID", "GEOMETRY_NAME"), free_names(["fid", "geom"], table.columns, "gpkg"), strict=True))
    table.to_file(path, driver="GPKG", layer=layer, layer_options=own | {"OVERWRITE": "YES"}, index=False)
    if "mean" in table and table.geom_type.dropna().isin(["Polygon", "MultiPolygon"]).all():
        means = pd.to_numeric(table["mean"], errors="coerce").to_numpy(float)[table.geometry.notna()]
        style_zones(path, layer, people_scale(means))


def write_workbook(data: Worksheet, to_read: Sequence[Worksheet], path: Path, properties: dict[str, str]) -> None:
    """The workbook opens on the first sheet of `to_read`. In a file that exists, only an earlier answer is replaced."""
    from openpyxl import Workbook

    from peoplegrid.io.worksheets import fill

    with atomic(path) as scratch, scratch.open("wb") as file:
        book = _open_whole(path) if _has_content(path) else Workbook(write_only=True)
        for earlier in [sheet for sheet in book if (sheet.sheet_properties.codeName or "").startswith(OURS)]:
            book.remove(earlier)
        position = len(book.sheetnames)
        for earlier in [sheet for sheet in book if sheet.title.lower() == data.name]:
            _refuse_unless_answer(next(earlier.values, ()), path, f"sheet `{earlier.title}`")
            position = book.index(earlier)
            book.remove(earlier)
        if not book.sheetnames:  # a workbook that has sheets of the user's keeps its own properties
            for name, text in properties.items():
                setattr(book.properties, name, text)
        if to_read:
            book.active = position + 1
            for other in book:
                other.sheet_view.tabSelected = False
        for number, content in enumerate([data, *to_read]):
            sheet = book.create_sheet(content.name, position + number)  # a name that is taken gets a number
            sheet.sheet_properties.codeName = f"{OURS}{number}" if number else None
            sheet.sheet_view.tabSelected = number == 1
            fill(sheet, content)
        book.save(file)


def _open_whole(path: Path) -> "Workbook":
    """A workbook that openpyxl can save again with nothing lost. Any other is refused."""
    from openpyxl import load_workbook

    remedy = "It is left as it is: give the output another name"
    try:
        with zipfile.ZipFile(path) as archive, warnings.catch_warnings(record=True) as dropped:
            warnings.filterwarnings("always", module="openpyxl")
            is_plain = all(map(PLAIN_PARTS.fullmatch, archive.namelist()))
            book, stored = load_workbook(path, rich_text=True), load_workbook(path, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} exists, and cannot be read as a workbook. {remedy}.") from error
    formulas = (cell for sheet in book for row in sheet for cell in row if cell.data_type == "f")
    has_results = any(stored[cell.parent.title][cell.coordinate].value is not None for cell in formulas)
    if has_results or not is_plain or any("will be" in str(warning.message) for warning in dropped):
        raise InputError(
            f"{path} holds more than plain tables (such as charts, comments or the results of formulas), "
            f"which adding a sheet would lose. {remedy}."
        )
    return book


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _refuse_unless_answer(columns: Iterable[object], path: Path, what: str) -> None:
    if not ANSWER.issubset(columns):
        raise InputError(
            f"{path} has a {what} that is not an earlier answer, and it would be overwritten. "
            "Give the output another name."
        )
