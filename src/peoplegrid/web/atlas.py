"""What the map shows before anything is asked: the run's layers, its total and the outlines of its zones."""

import contextlib
import functools
import json
import unicodedata
from typing import Annotated, Any

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from fastapi import APIRouter, HTTPException, Path, Query, Response

from peoplegrid.config.base import LanguageCode
from peoplegrid.config.model import Year
from peoplegrid.core.errors import InputError, ResultsError
from peoplegrid.geo.crs import LONLAT, bounds_in, project_to_grid, unit_lengths
from peoplegrid.io.vectors import to_grid
from peoplegrid.language import ENGLISH, later, retell, speaking, tr
from peoplegrid.predict.palettes import UNSETTLED, off_map_scale, people_scale, uncertainty_scale
from peoplegrid.query.ids import has_names
from peoplegrid.query.results import Results
from peoplegrid.query.verdict import Verdict
from peoplegrid.web import collection
from peoplegrid.web.api import geojson
from peoplegrid.web.limits import LIMITS
from peoplegrid.web.tiles import MapLayer, tile
from peoplegrid.web.uploads import SUFFIXES

OUTLINE_VERTICES = 300_000  # more make the browser slow
USUAL_GROUPS = (
    "under1",
    "under5",
    "6_59m",
    "12_23m",
    "9m_14",
    "5_14",
    "under15",
    "f15_49",
    "60plus",
    "65plus",
    "f",
    "m",
)
MOST_FOUND = 12  # zones that a search by name lists


def layers_of(results: Results) -> dict[str, MapLayer]:
    """The layers in the colours that they have in QGIS."""
    rasters = results.rasters
    if not {"mean", "uncertainty"} <= rasters.keys():
        raise ResultsError(f"{results.layout.rasters} lacks the rasters to show. Copy the whole results folder.")
    with rasterio.open(rasters["uncertainty"]) as raster:
        doubt = raster.read(1, out_shape=(min(raster.height, 1500), min(raster.width, 1500)))
    store = results.store
    people = people_scale(store.mean[: store.n_settled], has_off_map=store.squares is not None)
    layers = {"mean": MapLayer(later("Population"), later("People in a cell"), rasters["mean"], people, UNSETTLED)}
    unit, scale = later("Width of a cell's 95% interval ÷ its estimate"), uncertainty_scale(doubt)
    layers["uncertainty"] = MapLayer(later("Uncertainty"), unit, rasters["uncertainty"], scale, UNSETTLED)
    if store.squares and "off_map" in rasters:
        unit = later("People in a cell with no mapped settlement")
        scale = off_map_scale(store.per_unsettled_cell(store.mean))
        layers["off_map"] = MapLayer(later("Outside mapped settlements"), unit, rasters["off_map"], scale, UNSETTLED)
    return layers


def offered_groups(results: Results) -> dict[str, str]:
    """The run's own groups, and the usual ones that its bands allow, each with whom it counts."""
    by_words: dict[str, str] = {}
    for group in [*results.groups, *((*USUAL_GROUPS, "births") if results.bands else ())]:
        with contextlib.suppress(InputError):
            results.population.ask([group])
            by_words.setdefault(retell(results.population.describe(group)), group)
    return {group: words for words, group in by_words.items()}


def _folded(name: str) -> str:
    """Without case or accents, for searching."""
    return "".join(part for part in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(part))


def atlas(results: Results, base_map: dict[str, str] | None) -> APIRouter:
    router, grid = APIRouter(tags=["Map"]), results.store.grid
    layers, total = layers_of(results), results.total().drop(columns="geometry")
    tables = collection.boundary_files(results)

    @functools.cache
    def outlines(key: str) -> gpd.GeoDataFrame:
        if key not in tables:
            raise HTTPException(404, f"This run has no such zones. It has {', '.join(tables) or 'none'}.")
        zones = collection.boundaries(results, key).reset_index(drop=True)
        return to_grid(zones[["id", "name", "geometry"] if has_names(zones) else ["id", "geometry"]], grid)

    @router.get("/api/info")
    def info(language: LanguageCode = ENGLISH, year: Annotated[Year | None, Query()] = None) -> dict[str, Any]:
        """The run's name, `about`, extent, date, total, verdict, layers, groups and zones, and this server's limits.

        With `year`, the verdict is that of estimates for that date.
        """
        with speaking(language, results.counted):
            return about_the_run(results.verdict_for([year] if year else []))

    def about_the_run(verdict: Verdict) -> dict[str, Any]:
        forecast = results.store.forecast
        return {
            "name": results.name,
            "about": results.about.given,
            "bounds": bounds_in(grid, LONLAT),
            "cell_metres": float(unit_lengths(*grid.centre(grid.height / 2, grid.width / 2), grid.crs)[1])
            * grid.cell_height,
            "draws": results.store.recipe.n_draws,
            "total": json.loads(total.to_json(orient="records"))[0],
            "verdict": {
                "grade": verdict.grade,
                "headline": retell(verdict.headline),
                "advice": retell(verdict.advice),
                "concerns": [retell(finding.answer) for finding in verdict.concerns],
            },
            "counted": results.counted,
            "groups": results.groups,
            "offered_groups": offered_groups(results),
            "bands": results.bands,
            "date": results.date,
            "last_year": int(forecast.span[1]) if forecast else None,
            "unsettled_colour": UNSETTLED,
            "layers": [
                {"name": name, "title": tr(one.title), "unit": tr(one.unit), **vars(one.scale)}
                for name, one in layers.items()
            ],
            "boundaries": list(tables),
            "base_map": base_map,
            "uploads": SUFFIXES,
            "limits": LIMITS,
        }

    @router.get("/api/boundaries")
    def search(name: Annotated[str, Query(max_length=200)]) -> list[dict[str, str]]:
        """The `key`, `id` and any `name` of the first few zones whose id or name holds some text, shortest first."""
        wanted = _folded(name.strip())
        found = [
            {"key": key, **zone}
            for key in tables
            for zone in outlines(key).drop(columns="geometry").to_dict("records")
            if any(wanted in _folded(text) for text in zone.values())
        ]
        return sorted(found, key=lambda zone: len(zone.get("name") or zone["id"]))[:MOST_FOUND]

    @router.get("/api/boundaries/{key}/named")
    def boundary_named(key: str, id: str) -> Response:
        """The exact outline of the zone with an id, if there is one."""
        zones = outlines(key)
        return geojson(results, zones[zones["id"] == id])

    @router.get("/api/boundaries/{key}")
    def boundaries(key: str) -> Response:
        """The simplified outlines of one of the run's sets of zones, and a point inside each."""
        zones, tolerance = outlines(key), grid.cell_width / 4
        while zones.count_coordinates().sum() > OUTLINE_VERTICES and tolerance < 100 * grid.cell_width:
            zones, tolerance = zones.set_geometry(zones.simplify(tolerance)), tolerance * 3
        return geojson(results, zones.join(collection.label_places(outlines(key).geometry)))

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
