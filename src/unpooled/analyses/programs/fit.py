"""Multicellular programs (Mitchel and others; Faes, van den Berg and Amir Haeri), as every party runs them."""

from dataclasses import dataclass

from unpooled.analyses.alignment import Alignment, align_genes
from unpooled.analyses.eligibility import RareGenes
from unpooled.analyses.phenotype import Phenotype, agree_on_phenotype
from unpooled.analyses.programs.batches import Batches
from unpooled.analyses.programs.cohort import Cohort, select_cohort
from unpooled.analyses.programs.decomposition import Programs, decompose, rotate
from unpooled.analyses.programs.eligibility import agree_on_eligibility
from unpooled.analyses.programs.model import Model, least_squares
from unpooled.analyses.programs.protection import Protection
from unpooled.analyses.programs.settings import ProgramSettings
from unpooled.analyses.programs.split import Split, split_of
from unpooled.analyses.programs.tensor import Tensor, build_tensor
from unpooled.arrays import Floats
from unpooled.readers.cells.pseudobulk import Pseudobulk
from unpooled.secure.consortium import Consortium


@dataclass(frozen=True)
class Fitted:
    """What one party holds after the fit. At a party that only fills a role, the arrays are zeros."""

    split: Split
    genes: Alignment
    cohort: Cohort
    phenotype: Phenotype | None
    rare: RareGenes
    tensor: Tensor
    programs: Programs
    model: Model
    scores: Floats
    """(own donors, programs), by least squares on the cell types that each donor has."""
    summed_scores: Floats
    """Of the same shape: the scores that may go into sums."""


async def fit_programs(consortium: Consortium, settings: ProgramSettings, data: Pseudobulk) -> Fitted:
    split = split_of(consortium, settings)

    # Agree on the genes, the donors, the phenotype's levels and the batches.
    genes = await align_genes(consortium, data.genes)
    cohort = await select_cohort(split, settings, data, genes)
    phenotype = await _phenotype(split, settings, cohort)
    batches = await Batches.find(split.per_type, settings, cohort) if settings.batch else None
    protection = await _protection(split, cohort, batches, phenotype)

    # Leave out the genes that too few people express.
    eligible = await agree_on_eligibility(split, cohort, batches)

    # Normalise, choose overdispersed genes, correct batches, centre on the global mean, and scale.
    tensor = await build_tensor(split, settings, cohort, batches, eligible.genes)

    # Decompose along donors, and rotate.
    programs = await decompose(split, tensor, cohort.census)
    programs = await rotate(consortium, programs, tensor, cohort.census)
    loadings = programs.loadings * (tensor.scaling.weight[..., None] > 0)
    model = Model(settings, cohort.genes, tensor.normaliser, tensor.scaling, loadings)

    # Score each donor, and put back what batch correction took from the phenotype.
    scores, summed = _score(programs, model, cohort)
    lost = await protection.lost(summed) if protection else 0
    return Fitted(
        split, genes, cohort, phenotype, eligible.rare, tensor, programs, model, scores + lost, summed + lost
    )


def _score(programs: Programs, model: Model, cohort: Cohort) -> tuple[Floats, Floats]:
    """Each donor's scores on the cell types that it has, and the scores that may go into sums."""
    filled = programs.donors
    # The tensor times the loadings follows from the factors, even where other sites hold part of it.
    projections = filled @ (programs.loadings.mT @ programs.loadings).sum(axis=0)
    scores = least_squares(projections, model.loadings, cohort.present) if len(filled) else filled
    # Filled scores have a known mean and variance. If few people lack a cell type, sums of the least-squares
    # scores would differ from those by these people's scores alone.
    return scores, filled if cohort.few_incomplete else scores


async def _phenotype(split: Split, settings: ProgramSettings, cohort: Cohort) -> Phenotype | None:
    if settings.phenotype is None:
        return None
    rows = split.spoken(len(cohort.table))
    labels = cohort.table[settings.phenotype][rows]
    return await agree_on_phenotype(split.consortium, labels, cohort.people.take(rows), settings.min_donors)


async def _protection(
    split: Split, cohort: Cohort, batches: Batches | None, phenotype: Phenotype | None
) -> Protection | None:
    settings = split.settings
    if phenotype and batches and split.per_type is not split.consortium:
        # Each site has all the donors, and reads their phenotype from its own file.
        labels = cohort.table[settings.phenotype]
        phenotype = await agree_on_phenotype(split.per_type, labels, cohort.people, settings.min_donors)
    if phenotype is None or batches is None or batches.number.max() < 2:
        return None
    return await Protection.find(batches, settings, cohort.people, phenotype)
