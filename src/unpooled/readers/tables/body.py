"""The rows below the header of a delimited file, parsed by Arrow."""

import io
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from unpooled.arrays import Floats
from unpooled.cores import cores
from unpooled.errors import Refusal
from unpooled.readers.tables.layout import has_content, is_comment
from unpooled.readers.tables.lines import LINE, opened
from unpooled.readers.tables.sizes import check_size

NO_NUMBER = ("", "NA", "null")
"""Few, since Arrow builds a table of them for each column. It reads `NaN` as a number."""

_BLOCK_ROWS, _LEAST_BLOCK_BYTES, _MOST_BLOCK_BYTES = 1_000, 1 << 21, 1 << 25
"""Arrow pays for each column in each block, so a wide table needs larger blocks."""
_MOST_THREADS = 4

_Block = tuple[pa.RecordBatch, Floats]
"""Some rows: their columns of text, and their numbers as (columns, rows)."""


class _BrokenRow(Refusal):
    """A row with too few or too many fields. In a piece, its number is not the file's."""


@dataclass(frozen=True)
class Body:
    path: Path
    delimiter: str
    skipped: int
    """How many lines stand above the first row."""
    width: int
    line_bytes: int

    def read(self, numeric: Sequence[int], decimal: str) -> pd.DataFrame:
        """Columns by their place: those of `numeric` as numbers, and the others as text.

        If that fails, all is read again as text, in one pass that knows the row of each fault.
        """
        with suppress(pa.ArrowInvalid, _BrokenRow):
            return self._join(self._in_pieces(numeric, decimal), numeric)
        with opened(self.path) as stream:
            batches = self._parse(stream, self._as_numbers((), "."), self.skipped, self._block_bytes)
            return self._join(((batch, _numbers(batch, ())) for batch in batches), ())

    def _in_pieces(self, numeric: Sequence[int], decimal: str) -> Iterator[_Block]:
        """A few pieces at a time. Arrow's own threads take half as much CPU again, and stop at no limit."""
        conversion, text = self._as_numbers(numeric, decimal), self._others(numeric)

        def parse(piece: bytes, skipped: int) -> list[_Block]:
            batches = list(self._parse(pa.py_buffer(piece), conversion, skipped, len(piece) + 1))
            # A cut inside quotes leaves a short row or, in the last column, a value that ends with the line.
            if any(str(batch[self.width - 1][-1].as_py()).endswith("\n") for batch in batches if len(batch)):
                raise pa.ArrowInvalid("The piece ends inside quotes")
            return [(batch.select(text), _numbers(batch, numeric)) for batch in batches]

        threads, skipped = min(cores(), _MOST_THREADS), self.skipped
        pending: deque[Future[list[_Block]]] = deque()
        with (
            opened(self.path) as stream,
            io.BufferedReader(stream) as file,
            ThreadPoolExecutor(threads) as pool,
        ):
            while piece := file.read(self._block_bytes) + file.readline(LINE.most):
                pending.append(pool.submit(parse, piece, skipped))
                skipped = 0
                if len(pending) > threads:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()

    def _parse(
        self,
        source: pa.NativeFile | pa.Buffer,
        conversion: csv.ConvertOptions,
        skipped: int,
        block_bytes: int,
    ) -> Iterator[pa.RecordBatch]:
        ragged = []

        def on_ragged(row: csv.InvalidRow) -> str:
            if not has_content(row.text) or (is_comment(row.text) and row.actual_columns == 1):
                return "skip"
            ragged.append(row)
            return "error"

        names = list(map(str, range(self.width)))
        reading = csv.ReadOptions(
            column_names=names, skip_rows=skipped, block_size=block_bytes, use_threads=False
        )
        dialect = csv.ParseOptions(
            delimiter=self.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged,
        )
        try:
            yield from csv.open_csv(source, reading, dialect, conversion)
        except pa.ArrowInvalid:
            if not ragged:
                raise
            row = ragged[0]
            cause = f"Row {row.number} has {row.actual_columns} fields, not {self.width}: {row.text[:60]!r}."
            remedy = f"Complete or remove it, and put quotes around values that hold {self.delimiter!r}."
            raise _BrokenRow(cause, remedy, file=self.path) from None

    def _join(self, blocks: Iterable[_Block], numeric: Sequence[int]) -> pd.DataFrame:
        texts, numbers, rows = [], [], 0
        for text, values in blocks:
            rows += len(text)
            check_size(rows, self.width, self.path)
            texts.append(text)
            numbers.append(values)
        if not rows:
            return pd.DataFrame(columns=range(self.width))
        columns = dict(zip(self._others(numeric), pa.Table.from_batches(texts).columns, strict=True))
        if self.width - 1 in columns:
            self._refuse_open_quote(columns[self.width - 1])
        arrays = {at: pd.arrays.ArrowExtensionArray(column) for at, column in columns.items()}
        if not numeric:
            return pd.DataFrame(arrays, copy=False)
        pa.default_memory_pool().release_unused()  # the parser's, which would add a third to the peak
        # One block of numbers: pandas is slow with thousands of separate columns.
        frame = pd.DataFrame(np.concatenate(numbers, axis=1).T, columns=numeric, copy=False)
        for at, array in arrays.items():
            frame.insert(at, at, array)
        return frame

    def _refuse_open_quote(self, last: pa.ChunkedArray) -> None:
        """A quote left open in the last column swallows the rows below it, and the parser sees no fault."""
        if pc.any(broken := pc.match_substring(last, "\n")).as_py():
            like_a_row = pc.greater_equal(pc.count_substring(last, self.delimiter), self.width - 1)
            if (at := pc.index(pc.and_(broken, like_a_row), True).as_py()) >= 0:
                cause = (
                    f"A quote in row {self.skipped + 1 + at} is not closed, and takes in the rows below it."
                )
                raise Refusal(cause, "Close or remove the quote.", file=self.path)

    def _as_numbers(self, numeric: Sequence[int], decimal: str) -> csv.ConvertOptions:
        types = dict.fromkeys(map(str, range(self.width)), pa.string())
        types |= dict.fromkeys(map(str, numeric), pa.float64())
        return csv.ConvertOptions(column_types=types, null_values=NO_NUMBER, decimal_point=decimal)

    def _others(self, numeric: Sequence[int]) -> list[int]:
        return np.delete(np.arange(self.width), list(numeric)).tolist()

    @property
    def _block_bytes(self) -> int:
        return min(max(_BLOCK_ROWS * self.line_bytes, _LEAST_BLOCK_BYTES), _MOST_BLOCK_BYTES)


def _numbers(batch: pa.RecordBatch, numeric: Sequence[int]) -> Floats:
    if not numeric:
        return np.empty((0, len(batch)))
    return np.asarray(batch.select(numeric).to_tensor(null_to_nan=True, row_major=False)).T
