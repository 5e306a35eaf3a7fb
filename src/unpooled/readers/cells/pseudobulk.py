"""Cells, or sums of cells, to counts by cell type, donor and gene."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from unpooled.arrays import Integers, Mask
from unpooled.errors import Refusal, noting, refuse_all
from unpooled.limits import Limit
from unpooled.progress import working
from unpooled.readers.cells.donors import N_CELLS, Donors, Kinds, Wanted, gather_donors, sort_rows
from unpooled.readers.cells.sources import choose_layer, not_counts, openers, place_of
from unpooled.readers.cells.stores import CELLS, Cells, Layer, X
from unpooled.readers.cells.summing import NotCounts, Sums
from unpooled.readers.genes import GeneAxis, identify_genes
from unpooled.readers.labels import label
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.records import Records, empty_table, leave_out
from unpooled.readers.source import Source
from unpooled.readers.tables import damaged

if TYPE_CHECKING:
    from anndata import AnnData

SUMS = Limit("sums (cell types × donors × genes)", 2_000_000_000, "Use fewer cell types or genes.")

_FORMAT = "single-cell counts"


@dataclass(frozen=True, eq=False)
class Pseudobulk(Records):
    """`table` has a row per donor. In `left_out`, `count` is a number of cells, or of a gene's rows."""

    genes: pd.Index
    cell_types: tuple[str, ...]
    counts: Integers
    """(types, donors, genes), in 32 bits if every sum over genes fits."""
    n_cells: Integers
    """(types, donors); 0 where the donor lacks the type."""

    @classmethod
    def empty(cls, cell_types: Sequence[str] = (), columns: Sequence[str] = ()) -> Self:
        """What a party without data holds."""
        n_cells = np.zeros((len(cell_types), 0), np.int64)
        counts = np.zeros((*n_cells.shape, 0), np.int64)
        genes = pd.Index([], dtype=object)
        return cls(empty_table(columns), leave_out(), (), genes, tuple(cell_types), counts, n_cells)

    def take(self, rows: Mask | Integers) -> Self:
        places = np.arange(len(self.table))[rows]
        counts, n_cells = (array.take(places, axis=1) for array in (self.counts, self.n_cells))
        return replace(super().take(rows), counts=counts, n_cells=n_cells)

    def take_cell_types(self, names: Sequence[str]) -> Self:
        """These cell types, in this order, for all donors."""
        at = [self.cell_types.index(name) for name in names]
        return replace(self, cell_types=tuple(names), counts=self.counts[at], n_cells=self.n_cells[at])

    def present(self) -> tuple[Integers, Integers]:
        """The type and the donor of each pair that has cells, donor by donor."""
        donors, types = np.nonzero(self.n_cells.T)
        return types, donors

    def to_anndata(self, columns: Sequence[str] | None = None, *, counts: bool = True) -> "AnnData":
        """A row for each `present` pair, with `donor`, `cell_type`, `n_cells` and these columns of `table`."""
        from anndata import AnnData

        if columns is None:
            # A person column that nobody gave would let a study count samples as people.
            given = (self.table["person"] != self.table.index).any()
            columns = [name for name in self.table if name != "person" or given]
        types, donors = self.present()
        obs = {
            "donor": pd.Categorical.from_codes(donors, self.table.index),
            "cell_type": pd.Categorical.from_codes(types, pd.Index(self.cell_types, dtype=object)),
            "n_cells": self.n_cells[types, donors],
        }
        obs |= {name: _typed(self.table[name])[donors] for name in columns if name not in obs}
        return AnnData(
            self.counts[types, donors] if counts else None,
            obs=pd.DataFrame(obs, index=pd.Index(map(str, range(len(donors))), dtype=object)),
            var=pd.DataFrame(index=self.genes),
        )


def _typed(labels: pd.Series) -> np.ndarray | pd.Categorical:
    """Numbers, if they give the same labels back: an age does, and `007` does not."""
    numbers = pd.to_numeric(labels, errors="coerce")
    same = list(map(label, numbers.dropna())) == labels.dropna().tolist()
    return numbers.to_numpy() if same else pd.Categorical(labels)


@dataclass(frozen=True)
class _Survey:
    """What is known of one source before its counts are read."""

    file: str
    kinds: Kinds
    layers: dict[str, Layer]
    chosen: str
    stored_values: int
    axis: GeneAxis
    notes: tuple[str, ...]


def read_pseudobulk(
    sources: Sequence[Source],
    *,
    donor: str,
    cell_type: str,
    cell_types: Sequence[str] | None,
    person: str | None = None,
    columns: Sequence[str] = (),
    optional_columns: Sequence[str] = (),
    mapping: SiteMapping,
    require_types: bool = True,
    keep_marked_genes: bool = False,
) -> Pseudobulk:
    """Sum the sources' counts by donor and cell type, on the genes that all of them have.

    `cell_types=None` takes every type. A listed type may be absent, but a near miss of its name is refused;
    with `require_types`, so are sources that leave no cell of any listed type. `optional_columns` are read
    where a source has them. `keep_marked_genes` leaves `TBCE-1` apart from `TBCE`, for a later reading to
    merge, if the sources all list the same genes.
    """
    if not sources:
        raise Refusal("No cells were given.", "Give at least one file.")
    wanted = Wanted(donor, cell_type, cell_types, person, columns, optional_columns)
    found = openers(sources, mapping, [*wanted.names, *mapping.rows], donor)
    problems: list[Refusal] = []
    with noting(problems):
        strays = mapping.check_names(
            [*wanted.required, *optional_columns, *filter(mapping.columns.get, N_CELLS)]
        )
    surveys = list(_survey(found, wanted, mapping, problems, keep_marked=keep_marked_genes))
    if keep_marked_genes and not problems and any(each.axis is not surveys[0].axis for each in surveys):
        surveys = list(_survey(found, wanted, mapping, problems, keep_marked=False))
    refuse_all(problems)
    CELLS.check(sum(len(each.kinds.of_row) for each in surveys))

    with noting(problems):
        donors = gather_donors([each.kinds for each in surveys], wanted, require_types=require_types)
    with noting(problems):
        genes, lost_genes = _shared_genes(surveys)
    refuse_all(problems)
    SUMS.check(donors.n_cells.size * len(genes), file=surveys[0].file)
    counts = _sum(surveys, donors, genes)

    notes = [*_notes(surveys), *strays]
    if len(lost_genes):
        notes.append(f"{len(lost_genes):,} genes are not in every file and were left out.")
    unnamed = pd.concat([each.axis.left_out for each in surveys]).drop_duplicates(["id", "reason"])
    lost = [leave_out(), donors.left_out, unnamed, leave_out(lost_genes, "genes that some files lack")]
    left_out = pd.concat([part for part in lost if len(part)] or lost[:1], ignore_index=True)
    return Pseudobulk(donors.table, left_out, tuple(notes), genes, donors.cell_types, counts, donors.n_cells)


def _survey(
    sources: Sequence[tuple[str, Callable[[], Cells]]],
    wanted: Wanted,
    mapping: SiteMapping,
    problems: list[Refusal],
    *,
    keep_marked: bool,
) -> Iterator[_Survey]:
    """Everything but the counts, of each source that has no problem to add to `problems`."""
    last_var = None
    for file, open_cells in sources:
        before = len(problems)
        with noting(problems), damaged(file, _FORMAT):
            cells = open_cells()
            with noting(problems):
                kinds = sort_rows(cells.obs, wanted)
            chosen = choose_layer(cells, mapping.layer, file)
            var = cells.layers[chosen].var()
            if last_var is None or not var.equals(last_var):
                axis = identify_genes(
                    var, gene_column=mapping.gene_column, file=file, keep_marked=keep_marked
                )
                last_var = var
            with cells.layers[chosen].open() as matrix:
                stored_values = matrix.size
        if len(problems) == before:
            notes = [*cells.notes, *axis.notes]
            if chosen != X:
                notes.append(f"Counts were taken from {place_of(chosen)}.")
            yield _Survey(file, kinds, dict(cells.layers), chosen, stored_values, axis, tuple(notes))


def _shared_genes(surveys: Sequence[_Survey]) -> tuple[pd.Index, list[str]]:
    """The genes of every source, in the first one's order, and the others. A gene not measured is not zero."""
    genes, seen = surveys[0].axis.genes, set()
    for survey in {id(each.axis): each for each in surveys}.values():
        shared = genes[genes.isin(own := survey.axis.genes)]
        if own.empty:
            raise Refusal("No gene has a name.", "Name the genes, or set `gene_column`.", file=survey.file)
        if shared.empty:
            cause = f"It has genes such as {own[0]!r}, and none of those before it, such as {genes[0]!r}."
            raise Refusal(cause, "Name the genes alike, or set `gene_column`.", file=survey.file)
        genes = shared
        seen.update(own)
    return genes, sorted(seen.difference(genes))


def _sum(surveys: Sequence[_Survey], donors: Donors, genes: pd.Index) -> Integers:
    """(types, donors, genes)"""
    stored_values = sum(each.stored_values for each in surveys)
    sums = Sums(donors.n_cells.size, len(genes), stored_values)
    problems: list[Refusal] = []
    with working("Summing cells", stored_values) as advance:
        for survey in surveys:
            places = np.append(genes.get_indexer(survey.axis.genes), -1)[survey.axis.positions]
            with (
                noting(problems),
                damaged(survey.file, _FORMAT),
                survey.layers[survey.chosen].open() as matrix,
            ):
                try:
                    sums.add(matrix, donors.groups(survey.kinds), places, advance)
                except NotCounts as fault:
                    raise not_counts({survey.chosen: fault}, survey.layers, survey.file) from None
    refuse_all(problems)
    return sums.finish().reshape(*donors.n_cells.shape, len(genes))


def _notes(surveys: Sequence[_Survey]) -> list[str]:
    """A note that holds for every source is made once; any other names its source."""
    times = Counter(note for survey in surveys for note in survey.notes)
    notes = (
        note if times[note] == len(surveys) else f"{survey.file}: {note}"
        for survey in surveys
        for note in survey.notes
    )
    return list(dict.fromkeys(notes))
