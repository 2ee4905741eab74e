"""Subtotals over the leading id columns. Each is a zone of its own: the union of its parts."""

import numpy as np
import pandas as pd

from peoplegrid.language import stored, tr
from peoplegrid.query.ids import BETWEEN
from peoplegrid.query.zones import Zones, add_note, merge


def with_subtotals(zones: Zones) -> Zones:
    """The zones, then the subtotals from the smallest level to the largest, and then the total.

    There are none where the leading columns only tell zones apart, and gather no two of them. A zone whose name at some
    level is empty belongs to the next larger subtotal.
    """
    names = list(zones.keys.columns)
    if len(names) < 2 or not zones.keys.iloc[:, 0].duplicated().any():
        return zones
    for depth in reversed(range(len(names))):
        leading = zones.keys[names[:depth]]
        parts = np.flatnonzero((zones.parent < 0) & (leading != "").all(axis=1).to_numpy())
        if not len(parts):
            continue
        labels = [BETWEEN.join([*row, tr("total")]) for row in leading.iloc[parts].to_numpy()]
        subtotal, ids = pd.factorize(np.array(labels, object))
        keys = leading.iloc[parts[np.unique(subtotal, return_index=True)[1]]].reindex(columns=names, fill_value="")
        first, areas = len(zones.ids), merge(zones.areas[parts], subtotal, len(ids))
        zones = zones.extended(ids, keys, areas, np.full(len(ids), None, object), is_rest=False)
        zones.parent[parts] = first + subtotal
    is_lacking = zones.or_its_subtotals(pd.isna(zones.areas) & ~zones.is_rest & ~zones.is_subtotal)
    incomplete = stored("it leaves out a zone that has no estimate")
    add_note(zones.notes, np.flatnonzero(is_lacking & zones.is_subtotal), incomplete)
    return zones
