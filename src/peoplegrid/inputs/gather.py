"""Opening every input of a config, and collecting what is wrong with each."""

from dataclasses import dataclass, field

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from peoplegrid.config import Config
from peoplegrid.config.layers import Exposure, Layer, Quantity, Regions, is_url
from peoplegrid.errors import ConfigError
from peoplegrid.grid import Grid
from peoplegrid.inputs.categories import Categories, open_categories
from peoplegrid.inputs.clips import locate_over
from peoplegrid.inputs.columns import origin, refuse
from peoplegrid.inputs.derive import Deriver, open_rasters
from peoplegrid.inputs.known import area_ids, counted_features, read_known_totals
from peoplegrid.inputs.placing import SWAPPED, centre_cells, on_grid, overlapping, refuse_faults, remedy_for
from peoplegrid.inputs.problems import Findings, some
from peoplegrid.inputs.pull import sources, unmapped_layers
from peoplegrid.inputs.study_area import StudyArea, nominal_area, study_area
from peoplegrid.inputs.survey import Clusters, read_clusters
from peoplegrid.inputs.survey_layers import SurveyLayers, has_region_columns, read_survey_layers
from peoplegrid.inputs.vectors import to_grid
from peoplegrid.inputs.windows import Field, Window, padded

PROBES = 40  # clusters at which the exposure is read to see whether their coordinates are swapped


@dataclass
class Inputs:
    """What could be opened. Nothing is missing if no error was found."""

    clusters: Clusters | None = None
    columns: SurveyLayers = field(default_factory=SurveyLayers)
    study: StudyArea | None = None  # None if nothing has coordinates
    shapes: np.ndarray | None = None  # of the clusters in the grid's CRS; None for a cluster that has no place on it
    exposure: Field | None = None
    covariates: dict[str, Field] = field(default_factory=dict)
    categories: dict[str, Categories] = field(default_factory=dict)  # settlement and regions
    is_partial: bool = False  # whether features were left unread, to be quick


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
            _open_layers(config, inputs, Deriver(inputs.study.grid, area, findings, _radius(config), threads, quick))
    else:
        _open_without_grid(config, findings)
    if not config.survey and config.known_totals:
        with findings.collect():
            inputs.clusters = _known_areas(config, inputs.study)
    if inputs.clusters:
        with findings.collect():
            _place(config, inputs, inputs.clusters, findings)
        inputs.columns = read_survey_layers(config, inputs.clusters.rows, findings)
    _note_no_map(config, findings)
    return inputs


def pull_study_area(config: Config) -> None:
    """Fetch what is needed of the huge remote rasters, which depends on the study area."""
    findings = Findings()
    clusters = read_clusters(config.survey, findings) if config.survey and not config.exposure.path else None
    _, area = _study_area(config, clusters, findings)
    for _, source in sources(config):
        if isinstance(source, Layer | Regions):
            locate_over(source, area)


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
            inputs.exposure = deriver.derive(config.exposure, is_exposure=True)
    for name, covariate in config.covariates.items():
        if covariate.path:
            with findings.collect():
                inputs.covariates[name] = deriver.derive(covariate)
    for name, source in (("settlement", config.settlement), ("regions", config.regions)):
        if source and source.path:
            with findings.collect():
                inputs.categories[name] = open_categories(source, deriver.grid, deriver.area, findings)
    inputs.is_partial = deriver.is_partial


def _open_without_grid(config: Config, findings: Findings) -> None:
    """Faults of the other layers need not wait until the grid is mended."""
    for _, source in sources(config):
        if isinstance(source, Layer | Regions) and not isinstance(source, Exposure):
            with findings.collect():
                if not any(map(is_url, source.paths)):
                    open_rasters(locate_over(source, None), source, 1 if isinstance(source, Regions) else None)


def _known_areas(config: Config, study: StudyArea | None) -> Clusters:
    """Counted areas as clusters, for a run without a survey."""
    assert config.known_totals
    if unmapped := unmapped_layers(config):
        raise ConfigError(f"Without a `survey`, every layer needs a `path`. Give one for {some(unmapped)}.")
    if study is None:
        rows = counted_features(config.known_totals)
        return Clusters(rows, pd.DataFrame({"id": area_ids(rows, config.known_totals), "count": 0}))
    areas = read_known_totals(config.known_totals, study.grid)
    table = areas[["id"]].assign(count=areas["count"].round().astype(np.int64))
    return Clusters(areas, table)


def _note_no_map(config: Config, findings: Findings) -> None:
    unmapped = unmapped_layers(config)
    if unmapped and (config.zones or config.known_totals) and config.survey:
        findings.errors.append(f"`zones` and `known_totals` need a map, and so a `path` for {some(unmapped)}. Give it.")
    elif unmapped and config.exposure.path:
        findings.warn(f"No map is made, because there is no `path` for {some(unmapped)}.")


def _read_from_map(config: Config, clusters: Clusters) -> list[str]:
    """The layers whose values for the clusters can only come from a path."""
    layers = {"exposure": config.exposure, "settlement": config.settlement, **config.covariates}
    names = [name for name, layer in layers.items() if layer and not layer.column]
    needs_regions = config.regions and config.regions.path and not has_region_columns(config, clusters.rows)
    return [*names, "regions"] if needs_regions else names


def _place(config: Config, inputs: Inputs, clusters: Clusters, findings: Findings) -> None:
    rows, ids, needed = clusters.rows, clusters.ids, _read_from_map(config, clusters)
    name = origin(rows).name
    if needed and not isinstance(rows, gpd.GeoDataFrame):
        raise ConfigError(
            f"{name} has no coordinates, so {some(needed)} cannot be read at its clusters. Give each a survey "
            "`column`, or give the survey shapes or `lon` and `lat` columns (others are named by `survey.x` and `y`)."
        )
    if not isinstance(rows, gpd.GeoDataFrame):
        return
    with findings.collect():
        garbled = rows.index.isin([row for row, why in origin(rows).faults.items() if "missing" not in why])
        refuse_faults(*((rows, ids) if needed else (rows[garbled], ids[garbled])))
    if not config.exposure.column:
        with findings.collect():
            flat = np.isin(shapely.get_dimensions(rows.geometry.to_numpy()), (0, 1))
            refuse(rows, flat, "the cluster has no area", "Give polygons, or set `survey.radius` in metres", ids)
    if not inputs.study or not clusters.is_located:
        return
    grid, has_shape = inputs.study.grid, ~rows.geometry.isna().to_numpy() & ~rows.geometry.is_empty.to_numpy()
    placed = to_grid(rows, grid)
    # A grid cut to the buildings may just miss a cluster that has none, which still belongs to the survey.
    off = has_shape & ~on_grid(placed, padded(grid, 20 if needed else 0))
    if off.any() and (needed or off.mean() > 0.5):
        refuse(rows, off, "the cluster does not overlap the grid", remedy_for(rows[off], grid), ids)
    inputs.shapes = np.where(has_shape & ~off, placed.geometry.to_numpy(), None)
    if not needed and (unplaced := off | ~has_shape).any():
        findings.warn(f"{name}: clusters {some(ids[unplaced])} have no place on the grid, and are fitted without one.")
    if pairs := overlapping(inputs.shapes, ids):
        findings.warn(f"{name}: clusters overlap ({some(pairs)}). Each is taken to have counted all of its area.")
    if config.grid and config.exposure.path and needed:
        outside = has_shape & ~inputs.study.touches(inputs.shapes)
        if outside.mean() > 0.5 or not config.survey:
            refuse(rows, outside, "it is outside the study area", "Leave it out with `where`, or widen `grid`", ids)
        if outside.any():
            findings.warn(
                f"{name}: clusters {some(ids[outside])} lie outside the study area. They are left out, with their "
                f"{clusters.table['count'][outside].sum():,} people."
            )
            inputs.clusters = Clusters(rows[~outside], clusters.table[~outside].reset_index(drop=True))
            inputs.shapes = inputs.shapes[~outside]
    if inputs.exposure:
        _refuse_swapped(rows[has_shape], inputs.exposure, grid)


def _refuse_swapped(rows: gpd.GeoDataFrame, exposure: Field, grid: Grid) -> None:
    """Where longitudes and latitudes have the same range, as in Nigeria, swapped clusters still lie on the grid."""
    probes = rows.iloc[:: max(len(rows) // PROBES, 1)]

    def settled(swap: bool) -> float:
        places = [divmod(int(key), grid.width) for key in centre_cells(probes, grid, swap) if key >= 0]
        return sum(bool(exposure(Window(*place, 1, 1), slice(None))[0] > 0) for place in places) / len(probes)

    if len(probes) >= 10 and (swapped := settled(True)) > 0.5 and swapped > settled(False) + 0.4:
        raise ConfigError(f"{origin(rows).name}: few clusters lie on settled cells. {SWAPPED}.")
