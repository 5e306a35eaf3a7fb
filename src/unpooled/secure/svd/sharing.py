"""How the sites' data reaches the seats, and how the seats multiply it.

A matrix that is to be multiplied by another secret is *spread*: A holds M + r, B holds M - r, and D holds
the uniform r. Any one of these says nothing of M. For a second matrix U, spread with s,

    (M + r)'(U + s) + (M - r)'(U - s) - 2 r's = 2 M'U,

so each seat takes one product of what it holds, and for M M' that product is symmetric.
"""

import numpy as np

from unpooled.arrays import Floats, Words
from unpooled.secure.randomness import Stream
from unpooled.secure.round import Round
from unpooled.secure.svd import ring
from unpooled.secure.svd.precision import PRODUCT_BITS, ROW_BITS
from unpooled.secure.svd.seat import A, B, D, Seat
from unpooled.secure.svd.survey import Layout


async def spread_rows(round: Round, rows: Floats) -> None:
    """A site spreads its scaled rows."""
    seed, seats = round.seed("rows"), round.roles.seats
    words, mask = ring.encode(rows, ROW_BITS), Stream(seed).words(rows.shape)
    await round.send_each(
        "rows", [(words + mask, [seats[A]]), (words - mask, [seats[B]]), (seed, [seats[D]])]
    )


async def stack_rows(seat: Seat, layout: Layout) -> Words:
    """This seat's holding of the stack M of all sites' rows (side, length)."""
    round, stack = seat.round, np.empty((layout.side, layout.length), np.uint64)
    for site, block in zip(round.roles.sites, np.split(stack, np.cumsum(layout.heights)[:-1]), strict=True):
        if seat.place == D:
            block[:] = Stream(await round.receive("rows", site, bytes)).words(block.shape)
        else:
            block[:] = await round.receive_array("rows", site, block.shape)
    return stack


async def deal_gram_part(seat: Seat, stack: Words) -> None:
    """D's side of `gram_of_stack`."""
    await seat.deal("gram-part", _minus_twice(ring.gram(stack)))


async def gram_of_stack(seat: Seat, stack: Words) -> Words:
    """A's or B's share of the triangle of M M'."""
    share = ring.gram(stack)
    share += await seat.dealt("gram-part", share.shape)
    return share


async def project_masks(seat: Seat, stack: Words, rank: int) -> Words:
    """D's side of `project_stack`."""
    shape = (len(stack), rank)
    await seat.deal_truncation("left", len(stack) * rank)
    return _minus_twice(ring.product(stack.T, seat.mask(A, "spread", shape) + seat.mask(B, "spread", shape)))


async def project_stack(seat: Seat, stack: Words, left: Words) -> Words:
    """A's or B's part of M'U (length, rank), from a share of U that is not yet truncated."""
    # s is the sum of two masks, which D draws with A and with B. Each hides its share behind its own.
    share, mask = await seat.truncate("left", left), seat.mask(D, "spread", left.shape)
    plus, minus = share + mask, share - mask
    kept, given = (plus, minus) if seat.place == A else (minus, plus)
    return ring.product(stack.T, kept + await seat.swap("spread", given))


async def share_block(round: Round, columns: Floats) -> None:
    """A site splits the Gram matrix of its scaled columns between A and B."""
    seed, seats = round.seed("block"), round.roles.seats
    words = ring.encode(ring.pack(columns @ columns.T), PRODUCT_BITS)
    words -= Stream(seed).words(words.shape)
    await round.send_each("block", [(seed, [seats[A]]), (words, [seats[B]])])


async def add_blocks(seat: Seat, side: int) -> Words:
    """A's or B's share of the triangle of the sum of the sites' Gram matrices."""
    round, share = seat.round, np.zeros(ring.triangle(side), np.uint64)
    for site in round.roles.sites:
        if seat.place == A:
            share += Stream(await round.receive("block", site, bytes)).words(share.shape)
        else:
            share += await round.receive_array("block", site, share.shape)
    return share


def _minus_twice(product: Words) -> Words:
    return np.negative(product + product)
