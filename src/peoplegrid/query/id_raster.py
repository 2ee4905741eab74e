"""The outlines of the zones in a raster of ids, which may lie on any grid."""

from collections import defaultdict
from collections.abc import Iterator

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine
from rasterio.windows import Window
from shapely.affinity import affine_transform

from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.geo.outlines import outlines
from peoplegrid.io.locate import File
from peoplegrid.io.origins import Origin, with_origin
from peoplegrid.io.tables import reading
from peoplegrid.io.vectors import crs_of

STRIP = 2**23  # cells read at a time


def outline_ids(files: list[File], source: Source, column: str) -> gpd.GeoDataFrame:
    """One feature for each id in each file, in order of id. Nodata belongs to no zone."""
    frames: list[gpd.GeoDataFrame] = []
    for file in files:
        with reading(file), rasterio.open(file.for_gdal) as raster:
            crs = crs_of(raster.crs and raster.crs.to_wkt(), source, file.name)
            pieces = defaultdict(list)
            for value, piece in _pieces(raster, file.name):
                pieces[value].append(piece)
            shapes = [
                affine_transform(shapely.union_all(parts), raster.transform.to_shapely()) for parts in pieces.values()
            ]
        frame = gpd.GeoDataFrame({column: np.array(list(pieces), np.int64)}, geometry=shapes, crs=crs)
        frames.append(frame.to_crs(frames[0].crs) if frames else frame)
    features = pd.concat(frames).sort_values(column)
    features.index = pd.RangeIndex(1, len(features) + 1)
    return with_origin(features, Origin(files[0].name, "zone"))


def _pieces(raster: rasterio.DatasetReader, name: str) -> Iterator[tuple[int, shapely.Geometry]]:
    """Each id's part of each strip, in columns and rows, so that the strips meet exactly."""
    if raster.count != 1:
        raise InputError(f"{name} has {raster.count} bands. Save the band of zone ids as a file of its own.")
    rows = max(1, STRIP // raster.width)
    for top in range(0, raster.height, rows):
        values = raster.read(1, window=Window(0, top, raster.width, min(rows, raster.height - top)), masked=True)
        known = ~np.ma.getmaskarray(values) & np.isfinite(values.data)
        codes = np.zeros(values.shape, np.int32)  # GDAL would round large ids to float32
        codes[known], ids = pd.factorize(values.data[known])
        if (ids != np.round(ids)).any() or (np.abs(ids) > 2.0**62).any():
            raise InputError(f"{name} holds values that are not zone ids. Use whole numbers, and tag any nodata value.")
        yield from zip(map(int, ids), outlines(codes, known, len(ids), Affine.translation(0, top)), strict=True)
