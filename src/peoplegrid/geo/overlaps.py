"""Which shapes overlap another, found without listing every pair."""

import numpy as np
import shapely


def overlap_another(shapes: np.ndarray, least: float = 0) -> np.ndarray:
    """By more than `least` of the smaller shape. Shapes that only touch, and missing ones, overlap nothing."""
    found, own = np.zeros(len(shapes), bool), np.flatnonzero(~shapely.is_missing(shapes))
    if len(own) < 2:
        return found
    from scipy.spatial import KDTree  # a question about one shape starts faster without SciPy

    # Where shapes are crowded, the pairs would be too many, but nearly each overlaps the one with the nearest centre.
    centres = shapely.bounds(shapes[own]).reshape(-1, 2, 2).mean(axis=1)
    nearest = own[KDTree(centres).query(centres, k=2)[1]]
    other = np.where(nearest[:, 0] == own, nearest[:, 1], nearest[:, 0])
    _mark(shapes, own, other, found, least)
    rest = own[~found[own]]
    one, other = shapely.STRtree(shapes).query(shapes[rest], "intersects")
    _mark(shapes, rest[one], other, found, least)
    return found


def _mark(shapes: np.ndarray, one: np.ndarray, other: np.ndarray, found: np.ndarray, least: float) -> None:
    one, other = one[one != other], other[one != other]
    overlap = shapely.relate_pattern(shapes[one], shapes[other], "T********")  # the interiors meet
    if least:
        pair = shapes[one[overlap]], shapes[other[overlap]]
        overlap[overlap] = shapely.area(shapely.intersection(*pair)) > least * np.minimum(*map(shapely.area, pair))
    found[one[overlap]] = found[other[overlap]] = True
