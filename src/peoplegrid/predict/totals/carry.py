"""Carrying counts from their own dates to the map's."""

import numpy as np

from peoplegrid.draws.generator import Selection
from peoplegrid.forecast.outlook import Outlook
from peoplegrid.population.plan import Plan


def growth_to_map(plan: Plan, areas: Selection, dates: np.ndarray) -> np.ndarray:
    """The (areas, draws) factor by which each area grows from its date. Its groups of cells may grow differently."""
    assert plan.forecast is not None
    to_target, distinct = plan.forecast.to_target, np.unique(dates[dates != plan.forecast.target])
    pairs, part = np.unique(areas.owner * len(to_target) + plan.cells.group[areas.cell], return_inverse=True)
    (area, group), order = np.divmod(pairs, len(to_target)), np.argsort(part, kind="stable")
    parts = Selection.by_owner(part[order], areas.cell[order], areas.weight[order], len(pairs))
    on_map = plan.expected(parts) + 1e-12  # an area that a draw leaves empty still grows
    outlook = Outlook(plan.shares, plan.forecast, plan.rates, plan.seed, distinct.tolist())
    when_counted = on_map.copy()
    for number, date in enumerate(distinct):
        own = dates[area] == date
        when_counted[own] *= outlook.growth(group[own], number) / to_target[group[own]]
    later, earlier = np.full((2, len(areas), plan.recipe.n_draws), 1e-300)
    np.add.at(later, area, on_map)
    np.add.at(earlier, area, when_counted)
    return np.asarray(later / earlier)
