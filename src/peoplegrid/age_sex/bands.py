"""Age-sex bands, the names of groups of them, and draws of their shares."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from peoplegrid.core.errors import InputError
from peoplegrid.core.files import Arrays, load_array, read_json, save_array, write_json

OPEN = 1000  # the end of a band that has no upper age
STREAM = 0xA6E5  # ends every seed here, so that no draw of people shares its random numbers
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


def parse_band(name: str) -> Band | None:
    """Read a name such as f15, F 15-49, under5, m or 65+. Both ends of a range count."""
    text = re.sub(r"[\s_–-]+", "_", name.strip().lower().replace("+", "plus"))
    match = _NAME.fullmatch(text)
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
    for name in re.split(r",|\+(?=\s*[^\s,+])", group):
        wanted = parse_band(name)
        if wanted is None:
            raise InputError(
                f"'{name.strip()[:60]}' is not an age-sex group. Write it like under5, f15_49, m, 65plus or f0+m0."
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
                f"Make it of whole bands: {', '.join(band.name for band in bands)}."
            )
        chosen |= touched
    return chosen


def describe(bands: Sequence[Band], group: str) -> str:
    """Whom a group counts, in words."""
    ranges: list[Band] = []
    for band in (band for band, is_chosen in zip(bands, select(bands, group), strict=True) if is_chosen):
        joins = bool(ranges) and (ranges[-1].sex, ranges[-1].end) == (band.sex, band.start)
        ranges.append(ranges.pop()._replace(end=band.end) if joins else band)
    of_both = {band[1:] for band in ranges if band._replace(sex="m" if band.sex == "f" else "f") in ranges}
    merged = dict.fromkeys(band._replace(sex="") if band[1:] in of_both else band for band in ranges)
    return " and ".join(map(_in_words, merged))


def _in_words(band: Band) -> str:
    who = {"f": "females", "m": "males", "": "people"}[band.sex]
    if band.end in (OPEN, None):
        return f"{who} aged {band.start} years or over" if band.start else f"{who} of all ages"
    return f"{who} aged {band.start} to {(band.end or 0) - 1} years"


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

    def unit(self, types: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """The unit of each cell, from its codes of settlement type and smallest region."""
        return self.units[types, regions]

    def with_units(self, units: np.ndarray) -> Self:
        """With these in place of `units`, numbered anew, and without the draws of any other unit."""
        kept, renumbered = np.unique(units, return_inverse=True)
        local = replace(self.local, size=self.local.size[kept], people=self.local.people[kept])
        return replace(self, units=renumbered.astype(np.int32), values=self.values[kept], local=local)

    def of(self, group: str) -> np.ndarray:
        """A group's share, (units, draws)."""
        return self._repeated(self.values[:, select(self.bands, group)].sum(axis=1))

    def cell_variation(self, group: str) -> np.ndarray:
        """The relative standard deviation of a group's share between the cells of each unit."""
        shares, chosen = self.values[:, :, :100].mean(axis=2), select(self.bands, group)
        within = shares[:, chosen] / np.maximum(shares[:, chosen].sum(axis=1, keepdims=True), 1e-30)
        change = within @ self.local.patterns[chosen] - shares @ self.local.patterns
        return np.sqrt(change**2 @ self.local.variance.sum(axis=0))

    def mean_by_band(self, units: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """The mean people in each band, from (`units`, draws) expected people."""
        return np.asarray(np.einsum("ubd,ud->b", self._repeated(self.values[units]), expected) / self.draws)

    def divide(
        self, chosen: np.ndarray, units: np.ndarray, expected: np.ndarray, people: np.ndarray, seed: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Divide one zone among groups, and return their expected people and their people, each (groups, draws).

        `chosen` is (groups, bands), from `select`; `expected` is (distinct `units`, draws); `people` is (draws,).
        The same seed deals every person to the same band, whichever groups are asked for.
        """
        by_band = np.zeros((len(self.bands), self.draws))
        for unit, row in zip(units, expected, strict=True):
            by_band += self._repeated(self.values[unit]) * row
        if not by_band.any():
            return chosen @ by_band, np.zeros((len(chosen), self.draws), np.int64)
        loadings = self.local.patterns * self.local.sd(units, expected.mean(axis=1, dtype=np.float64))
        noise = np.random.default_rng([*seed, 0, STREAM]).standard_normal((loadings.shape[1], self.draws))
        odds = by_band * np.exp(loadings @ noise - (loadings**2).sum(axis=1, keepdims=True) / 2)
        return chosen @ by_band, _deal(chosen, odds, np.rint(people).astype(np.int64), seed, 1)

    def _repeated(self, kept: np.ndarray) -> np.ndarray:
        return kept if kept.shape[-1] == self.draws else kept.take(np.arange(self.draws), axis=-1, mode="wrap")

    def save(self, folder: Path) -> None:
        self.local.save(folder / "local")
        save_array(folder / "units.npy", self.units)
        save_array(folder / "values.npy", self.values)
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
        )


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
