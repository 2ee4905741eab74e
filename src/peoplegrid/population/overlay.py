"""Cutting zones along the outlines of counted areas."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely

from peoplegrid.draws.generator import Selection
from peoplegrid.geo.coverage import cover
from peoplegrid.population.plan import Plan

# Outlines that were reprojected or rounded differ by slivers. A sliver is both thin and small.
THIN = 0.02  # of any one cell
SMALL = 1e-3  # of the area or zone that it belongs to
ROUNDING = 1e-7


@dataclass(frozen=True)
class Overlay:
    """Sets of cells that each lie in one zone, one area and one part of that zone, sorted in this order."""

    selection: Selection
    zone: np.ndarray
    area: np.ndarray
    part: np.ndarray
    whole: np.ndarray  # the zone holds all of the area

    @classmethod
    def of(
        cls,
        zone: np.ndarray,
        area: np.ndarray,
        part: np.ndarray,
        cell: np.ndarray,
        share: np.ndarray,
        whole: np.ndarray,
    ) -> Self:
        """From entries in any order."""
        order = np.lexsort((part, area, zone))
        first = _changes(area[order], part[order])
        head = order[first[:-1]]
        return cls(Selection(cell[order], share[order], first), zone[head], area[head], part[head], whole[head])

    @property
    def first_of_pair(self) -> np.ndarray:
        """Where each pair of a zone and an area starts among the sets, and their end."""
        return _changes(self.zone, self.area)


def _changes(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.append(np.flatnonzero(np.diff(one, prepend=-1) | np.diff(other, prepend=-1)), len(one))


def cut(
    plan: Plan,
    outlines: shapely.STRtree,
    shapes: np.ndarray,
    parts: Selection,
    first_part: np.ndarray,
    times: np.ndarray | None = None,
) -> Overlay:
    """Divide each zone's cells among the areas by exact shares. What is left over lies in the area after the last.

    `times` multiplies the share of each entry of `parts`. A zone then holds no area whole.
    """
    n_zones, n_cells, n_areas = len(shapes), len(plan.cells.row), len(outlines.geometries)
    zone, area, common, whole = _intersect(plan, outlines, np.where(np.diff(first_part) > 0, shapes, np.array(None)))
    inside = plan.locate(cover(plan.grid, common), len(common))

    part = parts.owner
    zone_of_entry = np.repeat(np.arange(n_zones), np.diff(first_part))[part]
    key = zone_of_entry * n_cells + parts.cell
    order, pair = np.argsort(key), inside.owner
    wanted = zone[pair] * n_cells + inside.cell
    entry = order[np.searchsorted(key[order], wanted).clip(max=len(key) - 1)]
    found = key[entry] == wanted
    pair, entry, share = pair[found], entry[found], inside.weight[found]
    rest = parts.weight - np.bincount(entry, share, len(key))
    outside = np.flatnonzero(rest > ROUNDING)

    # Areas may overlap a little, so a zone that is no larger than its whole areas holds nothing else.
    held = np.bincount(zone, whole * shapely.area(common), n_zones)
    is_filled = held >= (1 - ROUNDING) * shapely.area(shapes)

    pair = np.concatenate([pair, len(zone) + zone_of_entry[outside]])
    entry, share = np.concatenate([entry, outside]), np.concatenate([share, rest[outside]])
    zone, area = np.concatenate([zone, np.arange(n_zones)]), np.pad(area, (0, n_zones), constant_values=n_areas)
    whole = np.pad(whole, (0, n_zones))
    is_thin = np.bincount(pair, share > THIN, len(zone)) == 0
    is_small = np.bincount(pair, share, len(zone)) < SMALL * np.bincount(zone_of_entry, parts.weight, n_zones)[zone]
    dropped = ~whole & (is_filled[zone] | (is_thin & is_small & (held[zone] > 0)))
    kept = ~dropped[pair]
    if times is not None:
        share, kept, whole = share * times[entry], kept & (times[entry] > 0), np.zeros_like(whole)
    pair, entry, share = pair[kept], entry[kept], share[kept]
    return Overlay.of(zone[pair], area[pair], part[entry], parts.cell[entry], share, whole[pair])


def _intersect(
    plan: Plan, outlines: shapely.STRtree, shapes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of a zone and an area that meet, the shape that they share, and whether that is all of the area."""
    areas = outlines.geometries
    zone, area = outlines.query(shapes)
    near = np.unique(area)

    def among(zones: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.isin(zone * len(areas) + area, zones * len(areas) + others)

    def areas_that(predicate: str) -> np.ndarray:
        """Tree queries prepare their own copy of each area: a prepared shape cannot be shared between threads."""
        found, zones = shapely.STRtree(shapes).query(areas[near], predicate)
        return among(zones, near[found])

    meet = areas_that("intersects")
    zone, area = zone[meet], area[meet]
    holds, within = among(*outlines.query(shapes, "covers")), areas_that("covers")
    common, crossing = np.where(holds, areas[area], shapes[zone]), ~holds & ~within
    common[crossing] = shapely.intersection(shapes[zone[crossing]], areas[area[crossing]])

    missing = 1 - shapely.area(common) / shapely.area(areas[area])
    whole, nearly = missing < ROUNDING, np.flatnonzero((missing >= ROUNDING) & (missing < SMALL))
    gaps = cover(plan.grid, shapely.difference(areas[area[nearly]], shapes[zone[nearly]]))
    whole[nearly] = np.bincount(gaps.owner, gaps.share > THIN, len(nearly)) == 0
    return zone, area, common, whole
