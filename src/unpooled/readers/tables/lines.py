"""The lines of a text file, which is UTF-8 and is decompressed if its name says so."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from unpooled.errors import Refusal
from unpooled.limits import Limit

LINE = Limit("characters in one line", 16_000_000, "Check that this is a table with a row per line.")


class NotUtf8(Refusal):
    def __init__(self, file: Path) -> None:
        super().__init__("This is not UTF-8 text.", 'Save it as UTF-8 (in Excel: "CSV UTF-8").', file=file)


@contextmanager
def opened(path: Path) -> Iterator[pa.NativeFile]:
    try:
        with pa.input_stream(path) as stream:
            yield stream
    except UnicodeDecodeError:
        raise NotUtf8(path) from None
    except OSError as error:
        cause = f"This cannot be read: {os.strerror(error.errno) if error.errno else error}."
        raise Refusal(cause, "Check the path, and that the file is whole.", file=path) from None


def read_lines(path: Path) -> Iterator[str]:
    with opened(path) as stream, io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
        while line := text.readline(LINE.most + 1):
            LINE.check(len(line), file=path)
            yield line
