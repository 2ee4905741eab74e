"""Stan's data for a large survey, cut into parts that each stand for the whole.

Parts run side by side in little memory, and one of them is enough to measure the curvature of the hyperparameters.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

PART = 10_000  # clusters, at most
# The data of stan/blocks/ that have an entry for each cluster with exposure, and for each with unsettled land.
BY_CLUSTER = "count weight observation_variance x_noise integrated_loading log_concentration x_thin"
BY_OFF_MAP_ROW = "off_count off_weight off_observation_variance x_off_noise off_patches off_log_concentration"


@dataclass(frozen=True)
class SurveyPart:
    data: dict[str, Any]  # with its weights multiplied by the number of parts
    rows: np.ndarray  # its rows among those of all linear predictors


def split(data: dict[str, Any]) -> list[SurveyPart]:
    """Clusters are dealt out in turn, so each part is still in order of falling count."""
    n_parts = math.ceil(data["n"] / PART)
    return [_part(data, number, n_parts) for number in range(n_parts)]


def _part(data: dict[str, Any], number: int, n_parts: int) -> SurveyPart:
    rows = np.arange(number, data["n"], n_parts)
    large = rows[rows < data["n_large"]]
    own = {name: data[name][rows] for name in BY_CLUSTER.split()}
    own |= {"n": len(rows), "n_large": len(large), "weight": n_parts * own["weight"]}

    n_vacancy, n_off = data["n_vacancy"], data["n_off"]
    mixed_off, mixed_settled = (data[name].astype(int) - 1 for name in ("mixed_off", "mixed_settled"))
    part_of = np.arange(n_off) % n_parts
    part_of[mixed_off] = mixed_settled % n_parts  # both rows of a cluster go together
    off, is_own = np.flatnonzero(part_of == number), mixed_settled % n_parts == number
    vacancy = rows[rows < n_vacancy]
    auxiliary = np.concatenate([vacancy, n_vacancy + off, n_vacancy + n_off + off])
    own |= {name: data[name][off] for name in BY_OFF_MAP_ROW.split()}
    own |= {
        "aux_integrated_loading": data["aux_integrated_loading"][auxiliary],
        "slip_prior_odds": data["slip_prior_odds"][large],
        "n_vacancy": len(vacancy),
        "n_off": len(off),
        "n_off_large": int((off < data["n_off_large"]).sum()),
        "n_mixed": int(is_own.sum()),
        "mixed_off": np.searchsorted(off, mixed_off[is_own]) + 1,
        "mixed_settled": mixed_settled[is_own] // n_parts + 1,
        "off_weight": n_parts * own["off_weight"],
    }
    return SurveyPart(data | own, np.append(rows, data["n"] + auxiliary))
