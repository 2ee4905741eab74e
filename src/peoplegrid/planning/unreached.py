"""The zones of the people whom no facility reaches, each under the name of its larger area, such as a district."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from peoplegrid.geo.grid import Grid
from peoplegrid.io.columns import has_column, label_key, text
from peoplegrid.language import stored, tr
from peoplegrid.query.ids import BETWEEN
from peoplegrid.query.zones import Zones, add_note, merge


def with_unreached(zones: Zones, leftovers: dict[int, shapely.Geometry], names: np.ndarray, grid: Grid) -> Zones:
    """`leftovers` is the land in no catchment by region, and `names` is from `larger_areas`."""
    rows = pd.DataFrame([[*names[region], tr("not reached")] for region in leftovers])
    zone, ids = pd.factorize(np.array([BETWEEN.join(filter(None, row)) for row in rows.to_numpy()], object))
    areas = merge(np.array([area or None for area in leftovers.values()], object), zone, len(ids))
    keys = rows.iloc[np.unique(zone, return_index=True)[1], : zones.keys.shape[1]].set_axis(zones.keys.columns, axis=1)
    shown = gpd.GeoSeries(areas, crs=grid.crs).to_crs(zones.geometry.crs).to_numpy()
    zones = zones.extended(ids, keys, areas, shown, is_rest=True)
    add_note(zones.notes, np.flatnonzero(zones.is_rest), stored("these people are in no catchment"))
    return zones


def larger_areas(regions: pd.DataFrame, home: np.ndarray, keys: pd.DataFrame) -> tuple[np.ndarray, dict[int, str]]:
    """What the areas of `within` are called in the leading id columns. `home` and `keys` have a row for each facility.

    Returns the names, (regions + 1, columns), whose last row is empty and stands for the land outside all regions. With
    them come the facilities that are listed under one region and stand in another, each with the name of that other.
    """
    names = np.full((len(regions) + 1, keys.shape[1]), "", object)
    strays: dict[int, str] = {}
    placed = np.flatnonzero(home >= 0)
    for level, (column, values) in enumerate(keys.items()):
        own, region = values.to_numpy()[placed], home[placed]
        spelling = {label_key(name): name for name in values}
        names[:-1, level] = [spelling.get(label_key(name), name) for name in _listed(regions, str(column), own, region)]
        listed = names[region, level]
        is_stray = (own != listed) & (own != "") & (listed != "") & pd.Index(own).isin(names[:-1, level])
        strays |= dict(zip(placed[is_stray].tolist(), listed[is_stray], strict=True))
        for number, found in pd.Series(own[~is_stray]).groupby(region[~is_stray]).unique().items():
            if len(found) == 1 and found[0]:  # the facilities' spelling puts its row under their subtotal
                names[number, level] = found[0]
    return names, strays


def _listed(regions: pd.DataFrame, column: str, own: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The regions' column of that name, or else the first that agrees with most of the facilities in them."""
    if has_column(regions, column):
        return text(regions, column)
    wanted = np.array([label_key(name) for name in own], object)
    for other in regions.columns.drop("geometry", errors="ignore"):
        values = text(regions, other)
        if (np.array([label_key(name) for name in values], object)[region] == wanted).sum() > len(own) / 2:
            return values
    return np.full(len(regions), "", object)
