"""Seeds of random numbers that are worked out from data."""

import hashlib
from collections.abc import Sequence

import numpy as np


def secret_generator(seed: Sequence[int], counts: np.ndarray) -> np.random.Generator:
    """A generator that only someone who has all of the survey's `counts` can repeat.

    A run's seed is published. If it alone gave the bootstrap weights, regressing the published draws on those weights
    would reveal each cluster's residual. If it gave the noise of the posterior draws, that noise could be taken out
    again, and the exact difference between two fits would show the cluster in which they differ.
    """
    return np.random.default_rng([*seed, *hashlib.sha256(counts.tobytes()).digest()])


def hashed(key: np.ndarray) -> np.ndarray:
    """A multiply-xorshift hash of int64 keys; the product wraps around. The answers of stored results depend on it."""
    mixed = (key + 1) * 0x2545F4914F6CDD1D
    return np.asarray(mixed ^ (mixed >> 29))
