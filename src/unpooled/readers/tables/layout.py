"""Where a table starts: the delimiter of a text file, and the header among titles and comments."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence

from unpooled.readers.labels import fold_name

Rows = Sequence[Sequence[str]]

HEAD_ROWS = 60
"""The header is sought in this many rows."""

_NUMBER = re.compile(r"\s*[-+−]?(\d([\d.,]|[\s'\u2019]\d{3})*|[.,]\d+)([eE][+-]?\d+)?\s*")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def has_content(line: str) -> bool:
    return bool(line.strip(" \t;,\n"))


def is_comment(text: str) -> bool:
    """cBioPortal, GCT and featureCounts start comments with `#`, and GEO with `!`."""
    return text.startswith(("#", "!"))


def find_delimiter(lines: Sequence[str]) -> str:
    """The delimiter that cuts the largest share of lines into equally many fields."""
    body = [line for line in lines if line.strip() and not is_comment(line)] or lines

    def agreement(delimiter: str) -> float:
        if not any(delimiter in line for line in body):
            return 0
        widths = Counter(map(len, csv.reader(body, delimiter=delimiter)))
        return max((count for width, count in widths.items() if width > 1), default=0) / widths.total()

    scores = {delimiter: agreement(delimiter) for delimiter in "\t;,|"}
    best = max(scores, key=scores.__getitem__)
    # R's write.table separates by spaces, but so do titles and labels: only as a last resort.
    return " " if scores[best] < 0.5 and agreement(" ") > 2 * scores[best] else best


def named(row: Sequence[str], expected: Collection[str]) -> int:
    """How many of the expected column names are in the row."""
    wanted = {fold_name(name) for name in expected}
    return len(wanted & {fold_name(cell.lstrip("#")) for cell in set(row)}) if wanted else 0


def find_header(rows: Rows, expected: Collection[str]) -> int:
    """The header's place among a file's first rows."""
    if rows[0] and rows[0][0].strip() in ("#1.2", "#1.3"):  # GCT gives its size, then the header.
        return min(2, len(rows) - 1)
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    comment = [bool(row) and is_comment(row[0]) for row in rows]
    hits = [named(row, expected) for row in rows]
    if max(hits) > 1:
        return max(range(len(rows)), key=lambda at: (hits[at], not comment[at], filled[at]))

    body = [at for at in range(len(rows)) if filled[at] and not comment[at]]
    if not body:
        return filled.index(max(filled))
    widest = max(filled[at] for at in body)

    def spans_the_table(at: int) -> bool:
        unnamed_first = not rows[at][0].strip() or (filled[at] == len(rows[at]) == widest - 1 > 1)
        return filled[at] + unnamed_first > 0.75 * widest

    first = next(filter(spans_the_table, body))
    above = first - 1
    is_data = 2 * sum(map(is_number, rows[first])) >= filled[first]
    return above if first and is_data and comment[above] and filled[above] == widest else first
