"""Finding the header among the first rows of a text table or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from peoplegrid.core.errors import InputError
from peoplegrid.io.columns import NUMBER, cell_text, key, matching
from peoplegrid.language import stored

HEAD = 60  # rows in which the header is looked for
HXL_TAG = re.compile(r"#[a-z]\w*( ?\+ ?\w+)*", re.IGNORECASE)  # Humanitarian Exchange Language, as in #geo+lat


@dataclass(frozen=True)
class Header:
    names: list[str]
    first: int  # the positions of its first and last rows; the data follow the last
    last: int


def count_expected(row: Sequence[str], expect: Sequence[str]) -> int:
    return sum(bool(matching(row, name)) for name in expect)


def find_header(rows: list[list[str]], name: str, expect: Sequence[str]) -> Header:
    """The column names, from one row or two. A row of HXL tags below them counts as part of the header."""
    rows = [[cell_text(cell) for cell in row] for row in rows[:HEAD]]
    first = last = _likeliest_row(rows, name, expect)
    names = rows[first]
    for upper in (first, first - 1):
        if 0 <= upper < len(rows) - 1 and (joined := _two_row_names(rows[upper], rows[upper + 1])):
            names, first, last = joined, upper, upper + 1
            break
    tags = [cell for cell in rows[last + 1] if cell] if last + 1 < len(rows) else []
    if tags and all(HXL_TAG.fullmatch(cell) for cell in tags):
        last += 1
    return Header(names, first, last)


def _likeliest_row(rows: list[list[str]], name: str, expect: Sequence[str]) -> int:
    """The first row with the most expected names, or else the first that is about as full as the table."""
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise InputError(stored("{name} is empty. Export it again.").format(name=name))
    width = Counter(len(row) for row, n in zip(rows[::-1], filled[::-1], strict=True) if n).most_common(1)[0][0]
    fits = [
        (count_expected(row, expect), n > max(filled) / 2 and len(row) >= width - 1, n > 0)
        for row, n in zip(rows, filled, strict=True)
    ]
    return fits.index(max(fits))


def _two_row_names(upper: list[str], lower: list[str]) -> list[str] | None:
    """The names of a header in which a heading, such as Coordinates, spans columns that the next row names.

    The first column of such a header has one name for both rows, and the lower row holds no number. A lower name that
    stands under several headings is prefixed with each: Male 0-4, Female 0-4.
    """
    pairs = [(above, "" if below == above else below) for above, below in zip_longest(upper, lower, fillvalue="")]
    used = [pair for pair in pairs if any(pair)]
    has_span = any(all(left) and not right[0] for left, right in pairwise(used))
    has_number = any(re.fullmatch(pattern, below) for _, below in used for pattern in NUMBER.values())
    if not has_span or used[0][1] or has_number:
        return None
    uses = Counter(key(below or above) for above, below in used)
    names, heading = [], ""
    for above, below in pairs:
        heading = above or heading
        names.append(f"{heading} {below}" if below and uses[key(below)] > 1 else below or above)
    return names
