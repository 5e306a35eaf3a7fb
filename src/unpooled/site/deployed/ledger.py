"""A site's record of its approvals and of everything that it sent: a JSON object a line, chained by hashes."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import BaseModel

from unpooled.network.mailbox import Paused
from unpooled.secure.disclosure import Point

FORMAT = 1
Event = Literal["approved", "revoked", "joined", "began", "sent", "told", "stopped", "finished"]


class Approval(BaseModel):
    """Covers one completed run of one study on one set of data."""

    approver: str
    expires: date
    allowed: list[Point]
    veto: bool
    """Takes part, but does not consent to publication."""
    study: str
    """Its hash."""
    name: str
    analysis: str
    settings: dict[str, Any]
    disclosures: str
    """A hash of them, since another release could open more under the same study."""
    roster: str
    """A hash of the sites' keys."""
    needs_every_site: bool
    data: str
    """The digest of the checked data."""
    people: int
    cohort: str | None
    files: list[str] | None
    """Where the data was, unless it was in memory."""
    mapping: dict[str, Any]


@dataclass
class Standing:
    """An approval, and what has become of it."""

    approval: Approval
    id: str
    given: date
    closed: Literal["replaced", "revoked", "finished"] | None = None
    sent: set[tuple[str, str]] = field(default_factory=set)
    """Run and step."""

    @property
    def state(self) -> str:
        return self.closed or ("expired" if date.today() > self.approval.expires else "valid")


class Ledger:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.entries = 0
        self.head = ""
        """The last entry's hash. Whoever notes it down can later tell that nothing before it was changed or cut."""
        self._lock = FileLock(file.with_suffix(".lock"))
        self._standings: dict[str, Standing] = {}
        self._parts: dict[str, str] = {}
        self._read = 0  # bytes

    def standings(self) -> list[Standing]:
        """Every approval, the oldest first."""
        self._catch_up()
        return list(self._standings.values())

    def latest(self, study_hash: str) -> Standing | None:
        return next((each for each in reversed(self.standings()) if each.approval.study == study_hash), None)

    def part_in(self, identity: str) -> str | None:
        """The name of this site's part in the run that has this identity, if it has had one."""
        self._catch_up()
        return self._parts.get(identity)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other processes from writing."""
        try:
            with self._lock:
                yield
        except OSError as error:
            remedy = "Make room or mend the disk, then try again. Nothing is lost."
            raise Paused(
                f"The ledger cannot be written: {error.strerror}.", remedy, file=self.file
            ) from error

    def add(self, event: Event, **facts: object) -> None:
        with self.held():
            self._catch_up()
            at = datetime.now(UTC).isoformat(timespec="seconds")
            entry = {"format": FORMAT, "at": at, "event": event, **facts, "previous": self.head}
            self.file.touch(mode=0o600)
            with self.file.open("r+b") as handle:
                handle.truncate(self._read)  # of a line that a crash cut short, nothing came
                handle.seek(self._read)
                handle.write(json.dumps({**entry, "hash": hash_of(entry)}).encode() + b"\n")
                handle.flush()
                os.fsync(handle)
            self._catch_up()

    def _catch_up(self) -> None:
        if (size := self.file.stat().st_size if self.file.exists() else 0) < self._read:
            raise self._damaged()
        if size > self._read:
            with self.file.open("rb") as handle:
                handle.seek(self._read)
                for line in handle:
                    if line.endswith(b"\n"):
                        self._take(line)

    def _take(self, line: bytes) -> None:
        try:
            entry = json.loads(line)
            if entry["format"] > FORMAT:
                raise Paused("This ledger is from a later release.", "Upgrade unpooled.", file=self.file)
            claimed = entry.pop("hash")
            if claimed != hash_of(entry) or entry["previous"] != self.head:
                raise self._damaged()
            self._apply(entry, claimed)
        except (ValueError, KeyError, TypeError):
            raise self._damaged() from None
        self.head, self.entries, self._read = claimed, self.entries + 1, self._read + len(line)

    def _apply(self, entry: dict[str, Any], entry_hash: str) -> None:
        if entry["event"] == "approved":
            approval = Approval.model_validate(entry)
            for earlier in self._standings.values():
                if earlier.approval.study == approval.study:
                    earlier.closed = earlier.closed or "replaced"
            given = datetime.fromisoformat(entry["at"]).astimezone().date()
            self._standings[entry_hash] = Standing(approval, entry_hash, given)
        elif entry["event"] == "began":
            self._parts[entry["identity"]] = entry["run"]
        elif entry["event"] == "sent":
            self._standings[entry["approval"]].sent.add((entry["run"], entry["step"]))
        elif entry["event"] in ("revoked", "finished"):
            self._standings[entry["approval"]].closed = entry["event"]

    def _damaged(self) -> Paused:
        cause = (
            f"Line {self.entries + 1} of the ledger is not as it was written, or a line before it is missing."
        )
        return Paused(
            cause, "Restore the file from a backup, and tell the data-protection officer.", file=self.file
        )


def hash_of(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
