"""Putting the settled cells and the squares in the order of the store, and cutting them into blocks."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from peoplegrid.age_sex.bands import Shares
from peoplegrid.age_sex.gradients import Gradients
from peoplegrid.draws.recipe import Features, Recipe
from peoplegrid.geo.squares import square_keys
from peoplegrid.geo.z_order import z_order
from peoplegrid.population.plan import Index, Plan, Squares, block_units
from peoplegrid.predict.quantiles import quantile_table
from peoplegrid.prepare.prepared import Cells, Prepared

BLOCK = 128  # cells; at 1,000 draws a block's sums take 31 bytes a cell


def arranged(
    name: str,
    prepared: Prepared,
    features: Features,
    recipe: Recipe,
    extrapolated: np.ndarray,
    shares: Shares | None,
    gradients: Gradients | None = None,
    *,
    by_group: bool = False,
) -> Plan:
    """Arrays of cells are in the order of `prepared.cells`, followed by any squares that the fit has people in.

    `by_group` is as in `block_units`.
    """
    cells, grid, mapped = prepared.cells, prepared.grid, prepared.mapped
    assert cells is not None and grid is not None and mapped is not None
    unsettled, squares = prepared.unsettled if len(features.row) > len(cells.row) else None, None
    tract = np.zeros(len(features.group), int)
    if gradients:  # squares take the first node's number, and no tilt
        tract[: len(cells.row)] = gradients.tracts.of(cells.type, cells.region, cells.row, cells.col)
    group, example = _occupied_groups(features.group, tract)
    groups = np.column_stack(
        [np.concatenate([getattr(one, name) for one in prepared.places])[example] for name in ("type", "region")]
    )
    features, recipe = replace(features, group=group), recipe.of_groups(features.group[example])
    if shares is not None:
        shares = shares.with_units(shares.unit(prepared.resident_types(groups[:, 0]), groups[:, 1]))
        if gradients:
            is_settled = example[:, None] < len(cells.row)
            shares = replace(shares, tilt=np.where(is_settled, gradients.tilt[tract[example]], np.float32(1)))
    units = block_units(len(groups), shares, by_group=by_group)
    unit = np.zeros_like(group) if units is None else units[group]
    order, block_first = _in_blocks(cells, unit[: len(cells.row)])
    by_row = np.argsort(cells.row[order].astype(np.int64) << 32 | cells.col[order]).astype(np.uint32)
    row_first = np.concatenate([[0], np.cumsum(np.bincount(cells.row, minlength=grid.height))])
    if unsettled:
        square_order, square_blocks = _in_blocks(unsettled.squares, unit[len(cells.row) :])
        squares = Squares(
            key=square_keys(unsettled.squares.row, unsettled.squares.col, unsettled.side),
            by_key=np.argsort(square_order).astype(np.uint32),
            area=unsettled.squares.exposure[square_order].astype(np.int32),
        )
        block_first = np.append(block_first[:-1], len(order) + square_blocks)
        order = np.append(order, len(order) + square_order)
    with ThreadPoolExecutor(1) as beside:
        quantiles = beside.submit(quantile_table, recipe)
        features = features.take(order).with_square_bins(recipe, len(cells.row))
    return Plan(
        name=name,
        grid=grid,
        labels=asdict(prepared.labels),
        cells=features,
        recipe=recipe,
        groups=groups,
        index=Index(block_first, by_row, row_first),
        mapped=mapped,
        extrapolated=extrapolated[order],
        unvisited=prepared.unvisited,
        coast=prepared.coast,
        squares=squares,
        square_side=unsettled.side if unsettled else 0,
        land=unsettled.land if unsettled else None,
        shares=shares,
        quantile_table=quantiles.result(),
    )


def in_stored_order(plan: Plan, cells: Cells, values: np.ndarray) -> np.ndarray:
    """From a value for each of the settled `cells`, one for each row of the plan. Squares get zero."""
    stored = np.zeros(len(plan.cells.row), values.dtype)
    stored[plan.index.by_row] = values[np.argsort(cells.row.astype(np.int64) << 32 | cells.col)]
    return stored


def _occupied_groups(group: np.ndarray, tract: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The store's groups are the fit's, cut by any tracts. Returns each cell's, and one cell of each."""
    number = pd.factorize(group.astype(np.int64) << 32 | tract, sort=True)[0].astype(np.int32)
    example = np.empty(number.max() + 1, int)
    example[number] = np.arange(len(number))
    return number, example


def _in_blocks(cells: Cells, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order in which cells are stored, and the edges of their blocks. No block crosses a `unit`."""
    order = z_order(cells.row, cells.col)
    unit_first = np.array([0, len(order)])
    if unit.any():
        order = order[np.argsort(unit[order], kind="stable")]
        unit_first = np.concatenate([[0], np.cumsum(np.bincount(unit))])
    starts = [np.arange(first, last, BLOCK) for first, last in itertools.pairwise(unit_first)]
    return order, np.concatenate([*starts, [len(order)]])
