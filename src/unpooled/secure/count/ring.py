"""Polynomials modulo X^4096 + 1 and a 108-bit number, held as residues modulo four primes.

A `Polynomials` array has shape (..., primes, N), with the coefficients in the order 0, N/2, 1, N/2 + 1 and so on.
Read as complex numbers, these pairs are the polynomial modulo X^(N/2) - i, where a float64 FFT gives products.
They are exact after rounding because one factor is always short. Nothing here is constant-time.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from unpooled.arrays import Floats, Integers

DEGREE = 4096
PRIME_BITS = 27
PRIMES = (134_217_689, 134_217_649, 134_217_617, 134_217_613)
MODULUS = math.prod(PRIMES)
MODULI = np.array(PRIMES)[:, None]

Polynomials = Integers
Packed = NDArray[np.uint32]
"""Reduced polynomials, as they are sent."""
Spectra = NDArray[np.complex128]
BigIntegers = NDArray[np.object_]

_LIMB_BITS = 3
_FLOAT_MODULI = np.repeat(MODULI, DEGREE, axis=1).astype(float)  # in full, since broadcasting is slower


@cache
def _twist() -> Spectra:
    return np.exp(1j * np.pi * np.arange(DEGREE // 2) / DEGREE)


@cache
def _untwist() -> Spectra:
    """With the inverse FFT's scale, which is a power of two."""
    return _twist().conj() / (DEGREE // 2)


def transform(coefficients: Integers | Packed) -> Spectra:
    """(..., DEGREE) to (..., DEGREE / 2): the values at one of each conjugate pair of roots of X^N + 1."""
    folded = coefficients.astype(np.float64, order="C").view(np.complex128)
    folded *= _twist()
    return np.fft.fft(folded, out=folded)


def times_short(spectra: Spectra, short: Integers) -> Floats:
    """Transformed polynomials (..., primes, N/2) times one (N,) with coefficients under 8. Not reduced.

    The FFT's error is under 200 * 2^-53 of the product of the factors' norms (Percival, 2003), which is
    at most 2^33 * 2^9 here. That is under 0.1, so rounding gives the exact integers.
    """
    folded = spectra * transform(short)
    np.fft.ifft(folded, out=folded, norm="forward")
    folded *= _untwist()
    product = folded.view(np.float64)
    return np.rint(product, out=product)


def reduce(whole: Floats) -> Packed:
    """Whole numbers under 2^52 modulo each prime. Floating-point division is several times faster than `%`."""
    multiples = whole / _FLOAT_MODULI
    np.floor(multiples, out=multiples)
    multiples *= _FLOAT_MODULI
    return np.subtract(whole, multiples, out=multiples).astype(np.int32).view(np.uint32)


def times(polynomials: Polynomials, other: Polynomials) -> Polynomials:
    """(blocks, primes, N) times any one polynomial (primes, N), by Horner's rule on its short limbs."""
    product = np.zeros_like(polynomials)
    for row, prime in enumerate(PRIMES):
        spectra = transform(polynomials[:, row])
        for shift in reversed(range(0, PRIME_BITS, _LIMB_BITS)):
            limb = (other[row] >> shift) % (1 << _LIMB_BITS)
            term = times_short(spectra, limb).astype(np.int64)
            product[:, row] = ((product[:, row] << _LIMB_BITS) + term) % prime
    return product


def constant(number: int) -> Integers:
    """The residues (primes, 1) of an integer of any size, to multiply polynomials by."""
    return np.array([[number % prime] for prime in PRIMES])


def lift(polynomials: Polynomials) -> BigIntegers:
    """(..., primes, N) to the Python integers (..., N) in [0, MODULUS), by the Chinese remainder theorem."""
    basis = [[MODULUS // prime * pow(MODULUS // prime, -1, prime)] for prime in PRIMES]
    return (polynomials.astype(object) * np.array(basis, object)).sum(axis=-2) % MODULUS
