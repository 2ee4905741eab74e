"""The JSON API: the Python API's questions, within limits."""

import base64
import json
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import geopandas as gpd
import numpy as np
import pandas as pd
from fastapi import APIRouter, Body, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from peoplegrid.config.base import LanguageCode
from peoplegrid.config.layers import Layer
from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.geo.crs import LONLAT, bounds_in
from peoplegrid.io.columns import free_names, numbers
from peoplegrid.io.origins import FEATURE, Origin, with_origin
from peoplegrid.io.rasters import Raster
from peoplegrid.io.tables import combine
from peoplegrid.io.vectors import repair
from peoplegrid.language import speaking, tr
from peoplegrid.population.classes import Crossing
from peoplegrid.query import wording
from peoplegrid.query.features import from_geojson
from peoplegrid.query.formats import in_lonlat, write_table
from peoplegrid.query.ids import id_columns
from peoplegrid.query.options import FILES, READING, Counting, Question, Zoning, split_options
from peoplegrid.query.planning.workbook import Context, notes_to_read
from peoplegrid.query.results import Results
from peoplegrid.query.sets import ZoneSet, overlapping
from peoplegrid.query.subtotals import rows_asked_for, with_subtotals
from peoplegrid.query.zones import Zones, make_zones
from peoplegrid.web import collection
from peoplegrid.web.limits import limit, limit_shapes
from peoplegrid.web.requests import (
    Attached,
    AttachedRaster,
    CollectionRequest,
    DrawsRequest,
    FileRequest,
    Format,
    Part,
    Reading,
    UploadOptions,
    ZonesRequest,
)
from peoplegrid.web.schemas import FILE, ZONES, Contents, Draws
from peoplegrid.web.uploads import read_rows, read_upload, receive_raster

AT_ONCE = 4  # questions being worked on; others wait, so that memory stays bounded
COASTAL = 0.25  # the mapped share of a circle around a headland
Asked = TypeVar("Asked", bound=Zoning)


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
    return with_origin(features, Origin("the request", FEATURE))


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


def _zones(results: Results, features: gpd.GeoDataFrame, asked: Zoning) -> Zones:
    buffer = asked.buffer or 0
    limit_shapes(features, numbers(features, buffer, strict=False).clip(0) if isinstance(buffer, str) else buffer)
    limit("rows", len(features) * asked.n_rows)
    return make_zones(repair(features), results.store.grid, asked)


def _named(asked: Asked) -> Asked:
    """The question as a workbook records it, with the name of each of its files."""
    sent = {name: getattr(asked, name) for name in FILES}
    return asked.model_copy(update={name: file.filename for name, file in sent.items() if isinstance(file, Attached)})


def _sets(results: Results, parts: list[Part], for_map: bool) -> Iterator[ZoneSet]:
    """The limits on shapes hold for all parts together."""
    n_features = n_vertices = 0
    for part in parts:
        source = _source(part)
        edits = collection.Edits(_features(part.features, source, part.id), part)
        n_features, n_vertices = n_features + len(edits.ids), n_vertices + edits.features.count_coordinates().sum()
        limit("features", n_features)
        limit("vertices", n_vertices)
        named = _named(part)
        with _with_files(part.model_copy(update={"id": edits.id})) as zoning:
            if part.boundaries is not None:
                zoning = zoning.model_copy(update={"within": collection.boundaries(results, part.boundaries)})
                named = named.model_copy(update={"within": part.boundaries})
            zones = _zones(results, edits.features, zoning)
        if for_map:  # a file's own column, such as `date`, must not pass for one of ours
            zones = replace(zones, attributes=edits.for_the_map(zones))
        zones, renamed = edits.applied(zones)
        yield ZoneSet(collection.labelled(zones, part), part.name, source.where, named, edits.removed, renamed)


def _as_on_the_map(results: Results, table: gpd.GeoDataFrame, context: Context) -> gpd.GeoDataFrame:
    """With the notes of the workbook's plan. That some of a zone is not mapped, as on a coast, is no warning."""
    zones, question = context.zones, context.question
    zone = np.arange(len(zones.ids)).repeat(question.n_rows)
    notes, all_mapped = notes_to_read(table, question), np.ones(len(zones.ids))
    has_fault = (results.notes(zones, all_mapped, np.full(len(zones.ids), "")) != "") & ~zones.is_rest
    unvisited = ["(" + "/".join(path) for path in results.store.unvisited]  # as a note names them in every language
    is_unvisited = np.array([any(region in note for region in unvisited) for note in table["note"]], bool)
    is_hardly_mapped = (table["mapped_share"] < COASTAL) & (table["note"] != "") & ~zones.is_rest[zone]
    warns = has_fault[zone] | (notes != table["note"]) | is_hardly_mapped | is_unvisited
    table = table.drop(columns=table.columns[1 : 1 + zones.keys.shape[1]])
    return table.assign(reached=~zones.is_rest[zone], remarks=notes, warns=warns)


def _cross_within_limits(results: Results, asked: Counting, zones: Zones) -> Crossing | None:
    cells = results.population.most_cells(zones.areas).sum()
    limit("cells", cells)
    crossing = results.cross(zones.areas, asked)
    n_classes = len(crossing.classes) if crossing else 1
    limit("rows", len(zones.ids) * n_classes * asked.n_rows)
    limit("cells", cells * n_classes)
    return crossing


def questions(results: Results) -> APIRouter:
    router, turn = APIRouter(prefix="/api", tags=["Questions"]), threading.Semaphore(AT_ONCE)
    lon, lat = np.reshape(bounds_in(results.store.grid, LONLAT), (2, 2)).mean(axis=0).round(4).tolist()
    point = {"type": "Point", "coordinates": [lon, lat]}
    example = Body(examples=[{"features": point, "buffer": 5000}])
    two_parts = Body(examples=[{"parts": [{"features": point, "buffer": metres} for metres in (2000, 5000)]}])
    row = {"type": "Feature", "geometry": point, "properties": {"id": "A", "mean": 120.5}}
    one_row = Body(examples=[{"type": "FeatureCollection", "features": [row]}])
    content = base64.b64encode(f"name,lon,lat\nA,{lon},{lat}\n".encode()).decode()
    one_file = Body(examples=[{"features": {"filename": "clinics.csv", "content": content}}])

    def answered(sets: list[ZoneSet], question: Question, format: str) -> tuple[gpd.GeoDataFrame, Context]:
        cross = partial(_cross_within_limits, results, question)
        return results.answer(sets, question, for_workbook=format == "xlsx", cross=cross)

    def answer(sent: Attached | dict[str, Any], asked: ZonesRequest | UploadOptions, format: str) -> Response:
        if format == "tif" and not asked.is_by_travel:
            raise InputError("The format tif is for travel times, and needs `friction` or `land_cover`.")
        source, name = _source(asked), sent.filename if isinstance(sent, Attached) else None
        with turn, _with_files(asked) as question:
            made = _zones(results, _features(sent, source, asked.id), question)
            if format == "tif" and made.travel:
                return download(format, made.travel.save)
            table, context = answered([ZoneSet(made, name, source.where, _named(asked))], question, format)
            if format == "json":
                return geojson(
                    results, rows_asked_for(table, context.zones, question), getattr(asked, "geometry", True)
                )
            return download(format, lambda path: write_table(table, path, context))

    @router.post("/zones", responses=ZONES)
    def zones(asked: Annotated[ZonesRequest, example], format: Literal[Format, "tif"] = "json") -> Response:
        """Summaries of the people in each zone, as the properties of a FeatureCollection or as a file.

        The format tif gives the minutes of travel to the nearest facility in their place.
        """
        return answer(asked.features, asked, format)

    @router.post("/draws")
    def draws(asked: Annotated[DrawsRequest, example]) -> Draws:
        """Joint draws of the people in each zone, for differences, shares and ranks."""
        with turn, _with_files(asked) as counting:
            made = _zones(results, _features(asked.features, _source(asked), asked.id), counting)
            made = with_subtotals(made) if counting.subtotals else made
            crossing = _cross_within_limits(results, counting, made)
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

    @router.post("/upload", openapi_extra={"requestBody": {"content": FILE}}, responses=ZONES)
    async def upload(request: Request, asked: Annotated[UploadOptions, Query()]) -> Response:
        """As /api/zones, for a body that is a GeoJSON, GeoPackage, zipped shapefile, CSV, xlsx or Parquet file."""
        sent = Attached.model_construct(filename=asked.filename, content=await request.body())
        return await run_in_threadpool(answer, sent, asked, asked.format)

    @router.post("/file")
    def file(asked: Annotated[FileRequest, one_file]) -> Contents:
        """What a file holds: its columns, the one that names its features, and whether they are points."""
        with turn:
            return collection.contents(_features(asked.features, _source(asked)))

    @router.post("/collection", responses=ZONES)
    def collect(asked: Annotated[CollectionRequest, two_parts], format: Format = "json") -> Response:
        """Several sets of zones as one table, with the columns source, method, distance_km and max_minutes.

        Each set has its own subtotals and total. JSON leaves out the input's attributes, and adds what the map shows:
        `reached`, which is false for the people in no catchment; `members`, the numbers of a zone's features; `prefix`,
        the larger areas in its id; `remarks`, its notes on the workbook's plan, and whether one of them `warns`;
        `site_lon` and `site_lat` for a zone that was made from a point; and `label_lon` and `label_lat`, inside it.
        """
        question = split_options(Question, asked.model_dump(exclude={"parts"}))[0]
        with turn, speaking(question.language, results.counted):
            table, context = answered(list(_sets(results, asked.parts, for_map=format == "json")), question, format)
            if format == "json":
                return geojson(
                    results, rows_asked_for(_as_on_the_map(results, table, context), context.zones, question)
                )
            return download(format, lambda path: write_table(table, path, context))

    @router.post("/overlaps")
    def overlaps(rows: Annotated[dict[str, Any], one_row], language: LanguageCode = "en") -> list[str]:
        """For each feature of a FeatureCollection of earlier answers, a note if it overlaps another, or no text."""
        with turn, speaking(language):
            areas = _zones(results, _sent(rows)[["geometry"]], Zoning()).areas
            return [tr(wording.OVERLAPS) if found else "" for found in overlapping(areas)]

    @router.post("/table", response_class=Response, responses={200: {"content": FILE}})
    def table(
        rows: Annotated[dict[str, Any], one_row], format: Literal["csv", "xlsx", "gpkg", "geojson", "parquet"]
    ) -> Response:
        """Turn a FeatureCollection of earlier answers into one file."""
        with turn:
            features = _sent(rows)
            limit_shapes(features)
            features = features.set_geometry(repair(features).geometry)
            features.columns = [*free_names(features.columns[:-1], ["geometry"]), "geometry"]
            return download(format, lambda path: write_table(features, path))

    return router
