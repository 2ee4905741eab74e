"""Dividing a zone's people among the groups and the dates that are asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from peoplegrid.age_sex.bands import describe, parse_band, select
from peoplegrid.core.counted import HOUSEHOLDS
from peoplegrid.core.dates import as_date
from peoplegrid.core.errors import InputError
from peoplegrid.core.files import load_array
from peoplegrid.predict.store import Store

STREAM = 0xDA7E  # ends every seed here, so that no draw of people shares its random numbers


@dataclass(frozen=True)
class Asked:
    """The groups and dates of a question. Answers have a row for each group and date, with the date running fastest."""

    bands: np.ndarray  # bool (groups, bands): which bands make up each group
    is_households: np.ndarray  # bool (groups,): the households of everyone, in a run that counts people
    years: list[float]  # empty for the map's own date

    @property
    def n_rows(self) -> int:
        return len(self.bands) * max(1, len(self.years))


@dataclass(frozen=True)
class Zone:
    """One zone at the map's date, in parts whose people divide alike. It has at least one part."""

    group: np.ndarray  # (parts,): the store's group of cells
    is_off_map: np.ndarray  # bool (parts,)
    expected: np.ndarray  # (parts, draws)
    people: np.ndarray  # (draws,): of the whole zone, with count noise
    cell: np.ndarray  # the zone's cells, part after part
    weight: np.ndarray  # its share of each
    first: np.ndarray  # (parts,): where each part starts in `cell`
    seed: Sequence[int]


class Divider:
    def __init__(self, store: Store) -> None:
        self.store, self.shares, self.households, self.forecast = store, store.shares, store.households, store.forecast
        self.region = load_array(store.folder / "groups.npy")[:, 1] if self.forecast else np.empty(0, int)

    def ask(self, groups: list[str], years: Sequence[float]) -> Asked:
        is_households = np.array([group.strip().lower() == HOUSEHOLDS for group in groups])
        if is_households.any() and self.households is None and self.store.counted != HOUSEHOLDS:
            raise InputError("These results have no households. Add `survey.households` to the config and run again.")
        if years and self.forecast is None:
            raise InputError(
                "These results cannot be carried to another year. Give the survey's date and the growth in "
                "`projection` in the config, and run again."
            )
        bands = self._bands_of(np.where(is_households, "all", groups).tolist())
        return Asked(bands, is_households & (self.households is not None), list(years))

    def dates(self, years: Sequence[float]) -> list[float]:
        """The dates of an answer: those asked for, or else the map's, or none if the results have no date."""
        return list(years) or ([float(self.forecast.target)] if self.forecast else [])

    def describe(self, group: str) -> str:
        """Whom a group counts, in words."""
        if group.strip().lower() == HOUSEHOLDS or self.shares is None:
            return HOUSEHOLDS if group.strip().lower() == HOUSEHOLDS else self.store.counted
        return describe(self.shares.bands, group)

    def _bands_of(self, groups: list[str]) -> np.ndarray:
        if self.shares is not None:
            return np.array([select(self.shares.bands, group) for group in groups])
        if any(parse_band(group) != parse_band("all") for group in groups):
            if self.store.counted == HOUSEHOLDS:
                raise InputError("These results count households, and have no people to give an age or sex.")
            raise InputError("These results have no age or sex. Add `age_sex` to the config and run again.")
        return np.ones((len(groups), 1), bool)

    def divide(self, zone: Zone, asked: Asked) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Expected people and people, each (rows, draws); and the mean people off the map, (rows,)."""
        by_date = [self._at(zone, asked, year) for year in asked.years] or [self._at(zone, asked, None)]
        expected, people, off_map = (np.stack(column, axis=1) for column in zip(*by_date, strict=True))
        return expected.reshape(asked.n_rows, -1), people.reshape(asked.n_rows, -1), off_map.ravel()

    def _at(self, zone: Zone, asked: Asked, year: float | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        by_part, count, off, chosen = zone.expected, zone.people, zone.is_off_map, asked.bands
        ratio = np.ones(len(count))
        if self.forecast and year is not None and as_date(year) != as_date(float(self.forecast.target)):
            by_part = by_part * np.exp(self.forecast.yearly[self.region[zone.group]] * (year - self.forecast.target))
            ratio = by_part.sum(axis=0) / np.maximum(zone.expected.sum(axis=0), 1e-300)
            count = np.floor(count * ratio + np.random.default_rng([*zone.seed, STREAM]).random(len(count)))
        expected, people = (np.tile(row, (len(chosen), 1)).astype(float) for row in (by_part.sum(axis=0), count))
        off_map = np.full(len(chosen), by_part[off].sum(axis=0).mean())
        some = np.flatnonzero(~chosen.all(axis=1))  # the groups that are not everyone
        if self.shares is not None and len(some):
            units = self.shares.units.ravel()[zone.group]
            if off.any():
                off_map[some] = chosen[some] @ self.shares.mean_by_band(units[off], by_part[off])
            expected[some], people[some] = self.shares.divide(chosen[some], *_by_unit(units, by_part), count, zone.seed)
        if self.households is not None and (rows := asked.is_households).any():
            usable = self.households.usable_exposure(zone.cell, self.store.mean[zone.cell])
            exposure = np.add.reduceat(zone.weight * usable, zone.first) * ratio.mean()
            expected[rows], people[rows] = self.households.draw(zone.group, by_part, exposure, count, zone.seed)
            off_map[rows] = (self.households.per_person[zone.group[off]] * by_part[off]).sum(axis=0).mean()
        return expected, people, off_map


def _by_unit(units: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct units of a zone's parts, and the sum of the (parts, draws) expected people of each."""
    if (np.diff(units) > 0).all():
        return units, expected
    order = np.argsort(units, kind="stable")
    distinct, first = np.unique(units[order], return_index=True)
    return distinct, np.add.reduceat(expected[order], first)
