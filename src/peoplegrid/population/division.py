"""The rows of one zone: its people are carried to each date, divided by age and sex, and turned into any quantity."""

import numpy as np

from peoplegrid.population.ages import OwnPyramid, expected_by_group
from peoplegrid.population.asked import Asked
from peoplegrid.population.dates import Carried, Drifts, ZoneDrift
from peoplegrid.population.derived import Base
from peoplegrid.population.predicted import Predicted
from peoplegrid.population.zone import DrawnZone, Rows


def divide(store: Predicted, drifts: Drifts | None, asked: Asked, zone: DrawnZone) -> Rows:
    """`drifts` is that of the store, if it has dates."""
    n_draws, off = len(zone.people), zone.is_off_map
    if not (drifts or asked.n_rows > 1 or asked.needs_ages or asked.derived):  # there is nothing to divide
        off_map = np.array([zone.expected[off].sum() / n_draws])
        return zone.expected.sum(axis=0, keepdims=True), zone.people[None].astype(float), off_map
    shape = (asked.n_groups, asked.n_dates, n_draws)
    expected, people, off_map = np.empty(shape), np.empty(shape), np.zeros(shape[:2])
    whole = Carried(store, asked, zone.group, zone.expected)
    unmapped = Carried(store, asked, zone.group[off], zone.expected[off]) if off.any() else None
    drift = ZoneDrift(drifts, zone) if drifts else None
    pyramid = OwnPyramid(zone, whole, drift) if asked.needs_ages else None
    for date in range(asked.n_dates):
        total, factor, count = whole.total(date), np.ones(n_draws), zone.people
        if drift:
            factor = drift.factor(asked.years[date])
            count = drift.count(total * factor)
        expected[:, date] = expected_by_group(whole, date, total)
        people[:, date] = pyramid.divide(count, date) if pyramid else count
        if unmapped:
            off_map[:, date] = expected_by_group(unmapped, date, unmapped.total(date)).mean(axis=1)
        for group, quantity in asked.derived.items():
            row = group, date
            base = Base(expected[row], people[row], off_map[row], whole.growth_of_parts(date), factor)
            expected[row], people[row], off_map[row] = quantity.in_zone(store, zone, base)
    return expected.reshape(asked.n_rows, -1), people.reshape(asked.n_rows, -1), off_map.ravel()
