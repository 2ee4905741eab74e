"""The sampling frame: the user's polygons, or small areas that are cut from the map."""

import logging

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from peoplegrid.config.survey import SurveyConfig
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import some
from peoplegrid.geo.coverage import cover
from peoplegrid.io.columns import has_column, labels, numbers
from peoplegrid.io.origins import origin, refuse
from peoplegrid.io.placing import misplaced, overlapping, refuse_faults
from peoplegrid.io.vectors import to_grid
from peoplegrid.partition.areas import numbered
from peoplegrid.partition.cutting import Cutter
from peoplegrid.query.features import as_features
from peoplegrid.query.ids import zone_ids
from peoplegrid.query.inputs import open_features
from peoplegrid.survey_design.knowledge import Knowledge
from peoplegrid.survey_design.options import DesignOptions
from peoplegrid.survey_design.units import Land

log = logging.getLogger(__name__)
CELLS_IN_AREA = 4  # an area of the default frame holds as much as so many cells of the kind that most people live in
MOST_UNITS = 2_000_000
LEFT_OUT = 0.01  # of the exposure; a frame that misses more is worth a warning


def read_frame(
    asked: DesignOptions, survey: SurveyConfig | None, known: Knowledge
) -> tuple[gpd.GeoDataFrame, np.ndarray]:
    """The units that lie on the map, in the user's CRS; and their shapes in the grid's.

    They have `id` and `cost`, and `stratum` if the strata are a column of the frame.
    """
    if asked.frame is not None:
        features, id = open_features("frame", asked.frame), asked.id
    elif survey and survey.frame:
        features = as_features(survey.frame, survey.frame.id)
        id = asked.id or survey.frame.id or (survey.id if has_column(features, survey.id) else None)
    elif asked.id or isinstance(asked.cost_per_cluster, str):
        raise InputError("A column in `id` or `cost_per_cluster` needs a frame. Give `frame`, or set `survey.frame`.")
    else:
        shapes = _cut(known)
        columns = {"id": numbered(len(shapes)), "cost": asked.cost_per_cluster}
        return gpd.GeoDataFrame(columns, geometry=shapes, crs=known.land.grid.crs), shapes
    if features.empty:
        raise InputError(f"{origin(features).name} has no units. Check the file.")
    if len(features) > MOST_UNITS:
        raise InputError(f"{origin(features).name} has over {MOST_UNITS:,} units. Design each province by itself.")
    ids = zone_ids(features, id)[0]
    refuse_faults(features, ids)
    refuse(features, shapely.area(features.geometry.to_numpy()) == 0, "it is not a polygon", "Give outlines", ids)
    remedy = "Give each unit its own id, add the column of a larger area to `id`, or dissolve the unit's parts"
    refuse(features, pd.Index(ids).duplicated(keep=False), "duplicate ids", remedy, ids)
    given = asked.cost_per_cluster
    cost = numbers(features, given) if isinstance(given, str) else np.full(len(ids), given)
    refuse(features, ~(cost > 0), f"the cost `{given}` is not positive", "Fill it in", ids)
    shapes = to_grid(features, known.land.grid).geometry.to_numpy()
    is_mapped = _is_mapped(shapes, known.land)
    if not is_mapped.any():
        raise misplaced(features, known.land.grid)
    if not is_mapped.all():
        log.warning("Units of the frame that lie outside the mapped area are left out: %s.", some(ids[~is_mapped]))
    _check_coverage(shapes[is_mapped], ids[is_mapped], known.land, origin(features).name)
    frame = gpd.GeoDataFrame({"id": ids, "cost": cost}, geometry=features.geometry.to_numpy(), crs=features.crs)
    if asked.strata and (has_column(features, asked.strata) or not known.regions):
        frame["stratum"] = labels(features, asked.strata)
        is_empty = is_mapped & (frame["stratum"] == "")
        refuse(features, is_empty, f"the stratum `{asked.strata}` is empty", "Fill it in", ids)
    return frame[is_mapped].reset_index(drop=True), shapes[is_mapped]


def _is_mapped(shapes: np.ndarray, land: Land) -> np.ndarray:
    """Whether each shape touches a mapped cell."""
    runs, mapped, width = cover(land.grid, shapes), land.mapped, np.int64(land.grid.width)
    begun = np.searchsorted(mapped.row * width + mapped.start, runs.row * width + runs.stop, "left")
    ended = np.searchsorted(mapped.row * width + mapped.stop, runs.row * width + runs.start, "right")
    return np.bincount(runs.owner, begun > ended, len(shapes)) > 0


def _check_coverage(shapes: np.ndarray, ids: np.ndarray, land: Land, name: str) -> None:
    """Weights are right for the map only if the frame holds each place once."""
    cells = land.select(shapes)
    times, exposure = (
        np.bincount(cells.cell, cells.weight, len(land.keys)),
        land.exposure / land.exposure.sum(dtype=float),
    )
    if not times.any():
        raise InputError(f"{name} covers no exposure. Check that it and `exposure` are of one place.")
    if exposure @ np.maximum(times - 1, 0) > LEFT_OUT:
        pairs = some(overlapping(shapes, ids))
        raise InputError(f"{name}: units overlap ({pairs}), so people would be counted twice. Give units of one level.")
    if (missed := exposure @ np.maximum(1 - times, 0)) > LEFT_OUT:
        log.warning("%s leaves out %.0f%% of the exposure, which has no chance of being drawn.", name, 100 * missed)


def _cut(known: Knowledge) -> np.ndarray:
    land = known.land
    cutter = Cutter(land.grid, land.mapped, land.keys, land.exposure)
    if known.results:
        cutter = Cutter.of_map(known.results.store)
    return cutter.frame(CELLS_IN_AREA * float(np.average(cutter.people, weights=cutter.people)))
