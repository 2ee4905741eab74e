"""Writing a table as a worksheet that is ready to read and to print. Text stays text."""

import itertools
import math
from typing import Any

import pandas as pd
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.page import PageMargins

from peoplegrid.core.errors import InputError
from peoplegrid.io.spreadsheets import Column, Worksheet

MOST_ROWS, MOST_COLUMNS = 2**20 - 3, 2**14  # of Excel, less the rows of the headings
MOST_DIGITS = 15  # that Excel keeps of a number
NARROWEST, WIDEST = 9, 40  # characters
LINE = 15  # points
FONT = "Calibri"  # that of cells without a style
DARK, PALE = "1F3A5F", "E4EAF2"


def fill(sheet: Any, content: Worksheet) -> None:
    """Write to an empty sheet of openpyxl, which may be a write-only one."""
    columns, n_rows = content.columns, len(content.columns[0].values)
    if n_rows > MOST_ROWS or len(columns) > MOST_COLUMNS:
        raise InputError(
            f"A worksheet holds {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns, and this one needs {n_rows:,} and "
            f"{len(columns):,}. Write a .csv file."
        )
    heading = {"font": Font(FONT, 11, bold=True, color="FFFFFF"), "fill": PatternFill("solid", fgColor=DARK)}
    strong = {"font": Font(FONT, 11, bold=True), "fill": PatternFill("solid", fgColor=PALE)}
    head = [[_styled(sheet, content.title, font=Font(FONT, 13, bold=True))]] if content.title else []
    if any(column.above for column in columns):
        row: list[Any] = []
        for above, shared in itertools.groupby(column.above for column in columns):
            span, line = len(list(shared)), len(head) + 1
            if above and span > 1:
                sheet.merged_cells.add(CellRange(None, len(row) + 1, line, len(row) + span, line))
            centred = Alignment("center", "center", wrap_text=True)
            row += [_styled(sheet, text, alignment=centred, **heading) for text in [above, *[""] * (span - 1)]]
        head.append(row)
        sheet.row_dimensions[len(head)].height = 32  # a merged cell does not grow to fit its lines
    if any(column.heading for column in columns):
        sides = [
            Alignment(
                "right" if column.number_format else "left", wrap_text=True, indent=0 if column.number_format else 1
            )
            for column in columns
        ]
        head.append(
            [_styled(sheet, c.heading, alignment=side, **heading) for c, side in zip(columns, sides, strict=True)]
        )
    _lay_out(sheet, content, len(head))
    for row in head:
        sheet.append(row)

    wraps = any(column.wrap_at for column in columns)
    top = "top" if wraps else None
    styles = [
        {"number_format": column.number_format, "alignment": Alignment(vertical=top)}
        if column.number_format
        else {"alignment": Alignment("left", top, wrap_text=wraps, indent=1)}
        for column in columns
    ]
    plain_cells = [_styled(sheet, "", **style) for style in styles]
    strong_cells = [_styled(sheet, "", **style, **strong) for style in styles]
    for number, values in enumerate(zip(*(column.values.astype(object) for column in columns), strict=True)):
        models = strong_cells if content.strong_rows is not None and content.strong_rows[number] else plain_cells
        if wraps and (n_lines := max(map(_n_lines, columns, values))) > 1:  # not every program fits a row to its text
            sheet.row_dimensions[len(head) + number + 1].height = LINE * n_lines
        sheet.append([_cell(sheet, value, model) for value, model in zip(values, models, strict=True)])


def _n_lines(column: Column, value: object) -> int:
    return math.ceil(len(value) / (column.wrap_at or WIDEST)) if isinstance(value, str) else 1


def _lay_out(sheet: Any, content: Worksheet, n_head: int) -> None:
    """Widths, frozen headings and the printed page. A write-only sheet needs them before its first row."""
    for number, column in enumerate(content.columns, 1):
        sheet.column_dimensions[get_column_letter(number)].width = _width(column)
    if n_head:
        sheet.freeze_panes = f"{get_column_letter(content.frozen_columns + 1)}{n_head + 1}"
        sheet.print_title_rows = f"1:{n_head}"
    sheet.page_setup.orientation, sheet.page_setup.fitToHeight = "landscape", 0
    sheet.page_margins = PageMargins(left=0.4, right=0.4, top=0.5, bottom=0.7, footer=0.3)
    sheet.oddFooter.right.text = "&P / &N"
    sheet.sheet_properties.pageSetUpPr.fitToPage = True


def _width(column: Column) -> float:
    if column.wrap_at:
        return column.wrap_at
    values = column.values.dropna()
    if column.number_format:  # with room for marks between thousands, and for decimals
        longest = len(f"{values.abs().max():,.0f}") + len(column.number_format.partition(".")[2]) + 1
    else:
        longest = max(map(len, map(str, values.iloc[:: max(1, len(values) // 5000)])), default=0)
    words = max(map(len, column.heading.split()), default=0)
    return min(max(longest + 3, words + 4, NARROWEST), WIDEST)


def _styled(sheet: Any, text: str, **style: Any) -> Any:
    cell = _cell(sheet, text)
    for name, setting in style.items():
        setattr(cell, name, setting)
    return cell


def _cell(sheet: Any, value: object, model: Any = None) -> Any:
    """With the style of the cell `model`, which is far quicker to copy than to set."""
    cell = Cell(sheet, 1, 1, style_array=model and model._style)  # `append` gives it its place
    if isinstance(value, int | float) and abs(value) >= 10**MOST_DIGITS and value % 1 == 0:
        value = str(int(value))  # a code, whose last digits a number would lose
    if isinstance(value, int | float) or (isinstance(value, pd.Timestamp) and not value.tzinfo):
        cell.value = None if pd.isna(value) else value
    elif pd.isna(value) is not True and (text := ILLEGAL_CHARACTERS_RE.sub("", str(value))):
        cell.value, cell.data_type = text, "s"
    return cell
