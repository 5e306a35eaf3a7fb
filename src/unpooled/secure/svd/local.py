"""Floating-point linear algebra that one party does alone, and the pooled forms of the operation."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unpooled.arrays import Floats
from unpooled.errors import Refusal
from unpooled.secure.randomness import Stream
from unpooled.secure.svd import precision
from unpooled.secure.svd.spectrum import Decomposition, Rank, judge

TopVectors = Callable[[int], Floats]
"""Gives so many eigenvectors, of the largest values, as columns."""

MOST_SOLVED_WHOLE = 500


def pooled_by_rows(rows: Floats, rank: Rank, local_rank: int | None = None) -> Decomposition:
    """The top right singular vectors (p, k) of `rows` (n, p), which one party holds."""
    if local_rank is not None:
        rows = compress(rows, local_rank)
    if len(rows) > rows.shape[1]:
        return pooled_by_columns(rows.T, rank)
    left = pooled_by_columns(rows, rank)
    return replace(left, vectors=orthonormal(rows.T @ np.asarray(left.vectors)))


def pooled_by_columns(columns: Floats, rank: Rank) -> Decomposition:
    """The top left singular vectors (n, k) of `columns` (n, p), which one party holds."""
    divisor = precision.divisor(sum_of_squares(columns))
    eigenvalues, top = eigensystem(columns @ columns.T)
    found = judge(eigenvalues / divisor**2, divisor, rank)
    values = np.sqrt(eigenvalues[: found.rank])
    return replace(found, values=values, vectors=top(found.rank))


def sum_of_squares(matrix: Floats) -> float:
    total = float(np.einsum("ij,ij->", matrix, matrix))
    if not total <= precision.LARGEST_SUM_OF_SQUARES:
        raise Refusal(
            "The matrix to decompose holds a value that is missing, infinite or too large.",
            f"Check the units of the data: its squares may add up to {precision.LARGEST_SUM_OF_SQUARES:g}.",
        )
    return total


def compress(rows: Floats, most: int | None = None) -> Floats:
    """`S V'` of the rows' own SVD, cut to `most` rows: it keeps their covariance and nothing else."""
    sum_of_squares(rows)  # LAPACK would fail less clearly
    if len(rows) > rows.shape[1]:
        eigenvalues, vectors = _eigenpairs(rows.T @ rows)
        return (vectors[:, :most] * np.sqrt(eigenvalues[:most].clip(0))).T
    left = _eigenpairs(rows @ rows.T)[1][:, :most].T
    # LAPACK's signs depend on the rows themselves. With these, each row of the result has a positive sum.
    return np.copysign(1, left @ rows.sum(axis=1, keepdims=True)) * left @ rows


def eigensystem(symmetric: Floats) -> tuple[Floats, TopVectors]:
    """Eigenvalues, largest first, and the vectors on demand. May overwrite `symmetric`.

    The rank is chosen from all the values, and only then are a few vectors needed. LAPACK has no driver for
    that, so a large matrix takes its steps one by one: half the time and a third of the memory.
    """
    if len(symmetric) <= MOST_SOLVED_WHOLE:
        eigenvalues, vectors = _eigenpairs(symmetric)
        return eigenvalues, lambda count: vectors[:, :count].copy()
    from scipy.linalg import eigh_tridiagonal, eigvalsh_tridiagonal, lapack

    side, workspace = len(symmetric), 64 * len(symmetric)
    reflectors, *diagonals, scales, _ = lapack.dsytrd(symmetric.T, lower=1, lwork=workspace, overwrite_a=1)

    def top(count: int) -> Floats:
        vectors = eigh_tridiagonal(*diagonals, select="i", select_range=(side - count, side - 1))[1]
        vectors[1:] = lapack.dormqr("L", "N", reflectors[1:, :-1], scales, vectors[1:], workspace)[0]
        return np.ascontiguousarray(vectors[:, ::-1])

    return eigvalsh_tridiagonal(*diagonals)[::-1], top


def _eigenpairs(symmetric: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues, largest first, and eigenvectors as columns."""
    eigenvalues, vectors = np.linalg.eigh(symmetric)
    return eigenvalues[::-1], vectors[:, ::-1]


def orthonormal(columns: Floats) -> Floats:
    """Gram-Schmidt from the left, by QR with the signs corrected."""
    basis, triangle = np.linalg.qr(columns)
    basis *= np.copysign(1, triangle.diagonal())
    return basis


def random_rotation(stream: Stream, side: int) -> Floats:
    """Haar-distributed: `orthonormal` of a Gaussian matrix, for half the work (Stewart, 1980).

    Each reflection of that QR leaves the later columns Gaussian and independent, so they are drawn afresh.
    """
    from scipy.linalg import lapack

    reflectors, scales, signs = np.zeros((side, side), order="F"), np.empty(side), np.empty(side)
    for place in range(side):
        column = stream.normal(side - place)
        length = np.copysign(np.linalg.norm(column), column[0])
        column[0] += length
        reflectors[place:, place] = column / column[0]
        scales[place], signs[place] = column[0] / length, -np.sign(length)
    return lapack.dorgqr(reflectors, scales, 64 * side, overwrite_a=1)[0] * signs if side else reflectors
