"""Known totals that cannot be mapped. `peoplegrid check` asks this before the fit, and the plan asks again."""

import geopandas as gpd
import numpy as np
import shapely

from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import some
from peoplegrid.forecast.inputs import refuse_outside
from peoplegrid.geo.grid import Grid
from peoplegrid.io.origins import origin
from peoplegrid.population.overlay import SMALL

MOST_FACTORS = 100_000_000  # areas × draws


def refuse_too_many_factors(n_areas: int, draws: int) -> None:
    if n_areas * draws > MOST_FACTORS:
        raise InputError(
            f"{n_areas:,} known totals at {draws:,} draws are more than the limit of {MOST_FACTORS:,} factors. "
            f"Set `predict.draws` to {MOST_FACTORS // n_areas} or fewer, or count larger areas."
        )


def refuse_areas_without_cells(counted: gpd.GeoDataFrame, grid: Grid, habitable: np.ndarray) -> None:
    """`habitable` is each area's number of cells in which the map can put people. A sliver is not enough."""
    cells = shapely.area(counted.geometry.to_numpy()) / (grid.cell_width * grid.cell_height)
    if len(ids := counted["id"][(counted["count"] > 0) & (habitable <= SMALL * np.minimum(1, cells))]):
        raise InputError(
            f"{origin(counted).name}: areas {some(ids)} have people but no settled cell to place them in. "
            "Mend the exposure or the outline, merge each with a neighbour, or leave its count empty."
        )


def refuse_dates_outside(span: np.ndarray, dates: np.ndarray) -> None:
    for date in (dates.min(), dates.max()):
        refuse_outside(span, date, "`known_totals.date`")
