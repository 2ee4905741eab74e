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
import shapely
from fastapi import APIRouter, Body, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from peoplegrid.config.base import LanguageCode
from peoplegrid.config.layers import Layer
from peoplegrid.core.errors import InputError
from peoplegrid.geo.crs import LONLAT, bounds_in
from peoplegrid.geo.overlaps import overlap_another
from peoplegrid.io.columns import free_names, numbers
from peoplegrid.io.rasters import Raster
from peoplegrid.io.tables import combine
from peoplegrid.io.vectors import repair
from peoplegrid.language import speaking, tr
from peoplegrid.language.message import says
from peoplegrid.planning.answer import Answer, answer
from peoplegrid.planning.campaign import SLIVERS
from peoplegrid.planning.options import FILES, CampaignQuestion, CatchmentZoning
from peoplegrid.planning.sets import ZoneSet
from peoplegrid.planning.subtotals import with_subtotals
from peoplegrid.planning.workbook import notes_to_read, write_answer
from peoplegrid.population.classes import Crossing
from peoplegrid.population.zones import UNVISITED
from peoplegrid.query.features import from_geojson
from peoplegrid.query.formats import in_lonlat, write_table
from peoplegrid.query.options import Counting, Reading, parse_options
from peoplegrid.query.results import Results
from peoplegrid.query.zones import OVERLAPS, Zones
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
    UploadOptions,
    ZonesRequest,
)
from peoplegrid.web.schemas import FILE, ZONES, Contents, Draws
from peoplegrid.web.uploads import read_rows, read_upload, receive_raster

AT_ONCE = 4  # questions being worked on; others wait, so that memory stays bounded
COASTAL = 0.25  # the mapped share of a circle around a headland
Options = TypeVar("Options", bound=CatchmentZoning)


def geojson(results: Results, table: gpd.GeoDataFrame, geometry: bool = True) -> Response:
    """A FeatureCollection, on the map's side of the antimeridian."""
    west, _, east, _ = bounds_in(results.store.grid, LONLAT)
    outlines = np.full(len(table), None)
    if geometry:  # GEOS writes them, and each only once: a zone's rows for classes, groups and years share one shape
        _, first, own = np.unique(list(map(id, table.geometry.to_numpy())), return_index=True, return_inverse=True)
        shapes = in_lonlat(table[["geometry"]].iloc[first], (west + east) / 2).geometry.to_numpy()
        outlines = shapely.to_geojson(np.where(shapely.is_empty(shapes), np.array(None), shapes))[own]
    values = table.drop(columns="geometry").replace([np.inf, -np.inf], np.nan)
    rows = values.astype(object).where(values.notna(), None).to_numpy().tolist()
    names = list(values.columns)
    properties = (json.dumps(dict(zip(names, row, strict=True)), default=str) for row in rows)
    features = ", ".join(
        f'{{"type": "Feature", "properties": {own}, "geometry": {outline or "null"}}}'
        for own, outline in zip(properties, outlines, strict=True)
    )
    return Response(f'{{"type": "FeatureCollection", "features": [{features}]}}', media_type="application/json")


def download(suffix: str, write: Callable[[Path], None]) -> Response:
    with tempfile.TemporaryDirectory(prefix="peoplegrid-") as folder:
        path = Path(folder, f"zones.{suffix}")
        write(path)
        headers = {"Content-Disposition": f'attachment; filename="{path.name}"'}
        return Response(path.read_bytes(), headers=headers, media_type="application/octet-stream")


def _sent(content: dict[str, Any]) -> gpd.GeoDataFrame:
    if isinstance(content.get("features"), list):
        limit("features", len(content["features"]))
    return from_geojson(content, "the request")


def _features(sent: Attached | dict[str, Any], reading: Reading, id: str | list[str] | None = None) -> gpd.GeoDataFrame:
    """Those that pass the `where` of `reading`, not yet repaired."""
    source = reading.as_source()
    if isinstance(sent, Attached):
        return combine([read_upload(sent.content, sent.filename, source, id)], source)
    if "type" not in sent and sent.keys() & {"filename", "content"}:
        raise InputError("A file needs a `filename`, its `content` in base64, and no keys but those that /docs lists.")
    return combine([_sent(sent)], source)


@contextmanager
def _with_files(asked: Options) -> Iterator[Options]:
    """The question with each of its files opened. Only rasters and frames get through, so nothing names a path."""
    with tempfile.TemporaryDirectory(prefix="peoplegrid-") as folder:
        sent = {name: getattr(asked, name) for name in FILES if getattr(asked, name) is not None}
        yield asked.model_copy(update={name: _opened(name, file, Path(folder)) for name, file in sent.items()})


def _opened(option: str, sent: Any, folder: Path) -> Raster | pd.DataFrame:
    if isinstance(sent, AttachedRaster):
        layer = Layer(path=str(folder / f"{option}.tif"), band=sent.band, nodata=sent.nodata)
        return receive_raster(sent.content, sent.filename, layer)
    reading = sent if isinstance(sent, Reading) else Reading()
    if option != "speeds":
        features = _features(sent, reading)
        limit_shapes(features)
        return features
    if isinstance(sent, Attached):
        source = reading.as_source()
        return combine([read_rows(sent.content, sent.filename, source, ["class", "speed"])], source)
    return pd.DataFrame(list(sent.items()), pd.RangeIndex(1, len(sent) + 1), ["class", "speed"])


def _zone_set(results: Results, features: gpd.GeoDataFrame, asked: CatchmentZoning) -> ZoneSet:
    buffer = asked.buffer or 0
    limit_shapes(features, numbers(features, buffer, strict=False).clip(0) if isinstance(buffer, str) else buffer)
    limit("rows", len(features) * asked.n_rows)
    return ZoneSet.of(repair(features), results.store.grid, asked)


def _named(asked: Options) -> Options:
    """The question as a workbook records it, with the name of each of its files."""
    sent = {name: getattr(asked, name) for name in FILES}
    return asked.model_copy(update={name: file.filename for name, file in sent.items() if isinstance(file, Attached)})


def _sets(results: Results, parts: list[Part], for_map: bool) -> Iterator[ZoneSet]:
    """The limits on shapes hold for all parts together."""
    n_features = n_vertices = 0
    for part in parts:
        edits = collection.Edits(_features(part.features, part, part.id), part)
        n_features, n_vertices = n_features + len(edits.ids), n_vertices + edits.features.count_coordinates().sum()
        limit("features", n_features)
        limit("vertices", n_vertices)
        named = _named(part)
        with _with_files(part.model_copy(update={"id": edits.id})) as zoning:
            if part.boundaries is not None:
                zoning = zoning.model_copy(update={"within": collection.boundaries(results, part.boundaries)})
                named = named.model_copy(update={"within": part.boundaries})
            zones = _zone_set(results, edits.features, zoning).zones
        if for_map:  # a file's own column, such as `date`, must not pass for one of ours
            zones = replace(zones, attributes=edits.for_the_map(zones))
        zones, renamed = edits.applied(zones)
        yield ZoneSet(collection.labelled(zones, part), None, named, part.source_name, edits.removed, renamed)


def _as_on_the_map(found: Answer) -> gpd.GeoDataFrame:
    """With the notes of the workbook's plan. That some of a zone is not mapped, as on a coast, is no warning."""
    table, zones, n_rows = found.table, found.zones, found.question.n_rows
    remarks, is_reached = notes_to_read(table, found.question), ~zones.is_rest.repeat(n_rows)
    has_fault = zones.notes.astype(bool).repeat(n_rows) | bool(found.verdict.note)
    is_hardly_mapped = (table["mapped_share"] < COASTAL) & (table["note"] != "")
    is_unvisited = np.array([any(says(note, UNVISITED) for note in notes) for notes in found.notes], bool)
    warns = (is_reached & (has_fault | is_hardly_mapped)) | (remarks != table["note"]) | is_unvisited
    table = table.drop(columns=table.columns[1 + (zones.names is not None) : 1 + zones.identifying.shape[1]])
    return found.as_asked(table.assign(reached=is_reached, remarks=remarks, warns=warns))


def _cross_within_limits(results: Results, zones: Zones, asked: Counting) -> Crossing | None:
    cells = results.population.most_cells(zones.areas).sum()
    limit("cells", cells)
    crossing = results.cross(zones, asked)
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
    cross = partial(_cross_within_limits, results)

    def respond(sent: Attached | dict[str, Any], asked: ZonesRequest | UploadOptions, format: str) -> Response:
        if format == "tif" and not asked.is_by_travel:
            raise InputError("The format tif is for travel times, and needs `friction` or `land_cover`.")
        with turn, speaking(asked.language, results.counted), _with_files(asked) as question:
            made = _zone_set(results, _features(sent, asked, asked.id), question)
            if format == "tif" and made.travel:
                return download(format, made.travel.save)
            made = replace(made, zoning=_named(asked), file=sent.filename if isinstance(sent, Attached) else None)
            found = answer(results, [made], question, for_workbook=format == "xlsx", cross=cross)
            if format == "json":
                return geojson(results, found.as_asked(), getattr(asked, "geometry", True))
            return download(format, partial(write_answer, found))

    @router.post("/zones", responses=ZONES)
    def zones(asked: Annotated[ZonesRequest, example], format: Literal[Format, "tif"] = "json") -> Response:
        """Summaries of the people in each zone, as the properties of a FeatureCollection or as a file.

        The format tif gives a raster of travel times instead.
        """
        return respond(asked.features, asked, format)

    @router.post("/draws", response_model_exclude_unset=True)
    def draws(asked: Annotated[DrawsRequest, example]) -> Draws:
        """Joint draws of the people in each zone, for differences, shares and ranks."""
        with turn, _with_files(asked) as counting:
            made = _zone_set(results, _features(asked.features, asked, asked.id), counting).zones
            made = with_subtotals(made) if counting.subtotals else made
            crossing = cross(made, counting)
            n_rows = len(made.ids) * (len(crossing.classes) if crossing else 1) * asked.n_rows
            limit("draws", n_rows * results.store.recipe.n_draws)
            drawn = results.draw(made, counting, crossing, expected=asked.expected)
            found = Draws(
                zones=list(made.ids),
                notes=list(drawn["note"].values),
                classes=crossing.classes if crossing and "class" in drawn.dims else None,
                groups=asked.groups if "group" in drawn.dims else None,
                dates=drawn.attrs.get("dates"),
                draws=drawn.values.tolist(),
            )
            return found if made.names is None else found.model_copy(update={"names": list(made.names)})

    @router.post("/upload", openapi_extra={"requestBody": {"content": FILE}}, responses=ZONES)
    async def upload(request: Request, asked: Annotated[UploadOptions, Query()]) -> Response:
        """As /api/zones, for a body that is a GeoJSON, GeoPackage, zipped shapefile, CSV, xlsx or Parquet file.

        Options go in the query string, repeated if they have several values. It takes no second file.
        """
        sent = Attached.model_construct(filename=asked.filename, content=await request.body())
        return await run_in_threadpool(respond, sent, asked, asked.format)

    @router.post("/file")
    def file(asked: Annotated[FileRequest, one_file]) -> Contents:
        """What a file holds: its columns, the one that names its features, and whether they are points."""
        with turn:
            return collection.contents(_features(asked.features, asked))

    @router.post("/collection", responses=ZONES)
    def collect(asked: Annotated[CollectionRequest, two_parts], format: Format = "json") -> Response:
        """Several sets of zones as one table, with the columns source, method, distance_km and max_minutes.

        Each set has its own subtotals and total.

        JSON leaves out the input's attributes, and adds what the map shows: `reached`, which is false for the people in
        no catchment; `members`, the numbers of a zone's features; `prefix`, the larger areas in its id; `remarks`, its
        notes on the workbook's plan, and whether one of them `warns`; `site_lon` and `site_lat` for a zone that was
        made from a point; and `label_lon` and `label_lat`, inside it.
        """
        question = parse_options(CampaignQuestion, asked.model_dump(exclude={"parts"}))
        with turn, speaking(question.language, results.counted):
            sets = list(_sets(results, asked.parts, for_map=format == "json"))
            found = answer(results, sets, question, for_workbook=format == "xlsx", cross=cross)
            if format == "json":
                return geojson(results, _as_on_the_map(found))
            return download(format, partial(write_answer, found))

    @router.post("/overlaps")
    def overlaps(rows: Annotated[dict[str, Any], one_row], language: LanguageCode = "en") -> list[str]:
        """For each feature of a FeatureCollection of earlier answers, a note if it overlaps another, or no text."""
        with turn, speaking(language):
            areas = _zone_set(results, _sent(rows)[["geometry"]], CatchmentZoning()).zones.areas
            return [tr(OVERLAPS) if found else "" for found in overlap_another(areas, least=SLIVERS)]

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
