"""Coarser grids. Intervals of cells cannot be added, so those of larger cells come from joint draws."""

import itertools
import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from peoplegrid.core.threads import on_threads
from peoplegrid.draws.generator import Selection
from peoplegrid.geo.coverage import Runs
from peoplegrid.geo.windows import ranges
from peoplegrid.io.cog import Canvas
from peoplegrid.population.cells import drifted
from peoplegrid.population.counts import Places
from peoplegrid.population.known import counts_of
from peoplegrid.population.plan import Plan
from peoplegrid.predict.blocks import draw_summaries

STEP = 1_000_000  # large cells × draws
ROWS = 64  # of large cells, whose unsettled land is measured at once


def coarsen(
    plan: Plan, canvas: Canvas, land: Runs | None, side: int, threads: int
) -> tuple[Canvas, np.ndarray, np.ndarray]:
    """The canvas of cells `side` times as wide, from the same north-west corner, that may hold people.

    Also their mean, lower and upper, and whether each holds a settled cell. `land` is that of the plan's squares.
    """
    fine, counts = plan.grid, counts_of(plan)
    grid = replace(
        fine,
        cell_width=fine.cell_width * side,
        cell_height=fine.cell_height * side,
        height=math.ceil(fine.height / side),
        width=math.ceil(fine.width / side),
    )
    coarse, place = canvas.shrunk(grid, np.arange(fine.height) // side, np.arange(fine.width) // side)
    settled = keys = coarse.row * grid.width + coarse.col
    cell, area = plan.index.by_row.astype(np.int64), np.ones(len(place), np.int32)
    if land is not None:
        land_key, square, land_area = _land_in_large_cells(plan, land, side, grid.width)
        keys = np.union1d(settled, land_key)
        place = np.searchsorted(keys, np.append(settled[place], land_key))
        cell, area = np.append(cell, square), np.append(area, land_area)
    held = sparse.csr_array((area, (place, cell)), shape=(len(keys), len(plan.cells.row)))
    distinct, like = _distinct_rows(held)
    step = max(1, STEP // plan.recipe.n_draws)

    def summarise(start: int) -> np.ndarray:
        numbers = distinct[start : start + step]
        own = held[numbers]
        zones = Selection(own.indices.astype(np.int64), own.data / plan.area(own.indices), own.indptr)
        drawn = counts.draw(Places.of(zones, [[plan.seed, 7, side, number] for number in numbers.tolist()]))
        return draw_summaries(drawn.expected, drifted(plan, drawn, numbers))

    summaries = np.concatenate(on_threads(summarise, range(0, len(distinct), step), threads)).astype(np.float32)
    return replace(coarse, row=keys // grid.width, col=keys % grid.width), summaries[like], np.isin(keys, settled)


def _land_in_large_cells(plan: Plan, land: Runs, side: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each large cell and square that share land: the cell's key, the square's row in the store, and the area."""
    assert plan.squares is not None
    n_squares, pairs, areas = len(plan.squares.key), [], []
    tops = np.arange(0, plan.grid.height + ROWS * side, ROWS * side)
    for first, last in itertools.pairwise(np.searchsorted(land.row, tops)):
        own = land.take(slice(first, last))
        run, col = ranges(own.start // side, (own.stop - 1) // side + 1)
        key = (own.row[run] // side).astype(np.int64) * width + col
        pair, entry = np.unique(key * n_squares + plan.squares.by_key[own.owner[run]], return_inverse=True)
        cells = np.minimum(own.stop[run], (col + 1) * side) - np.maximum(own.start[run], col * side)
        pairs.append(pair)
        areas.append(np.bincount(entry, cells).astype(np.int32))
    key, square = np.divmod(np.concatenate(pairs), n_squares)
    return key, plan.n_settled + square, np.concatenate(areas)


def _distinct_rows(held: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each kind, and which of those each row is like, by a 64-bit hash.

    Large cells that hold only the same parts of the same squares have one summary, which is drawn once.
    """
    hashes = np.random.default_rng(0).integers(0, 2**64, held.shape[1], np.uint64)
    sums = np.add.reduceat(hashes[held.indices] * held.data.astype(np.uint64), held.indptr[:-1])
    _, first, kind = np.unique(sums, return_index=True, return_inverse=True)
    return np.unique(first[kind], return_inverse=True)
