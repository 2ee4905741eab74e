"""The released store formats 1 and 4, converted in memory to the present one. They give the answers that they gave."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured

from peoplegrid.draws.recipe import EFFECT_BITS, SETTINGS
from peoplegrid.forecast.drift import Mix, Scales

RENAMED = {
    "cells/contrast": "cells/density_index",
    "cells/spread": "cells/noise_sd",
    "cells/oddness": "cells/thinness",
    "recipe/group_contrast": "recipe/group_slope",
    "recipe/group_index": "recipe/group_rows",
    "recipe/spread_ratio": "recipe/noise_sd_ratio",
    "recipe/unusual": "recipe/thin",
}
RATE_ONLY = Mix(rate=1, shift=0, own=0)  # the drift of format 4


def converted(arrays: dict[str, np.ndarray], about: dict[str, Any]) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """`arrays` are the store's, by path without the suffix, and `about` is its store.json."""
    arrays = {RENAMED.get(path, path.replace("squares/land/", "land/")): array for path, array in arrays.items()}
    # Zeros in the columns and settings that format 1 lacks mean float effects, no vacancy field and nobody off the map.
    arrays["recipe/group_rows"] = _widened(arrays["recipe/group_rows"], EFFECT_BITS + 1)
    for path in arrays.keys() & {"recipe/settings", "recipe/member_settings"}:
        arrays[path] = unstructured_to_structured(_widened(arrays[path], len(SETTINGS.descr)), SETTINGS)
    if about["format"] == 1:  # it has a group for every pair of settlement type and region
        group = np.arange(len(arrays["recipe/group_level"]))
        arrays["groups"] = np.column_stack(np.divmod(group, len(about["labels"]["regions"])))
    counted_at = np.array(np.nan)
    if "forecast/target" in arrays:
        scales = Scales.of(float(arrays["forecast/local_sd"]), float(arrays["forecast/people"]), RATE_ONLY)
        arrays |= {f"drift/{name}": array for name, array in scales.arrays().items()}
        counted_at = arrays["forecast/target" if arrays["forecast/counted_at_target"] else "forecast/surveyed"]
    if n_areas := about.get("known_areas"):
        arrays |= {"known/count": np.full(n_areas, np.nan), "known/date": np.full(n_areas, counted_at)}
    parts = {path.split("/")[0] for path in arrays if "/" in path}
    parts |= {"squares", "land"} if "square_side" in about else set()
    return arrays, about | {"parts": sorted(parts)}


def _widened(table: np.ndarray, width: int) -> np.ndarray:
    """With zeros at the end of the last axis."""
    return np.pad(table, [(0, 0)] * (table.ndim - 1) + [(0, width - table.shape[-1])])
