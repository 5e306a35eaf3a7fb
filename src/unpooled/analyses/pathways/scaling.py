"""Choose the genes, and find their pooled means and deviations. Counts open first, and to the lead alone."""

from dataclasses import dataclass, replace

import numpy as np

from unpooled.analyses.eligibility import RareGenes, Seen, eligible_genes
from unpooled.analyses.moments import GENE_TOTALS, known_sum, pooled_moments, power_sums
from unpooled.analyses.pathways.cohort import Cohort
from unpooled.analyses.pathways.disclosures import DIMENSIONS, MISSING, SCALING
from unpooled.analyses.pathways.prior import MIN_SET_SIZE
from unpooled.analyses.pathways.settings import PathwaysSettings
from unpooled.analyses.people import MOST_SAMPLES
from unpooled.arrays import Floats, Integers, Mask
from unpooled.errors import SharedRefusal
from unpooled.secure.consortium import Consortium

MOST_MISSING = 0.2
FATES = (
    "kept",
    f"missing in over {MOST_MISSING:.0%} of samples",
    "constant or absent in all but fewer than min_donors people",
    "constant",
    "not among the max_genes most variable",
    "seen in too few people outside one site",
)
KEPT, SPARSE, UNSEEN, CONSTANT, STEADY, RARE = range(len(FATES))


@dataclass(frozen=True)
class Scaling:
    fates: Integers
    """(the cohort's genes,): places in `FATES`."""
    means: Floats
    """(kept genes,)"""
    deviations: Floats
    incomplete: int
    """How many kept genes have a missing value."""
    rare: RareGenes

    @property
    def kept(self) -> Mask:
        return self.fates == KEPT

    def standardised(self, values: Floats) -> Floats:
        """(samples, the cohort's genes) to (samples, kept genes). A missing value sits at the pooled mean."""
        rows = values.compress(self.kept, axis=1)
        rows -= self.means
        rows /= self.deviations
        rows[np.isnan(rows)] = 0
        return rows


async def agree_on_scaling(consortium: Consortium, settings: PathwaysSettings, cohort: Cohort) -> Scaling:
    """A party that only fills a role gets a stand-in of the right size."""
    absent = np.isnan(cohort.values)
    missing = await known_sum(consortium, MISSING, absent.sum(axis=0), MOST_SAMPLES)
    measured, too_sparse = cohort.size.rows - missing, missing > MOST_MISSING * cohort.size.rows

    # Public samples are known to everyone, so they hide nobody and count towards no minimum.
    own = cohort.people.count(_seen(cohort.values[: len(cohort.people.codes)]))
    seen = await Seen.overall(consortium, own, settings.min_donors)
    seen = replace(seen, enough=seen.enough & ~too_sparse)
    eligible = await eligible_genes(consortium, seen, settings.min_donors, settings.min_other_donors)
    sums = power_sums(np.where(absent, 0, cohort.values) if absent.any() else cohort.values)
    moments = await pooled_moments(consortium, GENE_TOTALS, sums * eligible.genes, measured)

    def choose() -> Scaling:
        variances = moments.squares / np.maximum(measured - 1, 1)
        fates = np.select(
            [too_sparse, ~seen.enough, ~eligible.genes, variances == 0],
            [SPARSE, UNSEEN, RARE, CONSTANT],
            KEPT,
        )
        if settings.max_genes is not None:
            # In single precision, so that genes of equal variance go by name and not by rounding.
            order = np.argsort(-variances.astype(np.float32), kind="stable")
            fates[order[fates[order] == KEPT][settings.max_genes :]] = STEADY
        kept = fates == KEPT
        incomplete = int((missing[kept] > 0).sum())
        return Scaling(fates, moments.mean[kept], np.sqrt(variances[kept]), incomplete, eligible.rare)

    scaling = await consortium.decide(SCALING, choose, Scaling)
    genes = await consortium.decide(DIMENSIONS, lambda: len(scaling.means) if scaling else 0, int) or 0
    if genes < MIN_SET_SIZE:
        raise SharedRefusal(
            f"Only {genes} genes are in a gene set, measured at every site, and vary between enough people.",
            "Check for missing values, and that the sites and the sets name genes in the same way.",
        )
    fates = np.where(np.arange(len(cohort.genes)) < genes, KEPT, STEADY)
    return scaling or Scaling(fates, np.zeros(genes), np.ones(genes), 0, eligible.rare)


def _seen(values: Floats) -> Mask:
    """Where a value is more than "not detected": zero, or a lowest value that several genes of a sample share."""
    at_floor = values == np.fmin.reduce(values, axis=1, keepdims=True, initial=np.inf)
    at_floor &= at_floor.sum(axis=1, keepdims=True) > 1
    return ~(at_floor | (values == 0) | np.isnan(values))
