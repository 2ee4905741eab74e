"""What the map shows before anything is asked: the run's layers, its total and the outlines of its zones."""

import functools
import json
from typing import Annotated, Any

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from fastapi import APIRouter, HTTPException, Path, Response

from peoplegrid.core.counted import worded
from peoplegrid.core.errors import ResultsError
from peoplegrid.geo.crs import LONLAT, bounds_in, project_to_grid, unit_lengths
from peoplegrid.io.styles import off_map_scale, people_scale, uncertainty_scale
from peoplegrid.io.vectors import to_grid
from peoplegrid.query.results import Results
from peoplegrid.web.api import geojson
from peoplegrid.web.limits import LIMITS
from peoplegrid.web.tiles import Layer, tile
from peoplegrid.web.uploads import SUFFIXES

OUTLINE_VERTICES = 300_000  # more make the browser slow


def layers_of(results: Results) -> dict[str, Layer]:
    """The layers in the colours that they have in QGIS."""
    rasters = results.rasters
    if not {"mean", "uncertainty"} <= rasters.keys():
        raise ResultsError(f"{results.layout.rasters} lacks the rasters to show. Copy the whole results folder.")
    with rasterio.open(rasters["uncertainty"]) as raster:
        doubt = raster.read(1, out_shape=(min(raster.height, 1500), min(raster.width, 1500)))
    store = results.store
    people = people_scale(store.mean[: store.n_settled], has_off_map=store.squares is not None)
    shown = {
        "mean": ("Population", "People in a cell", people),
        "uncertainty": ("Uncertainty", "Width of a cell's 95% interval ÷ its estimate", uncertainty_scale(doubt)),
    }
    if store.squares and "off_map" in rasters:
        scale = off_map_scale(store.per_unsettled_cell(store.mean))
        shown["off_map"] = ("Off the map", "People in a cell with no mapped settlement", scale)
    return {
        name: Layer(name, worded(title, results.counted), worded(unit, results.counted), rasters[name], scale)
        for name, (title, unit, scale) in shown.items()
    }


def atlas(results: Results, base_map: dict[str, str] | None) -> APIRouter:
    router, grid = APIRouter(tags=["Map"]), results.store.grid
    layers, total = layers_of(results), results.total().drop(columns="geometry")
    tables = {path.stem: path for path in sorted(results.layout.zones.glob("[!.]*.gpkg"))}

    @functools.cache
    def outlines(key: str) -> gpd.GeoDataFrame:
        if key not in tables:
            raise HTTPException(404, f"This run has no such zones. It has {', '.join(tables) or 'none'}.")
        return to_grid(gpd.read_file(tables[key], layer=0, columns=["id"]), grid)

    @router.get("/api/info")
    def info() -> dict[str, Any]:
        """The run's name, extent, total, verdict, layers, groups and zones, and this server's limits."""
        verdict = results.verdict
        return {
            "name": results.name,
            "bounds": bounds_in(grid, LONLAT),
            "cell_metres": float(unit_lengths(*grid.centre(grid.height / 2, grid.width / 2), grid.crs)[1])
            * grid.cell_height,
            "draws": results.store.recipe.n_draws,
            "total": json.loads(total.to_json(orient="records"))[0],
            "verdict": verdict
            and {
                "grade": verdict.grade,
                "headline": verdict.headline,
                "advice": verdict.advice,
                "concerns": [finding.answer for finding in verdict.concerns],
            },
            "counted": results.counted,
            "groups": results.groups,
            "bands": results.bands,
            "layers": [
                {"name": one.name, "title": one.title, "unit": one.unit, **vars(one.scale)} for one in layers.values()
            ],
            "boundaries": list(tables),
            "base_map": base_map,
            "uploads": SUFFIXES,
            "limits": LIMITS,
        }

    @router.get("/api/boundaries/{key}")
    def boundaries(key: str) -> Response:
        """The outlines of one of the run's sets of zones, simplified for display."""
        zones, tolerance = outlines(key), grid.cell_width / 4
        while zones.count_coordinates().sum() > OUTLINE_VERTICES and tolerance < 100 * grid.cell_width:
            zones, tolerance = zones.set_geometry(zones.simplify(tolerance)), tolerance * 3
        return geojson(results, zones)

    @router.get("/api/boundaries/{key}/at")
    def boundary_at(key: str, lon: float, lat: float) -> Response:
        """The exact outline of the zone at a point, if there is one."""
        zones = outlines(key)
        point = shapely.Point(project_to_grid(np.array(lon), np.array(lat), LONLAT, grid))
        return geojson(results, zones[zones.intersects(point)].head(1))

    @router.get("/tiles/{layer}/{zoom}/{x}/{y}.png", response_class=Response)
    def tiles(layer: str, zoom: Annotated[int, Path(ge=0, le=24)], x: int, y: int) -> Response:
        """A tile of one of the layers that /api/info lists. QGIS reads these as an XYZ layer."""
        if layer not in layers or not (0 <= x < 2**zoom and 0 <= y < 2**zoom):
            raise HTTPException(404, f"There is no such tile. The layers are {', '.join(layers)}.")
        return Response(tile(layers[layer], grid, zoom, x, y), media_type="image/png")

    return router
