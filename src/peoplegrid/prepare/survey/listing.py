"""Reading a listing of households or persons, in which a form that was sent again may have left rows twice."""

import re

import numpy as np
import pandas as pd

from peoplegrid.config.survey import SurveyConfig
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings, some
from peoplegrid.io.columns import (
    NO_NUMBER,
    counts,
    find_column,
    has_column,
    is_among,
    labels,
    matching,
    numbers,
    spelled_as,
    text,
)
from peoplegrid.io.origins import origin, refuse
from peoplegrid.io.tables import read_table
from peoplegrid.io.vectors import read_rows
from peoplegrid.prepare.missing_codes import looks_like_code
from peoplegrid.prepare.survey.visits import Visits
from peoplegrid.prepare.total_rows import unfiltered, without_totals

# In a listing of persons, a cluster's rows of size k come in multiples of k. That is tested for every cluster and size
# above 2, if there are so many such pairs, and must hold for this share of them.
FEWEST_SIZES, SHARE_IN_MULTIPLES = 20, 0.7
SIZE_CODES = re.compile(r"9+[6-9]|88+|77+")  # for a household of unknown size
# The columns in which KoBo, ODK and Survey Solutions identify a form, and those that a server fills in on receiving it.
FORM_IDS = ("uuid", "instanceID", "meta-instanceID", "meta/instanceID", "KEY", "interview__id", "interview__key")
ON_RECEIPT = ("_id", "_index", "_submission_time", "SubmissionDate")


def listed_sizes(survey: SurveyConfig, visits: Visits, findings: Findings) -> tuple[pd.Series, str]:
    """The people in each listed row of these visits, indexed by their `names`, and the file's name."""
    listing = survey.listing
    assert listing is not None
    every = read_rows(unfiltered(survey), [survey.id, survey.count])  # the clusters that are not used too
    expect = [listing.cluster, *filter(None, [listing.size]), *listing.where]
    if listing.size:
        rows = read_table(unfiltered(listing), expect=expect)
        rows = without_totals(rows, listing, listing.cluster, listing.size, findings)
        rows = _without_resubmissions(rows, listing.cluster, findings)
    else:
        rows = read_table(listing, expect=expect)
        note_repeats(rows, listing.cluster, findings)
    owner, ids = _owners(rows, every, survey, visits), visits.names
    sizes = np.ones(len(rows))
    if listing.size:
        sizes = _sizes(rows, listing.size, listing.unknown)
        _refuse_persons(owner, sizes, listing.size, origin(rows).name)
    people = _filled(pd.Series(sizes, index=pd.Index(owner, object)), ids, origin(rows).name, findings)
    absent = ids[~pd.Index(ids).isin(people.index.unique())]
    if len(absent) and listing.absent == "refuse":
        raise InputError(
            f"{origin(rows).name} has no row for cluster {some(absent)}. If nobody lives there, set "
            "`listing.absent: zero`; if it was not reached, mark it false in a column that `survey.reached` names."
        )
    return people[people.index.isin(ids)], origin(rows).name


def _owners(rows: pd.DataFrame, every: pd.DataFrame, survey: SurveyConfig, visits: Visits) -> np.ndarray:
    """The name of each listed row's visit, or the id of its cluster if that is among `every` but is not used."""
    assert survey.listing is not None
    named, all_ids = spelled_as(rows, survey.listing.cluster, every, survey.id), pd.Index(text(every, survey.id))
    cluster, distinct = pd.factorize(named)
    problem = f"`{survey.listing.cluster}` is not a cluster of the survey"
    remedy = "Spell ids as the survey does, leading zeros included"
    refuse(rows, ~pd.Index(distinct).isin(all_ids)[cluster], problem, remedy, named)
    row = visits.rows_of(rows, named)
    has_other_rounds = (row >= 0) & pd.Index(distinct).isin(all_ids[all_ids.duplicated()])[cluster]
    owner = np.where(row >= 0, visits.names[row], named)
    _refuse_other_rounds(rows[has_other_rounds], owner[has_other_rounds], survey)
    return owner


def _refuse_other_rounds(rows: pd.DataFrame, visit: np.ndarray, survey: SurveyConfig) -> None:
    """Rounds often share their cluster ids, so the rows of a round that `survey.where` drops would join a kept one."""
    assert survey.listing is not None
    for name in survey.where:
        if has_column(rows, name) and not matching(survey.listing.where, name):
            n_values = pd.Series(labels(rows, name)).groupby(visit).nunique()
            if (n_values > 1).any():
                raise InputError(
                    f"{origin(rows).name}: the rows of cluster {some(n_values.index[n_values > 1])} differ in "
                    f"`{name}`, and `survey.where` keeps only some of its values, so other rounds would be counted "
                    "too. Give `listing.where` the same condition."
                )


def _refuse_persons(cluster: np.ndarray, sizes: np.ndarray, name: str, file: str) -> None:
    """Files of persons, such as DHS's, repeat the size of the household on the row of each member."""
    n_rows = pd.DataFrame({"cluster": cluster, "size": sizes})[sizes > 2].value_counts()
    is_multiple = n_rows.to_numpy() % n_rows.index.get_level_values("size").to_numpy() == 0
    if len(n_rows) >= FEWEST_SIZES and is_multiple.mean() >= SHARE_IN_MULTIPLES:
        raise InputError(
            f"{file} seems to have a row for each person, with the household's size in `{name}`, so every count would "
            "be several times too high. Keep one row for each household with `listing.where` or, if it lists everyone "
            "in each cluster, remove `listing.size`."
        )


def _sizes(rows: pd.DataFrame, name: str, codes: list[str]) -> np.ndarray:
    """The size of each household, NaN where it is unknown."""
    known = ~is_among(rows, name, [*codes, *NO_NUMBER] if codes else [])
    if not known.any():
        raise InputError(f"{origin(rows).name}: no household has a known size in `{name}`. Check the column.")
    stated, remedy = rows[known], "Enter the size, or list the value under `listing.unknown`"
    given, shown = numbers(stated, name, strict=False), text(stated, name)
    refuse(stated, ~(given >= 0), f"the size `{name}` is missing, negative or not a number", remedy, shown)
    remedy = "List it under `listing.unknown`; if so many people do live there, enter them on two rows"
    refuse(stated, looks_like_code(given, SIZE_CODES), f"`{name}` looks like a code for unknown", remedy, shown)
    sizes = np.full(len(rows), np.nan)
    sizes[known] = counts(stated, name)
    return sizes


def _filled(sizes: pd.Series, ids: np.ndarray, name: str, findings: Findings) -> pd.Series:
    """A household of unknown size takes the mean of its cluster, or of the listing if the cluster has no other."""
    filled = sizes.fillna(sizes.groupby(level=0).transform("mean")).fillna(sizes.mean())
    if (unknown := sizes.isna().to_numpy() & sizes.index.isin(ids)).any():
        findings.warn(
            f"{name}: {unknown.sum():,} of {len(sizes):,} households have no known size. Each takes the mean size in "
            f"its cluster, which adds {filled[unknown].sum():,.0f} people."
        )
    return filled


def _without_resubmissions(rows: pd.DataFrame, cluster: str, findings: Findings) -> pd.DataFrame:
    """Households, without the rows that repeat both the id of a form and all its answers. A warning says so."""
    if name := next((name for name in FORM_IDS if has_column(rows, name)), None):
        column = find_column(rows, name)
        forms = rows[column].astype("string[pyarrow]").str.strip()
        if forms.is_unique:  # and so is every row
            return rows
        is_copy = _answers(rows).duplicated().to_numpy()
        is_again = (forms.duplicated() & (forms != "")).to_numpy(bool, na_value=False)
        if 2 * (is_again & ~is_copy).sum() < (~is_copy).sum():  # or else each form lists many households
            _note_rows(
                rows, is_again & is_copy, f"repeat an earlier row, `{column}` included, and are left out", findings
            )
            problem = f"repeat an earlier `{column}` with other answers, and are counted. Remove any that were replaced"
            _note_rows(rows, is_again & ~is_copy, problem, findings)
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
        _note_rows(
            rows, is_copy, "repeat an earlier row, and are counted. If they were entered twice, remove them", findings
        )


def _answers(rows: pd.DataFrame) -> pd.DataFrame:
    """With numbers for the names of the columns, which may repeat."""
    answers = rows.drop(columns=list(ON_RECEIPT), errors="ignore").astype(str)
    return answers.set_axis(range(answers.shape[1]), axis="columns")


def _note_rows(rows: pd.DataFrame, chosen: np.ndarray, said: str, findings: Findings) -> None:
    if chosen.any():
        findings.warn(f"{origin(rows).name}: {chosen.sum():,} rows ({some(rows.index[chosen])}) {said}.")
