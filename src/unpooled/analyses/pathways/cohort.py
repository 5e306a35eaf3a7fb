"""A site's samples, with any public ones, as log values of the genes that the study can use."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unpooled.analyses.alignment import align_genes
from unpooled.analyses.moments import known_sum
from unpooled.analyses.pathways.disclosures import COHORT
from unpooled.analyses.pathways.prior import MIN_SET_SIZE
from unpooled.analyses.pathways.settings import PathwaysSettings
from unpooled.analyses.people import MOST_SAMPLES, People
from unpooled.arrays import Floats
from unpooled.errors import Refusal, SharedRefusal
from unpooled.readers.expression import Expression, read_expression
from unpooled.readers.gene_sets import read_gene_sets
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.source import Source, describe
from unpooled.secure.consortium import Consortium

FEWEST_PEOPLE = 3


@dataclass(frozen=True)
class Size:
    """Over all sites."""

    samples: int
    people: int
    public_samples: int

    @property
    def rows(self) -> int:
        return self.samples + self.public_samples


@dataclass(frozen=True)
class Cohort:
    size: Size
    people: People
    """Of this site's own samples."""
    shared_genes: pd.Index
    library: pd.Index | None
    """The shared genes, if the values were counts and have been scaled by their total."""
    genes: pd.Index
    """The shared genes that are in some set, sorted by name."""
    values: Floats
    """(own samples and then any public ones, genes); NaN is missing."""
    notes: list[str]


def read(
    sources: Sequence[Source], settings: PathwaysSettings, mapping: SiteMapping, columns: Sequence[str]
) -> Expression:
    gene_sets = read_gene_sets(settings.gene_sets)
    data = read_expression(
        sources,
        scale=settings.scale,
        known_genes=set().union(*gene_sets.values()),
        person=settings.person,
        columns=list(dict.fromkeys([*_columns(settings), *columns])),
        mapping=mapping,
    )
    genes = set(data.genes)
    if sources and all(len(genes.intersection(members)) < MIN_SET_SIZE for members in gene_sets.values()):
        cause = f"No gene set has {MIN_SET_SIZE} genes or more in this file."
        raise Refusal(cause, "Use larger sets, or a file with more genes.", file=describe(sources[0]))
    return data


def empty(settings: PathwaysSettings) -> Expression:
    return Expression.empty(_columns(settings))


def traffic(settings: PathwaysSettings, data: Expression) -> int:
    """About how many bytes a site without a role sends, while the consortium has fewer samples than genes."""
    in_sets = int(data.genes.isin(set().union(*read_gene_sets(settings.gene_sets).values())).sum())
    genes = min(in_sets, settings.max_genes or in_sets)
    rows = genes // 2 if settings.exact else 2 * len(data.table)
    return 8 * (genes * rows + len(data.genes) + 8 * in_sets) + 30_000


def _columns(settings: PathwaysSettings) -> list[str]:
    return [settings.phenotype] if settings.phenotype else []


async def assemble(consortium: Consortium, settings: PathwaysSettings, data: Expression) -> Cohort:
    in_sets = set().union(*read_gene_sets(settings.gene_sets).values())
    people, parts = People.of(data.table), [data]
    # Every site has the public file, and one brings it, so that it counts once.
    if settings.public and consortium.me == consortium.roles.sites[0]:
        parts.append(
            read_expression(
                [settings.public], scale=settings.scale, known_genes=in_sets, mapping=SiteMapping()
            )
        )

    own = [len(data.table), len(people), sum(len(part.table) for part in parts[1:])]
    size = Size(*(await known_sum(consortium, COHORT, own, MOST_SAMPLES)).tolist())
    if size.people < (fewest := max(settings.min_donors, FEWEST_PEOPLE)):
        raise SharedRefusal(f"The study has fewer than {fewest} people.", "Add samples or sites.")

    panel = data.genes[data.genes.isin(parts[-1].genes)]
    alignment = await align_genes(consortium, panel)
    shared, genes = alignment.genes, alignment.genes[alignment.genes.isin(in_sets)]
    library = shared if settings.scale == "counts" else None
    if consortium.is_site:
        values = np.vstack([log_values(part, genes, library) for part in parts])
    else:
        values = np.empty((0, len(genes)))
    lost = len(data.genes) - len(shared) if consortium.is_site else 0
    others = "another site or the public file" if settings.public else "another site"
    notes = [f"{lost:,} genes were left out because {others} lacks them."] if lost else []
    return Cohort(size, people, shared, library, genes, values, notes)


def log_values(data: Expression, genes: pd.Index, library: pd.Index | None) -> Floats:
    """(samples, genes), with NaN for a gene that `data` lacks.

    Counts become log2(CPM + 1). Their `library` is the genes that all sites share, so that a site's wider
    annotation does not shift its values.
    """
    positions = data.genes.get_indexer(genes)
    values = data.values.take(positions, axis=1)
    values[:, positions < 0] = np.nan
    if library is not None:
        totals = data.values.sum(axis=1, keepdims=True, where=data.genes.isin(library) & (data.values > 0))
        values = np.log2(values * (1e6 / np.maximum(totals, 1)) + 1)
    return values
