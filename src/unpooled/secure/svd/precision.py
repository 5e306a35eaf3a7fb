"""How many fractional bits each quantity has, and the error that follows.

The matrix is scaled to a norm of at most 1 / 1.5, so no entry of its Gram matrix, rotated or not, passes
1 / 2.25. With 63 fractional bits that stays below 2^62, as truncation demands.
"""

from math import frexp, sqrt

from unpooled.arrays import Floats
from unpooled.limits import SITES

ROW_BITS = 31
"""The sites' rows, and the eigenvectors."""
PRODUCT_BITS = 2 * ROW_BITS + 1
"""A product before truncation. The seats' parts add up to twice the product, which is the extra bit."""
ROTATION_BITS = 27
"""The blinding rotation, and so also the bits that every truncation drops."""
GRAM_BITS = PRODUCT_BITS - ROTATION_BITS
"""The Gram matrix. Its rounding error is absolute and the rotation's is relative, so it gets more bits."""

LARGEST_SUM_OF_SQUARES = 1e18
"""At one site."""
SUM_OF_SQUARES_STEP = 1e-15


def divisor(sum_of_squares: float) -> float:
    """What to divide the matrix by: 1.5 times its norm, after the square is rounded up to a power of two."""
    _, exponent = frexp(sum_of_squares + SITES.most * SUM_OF_SQUARES_STEP)
    return 1.5 * sqrt(2.0**exponent)


def uncertainty(eigenvalues: Floats) -> Floats:
    """A bound on the error that rounding leaves in each eigenvalue (n,) of the scaled Gram matrix."""
    spread = 2 * sqrt(len(eigenvalues)) + 4  # the norm of a random symmetric matrix of unit variance
    return spread * (2.0**-GRAM_BITS + 2.0**-ROTATION_BITS * abs(eigenvalues))
