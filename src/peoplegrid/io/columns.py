"""Finding a column however its name is typed, and reading its values as labels, numbers or dates."""

import datetime
import difflib
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from peoplegrid.config.model import decimal_year
from peoplegrid.config.sources import Condition, Filter
from peoplegrid.core.errors import InputError, ReadingError
from peoplegrid.core.findings import some
from peoplegrid.io.origins import ROW, attributes, fault_in_rows, origin, refuse, refuse_each
from peoplegrid.language import stored

YES = ["true", "t", "yes", "y", "1", "vrai", "oui", "sí", "si", "sim"]
NO = ["false", "f", "no", "n", "0", "faux", "non", "não", "nao"]
NO_NUMBER = ["", "na", "n/a", "#n/a", "nan", "null", "none", ".", "-", "##n/a##"]
# "Total" may stand beside a name. The other words are also parts of real names, so they must fill the cell.
# The pattern is for Arrow, which is ten times as fast as Python, and whose \s lacks the no-break spaces of \pZ.
TOTAL = (
    r"(?:^|[\s\pZ(_-])(?:sub|sous|grand)?tota(?:ls?|les?|ux|is)(?:$|[\s\pZ:.,)*_-])"
    r"|^[\s\pZ]*(?:sum|all|overall|ensemble|jumlah)[\s\pZ:]*$"
)
UNKNOWN_CODE = re.compile(r"-\d+|9+[4-9]|88+|77+")  # how surveys code an answer that was not given
_NUMBER = r"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
NUMBER = {".": _NUMBER.format(mark=".", group=","), ",": _NUMBER.format(mark=",", group=".")}


class ValueLabel(str):
    """A cell of a Stata or SPSS column that has value labels. Where its code has no label, it shows the code."""

    code: str


class MergedCell(str):
    """A cell of a workbook that repeats the merged cell above it."""


def key(name: object) -> str:
    """What is left of a name when letter case and stray spaces do not count."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def matching(names: Iterable, wanted: str) -> list:
    """The names that are `wanted`: exactly, or else but for case, spaces, hyphens and underscores."""
    names = list(names)
    for form in (str, key, lambda name: re.sub(r"[ _-]", "", key(name))):
        if found := [name for name in names if form(name) == form(wanted)]:
            return found
    return []


def has_column(frame: pd.DataFrame, name: str) -> bool:
    return bool(matching(frame.columns, name))


def find_column(frame: pd.DataFrame, name: str) -> str:
    """The frame's own spelling of a column name."""
    found = matching(frame.columns, name)
    if len(found) > 1:
        repeated = stored("{name} has {n} columns called `{column}`. Rename all but one.")
        raise InputError(repeated.format(name=origin(frame).name, n=len(found), column=name))
    if not found:
        names = [str(column) for column in attributes(frame)]
        near = difflib.get_close_matches(name, names, n=1)
        hint = stored("Did you mean `{near}`?").format(near=near[0]) if near else stored("Name one of them instead.")
        lacking = stored("{name} has no column `{column}`. It has {columns}. {hint}")
        columns = some(names, 30) or stored("none")
        raise InputError(lacking.format(name=origin(frame).name, column=name, columns=columns, hint=hint))
    return found[0]


def free_names(names: Iterable[object], taken: Iterable[str], prefix: str = "input") -> list[str]:
    """Column names that differ from those taken, in any letter case: the user's `mean` becomes `input_mean`."""
    used, free = {name.lower() for name in taken}, []
    for name in map(str, names):
        while name.lower() in used:
            name = f"{prefix}_{name}"
        used.add(name.lower())
        free.append(name)
    return free


def cell_text(value: object) -> str:
    """A value as it would be typed: 1 for 1.0, and nothing for a missing one."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return "" if pd.isna(value) is True else " ".join(unicodedata.normalize("NFC", str(value)).split())


def _factorized(frame: pd.DataFrame, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position among the texts of a column's distinct values, and those texts."""
    positions, values = pd.factorize(frame[find_column(frame, name)])
    return positions, np.array([*map(cell_text, np.asarray(values)), ""], dtype=object)


def text(frame: pd.DataFrame, name: str) -> np.ndarray:
    """A column as text without stray spaces; empty where it is missing. `01` and `NA` stay as they are."""
    positions, values = _factorized(frame, name)
    return values[positions]


def _codes(frame: pd.DataFrame, name: str) -> dict[str, str]:
    """The code of each value label in a column. One that stacked files code differently stands only for itself."""
    column = frame[find_column(frame, name)]
    cells = column.to_numpy() if column.dtype == object else ()
    codes: dict[str, str] = {}
    for label, code in {(cell, cell.code) for cell in cells if isinstance(cell, ValueLabel)}:
        codes[label] = label if label in codes else code
    return codes


def coded(frame: pd.DataFrame, name: str) -> np.ndarray:
    """As `text`, with the codes of a Stata or SPSS column in place of its value labels."""
    values, codes = text(frame, name), _codes(frame, name)
    return np.array([codes.get(value, value) for value in values], object) if codes else values


def spelled_as(frame: pd.DataFrame, name: str, other: pd.DataFrame, other_name: str) -> np.ndarray:
    """A column of ids as the text of another table's. Either may hold the codes or the value labels of the other."""
    ids, best = text(other, other_name), text(frame, name)
    if not _codes(frame, name) and not _codes(other, other_name):
        return best
    most = 0
    for own in (coded(frame, name), best):
        for theirs in (coded(other, other_name), ids):
            spelling = dict(zip(theirs, ids, strict=True))
            if (found := sum(value in spelling for value in own)) > most:
                most, best = found, np.array([spelling.get(value, value) for value in own], object)
    return best


def label_key(label: str) -> str:
    """Equal for two spellings of one label, such as `Urban` and `urban`, or `1` and `1.0`."""
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", key(label))


def label_keys(values: np.ndarray) -> np.ndarray:
    positions, distinct = pd.factorize(values)
    return np.array([label_key(value) for value in distinct], object)[positions]


def labels(frame: pd.DataFrame, name: str) -> np.ndarray:
    """A column as text, with the commonest spelling of each label in place of its others."""
    codes, values = pd.factorize(text(frame, name))
    spelling: dict[str, str] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        spelling.setdefault(label_key(values[code]), re.sub(r"^(-?\d+)[.,]0$", r"\1", values[code]))
    return np.array([spelling[label_key(value)] for value in values], dtype=object)[codes]


def says_total(values: np.ndarray | pd.Series) -> np.ndarray:
    """Which cells call their row a total or subtotal."""
    cells = pa.array(pd.Series(values, dtype="string[pyarrow]"))
    return np.array(pc.match_substring_regex(cells, TOTAL, ignore_case=True).fill_null(False), bool)


def natural(label: str) -> list:
    """A sort key that puts 2 before 10."""
    return [[int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", label.casefold()))], label]


def is_among(frame: pd.DataFrame, name: str, wanted: str | Iterable[str]) -> np.ndarray:
    """Which rows have one of the wanted values in a column, as a label or as its code."""
    allowed = {label_key(value) for value in ([wanted] if isinstance(wanted, str) else wanted)}
    codes = _codes(frame, name)
    positions, values = _factorized(frame, name)
    found = [label_key(value) in allowed or label_key(codes.get(value) or value) in allowed for value in values]
    return np.array(found, bool)[positions]


def select(frame: pd.DataFrame, where: dict[str, Filter]) -> np.ndarray:
    """Which rows pass a source's `where`."""
    keep = np.ones(len(frame), bool)
    for name, wanted in where.items():
        keep &= _meets(frame, name, wanted) if isinstance(wanted, Condition) else is_among(frame, name, wanted)
    return keep


def _meets(frame: pd.DataFrame, name: str, condition: Condition) -> np.ndarray:
    keep = ~is_among(frame, name, condition.exclude) if condition.exclude else np.ones(len(frame), bool)
    if condition.min is not None or condition.max is not None:
        # The limits get the column's precision, since 0.7 in single precision is below 0.7 in double.
        precision = np.float32 if frame[find_column(frame, name)].dtype in ("float32", "Float32") else np.float64
        low = precision(-np.inf if condition.min is None else condition.min)
        high = precision(np.inf if condition.max is None else condition.max)
        values = numbers(frame[keep], name)
        keep[keep] = (values >= low) & (values <= high)
    return keep


def tidy(column: pd.Series) -> pd.Series:
    """Text with plain digits and signs, and without spaces around it."""
    values = column.astype("string[pyarrow]").fillna("").str.normalize("NFKC")
    return values.str.strip().str.replace("−", "-")


def _marks(values: pd.Series) -> set[str]:
    """The decimal marks that some value can only be read with."""
    point, comma = (values.str.fullmatch(NUMBER[mark]).to_numpy(bool) for mark in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def _decimal_mark(frame: pd.DataFrame, name: str, values: pd.Series, positions: np.ndarray, of_people: bool) -> str:
    """Where the column leaves it open, the other columns decide. They cannot make 76.798 a number of people.

    `positions` are those of the rows among the column's distinct `values`.
    """
    about = origin(frame)
    if about.decimal:
        return about.decimal
    marks, open_to_doubt = _marks(values), values.str.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}").to_numpy(bool)
    if not marks and open_to_doubt.any():
        others = (column for _, column in frame.head(1000).items() if pd.api.types.is_string_dtype(column))
        marks = set().union(*(_marks(tidy(column)) for column in others))
        is_typed = about.unit == ROW and about.separator in (";", None)  # in any locale, as a workbook's text is
        is_open = len(marks) != 1 and (is_typed or values.str.contains(",").any())
        if is_open or (of_people and values.str.contains("," if marks == {","} else ".", regex=False).any()):
            problem = f"`{name}` could hold decimals or thousands"
            remedy = 'Set `decimal: "."` or `decimal: ","`'
            message = fault_in_rows(frame, open_to_doubt[positions], problem, remedy, values.iloc[positions])
            raise ReadingError(message, about.name, "decimal")
    return "," if marks == {","} else "."


def _amounts(codes: dict[str, str]) -> dict[str, str]:
    """The value labels that stand for their number, as 95 does for "95+", and 98 does not for "Don't know"."""
    return {label: code for label, code in codes.items() if label.startswith(code) or not UNKNOWN_CODE.fullmatch(code)}


def numbers(frame: pd.DataFrame, name: str, *, strict: bool = True, of_people: bool = False) -> np.ndarray:
    """A column as floats, NaN where it is empty. Anything else is refused, or is NaN too unless `strict`."""
    column = frame[find_column(frame, name)]
    if pd.api.types.is_numeric_dtype(column):
        found = column.to_numpy(float, na_value=np.nan, copy=True)
        bad = np.isinf(found)
    else:
        codes = _codes(frame, name)
        written = column.map(_amounts(codes)).fillna(column) if codes else column
        positions, distinct = pd.factorize(written.astype("string[pyarrow]"), use_na_sentinel=False)
        values = tidy(pd.Series(distinct))
        mark = "." if codes else _decimal_mark(frame, name, values, positions, of_people)
        readable = values.str.fullmatch(NUMBER[mark]).to_numpy(bool)
        plain = values[readable].str.replace(f"[^-+0-9eE{mark}]", "", regex=True).str.replace(",", ".")
        found = np.full(len(values), np.nan)
        found[readable] = plain.astype("float64[pyarrow]").to_numpy(float)
        bad = ~np.isfinite(found) & ~values.str.lower().isin(NO_NUMBER).to_numpy(bool)
        found, bad = found[positions], bad[positions]
    if strict:
        problem = stored("`{column}` is not a number").format(column=name)
        refuse(frame, bad, problem, stored("Write a plain number, with one decimal mark throughout"), column)
    found[bad] = np.nan
    return found


def yes_or_no(frame: pd.DataFrame, name: str) -> np.ndarray:
    """A column of true and false, however they are spelled."""
    words = label_keys(text(frame, name))
    is_true, is_false = (np.isin(words, spellings) for spellings in (YES, NO))
    refuse(frame, ~is_true & ~is_false, f"`{name}` is neither true nor false", "Write true or false", text(frame, name))
    return is_true


def refuse_merged(frame: pd.DataFrame, name: str) -> None:
    """People in a cell that is merged over several rows would be counted once for each."""
    column = frame[find_column(frame, name)]
    merged = column.dtype == object and [isinstance(cell, MergedCell) for cell in column]
    refuse(frame, merged, f"the count `{name}` is merged with the cell above", "Give each row its own count")


def counts(frame: pd.DataFrame, name: str, if_missing: str = "Or else remove the row") -> np.ndarray:
    """A column of people: whole, not negative and never missing."""
    refuse_merged(frame, name)
    found, shown = numbers(frame, name, strict=False, of_people=True), text(frame, name)
    empty = is_among(frame, name, NO_NUMBER)
    faults = [
        (empty, "is missing", f"Enter the count, or 0 if nobody lives there. {if_missing}"),
        (np.isnan(found) & ~empty, "is not a number", "Enter the count in digits"),
        (found < 0, "is negative", "Enter the count, or remove the row if this is a code for missing"),
        (np.abs(found - np.round(found)) > 1e-6, "is fractional", "Enter the whole number of people counted"),
        (found >= 2**31, "is too large", "Enter the number of people counted"),
    ]
    refuse_each(frame, ((bad, f"the count `{name}` {problem}", remedy) for bad, problem, remedy in faults), shown)
    return np.round(found).astype(np.int64)


def _day_first(frame: pd.DataFrame, name: str, values: np.ndarray) -> bool:
    if order := origin(frame).date_order:
        return order == "dmy"
    parts = pd.Series(values, dtype=str).str.extract(r"^(\d\d?)[-/. ](\d\d?)[-/. ](\d{2,})").astype(float)
    remedy = "Set `date_order: dmy` or `mdy`, or write dates as 2024-02-01"
    day_first, month_first = (parts[0] > 12).any(), (parts[1] > 12).any()
    if day_first == month_first:
        doubt = (parts[0].notna() & (parts[0] != parts[1])).to_numpy()
        refuse(frame, doubt, f"`{name}` could have the day or the month first", remedy, values)
    if day_first and parts[2].max() <= 31 and parts[0].nunique() <= parts[2].nunique():  # as in 24-03-15, 24-03-16
        refuse(frame, parts[0].notna().to_numpy(), f"`{name}` could have the day or the year first", remedy, values)
    return bool(day_first)


def _year(value: str, day_first: bool) -> float:
    from dateutil import parser

    if re.fullmatch(r"\d{4}([.,]\d+)?", value):
        return float(value.replace(",", "."))
    if re.fullmatch(r"\d{5}(\.\d+)?", value):  # a spreadsheet's count of days; a smaller one may be Stata's, from 1960
        day = datetime.datetime(1899, 12, 30) + datetime.timedelta(float(value))
        return float(str(decimal_year(day.date()))) if 1970 <= day.year < 2100 else np.nan
    value = re.sub(r"^((?:19[5-9]|20[0-4])\d)[Mm]?(\d\d)$", r"\1-\2", value)  # 201203 and 2012M03
    year_first = re.match(r"(?:18|19|2[0-2])\d\d(?:\D(\d\d?)|(\d\d)\d\d)", value)
    year_last = re.match(r"\d\d?\D(\d\d?)\D\d\d" if day_first else r"(\d\d?)\D\d\d?\D\d\d", value)
    month = year_first or year_last or re.fullmatch(r"(\d\d?)\D\d{4}", value)
    try:
        is_day_first = day_first and not re.match(r"\d{4}", value)
        day = parser.parse(value, default=datetime.datetime(1, 7, 15), dayfirst=is_day_first, ignoretz=True)
    except (ValueError, OverflowError):
        return np.nan
    # dateutil tries other orders until one fits, so the month must be where it was expected, or be a word.
    is_sound = day.month == int(month[month.lastindex or 1]) if month else re.search("[A-Za-z]{3}", value)
    return float(str(decimal_year(day.date()))) if is_sound else np.nan


def years(frame: pd.DataFrame, name: str) -> np.ndarray:
    """A column of dates as years with a fraction. A month stands for its 15th, and a number for itself."""
    values = text(frame, name)
    day_first = _day_first(frame, name, values)
    codes, distinct = pd.factorize(values)
    found = np.array([_year(value, day_first) for value in distinct])[codes]
    refuse(frame, ~((found >= 1800) & (found <= 2300)), f"`{name}` is not a date", "Write it as 2024-02-01", values)
    return found
