"""The zone tables of a run."""

from typing import Any

import numpy as np
import pandas as pd
import shapely

from peoplegrid.config import Config
from peoplegrid.core.layout import Layout
from peoplegrid.geo.coast import WHOLE
from peoplegrid.io.columns import free_names
from peoplegrid.language import retell, speaking, stored
from peoplegrid.query.features import as_features
from peoplegrid.query.formats import write_table
from peoplegrid.query.options import Question, Zoning
from peoplegrid.query.results import Results
from peoplegrid.query.verdict import Verdict
from peoplegrid.query.zones import Zones, make_zones

IN_NO_ZONE = stored("in no zone")  # the id of the row of people whom the zones leave out


def write_zones(config: Config, layout: Layout, key: str, threads: int = 1, verdict: Verdict | None = None) -> None:
    zones, places = config.zones[key], None
    if config.survey:
        clusters = pd.read_parquet(layout.prepared / "clusters.parquet", columns=["id", "x", "y"])
        places = shapely.points(clusters.drop_duplicates("id")[["x", "y"]].dropna().to_numpy(float))
    write_zone_tables(
        Results(layout, threads, verdict), zones, Zoning(id=zones.id, name=zones.name), key, config.language, places
    )


def write_zone_tables(
    results: Results,
    zones: Any,
    zoning: Zoning,
    key: str,
    language: str,
    clusters: np.ndarray | None = None,
) -> None:
    """Write zones/{key}.csv and .gpkg: what `peoplegrid zones` gives, and three columns for each group.

    A last row holds the people who are in none of the zones, if there are any. `clusters` are the survey's
    centres, which are counted in each zone. An export gives none.
    """
    groups = list(dict.fromkeys(["all", *results.groups]))
    made = make_zones(as_features(zones, zoning.id), results.store.grid, zoning)
    if (rest := _left_out(results, made)) is not None:
        with speaking(language):
            ids = np.array([retell(IN_NO_ZONE)], object)
        made = made.extended(ids, pd.DataFrame(index=[0]), np.array([rest]), np.array([None]), is_rest=True)
    table = rows = results.summarise(made, Question(group=groups if results.groups else None, language=language))
    added = {}
    if clusters is not None and len(clusters):
        added["clusters"] = np.bincount(
            shapely.STRtree(clusters).query(made.areas, "contains")[0], minlength=len(made.ids)
        )
    if results.groups:
        table = rows[rows["group"] == "all"].drop(columns=["group", "counted"]).reset_index(drop=True)
        added |= {
            f"{group}_{column}": rows.loc[rows["group"] == group, column].to_numpy()
            for group in groups[1:]
            for column in ("mean", "q025", "q975")
        }
    table.columns = free_names(table.columns, added)
    for position, (name, values) in enumerate(added.items(), table.columns.get_loc("note") + 1):
        table.insert(position, name, values)
    for suffix in ("gpkg", "csv"):
        write_table(table, results.layout.zones / f"{key}.{suffix}")


def _left_out(results: Results, zones: Zones) -> shapely.Geometry | None:
    """The part of the grid outside the zones, unless nobody lives there. A union is slow, so cells go first."""
    store = results.store
    found = store.select(zones.areas)
    outside = 1 - np.bincount(found.cell, found.weight, len(store.mean))
    if outside @ (store.mean * (outside > 1 - WHOLE)) < 0.5:
        return None
    rest = shapely.difference(shapely.box(*store.grid.bounds), shapely.union_all(zones.areas))
    everyone = results.population.ask()
    (people,) = results.population.each_chunk(np.array([rest]), everyone, lambda drawn: drawn.expected.mean(), 1)
    return rest if people >= 0.5 else None
