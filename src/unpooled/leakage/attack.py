"""Membership tests on thinned loadings, by an attacker who has a person's profile and a reference cohort.

The attacker scores the reference with the release, regresses the genes on those scores, and so learns what
loadings to expect. Where the release differs from those, it leans towards its members.

The reference is everyone who was fitted but the person under test, which is more than an outsider could have.
It needs only sums, from which a member's own part is taken out again, and it never holds a held-out person.
The model's means and scales are not released, so each profile is standardised afresh by that reference.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.special import ndtr

from unpooled.analyses.people import People
from unpooled.arrays import Floats, Integers, Mask
from unpooled.cores import in_parallel
from unpooled.leakage.levels import Thinned
from unpooled.leakage.reconstruction import TINY, residual, spearman, squares

TESTS = ("residual", "spearman", "leverage", "calibrated", "small-entries", "rounding", "gene-choice")
FARTHEST = 8.0
"""In standard deviations. One freak value should not decide a score."""
LEAST_VARIANCE = 1e-6
ROWS_AT_A_TIME = 128
"""Each row has a reference of its own, and so few fit in the processor's cache."""


def reference_sums(release: Thinned, rows: Floats) -> Floats:
    """Over `rows` (any, features): the products of a one and the scores with those and with the watched genes.

    The shape is (components + 2, components + 1 + watched genes). The last row has the squares.
    """
    design, genes = _regression(release, rows)
    both = np.hstack([design, genes])
    return np.vstack([design.T @ both, squares(both.T)])


def membership_scores(
    release: Thinned, sums: Floats, rows: Floats, people: People, in_sums: Mask, *, weighted: bool
) -> Floats:
    """(rows, TESTS). `in_sums` marks the rows that `sums` covers; a person's rows are all in or all out."""
    scores = np.zeros((len(rows), len(TESTS)))
    if not release.values.any():
        return scores
    reference = _Reference.of(release, sums)

    def score(block: Integers) -> None:
        own = (people.codes[block, None] == people.codes[block]) & in_sums[block]
        scores[block] = _tests(release, _Judged(reference, *_regression(release, rows[block]), own), weighted)

    in_parallel(score, _blocks(people))
    return scores


def _regression(release: Thinned, rows: Floats) -> tuple[Floats, Floats]:
    """The design (a one and the scores) and the watched genes."""
    genes = rows.take(release.features, axis=1)
    return np.column_stack([np.ones(len(rows)), genes @ release.unmixing]), genes


def _blocks(people: People) -> list[Integers]:
    """The rows in small groups, with all of a person's in one."""
    order = np.argsort(people.codes, kind="stable")
    first_of_person = np.searchsorted(people.codes[order], people.codes[order])
    return np.split(order, np.unique(first_of_person[ROWS_AT_A_TIME::ROWS_AT_A_TIME]))


@dataclass(frozen=True)
class _Reference:
    """The regression of the watched genes on the design, over all who were fitted."""

    rows: float
    totals: Floats
    """(genes,), as are `squares` and `noise`."""
    squares: Floats
    noise: Floats
    """The variance that the regression leaves."""
    inverse: Floats
    """Of the design's Gram matrix."""
    cross: Floats
    """(design, genes)"""
    expected: Floats
    """(design, genes): the loadings that an attacker would expect."""

    @classmethod
    def of(cls, release: Thinned, sums: Floats) -> Self:
        width, rows = len(sums) - 1, sums[0, 0]
        gram, cross, gene_squares = sums[:-1, :width], sums[:-1, width:], sums[-1, width:]
        inverse = np.linalg.inv(gram + np.diag(1e-6 * gram.diagonal() + 1e-12)).astype(float, copy=False)
        slopes = inverse @ cross
        noise = np.maximum((gene_squares - (slopes * cross).sum(axis=0)) / rows, LEAST_VARIANCE)
        # A gene's own noise is in the scores, and would make it seem to belong for having been kept.
        own_noise = inverse[:, 1:] @ release.unmixing.T * noise * rows
        return cls(rows, cross[0], gene_squares, noise, inverse, cross, slopes - own_noise)


@dataclass(frozen=True)
class _Judged:
    """Some rows, each against the reference without that row's person."""

    reference: _Reference
    design: Floats
    genes: Floats
    own: Mask
    """(rows, rows): the rows to take out of the reference for each."""

    def moments(self) -> tuple[Floats, Floats]:
        """The genes' means and standard deviations, (rows, genes)."""
        count = np.maximum(self.reference.rows - self.own.sum(axis=1, keepdims=True), 1)
        mean = (self.reference.totals - self.own @ self.genes) / count
        square = (self.reference.squares - self.own @ self.genes**2) / count
        return mean, np.sqrt(np.maximum(square - mean**2, LEAST_VARIANCE))

    @cached_property
    def regressed(self) -> tuple[Floats, Floats]:
        """The residuals (rows, genes) and the design times the inverse Gram matrix, by Woodbury's identity."""
        weights = self.design @ self.reference.inverse
        inflation = np.linalg.inv(np.eye(len(weights)) - self.own * (weights @ self.design.T))
        return inflation @ (self.genes - weights @ self.reference.cross), inflation @ weights


def _tests(release: Thinned, judged: _Judged, weighted: bool) -> Floats:
    """(rows, TESTS)"""
    (mean, deviation), (errors, weights) = judged.moments(), judged.regressed
    standard = np.clip((judged.genes - mean) / deviation, -FARTHEST, FARTHEST)
    scale = np.ones_like(deviation) if weighted else deviation

    def released(by_gene: Floats) -> Floats:
        return by_gene.compress(release.kept, axis=1)

    # Each profile as the release rebuilds it, and how that leans away from what the reference would rebuild.
    profile = released(standard * deviation / scale)
    rebuilt = profile @ release.axes @ release.axes.T
    lean = rebuilt - released((judged.genes - errors - mean) / scale)

    stretch = np.zeros_like(standard) if weighted else (standard**2 - 1) / (2 * judged.reference.rows)
    small, rounding = _by_loading(release, judged, scale, stretch)
    scores = {
        "residual": residual(profile, rebuilt),
        "spearman": spearman(profile, rebuilt),
        "leverage": (weights * judged.design).sum(axis=1),
        "calibrated": np.vecdot(lean, released(errors * scale / deviation**2)),
        "small-entries": small,
        "rounding": rounding,
        "gene-choice": squares(released(standard)),
    }
    return np.column_stack([scores[test] for test in TESTS])


def _by_loading(release: Thinned, judged: _Judged, scale: Floats, stretch: Floats) -> tuple[Floats, Floats]:
    """The two tests of which way each row would pull single loadings.

    A row also pulls a loading by adding to the `scale` of its gene; `stretch` (rows, genes) says by what share.
    """
    reference, (errors, weights) = judged.reference, judged.regressed
    influence = judged.design @ reference.inverse

    small, rounding = np.zeros((2, len(errors)))
    for column, (loadings, watched) in enumerate(zip(release.values.T, release.watched.T, strict=True), 1):
        genes = np.flatnonzero(watched)[np.argsort(abs(loadings[watched]), kind="stable")]
        loadings, own_errors = loadings[genes], errors.take(genes, axis=1)
        strength = reference.expected[column, genes] - (judged.own * influence[:, column]) @ own_errors
        pull = own_errors * weights[:, [column]] - strength * stretch.take(genes, axis=1)
        error = np.sqrt(reference.noise[genes] * reference.inverse[column, column])
        sign = np.sign(np.where(loadings == 0, strength, loadings))
        strength, pull = sign * strength / scale.take(genes, axis=1), sign * pull / error

        # The weakest third of the kept loadings are those most likely to have been kept by luck.
        kept = np.s_[:, np.count_nonzero(loadings == 0) :]
        third = np.sort(strength[kept])[:, [(np.count_nonzero(loadings) - 1) // 3]]
        small += np.vecdot(pull[kept], strength[kept] <= third)
        rounding += _surprise(abs(loadings), strength, error, pull)
    return small, rounding


def _surprise(sizes: Floats, strength: Floats, error: Floats, pull: Floats) -> Floats:
    """(rows,): each row's `pull` on the loadings, times how much higher they were rounded than it would expect.

    Rounding hides a loading's noise except near the edge between two of the ascending `sizes`. The release says
    how many loadings lie on each side, which places that edge among the reference's.
    """
    surprise, starts = np.zeros(len(pull)), np.unique(sizes, return_index=True)[1]
    for (start, cut), (_, end) in pairwise(pairwise([*starts, len(sizes)])):
        values, errors, below = strength[:, start:end], error[start:end], cut - start
        edge = np.sort(values)[:, below - 1 : below + 1].mean(axis=1, keepdims=True)
        # It must vanish before the loadings that are watched end, since those were chosen for being large.
        chance = np.maximum(ndtr((values - edge) / errors) - ndtr(-0.3 * abs(edge) / errors), TINY)
        chance /= chance.sum(axis=1, keepdims=True)
        surprise += pull[:, cut:end].sum(axis=1) - (end - cut) * np.vecdot(pull[:, start:end], chance)
    return surprise
