"""Sets of zones, each made in its own way, which are answered as one table.

The command asks about one set. The map's table has one for each file, point, shape and boundary.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import geopandas as gpd
import numpy as np
import pandas as pd

from peoplegrid.geo.crs import LONLAT
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.overlaps import overlap_another
from peoplegrid.io.columns import free_names
from peoplegrid.planning.campaign import SLIVERS
from peoplegrid.planning.catchments import nearest_zones
from peoplegrid.planning.options import CatchmentZoning
from peoplegrid.planning.travel import Travel
from peoplegrid.query.features import as_features
from peoplegrid.query.ids import BETWEEN
from peoplegrid.query.inputs import file_name
from peoplegrid.query.zones import OVERLAPS, Zones, add_note, make_zones


@dataclass(frozen=True)
class ZoneSet:
    """Zones, and how they were made, which a workbook records."""

    zones: Zones
    travel: Travel | None
    zoning: CatchmentZoning
    file: str | None
    removed: Sequence[str] = ()  # the ids of the zones that the user left out
    renamed: Mapping[str, str] = field(default_factory=dict)  # the new id for each old one

    @classmethod
    def of(cls, features: gpd.GeoDataFrame, grid: Grid, zoning: CatchmentZoning, file: str | None = None) -> Self:
        """Any zone of the people who are not reached is named in the current language."""
        if zoning.nearest:
            return cls(*nearest_zones(features, grid, zoning), zoning, file)
        return cls(make_zones(features, grid, zoning), None, zoning, file)

    @classmethod
    def read(cls, given: Any, grid: Grid, zoning: CatchmentZoning) -> Self:
        """From a file, or anything else that `as_features` takes."""
        return cls.of(as_features(given, zoning.id, zoning.as_source()), grid, zoning, file_name(given))


def joined(sets: list[Zones]) -> Zones:
    """One after another. Each keeps its own subtotals and total, and no row adds them up, since they may overlap."""
    if len(sets) == 1:
        return sets[0]
    ids, areas, notes, is_rest, is_shared, is_subtotal = (
        np.concatenate([getattr(zones, name) for zones in sets])
        for name in ("ids", "areas", "notes", "is_rest", "is_shared", "is_subtotal")
    )
    # Neighbours overlap by slivers once their outlines have been projected.
    overlaps = overlap_another(np.where(is_subtotal, np.array(None), areas), least=SLIVERS)
    add_note(notes, np.flatnonzero(overlaps), OVERLAPS)
    starts = np.cumsum([0, *(len(zones.ids) for zones in sets[:-1])]).tolist()
    parents = [np.where(zones.parent < 0, -1, start + zones.parent) for start, zones in zip(starts, sets, strict=True)]
    names = [np.full(len(zones.ids), "", object) if zones.names is None else zones.names for zones in sets]
    return Zones(
        ids=ids,
        keys=_aligned_keys(sets),
        areas=areas,
        notes=notes,
        attributes=pd.concat([zones.attributes for zones in sets], ignore_index=True),
        geometry=gpd.GeoSeries(np.concatenate([one.geometry.to_crs(LONLAT).to_numpy() for one in sets]), crs=LONLAT),
        is_rest=is_rest,
        is_shared=is_shared,
        parent=np.concatenate(parents),
        starts=tuple(starts),
        names=np.concatenate(names) if any(zones.names is not None for zones in sets) else None,
    )


def _aligned_keys(sets: list[Zones]) -> pd.DataFrame:
    """A column for each level of larger areas, and a last one that has every zone's own name."""
    depth = max(zones.keys.shape[1] for zones in sets)
    if not depth:
        return pd.DataFrame(index=range(sum(len(zones.ids) for zones in sets)))
    headings: list[list[str]] = [[] for _ in range(depth)]
    blocks = [np.full((len(zones.ids), depth), "", object) for zones in sets]
    for zones, block in zip(sets, blocks, strict=True):
        block[:, -1] = zones.ids
        for level, (name, values) in enumerate(zones.keys.items()):
            column = -1 if level == zones.keys.shape[1] - 1 else level
            block[:, column] = values
            headings[column].append(str(name))
    names = [BETWEEN.join(dict.fromkeys(own)) for own in headings]
    return pd.DataFrame(np.vstack(blocks), columns=free_names(names, []), dtype=object)
