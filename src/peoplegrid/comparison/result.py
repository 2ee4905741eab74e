"""A finished comparison: its table of zones, and the figures that sum it up."""

import datetime
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Literal

import geopandas as gpd
import numpy as np
import pandas as pd

from peoplegrid.comparison.differences import LEVELS
from peoplegrid.query.ids import shown_names
from peoplegrid.query.verdict import Verdict

Kind = Literal["run", "raster", "table"]
MISS_PENALTY = 40  # in the interval score of a 95% interval: 2 ÷ 0.05
SHOWN = 5  # disagreements in the text


@dataclass(frozen=True)
class Comparison:
    """Every difference is the run minus the other."""

    name: str
    other_name: str
    kind: Kind  # of the other
    counted: str  # what the figures are numbers of
    table: gpd.GeoDataFrame  # a row for each zone
    total: pd.Series  # the same figures for the sum of the zones that both sides have
    settings: pd.DataFrame | None  # what differs between two runs
    verdicts: dict[str, Verdict]  # of the runs that did not pass every check
    language: str  # of the notes and the page
    dates: tuple[datetime.date | None, ...] = ()  # of two runs, if they differ. None is the date of a run's survey.

    @cached_property
    def compared(self) -> gpd.GeoDataFrame:
        """The zones that both sides have."""
        return self.table[self.table["difference"].notna()]

    @cached_property
    def summary(self) -> dict[str, float]:
        """The number of zones compared, the coverage of their intervals, and errors as shares of the other's total."""
        zones, people = self.compared, self.total["other"] or np.nan
        lower, upper = zones["difference_q025"], zones["difference_q975"]
        miss = lower.clip(lower=0) - upper.clip(upper=0)
        return {
            "zones": len(zones),
            **{f"coverage_{level}": float(zones[f"agrees_{level}"].mean()) for level in LEVELS},
            "absolute_difference": float(zones["difference"].abs().sum() / people),
            "interval_score": float((upper - lower + MISS_PENALTY * miss).sum() / people),
        }

    def largest(self, n: int = 10) -> gpd.GeoDataFrame:
        """The zones in which the 95% interval of the difference lies farthest from zero."""
        zones = self.compared[self.compared["agrees_95"] == 0]
        beyond = zones["difference_q025"].clip(lower=0) - zones["difference_q975"].clip(upper=0)
        return zones.iloc[np.lexsort([-zones["difference"].abs(), -beyond])[:n]]

    def with_shown_names(self, rows: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
        """Some rows of the table, with a column `shown`, which is what a reader calls each zone."""
        return rows.assign(shown=shown_names(self.table)[rows.index])

    def __str__(self) -> str:
        summary, largest = self.summary, self.with_shown_names(self.largest(SHOWN))
        lines = [
            f"{self.name} less {self.other_name}, in {summary['zones']:,} of {len(self.table):,} zones:",
            f"  total: {_difference(self.total.to_dict())}",
            f"  the 95% interval of the difference holds zero in {summary['coverage_95']:.1%} of them",
            f"  their absolute differences sum to {summary['absolute_difference']:.1%} of the other's total",
            "Largest disagreements:" if summary["coverage_95"] < 1 else "No zone disagrees.",
            *(f"  {row['shown']}: {_difference(row)}" for row in largest.to_dict("records")),
        ]
        if self.dates:
            first, second = (date or "the date of its survey" for date in self.dates)
            lines.insert(1, f"  the maps are of different dates: {first} against {second}")
        if self.settings is not None and len(self.settings):
            lines.append("Settings that differ:")
            lines += [f"  {setting}: {ours} against {theirs}" for setting, ours, theirs in self.settings.to_numpy()]
        return "\n".join("".join(filter(str.isprintable, line)) for line in lines)

    def _repr_html_(self) -> str:
        lines = [str(self), *(f"{name}: {verdict.headline}." for name, verdict in self.verdicts.items())]
        return "<pre>{}</pre>".format(escape("\n".join(lines)))


def _difference(row: dict) -> str:
    interval = f"{row['difference_q025']:+z,.0f} to {row['difference_q975']:+z,.0f}"
    return f"{row['mean']:,.0f} against {row['other']:,.0f}, a difference of {row['difference']:+z,.0f} ({interval})"
