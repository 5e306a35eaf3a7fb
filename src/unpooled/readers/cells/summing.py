"""Adds the rows of a matrix into one table of sums, on all cores, checking that every value is a count."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event, Lock

import numpy as np
from scipy.sparse._sparsetools import csr_todense

from unpooled.arrays import Integers
from unpooled.cores import cores
from unpooled.readers.cells.blocks import Entries, Matrix, Numbers, Reads, Runs

LARGEST_COUNT = 2**36
"""Times the limit on cells, this still fits 63 bits."""
MOST_THREADS = 16
"""Each holds a block, and more would only wait for the disk."""
_LARGEST_NARROW = 2**31 - 1


class NotCounts(Exception):
    """A matrix holds a value that is no count. The message says which."""


def check_counts(values: Numbers) -> None:
    if values.dtype.kind not in "iuf":
        raise NotCounts(f"values of type {values.dtype}")
    if not values.size:
        return
    if not (low := values.min()) >= 0:
        raise NotCounts(f"the value {low:g}")
    if (high := float(values.max())) > LARGEST_COUNT:
        raise NotCounts(f"the value {high:g}")
    if values.dtype.kind == "f" and (fractional := np.rint(values) != values).any():
        raise NotCounts(f"the value {values[fractional][0]!s}")


def check_first_values(matrix: Matrix) -> None:
    """Raise `NotCounts` unless the first block that is not all zero holds counts."""
    for read in matrix.reads():
        check_counts(values := read().values)
        if values.any():
            return


class Sums:
    """One table that all threads add to, so that memory does not grow with their number.

    Adding waits on memory, so the sums have 32 bits, which is twice as fast, until one might need more.
    """

    def __init__(self, groups: int, genes: int) -> None:
        """There must be fewer than 2^31 sums."""
        self._shape, self._spare = (groups, genes), groups * genes
        self._flat: Numbers = np.zeros(self._spare + 1, np.int32)  # The last takes whatever is left out.
        self._room: float = _LARGEST_NARROW
        """So much can be added, even all to one sum."""
        self._booking = Lock()
        self._threads = min(cores(), MOST_THREADS)
        self._locks = [Lock() for _ in range(2 * self._threads)]
        # Once glibc has seen so large an array freed, it keeps a block's memory for the next block instead of
        # returning it to the system, which would double the time.
        np.empty(16_000_000, np.uint8)

    def table(self) -> Numbers:
        """(groups, genes): int32 if each group's total fits, so that adding up genes is safe, and else int64."""
        sums = self._flat[:-1].reshape(self._shape)
        fits = sums.sum(axis=1, dtype=np.float64).max(initial=0) <= _LARGEST_NARROW
        return sums.astype(np.int32 if fits else np.int64, copy=False)

    def add(self, matrix: Matrix, groups: Numbers, genes: Numbers, advance: Callable[[float], None]) -> None:
        """Add `matrix[i, j]` to `table[groups[i], genes[j]]`. A place of -1 is checked but not added."""
        if matrix.shape != (len(groups), len(genes)):
            raise ValueError(f"a matrix of {matrix.shape} has {len(groups)} cells and {len(genes)} genes")
        rows = _Axis(groups, *self._shape, spare=self._spare)
        columns = _Axis(genes, self._shape[1], 1, spare=self._spare)

        def add_block(block: Entries | Runs) -> bool:
            check_counts(block.values)
            if not self._book(_total(block)):
                return False
            if isinstance(block, Entries):
                self._add_entries(block, rows, columns)
            else:
                self._add_runs(block, *((rows, columns) if block.by_row else (columns, rows)))
            advance(block.covers)
            return True

        reads = matrix.reads()
        while waiting := _for_each_block(reads, add_block, self._threads):
            self._make_room(sum(map(_total, waiting)))
            for block in waiting:
                add_block(block)

    def _book(self, total: float) -> bool:
        with self._booking:
            if fits := total <= self._room:
                self._room -= total
        return fits

    def _make_room(self, needed: float) -> None:
        """While no thread adds. Room for a quarter of the range keeps these pauses few."""
        self._flat[self._spare] = 0
        self._room = _LARGEST_NARROW - int(self._flat.max())
        if self._room < max(needed, _LARGEST_NARROW / 4):
            self._flat, self._room = self._flat.astype(np.int64), math.inf

    def _add_entries(self, block: Entries, rows: "_Axis", columns: "_Axis") -> None:
        at = np.minimum(rows.offsets_at(block.rows) + columns.offsets_at(block.columns), self._spare)
        counts = block.values.astype(self._flat.dtype)
        with self._locks[0]:
            _add_spans(self._flat, at, counts, np.array([[0, len(counts)]]))

    def _add_runs(self, block: Runs, lines: "_Axis", within: "_Axis") -> None:
        """Lines with different places never meet in the table, so each lock guards a share of the places."""
        these = slice(block.first, block.first + len(block.bounds) - 1)
        at = np.repeat(lines.offsets[these], np.diff(block.bounds))
        at += within.offsets_at(block.indices)
        if within.leaves_out:
            np.minimum(at, self._spare, out=at)
        counts = block.values.astype(self._flat.dtype)
        spans = np.column_stack([block.bounds[:-1], block.bounds[1:]])
        guards = np.where(lines.places[these] < 0, -1, lines.places[these] % len(self._locks))
        waiting = set(guards.tolist()) - {-1}
        while waiting:
            guard = min(waiting, key=lambda each: self._locks[each].locked())
            guarded = spans[guards == guard]
            with self._locks[guard]:
                _add_spans(self._flat, at, counts, guarded)
            waiting.remove(guard)


def _total(block: Entries | Runs) -> float:
    return float(block.values.sum(dtype=np.float64))


class _Axis:
    """Where each row, or each column, of a matrix goes in the table, and so how far along the flat table."""

    def __init__(self, places: Numbers, length: int, stride: int, *, spare: int) -> None:
        if places.max(initial=-1) >= length:
            raise IndexError("a place lies outside the table")
        self.places = places
        self.leaves_out = bool((places < 0).any())
        self.offsets = places.astype(np.uint32)
        self.offsets *= stride
        self.offsets[places < 0] = spare
        self._unmoved = stride == 1 and np.array_equal(self.offsets, np.arange(len(places)))

    def offsets_at(self, indices: Numbers) -> Numbers:
        """Indices come from the file, and this check is all that keeps them inside the table."""
        if indices.size and (indices.min() < 0 or indices.max() >= len(self.offsets)):
            raise ValueError("an index lies outside the matrix")
        if self._unmoved:
            return indices.astype(np.uint32)
        return self.offsets.take(indices.astype(np.intp), mode="wrap")  # The mode that checks least.


def _add_spans(flat: Numbers, at: Numbers, counts: Numbers, spans: Integers) -> None:
    """`np.add.at(flat, at[start:stop], counts[start:stop])` for each of the ascending `spans`, without the GIL.

    scipy's kernel adds the rows of a CSR matrix into a dense one, and checks no bounds. With a width of 0, all
    rows land on `flat`. With the spans in descending order, the rows between them are empty.
    """
    pointers = spans[::-1].ravel().astype(np.int32)
    csr_todense(len(pointers) - 1, 0, pointers, at.view(np.int32), counts, flat)


def _for_each_block(
    reads: Reads, use: Callable[[Entries | Runs], bool], threads: int
) -> list[Entries | Runs]:
    """Each thread takes the next block only when it is free. Returns the blocks that `use` turned down.

    Such a block, an error or an interrupt stops them all.
    """
    turn, stop, turned_down = Lock(), Event(), []

    def work() -> None:
        try:
            while not stop.is_set():
                with turn:
                    read = next(reads, None)
                if read is None:
                    return
                if not use(block := read()):
                    turned_down.append(block)
                    return
        finally:
            stop.set()

    with ThreadPoolExecutor(threads) as pool:
        others = [pool.submit(work) for _ in range(threads - 1)]
        work()
    for other in others:
        other.result()
    return turned_down
