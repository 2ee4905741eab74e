"""The first step of prediction: order the settled cells and squares, cut them into blocks, and write their recipe."""

import itertools
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from peoplegrid.age_sex.bands import Shares
from peoplegrid.config import Config
from peoplegrid.core.files import atomic, save_array, sha256_of, write_json
from peoplegrid.core.layout import MAIN, Layout
from peoplegrid.draws.recipe import IS_OFF_MAP, SEED, Features, Recipe, StackedRecipe
from peoplegrid.forecast.growth import Forecast
from peoplegrid.geo.squares import square_keys
from peoplegrid.households.rates import Households
from peoplegrid.model.adjustments import Adjustments, adjustments
from peoplegrid.model.posterior import Posterior
from peoplegrid.predict.predictor import Predictor
from peoplegrid.predict.quantiles import quantile_table
from peoplegrid.predict.stacking import Mixture
from peoplegrid.predict.store import FORMAT, Index, Squares, block_units
from peoplegrid.predict.totals.carry import Carry
from peoplegrid.prepare.prepared import Cells, Prepared

BLOCK = 128  # cells; at 1,000 draws a block's sums take 31 bytes a cell
CHUNK = 2**15  # cells whose features are worked out at once, in the processor's cache


@dataclass(frozen=True)
class Applied:
    """One variant's fit, applied to the settled cells and then to any squares of unsettled land."""

    features: Features
    recipe: Recipe
    extrapolated: np.ndarray
    source: np.ndarray  # these two are as in `Draws`
    growth: np.ndarray
    to_target: np.ndarray  # (regions or 1, draws): log growth to the map's date


def mapped_mixture(config: Config, layout: Layout) -> Mixture:
    """The main model alone, or with `validation.stack` the variants under their stacking weights."""
    weights = {MAIN: 1.0}
    if config.validation.stack:
        table = pd.read_csv(layout.validation / "comparison.csv", converters={"variant": str}, index_col="variant")
        weights = table["stacking_weight"][list(config.variants)].to_dict()
    return Mixture.of(weights, config.predict.draws)


def _apply(config: Config, layout: Layout, prepared: Prepared, adjust: Adjustments, variant: str) -> Applied:
    posterior = Posterior.load(layout.model / "posterior" if variant == MAIN else layout.variants / variant)
    cells, draws = prepared.cells, posterior.draws
    assert cells is not None, "a run with no map has no plan"
    # Not every preset has people off the map.
    squares = prepared.unsettled.squares if prepared.unsettled and posterior.off_map else None
    predictor = Predictor(posterior, adjust, [cells], config.seed, squares)
    predictor.calibrate(prepared.survey, config.variants[variant])
    to_target = adjust.to_target(draws.growth, np.random.default_rng([config.seed, 4]))
    predictor.shift(to_target)
    chunks = [cells.take(slice(first, first + CHUNK)) for first in range(0, len(cells.row), CHUNK)]
    features = Features.concatenate([predictor.features(chunk) for chunk in chunks])
    n_covariates = len(prepared.labels.covariates)
    extrapolated = np.concatenate([posterior.regressors.outside(chunk, n_covariates) for chunk in chunks])
    extrapolated |= ~posterior.constants.surveyed_type[cells.type]
    if squares and posterior.off_map_regressors:
        features = Features.concatenate([features, predictor.off_map_features(squares)])
        extrapolated = np.append(extrapolated, posterior.off_map_regressors.outside(squares, n_covariates))
    return Applied(features, predictor.recipe, extrapolated, draws.source, draws.growth, to_target)


def _stacked(mixture: Mixture, applied: dict[str, Applied]) -> Applied:
    """A cell counts as extrapolated if it is so for any member."""
    features, recipe = mixture.stack({name: (one.features, one.recipe) for name, one in applied.items()})
    extrapolated = np.zeros(len(features.row), bool)
    for one in applied.values():
        extrapolated[: len(one.extrapolated)] |= one.extrapolated
    tables = {
        key: mixture.mix({name: getattr(one, key) for name, one in applied.items()})
        for key in ("source", "growth", "to_target")
    }
    return Applied(features, recipe, extrapolated, **tables)


def plan(config: Config, layout: Layout) -> None:
    prepared, mixture = Prepared.load(layout.prepared), mapped_mixture(config, layout)
    adjust = adjustments(config, prepared)
    fitted = _stacked(mixture, {name: _apply(config, layout, prepared, adjust, name) for name in mixture.chosen})
    if not fitted.recipe.group_rows[:, IS_OFF_MAP].any():
        prepared = replace(prepared, unsettled=None)
    shares = Shares.load(layout.root / "age_sex") if config.age_sex is not None else None
    households = None
    if "households" in prepared.survey.clusters:
        from peoplegrid.households.fit import fit_households  # it needs SciPy's optimisers, which are slow to import

        counted = adjust.counted(prepared.survey.clusters, fitted.source, fitted.growth)
        # Exposure that the enumerators counted follows their households more closely than the map's does.
        households = fit_households(
            prepared, counted, fitted.to_target, uses_exposure=not config.exposure.column, seed=config.seed
        )
    forecast = None
    if config.projection:
        yearly = adjust.yearly(fitted.growth, np.random.default_rng([config.seed, 4]))
        forecast = Forecast(np.array(config.projection.target), yearly.astype(np.float32))
    with atomic(layout.plan) as scratch:
        write_plan(
            scratch,
            config.name,
            prepared,
            fitted.features,
            fitted.recipe,
            fitted.extrapolated,
            shares,
            households,
            forecast,
        )
        if config.known_totals:
            from peoplegrid.predict.totals.constrain import (
                add_known_totals,  # it needs geopandas, which is slow to import
            )

            add_known_totals(scratch, config, _carry(config, adjust, fitted))


def _carry(config: Config, adjust: Adjustments, fitted: Applied) -> Carry | None:
    """Beside a survey, `sources` and `projection` describe the survey, and known totals are mapped as they are."""
    if config.survey or not (config.sources or config.projection):
        return None
    drift = config.projection.local_sd * abs(config.projection.target - adjust.reference) if config.projection else 0
    by_region = np.broadcast_to(fitted.to_target, (len(adjust.labels.regions), fitted.recipe.n_draws))
    return Carry(np.exp(fitted.source.sum(axis=0, dtype=float)), by_region, drift)


def write_plan(
    folder: Path,
    name: str,
    prepared: Prepared,
    features: Features,
    recipe: Recipe,
    extrapolated: np.ndarray,
    shares: Shares | None,
    households: Households | None = None,
    forecast: Forecast | None = None,
) -> None:
    """Arrays of cells are in the order of `prepared.cells`, followed by the unsettled squares."""
    cells, grid, mapped = prepared.cells, prepared.grid, prepared.mapped
    assert cells is not None and grid is not None and mapped is not None
    unsettled, lattice = prepared.unsettled, {}
    occupied, group, groups = _occupied_groups(features.group, [cells, unsettled.squares] if unsettled else [cells])
    features, recipe = replace(features, group=group), recipe.of_groups(occupied)
    households = households and households.of_groups(occupied)
    if shares is not None:
        types, regions = groups.T
        # People off the map have the ages of the settlement type with most cells.
        types = np.where(types < len(prepared.labels.types), types, np.bincount(cells.type).argmax())
        shares = shares.with_units(shares.unit(types, regions))
    units = block_units(shares, households, len(groups) if forecast else 0)
    unit = np.zeros_like(group) if units is None else units[group]
    order, block_first = _arrange(cells, unit[: len(cells.row)])
    by_row = np.argsort(cells.row[order].astype(np.int64) << 32 | cells.col[order]).astype(np.uint32)
    row_first = np.concatenate([[0], np.cumsum(np.bincount(cells.row, minlength=grid.height))])
    with atomic(folder) as scratch:
        if unsettled:
            squares, lattice = unsettled.squares, {"square_side": unsettled.side}
            square_order, square_blocks = _arrange(squares, unit[len(cells.row) :])
            key, area = square_keys(squares.row, squares.col, unsettled.side), squares.exposure[square_order]
            Squares(key, np.argsort(square_order).astype(np.uint32), area.astype(np.int32)).save(scratch / "squares")
            mapped.save(scratch / "squares" / "land")
            block_first = np.append(block_first[:-1], len(order) + square_blocks)
            order = np.append(order, len(order) + square_order)
        features.take(order).save(scratch / "cells")
        recipe.save(scratch / "recipe")
        save_array(scratch / "groups.npy", groups)
        Index(block_first, by_row, row_first).save(scratch / "index")
        mapped.save(scratch / "mapped")
        save_array(scratch / "extrapolated.npy", extrapolated[order])
        save_array(scratch / "quantile_table.npy", quantile_table(recipe))
        if shares is not None:
            shares.save(scratch / "age_sex")
        if households is not None:
            replace(households, exposure=households.exposure[order]).save(scratch / "households")
        if forecast is not None:
            forecast.save(scratch / "forecast")
        about = {"format": FORMAT, "name": name, "seed": int(recipe.settings[SEED]), "fingerprint": sha256_of(scratch)}
        if isinstance(recipe, StackedRecipe):
            about["members"] = len(recipe.member_settings)
        write_json(scratch / "store.json", about | lattice | {"grid": asdict(grid), "labels": asdict(prepared.labels)})


def _occupied_groups(group: np.ndarray, places: list[Cells]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The groups that hold one of `places`; each place's number among those; and their (type, region), in rows."""
    example = np.full(group.max() + 1, -1)
    example[group] = np.arange(len(group))
    occupied, number = np.flatnonzero(example >= 0), (np.cumsum(example >= 0) - 1).astype(np.int32)
    columns = [np.concatenate([getattr(cells, name) for cells in places]) for name in ("type", "region")]
    return occupied, number[group], np.column_stack([column[example[occupied]] for column in columns])


def _arrange(cells: Cells, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order in which cells are stored, and the edges of their blocks. No block crosses a `unit`."""
    order = np.argsort(_spread_bits(cells.row) << 1 | _spread_bits(cells.col))
    unit_first = np.array([0, len(order)])
    if unit.any():
        order = order[np.argsort(unit[order], kind="stable")]
        unit_first = np.concatenate([[0], np.cumsum(np.bincount(unit))])
    starts = [np.arange(first, last, BLOCK) for first, last in itertools.pairwise(unit_first)]
    return order, np.concatenate([*starts, [len(order)]])


def _spread_bits(values: np.ndarray) -> np.ndarray:
    """Put a zero between the bits of each number. Two such numbers, interleaved, give the Z-order."""
    numbers = np.arange(values.max() + 1, dtype=np.int64)
    return np.asarray(sum((numbers >> bit & 1) << 2 * bit for bit in range(31)))[values]
