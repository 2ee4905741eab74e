"""The rows of one zone: its people are carried to each date, divided by age and sex, and turned into any quantity."""

import numpy as np

from peoplegrid.population.ages import OwnPyramid, expected_by_group
from peoplegrid.population.asked import Asked
from peoplegrid.population.dates import Carried, Drifts, ZoneDrift
from peoplegrid.population.derived import Base
from peoplegrid.population.predicted import Predicted
from peoplegrid.population.zone import DrawnZone, Rows


def divide(store: Predicted, drifts: Drifts | None, asked: Asked, zone: DrawnZone) -> Rows:
    """Without `drifts`, the zone grows exactly as it is expected to."""
    if asked.is_plain:
        return Rows(zone.expected.sum(axis=0, keepdims=True), zone.people[None].astype(float))
    expected, people = np.empty((2, asked.n_groups, asked.n_dates, len(zone.people)))
    carried = Carried(store, asked, zone.group, zone.expected)
    drift = ZoneDrift(drifts, zone) if drifts else None
    pyramid = OwnPyramid(zone, carried, drift) if asked.needs_ages and zone.people.any() else None
    for date in range(asked.n_dates):
        total, factor, count = carried.total(date), np.ones(len(zone.people)), zone.people
        if drift:
            factor = drift.factor(asked.years[date])
            count = drift.count(total * factor)
        expected[:, date] = expected_by_group(carried, date, total)
        people[:, date] = pyramid.divide(count, date) if pyramid else count
        for group, quantity in asked.derived.items():
            base = Base(expected[group, date], people[group, date], carried.growth_of_parts(date), factor)
            expected[group, date], people[group, date] = quantity.in_zone(store, zone, base)
    return Rows(expected.reshape(asked.n_rows, -1), people.reshape(asked.n_rows, -1))
