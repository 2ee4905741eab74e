"""Carrying a plan from the survey's date to the map's, and keeping what a query needs for any other date."""

from dataclasses import replace

import numpy as np

from peoplegrid.draws.generator import Selection, draw_sums
from peoplegrid.forecast.drift import Scales
from peoplegrid.forecast.inputs import Forecast
from peoplegrid.forecast.outlook import Outlook
from peoplegrid.forecast.setup import Setup, refuse_coarse_bands
from peoplegrid.population.counts import Places
from peoplegrid.population.known import counts_of
from peoplegrid.population.plan import Plan

SAMPLE = 10_000  # cells


def people_by_group(plan: Plan) -> np.ndarray:
    """Expected people, (groups, draws), under any known totals."""
    groups = Selection.by_code(plan.cells.group, len(plan.groups))
    return counts_of(plan).draw(Places.of(groups, [[0]] * len(groups))).expected


def _rough_people(plan: Plan) -> float:
    """To the nearest power of two, from a sample of the cells."""
    stride = len(plan.cells.row) // SAMPLE + 1
    cell = np.arange(0, len(plan.cells.row), stride)
    sample = Selection.together(cell, np.full(len(cell), float(stride)))
    return float(2 ** np.round(np.log2(draw_sums(plan.cells, plan.recipe, sample, noisy=False).mean() + 1)))


def with_forecast(plan: Plan, setup: Setup, yearly: np.ndarray, people: np.ndarray | None = None) -> Plan:
    """`yearly` is the fit's (rates, draws) log growth. `people` takes the place of the plan's `people_by_group`."""
    projection, shares, seed, rates = setup.projection, plan.shares, plan.seed, setup.rates
    area = setup.area_of_region[plan.groups[:, 1]]
    knots, log_growth = setup.steady_path(yearly)
    if rates or setup.totals:
        people = people_by_group(plan) if people is None else people
        members = [np.flatnonzero(area == number) for number in range(len(setup.control))]
        if setup.totals:
            knots, log_growth = setup.official_path(np.array([people[own].sum(axis=0) for own in members]), seed)
        if rates:
            assert shares is not None, "the config has `age_sex` if it has rates"
            refuse_coarse_bands(shares.bands)
            rates = replace(rates, pyramid=np.array([shares.by_band(own, people[own]) for own in members]))
            if not (setup.totals or projection.growth or projection.regions):
                knots, log_growth = setup.natural_path(shares.bands, rates, seed)
    forecast = Forecast(
        surveyed=np.array(setup.surveyed),
        target=np.array(projection.target),
        span=setup.span,
        area=area,
        control=setup.control,
        knots=knots,
        log_growth=log_growth,
        to_target=np.empty(0),
    )
    to_target = Outlook(shares, forecast, rates, seed, [projection.target]).growth(np.arange(len(area)), 0)
    forecast = replace(forecast, to_target=to_target.astype(np.float32))
    drift = Scales.of(projection.local_sd, _rough_people(plan))
    return replace(plan.grown(to_target), forecast=forecast, drift=drift, rates=rates)
