"""Counts to log expression, by library size or by TMM (Robinson and Oshlack, 2010) against a pooled profile."""

from dataclasses import dataclass

import numpy as np

from unpooled.analyses.moments import known_sum
from unpooled.analyses.programs.cohort import Cohort
from unpooled.analyses.programs.disclosures import COUNT_TOTALS, TMM_CENTRE, TMM_REFERENCE
from unpooled.arrays import Floats, Integers, Mask
from unpooled.cores import in_parallel
from unpooled.secure.consortium import Consortium

SCALE_FACTOR = 10_000
REFERENCE_GENES = 4_000
STEPS_PER_DOUBLING = 2
"""Sites need the reference only roughly, and exact gene totals would show who took part."""


@dataclass(frozen=True)
class Normaliser:
    reference: Floats
    """(types, genes): the rounded pooled counts of some genes, and zero for the others. All zero for no TMM."""
    centre: Floats
    """(types,): the mean log factor of the fitted donors."""

    def log_factors(self, counts: Integers) -> Floats:
        """(types, donors, genes) to (types, donors)."""
        return np.array(in_parallel(log_tmm_factors, counts, self.reference)) - self.centre[:, None]


def log_expression(counts: Integers, sizes: Floats) -> Floats:
    """`counts` (..., genes) and their effective library `sizes` (...), which are 0 where a type is missing."""
    scaled = counts * np.divide(SCALE_FACTOR, sizes, out=np.zeros(sizes.shape), where=sizes > 0)[..., None]
    return np.log1p(scaled, out=scaled)


async def fit_tmm(consortium: Consortium, cohort: Cohort, eligible: Mask) -> tuple[Normaliser, Floats]:
    """The normaliser, and the log factors (types, own donors), whose pooled mean is zero."""
    totals = await known_sum(consortium, COUNT_TOTALS, cohort.counts.sum(axis=1) * eligible)
    reference = await consortium.decide(TMM_REFERENCE, lambda: _coarse_profile(totals), np.ndarray)
    if reference is None:
        reference = np.zeros(eligible.shape)
    factors = Normaliser(reference, np.zeros(len(reference))).log_factors(cohort.counts)
    centre = await known_sum(consortium, TMM_CENTRE, factors.sum(axis=1)) / cohort.census.donors_by_type
    return Normaliser(reference, centre), factors - centre[:, None]


def _coarse_profile(totals: Integers) -> Floats:
    """Rounded totals of genes spread evenly over the ranks of abundance. The top ones alone would be biased."""
    profile = np.zeros(totals.shape)
    for row, total in zip(profile, totals, strict=True):
        ranked = np.argsort(total, kind="stable")[np.count_nonzero(total == 0) :]
        genes = ranked[np.linspace(0, len(ranked) - 1, min(REFERENCE_GENES, len(ranked))).round().astype(int)]
        row[genes] = np.rint(2 ** (np.rint(np.log2(total[genes]) * STEPS_PER_DOUBLING) / STEPS_PER_DOUBLING))
    return profile


def log_tmm_factors(counts: Integers, reference: Floats) -> Floats:
    """edgeR's factors, as natural logs and not yet centred, for `counts` (donors, genes). 0 where undefined."""
    used = reference > 0
    if not used.any():
        return np.zeros(len(counts))
    library, reference_library = np.maximum(counts.sum(axis=1, keepdims=True), 1), reference.sum()
    counts, reference = counts.compress(used, axis=1), reference[used]
    seen = np.where(counts > 0, counts, np.nan)
    kept = _untrimmed(seen / reference, 0.3) & _untrimmed(seen * reference, 0.05)

    counts = np.maximum(counts, 1)  # Zeros are never kept, and this spares a mask at each step below.
    variance = 1 / counts - 1 / library + 1 / reference - 1 / reference_library
    weights = (kept & (variance > 0)) / np.maximum(variance, 1e-300)
    log_ratios = np.log(counts / reference * (reference_library / library))
    return np.einsum("ij,ij->i", weights, log_ratios) / np.maximum(weights.sum(axis=1), 1e-300)


def _untrimmed(values: Floats, share: float) -> Mask:
    """Whether each value's average rank in its row lies inside the trimmed `share` at both ends. NaN is absent."""
    number = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)
    cut = np.floor(share * number).astype(np.int64)
    ordered = np.sort(values, axis=1)

    def inside(signed: Floats, edge: Floats) -> Mask:
        below, up_to = (
            (signed < edge).sum(axis=1, keepdims=True),
            (signed <= edge).sum(axis=1, keepdims=True),
        )
        return (signed > edge) | ((signed == edge) & (below + up_to + 1 >= 2 * (cut + 1)))

    lowest, highest = (np.take_along_axis(ordered, place, axis=1) for place in (cut, number - 1 - cut))
    return inside(values, lowest) & inside(-values, -highest)
