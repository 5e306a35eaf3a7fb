"""A site's table seen through the study's names: its columns, its accepted rows, its labels and numbers."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from unpooled.arrays import Floats, Integers, Mask
from unpooled.errors import Refusal, nearest, noting, refuse_all
from unpooled.readers.labels import MISSING, WHOLE_NUMBER, fold, fold_name, label
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.tables.numbers import NotANumber, is_text, to_numbers

_TRUTH = {"true": "1", "false": "0"}


@dataclass(frozen=True, eq=False)
class Table:
    """Methods take the study's name of a column. `frame`'s index names rows in refusals."""

    frame: pd.DataFrame
    mapping: SiteMapping
    file: str
    delimiter: str | None = None
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Per column of an SPSS or Stata file, the text that each code stands for."""

    def has(self, name: str) -> bool:
        return bool(self._matches(name))

    def find(self, name: str) -> str:
        """The site's name of the column, whatever its letter case, spaces and punctuation."""
        matches = self._matches(name)
        if len(matches) == 1:
            return matches[0]
        if matches:
            cause = f"Several columns could be {name!r}: {', '.join(map(repr, matches))}."
            raise Refusal(cause, "Give each column a name of its own.", file=self.file)
        wanted = self.mapping.columns.get(name, name)
        remedy = f'Name it in the mapping file: [columns] "{name}" = "(this site\'s name for it)".'
        if "n_cells" in self.frame:
            remedy += f" If `unpooled pseudobulk` made this file, make it again with --keep {wanted}."
        cause = f"There is no column {wanted!r}. {nearest(wanted, self.frame.columns)}"
        raise Refusal(cause, remedy, file=self.file)

    def _matches(self, name: str) -> list[str]:
        wanted = self.mapping.columns.get(name, name)
        alike = self._by_folded_name.get(fold_name(wanted), [])
        return [column for column in alike if column == wanted] or alike

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        columns: dict[str, list[str]] = {}
        for column in self.frame.columns:
            columns.setdefault(fold_name(column), []).append(column)
        return columns

    def take(self, rows: Mask) -> Self:
        return self if rows.all() else replace(self, frame=self.frame.loc[rows])

    def rows_at(self, places: Integers) -> Self:
        """The rows at these places, and an empty one for each place that is -1."""
        return replace(self, frame=self.frame.reindex(np.where(places < 0, -1, self.frame.index[places])))

    def accepted(self) -> Mask:
        """The rows that pass the mapping's filter, whose values are spelt as in the file."""
        problems: list[Refusal] = []
        keep = np.ones(len(self.frame), dtype=bool)
        for name in self.mapping.rows:
            with noting(problems):
                keep &= self.accepted_by(name)
        refuse_all(problems)
        return keep

    def accepted_by(self, name: str) -> Mask:
        """The rows that pass the filter on this one column."""
        values = self.mapping.rows[name]
        codes, spellings = self._spellings(name)
        wanted = {fold(value) for value in values}
        hits = np.array([any(fold(each) in wanted for each in spelt) for spelt in spellings])[codes]
        if not hits.any():
            found = nearest(values[0] if values else "", [spelt[0] for spelt in spellings if spelt[0]])
            cause = f"No row has {' or '.join(map(repr, values))} in column {name!r}. {found}"
            raise Refusal(cause, "Correct [rows] in the mapping file.", file=self.file)
        return hits

    def labels(self, name: str, declared: Iterable[object] | None = None) -> pd.Series:
        """The column as a categorical in the study's spelling, with NaN where it is missing.

        `NA` and its like are missing unless they are `declared`. With `declared`, which then are the
        categories, any other label is refused.
        """
        codes, spellings = self._spellings(name)
        translations = self.mapping.labels.get(name) or self.mapping.labels.get(
            self.mapping.columns.get(name, "")
        )
        known = None if declared is None else list(dict.fromkeys(map(label, declared)))
        renames, choices = _Spellings(translations or {}), _Spellings({text: text for text in known or ()})
        read = [_in_study_spelling(spelt, renames, choices) for spelt in spellings]
        categories = pd.Index(sorted(set(filter(None, read))) if known is None else known, dtype=object)
        recoded = categories.get_indexer(pd.Index(read, dtype=object))
        if unlisted := [code for code, text in enumerate(read) if text and recoded[code] < 0]:
            found = [(spellings[code][0], read[code], codes == code) for code in unlisted[:5]]
            raise self._unlisted(name, found, categories)
        narrow = recoded.astype(np.min_scalar_type(-1 - len(categories)))
        return pd.Series(pd.Categorical.from_codes(narrow[codes], categories), self.frame.index, name=name)

    def _unlisted(self, name: str, found: Sequence[tuple[str, str | None, Mask]], known: pd.Index) -> Refusal:
        """`found` has each label as the file spells it, as it was read, and its rows."""
        places = "; ".join(
            f"{spelt!r}{'' if read == spelt else f' (mapped to {read!r})'} {self.where(rows)}"
            for spelt, read, rows in found
        )
        return Refusal(
            f"Column {self.find(name)!r} has labels that the study does not list: {places}. "
            f"The study lists {', '.join(map(repr, known))}.",
            f'Correct them, or translate each in the mapping file: [labels."{name}"] '
            f'{json.dumps(found[0][0], ensure_ascii=False)} = "..." ("" for missing).',
            file=self.file,
        )

    def _spellings(self, name: str) -> tuple[np.ndarray, list[list[str]]]:
        """Each row's code, and each code's spellings: its value label if it has one, itself, and 1 for true."""
        column = self.find(name)
        codes, distinct = _factorize(self.frame[column])
        meanings = self.value_labels.get(column, {})
        texts = [label(value) for value in distinct] + [""]  # The code of a missing value is -1.
        spellings = [[meanings.get(text), text, _TRUTH.get(text.lower())] for text in texts]
        return codes, [[each for each in several if each is not None] for several in spellings]

    def texts(self, name: str) -> pa.Array | pa.ChunkedArray:
        """The column as text, for columns in which most rows differ. Only an empty cell is missing."""
        return as_texts(self.frame[self.find(name)])

    def identifiers(self, name: str) -> pd.Series:
        """`texts` as a Series, with None where it is missing."""
        return pd.Series(np.asarray(self.texts(name), dtype=object), self.frame.index, object, name)

    def where(self, rows: Mask) -> str:
        """For a refusal: `in row 7`, or `in 3 rows, first in row 7`."""
        first = f"in row {self.frame.index[rows.argmax()]}"
        return first if rows.sum() == 1 else f"in {rows.sum():,} rows, first {first}"

    def numbers(self, name: str) -> Floats:
        """The column as numbers, with NaN where it is missing."""
        return self.matrix(self.frame[[self.find(name)]])[0]

    def matrix(self, cells: pd.DataFrame) -> Floats:
        """(columns, rows) of a part of `frame` that holds numbers. It may share memory with `cells`."""
        try:
            return to_numbers(cells, decimal=self.mapping.decimal, delimiter=self.delimiter)
        except NotANumber as fault:
            column, row = divmod(fault.position, len(cells))
            where = f"Row {cells.index[row]}, column {cells.columns[column]!r}"
            cause = f"{where}: {str(cells.iloc[row, column])[:40]!r} {fault.cause}."
            raise Refusal(cause, fault.remedy, file=self.file) from None


def as_texts(column: pd.Series, missing: Sequence[str] = ("",)) -> pa.Array | pa.ChunkedArray:
    """`label` of every cell, at the speed that a column of identifiers needs."""
    all_text = is_text(column) or (column.dtype == object and pd.api.types.infer_dtype(column) == "string")
    if all_text and pc.all(pc.string_is_ascii(text := pa.array(column).cast(pa.string()))).as_py():
        text = pc.ascii_trim_whitespace(text)
        if any(pc.any(pc.ends_with(text, end)).as_py() for end in (".0", ",0", ".00", ",00")):
            text = pc.replace_substring_regex(text, WHOLE_NUMBER.pattern, r"\1")
    else:
        codes, distinct = _factorize(column)
        text = pa.array(map(label, distinct), pa.string()).take(pa.array(codes, mask=codes < 0))
    return pc.if_else(pc.is_in(text, pa.array(missing)), None, text)


def _factorize(column: pd.Series) -> tuple[np.ndarray, Iterable[object]]:
    """Each row's code, which is -1 where it is missing, and the value of each code."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        # These may be millions of cells, so their narrow codes are kept. A category without a row reads as empty.
        codes = column.array.codes
        used = set(pd.unique(codes).tolist())
        return codes, [value if code in used else "" for code, value in enumerate(column.cat.categories)]
    try:
        return pd.factorize(column)
    except TypeError:  # cells that hold lists, which then are labels that no study lists
        return pd.factorize(column.map(str, na_action="ignore"))


class _Spellings:
    """A look-up that ignores letter case and spaces, unless two of its keys differ in nothing else."""

    def __init__(self, exact: Mapping[str, str]) -> None:
        self._exact = exact
        self._folded: dict[str, set[str]] = {}
        for key, value in exact.items():
            self._folded.setdefault(fold(key), set()).add(value)

    def find(self, spellings: Iterable[str]) -> str | None:
        for text in spellings if self._exact else ():
            if text in self._exact:
                return self._exact[text]
            if len(values := self._folded.get(fold(text), set())) == 1:
                return next(iter(values))
        return None


def _in_study_spelling(spellings: Sequence[str], renames: _Spellings, choices: _Spellings) -> str | None:
    """The mapping speaks first, and then the study's list. Only what neither knows may be a word for missing."""
    if (renamed := renames.find(spellings)) is not None:
        choice = choices.find([renamed])
        return (renamed or None) if choice is None else choice
    if (choice := choices.find(spellings)) is not None:
        return choice
    return None if fold(spellings[0]) in MISSING else spellings[0]
