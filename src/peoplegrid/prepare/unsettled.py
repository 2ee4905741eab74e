"""Describing the land where the settlement map shows nothing, if the survey found people on such land."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from peoplegrid.core.threads import in_threads
from peoplegrid.geo.coast import WHOLE
from peoplegrid.geo.coverage import cover
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.smoothing import LocalSums
from peoplegrid.geo.squares import KEY_ROW, UnsettledLand, square_keys, touched_squares
from peoplegrid.geo.windows import in_both
from peoplegrid.io.columns import label_key
from peoplegrid.prepare.cells import Settled
from peoplegrid.prepare.gather import Inputs
from peoplegrid.prepare.layers.categories import Coded
from peoplegrid.prepare.prepared import Cells, Labels, Pieces, Prepared, Unsettled
from peoplegrid.prepare.survey.pieces import Links

CELLS_PER_SQUARE = 6  # settled cells for each square at least, which bounds what the squares add to every later cost
FEW_SQUARES = 1000  # so many cost next to nothing, however few cells are settled
# A cluster's people are not on its exposure if it has this many, at this many times the survey's people per unit of
# exposure, and less than this share of it is settled. Otherwise it may be a tower, or one house on a sliver of a cell.
FEWEST_PEOPLE, FAR_DENSER, BARELY_SETTLED = 30, 15, 0.1
# A cluster with no exposure, of which less than this share lies on the squares, is really outside the regions. Its
# people still count in calibration. Fitted to the sliver, their density would be thousands of times too high.
SLIVER = 0.1
CONTEXT = ["unsettled_share", "log_exposure_near", "log_exposure_far"]


@dataclass(frozen=True)
class SquareLattice:
    """The squares of unsettled land, and for each its area in cells, the key of its central cell, and its region."""

    land: UnsettledLand
    area: np.ndarray
    central: np.ndarray
    regions: Coded | None


def shows_people_off_the_map(inputs: Inputs, pieces: Links | Pieces) -> bool:
    """Whether a cluster holds people but no exposure, or almost none.

    With an exposure column, a cluster's exposure is not the map's, so the survey cannot show what the map misses.
    """
    assert inputs.clusters and inputs.study
    if inputs.shapes is None or inputs.columns.exposure is not None:
        return False
    count, grid = inputs.clusters.table["count"].to_numpy(), inputs.study.grid
    exposure = np.bincount(pieces.cluster, pieces.exposure * pieces.share)
    settled = np.bincount(pieces.cluster, pieces.share * (pieces.exposure > 0))
    is_bare = settled < BARELY_SETTLED * shapely.area(inputs.shapes) / (grid.cell_width * grid.cell_height)
    is_far_denser = (count >= FEWEST_PEOPLE) & (count * exposure.sum() > FAR_DENSER * exposure * count.sum())
    return bool(((is_far_denser & is_bare) | ((exposure == 0) & (count > 0))).any())


def with_unsettled_land(
    prepared: Prepared, inputs: Inputs, lattice: SquareLattice, layers: list[np.ndarray], threads: int
) -> Prepared:
    """`layers` are the values of each entry of `covariates` in the central cells, in the order of their keys."""
    cells, grid, survey = prepared.cells, prepared.grid, prepared.survey
    assert cells is not None and grid is not None and inputs.shapes is not None
    land, area, central = lattice.land, lattice.area, lattice.central
    cluster, square, held = land.under(cover(grid, inputs.shapes))
    covered = np.bincount(cluster, held, len(inputs.shapes)) * grid.cell_width * grid.cell_height
    is_outside = (survey.clusters.exposure.to_numpy() == 0) & (covered < SLIVER * shapely.area(inputs.shapes))
    cluster, square, held = (values[~is_outside[cluster]] for values in (cluster, square, held))
    if not survey.clusters["count"].to_numpy()[cluster].any():
        return prepared

    row, col = (axis.astype(np.int32) for axis in np.divmod(central, grid.width))
    labels, region = _region_codes(prepared.labels, lattice.regions, len(row))
    rank, sides = np.argsort(np.argsort(central)), [max(land.side, 2) * reach for reach in (1, 4)]
    covariates = [_filled(values)[rank] for layer in layers for values in layer.T]
    context = [area / land.side**2, *in_threads(lambda side: _log_exposure(cells, row, col, side), sides, threads)]
    squares = Cells(
        row=row,
        col=col,
        exposure=area.astype(np.float32),
        type=np.full(len(row), len(labels.types), np.int32),
        region=region,
        covariates=np.column_stack([*covariates, *context]).astype(np.float32),
    )
    pieces = Pieces(**squares.take(square).arrays(), cluster=cluster.astype(np.int32), share=held / area[square])
    return replace(
        prepared,
        labels=labels,
        survey=replace(survey, unsettled=pieces),
        unsettled=Unsettled(land.side, squares, [*labels.covariates, *CONTEXT], land.mapped),
    )


def unsettled_land(prepared: Prepared) -> UnsettledLand | None:
    """The land of the prepared squares, if there are any."""
    cells, grid, unsettled = prepared.cells, prepared.grid, prepared.unsettled
    if not (cells and grid and unsettled):
        return None
    keys = square_keys(unsettled.squares.row, unsettled.squares.col, unsettled.side)
    return UnsettledLand(
        unsettled.side, keys, unsettled.land, np.searchsorted(cells.row, np.arange(grid.height + 1)), cells.col
    )


def choose_lattice(settled: Settled, inputs: Inputs, threads: int) -> SquareLattice:
    """The finest lattice whose number of squares is within the budget.

    Where regions are given, land outside all of them is taken to be sea or another country.
    """
    assert inputs.study
    grid, keys, mapped = inputs.study.grid, settled.keys, settled.mapped
    if outlines := inputs.region_outlines:
        mapped = in_both(mapped, outlines.covering(WHOLE, threads), grid.width)
    budget = max(len(keys) // CELLS_PER_SQUARE, FEW_SQUARES)
    settled_first, col = np.searchsorted(keys, np.arange(grid.height + 1) * grid.width), keys % grid.width
    n_unsettled = int((mapped.stop - mapped.start).sum(dtype=np.int64)) - len(keys)
    side = 1
    while n_unsettled > 4 * budget * side**2:  # such a lattice is too fine even if most land is outside the regions
        side *= 2
    while True:
        land = UnsettledLand(side, touched_squares(mapped, side), mapped, settled_first, col.astype(np.int32))
        _, square, area = land.under(mapped)
        central, regions = _central_cells(land.keys[square], land, keys, grid), None
        is_inside = np.ones(len(square), bool)
        if "regions" in inputs.categories and len(square):
            order = np.argsort(central)
            regions = inputs.categories["regions"](central[order], threads)
            codes = regions.codes[np.argsort(order)]
            is_inside = codes >= 0
            regions = Coded(codes[is_inside], regions.paths)
        if is_inside.sum() <= budget:
            land = replace(land, keys=land.keys[square[is_inside]])
            return SquareLattice(land, area[is_inside], central[is_inside], regions)
        side *= 2


def _central_cells(keys: np.ndarray, land: UnsettledLand, settled: np.ndarray, grid: Grid) -> np.ndarray:
    """The key of the unsettled cell that is nearest to the middle of each square."""
    side, mapped = land.side, land.mapped
    starts, stops = (mapped.row.astype(np.int64) * grid.width + edge for edge in (mapped.start, mapped.stop))
    top, left = (axis * side for axis in np.divmod(keys, KEY_ROW))
    down, across = np.divmod(np.arange(side**2), side)
    central, waiting = np.empty(len(keys), np.int64), np.arange(len(keys))
    for offset in np.argsort(np.hypot(down - (side - 1) / 2, across - (side - 1) / 2), kind="stable"):
        if not len(waiting):
            break
        col = left[waiting] + across[offset]
        key = (top[waiting] + down[offset]) * grid.width + col
        run = np.searchsorted(starts, key, "right") - 1
        is_mapped = (run >= 0) & (key < stops[run]) & (col < grid.width)
        is_found = is_mapped & (settled[np.searchsorted(settled, key).clip(max=len(settled) - 1)] != key)
        central[waiting[is_found]], waiting = key[is_found], waiting[~is_found]
    return central


def _region_codes(labels: Labels, regions: Coded | None, n_squares: int) -> tuple[Labels, np.ndarray]:
    """A region in which the map shows no settlement at all is added to the labels."""
    if regions is None:
        return labels, np.zeros(n_squares, np.int32)
    paths = list(labels.regions)
    known = {tuple(map(label_key, path)): code for code, path in enumerate(paths)}
    codes = np.zeros(len(regions.paths), np.int32)
    for used in np.unique(regions.codes):
        key = tuple(map(label_key, regions.paths[used]))
        if key not in known:
            known[key] = len(paths)
            paths.append(list(regions.paths[used]))
        codes[used] = known[key]
    return replace(labels, regions=paths), codes[regions.codes]


def _filled(values: np.ndarray) -> np.ndarray:
    """Many covariates, such as the size of buildings, are unknown on unsettled land. Such gaps take the median."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return np.zeros(len(values))
    return np.nan_to_num(values, nan=np.median(finite), neginf=finite.min(), posinf=finite.max())


def _log_exposure(cells: Cells, row: np.ndarray, col: np.ndarray, side: int) -> np.ndarray:
    """The log of the mapped exposure around each cell, plus that of one typical settled cell so that it is finite."""
    around = LocalSums(cells.row, cells.col, lambda own: cells.exposure[own, None], side).at(row, col)[:, 0]
    return np.asarray(np.log(around + np.median(cells.exposure)))
