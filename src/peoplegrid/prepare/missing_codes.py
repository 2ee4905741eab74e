"""Telling codes for an unknown answer, such as 999, from real counts and measurements."""

import re

import numpy as np
import pandas as pd
from scipy.special import gammainc

from peoplegrid.io.columns import text
from peoplegrid.io.origins import refuse

COUNT_CODES = re.compile(r"99+[89]")  # of clusters and areas, where 99 is an ordinary count
ANSWER_CODES = re.compile(r"-[1-9]|-?(?:9+[4-9]|88+|77+)")  # of any other question
APART = 3  # how many times as far from zero as any other value such a code is
CHANCE = 0.001


def looks_like_code(values: np.ndarray, codes: re.Pattern) -> np.ndarray:
    """Which values are spelled like a code, are well above the median, and are too frequent to be real.

    The values from half to twice a candidate give the number of rows that would have exactly its value by chance. It is
    a code if a Poisson count with that mean would reach its frequency with a probability below `CHANCE`.
    """
    candidates = [value for value in np.unique(values[values > 0]) if codes.fullmatch(f"{value:.15g}")]
    others = values[(values >= 0) & ~np.isin(values, candidates)]
    found = []
    for value in candidates:
        expected = np.count_nonzero((others >= value / 2) & (others <= 2 * value)) / (1.5 * value)
        is_high = len(others) > 0 and value > 2 * np.median(others)
        if is_high and gammainc(np.count_nonzero(values == value), expected) < CHANCE:
            found.append(value)
    return np.isin(values, found)


def codes_among(values: np.ndarray) -> list[float]:
    """The values of a measurement that are spelled like a code, and lie far beyond all others.

    Any negative one does so if the others are not negative, unless it is one digit on a short scale such as -1 to 1.
    """
    distinct = np.unique(values[~np.isnan(values)])
    is_spelled = np.array([bool(ANSWER_CODES.fullmatch(f"{value:.15g}")) for value in distinct], bool)
    others = distinct[~is_spelled]
    if not len(others):
        return []
    is_apart = (distinct < APART * min(others[0], 0)) | (distinct > APART * np.abs(others).max())
    return list(distinct[is_spelled & is_apart & ((distinct < -9) | (distinct > 0) | (len(others) > 10))])


def refuse_coded_counts(rows: pd.DataFrame, name: str, people: np.ndarray) -> None:
    remedy = "Enter the count, or leave the row out with `where`; if it is the real count, round it up to the thousand"
    problem = f"the count `{name}` looks like a code for unknown"
    refuse(rows, looks_like_code(people, COUNT_CODES), problem, remedy, text(rows, name))
