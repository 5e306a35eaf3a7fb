"""What PLIER takes from the singular values and vectors: its rank and its start."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unpooled.arrays import Floats
from unpooled.errors import SharedRefusal
from unpooled.secure.svd.local import TopVectors, eigensystem

MAX_AUTOMATIC_RANK = 100
"""Past this, directions lie so close that PLIER magnifies even rounding into other latent variables."""
NOISE_FLOOR = 1e-6
"""A direction with a smaller share of the variance is too close to the rounding in a secure `svd`."""


@dataclass(frozen=True)
class Factor:
    """A matrix F, (genes, columns), that stands in for the samples: F F' is Y Y', or the top of it."""

    matrix: Floats
    values: Floats
    """Its singular values, descending."""
    axes: TopVectors
    """Its right singular vectors."""

    @classmethod
    def of(cls, matrix: Floats) -> Self:
        squares, axes = eigensystem(matrix.T @ matrix)
        return cls(matrix, np.sqrt(np.maximum(squares, 0)), axes)

    def start(self, rank: int) -> Floats:
        """PLIER's first B, (rank, columns), signed so that each direction's heavier tail is positive.

        Loadings are clipped at zero, so the signs decide the result. These depend on Y Y' alone.
        """
        leading = self.axes(rank)
        directions = self.matrix @ leading
        skew = (directions * directions * directions).sum(axis=0)
        return np.ascontiguousarray((leading * np.copysign(self.values[:rank], skew)).T)


def check_rank(rank: int | None, samples: int, genes: int) -> None:
    if rank is not None and rank > (most := min(samples - 1, genes)):
        raise SharedRefusal(
            f"A rank of {rank} is more than {samples:,} samples and {genes:,} genes can support.",
            f"Set `rank` to {most} at most, or leave it out to have it chosen.",
        )


def choose_rank(asked: int | None, samples: int, genes: int, values: Floats) -> int:
    """The rank `asked` for, or else twice the number of singular `values` (descending) above the noise.

    PLIER doubles an elbow in second differences, which moves with rounding and with trailing zeros. The
    threshold here is Gavish and Donoho's (2014), a multiple of the median, which moves with neither.
    """
    usable = int((values**2 > NOISE_FLOOR * genes * (samples - 1)).sum())
    if asked is not None and asked > usable:
        cause = f"The data varies in fewer than {asked} directions, so it cannot support that rank."
        raise SharedRefusal(cause, "Lower `rank`, and check that no sample appears twice.")
    short, long = sorted((samples - 1, genes))
    aspect, median = short / long, np.median(np.pad(values, (0, short))[:short])
    signals = int((values > (0.56 * aspect**3 - 0.95 * aspect**2 + 1.82 * aspect + 1.43) * median).sum())
    return asked or min(2 * max(signals, 1), 9 * samples // 10, MAX_AUTOMATIC_RANK, usable)
