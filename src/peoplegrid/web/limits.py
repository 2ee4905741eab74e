"""How much one request may ask. The command and the Python API have no such limits."""

import itertools

import geopandas as gpd
import numpy as np
import shapely

from peoplegrid.core.errors import InputError
from peoplegrid.geo.tangles import self_crossings
from peoplegrid.language import later, stored

LIMITS = {  # the HTTP reference prints these comments
    later("bytes"): 64_000_000,  # in the body, where base64 adds a third to a file
    later("unpacked bytes"): 256_000_000,  # in a compressed file
    later("features"): 20_000,
    later("vertices"): 2_000_000,
    later("self-crossings"): 100_000,
    later("km of outline"): 1_000_000,  # including that of buffers
    later("cells"): 2_000_000_000,  # in the zones' bounding boxes, times the classes of `by`
    later("cells of a raster"): 100_000_000,
    later("rows"): 200_000,  # in the answer, or in an uploaded text file
    later("draws"): 5_000_000,  # in all rows of an answer from /api/draws
}


class TooLargeError(InputError):
    """A request is past one of the limits."""


def limit(what: str, amount: float) -> None:
    if amount > LIMITS[what]:
        raise TooLargeError(
            stored(
                "This request is past the limit of {most:,} {what}. "
                "Split it or simplify its shapes, or use `peoplegrid zones`, which has no limit."
            ).format(most=LIMITS[what], what=stored(what))
        )


def limit_shapes(features: gpd.GeoDataFrame, buffer: float | np.ndarray = 0) -> None:
    """Refuse shapes before any costly work is done on them. Work grows with outlines, those of buffers included."""
    shapes = features.geometry.to_numpy()
    limit("features", len(shapes))
    limit("vertices", shapely.get_num_coordinates(shapes).sum())
    unit = 111_000 if features.crs.is_geographic else 1
    metres = shapely.length(shapes) * unit + 2 * np.pi * buffer * shapely.get_num_geometries(shapes)
    limit("km of outline", np.nansum(metres) / 1000)
    for so_far in itertools.accumulate(count for _, count in self_crossings(shapes, lines=bool(np.any(buffer)))):
        limit("self-crossings", so_far)
