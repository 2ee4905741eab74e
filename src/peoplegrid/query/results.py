"""A results folder, and the questions that it answers. Every interface asks through this class."""

import contextlib
import datetime
import logging
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from peoplegrid.config.sources import Source
from peoplegrid.core.counted import PEOPLE
from peoplegrid.core.dates import as_date
from peoplegrid.core.errors import InputError, ResultsError
from peoplegrid.core.files import read_json
from peoplegrid.core.findings import some
from peoplegrid.core.layout import Layout
from peoplegrid.io.columns import free_names, numbers
from peoplegrid.language import speaking, stored
from peoplegrid.population.asked import Asked
from peoplegrid.population.classes import Crossing
from peoplegrid.population.zones import UNSETTLED, Drawn, Population
from peoplegrid.predict.store import Store
from peoplegrid.query import wording
from peoplegrid.query.features import as_features
from peoplegrid.query.formats import check_format, write_table
from peoplegrid.query.ids import id_columns
from peoplegrid.query.inputs import file_name, refuse_to_overwrite
from peoplegrid.query.options import FILES, Counting, Question, Zoning, split_options
from peoplegrid.query.planning.campaign import Campaign
from peoplegrid.query.planning.workbook import Context
from peoplegrid.query.sets import ZoneSet, joined
from peoplegrid.query.statistics import describe, statistics
from peoplegrid.query.subtotals import needs_subtotals, rows_asked_for, with_subtotals
from peoplegrid.query.translation import all_retold, answer_retold
from peoplegrid.query.verdict import MISSING, Verdict, read_verdict
from peoplegrid.query.zones import Zones, add_note, make_zones

if TYPE_CHECKING:
    import xarray

T = TypeVar("T")
Place = str | os.PathLike[str]
log = logging.getLogger(__name__)
OUTSIDE = stored("outside the mapped area")
PARTLY_MAPPED = stored("{share:.1%} of its area is mapped")
HARDLY_MAPPED = stored("under 0.1% of its area is mapped")
NAME_IT = "Name the results folder of a run"
FAILED = stored("the run failed a check, so do not plan from this number")
NO_VERDICT = stored("the run's verdict is missing, so it may have failed a check")


def open_results(path: str | os.PathLike[str]) -> "Results":
    layout = Layout(Path(path).expanduser().absolute())
    if not layout.root.is_dir():
        remedy = "Unzip it, and name the folder inside" if layout.root.suffix.lower() == ".zip" else NAME_IT
        raise ResultsError(f"{path} is not a folder. {remedy}.")
    ran_here = (layout.root / ".peoplegrid").is_dir()
    if ran_here and not layout.store.is_dir():
        raise ResultsError(
            f"{path} holds no map: its run is unfinished, has failed, or has only survey columns for layers. "
            "`peoplegrid run` carries on where it stopped."
        )
    if not layout.store.is_dir():
        inside = sorted(Path(path, found.parents[1].name) for found in layout.root.glob("*/store/store.json"))
        raise ResultsError(f"{path} holds no map. " + (f"Did you mean {some(inside)}?" if inside else f"{NAME_IT}."))
    results = Results(layout)
    if (verdict := results.verdict).grade != "pass":
        log.warning("%s", verdict)
    if ran_here and not (layout.root / "report.html").exists():  # the last file that a run writes
        log.warning("The run in %s has made its map but has not finished: its checks and report are missing.", path)
    return results


class Results:
    """The results of one run. It changes nothing in their folder, and threads may share it.

    Once another fit has replaced them in the folder, it refuses to answer.

    `zones` is the path of a vector file, a table with coordinates or a raster of ids; a GeoDataFrame, GeoSeries or
    DataFrame; or shapely shapes or GeoJSON in longitude and latitude. Options are the fields of `options.Question`, and
    the keys that say how to read a file, such as `layer` and `crs`.
    """

    def __init__(self, layout: Layout, threads: int | None = None, verdict: Verdict | None = None) -> None:
        """`verdict` is for a folder that is still being written, and so does not hold it yet."""
        self.layout, self.store, self._verdict = layout, Store(layout.store), verdict
        self.name: str = self.store.name
        self.threads = threads or min(4, os.cpu_count() or 1)
        self.population = Population(self.store)

    def __repr__(self) -> str:
        return f"<peoplegrid results {self.name} in {self.layout.root}>"

    def check_current(self) -> None:
        """Refuse to go on if another run has replaced the folder's results since it was opened."""
        with contextlib.suppress(OSError):
            if read_json(self.layout.store / "store.json") == self.store.about:
                return
        changed = stored("The results of {name} have changed since they were opened. Open or serve them again.")
        raise ResultsError(changed.format(name=self.name))

    @property
    def verdict(self) -> Verdict:
        """How far to trust the run, as its report says. Results that hold no verdict count as not validated."""
        return self.verdict_for([])

    def verdict_for(self, years: list[float]) -> Verdict:
        """The verdict of an answer for these dates, or else for the map's."""
        verdict, forecast = self._verdict or read_verdict(self.layout), self.store.forecast
        self.check_current()
        return verdict.for_dates(self.population.dates(years), float(forecast.surveyed)) if forecast else verdict

    @property
    def bands(self) -> list[str]:
        """The age-sex bands, if the run has any. As `group`, they give a pyramid."""
        return [band.name for band in self.store.shares.bands] if self.store.shares else []

    @property
    def groups(self) -> list[str]:
        """The groups that have rasters. Any other group of whole age-sex bands can be asked for too."""
        return self.population.groups

    @property
    def counted(self) -> str:
        """What the estimates are numbers of: `people`, or `households` if the survey counted only those."""
        return self.store.counted

    @property
    def date(self) -> datetime.date | None:
        """The date of the map, if the run was given one."""
        return as_date(float(self.store.forecast.target)) if self.store.forecast else None

    def aggregate(
        self,
        zones: Any,
        id: str | list[str] | None = None,
        *,
        output: Place | None = None,
        save_minutes: Place | None = None,
        **options: Any,
    ) -> gpd.GeoDataFrame:
        """Summaries of the people in each zone, with its attributes and shape.

        They are also written to `output`, in the format of its ending. `save_minutes` is a GeoTIFF for travel times.
        """
        return self._answer(zones, False, id=id, output=output, save_minutes=save_minutes, **options)

    def _answer(
        self,
        zones: Any,
        is_whole_map: bool,
        /,
        output: Place | None = None,
        save_minutes: Place | None = None,
        **options: Any,
    ) -> gpd.GeoDataFrame:
        question, source = split_options(Question, options)
        if output:
            check_format(Path(output))
        if save_minutes and not (question.is_by_travel and Path(save_minutes).suffix.lower() in (".tif", ".tiff")):
            raise InputError("`save_minutes` writes a .tif file, and needs `friction` or `land_cover`.")
        refuse_to_overwrite([output, save_minutes], [zones, *(getattr(question, name) for name in FILES)])
        made = replace(self._zones(zones, question, source), is_whole_map=is_whole_map)
        zone_set = ZoneSet(made, file_name(zones), source.where, question)
        table, context = self.answer([zone_set], question, for_workbook=Path(output or "").suffix.lower() == ".xlsx")
        if output:
            write_table(table, Path(output).expanduser(), context)
        if save_minutes and made.travel:
            made.travel.save(Path(save_minutes).expanduser())
        return rows_asked_for(table, context.zones, question)

    def answer(
        self,
        sets: list[ZoneSet],
        question: Question,
        *,
        for_workbook: bool,
        cross: Callable[[Zones], Crossing | None] | None = None,
    ) -> tuple[gpd.GeoDataFrame, Context]:
        """The table that the command, the HTTP API and the map all write, and what its workbook says of it.

        A server reads the question's rasters with its own `cross`, which first holds the zones to its limits.
        """
        has_subtotals = needs_subtotals(question, for_workbook=for_workbook)
        zones = joined([with_subtotals(one.zones) if has_subtotals else one.zones for one in sets])
        crossing = cross(zones) if cross else self.cross(zones.areas, question)
        table = self.summarise(zones, question, crossing)
        verdict = self.verdict_for(question.years)
        return table, Context(self.name, self.counted, self.date, verdict, sets, zones, question)

    def cross(self, areas: np.ndarray, counting: Counting) -> Crossing | None:
        """What the rasters of a question, if it has any, hold under these zones."""
        if counting.by is None and counting.weight is None:
            return None
        from peoplegrid.query.crossing import read_crossing  # other queries start faster without SciPy

        return read_crossing(self.store, self.population.cover(areas, self.threads), counting, self.threads)

    def total(self, **options: Any) -> gpd.GeoDataFrame:
        """The same summaries of the whole mapped area."""
        grid = self.store.grid
        whole = gpd.GeoDataFrame({"id": ["total"]}, geometry=[shapely.box(*grid.bounds)], crs=grid.crs)
        return self._answer(whole, True, **options)

    def total_off_map(self) -> pd.Series:
        """The mean, sd and quantiles of all the people off the settlement map."""
        whole, everyone = np.array([shapely.box(*self.store.grid.bounds)]), self.population.ask()
        (expected,) = self.population.each_chunk(whole, everyone, lambda drawn: drawn.expected_off_map, 1)
        self.check_current()
        people = np.random.default_rng([self.store.seed, 8]).poisson(expected).astype(float)
        return pd.DataFrame(statistics(expected, people, Question(), {})).iloc[0]

    def draws(
        self, zones: Any, id: str | list[str] | None = None, *, expected: bool = False, **options: Any
    ) -> "xarray.DataArray":
        """Joint draws of people, zone × draw. With `by` and lists, zone × class × group × year × draw.

        `expected` leaves out count noise, so that the parts of a zone add up to it in every draw.
        """
        counting, source = split_options(Counting, options | {"id": id})
        made = self._zones(zones, counting, source)
        made = with_subtotals(made) if counting.subtotals else made
        return self.draw(made, counting, self.cross(made.areas, counting), expected)

    def draw(self, made: Zones, counting: Counting, crossing: Crossing | None, expected: bool) -> "xarray.DataArray":
        """`draws`, for zones that are already made."""
        import xarray

        asked = self.population.ask(counting.groups, counting.years)
        coords: dict[str, Any] = {
            "zone": made.ids,
            "class": list(map(str, crossing.classes)) if crossing else [""],
            "group": counting.groups,
            "year": asked.years or [0],
            "draw": np.arange(self.store.recipe.n_draws),
        }
        values = np.empty([len(labels) for labels in coords.values()])

        def keep(drawn: Drawn) -> tuple[np.ndarray, np.ndarray]:
            values[drawn.zones] = (drawn.expected if expected else drawn.people).reshape(-1, *values.shape[1:])
            return drawn.mapped_share, drawn.remark

        chunks = self._each_chunk(made, asked, crossing, keep)
        mapped, remarks = (np.concatenate(column) for column in zip(*chunks, strict=True))
        array = xarray.DataArray(values, coords, list(coords), name="expected" if expected else self.counted)
        notes = all_retold(self.notes(made, mapped, remarks))
        array = array.assign_coords(mapped_share=("zone", mapped), note=("zone", notes))
        if made.is_subtotal.any():
            array = array.assign_coords(subtotal=("zone", made.is_subtotal))
        if asked.years:
            array.attrs["dates"] = [as_date(year).isoformat() for year in asked.years]
        single = {name: 0 for name in ("group", "year") if not isinstance(getattr(counting, name), list)}
        return array.isel(single | ({"class": 0} if counting.by is None else {}), drop=True)

    @property
    def rasters(self) -> dict[str, Path]:
        """The GeoTIFFs on the run's own grid, by layer: mean, lower, upper, uncertainty and any others."""
        prefix = self.layout.raster(self.name).stem
        found = [path for path in sorted(self.layout.rasters.glob("*.tif")) if path.stem.startswith(prefix)]
        self.check_current()
        return {path.stem.removeprefix(prefix).lstrip("_") or "mean": path for path in found}

    @cached_property
    def grid(self) -> "xarray.Dataset":
        """The rasters as one lazy dataset with rioxarray's CRS and transform. Cells that are not mapped are NaN."""
        import rioxarray
        import xarray

        if "mean" not in self.rasters:
            raise ResultsError(f"{self.layout.rasters} has no rasters of {self.name}. Copy the whole results folder.")
        layers: dict[str, Any] = {
            name: rioxarray.open_rasterio(path, masked=True, chunks={"x": 2048, "y": 2048})
            for name, path in self.rasters.items()
        }
        self.check_current()  # the files are now held open, so a later run cannot change what the dataset reads
        own = {name: layer for name, layer in layers.items() if layer.shape[1:] == self.store.grid.shape}
        return xarray.Dataset({name: layer.squeeze("band", drop=True) for name, layer in own.items()})

    def _zones(self, zones: Any, zoning: Zoning, source: Source) -> Zones:
        return make_zones(as_features(zones, id_columns(zoning.id), source), self.store.grid, zoning)

    def _each_chunk(self, zones: Zones, asked: Asked, crossing: Crossing | None, use: Callable[[Drawn], T]) -> list[T]:
        def use_with_rest(drawn: Drawn) -> T:
            is_empty = zones.is_rest[drawn.zones] & np.isnan(drawn.extrapolated_share)  # everyone is reached
            for column in (drawn.expected, drawn.people, drawn.off_map, drawn.extrapolated_share):
                column[is_empty] = 0
            if zones.is_whole_map:
                drawn.mapped_share[:] = 1
            return use(drawn)

        return self.population.each_chunk(zones.areas, asked, use_with_rest, self.threads, crossing)

    def summarise(self, zones: Zones, question: Question, crossing: Crossing | None) -> gpd.GeoDataFrame:
        """The table of zones that are already made, with any subtotals."""
        classes = crossing.classes if crossing else [""]
        n_rows = len(classes) * question.n_rows
        thresholds = {
            side: numbers(zones.attributes, value) if isinstance(value, str) else np.full(len(zones.ids), value)
            for side, value in (("above", question.above), ("below", question.below))
            if value is not None
        }
        asked = self.population.ask(question.groups, question.years)
        chunks = self._each_chunk(zones, asked, crossing, lambda drawn: describe(drawn, question, thresholds))
        figures = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
        notes = self.notes(zones, figures["mapped_share"][::n_rows], figures.pop("remark"))
        zone = np.arange(len(zones.ids)).repeat(n_rows)
        columns: dict[str, Any] = {"id": zones.ids[zone]}
        if zones.is_subtotal.any():
            columns["subtotal"] = zones.is_subtotal[zone]
        if question.by is not None:
            columns["class"] = np.tile(np.repeat(np.array(classes, object), question.n_rows), len(zones.ids))
        for name, labels in self._row_labels(question).items():
            columns[name] = np.tile(labels, len(zones.ids) * len(classes))
        columns |= figures
        if len(zone) and (question.whole or question.supplies or zones.is_subtotal.any()):
            campaign = Campaign(zones, question, figures["mean"])
            add_note(notes, np.flatnonzero(campaign.overlaps), wording.COUNTED_ONCE)
            if question.whole:
                columns["mean"] = campaign.whole(asked)
            columns |= campaign.supplies(columns.get("plan", columns["mean"]))
        if "counted" in columns:  # long words stand after the figures
            columns["counted"] = columns.pop("counted")
        columns["note"] = notes[zone]
        if "no_data" in figures:
            add_note(columns["note"], np.flatnonzero(figures["no_data"] >= 0.5), wording.UNWEIGHTED)
        with speaking(question.language, self.counted):
            columns, keys = answer_retold(columns, zones.keys, (zones.is_rest | zones.is_subtotal)[zone], zones.is_rest)
        attributes = pd.concat([keys, zones.attributes], axis=1).iloc[zone].reset_index(drop=True)
        attributes.columns = free_names(attributes.columns, [*columns, "geometry"])
        ours, n_keys = pd.DataFrame(columns), zones.keys.shape[1]
        parts = [ours[["id"]], attributes.iloc[:, :n_keys], ours.drop(columns="id"), attributes.iloc[:, n_keys:]]
        table = pd.concat(parts, axis=1)
        # Text stays in plain columns, as in pandas 2. R's reticulate cannot convert the string type of pandas 3.
        table = table.astype({name: object for name, kind in table.dtypes.items() if isinstance(kind, pd.StringDtype)})
        table.attrs = {}
        return gpd.GeoDataFrame(table, geometry=zones.geometry.array[zone])

    def _row_labels(self, zoning: Zoning) -> dict[str, np.ndarray]:
        """Whom each of a zone's rows counts, and when. A table is passed on without the report, so it says both."""
        population, labels = self.population, {}
        dates = [as_date(year) for year in population.dates(zoning.years)]
        groups = np.repeat(np.array(zoning.groups, object), max(1, len(dates)))
        if self.counted != PEOPLE:
            labels["group"] = np.full(len(groups), self.counted, object)
        elif zoning.group is not None:
            labels["group"], labels["counted"] = (
                groups,
                np.array([population.describe(group) for group in groups], object),
            )
        if dates:
            labels["year"] = np.tile([date.year for date in dates], len(zoning.groups))
            labels["date"] = np.tile(np.array([date.isoformat() for date in dates], object), len(zoning.groups))
        return labels

    def notes(self, zones: Zones, mapped: np.ndarray, remarks: np.ndarray) -> np.ndarray:
        """The zones' own notes, and a word on those that the map does not cover or that have a `Drawn.remark`."""
        notes = zones.notes.copy()
        # Nearest-facility catchments and the land in none of them share out the grid, with its sea, so their mapped
        # share says nothing about missing people.
        mapped = np.where(zones.or_its_subtotals(zones.is_rest | (zones.is_shared & (mapped > 0))), 1, mapped)
        verdict = self.verdict  # every answer comes here once it is drawn, and so is refused if the fit has changed
        if verdict.grade == "fail" or verdict is MISSING:  # a table is passed on without the report
            add_note(notes, np.flatnonzero(mapped > 0), NO_VERDICT if verdict is MISSING else FAILED)
        for zone in np.flatnonzero((remarks != "") & ~(zones.is_rest & (remarks == UNSETTLED))):
            add_note(notes, [zone], remarks[zone])
        for zone in np.flatnonzero(mapped < 0.999):
            said = PARTLY_MAPPED.format(share=mapped[zone]) if mapped[zone] >= 0.001 else HARDLY_MAPPED
            add_note(notes, [zone], said if mapped[zone] else OUTSIDE)
        if (mapped == 0).any():
            hint = (
                ""
                if (mapped[~zones.is_rest] > 0).any()
                else ". Check the CRS, and that longitude comes before latitude"
            )
            log.warning("Zones %s have no estimate: %s%s.", OUTSIDE, some(zones.ids[mapped == 0]), hint)
        return notes
