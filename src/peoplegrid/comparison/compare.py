"""Setting a run beside another run, a raster or a table."""

import logging
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack

import geopandas as gpd
import numpy as np
import pandas as pd

from peoplegrid.comparison.census import census_totals
from peoplegrid.comparison.differences import Side, describe
from peoplegrid.comparison.options import CompareOptions
from peoplegrid.comparison.raster import raster_totals
from peoplegrid.comparison.result import Comparison, Kind
from peoplegrid.comparison.settings import differing_settings
from peoplegrid.config.layers import Layer
from peoplegrid.core.counted import PEOPLE
from peoplegrid.core.errors import InputError
from peoplegrid.io.columns import free_names
from peoplegrid.io.locate import locate
from peoplegrid.io.vectors import to_grid
from peoplegrid.language import speaking, stored
from peoplegrid.planning.keywords import GroupKeywords, ZoneKeywords
from peoplegrid.planning.sets import ZoneSet
from peoplegrid.population.zones import Drawn
from peoplegrid.query.ids import id_columns
from peoplegrid.query.keywords import Names, Shapes, Where, documented
from peoplegrid.query.options import Zoning, parse_options, parse_where
from peoplegrid.query.results import Place, Results
from peoplegrid.query.summaries import zone_notes
from peoplegrid.query.zones import Zones, add_note, told

log = logging.getLogger(__name__)
OTHER_READING = ("layer", "crs", "encoding", "decimal", "where", "band", "nodata")  # each given as other_KEY
PARTLY_KNOWN = stored("the other source has data for {share:.1%} of its area")
IMPLAUSIBLE = 3  # the ratio of the totals at which the other's units are questioned
SURELY_MORE = 1.5  # the ratio to a group's total past which the other may be of everyone


class CompareKeywords(ZoneKeywords, GroupKeywords, total=False):
    count: str | None
    other_id: Names | None
    other_where: Where | None
    other_layer: str | None
    other_encoding: str | None
    other_decimal: Literal[".", ","] | None
    other_crs: str | int | None
    other_band: int | None
    other_nodata: float | None
    language: str


@documented(CompareOptions)
def compare(
    results: Results | Place,
    other: Results | Place,
    zones: Shapes,
    id: Names | None = None,
    **options: Unpack[CompareKeywords],
) -> Comparison:
    """Compare a run with another run, a raster of people or a census table, zone by zone, for one group and year.

    Args:
        results: Open results, or their folder.
        other: Other results or their folder, or the path of a raster or a table.
        zones: As for `aggregate`.
    """
    zoning = parse_options(CompareOptions, {"id": id, **options})
    if zoning.n_rows > 1:
        raise InputError("A comparison is of one group at a time, in one year. Give a single `group` and `year`.")
    ours = Results.open(results)
    with speaking(zoning.language):
        made = ZoneSet.read(zones, ours.store.grid, zoning).zones
    areas = gpd.GeoDataFrame(geometry=made.areas, crs=ours.store.grid.crs)
    if isinstance(other, Results) or (Path(other).expanduser().is_dir() and Path(other).suffix.lower() != ".gdb"):
        return _beside_run(ours, Results.open(other), made, areas, zoning)

    reading = {key: getattr(zoning, f"other_{key}") for key in OTHER_READING}
    where = parse_where(zoning.other_where or {})
    layer = parse_options(Layer, reading | {"path": os.path.expanduser(other), "where": where})
    try:
        if locate(layer)[0].is_raster:
            people, share = raster_totals(layer, areas)
            return _beside_numbers(ours, made, zoning, "raster", Path(other).name, people, share)
        if zoning.groups != ["all"] and not (zoning.count or layer.where):
            raise InputError(
                f"Say where {Path(other).name} has the group {zoning.groups[0]}: name its column with `--count`, or "
                "choose its rows with `--other-where`."
            )
        people = census_totals(layer, made.ids, id_columns(zoning.other_id or zoning.id), zoning.count)
    except InputError as error:  # the readers' remedies name keys, which here would be taken for those of the zones
        keys = [key for key in OTHER_READING if f"`{key}" in str(error)]
        hint = f" For this file, `{keys[0]}` is given as `--other-{keys[0]}`." if keys else ""
        raise InputError(f"{error}{hint}") from error
    return _beside_numbers(ours, made, zoning, "table", Path(other).name, people, None)


def _beside_run(
    ours: Results, other: Results, zones: Zones, areas: gpd.GeoDataFrame, zoning: CompareOptions
) -> Comparison:
    shared = other.counted if ours.counted == PEOPLE else ours.counted  # a run of people may give these too
    if other.counted != ours.counted and zoning.groups != [shared]:
        raise InputError(
            f"{ours.name} counts {ours.counted} and {other.name} counts {other.counted}. "
            f"Compare their {shared}, with `--group {shared}`."
        )
    there = to_grid(areas, other.store.grid).geometry.to_numpy()
    share, asked = np.zeros(len(there)), other.population.ask(zoning.groups, zoning.years)

    def theirs(part: slice) -> Side:
        chunks = other.population.each_chunk(there[part], asked, lambda drawn: drawn, 1)
        share[part] = np.concatenate([drawn.mapped_share for drawn in chunks])
        return Side.concatenate([_side(drawn) for drawn in chunks])

    names = (ours.name, other.name)
    if ours.name == other.name:
        names = (f"{ours.name} ({_short(ours, other)})", f"{other.name} ({_short(other, ours)})")
    made = _comparison(ours, zones, zoning, "run", names[1], theirs, share)
    verdicts = {name: run.verdict_for(zoning.years) for name, run in zip(names, (ours, other), strict=True)}
    with speaking(zoning.language):
        settings = differing_settings(ours.layout, other.layout)
    return replace(
        made,
        name=names[0],
        settings=settings,
        dates=() if zoning.years or ours.date == other.date else (ours.date, other.date),
        verdicts={name: verdict for name, verdict in verdicts.items() if verdict.grade != "pass"},
    )


def _short(run: Results, other: Results) -> str:
    """The part of a run's path that tells it from the other's."""
    common = os.path.commonpath([run.layout.root.parent, other.layout.root.parent])
    return run.layout.root.relative_to(common).as_posix()


def _beside_numbers(
    ours: Results,
    zones: Zones,
    zoning: CompareOptions,
    kind: Kind,
    name: str,
    people: np.ndarray,
    share: np.ndarray | None,
) -> Comparison:
    made = _comparison(ours, zones, zoning, kind, name, lambda part: Side(people[part], people[part, None]), share)
    if zoning.groups != ["all"]:
        _refuse_everyone(ours, zones, zoning, made)
    if not made.total["mean"] / IMPLAUSIBLE < made.total["other"] < made.total["mean"] * IMPLAUSIBLE:
        log.warning(
            "%s holds %s, against the run's %s. Check that it gives numbers of %s, and not densities or thousands.",
            name,
            f"{made.total['other']:,.0f}",
            f"{made.total['mean']:,.0f}",
            made.counted,
        )
    return made


def _refuse_everyone(ours: Results, zones: Zones, zoning: Zoning, made: Comparison) -> None:
    """Refuse to set a group beside figures whose total is nearer, in ratio, to that of everyone."""
    group, other = made.total["mean"], made.total["other"]
    if other <= SURELY_MORE * group:
        return
    asked, areas = ours.population.ask(["all"], zoning.years), zones.areas[made.compared.index]
    everyone = sum(ours.population.each_chunk(areas, asked, lambda drawn: _side(drawn).mean.sum(), ours.threads))
    if everyone > SURELY_MORE * group and other / group > everyone / other:
        raise InputError(
            f"{made.other_name} holds {other:,.0f}, which is nearer to the run's {everyone:,.0f} of all ages than to "
            f"its {group:,.0f} {made.counted}. Give figures of that group, or leave out `--group`."
        )


def _side(drawn: Drawn) -> Side:
    return Side(drawn.expected[:, 0].mean(axis=1), drawn.people[:, 0])


def _comparison(
    ours: Results,
    zones: Zones,
    zoning: CompareOptions,
    kind: Kind,
    other_name: str,
    theirs: Callable[[slice], Side],
    other_share: np.ndarray | None,
) -> Comparison:
    """The zones are drawn a chunk at a time. `other_share` is read only after `theirs` has been called for all."""

    def describe_chunk(drawn: Drawn) -> tuple[dict[str, np.ndarray], Side, Side]:
        one, other = _side(drawn), theirs(drawn.zones)
        in_both = ~np.isnan(one.mean + other.mean)
        columns = describe(one, other) | {"mapped_share": drawn.mapped_share, "remark": drawn.remark}
        return columns, one.total(in_both), other.total(in_both)

    asked = ours.population.ask(zoning.groups, zoning.years)
    chunks, *totals = zip(*ours.population.each_chunk(zones.areas, asked, describe_chunk, ours.threads), strict=True)
    columns = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    if np.isnan(columns["difference"]).all():
        raise InputError(
            f"No zone has figures from both {ours.name} and {other_name}. Check that they cover the zones."
        )
    notes = zone_notes(zones, columns["mapped_share"], columns.pop("remark"), ours.verdict)
    add_note(notes, np.flatnonzero(np.isnan(columns["other"])), stored("the other source has no figure for it"))
    if other_share is not None:
        columns["other_share"] = other_share
        for zone in np.flatnonzero((other_share < 0.999) & ~np.isnan(columns["other"])):
            add_note(notes, [zone], PARTLY_KNOWN.format(share=other_share[zone]))
    keys = zones.identifying.set_axis(
        free_names(zones.identifying.columns, ["id", *columns, "note", "geometry"]), axis=1
    )
    table = pd.concat([pd.DataFrame({"id": zones.ids}), keys, pd.DataFrame(columns)], axis=1)
    with speaking(zoning.language, ours.counted):
        table["note"] = told(notes)
    summed = (Side.concatenate(sides).total() for sides in totals)
    group, verdict = ours.counted if zoning.groups == ["all"] else zoning.groups[0], ours.verdict_for(zoning.years)
    return Comparison(
        name=ours.name,
        other_name=other_name,
        kind=kind,
        counted=stored("people") if group == PEOPLE else ours.population.describe(group),
        table=gpd.GeoDataFrame(table, geometry=zones.geometry.array),
        total=pd.DataFrame(describe(*summed)).iloc[0],
        settings=None,
        verdicts={ours.name: verdict} if verdict.grade != "pass" else {},
        language=zoning.language,
    )
