"""Charts, each as the address of an embedded SVG image."""

import base64
import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from peoplegrid.language import ENGLISH, current, tr
from peoplegrid.report.sites import Sites

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = BLUE, ORANGE, *_ = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY = "#6b7280"
LEVELS = (50, 80, 95)
MOST_POINTS, MOST_PANELS = 1000, 24
MOST_RESIDUAL_PANELS, MOST_GROUPINGS, MOST_INTERVALS = 9, 6, 20
BY_CHANCE = 0.05  # how often chance alone marks any of a chart's layers or regions
PLAIN = FuncFormatter(lambda value, _: current().number(f"{abs(value):,.10g}"))
SIGNED = FuncFormatter(lambda value, _: current().number(f"{round(value, 6) + 0:g}").replace("-", "−"))
FACTOR = FuncFormatter(lambda log, _: current().number(f"×{np.exp(log):.2f}"))
STYLE = {
    "svg.fonttype": "none",  # the browser has fonts for any script
    "svg.hashsalt": "peoplegrid",
    "text.parse_math": False,  # a $ in a name is only a $
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "legend.frameon": False,
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():  # type: ignore[list-item]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def embedded(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()


def shown(name: str) -> str:
    """Short enough for a chart, and without the control characters that SVG forbids."""
    name = "".join(filter(str.isprintable, name))
    return name if len(name) <= 30 else f"{name[:29]}…"


def _canvas(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots()


def _panels(n: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    """Across the page, in rows of this height."""
    rows = math.ceil(n / columns)
    figure = Figure((7.8, height * rows + 0.3), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(n)]


def on_square_roots(axes: Axes, top: float) -> None:
    """Square-root scales from 0 to a little above `top`, and the line of equality."""
    axes.axline((0, 0), (1, 1), color=GREY, lw=0.8, zorder=0)
    top *= 1.05
    ticks = [float(f"{tick:.1g}") for tick in top * np.array([0, 0.02, 0.1, 0.25, 0.5, 0.85])]
    for scale, axis in ((axes.set_xscale, axes.xaxis), (axes.set_yscale, axes.yaxis)):
        scale("function", functions=(lambda value: np.sign(value) * np.sqrt(np.abs(value)), np.square))
        axis.set_ticks(ticks)
        axis.set(major_formatter=PLAIN, minor_locator=NullLocator())
    axes.set(xlim=(0, top), ylim=(0, top))


def observed_against_predicted(sites: Sites) -> str:
    assert sites.bins is not None
    (figure, axes), bins = _canvas(3.9, 3.7), sites.bins
    top = max(bins["mean"].max(), (bins.observed + 2 * bins.se).max())
    if sites.predictions is not None:
        points = sites.predictions[:: math.ceil(len(sites.predictions) / MOST_POINTS)]
        inside = points.observed.between(points.q025, points.q975)
        axes.plot(
            "mean", "observed", ".", data=points[inside], color=BLUE, alpha=0.4, mew=0, label=tr("inside interval")
        )
        axes.plot("mean", "observed", "x", data=points[~inside], color=ORANGE, ms=4, label=tr("outside interval"))
        top = max(top, points[["mean", "observed"]].max().max())
    axes.errorbar(
        bins["mean"], bins.observed, 2 * bins.se, fmt="o", color="black", ms=3.5, lw=1, label=tr("group average")
    )
    on_square_roots(axes, top)
    axes.set(xlabel=tr("People predicted"), ylabel=tr("People counted"))
    axes.legend(loc="upper left", handletextpad=0.2)
    return embedded(figure)


def coverage(overall: pd.DataFrame, sites: Sites) -> str:
    """`overall` has a row of metrics for each scheme."""
    figure, axes = _canvas(3.9, 3.7)
    nominal = np.linspace(0.4, 1, 61)
    chance = 2 * sites.errors["fold"].coverage_se * np.sqrt(nominal * (1 - nominal) / (0.95 * 0.05))
    axes.fill_between(
        100 * nominal, 100 * (nominal - chance), 100 * (nominal + chance), color="#e5e7eb", label=tr("within chance")
    )
    axes.axline((50, 50), (95, 95), color=GREY, lw=0.8)
    held = 100 * overall[[f"coverage_{level}" for level in LEVELS]].to_numpy()
    for scheme, values, colour, marker in zip(overall.scheme, held, COLOURS, "os", strict=False):
        label = tr("random folds") if scheme == "fold" else tr("regions left out")
        axes.plot(LEVELS, values, marker=marker, color=colour, lw=1, label=label, clip_on=False)
    axes.set(xlim=(40, 100), ylim=(min(40, held.min() - 5), 100), xticks=LEVELS)
    axes.set(xlabel=tr("Interval (%)"), ylabel=tr("Counts that fell inside (%)"))
    axes.legend(loc="upper left")
    return embedded(figure)


def effects(table: pd.DataFrame) -> str:
    layers, types = list(table.groupby("covariate", sort=False))[:MOST_PANELS], table["type"].unique()
    figure, panels = _panels(len(layers), 3, 2.1)
    reach = np.clip(np.exp(table[["q025", "q975"]].abs().max().max()), 1.6, 20)
    ticks = [tick for tick in (0.1, 0.25, 0.5, 1, 2, 4, 10) if 1 / reach <= tick <= reach]
    for axes, (name, curves) in zip(panels, layers, strict=True):
        axes.axhline(0, color=GREY, lw=0.6)
        for index, kind in enumerate(types):
            curve, colour = curves[curves["type"] == kind], COLOURS[index % len(COLOURS)]
            axes.fill_between(curve.value, curve.q025, curve.q975, color=colour, alpha=0.15, lw=0)
            axes.plot(curve.value, curve["mean"], color=colour, ls=("-", "--", "-.", ":")[index % 4])
        axes.set(title=shown(str(name)), ylim=(-np.log(reach), np.log(reach)), xmargin=0)
        ticks = ticks if len(ticks) > 1 else [0.7, 1, 1.4]
        axes.set_yticks(np.log(ticks), [current().number(f"×{tick:g}") for tick in ticks])
        axes.xaxis.set_major_locator(MaxNLocator(4))
        if current().code != ENGLISH:
            axes.xaxis.set_major_formatter(lambda value, _: current().number(f"{value:,.10g}"))
    if 1 < len(types) <= 12:
        names = [tr("settlement type {name}", name=shown(kind)) for kind in types]
        figure.legend(axes.lines[1:], names, loc="outside lower center", ncols=3)
    return embedded(figure)


def residuals_by_layer(table: pd.DataFrame) -> str:
    """Bins are evenly spaced, so that a skewed layer is as easy to read as any other."""
    layers = list(table.groupby("layer", sort=False))
    reach = max(0.5, 1.05 * (table["mean"].abs() + 2 * table.se).max())
    figure, panels = _panels(min(len(layers), MOST_RESIDUAL_PANELS), 3, 1.8)
    for axes, (name, bins) in zip(panels, layers, strict=False):
        p_value, position = bins.p_value.iloc[0], np.arange(len(bins))
        axes.axhline(0, color=GREY, lw=0.6)
        colour = ORANGE if p_value < BY_CHANCE / len(layers) else BLUE
        axes.errorbar(position, bins["mean"], 2 * bins.se, fmt="o-", color=colour, ms=3.5, lw=1, elinewidth=0.7)
        ticks = np.unique(np.linspace(0, len(bins) - 1, 4).round().astype(int))
        axes.set_xticks(ticks, [current().number(f"{float(f'{value:.3g}'):,.10g}") for value in bins.value.iloc[ticks]])
        axes.yaxis.set(major_formatter=SIGNED, major_locator=MaxNLocator(4, symmetric=True))
        axes.set(title=shown(str(name)), ylim=(-reach, reach))
        said = current().number("p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}")
        axes.text(0.5, 0.98, said, transform=axes.transAxes, ha="center", va="top", color=GREY, fontsize=8)
    return embedded(figure)


def intervals(table: pd.DataFrame, *, as_factors: bool = False) -> str:
    """A panel for each `grouping`, with the `mean`, `q025` and `q975` of each `name`. Rows that are `marked` stand out.

    Of many rows, those that lie furthest from zero in widths of their interval are drawn.
    """
    table = table.assign(distance=table["mean"].abs() / (table.q975 - table.q025))
    groupings = list(table.groupby("grouping", sort=False))[:MOST_GROUPINGS]
    height = 0.6 + 0.15 * min(MOST_INTERVALS, max(len(rows) for _, rows in groupings))
    figure, panels = _panels(len(groupings), 2, height)
    for axes, (grouping, rows) in zip(panels, groupings, strict=True):
        drawn = rows.nlargest(MOST_INTERVALS, "distance").sort_values("mean")
        position, colours = np.arange(len(drawn)), np.where(drawn.get("marked", False), ORANGE, BLUE).tolist()
        axes.axvline(0, color=GREY, lw=0.6)
        axes.hlines(position, drawn.q025, drawn.q975, colors=colours, lw=1)
        axes.scatter(drawn["mean"], position, 12, colours)
        # The end of a path is the region's own name.
        names = [shown(name[::-1])[::-1] for name in drawn["name"].fillna("")]
        axes.set_yticks(
            position, [f"{name} ({n})" for name, n in zip(names, drawn.clusters, strict=True)], fontsize=7.5
        )
        some = tr("{name}: {shown} of {n:,}", name=shown(str(grouping)), shown=len(drawn), n=len(rows))
        axes.set(title=some if len(drawn) < len(rows) else shown(str(grouping)), ylim=(-0.7, len(drawn) - 0.3))
        axes.xaxis.set(major_formatter=FACTOR if as_factors else SIGNED, major_locator=MaxNLocator(4))
    return embedded(figure)


def fan(years: np.ndarray, draws: np.ndarray, target: float, what: str) -> str:
    """From (years, draws) totals. `target` is the date of the map."""
    figure, axes = _canvas(3.9, 3.7)
    for level in LEVELS:
        lower, upper = np.percentile(draws, [50 - level / 2, 50 + level / 2], axis=1)
        axes.fill_between(years, lower, upper, color=BLUE, alpha=0.2, lw=0)
    axes.plot(years, draws.mean(axis=1), color=BLUE)
    axes.plot(target, np.interp(target, years, draws.mean(axis=1)), "o", color="black", ms=4, clip_on=False)
    axes.xaxis.set(
        major_formatter=FuncFormatter(lambda year, _: f"{year:g}"), major_locator=MaxNLocator(6, integer=True)
    )
    axes.yaxis.set_major_formatter(PLAIN)
    axes.set(xlabel=tr("Year"), ylabel=what, xmargin=0)
    return embedded(figure)


def pyramid(bands: pd.DataFrame, what: str, earlier: pd.Series | None = None) -> str:
    """Bands differ in width, so bars show `what` per year of age. An open band is drawn ten years wide.

    The `earlier` means of the same bands are drawn as an outline.
    """
    figure, axes = _canvas(3.9, 3.7)
    years, is_male = (bands.end - bands.start).fillna(10), bands.sex == "m"
    mean, lower, upper = (np.where(is_male, -1, 1) * bands[column] / years for column in ("mean", "q025", "q975"))
    colours = np.where(is_male, BLUE, ORANGE)
    axes.barh(bands.start, mean, years, align="edge", color=colours, alpha=0.7, edgecolor="white", lw=0.5)
    axes.hlines(bands.start + years / 2, lower, upper, color="black", lw=0.8)
    if earlier is not None:
        outlines = bands.assign(width=np.where(is_male, -1, 1) * earlier / years, top=bands.start + years)
        for _, own in outlines.groupby(is_male):
            axes.stairs(own.width, [own.start.iloc[0], *own.top], orientation="horizontal", color="black", lw=1)
    if is_male.any():
        axes.set_xlim(np.abs(axes.get_xlim()).max() * np.array([-1, 1]))
        axes.set_title(tr("Male"), loc="left", color=BLUE)
        axes.set_title(tr("Female"), loc="right", color=ORANGE)
    axes.xaxis.set(major_formatter=PLAIN, major_locator=MaxNLocator(5))
    axes.set(xlabel=tr("{what} per year of age", what=what), ylabel=tr("Age"), ymargin=0)
    return embedded(figure)
