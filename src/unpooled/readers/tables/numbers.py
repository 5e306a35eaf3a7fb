"""Cells to numbers, with decimal commas and grouped thousands, and without guessing between the two."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from unpooled.arrays import Floats
from unpooled.readers.labels import MISSING

_NOT_A_VALUE = sorted(MISSING | {"none", "unknown", "missing", "-", "--", "–", "?"})
_PLAIN = r"^[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf)$"
_OTHER = {".": ",", ",": "."}
_TRUE_NUMBER = (float, Real, Decimal, np.bool_)
_GLANCE = 2_000


class NotANumber(ValueError):
    """The cell at `position`, counted down one column after another, cannot be read."""

    def __init__(self, position: int, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.position, self.cause, self.remedy = position, cause, remedy


def is_text(column: pd.Series) -> bool:
    """Whether the column is Arrow text, as those of a delimited file are."""
    return isinstance(column.dtype, pd.ArrowDtype) and column.dtype.type is str


def to_numbers(cells: pd.DataFrame, *, decimal: str | None, delimiter: str | None) -> Floats:
    """(columns, rows), NaN where missing. The columns share one way of writing numbers."""
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(cells.dtypes)):
        values = cells.to_numpy(dtype=float).T
    else:
        values = _convert([column for _, column in cells.items()], decimal, delimiter)
    if (infinite := np.isinf(values)).any():
        raise NotANumber(int(infinite.argmax()), "is infinite", "Correct it, or leave the cell empty.")
    return values


def _convert(columns: Sequence[pd.Series], decimal: str | None, delimiter: str | None) -> Floats:
    """The text of all columns is parsed together, so that one column can prove another's decimal mark."""
    values = np.full((len(columns), rows := len(columns[0])), np.nan)
    written, chunks = [], []
    for at, column in enumerate(columns):
        if is_text(column):
            written.append(at)
            chunks += column.array.__arrow_array__().cast(pa.string()).chunks
        elif column.dtype.kind in "biuf":
            values[at] = column.to_numpy(dtype=float, na_value=np.nan)
        else:
            # A spreadsheet's column may hold true numbers, which no decimal mark affects, among text.
            cells = column.to_numpy(dtype=object, na_value=np.nan)
            typed = np.array([isinstance(cell, _TRUE_NUMBER) for cell in cells], dtype=bool)
            values[at, typed] = cells[typed]
            written.append(at)
            chunks.append(pa.array(np.where(typed, None, np.frompyfunc(str, 1, 1)(cells)), pa.string()))
    try:
        parsed = _parse(pa.chunked_array(chunks, pa.string()), decimal, delimiter)
    except NotANumber as fault:
        place, row = divmod(fault.position, rows)
        fault.position = written[place] * rows + row
        raise
    for place, at in enumerate(written):
        # Of a true number and a parsed one, this takes the one that is not NaN.
        np.fmax(values[at], parsed.slice(place * rows, rows).to_numpy(), out=values[at])
    return values


def _parse(text: pa.ChunkedArray, decimal: str | None, delimiter: str | None) -> pa.ChunkedArray:
    """Nearly every file is read by the first cast; the rest is for those that are not."""
    if decimal != "," and (decimal or delimiter == "," or not _may_group(text[:_GLANCE], ".")):
        with suppress(pa.ArrowInvalid):
            return pc.if_else(pc.is_in(text, pa.array(["", "NA"])), None, text).cast(pa.float64())
    encoded = text.dictionary_encode()
    distinct = encoded.chunk(encoded.num_chunks - 1).dictionary if len(text) else pa.array([], pa.string())
    codes = pa.chunked_array([chunk.indices for chunk in encoded.chunks], pa.int32())
    try:
        return _parse_distinct(distinct, decimal, delimiter).take(codes)
    except NotANumber as fault:
        fault.position = pc.index(codes, fault.position).as_py()
        raise


def _parse_distinct(text: pa.Array, decimal: str | None, delimiter: str | None) -> pa.Array:
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    text = pc.if_else(pc.is_in(pc.replace_substring(text, " ", ""), pa.array(_NOT_A_VALUE)), None, text)
    text = pc.replace_substring(text, "−", "-")
    text = pc.replace_substring_regex(text, r"[\p{Zs}'\x{2019}]([0-9]{3})\b", r"\1")
    decimal = decimal or _decimal_mark(text, delimiter)
    grouped = pc.match_substring_regex(text, _grouped(_OTHER[decimal]))
    misplaced = pc.and_not(pc.match_substring(text, _OTHER[decimal]), grouped)
    text = pc.replace_substring(pc.replace_substring(text, _OTHER[decimal], ""), decimal, ".")
    bad = pc.or_(misplaced, pc.invert(pc.match_substring_regex(text, _PLAIN)))
    if count := pc.sum(bad).as_py():
        cause = f"is not a number with {decimal!r} as its decimal mark"
        cause += f", like {count - 1:,} other values" if count > 1 else ""
        raise NotANumber(pc.index(bad, True).as_py(), cause, "Correct it, or leave the cell empty.")
    return text.cast(pa.float64())


def _decimal_mark(text: pa.Array, delimiter: str | None) -> str:
    """The mark that some value proves, or that the delimiter leaves no doubt of."""
    marked = {mark: pc.match_substring(text, mark) for mark in _OTHER}
    used = [mark for mark in _OTHER if pc.any(marked[mark]).as_py()]
    if not used:
        return "."
    if certain := [mark for mark in used if not _may_group(text, mark)]:
        return max(certain, key=lambda mark: pc.sum(marked[mark]).as_py())
    mark = used[0]
    if len(used) == 1:
        if pc.max(pc.count_substring(text, mark)).as_py() > 1:
            return _OTHER[mark]
        usual = "," if delimiter == ";" else "."
        # Among whole numbers, or as text in a spreadsheet, a mark before three digits may well group them.
        whole = pc.any(pc.utf8_is_digit(text)).as_py()
        if mark == usual and (delimiter == "," or (delimiter and not whole)):
            return mark
    raise NotANumber(
        pc.index(marked[mark], True).as_py(),
        f"is ambiguous: {mark!r} may be a decimal mark or may group thousands",
        'Name the decimal mark in the mapping file: decimal = "." or decimal = ",".',
    )


def _grouped(mark: str) -> str:
    return rf"^[+-]?[1-9][0-9]{{0,2}}([{mark}][0-9]{{3}})+([{_OTHER[mark]}][0-9]+)?$"


def _may_group(text: pa.Array, mark: str) -> bool:
    """Whether `mark` never stands where only a decimal mark could."""
    ungrouped = pc.and_not(pc.match_substring(text, mark), pc.match_substring_regex(text, _grouped(mark)))
    return not pc.any(ungrouped).as_py()
