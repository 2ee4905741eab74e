"""Carrying a plan from the survey's date to the map's, and keeping what a query needs for any other date."""

import hashlib
from dataclasses import replace

import numpy as np

from peoplegrid.core.files import atomic, save_array, sha256_of, write_json
from peoplegrid.draws.generator import Selection, draw_sums
from peoplegrid.forecast.drift import Scales
from peoplegrid.forecast.inputs import Forecast
from peoplegrid.forecast.outlook import Outlook
from peoplegrid.forecast.setup import Setup, refuse_coarse_bands
from peoplegrid.predict.store import Store
from peoplegrid.predict.totals.known import Known

SAMPLE = 10_000  # cells


def people_by_group(plan: Store) -> np.ndarray:
    """Expected people, (groups, draws), under any known totals."""
    order, n_groups = np.argsort(plan.cells.group, kind="stable"), len(plan.recipe.group_level)
    groups = Selection.by_owner(plan.cells.group[order], order, np.ones(len(order)), n_groups)
    if known := Known.open(plan):
        return known.draw_cells(groups, [[0]] * n_groups).expected
    return draw_sums(plan.cells, plan.recipe, groups)


def _rough_people(plan: Store) -> float:
    """To the nearest power of two, from a sample of the cells."""
    stride = len(plan.cells.row) // SAMPLE + 1
    cell = np.arange(0, len(plan.cells.row), stride)
    sample = Selection(cell, np.full(len(cell), float(stride)), np.array([0, len(cell)]))
    return float(2 ** np.round(np.log2(draw_sums(plan.cells, plan.recipe, sample, noisy=False).mean() + 1)))


def add_forecast(plan: Store, setup: Setup, yearly: np.ndarray, people: np.ndarray | None = None) -> None:
    """`yearly` is the fit's (rates, draws) log growth. `people` takes the place of the plan's `people_by_group`."""
    projection, shares, seed, rates = setup.projection, plan.shares, plan.about["seed"], setup.rates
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
            rates.save(plan.folder / "rates")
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
        local_sd=np.array(projection.local_sd),
        people=np.array(_rough_people(plan)),
        counted_at_target=np.array(False),
    )
    to_target = Outlook(shares, forecast, rates, seed, [projection.target]).growth(np.arange(len(area)), 0)
    replace(forecast, to_target=to_target.astype(np.float32)).save(plan.folder / "forecast")
    Scales.of(projection.local_sd, float(forecast.people)).save(plan.folder / "forecast" / "drift")

    changed = {plan.recipe.file_of("group_level", plan.folder / "recipe"): plan.recipe.group_level + np.log(to_target)}
    if plan.households:
        changed[plan.folder / "households" / "per_exposure.npy"] = plan.households.per_exposure * to_target
    for path, table in changed.items():
        with atomic(path) as scratch:
            save_array(scratch, table.astype(np.float32))
    added = "".join(sha256_of(path) for path in (plan.folder / "forecast", plan.folder / "rates") if path.exists())
    fingerprint = hashlib.sha256(f"{plan.about['fingerprint']} {added}".encode()).hexdigest()
    write_json(plan.folder / "store.json", plan.about | {"fingerprint": fingerprint})
