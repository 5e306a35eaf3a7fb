"""Additive threshold CKKS with coefficient packing: each party's local steps, without I/O.

With a common random polynomial `a`, the joint secret `s` and error `e` are sums over the key holders:

    public key      b = e - a s
    ciphertext      (c0, c1) = (b u + e0 + 2^scale m,  a u + e1)
    partial         lagrange * share * c1 + flooding
    decryption      c0 + sum of partials = 2^scale m + noise + flooding

The key generation and the threshold step follow Mouchet, Bertrand and Hubaux (2023).
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from unpooled.arrays import Integers
from unpooled.secure.count import ring
from unpooled.secure.count.parameters import ERROR_COINS, Parameters
from unpooled.secure.count.ring import DEGREE, MODULI, MODULUS, PRIME_BITS, PRIMES, Packed, Polynomials
from unpooled.secure.randomness import Stream


def uniform(stream: Stream, count: int) -> Polynomials:
    """(count, primes, N), uniform in the ring. About 1 draw in 100 has a residue too large, and is rejected."""
    drawn: list[Packed] = []
    while len(drawn) < count:
        residues = stream.words((len(PRIMES), DEGREE // 2)).view("<u4") >> (32 - PRIME_BITS)
        if (residues.max(axis=1) < PRIMES).all():
            drawn.append(residues)
    return np.array(drawn, np.int64)


def ternary(stream: Stream) -> Integers:
    """(N,), uniform on -1, 0 and 1, up to 2^-64: which third of their range the words are in."""
    return (stream.words(DEGREE) // (2**64 // 3 + 1)).view(np.int64) - 1


def errors(stream: Stream, count: int) -> Integers:
    """(count, 1, N) from the centred binomial distribution."""
    coins = stream.words((count, 1, DEGREE)) >> (64 - ERROR_COINS)
    return np.bitwise_count(coins).astype(np.int64) - ERROR_COINS // 2


def add(terms: Iterable[Packed]) -> Polynomials:
    """The sum of key parts, shares, ciphertexts or partial decryptions."""
    first, *others = terms
    total = first.astype(np.int64)
    for term in others:
        total += term
    return total % MODULI


def deal(stream: Stream, common: Polynomials, members: int, threshold: int) -> tuple[Packed, Packed]:
    """One holder's part of the public key (primes, N), and Shamir shares of its secret (members, primes, N).

    The share of the member in place `i` is the value at `i + 1`. The secret itself is not kept.
    """
    secret = ternary(stream)
    key_part = ring.reduce(errors(stream, 1)[0] - ring.times_short(ring.transform(common), secret))
    points = np.arange(1, members + 1)[:, None, None]
    shares = np.zeros((members, len(PRIMES), DEGREE), np.int64)
    for coefficient in [*uniform(stream, threshold - 1), secret]:
        shares = (shares * points + coefficient) % MODULI
    return key_part, shares.astype(np.uint32)


def encrypt(stream: Stream, key: Polynomials, counts: Integers, parameters: Parameters) -> Packed:
    """`counts` (cells,), in order, under the key (b, a) of shape (2, primes, N): (blocks, 2, primes, N)."""
    message = np.zeros(parameters.blocks * DEGREE, np.int64)
    message[: len(counts)] = counts
    scale = ring.constant(1 << parameters.scale_bits)
    spectra = ring.transform(key)
    ciphertext = np.empty((parameters.blocks, *key.shape), np.uint32)
    for block, plain in enumerate(message.reshape(-1, DEGREE)):
        pair = ring.times_short(spectra, ternary(stream))
        pair += errors(stream, 2).astype(float)
        filled = np.flatnonzero(plain > 0)  # Most cells of a fine grid are empty at any one site.
        pair[0][:, filled] += plain[filled] % MODULI * scale % MODULI
        ciphertext[block] = ring.reduce(pair)
    return ciphertext


def lagrange(place: int, places: Sequence[int]) -> int:
    """The weight of the share in `place` when the members in `places` rebuild a secret."""
    others = [other for other in places if other != place]
    denominator = math.prod(other - place for other in others)
    return math.prod(other + 1 for other in others) * pow(denominator, -1, MODULUS) % MODULUS


def flooding(stream: Stream, parameters: Parameters) -> Polynomials:
    """(blocks, primes, N), uniform on [-2^flooding_bits, 2^flooding_bits), built from 32-bit digits."""
    flood = np.zeros((parameters.blocks, len(PRIMES), DEGREE), np.int64)
    for remaining in range(parameters.flooding_bits + 1, 0, -32):
        bits = min(remaining, 32)
        digits = stream.words((parameters.blocks, 1, DEGREE)) >> (64 - bits)
        flood = ((flood << bits) + digits.astype(np.int64)) % MODULI
    return (flood - ring.constant(1 << parameters.flooding_bits)) % MODULI


def decrypt_partly(
    stream: Stream,
    share: Polynomials,
    total: Polynomials,
    place: int,
    places: Sequence[int],
    parameters: Parameters,
) -> Polynomials:
    """One member's term (blocks, primes, N) in the decryption of `total` by the members in `places`.

    The Lagrange weight goes on before the flooding, which it would otherwise blow up. The first member
    adds c0, so that the combiner needs no ciphertext.
    """
    weighted = share * ring.constant(lagrange(place, places)) % MODULI
    term = ring.times(total[:, 1], weighted) + flooding(stream, parameters)
    return (term + total[:, 0] if place == places[0] else term) % MODULI


def decode(decrypted: Polynomials, parameters: Parameters) -> Integers:
    """The counts (blocks * N,) in the sum of all the named members' terms."""
    rounded = (ring.lift(decrypted) + (1 << parameters.scale_bits - 1)) % MODULUS >> parameters.scale_bits
    return rounded.astype(np.int64).ravel()
