"""Joining a table of counts to the outlines of its areas."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from peoplegrid.config.layers import Regions
from peoplegrid.config.survey import KnownTotals
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import some
from peoplegrid.io.columns import find_column, has_column, label_keys, matching, spelled_as, text
from peoplegrid.io.locate import locate
from peoplegrid.io.origins import attributes, origin, refuse, with_origin
from peoplegrid.io.placing import refuse_faults
from peoplegrid.io.vectors import read_features


def with_counted_outlines(rows: pd.DataFrame, config: KnownTotals, regions: Regions | None) -> gpd.GeoDataFrame:
    """Known totals, with their outlines from `known_totals.shapes` or else `regions`."""
    levels = regions.levels if regions else []
    outlines = read_outlines(rows, config, regions)
    column = config.shapes.id if config.shapes and config.shapes.id else _id_column(rows, config.id, outlines, levels)
    return with_outlines(rows, config.id, outlines, column, levels)


def with_outlines(
    rows: pd.DataFrame, id: str, outlines: gpd.GeoDataFrame, column: str, levels: list[str]
) -> gpd.GeoDataFrame:
    """The rows, each with the union of the outlines whose `column` is its `id`.

    Areas that share a name are told apart by the larger `levels` that both files have. Their ids are then written as
    `North/Central`.
    """
    ids, names = text(rows, id), _keys(spelled_as(rows, id, outlines, column))
    known = _keys(text(outlines, column))
    remedy = f"Spell it as there ({some(sorted(set(text(outlines, column))))}), or leave the row out with `where`"
    problem = f"no outline in {origin(outlines).name} has this `{column}`"
    refuse(rows, ~names.isin(known[known != ""]), problem, remedy, ids)

    depth = levels.index(found[0]) if (found := matching(levels, column)) else 0
    for level in reversed([level for level in levels[:depth] if has_column(outlines, level)]):
        parents = _keys(text(outlines, level))
        shared = known[parents.groupby(known).transform("nunique") > 1]
        if not (unclear := names.isin(shared).to_numpy()).any():
            continue
        if not has_column(rows, level):
            problem = f"areas of this name lie in more than one `{level}` of {origin(outlines).name}"
            refuse(rows, unclear, problem, f"Add a column `{level}`, or join by a code that differs", ids)
        known = known.mask(known.isin(shared), parents + "/" + known)
        names = names.mask(unclear, _keys(text(rows, level)) + "/" + names)
        ids = np.where(unclear, text(rows, level) + "/" + ids, ids)
        refuse(rows, ~names.isin(known), f"no outline has this `{level}` and `{column}`", "Correct the row", ids)

    used = known.isin(names).to_numpy()
    refuse_faults(outlines[used], text(outlines, column)[used])
    parts = pd.Series(outlines.geometry.to_numpy())[used].groupby(known[used])
    whole = {name: shapely.union_all(group.to_numpy()) for name, group in parts}
    table = attributes(rows).assign(**{find_column(rows, id): ids})
    joined = gpd.GeoDataFrame(table, geometry=[whole[name] for name in names], crs=outlines.crs)
    return with_origin(joined, origin(rows))


def _keys(values: np.ndarray) -> pd.Series:
    return pd.Series(label_keys(values), dtype=object)


def read_outlines(rows: pd.DataFrame, config: KnownTotals, regions: Regions | None) -> gpd.GeoDataFrame:
    if config.shapes:
        return read_features(config.shapes, [config.shapes.id or config.id])
    if regions and regions.path and not any(file.is_raster for file in locate(regions)):
        return read_features(regions, regions.levels)
    raise InputError(
        f"{origin(rows).name} has no outlines, and there are no polygons in `regions` to join it to. "
        "Name a file of them, as in `known_totals.shapes: {path: admin.gpkg, id: pcode}`."
    )


def _id_column(rows: pd.DataFrame, name: str, outlines: gpd.GeoDataFrame, levels: list[str]) -> str:
    """The outlines' column of the same name, or else the level of regions that holds most of the ids."""
    if has_column(outlines, name):
        return name
    ids = _keys(text(rows, name))
    held = {level: ids.isin(_keys(text(outlines, level))).sum() for level in levels if has_column(outlines, level)}
    best = [level for level, n in held.items() if n == max(held.values()) > 0]
    if len(best) != 1:
        raise InputError(
            f"{origin(outlines).name} has no column `{name}` to join {origin(rows).name} by. Set `known_totals.shapes` "
            f"to its `path` and the `id` that matches: one of {some(attributes(outlines), 30)}."
        )
    return best[0]
