"""Reading an uploaded file, in formats that cannot point to other files or URLs.

GDAL picks a driver by content, so it only sees files whose first bytes are those of a GeoPackage, a shapefile or a
TIFF, under names that are ours.
"""

import json
import re
import sqlite3
import tempfile
import warnings
import zipfile
from contextlib import closing
from pathlib import Path, PurePosixPath

import geopandas as gpd
import pandas as pd
import rasterio
from rasterio.errors import NotGeoreferencedWarning

from peoplegrid.config.layers import Layer
from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.io import formats
from peoplegrid.io.locate import File
from peoplegrid.io.rasters import Raster, open_raster
from peoplegrid.io.tables import choose, read_file, reading
from peoplegrid.io.vectors import needing_geometry
from peoplegrid.language import stored
from peoplegrid.query.features import from_geojson
from peoplegrid.query.ids import id_columns
from peoplegrid.web.limits import limit

GEOJSON = (".geojson", ".json")
SUFFIXES = (*GEOJSON, ".gpkg", ".zip", ".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".geoparquet")
TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # the first bytes, in each byte order and as BigTIFF
_NAMES_A_FILE = re.compile(r"PARAMETERFILE|(?:grids|init|file)=(?!@null\b)", re.IGNORECASE)
_STORES_ONLY = re.compile(  # triggers run only on writing
    r'CREATE (?:(?:TABLE|INDEX|UNIQUE INDEX|TRIGGER)\b|VIRTUAL TABLE (?:"[^"]*"|\w+) USING rtree\s*\()', re.IGNORECASE
)


def read_upload(content: bytes, name: str, source: Source, id: str | list[str] | None) -> gpd.GeoDataFrame:
    """The file's features, not yet repaired."""
    frame = needing_geometry(read_rows(content, name, source, id_columns(id)[:1]), source)
    _refuse_crs_with_file(frame.crs.to_wkt(), name)
    return frame


def read_rows(content: bytes, name: str, source: Source, expect: list[str]) -> pd.DataFrame:
    """The file's rows. Its name gives the format and appears in messages, and nothing more."""
    suffix = PurePosixPath(name).suffix.lower()
    if suffix not in SUFFIXES:
        refused = stored(
            "{name} cannot be uploaded. Use GeoJSON, GeoPackage, a zipped shapefile, CSV, xlsx or GeoParquet; "
            "`peoplegrid zones` reads other formats."
        )
        raise InputError(refused.format(name=name))
    with tempfile.TemporaryDirectory(prefix="peoplegrid-") as folder:
        file = File(Path(folder, f"upload{suffix}"), name)
        with reading(file):
            if suffix in GEOJSON:
                frame = from_geojson(json.loads(content), name)
            else:
                file.path.write_bytes(content)
                file = _checked(file, source)
                source = source.model_copy(update={"layer": None}) if suffix == ".zip" else source
                frame = read_file(file, source, expect, geometry=True)
    limit("features", len(frame))
    return frame


def receive_raster(content: bytes, name: str, layer: Layer) -> Raster:
    """A GeoTIFF, which is kept at `layer.path`."""
    if not content.startswith(TIFF):
        refused = stored("{name} is not a GeoTIFF. Export it as one; `peoplegrid zones` reads other formats.")
        raise InputError(refused.format(name=name))
    file = File(Path(layer.paths[0]), name)
    file.path.write_bytes(content)
    quietly = warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning)
    with reading(file), quietly, rasterio.open(file.path, driver="GTiff") as dataset:
        if dataset.tags(ns="OVERVIEWS"):  # GDAL would open the file that they name
            raise InputError(f"{name} refers to another file for its overviews. Export it again without them.")
        block_height, block_width = dataset.block_shapes[0]  # a block is unpacked whole, with every band
        limit("cells of a raster", max(dataset.height * dataset.width, block_height * block_width * dataset.count))
        _refuse_crs_with_file(dataset.crs.to_wkt(version="WKT2_2019") if dataset.crs else "", name)
    return open_raster(file, layer)


def _refuse_crs_with_file(wkt: str, name: str) -> None:
    if _NAMES_A_FILE.search(wkt):
        raise InputError(f"The CRS of {name} refers to another file. Save it in longitude and latitude.")


def _checked(file: File, source: Source) -> File:
    """The file to read, once it is known to stand alone and to be of a bounded size."""
    if file.suffix == ".zip":
        return _unpack_shapefile(file, source)
    if file.suffix == ".gpkg":
        _check_geopackage(file)
    elif file.suffix == ".xlsx":
        with zipfile.ZipFile(file.path) as archive:
            limit("unpacked bytes", sum(member.file_size for member in archive.infolist()))
    elif file.suffix in formats.PARQUET:
        import pyarrow.parquet

        about = pyarrow.parquet.read_metadata(file.path)
        limit("features", about.num_rows)
        limit("unpacked bytes", sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups)))
    else:
        limit("rows", file.path.read_bytes().count(b"\n"))
    return file


def _check_geopackage(file: File) -> None:
    """Views and virtual tables hold SQL, which can open other files. Spatial indexes are the one kind let through."""
    if not file.path.read_bytes().startswith(b"SQLite format 3\0"):
        raise InputError(stored("{name} is not a GeoPackage. Export it again.").format(name=file.name))
    with closing(sqlite3.connect(f"{file.path.as_uri()}?immutable=1", uri=True)) as database:
        statements = database.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL").fetchall()
    if not all(_STORES_ONLY.match(sql) for (sql,) in statements):
        raise InputError(f"{file.name} holds views or virtual tables. Export the layer as a file of its own.")


def _unpack_shapefile(file: File, source: Source) -> File:
    with zipfile.ZipFile(file.path) as archive:
        members = {m.filename.lower(): m for m in archive.infolist() if "__MACOSX" not in m.filename}
        stems = [name.removesuffix(".shp") for name in members if name.endswith(".shp")]
        if not stems:
            raise InputError(
                stored("{name} holds no shapefile. Upload other formats without zipping them.").format(name=file.name)
            )
        stem = choose(stems, file, source)
        parts = {end: members[stem + end] for end in (".shp", *formats.SIDECARS[".shp"]) if stem + end in members}
        limit("unpacked bytes", sum(member.file_size for member in parts.values()))
        for end, member in parts.items():
            content = archive.read(member)
            if end == ".shp" and not content.startswith(b"\0\0\x27\x0a"):
                raise InputError(f"{member.filename} in {file.name} is not a shapefile. Export it again.")
            file.path.with_suffix(end).write_bytes(content)
    return File(file.path.with_suffix(".shp"), file.name)
