"""The report's maps, at the size of a raster overview."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from peoplegrid.geo.crs import cell_metres
from peoplegrid.geo.grid import Grid
from peoplegrid.io import styles
from peoplegrid.io.vectors import to_grid
from peoplegrid.language import current, later, tr
from peoplegrid.predict import palettes
from peoplegrid.query.results import Results
from peoplegrid.report.facts import read_zones
from peoplegrid.report.figures import BLUE, embedded, shown
from peoplegrid.report.sites import Sites

MOST_PIXELS = 1000  # along a side
MOST_POINTS, MOST_RESIDUALS = 3000, 1000
MOST_NAMED, MOST_OUTLINED = 40, 300  # zones
WIDTH, NAME_SIZE = 3.9, 5.5  # inches, and points
SETTLED, BOUNDARY = "#c9cdd3", "#4d5b67"
EXTRAPOLATED = styles.Scale(
    (0.5,), ("#f2a03d", palettes.EXTRAPOLATION.colours[0]), ("", later("under half"), later("over half"))
)
RESIDUAL = styles.Scale(
    (-3, -2, -1, 1, 2, 3),
    ("#08306b", "#2f7fbc", "#9ecae1", "#c4c7cc", "#f6ae8a", "#d6452f", "#67000d"),
)
PALE_TO_DARK = (3, 2, 4, 1, 5, 0, 6)  # its classes, so that large residuals are drawn on top


@dataclass(frozen=True)
class Map:
    title: str
    image: str
    legend: list[tuple[str, str]]  # colour and label
    caption: str
    section: str = "maps"  # of the report


def draw_maps(results: Results, sites: Sites, units: str, zone_keys: Iterable[str]) -> list[Map]:
    store, grid, zones = results.store, results.store.grid, _zones_to_show(results, zone_keys)
    with rasterio.open(results.rasters["uncertainty"]) as raster:
        level = max(0, math.ceil(math.log2(max(grid.shape) / MOST_PIXELS)))
        height, width = (math.ceil(side / 2**level) for side in grid.shape)
        doubt = raster.read(1, out_shape=(height, width), masked=True)
    row, col = (
        (2 * np.arange(old) + 1) * new // (2 * old) for old, new in zip(grid.shape, (height, width), strict=True)
    )
    settled = slice(store.n_settled)
    pixel, mean = row[store.cells.row[settled]] * width + col[store.cells.col[settled]], store.mean[settled]
    people, extrapolated = (
        np.bincount(pixel, values, height * width).reshape(height, width)
        for values in (mean, mean * store.extrapolated[settled])
    )
    across, down = cell_metres(grid, (np.arange(height) + 0.5) * grid.height / height - 0.5)
    density = people / (across * down / 1e6 * np.bincount(row))[:, None] / np.bincount(col)
    scale, off_map = palettes.people_scale(density, has_off_map=store.squares is not None), np.zeros_like(density)
    if store.squares:
        with rasterio.open(results.rasters["off_map"]) as raster:
            per_cell = raster.read(1, out_shape=(height, width), masked=True).filled(0)
        off_map = per_cell / (across * down / 1e6)[:, None]
    land = np.where(np.ma.getmaskarray(doubt) & (people == 0), 0, 1)

    def classes(title: str, values: np.ndarray, scale: styles.Scale, caption: str, rest: str = "") -> Map:
        """With `rest`, settled pixels whose value is 0 are grey, under that label."""
        # A pixel is 0 outside the map, 1 unsettled, 2 settled, or 3 and up for the classes of the scale.
        code = np.where(values > 0, 3 + np.digitize(values, scale.breaks, right=True), np.where(people > 0, 2, land))
        image = _picture(
            grid,
            zones,
            code,
            ["#ffffff00", palettes.UNSETTLED, SETTLED if rest else palettes.UNSETTLED, *scale.colours],
        )
        legend = list(zip(scale.colours, scale.labels, strict=True))
        return Map(title, image, [(SETTLED, rest), *legend] if rest else legend, caption)

    ratio, share = doubt.filled(0), extrapolated / np.where(people > 0, people, 1)
    maps = [
        classes(
            tr("Population"), density + off_map, scale, tr("People per km². The map puts none on the light grey land.")
        ),
        classes(
            tr("Uncertainty"),
            ratio,
            palettes.uncertainty_scale(ratio),
            tr(
                "Width of one cell's 95% interval ÷ its estimate. Darker is less certain. "
                "A zone is surer than its cells."
            ),
        ),
        classes(
            tr("Extrapolation"),
            share,
            EXTRAPOLATED,
            tr("Share of people in cells unlike any that the model learned from. Trust those places least."),
            tr("none"),
        ),
    ]
    if store.squares:
        caption = tr(
            "People per km² who are expected where the settlement map shows nothing. Look in dark places first."
        )
        maps.insert(1, classes(tr("Outside mapped settlements"), off_map, palettes.off_map_scale(off_map), caption))
    if (places := sites.places) is not None:
        points = places[:: math.ceil(len(places) / MOST_POINTS)]
        colours = ["#ffffff00", palettes.UNSETTLED, SETTLED]
        image = _picture(grid, zones, np.where(people > 0, 2, land), colours, {BLUE: points})
        some = later("Centres of {shown:,} of the {n:,} {units}.")
        centres = some if len(points) < len(places) else later("Centres of {n:,} {units}.")
        caption = tr(centres, shown=len(points), n=len(places), units=units)
        caption += " " + tr("This map is left out of the copy for publication.")
        maps.append(Map(units.capitalize(), image, [(SETTLED, tr("settled")), (BLUE, tr("counted"))], caption))
    if sites.residuals is not None:
        maps += _residual_maps(grid, zones, land, sites.residuals, units)
    return maps


def _residual_maps(
    grid: Grid, zones: gpd.GeoDataFrame | None, land: np.ndarray, residuals: pd.DataFrame, units: str
) -> Iterator[Map]:
    drawn = residuals[:: max(1, math.ceil(len(residuals) / MOST_RESIDUALS))]
    own = tr("Red is more than predicted, and blue fewer. By chance, 1 in 20 is beyond ±2.")
    if len(drawn) < len(residuals):
        own += " " + tr("Centres of {shown:,} of the {n:,} {units}.", shown=len(drawn), n=len(residuals), units=units)
    local = tr("The mean of each one's nearest neighbours, in standard errors. Look at patches beyond ±3.")
    kinds = {"residual": (tr("Residuals"), own), "local_residual": (tr("Local means of residuals"), local)}
    for column, (title, caption) in kinds.items():
        if drawn[column].notna().any():
            places, kind = drawn[["x", "y"]].to_numpy(float), np.digitize(drawn[column], RESIDUAL.breaks)
            points = {RESIDUAL.colours[number]: places[kind == number] for number in PALE_TO_DARK}
            image = _picture(grid, zones, land, ["#ffffff00", palettes.UNSETTLED], points, size=4.5)
            yield Map(title, image, list(zip(RESIDUAL.colours, RESIDUAL.labels, strict=True)), caption, "validation")


def _zones_to_show(results: Results, keys: Iterable[str]) -> gpd.GeoDataFrame | None:
    """The finest of the run's sets of polygons whose names would fit on a map, or else the coarsest."""
    sets = [read_zones(results.layout.zones / f"{key}.gpkg", shapes=True) for key in keys]
    polygons = [zones[shapely.get_dimensions(zones.geometry.to_numpy()) == 2] for zones in sets]
    usable = sorted((zones for zones in polygons if 0 < len(zones) <= MOST_OUTLINED), key=len)
    named = [zones for zones in usable if len(zones) <= MOST_NAMED]
    return to_grid((named or usable[:1])[-1], results.store.grid) if usable else None


def spaced_names(names: Iterable[str], places: np.ndarray, size: float) -> Iterator[tuple[str, float, float]]:
    """Each name with its x and y, unless it would cover an earlier one. `size` is the height of a letter."""
    taken = shapely.Polygon()
    for name, (x, y) in zip(map(shown, names), places, strict=True):
        box = shapely.box(x - 0.3 * size * len(name), y - 0.7 * size, x + 0.3 * size * len(name), y + 0.7 * size)
        if not taken.intersects(box):
            taken |= box
            yield name, x, y


def _draw_zones(axes: Axes, zones: gpd.GeoDataFrame, shapes: np.ndarray, width: float) -> None:
    """`shapes` and `width` are in the units of the axes. The most populous zones are named first."""
    rings = shapely.get_rings(shapely.get_parts(shapely.simplify(shapes, width / MOST_PIXELS)))
    axes.add_collection(LineCollection(list(map(shapely.get_coordinates, rings)), colors=BOUNDARY, linewidths=0.35))
    order = np.argsort(-zones["mean"].to_numpy())[:MOST_NAMED]
    places = shapely.get_coordinates(shapely.point_on_surface(shapes[order]))
    backing = {"facecolor": "white", "alpha": 0.65, "linewidth": 0, "pad": 0.6}
    for name, x, y in spaced_names(zones["shown"].iloc[order], places, width * NAME_SIZE / 72 / WIDTH):
        axes.text(x, y, name, ha="center", va="center", fontsize=NAME_SIZE, bbox=backing, clip_on=True)


def _picture(
    grid: Grid,
    zones: gpd.GeoDataFrame | None,
    code: np.ndarray,
    colours: list[str],
    points: dict[str, np.ndarray] | None = None,
    size: float = 3,
) -> str:
    """Pixels in true proportions at the middle of the grid, above a scale bar. `points` are by colour."""
    across, down = (float(metres[0]) / 1000 for metres in cell_metres(grid, np.array([grid.height / 2])))
    width, height = grid.width * across, grid.height * down  # km
    figure = Figure((WIDTH, WIDTH * np.clip(height / width, 0.4, 1.3) + 0.25))
    axes = figure.add_axes((0, 0, 1, 1), frame_on=False, xticks=[], yticks=[])
    pixels = (255 * to_rgba_array(colours)).round().astype(np.uint8)[code]
    pixels = np.kron(pixels, np.ones((*[max(1, MOST_PIXELS // max(code.shape))] * 2, 1), np.uint8))  # crisp in print
    axes.imshow(pixels, extent=(0, width, height, 0), interpolation="none")
    if zones is not None:
        in_km = shapely.transform(
            zones.geometry.to_numpy(), lambda xy: np.column_stack(grid.position(*xy.T))[:, ::-1] * [across, down]
        )
        _draw_zones(axes, zones, in_km, max(width, height / 1.3))
    for colour, own in (points or {}).items():
        row, col = grid.position(*own.T)
        axes.plot(
            col * across, row * down, "o", color=colour, ms=size if len(own) < 1000 else 1.5, mec="white", mew=0.2
        )
    bar, below = float(f"{width / 5:.1g}"), height + 0.03 * max(width, height)
    axes.plot([0.02 * width, 0.02 * width + bar], [below, below], color="black", lw=1.5, solid_capstyle="butt")
    axes.text(0.035 * width + bar, below, current().number(f"{bar:,.10g} km"), va="center", fontsize=8)
    axes.set(xlim=(0, width), ylim=(2 * below - height, 0))
    return embedded(figure)
