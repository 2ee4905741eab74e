"""The words inside an answer, in the reader's language. Column names and users' own text stay as they are."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from peoplegrid.language import retell, tr
from peoplegrid.query import wording


def answer_retold(
    columns: dict[str, Any], keys: pd.DataFrame, is_our_row: np.ndarray, is_rest: np.ndarray
) -> tuple[dict[str, Any], pd.DataFrame]:
    """An answer's columns, which have a value for each row, and its id columns, which have one for each zone."""
    told = columns | {"id": labels_retold(columns["id"], is_our_row)}
    told |= {name: all_retold(columns[name]) for name in ("note", "counted", "class") if name in columns}
    keys = keys.copy()
    if not keys.columns.empty:
        keys[keys.columns[-1]] = labels_retold(keys.iloc[:, -1].to_numpy(), is_rest)
    return told, keys


def all_retold(texts: np.ndarray) -> np.ndarray:
    """Plain text, in English too: libraries that write tables do not all take a subclass of `str`."""
    retell_once = functools.cache(retell)
    return np.array([retell_once(text) for text in texts], object)


def labels_retold(labels: np.ndarray, is_ours: np.ndarray) -> np.ndarray:
    """Ids or keys, of which those of subtotals and of the people in no catchment end in a word of ours."""
    told = np.array(labels, object)
    for row in np.flatnonzero(is_ours):
        for word in (wording.TOTAL, wording.NOT_REACHED):
            if labels[row].endswith(word):
                told[row] = labels[row].removesuffix(word) + tr(word)
    return told
