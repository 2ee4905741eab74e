"""What was counted in each cluster: people, households or both, in columns or in a listing.

A count of only a part, such as a sample of the households or a share of the people, is scaled up to the whole cluster.
The variance that this adds to the log of the count goes to the model beside it.
"""

import numpy as np
import pandas as pd

from peoplegrid.config import Config
from peoplegrid.config.survey import SurveyConfig
from peoplegrid.core.counted import HOUSEHOLDS, PEOPLE
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings
from peoplegrid.io.columns import NO_NUMBER, counts, has_column, is_among, key, numbers, text
from peoplegrid.io.origins import origin, refuse
from peoplegrid.prepare.missing_codes import refuse_coded_counts
from peoplegrid.prepare.prepared import FEWEST_CLUSTERS
from peoplegrid.prepare.survey.listing import listed_sizes
from peoplegrid.prepare.survey.visits import Visits

UNREACHED = "If it was not reached, keep its row, and mark it false in a column that `survey.reached` names"
USUAL_COUNT = SurveyConfig.model_fields["count"].default
SMALLEST_SIZE = 1.2  # people in a household, over a whole survey; city centres have about 1.6
FEWEST_COMPARED = 20  # clusters
# The quarter of the clusters with most households is compared with the quarter with fewest. If their households differ
# by this ratio or more, their people must differ by at least this power of it; in a complete count the power is near 1.
HOUSEHOLDS_RATIO, LEAST_POWER = 1.8, 0.4
# People are missed by the household, so a counted share varies this many times as much as if they were missed singly.
PEOPLE_MISSED_TOGETHER = 5
# A listing is taken to be capped if this many clusters, and this share of all, have exactly the most households; or if
# most clusters are within a tenth of the usual highest number, as when some chosen households did not answer.
FEWEST_AT_CAP, SHARE_AT_CAP, SHARE_NEAR_CAP = 10, 0.25, 0.7
CAPS = range(5, 61)  # households; surveys that sample them choose a number in this range


def count_columns(survey: SurveyConfig) -> list[str]:
    return [survey.count, *filter(None, [survey.households])]


def counted_in(survey: SurveyConfig, rows: pd.DataFrame) -> tuple[str, str]:
    """What the survey's counts are numbers of, and the column that has them."""
    lacks_people = survey.count == USUAL_COUNT and not has_column(rows, survey.count)
    if survey.households and not survey.listing and (lacks_people or key(survey.count) == key(survey.households)):
        return HOUSEHOLDS, survey.households
    return PEOPLE, survey.count


def read_counts(
    survey: SurveyConfig, rows: pd.DataFrame, visits: Visits | None, findings: Findings
) -> dict[str, np.ndarray]:
    """The column count, for whole clusters; and count_variance and households where the survey gives them."""
    counted, column = counted_in(survey, rows)
    if counted == HOUSEHOLDS:
        findings.warn(
            f"{origin(rows).name} gives households and no people, so every estimate is of households. If it has a "
            "column of people, name that as `survey.count`."
        )
    if survey.listing:
        assert visits is not None
        found = _count_listing(survey, rows, visits, findings)
    else:
        found = {"count": counts(rows, column, if_missing=UNREACHED)}
        refuse_coded_counts(rows, column, found["count"])
    if survey.coverage:
        share = _counted_shares(rows, survey.coverage)
        variance = PEOPLE_MISSED_TOGETHER * (1 - share) / np.maximum(found["count"], PEOPLE_MISSED_TOGETHER)
        found = {name: values / share for name, values in found.items()} | {"count_variance": variance}
    if survey.households and "households" not in found and counted == PEOPLE:
        is_exact = found.get("count_variance", 0) == 0
        most = np.where(is_exact, found["count"], np.inf)
        found["households"] = _households_beside_people(rows, survey.households, most)
        _refuse_people_of_some_households(found["count"], found["households"], survey.households, origin(rows).name)
    return found | {"count": found["count"].round().astype(np.int64)}


def _count_listing(
    survey: SurveyConfig, rows: pd.DataFrame, visits: Visits, findings: Findings
) -> dict[str, np.ndarray]:
    """The same columns from a listing. A listed household of no members is a vacant dwelling."""
    assert survey.listing is not None
    sizes, file = listed_sizes(survey, visits, findings)
    ids = visits.names
    people, households = (part.groupby(level=0).sum().reindex(ids, fill_value=0) for part in (sizes, sizes > 0))
    if not survey.listing.size:
        return {"count": people.to_numpy()}
    found = {"count": people.to_numpy(), "households": households.to_numpy(float)}
    if survey.households:
        factor, variance = _scaling_to_households(rows, survey.households, ids, sizes)
        return {name: values * factor for name, values in found.items()} | {"count_variance": variance}
    if not survey.coverage:
        _refuse_capped(sizes.groupby(level=0).size().to_numpy(), file)
    return found


def _scaling_to_households(
    rows: pd.DataFrame, name: str, ids: np.ndarray, sizes: pd.Series
) -> tuple[np.ndarray, np.ndarray]:
    """The factor from each cluster's listed people to all of them, and the variance of the log of the result.

    `sizes` are those of the listed households, by cluster id. The column `name` has the number in the whole cluster.
    A sample that has vacant dwellings was drawn from a list that had them, so that number is taken to include them.
    It need not in a complete listing.
    """
    households, by_cluster = counts(rows, name), sizes.groupby(level=0)
    refuse_coded_counts(rows, name, households)
    listed = by_cluster.size().reindex(ids, fill_value=0).to_numpy()
    occupied = (sizes > 0).groupby(level=0).sum().reindex(ids, fill_value=0).to_numpy()
    remedy = "Give the number of households in the whole cluster"
    refuse(rows, households < occupied, f"`{name}` is below the number of households in the listing", remedy, ids)
    households = np.maximum(households, listed)
    remedy = "List some of them, or leave the cluster out with `survey.exclude`"
    refuse(rows, (listed == 0) & (households > 0), f"`{name}` counts households, but none is listed", remedy, ids)
    # A cluster's own households are too few to give the spread of their sizes, so it is pooled over clusters.
    relative = (sizes / by_cluster.transform("mean") - 1).fillna(0)
    squared_cv = (relative**2).sum() / max(len(sizes) - by_cluster.ngroups, 1)
    variance = squared_cv * (1 / np.maximum(listed, 1) - 1 / np.maximum(households, 1))
    return households / np.maximum(listed, 1), variance


def _counted_shares(rows: pd.DataFrame, name: str) -> np.ndarray:
    """The column of the share of each cluster's people that was counted. Empty means all."""
    share = np.nan_to_num(numbers(rows, name), nan=1)
    remedy = "Write 0.8 for 80%, and leave out a cluster in which nobody was counted with `survey.exclude`"
    refuse(rows, (share <= 0) | (share > 1), f"`{name}` is not a share above 0 and up to 1", remedy, text(rows, name))
    return np.asarray(share)


def _refuse_capped(listed: np.ndarray, file: str) -> None:
    """`listed` is the number of households that the listing has for each cluster with any."""
    if len(listed) < FEWEST_AT_CAP:
        return
    most, usual = listed.max(), int(np.quantile(listed, 0.9))
    at_most, near = (listed == most).sum(), (np.abs(listed - usual) <= 0.1 * usual).sum()
    if most in CAPS and at_most >= max(FEWEST_AT_CAP, SHARE_AT_CAP * len(listed)):
        sign = f"{at_most:,} of {len(listed):,} clusters have exactly {most} households, and none has more"
    elif usual in CAPS and near >= max(FEWEST_AT_CAP, SHARE_NEAR_CAP * len(listed)):
        sign = f"{near:,} of {len(listed):,} clusters have about {usual} households"
    else:
        return
    raise InputError(
        f"{file}: {sign}, so the listing seems to be a sample, and every count would be too low. Set "
        "`survey.households` to the survey's column of households in the whole cluster, or `survey.coverage` to one of "
        "counted shares. If the listing is complete, that column repeats its numbers."
    )


def _households_beside_people(rows: pd.DataFrame, name: str, people: np.ndarray) -> np.ndarray:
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


def _refuse_people_of_some_households(people: np.ndarray, households: np.ndarray, name: str, file: str) -> None:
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


def refuse_unusable_sections(config: Config, counted: str, findings: Findings) -> None:
    """Those that a map of households alone cannot use."""
    reason = "The survey counts households and no people"
    if counted == HOUSEHOLDS and config.age_sex:
        findings.errors.append(f"{reason}, so `age_sex` has nobody to divide. Remove it, or set `survey.count`.")
    if counted == HOUSEHOLDS and config.known_totals and config.known_totals.count == USUAL_COUNT:
        findings.errors.append(f"{reason}. Set `known_totals.count` to a column of households, or set `survey.count`.")


def describe_counts(table: pd.DataFrame, counted: str) -> dict[str, str]:
    """By topic, for the overview of the inputs."""
    count, weights = table["count"], "with" if "weight" in table else "without"
    said = {
        "Counts": f"{count.sum():,} {counted} in {len(count):,} areas, "
        f"from {count.min():,} to {count.max():,} in each, {weights} weights"
    }
    if "households" in table and (households := table["households"].sum()):
        size = count[table["households"].notna()].sum() / households
        said["Households"] = f"{households:,.0f}, of {size:.1f} people on average"
    return said
