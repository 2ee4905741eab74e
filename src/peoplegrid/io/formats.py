"""The file types that are read, by suffix."""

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
