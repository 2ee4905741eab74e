"""A comparison as one page that needs no other file, or as a table."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from peoplegrid.comparison.result import Comparison
from peoplegrid.core.errors import InputError
from peoplegrid.core.files import atomic
from peoplegrid.language import later, speaking, tr
from peoplegrid.query.formats import SUFFIXES, in_lonlat, write_table

PAGES = (".html", ".htm")
PIXELS = 1600  # along the longer side of the map; outlines are rounded to them
MOST_POINTS = 3000  # in the chart
NO_FIGURE = "#9aa1ab"
# ColorBrewer's PuOr, which readers with any common colour blindness can tell apart.
COLOURS = ("#542788", "#998ec3", "#d8daeb", "#f7f7f7", "#fee0b6", "#f1a340", "#b35806")
BREAKS = (-0.5, -0.2, -0.05, 0.05, 0.2, 0.5)
LABELS = (
    later("over 50% fewer"),
    later("20–50% fewer"),
    later("5–20% fewer"),
    later("within 5%"),
    later("5–20% more"),
    later("20–50% more"),
    later("over 50% more"),
)
AGREEMENT = {later("surely fewer"): COLOURS[0], later("they agree"): COLOURS[3], later("surely more"): COLOURS[-1]}
MOST_LISTED, NAME_SIZE = 20, 46  # disagreements; and the pixels of their names on the map


@dataclass(frozen=True)
class ZonePaths:
    """The zones as SVG paths."""

    paths: list[str]
    places: np.ndarray  # (zones, 2): a point inside each
    width: int
    height: int


def check_output(path: Path) -> None:
    if path.suffix.lower() not in (*PAGES, *SUFFIXES):
        raise InputError(f"{path.name} is not a format that can be written. End it in .html, {', '.join(SUFFIXES)}.")


def write_comparison(comparison: Comparison, path: Path) -> None:
    """The page if the name ends in .html, and otherwise the table of zones."""
    check_output(path)
    if path.suffix.lower() not in PAGES:
        write_table(comparison.table, path)
        return
    with speaking(comparison.language), atomic(path) as scratch:
        scratch.write_text(_page(comparison), encoding="utf-8")


def _page(comparison: Comparison) -> str:
    from peoplegrid.report.maps import spaced_names  # tables are written without Matplotlib and Jinja
    from peoplegrid.report.page import templates

    table, largest = map(comparison.with_shown_names, (comparison.table, comparison.largest(MOST_LISTED)))
    outlines = _outlines(comparison)
    ratio = (table["difference"] / table["other"].clip(lower=1)).to_numpy()
    surely = np.where(table["agrees_95"] == 0, np.sign(table["difference"]), 0).astype(int)
    by_size, by_agreement = np.array(COLOURS)[np.digitize(ratio, BREAKS)], np.array([*AGREEMENT.values()])[surely + 1]
    lacking = [(NO_FIGURE, later("not compared"))] if np.isnan(ratio).any() else []
    page = templates(Path(__file__).parent).get_template("comparison.html")
    return page.render(
        comparison=comparison,
        outlines=outlines,
        largest=largest,
        names=list(spaced_names(largest["shown"], outlines.places[largest.index], NAME_SIZE)),
        name_size=NAME_SIZE,
        zones=table[["shown", "mean", "other"]].to_dict("records"),
        fills=[np.where(np.isnan(ratio), NO_FIGURE, colours) for colours in (by_size, by_agreement)],
        legends=[
            [*zip(COLOURS, LABELS, strict=True), *lacking],
            [(c, name) for name, c in AGREEMENT.items()] + lacking,
        ],
        chart=_chart(comparison),
    )


def _outlines(comparison: Comparison) -> ZonePaths:
    """In an equirectangular projection that is true at the middle of the zones that were compared."""
    start = in_lonlat(comparison.compared[["geometry"]].iloc[:1]).total_bounds[0]
    zones = in_lonlat(comparison.table[["geometry"]], start)
    west, south, east, north = zones.loc[comparison.compared.index].total_bounds
    stretch = math.cos(math.radians((south + north) / 2))
    scale = PIXELS / max((east - west) * stretch, north - south, 1e-6)
    shapes = shapely.transform(zones.geometry.to_numpy(), lambda xy: (xy - [west, north]) * [scale * stretch, -scale])
    is_speck = ~(shapely.area(shapes) > 4)  # points, and zones too small to see, are drawn as squares
    shapes[is_speck] = shapely.buffer(shapely.centroid(shapes[is_speck]), 4, cap_style="square")
    parts, zone = shapely.get_parts(shapely.simplify(shapes, 0.7), return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    paths, corners = [""] * len(shapes), np.split(np.rint(points).astype(int), np.flatnonzero(np.diff(ring)) + 1)
    for owner, own in zip(zone[part], corners, strict=True):
        paths[owner] += f"M{' '.join(map(str, own[:-1].ravel().tolist()))}Z"
    places = shapely.bounds(shapely.point_on_surface(shapes))[:, :2]
    return ZonePaths(paths, places, math.ceil((east - west) * stretch * scale), math.ceil((north - south) * scale))


def _chart(comparison: Comparison) -> str:
    """Each zone's estimate and interval against the other's figure."""
    from matplotlib.figure import Figure

    from peoplegrid.report import figures

    zones = comparison.compared[:: math.ceil(len(comparison.compared) / MOST_POINTS)]
    with figures.styled():
        figure = Figure((3.9, 3.7), layout="constrained")
        axes = figure.subplots()
        for agrees, colour, label in ((1, figures.BLUE, tr("they agree")), (0, figures.ORANGE, tr("they disagree"))):
            own = zones[zones["agrees_95"] == agrees]
            axes.vlines(own["other"], own["q025"], own["q975"], color=colour, alpha=0.3, lw=0.8)
            axes.plot(own["other"], own["mean"], ".", color=colour, ms=4, label=label)
        figures.on_square_roots(axes, max(zones["other"].max(), zones["q975"].max(), 1))
        axes.set(xlabel=figures.shown(comparison.other_name), ylabel=figures.shown(comparison.name))
        axes.tick_params(axis="x", labelrotation=45)
        axes.legend(loc="upper left", handletextpad=0.2)
        return figures.embedded(figure)
