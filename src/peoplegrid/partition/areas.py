"""The areas of a finished run, with their names and estimates."""

from pathlib import Path
from typing import TypedDict, Unpack

import geopandas as gpd
import numpy as np
import shapely

from peoplegrid.core.errors import InputError
from peoplegrid.io.kml import write_kml
from peoplegrid.io.origins import origin
from peoplegrid.partition.cutting import Cutter
from peoplegrid.partition.options import AreaOptions
from peoplegrid.population.predicted import Predicted
from peoplegrid.query.formats import check_format, write_table
from peoplegrid.query.ids import zone_ids
from peoplegrid.query.inputs import open_within, refuse_to_overwrite
from peoplegrid.query.keywords import Names, Shapes, documented
from peoplegrid.query.options import parse_options
from peoplegrid.query.results import Place, Results
from peoplegrid.query.zones import merge

OUTSIDE = "outside"  # the id and the kind of the area that no polygon of `within` holds
IN_KML = ["id", "kind", "mean", "q025", "q975", "note", "geometry"]


class AreaKeywords(TypedDict, total=False):
    people: float | None
    distance: float
    within: Shapes | None
    id: Names | None


@documented(AreaOptions)
def areas(results: Results | Place, output: Place | None = None, **options: Unpack[AreaKeywords]) -> gpd.GeoDataFrame:
    """Cut a map into settlements or, with `people`, into areas of about that many. Each has its estimate.

    Args:
        results: Open results, or their folder.
        output: A .gpkg, .kml, .geojson, .parquet, .csv or .xlsx to write.
    """
    asked = parse_options(AreaOptions, dict(options))
    if asked.id and asked.within is None:
        raise InputError("`id` names a column of `within`. Give that too.")
    path = Path(output).expanduser() if output else None
    if path and path.suffix.lower() != ".kml":
        check_format(path)
    refuse_to_overwrite([path], [asked.within])
    results = Results.open(results)
    table = results.summarise(results.zones(_outlines(results.store, asked)))
    if path and path.suffix.lower() == ".kml":
        write_kml({"Areas": table[IN_KML].round()}, path)
    elif path:
        write_table(table, path)
    return table


def _outlines(store: Predicted, asked: AreaOptions) -> gpd.GeoDataFrame:
    cutter, grid = Cutter.of_map(store, target=asked.people, distance=asked.distance), store.grid
    if asked.within is None:
        shapes, kinds = cutter.cut()
        return gpd.GeoDataFrame({"id": numbered(len(shapes)), "kind": kinds}, geometry=shapes, crs=grid.crs)
    features = open_within(asked.within, grid)
    names, region = np.unique(zone_ids(features, asked.id)[0], return_inverse=True)
    regions = merge(features.geometry.to_numpy()[np.argsort(region, kind="stable")], np.sort(region), len(names))
    rows: list[tuple] = []
    for name, outline in zip(names, regions, strict=True):
        shapes, kinds = cutter.cut(outline)
        rows += zip(f"{name}-" + numbered(len(shapes)), [name] * len(shapes), kinds, shapes, strict=True)
    if not rows:
        raise InputError(f"{origin(features).name} covers none of the mapped area. Check its CRS.")
    outside = shapely.difference(shapely.box(*grid.bounds), shapely.union_all(regions))
    cells = store.select(np.array([outside]))
    if cells.weight @ store.mean[cells.cell] >= 0.5:
        rows.append((OUTSIDE, "", OUTSIDE, outside))
    return gpd.GeoDataFrame(rows, columns=["id", "within", "kind", "geometry"], crs=grid.crs)


def numbered(n: int) -> np.ndarray:
    """Names of one length, which sort in order, and which a spreadsheet takes for neither numbers nor dates."""
    return np.array([f"A{number:0{len(str(n))}}" for number in range(1, n + 1)], object)
