"""Colour scales, and QGIS styles made from them."""

import contextlib
import itertools
import sqlite3
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from peoplegrid.language import current, tr


@dataclass(frozen=True)
class Scale:
    """Classes of values above 0. A value on a break belongs to the class below it."""

    breaks: tuple[float, ...]
    colours: tuple[str, ...]  # one more than breaks
    names: tuple[str, ...] = ()  # of 0 and of each class, where numbers would not do

    @property
    def labels(self) -> list[str]:
        ends = [current().number(f"{value:,.10g}") for value in self.breaks]
        between = [tr("{low} to {high}", low=low, high=high) for low, high in itertools.pairwise(ends)]
        return list(map(tr, self.names[1:])) or [
            tr("up to {high}", high=ends[0]),
            *between,
            tr("over {low}", low=ends[-1]),
        ]


def fitted_scale(values: np.ndarray, palette: tuple[str, ...], low: float, high: float) -> Scale:
    """Round breaks in about equal ratios, between two quantiles of the positive values."""
    positive = values[values > 0]
    ends = np.quantile(positive[:: len(positive) // 100_000 + 1], [low, high]) if len(positive) else (1, 1)
    even = np.geomspace(ends[0], ends[1], len(palette) - 1)
    for digits in (1, 2):
        breaks = sorted({float(f"{value:.{digits}g}") for value in even})
        if len(breaks) == len(even):
            break
    chosen = np.linspace(0, len(palette) - 1, len(breaks) + 1).round().astype(int)
    return Scale(tuple(breaks), tuple(palette[index] for index in chosen))


def raster_style(scale: Scale, zero: str) -> str:
    """The .qml file that QGIS loads from beside a raster. `zero` is the colour of that value."""
    root = _document()
    limits = {"classificationMin": "0", "classificationMax": str(max(scale.breaks, default=1))}
    renderer = SubElement(SubElement(root, "pipe"), "rasterrenderer", limits, type="singlebandpseudocolor", band="1")
    ramp = SubElement(SubElement(renderer, "rastershader"), "colorrampshader", colorRampType="DISCRETE", clip="0")
    labels = [scale.names[0] if scale.names else "0", *scale.labels]
    for value, colour, label in zip((0, *scale.breaks, "inf"), (zero, *scale.colours), labels, strict=True):
        SubElement(ramp, "item", value=str(value), color=colour, label=label, alpha="255")
    return tostring(root, encoding="unicode")


def zone_style(scale: Scale) -> str:
    """Polygons coloured by their `mean`."""
    root = _document()
    renderer = SubElement(root, "renderer-v2", type="graduatedSymbol", attr="mean", graduatedMethod="GraduatedColor")
    ranges, symbols = SubElement(renderer, "ranges"), SubElement(renderer, "symbols")
    classes = zip(itertools.pairwise((0, *scale.breaks, 1e11)), scale.colours, scale.labels, strict=True)
    for number, ((low, high), colour, label) in enumerate(classes):
        name = str(number)
        SubElement(ranges, "range", lower=str(low), upper=str(high), symbol=name, label=label, render="true")
        fill = SubElement(SubElement(symbols, "symbol", type="fill", name=name), "layer", {"class": "SimpleFill"})
        options = SubElement(fill, "Option", type="Map")
        for key, value in {"color": colour, "outline_color": "#ffffff", "outline_width": "0.15"}.items():
            SubElement(options, "Option", type="QString", name=key, value=value)
    return tostring(root, encoding="unicode")


def _document() -> Element:
    return Element("qgis", version="3.22.0", styleCategories="Symbology")


def style_zones(path: Path, layer: str, scale: Scale) -> None:
    """Give a GeoPackage's layer of polygons a default style, in the table where QGIS keeps its own.

    Styles that QGIS has saved there stay, and so does a default among them. Unlike ours, they have a `styleSLD`.
    """
    with contextlib.closing(sqlite3.connect(path)) as package, package:
        package.execute(
            "CREATE TABLE IF NOT EXISTS layer_styles (id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, "
            "f_table_catalog TEXT, f_table_schema TEXT, f_table_name TEXT, f_geometry_column TEXT, "
            "styleName TEXT, styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT, owner TEXT, "
            "ui TEXT, update_time DATETIME)"
        )
        package.execute(
            "INSERT OR IGNORE INTO gpkg_contents (table_name, data_type) VALUES ('layer_styles', 'attributes')"
        )
        package.execute(
            "DELETE FROM layer_styles WHERE f_table_name = ? AND styleName = 'people' AND styleSLD IS NULL", (layer,)
        )
        package.execute(
            "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, f_geometry_column, styleName, "
            "styleQML, useAsDefault) SELECT '', '', table_name, column_name, 'people', ?, "
            "NOT EXISTS (SELECT 1 FROM layer_styles WHERE f_table_name = table_name AND useAsDefault) "
            "FROM gpkg_geometry_columns WHERE table_name = ?",
            (zone_style(scale), layer),
        )
