"""Cuts a cells-by-genes matrix, however it is stored, into small blocks that threads can read side by side."""

import gzip
import io
import itertools
import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from unpooled.arrays import Integers

BLOCK_VALUES = 2**19
"""A block of this many values stays in the processor's cache between being read, checked and added."""

_DISORDER = "the sparse matrix's pointers are out of order"

Numbers = NDArray[Any]
Region = tuple[slice, ...]


@dataclass(frozen=True)
class Entries:
    """Values with their coordinates, each (entries,), which stand for `covers` stored values."""

    rows: Numbers
    columns: Numbers
    values: Numbers
    covers: int


@dataclass(frozen=True)
class Runs:
    """A stretch of a CSR or CSC matrix: line `first + i` holds `values[bounds[i] : bounds[i + 1]]`."""

    by_row: bool
    first: int
    bounds: Integers
    indices: Numbers
    values: Numbers

    @property
    def lines(self) -> Integers:
        return self.first + np.arange(len(self.bounds) - 1)

    @property
    def covers(self) -> int:
        return len(self.values)


Reads = Iterator[Callable[[], Entries | Runs]]
"""A function for each block, which reads it. They may be called in any thread and in any order."""


@dataclass(frozen=True)
class Compressed:
    """A CSR or CSC matrix whose three arrays are in memory, in HDF5 or in zarr."""

    by_row: bool
    shape: tuple[int, int]
    data: Any
    indices: Any
    indptr: Any

    @property
    def size(self) -> int:
        return int(self.data.size)

    def reads(self) -> Reads:
        if self.indptr.shape != (self.shape[0 if self.by_row else 1] + 1,) or self.indptr[0] != 0:
            raise ValueError(_DISORDER)
        matching = self.data.shape == self.indices.shape == (self.indptr[-1],)
        if not matching or self.indices.dtype.kind not in "iu":
            raise ValueError("the sparse matrix's arrays do not match")
        if _lacks_chunks(self.data) or _lacks_chunks(self.indices):
            raise ValueError("parts of the sparse matrix are missing")
        chunk = max(_chunk(self.data), _chunk(self.indices))
        if min(*chunk, self.size) >= 2**31:
            raise ValueError("its chunks are too large to be read one at a time")
        read_values, read_indices = _reader(self.data), _reader(self.indices)

        def read(first: int, bounds: Integers, region: Region) -> Runs:
            start, stop = region[0].start, region[0].stop
            line, last = int(bounds.searchsorted(start, "right")) - 1, bounds.searchsorted(stop)
            within = bounds[line : last + 1].clip(start, stop) - start
            return Runs(self.by_row, first + line, within, read_indices(region), read_values(region))

        # The pointers too are read in blocks, since there may be many millions.
        for first in range(0, self.indptr.shape[0] - 1, BLOCK_VALUES):
            bounds = np.asarray(self.indptr[first : first + BLOCK_VALUES + 1], dtype=np.int64)
            if (bounds[1:] < bounds[:-1]).any() or bounds[-1] > self.size:
                raise ValueError(_DISORDER)
            if bounds[0] < bounds[-1]:
                for region in _grid((slice(int(bounds[0]), int(bounds[-1])),), _tile(self.data.shape, chunk)):
                    yield partial(read, first, bounds, region)


@dataclass(frozen=True)
class Dense:
    """A two-dimensional array in memory, in HDF5 or in zarr."""

    array: Any

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reads(self) -> Reads:
        read_tile = _reader(self.array)

        def read(region: Region) -> Entries:
            tile = read_tile(region).ravel()
            found = np.flatnonzero(tile != 0)
            width = region[1].stop - region[1].start
            rows = found // width
            columns = found - rows * width
            return Entries(rows + region[0].start, columns + region[1].start, tile[found], tile.size)

        whole = tuple(slice(0, length) for length in self.shape)
        return (partial(read, region) for region in _grid(whole, _tile(self.shape, _chunk(self.array))))


@dataclass(frozen=True)
class MatrixMarket:
    """A Matrix Market file in coordinate form, which may be gzipped."""

    path: Path
    shape: tuple[int, int]
    size: int
    cells_in_columns: bool

    def reads(self) -> Reads:
        seen = 0
        with (gzip.open if self.path.suffix == ".gz" else open)(self.path, "rb") as file:
            next(line for line in file if line.strip() and not line.startswith(b"%"))
            while text := (file.read(16 * BLOCK_VALUES) + file.readline()).strip():
                seen += (count := text.count(b"\n") + 1)
                yield partial(self._parse, text, count)
        if seen != self.size:
            raise ValueError(f"it has {seen:,} entries and its header promises {self.size:,}")

    def _parse(self, text: bytes, count: int) -> Entries:
        """Parse some lines as a file of their own, and as real numbers, so that no fraction is cut off."""
        from scipy.io import mmread

        height, width = self.shape[::-1] if self.cells_in_columns else self.shape
        header = f"%%MatrixMarket matrix coordinate real general\n{height} {width} {count}\n"
        part = mmread(io.BytesIO(b"".join([header.encode(), text, b"\n"])), spmatrix=False)
        rows, columns = (part.col, part.row) if self.cells_in_columns else (part.row, part.col)
        return Entries(rows, columns, part.data, part.nnz)


Matrix = Compressed | Dense | MatrixMarket


def _chunk(array: Any) -> tuple[int, ...]:
    return getattr(array, "chunks", None) or (1,) * len(array.shape)


def _tile(shape: tuple[int, ...], chunk: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of a block of about `BLOCK_VALUES`, in whole chunks so that none is decompressed twice."""
    tile = list(chunk)
    for axis in reversed(range(len(shape))):
        fitting = min(BLOCK_VALUES // math.prod(tile), math.ceil(shape[axis] / chunk[axis]))
        tile[axis] *= max(fitting, 1)
    return tuple(tile)


def _grid(region: Region, steps: tuple[int, ...]) -> Iterator[Region]:
    """`region`, cut at every multiple of `steps`."""
    cuts = [
        [
            slice(max(start, span.start), min(start + step, span.stop))
            for start in range(span.start - span.start % step, span.stop, step)
        ]
        for span, step in zip(region, steps, strict=True)
    ]
    return itertools.product(*cuts)


def _lacks_chunks(array: Any) -> bool:
    """Zarr reads a chunk that was lost in copying as zeros. Only a short last chunk may really be all zero."""
    stored = getattr(array, "nchunks_initialized", None)
    return stored is not None and stored * array.chunks[0] < array.size - 100


def _reader(array: Any) -> Callable[[Region], Numbers]:
    if isinstance(array, h5py.Dataset) and array.compression == "gzip":
        whole = math.prod(math.ceil(n / step) for n, step in zip(array.shape, array.chunks, strict=True))
        only_gzip = array.id.get_create_plist().get_nfilters() == 1 + array.shuffle
        if only_gzip and array.id.get_num_chunks() == whole:
            return partial(_inflate, array, array.chunks, array.dtype, array.shuffle)
    return lambda region: np.asarray(array[region])


def _inflate(
    dataset: h5py.Dataset, chunk: tuple[int, ...], dtype: np.dtype[Any], shuffled: bool, region: Region
) -> Numbers:
    """`dataset[region]`, decompressed outside the lock that lets HDF5 serve one thread at a time."""
    tile = np.empty([span.stop - span.start for span in region], dtype)
    chunk_bytes = math.prod(chunk) * dtype.itemsize
    for part in _grid(region, chunk):
        corner = tuple(span.start - span.start % step for span, step in zip(part, chunk, strict=True))
        skipped_filters, stored = dataset.id.read_direct_chunk(corner)
        if skipped_filters:
            return dataset[region]
        raw = np.frombuffer(zlib.decompress(stored, bufsize=chunk_bytes), np.uint8)
        if shuffled:
            raw = np.stack(list(raw.reshape(dtype.itemsize, -1)), axis=1)
        origin = tuple(span.start for span in region)
        tile[_from(origin, part)] = raw.view(dtype).reshape(chunk)[_from(corner, part)]
    return tile


def _from(origin: tuple[int, ...], region: Region) -> Region:
    return tuple(slice(span.start - at, span.stop - at) for span, at in zip(region, origin, strict=True))
