"""Reading CSV and other text tables.

The separator and the header are found in the first lines. Python's parser then splits a file that is read whole, since
it takes rows of any length, as people type them. Arrow's is five times as fast, and streams the files of gigabytes that
programs write.
"""

import csv
import gzip
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple

import pandas as pd

from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.io.headers import HEAD, count_expected, find_header
from peoplegrid.io.locate import File
from peoplegrid.io.origins import Origin, with_origin
from peoplegrid.language import stored

SEPARATORS = "\t;|,"  # of two that fit equally well, the first is the less likely to be part of a value


class TextLayout(NamedTuple):
    separator: str
    names: list[str]
    n_above: int  # rows above the data: the header and any title


def open_text(file: File, source: Source) -> IO[str]:
    opener = gzip.open if str(file.path).lower().endswith(".gz") else open
    encoding = "utf-8-sig" if (source.encoding or "utf-8").lower() in ("utf-8", "utf8") else source.encoding
    return opener(file.path, "rt", encoding=encoding, newline="")


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    csv.field_size_limit(2**30)  # a cell may hold a detailed outline
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def text_layout(file: File, source: Source, expect: Sequence[str]) -> TextLayout:
    with open_text(file, source) as stream:
        lines = list(itertools.islice(stream, HEAD))
    if any("\0" in line for line in lines):
        raise UnicodeError
    heads = {mark: list(_split(lines, mark)) for mark in SEPARATORS}

    def fit(mark: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in heads[mark] if len(row) > 1)
        return max((count_expected(row, expect) for row in heads[mark]), default=0), max(widths.values(), default=0)

    separator = max(SEPARATORS, key=fit)
    header = find_header(heads[separator], file.name, expect)
    return TextLayout(separator, header.names, header.last + 1)


def text_rows(file: File, source: Source, separator: str) -> Iterator[list[str]]:
    """All the rows of a file, with its header."""
    line, n_rows, before, row = "", 0, list[str](), list[str]()
    with open_text(file, source) as stream:
        for found in _split((line := text for text in stream), separator):
            n_rows, before, row = n_rows + 1, row, found
            yield row
    if len(row) < len(before) and not line.endswith(("\n", "\r")) and "".join(row).strip():
        truncated = stored("{name} is truncated: it ends in the middle of row {row}. Copy it again.")
        raise InputError(truncated.format(name=file.name, row=n_rows))
    last = row[-1] if row else ""  # a quote that is never closed swallows the rows after it
    if last.endswith(("\n", "\r")) and separator in last:
        unclosed = stored("{name}, row {row}: a quotation mark is never closed. Close or remove it.")
        raise InputError(unclosed.format(name=file.name, row=n_rows))


def stream_text(file: File, source: Source, layout: TextLayout, names: list[str], size: int) -> Iterator[pd.DataFrame]:
    """Some columns of the rows below the header, in batches of about `size` bytes."""
    import pyarrow.csv

    reader = pyarrow.csv.open_csv(
        file.path,
        pyarrow.csv.ReadOptions(
            skip_rows=layout.n_above, column_names=layout.names, encoding=source.encoding or "utf8", block_size=size
        ),
        pyarrow.csv.ParseOptions(delimiter=layout.separator),
        pyarrow.csv.ConvertOptions(include_columns=names, column_types=dict.fromkeys(names, pyarrow.string())),
    )
    return numbered(reader, layout.n_above + 1, Origin(file.name, decimal=source.decimal, separator=layout.separator))


def numbered(batches: Iterable[Any], first: int, about: Origin) -> Iterator[pd.DataFrame]:
    """Arrow's batches as frames, whose rows are numbered on from `first`."""
    for batch in batches:
        frame = batch.replace_schema_metadata().to_pandas(ignore_metadata=True)
        frame.index = pd.RangeIndex(first, first := first + len(frame))
        yield with_origin(frame, about)
