"""What is known about bulk samples, from the matrix's own columns or from a table with a row per sample."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from unpooled.arrays import Integers
from unpooled.errors import Refusal, noting, refuse_all
from unpooled.readers.labels import label
from unpooled.readers.records import leave_out
from unpooled.readers.tables import Table
from unpooled.readers.tables.layout import is_number

SAMPLE_COLUMN = re.compile(r"sample|patient|subject|donor|barcode|(\b|_)id$", re.I)


def rows_of(samples: pd.Index, table: Table) -> Integers:
    """Each sample's row in a sample table, or -1, by the column that names the most of them."""
    frame = table.frame
    if identifier := table.mapping.identifier:
        frame = frame[[table.find(identifier)]]
    # Samples may be numbered, so a later column of numbers must say by its name that it holds them.
    candidates = [
        column
        for at, (name, column) in enumerate(frame.iloc[:, :50].items())
        if not at or SAMPLE_COLUMN.search(name) or not any(is_number(str(cell)) for cell in column.iloc[:5])
    ]
    rows, named = np.full(len(samples), -1), pd.Index([])
    for spell in (label, _as_r_reads):
        wanted = pd.Index(map(spell, samples))
        for column in candidates:
            names = pd.Index(map(spell, column))
            first = pd.Series(np.arange(len(names)), names)[~names.duplicated()]
            found = first.reindex(wanted, fill_value=-1).to_numpy()
            if (found >= 0).sum() > (rows >= 0).sum() and wanted.is_unique:
                rows, named = found, names[names.isin(wanted)]
        if (rows >= 0).all():
            break
    if named.has_duplicates:
        cause = f"The sample {named[named.duplicated()][0]!r} has several rows."
        raise Refusal(cause, "Keep one row for each sample.", file=table.file)
    return rows


def _as_r_reads(name: object) -> str:
    """R turns the headers `TCGA-A1` and `01005` into `TCGA.A1` and `X01005`, but not a sample table's cells."""
    return re.sub(r"^(?=\d)", "X", re.sub(r"[^\w.]", ".", label(name)))


def aligned(samples: pd.Index, table: Table) -> Table:
    """The sample table with a row for each sample, empty for one that it does not list."""
    rows = rows_of(samples, table)
    if (rows < 0).all():
        raise Refusal(
            f"No column names the samples, such as {', '.join(map(repr, samples[:3]))}.",
            "Use the names that the expression file uses.",
            file=table.file,
        )
    return table.rows_at(rows)


def describe_samples(
    samples: pd.Index,
    tables: Sequence[Table],
    person: str | None,
    columns: Sequence[str],
    filters: Collection[str],
    file: str,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`Records.table` and `left_out`. `tables` match `samples` row for row; the first with a column gives it."""

    def holder(name: str) -> Table:
        if not tables:
            remedy = 'Add a table with a row per sample, or name it in the mapping file: samples = "...".'
            raise Refusal(
                f"The study needs {name!r} for each sample, and there is no sample table.", remedy, file=file
            )
        return next((table for table in tables if table.has(name)), tables[0])

    problems: list[Refusal] = []
    described = pd.DataFrame({"person": samples}, index=samples)
    accepted = np.ones(len(samples), dtype=bool)
    for name in filters:
        with noting(problems):
            accepted &= holder(name).accepted_by(name)
    for name, column in ({name: name for name in columns} | ({"person": person} if person else {})).items():
        with noting(problems):
            described[name] = holder(column).labels(column).to_numpy(dtype=object)
    refuse_all(problems)
    nobody = described["person"].isna().to_numpy()
    left_out = [
        leave_out(samples[~accepted], "a sample outside the mapping's filter"),
        leave_out(samples[accepted & nobody], "a sample without a person"),
    ]
    return described.loc[accepted & ~nobody], pd.concat(left_out)
