"""Tracing the cells of a raster that share a code."""

import numpy as np
import rasterio.features
import shapely
from affine import Affine


def outlines(codes: np.ndarray, known: np.ndarray, n_codes: int, transform: Affine) -> np.ndarray:
    """A valid shape for each code from 0, made of its `known` cells. Every code must have one."""
    rings, n_rings, code_of_part = [], [], []
    for polygon, code in rasterio.features.shapes(codes, known, transform=transform):
        rings += [np.array(ring) for ring in polygon["coordinates"]]
        n_rings.append(len(polygon["coordinates"]))
        code_of_part.append(int(code))
    if not rings:
        return np.empty(0, object)
    offsets = np.cumsum([0, *map(len, rings)]), np.cumsum([0, *n_rings])
    parts = shapely.from_ragged_array(shapely.GeometryType.POLYGON, np.concatenate(rings), offsets)
    order = np.argsort(code_of_part, kind="stable")
    shapes = shapely.multipolygons(parts[order], indices=np.array(code_of_part)[order], out=np.empty(n_codes, object))
    invalid = ~shapely.is_valid(shapes)  # a ring may touch itself at a corner
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    return np.asarray(shapes)
