"""Writing a table of zones as a file."""

from collections.abc import Sequence
from pathlib import Path

import geopandas as gpd
import pandas as pd

from peoplegrid.core.errors import InputError, ResultsError
from peoplegrid.core.files import atomic
from peoplegrid.geo.crs import LONLAT
from peoplegrid.geo.grid import Grid
from peoplegrid.io.spreadsheets import Column, Worksheet, write_csv
from peoplegrid.io.vectors import to_grid
from peoplegrid.query.containers import write_geopackage, write_workbook
from peoplegrid.query.summaries import number_format

DATA_SHEET = "zones"
SUFFIXES = (".csv", ".xlsx", ".gpkg", ".geojson", ".parquet", ".geoparquet")
PLAIN = ("string", "integer", "floating", "boolean", "datetime64", "date", "empty")  # as pandas names them


def check_format(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path.name} is not a format that can be written. End it in {', '.join(SUFFIXES)}.")


def write_table(
    table: gpd.GeoDataFrame, path: Path, to_read: Sequence[Worksheet] = (), properties: dict[str, str] | None = None
) -> None:
    """Write the format that the suffix names. CSV and xlsx leave the shapes out. A failure changes no file.

    `to_read` are further sheets for a workbook, and `properties` its title, creator and description.
    """
    check_format(path)
    table = _storable(table)
    suffix, plain = path.suffix.lower(), pd.DataFrame(table.drop(columns="geometry"))
    try:
        if suffix == ".gpkg":
            write_geopackage(table, path)
        elif suffix == ".xlsx":
            write_workbook(_data_sheet(plain), to_read, path, properties or {})
        else:
            with atomic(path) as scratch:
                scratch.touch()  # so that every format fails alike in a folder that cannot be written
                if suffix == ".csv":
                    write_csv(plain, scratch)
                elif suffix == ".geojson":
                    options = {"RFC7946": "YES", "COORDINATE_PRECISION": "10", "WRITE_NAME": "NO"}
                    in_lonlat(table).to_file(scratch, driver="GeoJSON", layer_options=options)
                else:
                    table.to_parquet(scratch, index=False)
    except OSError as error:
        raise ResultsError(
            f"{path} cannot be written ({error.strerror}). Close it, or choose another place."
        ) from error


def _data_sheet(table: pd.DataFrame) -> Worksheet:
    """The table as it is. The user's own attributes, which follow `note`, keep the general format."""
    n_ours = table.columns.get_loc("note") if "note" in table else 0
    columns = [
        Column(str(name), values, number_format(str(name), values) if position < n_ours else None)
        for position, (name, values) in enumerate(table.items())
    ]
    return Worksheet(DATA_SHEET, columns, frozen_columns=1)


def in_lonlat(table: gpd.GeoDataFrame, around: float = 0) -> gpd.GeoDataFrame:
    """The table in latitudes, and longitudes `around` a meridian, with long edges bent as they should be."""
    return to_grid(table.copy(deep=False), Grid(LONLAT, around - 180, 90, 1, 1, 180, 360))


def _storable(table: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Attributes that some format cannot hold, such as lists, mixed types or a second shape, become text."""
    table = table.copy(deep=False)
    table.attrs = {}
    for name, column in table.drop(columns="geometry").items():
        kind = pd.api.types.infer_dtype(column)
        if kind not in PLAIN or (kind == "integer" and column.dtype == object):
            table[name] = pd.Series(column.astype(object)).map(str, na_action="ignore")
    return table
