"""Settlement types, regions and the classes of effects in cells, from rasters or polygons."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import shapely

from peoplegrid.config.layers import Layer, Regions
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings
from peoplegrid.core.threads import in_threads
from peoplegrid.geo.coverage import Runs, cover
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import by_row, covered, heaviest, sample, under
from peoplegrid.io.columns import cell_text, label_key, labels, natural
from peoplegrid.io.fetch.clips import locate_over
from peoplegrid.io.mosaic import Mosaic
from peoplegrid.io.origins import origin, refuse
from peoplegrid.io.placing import misplaced, note_repairs, on_grid
from peoplegrid.io.rasters import Raster, drop_fills
from peoplegrid.io.tiles import check_tiles
from peoplegrid.io.vectors import read_features, to_grid
from peoplegrid.prepare.layers.derive import open_rasters

MAX_TYPES = 100
MAX_CLASSES = 256  # of a mapped effect, whose codes are bytes
CHUNK = 2**16  # cells or runs that are worked on at once, in the processor's cache


@dataclass(frozen=True)
class Coded:
    """A path of labels for each of some places. A settlement type is a path of one."""

    codes: np.ndarray  # int32 into paths; -1 where unknown
    paths: list[tuple[str, ...]]


# Gives the categories of cells from their sorted keys, on so many threads.
Categories = Callable[[np.ndarray, int], Coded]


@dataclass(frozen=True)
class Polygons:
    """Categories that are given as outlines. A cell takes the label that covers most of it."""

    grid: Grid
    shapes: np.ndarray
    coded: Coded  # of the shapes

    @cached_property
    def runs(self) -> Runs:
        """In order of row."""
        return by_row(cover(self.grid, self.shapes))

    def __call__(self, keys: np.ndarray, threads: int) -> Coded:
        def codes(cell: np.ndarray, shape: np.ndarray, share: np.ndarray, n_cells: int) -> np.ndarray:
            return heaviest(cell, self.coded.codes[shape], share, n_cells)

        return Coded(self._reduced(codes, keys, threads), self.coded.paths)

    def shares(self, keys: np.ndarray, threads: int) -> np.ndarray:
        """The sum of the shapes' shares of each of the cells with these sorted keys."""
        return self._reduced(lambda cell, _, share, n_cells: np.bincount(cell, share, n_cells), keys, threads)

    def covering(self, least: float, threads: int) -> Runs:
        """The cells of which the shapes cover this share or more, in order of row and column."""
        runs = self.runs
        edges = [0, *np.searchsorted(runs.row, runs.row[CHUNK::CHUNK]), len(runs.row)]  # they cut no row
        parts = (runs.take(slice(*own)) for own in itertools.pairwise(edges))
        return Runs.concatenate(list(in_threads(lambda own: covered(own, self.grid.width, least), parts, threads)))

    def _reduced(self, reduce: Callable[..., np.ndarray], keys: np.ndarray, threads: int) -> np.ndarray:
        """`reduce` gives each of some cells a value, from the pairs of a cell and a shape that covers a share of it."""
        runs, width = self.runs, self.grid.width

        def chunk(own: np.ndarray) -> np.ndarray:
            rows = (own[[0, -1]] // width if len(own) else np.zeros(2)).astype(runs.row.dtype)
            near = runs.take(slice(np.searchsorted(runs.row, rows[0]), np.searchsorted(runs.row, rows[1], "right")))
            run, cell = under(near, own, width)
            return reduce(cell, near.owner[run], near.share[run], len(own))

        return np.concatenate(list(in_threads(chunk, np.split(keys, range(CHUNK, len(keys), CHUNK)), threads)))


def code(columns: Sequence[np.ndarray]) -> Coded:
    """Number the distinct rows of columns of labels, or of numbers. A row with an empty label or NaN is unknown."""
    codes, *others = (pd.factorize(column, use_na_sentinel=False)[0] for column in columns)
    for level in others:
        codes = pd.factorize(codes * len(codes) + level)[0]
    example = np.empty(codes.max(initial=-1) + 1, np.int64)
    example[codes] = np.arange(len(codes))
    distinct = [column[example] for column in columns]
    known = np.all([pd.notna(values) & (values != "") for values in distinct], axis=0)
    number = np.where(known, np.cumsum(known) - 1, -1).astype(np.int32)
    return Coded(number[codes], [tuple(cell_text(values[row]) for values in distinct) for row in np.flatnonzero(known)])


def merge(parts: list[Coded]) -> tuple[list[np.ndarray], list[tuple[str, ...]]]:
    """Renumber several codings into one list of the paths in use, in natural order. The first spelling stands."""
    spelling: dict[tuple[str, ...], tuple[str, ...]] = {(): ()}
    named = []
    for part in parts:
        names = {}
        for used in np.flatnonzero(np.bincount(part.codes[part.codes >= 0])):
            key: tuple[str, ...] = ()
            for label in part.paths[used]:
                parent, key = spelling[key], (*key, label_key(label))
                spelling.setdefault(key, (*parent, label))
            names[used] = spelling[key]
        named.append(names)
    paths = sorted({path for names in named for path in names.values()}, key=lambda path: [*map(natural, path)])
    number = {path: index for index, path in enumerate(paths)}
    renumbered = []
    for part, names in zip(parts, named, strict=True):
        table = np.full(len(part.paths) + 1, -1, np.int32)
        table[list(names)] = [number[path] for path in names.values()]
        renumbered.append(table[part.codes])
    return renumbered, paths


def refuse_too_many(name: str, n: int) -> None:
    most, what = (MAX_TYPES, "types") if name == "settlement" else (MAX_CLASSES, "classes")
    if name != "regions" and n > most:
        raise InputError(f"`{name}` has {n:,} {what}; the limit is {most}. Group them, or use `regions`.")


def open_categories(
    name: str, source: Layer | Regions, grid: Grid, area: Grid | None, findings: Findings
) -> Categories:
    files = locate_over(source, area)
    if isinstance(source, Layer):
        if rasters := open_rasters(files, source):
            return _from_rasters([rasters], source, grid, findings)
        if not source.attribute:
            raise InputError(f"{files[0].name}: set `{name}.attribute` to the column that holds the classes.")
        return _from_polygons(source, [source.attribute], grid, findings)
    if not open_rasters(files, source, band=1):
        return _from_polygons(source, source.levels, grid, findings)
    if len(source.paths) == len(source.levels):
        one_each = [
            source.model_copy(update={"path": p, "sha256": h}) for p, h in zip(source.paths, source.hashes, strict=True)
        ]
        levels = [open_rasters(locate_over(one, area), one, 1) for one in one_each]
    else:
        levels = [open_rasters(files, source, n + 1) for n in range(len(source.levels))]
    return _from_rasters(levels, source, grid, findings)


def _from_rasters(levels: list[list[Raster]], source: Layer | Regions, grid: Grid, findings: Findings) -> Categories:
    for rasters in levels:
        check_tiles(rasters, source, findings)
    mosaics = [Mosaic(rasters, grid, "mode", drop_fills(findings)) for rasters in levels]

    def categories(keys: np.ndarray, threads: int) -> Coded:
        columns = [sample(mosaic, grid, keys, threads) for mosaic in mosaics]
        for rasters, column in zip(levels, columns, strict=True):
            if len(fractions := column[column > np.floor(column)]):
                raise InputError(
                    f"{rasters[0].file.name} holds {fractions[0]:g}, but classes are whole numbers. Use a raster of "
                    "codes that has not been interpolated, or make this layer a covariate."
                )
        return code(columns)

    return categories


def _from_polygons(source: Layer | Regions, columns: list[str], grid: Grid, findings: Findings) -> Categories:
    features = read_features(source, columns)
    note_repairs(features, findings)
    names = [labels(features, column) for column in columns]
    placed = to_grid(features, grid)
    shapes, used = placed.geometry.to_numpy(), on_grid(placed, grid)
    if not used.any():
        raise misplaced(features, grid)
    refuse(features, used & (shapely.get_dimensions(shapes) < 2), "it is not a polygon", "Use polygons or a raster")
    for column, name in zip(columns, names, strict=True):
        refuse(
            features, used & (name == ""), f"`{column}` is empty", "Fill it in, or leave the feature out with `where`"
        )
    if lost := int(shapely.is_missing(features.geometry.to_numpy()).sum()):
        findings.warn(f"{origin(features).name}: {lost:,} features have no usable shape and are left out.")
    return Polygons(grid, shapes[used], code([name[used] for name in names]))
