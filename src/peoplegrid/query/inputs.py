"""Opening the files that options name, such as the raster of `by` or the areas of `within`."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import shapely
from pydantic import ValidationError

from peoplegrid.config.layers import Layer
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import some
from peoplegrid.geo.grid import Grid
from peoplegrid.io import formats
from peoplegrid.io.locate import local_matches, locate
from peoplegrid.io.origins import FEATURE, Origin, origin, with_origin
from peoplegrid.io.placing import misplaced, on_grid, overlapping
from peoplegrid.io.rasters import Raster, open_raster
from peoplegrid.io.tables import read_table
from peoplegrid.io.vectors import to_grid
from peoplegrid.language import stored
from peoplegrid.query.features import as_features
from peoplegrid.query.options import Reading, explain


def open_rasters(option: str, given: Any) -> list[Raster]:
    """The tiles of a raster. A `Raster` is one that the server has received."""
    if isinstance(given, Raster):
        return [given]
    if not _names_a_file(given):
        raise InputError(f"`{option}` must be the path of a raster file.")
    with _layer(option, given) as layer:
        return [open_raster(file, layer) for file in locate(layer, formats.RASTERS)]


def open_features(option: str, given: Any) -> gpd.GeoDataFrame:
    """From a file, or from anything else that zones can come from."""
    if not _names_a_file(given):
        name = f"`{option}`"
        if isinstance(given, pd.DataFrame):  # one that the server has received has the name of its file
            name = origin(given, Origin(name)).name
        return with_origin(as_features(given), Origin(name, FEATURE))
    with _layer(option, given) as layer:
        return as_features(layer)


def open_within(within: object, grid: Grid) -> gpd.GeoDataFrame:
    """The polygons of `within` that touch the grid, in its CRS."""
    given = open_features("within", within)
    about = origin(given)
    given = given[shapely.get_dimensions(given.geometry.to_numpy()) == 2]
    if given.empty:
        lacking = stored("{name} has no polygons. Give the outlines of the districts that catchments stay inside.")
        raise InputError(lacking.format(name=about.name))
    regions = to_grid(given, grid)
    regions = regions[on_grid(regions, grid)]
    if regions.empty:
        raise misplaced(given, grid)
    if pairs := overlapping(regions.geometry.to_numpy(), regions.index.to_numpy()):
        overlap = stored(
            "{name}: areas overlap ({unit} {pairs}), so people would be counted twice. Give the areas of one level."
        )
        raise InputError(overlap.format(name=about.name, unit=about.unit, pairs=some(pairs)))
    return regions


def open_table(option: str, given: Any, columns: tuple[str, str]) -> pd.DataFrame:
    """From a file, a frame, or a mapping of the first column's values to the second's."""
    if _names_a_file(given):
        with _layer(option, given) as layer:
            return read_table(layer, expect=columns)
    if isinstance(given, Mapping):
        given = pd.DataFrame(list(given.items()), pd.RangeIndex(1, len(given) + 1), columns)
    if not isinstance(given, pd.DataFrame):
        raise InputError(f"`{option}` must be a table with the columns {' and '.join(columns)}.")
    return with_origin(given, origin(given, Origin(f"`{option}`")))


def file_name(given: Any) -> str | None:
    """The name, without its folder, of the file that an option names."""
    if isinstance(given, Raster):
        return given.file.name
    path = _path(given)
    return path and os.path.basename(path.split("?")[0])


def refuse_to_overwrite(outputs: Iterable[Any], inputs: Iterable[Any]) -> None:
    """Both may hold things other than paths, which are passed over."""
    patterns = [os.path.expanduser(path) for path in map(_path, inputs) if path]
    for output in (Path(path).expanduser() for path in map(_path, outputs) if path):
        if output.exists() and any(output.samefile(path) for pattern in patterns for path in local_matches(pattern)):
            raise InputError(f"{output} is the input, and would be overwritten. Give the output another name.")


def _path(given: Any) -> str | None:
    path = given.get("path") if isinstance(given, Mapping) else given
    return os.fspath(path) if isinstance(path, str | os.PathLike) else None


def _names_a_file(given: Any) -> bool:
    return isinstance(given, str | os.PathLike) or (isinstance(given, Mapping) and "path" in given)


@contextmanager
def _layer(option: str, given: Any) -> Iterator[Layer]:
    """A path, or a mapping with the keys of a config's layer. A remedy that names a key also says where it goes."""
    keys = dict(given) if isinstance(given, Mapping) else {"path": given}
    if isinstance(keys["path"], str | os.PathLike):
        keys["path"] = os.path.expanduser(keys["path"])
    try:
        yield Layer.model_validate(keys)
    except ValidationError as error:
        raise InputError(f"In `{option}`, {explain(error.errors())}") from None
    except InputError as error:
        named = [key for key in (*Reading.model_fields, "band", "nodata") if f"`{key}" in str(error)]
        if not named:
            raise
        raise InputError(f"{error} For this file, give `{option}` as {{path: FILE, {named[0]}: VALUE}}.") from error
