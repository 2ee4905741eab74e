"""The columns in which draws of people are summarised, for zones and for held-out clusters alike."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

QUANTILES = (0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975)


def quantile_column(probability: float) -> str:
    """WorldPop's spelling: 0.025 is q025, 0.5 is q50."""
    return "q" + f"{probability:.10f}"[2:].rstrip("0").ljust(2, "0")


def summarise(expected: np.ndarray, people: np.ndarray, quantiles: Sequence[float] = QUANTILES) -> pd.DataFrame:
    """Summarise rows of draws. The mean comes from expected counts, so it adds up exactly across zones."""
    columns = {"mean": expected.mean(axis=1, dtype=np.float64), "sd": people.std(axis=1, ddof=1)}
    values = np.quantile(people, quantiles, axis=1, method="inverted_cdf")
    return pd.DataFrame(columns | {quantile_column(p): value for p, value in zip(quantiles, values, strict=True)})
