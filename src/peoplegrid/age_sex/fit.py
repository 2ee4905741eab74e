"""Draws of shares, fitted to counts of clusters or taken from a table."""

import logging
import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cmdstanpy
import numpy as np

from peoplegrid.age_sex.bands import STREAM, Band, Local
from peoplegrid.age_sex.gradients import Gradients, fit_gradients
from peoplegrid.age_sex.patterns import PRIOR_PEOPLE, Patterns
from peoplegrid.age_sex.places import (
    NestedPlaces,
    fullest_visits,
    occupied_units,
    parents,
    represented,
    totals,
    unit_people,
)
from peoplegrid.config.age_sex import AgeSex
from peoplegrid.core.errors import InputError
from peoplegrid.model.stan.sampling import sample
from peoplegrid.model.stan.toolchain import compiled
from peoplegrid.prepare.prepared import Prepared

log = logging.getLogger(__name__)

WARMUP, SAMPLES = 50, 200  # of each chain; effects are drawn afresh for every draw, so variances may repeat
NATIONAL_STEP = 0.2  # as `neighbour_difference`, between the nation and its smoothed pyramid
MINOR = 0.5  # the prior step of a unit's own effect and of places above clusters, over that of regions and clusters
LOCAL_PATTERNS = 14  # rougher patterns cancel within any group wider than a band
LEAST_UNEXPLAINED = 0.5  # of the variation between places within a unit, once tilts are mapped
TABLE_PLACES = (500, 100_000)  # people in a cluster and a district, for variation that a table cannot show
MAX_BYTES, MIN_DRAWS = 64e6, 200  # of the stored shares


@dataclass(frozen=True)
class Fitted:
    units: np.ndarray  # these three are as in Shares
    values: np.ndarray
    local: Local
    diagnostics: dict[str, Any]  # both are empty for a table
    parameters: dict[str, np.ndarray]  # (chain, iteration)
    gradients: Gradients | None = None
    crowding: np.ndarray | None = None


@dataclass(frozen=True)
class Observed:
    """The survey as the model sees it."""

    score: np.ndarray  # (regions, types, patterns)
    noise: np.ndarray  # (regions, types, scales + 1); see Places.means
    parents: list[np.ndarray]  # from the smallest level upwards

    @property
    def surveyed(self) -> np.ndarray:
        return self.noise[..., -1] > 0


def kept_draws(draws: int, units: int, bands: int) -> int:
    return min(draws, max(MIN_DRAWS, int(MAX_BYTES / (4 * units * bands))))


def fit_shares(
    prepared: Prepared,
    bands: Sequence[Band],
    counts: np.ndarray,
    settings: AgeSex,
    *,
    depth: int,
    draws: int,
    seed: int,
    threads: int,
) -> Fitted:
    """Fit to (clusters, bands) counts, for units that are `depth` levels below the nation."""
    labels, step = prepared.labels, settings.neighbour_difference
    clusters = prepared.survey.clusters.assign(aged=counts.sum(axis=1))
    aged = clusters["aged"].to_numpy()
    used = fullest_visits(clusters, aged, (aged > 0) & (represented(clusters) > 0))
    if used.sum() < 2:
        raise InputError("Fewer than two clusters have people with ages. Give a table of shares, with `kind: shares`.")
    clusters, counts = clusters[used], counts[used]
    # A cluster weighs as much as its people, also where only some of them were asked their age.
    aged, weight = aged[used], represented(clusters)
    shares = counts / aged[:, None]
    effective = weight.sum() ** 2 / (weight**2 / aged).sum()
    patterns = Patterns.around(bands, effective * np.average(shares, axis=0, weights=weight))
    places = NestedPlaces.find(prepared, clusters, depth)
    patterns = patterns.turned(*places.covariance(patterns.scores(shares), aged))
    scores, edges = patterns.scores(shares), patterns.edges
    clumping = places.clumping(scores, aged)
    aged = aged / clumping
    score, noise = (a.reshape(-1, len(labels.types), a.shape[1]) for a in places.means(scores, aged, weight))
    observed = Observed(score, noise, parents(labels, depth))

    several = len(labels.types) > 1
    sources = [*reversed(labels.levels[:depth]), "nation", "type", "type in region", *places.names]
    steps = step * np.array(
        [*[1] * depth, 0, several, MINOR * several * (depth > 0), 1, *[MINOR] * len(places.codes[1:])]
    )
    smoothness = np.add.reduceat(patterns.variance, edges[:-1]) / np.diff(edges)
    prior = np.outer(steps**2, smoothness)
    prior[depth] = NATIONAL_STEP**2 * smoothness + 1 / PRIOR_PEOPLE
    learned = np.flatnonzero(steps)

    occupied, units = occupied_units(prepared, depth)
    kept, sampler = kept_draws(draws, len(occupied), len(bands)), settings.sampler
    iterations = min(kept, sampler.chains * (sampler.samples or SAMPLES))
    data = stan_data(observed, places.scatter(scores, aged), edges, prior, learned, math.ceil(kept / iterations))
    model = compiled("age_sex")
    rounded = _rounded(model, data, seed)
    sampled = sample(
        model,
        data | rounded,
        sampler=sampler,
        warmup=WARMUP if rounded else 10 * WARMUP,
        samples=SAMPLES,
        seed=seed,
        threads=threads,
        draws=iterations,
        inits=1.0,
        metric="unit_e" if rounded else "diag_e",
        checked=["log_sd_ratio"],
        section="age_sex",
    )

    variance = np.repeat(sampled.thinned("variance"), np.diff(edges), axis=2)
    type_effect = sampled.thinned("type_effect")
    values, rng = np.empty((len(occupied), len(bands), kept), np.float32), np.random.default_rng([seed, STREAM])
    for chunk in np.array_split(np.arange(kept), min(kept, values.size // 2_000_000 + 1)):
        copy, i = np.divmod(chunk, iterations)
        drawn = patterns.shares(draw_scores(observed, variance[i], type_effect[i, copy], occupied, rng))
        values[:, :, chunk] = drawn.reshape(-1, len(chunk), len(bands)).swapaxes(1, 2)

    within = variance[:, depth + 3 :, :LOCAL_PATTERNS].mean(axis=0)
    gradients, crowding = None, places.crowding(clusters, scores[:, :LOCAL_PATTERNS], aged)
    if found := fit_gradients(prepared, clusters, patterns, scores, aged, depth):
        gradients, explained = found
        # What the tilts explain is no longer chance. It is taken from the scales above clusters.
        above = within[1:, : len(explained)]
        above *= np.maximum(1 - explained / np.maximum(above.sum(axis=0), 1e-300), LEAST_UNEXPLAINED)
    within[0] += (clumping - 1) / places.size[0, 0]
    people = np.maximum(1, unit_people(prepared, depth)[occupied])
    ratio = sampled.chains["variance"] @ np.diff(edges) / patterns.variance.sum()
    parameters = {f"neighbour_difference[{sources[row]}]": np.sqrt(ratio[:, :, row]) for row in learned}
    local = Local(patterns.change[:, :LOCAL_PATTERNS], within, places.size[occupied], people)
    return Fitted(units, values, local, sampled.diagnostics | {"clumping": clumping}, parameters, gradients, crowding)


def _rounded(model: cmdstanpy.CmdStanModel, data: dict[str, Any], seed: int) -> dict[str, np.ndarray]:
    """A normal approximation's centre and spread, which spare the sampler most of its warm-up; none if it fails."""
    with tempfile.TemporaryDirectory(prefix="peoplegrid-stan-") as folder, cmdstanpy.disable_logging():
        try:
            search = {"inits": 0, "require_converged": False}
            normal = model.laplace_sample(data, draws=600, seed=seed, output_dir=folder, opt_args=search)
            log_sd_ratio = normal.stan_variable("log_sd_ratio")
            spread = np.linalg.cholesky(np.cov(log_sd_ratio.T))
        except (RuntimeError, ValueError) as error:
            log.info("Sampling starts without a normal approximation: %s", error)
            return {}
    return {"centre": log_sd_ratio.mean(axis=0), "spread": spread} if np.isfinite(spread).all() else {}


def stan_data(
    observed: Observed,
    scatter: tuple[np.ndarray, np.ndarray, np.ndarray],
    edges: np.ndarray,
    prior: np.ndarray,
    learned: np.ndarray,
    copies: int,
) -> dict[str, Any]:
    """The data of stan/age_sex.stan, which leaves out regions without clusters."""
    regions = nodes = np.flatnonzero(observed.surveyed.any(axis=1))
    sizes, links = [len(nodes)], []
    for parent in observed.parents:
        nodes, link = np.unique(parent[nodes], return_inverse=True)
        sizes.append(len(nodes))
        links += list(link + 1)
    surveyed = observed.surveyed[regions]
    noise = np.where(surveyed[..., None], observed.noise[regions], 1)
    squares, expected, freedom = scatter
    # A log standard deviation is the sum of a part for its source, one for its set of patterns, and its own.
    sets = np.arange(len(edges) - 1)
    alike = 0.3**2 * 0.8 ** np.abs(sets - sets[:, None])
    free = np.diag((0.2 + 0.4 * 0.7**sets) ** 2)  # real differences lie mostly along a few smooth patterns
    covariance = np.kron(0.3**2 + alike + free, np.ones((len(learned),) * 2))
    covariance += np.kron(0.3**2 + alike + free, np.eye(len(learned)))
    return {
        "T": surveyed.shape[1],
        "L": len(sizes),
        "nodes": sizes,
        "parent": links,
        "J": noise.shape[2] - 1,
        "K": edges[-1],
        "S": len(sets),
        "first": edges + 1,
        "surveyed": surveyed.astype(float),
        "score": observed.score[regions].swapaxes(0, 1),
        "noise": noise.swapaxes(0, 1).reshape(surveyed.size, -1),
        "N": len(freedom),
        "scatter": np.add.reduceat(squares, edges[:-1], axis=1),
        "scatter_noise": expected,
        "freedom": freedom,
        "prior_variance": prior,
        "V": len(learned),
        "learned": learned + 1,
        "whiten": np.linalg.inv(np.linalg.cholesky(covariance)),
        "centre": np.zeros(len(covariance)),
        "spread": 0.3 * np.eye(len(covariance)),
        "copies": copies,
    }


def draw_scores(
    observed: Observed, variance: np.ndarray, type_effect: np.ndarray, units: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw the effects that Stan integrated out, and return the scores of `units`, (units, draws, patterns).

    `units` are `unit_codes`, and include all that were surveyed.
    `variance` is (draws, sources, patterns) and `type_effect` (draws, types, patterns). Evidence is gathered up the
    tree of regions and effects are drawn on the way down, so a place without clusters varies around its parent.
    """
    n_regions, n_types = observed.surveyed.shape
    region, kind = np.divmod(units, n_types)
    depth, variance, types = len(observed.parents), variance.swapaxes(0, 1), type_effect.swapaxes(0, 1)[kind]
    own, score, noise = variance[depth + 2], observed.score[region, kind, None], observed.noise[region, kind]
    total = own + np.tensordot(noise[:, :-1], variance[depth + 3 :], 1) + noise[:, -1, None, None]
    precision = np.divide(1, total, out=np.zeros_like(total), where=observed.surveyed[region, kind, None, None])

    evidence = [(totals(region, precision, n_regions), totals(region, precision * (score - types), n_regions))]
    for level, parent in enumerate(observed.parents):
        weight, pull = evidence[-1]
        inflation = 1 + variance[level] * weight
        evidence.append((totals(parent, weight / inflation), totals(parent, pull / inflation)))
    mean = np.zeros((1, *own.shape))
    for level in range(depth, -1, -1):
        weight, pull = evidence[level]
        mean = mean[observed.parents[level]] if level < depth else mean
        left = variance[level] / (1 + variance[level] * weight)
        mean = mean + left * (pull - weight * mean) + np.sqrt(left) * rng.standard_normal(mean.shape)
    mean, gain = mean[region] + types, own * precision
    return mean + gain * (score - mean) + np.sqrt(own * (1 - gain)) * rng.standard_normal(mean.shape)


def table_shares(
    prepared: Prepared, bands: Sequence[Band], table: np.ndarray, settings: AgeSex, *, depth: int, draws: int, seed: int
) -> Fitted:
    """Draws around a (regions, bands) table. Half of its error is common to all regions, as one census made them."""
    (occupied, units), rng = occupied_units(prepared, depth), np.random.default_rng([seed, STREAM])
    kept = kept_draws(draws, len(occupied), len(bands))
    patterns = Patterns.around(bands, 1e6 * table.mean(axis=0))
    loadings = patterns.change * np.sqrt(patterns.variance / patterns.variance.sum()) * settings.table_error
    common = rng.standard_normal((loadings.shape[1], kept))
    values = np.empty((len(table), len(bands), kept), np.float32)
    for region, shares in enumerate(table):
        error = loadings @ (common + rng.standard_normal(common.shape)) / np.sqrt(2)
        drawn = shares[:, None] * np.exp(error - error.mean(axis=1, keepdims=True))
        drawn /= drawn.sum(axis=0)
        for _ in range(5):  # so that the mean of the draws is the table's figure
            drawn *= (shares / np.maximum(drawn.mean(axis=1), 1e-300))[:, None]
            drawn /= drawn.sum(axis=0)
        values[region] = drawn
    steps = settings.neighbour_difference * np.array([1, MINOR])
    people = np.maximum(1, unit_people(prepared, depth)[occupied])
    local = Local(
        patterns.change[:, :LOCAL_PATTERNS],
        np.outer(steps**2, patterns.variance[:LOCAL_PATTERNS]),
        np.tile(np.array(TABLE_PLACES, float), (len(people), 1)),
        people,
    )
    return Fitted(units, values[occupied // len(units)], local, {}, {})
