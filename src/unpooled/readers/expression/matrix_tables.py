"""Telling samples and genes from all else in a table of expression, whatever tool wrote it."""

import re
from collections.abc import Collection, Set
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from unpooled.arrays import Mask
from unpooled.errors import Refusal
from unpooled.readers.expression.matrices import Matrix, check_matrix_size
from unpooled.readers.expression.samples import SAMPLE_COLUMN
from unpooled.readers.genes import SYMBOL_COLUMNS
from unpooled.readers.labels import MISSING, fold, fold_name, label
from unpooled.readers.tables.columns import Table, as_texts
from unpooled.readers.tables.layout import is_number
from unpooled.readers.tables.lines import read_lines
from unpooled.wording import listed

_NAMING = (*SYMBOL_COLUMNS, "gene", "gene_id", "name", "description", "entrez", "entrez_id", "entrez_gene_id")
_TOTALS = ("total", "sum", "mean", "average")
_MEASURING = (
    "chr", "chrom", "chromosome", "start", "end", "strand", "gc", "width", "gweight", "length", "gene_length",
    "effective_length", "eff_length", "base_mean", *_TOTALS,
)  # fmt: skip
_SUMMARY_ROWS = (
    "__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique",
    "no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique",
    "N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous", "Total", "TOTAL", "total",
)  # fmt: skip
_STAR_COLUMNS = ["unstranded", "stranded_first", "stranded_second"]
_COUNT_COLUMNS = ("expected_count", "NumReads", "est_counts", "unstranded", "raw_count", "counts", "count")
"""In a file of one sample, from RSEM, Salmon, kallisto or STAR, the column that holds its counts."""
_GENE_HEADER = re.compile(
    r"^$|gene|name|symbol|probe|feature|ensembl|entrez|samples?$|index|(\b|_)id(\b|_)", re.I
)
_EXTENSIONS = re.compile(
    r"([._-](gz|bz2|zst|txt|tsv|csv|tab|out|sf|genes|results|counts?|htseq|ReadsPerGene))+$"
)
_LAYOUT = "Give a row per gene and a column per sample."


def from_table(table: Table, known_genes: Set[str], sample_columns: Collection[str]) -> Matrix:
    if table.frame.empty or table.frame.shape[1] < 2:
        raise Refusal("The table has no values.", _LAYOUT, file=table.file)
    table = _with_header(_without_gct_metadata(table), known_genes)
    frame, text = table.frame, _text_columns(table.frame)
    if text[1:2].any() and not frame.columns[0] and all(label(cell).isdigit() for cell in frame.iloc[:20, 0]):
        # R and pandas write row numbers unasked.
        table, text = replace(table, frame=frame.iloc[:, 1:]), text[1:]
    if _genes_are_in_header(table.frame, text, known_genes):
        return _samples_by_row(table, text, sample_columns)
    return _genes_by_row(table, text)


def _genes_are_in_header(frame: pd.DataFrame, text: Mask, known_genes: Set[str]) -> bool:
    """Whether the header holds more known genes than any column of text does, or else Ensembl's identifiers."""
    if in_header := sum(name in known_genes for name in frame.columns):
        columns = {0, *np.flatnonzero(text)[:10]}
        return all(in_header > frame.iloc[:, at].isin(known_genes).sum() for at in columns)
    return bool(re.match(r"ENS[A-Z]*G\d{6}", frame.columns[frame.shape[1] // 2]))


def _genes_by_row(table: Table, text: Mask) -> Matrix:
    frame, notes = table.frame, []
    naming = text | _among(frame.columns, _NAMING) | (frame.columns == table.mapping.gene_column)
    naming[0] |= not naming.any() or bool(_GENE_HEADER.search(frame.columns[0]))
    annotation = naming | _among(frame.columns, _MEASURING)
    if annotation.sum() > 1:
        notes.append(f"These columns are not samples: {listed(map(repr, frame.columns[annotation]), 20)}.")
    if annotation.all():
        raise Refusal("No column holds numbers.", _LAYOUT, file=table.file)
    first, *others = (_gene_names(frame.iloc[:, at]) for at in np.flatnonzero(naming))
    var = pd.DataFrame({names.name: names.array for names in others}, index=first)

    cells = _only(frame, ~annotation)
    samples = _sample_names(list(cells.columns))
    if len(samples) <= 8 and (usual := [name for name in _COUNT_COLUMNS if name in samples]):
        counts = table.find(table.mapping.layer or usual[0])
        cells, samples = frame[[counts]], [_named_after(Path(table.file))]
        notes.append(f"Each file is one sample, whose values were taken from the column {counts!r}.")
    check_matrix_size(len(samples), len(var), table.file)
    values = table.matrix(cells)
    if (summary := first.isin(_SUMMARY_ROWS)).any():
        notes.append(f"These rows are not genes: {', '.join(first[summary])}.")
        var, values = var.loc[~summary], values.compress(~summary, axis=1)
    return Matrix(table.file, pd.Index(samples, dtype=object), var, values, None, tuple(notes))


def _samples_by_row(table: Table, text: Mask, sample_columns: Collection[str]) -> Matrix:
    columns, notes = table.frame.columns, ["Samples are in rows."]
    asked = [table.find(name) for name in sample_columns if table.has(name)]
    identifying = np.array([bool(SAMPLE_COLUMN.search(name)) for name in columns])
    about = text | identifying | columns.isin([*asked, "", *_SUMMARY_ROWS])
    if about.sum() > 1:
        notes.append(f"These columns are not genes: {listed(map(repr, columns[about]), 20)}.")
    samples = _row_names(table, about[0], identifying)
    if (totals := _among(samples, _TOTALS)).any():
        notes.append(f"These rows are not samples: {listed(map(repr, samples[totals]), 20)}.")
        table, samples = table.take(~totals), samples[~totals]
    check_matrix_size(len(samples), int((~about).sum()), table.file)
    values = table.matrix(_only(table.frame, ~about)).T
    described = replace(table, frame=table.frame.loc[:, about])
    return Matrix(table.file, samples, pd.DataFrame(index=columns[~about]), values, described, tuple(notes))


def _row_names(table: Table, in_first: bool, identifying: Mask) -> pd.Index:
    """From the mapping's column; or else the first; or else one that is named like identifiers and holds such."""
    frame = table.frame
    naming = [0] if in_first else [at for at in np.flatnonzero(identifying) if frame.iloc[:, at].is_unique]
    if table.mapping.identifier:
        names = table.texts(table.mapping.identifier).to_pylist()
    elif naming:
        names = as_texts(frame.iloc[:, naming[0]]).to_pylist()
    else:
        names = [f"row {row}" for row in frame.index]
    return pd.Index(names, dtype=object)


def _only(frame: pd.DataFrame, columns: Mask) -> pd.DataFrame:
    """`frame.loc[:, columns]`, which in pandas 2 would copy all the values."""
    kept = frame.copy(deep=False)
    kept.columns = range(len(columns))
    for at in np.flatnonzero(~columns):
        del kept[at]
    kept.columns = frame.columns[columns]
    return kept


def _among(given: pd.Index, names: Collection[str]) -> Mask:
    folded = set(map(fold_name, names))
    return np.array([fold_name(name) in folded for name in given])


def _gene_names(column: pd.Series) -> pd.Index:
    names = pd.arrays.ArrowExtensionArray(
        as_texts(column, missing=("", "na", "NA", "N/A", "#N/A", "-", "---"))
    )
    return pd.Index(names, name=column.name)


def _sample_names(headers: list[str]) -> list[str]:
    """featureCounts names a sample by the path of its alignments."""
    short = [
        re.sub(r"^.*[/\\]", "", name[:-4]) if name.endswith((".bam", ".sam")) else name for name in headers
    ]
    return short if len(set(short)) == len(short) else headers


def _named_after(path: Path) -> str:
    """A file's sample: Salmon and kallisto give each its own folder, the others its own file."""
    stem = _EXTENSIONS.sub("", path.name)
    return path.absolute().parent.name if stem in ("quant", "abundance", "ReadsPerGene") else stem


def _text_columns(frame: pd.DataFrame) -> Mask:
    """The columns in which a spread of rows has text, and nothing that was meant to be a number."""
    rows = np.unique(np.linspace(0, len(frame) - 1, 16).astype(int))

    def holds_text(column: pd.Series) -> bool:
        cells = [str(cell) for cell in column.array.take(rows).dropna()]
        failed = any(re.fullmatch(r"[+-]?inf|#.*[!?]|[<>].*", cell, re.I) for cell in cells)
        return not (failed or any(map(is_number, cells))) and any(fold(cell) not in MISSING for cell in cells)

    return np.array(
        [dtype.kind not in "iuf" and holds_text(frame.iloc[:, at]) for at, dtype in enumerate(frame.dtypes)]
    )


def _with_header(table: Table, known_genes: Set[str]) -> Table:
    """HTSeq and STAR write no header, so what was taken for one is the first gene."""
    first, *rest = table.frame.columns
    if not all(map(is_number, rest)):
        return table
    whole = all(map(str.isdigit, rest))
    # Samples may be numbered. Only text files come from a quantifier.
    if first not in known_genes and (_GENE_HEADER.search(first) or (whole and table.delimiter is None)):
        return table
    if not whole or len(rest) != (len(_STAR_COLUMNS) if first == "N_unmapped" else 1):
        cause = (
            f"The first row, which starts with {first!r}, holds numbers where the samples' names should be."
        )
        raise Refusal(cause, "Add a header that starts with `gene`.", file=table.file)
    frame = table.frame.set_axis(["gene", *(["count"] if len(rest) == 1 else _STAR_COLUMNS)], axis=1)
    lost = pd.DataFrame([[first, *rest]], [1], frame.columns).astype(frame.dtypes)
    return replace(table, frame=pd.concat([lost, frame]))


def _without_gct_metadata(table: Table) -> Table:
    """GCT 1.3 says how many of its columns and rows are annotation, which may be numbers."""
    if ".gct" not in Path(table.file.lower()).suffixes:
        return table
    version, *sizes = " ".join(islice(read_lines(Path(table.file)), 2)).split()
    if version not in ("#1.2", "#1.3") or len(sizes) not in (2, 4) or not all(map(str.isdigit, sizes)):
        return table
    genes, _, columns, rows = map(int, sizes if len(sizes) == 4 else [*sizes, "1", "0"])
    frame = table.frame.iloc[rows:]
    if len(frame) != genes:
        cause = f"The file announces {genes:,} genes and has {len(frame):,}."
        raise Refusal(cause, "Check that it is whole, or correct its second line.", file=table.file)
    described = [at for at in np.flatnonzero(~_among(frame.columns[: 1 + columns], _NAMING)) if at]
    return replace(table, frame=frame.iloc[:, np.delete(np.arange(frame.shape[1]), described)])
