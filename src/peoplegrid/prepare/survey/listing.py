"""Reading a listing of households or persons."""

import numpy as np
import pandas as pd

from peoplegrid.config.survey import Listing
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings, some
from peoplegrid.io.columns import NO_NUMBER, counts, is_among, numbers, origin, refuse, spelled_as, text
from peoplegrid.io.tables import read_table
from peoplegrid.prepare.missing_codes import SIZE_CODES, looks_like_code
from peoplegrid.prepare.survey.visits import Visits
from peoplegrid.prepare.total_rows import unfiltered, without_totals


def listed_sizes(
    listing: Listing, visits: Visits, survey: pd.DataFrame, id_column: str, findings: Findings
) -> tuple[pd.Series, str]:
    """The people in each listed row of these visits, indexed by their `names`, and the file's name.

    `survey` has every cluster, those that are not used too.
    """
    expect = [listing.cluster, *filter(None, [listing.size]), *listing.where]
    if listing.size:
        rows = without_totals(read_table(unfiltered(listing), expect=expect), listing, listing.cluster, listing.size)
    else:
        rows = read_table(listing, expect=expect)
    for note in origin(rows).notes:
        findings.warn(note)
    owner = spelled_as(rows, listing.cluster, survey, id_column)
    strange = ~pd.Index(owner).isin(text(survey, id_column))
    remedy = "Spell ids as the survey does, leading zeros included"
    refuse(rows, strange, f"`{listing.cluster}` is not a cluster of the survey", remedy, owner)
    ids, row = visits.names, visits.rows_of(rows, owner)
    owner = np.where(row >= 0, ids[row], owner)
    sizes = _sizes(rows, listing.size, listing.unknown) if listing.size else np.ones(len(rows))
    people = _filled(pd.Series(sizes, index=owner), ids, origin(rows).name, findings)
    absent = ids[~pd.Index(ids).isin(people.index)]
    if len(absent) and listing.absent == "refuse":
        raise InputError(
            f"{origin(rows).name} has no row for cluster {some(absent)}. If nobody lives there, set "
            "`listing.absent: zero`; if it was not visited, remove it from the survey."
        )
    return people[people.index.isin(ids)], origin(rows).name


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
