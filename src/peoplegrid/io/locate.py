"""From the paths, globs, zips and URLs of a source to files on this machine."""

import contextlib
import glob
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from peoplegrid.config.sources import Source, is_url
from peoplegrid.core.errors import InputError
from peoplegrid.core.redaction import redact
from peoplegrid.io import formats
from peoplegrid.io.fetch import archives, downloads


@dataclass(frozen=True)
class File:
    path: Path
    name: str  # as the user knows it, without credentials

    @property
    def suffix(self) -> str:
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    @property
    def for_gdal(self) -> str:
        """The path under which GDAL reads the file, gzipped or not."""
        return f"/vsigzip/{self.path}" if self.path.suffix.lower() == ".gz" else str(self.path)

    @property
    def is_raster(self) -> bool:
        """GDAL decides, unless the suffix does. It would take a table of x, y and a value for a grid."""
        if self.suffix in formats.RASTERS:
            return True
        if self.suffix == ".gpkg":
            import pyogrio

            with contextlib.suppress(pyogrio.errors.DataSourceError), warnings.catch_warnings(action="ignore"):
                if len(pyogrio.list_layers(self.for_gdal)):
                    return False
        elif self.suffix in formats.ALL and self.suffix != ".txt":
            return False
        import rasterio

        driver = "AAIGrid" if self.suffix == ".txt" else None  # ArcGIS gives that suffix to its ASCII grids
        with contextlib.suppress(rasterio.errors.RasterioIOError), warnings.catch_warnings(action="ignore"):
            rasterio.open(self.for_gdal, driver=driver).close()
            return True
        return False


@dataclass(frozen=True)
class Address:
    """One stored file."""

    path: str  # or URL
    member: str  # what is wanted of a zip, if that is said
    sha256: str | None


def split(path: str) -> tuple[str, str]:
    """A file, glob or URL, and the member that is wanted if it is a zip."""
    path, mark, query = path.partition("?") if is_url(path) else (path, "", "")
    inside = re.fullmatch(r"(.*?\.zip)(?:!/?|/)(.+)", path, re.IGNORECASE)
    if inside and not os.path.isdir(inside[1]):
        return inside[1] + mark + query, inside[2]
    return path + mark + query, ""


def local_matches(pattern: str) -> list[str]:
    return [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))


def addresses(source: Source, refresh: bool = False) -> Iterator[Address]:
    """The files that a source names. With `refresh`, globs in cloud storage are listed anew."""
    for path, sha256 in zip(source.paths, source.hashes, strict=True):
        pattern, member = split(path)
        found = downloads.expand(pattern, refresh) if is_url(pattern) else local_matches(pattern)
        if not found:
            raise InputError(f"{redact(pattern)} does not exist. Check the path; a config's paths start at its folder.")
        yield from (Address(one, member, sha256) for one in found)


def files_at(address: Address, suffixes: tuple[str, ...] = formats.ALL) -> list[File]:
    """Download and unpack, unless the cache has it. A zip whose member is not named must have one of `suffixes`."""
    path = downloads.fetch(address.path, address.sha256) if is_url(address.path) else Path(address.path)
    file = File(path, redact(address.path))
    if file.suffix != ".zip":
        return [file]
    members = archives.extract(file.path, file.name, address.member, suffixes)
    return [File(path, f"{file.name}/{name}") for name, path in members.items()]


def locate(source: Source, suffixes: tuple[str, ...] = formats.ALL) -> list[File]:
    """The files to read, each once."""
    return list({file.path: file for address in addresses(source) for file in files_at(address, suffixes)}.values())
