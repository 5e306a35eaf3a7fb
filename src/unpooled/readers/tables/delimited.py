"""Delimited text, plain or compressed, to a frame of text that is indexed by line number."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from unpooled.errors import Refusal
from unpooled.limits import Limit
from unpooled.readers.labels import fold_name, label
from unpooled.readers.tables.layout import find_delimiter, find_header, is_comment

ROWS = Limit("rows in one table", 20_000_000, "Export only the rows that the study needs.")
COLUMNS = Limit("columns in one table", 250_000, "Export only the columns that the study needs.")
CELLS = Limit("cells in one table", 1_000_000_000, "Export only what the study needs.")
LINE = Limit("characters in one line", 16_000_000, "Check that this is a table with a row per line.")

_HEAD_LINES, _HEAD_CHARACTERS = 60, 30_000
_BLOCK_BYTES, _MOST_BLOCK_BYTES = 1 << 20, 1 << 25
_BLOCK_ROWS = 500
"""Arrow pays for each column in each block, so a wide table needs larger blocks."""
_NO_NUMBER = ("", "NA", "NaN", "nan", "null")
_MOST_TEXT_COLUMNS = 50


def check_size(rows: int, columns: int, file: object) -> None:
    for limit, size in ((ROWS, rows), (COLUMNS, columns), (CELLS, rows * columns)):
        limit.check(size, file=file)


@contextmanager
def open_lines(path: Path) -> Iterator[Iterator[str]]:
    """The lines of a UTF-8 file, decompressed if its name says so."""

    def lines(text: io.TextIOWrapper) -> Iterator[str]:
        while line := text.readline(LINE.most + 1):
            LINE.check(len(line), file=path)
            yield line

    try:
        with io.TextIOWrapper(pa.input_stream(path), encoding="utf-8-sig") as text:
            yield lines(text)
    except UnicodeDecodeError:
        raise _not_utf8(path) from None
    except OSError as error:
        raise _unreadable(path, error) from None


def read_delimited(
    path: Path,
    expected: Collection[str],
    *,
    numbers_but: Collection[str] | None = None,
    decimal: str | None = None,
) -> tuple[pd.DataFrame, str]:
    """The table and its delimiter. Cells are text as written; for `numbers_but`, see `read_table`."""
    with open_lines(path) as lines:
        head = _head(lines)
    if not any(map(_has_content, head)):
        raise Refusal("The file is empty.", "Check the export.", file=path)
    try:
        delimiter = find_delimiter(head)
        at = find_header([next(csv.reader([line], delimiter=delimiter), []) for line in head], expected)
        reader = csv.reader(head[at:], delimiter=delimiter)
        header, skipped = next(reader), at + reader.line_num
        rows = [row for row in reader if any(map(str.strip, row))]
        names = _names(header, rows)
        COLUMNS.check(len(names), file=path)
        block_bytes = min(max(_BLOCK_ROWS * max(map(len, head)), _BLOCK_BYTES), _MOST_BLOCK_BYTES)
        body = _Body(path, delimiter, skipped, block_bytes)
        frame = None
        if numbers_but is not None:
            # A column that turns out to hold more than its first rows showed is read again, as text.
            with suppress(pa.ArrowInvalid):
                frame = body.read(*_number_types(names, rows, numbers_but, delimiter, decimal))
        if frame is None:
            frame = body.read([pa.string()] * len(names)) if rows else pd.DataFrame(columns=names)
    except (csv.Error, pa.ArrowInvalid) as error:
        if "UTF8" in str(error):
            raise _not_utf8(path) from None
        raise Refusal(f"This is not a table: {error}.", "Save it as CSV or TSV.", file=path) from None
    except OSError as error:
        raise _unreadable(path, error) from None
    frame.columns, frame.index = names, pd.RangeIndex(skipped + 1, skipped + 1 + len(frame))
    return frame, delimiter


def _has_content(line: str) -> bool:
    return bool(line.strip(" \t;,\n"))


def _unreadable(path: Path, error: OSError) -> Refusal:
    cause = os.strerror(error.errno) if error.errno else error
    return Refusal(f"This cannot be read: {cause}.", "Check the path, and that the file is whole.", file=path)


def _not_utf8(path: Path) -> Refusal:
    return Refusal("This is not UTF-8 text.", 'Save it as UTF-8 (in Excel: "CSV UTF-8").', file=path)


def _head(lines: Iterator[str]) -> list[str]:
    head, count, size = [], 0, 0
    for line in lines:
        head.append(line)
        size += len(line)
        count += _has_content(line) and not is_comment(line)
        if count >= _HEAD_LINES or (count >= 8 and size > _HEAD_CHARACTERS) or len(head) >= 10_000:
            break
    return head


def _names(header: list[str], rows: list[list[str]]) -> list[str]:
    """A name, perhaps "", for each field of the rows."""
    names = [label(re.sub(r"^#(?=.)", "", name) if at == 0 else name) for at, name in enumerate(header)]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(names)
    if width == len(names) + 1 and any(row[-1].strip() for row in rows if len(row) == width):
        return ["", *names]  # R leaves the row names' column out of the header.
    if width > len(names) and not any(cell.strip() for row in rows for cell in row[len(names) :]):
        return names + [""] * (width - len(names))
    return names[:width] if not any(names[width:]) else names


def _number_types(
    names: list[str],
    rows: list[list[str]],
    text_columns: Collection[str],
    delimiter: str,
    decimal: str | None,
) -> tuple[list[pa.DataType], str]:
    """Each column's type, and the decimal mark: numbers where the first rows leave no doubt of how to read them."""
    text, mark = set(map(fold_name, text_columns)), decimal or ("," if delimiter == ";" else ".")
    cell = rf"(-?(0|[1-9][0-9]*)([{mark}][0-9]+)?([eE][-+]?[0-9]+)?|{'|'.join(_NO_NUMBER)})"
    plain = re.compile(rf"({cell}\n)+")
    columns = [
        "\n".join(cells) + "\n"
        for cells in zip(*(row for row in rows if len(row) == len(names)), strict=True)
    ]
    numeric = [
        at
        for at, cells in enumerate(columns)
        if at and plain.fullmatch(cells) and not (text and fold_name(names[at]) in text)
    ]
    # `1.022` may be a count of 1022. Unless the mark is proved decimal, only whole numbers may pass.
    proof = re.compile(rf"\b0[{mark}]|[{mark}]([0-9][0-9]?|[0-9]{{4,}})\b")
    proved = decimal or delimiter == "," or any(proof.search(columns[at]) for at in numeric)
    types = np.full(len(names), pa.string(), dtype=object)
    if len(names) - len(numeric) <= _MOST_TEXT_COLUMNS:
        types[numeric] = pa.float64() if proved else pa.int64()
    return list(types), mark


@dataclass(frozen=True)
class _Body:
    """The rows below the header."""

    path: Path
    delimiter: str
    skipped: int
    block_bytes: int

    def read(self, types: Sequence[pa.DataType], decimal: str = ".") -> pd.DataFrame:
        schema = pa.schema([(str(at), kind) for at, kind in enumerate(types)])
        text = [at for at, kind in enumerate(types) if kind == pa.string()]
        numeric = sorted(set(range(len(types))) - set(text))
        texts, blocks, rows = [], [], 0
        for batch in self._batches(schema, decimal):
            check_size(rows := rows + len(batch), len(types), self.path)
            texts.append(batch.select(text))
            if numeric:
                blocks.append(
                    np.asarray(batch.select(numeric).to_tensor(null_to_nan=True, row_major=False)).T
                )
        table = pa.Table.from_batches(texts, pa.schema([schema.field(at) for at in text]))
        if text[-1] == len(types) - 1:
            self._check_quotes(table.columns[-1], len(types))
        columns = dict(zip(text, map(pd.arrays.ArrowExtensionArray, table.columns), strict=True))
        if not blocks:
            return pd.DataFrame(columns, copy=False)
        # One block of numbers: pandas is slow with thousands of separate columns.
        frame = pd.DataFrame(np.concatenate(blocks, axis=1, dtype=float).T, columns=numeric, copy=False)
        for at, column in columns.items():
            frame.insert(at, at, column)
        return frame

    def _batches(self, schema: pa.Schema, decimal: str) -> Iterator[pa.RecordBatch]:
        ragged = []

        def on_ragged(row: arrow_csv.InvalidRow) -> str:
            if not _has_content(row.text) or (is_comment(row.text) and row.actual_columns == 1):
                return "skip"
            ragged.append(row)
            return "error"

        try:
            yield from arrow_csv.open_csv(
                pa.input_stream(self.path),
                arrow_csv.ReadOptions(
                    column_names=schema.names,
                    skip_rows=self.skipped,
                    block_size=self.block_bytes,
                    use_threads=False,
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_ragged,
                ),
                arrow_csv.ConvertOptions(column_types=schema, null_values=_NO_NUMBER, decimal_point=decimal),
            )
        except pa.ArrowInvalid:
            if not ragged:
                raise
            row = ragged[0]
            cause = f"Row {row.number} has {row.actual_columns} fields, not {len(schema)}: {row.text[:60]!r}."
            remedy = f"Complete or remove it, and put quotes around values that hold {self.delimiter!r}."
            raise Refusal(cause, remedy, file=self.path) from None

    def _check_quotes(self, last: pa.ChunkedArray, width: int) -> None:
        """A quote left open in the last column swallows the rows below it, and the parser sees no fault."""
        if pc.any(broken := pc.match_substring(last, "\n")).as_py():
            swallowed = pc.and_(broken, pc.greater_equal(pc.count_substring(last, self.delimiter), width - 1))
            if (at := pc.index(swallowed, True).as_py()) >= 0:
                cause = (
                    f"A quote in row {self.skipped + 1 + at} is not closed, and takes in the rows below it."
                )
                raise Refusal(cause, "Close or remove the quote.", file=self.path)
