"""From shares of a Gram matrix G to shares of its top eigenvectors U.

A and B turn G by a random rotation R that D does not know. D is shown R G R', whose distribution depends on
the eigenvalues alone, solves it in the clear, and deals the eigenvectors W. Then U = R' W.
"""

import numpy as np
from numpy.typing import NDArray

from unpooled.arrays import Floats, Words
from unpooled.secure.randomness import Stream
from unpooled.secure.svd import ring
from unpooled.secure.svd.local import TopVectors, eigensystem, random_rotation
from unpooled.secure.svd.precision import PRODUCT_BITS, ROTATION_BITS, ROW_BITS
from unpooled.secure.svd.seat import A, B, Seat, revealed

Rotation = NDArray[np.int32]
"""R, (side, side), in fixed point."""


async def blind(seat: Seat, gram: Words, side: int) -> Rotation:
    """A and B, with shares of G's triangle, open R G R' to D. Returns R."""
    rotation = await _agree_on_rotation(seat, side)
    gram = await seat.truncate("gram", gram)
    turned = await seat.truncate("turned", ring.product(rotation, ring.unpack(gram).T))
    turned = ring.pack(ring.product(rotation, turned.T, lower=True))
    await seat.reveal("blinded", turned, among=(A, B), to=seat.round.roles.solver, drop=ROTATION_BITS)
    return rotation


async def solve(seat: Seat, side: int) -> tuple[Floats, TopVectors]:
    """D's side of `blind`. Returns the eigenvalues of R G R', and its eigenvectors W on demand."""
    await seat.deal_truncation("gram", ring.triangle(side))
    await seat.deal_truncation("turned", side * side)
    triangle = await revealed(seat.round, "blinded", among=(A, B), shape=(ring.triangle(side),))
    return eigensystem(ring.decode(ring.unpack(triangle), PRODUCT_BITS))


async def deal_eigenvectors(seat: Seat, vectors: Floats) -> None:
    """D's side of `unblind`."""
    await seat.deal("eigenvectors", ring.encode(vectors, ROW_BITS))


async def unblind(seat: Seat, rotation: Rotation, rank: int) -> Words:
    """A's or B's share of U = R' W (side, rank), not yet truncated."""
    return ring.product(rotation.T, await seat.dealt("eigenvectors", (len(rotation), rank)))


async def _agree_on_rotation(seat: Seat, side: int) -> Rotation:
    """A sends R itself rather than a seed, since two machines would not round alike."""
    if seat.place == A:
        drawn = random_rotation(Stream(seat.round.seed("rotation")), side)
        await seat.send("rotation", ring.encode(drawn, ROTATION_BITS).astype(np.int32), A, B)
    return await seat.round.receive_array("rotation", seat.round.roles.seats[A], (side, side), np.int32)
