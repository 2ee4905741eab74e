"""Draws under known totals: each counted area scales the generator's draws by its own factor in each draw."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import shapely

from peoplegrid.core.files import Arrays
from peoplegrid.draws.generator import Selection, draw_sums
from peoplegrid.geo.packed import Packed
from peoplegrid.geo.windows import ranges
from peoplegrid.predict.store import Store
from peoplegrid.predict.totals.overlay import Overlay, cut, some_sets

STEP = 500  # pairs of a zone and an area whose draws are in memory at once
SMALL_SHARE = 0.05  # of an area; the sd of such a binomial share is within 3% of the Poisson sd
WHOLE = 1 - 1e-6  # of an area's people; the rest is the rounding of float32


@dataclass(frozen=True)
class Areas(Arrays):
    """The counted areas. Everything outside them is one more area, the last, whose factor is 1 or 0."""

    factor: np.ndarray  # float32 (areas + 1, draws); 0 where the generator leaves the area empty
    total: np.ndarray  # float64 (areas, draws), or (areas, 1) if all are exact
    capacity: np.ndarray  # float64 (areas,): see `capacity`


@dataclass(frozen=True)
class Given(Arrays):
    """The counted areas as the user gave them."""

    count: np.ndarray  # (areas,)
    date: np.ndarray  # (areas,); NaN in a run with no projection


@dataclass(frozen=True)
class Membership(Arrays):
    """The areas of each cell: entries `first[cell]` to `first[cell + 1] - 1`. Rasters need it, and queries do not."""

    first: np.ndarray  # int64 (cells + 1,)
    area: np.ndarray  # int32
    share: np.ndarray  # float64, of the cell
    drawn: np.ndarray  # bool (cells,): its interval must come from draws

    def mixes(self, start: int, stop: int) -> np.ndarray:
        """For a range of cells, numbers that are equal where the cells lie wholly in the same area."""
        entry = self.first[start : stop + 1]
        is_shared = (np.diff(entry) > 1) | (self.share[entry[:-1]] != 1)
        return np.where(is_shared, -1 - np.arange(stop - start), self.area[entry[:-1]])


class KnownDraws(NamedTuple):
    expected: np.ndarray  # (parts, draws)
    people: np.ndarray  # (zones, draws)
    pinned: np.ndarray  # (zones,): the share that a zone holds of its counted areas, averaged over its people
    counted_after: np.ndarray  # (zones,): the years from the survey to their counts, averaged in the same way


def room(store: Store, cell: np.ndarray) -> np.ndarray:
    """Each cell's exposure times its covariates' effects. It places an area's people in draws that leave it empty.

    A square's exposure is land, so it is converted by the ratio of densities, and by its chance of being inhabited.
    """
    cells, log_room = store.cells, store.cells.offset[cell].astype(np.float64)
    if (is_square := cell >= store.n_settled).any():
        from scipy.special import log_ndtr  # other queries start faster without SciPy

        square, recipe = cell[is_square], store.recipe
        groups, group = np.unique(cells.group[square], return_inverse=True)
        log_ratio = recipe.group_level[groups].mean(axis=1) - store.settled_level
        nobody = recipe.group_emptiness[groups].mean(axis=1)[group] + cells.emptiness[square]
        log_room[is_square] += log_ratio[group] + log_ndtr(-nobody)
    return np.exp(log_room)


def capacity(store: Store, selection: Selection) -> np.ndarray:
    """The `room` in each set."""
    return np.bincount(selection.owner, selection.weight * room(store, selection.cell), len(selection))


class Known:
    """Threads may share it."""

    def __init__(self, store: Store) -> None:
        self.store, self.areas = store, Areas.load(store.folder / "known")
        self._packed, self.counted_after = Packed.load(store.folder / "known"), self._years_after_survey()

    @classmethod
    def open(cls, store: Store) -> Self | None:
        return cls(store) if store.about.get("known_areas") else None

    @functools.cached_property
    def outlines(self) -> shapely.STRtree:
        return shapely.STRtree(self._packed.shapes())

    @functools.cached_property
    def given(self) -> Given:
        return Given.load(self.store.folder / "known" / "given")

    def _years_after_survey(self) -> np.ndarray:
        forecast, n_areas = self.store.forecast, len(self.areas.total)
        if forecast is None:
            return np.zeros(n_areas)
        if (self.store.folder / "known" / "given").is_dir():
            return np.asarray(self.given.date - forecast.surveyed)
        return np.full(n_areas, forecast.counted_at_target * (forecast.target - forecast.surveyed))

    @functools.cached_property
    def _mean_total(self) -> np.ndarray:
        return np.asarray(self.areas.total.mean(axis=1))

    @functools.cached_property
    def members(self) -> Membership:
        """Only a plan has them."""
        return Membership.load(self.store.folder / "membership")

    def holds_little(self, start: int, mean: np.ndarray) -> np.ndarray:
        """For cells from `start` on, with these people: is a Poisson count as good as a binomial share of each area?"""
        entry = self.members.first[start : start + len(mean) + 1]
        most = self._most_in_small_cell[self.members.area[entry[0] : entry[-1]]]
        return np.asarray(mean < np.minimum.reduceat(most, entry[:-1] - entry[0]))

    @functools.cached_property
    def _most_in_small_cell(self) -> np.ndarray:
        """For each area. None of its cells is small if some draws leave it empty, and so place its people by `room`."""
        return np.append(np.where(self.areas.factor[:-1].all(axis=1), SMALL_SHARE * self._mean_total, 0), np.inf)

    def cell_factors(self, cell: np.ndarray) -> np.ndarray:
        """The factors of each cell's areas, mixed by their shares of it, (cells, draws)."""
        members, factor = self.members, np.zeros((len(cell), self.store.recipe.n_draws), np.float32)
        start, count = members.first[cell], members.first[cell + 1] - members.first[cell]
        for nth in range(count.max()):
            entry = start[count > nth] + nth
            factor[count > nth] += (
                members.share[entry, None].astype(np.float32) * self.areas.factor[members.area[entry]]
            )
        return factor

    def draw(
        self,
        shapes: np.ndarray,
        parts: Selection,
        first_part: np.ndarray,
        seeds: Sequence[Sequence[int]],
        times: np.ndarray | None = None,
    ) -> KnownDraws:
        """The draws of shapes in the grid's CRS.

        The cells of shape z are those of the sets `first_part[z]` to `first_part[z + 1] - 1`, divided in any way.
        With `times`, the people of each entry of `parts` count that many times.
        """
        overlay = cut(self.store, self.outlines, shapes, parts, first_part, times)
        return self._draw(overlay, self.store.expected, len(parts), seeds)

    def draw_cells(self, zones: Selection, seeds: Sequence[Sequence[int]]) -> KnownDraws:
        """The same for zones of one part each, which hold the same share of every area's part of a cell."""
        members = self.members
        which, entry = ranges(members.first[zones.cell], members.first[zones.cell + 1])
        zone, area, share = zones.owner[which], members.area[entry], members.share[entry] * zones.weight[which]
        overlay = Overlay.of(zone, area, zone, zones.cell[which], share, np.zeros(len(area), bool))
        generate = functools.partial(draw_sums, self.store.cells, self.store.recipe)
        return self._draw(overlay, generate, len(seeds), seeds)

    def _draw(
        self,
        overlay: Overlay,
        generate: Callable[[Selection], np.ndarray],
        n_parts: int,
        seeds: Sequence[Sequence[int]],
    ) -> KnownDraws:
        draws = self.store.recipe.n_draws
        by_part, people = np.zeros((n_parts, draws)), np.zeros((len(seeds), draws), np.int64)
        held, pinned, years = np.zeros((3, len(seeds)))
        rng = functools.lru_cache(1)(lambda zone: np.random.default_rng(seeds[zone]))
        pairs = overlay.first_of_pair
        for at in range(0, len(pairs) - 1, STEP):
            edges = pairs[at : at + STEP + 1].tolist()
            selection = some_sets(overlay.selection, edges[0], edges[-1])
            raw, capacities = generate(selection), capacity(self.store, selection)
            for start, stop in itertools.pairwise(edges):
                zone, own = int(overlay.zone[start]), slice(start - edges[0], stop - edges[0])
                expected, counted = self._scale(
                    overlay.area[start], overlay.whole[start], raw[own], capacities[own], rng(zone)
                )
                by_part[overlay.part[start:stop]] += expected
                people[zone] += counted
                mean = expected.sum() / draws
                held[zone] += mean
                if overlay.area[start] < len(self.areas.total):
                    fixed = mean**2 / max(self._mean_total[overlay.area[start]], 1e-300)
                    pinned[zone] += fixed
                    years[zone] += fixed * self.counted_after[overlay.area[start]]
        years /= np.maximum(pinned, 1e-300)
        pinned /= np.maximum(held, 1e-300)
        return KnownDraws(by_part, people, np.where(pinned > WHOLE, 1, pinned), years)

    def _scale(
        self, area: int, whole: bool, raw: np.ndarray, capacities: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """What one zone holds of one area: expected people by part, and people."""
        factor = self.areas.factor[area]
        expected = raw * factor
        if area == len(self.areas.total):
            return expected, rng.poisson(expected.sum(axis=0))
        total = self.areas.total[area]
        if not factor.all():
            expected += capacities[:, None] / self.areas.capacity[area] * total * (factor == 0)
        share, count = expected.sum(axis=0) / np.maximum(total, 1e-300), np.rint(total).astype(np.int64)
        if whole:
            return expected / np.maximum(share, 1e-300), count
        return expected, rng.binomial(count, np.where(share > WHOLE, 1, share))
