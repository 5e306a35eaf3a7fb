"""Bulk expression as one file holds it, before its genes are identified and its values judged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unpooled.arrays import Floats
from unpooled.errors import Refusal, nearest
from unpooled.limits import Limit
from unpooled.readers.genes import GENES
from unpooled.readers.labels import label
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.source import Source, describe
from unpooled.readers.tables import Table, damaged, read_table

SAMPLES = Limit("samples", 200_000, "Split the cohort between sites, or use `programs` for single cells.")
VALUES = Limit("expression values", 1_000_000_000, "Keep only the genes that are in the gene sets.")

RAW = "raw.X"


@dataclass(frozen=True, eq=False)
class Matrix:
    file: str
    samples: pd.Index
    var: pd.DataFrame
    """A row per gene: the file's name for it as index, and its annotation."""
    values: Floats
    """(samples, rows of `var`)"""
    about_samples: Table | None
    """The file's own sample columns, row for row."""
    notes: tuple[str, ...]


def check_matrix_size(samples: int, genes: int, file: object) -> None:
    for limit, size in ((SAMPLES, samples), (GENES, genes), (VALUES, samples * genes)):
        limit.check(size, file=file)


def is_anndata(source: Source) -> bool:
    return (
        Path(source).suffix.lower() == ".h5ad" if isinstance(source, Path | str) else hasattr(source, "obs")
    )


def from_anndata(source: Source, mapping: SiteMapping, scale: str) -> Matrix:
    import anndata
    from scipy import sparse

    file = describe(source)
    if isinstance(source, Path | str) and not Path(source).is_file():
        raise Refusal("There is no such file.", "Check the path.", file=file)
    with damaged(file, "h5ad"):
        data: Any = anndata.read_h5ad(source, backed="r") if isinstance(source, Path | str) else source
        try:
            layer = {"raw": RAW}.get(mapping.layer or "", mapping.layer) or (
                "counts" if scale == "counts" and "counts" in data.layers else "X"
            )
            layers = ["X", *data.layers, *([RAW] if data.raw is not None else [])]
            if layer not in layers:
                cause = f"There is no layer {layer!r}. {nearest(layer, layers)}"
                raise Refusal(cause, "Correct `layer` in the mapping file.", file=file)
            holder = data.raw if layer == RAW else data
            check_matrix_size(data.n_obs, holder.n_vars, file)
            stored = (holder.X if layer in ("X", RAW) else data.layers[layer])[:]
        finally:
            if data is not source:
                data.file.close()
        values = np.array(stored.toarray() if sparse.issparse(stored) else stored, dtype=float, order="C")
    if np.isinf(values).any():
        raise Refusal("Some values are infinite.", "Add a pseudocount before taking logarithms.", file=file)
    notes = () if layer == "X" else (f"Values were taken from the layer {layer!r}.",)
    samples = pd.Index(map(label, data.obs_names), dtype=object)
    return Matrix(file, samples, holder.var, values, replace(read_table(data.obs, mapping), file=file), notes)


def stack(matrices: Sequence[Matrix]) -> Matrix:
    """Files that list the same genes, and say nothing else of their samples, as one."""
    first = matrices[0]
    if len(matrices) == 1:
        return first
    samples = pd.Index([sample for matrix in matrices for sample in matrix.samples], dtype=object)
    check_matrix_size(len(samples), len(first.var), first.file)
    return replace(
        first,
        file=f"{first.file} and {len(matrices) - 1:,} more",
        samples=samples,
        values=np.concatenate([matrix.values for matrix in matrices]),
        notes=tuple(dict.fromkeys(note for matrix in matrices for note in matrix.notes)),
    )
