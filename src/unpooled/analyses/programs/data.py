"""A study's data: reading it, sizing it, and dealing it out to rehearsal sites."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from unpooled.analyses.programs.settings import BY_SITE, ProgramSettings
from unpooled.errors import Refusal
from unpooled.readers.cells.pseudobulk import Pseudobulk, read_pseudobulk
from unpooled.readers.gene_sets import read_gene_sets
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.source import Source


def read(
    sources: Sequence[Source], settings: ProgramSettings, mapping: SiteMapping, columns: Sequence[str] = ()
) -> Pseudobulk:
    read_gene_sets(settings.gene_sets)  # to refuse a bad file before anything is disclosed
    by_site = settings.batch == BY_SITE
    if settings.split == "cell-types":
        columns = [column for column in columns if column != settings.cell_type]
    needed = [*columns, settings.phenotype, None if by_site else settings.batch]
    return read_pseudobulk(
        sources,
        donor=settings.donor,
        cell_type=settings.cell_type,
        cell_types=settings.cell_types,
        person=settings.person,
        columns=list(dict.fromkeys(filter(None, needed))),
        optional_columns=[BY_SITE] if by_site and BY_SITE not in needed else [],
        mapping=mapping,
    )


def empty(settings: ProgramSettings) -> Pseudobulk:
    return Pseudobulk.empty(settings.cell_types, [settings.phenotype] if settings.phenotype else [])


def traffic(settings: ProgramSettings, data: Pseudobulk) -> int:
    """Bytes: nine words per gene in each cell type, and a share of the tensor or Gram block for two seats."""
    types, donors, genes = data.counts.shape
    # Cell types choose many of the same genes.
    chosen = (types // 2 + 1) * settings.genes if isinstance(settings.genes, int) else len(settings.genes)
    kept = min(genes, chosen)
    if settings.split == "cell-types":
        return 8 * (genes + donors**2 + (2 * settings.rank + 6) * types * kept + types * genes * 2)
    return 8 * types * (9 * genes + 2 * (settings.local_rank or donors) * kept)


def deal_cell_types(
    settings: ProgramSettings, data: Pseudobulk, sites: int | str
) -> Mapping[str, Pseudobulk] | None:
    """Deal the types out to so many sites or, given the cell type column, one to each. None to split by donors.

    Every site lists every donor, so that the rehearsal equals `pooled` on the same file.
    """
    types = len(settings.cell_types)
    if settings.split == "donors" or (isinstance(sites, str) and sites != settings.cell_type):
        return None
    names = settings.cell_types if isinstance(sites, str) else [f"site{site + 1}" for site in range(sites)]
    if not 2 <= len(names) <= types:
        cause = f"{types} cell types cannot fill {len(names)} sites."
        raise Refusal(cause, "Ask for two sites or more, and at most one for each cell type.")
    dealt = {}
    for site, name in enumerate(names):
        own, counts = np.arange(types) % len(names) == site, np.zeros(data.counts.shape, np.int64)
        counts[own] = data.counts[own]
        left_out = data.left_out[:0] if site else data.left_out
        dealt[name] = replace(data, counts=counts, n_cells=data.n_cells * own[:, None], left_out=left_out)
    return dealt
