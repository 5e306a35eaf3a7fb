"""Fixed-point matrices in the integers modulo 2^64. Unsigned words wrap, so every machine gets the same bits."""

from collections.abc import Callable
from functools import partial
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unpooled.arrays import Floats, Words
from unpooled.cores import cores, in_parallel

BAND, TERMS = 32, 512
"""The rows and columns of a left factor that are multiplied at once, and fit in the processor's cache."""
WORTH_COMPILING = 2**28
"""Multiplications. Below this, numpy has finished before numba has loaded."""


def encode(values: Floats, bits: int) -> Words:
    """Round to `bits` fractional bits, in two's complement. Raises if a value needs more than 62 bits."""
    scaled = values * 2.0**bits
    if not -(2.0**62) < scaled.min(initial=0) <= scaled.max(initial=0) < 2.0**62:
        raise OverflowError(f"A value does not fit in a word with {bits} fractional bits.")
    return np.rint(scaled, out=scaled).astype(np.int64).view(np.uint64)


def decode(words: Words, bits: int) -> Floats:
    return np.multiply(words.view(np.int64), 2.0**-bits)


def product(left: NDArray[np.integer], right: Words, *, lower: bool = False) -> Words:
    """`left @ right`. With `lower`, only the lower triangle is right, for half the work."""
    (rows, terms), columns = left.shape, right.shape[1]
    add_product, workers = _multiplier(rows * terms * columns), min(cores(), 1 + rows // BAND)
    result = np.zeros((_padded(rows), _padded(columns)), np.uint64)
    bands = [slice(top, top + BAND) for top in range(0, rows, BAND)]

    def add_bands(x: Words, y: Words, worker: int) -> None:
        for band in bands[worker::workers]:
            add_product(x[band], y[: band.stop] if lower else y, result[band])

    for start in range(0, terms, TERMS):
        in_parallel(partial(add_bands, _strip(left, start), _strip(right.T, start)), range(workers))
    return result[:rows, :columns]


def gram(rows: Words) -> Words:
    """The lower triangle of `rows @ rows.T`, packed."""
    return pack(product(rows, rows.T, lower=True))


def triangle(side: int) -> int:
    """The number of entries on and below the diagonal."""
    return side * (side + 1) // 2


def pack(square: NDArray[Any]) -> NDArray[Any]:
    """The lower triangle, row by row."""
    return square[np.tri(len(square), dtype=bool)]


def unpack(packed: Words) -> Words:
    """The symmetric matrix with this lower triangle."""
    side = isqrt(2 * len(packed))
    square = np.empty((side, side), np.uint64)
    lower = np.tri(side, dtype=bool)
    square[lower] = square.T[lower] = packed
    return square


def _multiplier(multiplications: int) -> Callable[[Words, Words, Words], None]:
    if multiplications < WORTH_COMPILING:
        return _add_product
    from unpooled.secure.svd.kernel import add_product

    return add_product


def _add_product(left: Words, right: Words, total: Words) -> None:
    total[:, : len(right)] += np.einsum("it,jt->ij", left, right)


def _strip(matrix: NDArray[np.integer], start: int) -> Words:
    """`TERMS` columns as contiguous words, with rows of zeros added as the kernel needs."""
    columns = matrix[:, start : start + TERMS]
    strip = np.zeros((_padded(len(matrix)), columns.shape[1]), np.uint64)
    strip[: len(matrix)] = columns
    return strip


def _padded(length: int) -> int:
    return length + -length % 4
