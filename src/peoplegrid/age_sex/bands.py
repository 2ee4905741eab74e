"""Age-sex bands, the names of groups of them, and draws of their shares."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from peoplegrid.core.errors import InputError
from peoplegrid.core.files import Arrays, load_array, read_json, save_array, write_json

OPEN = 1000  # the end of a band that has no upper age
STREAM = 0xA6E5  # ends every seed here, so that no draw of people shares its random numbers
OPTIONAL = ("tilt", "crowding")  # the arrays that not every set of shares has
SEXES = {"f": "f", "female": "f", "females": "f", "m": "m", "male": "m", "males": "m"}
_NAME = re.compile(
    r"(?P<sex>females?|males?|f|m|all|total)?_?(?:ages?)?_?"
    r"(?:(?:under|u)_?(?P<under>\d{1,3})|(?P<first>\d{1,3})(?:(?:_|_?to_?)(?P<last>\d{1,3})|_?(?P<plus>plus))?)?"
)


class Band(NamedTuple):
    sex: str  # "f", "m", or "" for both
    start: int
    end: int | None  # the first age past the band; None in a name like f15, where the banding decides

    @property
    def name(self) -> str:
        """A name that `parse_band` reads back."""
        if self.end == OPEN:
            return f"{self.sex}{self.start}plus" if self.start else self.sex or "all"
        return f"{self.sex}{self.start}" + ("" if self.end is None else f"_{self.end - 1}")


def tidy_name(name: str) -> str:
    return re.sub(r"[\s_–-]+", "_", name.strip().lower().replace("+", "plus"))


def split_group(group: str) -> list[str]:
    """The names that a group joins by + or commas."""
    return re.split(r",|\+(?=\s*[^\s,+])", group)


def parse_band(name: str) -> Band | None:
    """Read a name such as f15, F 15-49, under5, m or 65+. Both ends of a range count."""
    match = _NAME.fullmatch(tidy_name(name))
    if match is None or not any(match.groups()):
        return None
    start = int(match["first"] or 0)
    if match["under"] or match["last"]:
        end = int(match["under"] or int(match["last"]) + 1)
        return Band(SEXES.get(match["sex"], ""), start, end) if end > start else None
    return Band(SEXES.get(match["sex"], ""), start, None if match["first"] and not match["plus"] else OPEN)


def select(bands: Sequence[Band], group: str) -> np.ndarray:
    """Which bands make up a group: a band, a range, or several of them joined by + or commas."""
    chosen = np.zeros(len(bands), bool)
    for name in split_group(group):
        wanted = parse_band(name)
        if wanted is None:
            raise InputError(
                f"'{name.strip()[:60]}' is not an age-sex group. Write it like under5, f15_49, 6_59m, 65plus or f0+m0."
            )
        touched = [
            (not wanted.sex or band.sex in ("", wanted.sex))
            and band.start < (wanted.end or wanted.start + 1)
            and wanted.start < (band.end or OPEN)
            for band in bands
        ]
        cut = [band.name for band, hit in zip(bands, touched, strict=True) if hit and not _within(band, wanted)]
        if cut:
            raise InputError(
                f"The group '{name.strip()}' cuts through {', '.join(cut)}. "
                f"Give both of its ends, or whole bands: {', '.join(band.name for band in bands)}."
            )
        chosen |= touched
    return chosen


def _within(band: Band, group: Band) -> bool:
    return group.sex in ("", band.sex) and band.start >= group.start and (band.end or OPEN) <= (group.end or OPEN)


@dataclass(frozen=True)
class Local(Arrays):
    """How the shares of a part of a unit vary around the unit's own, at several scales from clusters upwards."""

    patterns: np.ndarray  # (bands, patterns): relative change of each band's share
    variance: np.ndarray  # (scales, patterns)
    size: np.ndarray  # (units, scales): people in a typical place of each scale, rising
    people: np.ndarray  # (units,): a rough total, to tell how much of a unit a zone holds

    def sd(self, units: np.ndarray, people: np.ndarray) -> np.ndarray:
        """The standard deviation of each pattern in a zone that holds `people` of each of `units`."""
        total = people.sum()
        size = np.exp(people @ np.log(self.size[units]) / total)
        # Places of one scale average out in a larger zone. Between the scales, variance follows a power of size.
        at_scales = np.log(np.minimum(1, size / size[:, None]) @ self.variance)
        between = [np.interp(np.log(total), np.log(size), column) for column in at_scales.T]
        # A whole unit has its own shares. The floor allows for the roughness of its total.
        outside = max(0.1, 1 - people @ np.minimum(1, people / self.people[units]) / total)
        return np.sqrt(np.exp(between) * min(1, size[-1] / total) * outside)


@dataclass(frozen=True)
class Shares:
    """Draws of each band's share of the people in each unit, which is one settlement type in one region."""

    bands: list[Band]  # by sex, then age
    groups: list[str]  # those that get rasters and zone tables
    draws: int
    units: np.ndarray  # int32 (types, smallest regions), -1 where there is none; in a store, that of each group
    values: np.ndarray  # float32 (units, bands, kept draws); kept draws repeat if all would take too much room
    local: Local
    tilt: np.ndarray | None = None  # in a store, float32 (groups, bands): factors on the shares of each group's unit
    # (patterns of `local`,): the correlation of a place's scores with how many more people it has than expected
    crowding: np.ndarray | None = None

    def unit(self, types: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """The unit of each cell, from its codes of settlement type and smallest region."""
        return self.units[types, regions]

    def with_units(self, units: np.ndarray) -> Self:
        """With these in place of `units`, numbered anew, and without the draws of any other unit."""
        kept, renumbered = np.unique(units, return_inverse=True)
        local = replace(self.local, size=self.local.size[kept], people=self.local.people[kept])
        return replace(self, units=renumbered.astype(np.int32), values=self.values[kept], local=local)

    @cached_property
    def is_youngest(self) -> np.ndarray:
        """Which bands start at birth."""
        return np.array([band.start == 0 for band in self.bands])

    def overall(self) -> np.ndarray:
        """The shares of the whole area, (bands, draws), with units weighted by their rough people."""
        weight = (self.local.people / self.local.people.sum()).astype(np.float32)
        return self._repeated(np.tensordot(weight, self.values, 1)).astype(float)

    def weighted(self, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The sum of shares times (bands, draws or 1) weights in some groups of cells, (groups, draws)."""
        sums = np.empty((len(groups), self.draws))
        for own, values, tilt in self._by_unit(groups):
            sums[own] = (values * weights).sum(axis=0) if tilt is None else tilt @ (values * weights) / (tilt @ values)
        return sums

    def by_band(self, groups: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """The (bands, draws) people of some groups of cells, from their (groups, draws) people."""
        people = np.zeros((len(self.bands), self.draws))
        for own, values, tilt in self._by_unit(groups):
            people += values * (
                expected[own].sum(axis=0) if tilt is None else tilt.T @ (expected[own] / (tilt @ values))
            )
        return people

    def _by_unit(self, groups: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
        """For each unit: which of the groups are in it, its (bands, draws) shares, and the tilts of those groups."""
        units = self.units.ravel()[groups]
        for unit in np.unique(units).tolist():
            own = np.flatnonzero(units == unit)
            yield own, self._repeated(self.values[unit]), None if self.tilt is None else self.tilt[groups[own]]

    def cell_variance(self, groups: np.ndarray, chosen: np.ndarray, more: np.ndarray | None = None) -> np.ndarray:
        """The relative variance between cells of the share of the `chosen` part of each band, in groups of cells.

        `more` has the (bands, causes) effects of further standard normal causes.
        """
        units, unit = np.unique(self.units.ravel()[groups], return_inverse=True)
        shares = self.values[units, :, :100].mean(axis=2)
        within = shares * chosen / np.maximum(shares @ chosen, 1e-30)[:, None]
        loadings = self.local.patterns * np.sqrt(self.local.variance.sum(axis=0))
        loadings = loadings if more is None else np.hstack([loadings, more])
        return np.asarray((((within - shares) @ loadings) ** 2).sum(axis=1)[unit])

    def departure(self, groups: np.ndarray, expected: np.ndarray, seed: Sequence[int]) -> np.ndarray:
        """(bands, draws) factors of mean one on the shares of a zone that holds (groups, draws) expected people."""
        if not expected.any():
            return np.ones((len(self.bands), self.draws))
        units, unit = np.unique(self.units.ravel()[groups], return_inverse=True)
        loadings = self.local.patterns * self.local.sd(units, np.bincount(unit, expected.mean(axis=1, dtype=float)))
        noise = np.random.default_rng([*seed, 0, STREAM]).standard_normal((loadings.shape[1], self.draws))
        people = np.log1p(expected.sum(axis=0))
        if self.crowding is not None and people.std() > 1e-3:  # a known total says nothing
            correlation = self.crowding[:, None]
            noise = correlation * (people - people.mean()) / people.std() + np.sqrt(1 - correlation**2) * noise
        return np.asarray(np.exp(loadings @ noise - (loadings**2).sum(axis=1, keepdims=True) / 2))

    def _repeated(self, kept: np.ndarray) -> np.ndarray:
        return kept if kept.shape[-1] == self.draws else kept.take(np.arange(self.draws), axis=-1, mode="wrap")

    def save(self, folder: Path) -> None:
        self.local.save(folder / "local")
        save_array(folder / "units.npy", self.units)
        save_array(folder / "values.npy", self.values)
        for name in OPTIONAL:
            if (array := getattr(self, name)) is not None:
                save_array(folder / f"{name}.npy", array)
        write_json(folder / "shares.json", {"bands": self.bands, "groups": self.groups, "draws": self.draws})

    @classmethod
    def load(cls, folder: Path) -> Self:
        about = read_json(folder / "shares.json")
        return cls(
            bands=[Band(*band) for band in about["bands"]],
            groups=about["groups"],
            draws=about["draws"],
            units=load_array(folder / "units.npy"),
            values=load_array(folder / "values.npy"),
            local=Local.load(folder / "local"),
            **{name: load_array(folder / f"{name}.npy") for name in OPTIONAL if (folder / f"{name}.npy").exists()},
        )


def deal(chosen: np.ndarray, odds: np.ndarray, people: np.ndarray, seed: Sequence[int]) -> np.ndarray:
    """Deal (draws,) people to bands by their (bands, draws) odds, and return those in each of the `chosen` sets.

    `chosen` is (sets, bands). The same seed deals every person to the same band, whichever sets are asked for.
    """
    return _deal(chosen, odds, np.rint(people).astype(np.int64), seed, 1)


def _deal(chosen: np.ndarray, odds: np.ndarray, people: np.ndarray, seed: Sequence[int], node: int) -> np.ndarray:
    """A multinomial draw by halving the bands. Each halving has its own stream, so those no group needs are skipped."""
    if (chosen == chosen[:, :1]).all():
        return chosen[:, :1] * people
    half = len(odds) // 2
    left, right = odds[:half].sum(axis=0), odds[half:].sum(axis=0)
    first = np.random.default_rng([*seed, node, STREAM]).binomial(people, left / np.maximum(left + right, 1e-300))
    return _deal(chosen[:, :half], odds[:half], first, seed, 2 * node) + _deal(
        chosen[:, half:], odds[half:], people - first, seed, 2 * node + 1
    )
