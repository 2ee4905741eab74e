"""The sampling frame: every area that the survey could have drawn."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from peoplegrid.config.survey import SurveyConfig
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings
from peoplegrid.geo.coverage import cover
from peoplegrid.geo.packed import Packed
from peoplegrid.geo.windows import covered, in_runs, under
from peoplegrid.io.columns import has_column, label_key, text
from peoplegrid.io.origins import origin, refuse
from peoplegrid.io.placing import centre_cells, misplaced, note_repairs, on_grid, refuse_faults
from peoplegrid.io.vectors import read_features, to_grid
from peoplegrid.prepare.context import with_layers
from peoplegrid.prepare.outlines import with_outlines
from peoplegrid.prepare.prepared import FRAME_LAYER, Frame, Prepared

SLIVER = 0.01  # of a cell; the frame must cover more of it to hold it
# The layer takes one value for each class of areas, in which so many clusters are expected. A knot of its effect then
# points to a class, and never to the one area that has a surveyed value.
CLUSTERS_IN_CLASS = 5


def read_frame(survey: SurveyConfig, findings: Findings) -> gpd.GeoDataFrame:
    assert survey.frame is not None
    frame = read_features(survey.frame, [survey.frame.id] if survey.frame.id else [])
    note_repairs(frame, findings)
    refuse_faults(frame)
    is_flat = shapely.get_dimensions(frame.geometry.to_numpy()) < 2
    refuse(frame, is_flat, "it is not a polygon", "Give the outline of every area in `survey.frame`")
    return frame


def joined_to_frame(rows: pd.DataFrame, survey: SurveyConfig, frame: gpd.GeoDataFrame) -> pd.DataFrame:
    """The survey's rows with the frame's outlines, weights and strata, wherever it has none of its own."""
    assert survey.frame is not None
    column = survey.frame.id or survey.id
    is_located = isinstance(rows, gpd.GeoDataFrame) and (
        survey.radius or survey.displacement or (shapely.get_dimensions(rows.geometry.to_numpy()) == 2).any()
    )
    if not is_located:
        rows = with_outlines(rows, survey.id, frame, column, [])
    for name in filter(None, (survey.weight, survey.stratum)):
        if not has_column(rows, name) and has_column(frame, name):
            values = dict(zip(map(label_key, text(frame, column)), text(frame, name), strict=True))
            rows = rows.assign(**{name: [values.get(label_key(one), "") for one in text(rows, survey.id)]})
    return rows


def with_frame(prepared: Prepared, frame: gpd.GeoDataFrame, survey: SurveyConfig) -> Prepared:
    """Add the frame's size, its outlines, and a layer of the exposure of its areas. The cells must be in order of key.

    Enumeration areas are cut to hold like numbers of people, so one with little exposure has many people for each unit.
    """
    cells, grid = prepared.cells, prepared.grid
    assert cells is not None and grid is not None and prepared.mapped is not None and survey.frame is not None
    placed, column = to_grid(frame, grid), survey.frame.id or survey.id
    if not on_grid(placed, grid).any():
        raise misplaced(frame, grid)
    area = pd.factorize(text(frame, column))[0] if has_column(frame, column) else np.arange(len(frame))
    shapes, keys = placed.geometry.to_numpy(), cells.keys(grid.width)
    runs = cover(grid, shapes)
    run, cell = under(runs, keys, grid.width)
    owner, share = area[runs.owner[run]], runs.share[run]
    exposure = np.bincount(owner, share * cells.exposure[cell], area.max() + 1)

    is_mapped = exposure > 0
    is_mapped[area[in_runs(prepared.mapped, centre_cells(placed, grid), grid.width)]] = True
    n_clusters = prepared.survey.clusters["id"].nunique()
    if is_mapped.sum() < n_clusters:
        raise InputError(
            f"{origin(frame).name} has {is_mapped.sum():,} areas on the map, and the survey has {n_clusters:,}. Give "
            "every area that could have been drawn as `survey.frame`, each with an id of its own."
        )

    value = _by_class(np.log(exposure[exposure > 0]), n_clusters // CLUSTERS_IN_CLASS)
    of_area = np.zeros(len(exposure))
    of_area[exposure > 0] = value
    held, layer = (np.bincount(cell, part, len(keys)) for part in (share, share * of_area[owner]))
    layer = np.where(held > SLIVER, layer / np.maximum(held, SLIVER), np.median(value))[:, None]
    drawn_from = Frame(int(is_mapped.sum()), covered(runs, grid.width, SLIVER), Packed.of(shapes))
    return replace(with_layers(prepared, [FRAME_LAYER], layer), frame=drawn_from)


def _by_class(values: np.ndarray, n_classes: int) -> np.ndarray:
    """Each value's mean over its class. The classes are of equal size."""
    order, rounded = np.argsort(values), np.empty(len(values))
    for own in np.array_split(order, np.clip(n_classes, 1, len(values))):
        rounded[own] = values[own].mean()
    return rounded
