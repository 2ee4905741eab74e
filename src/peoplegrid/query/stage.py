"""The zone tables of a run."""

from typing import Any

from peoplegrid.config import Config
from peoplegrid.core.layout import Layout
from peoplegrid.io.columns import free_names
from peoplegrid.query.formats import write_table
from peoplegrid.query.results import Results
from peoplegrid.query.verdict import Verdict


def write_zones(config: Config, layout: Layout, key: str, threads: int = 1, verdict: Verdict | None = None) -> None:
    zones = config.zones[key]
    write_zone_tables(Results(layout, threads, verdict), zones, zones.id, key, config.language)


def write_zone_tables(results: Results, zones: Any, id: str | list[str] | None, key: str, language: str) -> None:
    """Write zones/{key}.csv and .gpkg: what `peoplegrid zones` gives, and three columns for each group."""
    if not results.groups:
        table = results.aggregate(zones, id, subtotals=False, language=language)
    else:
        groups = list(dict.fromkeys(["all", *results.groups]))
        rows = results.aggregate(zones, id, group=groups, subtotals=False, language=language)
        table = rows[rows["group"] == "all"].drop(columns=["group", "counted"]).reset_index(drop=True)
        added = {
            f"{group}_{column}": rows.loc[rows["group"] == group, column].to_numpy()
            for group in groups[1:]
            for column in ("mean", "q025", "q975")
        }
        table.columns = free_names(table.columns, added)
        for position, (name, values) in enumerate(added.items(), table.columns.get_loc("note") + 1):
            table.insert(position, name, values)
    for suffix in ("gpkg", "csv"):
        write_table(table, results.layout.zones / f"{key}.{suffix}")
