"""Who sends what to whom in `count`. docs/protocol-count.md gives the reasons."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np

from unpooled.arrays import Integers
from unpooled.errors import Refusal, SharedRefusal
from unpooled.network.envelope import BadMessage
from unpooled.secure.count import scheme
from unpooled.secure.count.decryptor import Decryptor, Request, contributors_on, roster_of
from unpooled.secure.count.parameters import Parameters
from unpooled.secure.count.ring import DEGREE, MODULI, PRIMES, Polynomials
from unpooled.secure.randomness import Stream
from unpooled.secure.roles import Roles
from unpooled.secure.round import Round

_POLYNOMIAL = (len(PRIMES), DEGREE)


@dataclass(frozen=True)
class Counted:
    table: Integers | None
    """The sum of the contributors' tables, for the combiner alone."""
    contributors: tuple[str, ...]


def _parameters(roles: Roles, cells: int) -> Parameters:
    return Parameters.derive(
        sites=len(roles.sites), members=len(roles.committee), threshold=roles.threshold, cells=cells
    )


def largest_bound(roles: Roles, cells: int) -> int:
    """The most that each site may hold in a cell, for the sum to decrypt."""
    return _parameters(roles, cells).capacity // len(roles.sites)


async def count(round: Round, table: Integers, *, bound: int) -> Counted:
    """Add the sites' tables, whose cells are 0 to `bound`. Every party passes the same shape."""
    roles, parameters = round.roles, _parameters(round.roles, table.size)
    if bound > (largest := parameters.capacity // len(roles.sites)):
        raise SharedRefusal(
            f"Counts of up to {bound:,} a site do not fit the encryption, which has room for {largest:,}.",
            "Use a smaller table, or fewer sites or key holders.",
        )
    if not 0 <= table.min() <= table.max() <= bound:
        raise Refusal(
            f"This site's part of {round.disclosure.name!r} has a count outside 0 to {bound:,}.",
            "Use a smaller table, which leaves more room, or split the site into several.",
        )
    decryptor = await _make_key(round, parameters) if round.me in roles.committee else None
    if round.me == roles.combiner:
        await _publish_key(round)
    if round.is_site:
        await _submit(round, table, parameters)
    if round.me == roles.lead:
        await _close_roster(round)

    if round.me not in _told_the_roster(round):
        return Counted(None, roles.sites)
    roster = await round.receive("roster", roles.lead, bytes)
    if decryptor:
        decryptor.accept(roster)
        await round.send("ready", None, [roles.lead])
    if round.me == roles.lead:
        await _name_decryptors(round, roster)
    if decryptor or round.me == roles.combiner:
        request = await round.receive("request", roles.lead, Request)
    if decryptor and round.me in request.decryptors:
        await _decrypt(round, decryptor, request)
    pooled = await _combine(round, request, parameters, table.shape) if round.me == roles.combiner else None
    return Counted(pooled, contributors_on(roster, roles))


def _common_polynomial(round: Round) -> Polynomials:
    """The `a` of the public key, from the run's identity, which no party alone chooses."""
    seed = hashlib.sha256(round.endpoint.run + round.label.encode()).digest()
    return scheme.uniform(Stream(seed), 1)[0]


async def _make_key(round: Round, parameters: Parameters) -> Decryptor:
    roles, committee = round.roles, round.roles.committee
    stream = Stream(round.seed("key"))
    key_part, shares = scheme.deal(stream, _common_polynomial(round), len(committee), roles.threshold)
    seeds_to = {member: round.seed(f"mask for {member}") for member in committee}
    dealt = [((share, seeds_to[member]), [member]) for member, share in zip(committee, shares, strict=True)]
    await round.send_each("share", dealt)
    await round.send("key-part", key_part, [roles.combiner])

    received, seeds_from = [], {}
    for member in committee:
        share, seeds_from[member] = await round.receive("share", member, tuple[np.ndarray, bytes])
        received.append(round.checked(share, member, _POLYNOMIAL, np.uint32))
    return Decryptor(round.me, roles, parameters, scheme.add(received), seeds_to, seeds_from)


async def _publish_key(round: Round) -> None:
    """The combiner does this because it is sent no ciphertext: a key of its own making would open nothing."""
    parts = [await round.receive_array("key-part", m, _POLYNOMIAL, np.uint32) for m in round.roles.committee]
    await round.send("key", scheme.add(parts).astype(np.uint32), round.roles.sites)


async def _submit(round: Round, table: Integers, parameters: Parameters) -> None:
    roles = round.roles
    joint = await round.receive_array("key", roles.combiner, _POLYNOMIAL, np.uint32)
    key = np.stack([joint, _common_polynomial(round)])
    ciphertext = scheme.encrypt(Stream(round.seed("encryption")), key, table.ravel(), parameters)
    # In one step, so that the lead's empty receipt cannot leave without the ciphertext.
    receipt = [] if roles.lead in roles.committee else [(None, [roles.lead])]
    await round.send_each("table", [(ciphertext, roles.committee), *receipt])


def _told_the_roster(round: Round) -> tuple[str, ...]:
    """If the quorum is every site, the roster is no news to those who have no further part in the count."""
    roles = round.roles
    if roles.quorum < len(roles.sites):
        return roles.parties
    return roles.lead, roles.combiner, *roles.committee


async def _close_roster(round: Round) -> None:
    contributors = await round.arrivals("table", round.roles.sites, round.roles.quorum)
    await round.send("roster", roster_of(contributors, round.roles), _told_the_roster(round))


async def _name_decryptors(round: Round, roster: bytes) -> None:
    roles = round.roles
    ready = await round.arrivals("ready", roles.committee, roles.threshold)
    await round.send("request", Request(roster, ready[: roles.threshold]), [roles.combiner, *roles.committee])


async def _decrypt(round: Round, decryptor: Decryptor, request: Request) -> None:
    """Add exactly the roster's signed ciphertexts: a sum made by anyone else could be one site's alone."""
    total = np.zeros((decryptor.parameters.blocks, 2, *_POLYNOMIAL), np.int64)
    for site in decryptor.accept(request.roster):
        total += await round.receive_array("table", site, total.shape, np.uint32)
    term = decryptor.decrypt(request, total % MODULI, Stream(round.seed("flooding")))
    await round.send("partial", (request.digest(), term), [round.roles.combiner])


async def _combine(
    round: Round, request: Request, parameters: Parameters, shape: tuple[int, ...]
) -> Integers:
    terms = []
    for member in request.decryptors:
        answered, term = await round.receive("partial", member, tuple[bytes, np.ndarray])
        if answered != request.digest():
            raise BadMessage(member, "answers another request than the one that the combiner was sent")
        terms.append(round.checked(term, member, (parameters.blocks, *_POLYNOMIAL), np.uint32))
    return scheme.decode(scheme.add(terms), parameters)[: math.prod(shape)].reshape(shape)
