"""Subtotals over the leading id columns. Each is a zone of its own: the union of its parts."""

import geopandas as gpd
import numpy as np
import pandas as pd

from peoplegrid.query import wording
from peoplegrid.query.ids import BETWEEN
from peoplegrid.query.options import Counting, Question
from peoplegrid.query.zones import Zones, add_note, merge


def needs_subtotals(asked: Counting, *, for_workbook: bool) -> bool:
    """Whole numbers are rounded from the total down, so they need subtotals to be the same in every format."""
    if asked.subtotals is not None:
        return asked.subtotals
    return for_workbook or (isinstance(asked, Question) and asked.whole)


def rows_asked_for(table: gpd.GeoDataFrame, zones: Zones, asked: Counting) -> gpd.GeoDataFrame:
    """An answer without the subtotals that nobody asked for, which would be counted again in the sum of a column."""
    if asked.subtotals or not zones.is_subtotal.any():
        return table
    return table[~table["subtotal"]].drop(columns="subtotal")


def with_subtotals(zones: Zones) -> Zones:
    """The zones, then the subtotals from the smallest level to the largest, and then the total.

    There are none where the leading columns only tell zones apart, and gather no two of them. A zone whose name at some
    level is empty belongs to the next larger subtotal.
    """
    names, n_zones = list(zones.keys.columns), len(zones.ids)
    if len(names) < 2 or not zones.keys.iloc[:, 0].duplicated().any():
        return zones
    for depth in reversed(range(len(names))):
        leading = zones.keys[names[:depth]]
        parts = np.flatnonzero((zones.parent < 0) & (leading != "").all(axis=1).to_numpy())
        if not len(parts):
            continue
        labels = [BETWEEN.join([*row, wording.TOTAL]) for row in leading.iloc[parts].to_numpy()]
        subtotal, ids = pd.factorize(np.array(labels, object))
        keys = leading.iloc[parts[np.unique(subtotal, return_index=True)[1]]].reindex(columns=names, fill_value="")
        first, areas = len(zones.ids), merge(zones.areas[parts], subtotal, len(ids))
        zones = zones.extended(ids, keys, areas, np.full(len(ids), None, object), is_rest=False)
        zones.parent[parts] = first + subtotal
    for zone in np.flatnonzero(pd.isna(zones.areas[:n_zones]) & ~zones.is_rest[:n_zones]):
        while (zone := zones.parent[zone]) >= 0 and wording.INCOMPLETE not in zones.notes[zone]:
            add_note(zones.notes, [zone], wording.INCOMPLETE)
    return zones
