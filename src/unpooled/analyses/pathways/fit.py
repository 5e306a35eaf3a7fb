"""PLIER across sites. The fit needs the samples only through Y Y', so one opening serves every iteration."""

from functools import partial

import numpy as np

from unpooled.analyses.associations import associate
from unpooled.analyses.dominance import check_dominance
from unpooled.analyses.findings import Findings, Part
from unpooled.analyses.pathways import covariance, results, spectrum
from unpooled.analyses.pathways.cohort import Cohort, assemble
from unpooled.analyses.pathways.disclosures import COVARIANCE, DIMENSIONS, DIRECTIONS, MODEL
from unpooled.analyses.pathways.model import Model, latent_names
from unpooled.analyses.pathways.prior import Prior
from unpooled.analyses.pathways.scaling import Scaling, agree_on_scaling
from unpooled.analyses.pathways.settings import PathwaysSettings
from unpooled.analyses.pathways.spectrum import Factor
from unpooled.analyses.pathways.training import Training, train
from unpooled.analyses.phenotype import agree_on_phenotype
from unpooled.readers.expression import Expression
from unpooled.readers.gene_sets import read_gene_sets
from unpooled.secure.consortium import Consortium


async def fit(consortium: Consortium, settings: PathwaysSettings, data: Expression) -> Findings:
    # Align the genes by name, and standardise them on pooled means and deviations.
    cohort = await assemble(consortium, settings, data)
    scaling = await agree_on_scaling(consortium, settings, cohort)

    # Open a factor of Y Y' to the lead, who fits Z and U and tests the gene sets.
    training = await _train(consortium, settings, cohort, scaling)
    model = _model(cohort, scaling, training) if training else None

    # Each site finds its own B, and keeps it.
    latent = await consortium.decide(DIMENSIONS, lambda: training.solution.rank if training else 0, int) or 0
    own = cohort.values[: len(data.table)]
    scores = model.score(own.compress(scaling.kept, axis=1)) if model else np.empty((0, latent))

    # Test each latent variable against the site and the phenotype.
    phenotype, people, fewest = None, cohort.people, settings.min_donors
    if settings.phenotype:
        phenotype = await agree_on_phenotype(consortium, data.table[settings.phenotype], people, fewest)
    associations = await associate(consortium, scores, latent_names(latent), people, phenotype, fewest)

    if training is None or model is None:
        return Findings(Part())
    shared = results.shared_part(settings, cohort, scaling, training, model, associations)
    return Findings(shared, results.local_part(settings, data, cohort, scores))


def _model(cohort: Cohort, scaling: Scaling, training: Training) -> Model:
    genes, solution = cohort.genes[scaling.kept], training.solution
    return Model(genes, scaling.means, scaling.deviations, solution.loadings, solution.l2, cohort.library)


async def _train(
    consortium: Consortium, settings: PathwaysSettings, cohort: Cohort, scaling: Scaling
) -> Training | None:
    """None at a party that only fills a role."""
    # Whatever can be refused is refused before the directions or the covariance open.
    spectrum.check_rank(settings.rank, cohort.size.rows, len(scaling.means))
    prior = None
    if consortium.is_lead:
        genes = list(cohort.genes[scaling.kept])
        prior = Prior.of(read_gene_sets(settings.gene_sets), genes, hold_out=settings.cross_validate)

    open_to_lead = _open_covariance if settings.exact else _open_directions
    opened = await open_to_lead(consortium, settings, cohort, scaling)

    def at_lead() -> Training:
        assert opened and prior
        return train(*opened, prior)

    return await consortium.decide(MODEL, at_lead, Training)


async def _open_directions(
    consortium: Consortium, settings: PathwaysSettings, cohort: Cohort, scaling: Scaling
) -> tuple[Factor, int] | None:
    """Y Y' cut to its top directions, and their number."""
    top = await consortium.svd(
        DIRECTIONS,
        scaling.standardised(cohort.values),
        rank=partial(spectrum.choose_rank, settings.rank, cohort.size.rows, len(scaling.means)),
        vet=partial(check_dominance, consortium, len(cohort.people), cohort.size.people),
    )
    if top.vectors is None or top.values is None:
        return None
    return Factor(top.vectors * top.values, top.values, axes=np.eye), top.rank


async def _open_covariance(
    consortium: Consortium, settings: PathwaysSettings, cohort: Cohort, scaling: Scaling
) -> tuple[Factor, int] | None:
    """All of Y Y', and the rank."""
    samples, genes = cohort.size.rows, len(scaling.means)
    covariance.GENES.check(genes)
    # The rank may not be known until the covariance is open, which is too late for a lead that holds data.
    await check_dominance(consortium, len(cohort.people), cohort.size.people, settings.rank or 2)
    # A standardised gene's squares add up to less than the number of samples, which so bounds every entry.
    total = await consortium.sum(
        COVARIANCE,
        covariance.triangle(scaling.standardised(cohort.values)),
        bound=samples,
        precision=1e-12 * samples,
    )
    factor = None if total is None else Factor.of(covariance.cholesky(total, genes))

    def at_lead() -> int:
        assert factor
        return spectrum.choose_rank(settings.rank, samples, genes, factor.values)

    rank = await consortium.decide(DIMENSIONS, at_lead, int) or 0
    await check_dominance(consortium, len(cohort.people), cohort.size.people, rank)
    return (factor, rank) if factor else None
