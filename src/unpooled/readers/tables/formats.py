"""The one reader of tables: delimited text, Excel, Parquet, SAS, SPSS, Stata and DataFrames."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from unpooled.arrays import Mask
from unpooled.errors import Refusal
from unpooled.readers.labels import label
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.source import Source, describe
from unpooled.readers.tables.columns import Table
from unpooled.readers.tables.delimited import read_delimited
from unpooled.readers.tables.numbers import is_text
from unpooled.readers.tables.sizes import check_size
from unpooled.readers.tables.workbooks import read_workbook

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_STATISTICAL = {".sas7bdat": "sas7bdat", ".xpt": "xport", ".sav": "sav", ".zsav": "sav", ".dta": "dta"}
_ARROW_TEXT = {kind: pd.ArrowDtype(kind) for kind in (pa.string(), pa.large_string())}
_NOT_TABLES = (".h5ad", ".h5", ".zarr", ".rds", ".rdata", ".rda", ".zip", ".xz", ".pdf", ".docx", ".pkl")


def read_table(
    source: Source,
    mapping: SiteMapping,
    expected: Collection[str] = (),
    *,
    numbers_but: Collection[str] | None = None,
) -> Table:
    """The table without its empty rows, indexed by row number, with nothing converted.

    `expected` are the study's names of columns; they help to find the header and the sheet.
    `numbers_but` says that the table is mostly numbers, which are then read faster, but for these columns.
    """
    expected = [mapping.columns.get(name, name) for name in expected]
    file, delimiter = describe(source), None
    value_labels: dict[str, dict[str, str]] = {}
    if isinstance(source, pd.DataFrame):
        frame = _from_frame(source)
    elif not isinstance(source, Path | str):
        if not hasattr(source, "obs"):
            raise Refusal(
                "This is not a table.", "Pass a path, a DataFrame, an AnnData, or a list of them.", file=file
            )
        frame = _from_frame(source.obs)
    elif not (path := Path(source)).is_file():
        if path.is_dir():
            remedy = f"Name its files, or give a pattern in quotes, such as '{path / '*.tsv'}'."
            raise Refusal("This is a folder.", remedy, file=file)
        raise Refusal("There is no such file.", "Check the path.", file=file)
    elif (suffix := path.suffix.lower()) in _NOT_TABLES:
        raise Refusal(f"A {suffix} file is not a table.", "Export the table as CSV.", file=file)
    elif suffix in _WORKBOOKS:
        with damaged(path, "a workbook"):
            frame = read_workbook(path, mapping.sheet, expected)
    elif suffix in (".parquet", ".pq"):
        frame = _read_parquet(path)
    elif suffix in _STATISTICAL:
        frame, value_labels = _read_statistical(path)
    else:
        text = None if numbers_but is None else [mapping.columns.get(name, name) for name in numbers_but]
        frame, delimiter = read_delimited(path, expected, numbers_but=text, decimal=mapping.decimal)
    check_size(len(frame), frame.shape[1], file)
    return Table(_without_blanks(frame), mapping, file, delimiter, value_labels)


@contextmanager
def damaged(path: object, kind: str) -> Iterator[None]:
    """The formats' libraries raise errors of many types for a file that is not what its name says."""
    try:
        yield
    except (Refusal, MemoryError):
        raise
    except Exception as error:
        cause = f"This cannot be read as {kind}: {error}."
        remedy = "Check that it is whole, has no password, and has its format's extension."
        raise Refusal(cause, remedy, file=path) from None


def _from_frame(given: pd.DataFrame) -> pd.DataFrame:
    """An index of names becomes the first column; one of distinct numbers stays, to name the rows."""
    names, index = [label(name) for name in given.columns], given.index
    numbered = index.dtype.kind in "iu" and index.is_unique and not (index < 0).any()
    frame = given.copy(deep=False)
    frame.columns, frame.index = names, index.rename(None) if numbered else pd.RangeIndex(len(frame))
    for level, name in reversed(list(enumerate(index.names))):
        values = index.get_level_values(level)
        only_counts_rows = name is None and values.dtype.kind in "iu"
        if not only_counts_rows and name not in names:
            # The warning is about the caller's frame, whose blocks are not ours to join.
            with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):
                frame.insert(0, "" if name is None else label(name), values, allow_duplicates=True)
    return frame


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    with damaged(path, "Parquet"), parquet.ParquetFile(path, pre_buffer=False) as file:
        check_size(file.metadata.num_rows, file.metadata.num_columns, path)
        return _from_frame(file.read().to_pandas(types_mapper=_ARROW_TEXT.get))


def _read_statistical(path: Path) -> tuple[pd.DataFrame, dict[str, dict[str, str]]]:
    try:
        import pyreadstat
    except ImportError:
        cause = "Reading SAS, SPSS and Stata files needs pyreadstat."
        raise Refusal(cause, "Install it: pip install pyreadstat.", file=path) from None

    read = getattr(pyreadstat, f"read_{_STATISTICAL[path.suffix.lower()]}")
    with damaged(path, f"a {path.suffix} file"):
        _, about = read(str(path), metadataonly=True)
        check_size(about.number_rows or 0, about.number_columns, path)
        frame, about = read(str(path))
    frame.index += 1
    return _from_frame(frame), {
        column: {label(code): label(text) for code, text in meanings.items()}
        for column, meanings in about.variable_value_labels.items()
    }


def _without_blanks(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows that hold nothing, and the columns that hold nothing and have no name."""
    unused = [at for at, name in enumerate(frame.columns) if not name and _blank(frame.iloc[:, at]).all()]
    if unused:
        frame = frame.iloc[:, np.delete(np.arange(frame.shape[1]), unused)]
    blank = np.arange(len(frame))
    for _, column in frame.items():
        blank = blank[_blank(column if len(blank) == len(column) else column.iloc[blank])]
        if not len(blank):
            return frame
    return frame.drop(index=frame.index[blank])


def _blank(column: pd.Series) -> Mask:
    if is_text(column):
        return np.asarray(pc.equal(pc.utf8_trim_whitespace(pa.array(column)), "").fill_null(True))
    blank = column.isna() | column.isin(["", " "]) if column.dtype.kind == "O" else column.isna()
    return blank.to_numpy(dtype=bool)
