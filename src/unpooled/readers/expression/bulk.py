"""Bulk expression to one checked samples-by-genes matrix."""

from collections.abc import Collection, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal, Self

import numpy as np
import pandas as pd

from unpooled.arrays import Floats, Integers, Mask
from unpooled.errors import Refusal, noting, refuse_all
from unpooled.readers.expression.matrices import Matrix, check_matrix_size, from_anndata, is_anndata, stack
from unpooled.readers.expression.matrix_tables import from_table
from unpooled.readers.expression.samples import aligned, describe_samples, rows_of
from unpooled.readers.expression.scale import check_scale
from unpooled.readers.genes import ROW_NAMES, GeneAxis, identify_genes
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.records import Records, empty_table, leave_out, missing_in
from unpooled.readers.source import Source
from unpooled.readers.tables import Table, read_table

Scale = Literal["log", "counts"]

_LEAST_SHARED = 0.05
"""Of the shorter list of genes. Mouse and human symbols share under 1%, by names such as `C3`."""


@dataclass(frozen=True, eq=False)
class Expression(Records):
    genes: pd.Index
    values: Floats
    """(samples, genes), on the study's scale and not normalised; NaN is missing."""

    @classmethod
    def empty(cls, columns: Iterable[str] = ()) -> Self:
        return cls(empty_table(columns), leave_out(), (), pd.Index([], dtype=object), np.empty((0, 0)))

    def take(self, rows: Mask | Integers) -> Self:
        return replace(super().take(rows), values=self.values[rows])


def read_expression(
    sources: Sequence[Source],
    *,
    scale: Scale,
    known_genes: Collection[str],
    person: str | None = None,
    columns: Sequence[str] = (),
    mapping: SiteMapping,
) -> Expression:
    """Read the sources as more samples, on the genes that all of them have. A source may be a sample table.

    `known_genes`, those of the gene sets or of a model, tell genes from samples. Other genes are kept too.
    """
    if not sources:
        return Expression.empty(columns)
    asked = list(filter(None, [*columns, *mapping.rows, person, mapping.identifier]))
    known = frozenset(known_genes)
    problems: list[Refusal] = []
    with noting(problems):
        strays = mapping.check_names(asked)
    matrices, others = _read_matrices(sources, scale, known, asked, mapping)
    sample_tables = _sample_tables(others, [matrix for matrix, _ in matrices], asked, mapping, problems)
    with noting(problems):
        _refuse_repeated_samples([matrix for matrix, _ in matrices])
    parts, described = [], []
    for matrix, axis in matrices:
        with noting(problems):
            parts.append(_checked(matrix, axis, scale, known))
        with noting(problems):
            tables = [aligned(matrix.samples, table) for table in _listing(matrix.samples, sample_tables)]
            tables += [matrix.about_samples] if matrix.about_samples else []
            described.append(
                describe_samples(matrix.samples, tables, person, columns, mapping.rows, matrix.file)
            )
    refuse_all(problems)
    parts = [_with_samples(part, *about) for part, about in zip(parts, described, strict=True)]
    joined = _join(parts, matrices[0][0].file)
    return replace(joined, notes=(*joined.notes, *missing_in(joined.table, columns, "samples"), *strays))


def _read_matrices(
    sources: Sequence[Source], scale: Scale, known: Set[str], asked: Sequence[str], mapping: SiteMapping
) -> tuple[list[tuple[Matrix, GeneAxis]], list[tuple[Source, Refusal]]]:
    """The sources that hold expression, with their genes; and the others, with why they do not."""
    runs: list[tuple[list[Matrix], GeneAxis]] = []
    others = []
    for source in sources:
        try:
            matrix = _read_matrix(source, scale, known, asked, mapping)
            # A quantifier writes a file for each sample, all with the same genes.
            last = runs[-1][0][-1] if runs else None
            if last and not (last.about_samples or matrix.about_samples) and matrix.var.equals(last.var):
                runs[-1][0].append(replace(matrix, var=last.var))
            else:
                runs.append(([matrix], _gene_axis(matrix, known, mapping.gene_column)))
        except Refusal as refusal:
            others.append((source, refusal))
    return [(stack(run), axis) for run, axis in runs], others


def _read_matrix(
    source: Source, scale: Scale, known: Set[str], asked: Sequence[str], mapping: SiteMapping
) -> Matrix:
    if is_anndata(source):
        return from_anndata(source, mapping, scale)
    matrix = from_table(read_table(source, mapping, numbers_but=asked), known, asked)
    if isinstance(source, pd.DataFrame):  # whose values must stay the caller's
        return replace(matrix, values=matrix.values.copy())
    return replace(matrix, values=np.require(matrix.values, requirements=["C", "W"]))


def _sample_tables(
    others: Sequence[tuple[Source, Refusal]],
    matrices: Sequence[Matrix],
    asked: Sequence[str],
    mapping: SiteMapping,
    problems: list[Refusal],
) -> list[Table]:
    """The mapping's `samples`, and those of `others` that name the matrices' samples. The rest are problems."""
    samples = pd.Index([sample for matrix in matrices for sample in matrix.samples], dtype=object).unique()
    mapping, tables = mapping.model_copy(update={"sheet": None}), []
    if mapping.samples:
        with noting(problems):
            tables.append(read_table(mapping.samples, mapping, asked))
    for source, refusal in others:
        try:
            table = read_table(source, mapping, asked) if matrices and not is_anndata(source) else None
        except Refusal:
            table = None
        with noting(problems):
            if table is None:
                raise refusal
            if (rows_of(samples, table) < 0).all():
                remedy = f"{refusal.remedy} If it is a table of samples, a column must name them, as in {samples[0]!r}."
                raise Refusal(refusal.cause, remedy, file=refusal.file) if asked else refusal
            tables.append(table)
    return tables


def _listing(samples: pd.Index, tables: Sequence[Table]) -> Sequence[Table]:
    """The sample tables that list some of these samples; if none does, all, to be refused."""
    return [table for table in tables if (rows_of(samples, table) >= 0).any()] or tables


def _gene_axis(matrix: Matrix, known: Set[str], gene_column: str | None) -> GeneAxis:
    """The genes by the common rule or, where that finds none of the known, by the column that does."""
    var = matrix.var.set_axis(matrix.var.index.astype(object))
    if gene_column is None and list(var.columns) == ["Description"]:  # Where GCT keeps its symbols.
        var = var.rename(columns={"Description": "symbol"})
    axes = []
    for column in [gene_column] if gene_column else [None, ROW_NAMES, *var.columns[:20]]:
        axes.append(axis := identify_genes(var, gene_column=column, file=matrix.file))
        shared = axis.genes.isin(known).sum()
        if len(axis.genes) and (not known or shared > _LEAST_SHARED * min(len(known), len(axis.genes))):
            return axis
    genes = axes[0].genes
    raise Refusal(
        f"Hardly any gene is one that the study knows: {genes.isin(known).sum():,} of {len(genes):,}. "
        f"The file has {', '.join(map(repr, genes[:4])) or 'no gene names'}; "
        f"the study has {', '.join(map(repr, sorted(known)[:4]))}.",
        'Use the same kind of identifier, or name its column in the mapping file: gene_column = "...".',
        file=matrix.file,
    )


def _checked(matrix: Matrix, axis: GeneAxis, scale: Scale, known: Set[str]) -> Expression:
    judged = np.append(axis.genes.isin(known) if known else np.ones(len(axis.genes), dtype=bool), False)
    doubts = check_scale(matrix.values, matrix.samples, judged[axis.positions], scale, matrix.file)
    values = _merge_rows(matrix.values, axis, scale)
    table = pd.DataFrame(index=matrix.samples)
    return Expression(table, axis.left_out, (*matrix.notes, *axis.notes, *doubts), axis.genes, values)


def _merge_rows(values: Floats, axis: GeneAxis, scale: Scale) -> Floats:
    """Rows of one gene become one, whatever their order: the sum of counts, or the mean of logs."""
    if len(axis.genes) == len(axis.positions):
        return values
    kept = np.flatnonzero(axis.positions >= 0)
    _, first, sizes = np.unique(axis.positions[kept], return_index=True, return_counts=True)
    merged = values.take(kept[first], axis=1)
    repeats = kept[sizes[axis.positions[kept]] > 1]
    rows = pd.DataFrame(values[:, repeats].T).groupby(axis.positions[repeats])
    merged[:, sizes > 1] = (rows.sum(min_count=1) if scale == "counts" else rows.mean()).to_numpy().T
    return merged


def _refuse_repeated_samples(matrices: Sequence[Matrix]) -> None:
    files: dict[str, str] = {}
    for matrix in matrices:
        for sample in matrix.samples:
            if not sample:
                raise Refusal("A sample has no name.", "Name it, or remove it.", file=matrix.file)
            if sample in files:
                other = "" if files[sample] == matrix.file else f", here and in {files[sample]}"
                cause = f"The sample {sample!r} appears twice{other}."
                raise Refusal(
                    cause, "Remove a copy, or give different samples different names.", file=matrix.file
                )
            files[sample] = matrix.file


def _with_samples(part: Expression, table: pd.DataFrame, left_out: pd.DataFrame) -> Expression:
    """`part` with only the samples of `table` that were measured."""
    measured = (np.fmax.reduce(part.values, axis=1) > 0) | (np.fmin.reduce(part.values, axis=1) < 0)
    described = part.table.index.isin(table.index)
    unmeasured = leave_out(part.table.index[described & ~measured], "a sample without measurements")
    part = part if (keep := described & measured).all() else part.take(keep)
    left_out = pd.concat([part.left_out, left_out, unmeasured])
    return replace(part, table=table.loc[part.table.index], left_out=left_out)


def _join(parts: Sequence[Expression], file: str) -> Expression:
    genes = reduce(lambda shared, more: shared[shared.isin(more)], (part.genes for part in parts))
    table = pd.concat([part.table for part in parts])
    if table.empty or genes.empty:
        cause = "No sample is left." if table.empty else "The files have no gene in common."
        raise Refusal(cause, "Check the files and the mapping.", file=file)
    check_matrix_size(len(table), len(genes), file)
    partial = dict.fromkeys(
        gene for part in parts if len(part.genes) > len(genes) for gene in part.genes.difference(genes)
    )
    left_out = pd.concat(
        [*(part.left_out for part in parts), leave_out(partial, "a gene that not every file has")]
    )
    blocks = [
        part.values if part.genes.equals(genes) else part.values[:, part.genes.get_indexer(genes)]
        for part in parts
    ]
    return Expression(
        table,
        left_out.drop_duplicates(ignore_index=True),
        tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        genes,
        blocks[0] if len(blocks) == 1 else np.concatenate(blocks),
    )
