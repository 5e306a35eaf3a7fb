"""The study file, which every party holds and approves."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from unpooled import analyses
from unpooled.analyses.base import Analysis, Settings
from unpooled.analyses.drafting import FILL_IN
from unpooled.documents import Document, plain, read_toml
from unpooled.errors import Refusal, nearest, noting, refuse_all
from unpooled.leakage import disclosures as gate
from unpooled.leakage.terms import Publication
from unpooled.network.identity import Directory, PublicKeys
from unpooled.secure.disclosure import Disclosure, Operation
from unpooled.secure.roles import Roles
from unpooled.site.membership import HubTable, Parties, RoleTable
from unpooled.version import SOFTWARE


class Terms(Document):
    """All of a study but its analysis table."""

    format: Literal[1] = 1
    name: str = Field(min_length=1, max_length=200)
    purpose: str = ""
    expires: date | None = None
    publication: Publication | None = None
    hub: HubTable | None = None
    roles: RoleTable | None = None
    parties: Parties = Field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    terms: Terms
    analysis: Analysis[Any, Any]
    settings: Settings
    file: Path | None = None

    @classmethod
    def load(cls, study: "StudyLike") -> "Study":
        """From a TOML file, or from a dict with the same content."""
        if isinstance(study, Study):
            return study
        if isinstance(study, Mapping):
            return cls._parse(study, None)
        if not isinstance(study, PathLike | str):
            raise Refusal(
                f"A {type(study).__name__} is not a study.", "Pass the study first: a file or a dict."
            )
        return cls._parse(read_toml(Path(study)), Path(study))

    @classmethod
    def _parse(cls, document: Mapping[str, Any], file: Path | None) -> Self:
        found = [name for name in analyses.NAMES if name in document]
        if len(found) != 1:
            tables = ", ".join(f"[{name}]" for name in analyses.NAMES)
            strange = [key for key in document if key not in (*Terms.model_fields, *analyses.NAMES)]
            hint = f"Unknown key {strange[0]!r}. {nearest(strange[0], analyses.NAMES)}" if strange else ""
            cause = f"A study has exactly one analysis table, and this has {len(found)}."
            raise Refusal(cause, f"Give it one of {tables}. {hint}".strip(), file=file)
        analysis = analyses.named(found[0])
        problems: list[Refusal] = []
        with noting(problems):
            terms = Terms.parse(
                {key: value for key, value in document.items() if key not in found}, file=file
            )
        with noting(problems):
            _refuse_gaps(document[analysis.name], file)
            settings = analysis.settings.parse(document[analysis.name], file=file, within=analysis.name)
        refuse_all(problems)
        study = cls(terms, analysis, settings, file)
        _ = study.hash  # a missing file is refused now, not after the data has been read
        return study

    @property
    def name(self) -> str:
        return self.terms.name

    @cached_property
    def hash(self) -> bytes:
        """Covers every setting, defaults too, and the contents of the files named. Not comments or layout."""
        content = plain([self.terms, self.analysis.name, self.plain_settings], files=self._file_digest)
        # Keys are not sorted: in a table of labels, such as competing events, their order has a meaning.
        return hashlib.sha256(json.dumps(content).encode()).digest()

    @property
    def provenance(self) -> dict[str, str]:
        """What a report on this study records of its origin."""
        return {"study": self.name, "study_hash": self.hash.hex(), "software": SOFTWARE}

    @cached_property
    def plain_settings(self) -> dict[str, Any]:
        """With each file as the hash of its contents."""
        return plain(self.settings, files=self._file_digest)

    def _file_digest(self, path: Path) -> str:
        try:
            with path.open("rb") as handle:
                return hashlib.file_digest(handle, "sha256").hexdigest()
        except OSError as error:
            cause = f"The study names {path}, which cannot be read: {error.strerror}."
            raise Refusal(cause, "Paths are relative to the study file.", file=self.file) from None

    @cached_property
    def disclosures(self) -> tuple[Disclosure, ...]:
        return *self.settings.disclosures(), *gate.declared(
            self.analysis, self.settings, self.terms.publication
        )

    @property
    def operations(self) -> set[Operation]:
        return {disclosure.operation for disclosure in self.disclosures}

    @cached_property
    def directory(self) -> Directory:
        return Directory({name: PublicKeys.parse(party.key) for name, party in self.terms.parties.items()})

    @cached_property
    def roles(self) -> Roles:
        """Those of a real consortium. A rehearsal fills its own."""
        parties, given = self.terms.parties, self.terms.roles
        if not parties:
            raise self._lacking("lists no parties", "the entry that `unpooled keygen` prints for each")
        if given is None:
            raise self._lacking(
                "names no lead", f"a [roles] table with lead = {json.dumps(next(iter(parties)))}"
            )
        sites = [name for name, party in parties.items() if party.data]
        try:
            return Roles.fill(
                list(parties), sites, self.operations, **given.model_dump(exclude={"patience_hours"})
            )
        except Refusal as problem:
            raise Refusal(problem.cause, problem.remedy, file=self.file) from None

    @property
    def hub(self) -> HubTable:
        if self.terms.hub is None:
            raise self._lacking("names no hub", 'a [hub] table with url = "tls://HOST:4222"')
        return self.terms.hub

    def _lacking(self, what: str, addition: str) -> Refusal:
        return Refusal(f"The study {what}.", f"The lead must add {addition}.", file=self.file)


def _refuse_gaps(table: object, file: Path | None) -> None:
    """A draft's placeholder would otherwise be sought in the data, as a column or a label."""
    settings = table.items() if isinstance(table, Mapping) else ()
    if gaps := [f"`{key}`" for key, value in settings if FILL_IN in str(value)]:
        raise Refusal(f"The draft still says {FILL_IN} for {', '.join(gaps)}.", "Complete it.", file=file)


StudyLike = Study | Path | str | Mapping[str, Any]
