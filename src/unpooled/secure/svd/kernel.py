"""`ring._add_product`, compiled. Only large products load it."""

import numpy as np
from numba import njit

from unpooled.arrays import Words


@njit(cache=True, nogil=True)
def add_product(left: Words, right: Words, total: Words) -> None:
    """`total[:, :n] += left @ right.T`, for (m, terms) and (n, terms), where 4 divides m and n.

    Two rows meet four at a time, so that each word that is loaded serves several products.
    """
    for j in range(0, len(right), 4):
        for i in range(0, len(left), 2):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = np.uint64(0)
            for term in range(left.shape[1]):
                a, b = left[i, term], left[i + 1, term]
                r0, r1, r2, r3 = right[j, term], right[j + 1, term], right[j + 2, term], right[j + 3, term]
                a0, a1, a2, a3 = a0 + a * r0, a1 + a * r1, a2 + a * r2, a3 + a * r3
                b0, b1, b2, b3 = b0 + b * r0, b1 + b * r1, b2 + b * r2, b3 + b * r3
            for place, (upper, lower) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                total[i, j + place] += upper
                total[i + 1, j + place] += lower
