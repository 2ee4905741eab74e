"""Putting the survey's clusters on the grid, and refusing those that cannot be where they say."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from peoplegrid.config import Config
from peoplegrid.config.root import class_layers
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings, some
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import ALL, Field, Window, padded
from peoplegrid.io.origins import origin, refuse, shape_faults
from peoplegrid.io.placing import SWAPPED, centre_cells, on_grid, overlapping, refuse_faults, remedy_for
from peoplegrid.io.vectors import NO_SHAPE, to_grid
from peoplegrid.prepare.study_area import StudyArea
from peoplegrid.prepare.survey.clusters import Clusters
from peoplegrid.prepare.survey.layer_columns import has_region_columns

PROBES = 40  # clusters at which the exposure is read to see whether their coordinates are swapped
MARGIN = 20  # cells; a cluster that only just misses the grid is no sign of wrong coordinates


def place(config: Config, clusters: Clusters, study: StudyArea | None, findings: Findings) -> np.ndarray | None:
    """The clusters' shapes in the grid's CRS: None for one that has no place on it."""
    rows, ids, needed = clusters.rows, clusters.ids, _read_from_map(config, clusters)
    _check_shapes(config, clusters, needed, findings)
    if not study or not clusters.is_located:
        return None
    grid, name = study.grid, origin(rows).name
    has_shape, placed = shapely.get_num_coordinates(rows.geometry.to_numpy()) > 0, to_grid(rows, grid)
    off = has_shape & ~on_grid(placed, padded(grid, MARGIN if needed else 0))
    has_study_area = bool(config.grid and config.exposure.path)
    if off.any():
        remedy = remedy_for(rows[off], grid)
        if has_study_area:  # the survey may be of a larger place
            is_mistake = remedy == SWAPPED or off[has_shape].all()
        else:
            is_mistake = bool(needed) or off.mean() > 0.5
            if config.exposure.path and remedy != SWAPPED and not off[has_shape].all():
                remedy += ". To leave out the clusters beyond the exposure, set `grid.mastergrid` to its raster"
        refuse(rows, off & is_mistake, "the cluster does not overlap the grid", remedy, ids)
    shapes = placed.geometry.to_numpy().copy()
    shapes[off | ~has_shape] = None
    unplaced = ~has_shape if has_study_area else off | ~has_shape
    if not needed and unplaced.any():
        findings.warn(f"{name}: clusters {some(ids[unplaced])} have no place on the grid, and are fitted without one.")
    is_outline = ~pd.Index(ids).duplicated() & (np.asarray(clusters.table.get("displacement", 0)) == 0)
    if pairs := overlapping(shapes[is_outline], ids[is_outline]):
        findings.warn(f"{name}: clusters overlap ({some(pairs)}). Each is taken to have counted all of its area.")
    return shapes


def _read_from_map(config: Config, clusters: Clusters) -> list[str]:
    """The layers whose values for the clusters can only come from a path."""
    layers = [("exposure", config.exposure), *class_layers(config).items(), *config.covariates.items()]
    names = [name for name, layer in layers if not layer.column]
    needs_regions = config.regions and config.regions.path and not has_region_columns(config, clusters.rows)
    return [*names, "regions"] if needs_regions else names


def _check_shapes(config: Config, clusters: Clusters, needed: list[str], findings: Findings) -> None:
    rows, ids = clusters.rows, clusters.ids
    if not isinstance(rows, gpd.GeoDataFrame):
        if needed:
            raise InputError(
                f"{origin(rows).name} has no coordinates, so {some(needed)} cannot be read at its clusters. Give each "
                "a survey `column`, or give the survey shapes or `lon` and `lat` columns (`x` and `y` name others)."
            )
        return
    with findings.collect():
        garbled = ~np.isin(shape_faults(rows), ["", NO_SHAPE])
        refuse_faults(*((rows, ids) if needed else (rows[garbled], ids[garbled])))
    if not config.exposure.column:
        with findings.collect():
            flat = np.isin(shapely.get_dimensions(rows.geometry.to_numpy()), (0, 1))
            refuse(rows, flat, "the cluster has no area", "Give polygons, or set `survey.radius` in metres", ids)


def refuse_swapped(rows: gpd.GeoDataFrame, exposure: Field, grid: Grid) -> None:
    """Where longitudes and latitudes have the same range, as in Nigeria, swapped clusters still lie on the grid."""
    probes = rows.iloc[:: max(len(rows) // PROBES, 1)]

    def settled(swap: bool) -> float:
        places = [divmod(int(key), grid.width) for key in centre_cells(probes, grid, swap) if key >= 0]
        return sum(bool(exposure(Window(*place, 1, 1), ALL)[0] > 0) for place in places) / len(probes)

    if len(probes) >= 10 and (swapped := settled(True)) > 0.5 and swapped > settled(False) + 0.4:
        raise InputError(f"{origin(rows).name}: few clusters lie on settled cells. {SWAPPED}.")
