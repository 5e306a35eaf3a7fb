"""The one rule that turns a file's gene names into identifiers, so that sites agree whatever their row order.

A gene goes by its symbol where the file has one, and otherwise by its Ensembl identifier without the version.
Rows that end up with one identifier are one gene.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unpooled.arrays import Integers
from unpooled.errors import Refusal, nearest
from unpooled.limits import Limit
from unpooled.wording import listed

GENES = Limit("genes", 500_000, "Check that the file holds genes, not peaks or transcripts.")

SYMBOL_COLUMNS = (
    "feature_name",
    "gene_symbol",
    "gene_symbols",
    "gene_name",
    "gene_names",
    "hgnc_symbol",
    "hugo_symbol",
    "symbol",
)
ROW_NAMES = "index"
"""The `gene_column` that asks for the row names even where the file has symbols."""

_ENSEMBL = re.compile(r"(ENS[A-Z]*G\d{6,})(?:\.\d+(?:_\d+)?)?(?:[_-]PAR[_-]Y)?")
_SYMBOL_WITH_ENSEMBL = re.compile(r"(.+)[_-]ENS[A-Z]*G\d{6,}(?:\.\d+)?")
_NUMBERED = re.compile(r"(.+)([-.])([1-9]\d{0,3})")
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DATE = re.compile(
    rf"\d\d?-{_MONTH}(?:-\d+)?|{_MONTH}-\d\d|\d{{4}}-\d\d-\d\d(?: 00:00:00)?|\d\d?/\d\d?/\d{{2,4}}"
)


@dataclass(frozen=True)
class GeneAxis:
    """How the gene rows of one file become identifiers."""

    genes: pd.Index
    """Distinct identifiers, in order of first appearance."""
    positions: Integers
    """(rows,): each row's place in `genes`, or -1 if it is left out. Rows of one gene share a place."""
    left_out: pd.DataFrame
    """Columns `id`, `reason` and `count`."""
    notes: tuple[str, ...]


def identify_genes(
    var: pd.DataFrame, *, gene_column: str | None = None, file: object = None, keep_marked: bool = False
) -> GeneAxis:
    """Apply the rule to `var`: a row per gene, with the file's names as index and any annotation as columns.

    `keep_marked` leaves repeats that the file marks, such as `TBCE-1`, for a later reading to merge.
    """
    GENES.check(len(var), file=file)
    names, notes = _texts(var.index), []
    if (column := _naming_column(var, names, gene_column, file)) is not None:
        names = [symbol or name for symbol, name in zip(_texts(var[column]), names, strict=True)]
        notes.append(f"Genes are named by the column {column!r}.")
    names = [match[1] if "ENS" in name and (match := _ENSEMBL.fullmatch(name)) else name for name in names]
    faults = [_fault(name) for name in names]
    if "feature_types" in var and (is_gene := var["feature_types"].isin(["Gene Expression", "GEX"])).any():
        # Cell Ranger lists antibodies beside the genes, often under the same names.
        faults = [
            fault if gene else "features that are not genes"
            for fault, gene in zip(faults, is_gene, strict=True)
        ]
    lost = pd.DataFrame(
        [pair for pair in zip(names, faults, strict=True) if pair[1]], columns=["id", "reason"]
    )

    bare = {} if keep_marked else _marked_repeats(names)
    kept = [None if fault else bare.get(name, name) for name, fault in zip(names, faults, strict=True)]
    positions, genes = pd.Index(kept, dtype=object).factorize()
    if len(repeated := genes[np.bincount(positions[positions >= 0], minlength=len(genes)) > 1]):
        examples = listed(sorted(repeated), 5)
        notes.append(f"Rows that name one gene were merged for {len(repeated):,} genes: {examples}.")
    left_out = lost.value_counts(sort=False).reset_index()
    return GeneAxis(genes, positions.astype(np.int64), left_out, tuple(notes))


def _naming_column(var: pd.DataFrame, names: Sequence[str], asked: str | None, file: object) -> str | None:
    """The column that names the genes, or None for the row names."""
    columns = {re.sub(r"[ .]", "_", str(column).strip().casefold()): column for column in var.columns}
    if asked is None:
        found = next((columns[column] for column in SYMBOL_COLUMNS if column in columns), None)
        return found if found is not None and _mostly_codes(names) else None
    if asked in var.columns:
        return asked
    if asked in (ROW_NAMES, var.index.name):
        return None
    remedy = f"Correct gene_column in the mapping. {nearest(asked, [*var.columns, ROW_NAMES])}"
    raise Refusal(f"The genes have no column {asked!r}.", remedy, file=file)


def _mostly_codes(names: Sequence[str]) -> bool:
    """Whether genes go by Ensembl or Entrez identifiers."""
    return 2 * sum(_ENSEMBL.fullmatch(name) is not None or name.isdigit() for name in names) > len(names)


def _texts(values: pd.Index | pd.Series) -> list[str]:
    return [str(value).strip() for value in np.where(pd.isna(values), "", np.asarray(values, dtype=object))]


def _fault(name: str) -> str:
    if ("-" in name or "/" in name) and _DATE.fullmatch(name):
        return "genes whose name a spreadsheet made a date"
    return "" if name else "genes without a name"


def _marked_repeats(names: Sequence[str]) -> dict[str, str]:
    """The symbol behind each `TBCE-1` of scanpy and `TBCE.1` of R, which number repeats in row order,
    and behind each `TBCE_ENSG00000284770` of CELLxGENE and scuttle.

    A name is a numbered repeat only beside the bare name and all lower numbers, so `NKX2-1` stays as it is.
    """
    present = set(names)
    marked = [name for name in present if "-" in name or "." in name or "_" in name]
    original = {match[0]: match[1] for match in map(_SYMBOL_WITH_ENSEMBL.fullmatch, marked) if match}
    for match in sorted(filter(None, map(_NUMBERED.fullmatch, marked)), key=lambda match: int(match[3])):
        stem, mark, number = match.groups()
        if stem in present and (number == "1" or f"{stem}{mark}{int(number) - 1}" in original):
            original[match[0]] = stem
    return original
