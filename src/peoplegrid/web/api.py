"""The JSON API: the Python API's questions, within limits."""

import json
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import geopandas as gpd
import numpy as np
import pandas as pd
from fastapi import APIRouter, Body, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from peoplegrid.config.layers import Layer
from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.geo.crs import LONLAT, bounds_in
from peoplegrid.io.columns import Origin, free_names, numbers
from peoplegrid.io.rasters import Raster
from peoplegrid.io.tables import combine
from peoplegrid.io.vectors import repair
from peoplegrid.query.features import from_geojson
from peoplegrid.query.formats import in_lonlat, write_table
from peoplegrid.query.ids import id_columns
from peoplegrid.query.options import FILES, READING, Counting, Question, Zoning, split_options
from peoplegrid.query.results import Results
from peoplegrid.query.subtotals import with_subtotals
from peoplegrid.query.zones import Zones, make_zones
from peoplegrid.web.limits import limit, limit_shapes
from peoplegrid.web.requests import Attached, AttachedRaster, DrawsRequest, Format, Reading, UploadOptions, ZonesRequest
from peoplegrid.web.uploads import read_rows, read_upload, receive_raster

if TYPE_CHECKING:
    from peoplegrid.query.crossing import Crossing

AT_ONCE = 4  # questions being worked on; others wait, so that memory stays bounded
FILE_BODY = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
Asked = TypeVar("Asked", bound=Counting)


class Draws(BaseModel):
    zones: list[str]
    notes: list[str]
    classes: list[str] | None = Field(description="Given if there is a `by` raster.")
    groups: list[str] | None = Field(description="Given if a list of groups was asked for.")
    dates: list[str] | None = Field(description="The date of each year that was asked for, or else that of the map.")
    draws: list[Any] = Field(
        description="zone × draw, or zone × class × group × year × draw with those that were asked for as lists; "
        "null where a zone has no estimate."
    )


def geojson(results: Results, table: gpd.GeoDataFrame, geometry: bool = True) -> Response:
    """A FeatureCollection, on the map's side of the antimeridian."""
    west, _, east, _ = bounds_in(results.store.grid, LONLAT)
    shapes = table.geometry if geometry else gpd.GeoSeries([None] * len(table), table.index, table.crs)
    table = in_lonlat(table.set_geometry(shapes).replace([np.inf, -np.inf], np.nan), (west + east) / 2)
    return Response(json.dumps(table.to_geo_dict(drop_id=True), default=str), media_type="application/json")


def download(suffix: str, write: Callable[[Path], None]) -> Response:
    with tempfile.TemporaryDirectory(prefix="peoplegrid-") as folder:
        path = Path(folder, f"zones.{suffix}")
        write(path)
        headers = {"Content-Disposition": f'attachment; filename="{path.name}"'}
        return Response(path.read_bytes(), headers=headers, media_type="application/octet-stream")


def _sent(content: dict[str, Any]) -> gpd.GeoDataFrame:
    if isinstance(content.get("features"), list):
        limit("features", len(content["features"]))
    features = from_geojson(content)
    features.index += 1
    features.attrs["origin"] = Origin("the request", "feature")
    return features


def _source(reading: Reading) -> Source:
    return split_options(Zoning, reading.model_dump(include=set(READING), exclude_defaults=True))[1]


def _features(sent: Attached | dict[str, Any], source: Source, id: str | list[str] | None = None) -> gpd.GeoDataFrame:
    """Those that pass the source's `where`, not yet repaired."""
    if isinstance(sent, Attached):
        return combine([read_upload(sent.content, sent.filename, source, next(iter(id_columns(id)), None))], source)
    if "type" not in sent and sent.keys() & {"filename", "content"}:
        raise InputError("A file needs a `filename`, its `content` in base64, and no keys but those that /docs lists.")
    return combine([_sent(sent)], source)


@contextmanager
def _with_files(asked: Asked) -> Iterator[Asked]:
    """The question with each of its files opened. Only rasters and frames get through, so nothing names a path."""
    with tempfile.TemporaryDirectory(prefix="peoplegrid-") as folder:
        sent = {name: getattr(asked, name) for name in FILES if getattr(asked, name) is not None}
        yield asked.model_copy(update={name: _opened(name, file, Path(folder)) for name, file in sent.items()})


def _opened(option: str, sent: Any, folder: Path) -> Raster | pd.DataFrame:
    if isinstance(sent, AttachedRaster):
        layer = Layer(path=str(folder / f"{option}.tif"), band=sent.band, nodata=sent.nodata)
        return receive_raster(sent.content, sent.filename, layer)
    source = _source(sent) if isinstance(sent, Reading) else Source()
    if option != "speeds":
        features = _features(sent, source)
        limit_shapes(features)
        return features
    if isinstance(sent, Attached):
        return combine([read_rows(sent.content, sent.filename, source, ["class", "speed"])], source)
    return pd.DataFrame(list(sent.items()), pd.RangeIndex(1, len(sent) + 1), ["class", "speed"])


def _within_limits(results: Results, features: gpd.GeoDataFrame, asked: Counting) -> tuple[Zones, "Crossing | None"]:
    buffer = asked.buffer or 0
    limit_shapes(features, numbers(features, buffer, strict=False).clip(0) if isinstance(buffer, str) else buffer)
    limit("rows", len(features) * asked.n_rows)
    zones = make_zones(repair(features), results.store.grid, asked)
    if isinstance(asked, Question) and asked.subtotals:
        zones = with_subtotals(zones)
    cells = results.drawer.most_cells(zones.areas).sum()
    limit("cells", cells)
    crossing = results.drawer.cross(zones.areas, asked, results.threads)
    n_classes = len(crossing.classes) if crossing else 1
    limit("rows", len(zones.ids) * n_classes * asked.n_rows)
    limit("cells", cells * n_classes)
    return zones, crossing


def questions(results: Results) -> APIRouter:
    router, turn = APIRouter(prefix="/api", tags=["Questions"]), threading.Semaphore(AT_ONCE)
    lon, lat = np.reshape(bounds_in(results.store.grid, LONLAT), (2, 2)).mean(axis=0).round(4).tolist()
    example = Body(examples=[{"features": {"type": "Point", "coordinates": [lon, lat]}, "buffer": 5000}])

    def answer(sent: Attached | dict[str, Any], asked: ZonesRequest | UploadOptions, format: str) -> Response:
        if format == "tif" and not asked.is_by_travel:
            raise InputError("The format tif is for travel times, and needs `friction` or `land_cover`.")
        source, name = _source(asked), sent.filename if isinstance(sent, Attached) else None
        with turn, _with_files(asked) as question:
            made, crossing = _within_limits(results, _features(sent, source, asked.id), question)
            if format == "tif" and made.travel:
                return download(format, made.travel.save)
            table = results.summarise(made, question, crossing)
            if format == "json":
                return geojson(results, table, getattr(asked, "geometry", True))
            context = results.context(made, question, name, source)
            return download(format, lambda path: write_table(table, path, context))

    @router.post("/zones")
    def zones(asked: Annotated[ZonesRequest, example], format: Literal[Format, "tif"] = "json") -> Response:
        """Summaries of the people in each zone, as the properties of a FeatureCollection or as a file.

        The format tif gives the minutes of travel to the nearest facility in their place.
        """
        return answer(asked.features, asked, format)

    @router.post("/draws")
    def draws(asked: Annotated[DrawsRequest, example]) -> Draws:
        """Joint draws of the people in each zone, for differences, shares and ranks."""
        with turn, _with_files(asked) as counting:
            made, crossing = _within_limits(results, _features(asked.features, _source(asked), asked.id), counting)
            n_rows = len(made.ids) * (len(crossing.classes) if crossing else 1) * asked.n_rows
            limit("draws", n_rows * results.store.recipe.n_draws)
            drawn = results.draw(made, counting, crossing, asked.expected)
            return Draws(
                zones=list(made.ids),
                notes=list(drawn["note"].values),
                classes=crossing.classes if crossing and "class" in drawn.dims else None,
                groups=asked.groups if "group" in drawn.dims else None,
                dates=drawn.attrs.get("dates"),
                draws=drawn.values.tolist(),
            )

    @router.post("/upload", openapi_extra={"requestBody": FILE_BODY})
    async def upload(request: Request, asked: Annotated[UploadOptions, Query()]) -> Response:
        """As /api/zones, for a body that is a GeoJSON, GeoPackage, zipped shapefile, CSV, xlsx or Parquet file."""
        sent = Attached.model_construct(filename=asked.filename, content=await request.body())
        return await run_in_threadpool(answer, sent, asked, asked.format)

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
            return download(format, lambda path: write_table(features, path))

    return router
