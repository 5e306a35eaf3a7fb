"""Delimited text to a frame. The first lines give its header, and show which columns hold numbers."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from unpooled.errors import Refusal
from unpooled.readers.labels import fold_name, label
from unpooled.readers.tables.body import NO_NUMBER, Body
from unpooled.readers.tables.layout import (
    HEAD_ROWS,
    Rows,
    find_delimiter,
    find_header,
    has_content,
    is_comment,
)
from unpooled.readers.tables.lines import NotUtf8, read_lines
from unpooled.readers.tables.sizes import check_size

_LEAST_HEAD_ROWS, _HEAD_CHARACTERS, _MOST_HEAD_LINES = 8, 30_000, 10_000
_MOST_TEXT_COLUMNS = 50
_NO_MARK = "\x1f"
"""As the decimal mark, it lets only whole numbers pass."""


def read_delimited(
    path: Path, expected: Collection[str], *, numbers_but: Collection[str] | None, decimal: str | None
) -> tuple[pd.DataFrame, str]:
    """The table, indexed by row number, and its delimiter. For the arguments, see `read_table`."""
    head = _head(read_lines(path))
    if not any(map(has_content, head)):
        raise Refusal("The file is empty.", "Check the export.", file=path)
    try:
        delimiter = find_delimiter(head)
        at = find_header([next(csv.reader([line], delimiter=delimiter), []) for line in head], expected)
        reader = csv.reader(head[at:], delimiter=delimiter)
        header, skipped = next(reader), at + reader.line_num
        rows = [row for row in reader if any(map(str.strip, row))]
        names = _names(header, rows)
        check_size(len(rows), len(names), path)
        if not rows:
            return pd.DataFrame(columns=names), delimiter
        numeric, mark = _numeric_columns(names, rows, numbers_but, delimiter, decimal)
        frame = Body(path, delimiter, skipped, len(names), max(map(len, head))).read(numeric, mark)
    except (csv.Error, pa.ArrowInvalid) as error:
        if "UTF8" in str(error):
            raise NotUtf8(path) from None
        raise Refusal(f"This is not a table: {error}.", "Save it as CSV or TSV.", file=path) from None
    frame.columns, frame.index = names, pd.RangeIndex(skipped + 1, skipped + 1 + len(frame))
    return frame, delimiter


def _head(lines: Iterable[str]) -> list[str]:
    """Enough lines to show the layout; of a wide table, only a few."""
    head, rows, characters = [], 0, 0
    for line in lines:
        head.append(line)
        characters += len(line)
        rows += has_content(line) and not is_comment(line)
        enough = HEAD_ROWS if characters < _HEAD_CHARACTERS else _LEAST_HEAD_ROWS
        if rows >= enough or len(head) >= _MOST_HEAD_LINES:
            break
    return head


def _names(header: list[str], rows: Rows) -> list[str]:
    """A name, perhaps "", for each field of the rows."""
    names = [label(re.sub(r"^#(?=.)", "", name) if at == 0 else name) for at, name in enumerate(header)]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(names)
    if width == len(names) + 1 and any(row[-1].strip() for row in rows if len(row) == width):
        return ["", *names]  # R leaves the row names' column out of the header.
    if width > len(names) and not any(cell.strip() for row in rows for cell in row[len(names) :]):
        return names + [""] * (width - len(names))
    return names[:width] if not any(names[width:]) else names


def _numeric_columns(
    names: list[str], rows: Rows, but: Collection[str] | None, delimiter: str, decimal: str | None
) -> tuple[list[int], str]:
    """The columns whose first rows leave no doubt of how to read their numbers, and the decimal mark."""
    if but is None:
        return [], _NO_MARK
    text, mark = set(map(fold_name, but)), decimal or ("," if delimiter == ";" else ".")
    cell = rf"(?:-?(?:0|[1-9][0-9]*)(?:[{mark}][0-9]+)?(?:[eE][-+]?[0-9]+)?|NaN|nan|{'|'.join(NO_NUMBER)})"
    plain = re.compile(rf"{cell}(?:\n{cell})*")
    columns = list(map("\n".join, zip(*(row for row in rows if len(row) == len(names)), strict=True)))
    numeric = [
        at
        for at, cells in enumerate(columns)
        if at and plain.fullmatch(cells) and not (text and fold_name(names[at]) in text)
    ]
    if len(names) - len(numeric) > _MOST_TEXT_COLUMNS:
        return [], _NO_MARK
    # `1.022` may be a count of 1022, unless some value proves the mark to be decimal.
    proof = re.compile(rf"\b0[{mark}]|[{mark}]([0-9][0-9]?|[0-9]{{4,}})\b")
    proved = decimal or delimiter == "," or any(proof.search(columns[at]) for at in numeric)
    return numeric, mark if proved else _NO_MARK
