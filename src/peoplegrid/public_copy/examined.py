"""The parts of a plan that may be published. docs/reference/store.md says why each cannot be one cluster's own.

To add an array to the store, establish that for it, give it a row on that page, and name it here.
"""

from pathlib import Path

from peoplegrid.core.errors import ResultsError
from peoplegrid.core.files import read_json

ARRAYS = {  # by folder
    ".": "extrapolated groups quantile_table",
    "cells": "row col group offset density_index noise_sd thinness emptiness bin square_bin member_values member_bin",
    "recipe": "group_level group_slope group_emptiness group_rows effect noise_sd_ratio node_key node_value "
    "field_sd thin bank settings member_first member_settings",
    "index": "block_first by_row row_first",
    "mapped": "owner row start stop share",
    "coast": "key is_land shift",
    "squares": "key by_key area",
    "land": "owner row start stop share",
    "age_sex": "units values tilt crowding",
    "age_sex/local": "patterns variance size people",
    "households": "per_person per_exposure exposure place_people place_variance count_variance",
    "forecast": "surveyed target span area control knots log_growth to_target",
    "drift": "size rate shift ages own shift_years",
    "rates": "mortality fertility boys table pyramid",
    "known": "factor total capacity outline outline_first count date",
    "membership": "first area share drawn",
}
# The keys of store.json.
ABOUT = "format name seed fingerprint grid labels parts unvisited known_areas square_side square_bins members"


def refuse_unexamined(plan: Path) -> None:
    """An array or key that is not named above stops the export."""
    named = {Path(folder, f"{name}.npy") for folder, names in ARRAYS.items() for name in names.split()}
    arrays = {path.relative_to(plan) for path in plan.rglob("*.npy")}
    keys = read_json(plan / "store.json").keys() - ABOUT.split()
    if unknown := sorted([*(path.as_posix() for path in arrays - named), *keys]):
        raise ResultsError(
            f"{plan} holds {', '.join(unknown)}, which this version of peoplegrid does not know to be safe to "
            "publish. Export with the version that made the results, or remove what you added."
        )
