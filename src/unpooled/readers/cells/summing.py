"""Adds the rows of a matrix into one table of sums, on all cores, checking that every value is a count."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from threading import Event, Lock

import numpy as np

from unpooled.arrays import Integers
from unpooled.cores import cores
from unpooled.readers.cells.blocks import Entries, Matrix, Numbers, Reads, Runs

LARGEST_COUNT = 2**36
"""Times the limit on cells, this still fits 63 bits."""
MOST_THREADS = 16
"""Each holds a block, and more would only wait for the disk."""
LARGE = 2**25
"""From so many values, sparse matrices repay the time that numba takes to load."""
_LARGEST_NARROW = 2**31 - 1


class NotCounts(Exception):
    """A matrix holds a value that is no count. The message says which."""


def _check_kind(values: Numbers) -> None:
    if values.dtype.kind not in "iuf":
        raise NotCounts(f"values of type {values.dtype}")


def check_counts(values: Numbers) -> None:
    _check_kind(values)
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

    Adding waits on memory. So the sums have 32 bits until one might need more, and the small counts of a large
    sparse matrix go first to a table of bytes, which stays in the processor's cache.
    """

    def __init__(self, groups: int, genes: int, values: int) -> None:
        """For adding so many stored `values` in all, to fewer than 2^31 sums."""
        self._large = values >= LARGE
        self._shape, self._spare = (groups, genes), groups * genes
        self._flat: Numbers = np.zeros(self._spare + 1, np.int32)  # The last takes whatever is left out.
        self._room: float = _LARGEST_NARROW
        """So much can be added, even all to one sum."""
        self._flat_lock = Lock()
        self._low_bytes = np.zeros(self._spare, np.uint8)
        self._threads = min(cores(), MOST_THREADS)
        self._byte_locks = [Lock() for _ in range(2 * self._threads)]
        # Once glibc has seen so large an array freed, it keeps a block's memory for the next block instead of
        # returning it to the system, which would double the time.
        np.empty(16_000_000, np.uint8)

    def finish(self) -> Numbers:
        """(groups, genes): int32 if each group's total fits, so that adding up genes is safe, and else int64."""
        self._make_room(255)
        sums = self._flat[:-1].reshape(self._shape)
        sums += self._low_bytes.reshape(self._shape)
        fits = sums.sum(axis=1, dtype=np.float64).max(initial=0) <= _LARGEST_NARROW
        return sums.astype(np.int32 if fits else np.int64, copy=False)

    def add(self, matrix: Matrix, groups: Numbers, genes: Numbers, advance: Callable[[float], None]) -> None:
        """Add `matrix[i, j]` to `table[groups[i], genes[j]]`. A place of -1 is checked but not added."""
        if matrix.shape != (len(groups), len(genes)):
            raise ValueError(f"a matrix of {matrix.shape} has {len(groups)} cells and {len(genes)} genes")
        rows = _Axis(groups, *self._shape, spare=self._spare)
        columns = _Axis(genes, self._shape[1], 1, spare=self._spare)

        def add_block(block: Entries | Runs) -> None:
            if isinstance(block, Entries):
                self._add(rows.offsets(block.rows) + columns.offsets(block.columns), block.values)
            else:
                add_runs = self._tally_runs if self._large else self._add_runs
                add_runs(block, *((rows, columns) if block.by_row else (columns, rows)))
            advance(block.covers)

        _for_each_block(matrix.reads(), add_block, self._threads)

    def _add(self, at: Integers, values: Numbers) -> None:
        check_counts(values)
        at, total = np.minimum(at, self._spare, out=at), float(values.sum(dtype=np.float64))
        with self._flat_lock:
            self._make_room(total)
            np.add.at(self._flat, at, values.astype(self._flat.dtype, copy=False))

    def _make_room(self, needed: float) -> None:
        """Widen the sums unless they can take `needed`. A quarter of the range to spare keeps searches few."""
        if needed > self._room:
            self._flat[self._spare] = 0
            self._room = _LARGEST_NARROW - int(self._flat.max())
            if self._room < max(needed, _LARGEST_NARROW / 4):
                self._flat, self._room = self._flat.astype(np.int64), math.inf
        self._room -= needed

    def _add_runs(self, block: Runs, lines: "_Axis", within: "_Axis") -> None:
        at = within.offsets(block.indices)
        at += np.repeat(lines.offsets(block.lines), np.diff(block.bounds))
        self._add(at, block.values)

    def _tally_runs(self, block: Runs, lines: "_Axis", within: "_Axis") -> None:
        """As `_add_runs`, but only carries, and values that are not bytes, reach the wide table."""
        _check_kind(block.values)
        with np.errstate(invalid="ignore"):
            small = block.values.astype(np.uint8)
        others = np.flatnonzero(small != block.values)
        small[others] = 0
        carries = self._tally(block, small, lines, within)

        entries = np.concatenate([others, carries])
        on_line = block.first + block.bounds.searchsorted(entries, "right") - 1
        at = within.offsets(block.indices[entries]) + lines.offsets(on_line)
        self._add(at, np.concatenate([block.values[others], np.full(len(carries), 256, np.int16)]))

    def _tally(self, block: Runs, small: Numbers, lines: "_Axis", within: "_Axis") -> Integers:
        """The entries that carry. Lines with different places never meet, so each lock guards a share of places."""
        from unpooled.readers.cells.tally import tally

        _check_indices(block.indices, len(within.places))
        indices = block.indices.astype(np.int32, copy=False)
        carries, found = np.empty(len(small) + 1, np.int64), 0
        spans = np.column_stack([block.bounds[:-1], block.bounds[1:], lines.offsets(block.lines)])
        places = lines.places[block.lines]
        guards = np.where(places < 0, -1, places % len(self._byte_locks))
        waiting = set(guards.tolist()) - {-1}
        while waiting:
            guard = min(waiting, key=lambda each: self._byte_locks[each].locked())
            guarded = spans[guards == guard]
            with self._byte_locks[guard]:
                found += tally(
                    self._low_bytes,
                    within.width,
                    guarded,
                    within.all_offsets,
                    indices,
                    small,
                    carries[found:],
                )
            waiting.remove(guard)
        return carries[:found]


class _Axis:
    """Where each row, or each column, of a matrix goes in the table, and so how far along the flat table."""

    def __init__(self, places: Numbers, length: int, stride: int, *, spare: int) -> None:
        if places.max(initial=-1) >= length:
            raise IndexError("a place lies outside the table")
        self.places, self.width = places, length * stride
        self._of_place = np.append(np.arange(length) * stride, spare)  # so that -1 leads to the spare

    def offsets(self, indices: Numbers) -> Integers:
        _check_indices(indices, len(self.places))
        if len(indices) > len(self.places):
            return self.all_offsets.take(indices).astype(np.int64)
        return self._of_place[self.places[indices]]

    @cached_property
    def all_offsets(self) -> Numbers:
        return self._of_place.astype(np.uint32)[self.places]


def _check_indices(indices: Numbers, length: int) -> None:
    """Indices come from the file, and this check is all that keeps them inside the table."""
    if indices.size and (indices.min() < 0 or indices.max() >= length):
        raise ValueError("an index lies outside the matrix")


def _for_each_block(reads: Reads, use: Callable[[Entries | Runs], None], threads: int) -> None:
    """Each thread takes the next block only when it is free. An error or an interrupt stops them all."""
    turn, stop = Lock(), Event()

    def work() -> None:
        try:
            while not stop.is_set():
                with turn:
                    read = next(reads, None)
                if read is None:
                    return
                use(read())
        finally:
            stop.set()

    with ThreadPoolExecutor(threads) as pool:
        others = [pool.submit(work) for _ in range(threads - 1)]
        work()
    for other in others:
        other.result()
