"""Which genes each cell type may use. Counts of people open first, so that no total describes only a few."""

import numpy as np

from unpooled.analyses.eligibility import Eligibility, RareGenes, Seen, eligible_genes
from unpooled.analyses.moments import known_sum
from unpooled.analyses.programs.batches import Batches
from unpooled.analyses.programs.cohort import Cohort
from unpooled.analyses.programs.disclosures import SOLVABLE
from unpooled.analyses.programs.settings import ProgramSettings
from unpooled.analyses.programs.split import Split


async def agree_on_eligibility(split: Split, cohort: Cohort, batches: Batches | None) -> Eligibility:
    """The genes are (types, genes)."""
    settings, consortium = split.settings, split.consortium
    if batches:
        seen = await batches.count_genes(cohort, settings.min_donors)
    else:
        seen = await Seen.overall(split.per_type, cohort.people_with_gene(), settings.min_donors)
    eligible = await eligible_genes(split.per_type, seen, settings.min_donors, settings.min_other_donors)
    if settings.split == "donors" or len(consortium.roles.sites) == 1:
        return eligible

    # Sites that hold cell types know all scores, so each of a gene's loadings is an equation in its values.
    solvable = eligible.genes & (cohort.people_with_gene() < _equations(settings))
    count = await known_sum(consortium, SOLVABLE, np.count_nonzero(solvable))
    rare = await RareGenes.settle(consortium, int(count))
    return Eligibility(eligible.genes & ~(solvable & rare.left_out), rare)


def rare_gene_cautions(settings: ProgramSettings, rare: RareGenes) -> list[str]:
    by_donors = settings.split == "donors"
    preview = (
        f"min_other_donors = {settings.min_donors}" if by_donors else f"min_donors = {_equations(settings)}"
    )
    return rare.cautions(preview, "genes, counted in each cell type")


def _equations(settings: ProgramSettings) -> int:
    """Its loadings, mean and variance. A gene seen in fewer people than this can be solved for."""
    return settings.rank + 2
