"""Opening every input of a config, and collecting what is wrong with each."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from peoplegrid.config import Config
from peoplegrid.config.layers import Exposure, ExposureMap, Layer, Quantity, Regions
from peoplegrid.config.root import class_layers, unmapped_layers
from peoplegrid.config.sources import is_url, sources
from peoplegrid.core.errors import ConfigError
from peoplegrid.core.findings import Findings, some
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import Field, Window
from peoplegrid.io.fetch.clips import locate_over
from peoplegrid.io.locate import locate
from peoplegrid.io.vectors import to_grid
from peoplegrid.prepare.counted_areas import area_ids, counted_features, read_known_totals
from peoplegrid.prepare.further_maps import Maps, join_maps
from peoplegrid.prepare.layers.categories import Categories, Polygons, open_categories
from peoplegrid.prepare.layers.components import Bands
from peoplegrid.prepare.layers.derive import Deriver, open_rasters
from peoplegrid.prepare.layers.inside import Inside
from peoplegrid.prepare.study_area import StudyArea, nominal_area, study_area
from peoplegrid.prepare.survey.border import keep_mapped
from peoplegrid.prepare.survey.clusters import Clusters, read_clusters
from peoplegrid.prepare.survey.counts import refuse_unusable_sections
from peoplegrid.prepare.survey.layer_columns import SurveyLayers, read_survey_layers
from peoplegrid.prepare.survey.places import place, refuse_swapped


@dataclass
class Inputs:
    """What could be opened. Nothing is missing if no error was found."""

    clusters: Clusters | None = None
    columns: SurveyLayers = field(default_factory=SurveyLayers)
    study: StudyArea | None = None  # None if nothing has coordinates
    shapes: np.ndarray | None = None  # of the clusters in the grid's CRS; None for a cluster that has no place on it
    exposure: Field | None = None
    maps: Maps | None = None  # those that `exposure` joins, if there are several
    inside: list[Inside] = field(default_factory=list)  # of those maps that know the inside of cells
    extent: Field | None = None  # NaN where no file of the exposure reaches
    covariates: dict[str, Field | Bands] = field(default_factory=dict)
    categories: dict[str, Categories] = field(default_factory=dict)  # `regions` and the keys of `class_layers`
    is_partial: bool = False  # whether features were left unread, to be quick
    feature_layers: list[str] = field(default_factory=list)  # as in `Prepared`

    @property
    def region_outlines(self) -> Polygons | None:
        regions = self.categories.get("regions")
        return regions if isinstance(regions, Polygons) else None


def gather(config: Config, findings: Findings, threads: int = 1, quick: bool = False) -> Inputs:
    inputs, area = Inputs(), None
    if not config.survey and not config.known_totals:
        findings.errors.append("There are no counts to learn from. Give a `survey`, `known_totals`, or both.")
    if config.survey:
        with findings.collect():
            inputs.clusters = read_clusters(config.survey, findings)
    with findings.collect():
        inputs.study, area = _study_area(config, inputs.clusters, findings)
    if inputs.study:
        with findings.collect():
            grid, clusters = inputs.study.grid, inputs.clusters
            outlines = to_grid(clusters.rows, grid).geometry.to_numpy() if clusters and clusters.is_located else None
            _open_layers(config, inputs, Deriver(grid, area, findings, _radius(config), threads, quick, outlines))
    else:
        _open_without_grid(config, findings)
    if not config.survey and config.known_totals:
        with findings.collect():
            inputs.clusters = _known_areas(config, inputs.study)
    if inputs.clusters:
        with findings.collect():
            _place_clusters(config, inputs, findings)
        inputs.columns = read_survey_layers(config, inputs.clusters.rows, findings)
        refuse_unusable_sections(config, inputs.clusters.counted, findings)
    _note_no_map(config, findings)
    return inputs


def gather_layers(config: Config, findings: Findings, threads: int = 1) -> Inputs:
    """The study area and the layers alone, for a place that has no counts yet."""
    inputs = Inputs()
    inputs.study, area = study_area(config.grid, config.exposure, _radius(config), findings)
    _open_layers(config, inputs, Deriver(inputs.study.grid, area, findings, _radius(config), threads, False))
    return inputs


def with_components(inputs: Inputs, settled: np.ndarray, threads: int) -> Inputs:
    """With each raster of many bands reduced to its components over the cells that have these sorted keys."""
    covariates = {
        name: layer.reduced(name, settled, threads) if isinstance(layer, Bands) else layer
        for name, layer in inputs.covariates.items()
    }
    return replace(inputs, covariates=covariates)


def pull_study_area(config: Config) -> None:
    """Fetch what is needed of the huge remote rasters, which depends on the study area."""
    findings = Findings()
    clusters = read_clusters(config.survey, findings) if config.survey and not config.exposure.path else None
    _, area = _study_area(config, clusters, findings)
    for key, source in sources(config):
        if isinstance(source, Layer | Regions):
            locate_over(source, area)
        elif key != "grid.mastergrid":
            locate(source)


def _radius(config: Config) -> float:
    return max((s.focal.radius for _, s in sources(config) if isinstance(s, Quantity) and s.focal), default=0)


def _study_area(config: Config, clusters: Clusters | None, findings: Findings) -> tuple[StudyArea | None, Grid | None]:
    if config.exposure.path:
        return study_area(config.grid, config.exposure, _radius(config), findings)
    if clusters and clusters.is_located:
        return nominal_area(clusters.rows, _radius(config))
    return None, None


def _open_layers(config: Config, inputs: Inputs, deriver: Deriver) -> None:
    findings = deriver.findings
    if config.exposure.path:
        with findings.collect():
            exposure = deriver.derive(config.exposure, is_exposure=True)
            if config.exposure.also and inputs.study:
                inputs.maps = join_maps(config.exposure, exposure, deriver, inputs.study)
            inputs.exposure = inputs.maps.exposure if inputs.maps else exposure
            inputs.inside = list(deriver.inside.values())
            inputs.extent = _extent([config.exposure, *config.exposure.also.values()], deriver)
    for name, covariate in config.covariates.items():
        if covariate.path:
            with findings.collect():
                n = covariate.components
                inputs.covariates[name] = deriver.bands(covariate, n) if n else deriver.derive(covariate)
    for name, source in (class_layers(config) | {"regions": config.regions}).items():
        if source and source.path:
            with findings.collect():
                inputs.categories[name] = open_categories(name, source, deriver.grid, deriver.area, findings)
    inputs.is_partial = deriver.is_partial
    quantities = [(key, layer) for key, layer in sources(config) if isinstance(layer, Quantity)]
    inputs.feature_layers = [key for key, layer in quantities if str(layer.path) in deriver.of_features]


def _extent(maps: list[ExposureMap], deriver: Deriver) -> Field:
    plain = {"missing": "zero", "focal": None, "divide_by": None}
    fields = [deriver.derive(layer.model_copy(update=plain), is_exposure=True) for layer in maps]

    def values(window: Window, index: np.ndarray | slice) -> np.ndarray:
        return np.asarray(np.fmax.reduce([one(window, index) for one in fields]))

    return values


def _place_clusters(config: Config, inputs: Inputs, findings: Findings) -> None:
    assert inputs.clusters
    inputs.shapes = place(config, inputs.clusters, inputs.study, findings)
    if inputs.study and inputs.exposure and inputs.extent and inputs.shapes is not None:
        refuse_swapped(inputs.clusters.rows, inputs.exposure, inputs.study.grid)
        inputs.clusters, inputs.shapes = keep_mapped(
            config, inputs.clusters, inputs.shapes, inputs.study, inputs.exposure, inputs.extent, findings
        )


def _open_without_grid(config: Config, findings: Findings) -> None:
    """Faults of the other layers need not wait until the grid is mended."""
    for _, source in sources(config):
        if isinstance(source, Layer | Regions) and not isinstance(source, Exposure):
            with findings.collect():
                if not any(map(is_url, source.paths)):
                    has_bands = isinstance(source, Regions) or getattr(source, "components", None)
                    open_rasters(locate_over(source, None), source, 1 if has_bands else None)


def _known_areas(config: Config, study: StudyArea | None) -> Clusters:
    """Counted areas as clusters, for a run without a survey."""
    assert config.known_totals
    if unmapped := [*unmapped_layers(config), *(name for name, effect in config.effects.items() if not effect.path)]:
        raise ConfigError(f"Without a `survey`, every layer needs a `path`. Give one for {some(unmapped)}.")
    if study is None:
        rows = counted_features(config.known_totals, config.regions, Findings())
        return Clusters(rows, pd.DataFrame({"id": area_ids(rows, config.known_totals), "count": 0}))
    areas = read_known_totals(config.known_totals, study.grid, config.regions)
    areas = areas[~areas.is_floor].reset_index(drop=True)  # a floor says nothing of how dense an area is
    if not len(areas):
        raise ConfigError("No area of `known_totals` is complete, so there is nothing to learn from. Add a `survey`.")
    table = areas.filter(["id", "date"]).assign(count=areas["count"].round().astype(np.int64))
    return Clusters(areas, table)


def _note_no_map(config: Config, findings: Findings) -> None:
    unmapped = unmapped_layers(config)
    if unmapped and (config.zones or config.known_totals) and config.survey:
        findings.errors.append(f"`zones` and `known_totals` need a map, and so a `path` for {some(unmapped)}. Give it.")
    elif unmapped and config.exposure.path:
        findings.warn(f"No map is made, because there is no `path` for {some(unmapped)}.")
