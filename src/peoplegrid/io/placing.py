"""Whether features lie where they should: on the grid, and not on each other."""

import geopandas as gpd
import numpy as np
import shapely

from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import SHOWN, Findings, some
from peoplegrid.geo.crs import project_to_grid
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import keys_at
from peoplegrid.io.origins import REPAIRED, Fault, origin, refuse_each, shape_faults
from peoplegrid.language import stored

SLIVER = 0.01  # of the smaller shape: an overlap below this is the usual misfit of boundaries
SWAPPED = stored("Latitude and longitude seem to be swapped: put longitude (x) first")


def centre_cells(features: gpd.GeoDataFrame, grid: Grid, swap: bool = False) -> np.ndarray:
    """The key of the cell at a point inside each feature, or -1 off the grid. With `swap`, as if x were y."""
    x, y = shapely.bounds(shapely.point_on_surface(features.geometry.to_numpy()))[:, :2].T
    return keys_at(grid, *grid.position(*project_to_grid(*((y, x) if swap else (x, y)), features.crs, grid)))


def remedy_for(features: gpd.GeoDataFrame, grid: Grid) -> str:
    """What to do about features that are off the grid."""
    if (centre_cells(features, grid, swap=True) >= 0).mean() >= 0.5:
        return SWAPPED
    remedy = stored("Check the coordinates and their CRS (read as {crs}), and that the layers cover one place")
    return remedy.format(crs=features.crs.name)


def misplaced(features: gpd.GeoDataFrame, grid: Grid) -> InputError:
    return InputError(f"{origin(features).name} does not overlap the grid. {remedy_for(features, grid)}.")


def on_grid(placed: gpd.GeoDataFrame, grid: Grid) -> np.ndarray:
    """Which features, in the grid's CRS, touch it."""
    return shapely.intersects(placed.geometry.to_numpy(), shapely.box(*grid.bounds))


def lacking_shapes(features: gpd.GeoDataFrame) -> list[Fault]:
    """The features without a shape, by reason. Those of any further reasons go together."""
    shapes, remedy = features.geometry.to_numpy(), "Mend or remove it"
    lacking = shapely.is_missing(shapes) | shapely.is_empty(shapes)
    reasons = np.array([fault or "its shape is empty" for fault in shape_faults(features)], object)
    shown = list(dict.fromkeys(reasons[lacking]))[:SHOWN]
    others = lacking & ~np.isin(reasons, shown), "it cannot be placed either", remedy
    return [*((lacking & (reasons == reason), reason, remedy) for reason in shown), others]


def refuse_faults(features: gpd.GeoDataFrame, ids: np.ndarray | None = None) -> None:
    refuse_each(features, lacking_shapes(features), ids)


def note_repairs(features: gpd.GeoDataFrame, findings: Findings) -> None:
    about = origin(features)
    if REPAIRED in features and (repaired := features.index[features[REPAIRED]].tolist()):
        findings.warn(f"{about.name}: invalid shapes were repaired ({about.unit} {some(repaired)}).")


def overlapping(shapes: np.ndarray, ids: np.ndarray, least: float = SLIVER) -> list[str]:
    """The pairs of shapes that share more than this part of the smaller one, by name."""
    one, other = shapely.STRtree(shapes).query(shapes, predicate="intersects")
    one, other = one[one < other], other[one < other]
    shared = shapely.area(shapely.intersection(shapes[one], shapes[other]))
    area = shapely.area(shapes)
    real = shared > least * np.minimum(area[one], area[other])
    return [f"{ids[a]} with {ids[b]}" for a, b in sorted(zip(one[real], other[real], strict=True))]
