"""What every reader returns: a row per donor, sample or patient, and an account of what was left out."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd

from unpooled.arrays import Integers, Mask


@dataclass(frozen=True, eq=False)
class Records:
    table: pd.DataFrame
    """Indexed by identifier, with a column `person` and each column that was asked for."""
    left_out: pd.DataFrame
    """`id`, `reason`, `count`: who or what was left out at this site. Stays at the site."""
    notes: tuple[str, ...]
    """What the reader found and did. Stays at the site."""

    def take(self, rows: Mask | Integers) -> Self:
        """These rows only. A subclass with arrays of its own extends this."""
        return replace(self, table=self.table.iloc[np.asarray(rows)])

    def without(self, people: Iterable[object]) -> Self:
        """The rows of every other person."""
        return self.take(~self.table["person"].isin(people).to_numpy())

    def digest(self) -> bytes:
        """SHA-256 of the checked content, whatever file it came from."""
        digest = hashlib.sha256()
        for field in fields(self):
            if field.name not in ("left_out", "notes"):
                for part in _content(getattr(self, field.name)):
                    digest.update(hashlib.sha256(part).digest())
        return digest.digest()


def _content(value: object) -> Iterator[bytes | memoryview]:
    if isinstance(value, pd.DataFrame):
        for part in (value.index, value.columns, *(column for _, column in value.items())):
            yield from _content(part.to_numpy())
    elif (array := np.asarray(value)).dtype.kind in "biuf":
        yield f"{array.dtype.str}{array.shape}".encode()
        yield np.ascontiguousarray(array).reshape(-1).data
    else:
        yield json.dumps(pd.Series(array.ravel(), dtype=object).to_numpy(na_value=None).tolist()).encode()


def leave_out(ids: Iterable[object] = (), reason: str = "", count: int | Sequence[int] = 1) -> pd.DataFrame:
    """Rows for `Records.left_out`; with no arguments, none."""
    table = pd.DataFrame({"id": pd.Series([str(each) for each in ids], dtype=object)})
    return table.assign(reason=reason, count=count).astype({"reason": object, "count": np.int64})


def missing_in(table: pd.DataFrame, columns: Iterable[str], who: str) -> list[str]:
    """For `Records.notes`: how many lack a value in each of these columns."""
    counts = {name: int(table[name].isna().sum()) for name in columns}
    return [
        f"{name!r} is missing for {count:,} of {len(table):,} {who}."
        for name, count in counts.items()
        if count
    ]


def empty_table(columns: Iterable[str] = ()) -> pd.DataFrame:
    """`Records.table` of a party without data."""
    names = list(dict.fromkeys(["person", *columns]))
    return pd.DataFrame(columns=names, index=pd.Index([], dtype=object), dtype=object)
