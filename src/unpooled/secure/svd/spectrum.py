"""The result of a decomposition, and the judgement of a rank against the spectrum."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unpooled.arrays import Floats
from unpooled.errors import SharedRefusal
from unpooled.secure.svd.precision import uncertainty

Rank = int | Callable[[Floats], int]
"""How many vectors to keep, or a function that chooses this from all singular values, largest first."""

MARGIN = 8
"""An eigenvalue, or a gap between two, counts only if it is this many times its uncertainty."""


@dataclass(frozen=True)
class Decomposition:
    """The top of a singular value decomposition, as far as one party may know it."""

    rank: int
    tied: bool | None = None
    """Two of the first `rank + 1` values are too close for their vectors to be told apart; for the readers."""
    values: Floats | None = None
    """(rank,), largest first; for the readers."""
    vectors: Floats | None = None
    """(length, rank), orthonormal, with arbitrary signs; for the readers."""
    spectrum: Floats | None = None
    """All singular values, those below the noise floor as zero; for seat D."""


def judge(eigenvalues: Floats, divisor: float, rank: Rank) -> Decomposition:
    """Spectrum, rank and ties from the scaled Gram matrix's eigenvalues, largest first."""
    floor = MARGIN * uncertainty(eigenvalues)
    spectrum = np.sqrt(np.where(eigenvalues > floor, eigenvalues, 0)) * divisor
    if not spectrum.any():
        raise SharedRefusal("The matrix to decompose is empty or all zero.", "Check what the filters leave.")
    kept = int(rank(spectrum) if callable(rank) else rank)
    if not 0 < kept <= np.count_nonzero(spectrum):
        # Every party may hear this, so it does not say what the data's own rank is.
        raise SharedRefusal(
            f"The data does not support a rank of {kept}: vectors at the noise floor are arbitrary.",
            "Set a lower `rank`: at least 1, and below the numbers of people and of features.",
        )
    close = -np.diff(eigenvalues) <= floor[:-1]
    return Decomposition(kept, bool(close[:kept].any()), spectrum=spectrum)
