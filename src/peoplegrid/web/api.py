"""The JSON API: the Python API's questions, within limits."""

import json
import tempfile
import threading
from pathlib import Path
from typing import Annotated, Any, Literal

import geopandas as gpd
import numpy as np
from fastapi import APIRouter, Body, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from peoplegrid.config.base import otherwise
from peoplegrid.config.sources import Source
from peoplegrid.geo.crs import LONLAT, bounds_in
from peoplegrid.io.columns import Origin, free_names, numbers
from peoplegrid.io.vectors import repair
from peoplegrid.query.features import from_geojson
from peoplegrid.query.formats import in_lonlat, write_table
from peoplegrid.query.options import READING, Question, Years, Zoning, split_options
from peoplegrid.query.results import Results
from peoplegrid.query.zones import Zones, make_zones
from peoplegrid.web.limits import limit, limit_shapes
from peoplegrid.web.uploads import read_upload

Format = Literal["json", "csv", "xlsx", "gpkg", "geojson", "parquet"]
GeoJSON = Annotated[dict[str, Any], Field(description="A FeatureCollection, a Feature or a geometry.")]
AT_ONCE = 4  # questions being worked on; others wait, so that memory stays bounded
FILE_BODY = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}


class ZonesRequest(Question):
    features: GeoJSON
    geometry: bool = True
    """Whether a JSON answer holds each zone's shape."""


class DrawsRequest(Zoning):
    features: GeoJSON
    expected: bool = False
    """Leave out count noise, so that the parts of a zone add up to it in every draw."""


class UploadOptions(Question):
    filename: str = Field(max_length=255)
    """The name of the file. Its ending gives the format."""
    format: Format = "json"
    """The format of the answer."""
    id: list[str] | None = Field(None, max_length=20)
    """The column of zone ids; repeat it for several. Features that share an id form one zone."""
    group: list[str] | None = Field(None, min_length=1, max_length=300)
    """Count households, or age-sex groups such as under5 or f15_49. Several groups give a row each."""
    year: Years | None = None
    """Count at these dates in place of the map's: 2030 (1 January) or 2030-07-01. Several give a row each."""
    layer: str | None = None
    """The layer or sheet of a file that has several."""
    crs: Annotated[str | None, Field(pattern=r"^(EPSG|epsg):\d{4,6}$"), otherwise("write a code as EPSG:32633")] = None
    """The coordinate system of a file that states none, such as EPSG:32633."""
    encoding: str | None = Field(None, pattern=r"^[\w-]{1,20}$")
    """The encoding of a text table or shapefile that is not UTF-8 and does not state its own."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where a table leaves it open."""


class Draws(BaseModel):
    zones: list[str]
    notes: list[str]
    groups: list[str] | None = Field(description="Given if a list of groups was asked for.")
    dates: list[str] | None = Field(description="The date of each year that was asked for, or else that of the map.")
    draws: list[Any] = Field(
        description="zone × draw, or zone × group × year × draw with the dimensions that were asked for as lists; "
        "null where a zone has no estimate."
    )


def geojson(results: Results, table: gpd.GeoDataFrame, geometry: bool = True) -> Response:
    """A FeatureCollection, on the map's side of the antimeridian."""
    west, _, east, _ = bounds_in(results.store.grid, LONLAT)
    shapes = table.geometry if geometry else gpd.GeoSeries([None] * len(table), table.index, table.crs)
    table = in_lonlat(table.set_geometry(shapes).replace([np.inf, -np.inf], np.nan), (west + east) / 2)
    return Response(json.dumps(table.to_geo_dict(drop_id=True), default=str), media_type="application/json")


def download(table: gpd.GeoDataFrame, suffix: str) -> Response:
    with tempfile.TemporaryDirectory(prefix="peoplegrid-") as folder:
        path = Path(folder, f"zones.{suffix}")
        write_table(table, path)
        headers = {"Content-Disposition": f'attachment; filename="{path.name}"'}
        return Response(path.read_bytes(), headers=headers, media_type="application/octet-stream")


def _sent(content: dict[str, Any]) -> gpd.GeoDataFrame:
    if isinstance(content.get("features"), list):
        limit("features", len(content["features"]))
    features = from_geojson(content)
    features.index += 1
    features.attrs["origin"] = Origin("the request", "feature")
    return features


def _within_limits(results: Results, features: gpd.GeoDataFrame, zoning: Zoning) -> Zones:
    buffer = zoning.buffer or 0
    limit_shapes(features, numbers(features, buffer, strict=False).clip(0) if isinstance(buffer, str) else buffer)
    limit("rows", len(features) * zoning.n_rows)
    zones = make_zones(repair(features), results.store.grid, zoning)
    limit("cells", results.drawer.most_cells(zones.areas).sum())
    return zones


def questions(results: Results) -> APIRouter:
    router, turn = APIRouter(prefix="/api", tags=["Questions"]), threading.Semaphore(AT_ONCE)
    lon, lat = np.reshape(bounds_in(results.store.grid, LONLAT), (2, 2)).mean(axis=0).round(4).tolist()
    example = Body(examples=[{"features": {"type": "Point", "coordinates": [lon, lat]}, "buffer": 5000}])

    def answer(features: gpd.GeoDataFrame, question: Question, format: Format, geometry: bool = True) -> Response:
        table = results.summarise(_within_limits(results, features, question), question)
        return geojson(results, table, geometry) if format == "json" else download(table, format)

    @router.post("/zones")
    def zones(asked: Annotated[ZonesRequest, example], format: Format = "json") -> Response:
        """Summaries of the people in each zone, as the properties of a FeatureCollection or as a file."""
        with turn:
            return answer(_sent(asked.features), asked, format, asked.geometry)

    @router.post("/draws")
    def draws(asked: Annotated[DrawsRequest, example]) -> Draws:
        """Joint draws of the people in each zone, for differences, shares and ranks."""
        with turn:
            made = _within_limits(results, _sent(asked.features), asked)
            limit("draws", len(made.ids) * asked.n_rows * results.store.recipe.n_draws)
            drawn = results.draw(made, asked, asked.expected)
            groups = asked.groups if "group" in drawn.dims else None
            return Draws(
                zones=list(made.ids),
                notes=list(drawn["note"].values),
                groups=groups,
                dates=drawn.attrs.get("dates"),
                draws=drawn.values.tolist(),
            )

    @router.post("/upload", openapi_extra={"requestBody": FILE_BODY})
    async def upload(request: Request, asked: Annotated[UploadOptions, Query()]) -> Response:
        """As /api/zones, for a body that is a GeoJSON, GeoPackage, zipped shapefile, CSV, xlsx or Parquet file."""
        source: Source = split_options(Zoning, asked.model_dump(include=set(READING)))[1]

        def read_and_answer(content: bytes) -> Response:
            with turn:
                features = read_upload(content, asked.filename, source, asked.id[0] if asked.id else None)
                return answer(features, asked, asked.format)

        return await run_in_threadpool(read_and_answer, await request.body())

    @router.post("/table")
    def table(
        rows: Annotated[dict[str, Any], Body()], format: Literal["csv", "xlsx", "gpkg", "geojson", "parquet"]
    ) -> Response:
        """Turn a FeatureCollection of earlier answers into one file."""
        with turn:
            features = _sent(rows)
            limit_shapes(features)
            features = repair(features)
            features.columns = [*free_names(features.columns[:-1], ["geometry"]), "geometry"]
            return download(features, format)

    return router
