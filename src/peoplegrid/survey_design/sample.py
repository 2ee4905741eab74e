"""A drawn sample, and the files that hold it."""

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from peoplegrid.core.errors import InputError
from peoplegrid.core.files import atomic, remove
from peoplegrid.io.kml import write_kml
from peoplegrid.io.spreadsheets import write_csv
from peoplegrid.query.formats import write_table
from peoplegrid.report.figures import COLOURS, GREY, shown, styled

COLUMNS = ["id", "weight", "stratum", "expected", "counted_before", "reserve"]  # all that a design writes
ENDINGS = {
    "clusters": ".gpkg",
    "kml": ".kml",
    "reserves": "_reserves.gpkg",
    "joined": "_joined.gpkg",
    "joined_reserves": "_joined_reserves.gpkg",
    "forecast": "_forecast.csv",
    "plot": "_forecast.svg",
}
LAYERS = ("clusters", "reserves", "joined", "joined_reserves")


@dataclass(frozen=True)
class Sample:
    """The clusters that `design` drew."""

    clusters: gpd.GeoDataFrame  # the new clusters, with the weights of this round alone
    reserves: gpd.GeoDataFrame  # substitutes, in the order in which to use them
    joined: gpd.GeoDataFrame | None  # the earlier rounds' rows and the new ones, with the weights of the combination
    joined_reserves: gpd.GeoDataFrame | None  # the reserves as rows to add to `joined`
    forecast: pd.DataFrame  # the widths of intervals to expect, for each zone and number of new clusters
    probabilities: pd.Series  # the inclusion probability of every unit of the frame, by id
    cost: float  # the expected cost, without the reserves
    basis: str  # what the chances were worked out from

    def widths(self, most: int) -> pd.DataFrame:
        """Relative widths, zones × new clusters. Of many zones, those aimed at, or else their quartiles."""
        table = self.forecast[self.forecast.aimed] if self.forecast.aimed.any() else self.forecast
        widths = table.pivot(index="zone", columns="clusters", values="relative_width")
        if len(widths) <= most:
            return widths
        return widths.quantile([0.25, 0.5, 0.75]).set_axis(["lower quartile", "median zone", "upper quartile"])

    def files(self, path: Path) -> dict[str, Path]:
        absent = [name for name in LAYERS if (table := getattr(self, name)) is None or table.empty]
        return {name: file for name, file in all_files(path).items() if name not in absent}

    def write(self, path: Path) -> None:
        """Write the clusters to a GeoPackage, and the other files beside it. Those of an earlier draw are removed."""
        refuse_to_lose_counts(path)
        for file in all_files(path).values():
            remove(file)
        files = self.files(path)
        for name in files.keys() & LAYERS:
            write_table(getattr(self, name), files[name])
        folders = {"Clusters": self.clusters, "Reserves": self.reserves}
        # A team that is told what to expect may count towards it.
        write_kml(
            {name: table.drop(columns="expected", errors="ignore") for name, table in folders.items()}, files["kml"]
        )
        with atomic(files["forecast"]) as scratch:
            write_csv(self.forecast, scratch, "%.6g")
        with styled(), atomic(files["plot"]) as scratch:
            self.plot().savefig(scratch, metadata={"Date": None})

    def plot(self) -> Figure:
        """The chart of `forecast`, as a Matplotlib figure."""
        figure = Figure((6.4, 4), layout="constrained")
        axes, widths = figure.subplots(), self.widths(len(COLOURS))
        lines = [
            axes.plot(row, "o-", color=colour)[0] for (_, row), colour in zip(widths.iterrows(), COLOURS, strict=False)
        ]
        drawn = axes.axvline(len(self.clusters), color=GREY, linestyle=":")
        axes.set(xlabel="New clusters", ylabel="Expected width of the 95% interval ÷ estimate", ylim=(0, None))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend([*lines, drawn], [*map(shown, widths.index), f"This sample: {len(self.clusters):,} clusters"])
        return figure


def all_files(path: Path) -> dict[str, Path]:
    if path.suffix.lower() not in (".gpkg", ".kml"):
        raise InputError(f"End {path.name} in .gpkg. A KML file for field teams is written beside it.")
    return {name: path.expanduser().with_name(path.stem + ending) for name, ending in ENDINGS.items()}


def refuse_to_lose_counts(path: Path) -> None:
    """Counts are typed into these files, so one is replaced only if it is as a design left it."""
    files = all_files(path)
    for name in LAYERS:
        if files[name].exists() and not _is_untouched(files[name], name.startswith("joined")):
            raise InputError(
                f"{files[name]} exists, and may hold counts or other data. Choose another name, or delete it."
            )


def _is_untouched(path: Path, is_joined: bool) -> bool:
    try:
        if len(pyogrio.list_layers(path)) != 1:
            return False
        table = pyogrio.read_dataframe(path, read_geometry=False)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError):
        return False
    if is_joined:  # new rows hold only their id, weight, stratum, reserve and this mark
        table = table.drop(columns="reserve", errors="ignore")
        return "is_new" in table and bool((table[table.is_new == 1].notna().sum(axis=1) <= 4).all())
    return {"id", "weight", "stratum"} <= set(table.columns) <= set(COLUMNS)
