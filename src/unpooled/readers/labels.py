"""Labels and identifiers: text that is compared and never computed with."""

import re
import unicodedata
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator

WHOLE_NUMBER = re.compile(r"^(-?(?:0|[1-9][0-9]*))[.,]0{1,2}$")
"""`2.0` is how a spreadsheet spells `2`. `007` is not a spelling of `7`, and `2.000` may be two thousand."""
_PUNCTUATION = re.compile(r"[._()]|(?<=[a-z])-(?=[a-z])")
_DECIMAL = re.compile(r"-?(0|[1-9]\d*)[.,]\d+")

MISSING = frozenset(
    {"", ".", "na", "n/a", "#n/a", "nan", "<na>", "null", "'--", "[notavailable]", "[notapplicable]"}
)
"""How R, SAS, Excel, pandas, SQL, the GDC and cBioPortal write a missing value, folded."""


def label(value: object) -> str:
    """The one spelling of a cell or of a value in a TOML file."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = unicodedata.normalize("NFC", text.strip())
    return whole[1] if (whole := WHOLE_NUMBER.match(text)) else text


def fold(text: str) -> str:
    """What is left of a label when letter case, spaces, quotes and a decimal number's spelling are ignored."""
    folded = "".join(unicodedata.normalize("NFKC", text).casefold().split()).strip('"')
    if _DECIMAL.fullmatch(folded):
        return folded.replace(",", ".").rstrip("0").rstrip(".")
    return folded


def fold_name(name: object) -> str:
    """`fold` for column names, which R, SAS and people punctuate differently: `ph.ecog`, `PH_ECOG`."""
    return _PUNCTUATION.sub("", fold(label(name)))


def _scalar_label(value: object) -> object:
    return label(value) if isinstance(value, str | int | float | np.generic) else value


Label = Annotated[str, BeforeValidator(_scalar_label)]
"""A label in a document, written as text, a number or a boolean."""
