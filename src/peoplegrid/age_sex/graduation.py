"""Graduation: dividing the people of each band among single years of age, smoothly and with an error.

Arrays by single year are (2, AGES, ...), with females first. The last age stands for all older ones.
"""

from collections.abc import Callable, Sequence

import numpy as np

from peoplegrid.age_sex.bands import STREAM, Band
from peoplegrid.age_sex.groups import Ages

AGES = 101
AGE = np.arange(AGES) + 0.5
FEMALE, MALE = range(2)
# The log of a typical share that survives to each age (Gompertz). It shapes the open band, and the sexes of the old.
LOG_SURVIVAL = -np.outer([0.0004, 0.00065], np.exp(0.092 * AGE))
SLOPE_PENALTY, SEX_PENALTY = 0.003, 0.01  # beside 1 for curvature; they decide only what the bands leave open
NEWTON_STEPS = 12
# The error of the log of a single year's people: its sd, and the years of age over which it stays alike.
ERRORS = ((0.025, 0.1), (0.05, 4), (0.12, 15))
SEASON_SD = 0.08  # of the births in a month, over the year's mean
LOCAL_SLOPE_SD = 0.012  # between places: of the change in log people for each year of age, inside a band


def _cover(ranges: Sequence[Ages], integral: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """(ranges, 2 × AGES): a density's integral over the part of each sex and single year that lies in each range."""
    shares = np.zeros((len(ranges), 2, AGES))
    for row, (sex, start, end) in zip(shares, ranges, strict=True):
        first, last = ((age - np.arange(AGES)).clip(0, 1) for age in (min(start / 12, AGES - 1), end / 12))
        row[[sex != "m", sex != "f"]] = integral(last) - integral(first)
    return shares.reshape(len(ranges), 2 * AGES)


def people_in(ranges: Sequence[Ages], ages: np.ndarray, seed: int) -> np.ndarray:
    """(ranges, draws), from draws by single year. Births have a season, of unknown time and strength."""
    waves = SEASON_SD / (2 * np.pi) * np.random.default_rng([seed, 2, STREAM]).standard_normal((2, ages.shape[1]))
    sine = _cover(ranges, lambda part: np.sin(2 * np.pi * part))
    cosine = _cover(ranges, lambda part: np.cos(2 * np.pi * part))
    return np.asarray(_cover(ranges, np.asarray) @ ages + waves[0] * (sine @ ages) + waves[1] * (cosine @ ages))


def band_cover(bands: Sequence[Band]) -> np.ndarray:
    """1 where a band holds a sex and single year, (bands, 2 × AGES)."""
    return _cover([Ages.of(band) for band in bands], np.asarray)


def graduate(bands: Sequence[Band], people: np.ndarray) -> np.ndarray:
    """The smoothest pyramid by single year that has these people in its bands, (2 × AGES,).

    This is a penalised composite link model: the curvature of log people over age is least, given the bands' sums.
    """
    members, eye = band_cover(bands), np.eye(AGES)
    slope, curvature = np.diff(eye, axis=0), np.diff(eye, 2, axis=0)
    penalty = np.kron(np.eye(2), curvature.T @ curvature + SLOPE_PENALTY * slope.T @ slope)
    if any(not band.sex for band in bands):
        penalty += SEX_PENALTY * np.kron([[1, -1], [-1, 1]], eye)
    wanted = np.log(np.maximum(people / people.sum(), 1e-6))
    departure = np.zeros(2 * AGES)
    for _ in range(NEWTON_STEPS):
        density = np.exp(LOG_SURVIVAL.ravel() + departure)
        sums = members @ density
        gradient = members * density / sums[:, None]
        system = np.block([[penalty, gradient.T], [gradient, -1e-6 * np.eye(len(bands))]])
        known = np.append(np.zeros(2 * AGES), wanted - np.log(sums) + gradient @ departure)
        departure = np.linalg.solve(system, known)[: 2 * AGES]
    return _scaled(members, np.exp(LOG_SURVIVAL.ravel() + departure)[:, None], people[:, None])[:, 0]


def single_years(bands: Sequence[Band], people: np.ndarray, seed: int) -> np.ndarray:
    """Draws by single year, (2 × AGES, draws), that add up to (bands, draws) people. All places share the error."""
    rng = np.random.default_rng([seed, 1, STREAM])
    error = np.sum([sd * smooth_noise(years, people.shape[1], rng) for sd, years in ERRORS], axis=0)
    shape = graduate(bands, people.mean(axis=1) + 1e-9)[:, None] * np.tile(np.exp(error), (2, 1))
    return _scaled(band_cover(bands), shape, people)


def smooth_noise(years: float, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Standard normal (AGES, draws) noise whose correlation falls to 0.6 between ages that are `years` apart."""
    correlation = np.exp(-0.5 * ((AGE - AGE[:, None]) / years) ** 2)
    return np.asarray(np.linalg.cholesky(correlation + 1e-6 * np.eye(AGES)) @ rng.standard_normal((AGES, draws)))


def _scaled(members: np.ndarray, shape: np.ndarray, people: np.ndarray) -> np.ndarray:
    return np.asarray(shape * (members.T @ (people / (members @ shape))))
