"""Which genes and gene sets each program involves, from the loadings and what is already open."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from unpooled.analyses.programs.cohort import Census
from unpooled.analyses.programs.model import Model
from unpooled.analyses.significance import false_discovery_rates, two_sided_p
from unpooled.arrays import Floats, Integers
from unpooled.cores import in_parallel

SMALLEST_SET, LARGEST_SET = 15, 500
"""The defaults of scITD and of gseapy."""
ENRICHMENT_COLUMNS = ("program", "cell_type", "gene_set", "genes", "nes", "p", "leading_genes")
Enriched = tuple[str, str, str, int, float, float, str]


def correlations(covariances: Floats, weight: Floats, census: Census) -> Floats:
    """(types, genes, programs): of each gene with each program, over donors with missing types at the mean."""
    deviation = (weight * np.sqrt((census.donors_by_type[:, None] - 1) / (census.donors - 1)))[..., None]
    return np.divide(covariances, deviation, out=np.zeros_like(covariances), where=deviation > 0).clip(-1, 1)


def gene_significance(model: Model, correlation: Floats, census: Census) -> pd.DataFrame:
    """False discovery rates, laid out as the loadings: scITD's test, with people as degrees of freedom."""
    df = np.maximum(census.people_by_type - 2, 1)[:, None, None]
    t = correlation * np.sqrt(df / np.maximum(1 - correlation**2, 1e-300))
    table = model.by_program(np.array(in_parallel(two_sided_p, t, df)))
    table[model.settings.programs] = false_discovery_rates(table[model.settings.programs])
    return table


def enrichment(model: Model, correlation: Floats, gene_sets: Mapping[str, Sequence[str]]) -> list[Enriched]:
    """Seeded fgsea of each program in each cell type, on the kept genes ranked by their correlation."""
    settings, genes = model.settings, model.scaling.genes
    members = {name: genes.isin(each) for name, each in gene_sets.items()}
    rows: list[Enriched] = []
    for cell_type, used, by_gene in zip(
        settings.cell_types, model.scaling.weight > 0, correlation, strict=True
    ):
        sets = {name: np.flatnonzero(each[used]) for name, each in members.items()}
        largest = min(LARGEST_SET, used.sum() - 1)
        if sets := {name: each for name, each in sets.items() if SMALLEST_SET <= len(each) <= largest}:
            for program, statistic in zip(settings.programs, by_gene[used].T, strict=True):
                rows += [(program, cell_type, *row) for row in _fgsea(statistic, sets, genes[used])]
    return rows


def _fgsea(
    statistic: Floats, sets: Mapping[str, Integers], genes: pd.Index
) -> Iterator[tuple[str, int, float, float, str]]:
    import gseapy

    # Centred, since with nearly all genes on one side fgsea has no null for the other. Genes go by their places,
    # so that gseapy does not reinterpret their names.
    ranking = pd.Series(statistic - np.median(statistic)).add_prefix("G")
    named = {name: ranking.index[places].tolist() for name, places in sets.items()}
    with _quietly():
        found = gseapy.prerank(
            ranking, named, method="multilevel", eps=1e-10, seed=0, threads=1, no_plot=True
        )
    for name, each in found.results.items():
        leading = [genes[int(gene[1:])] for gene in each["lead_genes"].split(";")[:10] if gene]
        yield name, len(sets[name]), each["nes"], each["pval"], " ".join(leading)


@contextmanager
def _quietly() -> Iterator[None]:
    """gseapy's Rust code warns past `sys.stderr` of each set that it cannot test. The table shows those."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def enrichment_table(rows: Sequence[Enriched]) -> pd.DataFrame:
    """A set that fgsea could not test keeps its row, without a p-value."""
    table = pd.DataFrame(rows, columns=ENRICHMENT_COLUMNS).astype({"nes": float, "p": float})
    tested = table["p"].dropna()
    table.insert(len(ENRICHMENT_COLUMNS) - 1, "fdr", pd.Series(false_discovery_rates(tested), tested.index))
    return table.sort_values(["p", "program", "cell_type", "gene_set"], ignore_index=True)
