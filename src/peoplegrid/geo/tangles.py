"""How often outlines cross themselves. Repair takes time and memory for each crossing, and n edges can have n² / 2."""

from collections.abc import Iterator

import numpy as np
import shapely

from peoplegrid.language import stored

MOST_CROSSINGS = 10_000  # of one shape
_TANGLED = stored("its outline crosses itself more than {n:,} times, so its vertices may be out of order")
TANGLED = _TANGLED.format(n=MOST_CROSSINGS)
LINES = ("LineString", "MultiLineString")  # a collection cannot be tested for being simple
FEW_VERTICES = 12  # too few to be worth counting
USUAL_CONTACTS = 8  # of an edge: itself, its two neighbours, and those of parts that share a border with it
MANY_VERTICES, SAMPLE = 20_000, 2_000  # even GEOS's test of validity is slow on a large tangle, so a sample goes first


def tangled(shapes: np.ndarray, *, lines: bool = False) -> list[int]:
    """The positions of the shapes that are past repair."""
    return [position for position, count in self_crossings(shapes, lines=lines) if count > MOST_CROSSINGS]


def self_crossings(shapes: np.ndarray, *, lines: bool = False) -> Iterator[tuple[int, int]]:
    """The position and the crossings of each invalid polygon. A count ends at one past the limit.

    With `lines`, those of lines too: they need no repair, but their crossings make a buffer as costly.
    """
    sizes, dimensions = shapely.get_num_coordinates(shapes), shapely.get_dimensions(shapes)
    for position in np.flatnonzero((sizes > FEW_VERTICES) & (dimensions >= (1 if lines else 2))).tolist():
        shape = shapes[position]
        if sizes[position] > MANY_VERTICES and (count := _count(_edges(shape)[:SAMPLE])) > MOST_CROSSINGS:
            yield position, count
        elif not (shape.is_valid if dimensions[position] == 2 else shape.geom_type in LINES and shape.is_simple):
            yield position, _count(_edges(shape))


def _edges(shape: shapely.Geometry) -> np.ndarray:
    """The two ends of each edge, (edges, 2, 2), in random order."""
    parts = np.array([shape])
    while (shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():
        parts = shapely.get_parts(parts)
    paths = np.append(shapely.get_rings(parts), parts[shapely.get_dimensions(parts) == 1])
    points, path = shapely.get_coordinates(paths, return_index=True)
    is_edge = (np.diff(path) == 0) & (points[1:] != points[:-1]).any(axis=1) & np.isfinite(points).all()
    first = np.random.default_rng(0).permutation(np.flatnonzero(is_edge))
    return np.stack([points[first], points[first + 1]], axis=1)


def _count(ends: np.ndarray) -> int:
    """Edges are taken in batches that double, so that a tangle is found in an early, small batch.

    Edges that touch or overlap without crossing cost as much to repair, and count where there are unusually many.
    """
    edges = shapely.linestrings(ends)
    tree = shapely.STRtree(edges)
    done = crossings = contacts = count = 0
    while done < len(edges) and count <= MOST_CROSSINGS:
        batch = edges[done : 2 * done + 8]
        crossings += tree.query(batch, "crosses").shape[1]
        contacts += tree.query(batch, "intersects").shape[1]
        done += len(batch)
        count = max(crossings, contacts - USUAL_CONTACTS * done) // 2  # a pair is found from both of its edges
    return min(count, MOST_CROSSINGS + 1)
