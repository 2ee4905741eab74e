"""What a config knows before the next round: its layers, any earlier clusters, and any map."""

import logging
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely

from peoplegrid.config import Config
from peoplegrid.config.root import unmapped_layers
from peoplegrid.config.sources import is_url
from peoplegrid.config.survey import SurveyConfig
from peoplegrid.core.errors import ConfigError, InputError, ResultsError
from peoplegrid.core.findings import Findings, some
from peoplegrid.core.layout import Layout
from peoplegrid.geo.grid import Grid
from peoplegrid.io.columns import matching, text
from peoplegrid.io.locate import local_matches, split
from peoplegrid.io.origins import refuse
from peoplegrid.io.vectors import to_grid
from peoplegrid.prepare.cells import LayerSampler
from peoplegrid.prepare.gather import Inputs, gather, gather_layers, with_components
from peoplegrid.prepare.layers.categories import Categories
from peoplegrid.prepare.layers.gaps import fill_codes
from peoplegrid.prepare.pull import pull_all
from peoplegrid.prepare.stage import GDAL_CACHE, settled_cells
from peoplegrid.prepare.survey.response import as_drawn
from peoplegrid.query.results import Results
from peoplegrid.survey_design.units import Land, Units

log = logging.getLogger(__name__)
THREADS = 2


@dataclass(frozen=True)
class Earlier:
    """The clusters that were drawn for the config's survey, whether or not they were counted."""

    rows: gpd.GeoDataFrame  # as read, with all their columns
    drawn: pd.DataFrame  # `as_drawn` of those rows
    shapes: np.ndarray  # in the grid's CRS
    count: np.ndarray  # NaN in a row that was not reached, or is excluded
    exposure: np.ndarray

    @property
    def has_count(self) -> np.ndarray:
        return ~np.isnan(self.count)

    @property
    def weight(self) -> np.ndarray:
        """As drawn, with no adjustment for non-response. The visits to a cluster share it."""
        return np.asarray(self.drawn["weight"] / self.drawn.groupby("id")["id"].transform("size"))

    @property
    def ids(self) -> np.ndarray:
        return self.drawn["id"].to_numpy(object)

    @property
    def is_counted(self) -> np.ndarray:
        """Whether each row's cluster was counted, on that visit or another."""
        return pd.Index(self.ids).isin(self.ids[self.has_count])

    def areas(self, grid: Grid) -> np.ndarray:
        """The shapes, with each point grown to about one cell."""
        return np.where(shapely.area(self.shapes) > 0, self.shapes, shapely.buffer(self.shapes, grid.cell_width / 2))


@dataclass(frozen=True)
class Knowledge:
    land: Land
    earlier: Earlier | None
    results: Results | None
    people_per_exposure: float | None  # from the user's rough total, or else from the earlier clusters
    regions: Categories | None
    levels: list[str]  # of the regions

    @classmethod
    def of(cls, config: Config, population: float | None) -> "Knowledge":
        if unmapped := unmapped_layers(config):
            raise ConfigError(f"A design needs a map of every layer. Give a `path` for {some(unmapped)}.")
        if not _has_survey(config):
            config = config.model_copy(update={"survey": None})
        pull_all(config.model_copy(update={"projection": None}))  # its tables can be large, and are not used here
        findings = Findings()
        with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE):
            inputs = (gather if config.survey else gather_layers)(config, findings, THREADS)
            findings.raise_errors()
            land = _land(config, inputs, findings)
        layout = Layout(Path(config.output))
        results = Results.open(layout.root) if layout.store.is_dir() else None
        if results and results.store.grid != land.grid:
            raise ResultsError(
                f"{layout.root} is on another grid than the config's. Bring it up to date with `peoplegrid run`."
            )
        earlier, rate = _earlier(config, inputs, land), None
        if population:
            rate = population / float(land.exposure.sum(dtype=float))
        elif earlier and earlier.exposure[earlier.has_count].any():
            weight = earlier.weight * earlier.has_count
            rate = float(np.nansum(weight * earlier.count) / (weight @ earlier.exposure))
        levels = config.regions.levels if config.regions else []
        return cls(land, earlier, results, rate, inputs.categories.get("regions"), levels)

    @property
    def knows_people(self) -> bool:
        return bool(self.people_per_exposure or self.results)

    def units(self, shapes: np.ndarray) -> Units:
        units = Units.of(shapes, self.land, self.people_per_exposure or 1)
        if not self.results:
            return units
        store = self.results.store
        return units.with_map(store.select(shapes), store.mean, store.cells)

    def region_names(self, units: Units, level: str) -> np.ndarray:
        """The region of this level at a point inside each unit, or else that of the nearest unit that has one."""
        if not self.regions or not (found := matching(self.levels, level)):
            raise InputError(
                f"`strata` names `{level}`, which is neither a column of the frame nor a level of `regions`. "
                f"Name a column, or one of the levels: {some(self.levels) or 'the config has none'}."
            )
        grid, depth = self.land.grid, self.levels.index(found[0]) + 1
        cells = (units.row.astype(int), units.col.astype(int))
        keys, cell = np.unique(np.ravel_multi_index(cells, grid.shape, mode="clip"), return_inverse=True)
        coded = self.regions(keys, THREADS)
        if (coded.codes < 0).all():
            raise InputError("No unit of the frame lies in `regions`. Check that they are of one place.")
        fill_codes(coded.codes, keys, grid.width)
        paths = [path[:depth] for path in coded.paths]
        has_namesakes = len({path[-1] for path in paths}) < len(set(paths))
        return np.array(["/".join(path) if has_namesakes else path[-1] for path in paths], object)[coded.codes[cell]]


def _has_survey(config: Config) -> bool:
    """A config may name the file that the survey will be saved as."""
    if not config.survey:
        return False
    if any(is_url(path) or local_matches(split(path)[0]) for path in config.survey.paths):
        return True
    log.warning("%s does not exist, so this is taken to be the first round.", some(config.survey.paths))
    return False


def _land(config: Config, inputs: Inputs, findings: Findings) -> Land:
    settled = settled_cells(config, inputs, findings, THREADS)
    assert settled and inputs.study
    sampler = LayerSampler(inputs.study, settled.keys, settled.exposure, findings, THREADS, has_exposure=True)
    layers = with_components(inputs, settled.keys, THREADS).covariates
    none = np.empty((len(settled.keys), 0), np.float32)
    covariates = np.hstack([none, *(sampler.covariates(name, layer) for name, layer in layers.items())])
    groups = [] if "settlement" in inputs.categories else [np.zeros(len(settled.keys), np.int32)]
    for name in (name for name in ("settlement", "regions") if name in inputs.categories):
        coded = sampler.categories(name, inputs.categories[name])
        for depth in range(1, max(map(len, coded.paths)) + 1):
            names = np.array(["/".join(path[:depth]) for path in coded.paths])
            groups.append(np.unique(names, return_inverse=True)[1].astype(np.int32)[coded.codes])
    return Land(inputs.study.grid, settled.mapped, settled.keys, settled.exposure, covariates, np.column_stack(groups))


def _earlier(config: Config, inputs: Inputs, land: Land) -> Earlier | None:
    if not (clusters := inputs.clusters) or not config.survey:
        return None
    if inputs.shapes is None or shapely.is_missing(inputs.shapes).any():
        log.warning("Some clusters of the survey have no place on the map, so the new round is not joined to it.")
        return None
    table = clusters.table
    exposure = Units.of(inputs.shapes, land).exposure if inputs.columns.exposure is None else inputs.columns.exposure
    # A displaced point was read as the disc in which it may lie. Written out as one, it would pass for an outline.
    rows, is_displaced = clusters.rows, np.asarray(table.get("displacement", 0)) > 0
    shapes = rows.geometry.to_numpy()
    rows = rows.set_geometry(np.where(is_displaced, shapely.centroid(shapes), shapes), crs=rows.crs)

    shapes, count = inputs.shapes, table["count"].to_numpy(float)
    missed = _missed(inputs, config.survey)
    if missed.empty:  # any reserve has then taken the place of a row, and so is a cluster like the others
        return Earlier(rows, as_drawn(rows, config.survey).assign(is_reserve=False), shapes, count, exposure)
    outlines = to_grid(missed, land.grid).geometry.to_numpy()
    missed_exposure = np.where(shapely.area(outlines) > 0, Units.of(outlines, land).exposure, exposure.mean())
    rows = pd.concat([rows, missed])
    return Earlier(
        rows=rows,
        drawn=as_drawn(rows, config.survey),
        shapes=np.append(shapes, outlines),
        count=np.append(count, np.full(len(missed), np.nan)),
        exposure=np.append(exposure, missed_exposure),
    )


def _missed(inputs: Inputs, survey: SurveyConfig) -> gpd.GeoDataFrame:
    """The rows that were not reached or are excluded. Those off the map are left out, as counted ones are."""
    assert inputs.clusters and inputs.clusters.uncounted is not None and inputs.study
    rows = inputs.clusters.uncounted
    problem = "the cluster was not counted and has no place, so a design cannot avoid it"
    is_unplaced = shapely.get_num_coordinates(rows.geometry.to_numpy()) == 0
    refuse(rows, is_unplaced, problem, "Give its outline or its coordinates", text(rows, survey.id))
    return rows[inputs.study.touches(to_grid(rows, inputs.study.grid).geometry.to_numpy())] if len(rows) else rows
