"""The layouts in which building footprints are published, where a file's name or header does not tell them.

Microsoft's files are named `.csv.gz` but hold a GeoJSON feature on each line. Google's finer tiles are CSV without a
header. Overture's GeoParquet keeps attributes inside structs and lists.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.io import formats
from peoplegrid.io.locate import File
from peoplegrid.io.text_tables import open_text

LINES = (".geojsonl", ".geojsons", ".jsonl", ".ndjson")
DOCUMENTS = (".geojson", ".json")
LONGEST_LINE = 2**20  # letters of a line that are looked at
RECORD_SEPARATOR = "\x1e"  # starts each line of a GeoJSON text sequence (RFC 8142)
JSON_RECORD = re.compile(RECORD_SEPARATOR + r'?\s*\{\s*".*\}\s*')
# Latitude, longitude, area and a confidence up to 1; then an outline and a plus code, or the plus code alone.
OPEN_BUILDINGS_ROW = re.compile(
    r"(?:-?[\d.]+(?:[eE]-?\d+)?,){3}(?:0\.\d+|1(?:\.0*)?),"
    r'(?:(?P<outline>"(?:MULTI)?POLYGON[^"]*"),[^,]*|\w{8}\+\w*\s*)'
)


def first_lines(file: File, source: Source) -> tuple[str, str]:
    """The first two lines of a text file; empty for any other file."""
    if file.suffix not in (*formats.TEXT, *LINES, *DOCUMENTS):
        return "", ""
    with open_text(file, source) as stream:
        return stream.readline(LONGEST_LINE), stream.readline(LONGEST_LINE)


def is_geojson_lines(file: File, lines: tuple[str, str]) -> bool:
    """A `.geojson` file of one line is an ordinary document, which may state a CRS."""
    first, second = (bool(JSON_RECORD.fullmatch(line)) for line in lines)
    return first and (second or file.suffix not in DOCUMENTS)


def open_buildings_header(line: str) -> list[str] | None:
    """The columns of Google's Open Buildings, if this line is one of its rows of polygons or of points."""
    if not (row := OPEN_BUILDINGS_ROW.fullmatch(line)):
        return None
    outline = ["geometry"] if row["outline"] else []
    return ["latitude", "longitude", "area_in_meters", "confidence", *outline, "full_plus_code"]


def geojson_features(file: File, source: Source) -> Iterator[tuple[str, dict[str, Any]]]:
    """The shape as GeoJSON, and the attributes, of each feature in a file with a feature or a collection on each line.

    GDAL is not used, since it passes over the lines that hold a collection.
    """
    with open_text(file, source) as stream:
        for number, line in enumerate(stream, 1):
            if not (line := line.strip()):  # Python counts the record separator as white space
                continue
            try:
                record = json.loads(line)
            except json.JSONDecodeError as error:
                raise InputError(
                    f"{file.name}, line {number}: the feature is truncated or damaged ({error.msg}). "
                    "Download or export the file again."
                ) from error
            if "features" not in record:
                yield line, _flat(record.get("properties") or {})
            for feature in record.get("features", ()):
                yield json.dumps(feature.get("geometry")), _flat(feature.get("properties") or {})


def _flat(properties: dict[str, Any]) -> dict[str, Any]:
    """Nested attributes by their dotted names, as in `nested_columns`. Properties within properties need no prefix."""
    flat: dict[str, Any] = {}
    for name, value in properties.items():
        if isinstance(value, list):
            value = value[0] if value else None
        if isinstance(value, dict):
            prefix = "" if name == "properties" else f"{name}."
            flat |= {prefix + inner: item for inner, item in _flat(value).items()}
        else:
            flat[name] = value
    return flat


def nested_columns(table: pa.Table) -> pa.Table:
    """Give each field of a struct its own column, such as `names.primary`. A list stands for its first item."""
    while any(pa.types.is_struct(kind) or _is_list(kind) for kind in table.schema.types):
        columns = [_first_items(column) if _is_list(column.type) else column for column in table.columns]
        table = pa.table(columns, names=table.column_names).flatten()
    return table


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind))


def _first_items(lists: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.list_element(pc.if_else(pc.greater(pc.list_value_length(lists), 0), lists, None), 0)
