"""What the rasters need of the map's date: the shares of their groups then, and the drift of cells since the survey."""

import numpy as np

from peoplegrid.forecast.drift import AgeDrift, Values, heavy_tailed, mean_one, noise_of_places
from peoplegrid.population.counts import Headcount
from peoplegrid.population.plan import Plan


def cell_drift_variance(plan: Plan, people: np.ndarray) -> np.ndarray:
    """That of the log of `drift_factors`, for intervals that come from moments and not from draws."""
    if plan.forecast is None or plan.drift is None:
        return np.zeros((), np.float32)
    return np.square(plan.drift.sd(people, plan.forecast.target - plan.forecast.surveyed), dtype=np.float32)


def drift_factors(
    plan: Plan,
    people: np.ndarray,
    keys: np.ndarray,
    pinned: Values = 0,
    counted_after: Values = 0,
    dates: np.ndarray | None = None,
) -> np.ndarray:
    """(places, draws or 1): the drift of places with these mean `people` until `dates`, or else until the map's date.

    `keys` select each place's noise. `pinned` and `counted_after` are as in `Headcount`.
    """
    if plan.forecast is None or plan.drift is None:
        return np.ones((len(people), 1), np.float32)
    years = (plan.forecast.target if dates is None else dates) - plan.forecast.surveyed
    sd = plan.drift.sd(people, years, pinned, counted_after)
    return mean_one(sd[:, None] * heavy_tailed(noise_of_places(plan.recipe.bank, keys.astype(np.int64))))


def drifted(plan: Plan, drawn: Headcount, keys: np.ndarray) -> np.ndarray:
    """The (places, draws) counts, with their drift until the map's date."""
    if plan.drift is None:
        return drawn.people
    factor = drift_factors(plan, drawn.people.mean(axis=1), keys, drawn.pinned, drawn.counted_after)
    return np.rint(drawn.people * factor).astype(np.int64)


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
