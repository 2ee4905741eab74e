"""The households of each cluster, beside its people or instead of them."""

import numpy as np
import pandas as pd

from peoplegrid.config.survey import SurveyConfig
from peoplegrid.core.errors import InputError
from peoplegrid.io.columns import NO_NUMBER, counts, has_column, is_among, key, origin, refuse
from peoplegrid.prepare.missing_codes import refuse_coded_counts
from peoplegrid.prepare.prepared import FEWEST_CLUSTERS

USUAL_COUNT = SurveyConfig.model_fields["count"].default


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
