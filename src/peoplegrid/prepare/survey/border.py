"""Leaving out the clusters that the map does not wholly cover.

A count is of all the people in a cluster. Set against the exposure of only a part, it overstates the density; set
against none, it passes for people whom the exposure misses. Which clusters are left out depends on where they lie,
since to choose among them by their counts would bias the fit.

Nodata is the hard case: rasters have it for the sea and lakes, where nobody is lost, and also for land that was not
mapped. It is taken for water unless the survey as a whole shows that people live there.
"""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import shapely

from peoplegrid.config import Config
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings, some
from peoplegrid.geo.coverage import cover
from peoplegrid.geo.windows import Field, covered_keys, sample, under
from peoplegrid.io.origins import origin, refuse
from peoplegrid.prepare.study_area import StudyArea
from peoplegrid.prepare.survey.clusters import Clusters

MISFIT = 0.02  # of a cluster's area or exposure: outlines from different sources part by this much
MANY = 10  # clusters with nodata, from which its pattern can be judged
OUTLYING = 0.25  # inhabited clusters off the map, for each that is partly on nodata; fewer may be on unmapped islets
EXCESS = 3.0  # standard errors
NAMED = 20  # clusters in a message


class Covered:
    """A regular sample of the cells under each shape, and what the map lacks in each of them."""

    def __init__(self, study: StudyArea, shapes: np.ndarray, exposure: Field, extent: Field) -> None:
        grid, runs = study.grid, cover(study.grid, shapes)
        self.n_shapes, keys = len(shapes), covered_keys(grid, shapes)
        run, self.cell = under(runs, keys, grid.width)
        self.owner, self.weight = runs.owner[run], runs.share[run]
        self.cells = np.bincount(runs.owner, (runs.stop - runs.start) * runs.share, len(shapes))
        self.on_grid = _ratio(self.cells * grid.cell_width * grid.cell_height, shapely.area(shapes))
        self.values = sample(exposure, grid, keys)
        self.unknown, self.beyond_files = np.isnan(self.values), np.zeros(len(keys), bool)
        self.beyond_files[self.unknown] = np.isnan(sample(extent, grid, keys[self.unknown]))
        self.beyond_boundary, self.masked = ~study.in_boundary(keys), ~study.in_mastergrid(keys)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The mean of values in the sampled cells, over each shape's part of the grid."""
        sums = (np.bincount(self.owner, part, self.n_shapes) for part in (self.weight * values[self.cell], self.weight))
        return _ratio(*sums)

    def area_lost(self, cells: np.ndarray) -> np.ndarray:
        """The share of each shape's area that lies in these cells, or beyond the grid or the exposure's files."""
        return 1 - self.on_grid * (1 - self.mean(cells | self.beyond_files))

    def exposure(self) -> np.ndarray:
        """Each shape's known exposure."""
        return self.cells * self.mean(np.nan_to_num(self.values))

    def exposure_lost(self) -> np.ndarray:
        """The share of it that lies outside the study area."""
        beyond = self.cells * self.mean(np.nan_to_num(self.values) * (self.beyond_boundary | self.masked))
        return _ratio(beyond, self.exposure())

    def nodata(self) -> np.ndarray:
        """The cells that are nodata in the mastergrid or the exposure, unless that only stands for "no buildings"."""
        found = np.zeros(len(self.values), bool)
        if not self._is_scattered(self.masked):
            found |= self.masked
        if (self.values == 0).any() and not self._is_scattered(self.unknown):
            found |= self.unknown
        return found

    def _is_scattered(self, nodata: np.ndarray) -> bool:
        """Whether nodata lies in most clusters, as when a raster has values only where there are buildings."""
        share = self.mean(nodata)
        partly, reached = (share > MISFIT) & (share < 1), (self.on_grid > 0) & (share < 1)
        return bool(partly.sum() >= MANY and partly.sum() > reached.sum() / 2)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)


def keep_mapped(
    config: Config,
    clusters: Clusters,
    shapes: np.ndarray,
    study: StudyArea,
    exposure: Field,
    extent: Field,
    findings: Findings,
) -> tuple[Clusters, np.ndarray]:
    """The clusters that can be fitted, and their shapes. `extent` is NaN where no file of the exposure reaches."""
    rows, ids, name = clusters.rows, clusters.ids, origin(clusters.rows).name
    has_shape = shapely.get_num_coordinates(rows.geometry.to_numpy()) > 0
    if config.exposure.column:  # a cluster brings all of its exposure, wherever it lies
        outside = has_shape & ~study.touches(shapes) & bool(config.grid)
        crossing = np.zeros(len(shapes), bool)
    else:
        covered = Covered(study, shapes, exposure, extent)
        if config.survey:
            area_lost = _sample_area_lost(covered, has_shape, clusters.table["count"].to_numpy(), findings)
        else:  # the map puts all the people of a counted area on its own cells, so only known exposure is lost
            area_lost = covered.area_lost(covered.beyond_files)
        outside = has_shape & (~study.touches(shapes) | (area_lost > 1 - MISFIT))
        crossing = has_shape & ~outside & (np.maximum(area_lost, covered.exposure_lost()) > MISFIT)
    if not config.survey or outside.all():
        refuse(rows, outside, "it is outside the study area", "Leave it out with `where`, or widen `grid`", ids)
    if not config.survey:
        check_counted_areas(rows, study, exposure, extent, findings)
    keep = ~outside & ~crossing
    if not keep.any():
        raise InputError(
            f"{name}: no cluster lies wholly where the study area and `exposure` reach. Widen them or, if nodata in "
            "the exposure means that there are no buildings, set `exposure.missing: zero`."
        )
    reasons = (
        (outside, "lie outside the study area or the exposure layer"),
        (crossing, "reach past the edge of the study area or the exposure layer, so part of their exposure is lacking"),
    )
    for left_out, reason in reasons:
        if left_out.any():
            findings.warn(
                f"{name}: clusters {some(ids[left_out], NAMED)} {reason}. They are left out, with their "
                f"{clusters.table['count'][left_out].sum():,} {clusters.counted}."
            )
    return replace(clusters, rows=rows[keep], table=clusters.table[keep].reset_index(drop=True)), shapes[keep]


def _sample_area_lost(covered: Covered, has_shape: np.ndarray, count: np.ndarray, findings: Findings) -> np.ndarray:
    """The share of each cluster's area where people may live and the map shows nothing.

    Zeros beyond the boundary are not trusted, since footprints are often cut to the study area.
    """
    nodata = covered.nodata()
    if_land = covered.area_lost(covered.beyond_boundary | nodata)
    if_water = covered.area_lost(covered.beyond_boundary & ~nodata & ~covered.unknown)
    whole, outside = if_land <= MISFIT, has_shape & (if_land > 1 - MISFIT)
    doubtful = ~whole & ~outside & (np.maximum(if_water, covered.exposure_lost()) <= MISFIT)
    reaches_past_map = np.count_nonzero(count[outside]) > OUTLYING * doubtful.sum()
    if not reaches_past_map and not _has_excess(count, covered.exposure(), doubtful, whole):
        return np.where(doubtful, if_water, if_land)
    if doubtful.any():
        findings.warn(
            f"{doubtful.sum():,} clusters lie partly on nodata, and the survey shows that people live on such land. If "
            "nodata in the exposure means that there are no buildings, set `exposure.missing: zero` to keep them."
        )
    return if_land


def _has_excess(count: np.ndarray, exposure: np.ndarray, doubtful: np.ndarray, whole: np.ndarray) -> bool:
    """Whether the doubtful clusters together hold far more people than their exposure does in the whole ones.

    A count's variance is taken as its mean plus a multiple of the mean's square, which the whole clusters estimate.
    """
    if not (count[whole] * exposure[whole]).any():
        return False
    expected = exposure * count[whole].sum() / exposure[whole].sum()
    dispersion = np.sum((count - expected)[whole] ** 2) / np.sum(expected[whole] ** 2)
    variance = np.sum((expected + dispersion * expected**2)[doubtful])
    return bool(np.sum((count - expected)[doubtful]) > EXCESS * np.sqrt(variance))


def check_counted_areas(
    areas: gpd.GeoDataFrame, study: StudyArea, exposure: Field, extent: Field, findings: Findings
) -> None:
    """The map puts all the people of a counted area in its mapped part, so that part must be nearly all of it."""
    covered = Covered(study, areas.geometry.to_numpy(), exposure, extent)
    name, ids, has_people = origin(areas).name, areas["id"].to_numpy(), areas["count"].to_numpy() > 0
    exposure_lost = covered.exposure_lost()
    remedy = "Widen `grid` and the exposure to whole areas, or leave these out with `where`"
    if (mostly := has_people & (exposure_lost > 0.5)).any():
        raise InputError(
            f"{name}: most of the exposure of {some(ids[mostly], NAMED)} lies outside the study area, so their people "
            f"cannot be placed. {remedy}."
        )
    if (cut := has_people & (np.maximum(covered.area_lost(covered.beyond_boundary), exposure_lost) > MISFIT)).any():
        findings.warn(
            f"{name}: areas {some(ids[cut], NAMED)} reach past the edge of the study area or the exposure layer. The "
            "map puts all their people in the mapped part of each, which is too many if some live in the rest. "
            f"{remedy}."
        )
