"""All that a pathways study opens."""

from dataclasses import replace

from unpooled.analyses import alignment, associations, eligibility, moments
from unpooled.analyses.dominance import DOMINANCE
from unpooled.secure.disclosure import Disclosure, Readers

COHORT = Disclosure(
    "cohort", "How many samples and people there are, and how many public samples.", "sum", Readers.EVERYONE
)
MISSING = Disclosure("missing-values", "In how many samples each gene is missing.", "sum", Readers.LEAD)
SCALING = Disclosure(
    "gene-scaling",
    "The mean and standard deviation of each kept gene, how many have a missing value, and why each other "
    "gene was left out.",
    "decide",
    Readers.SITES,
)
DIMENSIONS = Disclosure(
    "dimensions", "The numbers of genes kept and of latent variables.", "decide", Readers.EVERYONE, times=3
)
DIRECTIONS = Disclosure(
    "directions",
    "The top `rank` principal directions of the standardised genes, and their singular values.",
    "svd",
    Readers.LEAD,
)
COVARIANCE = Disclosure(
    "gene-covariance",
    "The covariance of every pair of kept genes. With a person's profile, it shows whether they took part.",
    "sum",
    Readers.LEAD,
)
MODEL = Disclosure(
    "model",
    "Each latent variable's gene loadings, its gene sets and their tests, the penalties, and how the fit went. If one "
    "follows one unusual person, its loadings resemble that unnamed person's profile.",
    "decide",
    Readers.SITES,
)


def declared(*, exact: bool, phenotype: bool, min_other_donors: int) -> tuple[Disclosure, ...]:
    genes = (
        *alignment.DISCLOSURES,
        MISSING,
        eligibility.GENE_COUNTS,
        *eligibility.disclosures(min_other_donors),
        moments.GENE_TOTALS,
        SCALING,
        DIMENSIONS,
    )
    decomposition = (replace(DOMINANCE, times=2), COVARIANCE) if exact else (DOMINANCE, DIRECTIONS)
    return (COHORT, *genes, *decomposition, MODEL, *associations.disclosures(phenotype))
