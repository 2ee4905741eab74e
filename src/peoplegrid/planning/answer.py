"""The one answer that the command, Python, the HTTP API and the map all give."""

from collections.abc import Callable
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd

from peoplegrid.language import stored
from peoplegrid.planning.campaign import Campaign
from peoplegrid.planning.options import CampaignQuestion
from peoplegrid.planning.sets import ZoneSet, joined
from peoplegrid.planning.subtotals import with_subtotals
from peoplegrid.population.classes import Crossing
from peoplegrid.query.options import Counting
from peoplegrid.query.results import Results
from peoplegrid.query.summaries import as_table
from peoplegrid.query.verdict import Verdict
from peoplegrid.query.zones import Zones, add_note

COUNTED_ONCE = stored("its parts overlap, and it counts each person once, so it is less than their sum")


@dataclass(frozen=True)
class Answer:
    results: Results
    question: CampaignQuestion
    sets: list[ZoneSet]
    zones: Zones  # those of all sets, with their subtotals
    table: gpd.GeoDataFrame  # of all those zones
    notes: np.ndarray  # the messages of each row
    verdict: Verdict

    @property
    def figures(self) -> pd.DataFrame:
        """The table without the zones' ids, names, attributes and shapes."""
        return self.table.loc[:, :"note"].iloc[:, 1 + self.zones.identifying.shape[1] :]

    @property
    def is_blank(self) -> bool:
        """Whether none of the user's own zones has an estimate, though there are some."""
        is_own = ~self.zones.is_rest & ~self.zones.is_subtotal
        return bool(is_own.any() and np.isnan(self.table["mean"].to_numpy().reshape(len(is_own), -1)[is_own]).all())

    def as_asked(self, table: gpd.GeoDataFrame | None = None) -> gpd.GeoDataFrame:
        """The table without the subtotals that nobody asked for, which would be counted again in a column's sum."""
        table = self.table if table is None else table
        if self.question.subtotals or not self.zones.is_subtotal.any():
            return table
        return table[~table["subtotal"]].drop(columns="subtotal")


def answer(
    results: Results,
    sets: list[ZoneSet],
    question: CampaignQuestion,
    *,
    for_workbook: bool,
    cross: Callable[[Zones, Counting], Crossing | None] | None = None,
) -> Answer:
    """In the current language. A server reads rasters with its own `cross`, which first holds zones to its limits."""
    # Whole numbers are rounded from the total down, so they need subtotals to be the same in every format.
    has_subtotals = (for_workbook or question.whole) if question.subtotals is None else question.subtotals
    zones = joined([with_subtotals(one.zones) if has_subtotals else one.zones for one in sets])
    columns = results.columns(zones, question, (cross or results.cross)(zones, question))
    if len(zones.ids) and (question.whole or question.supplies or zones.is_subtotal.any()):
        campaign = Campaign(zones, question, columns["mean"])
        n_rows = len(columns["mean"]) // len(zones.ids)
        add_note(columns["note"], np.flatnonzero(campaign.overlaps.repeat(n_rows)), COUNTED_ONCE)
        if question.whole:
            columns["mean"] = campaign.whole(results.population.ask(question.groups, question.years))
        columns |= campaign.supplies(columns.get("plan", columns["mean"]))
    table, verdict = as_table(zones, columns), results.verdict_for(question.years)
    return Answer(results, question, sets, zones, table, columns["note"], verdict)
