"""Groups of any ages, in years or months, as slices of the bands."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from peoplegrid.age_sex.bands import OPEN, SEXES, Band, parse_band, select, split_group, tidy_name
from peoplegrid.core.errors import InputError
from peoplegrid.language import stored

NO_END = 12 * OPEN
_MONTHS = r"_?(?:m|mo|months?)"
_IN_MONTHS = re.compile(
    rf"(?P<sex>females?|males?|f|m)?_?(?:(?:under|u)_?(?P<under>\d{{1,3}}){_MONTHS}"
    rf"|(?P<first>\d{{1,3}})(?P<first_in_months>{_MONTHS})?"
    rf"(?:_?(?P<plus>plus)|(?:_|_?to_?)(?P<last>\d{{1,3}})(?:(?P<last_in_months>{_MONTHS})|(?P<years>y))?))"
)


class Ages(NamedTuple):
    sex: str  # "f", "m", or "" for both
    start: int  # months
    end: int  # the first month past the range

    @classmethod
    def of(cls, band: Band) -> Self:
        return cls(band.sex, 12 * band.start, 12 * (band.end or OPEN))

    def holds(self, other: "Ages") -> bool:
        return self.sex in ("", other.sex) and self.start <= other.start and other.end <= self.end

    def in_words(self) -> str:
        who = {"f": stored("females"), "m": stored("males"), "": stored("people")}[self.sex]
        starts_in_months = self.start % 12 > 0
        first, last = self.start if starts_in_months else self.start // 12, self.end // 12 - 1
        if self.end == NO_END and not self.start:
            return stored("{who} of all ages").format(who=who)
        if self.end == NO_END:
            months = stored("{who} aged {n:d} month or over", "{who} aged {n:d} months or over")
            years = stored("{who} aged {n:d} year or over", "{who} aged {n:d} years or over")
            return (months if starts_in_months else years).format(who=who, n=first)
        if self.end - self.start == 1:
            return stored("{who} aged {n:d} month", "{who} aged {n:d} months").format(who=who, n=self.start)
        if self.end % 12 or self.end <= 24 or (starts_in_months and self.end <= 60):
            return stored("{who} aged {first:d} to {last:d} months").format(
                who=who, first=self.start, last=self.end - 1
            )
        if starts_in_months:
            words = stored("{who} aged {n:d} month to {last:d} years", "{who} aged {n:d} months to {last:d} years")
            return words.format(who=who, n=first, last=last)
        words = (
            stored("{who} aged {last:d} years") if first == last else stored("{who} aged {first:d} to {last:d} years")
        )
        return words.format(who=who, first=first, last=last)


def _parse_months(name: str) -> Ages | None:
    """Read a name such as 6_59m, 9m_14 or under6m. Both ends count, and a first age has the unit of the last."""
    match = _IN_MONTHS.fullmatch(tidy_name(name))
    if match is None or not (match["under"] or match["first_in_months"] or match["last_in_months"]):
        return None
    if match["last"]:
        end = (int(match["last"]) + 1) * (1 if match["last_in_months"] else 12)
    else:
        end = int(match["under"] or NO_END)
    ages = Ages(SEXES.get(match["sex"], ""), int(match["first"] or 0), min(end, NO_END))
    return ages if ages.start < ages.end else None


def parse_group(bands: Sequence[Band], group: str) -> list[Ages]:
    """The ranges that a group joins. It may cut through a band, but not by sex, and not through an open one."""
    ranges = []
    for name in split_group(group):
        in_years = parse_band(name)
        wanted = Ages.of(in_years) if in_years and in_years.end else _parse_months(name)
        if wanted is None:  # a band by its first age, or a mistake
            ranges += [Ages.of(bands[band]) for band in np.flatnonzero(select(bands, name)).tolist()]
            continue
        for band, ages in zip(bands, map(Ages.of, bands), strict=True):
            meets = ages.start < wanted.end and wanted.start < ages.end and {ages.sex, wanted.sex} != {"f", "m"}
            if meets and wanted.sex and not ages.sex:
                raise InputError(
                    f"The group '{name.strip()}' cuts through {band.name}, which has no sex. Omit the sex."
                )
            if meets and ages.end == NO_END and not wanted.holds(ages):
                raise InputError(
                    stored(
                        "The group '{group}' cuts through {band}, which has no upper age to divide it by. "
                        "Take all of that band, or none of it."
                    ).format(group=name.strip(), band=band.name)
                )
        ranges.append(wanted)
    return ranges


def describe(bands: Sequence[Band], group: str) -> str:
    """Whom a group counts, in words."""
    ranges = parse_group(bands, group)
    by_sex = []
    for sex in "fm":
        joined: list[Ages] = []
        for _, start, end in sorted((one for one in ranges if one.sex in ("", sex)), key=lambda one: one.start):
            if joined and start <= joined[-1].end:
                start, end = joined[-1].start, max(end, joined.pop().end)
            joined.append(Ages("", start, end))
        by_sex.append(joined)
    females, males = by_sex
    parts = [ages if ages in males else ages._replace(sex="f") for ages in females]
    parts += [ages._replace(sex="m") for ages in males if ages not in females]
    both = stored("{first} and {second}")
    return functools.reduce(lambda first, second: both.format(first=first, second=second), map(Ages.in_words, parts))


@dataclass(frozen=True)
class Slices:
    """Several groups, each as whole bands and slices of others. A band that any group cuts is sliced at every cut."""

    whole: np.ndarray  # bool (groups, bands): the bands that a group holds entirely
    ages: list[Ages]  # of each slice
    band: np.ndarray  # (slices,), rising
    chosen: np.ndarray  # bool (groups, slices): those that a group holds of a band that it cuts

    @classmethod
    def of(cls, bands: Sequence[Band], groups: Sequence[str]) -> Self:
        ranges = [parse_group(bands, group) for group in groups]
        whole, slices, band_of, columns = np.zeros((len(groups), len(bands)), bool), [], [], []
        for number, band in enumerate(map(Ages.of, bands)):
            ends = {end for own in ranges for one in own if one.sex in ("", band.sex) for end in one[1:]}
            cuts = sorted(end for end in ends if band.start < end < band.end)
            parts = [Ages(band.sex, *pair) for pair in pairwise([band.start, *cuts, band.end])]
            held = np.array([[any(one.holds(part) for one in own) for part in parts] for own in ranges])
            whole[:, number] = held.all(axis=1)
            if (partly := held & ~whole[:, [number]]).any():
                slices += parts
                band_of += [number] * len(parts)
                columns.append(partly)
        return cls(whole, slices, np.array(band_of, int), np.hstack([whole[:, :0], *columns]))

    def sums(self, by_band: np.ndarray, by_slice: np.ndarray) -> np.ndarray:
        """People in each group, from those in each band and in each slice."""
        return np.asarray(self.whole @ by_band + self.chosen @ by_slice if self.ages else self.whole @ by_band)
