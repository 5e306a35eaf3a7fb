"""Sum counts by donor and cell type."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from unpooled.errors import Refusal
from unpooled.files import atomic_file, refuse_to_overwrite, refuse_to_replace_input
from unpooled.readers.cells.pseudobulk import Pseudobulk, read_pseudobulk
from unpooled.readers.mapping import MappingLike, mapping_of
from unpooled.readers.source import Data, Source, sources_of
from unpooled.version import __version__

if TYPE_CHECKING:
    from anndata import AnnData

FORMAT = 1


def pseudobulk(
    *cells: Data,
    donor: str = "donor",
    cell_type: str = "cell_type",
    columns: Sequence[str] = (),
    layer: str | None = None,
    mapping: MappingLike = None,
) -> "AnnData":
    """Sum the counts of `cells` (paths, AnnData or DataFrames) by donor and cell type.

    The result has a row for each pair that has cells. `obs` has `donor`, `cell_type`, `n_cells` and the
    donor-level `columns`. `uns["unpooled"]` has `notes` on what was found, and what was `left_out`.
    `layer` names the counts (a layer, "X" or "raw.X") where they are not found without it.
    """
    columns = [columns] if isinstance(columns, str) else columns
    sums = _read(sources_of(list(cells)), donor, cell_type, columns, layer, mapping)
    return _to_anndata(sums, columns, counts=True)


def write_pseudobulk(
    cells: Sequence[Source],
    out: Path | str,
    *,
    donor: str = "donor",
    cell_type: str = "cell_type",
    columns: Sequence[str] = (),
    layer: str | None = None,
    mapping: MappingLike = None,
    force: bool = False,
) -> Pseudobulk:
    """Write what `pseudobulk` returns to the h5ad file `out`, whole or not at all."""
    cells, out = sources_of(list(cells)), Path(out).expanduser()
    if out.suffix.lower() != ".h5ad":
        raise Refusal("The result is an h5ad file.", "Give it a name that ends in .h5ad.", file=out)
    refuse_to_replace_input(out, cells)
    refuse_to_overwrite(out, force=force)
    sums = _read(cells, donor, cell_type, columns, layer, mapping)
    with atomic_file(out, force=force) as draft:
        _to_anndata(sums, columns, counts=False).write_h5ad(draft)
        _append_counts(sums, draft)
    return sums


def _read(
    cells: Sequence[Source],
    donor: str,
    cell_type: str,
    columns: Sequence[str],
    layer: str | None,
    mapping: MappingLike,
) -> Pseudobulk:
    for name, source in (("donor", donor), ("cell_type", cell_type)):
        if name in columns and name != source:
            cause = f"The result's column {name!r} is taken by {source!r}, so another cannot have that name."
            raise Refusal(cause, f'Rename it in a mapping file: [columns] person = "{name}".')
    mapping = mapping_of(mapping)
    return read_pseudobulk(
        cells,
        donor=donor,
        cell_type=cell_type,
        cell_types=None,
        columns=[name for name in columns if name not in ("donor", "cell_type", "n_cells")],
        mapping=mapping if layer is None else mapping.model_copy(update={"layer": layer}),
        keep_marked_genes=True,
    )


def _to_anndata(sums: Pseudobulk, columns: Sequence[str], *, counts: bool) -> "AnnData":
    data = sums.to_anndata(columns, counts=counts)
    data.uns["unpooled"] = {
        "format": FORMAT,
        "version": __version__,
        "notes": list(sums.notes),
        "left_out": sums.left_out.astype({"id": "category", "reason": "category"}).rename(index=str),
    }
    return data


def _append_counts(sums: Pseudobulk, path: Path) -> None:
    """Write X a few rows at a time: the sums are the largest thing in memory, and are never copied whole."""
    types, donors = sums.present()
    dtype = np.int32 if sums.counts.max() < 2**31 else np.int64
    step = max(2**19 // len(sums.genes), 1)
    with h5py.File(path, "r+") as file:
        matrix = file.create_dataset("X", (len(types), len(sums.genes)), dtype)
        matrix.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        for start in range(0, len(types), step):
            rows = slice(start, start + step)
            matrix[rows] = sums.counts[types[rows], donors[rows]].astype(dtype)
