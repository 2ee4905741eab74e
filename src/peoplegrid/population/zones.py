"""The population of a finished run: joint draws for any zones, groups and dates, a bounded chunk of zones at a time.

A zone's cells are drawn by the model (`counts.py`) or under known totals (`known.py`). `division.py` makes rows of them
for dates, ages and derived quantities, and `classes.py` divides those among the classes of a raster.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import TypeVar

import numpy as np
import shapely
from tqdm import tqdm

from peoplegrid.core.findings import some
from peoplegrid.core.seeds import hashed
from peoplegrid.core.threads import in_threads
from peoplegrid.draws.generator import Selection
from peoplegrid.geo.coverage import Runs, cover
from peoplegrid.language import stored
from peoplegrid.population.asked import Asked, ask, dates_of, describe
from peoplegrid.population.classes import Crossed, Crossing, PerPerson
from peoplegrid.population.counts import Headcount, Places
from peoplegrid.population.dates import Drifts
from peoplegrid.population.derived import mapped_quantities
from peoplegrid.population.division import divide
from peoplegrid.population.known import counts_of
from peoplegrid.population.overlay import SMALL
from peoplegrid.population.plan import Plan
from peoplegrid.population.predicted import Predicted
from peoplegrid.population.zone import DrawnZone, Rows
from peoplegrid.prepare.prepared import Labels

T = TypeVar("T")
CHUNK_CELLS = 4_000_000  # in the bounding boxes of a chunk's zones
CHUNK_DRAWS = 1_000_000  # zones × rows × draws
QUESTIONS_KEPT = 4
UNSETTLED = stored("no mapped settlement")
UNVISITED = stored("{share:.0%} of its people live where the survey did not go ({regions})")


@dataclass(frozen=True)
class Drawn:
    """A chunk of zones. One that lies outside the mapped area has NaN for its draws.

    Each zone has a row for each class, group and year, with the year running fastest.
    """

    zones: slice
    expected: np.ndarray  # (zones, rows, draws)
    people: np.ndarray  # the same with count noise
    mapped_share: np.ndarray  # of each zone's area
    extrapolated_share: np.ndarray  # of each zone's expected people
    off_map: np.ndarray  # (zones, rows): mean people off the settlement map
    expected_off_map: np.ndarray  # (zones, draws), of all ages, at the map's date
    remark: np.ndarray  # text, most often empty: on a zone with no settled cell, or with people in unvisited regions
    per_person: PerPerson | None  # if people are weighted


class Population:
    """Threads may share it."""

    def __init__(self, store: Predicted) -> None:
        self.store, self._counts = store, counts_of(store)
        self._drifts = Drifts(store) if store.forecast else None
        # A question keeps its projection of cohorts, which takes ten times as long as a small zone.
        self._ask = lru_cache(QUESTIONS_KEPT)(partial(ask, store))

    @property
    def groups(self) -> list[str]:
        """The age-sex groups and the derived quantities that have rasters."""
        return [*(self.store.shares.groups if self.store.shares else []), *mapped_quantities(self.store)]

    def ask(self, groups: Sequence[str] = ("all",), years: Sequence[float] = ()) -> Asked:
        """The rows to draw for each zone. Groups and dates that these results cannot give are refused."""
        return self._ask(tuple(groups), tuple(years))

    def dates(self, years: Sequence[float]) -> list[float]:
        """The dates of an answer for these years."""
        return dates_of(self.store, years)

    def describe(self, group: str) -> str:
        """Whom a group counts, in words."""
        return describe(self.store, group)

    def each_chunk(
        self,
        areas: np.ndarray,
        asked: Asked,
        use: Callable[[Drawn], T],
        threads: int,
        crossing: Crossing | None = None,
    ) -> list[T]:
        """What `use` makes of each chunk, in order. A zone's draws do not depend on the other zones."""
        chunks = self._chunks(areas, asked.n_rows, len(crossing.classes) if crossing else 0)
        if len(chunks) == 1:
            return [use(self._draw(areas, chunks[0], asked, crossing))]
        with tqdm(total=len(areas), unit="zone", delay=2, disable=None, leave=False) as progress:

            def work(chunk: slice) -> T:
                made = use(self._draw(areas, chunk, asked, crossing))
                progress.update(chunk.stop - chunk.start)
                return made

            return list(in_threads(work, chunks, threads, ahead=len(chunks)))

    def cover(self, areas: np.ndarray, threads: int) -> Runs:
        """The cells under these zones."""

        def covered(chunk: slice) -> Runs:
            runs = cover(self.store.grid, areas[chunk])
            return replace(runs, owner=runs.owner + chunk.start)

        return Runs.concatenate(list(in_threads(covered, self._chunks(areas, 1), threads)))

    def most_cells(self, areas: np.ndarray) -> np.ndarray:
        """A quick upper bound on the settled cells of each zone."""
        grid = self.store.grid
        west, south, east, north = np.nan_to_num(shapely.bounds(areas)).T
        boxed = ((east - west) / grid.cell_width + 1) * ((north - south) / grid.cell_height + 1)
        return np.minimum(boxed, len(self.store.cells.row))

    def _chunks(self, areas: np.ndarray, n_rows: int, n_classes: int = 0) -> list[slice]:
        """With a raster, most cells are generated, and each class has weights and rows of its own."""
        cells = self.most_cells(areas) + 10 * shapely.get_num_coordinates(areas)
        n_draws = n_rows * max(n_classes, 1) * self.store.recipe.n_draws
        load = np.maximum(cells * (5 + n_classes if n_classes else 1) / CHUNK_CELLS, n_draws / CHUNK_DRAWS)
        edges = [0, *(np.flatnonzero(np.diff(np.floor(np.cumsum(load) - load))) + 1).tolist(), len(areas)]
        return [slice(start, stop) for start, stop in itertools.pairwise(edges)]

    def _draw(self, all_areas: np.ndarray, chunk: slice, asked: Asked, crossing: Crossing | None) -> Drawn:
        store, areas = self.store, all_areas[chunk]
        runs = cover(store.grid, areas)
        selection = store.select(areas, runs)
        parts, first_part = self._split(selection)
        places = Places(parts, first_part, zone_seeds(store, areas, selection), areas)
        crossed, zone_of_part, rows_of = None, places.place_of_part, partial(divide, store, self._drifts, asked)
        if crossing:
            quantities = crossing.under(parts, chunk.start + zone_of_part)
            crossed = Crossed(quantities, places, store.mean[parts.cell], self._counts, rows_of)
        counted = crossed.counted if crossed else self._counts.draw(places)
        is_square = parts.cell[parts.first[:-1]] >= store.n_settled
        expected_off_map = _by_zone(counted.expected[is_square], zone_of_part[is_square], len(areas))
        if asked.is_plain and not crossing:  # there is nothing to divide, and all zones are done at once
            expected = _by_zone(counted.expected, zone_of_part, len(areas))[:, None]
            people, off_map = counted.people[:, None].astype(float), expected_off_map.mean(axis=1, keepdims=True)
            per_person = None
        else:
            (expected, people), off_map, per_person = self._divided(places, counted, asked, crossed)
        mapped, extrapolated = self._mapped_share(areas, runs), self._extrapolated_share(selection)
        unknown = ~(mapped > 0) & (np.diff(first_part) == 0)
        for array in (expected, people, extrapolated, off_map, expected_off_map):
            array[unknown] = np.nan
        # Reprojection leaves slivers of a neighbour's settled cells in a zone, and they do not count.
        settled = np.bincount(zone_of_part, _sums(parts.weight, parts) * ~is_square, len(areas))
        cells = np.bincount(runs.owner, runs.share * (runs.stop - runs.start), len(areas))
        remark = self._on_unvisited(selection)
        remark[(mapped > 0) & (settled <= SMALL * np.minimum(1, cells))] = UNSETTLED
        return Drawn(chunk, expected, people, mapped, extrapolated, off_map, expected_off_map, remark, per_person)

    def _divided(
        self, places: Places, counted: Headcount, asked: Asked, crossed: Crossed | None
    ) -> tuple[Rows, np.ndarray, PerPerson | None]:
        """Each zone's rows, the mean people off the map in each row, and `Drawn.per_person`."""
        store, parts, by_class = self.store, places.parts, crossed.expected if crossed else counted.expected[None]
        shape, per_person = (len(places.seeds), asked.n_rows * len(by_class), store.recipe.n_draws), None
        divided, off_map = Rows(np.zeros(shape), np.zeros(shape)), np.zeros(shape[:2])
        if crossed and crossed.is_weighted:
            by_class, per_person = crossed.weighted, PerPerson.empty(shape)
        for number in np.flatnonzero(np.diff(places.first_part)).tolist():
            own = slice(*places.first_part[number : number + 2])
            cells = slice(parts.first[own.start], parts.first[own.stop])
            zone = DrawnZone(
                group=store.cells.group[parts.cell[parts.first[own]]],
                expected=counted.expected[own],
                people=counted.people[number],
                cell=parts.cell[cells],
                weight=parts.weight[cells],
                first=parts.first[own] - cells.start,
                seed=places.seeds[number],
                pinned=counted.pinned[number],
                counted_after=counted.counted_after[number],
            )
            rows = whole = divide(store, self._drifts, asked, zone)
            if crossed:
                rows = crossed.split(zone, own, whole)
            if crossed and per_person:
                rows, found = crossed.weigh(zone, own, whole, rows)
                _put(per_person, number, found)
            _put(divided, number, rows)
            if (is_square := zone.cell[zone.first] >= store.n_settled).any():
                each = [divide(store, None, asked, zone.only(is_square, one[own])) for one in by_class]
                off_map[number] = np.concatenate([rows.expected.mean(axis=1) for rows in each])
        return divided, off_map, per_person

    def _on_unvisited(self, selection: Selection) -> np.ndarray:
        """For each zone, a remark if a hundredth of its people or more live where the survey did not go."""
        store, remarks = self.store, np.full(len(selection), "", object)
        if not store.unvisited:
            return remarks
        region = self._unvisited_of_group[store.cells.group[selection.cell]]
        shape = (len(selection), len(store.unvisited) + 1)  # the first column is for all other regions
        people = np.bincount(
            selection.owner * shape[1] + region + 1, selection.weight * store.mean[selection.cell], np.prod(shape)
        ).reshape(shape)
        shares = people[:, 1:] / np.maximum(people.sum(axis=1, keepdims=True), 1e-300)
        for zone in np.flatnonzero(shares.sum(axis=1) >= 0.01).tolist():
            named = np.flatnonzero(shares[zone] >= 0.01 * shares[zone].max())
            regions = some("/".join(store.unvisited[number]) for number in named)
            remarks[zone] = UNVISITED.format(share=shares[zone].sum(), regions=regions)
        return remarks

    @cached_property
    def _unvisited_of_group(self) -> np.ndarray:
        return Labels(**self.store.labels).among(self.store.unvisited)[self.store.groups[:, 1]]

    def _split(self, selection: Selection) -> tuple[Selection, np.ndarray]:
        """Each zone's cells in parts by `block_units`, with squares apart from settled cells; and its first part."""
        n_settled, units = self.store.n_settled, self.store.block_units
        if units is None:
            first = selection.first
            if self.store.squares:  # each zone's squares come last
                first = np.append(first, first[1:] - _sums((selection.cell >= n_settled).astype(np.int32), selection))
            parts = Selection(selection.cell, selection.weight, np.unique(first))
            return parts, np.searchsorted(parts.first, selection.first)
        n_units = int(units.max()) + 1
        key = selection.owner * n_units + units[self.store.cells.group[selection.cell]]
        order = np.argsort(key, kind="stable")
        key, cell = key[order], selection.cell[order]
        first = np.flatnonzero(np.diff(key, prepend=-1) | np.diff(cell >= n_settled, prepend=False))
        parts = Selection(cell, selection.weight[order], np.append(first, len(key)))
        return parts, np.searchsorted(key[first] // n_units, np.arange(len(selection) + 1))

    def _extrapolated_share(self, selection: Selection) -> np.ndarray:
        people = selection.weight * self.store.mean[selection.cell]
        total = _sums(people, selection)
        return _sums(people * self.store.extrapolated[selection.cell], selection) / np.where(total > 0, total, 1)

    def _mapped_share(self, areas: np.ndarray, runs: Runs) -> np.ndarray:
        grid = self.store.grid
        size = shapely.area(areas) / (grid.cell_width * grid.cell_height)
        inside = np.bincount(runs.owner, runs.share * self._mapped_cells(runs.row, runs.start, runs.stop), len(areas))
        specks = size < 1e-4  # their shares of a cell are mostly rounding error
        row, col = np.floor(grid.position(*shapely.get_coordinates(shapely.centroid(areas[specks])).T))
        col, row = col.clip(-1, grid.width), row.clip(-1, grid.height)
        share = inside / np.where(specks, 1, size)
        share[specks] = self._mapped_cells(row, col, col + 1) * ((col >= 0) & (col < grid.width))
        return np.where(share > 1 - 1e-6, 1, share)

    def _mapped_cells(self, row: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """How many cells of each stretch of a row are mapped."""
        line = row * float(self.store.grid.width)
        return np.interp(line + stop, *self._mapped_before) - np.interp(line + start, *self._mapped_before)

    @cached_property
    def _mapped_before(self) -> tuple[np.ndarray, np.ndarray]:
        """With the rows laid end to end: the ends of the mapped stretches, and the mapped cells before each end."""
        mapped = self.store.mapped
        ends = np.column_stack([mapped.start, mapped.stop]) + mapped.row[:, None] * float(self.store.grid.width)
        after = np.cumsum(mapped.stop - mapped.start, dtype=float)
        return ends.ravel(), np.column_stack([after - (mapped.stop - mapped.start), after]).ravel()


def _put(arrays: Iterable[np.ndarray], zone: int, rows: Iterable[np.ndarray]) -> None:
    """Store a zone's rows, which may have the class as a first axis."""
    for array, own in zip(arrays, rows, strict=True):
        array[zone] = own.reshape(array.shape[1:])


def _by_zone(by_part: np.ndarray, zone: np.ndarray, n_zones: int) -> np.ndarray:
    """Sums of (parts, draws). This loop is several times as fast as `np.add.at`."""
    sums = np.zeros((n_zones, by_part.shape[1]))
    for number, draws in zip(zone.tolist(), by_part, strict=True):
        sums[number] += draws
    return sums


def zone_seeds(plan: Plan, areas: np.ndarray, selection: Selection) -> list[list[int]]:
    """Seeds of count noise, from what a zone covers and where its centre is, however its outline was written."""
    centres = shapely.bounds(shapely.centroid(areas))
    place = np.nan_to_num(plan.grid.position(centres[:, 0], centres[:, 1])).clip(-1e9, 1e9)
    covered = _sums(hashed(selection.cell) * np.rint(selection.weight * 1024).astype(np.int64), selection)
    keys = np.column_stack([covered, *np.rint(place * 1024).astype(np.int64)]).view(np.uint64)
    return [[plan.seed, *key] for key in keys.tolist()]


def _sums(values: np.ndarray, selection: Selection) -> np.ndarray:
    """The sum of each set's values."""
    sums, filled = np.zeros(len(selection), values.dtype), np.diff(selection.first) > 0
    sums[filled] = np.add.reduceat(values, selection.first[:-1][filled])
    return sums
