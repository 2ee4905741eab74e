"""Reading areas whose population has been counted."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from peoplegrid.config.layers import Regions
from peoplegrid.config.survey import KnownTotals
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings, some
from peoplegrid.geo.grid import Grid
from peoplegrid.io.columns import has_column, numbers, refuse_merged, text, years, yes_or_no
from peoplegrid.io.origins import origin, refuse, refuse_each, with_origin
from peoplegrid.io.placing import lacking_shapes, overlapping, remedy_for
from peoplegrid.io.tables import read_table
from peoplegrid.io.vectors import read_rows, to_grid
from peoplegrid.prepare.missing_codes import refuse_coded_counts
from peoplegrid.prepare.outlines import read_outlines, with_counted_outlines
from peoplegrid.prepare.total_rows import unfiltered, without_totals

MISFIT = 0.2  # of the smaller area; small neighbours whose outlines were simplified one by one overlap by up to this


def read_known_totals(
    config: KnownTotals, grid: Grid, regions: Regions | None = None, findings: Findings | None = None
) -> gpd.GeoDataFrame:
    """One row for each counted area: id, count, se (0 where exact), is_floor, any date, and geometry on the grid."""
    findings = findings or Findings()
    features = counted_features(config, regions, findings)
    placed = to_grid(features, grid)
    shapes, ids = placed.geometry.to_numpy(), area_ids(features, config)
    areas = _totals(features, config, ids)
    parts = pd.Series(shapes).groupby(ids).indices
    whole = np.array([shapely.union_all(shapes[parts[name]]) for name in areas.index.tolist()], object)
    faults = Findings()
    with faults.collect():
        on_grid = shapely.area(shapely.intersection(whole, shapely.box(*grid.bounds)))
        if (off := pd.Index(ids).isin(areas.index[~(on_grid > 0.5 * shapely.area(whole))])).any():
            problem = "the area lies mostly or wholly off the grid, so its people cannot be placed"
            refuse(features, off, problem, remedy_for(features[off], grid), ids)
    outlines, names = (shapes, ids) if config.add_parts else (whole, areas.index.to_numpy())
    misfits = overlapping(outlines, names)
    if misfits and (pairs := overlapping(outlines, names, MISFIT)):
        faults.errors.append(
            f"{origin(features).name}: counted areas overlap ({some(pairs)}), so their totals could contradict each "
            "other. Keep one level of areas, for example with `where`, or mend these outlines."
        )
    faults.raise_errors()
    if misfits:
        findings.warn(
            f"{origin(features).name}: outlines overlap a little ({some(misfits)}). Each area keeps its own total."
        )
    found = gpd.GeoDataFrame(areas.rename_axis("id").reset_index(), geometry=whole, crs=placed.crs)
    return with_origin(found, origin(features))


def listed_shapes(config: KnownTotals, grid: Grid, regions: Regions | None = None) -> np.ndarray:
    """The shape of every area, counted or not, in the grid's CRS."""
    rows = read_table(config, expect=[config.id]) if config.shapes else read_rows(config, [config.id])
    features = read_outlines(rows, config, regions) if _needs_outlines(rows, regions) else rows
    return np.asarray(to_grid(features, grid).geometry.to_numpy())


def area_ids(features: pd.DataFrame, config: KnownTotals) -> np.ndarray:
    if config.id == "id" and not has_column(features, "id"):
        return features.index.astype(str).to_numpy(object)
    return text(features, config.id)


def counted_features(config: KnownTotals, regions: Regions | None, findings: Findings) -> gpd.GeoDataFrame:
    """The features of the areas that have a count, with their values checked."""
    expect = [config.id, config.count, *config.where]
    features = read_table(unfiltered(config), expect=expect) if config.shapes else read_rows(unfiltered(config), expect)
    features = without_totals(features, config, config.id, config.count, findings)
    refuse_merged(features, config.count)
    ids, count = area_ids(features, config), numbers(features, config.count, of_people=True)
    has_count = pd.Series(~np.isnan(count)).groupby(ids).transform("any").to_numpy()  # in any feature of its area
    keep = ~np.isnan(count) | (has_count & (ids != ""))
    if not keep.any():
        raise InputError(f"{origin(features).name}: `{config.count}` is empty in every row. Enter the known totals.")
    features, ids, count = features[keep], ids[keep], count[keep]
    refuse_coded_counts(features, config.count, count)
    if _needs_outlines(features, regions):
        features = with_counted_outlines(features, config, regions)
    se = numbers(features, config.se) if config.se else np.zeros(len(ids))
    dimensions = shapely.get_dimensions(features.geometry.to_numpy())
    faults = [
        (ids == "", f"`{config.id}` is empty", "Give every area an id"),
        (count < 0, f"`{config.count}` is negative", "Leave it empty for an area that was not counted"),
        (np.isnan(count) & config.add_parts, "this part of a counted area has no count", "Enter it"),
        (se < 0, f"`{config.se}` is negative", "Give the standard error in people, or leave it empty if exact"),
        (np.isin(dimensions, (0, 1)), "it is not a polygon", "Give the outline of the counted area"),
    ]
    refuse_each(features, [*faults, *lacking_shapes(features)], ids)
    return features


def _needs_outlines(rows: pd.DataFrame, regions: Regions | None) -> bool:
    """A table's points, such as the areas' centres, give way to the outlines of `regions`."""
    if not isinstance(rows, gpd.GeoDataFrame):
        return True
    has_polygons = (shapely.get_dimensions(rows.geometry.to_numpy()) == 2).any()
    return bool(regions and regions.path and origin(rows).unit != "feature" and not has_polygons)


def _totals(features: pd.DataFrame, config: KnownTotals, ids: np.ndarray) -> pd.DataFrame:
    se = numbers(features, config.se) if config.se else np.zeros(len(ids))
    values = pd.DataFrame({"count": numbers(features, config.count), "variance": se**2})
    areas = values.groupby(ids, sort=False)
    if not config.add_parts:
        differ = (areas.transform("nunique") > 1).any(axis=1).to_numpy()
        remedy = "Repeat the area's total on each, or set `add_parts: true` if each holds the count of its own part"
        refuse(features, differ, "features of one area have contradictory totals", remedy, ids)
    totals = areas.sum() if config.add_parts else areas.first().fillna(0)
    is_counted = values["count"].notna().to_numpy()  # a feature with no count only adds its shape to an area
    is_floor = np.zeros(len(ids), bool)
    if config.complete:
        is_floor[is_counted] = ~yes_or_no(features[is_counted], config.complete)
    found = pd.DataFrame(
        {
            "count": totals["count"],
            "se": np.sqrt(totals["variance"]),
            "is_floor": pd.Series(is_floor).groupby(ids, sort=False).any(),
        }
    )
    if isinstance(config.date, str):
        dates = pd.Series(years(features[is_counted], config.date)).groupby(ids[is_counted])
        differ = (dates.transform("nunique") > 1).to_numpy()
        remedy = "Give the area one date, or its parts their own ids"
        refuse(features[is_counted], differ, "features of one area have different dates", remedy, ids[is_counted])
        return found.assign(date=dates.first())
    return found.assign(date=config.date) if config.date else found
