"""Reading the cells of a workbook's sheets as text."""

from pathlib import Path

from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum

from peoplegrid.io.columns import MergedCell, cell_text


def read_sheets(path: Path, decimal: str | None) -> dict[str, list[list[str]]]:
    """The rows of each sheet that has any. A cell that is merged down gives its value to each of its rows."""
    has_merges = path.suffix.lower() != ".ods"  # calamine does not read those of OpenDocument
    sheets = {}
    with CalamineWorkbook.from_path(path) as book:
        for about in book.sheets_metadata:
            if about.typ != SheetTypeEnum.WorkSheet:
                continue
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=has_merges)
            cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)  # #REF! must not pass for empty
            rows = [[_text(value, decimal) for value in row] for row in cells]
            if rows:
                _fill_down(rows, sheet.merged_cell_ranges if has_merges else [])
                sheets[about.name] = rows
    return sheets


def _fill_down(rows: list[list[str]], merges: list[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """Copy in place, to the rows that hold something of their own."""
    has_values = [any(row) for row in rows]
    for (top, column), (bottom, _) in merges:
        for row in range(top + 1, min(bottom + 1, len(rows))):
            if has_values[row] and column < len(rows[row]):
                rows[row][column] = MergedCell(rows[top][column])


def _text(value: object, decimal: str | None) -> str:
    """A number cell leaves no doubt about its decimal mark, so neither may its text."""
    spelled = cell_text(value.value if isinstance(value, CellError) else value)
    if not isinstance(value, float) or "." not in spelled:
        return spelled
    return (spelled + "0" if spelled[-4:-3] == "." and "e" not in spelled else spelled).replace(".", decimal or ".")
