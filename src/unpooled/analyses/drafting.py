"""The lines of a study that is drafted from one site's file.

A study is shared with other sites. So a draft names only columns that it recognises, since a header may hold
patients' names, and only labels that several people share.
"""

import json
import re
from collections.abc import Iterable

import pandas as pd

from unpooled.readers.tables import Table

LEAST_PEOPLE = 5
FILL_IN = "FILL IN"
RARE = f"add any label that fewer than {LEAST_PEOPLE} people here have"

Value = str | float | bool | list["Value"] | dict[str, "Value"]


def guess(key: str, value: Value | None, meaning: str) -> str:
    """A setting that a person must confirm or, if nothing was found, fill in."""
    if value is None:
        return blank(key, FILL_IN, meaning)
    return setting(key, value, f"CONFIRM: {meaning}")


def blank(key: str, placeholder: Value, meaning: str) -> str:
    return setting(key, placeholder, f"{FILL_IN}: {meaning}")


def option(key: str, value: Value, meaning: str) -> str:
    """A setting that is off until someone removes the `#`."""
    return "# " + setting(key, value, meaning, width=34)


def setting(key: str, value: Value, meaning: str, *, width: int = 36) -> str:
    return f"{f'{key} = {toml(value)}':<{width}}  # {meaning}"


def toml(value: Value) -> str:
    """On one line, whatever the text holds, so that it is safe in a comment too."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{toml(key)} = {toml(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def as_values(labels: Iterable[str]) -> list[Value]:
    """Labels as people write them: `2`, not `"2"`."""
    return [int(label) if re.fullmatch(r"0|-?[1-9][0-9]{0,8}", label) else label for label in labels]


def columns_among(table: Table, names: Iterable[str]) -> list[str]:
    """The file's spelling of each of `names` that it has, in their order."""
    return list(dict.fromkeys(table.find(name) for name in names if table.has(name)))


def common_labels(labels: pd.Series, people: pd.Series | None) -> list[str]:
    """The labels that enough people share to be written down. Without `people`, each row is one."""
    rows = pd.DataFrame({"label": labels, "person": labels.index if people is None else people})
    sizes = rows.dropna().drop_duplicates()["label"].value_counts()
    return sorted(sizes.index[sizes >= LEAST_PEOPLE])
