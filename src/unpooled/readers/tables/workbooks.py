"""Spreadsheets: finding the sheet that holds the data."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum

from unpooled.errors import Refusal, nearest
from unpooled.readers.labels import fold, label
from unpooled.readers.tables.layout import HEAD_ROWS, Rows, find_header, named
from unpooled.readers.tables.sizes import check_size


def read_workbook(path: Path, sheet: str | None, expected: Collection[str]) -> pd.DataFrame:
    """The sheet that is named, or else the one with the most `expected` columns, indexed by row number."""
    with CalamineWorkbook.from_path(path) as book:
        # Charts are sheets too.
        listed = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        names = [name for name in listed if sheet is None or fold(name) == fold(sheet)]
        if sheet is not None and not names:
            cause = f"There is no sheet {sheet!r}. {nearest(sheet, listed)}"
            raise Refusal(cause, "Correct `sheet` in the mapping file.", file=path)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    for each in sheets:
        check_size(each.total_height, each.total_width, path)
    chosen = _holder([each for each in sheets if each.height], expected, path)
    at = find_header(head := _head(chosen), expected)
    frame = pd.DataFrame(chosen.to_python()[at + 1 :], columns=head[at])
    first_row, _ = chosen.start or (0, 0)
    frame.index += first_row + at + 2
    return frame


def _holder(sheets: list[CalamineSheet], expected: Collection[str], path: Path) -> CalamineSheet:
    if not sheets:
        raise Refusal("The workbook is empty.", "Check the export.", file=path)
    # Without column names to go by, a sheet of one column holds notes.
    merits = [(max(named(row, expected) for row in _head(sheet)), sheet.width > 1) for sheet in sheets]
    best = [sheet for sheet, merit in zip(sheets, merits, strict=True) if merit == max(merits)]
    if len(best) > 1:
        cause = f"Several sheets could hold the data: {', '.join(repr(sheet.name) for sheet in best)}."
        raise Refusal(
            cause, 'Name one in the mapping file: sheet = "...". For `init`, use --sheet.', file=path
        )
    return best[0]


def _head(sheet: CalamineSheet) -> Rows:
    return [[label(cell) for cell in row] for row in sheet.to_python(nrows=HEAD_ROWS)]
