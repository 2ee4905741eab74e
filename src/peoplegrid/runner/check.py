"""Finding every problem with a config's inputs at once, without fitting."""

from pathlib import Path

import numpy as np
import rasterio

from peoplegrid.config import Config
from peoplegrid.config.zones import ZoneSource
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings, some
from peoplegrid.forecast.inputs import MOST_YEARS
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import bands
from peoplegrid.io.locate import locate
from peoplegrid.io.origins import origin, shape_faults
from peoplegrid.io.placing import misplaced, note_repairs, on_grid
from peoplegrid.io.rasters import open_raster
from peoplegrid.io.vectors import read_features, to_grid
from peoplegrid.model.adjustments import adjustments
from peoplegrid.predict.totals.refusals import refuse_areas_without_cells, refuse_dates_outside, refuse_too_many_factors
from peoplegrid.prepare.cells import scan
from peoplegrid.prepare.counted_areas import counted_features, read_known_totals
from peoplegrid.prepare.gather import Inputs, gather
from peoplegrid.prepare.layers.components import values_at
from peoplegrid.prepare.overview import overview
from peoplegrid.prepare.prepared import Prepared, refuse_too_few
from peoplegrid.prepare.stage import GDAL_CACHE, build, habitable_cells
from peoplegrid.prepare.survey.border import check_counted_areas
from peoplegrid.query.ids import id_columns, zone_ids, zone_names
from peoplegrid.validate.folds import held_out

WHOLE = 4 * 10**6  # cells up to which everything is read; of a larger grid, a sample of windows is
EXPOSURE_WINDOWS, LAYER_WINDOWS, LAYER_SIDE = 24, 4, 128


def check(config: Config, *, prepares_next: bool = False) -> Findings:
    """Errors stop a run and warnings do not. Preparing repeats these checks on every cell and feature.

    A check that needs every cell of a large grid is left to the run if that `prepares_next`, unless it is of a
    projection's tables, which the run reads only after the fit.
    """
    findings = Findings()
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE):
        inputs, prepared = gather(config, findings, quick=True), None
        grid = inputs.study.grid if inputs.study else None
        is_small = not inputs.is_partial and (not grid or not inputs.exposure or grid.height * grid.width <= WHOLE)
        with findings.collect():
            if is_small and not findings.errors:
                prepared = build(config, inputs, findings, threads=1)
            else:
                _probe(inputs, findings)
    if inputs.clusters and not findings.errors:
        with findings.collect():
            usable = prepared.survey.n_usable if prepared else int(np.count_nonzero(inputs.clusters.table["count"]))
            refuse_too_few(usable, has_survey=config.survey is not None)
        findings.read = overview(inputs, prepared)
        has_tables = config.projection and (config.projection.totals or config.projection.mortality)
        if prepared or has_tables or not prepares_next:
            _check_names(config, prepared, findings)
    if config.known_totals:
        with findings.collect():
            _check_known_totals(config, inputs, prepared, findings)
    for zones in config.zones.values():
        with findings.collect():
            _check_zones(zones, grid, findings)
    for program in {Path(*model.programs.values()) for model in config.variants.values() if model.program}:
        from peoplegrid.model.own_program import check_declarations

        with findings.collect():
            check_declarations(program)
    if config.age_sex:
        from peoplegrid.age_sex.reading import check_age_sex

        with findings.collect():
            findings.warnings += check_age_sex(config)
    return findings


def _check_names(config: Config, prepared: Prepared | None, findings: Findings) -> None:
    """The regions, sources and folds that the config names, against those of the settled cells and the clusters."""
    is_adjusted = config.projection or config.sources
    has_own_folds = config.validation.folds and (config.validation.leave_out or (config.survey and config.survey.fold))
    if not prepared and (is_adjusted or has_own_folds):
        with findings.collect(), rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE):
            bare, repeated = config.model_copy(update={"covariates": {}}), Findings()
            inputs = gather(bare, repeated, threads=2)
            repeated.raise_errors()
            prepared = build(bare, inputs, repeated, threads=2)
    if prepared:
        with findings.collect():
            held_out(config, prepared)
    if prepared and is_adjusted:
        from peoplegrid.forecast.setup import Setup

        with findings.collect():
            adjust = adjustments(config, prepared)
            if config.projection:
                setup = Setup.read(config.projection, adjust, findings)
                if setup.totals and prepared.cells:
                    setup.check_totals(_rough_people(prepared), findings)
                if setup.totals and len(prepared.in_no_region) and not config.known_totals:
                    findings.warn(
                        f"{len(prepared.in_no_region):,} settled cells lie outside the outlines of `regions`. They get "
                        "nobody, since `projection.totals` are those of the regions. If their people are in those "
                        "totals, extend the outlines over them."
                    )


def _rough_people(prepared: Prepared) -> np.ndarray:
    """Each smallest region's exposure times the density of its clusters, to which one average cluster is added."""
    assert prepared.cells
    clusters, n_regions = prepared.survey.clusters, len(prepared.labels.regions)
    weighted = (clusters[name] * clusters.get("weight", 1) for name in ("count", "exposure"))
    people, exposure = (np.bincount(clusters["region"], part, n_regions) + part.mean() for part in weighted)
    return np.asarray(np.bincount(prepared.cells.region, prepared.cells.exposure, n_regions) * people / exposure)


def _probe(inputs: Inputs, findings: Findings) -> None:
    """Read the exposure in windows spread over the grid, and the other layers around a few settled cells."""
    for name, values in inputs.columns.covariates.items():
        if np.nanmin(values) == np.nanmax(values):
            findings.warn(f"`{name}` is constant over the clusters, so nothing can be learned from it.")
    if not inputs.study or not inputs.exposure:
        return
    grid, windows = inputs.study.grid, [window for band in bands(inputs.study.grid) for window in band]
    chosen = np.sort(np.random.default_rng(0).permutation(len(windows))[:EXPOSURE_WINDOWS])
    keys = np.sort(scan(inputs.exposure, inputs.study, [[windows[index]] for index in chosen], threads=2).keys)
    if not len(keys) or inputs.is_partial:
        return
    rows, cols = np.divmod(keys, grid.width)
    block = rows // LAYER_SIDE * grid.width + cols // LAYER_SIDE
    blocks = np.unique(block[np.linspace(0, len(keys) - 1, LAYER_WINDOWS + 2).astype(int)[1:-1]])
    for name, layer in inputs.covariates.items():
        with findings.collect():
            values = np.concatenate([values_at(layer, grid, keys[block == one]) for one in blocks])
            if np.isnan(values).any(axis=1).all():
                findings.warn(f"`{name}` is missing in all {len(values):,} settled cells that were sampled.")
            elif (np.nanmin(values, axis=0) == np.nanmax(values, axis=0)).all():
                findings.warn(f"`{name}` is constant over the {len(values):,} settled cells that were sampled.")


def _check_known_totals(config: Config, inputs: Inputs, prepared: Prepared | None, findings: Findings) -> None:
    assert config.known_totals
    if not inputs.study:
        counted_features(config.known_totals, config.regions, findings)
        return
    grid = inputs.study.grid
    areas = read_known_totals(config.known_totals, grid, config.regions, findings)
    refuse_too_many_factors(len(areas), config.predict.draws)
    if config.survey and inputs.exposure and inputs.extent:  # without a survey, `gather` has done this
        check_counted_areas(areas, inputs.study, inputs.exposure, inputs.extent, findings)
    if prepared and config.projection and "date" in areas and not findings.errors:
        surveyed = adjustments(config, prepared).reference
        refuse_dates_outside(surveyed + np.array([-MOST_YEARS, MOST_YEARS]), areas["date"].to_numpy())
    if prepared and prepared.cells:
        habitable = habitable_cells(prepared, areas.geometry.to_numpy(), config.model.is_default)
        refuse_areas_without_cells(areas, grid, habitable)


def _check_zones(zones: ZoneSource, grid: Grid | None, findings: Findings) -> None:
    files = locate(zones)
    if files[0].is_raster:
        open_raster(files[0], zones)
        if zones.name:
            raise InputError(f"{files[0].name} is a raster, so it has no column of names. Remove `name`.")
        return
    features = read_features(zones, id_columns(zones.id))
    about = origin(features)
    ids, _ = zone_ids(features, zones.id)
    if zones.name:
        zone_names(features, zones.name, ids)
    if not len(features):
        raise InputError(f"{about.name} has no features. Check the file.")
    note_repairs(features, findings)
    if len(lacking := features[features.geometry.isna()]):
        fault = shape_faults(lacking)[0]
        findings.warn(f"{about.name}, {about.unit} {some(lacking.index)}: {fault}, so it gets no estimate.")
    if grid and not on_grid(to_grid(features, grid), grid).any():
        raise misplaced(features, grid)
