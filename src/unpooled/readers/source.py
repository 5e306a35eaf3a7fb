"""What a reader accepts: a path, or data that is already in memory."""

import os
from collections.abc import Sequence
from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

from unpooled.errors import Refusal

if TYPE_CHECKING:
    from anndata import AnnData
    from pandas import DataFrame

Source: TypeAlias = Union[Path, str, "DataFrame", "AnnData"]
Data: TypeAlias = Source | Sequence[Source]
"""A file, DataFrame or AnnData, or a list of those that together hold one site's data."""


def sources_of(data: Data) -> list[Source]:
    """A flat list. Paths are expanded as a shell would, since an option such as `--data` takes only one."""
    if isinstance(data, Path | str):
        path = Path(os.path.expanduser(data))  # noqa: PTH111 (pathlib's fails on Excel's `~$book.xlsx`)
        matches = sorted(glob(str(path))) if "*" in str(path) and not path.exists() else []  # noqa: PTH207
        return [*map(Path, matches)] or [path]
    if not isinstance(data, list | tuple):
        return [data]
    sources = [one for each in data for one in sources_of(each)]
    if not sources:
        raise Refusal("No data was given.", "Name a file, or pass a DataFrame or AnnData.")
    return sources


def describe(source: Source) -> str:
    """How a refusal names the source."""
    return str(source) if isinstance(source, Path | str) else f"the {type(source).__name__}"
