"""Adding known totals to a plan: each counted area's total and factor in every draw."""

import logging
from dataclasses import replace

import geopandas as gpd
import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from peoplegrid.config import Config
from peoplegrid.core.findings import some
from peoplegrid.draws.generator import Selection, draw_sums_and_moments
from peoplegrid.geo.coverage import cover
from peoplegrid.geo.packed import Packed
from peoplegrid.population.cells import drift_factors
from peoplegrid.population.known import capacity, room
from peoplegrid.population.overlay import ROUNDING
from peoplegrid.population.plan import CountedAreas, Membership, Plan
from peoplegrid.predict.totals.balance import balance, factors, steps
from peoplegrid.predict.totals.carry import growth_to_map
from peoplegrid.predict.totals.land import is_only_margin, without_empty_land
from peoplegrid.predict.totals.refusals import refuse_areas_without_cells, refuse_dates_outside, refuse_too_many_factors
from peoplegrid.prepare.counted_areas import listed_shapes, read_known_totals

log = logging.getLogger(__name__)
NOTICEABLE = 0.01  # of a total, by which the mean raster may miss it without a warning
DOMINANT = 0.15  # of an area in one patch; above it, scaling takes out much of the patch's own noise


def with_known_totals(plan: Plan, config: Config, coverage: np.ndarray | None = None) -> Plan:
    assert config.known_totals is not None
    inputs = config.known_totals, plan.grid, config.regions
    return constrained(plan, read_known_totals(*inputs), listed_shapes(*inputs), coverage)


def constrained(plan: Plan, counted: gpd.GeoDataFrame, listed: np.ndarray, coverage: np.ndarray | None = None) -> Plan:
    """`counted` has id, count, se, is_floor and polygons in the grid's CRS. `listed` has all the file's shapes.

    Counts with no `date` are for that of the fit. They found the share `coverage` of the people in each draw, but a
    floor is not raised for undercount.
    """
    n, draws, rng = len(counted), plan.recipe.n_draws, np.random.default_rng([plan.seed, 5])
    refuse_too_many_factors(n, draws)
    shapes, ids = counted.geometry.to_numpy(), counted["id"].to_numpy()
    count, se = counted["count"].to_numpy(float), counted["se"].to_numpy(float)
    is_floor = counted["is_floor"].to_numpy(bool)
    forecast, dates = plan.forecast, np.full(n, np.nan)
    if forecast:
        dates[:] = counted.get("date", forecast.surveyed)
        refuse_dates_outside(forecast.span, dates)
    is_carried = coverage is not None or bool(forecast and (dates != forecast.target).any())
    inside, rest = _divide(plan, shapes)
    refuse_areas_without_cells(counted, plan.grid, np.bincount(inside.owner, inside.weight * plan.area(inside.cell), n))
    has_uncounted = bool((rest > ROUNDING).any()) and not is_only_margin(plan, shapes, listed, rest)
    is_empty = (count == 0) & (se == 0) & ~is_floor
    if plan.squares and (is_empty.any() or not has_uncounted):
        plan = without_empty_land(plan, shapes, is_empty, has_uncounted)
        inside, rest = _divide(plan, shapes)

    total = np.repeat(count[:, None], draws if se.any() or is_floor.any() or is_carried else 1, axis=1)
    mean, surprising = np.zeros(len(rest)), np.zeros(n, bool)
    for own in steps(n, draws):
        sets = inside.sets(own)
        raw, moments = draw_sums_and_moments(plan.cells, plan.recipe, sets)
        mean[sets.cell], floors = moments[:, 0], is_floor[own]
        to_map = np.ones((len(sets), 1))
        if forecast and is_carried:
            to_map = growth_to_map(plan, sets, dates[own])
        if coverage is not None:
            to_map = to_map / np.where(floors[:, None], 1, coverage)
        people = rng.poisson(raw / to_map)  # as the counts would have found them
        if forecast:  # with their drift until the count, since queries add only the drift from then on
            drift = drift_factors(plan, people.mean(axis=1), -1 - np.arange(own.start, own.stop), dates=dates[own])
            people = np.rint(people * drift)
        if se[own].any():
            total[own] = combine(people, count[own], se[own], rng) * (np.diff(sets.first)[:, None] > 0)
        if floors.any():
            total[own][floors] = at_least(people[floors], count[own][floors])
        total[own] *= to_map
        too_many = count[own] - 3 * se[own] > 2 * people.max(axis=1) + 10
        surprising[own] = too_many | (~floors & (count[own] + 3 * se[own] < people.min(axis=1) / 2 - 10))
    if surprising.any():
        log.warning("These known totals are far from every draw of the model; check them: %s.", some(ids[surprising]))

    unscaled = {"factor": np.empty(0), "capacity": np.empty(0)}
    areas = CountedAreas(**Packed.of(shapes).arrays(), count=count, date=dates, total=total, **unscaled)
    plan, error = _scaled(plan, areas, inside, rest, has_uncounted, mean)
    if (missed := np.abs(error) > NOTICEABLE * total.mean(axis=1) + 1).any():
        log.warning(
            "The cells are too large for the mean raster to show the totals of %s; `peoplegrid zones` gives them.",
            some(ids[missed]),
        )
    if has_uncounted:
        outside = np.flatnonzero(rest > ROUNDING)
        uncounted = plan.expected(Selection.together(outside, rest[outside]))
        log.info("The model adds %s people outside the areas of the known totals", f"{uncounted.mean():,.0f}")
    if plan.coast:  # a cell in a counted area is divided by that area's outline alone
        cell = inside.cell[inside.cell < plan.n_settled]
        counted_keys = plan.cells.row[cell].astype(np.int64) * plan.grid.width + plan.cells.col[cell]
        plan = replace(plan, coast=plan.coast.take(~np.isin(plan.coast.key, counted_keys)))
    return plan


def constrained_again(plan: Plan) -> Plan:
    """Make a plan whose recipe has changed meet the totals that it met before, in its draws and in its mean raster."""
    assert plan.known is not None
    inside, rest = _divide(plan, plan.known.shapes())
    mean = np.zeros(len(rest))
    for own in steps(len(inside), plan.recipe.n_draws):
        sets = inside.sets(own)
        mean[sets.cell] = draw_sums_and_moments(plan.cells, plan.recipe, sets)[1][:, 0]
    return _scaled(plan, plan.known, inside, rest, bool(plan.known.factor[-1].any()), mean)[0]


def _divide(plan: Plan, shapes: np.ndarray) -> tuple[Selection, np.ndarray]:
    """The cells of each area, and the share of every cell that lies in none."""
    inside = _in_stored_order(plan.locate(cover(plan.grid, shapes), len(shapes)))
    return inside, 1 - np.bincount(inside.cell, inside.weight, len(plan.cells.row))


def _scaled(
    plan: Plan, areas: CountedAreas, inside: Selection, rest: np.ndarray, has_uncounted: bool, mean: np.ndarray
) -> tuple[Plan, np.ndarray]:
    """The plan with balanced offsets, the areas' factors and the cells' areas; and `Balanced.error`."""
    total, n, draws, outside = areas.total, len(inside), plan.recipe.n_draws, np.flatnonzero(rest > ROUNDING)
    balanced = balance(plan, inside, np.where(has_uncounted & (rest > ROUNDING), rest, 0), mean, total)
    plan = plan.rescaled(balanced.log_multiplier)
    factor = np.zeros((n + 1, draws), np.float32)
    for own in steps(n, draws):
        factor[own] = factors(total[own], plan.expected(inside.sets(own)), balanced.is_empty[own])
    factor[n] = has_uncounted

    areas = replace(areas, factor=factor, capacity=capacity(plan, inside))
    membership = _membership(plan, areas, inside, outside, rest[outside])
    return replace(plan, known=areas, membership=membership), balanced.error


def combine(people: np.ndarray, count: np.ndarray, se: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move each (areas, draws) draw towards its own noisy copy of the count, by the count's share of the precision.

    That gives the mean and variance of the precision-weighted combination, with errors of counts that are independent
    between areas, while what remains of the model's error stays correlated.
    """
    variance, error = people.var(axis=1, ddof=1) + 1, rng.standard_normal(people.shape)
    error = (error - error.mean(axis=1, keepdims=True)) * se[:, None]
    weight = (variance / (variance + se**2))[:, None]
    return np.asarray(np.maximum((1 - weight) * people + weight * (count[:, None] + error), 0))


def at_least(people: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """(areas, draws) draws, given that each area holds at least its floor.

    Each draw moves to the same quantile of the distribution that is truncated at the floor, taken to be lognormal. So
    draws keep their order, and with it their correlation between areas. Those far above the floor stay as they are.
    """
    logs = np.log1p(people)
    mean, sd = logs.mean(axis=1, keepdims=True), logs.std(axis=1, keepdims=True) + 1e-9
    log_above = log_ndtr((mean - logs) / sd) + log_ndtr((mean - np.log1p(floor[:, None])) / sd)
    moved = np.maximum(np.expm1(mean - sd * ndtri_exp(log_above)), people)
    return np.where(floor[:, None] > 0, np.maximum(moved, np.ceil(floor[:, None])), people)


def _in_stored_order(sets: Selection) -> Selection:
    order = np.argsort(sets.owner << 32 | sets.cell)
    return Selection(sets.cell[order], sets.weight[order], sets.first)


def _membership(
    plan: Plan, areas: CountedAreas, inside: Selection, outside: np.ndarray, rest: np.ndarray
) -> Membership:
    n, cells, area, shift = len(inside), plan.cells, inside.owner, int(plan.recipe.settings["patch_shift"])
    # The room of a square already holds its density, relative to that of settled cells.
    level = plan.recipe.group_level.mean(axis=1)[cells.group[inside.cell]]
    level[inside.cell >= plan.n_settled] = plan.settled_level
    people = inside.weight * room(plan, inside.cell) * np.exp(level)
    patch = (cells.row[inside.cell].astype(np.int64) >> shift) * plan.grid.width + (cells.col[inside.cell] >> shift)
    _, patch = np.unique(patch * n + area, return_inverse=True)
    dominant = np.bincount(patch, people)[patch] > DOMINANT * np.bincount(area, people, n)[area]
    has_gaps = areas.factor[:n].min(axis=1) == 0
    drawn = np.zeros(len(cells.row), bool)
    drawn[inside.cell[(dominant | has_gaps[area]) & (areas.total.max(axis=1) > 0)[area]]] = True

    cell = np.concatenate([inside.cell, outside])
    order, first = np.argsort(cell, kind="stable"), np.append(0, np.cumsum(np.bincount(cell, minlength=len(drawn))))
    area = np.pad(area.astype(np.int32), (0, len(outside)), constant_values=n)
    return Membership(first, area[order], np.concatenate([inside.weight, rest])[order], drawn)
