"""The table of the zones' expected intervals against the number of new clusters."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from peoplegrid.survey_design.known import Knowledge
from peoplegrid.survey_design.targets import Targets
from peoplegrid.survey_design.units import Units
from peoplegrid.survey_design.widths import fitted_field_sd, relative_variances, typical_field_sd

MULTIPLES = np.array([0, 0.25, 0.5, 0.75, 1, 1.5, 2])  # of the sample's size
TYPICAL_COUNT = 300  # people in a unit, where nothing says how many there are
SDS_IN_WIDTH = 3.92  # of a normal 95% interval


def forecast_table(
    known: Knowledge, units: Units, targets: Targets, order: np.ndarray, is_new: np.ndarray, n: int
) -> pd.DataFrame:
    """For the first so many units of `order`, which starts with the `n` drawn. Only new ones tell anything."""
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
