"""The donors that all sites hold, in one order, by Diffie-Hellman private set intersection.

Each site hashes its identifiers to the prime-order group of Curve25519. Each list circles the sites, and each
site multiplies it by its secret key and shuffles it. Multiplications commute, so fully blinded lists agree
where the identifiers did. The matcher ranks the points common to all, and the ranks go back through the
shuffles. No party has the product of the keys, so none can test a guessed identifier.

A matcher that saw every list would learn the size of every overlap and, if it is a site, where its few
unlinked donors are patients. So it sees one list. Each other list comes as a table from point to a share of
zero, and only a point that is in every table adds up.
"""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from nacl import bindings as sodium
from numpy.typing import NDArray

from unpooled.arrays import Integers, Words
from unpooled.cores import in_parallel
from unpooled.errors import Refusal
from unpooled.limits import Limit
from unpooled.secure.randomness import Stream
from unpooled.secure.round import Round

IDENTIFIERS = Limit("donors to link", 250_000, "Leave out those who cannot be in the study.")
LINKED_SITES = Limit("sites that link donors", 100, "Let one institution hold several cell types.")

PADDING = 64
"""Decoys fill each list to a multiple of this, which hides its exact length."""
CELLS, CELLS_PER_POINT = 48, 72
"""A point adds up 48 cells of a table 72 times as long as the list. It lacks one of its own with odds 2^-49."""
UNMATCHED = -1

Points = list[bytes]
"""X25519 coordinates, 32 bytes each."""


def pooled_link(identifiers: Sequence[str]) -> Integers:
    """With one site, every donor links."""
    _check(identifiers)
    return np.arange(len(identifiers))


async def link(round: Round, identifiers: Sequence[str]) -> Integers:
    """Positions in `identifiers` of the donors that all sites hold, in an order that all sites share."""
    LINKED_SITES.check(len(round.roles.sites))
    if not round.is_site:
        await _match(round)
        return np.empty(0, np.int64)
    blinded, shuffles = await _blind_lists(round, identifiers)
    await _submit(round, blinded)
    await _match(round)
    rank = {point: n for n, point in enumerate(await _receive(round, "common", round.roles.matcher))}
    ranks = await _unshuffle(round, np.array([rank.get(point, UNMATCHED) for point in blinded]), shuffles)
    linked = np.flatnonzero(ranks != UNMATCHED)
    return linked[np.argsort(ranks[linked])]


async def _blind_lists(round: Round, identifiers: Sequence[str]) -> tuple[Points, list[Integers]]:
    """Blind each list in turn, starting with this site's own. Returns the last list, and every shuffle."""
    _check(identifiers)
    before, after = _neighbours(round.me, round.roles.sites)
    decoys = [round.seed(f"decoy {n}") for n in range(PADDING - len(identifiers) % PADDING)]
    points = _on_all_cores(hash_to_group, [*(name.encode() for name in identifiers), *decoys])
    blind, shuffles = partial(sodium.crypto_scalarmult, round.seed("key")), []
    for hop in range(len(round.roles.sites)):
        if hop:
            await round.send(f"list.{hop}", _array(points), [after])
            points = await _receive(round, f"list.{hop}", before)
        shuffles.append(Stream(round.seed(f"shuffle {hop}")).permutation(len(points)))
        points = _on_all_cores(blind, [points[n] for n in shuffles[hop]])
    return points, shuffles


async def _submit(round: Round, blinded: Points) -> None:
    """Give the matcher a fully blinded list: as it is from one site, and as a table from the others."""
    _, tabulators = _submitters(round)
    if round.me not in tabulators:
        await round.send("points", _array(blinded), [round.roles.matcher])
        return
    # Round the ring, each seed's tags are added once and subtracted once.
    (before, after), seed = _neighbours(round.me, tabulators), round.seed("tags")
    await round.send("seed", seed, [after])
    shares = _tags(blinded, seed) - _tags(blinded, await round.receive("seed", before, bytes))
    await round.send("table", tabulate(blinded, shares, Stream(round.seed("table"))), [round.roles.matcher])


async def _match(round: Round) -> None:
    """The matcher sorts the common points by value, which says nothing of identifiers or of a site's order."""
    if round.me != round.roles.matcher:
        return
    lister, tabulators = _submitters(round)
    points = await _receive(round, "points", lister)
    totals = np.zeros(len(points), np.uint64)
    for site in tabulators:
        totals += look_up(points, await round.receive_array("table", site, (None,)))
    await round.send(
        "common", _array(sorted(points[n] for n in np.flatnonzero(totals == 0))), round.roles.sites
    )


async def _unshuffle(round: Round, ranks: Integers, shuffles: list[Integers]) -> Integers:
    """Undo each shuffle and pass the ranks back. The last to arrive are those of this site's own list."""
    before, after = _neighbours(round.me, round.roles.sites)
    for hop in reversed(range(len(shuffles))):
        ranks = ranks[np.argsort(shuffles[hop])]
        if hop:
            await round.send(f"ranks.{hop}", ranks, [before])
            ranks = await round.receive_array(f"ranks.{hop}", after, shuffles[hop - 1].shape, np.int64)
    return ranks


def hash_to_group(message: bytes) -> bytes:
    """The X25519 coordinate of a point of prime order whose logarithm nobody knows.

    X25519 would accept the bare hash, but half of those lie on the curve's twist, and stay there under any
    key: one bit of an unkeyed hash. One Elligator map reaches only part of the group, so two are added.
    """
    digest = hashlib.sha512(b"unpooled link\0" + message).digest()
    halves = map(sodium.crypto_core_ed25519_from_uniform, (digest[:32], digest[32:]))
    return sodium.crypto_sign_ed25519_pk_to_curve25519(sodium.crypto_core_ed25519_add(*halves))


def tabulate(points: Points, values: Words, stream: Stream) -> Words:
    """A garbled Bloom filter: random words in which each point's cells add up to its value."""
    table = stream.words(CELLS_PER_POINT * len(points))
    cells = _cells(points, len(table))
    unshared = np.bincount(cells.ravel())[cells] == 1
    if not unshared.any(axis=1).all():
        raise RuntimeError("a point has no cell of its own")
    table[cells[np.arange(len(points)), unshared.argmax(axis=1)]] += values - table[cells].sum(axis=1)
    return table


def look_up(points: Points, table: Words) -> Words:
    """Each point's value, or a random word if it is not in the table."""
    return table[_cells(points, len(table))].sum(axis=1)


def _cells(points: Points, length: int) -> Integers:
    drawn = b"".join(hashlib.shake_128(point).digest(4 * CELLS) for point in points)
    return np.frombuffer(drawn, "<u4").reshape(-1, CELLS).astype(np.int64) % length


def _tags(points: Points, key: bytes) -> Words:
    return np.frombuffer(b"".join(hashlib.blake2s(p, key=key, digest_size=8).digest() for p in points), "<u8")


def _check(identifiers: Sequence[str]) -> None:
    IDENTIFIERS.check(len(identifiers))
    if len(set(identifiers)) < len(identifiers):
        raise Refusal("Two donors at this site have the same identifier.", "Give each donor its own.")


def _submitters(round: Round) -> tuple[str, list[str]]:
    """Who gives a list, and who a table. A matcher that is a site gives the list, so it holds no seed."""
    roles = round.roles
    lister = roles.matcher if roles.holds_data(roles.matcher) else roles.sites[0]
    return lister, [site for site in roles.sites if site != lister]


def _neighbours(me: str, ring: Sequence[str]) -> tuple[str, str]:
    place = ring.index(me)
    return ring[place - 1], ring[(place + 1) % len(ring)]


def _on_all_cores(function: Callable[[bytes], bytes], items: list[bytes]) -> Points:
    """libsodium releases the interpreter's lock."""
    batches = [items[start : start + 512] for start in range(0, len(items), 512)]
    return [
        point for done in in_parallel(lambda batch: list(map(function, batch)), batches) for point in done
    ]


def _array(points: Points) -> NDArray[np.uint8]:
    return np.frombuffer(b"".join(points), np.uint8).reshape(-1, 32)


async def _receive(round: Round, phase: str, sender: str) -> Points:
    return list(map(bytes, await round.receive_array(phase, sender, (None, 32), np.uint8)))
