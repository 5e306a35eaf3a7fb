"""A site's local file that says how its data differs from the study's names, spellings and units."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from unpooled.documents import Document, NamedFile
from unpooled.errors import Refusal, refuse_all
from unpooled.readers.labels import Label

Unit = Literal["days", "weeks", "months", "years"]
DAYS: dict[str, float] = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
DateOrder = Literal["dmy", "mdy", "ymd"]

OneOrMore = Annotated[
    tuple[Label, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]

_SETTINGS = (
    "identifier",
    "sheet",
    "decimal",
    "unit",
    "date_order",
    "scores",
    "layer",
    "gene_column",
    "samples",
)
_MOVE_UP = "Move that line above the first [table]"
"""TOML gives a line at the end of a file to the last table, where a `unit` would be ignored."""


class SiteMapping(Document):
    """Every key is optional: `SiteMapping()` says that the file already follows the study."""

    columns: dict[str, str] = Field(default_factory=dict)
    """The study's name of a column -> the site's."""
    labels: dict[str, dict[Label, Label]] = Field(default_factory=dict)
    """Per column of the study, the site's spelling -> the study's; "" means missing."""
    rows: dict[str, OneOrMore] = Field(default_factory=dict)
    """Column -> accepted values. A row is kept if every one of these columns accepts it."""
    identifier: str | None = None
    """The column that identifies a patient or a sample; "" says that there is none."""
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None

    unit: Unit | None = None
    start: str | None = None
    """With `end`, columns of dates from which the follow-up time is computed."""
    end: OneOrMore = ()
    """The first of these columns that has a date counts: death, or else last contact."""
    entry: str | None = None
    """The column of dates at which patients came under observation, for delayed entry."""
    date_order: DateOrder | None = None
    scores: NamedFile | None = None
    """The site's `scores.csv` of another study, whose columns may be covariates."""

    layer: str | None = None
    gene_column: str | None = None
    samples: NamedFile | None = None
    """A table with a row per bulk sample."""

    def check_names(self, study_columns: Iterable[str | None]) -> list[str]:
        """Refuse a key of `columns` or `labels` that is nearly a study's column, and return notes on other strays.

        Ignoring a misspelt key could swap event and censoring unseen. But one mapping may serve several studies.
        """
        own = [self.identifier, self.start, *self.end, self.entry, *self.rows]
        used = {name for name in (*study_columns, *own) if name}
        known = {name.casefold(): name for name in used}
        keys = {"columns": used, "labels": used | {self.columns.get(name, name) for name in used}}
        problems, notes = [], []
        for table, right in keys.items():
            for key in (key for key in getattr(self, table) if key not in right):
                stray = f"The mapping's [{table}] has {key!r}, which the study does not use."
                if key in _SETTINGS:
                    problems.append(Refusal(stray, f"{_MOVE_UP}."))
                elif close := get_close_matches(key.casefold(), known, n=1, cutoff=0.75):
                    problems.append(
                        Refusal(f"{stray} Did you mean {known[close[0]]!r}?", "Correct or remove it.")
                    )
                notes.append(stray)
        refuse_all(problems)
        return notes

    @model_validator(mode="after")
    def _no_setting_among_labels(self) -> "SiteMapping":
        for column, translations in self.labels.items():
            if key := next((key for key in translations if key in _SETTINGS), None):
                raise ValueError(
                    f"[labels.{column}] has {key!r}. {_MOVE_UP} or, if it is a label, write {key.upper()}"
                )
        return self

    @model_validator(mode="after")
    def _dates_are_complete(self) -> "SiteMapping":
        if (self.start or self.end or self.entry) and not (self.start and self.end):
            raise ValueError("Follow-up from dates needs both `start` and `end`")
        if self.start and self.unit:
            raise ValueError("Dates have no `unit`: give either that, or `start` and `end`")
        return self


MappingLike = SiteMapping | Path | str | Mapping[str, Any] | None
"""A site's mapping file, or a dict with the same content."""


def mapping_of(mapping: MappingLike) -> SiteMapping:
    if isinstance(mapping, Path | str):
        return SiteMapping.load(mapping)
    return mapping if isinstance(mapping, SiteMapping) else SiteMapping.parse(mapping or {})
