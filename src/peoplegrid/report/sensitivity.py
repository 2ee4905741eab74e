"""How far each variant of the model moves the total and the zones: validation/sensitivity.csv."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from peoplegrid.config import Config
from peoplegrid.core.layout import MAIN, Layout
from peoplegrid.core.threads import in_threads
from peoplegrid.draws.generator import Selection
from peoplegrid.draws.summaries import summarise
from peoplegrid.io.spreadsheets import write_csv
from peoplegrid.population.counts import Places
from peoplegrid.population.known import counts_of
from peoplegrid.population.plan import Plan
from peoplegrid.population.zones import zone_seeds
from peoplegrid.predict.plan import planned
from peoplegrid.predict.stacking import Mixture
from peoplegrid.prepare.prepared import Labels, Prepared
from peoplegrid.query.features import as_features
from peoplegrid.query.options import Zoning
from peoplegrid.query.zones import Zones, make_zones, whole_grid

BATCHES = 20  # of consecutive draws, whose means give the Monte Carlo error though the draws are autocorrelated
CHUNK = 200  # zones whose draws a thread holds at once
LEAST_CHANGE = 0.001  # a smaller one is of no interest, and under known totals it is rounding error
MOST_NAMED = 3  # zones of each set and variant, in the report


def write_sensitivity(config: Config, layout: Layout, threads: int) -> None:
    grid, tables = Prepared.load(layout.prepared).grid, []
    assert grid is not None
    zones = {key: make_zones(as_features(one, one.id), grid, Zoning(id=one.id)) for key, one in config.zones.items()}
    for variant in config.variants:
        plan, _ = planned(config, layout, Mixture.of({variant: 1}, config.predict.draws), threads)
        table, batches = _summaries(plan, zones, threads)
        if variant == MAIN:  # which comes first
            main, main_batches = table, batches
        table = table.join(moves(main, batches - main_batches))[main["mean"] > 0]
        table.insert(0, "variant", variant)
        tables.append(table)
    write_csv(pd.concat(tables), layout.validation / "sensitivity.csv")


def _chunks(plan: Plan, zones: dict[str, Zones]) -> Iterator[tuple[dict[str, Any], Places]]:
    """The whole map, and then each set of zones or, if there are none, each level of regions.

    Zones get the count noise that a query gives them, so the main model's intervals are those of the run's tables.
    In a projected run they are narrower, since they leave out the local drift that a query adds.
    """
    whole = make_zones(as_features(whole_grid(plan.grid)), plan.grid, Zoning())
    for key, own in ({"": whole} | zones).items():
        for first in range(0, len(own.ids), CHUNK):
            ids, areas = own.ids[first : first + CHUNK], own.areas[first : first + CHUNK]
            cells = plan.select(areas)
            places = replace(Places.of(cells, zone_seeds(plan, areas, cells)), shapes=areas)
            yield {"zones": key, "id": ids if key else [""]}, places
    labels = Labels(**plan.labels)
    for depth, level in enumerate([] if zones else labels.levels, 1):
        names, region = ["/".join(path) for path in labels.paths(depth)], labels.codes(depth)[plan.groups[:, 1]]
        cells = Selection.by_code(region[plan.cells.group], len(names))
        for first in range(0, len(names), CHUNK):
            some = slice(first, first + CHUNK)
            seeds = [[plan.seed, number] for number in range(len(names))[some]]
            yield {"zones": level, "id": names[some]}, Places.of(cells.sets(some), seeds)


def _summaries(plan: Plan, zones: dict[str, Zones], threads: int) -> tuple[pd.DataFrame, np.ndarray]:
    """A row for each zone, and the (zones, batches) means of its expected people."""
    counts = counts_of(plan)

    def summarised(chunk: tuple[dict[str, Any], Places]) -> tuple[pd.DataFrame, np.ndarray]:
        names, places = chunk
        expected, people, *_ = counts.draw(places)
        figures = summarise(expected, people)[["mean", "sd", "q025", "q975"]]
        batches = np.array_split(expected, min(BATCHES, expected.shape[1]), axis=1)
        return pd.DataFrame(names).join(figures), np.column_stack([batch.mean(axis=1) for batch in batches])

    tables, batches = zip(*in_threads(summarised, _chunks(plan, zones), threads), strict=True)
    return pd.concat(tables, ignore_index=True), np.vstack(batches)


def moves(main: pd.DataFrame, differences: np.ndarray) -> pd.DataFrame:
    """From the main model's summaries, and a variant's (zones, batches) means less the main model's.

    Batches are paired, since variants share their random numbers. The limit of noise is Bonferroni's: noise alone marks
    any zone of a set in at most one run in a hundred.
    """
    n_batches, difference = differences.shape[1], differences.mean(axis=1)
    change, error = difference / main["mean"], differences.std(axis=1, ddof=1) / np.sqrt(n_batches) / main["mean"]
    limit = error * stdtrit(n_batches - 1, 1 - 0.005 / main.groupby("zones")["zones"].transform("size"))
    return pd.DataFrame(
        {
            "change": change,
            "change_mcse": error,
            "change_in_sd": difference / main.sd.where(main.sd > 0),
            "beyond_noise": change.abs() > np.maximum(limit, LEAST_CHANGE),
        }
    )


def zone_moves(table: pd.DataFrame) -> list[dict[str, Any]]:
    """For the report: each variant's typical move in each set of zones, and the zones that it moves most."""
    rows = []
    for (key, variant), own in table[table.variant != MAIN].groupby(["zones", "variant"], sort=False):
        moved = own[own.beyond_noise].sort_values("change_in_sd", key=np.abs, ascending=False)
        typical = own[["change", "change_in_sd"]].abs().median().to_dict()
        most = moved.head(MOST_NAMED).to_dict("records")
        rows.append({"zones": key, "variant": variant, "n": len(own), "moved": len(moved), "most": most} | typical)
    return sorted(rows, key=lambda row: row["zones"])
