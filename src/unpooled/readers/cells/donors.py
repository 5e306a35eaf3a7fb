"""From the annotation of cells to the table of donors, and to the donor and cell type that each cell adds to."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np
import pandas as pd

from unpooled.arrays import Integers
from unpooled.errors import Refusal, nearest, noting, refuse_all
from unpooled.limits import Limit
from unpooled.readers.labels import fold
from unpooled.readers.tables import Table

DONORS = Limit("donors", 100_000, "Check that the donor column names donors, not cells.")
CELL_TYPES = Limit("cell types", 1_000, "Check that the column names cell types, not cells.")

N_CELLS = ("n_cells", "psbulk_cells", "psbulk_n_cells", "n_obs_aggregated")
"""A row's number of cells, as this package, scuttle (`ncells`), decoupler and scanpy name it."""
NOT_PERSONS = frozenset(
    {
        "pooled",
        "pool",
        "mixed",
        "unknown",
        "unassigned",
        "none",
        "doublet",
        "multiplet",
        "negative",
        "ambiguous",
    }
)
"""What CELLxGENE and the demultiplexers write for cells that come from no one known donor."""

_STRETCH = 2**19
_OTHER_TYPE = "cells of a type that the study does not use"


@dataclass(frozen=True)
class Wanted:
    """The study's names of the columns to read, and its cell types; None takes all."""

    donor: str
    cell_type: str
    cell_types: Sequence[str] | None
    person: str | None
    columns: Sequence[str]
    optional_columns: Sequence[str]

    @property
    def required(self) -> list[str]:
        person = [self.person] if self.person else []
        return list(dict.fromkeys([self.donor, self.cell_type, *person, *self.columns]))

    @property
    def names(self) -> list[str]:
        return [*self.required, *self.optional_columns, *N_CELLS]


@dataclass(frozen=True)
class Kinds:
    """One source's rows, reduced to the kinds of row that differ in something that the study reads."""

    file: str
    of_row: np.ndarray
    """(rows,): each row's kind."""
    table: pd.DataFrame
    """Per kind: `donor`, `cell_type`, `cells`, and if it is left out, the `reason` and an `id` to show."""
    labels: pd.DataFrame
    """Per kind: the columns that were asked for."""
    summed: bool
    """Whether the rows are sums that say how many cells they hold."""


@dataclass(frozen=True)
class Donors:
    table: pd.DataFrame
    cell_types: tuple[str, ...]
    n_cells: Integers
    """(types, donors)"""
    left_out: pd.DataFrame

    def groups(self, kinds: Kinds) -> np.ndarray:
        """(rows,): each row's place in the flattened (types, donors), or -1 if it is left out."""
        places = _places(kinds.table, self.cell_types, self.table.index)
        return places.astype(np.min_scalar_type(-1 - self.n_cells.size))[kinds.of_row]


def sort_rows(obs: Table, wanted: Wanted) -> Kinds:
    """Millions of cells are of a few thousand kinds, so that all later checks are quick."""
    problems: list[Refusal] = []
    labels = {}
    for name in dict.fromkeys([*wanted.required, *filter(obs.has, wanted.optional_columns)]):
        with noting(problems):
            labels[name] = obs.labels(name).array
    with noting(problems):
        accepted = obs.accepted()
    refuse_all(problems)
    DONORS.check(len(labels[wanted.donor].categories), file=obs.file)

    of_row, examples, rows = _distinct([accepted, *(column.codes for column in labels.values())])
    kinds = pd.DataFrame({name: np.asarray(each[examples], dtype=object) for name, each in labels.items()})
    kinds = kinds.astype(object)

    sizes = _cells_per_row(obs, of_row)
    table = pd.DataFrame({"donor": kinds[wanted.donor], "cell_type": kinds[wanted.cell_type]})
    table["cells"] = rows if sizes is None else np.bincount(of_row, sizes).astype(np.int64)
    if wanted.cell_types is not None:
        spelling = {fold(name): name for name in wanted.cell_types}
        found = set(table.cell_type.dropna()) - set(wanted.cell_types)
        respelt = {name: spelling[fold(name)] for name in found if fold(name) in spelling}
        table["cell_type"] = table.cell_type.map(lambda name: respelt.get(name, name)).astype(object)
    people = kinds[wanted.person or wanted.donor]
    other_type = ~table.cell_type.isin(table.cell_type if wanted.cell_types is None else wanted.cell_types)
    exclusions = [
        (~accepted[examples], "", "cells that the mapping's row filter does not accept"),
        (table.donor.isna(), "", "cells without a donor"),
        (people.isna(), table.donor, "cells of a donor without a person"),
        (_no_person(table.donor) | _no_person(people), table.donor, "cells of a donor that is not a person"),
        (table.cell_type.isna(), "", "cells without a cell type"),
        (other_type, table.cell_type, _OTHER_TYPE),
    ]
    applies, ids, reasons = zip(*exclusions, strict=True)
    table["id"], table["reason"] = np.select(applies, ids, ""), np.select(applies, reasons, "")
    return Kinds(obs.file, of_row, table, kinds, summed=sizes is not None)


def _distinct(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, Integers, Integers]:
    """Each row's kind, by its codes in `columns`; and for each kind, its first row and its number of rows.

    A stretch at a time, so that the only array as long as the cells is the result, in as few bytes as will do.
    """
    kinds: dict[tuple[int, ...], int] = {}
    firsts: list[int] = []
    of_row, sizes = np.empty(len(columns[0]), np.uint8), Counter[int]()
    for start in range(0, len(of_row), _STRETCH):
        stretch = [column[start : start + _STRETCH] for column in columns]
        local = np.zeros(len(stretch[0]), np.int64)
        for codes in stretch:
            local = pd.factorize(local * (int(codes.max()) + 2) + codes)[0]
        first = np.flatnonzero(~pd.Index(local).duplicated())
        keys = zip(*(codes[first].tolist() for codes in stretch), strict=True)
        found = np.array([kinds.setdefault(key, len(kinds)) for key in keys])
        firsts += (start + first[found >= len(firsts)]).tolist()
        sizes.update(dict(zip(found.tolist(), np.bincount(local).tolist(), strict=True)))
        of_row = of_row.astype(np.min_scalar_type(len(kinds)), copy=False)
        of_row[start : start + _STRETCH] = found[local]
    return of_row, np.array(firsts, np.int64), np.array(list(sizes.values()), np.int64)


def _no_person(names: pd.Series) -> pd.Series:
    return names.isin([name for name in names.dropna().unique() if fold(name) in NOT_PERSONS])


def _cells_per_row(obs: Table, kinds: Integers) -> np.ndarray | None:
    """Each row's `n_cells`, or None if the rows are cells."""
    name = next(filter(obs.has, N_CELLS), None)
    if name is None:
        return None
    sizes = obs.numbers(name)
    if len(sizes) and pd.DataFrame({"kind": kinds, "size": sizes}).duplicated().mean() > 0.8:
        return None  # Each cell repeats the size of its sample or cluster.
    if not (valid := (sizes >= 0) & (sizes < 2**31) & (sizes == np.rint(sizes))).all():
        where = f"Row {obs.frame.index[valid.argmin()]}, column {obs.find(name)!r}"
        cause = f"{where}: {sizes[valid.argmin()]:g} is not a number of cells."
        raise Refusal(cause, "Give each row the number of cells that were summed.", file=obs.file)
    return sizes


def gather_donors(sources: Sequence[Kinds], wanted: Wanted, *, require_types: bool) -> Donors:
    """The donors of all sources, sorted by name. A donor's cells may lie in several sources."""
    file = sources[0].file + (f" and {len(sources) - 1:,} more" if len(sources) > 1 else "")
    kinds = pd.concat([source.table for source in sources], ignore_index=True)
    labels = pd.concat([source.labels for source in sources], ignore_index=True)
    kept = kinds[(kinds.reason == "") & (kinds.cells > 0)]
    donors = pd.Index(sorted(set(kept.donor)), dtype=object)
    types = tuple(sorted(set(kept.cell_type)) if wanted.cell_types is None else wanted.cell_types)
    DONORS.check(len(donors), file=file)
    CELL_TYPES.check(len(types), file=file)

    problems = _misspelt_donors(donors, file) + _misspelt_types(sources, kinds, types)
    columns = {}
    for name in labels:
        if name in (wanted.person, *wanted.columns, *wanted.optional_columns):
            with noting(problems):
                columns[name] = _per_donor(labels[name].loc[kept.index], kept.donor, file).reindex(donors)
    if not any(source.summed for source in sources) and _one_row_each(kept):
        cause = "Each donor and cell type has one row, so these seem to be sums, but they lack `n_cells`."
        problems.append(Refusal(cause, "Add that column: how many cells each row sums.", file=file))
    refuse_all(problems)
    lost = kinds[kinds.reason != ""].groupby(["id", "reason"], as_index=False).cells.sum()
    if require_types and kept.empty:
        raise _nothing_left(lost, types, file)

    own = pd.Series(donors, donors)
    person = columns.get(wanted.person or "person", own)
    asked = {name: columns[name] for name in (*wanted.columns, *wanted.optional_columns) if name in columns}
    table = pd.DataFrame({"person": own} | asked).assign(person=person.where(person.notna(), own))
    n_cells = np.bincount(_places(kept, types, donors), kept.cells, len(types) * len(donors))
    n_cells = n_cells.astype(np.int64).reshape(len(types), len(donors))
    return Donors(table.astype(object), types, n_cells, lost.rename(columns={"cells": "count"}))


def _one_row_each(kinds: pd.DataFrame) -> bool:
    return len(kinds) > 20 and kinds.cells.max() == 1 and not kinds.duplicated(["donor", "cell_type"]).any()


def _places(kinds: pd.DataFrame, types: Sequence[str], donors: pd.Index) -> Integers:
    places = pd.Index(types, dtype=object).get_indexer(kinds.cell_type) * len(donors)
    return np.where((kinds.reason == "") & (kinds.cells > 0), places + donors.get_indexer(kinds.donor), -1)


def _per_donor(values: pd.Series, donors: pd.Series, file: str) -> pd.Series:
    """Each donor's one value. Cells that have none do not contradict it."""
    pairs = pd.DataFrame({"donor": donors, "value": values}).dropna().drop_duplicates()
    if len(torn := pairs.donor[pairs.donor.duplicated()].unique()):
        seen = " and ".join(map(repr, pairs.value[pairs.donor == torn[0]][:2]))
        cause = f"Column {values.name!r} varies within {len(torn):,} donors: {torn[0]!r} has {seen}."
        remedy = "If people gave several samples, name the samples as `donor` and the people as `person`."
        raise Refusal(cause, f"It must have one value for each donor. {remedy}", file=file)
    return pairs.set_index("donor").value


def _misspelt_donors(donors: pd.Index, file: str) -> list[Refusal]:
    """One person under two spellings would count twice towards every minimum."""
    folded = donors.map(fold)
    if not folded.has_duplicates:
        return []
    twins = donors[folded == folded[folded.duplicated()][0]]
    cause = f"The donors {twins[0]!r} and {twins[1]!r} differ only in letter case or spacing."
    remedy = (
        "Spell them alike if they are one, and apart if not, in the file or under the mapping's [labels]."
    )
    return [Refusal(cause, remedy, file=file)]


def _misspelt_types(sources: Sequence[Kinds], kinds: pd.DataFrame, types: Sequence[str]) -> list[Refusal]:
    """A label close to a study's type is a misspelling, unless some donor has both, as with NK and NKT."""
    file_of = {
        label: each.file for each in sources for label in each.table.id[each.table.reason == _OTHER_TYPE]
    }
    problems = []
    for name in types if file_of else ():
        beside = set(kinds.cell_type[kinds.donor.isin(kinds.donor[kinds.cell_type == name])])
        close = [
            label
            for label in sorted(file_of)
            if _unpunctuated(label) == _unpunctuated(name) or (label not in beside and _resemble(label, name))
        ]
        if close:
            cause = (
                f"The study's cell type {name!r} seems to be spelt {' or '.join(map(repr, close[:3]))} here."
            )
            remedy = (
                f'Correct one of them, or put "{close[0]}" = "{name}" under the cell type column\'s [labels] in '
                f'the mapping file. If it is another type, put "{close[0]}" = "" there.'
            )
            problems.append(Refusal(cause, remedy, file=file_of[close[0]]))
    return problems


def _unpunctuated(name: str) -> str:
    """Signs stay: `CD16+ Mono` is not `CD16- Mono`."""
    return re.sub(r"[^\w+\-−]|_", "", fold(name))


def _resemble(one: str, other: str) -> bool:
    """`B cells` and `Monocytes` resemble `B` and `Mono`; `CD8 T` does not resemble `CD4 T`."""
    short, long = sorted((re.sub(r"cells?|[\W_]", "", fold(name)) for name in (one, other)), key=len)
    if re.findall(r"\d+", short) != re.findall(r"\d+", long):
        return False
    return (len(short) > 1 and long.startswith(short)) or SequenceMatcher(a=short, b=long).ratio() >= 0.75


def _nothing_left(lost: pd.DataFrame, types: Collection[str], file: str) -> Refusal:
    if types and len(others := lost.id[lost.reason == _OTHER_TYPE]):
        cause = f"No cell is of a type that the study lists. {nearest(next(iter(types)), others)}"
        return Refusal(cause, "Translate the labels under [labels] in the mapping file.", file=file)
    why = "; ".join(f"{count:,} {reason}" for reason, count in lost.groupby("reason").cells.sum().items())
    cause = f"No cell is left: {why}." if why else "There are no cells."
    return Refusal(cause, "Check the file, and the columns named for donor and cell type.", file=file)
