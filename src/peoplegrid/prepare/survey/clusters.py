"""Reading the survey: one row for each cluster."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from peoplegrid.config.survey import SurveyConfig
from peoplegrid.core.counted import PEOPLE
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings, some
from peoplegrid.io.columns import has_column, label_key, labels, numbers, text, years, yes_or_no
from peoplegrid.io.origins import origin, refuse
from peoplegrid.io.placing import note_repairs
from peoplegrid.io.vectors import buffer_metres, read_rows
from peoplegrid.prepare.survey.counts import count_columns, counted_in, read_counts
from peoplegrid.prepare.survey.displacement import read_displacement
from peoplegrid.prepare.survey.frame import joined_to_frame, read_frame
from peoplegrid.prepare.survey.response import response_by_stratum
from peoplegrid.prepare.survey.visits import Visits, refuse_different_places
from peoplegrid.prepare.total_rows import unfiltered, without_totals

MAX_RADIUS = 100_000  # metres


@dataclass(frozen=True)
class Clusters:
    rows: pd.DataFrame  # as read; a GeoDataFrame if they have coordinates, with points grown to their radius
    table: pd.DataFrame  # id, count and the design columns, in the same order
    counted: str = PEOPLE  # what the counts are numbers of
    frame: gpd.GeoDataFrame | None = None
    response: pd.DataFrame | None = None  # by stratum, if the config names clusters that may not have been counted
    uncounted: pd.DataFrame | None = None  # the rows of those that were not reached, or are excluded

    @property
    def ids(self) -> np.ndarray:
        return self.table["id"].to_numpy(object)

    @property
    def is_located(self) -> bool:
        return isinstance(self.rows, gpd.GeoDataFrame) and bool(self.rows.geometry.notna().any())


def _all_rows(survey: SurveyConfig, findings: Findings) -> pd.DataFrame:
    rows = read_rows(unfiltered(survey), [survey.id, *count_columns(survey), *survey.where])
    if not len(rows):
        raise InputError(f"{origin(rows).name} has no clusters. Check the file.")
    rows = without_totals(rows, survey, survey.id, counted_in(survey, rows)[1], findings)
    if survey.id == "id" and not has_column(rows, "id") and not survey.listing:
        rows = rows.assign(id=np.arange(1, len(rows) + 1))
    return rows


def _sampled(rows: pd.DataFrame, survey: SurveyConfig) -> pd.DataFrame:
    if not survey.sample:
        return rows
    if survey.sample.size > len(rows):
        raise InputError(f"{origin(rows).name} has only {len(rows):,} clusters. Lower `survey.sample.size`.")
    lots = np.random.default_rng(survey.sample.seed).random(len(rows))
    return rows.iloc[np.sort(np.argsort(lots)[: survey.sample.size])]


def _drawn_rows(survey: SurveyConfig, findings: Findings) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The rows of all clusters that were drawn, which of them were not reached, and which are excluded."""
    rows = _all_rows(survey, findings)
    known = set(map(label_key, text(rows, survey.id))) if survey.exclude else set()
    if unknown := [name for name in survey.exclude if label_key(name) not in known]:
        raise InputError(f"`survey.exclude` names {some(unknown)}, which {origin(rows).name} lacks. Check the ids.")
    rows, excluded = _sampled(rows, survey), set(map(label_key, survey.exclude))
    is_excluded, is_unreached = np.zeros((2, len(rows)), bool)
    if excluded:
        is_excluded[:] = [label_key(name) in excluded for name in text(rows, survey.id)]
    if survey.reached:
        is_unreached[~is_excluded] = ~yes_or_no(rows[~is_excluded], survey.reached)
    if (is_unreached | is_excluded).all():
        raise InputError(f"{origin(rows).name}: no cluster was counted. Check `survey.reached` and `survey.exclude`.")
    return rows, is_unreached, is_excluded


def survey_rows(survey: SurveyConfig) -> pd.DataFrame:
    """The rows of the survey's counted clusters with all their columns. Match them to prepared clusters by id."""
    rows, is_unreached, is_excluded = _drawn_rows(survey, Findings())
    return rows[~is_unreached & ~is_excluded]


def read_clusters(survey: SurveyConfig, findings: Findings) -> Clusters:
    """Faults of single columns go into `findings`, and leave that column out or zero."""
    drawn, is_unreached, is_excluded = _drawn_rows(survey, findings)
    frame = read_frame(survey, findings) if survey.frame else None
    if frame is not None:
        drawn = joined_to_frame(drawn, survey, frame)
    is_counted = ~is_unreached & ~is_excluded
    rows, response = drawn[is_counted], None
    if is_unreached.any():
        ids = text(drawn[is_unreached], survey.id)
        findings.warn(f"{origin(rows).name}: {len(ids):,} clusters were not reached ({some(ids)}), and are not fitted.")
    table = pd.DataFrame({"id": rows.index.astype(str), "count": 0})
    visits = None
    with findings.collect():
        visits = Visits.read(rows, survey)
        table["id"] = visits.ids
    if visits or not survey.listing:  # a listing is joined by id
        with findings.collect():
            table = table.assign(**read_counts(survey, rows, visits, findings))
    if not survey.weight and has_column(rows, "weight") and has_column(rows, "stratum"):  # as a design writes them
        findings.doubt(
            "inputs",
            f"{origin(rows).name} has the columns `weight` and `stratum`, but its clusters are taken to have had equal "
            "chances. If they had not, set `survey.weight` and `survey.stratum`.",
        )
    for name, reason in survey.exclude.items():
        findings.warn(f"The cluster {name} is left out: {reason}")
    readers = {"weight": _weights, "stratum": _groups, "fold": _groups, "source": _groups, "date": years}
    for column, reader in readers.items():
        if name := getattr(survey, column):
            with findings.collect():
                table[column] = reader(rows, name)
    if (survey.reached or survey.exclude) and not findings.errors:
        response = response_by_stratum(drawn, is_counted, survey)
        factor = table.get("stratum", pd.Series("all", table.index)).map(response.factor).fillna(1)
        if "weight" in table or factor.nunique() > 1:
            table["weight"] = table.get("weight", 1) * factor
    if isinstance(rows, gpd.GeoDataFrame):
        note_repairs(rows, findings)
    if survey.displacement:
        rows, table["displacement"] = read_displacement(rows, survey.displacement)
    if survey.radius and isinstance(rows, gpd.GeoDataFrame):
        rows = buffer_metres(rows, _radii(rows, survey.radius))
    with findings.collect():
        refuse_different_places(rows, table)
    return Clusters(rows, table, counted_in(survey, rows)[0], frame, response, drawn[~is_counted])


def _weights(rows: pd.DataFrame, name: str) -> np.ndarray:
    weights = numbers(rows, name)
    remedy = "Give every cluster 1 / its inclusion probability"
    refuse(rows, ~(weights > 0), f"the weight `{name}` is not positive", remedy, text(rows, name))
    return weights


def _groups(rows: pd.DataFrame, name: str) -> np.ndarray:
    groups = labels(rows, name)
    refuse(rows, groups == "", f"`{name}` is empty", "Fill it in for every cluster")
    return groups


def _radii(rows: gpd.GeoDataFrame, radius: float | str) -> np.ndarray:
    """Metres for each point or line, and 0 for polygons."""
    radii = numbers(rows, radius) if isinstance(radius, str) else np.full(len(rows), radius)
    needed = np.isin(shapely.get_dimensions(rows.geometry.to_numpy()), (0, 1))
    bad = needed & ~((radii > 0) & (radii <= MAX_RADIUS))
    refuse(rows, bad, f"the radius is not between 0 and {MAX_RADIUS:,}", "Give it in metres", radii)
    return np.where(needed, radii, 0)
