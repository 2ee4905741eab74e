"""Rows that a listing holds twice, as it does when a form was sent again or two exports were joined."""

import numpy as np
import pandas as pd

from peoplegrid.core.findings import Findings, some
from peoplegrid.io.columns import has_column, matching, origin, text

# The columns in which KoBo, ODK and Survey Solutions identify a form, and those that a server fills in on receiving it.
FORM_IDS = ("uuid", "instanceID", "meta-instanceID", "meta/instanceID", "KEY", "interview__id", "interview__key")
ON_RECEIPT = ("_id", "_index", "_submission_time", "SubmissionDate")


def without_resubmissions(rows: pd.DataFrame, cluster: str, findings: Findings) -> pd.DataFrame:
    """Households, without the rows that repeat both the id of a form and all its answers. A warning says so."""
    if name := next((name for name in FORM_IDS if has_column(rows, name)), None):
        forms, is_copy = text(rows, name), _answers(rows).duplicated().to_numpy()
        is_again = pd.Index(forms).duplicated() & (forms != "")
        if 2 * (is_again & ~is_copy).sum() < (~is_copy).sum():  # or else each form lists many households
            column = matching(rows.columns, name)[0]
            _note(rows, is_again & is_copy, f"repeat an earlier row, `{column}` included, and are left out", findings)
            problem = f"repeat an earlier `{column}` with other answers, and are counted. Remove any that were replaced"
            _note(rows, is_again & ~is_copy, problem, findings)
            rows = rows[~(is_again & is_copy)]
    note_repeats(rows, cluster, findings)
    return rows


def note_repeats(rows: pd.DataFrame, cluster: str, findings: Findings) -> None:
    """Note the rows that repeat another, unless they can be alike by chance, as two households of one size are.

    Chance would also give rows that differ in one column alone, whichever column that is. And where most rows repeat,
    they are of persons who are described only by their household.
    """
    answers = _answers(rows)
    is_copy = answers.duplicated().to_numpy()
    if not 0 < is_copy.sum() <= len(rows) / 2:
        return
    distinct = answers[~is_copy]
    varies = distinct.groupby(text(rows, cluster)[~is_copy]).nunique().max() > 1
    if any(not distinct.drop(columns=name).duplicated().any() for name in distinct.columns[varies]):
        _note(
            rows, is_copy, "repeat an earlier row, and are counted. If they were entered twice, remove them", findings
        )


def _answers(rows: pd.DataFrame) -> pd.DataFrame:
    """With numbers for the names of the columns, which may repeat."""
    answers = rows.drop(columns=list(ON_RECEIPT), errors="ignore").astype(str)
    return answers.set_axis(range(answers.shape[1]), axis="columns")


def _note(rows: pd.DataFrame, chosen: np.ndarray, said: str, findings: Findings) -> None:
    if chosen.any():
        findings.warn(f"{origin(rows).name}: {chosen.sum():,} rows ({some(rows.index[chosen])}) {said}.")
