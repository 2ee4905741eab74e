"""The households of each cluster, beside its people or instead of them."""

import numpy as np
import pandas as pd

from peoplegrid.config.survey import SurveyConfig
from peoplegrid.core.errors import InputError
from peoplegrid.io.columns import NO_NUMBER, counts, has_column, is_among, key, origin, refuse
from peoplegrid.prepare.missing_codes import refuse_coded_counts
from peoplegrid.prepare.prepared import FEWEST_CLUSTERS

USUAL_COUNT = SurveyConfig.model_fields["count"].default
SMALLEST_SIZE = 1.2  # people in a household, over a whole survey; city centres have about 1.6
FEWEST_COMPARED = 20  # clusters
# The quarter of the clusters with most households is compared with the quarter with fewest. If their households differ
# by this ratio or more, their people must differ by at least this power of it; in a complete count the power is near 1.
HOUSEHOLDS_RATIO, LEAST_POWER = 1.8, 0.4


def has_only_households(survey: SurveyConfig, rows: pd.DataFrame) -> bool:
    """Whether the survey counted households and no people."""
    if not survey.households or survey.listing:
        return False
    return key(survey.count) == key(survey.households) or (
        survey.count == USUAL_COUNT and not has_column(rows, survey.count)
    )


def count_column(survey: SurveyConfig, rows: pd.DataFrame) -> str:
    return survey.households if survey.households and has_only_households(survey, rows) else survey.count


def households_beside_people(rows: pd.DataFrame, name: str, people: np.ndarray) -> np.ndarray:
    """The column `name`, NaN where it is empty. `people` is the most that each cluster can hold."""
    known, households = ~is_among(rows, name, NO_NUMBER), np.full(len(rows), np.nan)
    households[known] = counts(rows[known], name)
    refuse_coded_counts(rows, name, households)
    remedy = "Check both counts. A listing of the persons of only some households needs `survey.coverage`"
    refuse(rows, households > people, f"`{name}` counts more households than there are people", remedy, households)
    if (n := np.count_nonzero(households > 0)) < FEWEST_CLUSTERS:
        raise InputError(
            f"{origin(rows).name}: `{name}` gives households in only {n} clusters, and a fit needs {FEWEST_CLUSTERS}. "
            "Fill it in, or remove `survey.households`."
        )
    return households


def refuse_people_of_some_households(people: np.ndarray, households: np.ndarray, name: str, file: str) -> None:
    """Household surveys list the persons of a fixed number of households, and give the number in the whole cluster."""
    is_known = (households > 0) & (people > 0)
    people, households = people[is_known], households[is_known]
    if len(people) < FEWEST_COMPARED:
        return
    fewest, *_, most = np.array_split(np.argsort(households, kind="stable"), 4)
    in_households, in_people = (np.median(values[most]) / np.median(values[fewest]) for values in (households, people))
    if (size := people.sum() / households.sum()) < SMALLEST_SIZE:
        sign = f"there are only {size:.2f} people for each household in `{name}`"
    elif in_households >= HOUSEHOLDS_RATIO and in_people < in_households**LEAST_POWER:
        sign = (
            f"clusters with {in_households:.1f} times the households in `{name}` have {in_people:.1f} times the people"
        )
    else:
        return
    raise InputError(
        f"{file}: {sign}, so the people of only some households seem to be counted. Give a `listing` with a row for "
        "each household and its `size`, or the share of each cluster that was counted as `survey.coverage`."
    )
