"""Which zone each feature belongs to, and whether the features that share an id are parts of one place."""

import re

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import some
from peoplegrid.io.columns import cell_text, find_column, has_column, text
from peoplegrid.io.columns import labels as in_one_spelling
from peoplegrid.io.origins import attributes, origin

BETWEEN = " / "  # the values of several columns, in an id
GAP = 50  # metres; polygons that are nearer than this adjoin
RARELY = 0.05  # of the zones
LARGE, MIDDLE, SMALL = range(3)
# Words in column names for units whose order of size is the same in nearly every country.
LEVELS = {
    LARGE: r"country|pays|pais|state|estado|provinc(e|ia)|region|governorate",
    MIDDLE: r"district|distrito|county|lga",
    SMALL: r"ward|village|block|tract|ea|cluster|island|isla|ile|islet|part",
}
NUMBERED_LEVEL = re.compile(r"(?:adm|admin|name_|gid_|level_?)(\d)(?!\d)", re.IGNORECASE)  # as in ADM2_EN or NAME_2
CODE = re.compile(r"code|(?<![a-z])(cod|gid|iso)", re.IGNORECASE)
ROW_NUMBER = re.compile(r"(ogc_|input_)?(f|o|object|global|uu|gu)?id(_\d+)?|index", re.IGNORECASE)


class NamesakesError(InputError):
    """Different places share an id. `columns` would tell them apart."""

    def __init__(self, message: str, columns: list[str] | None = None) -> None:
        super().__init__(message)
        self.columns = columns


def id_columns(id: str | list[str] | None) -> list[str]:
    return [id] if isinstance(id, str) else list(id or [])


def zone_ids(features: gpd.GeoDataFrame, id: str | list[str] | None) -> tuple[np.ndarray, pd.DataFrame]:
    """Each feature's zone id, and the columns that it came from, as text.

    Unasked, a column `id` serves if it tells all features apart.
    """
    about, names = origin(features), id_columns(id)
    if not names and has_column(features, "id") and len(set(text(features, "id")) - {""}) == len(features):
        names = ["id"]
    # Two spellings of a larger area, such as North and NORTH, would each get a subtotal of only some of its zones.
    values = {find_column(features, name): in_one_spelling(features, name) for name in names[:-1]}
    values |= {find_column(features, name): text(features, name) for name in names[-1:]}
    keys = pd.DataFrame(values, range(len(features)))
    if not names:
        numbers = range(1, len(features) + 1) if about.unit == "row" else features.index  # a title must not shift ids
        return np.array([str(number) for number in numbers], object), keys
    ids = np.array([BETWEEN.join(row) for row in keys.to_numpy()], object)
    lacking = (keys == "").any(axis=1).to_numpy()
    ids[lacking] = [f"{about.unit} {label} (no id)" for label in features.index[lacking]]
    is_polygon = shapely.get_dimensions(features.geometry.to_numpy()) == 2
    _refuse_namesakes(features[is_polygon], ids[is_polygon], list(keys.columns))
    return ids, keys


def zone_names(features: gpd.GeoDataFrame, column: str, ids: np.ndarray) -> np.ndarray:
    """The name of each zone, in the order in which the features' `ids` first appear. It is empty if none is given."""
    names = pd.Series(in_one_spelling(features, column)).replace("", None).groupby(ids, sort=False)
    if len(several := names.nunique().loc[lambda n: n > 1].index):
        found = some(names.get_group(several[0]).dropna().unique(), 3)
        raise InputError(
            f"{origin(features).name}: the features with the id {several[0]} form one zone, but differ in `{column}` "
            f"({found}). As `name`, give a column that has one value in each zone."
        )
    return names.first().fillna("").to_numpy(object)


def has_names(table: pd.DataFrame) -> bool:
    """Whether a table of zones was made with the option `name`. The first of its id columns may be called so too."""
    if list(table.columns[:2]) != ["id", "name"]:
        return False
    return not all(id.startswith(f"{name}{BETWEEN}") for id, name in table[["id", "name"]].to_numpy() if name)


def shown_names(table: pd.DataFrame) -> pd.Series:
    """What a reader calls each zone of a table: its name, or else its id."""
    return table["name"].mask(table["name"] == "", table["id"]) if has_names(table) else table["id"]


def _refuse_namesakes(polygons: gpd.GeoDataFrame, ids: np.ndarray, used: list[str]) -> None:
    """Refuse polygons of one id that another column shows to be different places."""
    zone, names = pd.factorize(ids)
    if len(names) == len(ids):
        return
    labels = _labels(attributes(polygons).drop(columns=used))
    n_values = labels.groupby(zone).nunique()  # (zones, columns)
    varies = n_values > 1
    sizes = pd.Series({name: _relative_size(name, used) for name in labels}, dtype=int)
    telling = varies.loc[:, sizes > 0].join(_apart(polygons, zone, labels, varies, sizes, used))
    if not telling.any(axis=None):
        return
    # The column that tells most of them apart; of those, that of the largest units, and a name before a code.
    gained = ((n_values[telling.columns] - 1) * telling).sum()
    column = min(telling, key=lambda name: (-gained[name], labels[name].nunique(), bool(CODE.search(name))))
    shown = (
        f"{names[z]} ({some(labels[column][zone == z].dropna().unique(), 3)})" for z in np.flatnonzero(telling[column])
    )
    offered = [column, *used]
    flags = " ".join(f'"{name}"' if " " in name else name for name in map(str, offered))
    raise NamesakesError(
        f"{origin(polygons).name}: polygons that share an id differ in `{column}`, and look like different places: "
        f"{some(shown)}. Tell them apart with `--id {flags}`, or `id: [{', '.join(map(str, offered))}]`. "
        "If they are one place, dissolve them in the file.",
        offered,
    )


def _labels(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that could name a place, in lower case. Measures, dates and row numbers could not."""
    found = {}
    for name, column in table.items():
        if not isinstance(name, str) or ROW_NUMBER.fullmatch(name):
            continue
        kind = pd.api.types.infer_dtype(column)
        is_named_so = CODE.search(name) or NUMBERED_LEVEL.search(name) or _level(name) is not None
        has_words = kind in ("string", "categorical") and column.astype(str).str.contains(r"[^\W\d_]").any()
        if has_words or (is_named_so and kind in ("string", "categorical", "integer")):
            values = pd.Series(column.to_numpy(object)).map(cell_text)
            found[name] = values.groupby(values.str.casefold()).transform("first").where(values != "")
    return pd.DataFrame(found, range(len(table)))


def _level(name: str) -> int | None:
    """The size of unit that a column's name speaks of, as `ward_code` and `StateName` do."""
    for level, words in LEVELS.items():
        if re.fullmatch(rf"(name|nom|code?|id)?[ _]?({words})[ _]?(name|nom|p?code|id|no)?", name, re.IGNORECASE):
            return level
    return None


def _relative_size(name: str, used: list[str]) -> int:
    """1 if a column's name says that its units are larger than the zones, -1 if smaller, and 0 if it does not say."""
    numbers = [int(found[1]) for column in used if (found := NUMBERED_LEVEL.search(str(column)))]
    if numbers and (found := NUMBERED_LEVEL.search(name)):
        return int(np.sign(max(numbers) - int(found[1])))
    level = _level(name)
    levels = [MIDDLE if str(column).lower() == "name" else _level(str(column)) for column in used]
    known = [one for one in levels if one is not None]
    if level is None or not known:
        return -1 if level == SMALL else 0
    return int(np.sign(max(known) - level))


def _apart(
    polygons: gpd.GeoDataFrame,
    zone: np.ndarray,
    labels: pd.DataFrame,
    varies: pd.DataFrame,
    sizes: pd.Series,
    used: list[str],
) -> pd.DataFrame:
    """Where a column differs between separate pieces of a zone as it would between places, (zones, columns)."""
    merged = np.bincount(zone) > 1
    is_dissolve = (
        (merged.sum() > 1 and merged.mean() > 0.5)
        or len(zone) > 3 * len(merged)
        or varies.loc[:, sizes < 0].any(axis=None)
        or all(CODE.search(str(name)) for name in used)
    )
    candidates = varies.loc[:, (sizes == 0) & varies.any()]
    if is_dissolve:  # the parts have labels of their own, so only a column of larger units is a sign
        is_parent = (labels.nunique() < len(merged)) & (varies[merged].mean() < 0.5)
        candidates = candidates.loc[:, is_parent[candidates.columns]]
    if candidates.empty:
        return candidates
    piece = _pieces(polygons, zone, merged)
    within = (labels[candidates.columns].groupby([zone, piece]).nunique() > 1).groupby(level=0).any()
    # A code that each zone has to itself, and on which its pieces agree, shows them to be one place.
    codes = [name for name in labels if CODE.search(name) and labels[name].nunique() >= max(len(merged), 2)]
    has_one_code = (labels[codes].groupby(zone).nunique() == 1).any(axis=1)
    return (candidates & ~within).loc[:, within.mean() <= RARELY].mul(~has_one_code, axis=0)


def _pieces(polygons: gpd.GeoDataFrame, zone: np.ndarray, merged: np.ndarray) -> np.ndarray:
    """Numbers that are equal for the polygons of a zone that adjoin, directly or through others."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    shapes = np.where(merged[zone], polygons.geometry.to_numpy(), np.array(None))
    gap = GAP / (111_000 if polygons.crs.is_geographic else 1)
    one, other = shapely.STRtree(shapes).query(shapes, "dwithin", gap)
    same = zone[one] == zone[other]
    links = coo_array((np.ones(same.sum()), (one[same], other[same])), shape=(len(zone), len(zone)))
    return np.asarray(connected_components(links, directed=False)[1])
