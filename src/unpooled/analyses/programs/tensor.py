"""From counts to the centred, scaled tensor of overdispersed genes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from unpooled.analyses.moments import GENE_TOTALS, known_sum, pooled_moments, power_sums
from unpooled.analyses.people import MOST_SAMPLES
from unpooled.analyses.programs import disclosures as opens
from unpooled.analyses.programs.batches import Batches
from unpooled.analyses.programs.cohort import Census, Cohort
from unpooled.analyses.programs.combat import combat
from unpooled.analyses.programs.normalise import Normaliser, fit_tmm, log_expression
from unpooled.analyses.programs.overdispersion import most_overdispersed, normalised_variance
from unpooled.analyses.programs.settings import ProgramSettings
from unpooled.analyses.programs.split import Split
from unpooled.arrays import Floats, Mask
from unpooled.cores import in_parallel
from unpooled.errors import SharedRefusal
from unpooled.limits import Limit

FEATURES = Limit("features (cell types × kept genes)", 500_000, "Lower `genes`, or use fewer cell types.")


@dataclass(frozen=True)
class Scaling:
    """Arrays (types, kept genes). A gene that is left out of a cell type has a scale and a weight of 0."""

    genes: pd.Index
    mean: Floats
    scale: Floats
    """The weight over the standard deviation."""
    weight: Floats
    """The standard deviation after scaling."""

    def apply(self, values: Floats, held: Mask) -> Floats:
        """Log expression (types, donors, genes) to (donors, types, genes). A missing type sits at the mean."""
        tensor = np.subtract(values.transpose(1, 0, 2), self.mean, order="C")
        tensor *= self.scale
        tensor[~held.T] = 0
        return tensor


@dataclass(frozen=True)
class Tensor:
    values: Floats
    """(own donors, types, kept genes)"""
    normaliser: Normaliser
    scaling: Scaling
    batches: int
    """How many were corrected for, as far as this party knows."""

    def squares(self, census: Census) -> Floats:
        """(types, kept genes): the pooled tensor's sums of squares, which follow from the genes' weights."""
        return self.scaling.weight**2 * (census.donors_by_type[:, None] - 1)


async def build_tensor(
    split: Split, settings: ProgramSettings, cohort: Cohort, batches: Batches | None, eligible: Mask
) -> Tensor:
    """`eligible` is (types, genes): those for which totals may be opened."""
    normaliser, sizes = await _normalise(split, settings, cohort, eligible)
    overdispersion = await _overdispersion(split, cohort, batches, sizes, eligible)
    kept = await _choose_genes(split, settings, cohort.genes, overdispersion)
    weight = np.sqrt(await split.announce(opens.WEIGHTS, overdispersion[:, kept]))

    values = log_expression(cohort.counts.compress(kept, axis=2), sizes)
    values *= weight[:, None] > 0
    if batches:
        values = await combat(values, batches, cohort)

    donors = cohort.census.donors_by_type
    moments = await pooled_moments(split.consortium, opens.KEPT_TOTALS, power_sums(values), donors[:, None])
    deviation = np.sqrt(moments.squares / (donors[:, None] - 1))
    scale = np.divide(weight, deviation, out=np.zeros_like(weight), where=deviation > 0)
    scaling = Scaling(cohort.genes[kept], moments.mean, scale, weight * (deviation > 0))
    return Tensor(
        scaling.apply(values, cohort.held), normaliser, scaling, batches.number.max() if batches else 0
    )


async def _normalise(
    split: Split, settings: ProgramSettings, cohort: Cohort, eligible: Mask
) -> tuple[Normaliser, Floats]:
    """The normaliser, and the effective library sizes (types, own donors)."""
    libraries = cohort.counts.sum(axis=2).astype(float)
    if settings.normalise == "library":
        return Normaliser(np.zeros(eligible.shape), np.zeros(len(eligible))), libraries
    own, log_factors = await fit_tmm(split.per_type, cohort, eligible)
    known = await split.gather(opens.NORMALISER, np.column_stack([own.reference, own.centre]))
    return Normaliser(known[:, :-1], known[:, -1]), libraries * np.exp(log_factors)


async def _overdispersion(
    split: Split, cohort: Cohort, batches: Batches | None, sizes: Floats, eligible: Mask
) -> Floats:
    """(types, genes), for the lead. With batches, only the variance within them counts."""
    consortium, donors = split.per_type, cohort.census.donors_by_type
    own = (cohort.counts > 0).sum(axis=1, dtype=np.int32) * eligible
    detected = await known_sum(consortium, opens.DETECTED, own, MOST_SAMPLES)

    add_up = batches.power_sums if batches else power_sums
    by_type = in_parallel(lambda counts, size: add_up(log_expression(counts, size)), cohort.counts, sizes)
    sums = np.stack(by_type, axis=-2) * eligible
    if batches:
        _, moments = await batches.moments(opens.BATCH_TOTALS, sums, donors)
    else:
        moments = await pooled_moments(consortium, GENE_TOTALS, sums, donors[:, None])
    if not consortium.is_lead:
        return np.zeros(eligible.shape)
    variance = moments.squares / donors[:, None]
    return np.array(in_parallel(normalised_variance, moments.mean, variance, detected, donors))


async def _choose_genes(
    split: Split, settings: ProgramSettings, genes: pd.Index, overdispersion: Floats
) -> Mask:
    if isinstance(settings.genes, int):
        own = most_overdispersed(overdispersion, settings.genes)
    else:
        own = genes.isin(settings.listed_genes) & overdispersion.any(axis=0)
    kept = await split.announce(opens.KEPT_GENES, own)
    if kept.sum() < (needed := max(2, settings.gene_rank or 0)):
        raise SharedRefusal(
            f"Only {kept.sum()} genes can be used, and the study needs {needed}. A gene must be measured at every "
            f"site, seen in {settings.min_donors} people{' in every batch' * bool(settings.batch)}, and vary.",
            f"Check `genes`. The sites' genes have names like {', '.join(genes[len(genes) // 2 :][:3])}.",
        )
    FEATURES.check(len(settings.cell_types) * int(kept.sum()))
    return kept
