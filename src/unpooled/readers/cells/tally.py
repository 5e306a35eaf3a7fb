"""The inner loop of summing a large sparse matrix. Importing this imports numba."""

import numpy as np
from numba import njit

from unpooled.arrays import Integers, Mask
from unpooled.readers.cells.blocks import Numbers


@njit(cache=True, nogil=True)
def tally(
    table: Numbers, spans: Integers, offsets: Numbers, indices: Numbers, counts: Numbers, carried: Mask
) -> None:
    """Add bytes to a flat `table` of bytes, and mark in `carried` each entry that made its sum wrap.

    For each `(start, stop, origin)` of `spans`, `counts[start:stop]` go to `origin + offsets[indices[start:stop]]`.
    What falls past the end of the table is dropped. The caller checks `indices`.
    """
    for line in range(len(spans)):
        start, stop, origin = spans[line]
        sums = table[origin:]
        # Unsigned, since numba would otherwise test each index for Python's counting from the end.
        for entry in range(np.uint64(start), np.uint64(stop)):
            at = offsets[np.uint32(indices[entry])]
            if at < len(sums):
                total = sums[at] + counts[entry]
                sums[at], carried[entry] = total, total > 255
