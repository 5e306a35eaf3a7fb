"""Counts that come as text: 10x Matrix Market with a cell table, and tables with a column per gene."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from unpooled.arrays import Integers
from unpooled.errors import Refusal, nearest
from unpooled.readers.cells.blocks import Dense, Matrix, MatrixMarket
from unpooled.readers.cells.stores import CELLS, Cells, Layer, X
from unpooled.readers.genes import GENES
from unpooled.readers.labels import fold_name
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.source import Source
from unpooled.readers.tables import Table, read_table

_MATRIX = re.compile(r"(.*?)(?:matrix)?\.mtx(?:\.gz)?")
_CELL_TABLE = re.compile(r".*(?:cell|meta|obs|annot).*\.(?:[ct]sv(?:\.gz)?|txt|xlsx|parquet)", re.IGNORECASE)
_NO_GENE = re.compile(
    r"|age|sex|batch|site|index|unnamed:0|lib(?:rary)?size|psbulk.*|(?:n|total)(?:count|feature|gene|umi).*"
)
"""Folded names of numeric columns that often stand beside the genes."""
_EDGE = 100
"""Annotation is sought in this many columns at either end of a table."""


def find_matrix_market(path: Path) -> Path | None:
    """The Matrix Market file that `path` is, or that the folder `path` holds."""
    found = [each for each in (path.iterdir() if path.is_dir() else [path]) if _MATRIX.fullmatch(each.name)]
    if len(found) > 1:
        raise Refusal("This folder holds several matrices.", "Give the path of each.", file=path)
    return found[0] if found else None


def from_matrix_market(
    path: Path, table: Source | None, mapping: SiteMapping, wanted: Collection[str]
) -> Cells:
    """A matrix, the lists of genes and barcodes beside it, and a table that describes its cells."""
    from scipy.io import mminfo, mmread

    rows, columns, entries, form, field, symmetry = mminfo(path)
    CELLS.check(max(rows, columns), file=path)
    if field not in ("integer", "real", "double", "unsigned-integer"):
        raise Refusal(f"This is a {field} matrix, not counts.", "Export the raw counts.", file=path)
    features, barcodes = _list_beside(path, "features", "genes"), _list_beside(path, "barcodes")[0]
    GENES.check(len(features), file=path)
    shape = len(barcodes), len(features)
    if shape not in ((columns, rows), (rows, columns)):
        cause = f"The matrix is {rows:,} by {columns:,}, with {shape[1]:,} genes and {shape[0]:,} barcodes."
        raise Refusal(cause, "Export the three files together, the lists without a header.", file=path)
    cells_in_columns = shape == (columns, rows)
    matrix: Matrix = MatrixMarket(path, shape, entries, cells_in_columns)
    if form == "array":
        matrix = Dense(mmread(path).T if cells_in_columns else mmread(path))
    elif symmetry != "general":
        raise Refusal(f"This matrix is {symmetry}.", "Export it as a general matrix.", file=path)

    described = read_table(_table_beside(path) if table is None else table, mapping, wanted)
    places = _places_of(barcodes, described)
    var = features.set_index(0).rename(columns={1: "gene_symbols", 2: "feature_types"}).rename_axis(None)
    notes = []
    if absent := np.count_nonzero(places < 0):
        notes.append(f"{absent:,} barcodes are not in the cell table.")
    if unused := len(described.frame) - np.count_nonzero(places >= 0):
        notes.append(f"{unused:,} rows of the cell table are not in the matrix.")
    return Cells(described.rows_at(places), {X: Layer.of(var, matrix)}, tuple(notes))


def _prefix(matrix: Path) -> str:
    """GEO puts the sample's name before each of its files' names."""
    return _MATRIX.sub(r"\1", matrix.name, count=1) if "matrix.mtx" in matrix.name else ""


def _list_beside(matrix: Path, *kinds: str) -> pd.DataFrame:
    names = [f"{_prefix(matrix)}{kind}.tsv{ending}" for kind in kinds for ending in ("", ".gz")]
    for path in map(matrix.with_name, names):
        if path.is_file():
            return pd.read_csv(path, sep="\t", header=None, dtype=str, keep_default_na=False)
    raise Refusal(f"There is no {names[0]} beside it.", "Keep 10x's three files together.", file=matrix)


def _table_beside(matrix: Path) -> Path:
    beside = (path for path in matrix.parent.iterdir() if path.name.startswith(_prefix(matrix)))
    found = [path for path in beside if _CELL_TABLE.fullmatch(path.name.removeprefix(_prefix(matrix)))]
    if len(found) != 1:
        cause = "A Matrix Market file needs one table with each cell's barcode, donor and cell type."
        raise Refusal(
            cause, "Give that table after the matrix, or put it beside it as cells.csv.", file=matrix
        )
    return found[0]


def _places_of(barcodes: pd.Series, table: Table) -> Integers:
    """Each barcode's row in `table`, or -1. Some tools drop the `-1` that Cell Ranger puts after a barcode."""
    sought = pd.Index(barcodes.str.strip().str.removesuffix("-1"))
    for name in [table.mapping.identifier] if table.mapping.identifier else table.frame.columns:
        listed = pd.Index(table.identifiers(name).fillna("").str.removesuffix("-1"))
        if 2 * sought.isin(listed).sum() < max(min(len(sought), len(listed)), 1):
            continue
        for where, each in (("table", listed), ("matrix", sought)):
            if each.has_duplicates:
                cause = f"The barcode {each[each.duplicated()][0]!r} occurs twice in the {where}."
                raise Refusal(cause, "Give each library a matrix and a table of its own.", file=table.file)
        return listed.get_indexer(sought)
    cause = f"No column holds the matrix's barcodes, such as {barcodes.iloc[0]!r}."
    raise Refusal(cause, "Add the barcodes, spelt as in barcodes.tsv.", file=table.file)


def from_table(source: Source, mapping: SiteMapping, wanted: Collection[str], donor: str) -> Cells:
    """A table with a row per cell, or per donor and cell type, and a column per gene."""
    table = read_table(source, mapping, wanted, numbers_but=wanted)
    frame = table.frame
    if frame.empty:
        raise Refusal("The table has no rows.", "Check the export.", file=table.file)
    if not table.has(donor):
        spelt = mapping.columns.get(donor, donor)
        cause = f"There is no column {spelt!r}. {nearest(spelt, frame.columns[:_EDGE])}"
        remedy = (
            "Give a row per donor and cell type and a column per gene, or name the column in the mapping."
        )
        raise Refusal(cause, remedy, file=table.file)

    named = {fold_name(mapping.columns.get(name, name)) for name in wanted}
    candidates = [
        at
        for at, name in enumerate(map(fold_name, frame.columns))
        if name not in named
        and not _NO_GENE.fullmatch(name)
        and (_EDGE <= at < frame.shape[1] - _EDGE or _is_numeric(frame.iloc[:, at]))
    ]
    counts = table.matrix(frame.iloc[:, candidates]).T
    inner = _between_donor_columns(counts, pd.factorize(frame[table.find(donor)])[0])
    genes = candidates[inner]
    if len(genes) < 2:
        raise Refusal("There is no column per gene.", "Give each gene's counts a column.", file=table.file)
    annotation = frame.iloc[:, np.delete(np.arange(frame.shape[1]), genes)]
    layer = Layer.of(pd.DataFrame(index=frame.columns[genes]), Dense(counts[:, inner]))
    note = f"Every column was taken for a gene but {', '.join(map(repr, annotation.columns))}."
    return Cells(replace(table, frame=annotation), {X: layer}, (note,))


def _is_numeric(column: pd.Series) -> bool:
    """Mostly numbers, so that a gene with one bad value is refused and not dropped."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind == "b":
        return False
    head = column.iloc[:100].astype(str)
    return bool(head.str.fullmatch(r"\s*[-+]?[\d.][\d.,\s']*(?:[eE][-+]?\d+)?\s*").mean() > 0.5)


def _between_donor_columns(values: np.ndarray, donors: Integers) -> slice:
    """The columns left once those at either end that describe donors, as a weight does, are set aside."""
    _, firsts, donors = np.unique(donors, return_index=True, return_inverse=True)

    def describes_donors(at: int) -> bool:
        own = np.nan_to_num(values[:, at])
        return bool(np.count_nonzero(own[firsts]) > 1) and np.array_equal(own, own[firsts][donors])

    everything = range(values.shape[1])
    if len(donors) - len(firsts) < 3:  # Too few rows repeat a donor to tell.
        return slice(None)
    start = next((at for at in everything if not describes_donors(at)), 0)
    stop = next((at + 1 for at in reversed(everything) if not describes_donors(at)), None)
    return slice(start, stop)
