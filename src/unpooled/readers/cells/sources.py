"""Opens each source of cells, whatever its format, and chooses the matrix that holds its counts."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from unpooled.errors import Refusal, nearest
from unpooled.readers.cells.stores import RAW, Cells, X, from_anndata, from_store
from unpooled.readers.cells.summing import NotCounts, check_first_values
from unpooled.readers.cells.text import find_matrix_market, from_matrix_market, from_table
from unpooled.readers.labels import fold_name
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.source import Source, describe

COUNT_LAYERS = ("counts", "rawcounts", "count", "umi", "umicounts", "raw")
"""Folded names of the layers that are tried before X. Others, such as `spliced`, have to be named."""
_AGGREGATE = "sum"
"""Where `scanpy.get.aggregate` puts its result."""


def openers(
    sources: Sequence[Source], mapping: SiteMapping, wanted: Collection[str], donor: str
) -> list[tuple[str, Callable[[], Cells]]]:
    """The name of each source of counts, and a function that opens it. Cell tables go with their matrices."""
    found: list[tuple[str, Callable[[], Cells]]] = []
    matrices: list[Path] = []
    tables: list[Source] = []
    _refuse_repeats(sources)
    for source in sources:
        file = describe(source)
        if isinstance(source, pd.DataFrame):
            tables.append(source)
        elif not isinstance(source, Path | str):
            if not hasattr(source, "layers"):
                raise Refusal("This holds no cells.", "Pass a path, an AnnData or a DataFrame.", file=file)
            found.append((file, partial(from_anndata, source, mapping, file)))
        elif not (path := Path(source)).exists():
            raise Refusal("There is no such file.", "Check the path.", file=file)
        elif matrix := find_matrix_market(path):
            matrices.append(matrix)
        elif path.is_dir() and not any((path / name).exists() for name in ("zarr.json", ".zgroup")):
            cause = "This folder is neither a zarr store nor holds a matrix.mtx."
            raise Refusal(cause, "Give the files themselves.", file=file)
        elif path.is_dir() or path.suffix.lower() in (".h5ad", ".h5"):
            found.append((file, partial(from_store, path, mapping, wanted)))
        elif path.suffix.lower() in (".rds", ".h5seurat", ".loom", ".h5mu"):
            remedy = "Export the counts as h5ad, or as Matrix Market with a table of the cells."
            raise Refusal(f"A {path.suffix} file cannot be read.", remedy, file=file)
        else:
            tables.append(path)
    if not matrices:
        return found + [
            (describe(each), partial(from_table, each, mapping, wanted, donor)) for each in tables
        ]
    if mapping.samples and not tables:
        tables = [mapping.samples]
    if tables and len(tables) != len(matrices):
        cause = f"There are {len(matrices)} Matrix Market files and {len(tables)} cell tables."
        raise Refusal(cause, "Barcodes recur between libraries, so give each matrix its own table.")
    return found + [
        (str(matrix), partial(from_matrix_market, matrix, tables[at] if tables else None, mapping, wanted))
        for at, matrix in enumerate(matrices)
    ]


def _refuse_repeats(sources: Sequence[Source]) -> None:
    seen = set()
    for source in sources:
        identity = Path(source).resolve() if isinstance(source, Path | str) else id(source)
        if identity in seen:
            cause = "This is given twice, and its cells would count twice."
            raise Refusal(cause, "Give it once.", file=describe(source))
        seen.add(identity)


def choose_layer(cells: Cells, asked: str | None, file: str) -> str:
    """The name of the matrix to sum. This goes by its first values; all are checked as they are summed."""
    if asked is not None:
        if (name := RAW if asked == "raw" and asked not in cells.layers else asked) in cells.layers:
            return name
        raise Refusal(
            f"There is no layer {asked!r}. {nearest(asked, cells.layers)}", "Correct it.", file=file
        )
    tried = [name for known in COUNT_LAYERS for name in cells.layers if fold_name(name) == known]
    tried += [name for name in (X, RAW, _AGGREGATE) if name in cells.layers]
    if tried == list(cells.layers) and len(tried) == 1:
        return tried[0]
    faults = {}
    for name in tried:
        try:
            with cells.layers[name].open() as matrix:
                check_first_values(matrix)
        except NotCounts as fault:
            faults[name] = fault
        else:
            return name
    raise not_counts(faults, cells.layers, file)


def not_counts(faults: dict[str, NotCounts], layers: Collection[str], file: str) -> Refusal:
    found = "; ".join(f"{place_of(name)} holds {fault}" for name, fault in faults.items())
    remedy = "Give raw counts, which are whole and not negative: logged or scaled values cannot be summed."
    if others := [name for name in layers if name not in faults]:
        remedy += f" If they are in {' or '.join(map(repr, others))}, name that as the `layer`."
    return Refusal(f"These are not counts: {found}." if found else "There is no matrix X.", remedy, file=file)


def place_of(layer: str) -> str:
    return layer if layer in (X, RAW) else f"layers[{layer!r}]"
