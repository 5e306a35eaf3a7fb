"""Opens AnnData, in memory or as h5ad or zarr, and reads no more of it than the study needs."""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import h5py
import numpy as np
import pandas as pd

from unpooled.errors import Refusal
from unpooled.limits import Limit
from unpooled.readers.cells.blocks import Compressed, Dense, Matrix
from unpooled.readers.genes import GENES
from unpooled.readers.labels import fold_name
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.tables import Table

if TYPE_CHECKING:
    from anndata import AnnData

CELLS = Limit("cells", 100_000_000, "Sum parts of the data with `unpooled pseudobulk`, and give the results.")

X, RAW = "X", "raw.X"


@dataclass(frozen=True)
class Layer:
    """A matrix that may hold the counts. A file is open only while it is read, so there may be thousands."""

    var: Callable[[], pd.DataFrame]
    open: Callable[[], AbstractContextManager[Matrix]]

    @classmethod
    def of(cls, var: pd.DataFrame, matrix: Matrix) -> Self:
        return cls(lambda: var, lambda: nullcontext(matrix))


@dataclass(frozen=True)
class Cells:
    """One source, whose rows are cells or sums of cells."""

    obs: Table
    layers: Mapping[str, Layer]
    notes: tuple[str, ...] = ()


def from_anndata(data: "AnnData", mapping: SiteMapping, file: str) -> Cells:
    def layer(var: pd.DataFrame, element: Callable[[], Any]) -> Layer:
        return Layer(lambda: var, lambda: nullcontext(_as_matrix(element())))

    CELLS.check(data.n_obs, file=file)
    layers = {name: layer(data.var, partial(data.layers.get, name)) for name in data.layers if name}
    if (X in data.file) if data.isbacked else (data.X is not None):
        layers[X] = layer(data.var, lambda: data.X)
    if (raw := data.raw) is not None:
        layers[RAW] = layer(raw.var, lambda: raw.X)
    obs = data.obs.reset_index(drop=data.obs.index.name in (None, *data.obs.columns))
    return Cells(Table(obs, mapping, file), layers)


def from_store(path: Path, mapping: SiteMapping, wanted: Collection[str]) -> Cells:
    """An h5ad file or a zarr folder. Of `obs`, only the columns that `wanted` names are read."""
    import anndata

    with _root(path) as root:
        if "obs" not in root or "var" not in root:
            remedy = "Save the cells, with a donor and a cell type for each, as h5ad."
            raise Refusal("This is not AnnData: it lacks `obs` or `var`.", remedy, file=path)
        if root["obs"].attrs.get("encoding-version") == "0.2.0":
            keys = {name: f"layers/{name}" for name in root.get("layers", ())}
            keys |= {name: key for name, key in ((X, "X"), (RAW, "raw/X")) if key in root}
            layers = {
                name: Layer(
                    partial(_var, path, "raw/var" if name == RAW else "var"), partial(_open, path, key)
                )
                for name, key in keys.items()
            }
            obs = _obs(root["obs"], [mapping.columns.get(name, name) for name in wanted], path)
            return Cells(Table(obs, mapping, str(path)), layers)
    with warnings.catch_warnings(action="ignore"):  # SeuratDisk writes the layout from before anndata 0.8.
        data = anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path, backed="r")
    return from_anndata(data, mapping, str(path))


def _root(path: Path) -> AbstractContextManager[Any]:
    if path.is_file():
        return h5py.File(path, rdcc_nbytes=0)  # Each chunk is read once, so a cache would only copy it.
    import zarr

    return nullcontext(zarr.open_group(path, mode="r"))


def _obs(group: Any, wanted: Collection[str], path: Path) -> pd.DataFrame:
    """Columns that are not wanted keep their names, to be offered for a misspelt one, and take no memory."""
    from anndata.io import read_elem

    index, folded = group.attrs["_index"], {fold_name(name) for name in wanted}
    CELLS.check(rows := _length(group[index]), file=path)
    unread = np.broadcast_to(False, rows)
    names = [*group.attrs["column-order"], *([] if index == "_index" else [index])]
    columns = {name: read_elem(group[name]) if fold_name(name) in folded else unread for name in names}
    return pd.DataFrame(columns, index=pd.RangeIndex(rows), copy=False)


def _var(path: Path, key: str) -> pd.DataFrame:
    from anndata.io import read_elem

    with _root(path) as root:
        group = root[key]
        GENES.check(_length(group[group.attrs["_index"]]), file=path)
        return pd.DataFrame(read_elem(group))


def _length(column: Any) -> int:
    """The length of a stored column: an array, a categorical or a nullable one."""
    if not hasattr(column, "shape"):
        column = column["codes" if "codes" in column else "values"]
    return int(column.shape[0])


@contextmanager
def _open(path: Path, key: str) -> Iterator[Matrix]:
    with _root(path) as root:
        yield _as_matrix(root[key])


def _as_matrix(element: Any) -> Matrix:
    element = getattr(element, "group", element)  # The sparse matrix of a backed AnnData.
    if hasattr(element, "tocsr"):
        sparse = element if element.format == "csc" else element.tocsr()
        stored = slice(sparse.indptr[-1])
        arrays = sparse.data[stored], sparse.indices[stored], sparse.indptr
        return Compressed(sparse.format == "csr", sparse.shape, *arrays)
    if hasattr(element, "shape"):
        return Dense(element)
    by_row = {"csr_matrix": True, "csc_matrix": False}[element.attrs["encoding-type"]]
    rows, columns = map(int, element.attrs["shape"])
    return Compressed(by_row, (rows, columns), element["data"], element["indices"], element["indptr"])
