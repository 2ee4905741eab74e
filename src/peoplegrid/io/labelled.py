"""Reading Stata and SPSS files, whose columns may hold codes with value labels."""

from collections import Counter

import numpy as np
import pandas as pd

from peoplegrid.io.columns import ValueLabel, cell_text, label_key
from peoplegrid.io.locate import File


def read_labelled(file: File, encoding: str | None) -> pd.DataFrame:
    """The table with labels in place of codes. Each label remembers its code.

    Codes that share a label stay apart, as `Other (1)` and `Other (2)`. Values declared as missing are empty.
    """
    import pyreadstat

    read = pyreadstat.read_dta if file.suffix == ".dta" else pyreadstat.read_sav
    frame, about = read(str(file.path), encoding=encoding)
    assert isinstance(frame, pd.DataFrame)
    frame = frame.astype({name: "float32" for name, kind in about.readstat_variable_types.items() if kind == "float"})
    for name, given in about.variable_value_labels.items():
        labels = {cell_text(code): cell_text(label) for code, label in given.items() if cell_text(label)}
        uses = Counter(map(label_key, labels.values()))
        shown = {code: label if uses[label_key(label)] == 1 else f"{label} ({code})" for code, label in labels.items()}
        positions, values = pd.factorize(frame[name])
        codes = [cell_text(value) for value in values.to_numpy()]
        if not shown.keys().isdisjoint(codes):
            cells = np.array([*(_label(shown.get(code, code), code) for code in codes), None], object)
            frame[name] = pd.Series(cells[positions], frame.index, object)
    return frame


def _label(shown: str, code: str) -> ValueLabel:
    label = ValueLabel(shown)
    label.code = code
    return label
