"""Which genes may have their totals opened: those seen in enough people, even after a site subtracts its own.

A gene is rare if some, but fewer than `min_donors`, of the people who have it are outside one site. That site could
subtract its own and be left with their values and, from the loadings, their scores. Which genes are rare depends on
who is at which site, so leaving them out changes the pooled result. They are used only if every site allows it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unpooled.analyses.moments import known_sum
from unpooled.analyses.people import MOST_SAMPLES
from unpooled.arrays import Integers, Mask
from unpooled.errors import SharedRefusal
from unpooled.secure.consortium import Consortium
from unpooled.secure.disclosure import Disclosure, Point, Readers

GENE_COUNTS = Disclosure("gene-counts", "In how many people each gene was seen.", "sum", Readers.LEAD)
GENE_SITES = Disclosure(
    "gene-sites",
    "How many sites have seen each gene in `min_donors` people or more; and in `min_other_donors`, if that is more.",
    "sum",
    Readers.LEAD,
)
DOUBTFUL_GENES = Disclosure(
    "doubtful-genes",
    "For each gene that only one site has seen in that many people: in how many it was seen at all sites.",
    "decide",
    Readers.SITES,
)
GENES_OUTSIDE = Disclosure(
    "genes-outside",
    "For each of those genes, whether that site holds all but a few of these people.",
    "sum",
    Readers.LEAD,
)
RARE_COUNT = Disclosure("rare-count", "How many genes are rare.", "decide", Readers.EVERYONE)
OBJECTIONS = Disclosure(
    "rare-objections",
    "If some genes are rare, how many sites do not allow their use.",
    "sum",
    Readers.EVERYONE,
)
ELIGIBLE_GENES = Disclosure(
    "eligible-genes",
    "Which genes were seen in `min_donors` people or more, less the rare ones unless every site allows those.",
    "decide",
    Readers.SITES,
)


def disclosures(min_other_donors: int) -> tuple[Disclosure, ...]:
    """All that `eligible_genes` opens. A study's own `min_other_donors` takes a test of its own."""
    test = [
        replace(each, times=1 + bool(min_other_donors))
        for each in (GENE_SITES, DOUBTFUL_GENES, GENES_OUTSIDE)
    ]
    return (*test, RARE_COUNT, OBJECTIONS, ELIGIBLE_GENES)


@dataclass(frozen=True)
class Seen:
    """In how many people each gene was seen, in each group of people whose totals will be opened."""

    own: Integers
    """(groups, ..., genes)"""
    pooled: Integers
    """Of the same shape, for the lead."""
    enough: Mask
    """(..., genes), for the lead: the genes that a pooled analysis would go on with."""

    @classmethod
    async def overall(cls, consortium: Consortium, own: Integers, min_donors: int) -> Self:
        """With all people as one group. `own` is (..., genes)."""
        pooled = await known_sum(consortium, GENE_COUNTS, own, MOST_SAMPLES)
        return cls(own[None], pooled[None], pooled >= min_donors)


@dataclass(frozen=True)
class RareGenes:
    count: int = 0
    """A gene counts once for each cell type in which it is rare."""
    left_out: bool = False

    @classmethod
    async def settle(cls, consortium: Consortium, count: int) -> Self:
        """Ask the sites whether they allow so many rare genes, a number that every party knows."""
        if not count:
            return cls()
        if await consortium.sum(OBJECTIONS, int(consortium.forbids(Point.RARE_GENES)), bound=1):
            return cls(count, left_out=True)
        consortium.require(Point.RARE_GENES)
        return cls(count)

    def cautions(self, preview: str, unit: str = "genes") -> list[str]:
        """For the report. `preview` is the setting with which a rehearsal leaves them out."""
        found = f"Rare {unit}: {self.count:,}. So few people express them that a site could work out their values."
        point = f"`{Point.RARE_GENES.value}`"
        if self.left_out:
            return [
                f"{found} They were left out, because not every site allowed {point}. The result therefore "
                "differs from the pooled one."
            ]
        return [
            f"{found} They were kept, which needs every site to allow {point}. To see the result "
            f"without them, rehearse with {preview}."
        ] * bool(self.count)


@dataclass(frozen=True)
class Eligibility:
    genes: Mask
    """(..., genes), for the lead and the sites."""
    rare: RareGenes


async def eligible_genes(
    consortium: Consortium, seen: Seen, min_donors: int, min_other_donors: int
) -> Eligibility:
    usable, rare = seen.enough, RareGenes()
    if len(consortium.roles.sites) > 1:
        if min_other_donors:
            usable = usable & ~await _few_outside(consortium, seen, usable, min_other_donors, min_donors)
        # Two sites have both allowed that each learns the other's part.
        if min_other_donors < min_donors and Point.TWO_SITES not in consortium.points:
            few = await _few_outside(consortium, seen, usable, min_donors, min_donors)
            count = await consortium.decide(RARE_COUNT, lambda: int(few.sum()), int)
            rare = await RareGenes.settle(consortium, count or 0)
            usable = usable & ~few if rare.left_out else usable
    told = await consortium.decide(ELIGIBLE_GENES, lambda: usable, np.ndarray)
    if rare.left_out and told is not None and not told.any():
        raise SharedRefusal(
            f"Every gene is rare: fewer than {min_donors} of the people who express it are outside one site.",
            f"Add sites. Otherwise every site must approve with --allow {Point.RARE_GENES.value}.",
        )
    return Eligibility(np.zeros_like(usable) if told is None else told, rare)


async def _few_outside(consortium: Consortium, seen: Seen, among: Mask, least: int, min_donors: int) -> Mask:
    """For the lead: the genes `among` these that may have some, but under `least`, people outside one site.

    Adding up counts capped at `least` would take one step. But large sites would all give the cap, and the total
    would show which genes the one or two people of a tiny site express. Here a tiny site only ever adds zeros.
    """
    enough = max(least, min_donors)
    has_enough = seen.own >= enough
    # With two sites that have enough, each hides the other's people.
    with_enough = await known_sum(consortium, GENE_SITES, has_enough, bound=1)
    # With none, the largest is taken to have just one too few.
    scattered = (with_enough == 0) & (seen.pooled > 0) & (seen.pooled - (enough - 1) < least)

    # With one, that site is told the total, and says whether it leaves few.
    def doubtful() -> Integers:
        return np.where((with_enough == 1) & among, seen.pooled, 0).astype(np.int32)

    told = await consortium.decide(DOUBTFUL_GENES, doubtful, np.ndarray)
    outside = np.zeros_like(seen.own) if told is None else told - seen.own
    leaves_few = has_enough & (outside > 0) & (outside < least)
    dominated = await known_sum(consortium, GENES_OUTSIDE, leaves_few, bound=1)
    return among & (scattered | (dominated > 0)).any(axis=0)
