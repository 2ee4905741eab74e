"""The first step of prediction: order the settled cells and squares, cut them into blocks, and write their recipe."""

import itertools
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from peoplegrid.age_sex.bands import Shares
from peoplegrid.age_sex.gradients import Gradients
from peoplegrid.config import Config
from peoplegrid.core.files import atomic, save_array, sha256_of, write_json
from peoplegrid.core.layout import MAIN, Layout
from peoplegrid.core.threads import in_threads
from peoplegrid.draws.recipe import IS_OFF_MAP, SEED, Features, Recipe, SplitFeatures, StackedRecipe
from peoplegrid.forecast.setup import Setup
from peoplegrid.geo.squares import square_keys
from peoplegrid.geo.z_order import z_order
from peoplegrid.households.rates import Households
from peoplegrid.model.adjustments import Adjustments, adjustments
from peoplegrid.model.posterior import Posterior
from peoplegrid.predict.calibration import unvisited_errors
from peoplegrid.predict.dating import add_forecast, people_by_group
from peoplegrid.predict.predictor import CHUNK, Predictor
from peoplegrid.predict.quantiles import quantile_table
from peoplegrid.predict.stacking import Mixture
from peoplegrid.predict.store import FORMAT, Index, Squares, Store, block_units
from peoplegrid.predict.totals.land import NO_LAND
from peoplegrid.prepare.prepared import Cells, Prepared

BLOCK = 128  # cells; at 1,000 draws a block's sums take 31 bytes a cell


@dataclass(frozen=True)
class Applied:
    """One variant's fit, applied to the settled cells and then to any squares of unsettled land."""

    features: Features
    recipe: Recipe
    extrapolated: np.ndarray
    source: np.ndarray  # these two are as in `Draws`
    growth: np.ndarray


def mapped_mixture(config: Config, layout: Layout) -> Mixture:
    """The main model alone, or with `validation.stack` the variants under their stacking weights."""
    weights = {MAIN: 1.0}
    if config.validation.stack:
        table = pd.read_csv(layout.validation / "comparison.csv", converters={"variant": str}, index_col="variant")
        weights = table["stacking_weight"][list(config.variants)].to_dict()
    return Mixture.of(weights, config.predict.draws)


def _apply(
    config: Config, layout: Layout, prepared: Prepared, adjust: Adjustments, variant: str, threads: int
) -> Applied:
    posterior = Posterior.load(layout.model / "posterior" if variant == MAIN else layout.variants / variant)
    cells, draws = prepared.cells, posterior.draws
    assert cells is not None, "a run with no map has no plan"
    # Not every preset has people off the map.
    squares = prepared.unsettled.squares if prepared.unsettled and posterior.off_map else None
    predictor = Predictor(posterior, adjust, [cells], config.seed, squares, threads)
    predictor.calibrate(prepared.survey, config.variants[variant])
    if prepared.unvisited and config.variants[variant].preset == "default":
        region, rng = prepared.labels.among(prepared.unvisited), np.random.default_rng([config.seed, 9])
        predictor.shift(unvisited_errors(region, predictor.recipe.n_draws, rng))
    chunks = [cells.take(slice(first, first + CHUNK)) for first in range(0, len(cells.row), CHUNK)]
    features = Features.concatenate(list(in_threads(predictor.features, chunks, threads)))
    if config.projection and config.projection.totals and not config.known_totals:
        features.offset[prepared.in_no_region] += np.log(NO_LAND)  # official totals are those of the regions
    n_covariates = len(prepared.labels.covariates)
    extrapolated = np.concatenate([posterior.regressors.outside(chunk, n_covariates) for chunk in chunks])
    extrapolated |= ~posterior.constants.surveyed_type[cells.type]
    if squares and posterior.off_map_regressors:
        features = Features.concatenate([features, predictor.off_map_features(squares)])
        extrapolated = np.append(extrapolated, posterior.off_map_regressors.outside(squares, n_covariates))
    if prepared.frame and prepared.grid:
        extrapolated |= np.concatenate(
            [prepared.frame.lacks(one.row, one.col, prepared.grid.width) for one in (cells, squares) if one]
        )
    return Applied(features, predictor.recipe, extrapolated, draws.source, draws.growth)


def _stacked(mixture: Mixture, applied: dict[str, Applied]) -> Applied:
    """A cell counts as extrapolated if it is so for any member."""
    features, recipe = mixture.stack({name: (one.features, one.recipe) for name, one in applied.items()})
    extrapolated = np.zeros(len(features.row), bool)
    for one in applied.values():
        extrapolated[: len(one.extrapolated)] |= one.extrapolated
    tables = {
        key: mixture.mix({name: getattr(one, key) for name, one in applied.items()}) for key in ("source", "growth")
    }
    return Applied(features, recipe.with_short_effects(), extrapolated, **tables)


def plan(config: Config, layout: Layout, threads: int = 1) -> None:
    prepared, mixture = Prepared.load(layout.prepared), mapped_mixture(config, layout)
    adjust = adjustments(config, prepared)
    fitted = _stacked(
        mixture, {name: _apply(config, layout, prepared, adjust, name, threads) for name in mixture.chosen}
    )
    if not fitted.recipe.group_rows[:, IS_OFF_MAP].any():
        prepared = replace(prepared, unsettled=None)
    shares = Shares.load(layout.root / "age_sex") if config.age_sex is not None else None
    households = _households(config, prepared, adjust, fitted) if "households" in prepared.survey.clusters else None
    gradients = Gradients.open(layout.age_sex / "tracts") if shares else None
    with atomic(layout.plan) as scratch:
        mapped = fitted.features, fitted.recipe, fitted.extrapolated
        write_plan(
            scratch, config.name, prepared, *mapped, shares, households, gradients, is_dated=bool(config.projection)
        )
        coverage = np.exp(fitted.source.sum(axis=0, dtype=float))
        if config.projection:
            setup = Setup.read(config.projection, adjust)
            people = _census_by_group(scratch, config, coverage) if setup.totals and config.known_totals else None
            add_forecast(Store(scratch), setup, fitted.growth, people)
        if config.known_totals:
            _add_known_totals(scratch, config, coverage)


def _households(config: Config, prepared: Prepared, adjust: Adjustments, fitted: Applied) -> Households:
    from peoplegrid.households.fit import fit_households  # it needs SciPy's optimisers, which are slow to import

    clusters, tables = prepared.survey.clusters, (fitted.source, fitted.growth)
    # All clusters in all draws would take gigabytes in a large survey.
    by_cluster = adjust.mean_counted(clusters, *tables)
    by_draw = adjust.counted(clusters.sample(min(len(clusters), 5000), random_state=0), *tables).mean(axis=0)
    # Exposure that the enumerators counted follows their households more closely than the map's does.
    return fit_households(prepared, by_cluster, by_draw, uses_exposure=not config.exposure.column, seed=config.seed)


def _add_known_totals(folder: Path, config: Config, coverage: np.ndarray) -> None:
    """Beside a survey, `sources` describes the survey, and known totals are taken as true."""
    from peoplegrid.predict.totals.constrain import add_known_totals  # it needs geopandas, which is slow to import

    add_known_totals(folder, config, coverage if config.sources and not config.survey else None)


def _census_by_group(folder: Path, config: Config, coverage: np.ndarray) -> np.ndarray:
    """The people at the census's date. Official totals must be reached from its counts, and not from the model's."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        copy = shutil.copytree(folder, Path(scratch, "plan"))
        _add_known_totals(copy, config, coverage)
        return people_by_group(Store(copy))


def write_plan(
    folder: Path,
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
) -> None:
    """Arrays of cells are in the order of `prepared.cells`, followed by the unsettled squares.

    A plan that `is_dated` is arranged for `add_forecast`.
    """
    cells, grid, mapped = prepared.cells, prepared.grid, prepared.mapped
    assert cells is not None and grid is not None and mapped is not None
    unsettled, lattice = prepared.unsettled, {}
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
    order, block_first = _arrange(cells, unit[: len(cells.row)])
    by_row = np.argsort(cells.row[order].astype(np.int64) << 32 | cells.col[order]).astype(np.uint32)
    row_first = np.concatenate([[0], np.cumsum(np.bincount(cells.row, minlength=grid.height))])
    with atomic(folder) as scratch, ThreadPoolExecutor(1) as beside:
        quantiles = beside.submit(quantile_table, recipe)
        if unsettled:
            squares, lattice = unsettled.squares, {"square_side": unsettled.side}
            square_order, square_blocks = _arrange(squares, unit[len(cells.row) :])
            key, area = square_keys(squares.row, squares.col, unsettled.side), squares.exposure[square_order]
            Squares(key, np.argsort(square_order).astype(np.uint32), area.astype(np.int32)).save(scratch / "squares")
            unsettled.land.save(scratch / "squares" / "land")
            block_first = np.append(block_first[:-1], len(order) + square_blocks)
            order = np.append(order, len(order) + square_order)
        features = SplitFeatures.of(features.take(order), recipe, len(cells.row))
        features.save(scratch / "cells")
        recipe.save(scratch / "recipe")
        save_array(scratch / "groups.npy", groups)
        Index(block_first, by_row, row_first).save(scratch / "index")
        mapped.save(scratch / "mapped")
        if prepared.coast:
            prepared.coast.save(scratch / "coast")
        save_array(scratch / "extrapolated.npy", extrapolated[order])
        save_array(scratch / "quantile_table.npy", quantiles.result())
        if shares is not None:
            shares.save(scratch / "age_sex")
        if households is not None:
            replace(households, exposure=households.exposure[order]).save(scratch / "households")
        about = {"format": FORMAT, "name": name, "seed": int(recipe.settings[SEED]), "fingerprint": sha256_of(scratch)}
        if prepared.coast:
            about["has_coast"] = True
        if prepared.unvisited:
            about["unvisited"] = prepared.unvisited
        if isinstance(features, SplitFeatures):
            about["square_bins"] = features.square_bin.shape[1]
        if isinstance(recipe, StackedRecipe):
            about["members"] = len(recipe.member_settings)
        write_json(scratch / "store.json", about | lattice | {"grid": asdict(grid), "labels": asdict(prepared.labels)})


def _occupied_groups(group: np.ndarray, tract: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The store's groups are the fit's, cut by any tracts. Returns each cell's, and one cell of each."""
    number = pd.factorize(group.astype(np.int64) << 32 | tract, sort=True)[0].astype(np.int32)
    example = np.empty(number.max() + 1, int)
    example[number] = np.arange(len(number))
    return number, example


def _arrange(cells: Cells, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order in which cells are stored, and the edges of their blocks. No block crosses a `unit`."""
    order = z_order(cells.row, cells.col)
    unit_first = np.array([0, len(order)])
    if unit.any():
        order = order[np.argsort(unit[order], kind="stable")]
        unit_first = np.concatenate([[0], np.cumsum(np.bincount(unit))])
    starts = [np.arange(first, last, BLOCK) for first, last in itertools.pairwise(unit_first)]
    return order, np.concatenate([*starts, [len(order)]])
