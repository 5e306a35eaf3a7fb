"""Real numbers as integers modulo 2^64 or, where that cannot hold range and precision, 2^128. No I/O."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from unpooled.arrays import Words

_WORD = 2.0**64


@dataclass(frozen=True)
class FixedPoint:
    """`x` is `round(x * 2^fraction_bits)`. Encoded arrays have shape (words, n), low word first."""

    words: int
    fraction_bits: int | None
    """None for integers, which are exact."""

    @classmethod
    def holding(cls, total: float, precision: float | None) -> Self:
        """The smallest format for sums up to `total` in size, in steps of `precision` or finer."""
        spare_bits = 62 - math.ceil(math.log2(max(total, 2.0**-900)))
        needed = 0 if precision is None else math.ceil(-math.log2(precision))
        if needed <= spare_bits:
            return cls(1, None if precision is None else spare_bits)
        if precision is None or needed > spare_bits + 64:
            raise ValueError(f"sums up to {total:g} do not fit in steps of {precision or 1:g}")
        return cls(2, needed)

    def encode(self, values: NDArray[Any]) -> Words:
        if self.fraction_bits is None:
            return values.astype(np.int64).reshape(1, -1).view(np.uint64)
        scaled = np.multiply(values, 2.0**self.fraction_bits, dtype=np.float64).reshape(1, -1)
        np.rint(scaled, out=scaled)
        if self.words == 1:
            return scaled.astype(np.int64).view(np.uint64)
        # The low part is signed, because a float cannot hold 2^64 less a little. It is exact.
        high = np.rint(scaled / _WORD)
        low = np.subtract(scaled, high * _WORD, out=scaled)
        borrowed = low < 0
        low[low == _WORD / 2] = -_WORD / 2  # the same word, within the range of int64
        encoded = np.concatenate([low, high], dtype=np.int64, casting="unsafe")
        encoded[1:] -= borrowed
        return encoded.view(np.uint64)

    def decode(self, encoded: Words) -> NDArray[Any]:
        low, *high = encoded.view(np.int64)
        if self.fraction_bits is None:
            return low
        whole = (high[0] + (low < 0)) * _WORD + low if high else low
        return whole * 2.0**-self.fraction_bits


def add(total: Words, term: Words) -> None:
    """Add `term` to `total` in place. Words carry, or their separate sums would say more than the whole."""
    total += term
    if len(total) == 2:
        total[1] += total[0] < term[0]


def subtract(total: Words, term: Words) -> None:
    if len(total) == 2:
        total[1] -= total[0] < term[0]
    total -= term
