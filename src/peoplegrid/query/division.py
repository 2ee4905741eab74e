"""Dividing a zone's people among the groups and the dates that are asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from peoplegrid.age_sex.bands import OPEN, Band, deal, parse_band
from peoplegrid.age_sex.graduation import LOCAL_SLOPE_SD
from peoplegrid.age_sex.groups import Slices, describe
from peoplegrid.core.counted import HOUSEHOLDS
from peoplegrid.core.dates import as_date
from peoplegrid.core.errors import InputError
from peoplegrid.forecast.drift import AgeDrift, Drift, mean_one
from peoplegrid.forecast.inputs import refuse_outside
from peoplegrid.forecast.outlook import Outlook, Stage
from peoplegrid.language import stored
from peoplegrid.predict.store import Store

STREAM = 0xDA7E  # ends every seed here, so that no draw of people shares its random numbers
BIRTHS = "births"
EVERYONE = [Band("", 0, OPEN)]  # the one band of a run without age and sex


@dataclass(frozen=True)
class Asked:
    """The groups and dates of a question. Answers have a row for each group and date, with the date running fastest."""

    n_groups: int
    by_age: np.ndarray  # the groups that are some ages or one sex; `slices` has a row for each
    slices: Slices | None
    is_households: np.ndarray  # bool (groups,): the households of everyone, in a run that counts people
    is_births: np.ndarray  # bool (groups,)
    years: list[float]  # empty if the results have no date
    outlook: Outlook
    age_drift: list[AgeDrift]  # for each year, if ages are needed

    @property
    def n_dates(self) -> int:
        return max(1, len(self.years))

    @property
    def n_rows(self) -> int:
        return self.n_groups * self.n_dates

    @property
    def needs_ages(self) -> bool:
        return self.slices is not None or bool(self.is_births.any())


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
    pinned: float  # this and the next are as in `KnownDraws`
    counted_after: float


class Divider:
    """Threads may share it."""

    def __init__(self, store: Store) -> None:
        self.store, self.shares, self.households = store, store.shares, store.households
        self.forecast, self.rates, self.seed = store.forecast, store.rates, store.about["seed"]

    def ask(self, groups: list[str], years: Sequence[float]) -> Asked:
        names = np.array([group.strip().lower() for group in groups])
        is_households, is_births = names == HOUSEHOLDS, names == BIRTHS
        if is_households.any() and self.households is None and self.store.counted != HOUSEHOLDS:
            raise InputError("These results have no households. Add `survey.households` to the config and run again.")
        is_everyone = is_households | [parse_band(group) == EVERYONE[0] for group in groups]
        if self.shares is None and not is_everyone.all():
            if self.store.counted == HOUSEHOLDS:
                raise InputError("These results count households, and have no people to give an age or sex.")
            raise InputError("These results have no age or sex. Add `age_sex` to the config and run again.")
        bands, by_age = self.shares.bands if self.shares else EVERYONE, np.flatnonzero(~is_everyone & ~is_births)
        if is_births.any() and any(band.start == 0 and band.end == OPEN for band in bands):
            raise InputError("These results have no band of children, from which `births` could be worked out.")
        slices = Slices.of(bands, [groups[number] for number in by_age]) if len(by_age) else None
        dates, age_drift = self.dates(years), []
        if self.forecast:
            spans = [year - float(self.forecast.surveyed) for year in dates]
            age_drift = [AgeDrift.over(bands, span, has_cohorts=self.rates is not None) for span in spans]
        outlook = Outlook(self.shares, self.forecast, self.rates, self.seed, dates, slices, bool(is_births.any()))
        is_households &= self.households is not None
        return Asked(len(groups), by_age, slices, is_households, is_births, dates, outlook, age_drift)

    def dates(self, years: Sequence[float]) -> list[float]:
        """The dates of an answer: those asked for, or else the map's, or none if the results have no date."""
        if self.forecast is None:
            if years:
                raise InputError(
                    "These results cannot be carried to another year. Give the survey's date and the growth in "
                    "`projection` in the config, and run again."
                )
            return []
        target = float(self.forecast.target)
        for year in years:
            refuse_outside(self.forecast.span, year, "`year`")
        return [target if as_date(year) == as_date(target) else year for year in years] or [target]

    def describe(self, group: str) -> str:
        """Whom a group counts, in words."""
        others = {HOUSEHOLDS: stored("households"), BIRTHS: stored("live births in the next 12 months")}
        return others.get(group.strip().lower()) or describe(self.shares.bands if self.shares else EVERYONE, group)

    def divide(self, zone: Zone, asked: Asked) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Expected people and people, each (rows, draws); and the mean people off the map, (rows,)."""
        if self.forecast is None and asked.n_rows == 1 and not (asked.needs_ages or asked.is_households[0]):
            off_map = zone.expected[zone.is_off_map].sum() / len(zone.people)  # everyone, so there is nothing to divide
            return zone.expected.sum(axis=0, keepdims=True), zone.people[None].astype(float), np.array([off_map])
        shape = (asked.n_groups, asked.n_dates, len(zone.people))
        expected, people, off_map = np.empty(shape), np.empty(shape), np.zeros(shape[:2])
        whole = _Surveyed(self, asked, zone.group, zone.expected, zone.seed)
        off = zone.is_off_map
        unmapped = _Surveyed(self, asked, zone.group[off], zone.expected[off], zone.seed) if off.any() else None
        chance = _Chance(self, zone, asked)
        for date in range(asked.n_dates):
            total, drift = whole.total(date), chance.drift(date)
            expected[:, date] = whole.expected(date, total)
            if unmapped:
                off_map[:, date] = unmapped.expected(date, unmapped.total(date)).mean(axis=1)
            people[:, date] = count = chance.count(total * drift)
            if asked.needs_ages:
                odds, slice_odds, births = chance.ages(whole, date)
                if asked.slices:
                    people[asked.by_age, date] = _deal_slices(asked.slices, odds, slice_odds, count, chance.seed(date))
                if asked.is_births.any():
                    rate = count * births / np.maximum(odds.sum(axis=0), 1e-300)
                    people[asked.is_births, date] = np.random.default_rng([*chance.seed(date), 1, STREAM]).poisson(rate)
            if (rows := asked.is_households).any():
                expected[rows, date], people[rows, date], off_map[rows, date] = self._households(
                    zone, whole.growth_of_parts(date), count, drift
                )
        return expected.reshape(asked.n_rows, -1), people.reshape(asked.n_rows, -1), off_map.ravel()

    def _households(
        self, zone: Zone, growth: np.ndarray, count: np.ndarray, drift: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Households keep their size, so those that follow exposure grow as people do."""
        assert self.households is not None
        usable = self.households.usable_exposure(zone.cell, self.store.mean[zone.cell])
        exposure, by_part = np.add.reduceat(zone.weight * usable, zone.first)[:, None] * growth, zone.expected * growth
        off_map = (self.households.per_person[zone.group] * by_part)[zone.is_off_map].sum(axis=0).mean()
        return *self.households.draw(zone.group, by_part, exposure, count, zone.seed, drift), off_map

    @cached_property
    def drift(self) -> Drift:
        store = self.store
        return Drift(store.drift_scales, store.cells.row, store.cells.col, store.mean, store.recipe.bank)

    @cached_property
    def control_people(self) -> np.ndarray:
        """The mean people of each control region, on the map."""
        assert self.forecast is not None
        by_group = np.bincount(self.store.cells.group, self.store.mean, len(self.forecast.area))
        return np.bincount(self.forecast.control[self.forecast.area], by_group)

    @cached_property
    def ageing(self) -> np.ndarray:
        """The standard normal draws of the last cause of `AgeDrift`, which all zones share."""
        return np.random.default_rng([self.seed, STREAM]).standard_normal(self.store.recipe.n_draws)


class _Surveyed:
    """The expected people of some parts of a zone, taken back to the survey's date and from there to any other."""

    def __init__(
        self, divider: Divider, asked: Asked, group: np.ndarray, on_map: np.ndarray, seed: Sequence[int]
    ) -> None:
        self.shares, self.forecast, self.asked, self.group = divider.shares, divider.forecast, asked, group
        self.on_map, self.seed = on_map.sum(axis=0), seed
        self.people = on_map / self.forecast.to_target[group] if self.forecast else on_map
        self.area = self.forecast.area[group] if self.forecast else np.zeros(len(group), int)
        self.areas = np.unique(self.area).tolist()

    @cached_property
    def by_band(self) -> list[np.ndarray]:
        """(bands, draws) in each of `areas`."""
        assert self.shares is not None
        return [
            self.shares.by_band(self.group[self.area == area], self.people[self.area == area]) for area in self.areas
        ]

    @cached_property
    def departure(self) -> np.ndarray:
        """How these people's own pyramid differs from that of their units."""
        assert self.shares is not None
        return self.shares.departure(self.group, self.people, self.seed)

    def stages(self, date: int) -> list[Stage]:
        return [self.asked.outlook.stages(area)[date] for area in self.areas]

    def is_on_map(self, date: int) -> bool:
        return self.forecast is None or self.asked.years[date] == self.forecast.target

    def total(self, date: int) -> np.ndarray:
        if self.is_on_map(date):
            return np.asarray(self.on_map)
        total = np.zeros(len(self.on_map))
        for number, (area, stage) in enumerate(zip(self.areas, self.stages(date), strict=True)):
            if stage.transition is None:
                total += stage.growth[0] * self.people[self.area == area].sum(axis=0)
            else:
                total += np.einsum("bd,bd->d", stage.growth, self.by_band[number])
        return total

    def growth_of_parts(self, date: int) -> np.ndarray:
        """From the map's date, (parts, draws or 1)."""
        if self.forecast is None or self.is_on_map(date):
            return np.ones((len(self.group), 1))
        return np.asarray(self.asked.outlook.growth(self.group, date) / self.forecast.to_target[self.group])

    def ages(self, date: int, departure: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """People by band and by slice, and births. `departure` multiplies the surveyed bands."""
        assert self.shares is not None
        sliced, by_area = self.asked.slices.band if self.asked.slices else np.empty(0, int), []
        for stage, surveyed in zip(self.stages(date), self.by_band, strict=True):
            carried = stage.carry(surveyed if departure is None else surveyed * departure)
            births = stage.births * carried[self.shares.is_youngest].sum(axis=0)
            by_area.append((carried, stage.slice_share * carried[sliced], births))
        by_band, by_slice, births = (sum(tables[1:], tables[0]) for tables in zip(*by_area, strict=True))
        return by_band, by_slice, births

    def expected(self, date: int, total: np.ndarray) -> np.ndarray:
        """(groups, draws). Groups that are not by age get the `total` of that date."""
        expected = np.tile(total, (self.asked.n_groups, 1))
        if self.asked.needs_ages:
            by_band, by_slice, expected[self.asked.is_births] = self.ages(date)
            if self.asked.slices:
                expected[self.asked.by_age] = self.asked.slices.sums(by_band, by_slice)
        return expected


class _Chance:
    """How one zone departs from what is expected of it. The same causes act at every date."""

    def __init__(self, divider: Divider, zone: Zone, asked: Asked) -> None:
        self.divider, self.zone, self.asked, self.forecast = divider, zone, asked, divider.forecast
        self.on_map = zone.expected.sum(axis=0)

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([*self.zone.seed, stream, STREAM])

    def seed(self, date: int) -> list[int]:
        """For the noise that is drawn anew at each date."""
        return [*self.zone.seed, *(as_date(year).toordinal() for year in self.asked.years[date : date + 1])]

    @cached_property
    def _rate_and_shift(self) -> np.ndarray:
        """(2, draws). A zone that fills its control regions has their growth, and no drift of its own."""
        assert self.forecast is not None
        zone, regions = self.zone, self.divider.control_people
        in_parts = np.add.reduceat(zone.weight * self.divider.store.mean[zone.cell], zone.first)
        held = np.bincount(self.forecast.control[self.forecast.area[zone.group]], in_parts, len(regions))
        share = held / max(held.sum(), 1e-300)
        free = max(0.0, 1 - share @ (held / np.maximum(regions, 1e-300)))
        return np.asarray(
            np.sqrt(free) * self.divider.drift.draw(zone.cell, zone.weight, share @ regions, self._rng(0))
        )

    def drift(self, date: int) -> np.ndarray:
        """The factor on the zone's people."""
        if self.forecast is None:
            return np.ones(len(self.on_map))
        years = self.asked.years[date] - float(self.forecast.surveyed)
        reach = np.array(self.divider.store.drift_scales.reach(years, self.zone.pinned, self.zone.counted_after))
        return mean_one(reach @ self._rate_and_shift) if reach.any() else np.ones(len(self.on_map))

    @cached_property
    def _rounding(self) -> np.ndarray:
        return self._rng(1).random(len(self.on_map))

    def count(self, expected: np.ndarray) -> np.ndarray:
        """The zone's count on the map, grown in proportion. So count noise does not pass for change between dates."""
        if self.forecast is None:
            return self.zone.people
        grown = self.zone.people * (expected / np.maximum(self.on_map, 1e-300))
        return np.asarray(np.floor(grown + self._rounding))

    @cached_property
    def _causes(self) -> np.ndarray:
        """(5, draws), for the columns of `AgeDrift.effects`."""
        sd = self.divider.store.drift_scales.ages_sd(self.on_map.mean())
        own = sd * self._rng(2).standard_normal((3, len(self.on_map)))
        return np.vstack([self._rate_and_shift[0], own, self.divider.ageing])

    @cached_property
    def _slice_factor(self) -> np.ndarray:
        """(slices, draws): inside a band, the zone's pyramid is steeper or flatter than its area's."""
        middles = np.array(
            [(ages.start + ages.end) / 24 for ages in self.asked.slices.ages] if self.asked.slices else []
        )
        return np.exp(np.outer(middles, LOCAL_SLOPE_SD * self._rng(3).standard_normal(len(self.on_map))))

    def ages(self, whole: _Surveyed, date: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `_Surveyed.ages`, for the zone's own pyramid. Only the proportions count."""
        assert self.divider.shares is not None
        by_band, by_slice, births = whole.ages(date, whole.departure)
        if self.forecast and self.asked.years[date] != self.forecast.surveyed:
            factor = np.exp((self.asked.age_drift[date].effects @ self._causes).astype(np.float32))
            by_band, births = by_band * factor, births * factor[self.divider.shares.is_youngest].mean(axis=0)
        return by_band, by_slice * self._slice_factor if len(by_slice) else by_slice, births


def _deal_slices(
    slices: Slices, odds: np.ndarray, slice_odds: np.ndarray, people: np.ndarray, seed: Sequence[int]
) -> np.ndarray:
    """(groups, draws) people. They are dealt to the bands, and those of a band that is cut to its slices."""
    cut = np.unique(slices.band)
    dealt = deal(np.vstack([slices.whole, cut[:, None] == np.arange(len(odds))]), odds, people, seed)
    in_groups = dealt[: len(slices.whole)]
    for band, in_band in zip(cut.tolist(), dealt[len(slices.whole) :], strict=True):
        own = slices.band == band
        in_groups += deal(slices.chosen[:, own], slice_odds[own], in_band, [*seed, band, STREAM])
    return in_groups
