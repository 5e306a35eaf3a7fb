"""Pooled means and variances of genes, from the sites' sums and sums of squares."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unpooled.arrays import Floats
from unpooled.secure.consortium import Consortium
from unpooled.secure.disclosure import Disclosure, Readers

MEMBERS = Readers.LEAD | Readers.SITES
"""Everyone but the parties that only fill a role."""

GENE_TOTALS = Disclosure(
    "gene-totals",
    "The sum, and the sum of squares, of each eligible gene's expression over all people.",
    "sum",
    Readers.LEAD,
)

LARGEST_TOTAL = 1e13
PRECISION = 1e-15


@dataclass(frozen=True)
class Moments:
    """Arrays (..., genes). Zero for a party that may not read."""

    mean: Floats
    squares: Floats
    """The sum of squared deviations; exactly zero for a constant gene."""

    @classmethod
    def of(cls, sums: Floats, samples: ArrayLike) -> Self:
        """From the `power_sums` of so many `samples`, whose shape broadcasts against the means."""
        total, squares = sums
        mean = total / np.maximum(samples, 1)
        centred = squares - total * mean
        return cls(mean, np.where(centred > 1e-11 * (squares + 1), centred, 0.0))  # less is only rounding


async def known_sum(
    consortium: Consortium, disclosure: Disclosure, values: ArrayLike, bound: float = LARGEST_TOTAL
) -> NDArray[Any]:
    """A `sum` that gives zeros in place of None, so that a party that may not read it keeps in step."""
    total = await consortium.sum(disclosure, values, bound=bound, precision=PRECISION)
    return np.zeros_like(values) if total is None else total


async def pooled_moments(
    consortium: Consortium, disclosure: Disclosure, sums: Floats, samples: ArrayLike
) -> Moments:
    """From this site's `power_sums` (2, ..., genes), and the pooled numbers of `samples` behind them."""
    return Moments.of(await known_sum(consortium, disclosure, sums), samples)


def power_sums(values: Floats) -> Floats:
    """(..., samples, genes) to (2, ..., genes): the sum and the sum of squares."""
    return np.stack([values.sum(axis=-2), np.einsum("...ij,...ij->...j", values, values)])
