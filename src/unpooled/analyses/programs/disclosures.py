"""What the programs analysis opens, beyond what it shares with other analyses."""

from dataclasses import replace

from unpooled.analyses.dominance import outside
from unpooled.analyses.levels import Search
from unpooled.analyses.moments import MEMBERS
from unpooled.secure.disclosure import Disclosure, Readers

LEAD, SITES, EVERYONE = Readers.LEAD, Readers.SITES, Readers.EVERYONE

# Who takes part
CLAIMS = Disclosure("cell-type-claims", "How many sites hold each cell type.", "sum", EVERYONE)
LINK = Disclosure(
    "linked-donors",
    "Which of a site's own donors every site holds. The matcher learns how many those are.",
    "link",
    SITES,
)
LINKED = Disclosure("linked-count", "How many donors every site holds.", "decide", EVERYONE)
PRESENCE = Disclosure(
    "cell-types-present", "Which cell types each linked donor has enough cells of.", "sum", SITES
)
COHORT = Disclosure(
    "cohort-counts",
    "How many donors and people were kept, have each cell type or lack one, and how many were left out.",
    "sum",
    EVERYONE,
)
TYPES_OUTSIDE = outside("cell-type", "who have a cell type")
INCOMPLETE_OUTSIDE = outside("incomplete", "who lack a cell type")
SOLVABLE = Disclosure(
    "solvable-genes",
    "How many genes, over all cell types, were seen in so few people that their loadings would give away the values.",
    "sum",
    EVERYONE,
)

# Normalisation and the choice of genes
COUNT_TOTALS = Disclosure("count-totals", "Each eligible gene's total count in each cell type.", "sum", LEAD)
TMM_REFERENCE = Disclosure(
    "tmm-reference",
    "Those totals for up to 4,000 genes of each cell type, rounded to steps of 41%.",
    "decide",
    SITES,
)
TMM_CENTRE = Disclosure("tmm-centre", "The mean normalisation factor of each cell type.", "sum", MEMBERS)
NORMALISER = Disclosure(
    "normaliser",
    "For scoring new donors: each cell type's mean normalisation factor, and the total counts of up to 4,000 of its "
    "genes, rounded to steps of 41%.",
    "sum",
    MEMBERS,
)
DETECTED = Disclosure("gene-detection", "In how many samples each eligible gene was seen.", "sum", LEAD)
KEPT_GENES = Disclosure("kept-genes", "Which genes were chosen.", "decide", EVERYONE)
WEIGHTS = Disclosure(
    "gene-weights", "The overdispersion of each kept gene in each cell type.", "decide", MEMBERS
)
KEPT_TOTALS = Disclosure(
    "kept-gene-moments", "The mean and variance of each kept gene in each cell type.", "sum", MEMBERS
)
OWN_GENES = replace(KEPT_GENES, what="How many sites chose each gene for their cell types.", operation="sum")
OWN_WEIGHTS = replace(WEIGHTS, operation="sum")

# Batches. One that lies within a site is corrected there, and opens nothing of its own.
BATCHES = Search.declare("batch", "sites", "two")
BATCH_SIZES = Disclosure(
    "batch-sizes",
    "For each cell type, the samples and people in each batch that spans sites, the number of other batches, and how "
    "many of those are too small.",
    "sum",
    EVERYONE,
)
BATCHES_OUTSIDE = outside("batch", "in a batch, or on one side of a comparison within batches", times=2)
BATCH_GENE_COUNTS = Disclosure(
    "batch-gene-counts",
    "In how many people each gene was seen in each batch that spans sites, and how many others have too few.",
    "sum",
    LEAD,
)
BATCH_TOTALS = Disclosure(
    "batch-gene-totals",
    "Each eligible gene's mean and variance in each batch that spans sites, and within all others together.",
    "sum",
    LEAD,
)
BATCH_LABELLED = Disclosure(
    "batch-labelled", "How many people have a phenotype in each batch that spans sites.", "sum", EVERYONE
)
BATCH_PHENOTYPES = Disclosure(
    "batch-phenotypes", "The mean phenotype in each batch that spans sites.", "sum", SITES
)
BATCH_SIDES = Disclosure(
    "batch-compared",
    "How many people are on each side of a comparison by phenotype within batches.",
    "sum",
    EVERYONE,
)
BATCH_ASSOCIATIONS = Disclosure(
    "batch-associations",
    "The covariances of the phenotype and each program's scores, within batches and between them.",
    "sum",
    LEAD,
)
RESTORED = Disclosure(
    "phenotype-restored",
    "For each program, how much of the phenotype's effect batch correction took, computed from those.",
    "decide",
    SITES,
)
KEPT_BATCH_TOTALS = Disclosure(
    "kept-batch-totals",
    "Each kept gene's mean and variance in each batch that spans sites, and within all others together.",
    "sum",
    SITES,
)

# The decomposition
PROGRAMS = Disclosure(
    "programs",
    "The loadings and strength of each program; with Tucker, within its patterns of genes, and anew in each sweep. "
    "If a program follows one unusual person, its loadings resemble that unnamed person's profile.",
    "svd",
    MEMBERS,
)
DONOR_SCORES = Disclosure(
    "donor-scores",
    "Every linked donor's scores; with Tucker, anew in each sweep. With the loadings, these give each site a "
    "rank-`rank` approximation of the other sites' data on its own, named donors.",
    "svd",
    SITES,
)
LOADINGS = Disclosure("loadings", "The covariance of each kept gene with each program.", "sum", MEMBERS)
GENE_START = Disclosure(
    "tucker-start",
    "The leading `gene_rank` patterns of genes, over all donors and cell types, and their strengths. The seats "
    "learn how many pairs of donor and cell type each site has.",
    "svd",
    SITES,
)
SWEEP_LOADINGS = Disclosure(
    "tucker-loadings",
    "In each Tucker sweep, provisional loadings. Every sweep shows `rank` more directions of the donors' "
    "covariance. Before those could span the profiles of the people outside one site, the run needs `dominant-site`. "
    "If sites hold cell types, a lead that is a site can solve them for a gene that few people express.",
    "sum",
    LEAD,
)
SWEEP_GENES = Disclosure("tucker-genes", "In each Tucker sweep, the new patterns of genes.", "decide", SITES)
SWEEP_DONE = Disclosure("tucker-converged", "Whether to stop after each sweep.", "decide", EVERYONE)
ROTATION = Disclosure(
    "rotation", "The rotation of the programs, computed from the loadings.", "decide", SITES
)

# What follows from the above
SCREE = Disclosure(
    "scree", "The leading singular values: 20, or twice `rank` if that is more.", "decide", MEMBERS
)
UNEVENNESS = Disclosure(
    "donor-unevenness", "One number for each cell type: how much donors differ in noisiness.", "sum", LEAD
)
NULL_SCREE = Disclosure(
    "null-scree",
    "What the singular values would be by chance, computed from that and the kept genes' variances.",
    "decide",
    SITES,
)
ENRICHMENT = Disclosure("enrichment", "Gene set enrichment, computed from the loadings.", "decide", SITES)
