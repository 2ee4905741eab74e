"""Saving compressed tiles as a cloud-optimised GeoTIFF.

GDAL would take several times as long over the tiles, and does not report every failed write. So it only makes the
header, in memory, as the COG of a raster that has no values. Python writes the file, and raises on any failure.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil
from rasterio.io import MemoryFile

TILE_OFFSETS, TILE_BYTE_COUNTS = 324, 325  # TIFF's tags
TIFF_TYPES = {3: "u2", 4: "u4", 16: "u8"}
BIG_TIFF = 43  # the version number of a file with 64-bit offsets


def save_cog(
    path: Path, described: MemoryFile, overviews: list[MemoryFile], tiles: list[list[bytes]], side: int
) -> None:
    """`described` and `overviews` are virtual rasters with no sources, which give each level's grid and metadata.

    `tiles` has each level's zlib streams of `side` × `side` cells, row by row. The full resolution comes first.
    """
    header = _header(described, overviews, side)
    end, body = len(header), []
    # As the header announces, the smallest overview comes first, and a tile lies between its size and its last 4 bytes.
    for tables, level in reversed(list(zip(_tile_tables(header), tiles, strict=True))):
        for number, tile in zip(range(len(tables[TILE_OFFSETS])), level, strict=True):
            tables[TILE_OFFSETS][number], tables[TILE_BYTE_COUNTS][number] = end + 4, len(tile)
            body += [struct.pack("<I", len(tile)), tile, tile[-4:]]
            end += len(tile) + 8
    with path.open("wb") as file:
        file.write(header)
        file.writelines(body)


def _header(described: MemoryFile, overviews: list[MemoryFile], side: int) -> bytearray:
    document = ElementTree.fromstring(described.read())
    for level in overviews:
        overview = ElementTree.SubElement(next(document.iter("VRTRasterBand")), "Overview")
        ElementTree.SubElement(overview, "SourceFilename").text = level.name
        ElementTree.SubElement(overview, "SourceBand").text = "1"
    options = {"compress": "deflate", "predictor": "no", "blocksize": side, "bigtiff": "if_safer", "statistics": "yes"}
    with MemoryFile(ElementTree.tostring(document), ext="vrt") as stack, MemoryFile() as empty:
        rasterio.shutil.copy(stack.name, empty.name, driver="COG", sparse_ok=True, **options)
        return bytearray(empty.read())


def _tile_tables(header: bytearray) -> Iterator[dict[int, np.ndarray]]:
    """For each level, its tiles' offsets and byte counts by their tags, as arrays that write into the header."""

    def view(kind: str | list[tuple[str, str]], at: int, count: int = 1) -> np.ndarray:
        return np.frombuffer(header, kind, count, at)  # GDAL writes in the machine's byte order

    pointer, counter, size = ("u8", "u8", 8) if view("u2", 2)[0] == BIG_TIFF else ("u4", "u2", 4)
    entry = [("tag", "u2"), ("type", "u2"), ("count", pointer), ("value", pointer)]
    at = size
    while directory := int(view(pointer, at)[0]):
        n_entries = view(counter, directory)
        at, tables = directory + n_entries.nbytes, {}
        for tag, code, count, value in view(entry, at, n_entries[0]).tolist():
            at += 4 + 2 * size
            if tag in (TILE_OFFSETS, TILE_BYTE_COUNTS):
                is_inline = count * np.dtype(TIFF_TYPES[code]).itemsize <= size
                tables[tag] = view(TIFF_TYPES[code], at - size if is_inline else value, count)
        yield tables
