"""Putting the settled cells and the squares in the order of the store, and cutting them into blocks."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from peoplegrid.age_sex.bands import Shares
from peoplegrid.age_sex.gradients import Gradients
from peoplegrid.draws.recipe import Features, Recipe, SplitFeatures
from peoplegrid.geo.squares import square_keys
from peoplegrid.geo.z_order import z_order
from peoplegrid.households.rates import Households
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
    households: Households | None = None,
    gradients: Gradients | None = None,
    *,
    is_dated: bool = False,
) -> Plan:
    """Arrays of cells are in the order of `prepared.cells`, followed by the unsettled squares.

    A plan that `is_dated` is arranged for `with_forecast`.
    """
    cells, grid, mapped = prepared.cells, prepared.grid, prepared.mapped
    assert cells is not None and grid is not None and mapped is not None
    unsettled, squares = prepared.unsettled, None
    places = [cells, unsettled.squares] if unsettled else [cells]
    tract = np.zeros(len(features.group), int)
    if gradients:  # squares take the first node's number, and no tilt
        tract[: len(cells.row)] = gradients.tracts.of(cells.type, cells.region, cells.row, cells.col)
    group, example = _occupied_groups(features.group, tract)
    occupied = features.group[example]
    groups = np.column_stack(
        [np.concatenate([getattr(one, name) for one in places])[example] for name in ("type", "region")]
    )
    features, recipe = replace(features, group=group), recipe.of_groups(occupied)
    households = households and households.of_groups(occupied)
    if shares is not None:
        types, regions = groups.T
        # People off the map have the ages of the settlement type with most cells.
        types = np.where(types < len(prepared.labels.types), types, np.bincount(cells.type).argmax())
        shares = shares.with_units(shares.unit(types, regions))
        if gradients:
            is_settled = example[:, None] < len(cells.row)
            shares = replace(shares, tilt=np.where(is_settled, gradients.tilt[tract[example]], np.float32(1)))
    units = block_units(len(groups), shares, by_group=is_dated or households is not None)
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
        features = SplitFeatures.of(features.take(order), recipe, len(cells.row))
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
        households=households and replace(households, exposure=households.exposure[order]),
        quantile_table=quantiles.result(),
    )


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
