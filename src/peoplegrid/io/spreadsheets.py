"""What a worksheet is to hold, and writing CSV files in which a spreadsheet shows users' names as they are."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

_FORMULA = re.compile(r"(?![+-]?[\d.,]+\Z)\s*[=+@-]|[\t\r]")


@dataclass(frozen=True)
class Column:
    heading: str
    values: "pd.Series"
    number_format: str | None = None
    above: str = ""  # a heading that it shares with its neighbours
    wrap_at: int = 0  # characters: the width of a column of prose


@dataclass(frozen=True)
class Worksheet:
    name: str
    columns: list[Column]
    frozen_columns: int = 0
    title: str = ""
    strong_rows: "np.ndarray | None" = None  # bool: shown in bold, on a tint


def as_text(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running a name as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_csv(table: "pd.DataFrame", path: Path, float_format: str = "%.15g") -> None:
    """UTF-8. Excel needs a byte-order mark to read it as such; plain ASCII needs none, and gets none."""
    table = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        table[name] = table[name].astype(object).map(as_text)
    content = table.rename(columns=as_text).to_csv(index=False, float_format=float_format)
    path.write_bytes(content.encode("ascii" if content.isascii() else "utf-8-sig"))
