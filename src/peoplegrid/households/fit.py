"""Fitting households, given the people and the exposure of each cluster. docs/methods.md has the model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from peoplegrid.age_sex.places import NestedPlaces, densities, fullest_visits, unit_codes
from peoplegrid.core.errors import FitError
from peoplegrid.core.seeds import secret_generator
from peoplegrid.households.mixed import RandomIntercepts
from peoplegrid.households.rates import STREAM, Households
from peoplegrid.model.groups import Groups
from peoplegrid.model.observations import count_variance, log_count
from peoplegrid.model.weights import bootstrap_weights, survey_weights
from peoplegrid.prepare.prepared import Prepared

# Typical standard deviations of log household size. Each has a lognormal prior, whose log has the sd SD_SPREAD.
TYPE_SD, REGION_SD, BLOCK_SD, CLUSTER_SD, SD_SPREAD = 0.1, 0.05, 0.04, 0.06, 0.7
NATION_SD = 1.0  # fixed, around the survey's own ratio
SIZE_CV, SIZE_CV_SPREAD = 0.5, 0.3  # between the households of one place
# The weight of people against exposure has a normal prior around 1, cut to this range.
PEOPLE_WEIGHTS, PEOPLE_WEIGHT_SD = (0.2, 1.0), 0.5
GROSS = 5  # a mean size this many times the median, or this part of it, is taken for a slip in one of the two counts
STEP = 0.1  # in a log sd or the weight, for the slope and the curvature of the posterior
MOST_GAIN, SEARCHES = 0.01, 8  # the mode is found once neither a search nor a step gains this much log posterior
MOST_VALUES = 10_000_000  # clusters × draws that are in memory at once


@dataclass(frozen=True)
class HouseholdFit:
    rates: Households  # `per_exposure` gives households as the survey counted them, before undercount and growth
    parameters: dict[str, float]
    search: dict[str, float]  # how the search for the mode ended
    left_out: list[str]  # the ids of the clusters whose households are implausible
    clusters: pd.DataFrame  # those that were fitted, with their `fitted` households and the `sd` of the log about them


def fit_households(
    prepared: Prepared, pairs: np.ndarray, counted: np.ndarray, n_draws: int, *, uses_exposure: bool, seed: int
) -> HouseholdFit:
    """Rates for (groups, 2) `pairs` of a type and a region, and the exposure of `prepared.cells`.

    `counted` is `Adjustments.mean_counted`: the people counted in each cluster for each person at the fit's date.
    """
    labels, cells = prepared.labels, prepared.cells
    assert cells is not None
    rows = prepared.survey.clusters
    is_plausible = _plausible(rows)
    used = fullest_visits(rows, rows["households"].to_numpy(float), is_plausible)
    clusters, density = rows[used], densities(prepared)
    exposure = clusters["exposure"].to_numpy() * density[clusters["type"]]
    data = _Data.of(clusters, exposure * counted[used] / counted.mean())

    places = NestedPlaces.find(prepared, clusters.assign(aged=clusters["count"]), len(labels.levels))
    types, regions = prepared.resident_types(pairs[:, 0]), pairs[:, 1]
    surveyed = clusters[["type", "region"]].to_numpy().T
    groups = Groups.occupied(prepared).including(types, regions).including(*surveyed)
    group, (keys, typical) = groups.of(*surveyed), _group_terms(groups)
    blocks = [pd.factorize(code)[0] for code in places.codes[1:]]
    model = RandomIntercepts([key[group] for key in keys] + blocks, [code.max() + 1 for code in keys + blocks])
    typical += [(f"sd[{name}]", BLOCK_SD) for name in places.names[1:]]
    names, sds = zip(*typical, ("sd[cluster]", CLUSTER_SD), ("size_cv", SIZE_CV), strict=True)
    weight, variance, search = _estimate(model, data, np.array(sds), uses_exposure)

    rng = secret_generator([seed, STREAM], data.households)

    def draw_rates(n: int) -> np.ndarray:
        effects = model.draw(data.response(weight), variance[:-2], data.noise(weight, *variance[-2:]), n, rng)
        rate = np.exp(np.sum([effect[key] for effect, key in zip(effects, keys, strict=False)], axis=0))
        # A fit on the log scale gives a hamlet as much say as a city, so each draw is scaled to the survey's total.
        resampled = bootstrap_weights(clusters, n, rng)
        return np.asarray(rate * (data.households @ resampled) / (data.blend(weight) @ (resampled * rate[group])))

    batch = max(1, MOST_VALUES // len(clusters))
    rate = np.hstack([draw_rates(min(batch, n_draws - done)) for done in range(0, n_draws, batch)])
    fitted = rate.mean(axis=1)[group] * data.blend(weight)
    local_variance = variance[len(keys) : -2].sum() + data.noise(weight, *variance[-2:])
    rate = rate[groups.of(types, regions)]
    of_people = np.where(types == pairs[:, 0], weight, 1)[:, None]  # squares have no exposure to follow
    rates = Households(
        per_person=(of_people * rate).astype(np.float32),
        per_exposure=((1 - of_people) * rate).astype(np.float32),
        exposure=(cells.exposure * density[cells.type]).astype(np.float32),
        place_people=places.size[unit_codes(labels, len(labels.levels))[types, regions]],
        place_variance=np.append(variance[-2], variance[len(keys) : -2]),
        count_variance=np.array(variance[-1]),
    )
    survey_weight = survey_weights(clusters)
    size = survey_weight @ data.people / (survey_weight @ data.households)
    return HouseholdFit(
        rates=rates,
        parameters={"mean_size": size, "people_weight": weight} | dict(zip(names, np.sqrt(variance[1:]), strict=True)),
        search=search,
        left_out=rows["id"][~is_plausible & rows["households"].notna()].tolist(),
        clusters=clusters.assign(fitted=fitted, sd=np.sqrt(local_variance)),
    )


def _plausible(clusters: pd.DataFrame) -> np.ndarray:
    """The clusters whose households are known, and believable beside their people."""
    people, households = clusters["count"].to_numpy(float), clusters["households"].to_numpy(float)
    size = np.median(people[households > 0] / households[households > 0])
    return np.asarray(np.abs(np.log((people / size + 1) / (households + 1))) < np.log(GROSS))


def _group_terms(groups: Groups) -> tuple[list[np.ndarray], list[tuple[str, float]]]:
    """Each term's level in every group, the nation's first; and the name and typical value of the others' sds."""
    labels = groups.labels
    levels = list(enumerate(labels.levels, 1))
    terms = [(False, depth, f"sd[region:{level}]", REGION_SD) for depth, level in levels]
    if len(labels.types) > 1:
        terms.append((True, 0, "sd[type]", TYPE_SD))
        terms += [(True, depth, f"sd[type:{level}]", REGION_SD / 2) for depth, level in levels]
    keys = [groups.keys(by_type, depth) for by_type, depth, *_ in terms]
    return [groups.keys(False, 0), *keys], [(name, sd) for *_, name, sd in terms]


@dataclass(frozen=True)
class _Data:
    """The clusters. `weight` is that of their people against their exposure."""

    households: np.ndarray
    people: np.ndarray
    exposure: np.ndarray  # in people
    people_variance: np.ndarray  # of the log of a count that was scaled up

    @classmethod
    def of(cls, clusters: pd.DataFrame, exposure: np.ndarray) -> "_Data":
        people = clusters["count"].to_numpy(float)
        exposure = np.where(exposure > 0, exposure, people)
        return cls(clusters["households"].to_numpy(float), people, exposure, count_variance(clusters))

    def blend(self, weight: float) -> np.ndarray:
        return weight * self.people + (1 - weight) * self.exposure

    def response(self, weight: float) -> np.ndarray:
        expected = self.blend(weight) * self.households.sum() / self.people.sum()
        return np.asarray(log_count(self.households) - log_count(expected))

    def noise(self, weight: float, cluster_variance: float, size_variance: float) -> np.ndarray:
        return cluster_variance + size_variance / (self.households + 0.5) + weight**2 * self.people_variance


def _estimate(
    model: RandomIntercepts, data: _Data, typical: np.ndarray, uses_exposure: bool
) -> tuple[float, np.ndarray, dict[str, float]]:
    """The weight of people at the mode; the mean variances of the terms, of clusters and of sizes; and the search."""
    spread = np.append(np.full(len(typical) - 1, SD_SPREAD), SIZE_CV_SPREAD)

    def loss(parameters: np.ndarray) -> float:
        weight, log_ratio = parameters[0], parameters[1:]
        variance = np.append(NATION_SD, typical * np.exp(log_ratio)) ** 2
        fit = model.log_likelihood(data.response(weight), variance[:-2], data.noise(weight, *variance[-2:]))
        return float((((log_ratio / spread) ** 2).sum() + ((weight - 1) / PEOPLE_WEIGHT_SD) ** 2) / 2 - fit)

    bounds = [PEOPLE_WEIGHTS if uses_exposure else (1, 1), *[(-4, 4)] * len(typical)]
    start = np.append(1.0, np.zeros(len(typical)))
    mode, curvature, search = _mode(loss, start, np.array(bounds))
    # Each log sd is about normal around its mode, so the variance is lognormal.
    variance = typical**2 * np.exp(2 * mode[1:] + 2 / np.maximum(curvature[1:], spread**-2))
    return float(mode[0]), np.append(NATION_SD**2, variance), search


def _mode(
    loss: Callable[[np.ndarray], float], point: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, dict[str, float]]:
    """Where `loss` is least; its curvature along each parameter that is not at a bound; and how the search ended.

    A large survey fixes some parameters far more tightly than others, and the optimiser then stalls and reports
    success. So each search is in posterior standard deviations, and is repeated until nothing more is gained.
    """

    def change(move: np.ndarray, origin: np.ndarray, sd: np.ndarray, at_origin: float) -> float:
        return loss(origin + sd * move) - at_origin

    steps, gain = STEP * np.eye(len(point)), np.inf
    for searches in range(SEARCHES):
        least, around = loss(point), np.clip([*(point + steps), *(point - steps)], *bounds.T)
        rise = np.array([loss(other) - least for other in around])
        curvature = rise.reshape(2, -1).sum(axis=0) / STEP**2
        if gain < MOST_GAIN and rise.min() > -MOST_GAIN:
            return point, curvature, {"searches": searches, "last_gain": float(gain)}
        sd = np.maximum(curvature, 1) ** -0.5
        room, options = ((bounds.T - point) / sd).T, {"eps": 1e-4, "ftol": 1e-5}
        found = minimize(change, np.zeros_like(point), (point, sd, least), "L-BFGS-B", bounds=room, options=options)
        point, gain = np.clip(point + sd * found.x, *bounds.T), -found.fun
    raise FitError(
        "The fit of household size did not converge, so nothing is made from it. Look for impossible values in the "
        "column `survey.households`, or use fewer settlement types or levels of `regions`."
    )
