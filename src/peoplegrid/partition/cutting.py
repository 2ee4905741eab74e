"""From people in cells to the outlines of areas."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import shapely
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from peoplegrid.core.errors import InputError
from peoplegrid.geo.coverage import Runs, cover
from peoplegrid.geo.crs import cell_metres
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.outlines import outlines
from peoplegrid.geo.windows import under
from peoplegrid.partition.bisection import LEAST, MOST, divide
from peoplegrid.partition.options import DISTANCE
from peoplegrid.partition.territories import FREE, OUTSIDE, adjoining, fill_runs, grow
from peoplegrid.population.predicted import Predicted

SETTLEMENT, AREA, ISOLATED, UNSETTLED = "settlement", "area", "isolated", "unsettled"  # kinds of area
MOST_CELLS = 500_000_000  # in the rectangle around what is cut at once; each takes about ten bytes
MOST_AREAS = 2_000_000
LEAST_SIDE, MOST_SQUARES = 8, 20_000  # a frame's unsettled land is cut into squares of so many cells across, or more
IN_REGION = -3  # marks a region's cells until it is known which of them are mapped
PULL = 0.99  # how far towards its centre a village's cells are moved, so that cuts pass between villages


@dataclass(frozen=True)
class Cutter:
    """Cuts settlements or, with a `target`, areas of about that many people.

    Settlements take in only the land close to them. Areas take in all the land that they can reach, unless
    `square_side` is given. That cuts the land that is left into squares of so many cells.
    """

    grid: Grid
    mapped: Runs
    keys: np.ndarray  # of the settled cells, sorted
    people: np.ndarray
    target: float | None = None
    distance: float = DISTANCE
    square_side: int | None = None
    off_map: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None  # the row, column and people of unsettled squares

    @classmethod
    def of_map(cls, store: Predicted, **settings: Any) -> Self:
        """A cutter of a map's mean people."""
        cells, order, squares = store.cells, store.index.by_row, slice(store.n_settled, None)
        keys = cells.row[order].astype(np.int64) * store.grid.width + cells.col[order]
        off_map = (cells.row[squares], cells.col[squares], store.mean[squares]) if store.squares else None
        return cls(store.grid, store.mapped, keys, store.mean[order], off_map=off_map, **settings)

    def frame(self, target: float) -> np.ndarray:
        """The outlines of a sampling frame: areas of about so many people, and squares of the land that is left."""
        n_mapped = (self.mapped.stop - self.mapped.start).sum(dtype=np.int64)
        return replace(self, target=target, square_side=max(LEAST_SIDE, int(np.sqrt(n_mapped / MOST_SQUARES)))).cut()[0]

    def cut(self, region: shapely.Geometry | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The outlines and kinds of the areas in a region, or in the whole map. Settlements come largest first."""
        runs = self.mapped if region is None else cover(self.grid, np.array([region]))
        if not len(runs.row):
            return np.empty(0, object), np.empty(0, object)
        top, left = int(runs.row.min()), int(runs.start.min())
        window = self.grid.window(top, left, int(runs.row.max()) + 1 - top, int(runs.stop.max()) - left)
        self._refuse_too_large(window)
        # A map that has only its settled cells does not say which land between them is in the study area.
        has_unsettled = (self.mapped.stop - self.mapped.start).sum(dtype=np.int64) > len(self.keys)
        raster = np.full(window.shape, FREE if region is None and not has_unsettled else OUTSIDE, np.int32)
        fill_runs(
            raster, runs.row - top, runs.start - left, runs.stop - left, OUTSIDE, IN_REGION if has_unsettled else FREE
        )
        fill_runs(raster, self.mapped.row - top, self.mapped.start - left, self.mapped.stop - left, IN_REGION, FREE)

        run, cell = under(runs, self.keys, self.grid.width)
        row, col = np.divmod(self.keys[cell], self.grid.width)
        row, col, people = row - top, col - left, self.people[cell] * runs.share[run]
        width, height = (float(side[0]) for side in cell_metres(self.grid, np.array([top + window.height // 2])))
        distance = max(self.distance, np.hypot(width, height)) * 1.001  # cells that touch are always one settlement
        takes_all = self.target and not self.square_side and (has_unsettled or region is not None)
        # The territories of two cells that are `distance` apart, in any direction, meet within these steps.
        grow(raster, row, col, raster.size if takes_all else int(distance * np.hypot(1 / width, 1 / height) / 2))
        if self.off_map:
            people = people + _people_by_territory(
                raster, self.off_map[0] - top, self.off_map[1] - left, self.off_map[2], len(row)
            )
        area, kinds = self._areas(
            adjoining(raster, len(row)), np.column_stack([col * width, row * height]), people, distance
        )
        n_areas = self._number_cells(raster, area, len(kinds), has_unsettled)
        shapes = outlines(raster, raster >= 0, n_areas, window.transform)
        kinds = np.append(kinds, np.full(n_areas - len(kinds), UNSETTLED, object))
        shapes = shapes if region is None else _clipped(shapes, region)
        has_area = shapely.area(shapes) > 0
        return shapes[has_area], kinds[has_area]

    def _refuse_too_large(self, window: Grid) -> None:
        if window.height * window.width > MOST_CELLS:
            raise InputError(
                f"{window.height:,} × {window.width:,} cells cannot be cut at once; the limit is {MOST_CELLS:,}. "
                "Give `peoplegrid areas` the outlines of provinces as `within`."
            )
        if self.target and np.minimum(self.people / self.target, 1).sum() > MOST_AREAS:
            raise InputError(f"That would make over {MOST_AREAS:,} areas. Ask for more people in each.")

    def _areas(
        self, graph: sparse.csr_array, places: np.ndarray, people: np.ndarray, distance: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The area of each settled cell, and the kind of each area."""
        if not len(people):
            return np.empty(0, np.int32), np.empty(0, object)
        settlement = _settlements(graph, places, distance)
        held = np.bincount(settlement, people)
        if not self.target:
            rank = np.argsort(np.argsort(-held, kind="stable"))
            return rank[settlement], np.full(len(held), SETTLEMENT, object)
        centres = np.column_stack([np.bincount(settlement, axis) / np.bincount(settlement) for axis in places.T])
        is_village = held[settlement] <= MOST * self.target
        places = places + PULL * is_village[:, None] * (centres[settlement] - places)
        area = divide(graph, places, people / self.target)
        has_neighbour = np.zeros(area.max() + 1, bool)
        one, other = graph.nonzero()
        has_neighbour[area[one[area[one] != area[other]]]] = True
        is_isolated = ~has_neighbour & (np.bincount(area, people) < LEAST * self.target)
        return area, np.where(is_isolated, ISOLATED, AREA).astype(object)

    def _number_cells(self, raster: np.ndarray, area: np.ndarray, n_areas: int, has_unsettled: bool) -> int:
        """Replace territories by their areas, and number the land that is left after them. Returns the count of all."""
        side = self.square_side or max(raster.shape)
        for top in range(0, len(raster), side):
            band = raster[top : top + side]
            is_taken, is_free = band >= 0, (band == FREE) & has_unsettled
            band[is_taken] = area.astype(np.int32)[band[is_taken]]
            square = np.arange(band.shape[1]) // side
            is_used = np.bincount(square, is_free.any(axis=0)) > 0
            np.copyto(band, (n_areas + np.cumsum(is_used) - 1)[square], where=is_free, casting="unsafe")
            n_areas += int(is_used.sum())
        return n_areas


def _settlements(graph: sparse.csr_array, places: np.ndarray, distance: float) -> np.ndarray:
    """Cells are one settlement if a chain of adjoining territories links them, with no step longer than `distance`."""
    one, other = sparse.triu(graph).nonzero()
    is_near = np.hypot(*(axis[one] - axis[other] for axis in places.T)) <= distance
    near = sparse.csr_array((np.ones(is_near.sum(), bool), (one[is_near], other[is_near])), shape=graph.shape)
    return np.asarray(connected_components(near, directed=False)[1])


def _people_by_territory(
    raster: np.ndarray, row: np.ndarray, col: np.ndarray, people: np.ndarray, n: int
) -> np.ndarray:
    is_inside = (row >= 0) & (row < raster.shape[0]) & (col >= 0) & (col < raster.shape[1])
    territory = raster[row[is_inside], col[is_inside]]
    return np.bincount(territory[territory >= 0], people[is_inside][territory >= 0], n)


def _clipped(shapes: np.ndarray, region: shapely.Geometry) -> np.ndarray:
    """The polygons that are left of the shapes inside a region."""
    shapely.prepare(region)
    crosses = ~shapely.contains(region, shapes)
    parts, owner = shapely.get_parts(shapely.intersection(shapes[crosses], region), return_index=True)
    is_polygon = shapely.area(parts) > 0
    shapes[crosses] = shapely.multipolygons(
        parts[is_polygon], indices=owner[is_polygon], out=np.empty(crosses.sum(), object)
    )
    return shapes
