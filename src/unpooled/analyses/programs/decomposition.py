"""From the tensor to programs: decompose it along donors, then rotate."""

from dataclasses import dataclass, replace

import numpy as np

from unpooled.analyses.programs.cohort import Census
from unpooled.analyses.programs.disclosures import LOADINGS, ROTATION
from unpooled.analyses.programs.rotation import independent_components, rotation_of
from unpooled.analyses.programs.split import Split
from unpooled.analyses.programs.tensor import Tensor
from unpooled.analyses.programs.tucker import gene_patterns
from unpooled.arrays import Floats
from unpooled.secure.consortium import Consortium
from unpooled.secure.svd import Decomposition


@dataclass(frozen=True)
class Programs:
    """The tensor is about `donors` times `loadings`."""

    found: Decomposition
    donors: Floats
    """(own donors, programs), with a missing cell type taken to be at the mean."""
    loadings: Floats
    """(types, genes, programs)"""
    covariances: Floats
    """Of the tensor with `donors`. These are the loadings, but for Tucker."""
    patterns: Floats | None = None
    """For the lead, Tucker's independent patterns of genes: (genes, gene_rank)."""
    converged: bool = True


async def decompose(split: Split, tensor: Tensor, census: Census) -> Programs:
    if split.settings.model == "svd":
        factors = await split.decompose(tensor.values)
        loadings = await split.loadings(tensor.values, factors)
        return Programs(factors.found, factors.donors, loadings, covariances=loadings)

    # Tucker does the same within a few patterns of genes.
    basis, converged = await gene_patterns(split, tensor.values, float(tensor.squares(census).sum()))
    factors = await split.decompose(tensor.values @ basis)
    covariances = await split.cross(LOADINGS, tensor.values, factors)
    patterns = independent_components(basis) if split.consortium.is_lead else None
    loadings = basis @ (basis.T @ covariances)
    return Programs(factors.found, factors.donors, loadings, covariances, patterns, converged)


async def rotate(consortium: Consortium, programs: Programs, tensor: Tensor, census: Census) -> Programs:
    """Rotated, sorted and signed, and scaled so that the donors' scores have unit variance."""
    used, unit = tensor.scaling.weight[..., None] > 0, np.sqrt(census.donors - 1)
    told = await consortium.decide(
        ROTATION, lambda: rotation_of(programs.loadings * used, programs.patterns), np.ndarray
    )
    rotation = np.eye(programs.loadings.shape[-1]) if told is None else told
    return replace(
        programs,
        donors=programs.donors @ rotation * unit,
        loadings=programs.loadings @ rotation / unit,
        covariances=programs.covariances * used @ rotation / unit,
    )
