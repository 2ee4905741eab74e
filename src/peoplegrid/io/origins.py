"""Where a frame's rows came from, so that a message can name the file and the row."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import some
from peoplegrid.language import stored

ROW, FEATURE = stored("row"), stored("feature")  # what a frame's index counts
FAULT, REPAIRED = "_shape_fault", "_shape_repaired"  # the columns that reading adds to features, beside their geometry
Fault = tuple[np.ndarray, str, str]  # the rows that have it, the problem and the remedy


@dataclass(frozen=True)
class Origin:
    """The file that a frame came from. The frame's index counts its rows or features as the user sees them."""

    name: str = "the table"
    unit: str = ROW
    decimal: str | None = None  # as the config states it
    separator: str | None = None  # of a text table
    date_order: str | None = None


def origin(frame: pd.DataFrame, default: Origin | None = None) -> Origin:
    return frame.attrs.get("origin") or default or Origin()


def with_origin(frame: pd.DataFrame, about: Origin) -> pd.DataFrame:
    """pandas hands the origin on to every selection of the frame's rows or columns."""
    frame = frame.copy(deep=False)
    frame.attrs = {"origin": about}
    return frame


def attributes(features: pd.DataFrame) -> pd.DataFrame:
    """The user's own columns."""
    return features.drop(columns=["geometry", FAULT, REPAIRED], errors="ignore")


def shape_faults(features: pd.DataFrame) -> np.ndarray:
    """Why each feature has no shape; empty where it has one."""
    if FAULT not in features:
        return np.full(len(features), "", object)
    return features[FAULT].to_numpy(object, na_value="", copy=True)


def refuse(frame: pd.DataFrame, bad: ArrayLike, problem: str, remedy: str, values: Iterable | None = None) -> None:
    """Raise an error that names the file and the rows where `bad` holds, if any. It may be one value for all rows."""
    refuse_each(frame, [(np.broadcast_to(bad, len(frame)), problem, remedy)], values)


def refuse_each(frame: pd.DataFrame, faults: Iterable[Fault], values: Iterable | None = None) -> None:
    """The same for several kinds of fault, which are all reported at once."""
    if errors := [fault_in_rows(frame, bad, problem, remedy, values) for bad, problem, remedy in faults if bad.any()]:
        raise InputError(errors[0] if len(errors) == 1 else "\n".join(errors))  # joining loses a message's translation


def fault_in_rows(frame: pd.DataFrame, bad: np.ndarray, problem: str, remedy: str, values: Iterable | None) -> str:
    about, rows = origin(frame), [str(row) for row in frame.index[bad]]
    if values is not None:
        shown = np.asarray(values, dtype=object)[bad]
        rows = [f"{row} ({str(value)[:40]!r})" for row, value in zip(rows, shown, strict=True)]
    fault = stored("{name}, {unit} {rows}: {problem}. {remedy}.")
    listed = some(dict.fromkeys(rows))  # a row of a wide table has several values
    return fault.format(name=about.name, unit=about.unit, rows=listed, problem=problem, remedy=remedy)
