"""Counts of only part of a cluster: a sample of its households, or a share of its people.

Each is scaled up to the whole cluster. The variance that this adds to the log of the count goes to the model beside it.
"""

import numpy as np
import pandas as pd

from peoplegrid.core.errors import InputError
from peoplegrid.io.columns import counts, numbers, refuse, text
from peoplegrid.prepare.missing_codes import refuse_coded_counts

# People are missed by the household, so a counted share varies this many times as much as if they were missed singly.
PEOPLE_MISSED_TOGETHER = 5
# A listing is taken to be capped if this many clusters, and this share of all, have exactly the most households; or if
# most clusters are within a tenth of the usual highest number, as when some chosen households did not answer.
FEWEST_AT_CAP, SHARE_AT_CAP, SHARE_NEAR_CAP = 10, 0.25, 0.7
CAPS = range(5, 61)  # households; surveys that sample them choose a number in this range


def scaling_to_households(
    rows: pd.DataFrame, name: str, ids: np.ndarray, sizes: pd.Series
) -> tuple[np.ndarray, np.ndarray]:
    """The factor from each cluster's listed people to all of them, and the variance of the log of the result.

    `sizes` are those of the listed households, by cluster id. The column `name` has the number in the whole cluster.
    A sample that has vacant dwellings was drawn from a list that had them, so that number is taken to include them.
    It need not in a complete listing.
    """
    households, by_cluster = counts(rows, name), sizes.groupby(level=0)
    refuse_coded_counts(rows, name, households)
    listed = by_cluster.size().reindex(ids, fill_value=0).to_numpy()
    occupied = (sizes > 0).groupby(level=0).sum().reindex(ids, fill_value=0).to_numpy()
    remedy = "Give the number of households in the whole cluster"
    refuse(rows, households < occupied, f"`{name}` is below the number of households in the listing", remedy, ids)
    households = np.maximum(households, listed)
    remedy = "List some of them, or leave the cluster out with `survey.exclude`"
    refuse(rows, (listed == 0) & (households > 0), f"`{name}` counts households, but none is listed", remedy, ids)
    # A cluster's own households are too few to give the spread of their sizes, so it is pooled over clusters.
    relative = (sizes / by_cluster.transform("mean") - 1).fillna(0)
    squared_cv = (relative**2).sum() / max(len(sizes) - by_cluster.ngroups, 1)
    variance = squared_cv * (1 / np.maximum(listed, 1) - 1 / np.maximum(households, 1))
    return households / np.maximum(listed, 1), variance


def counted_shares(rows: pd.DataFrame, name: str) -> np.ndarray:
    """The column of the share of each cluster's people that was counted. Empty means all."""
    share = np.nan_to_num(numbers(rows, name), nan=1)
    remedy = "Write 0.8 for 80%, and leave out a cluster in which nobody was counted with `survey.exclude`"
    refuse(rows, (share <= 0) | (share > 1), f"`{name}` is not a share above 0 and up to 1", remedy, text(rows, name))
    return np.asarray(share)


def coverage_variance(count: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The variance of the log of `count` ÷ `share`, as an estimate of the whole cluster."""
    return PEOPLE_MISSED_TOGETHER * (1 - share) / np.maximum(count, PEOPLE_MISSED_TOGETHER)


def refuse_capped(listed: np.ndarray, file: str) -> None:
    """`listed` is the number of households that the listing has for each cluster with any."""
    if len(listed) < FEWEST_AT_CAP:
        return
    most, usual = listed.max(), int(np.quantile(listed, 0.9))
    at_most, near = (listed == most).sum(), (np.abs(listed - usual) <= 0.1 * usual).sum()
    if most in CAPS and at_most >= max(FEWEST_AT_CAP, SHARE_AT_CAP * len(listed)):
        sign = f"{at_most:,} of {len(listed):,} clusters have exactly {most} households, and none has more"
    elif usual in CAPS and near >= max(FEWEST_AT_CAP, SHARE_NEAR_CAP * len(listed)):
        sign = f"{near:,} of {len(listed):,} clusters have about {usual} households"
    else:
        return
    raise InputError(
        f"{file}: {sign}, so the listing seems to be a sample, and every count would be too low. Set "
        "`survey.households` to the survey's column of households in the whole cluster, or `survey.coverage` to one of "
        "counted shares. If the listing is complete, that column repeats its numbers."
    )
