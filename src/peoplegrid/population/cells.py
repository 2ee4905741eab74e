"""What the rasters need of the map's date: the shares of their groups then, and the drift of cells since the survey."""

import numpy as np

from peoplegrid.forecast.drift import AgeDrift, Values, heavy_tailed, mean_one, noise_of_places
from peoplegrid.population.plan import Plan


def cell_drift_variance(plan: Plan, people: np.ndarray) -> np.ndarray:
    """That of the log people of cells with these means. Count noise is drawn after it."""
    if plan.forecast is None or plan.drift is None:
        return np.zeros((), np.float32)
    return np.square(plan.drift.sd(people, plan.forecast.target - plan.forecast.surveyed), dtype=np.float32)


def drifted(
    plan: Plan,
    people: np.ndarray,
    keys: np.ndarray,
    pinned: Values = 0,
    counted_after: Values = 0,
    dates: np.ndarray | None = None,
) -> np.ndarray:
    """(places, draws) counts, with the drift of places of their size until `dates`, or else until the map's date.

    `pinned` and `counted_after` are as in `Headcount`.
    """
    if plan.forecast is None or plan.drift is None:
        return people
    years = (plan.forecast.target if dates is None else dates) - plan.forecast.surveyed
    sd = plan.drift.sd(people.mean(axis=1), years, pinned, counted_after)
    factor = mean_one(sd[:, None] * heavy_tailed(noise_of_places(plan.recipe.bank, keys.astype(np.int64))))
    return np.asarray(np.rint(people * factor), np.int64)


def group_shares(plan: Plan, groups: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each age-sex group that has rasters: its share in groups of cells, (groups, draws); and the variance of the
    log of that share between their cells, (groups,)."""
    shares, forecast, outlook = plan.shares, plan.forecast, plan.outlook
    if shares is None or outlook.slices is None:
        return {}
    slices, ageing = outlook.slices, None
    if forecast and plan.drift:
        drift = AgeDrift.over(shares.bands, float(forecast.target - forecast.surveyed), has_cohorts=bool(plan.rates))
        ageing = drift.loadings(float(plan.drift.ages_sd(0)))
    area = forecast.area[groups] if forecast else np.zeros(len(groups), int)
    in_band = slices.band == np.arange(len(shares.bands))[:, None]
    found = {}
    for name, whole, chosen in zip(shares.groups, slices.whole, slices.chosen, strict=True):
        share, variance = np.empty((len(groups), shares.draws), np.float32), np.empty(len(groups), np.float32)
        for number in np.unique(area).tolist():
            (stage,), own = outlook.stages(number), area == number
            held = whole[:, None] + (in_band & chosen) @ stage.slice_share  # of each band, at the map's date
            weights = held * stage.factor if stage.transition is None else stage.transition.T @ (held * stage.factor)
            share[own] = shares.weighted(groups[own], weights)
            variance[own] = np.log1p(shares.cell_variance(groups[own], held.mean(axis=1), ageing))
        found[name] = (share / forecast.to_target[groups] if forecast else share), variance
    return found
