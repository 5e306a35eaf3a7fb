"""A synthetic cohort of blood donors, with an interferon program planted across cell types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from unpooled.analyses.base import Demo
from unpooled.arrays import Floats
from unpooled.readers.cells.pseudobulk import Pseudobulk
from unpooled.readers.records import leave_out

CELL_TYPES = ("B", "CD4T", "CD8T", "Mono", "NK")
INTERFERON_GENES = (
    *("ISG15", "IFI6", "IFI27", "IFI44", "IFI44L", "IFIT1", "IFIT2", "IFIT3", "IFITM1", "IFITM3"),
    *("MX1", "MX2", "OAS1", "OAS2", "OAS3", "OASL", "RSAD2", "XAF1", "LY6E", "IRF7"),
    *("STAT1", "STAT2", "EPSTI1", "HERC5", "USP18", "BST2", "ISG20", "PLSCR1", "SAMD9L", "EIF2AK2"),
)
MODULE_SIZE = len(INTERFERON_GENES)
OTHER_PROGRAMS = 3


@dataclass(frozen=True)
class SyntheticCohort:
    data: Pseudobulk
    """Its table has `phenotype` (case or control) and `site`."""
    interferon: Floats
    """(donors,): the planted scores."""
    gene_sets: Mapping[str, Sequence[str]]
    """The planted modules."""

    def sites(self) -> dict[str, Pseudobulk]:
        labels = self.data.table["site"]
        return {name: self.data.take((labels == name).to_numpy()) for name in labels.unique()}


def synthetic_cohort(
    donors: Sequence[int] = (40, 30, 26),
    case_fractions: Sequence[float] = (0.7, 0.45, 0.25),
    *,
    genes: int = 1_000,
    cell_types: Sequence[str] = CELL_TYPES,
    separation: float = 2.0,
    strengths: float | Sequence[float] = 0.45,
    private_noise: float = 0.0,
    site_effect: float = 0.03,
    missing: float = 0.03,
    seed: int = 0,
) -> SyntheticCohort:
    """Pseudobulk counts for sites with so many `donors` and such `case_fractions`.

    Cases' interferon scores lie `separation` standard deviations above the controls'. A unit of score moves the
    log expression of the program's genes by about `strengths`, which may differ by cell type. Each cell type
    sees the score through `private_noise` of its own. A share `missing` of donors' cell types has no cells.
    """
    rng, types, total = np.random.default_rng(seed), len(cell_types), sum(donors)
    site = np.repeat(np.arange(len(donors)), donors)
    case = np.concatenate(
        [np.arange(n) < round(n * share) for n, share in zip(donors, case_fractions, strict=True)]
    )
    interferon = rng.normal(size=total) + separation * (case - case.mean())
    names = [*INTERFERON_GENES, *(f"GENE{number:05}" for number in range(MODULE_SIZE, genes))]
    modules = np.arange((1 + OTHER_PROGRAMS) * MODULE_SIZE).reshape(-1, MODULE_SIZE)

    log_mean = rng.normal(0, 1.2, genes) + rng.normal(0, 0.4, (types, 1, genes))
    log_mean = log_mean + rng.normal(0, 0.2, (types, total, genes))
    log_mean += rng.normal(0, site_effect, (len(donors), genes))[site]
    seen = (interferon + rng.normal(0, private_noise, (types, total))) * np.reshape(strengths, (-1, 1))
    log_mean[..., modules[0]] += seen[..., None] * rng.uniform(0.5, 1.5, (types, 1, MODULE_SIZE))
    for number, module in enumerate(modules[1:]):
        involved = (np.arange(types) - 2 * number) % types < 4 - number
        pattern = involved[:, None, None] * rng.uniform(0.25, 0.75, (types, 1, MODULE_SIZE))
        log_mean[..., module] += rng.normal(size=(total, 1)) * pattern

    n_cells = np.rint(rng.lognormal(5.3, 0.5, (types, total))).astype(np.int64)
    n_cells *= rng.random(n_cells.shape) >= missing
    rates = np.exp(log_mean, out=log_mean)
    rates *= (n_cells * genes / 2 / rates.sum(axis=2))[..., None]

    index = pd.Index([f"synthetic{number:05}" for number in range(total)], dtype=object)
    labels = {"phenotype": np.where(case, "case", "control"), "site": [f"site{each + 1}" for each in site]}
    table = pd.DataFrame({"person": index, **labels}, index, dtype=object)
    panel = pd.Index(names, dtype=object)
    data = Pseudobulk(table, leave_out(), (), panel, tuple(cell_types), rng.poisson(rates), n_cells)
    titles = ["INTERFERON_RESPONSE", *(f"SYNTHETIC_MODULE_{number + 1}" for number in range(OTHER_PROGRAMS))]
    return SyntheticCohort(
        data, interferon, dict(zip(titles, panel.to_numpy()[modules].tolist(), strict=True))
    )


_TABLE = """\
[programs]
cell_types = ["B", "CD4T", "CD8T", "Mono", "NK"]
rank = 4                   # how many programs; the report suggests a number
phenotype = "phenotype"    # a column to test each program against
genes = 150                # the most overdispersed per cell type; 500 suits a whole transcriptome

# donor = "donor"          # column names; the input is cells, or pseudobulk rows with n_cells
# cell_type = "cell_type"
# person = "person"        # if people give several samples
# batch = "site"           # correct by site, or by a column, with ComBat
# gene_sets = ["modules.gmt"]
"""


def demo(folder: Path) -> Demo:
    cohort = synthetic_cohort(missing=0.04)
    lines = ["\t".join([name, "synthetic", *genes]) + "\n" for name, genes in cohort.gene_sets.items()]
    (folder / "modules.gmt").write_text("".join(lines), encoding="utf-8")
    files = {name: folder / f"{name}.h5ad" for name in cohort.sites()}
    for name, data in cohort.sites().items():
        replace(data, table=data.table.drop(columns="site")).to_anndata().write_h5ad(files[name])
    return Demo(_TABLE, files)
