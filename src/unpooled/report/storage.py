"""A part of a result as files: one JSON file, and a CSV file for each table."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from unpooled.analyses.findings import Part
from unpooled.arrays import Floats
from unpooled.documents import plain
from unpooled.errors import Refusal
from unpooled.files import as_cell, atomic_folder, from_cell

FORMAT = 1


def write_table(table: pd.DataFrame, file: Path) -> None:
    """At full precision, and safe to open in a spreadsheet."""
    cells = pd.DataFrame({as_cell(str(name)): _cells(table[name]) for name in table})
    cells.to_csv(file, index=False, lineterminator="\n")


def _cells(column: "pd.Series[Any]") -> Any:
    if column.dtype.kind == "b":
        return column.map({True: "TRUE", False: "FALSE"}).array  # for R
    if _kind(column) == "str":
        return column.map(lambda value: as_cell(str(value)), na_action="ignore").array
    return _spelt(column.to_numpy()) if column.dtype == float else column.array


def _spelt(numbers: Floats) -> NDArray[np.object_]:
    """Arrow prints floats several times as fast as Python. Those that it would spell otherwise are left as floats."""
    alike = (abs(numbers) >= 1e-4) & (abs(numbers) < 1e9) & (numbers != np.trunc(numbers))
    return np.where(alike, pa.array(numbers).cast(pa.string()), numbers.astype(object))


def _kind(column: "pd.Series[Any]") -> str:
    return str(getattr(column.dtype, "numpy_dtype", column.dtype)) if column.dtype.kind in "biuf" else "str"


def _write_tables(part: Part, folder: Path) -> dict[str, dict[str, str]]:
    """Returns the columns' types, without which `007` would be read back as 7."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in part.tables.items():
        write_table(table, folder / f"{name}.csv")
    return {
        name: {str(column): _kind(table[column]) for column in table} for name, table in part.tables.items()
    }


def _write_summary(file: Path, summary: Mapping[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, **plain(summary)}, indent=1, ensure_ascii=False)
    file.write_text(text + "\n", encoding="utf-8")


def read_summary(file: Path) -> dict[str, Any]:
    try:
        summary = json.loads(file.read_bytes())
        version = int(summary.pop("format"))
    except OSError as error:
        raise Refusal(f"{error.strerror}.", "Name the folder of a finished result.", file=file) from None
    except (ValueError, TypeError, KeyError, AttributeError):
        raise damaged(file) from None
    if version > FORMAT:
        raise Refusal(
            f"This result has format {version}, from a later release.", "Upgrade unpooled.", file=file
        )
    return summary


def write_part(part: Part, file: Path) -> None:
    """The summary as `file`, and the tables beside it."""
    _write_summary(file, {**part.summary, "tables": _write_tables(part, file.parent)})


@contextmanager
def whole_folder(out: Path, marker: str, part: Part, *, force: bool) -> Iterator[Path]:
    """Yields a folder to fill. With `part` added, it becomes `out`, whole or not at all.

    The summary `marker` lists the files, which tells what was written from what the user adds later.
    """
    with atomic_folder(out, marker, force=force, stale=files_listed(out / marker)) as folder:
        yield folder
        tables = _write_tables(part, folder)
        files = sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())
        _write_summary(folder / marker, {**part.summary, "tables": tables, "files": files})


def files_listed(summary: Path) -> list[str]:
    """None, if the summary is missing or damaged."""
    try:
        return read_summary(summary).get("files", [])
    except Refusal:
        return []


def read_part(file: Path) -> Part:
    summary = read_summary(file)
    tables = summary.pop("tables", {})
    return Part(summary, {name: _read_table(file.with_name(f"{name}.csv"), tables[name]) for name in tables})


def _read_table(file: Path, kinds: Mapping[str, str]) -> pd.DataFrame:
    """Through Arrow, which reads every float back to the last bit."""
    stored = {as_cell(name): kind for name, kind in kinds.items()}
    try:
        table = (
            csv.read_csv(
                file,
                parse_options=csv.ParseOptions(newlines_in_values=True),
                convert_options=csv.ConvertOptions(
                    column_types=stored, null_values=[""], strings_can_be_null=True
                ),
            )
            .to_pandas()
            .rename(columns=from_cell)[list(kinds)]
        )
    except (OSError, ValueError, KeyError):
        raise damaged(file) from None
    for name in (name for name, kind in kinds.items() if kind == "str"):
        table[name] = table[name].map(lambda cell: from_cell(cell) if isinstance(cell, str) else np.nan)
    return table


def damaged(file: Path) -> Refusal:
    return Refusal(
        "This is missing, or not as it was written.", "Restore it, or run the study again.", file=file
    )
