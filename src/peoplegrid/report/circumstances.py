"""What the methods note says of the sample and the inputs, beyond the config. All of it may be published."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from peoplegrid.model.disclosure import rounded_mean
from peoplegrid.model.weights import cluster_codes, visits
from peoplegrid.prepare.prepared import Prepared


@dataclass(frozen=True)
class Circumstances:
    frame_size: int | None  # areas on the map that could have been drawn
    n_strata: int | None  # None if a stratum has a single cluster, so that one cluster moves their number
    response_rate: float | None  # None if the survey does not record non-response
    has_reserves: bool  # whether any reserve was counted in place of a cluster that was drawn
    has_unequal_selection: bool  # whether the weights differ before they are adjusted for non-response
    is_weighted: bool  # whether the weights differ between clusters
    has_revisits: bool
    has_several_dates: bool
    has_tight_outlines: bool  # whether outlines hold more than their share of the cells that they cut
    feature_layers: list[str]  # as in `Prepared`

    @classmethod
    def of(cls, prepared: Prepared) -> Self:
        clusters = prepared.survey.clusters
        sizes = (
            clusters.groupby(cluster_codes(clusters)).first().value_counts("stratum") if "stratum" in clusters else None
        )
        design = clusters.get("weight", np.ones(1))
        if prepared.response and "weight" in clusters and "stratum" in clusters:
            design = design / clusters.stratum.map({one["stratum"]: one["factor"] for one in prepared.response})
        return cls(
            frame_size=prepared.frame.size if prepared.frame else None,
            n_strata=len(sizes) if sizes is not None and sizes.min() > 1 else None,
            response_rate=rounded_response(prepared.response) if prepared.response else None,
            has_reserves=any(one["reserves"] for one in prepared.response),
            has_unequal_selection=bool(design.max() > design.min() * (1 + 1e-6)),
            is_weighted="weight" in clusters and clusters.weight.nunique() > 1,
            has_revisits=bool((visits(clusters) > 1).any()),
            has_several_dates="date" in clusters and clusters.date.nunique() > 1,
            has_tight_outlines="exposure_sd" in clusters,
            feature_layers=prepared.feature_layers,
        )


def rounded_response(strata: list[dict[str, Any]]) -> float:
    """The weighted response rate, from the rows of `response_by_stratum`, as a mean over the drawn clusters."""
    was_counted = np.concatenate([np.arange(one["drawn"]) < one["counted"] for one in strata])
    weight = np.concatenate([np.full(one["drawn"], one["share"] / one["drawn"]) for one in strata])
    return rounded_mean(was_counted.astype(float), weight)
