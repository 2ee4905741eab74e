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
from peoplegrid.io.spreadsheets import write_csv
from peoplegrid.population.counts import Places
from peoplegrid.population.known import counts_of
from peoplegrid.population.plan import Plan
from peoplegrid.predict.plan import planned
from peoplegrid.predict.stacking import Mixture
from peoplegrid.prepare.prepared import Labels, Prepared
from peoplegrid.query.features import as_features
from peoplegrid.query.options import Zoning
from peoplegrid.query.zones import Zones, make_zones

BATCHES = 20  # of consecutive draws, whose means give the Monte Carlo error though the draws are autocorrelated
CHUNK = 200  # zones whose draws a thread holds at once
LEAST_CHANGE = 0.001  # a smaller one is of no interest, and under known totals it is rounding error
MOST_NAMED = 3  # zones of each set and variant, in the report


def write_sensitivity(config: Config, layout: Layout, threads: int) -> None:
    grid, tables = Prepared.load(layout.prepared).grid, []
    assert grid is not None
    zones = {key: make_zones(as_features(one, one.id), grid, Zoning(id=one.id)) for key, one in config.zones.items()}
    for variant in config.variants:
        plan = planned(config, layout, Mixture.of({variant: 1}, config.predict.draws), threads)
        table, batches = _summaries(plan, zones, threads)
        if variant == MAIN:  # which comes first
            main, main_batches = table, batches
        table = table.join(moves(main, batches - main_batches))[main["mean"] > 0]
        table.insert(0, "variant", variant)
        tables.append(table)
    write_csv(pd.concat(tables), layout.validation / "sensitivity.csv")


def _sets(plan: Plan, zones: dict[str, Zones]) -> Iterator[tuple[str, Any, Selection, np.ndarray | None]]:
    """The key, ids, cells and any shapes of the whole map, and of each set of zones or else each level of regions."""
    yield "", [""], Selection.consecutive(np.array([0, len(plan.cells.row)])), None
    for key, own in zones.items():
        yield key, own.ids, plan.select(own.areas), own.areas
    labels = Labels(**plan.labels)
    for depth, level in enumerate([] if zones else labels.levels, 1):
        ids, region = ["/".join(path) for path in labels.paths(depth)], labels.codes(depth)[plan.groups[:, 1]]
        yield level, ids, Selection.by_code(region[plan.cells.group], len(ids)), None


def _summaries(plan: Plan, zones: dict[str, Zones], threads: int) -> tuple[pd.DataFrame, np.ndarray]:
    """A row for each zone, and the (zones, batches) means of its expected people."""
    counts = counts_of(plan)

    def chunks() -> Iterator[tuple[dict[str, Any], Places]]:
        for key, ids, cells, shapes in _sets(plan, zones):
            for first in range(0, len(ids), CHUNK):
                own = slice(first, first + CHUNK)
                places = Places.of(cells.sets(own), [[plan.seed, zone] for zone in range(len(ids))[own]])
                yield {"zones": key, "id": ids[own]}, replace(places, shapes=None if shapes is None else shapes[own])

    def summarised(chunk: tuple[dict[str, Any], Places]) -> tuple[pd.DataFrame, np.ndarray]:
        names, places = chunk
        expected, people, *_ = counts.draw(places)
        lower, upper = np.quantile(people, [0.025, 0.975], axis=1)
        figures = {"mean": expected.mean(axis=1), "sd": people.std(axis=1), "q025": lower, "q975": upper}
        batches = np.array_split(expected, min(BATCHES, expected.shape[1]), axis=1)
        return pd.DataFrame(names | figures), np.column_stack([batch.mean(axis=1) for batch in batches])

    tables, batches = zip(*in_threads(summarised, chunks(), threads), strict=True)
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
