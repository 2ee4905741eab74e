"""Map tiles of the run's rasters, in the scheme of web maps."""

import functools
import io
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image, ImageColor
from rasterio.windows import Window

from peoplegrid.geo.crs import RADIUS, project_to_grid
from peoplegrid.geo.grid import Grid
from peoplegrid.io.styles import Scale

SIZE = 256  # pixels


@dataclass(frozen=True)
class MapLayer:
    title: str
    unit: str
    path: Path
    scale: Scale
    zero_colour: str


def sample(path: Path, grid: Grid, zoom: int, x: int, y: int) -> np.ndarray:
    """The raster at each pixel of a tile, from its overviews where a pixel spans several cells. NaN is nodata."""
    pixels = (np.arange(SIZE) + 0.5) / SIZE
    east, south = (math.pi * RADIUS * ((index + pixels) * 2 / 2**zoom - 1) for index in (x, y))
    east, north = np.meshgrid(east, -south)
    row, col = grid.position(*project_to_grid(east, north, "EPSG:3857", grid))
    inside = (row >= 0) & (row < grid.height) & (col >= 0) & (col < grid.width)
    values = np.full((SIZE, SIZE), np.nan, np.float32)
    if inside.any():
        row, col = row[inside], col[inside]
        top, left = int(row.min()), int(col.min())
        window = Window(left, top, int(col.max()) + 1 - left, int(row.max()) + 1 - top)
        step = max(1.0, math.sqrt(window.width * window.height / inside.sum()))
        shape = math.ceil(window.height / step), math.ceil(window.width / step)
        with rasterio.open(path) as raster:
            read = raster.read(1, window=window, out_shape=shape, masked=True).filled(np.nan)
        at = (row - top) * shape[0] / window.height, (col - left) * shape[1] / window.width
        values[inside] = read[at[0].astype(int), at[1].astype(int)]
    return values


@functools.lru_cache(maxsize=1024)
def tile(layer: MapLayer, grid: Grid, zoom: int, x: int, y: int) -> bytes:
    """A PNG. The mapped area shows where nobody lives too, so that the map needs no base map."""
    values = sample(layer.path, grid, zoom, x, y)
    classes = np.where(np.isnan(values), 0, 1 + np.digitize(values, (0, *layer.scale.breaks), right=True))
    image = Image.fromarray(classes.astype(np.uint8))
    colours = ("black", layer.zero_colour, *layer.scale.colours)
    image.putpalette([part for colour in colours for part in ImageColor.getrgb(colour)])
    with io.BytesIO() as png:
        image.save(png, "PNG", transparency=0)
        return png.getvalue()
