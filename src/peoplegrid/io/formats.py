"""The file types that are read, by suffix, and what GeoParquet says of its shapes."""

import json
from typing import Any

TEXT = (".csv", ".tsv", ".txt", ".tab")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".geoparquet", ".pq")
LABELLED = (".dta", ".sav", ".zsav")  # Stata and SPSS
TABLES = (*TEXT, *WORKBOOKS, *PARQUET, *LABELLED)
VECTORS = (
    *(".gpkg", ".shp", ".fgb", ".gdb", ".sqlite"),
    *(".geojson", ".json", ".topojson", ".geojsonl", ".kml", ".kmz", ".gml", ".gpx"),
)
# These pick rasters out of a zip. A file with any other suffix is a raster if GDAL opens it as one.
RASTERS = (".tif", ".tiff", ".geotiff", ".vrt", ".img", ".asc", ".nc", ".jp2", ".bil", ".grd", ".hgt")
ALL = RASTERS + VECTORS + TABLES

# Files that are read along with another, by its suffix.
SIDECARS = {".shp": (".shx", ".dbf", ".prj", ".cpg"), ".asc": (".prj",), ".bil": (".hdr", ".prj")}


def geoparquet_column(metadata: dict[bytes, bytes] | None) -> tuple[str, dict[str, Any]]:
    """The name of a Parquet file's column of shapes, if it has one, and its description. Its `crs` is text or None."""
    if not metadata or b"geo" not in metadata:
        return "", {}
    geo = json.loads(metadata[b"geo"])
    about = geo["columns"][geo["primary_column"]]
    crs = about.get("crs", "OGC:CRS84")  # the format's default
    return geo["primary_column"], about | {"crs": json.dumps(crs) if isinstance(crs, dict) else crs}
