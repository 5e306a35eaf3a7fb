"""scITD's Tucker model, in which every cell type's loadings mix the same few patterns of genes."""

import numpy as np

from unpooled.analyses.programs import disclosures as opens
from unpooled.analyses.programs.split import Split
from unpooled.arrays import Floats

TOLERANCE = 1e-5
"""Sweeps stop once the residual changes by less than this share of the tensor's norm."""


async def gene_patterns(split: Split, tensor: Floats, total_squares: float) -> tuple[Floats, bool]:
    """An orthonormal basis (genes, gene_rank) for `tensor` (own donors, types, genes), and whether it converged.

    Higher-order orthogonal iteration, from the leading patterns of all donors' cell types stacked.
    """
    consortium, rank = split.consortium, split.settings.gene_rank or 0
    unknown, tolerance = np.zeros((tensor.shape[2], rank)), TOLERANCE * total_squares**0.5
    start = await consortium.svd(opens.GENE_START, tensor[tensor.any(axis=2)], rank=rank)
    basis, residual = unknown if start.vectors is None else start.vectors, np.inf

    for _ in range(split.settings.sweeps):
        factors = await split.decompose(tensor @ basis)
        loadings = await split.cross(opens.SWEEP_LOADINGS, tensor, factors)
        previous, (improved, residual) = residual, _best_patterns(loadings, rank, total_squares)
        told, converged = await _tell(split, improved, abs(previous - residual) < tolerance)
        basis = unknown if told is None else told
        if converged:
            return basis, True
    return basis, False


def _best_patterns(loadings: Floats, rank: int, total_squares: float) -> tuple[Floats, float]:
    """The patterns that best span `loadings` (types, genes, programs), and the norm that they leave unexplained."""
    patterns, values, _ = np.linalg.svd(np.hstack(list(loadings)), full_matrices=False)
    return patterns[:, :rank], float(np.sqrt(max(total_squares - (values[:rank] ** 2).sum(), 0)))


async def _tell(split: Split, basis: Floats, converged: bool) -> tuple[Floats | None, bool | None]:
    """What the lead found, as this party may know it."""
    told = await split.consortium.decide(opens.SWEEP_GENES, lambda: basis, np.ndarray)
    return told, await split.consortium.decide(opens.SWEEP_DONE, lambda: bool(converged), bool)
