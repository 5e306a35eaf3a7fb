"""Pooled means and variances of genes, from the sites' sums and sums of squares."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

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
    """Arrays (blocks, genes), where a block is a cell type or all there is. Zero for a party that may not read."""

    mean: Floats
    squares: Floats
    """The sum of squared deviations; exactly zero for a constant gene."""


async def known_sum(
    consortium: Consortium, disclosure: Disclosure, values: ArrayLike, bound: float = LARGEST_TOTAL
) -> NDArray[Any]:
    """A `sum` that gives zeros in place of None, so that a party that may not read it keeps in step."""
    total = await consortium.sum(disclosure, values, bound=bound, precision=PRECISION)
    return np.zeros_like(values) if total is None else total


async def pooled_moments(
    consortium: Consortium, disclosure: Disclosure, blocks: Iterable[Floats], samples: ArrayLike
) -> Moments:
    """`blocks` are (own samples, genes), zero where a gene is not eligible; `samples` are their pooled counts."""
    own = np.stack([power_sums(block) for block in blocks], axis=1)
    total, total_squares = await known_sum(consortium, disclosure, own)
    mean = total / np.maximum(np.reshape(samples, (len(total), -1)), 1)
    return Moments(mean, centred_squares(total_squares, total * mean))


def power_sums(values: Floats) -> Floats:
    """(samples, genes) to (2, genes): the sum and the sum of squares."""
    return np.stack([values.sum(axis=0), np.einsum("ij,ij->j", values, values)])


def centred_squares(squares: Floats, of_mean: Floats) -> Floats:
    """The difference, or zero where that is only rounding."""
    difference = squares - of_mean
    return np.where(difference > 1e-11 * (squares + 1), difference, 0.0)
