"""Writing polygons as KML, which phones and Google Earth show."""

import html
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import geopandas as gpd
import shapely

from peoplegrid.core.files import atomic
from peoplegrid.geo.crs import LONLAT
from peoplegrid.geo.grid import Grid
from peoplegrid.io.columns import cell_text
from peoplegrid.io.vectors import to_grid

COLOURS = ("ff005ed5", "ffb27200")  # orange and blue, as opacity, blue, green and red


def write_kml(folders: dict[str, gpd.GeoDataFrame], path: Path) -> None:
    """A folder of outlines for each table. A placemark is named by the column `id`.

    Viewers read a balloon as HTML. So each shows only its description, in which the values are escaped.
    """
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = SubElement(root, "Document")
    for number, colour in enumerate(COLOURS):
        style = SubElement(document, "Style", id=f"style{number}")
        _add(SubElement(style, "LineStyle"), color=colour, width=3)
        _add(SubElement(style, "PolyStyle"), color=f"22{colour[2:]}")
        _add(SubElement(style, "BalloonStyle"), text="$[description]")
    for number, (name, table) in enumerate(folders.items()):
        folder = _add(SubElement(document, "Folder"), name=name)
        shapes = to_grid(table, Grid(LONLAT, -180, 90, 1, 1, 180, 360)).geometry
        for row, shape in zip(table.drop(columns="geometry").to_dict("records"), shapes, strict=True):
            description = "<br>".join(html.escape(f"{key}: {cell_text(value)}") for key, value in row.items())
            mark = SubElement(folder, "Placemark")
            _add(mark, name=row["id"], description=description, styleUrl=f"#style{number % len(COLOURS)}")
            data = SubElement(mark, "ExtendedData")
            for key, value in row.items():
                _add(SubElement(data, "Data", name=key), value=value)
            _add_polygons(SubElement(mark, "MultiGeometry"), shape)
    with atomic(path) as scratch:
        ElementTree(root).write(scratch, "utf-8", xml_declaration=True)


def _add(parent: Element, **values: object) -> Element:
    for tag, value in values.items():
        SubElement(parent, tag).text = "".join(filter(str.isprintable, cell_text(value)))  # XML has no control codes
    return parent


def _add_polygons(parent: Element, shape: shapely.Geometry) -> None:
    for part in shapely.get_parts(shapely.orient_polygons(shape)):
        polygon = _add(SubElement(parent, "Polygon"), tessellate=1)
        for number, ring in enumerate(shapely.get_rings(part)):
            boundary = SubElement(polygon, "innerBoundaryIs" if number else "outerBoundaryIs")
            points = " ".join(f"{x:.7f},{y:.7f}" for x, y in ring.coords)
            SubElement(SubElement(boundary, "LinearRing"), "coordinates").text = points
