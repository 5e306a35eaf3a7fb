"""The inner loop of summing a large sparse matrix. Importing this imports numba."""

import numpy as np
from numba import njit

from unpooled.arrays import Integers
from unpooled.readers.cells.blocks import Numbers

CACHE_LINE = 64


@njit(cache=True, nogil=True)
def tally(
    table: Numbers,
    width: int,
    spans: Integers,
    offsets: Numbers,
    indices: Numbers,
    counts: Numbers,
    wrapped: Integers,
) -> int:
    """Add bytes to a flat `table` of bytes. Lists in `wrapped` the entries that made a sum wrap, and counts them.

    For each `(start, stop, origin)` of `spans`, `counts[start:stop]` go to `origin + offsets[indices[start:stop]]`,
    which is less than `width` further on. What falls past the end of the table is dropped. The caller checks `indices`.
    """
    listed = glimpsed = 0
    for line in range(len(spans)):
        start, stop, origin = spans[line]
        sums = table[origin:]
        if width < CACHE_LINE * (stop - start):
            # Asking for the whole row first lets the processor fetch its parts side by side.
            for glimpse in sums[:width:CACHE_LINE]:
                glimpsed |= glimpse
        # Unsigned, since numba would otherwise test each index for Python's counting from the end.
        for entry in range(np.uint64(start), np.uint64(stop)):
            at = offsets[np.uint32(indices[entry])]
            if at < len(sums):
                total = sums[at] + counts[entry]
                sums[at] = total
                if total > 255:
                    wrapped[listed] = entry
                    listed += 1
    wrapped[listed] = glimpsed  # past the list's end; or the compiler would drop the glimpses
    return listed
