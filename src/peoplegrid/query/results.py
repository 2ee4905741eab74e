"""A results folder, and the draws and summaries that it gives for zones."""

import contextlib
import datetime
import logging
import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import geopandas as gpd
import numpy as np

from peoplegrid.config.about import About
from peoplegrid.core.counted import PEOPLE
from peoplegrid.core.dates import as_date
from peoplegrid.core.errors import ResultsError
from peoplegrid.core.files import read_json
from peoplegrid.core.findings import some
from peoplegrid.core.layout import Layout
from peoplegrid.io.columns import numbers
from peoplegrid.language import ENGLISH, retell, speaking, stored
from peoplegrid.population.classes import Crossing
from peoplegrid.population.zones import Drawn, Population
from peoplegrid.predict.store import Store
from peoplegrid.query.features import as_features
from peoplegrid.query.options import Counting, Question, Zoning, parse_options
from peoplegrid.query.summaries import as_table, chunk_columns, completed, zone_notes
from peoplegrid.query.verdict import Verdict, read_verdict, stac_properties
from peoplegrid.query.zones import THREADS, Zones, add_note, make_zones, told, whole_grid

if TYPE_CHECKING:
    import xarray

Place = str | os.PathLike[str]
log = logging.getLogger(__name__)
ABOUT_KEY = "peoplegrid:about"  # in the STAC item
NAME_IT = "Name the results folder of a run"
UNWEIGHTED = stored("some of its people live where the weight has no data, and are not in the sum")


class Results:
    """The results of one run. It changes nothing in their folder, and threads may share it.

    Once another fit has replaced them in the folder, it refuses to answer.
    """

    def __init__(self, layout: Layout, threads: int | None = None, verdict: Verdict | None = None) -> None:
        """`verdict` is for a folder that is still being written, and so does not hold it yet."""
        self.layout, self.store, self._verdict = layout, Store(layout.store), verdict
        self.name: str = self.store.name
        self.threads = threads or THREADS
        self.population = Population(self.store)

    @classmethod
    def open(cls, path: Self | Place) -> Self:
        """With a warning if they are not to be trusted. Results that are already open are given back."""
        if isinstance(path, Results):
            return path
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
            remedy = f"Did you mean {some(inside)}?" if inside else f"{NAME_IT}."
            raise ResultsError(f"{path} holds no map. {remedy}")
        results = cls(layout)
        if (verdict := results.verdict).grade != "pass":
            log.warning("%s", verdict)
        if ran_here and not (layout.root / "report.html").exists():  # the last file that a run writes
            log.warning("The run in %s has made its map but has not finished: its checks and report are missing.", path)
        return results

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
    def about(self) -> About:
        """The title, and any publisher, licence and contact."""
        return About(**stac_properties(self.layout).get(ABOUT_KEY, {})).titled(self.name)

    @property
    def verdict(self) -> Verdict:
        """How far to trust the run, as its report says.

        It has a `grade` (pass, caution, untested or fail), a `headline` and a list of `concerns`.
        """
        return self.verdict_for([])

    def verdict_for(self, years: list[float]) -> Verdict:
        """The verdict of an answer for these dates, or else for the map's. Results that hold none are untested."""
        verdict, forecast = self._verdict or read_verdict(self.layout), self.store.forecast
        self.check_current()  # every answer comes here once it is drawn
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

    def zones(self, shapes: Any) -> Zones:
        """Shapes, or a frame of them, as zones with no options."""
        return make_zones(as_features(shapes), self.store.grid, Zoning())

    def total(self, *, group: list[str] | None = None, year: float | list[float] | None = None) -> gpd.GeoDataFrame:
        """Summaries of the whole mapped area."""
        whole = replace(self.zones(whole_grid(self.store.grid)), is_whole_map=True)
        return self.summarise(whole, parse_options(Question, {"group": group, "year": year}))

    def summarise(self, zones: Zones, question: Question | None = None) -> gpd.GeoDataFrame:
        """The table of some zones."""
        question = question or Question()
        with speaking(question.language, self.counted):
            return as_table(zones, self.columns(zones, question, self.cross(zones, question)))

    def cross(self, zones: Zones, counting: Counting) -> Crossing | None:
        """What the rasters of a question, if it has any, hold under these zones."""
        if counting.by is None and counting.weight is None:
            return None
        from peoplegrid.query.crossing import read_crossing  # other queries start faster without SciPy

        return read_crossing(self.store, self.population.cover(zones.areas, self.threads), counting, self.threads)

    def columns(self, zones: Zones, question: Question, crossing: Crossing | None) -> dict[str, np.ndarray]:
        """A row for each zone, class, group and year. Labels are in the current language, and notes are messages."""
        classes = list(map(retell, crossing.classes)) if crossing else [""]
        n_rows = len(classes) * question.n_rows
        thresholds = {
            side: numbers(zones.attributes, value) if isinstance(value, str) else np.full(len(zones.ids), value)
            for side, value in (("above", question.above), ("below", question.below))
            if value is not None
        }
        asked = self.population.ask(question.groups, question.years)

        def summarised(drawn: Drawn) -> dict[str, np.ndarray]:
            return chunk_columns(completed(zones, drawn), question, thresholds)

        chunks = self.population.each_chunk(zones.areas, asked, summarised, self.threads, crossing)
        figures = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
        notes = zone_notes(zones, figures["mapped_share"][::n_rows], figures.pop("remark"), self.verdict).repeat(n_rows)
        if "no_data" in figures:
            add_note(notes, np.flatnonzero(figures["no_data"] >= 0.5), UNWEIGHTED)
        labels = {"subtotal": zones.is_subtotal.repeat(n_rows)} if zones.is_subtotal.any() else {}
        if question.by is not None:
            labels["class"] = np.tile(np.repeat(np.array(classes, object), question.n_rows), len(zones.ids))
        for name, own in self._row_labels(question).items():
            labels[name] = np.tile(own, len(zones.ids) * len(classes))
        return labels | figures | {"note": notes}

    def _row_labels(self, zoning: Zoning) -> dict[str, np.ndarray]:
        """Whom each of a zone's rows counts, and when. A table is passed on without the report, so it says both."""
        population, labels = self.population, {}
        dates = [as_date(year) for year in population.dates(zoning.years)]
        groups = np.repeat(np.array(zoning.groups, object), max(1, len(dates)))
        if self.counted != PEOPLE:
            labels["group"] = np.full(len(groups), self.counted, object)
        elif zoning.group is not None:
            labels["group"] = groups
            labels["counted"] = np.array([retell(population.describe(group)) for group in groups], object)
        if dates:
            labels["year"] = np.tile([date.year for date in dates], len(zoning.groups))
            labels["date"] = np.tile(np.array([date.isoformat() for date in dates], object), len(zoning.groups))
        return labels

    def draw(
        self, zones: Zones, counting: Counting, crossing: Crossing | None = None, *, expected: bool = False
    ) -> "xarray.DataArray":
        """Joint draws, zone × class × group × year × draw, with the dimensions that were asked for as lists."""
        import xarray

        asked = self.population.ask(counting.groups, counting.years)
        coords: dict[str, Any] = {
            "zone": zones.ids,
            "class": list(map(str, crossing.classes)) if crossing else [""],
            "group": counting.groups,
            "year": asked.years or [0],
            "draw": np.arange(self.store.recipe.n_draws),
        }
        values = np.empty([len(labels) for labels in coords.values()])

        def keep(drawn: Drawn) -> tuple[np.ndarray, np.ndarray]:
            completed(zones, drawn)
            values[drawn.zones] = (drawn.expected if expected else drawn.people).reshape(-1, *values.shape[1:])
            return drawn.mapped_share, drawn.remark

        chunks = self.population.each_chunk(zones.areas, asked, keep, self.threads, crossing)
        mapped, remarks = (np.concatenate(column) for column in zip(*chunks, strict=True))
        array = xarray.DataArray(values, coords, list(coords), name="expected" if expected else self.counted)
        with speaking(ENGLISH, self.counted):
            notes = told(zone_notes(zones, mapped, remarks, self.verdict))
        array = array.assign_coords(mapped_share=("zone", mapped), note=("zone", notes))
        if zones.names is not None:
            array = array.assign_coords(name=("zone", zones.names))
        if zones.is_subtotal.any():
            array = array.assign_coords(subtotal=("zone", zones.is_subtotal))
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
