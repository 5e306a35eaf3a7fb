"""Synthetic cells for the readers' tests, and their sums by a route that shares no code with the readers."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from unpooled.readers.cells.pseudobulk import read_pseudobulk
from unpooled.readers.mapping import SiteMapping

TYPES = ["B", "CD4T", "Mono"]


def make_cells(cells=120, genes=17, seed=0):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(3, (cells, genes)) * (rng.random((cells, genes)) < 0.5)
    donors = rng.integers(5, size=cells)
    obs = {
        "donor": pd.Categorical([f"d{each}" for each in donors]),
        "cell_type": pd.Categorical(rng.choice(TYPES, cells)),
        "phenotype": pd.Categorical(np.where(donors % 2, "case", "control")),
    }
    return AnnData(
        sparse.csr_matrix(counts.astype(np.float32)),
        obs=pd.DataFrame(obs, index=[f"AAAC{i}-1" for i in range(cells)]),
        var=pd.DataFrame(index=[f"G{i}" for i in range(genes)]),
    )


def read(*sources, mapping=(), **settings):
    settings = {"donor": "donor", "cell_type": "cell_type", "cell_types": None} | settings
    return read_pseudobulk(sources, mapping=SiteMapping(**dict(mapping)), **settings)


def grouped(cells):
    """A row per donor and cell type: `n_cells`, then the genes."""
    counts = cells.to_df().astype(np.int64)
    counts.insert(0, "n_cells", 1)
    return counts.groupby([cells.obs["donor"].astype(str), cells.obs["cell_type"].astype(str)]).sum()


def assert_sums(found, cells):
    expected = grouped(cells)
    assert sorted(found.genes) == sorted(cells.var_names)
    assert list(found.table.index) == list(expected.index.unique("donor"))
    assert found.counts.dtype == found.n_cells.dtype.kind == "i"
    pairs = pd.MultiIndex.from_product([found.table.index, found.cell_types])
    assert expected.index.isin(pairs).all()
    expected = expected.reindex(pairs, fill_value=0)
    np.testing.assert_array_equal(found.n_cells.T.ravel(), expected["n_cells"])
    np.testing.assert_array_equal(found.counts.swapaxes(0, 1).reshape(len(pairs), -1), expected[found.genes])
