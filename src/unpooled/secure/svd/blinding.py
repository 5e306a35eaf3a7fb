"""From shares of a Gram matrix G to shares of its top eigenvectors U.

A and B turn G by a random rotation R that D does not know. D is shown R G R', whose distribution depends on
the eigenvalues alone, solves it in the clear, and deals the eigenvectors W. Then U = R' W.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unpooled.arrays import Floats, Words
from unpooled.secure.randomness import Stream
from unpooled.secure.round import Round
from unpooled.secure.svd import ring
from unpooled.secure.svd.local import TopVectors, eigensystem, orthonormal
from unpooled.secure.svd.precision import PRODUCT_BITS, ROTATION_BITS, ROW_BITS
from unpooled.secure.svd.seat import A, B, Seat, revealed
from unpooled.secure.svd.spectrum import Rank, judge

Rotation = NDArray[np.int32]
"""R, (side, side), in fixed point."""


@dataclass(frozen=True)
class Verdict:
    """What D tells every party."""

    rank: int
    tied: bool


async def blind(seat: Seat, gram: Words, side: int) -> Rotation:
    """A and B, with shares of G's triangle, open R G R' to D. Returns R."""
    rotation = await _agree_on_rotation(seat, side)
    gram = await seat.truncate("gram", gram)
    turned = await seat.truncate("turned", ring.product(rotation, ring.unpack(gram).T))
    turned = ring.pack(ring.product(rotation, turned.T, lower=True))
    await seat.reveal("blinded", turned, among=(A, B), to=seat.round.roles.solver, drop=ROTATION_BITS)
    return rotation


async def solve(seat: Seat, side: int, divisor: float, rank: Rank) -> tuple[Floats, TopVectors]:
    """D solves R G R' and sends the verdict. Returns the singular values, and W on demand."""
    round = seat.round
    await seat.deal_truncation("gram", ring.triangle(side))
    await seat.deal_truncation("turned", side * side)
    eigenvalues, top = eigensystem(await _blinded(round, side))
    found = judge(eigenvalues, divisor, rank)
    await round.send("spectrum", found.spectrum, [round.me])
    await round.send("verdict", Verdict(found.rank, found.tied), round.roles.parties)
    return await round.receive_array("spectrum", round.me, (side,), np.float64), top


async def deal_eigenvectors(seat: Seat, vectors: Floats) -> None:
    """D's side of `unblind`."""
    await seat.deal("eigenvectors", ring.encode(vectors, ROW_BITS))


async def unblind(seat: Seat, rotation: Rotation, rank: int) -> Words:
    """A's or B's share of U = R' W (side, rank), not yet truncated."""
    return ring.product(rotation.T, await seat.dealt("eigenvectors", (len(rotation), rank)))


async def _blinded(round: Round, side: int) -> Floats:
    triangle = await revealed(round, "blinded", among=(A, B), shape=(ring.triangle(side),))
    return ring.decode(ring.unpack(triangle), PRODUCT_BITS)


async def _agree_on_rotation(seat: Seat, side: int) -> Rotation:
    """A sends R itself rather than a seed, since two machines would not round alike."""
    if seat.place == A:
        await seat.send("rotation", _haar(Stream(seat.round.seed("rotation")), side), A, B)
    return await seat.round.receive_array("rotation", seat.round.roles.seats[A], (side, side), np.int32)


def _haar(stream: Stream, side: int) -> Rotation:
    return ring.encode(orthonormal(stream.normal((side, side))), ROTATION_BITS).astype(np.int32)
