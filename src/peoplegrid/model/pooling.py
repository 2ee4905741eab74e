"""Pooling the clusters of a very large survey, so that calibration's arrays of clusters × draws stay small.

Calibration compares weighted sums of counted and fitted people, which pooling leaves as they are.
"""

import math
from dataclasses import replace

import numpy as np

from peoplegrid.geo.z_order import z_order
from peoplegrid.model.fields import placed
from peoplegrid.model.observations import SLIP_FACTOR
from peoplegrid.model.weights import survey_weights
from peoplegrid.prepare.prepared import EFFECT_COLUMN, Pieces, Survey

MOST_UNITS = 10_000  # clusters or pools, about


def pooled(survey: Survey, slip: np.ndarray) -> tuple[Survey, np.ndarray]:
    """The survey with pools for clusters, and their probabilities of being slips. A small survey is returned as it is.

    A pool's clusters share a region, a stratum, a source, a month and any team, and their exposure per cell is within
    a factor of two. They are neighbours, whose draws are generated fastest. A pool's count and the shares of its
    pieces are weighted, and a count that may be a slip enters by its expected value.
    """
    clusters, size = survey.clusters, math.ceil(len(survey.clusters) / MOST_UNITS)
    if size == 1:
        return survey, slip
    weight, cells = survey_weights(clusters), np.bincount(survey.pieces.cluster, survey.pieces.share, len(clusters))
    pieces, place = placed(survey.pieces), np.zeros(len(clusters), np.int64)
    along_curve = z_order(np.maximum(survey.pieces.row, 0), np.maximum(survey.pieces.col, 0))
    place[pieces.cluster[along_curve]] = np.arange(len(along_curve))
    table = clusters.assign(
        place=place,
        month=np.floor(12 * clusters.get("date", 0)),
        crowding=np.floor(np.log2(clusters.exposure / np.maximum(cells, 1e-9) + 1e-30)),
        count=weight * clusters["count"] * (1 - slip + slip / SLIP_FACTOR),
        exposure=weight * clusters.exposure,
    )
    shared = [name for name in ("region", "stratum", "source", "month", "crowding") if name in table]
    shared += [name for name in table if name.startswith(EFFECT_COLUMN.format(name=""))]
    table["turn"] = (table.groupby(shared).place.rank(method="first") - 1) // size
    pools = table.groupby([*shared, "turn"])
    pool = pools.ngroup().to_numpy(np.int32)
    sums = pools.agg({"count": "sum", "exposure": "sum"} | ({"date": "mean"} if "date" in table else {})).reset_index()

    def joined(pieces: Pieces) -> Pieces:
        pieces = replace(pieces, cluster=pool[pieces.cluster], share=pieces.share * weight[pieces.cluster])
        return pieces.take(np.argsort(pieces.cluster, kind="stable"))

    return replace(survey, pieces=pieces).regrouped(sums.assign(id=sums.index), joined), np.zeros(len(sums))
