"""Multicellular programs (Mitchel and others; Faes, van den Berg and Amir Haeri), as every party runs them."""

from dataclasses import dataclass

import numpy as np

from unpooled.analyses.alignment import Alignment, align_genes
from unpooled.analyses.eligibility import RareGenes
from unpooled.analyses.phenotype import Phenotype, agree_on_phenotype
from unpooled.analyses.programs.batches import Batches
from unpooled.analyses.programs.cohort import Cohort, select_cohort
from unpooled.analyses.programs.disclosures import LOADINGS, ROTATION
from unpooled.analyses.programs.eligibility import agree_on_eligibility
from unpooled.analyses.programs.model import Model, least_squares
from unpooled.analyses.programs.protection import Protection
from unpooled.analyses.programs.rotation import independent_components, rotation_of
from unpooled.analyses.programs.settings import ProgramSettings
from unpooled.analyses.programs.split import Factors, Split, split_of
from unpooled.analyses.programs.tensor import Tensor, build_tensor
from unpooled.analyses.programs.tucker import gene_patterns
from unpooled.arrays import Floats
from unpooled.readers.cells.pseudobulk import Pseudobulk
from unpooled.secure.consortium import Consortium
from unpooled.secure.svd import Decomposition


@dataclass(frozen=True)
class Fitted:
    """What one party holds after the fit. At a party that only fills a role, the arrays are zeros."""

    split: Split
    genes: Alignment
    cohort: Cohort
    phenotype: Phenotype | None
    rare: RareGenes
    tensor: Tensor
    found: Decomposition
    patterns: Floats | None
    """Tucker's independent patterns of genes: (genes, gene_rank)."""
    converged: bool
    model: Model
    covariances: Floats
    """(types, genes, programs): of the tensor with the programs. These are the loadings, but for Tucker."""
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

    # Decompose along donors.
    raw = await (_svd(split, tensor) if settings.model == "svd" else _tucker(split, tensor, cohort))

    # Rotate, sort and sign the programs, and give their scores unit variance.
    used, unit = tensor.scaling.weight[..., None] > 0, np.sqrt(cohort.census.donors - 1)
    told = await consortium.decide(
        ROTATION, lambda: rotation_of(raw.loadings * used, raw.patterns), np.ndarray
    )
    rotation = np.eye(settings.rank) if told is None else told
    loadings, covariances = raw.loadings @ rotation / unit, raw.covariances * used @ rotation / unit
    model = Model(settings, cohort.genes, tensor.normaliser, tensor.scaling, loadings * used)

    # Score each donor on the cell types that it has. The tensor times the loadings follows from the factors.
    filled = raw.factors.donors @ rotation * unit
    projections = filled @ (loadings.mT @ loadings).sum(axis=0)
    scores = least_squares(projections, model.loadings, cohort.present) if len(filled) else filled
    # Filled scores have a known mean and variance. If few people lack a cell type, sums of the least-squares
    # scores would differ from those by these people's scores alone.
    summed = filled if cohort.few_incomplete else scores

    # Put back what batch correction took from the phenotype.
    lost = await protection.lost(summed) if protection else 0
    return Fitted(
        split,
        genes,
        cohort,
        phenotype,
        eligible.rare,
        tensor,
        raw.factors.found,
        raw.patterns,
        raw.converged,
        model,
        covariances,
        scores + lost,
        summed + lost,
    )


@dataclass(frozen=True)
class _Unrotated:
    factors: Factors
    loadings: Floats
    covariances: Floats
    patterns: Floats | None = None
    converged: bool = True


async def _svd(split: Split, tensor: Tensor) -> _Unrotated:
    factors = await split.decompose(tensor.values)
    loadings = await split.loadings(tensor.values, factors)
    return _Unrotated(factors, loadings, covariances=loadings)


async def _tucker(split: Split, tensor: Tensor, cohort: Cohort) -> _Unrotated:
    """The same, within a few patterns of genes."""
    basis, converged = await gene_patterns(split, tensor.values, float(squares_by_type(tensor, cohort).sum()))
    factors = await split.decompose(tensor.values @ basis)
    covariances = await split.cross(LOADINGS, tensor.values, factors)
    patterns = independent_components(basis) if split.consortium.is_lead else None
    return _Unrotated(factors, basis @ (basis.T @ covariances), covariances, patterns, converged)


def squares_by_type(tensor: Tensor, cohort: Cohort) -> Floats:
    """(types,): the pooled tensor's sum of squares, which follows from the genes' weights."""
    return (tensor.scaling.weight**2).sum(axis=1) * (cohort.census.donors_by_type - 1)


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
