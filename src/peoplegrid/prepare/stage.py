"""The prepare stage: every layer onto one grid, and the survey's clusters onto its cells."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import rasterio
import shapely
from tqdm import tqdm

from peoplegrid.config import Config
from peoplegrid.config.root import unmapped_layers
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings, some
from peoplegrid.core.layout import Layout
from peoplegrid.geo.coast import Coast
from peoplegrid.geo.coverage import cover
from peoplegrid.geo.windows import bands, covered_keys, heaviest, in_runs
from peoplegrid.prepare.cells import LayerSampler, Settled, inserted, scan
from peoplegrid.prepare.context import with_context, with_layers
from peoplegrid.prepare.gather import Inputs, gather, with_components
from peoplegrid.prepare.layers.categories import Polygons, refuse_too_many
from peoplegrid.prepare.layers.components import Bands, values_at
from peoplegrid.prepare.prepared import (
    EFFECT_COLUMN,
    FEWEST_CLUSTERS,
    Cells,
    Labels,
    Pieces,
    Prepared,
    Survey,
    component_names,
)
from peoplegrid.prepare.survey import displacement, pieces
from peoplegrid.prepare.survey.edges import note_missed_buildings, note_poor_outlines, share_edges
from peoplegrid.prepare.survey.effects import note_confounded
from peoplegrid.prepare.survey.frame import with_frame
from peoplegrid.prepare.survey.representation import note_unrepresentative, unvisited_regions
from peoplegrid.prepare.unsettled import choose_lattice, shows_people_off_the_map, unsettled_land, with_unsettled_land

log = logging.getLogger(__name__)

GDAL_CACHE = 400 * 2**20  # bytes; GDAL's default grows with the machine


def prepare(config: Config, layout: Layout, threads: int = 1) -> None:
    """Write `layout.prepared`, or raise an error that lists every problem."""
    findings = Findings()
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE):
        inputs = gather(config, findings, threads)
        findings.raise_errors()
        prepared = build(config, inputs, findings, threads)
    del inputs  # the next step takes the most memory
    prepared = with_context(prepared, threads)
    for note in prepared.notes:
        log.info(note)
    prepared.save(layout.prepared)


def build(config: Config, inputs: Inputs, findings: Findings, threads: int) -> Prepared:
    """All that is prepared, but for the layers that `with_context` derives from the others."""
    grid = inputs.study.grid if inputs.study else None
    settled = settled_cells(config, inputs, findings, threads)
    keys, exposure = (settled.keys, settled.exposure) if settled else _stand_in_cells(inputs)
    inputs = with_components(inputs, keys, threads)
    assert inputs.clusters
    coast, in_no_region = _beyond_regions(inputs.region_outlines if settled else None, keys, threads)
    links = pieces.link(len(inputs.clusters.table), grid, inputs.shapes, keys, exposure, coast)
    is_lump, is_displaced = links.sums() == 0, np.zeros(len(inputs.clusters.table), bool)
    if inputs.columns.exposure is not None:
        links, is_displaced = _with_exposure_column(config, inputs, links, findings, threads)

    # Layers are also taken at the centre of each cluster that has no settled cell.
    keys, is_settled = inserted(keys, np.unique(links.key[links.key >= 0]))
    cell = np.where(links.key >= 0, np.searchsorted(keys, links.key), -1)
    lattice, sampler, makes_map = None, None, bool(settled) and not unmapped_layers(config)
    if inputs.study:
        sampler = LayerSampler(inputs.study, keys, np.zeros(len(keys), np.float32), findings, threads, bool(settled))
        sampler.exposure[is_settled] = exposure
    # If unsettled land seems to be needed, its covariates are read together with those of the settled cells.
    if settled and sampler and makes_map and shows_people_off_the_map(inputs, links):
        lattice = choose_lattice(settled, inputs, threads)
        sampler = replace(sampler, others=np.sort(lattice.central))
    on_cells, on_links, labels = _layers(config, inputs, sampler, is_settled, links, cell, findings)

    width = grid.width if grid else 1
    row, col = (np.where(links.key >= 0, part, -1).astype(np.int32) for part in np.divmod(links.key, width))
    every = Pieces(row, col, links.exposure.astype(np.float32), **on_links, cluster=links.cluster, share=links.share)
    count, exposure_sd = inputs.clusters.table["count"].to_numpy(), np.zeros(len(inputs.clusters.table))
    has_outlines = bool(settled and config.survey) and inputs.columns.exposure is None
    if has_outlines and inputs.shapes is not None:
        every, exposure_sd = share_edges(every, count, inputs.shapes, width, inputs.inside, findings)
        note_poor_outlines(every, count, findings)
    survey = Survey(_cluster_table(inputs, every), every.take(every.exposure * every.share > 0))
    if has_outlines:
        note_missed_buildings(survey.clusters, findings)
    if exposure_sd.any():
        survey.clusters["exposure_sd"] = exposure_sd
    if settled and inputs.columns.exposure is not None:
        survey.clusters["is_lump"] = is_lump
    if is_displaced.any():
        survey = displacement.as_displaced(survey, is_displaced)
    _note_survey(survey, labels, findings)
    _note_level_order(labels, findings)
    for name in inputs.columns.effects:
        note_confounded(name, survey, labels, findings)
    if settled and inputs.columns.exposure is None and settled.n_mapped > len(settled.keys):
        _note_unmapped(survey, links, settled, width, findings)
    findings.raise_errors()
    response = [] if inputs.clusters.response is None else inputs.clusters.response.reset_index().to_dict("records")
    prepared = Prepared(labels, survey, grid, None, None, findings.warnings, doubts=findings.doubts, response=response)
    prepared = replace(prepared, feature_layers=inputs.feature_layers)
    if not (settled and grid and sampler and makes_map):
        return replace(prepared, grid=grid if inputs.shapes is not None else None)
    row, col = (part.astype(np.int32) for part in np.divmod(settled.keys, width))
    cells = Cells(row, col, settled.exposure, **on_cells)
    prepared = replace(prepared, cells=cells, mapped=settled.mapped, coast=coast, in_no_region=in_no_region)
    if inputs.maps:
        prepared = with_layers(prepared, *inputs.maps.shares(grid, settled.keys, threads))
    if config.survey and inputs.clusters.frame is not None:
        prepared = with_frame(prepared, inputs.clusters.frame, config.survey)
    if config.survey:
        prepared = replace(prepared, unvisited=unvisited_regions(prepared))
        note_unrepresentative(prepared, findings)
    if shows_people_off_the_map(inputs, every):
        layers = list(sampler.in_others.values())
        if not lattice:  # it shows only now that the clusters have their shares of the cells along their edges
            lattice = choose_lattice(settled, inputs, threads)
            layers = [values_at(one, grid, np.sort(lattice.central), threads) for one in inputs.covariates.values()]
        prepared = with_unsettled_land(prepared, inputs, lattice, layers, threads)
    return prepared


def _beyond_regions(regions: Polygons | None, keys: np.ndarray, threads: int) -> tuple[Coast | None, np.ndarray]:
    """The cells that the outlines of regions cover in part, and the positions of those that they do not touch."""
    if not regions:
        return None, np.empty(0, int)
    share = regions.shares(keys, threads)
    return Coast.of(regions.grid, regions.shapes, regions.runs, keys[share != 1]), np.flatnonzero(share == 0)


def _with_exposure_column(
    config: Config, inputs: Inputs, links: pieces.Links, findings: Findings, threads: int
) -> tuple[pieces.Links, np.ndarray]:
    """Links that hold the exposure of the survey's column, and which clusters' links are a sample of their places."""
    assert inputs.clusters and inputs.columns.exposure is not None and config.exposure.column
    column, mapped = inputs.columns.exposure, links.sums()
    is_moved = np.broadcast_to(inputs.clusters.table.get("displacement", 0), len(column)) > 0
    if inputs.exposure:
        with findings.collect():
            pieces.compare_exposure(links, np.where(is_moved, 0, column), findings)
            if is_moved.any():
                ids = inputs.clusters.ids[is_moved]
                displacement.check_units(mapped[is_moved], column[is_moved], ids, config.exposure.column, findings)
    is_displaced, scaled = is_moved & (mapped > 0) & (column > 0), pieces.with_exposure(links, column)
    if not is_displaced.any():
        return scaled, is_displaced

    assert inputs.study and inputs.shapes is not None
    within_reach, labels = links.take(is_displaced[links.cluster]), {}
    keys, cell = np.unique(within_reach.key, return_inverse=True)
    for name, categories in inputs.categories.items():
        coded = categories(keys, threads)
        labels[name] = replace(coded, codes=coded.codes[cell]), inputs.columns.categories.get(name)
    x, y = shapely.bounds(shapely.centroid(inputs.shapes))[:, :2].T
    clusters = inputs.clusters.table.assign(x=x, y=y, exposure=column)
    places = displacement.possible_places(within_reach, inputs.study.grid, clusters, labels)
    places = displacement.with_own_exposure(places, column, has_map=inputs.exposure is not None)
    both = pieces.Links.concatenate([scaled.take(~is_displaced[links.cluster]), places])
    return both.take(np.argsort(both.cluster, kind="stable")), is_displaced


def settled_cells(config: Config, inputs: Inputs, findings: Findings, threads: int) -> Settled | None:
    if not inputs.study or not inputs.exposure:
        return None
    settled = scan(inputs.exposure, inputs.study, bands(inputs.study.grid), threads)
    if not len(settled.keys):
        raise InputError("`exposure` is zero or unknown in every cell of the study area. Check its `band` and extent.")
    if (
        settled.n_unknown
        and config.exposure.missing == "unknown"
        and (config.grid or settled.n_mapped == len(settled.keys))
    ):
        findings.warn(
            f"`exposure` is unknown in {settled.n_unknown:,} cells, which are left unmapped. If nodata means that "
            "there are no buildings, set `exposure.missing: zero`."
        )
    return settled


def _stand_in_cells(inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
    """Without a map of exposure, layers are taken evenly over each cluster."""
    keys = np.empty(0, np.int64)
    if inputs.study and inputs.shapes is not None and (inputs.covariates or inputs.categories):
        keys = covered_keys(inputs.study.grid, inputs.shapes)
    return keys, np.ones(len(keys), np.float32)


def _layers(
    config: Config,
    inputs: Inputs,
    sampler: LayerSampler | None,
    is_settled: np.ndarray,
    links: pieces.Links,
    cell: np.ndarray,
    findings: Findings,
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], Labels]:
    """The layers' fields of `Cells`, for the sampler's settled cells and for the links, whose `cell` may be -1."""
    sizes = int(np.count_nonzero(is_settled)), len(cell)
    effects = [name for name, effect in config.effects.items() if effect.path]
    components = {name: layer.sds for name, layer in inputs.covariates.items() if isinstance(layer, Bands)}
    covariates = [one for name in config.covariates for one in component_names(name, components)]
    on_cells, on_links = (_zeros(n, len(covariates), len(effects)) for n in sizes)
    stop = 0
    for name in tqdm(config.covariates, "covariates", delay=2, disable=None):
        start, stop = stop, stop + (config.covariates[name].components or 1)
        with findings.collect():
            mapped = np.full((len(cell), stop - start), np.nan)
            if sampler and name in inputs.covariates:
                values = sampler.covariates(name, inputs.covariates[name])
                for index, own in enumerate(values.T, start):
                    on_cells["covariates"][:, index] = own[is_settled]
                mapped[cell >= 0] = values[cell[cell >= 0]]
            if (column := inputs.columns.covariates.get(name)) is not None:
                mapped[:, 0] = pieces.piece_numbers(name, links, mapped[:, 0], column, findings)
            on_links["covariates"][:, start:stop] = mapped

    def categories(name: str) -> tuple[np.ndarray | int, np.ndarray, list[tuple[str, ...]]]:
        coded = sampler.categories(name, inputs.categories[name]) if sampler and name in inputs.categories else None
        column = inputs.columns.categories.get(name)
        of_cells, of_links, found = pieces.piece_codes(name, links, cell, coded, column, findings)
        return 0 if of_cells is None else of_cells[is_settled], of_links, found

    paths: dict[str, list[tuple[str, ...]]] = {"type": [("all",)], "region": [()]}
    for key, name in (("type", "settlement"), ("region", "regions")):
        if getattr(config, name):
            with findings.collect():
                on_cells[key][:], on_links[key], paths[key] = categories(name)
    classes = {}
    for index, name in enumerate(effects):
        with findings.collect():
            on_cells["classes"][:, index], on_links["classes"][:, index], found = categories(f"effects.{name}")
            classes[name] = _class_names(f"effects.{name}", found)
    findings.raise_errors()
    levels = config.regions.levels if config.regions else []
    regions = [[*path, *path[-1:] * (len(levels) - len(path))] for path in paths["region"]]
    assert inputs.clusters
    types = [path[0] for path in paths["type"]]
    labels = Labels(types, levels, regions, covariates, counted=inputs.clusters.counted)
    return on_cells, on_links, replace(labels, effects=classes, components=components)


def _zeros(n: int, n_covariates: int, n_effects: int) -> dict[str, np.ndarray]:
    fields: dict[str, np.ndarray] = {key: np.zeros(n, np.int32) for key in ("type", "region")}
    fields["covariates"] = np.zeros((n, n_covariates), np.float32)
    if n_effects:
        fields["classes"] = np.zeros((n, n_effects), np.uint8)
    return fields


def _class_names(layer: str, paths: list[tuple[str, ...]]) -> list[str]:
    """Of a mapped effect. A survey's column may have added to those of the map."""
    refuse_too_many(layer, len(paths))
    if len(paths) < 2:
        raise InputError(
            f"`{layer}` has the one class `{paths[0][0]}` in all settled cells, so its effect cannot be told from the "
            "overall level. Check its `attribute` or `band`, or remove the effect."
        )
    return [path[0] for path in paths]


def _cluster_table(inputs: Inputs, every: Pieces) -> pd.DataFrame:
    assert inputs.clusters
    table, weight = inputs.clusters.table, every.exposure * every.share
    shapes = np.full(len(table), None) if inputs.shapes is None else inputs.shapes
    x, y = shapely.bounds(shapely.centroid(shapes))[:, :2].T
    codes = {key: heaviest(every.cluster, getattr(every, key), weight, len(table)) for key in ("type", "region")}
    effects = {EFFECT_COLUMN.format(name=name): classes for name, classes in inputs.columns.effects.items()}
    return pd.DataFrame(table).assign(exposure=np.bincount(every.cluster, weight), **codes, x=x, y=y, **effects)


def _note_survey(survey: Survey, labels: Labels, findings: Findings) -> None:
    clusters = survey.clusters
    bare = clusters[clusters["exposure"] == 0]
    if len(bare) == len(clusters):
        findings.errors.append("No cluster has any exposure. Check that the survey and `exposure` cover one place.")
    elif not clusters["count"].any():
        findings.errors.append("No cluster has any people. Check that `count` names the right column.")
    elif len(bare):
        people = bare["count"].sum()
        findings.warn(
            f"{len(bare):,} clusters have no mapped exposure ({some(bare['id'])}). They are kept, and hold {people:,} "
            f"{labels.counted}, {people / clusters['count'].sum():.1%} of those counted."
        )
    if len(clusters) >= FEWEST_CLUSTERS and clusters["count"].min() == clusters["count"].max() > 0:
        findings.doubt(
            "inputs", f"Every count is {clusters['count'].max():,}. Check that `count` names the column of people."
        )
    for name, values in zip(labels.covariates, survey.pieces.covariates.T, strict=True):
        if len(values) and np.ptp(values) <= 1e-6 * np.abs(values).max():
            findings.warn(
                f"`{name}` is constant ({values[0]:.6g}) over the clusters, so nothing can be learned from it."
            )


def _note_level_order(labels: Labels, findings: Findings) -> None:
    """A level that has fewer names than the one before it, and hardly divides it, is the larger of the two."""
    for depth in range(1, len(labels.levels)):
        parents, children = labels.paths(depth), labels.paths(depth + 1)
        if len({path[-1] for path in children}) < len(parents) and len(children) < 1.25 * len(parents):
            first, second = labels.levels[depth - 1 : depth + 1]
            findings.warn(f"`{second}` seems to be larger than `{first}`. List `regions.levels` largest first.")


def _note_unmapped(survey: Survey, links: pieces.Links, settled: Settled, width: int, findings: Findings) -> None:
    """An exposure layer that has zeros means something else by nodata, most often that the study area ends."""
    bare = links.take(links.exposure == 0)
    if len(unknown := bare.cluster[~in_runs(settled.mapped, bare.key, width)]):
        findings.doubt(
            "inputs",
            f"Clusters {some(survey.clusters['id'][unknown])} lie where `exposure` is unknown, and their "
            "people raise the totals. If they are outside the study area, set `grid.mastergrid` to the exposure.",
        )


def habitable_cells(prepared: Prepared, shapes: np.ndarray, is_default: bool) -> np.ndarray:
    """The number of cells under each shape in which a model can put people. Only the default uses unsettled land."""
    cells, grid = prepared.cells, prepared.grid
    assert cells and grid
    keys = cells.row.astype(np.int64) * grid.width + cells.col
    habitable = pieces.link(len(shapes), grid, shapes, keys, np.ones(len(keys))).sums()
    if is_default and (land := unsettled_land(prepared)):
        shape, _, n_cells = land.under(cover(grid, shapes))
        return habitable + np.bincount(shape, n_cells, len(shapes))
    return habitable
