"""How the doubt about zones falls as clusters are counted.

The default model is taken as linear and Gaussian on the log scale, with its scales known. The variance that a set of
clusters leaves then depends on where they are, and not on what is counted there.
"""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from peoplegrid.draws.recipe import Recipe
from peoplegrid.model import lattice
from peoplegrid.model.priors import DefaultPriors
from peoplegrid.model.resampling import REGION_SD, REGION_SD_SPREAD
from peoplegrid.survey_design.knowledge import Knowledge
from peoplegrid.survey_design.targets import Targets
from peoplegrid.survey_design.units import Units

MULTIPLES = np.array([0, 0.25, 0.5, 0.75, 1, 1.5, 2])  # of the sample's size
TYPICAL_COUNT = 300  # people in a unit, where nothing says how many there are
SDS_IN_WIDTH = 3.92  # of a normal 95% interval
MOST_CLUSTERS = 5000  # of more, every second or third stands for those beside it in the list
ZONES_AT_ONCE = 1000
REGION_VARIANCE = REGION_SD**2 * np.exp(2 * REGION_SD_SPREAD**2)  # the mean of calibration's prior
LEAST_NOISE = 0.01  # variance of a cluster's log count, however many cells it has


def expected_widths(
    known: Knowledge, units: Units, targets: Targets, order: np.ndarray, is_new: np.ndarray, n: int
) -> pd.DataFrame:
    """A row for each zone and size of sample. A sample is the start of `order`, which begins with the `n` drawn.

    Only the units that are new tell anything.
    """
    sizes = np.unique(np.minimum(np.ceil(MULTIPLES * n), len(order)).astype(int))
    sizes = sizes if known.earlier or known.results else sizes[1:]
    n_new = np.append(0, is_new[order].cumsum())[sizes]
    variance, mean = _variances(known, units, targets, order[is_new[order]], n_new), targets.mean[:, None]
    relative = SDS_IN_WIDTH * np.sqrt(variance)
    if targets.width is not None:
        present = targets.width[:, None] / np.where(mean > 0, mean, np.nan)
        # The map's own intervals set the level, and the linear model only the fall. Without the map's clusters it does
        # not know the starting point, and can only say when the new round alone does better.
        relative = present * relative / relative[:, :1] if known.earlier else np.minimum(present, relative)
    return pd.DataFrame(
        {
            "zone": targets.ids.repeat(len(sizes)),
            "aimed": targets.is_aimed.repeat(len(sizes)),
            "clusters": np.tile(sizes, len(mean)),
            "relative_width": relative.ravel(),
            "width": (relative * mean).ravel() if known.knows_people else np.nan,
        }
    )


def _variances(known: Knowledge, units: Units, targets: Targets, new: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`relative_variances` after the earlier clusters and the first so many of the `new` units."""
    extent = max(known.land.grid.shape)
    field_sd = fitted_field_sd(known.results.store.recipe, extent) if known.results else typical_field_sd(extent)
    if not known.knows_people:
        units = replace(units, people=units.people * TYPICAL_COUNT / units.people.mean())
    if known.earlier:
        earlier = known.units(known.earlier.areas(known.land.grid)[known.earlier.has_count])
        new, sizes = np.append(len(units) + np.arange(len(earlier)), new), len(earlier) + sizes
        in_no_zone = sparse.csr_array((len(targets.ids), len(earlier)))
        targets = replace(targets, members=sparse.hstack([targets.members, in_no_zone], "csr"))
        units = Units.concatenate([units, earlier])
    return relative_variances(units, targets, new, sizes, field_sd)


def typical_field_sd(extent: int) -> np.ndarray:
    """The prior's scales of the fields of level and slope, (2, lattices), for a grid so many cells across."""
    of_fields = DefaultPriors.field * np.array([1, DefaultPriors.slope_field])
    return np.outer(of_fields, np.ones(len(lattice.spacings(extent))))


def fitted_field_sd(recipe: Recipe, extent: int) -> np.ndarray:
    """The same from a fit. One without fields hides the differences between places, so it gets the prior's."""
    fitted = (
        np.sqrt((recipe.field_sd[[lattice.LEVEL, lattice.SLOPE]].astype(float) ** 2).mean(axis=-1))
        if len(recipe.field_sd) > 1
        else np.empty(0)
    )
    return fitted if fitted.any() else typical_field_sd(extent)


def relative_variances(
    units: Units,
    zones: Targets,
    counted: np.ndarray,
    sizes: np.ndarray,
    field_sd: np.ndarray,
) -> np.ndarray:
    """The variance of each zone's log people once the first so many of the `counted` units are known, (zones, sizes).

    A zone with no people has NaN.
    """
    loadings, total = _loadings(units, field_sd), zones.members @ units.people
    share = (
        sparse.diags_array(1 / np.where(total > 0, total, np.inf)) @ zones.members @ sparse.diags_array(units.people)
    )
    noise = np.maximum(units.noise[counted], LEAST_NOISE) + 1 / (units.people[counted] + 0.5)
    calibration = _calibration_variances(units, share, zones.is_aimed @ zones.members > 0, counted, noise, sizes)
    step = max(1, math.ceil(len(counted) / MOST_CLUSTERS))
    observed, noise, sizes = loadings[counted[::step]], noise[::step], np.ceil(sizes / step).astype(int)
    root = linalg.cholesky((observed @ observed.T).toarray() + np.diag(noise / step), lower=True)
    variances = []
    for first in range(0, len(total), ZONES_AT_ONCE):
        of_zones = share[first : first + ZONES_AT_ONCE] @ loadings
        before = of_zones.power(2).sum(axis=1)
        # Row i is what cluster i tells of each zone beyond the clusters before it.
        told = linalg.solve_triangular(root, (observed @ of_zones.T).toarray(), lower=True) ** 2
        variances.append(np.column_stack([before - told[:size].sum(axis=0) for size in sizes]))
    return np.where(total[:, None] > 0, np.vstack(variances) + calibration + zones.noise[:, None], np.nan)


def _calibration_variances(
    units: Units,
    share: sparse.csr_array,
    is_aimed: np.ndarray,
    counted: np.ndarray,
    noise: np.ndarray,
    sizes: np.ndarray,
) -> np.ndarray:
    """What calibration adds: the errors of the survey's weighted ratios, for the whole map and its largest regions.

    Clusters in zones that are aimed at weigh little in those ratios, so they count by those zones' share of the people.
    """
    has_regions = units.groups.shape[1] > 1
    region = units.groups[:, 1] + 1 if has_regions else np.zeros(len(units), int)
    people = np.maximum(np.bincount(region, units.people), 1e-9)
    aimed_share = np.bincount(region, units.people * is_aimed) / people
    weight = np.where(is_aimed[counted], aimed_share[region[counted]], 1)
    clusters = np.column_stack([np.bincount(region[counted[:n]], weight[:n], len(people)) for n in sizes])
    of_regions = clusters / np.average(noise, weights=weight)  # the precision of each one's ratio
    national = 1 / (of_regions.sum(axis=0) + DefaultPriors.intercept_sd**-2)
    if not has_regions:
        return np.asarray(national)
    in_regions = (share @ sparse.csr_array((np.ones(len(units)), (np.arange(len(units)), region)))).toarray()
    # The national ratio takes out what the regions' errors have in common.
    return np.asarray(national + (in_regions - people / people.sum()) ** 2 @ (1 / (of_regions + 1 / REGION_VARIANCE)))


def _loadings(units: Units, field_sd: np.ndarray) -> sparse.csr_array:
    """Each unit's log density as a sum of independent standard normal coefficients, (units, coefficients)."""
    intercept, slopes = np.full(len(units), DefaultPriors.intercept_sd), DefaultPriors.slope * units.scores()
    columns = [sparse.csr_array(np.column_stack([intercept, slopes]))]
    for number, codes in enumerate(units.groups.T):
        sd = DefaultPriors.region if number else DefaultPriors.type
        columns.append(_on(codes[None], np.full((1, len(units)), sd)))
    row, col = (np.maximum(axis, 0) for axis in (units.row, units.col))
    for scale, (level_sd, slope_sd) in enumerate(field_sd.T):
        nodes, weight = lattice.corners(lattice.LEVEL, scale, row, col)
        columns += [_on(nodes, level_sd * weight), _on(nodes, slope_sd * weight * units.density_index)]
    return sparse.csr_array(sparse.diags_array((units.exposure > 0).astype(float)) @ sparse.hstack(columns))


def _on(keys: np.ndarray, weight: np.ndarray) -> sparse.csr_array:
    """A column for each distinct key. Both arrays are (entries of a unit, units)."""
    column = np.unique(keys.ravel(), return_inverse=True)[1]
    return sparse.csr_array((weight.ravel(), (np.tile(np.arange(keys.shape[1]), len(keys)), column)))
