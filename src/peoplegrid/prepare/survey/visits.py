"""Revisits: rows of the survey that have the same cluster id, on different dates."""

from dataclasses import dataclass
from typing import Self

import geopandas as gpd
import numpy as np
import pandas as pd

from peoplegrid.config.survey import SurveyConfig
from peoplegrid.core.errors import InputError
from peoplegrid.geo.crs import geocentric
from peoplegrid.io.columns import has_column, text, years
from peoplegrid.io.origins import origin, refuse

FARTHEST = 1000  # metres between two readings of one cluster's place, unless its outlines meet


@dataclass(frozen=True)
class Visits:
    """The id of each row of the survey and, if some ids repeat, its date."""

    ids: np.ndarray
    dates: np.ndarray | None = None
    date_column: str = ""

    @classmethod
    def read(cls, rows: pd.DataFrame, survey: SurveyConfig) -> Self:
        ids = text(rows, survey.id)
        refuse(rows, ids == "", f"`{survey.id}` is empty", "Give every cluster an id, or remove the row")
        if not survey.date or not pd.Index(ids).has_duplicates:
            remedy = (
                "Give each cluster its own id, keep one survey with `where`, name the dates of revisits as "
                "`survey.date`, or use `listing` for rows of households"
            )
            refuse(rows, pd.Index(ids).duplicated(keep=False), f"duplicate cluster ids in `{survey.id}`", remedy, ids)
            return cls(ids)
        dates = years(rows, survey.date)
        repeated = pd.MultiIndex.from_arrays([ids, dates]).duplicated(keep=False)
        remedy = "Keep one row for each visit, or use `listing` for rows of households"
        refuse(rows, repeated, f"duplicate cluster ids in `{survey.id}`, on one date", remedy, ids)
        return cls(ids, dates, survey.date)

    @property
    def names(self) -> np.ndarray:
        """A distinct name for each row: its id, and its date if the cluster has several."""
        if self.dates is None:
            return self.ids
        dated = np.array([f"{name} ({date:.7g})" for name, date in zip(self.ids, self.dates, strict=True)], object)
        return np.where(pd.Index(self.ids).duplicated(keep=False), dated, self.ids)

    def find(self, ids: np.ndarray, dates: np.ndarray | None = None) -> np.ndarray:
        """The row of the visit to each cluster that is nearest to its date; -1 for an id that the survey lacks."""
        if self.dates is None:
            return np.asarray(pd.Index(self.ids).get_indexer(ids))
        wanted, own = (
            pd.DataFrame({"id": pd.Series(names, dtype=object), "date": when}).reset_index().sort_values("date")
            for names, when in ((ids, dates), (self.ids, self.dates))
        )
        found = pd.merge_asof(wanted, own, on="date", by="id", direction="nearest", suffixes=("_wanted", ""))
        return np.asarray(found.sort_values("index_wanted")["index"].fillna(-1).to_numpy(np.int64))

    def rows_of(self, table: pd.DataFrame, ids: np.ndarray) -> np.ndarray:
        """The same for a table of households, persons or ages, whose rows have these `ids`."""
        if self.dates is None:
            return self.find(ids)
        if not has_column(table, self.date_column):
            raise InputError(
                f"{origin(table).name} has no column `{self.date_column}`, and the survey visited some clusters more "
                "than once. Add the date of each row's visit."
            )
        return self.find(ids, years(table, self.date_column))


def refuse_different_places(rows: pd.DataFrame, table: pd.DataFrame) -> None:
    """Rounds often number their clusters from 1, so a repeated id is a revisit only if it is in the same place."""
    ids, cluster = table["id"].to_numpy(), pd.factorize(table["id"])[0]
    first = np.unique(cluster, return_index=True)[1][cluster]
    if (first == np.arange(len(first))).all():
        return
    if "fold" in table:
        differs = table["fold"].to_numpy() != table["fold"].to_numpy()[first]
        refuse(rows, differs, "the visits to this cluster are in different folds", "Give them the same one", ids)
    if isinstance(rows, gpd.GeoDataFrame) and rows.crs:
        shapes, points = rows.geometry.array, rows.representative_point()
        centres = geocentric(points.x.to_numpy(), points.y.to_numpy(), rows.crs)
        is_apart = (np.linalg.norm(centres - centres[first], axis=1) > FARTHEST) & ~shapes.intersects(shapes[first])
        remedy = "If it is not a revisit, give each round ids of its own"
        refuse(rows, is_apart, "an earlier row has this cluster id, but lies elsewhere", remedy, ids)
