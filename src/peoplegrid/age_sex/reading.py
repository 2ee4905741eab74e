"""Reading people by age and sex: counts by cluster, a listing of persons, or a table of shares by region."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from peoplegrid.age_sex.bands import OPEN, Band, parse_band, select
from peoplegrid.age_sex.groups import parse_group
from peoplegrid.age_sex.wording import band_of, sexes_of
from peoplegrid.config import Config
from peoplegrid.config.age_sex import AgeSex
from peoplegrid.config.layers import Regions
from peoplegrid.config.survey import KnownTotals, SurveyConfig
from peoplegrid.core.errors import ConfigError, InputError
from peoplegrid.core.findings import Findings, some
from peoplegrid.io import columns
from peoplegrid.io.columns import find_column, has_column, label_key
from peoplegrid.io.origins import origin, refuse
from peoplegrid.io.tables import read_table
from peoplegrid.prepare.counted_areas import area_ids, counted_features
from peoplegrid.prepare.survey.clusters import survey_rows
from peoplegrid.prepare.survey.listing import note_repeats
from peoplegrid.prepare.survey.visits import Visits
from peoplegrid.prepare.total_rows import unfiltered, without_totals

DEFAULT_GROUPS = ("under5", "f15_49")
MAX_BANDS = 250  # single years of age for both sexes
OLDEST = 120
NEARLY_ALL = 85  # a last band that reaches this age is taken to be open


@dataclass(frozen=True)
class BandCounts:
    bands: list[Band]
    visits: Visits
    people: np.ndarray  # (clusters, bands); all 0 for a cluster without ages
    notes: list[str]

    def of(self, ids: Sequence[str], dates: np.ndarray | None = None) -> np.ndarray:
        """The rows of the prepared clusters, which leave out those outside the study area."""
        rows = self.visits.find(np.asarray(ids, object), dates)
        if (rows < 0).any():
            raise InputError("The survey has changed since it was prepared. Run again.")
        return self.people[rows]


@dataclass(frozen=True)
class Table:
    name: str
    bands: list[Band]
    levels: list[int]  # the levels of regions that its rows name, as positions among all levels
    rows: dict[tuple[str, ...], np.ndarray]  # shares, by the keys of those names

    @property
    def depth(self) -> int:
        return max(self.levels, default=-1) + 1

    def of(self, regions: Sequence[Sequence[str]]) -> np.ndarray:
        """(regions, bands) shares for paths of names."""
        keys = [tuple(label_key(path[level]) for level in self.levels) for path in regions]
        if missing := ["/".join(path) for path, key in zip(regions, keys, strict=True) if key not in self.rows]:
            raise InputError(f"{self.name} has no shares for {some(missing)}. Add their rows, spelled as in `regions`.")
        seen: dict[tuple[str, ...], Sequence[str]] = {}
        for path, key in zip(regions, keys, strict=True):
            if (other := seen.setdefault(key, path))[: self.depth] != path[: self.depth]:
                raise InputError(
                    f"{self.name} cannot tell {'/'.join(other)} from {'/'.join(path)}. "
                    "Add a column for each larger level."
                )
        return np.array([self.rows[key] for key in keys])


def check_age_sex(config: Config) -> list[str]:
    """Raise what is wrong with the age-sex input, and return what is worth a warning."""
    if config.age_sex is None:
        return []
    levels = config.regions.levels if config.regions else []
    mapped_depth(config.age_sex, levels)
    if config.age_sex.kind == "shares":
        output_groups(config.age_sex, read_shares(config.age_sex, levels).bands)
        return []
    counts = read_counts(config, config.age_sex)
    output_groups(config.age_sex, counts.bands)
    return counts.notes


def mapped_depth(settings: AgeSex, levels: list[str]) -> int:
    """How many levels below the nation the shares are mapped."""
    if settings.level is None:
        return min(1, len(levels))
    if settings.level not in levels:
        raise ConfigError(f"`age_sex.level` is `{settings.level}`, but `regions.levels` has {some(levels) or 'none'}.")
    return levels.index(settings.level) + 1


def output_groups(settings: AgeSex, bands: Sequence[Band]) -> list[str]:
    """The groups that get rasters and tables: those asked for, or the usual ones that the bands allow."""
    groups = []
    for group in dict.fromkeys(DEFAULT_GROUPS if settings.groups is None else settings.groups):
        try:
            (select if settings.groups is None else parse_group)(bands, group)
            groups.append(group)
        except InputError as error:
            if settings.groups is not None:
                raise ConfigError(f"`age_sex.groups`: {error}") from error
    return groups


@dataclass(frozen=True)
class _Counted:
    """The survey's clusters or, in a run without one, the counted areas."""

    rows: pd.DataFrame  # as read; an area may have several
    id_column: str
    visits: Visits
    cluster: np.ndarray  # of each row
    people: np.ndarray  # of each cluster, to compare its bands with; NaN if a listing gives them
    is_whole_file: bool  # so that any other id is a mistake


def _survey_clusters(survey: SurveyConfig) -> _Counted:
    rows = survey_rows(survey)
    people = np.full(len(rows), np.nan)
    if not survey.listing and has_column(rows, survey.count):
        people = columns.numbers(rows, survey.count, strict=False)
    is_whole_file = not (survey.where or survey.sample or survey.exclude)
    return _Counted(rows, survey.id, Visits.read(rows, survey), np.arange(len(rows)), people, is_whole_file)


def _counted_areas(known: KnownTotals, regions: Regions | None) -> _Counted:
    rows = counted_features(known, regions, Findings())
    rows = rows[~np.isnan(columns.numbers(rows, known.count))]  # the others only add their shapes
    if not known.add_parts:  # the features of an area repeat its counts
        rows = rows[~pd.Index(area_ids(rows, known)).duplicated()]
    area, ids = pd.factorize(area_ids(rows, known))
    return _Counted(rows, known.id, Visits(ids), area, np.bincount(area, columns.numbers(rows, known.count)), False)


def read_counts(config: Config, settings: AgeSex) -> BandCounts:
    """The people of each survey cluster by band, or of each counted area if there is no survey."""
    if config.survey:
        counted = _survey_clusters(config.survey)
    elif config.known_totals:
        counted = _counted_areas(config.known_totals, config.regions)
    else:
        raise ConfigError("`age_sex` has no `survey` or `known_totals` to take its counts from. Give one of them.")
    frame, cluster, ids, findings = counted.rows, counted.cluster, counted.visits.names, Findings()
    if settings.path:
        id_column = settings.id or counted.id_column
        frame = _read_by_cluster(settings, id_column, findings)
        named = columns.spelled_as(frame, id_column, counted.rows, counted.id_column)
        cluster = counted.visits.rows_of(frame, named)
        if counted.is_whole_file:
            refuse(frame, cluster < 0, "the survey has no cluster of this id", "Correct it, or remove the row", named)
        frame, cluster = frame[cluster >= 0], cluster[cluster >= 0]

    if settings.kind == "persons":
        bands, band = _person_bands(frame, settings)
        people = np.zeros((len(ids), len(bands)), np.int64)
        np.add.at(people, (cluster[band >= 0], band[band >= 0]), 1)
        if unknown := (band < 0).sum():
            findings.warn(
                f"{unknown:,} of {len(band):,} persons have no age or sex, and are taken to be like the others."
            )
    else:
        is_repeat = pd.Index(cluster).duplicated() & bool(settings.path)  # the parts of a counted area are added up
        refuse(frame, is_repeat, "the cluster has an earlier row", "Keep one row for each cluster")
        bands, names = band_columns(frame, settings)
        filled = np.any([~np.isnan(columns.numbers(frame, name)) for name in names], axis=0)
        people = np.zeros((len(ids), len(bands)), np.int64)
        for i, name in enumerate(names):
            with findings.collect():
                np.add.at(people[:, i], cluster[filled], columns.counts(frame[filled], name))
        findings.raise_errors()

    aged = people.sum(axis=1)
    if (aged > 0).sum() < 2:
        raise InputError(
            f"{origin(frame).name} gives ages in fewer than two of the clusters or counted areas. "
            "Check the ids, or give a table of shares, with `kind: shares`."
        )
    _note_disagreements(ids, counted.people, aged, findings)
    return BandCounts(bands, counted.visits, people, findings.warnings)


def _read_by_cluster(settings: AgeSex, id_column: str, findings: Findings) -> pd.DataFrame:
    expect = [id_column, settings.age, *settings.columns, *settings.where]
    if settings.kind == "persons":
        frame = read_table(settings, expect=expect)
        note_repeats(frame, id_column, findings)
        return frame
    frame = read_table(unfiltered(settings), expect=expect)
    return without_totals(frame, settings, id_column, band_columns(frame, settings)[1][0], findings)


def _note_disagreements(ids: np.ndarray, counted: np.ndarray, aged: np.ndarray, findings: Findings) -> None:
    if (without := (aged == 0) & (counted > 0)).any():
        findings.warn(f"{without.sum():,} clusters have people but no ages ({some(ids[without])}).")
    if (differ := (aged > 0) & (np.abs(aged - counted) > 0.02 * counted)).any():
        findings.warn(
            f"In {differ.sum():,} clusters ({some(ids[differ])}) the age-sex bands hold {aged[differ].sum():,} people, "
            f"but the survey counted {counted[differ].sum():,.0f}. "
            "Unless only a sample was asked, look for a missing band."
        )


def _person_bands(frame: pd.DataFrame, settings: AgeSex) -> tuple[list[Band], np.ndarray]:
    """The bands of a listing, and each person's; -1 where age or sex is unknown."""
    sexes, starts = ["f", "m"] if settings.sex else [""], settings.bands
    bands = _ordered([Band(sex, *ages) for sex in sexes for ages in pairwise([*starts, OPEN])], "`age_sex.bands`")
    unknown = [*settings.unknown, *columns.NO_NUMBER]
    known = ~columns.is_among(frame, settings.age, unknown)
    age, sex = np.zeros(len(frame)), np.zeros(len(frame))
    age[known] = columns.numbers(frame[known], settings.age, strict=False)
    problem = f"`{settings.age}` is not an age"
    remedy = "Enter the age in years, or list the code under `age_sex.unknown`"
    refuse(frame, ~((age >= 0) & (age <= OLDEST)), problem, remedy, columns.text(frame, settings.age))
    for code in (98, 99):  # in many surveys, the codes for an unknown age
        if (age == code).sum() > 5 + ((age >= 90) & (age < 98)).sum():
            problem = f"more persons are {code} than are from 90 to 97, so it looks like a code"
            refuse(frame, age == code, problem, "List it under `age_sex.unknown`, or write 100 where it means very old")
    if settings.sex:
        sex = _person_sexes(frame, settings.sex, settings)
    band = sex * len(starts) + np.searchsorted(starts, age, side="right") - 1
    return bands, np.where(known & ~np.isnan(band), band, -1).astype(int)


def _person_sexes(frame: pd.DataFrame, name: str, settings: AgeSex) -> np.ndarray:
    """0 for female, 1 for male and NaN where it is unknown."""
    written, codes = columns.text(frame, name), [settings.female, settings.male]
    sex = pd.Series(written).map(sexes_of(written)).map({"f": 0, "m": 1}).to_numpy(float, copy=True)
    for index, code in enumerate(codes):
        if code:
            sex[columns.is_among(frame, name, code)] = index
    strange = np.isnan(sex) & ~columns.is_among(frame, name, [*settings.unknown, *columns.NO_NUMBER])
    remedy = "Give the codes as `age_sex.female` and `age_sex.male`"
    refuse(
        frame, strange, f"`{name}` is not a known sex", f"{remedy}, or list this one under `age_sex.unknown`", written
    )
    if len(found := np.unique(sex[~np.isnan(sex)])) == 1:
        raise InputError(
            f"{origin(frame).name}: by `{name}` ({some(dict.fromkeys(written))}), every person is "
            f"{'male' if found[0] else 'female'}. {remedy}, or give a listing of both sexes."
        )
    return sex


def band_columns(frame: pd.DataFrame, settings: AgeSex) -> tuple[list[Band], list[str]]:
    """The bands that a table's columns hold, in order, and the column of each."""
    where, found = origin(frame).name, []
    for name, spelled in settings.columns.items():
        if (band := parse_band(spelled)) is None:
            raise ConfigError(f"`age_sex.columns`: `{spelled}` is not a band. Write it like f0_14, m65plus or under5.")
        found.append((band, find_column(frame, name)))
    found = found or _detected([str(name) for name in frame.columns])
    if len(found) < 2:
        raise InputError(
            f"{where} has no columns of age-sex bands, such as f0, f1, f5 ... m80 or f0_14 ... m65plus. "
            "Name them in `age_sex.columns`, or give `age_sex.path`."
        )
    implied = {band.start for band, _ in found if band.end is None}
    closed: dict[Band, str] = {}
    for band, name in found:
        starts = {other.start for other, _ in found if other.sex == band.sex}
        if band.end is None and (lacking := sorted(implied - starts)):
            # Taking the band before it to be wider would be a guess.
            raise InputError(
                f"{where} has no column {band.sex}{lacking[0]}, though the other sex has that band. "
                "Add it, or name the bands in `age_sex.columns`."
            )
        following = min((start for start in starts if start > band.start), default=OPEN)
        end = following if band.end is None or (following == OPEN and band.end >= NEARLY_ALL) else band.end
        if (band := band._replace(end=end)) in closed:
            raise InputError(f"{where}: `{closed[band]}` and `{name}` both hold the band {band.name}. Remove one.")
        closed[band] = name
    bands = _ordered(list(closed), where)
    return bands, [closed[band] for band in bands]


def _detected(names: list[str]) -> list[tuple[Band, str]]:
    """The finest banding among the names: totals and subtotals of other columns are left out."""
    parsed = [(band, name) for name in names if (band := band_of(name))]
    by_age = [(band, name) for band, name in parsed if (band.start, band.end) != (0, OPEN)]
    found = [pair for pair in by_age if pair[0].sex] or by_age or [pair for pair in parsed if pair[0].sex]

    def is_subtotal(whole: Band) -> bool:
        inside = {band for band, _ in found if band.sex == whole.sex and whole.start <= band.start < (whole.end or 0)}
        return len({band.start for band in inside if (band.end or 0) <= (whole.end or 0)}) > 1

    return [(band, name) for band, name in found if not is_subtotal(band)]


def _ordered(bands: list[Band], where: str) -> list[Band]:
    """The bands by sex and age, if they hold every person once."""
    if not 2 <= len(bands) <= MAX_BANDS:
        raise InputError(f"{where} has {len(bands)} age-sex bands. Use from 2 to {MAX_BANDS}.")
    sexes = {band.sex for band in bands}
    for sex in ["f", "m"] if sexes != {""} else [""]:
        own = sorted(band for band in bands if band.sex in ("", sex) for band in [band._replace(sex=sex)])
        ends, starts = [0, *(band.end or OPEN for band in own)], [*(band.start for band in own), OPEN]
        for end, start in zip(ends, starts, strict=True):
            if end != start:
                gap = Band(sex, end, start)
                fault = f"no band holds {gap.name}" if end < start else f"bands overlap at age {start}"
                raise InputError(
                    f"{where}: {fault} (the bands are {some((band.name for band in sorted(bands)), 40)}). "
                    "Every person belongs in exactly one, and both ends of a range count. "
                    "Mend the columns, or set `age_sex.columns`."
                )
    return sorted(bands)


def read_shares(settings: AgeSex, levels: list[str]) -> Table:
    """A table of proportions, percentages or people by band, with a row for each region or one for all."""
    frame = read_table(settings, expect=[*levels, *filter(None, [settings.id]), *settings.columns, "f0", "m0"])
    depth = mapped_depth(settings, levels)
    keys = {i: level for i, level in enumerate(levels) if has_column(frame, level)}
    if settings.id and depth:
        keys[depth - 1] = settings.id
    if len(frame) != 1 and not keys:
        raise InputError(
            f"{origin(frame).name} has {len(frame)} rows but no column that names their regions. Call it as in "
            f"`regions.levels` ({some(levels) or 'which is not set'}), or give it as `age_sex.id`."
        )
    bands, names = band_columns(frame, settings)
    values = np.column_stack([columns.numbers(frame, name) for name in names])
    total = values.sum(axis=1)
    is_lacking = ~(values >= 0).all(axis=1) | (total == 0)
    refuse(frame, is_lacking, "a share is missing or negative", "Enter every band's share")
    typical = np.median(total) if len(total) else np.nan
    for whole in (1, 100):
        is_off = (whole / 2 < typical < whole * 2) & (np.abs(total / whole - 1) > 0.02)
        problem = f"the shares do not add up to {whole}"
        refuse(frame, is_off, problem, "Look for a missing or mistyped band", total.round(3))
    named = [columns.text(frame, keys[level]) for level in sorted(keys)]
    paths = [tuple(label_key(column[row]) for column in named) for row in range(len(frame))]
    refuse(frame, pd.Series(paths).duplicated().to_numpy(), "the region has an earlier row", "Keep one row for each")
    return Table(origin(frame).name, bands, sorted(keys), dict(zip(paths, values / total[:, None], strict=True)))
