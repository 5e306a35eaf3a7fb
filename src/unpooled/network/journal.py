"""What a party must remember in order to resume a run: its seed, and every message in and out.

A resumed party replays its program from the start. It reads what it had received from the journal, and where it
had already sent, the stored parcels go out again in place of the new ones. So no step ever has two messages.
"""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

import msgpack
import numpy as np
from filelock import FileLock, Timeout

from unpooled.errors import Refusal
from unpooled.network.envelope import Parcel, check_body
from unpooled.network.mailbox import Mailbox, Paused, Verify

FORMAT = 1
_PIECE = 4 * 2**20
_SCHEMA = """
    PRAGMA page_size = 16384;
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = TRUNCATE;
    PRAGMA synchronous = FULL;
    BEGIN;
    CREATE TABLE IF NOT EXISTS facts (name PRIMARY KEY, value);
    CREATE TABLE IF NOT EXISTS heads (step, sender, reader, head, digest, size, UNIQUE (step, sender, reader));
    CREATE TABLE IF NOT EXISTS bodies (digest, start, piece, UNIQUE (digest, start));
    COMMIT;
"""


class Journal:
    """An SQLite file that only its owner can read. Changes last from `commit` on, all or none."""

    def __init__(self, file: Path) -> None:
        self.file = file
        file.touch(mode=0o600)
        self._is_open = True
        self._database = sqlite3.connect(file)
        self._database.executescript(_SCHEMA)
        if self.fact("format") not in (None, FORMAT):
            self._database.close()
            raise Paused("This journal is from another release.", "Resume with that release.", file=file)

    @classmethod
    @contextmanager
    def locked(cls, file: Path) -> Iterator[Self]:
        """The journal in `file`, for this process alone. One in which no run has begun is not kept."""
        try:
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(file.with_suffix(".lock"), blocking=False):
                journal = cls(file)
                try:
                    yield journal
                finally:
                    journal._close()
        except Timeout:
            raise InUse("This study is already running here.", "Follow it with `unpooled status`.") from None
        except (OSError, sqlite3.Error) as error:
            remedy = "Make room or mend the disk, then run again to resume. Nothing is lost."
            raise Paused(f"The run's records cannot be kept: {error}.", remedy, file=file.parent) from error

    def begin(self, **facts: object) -> None:
        """Draw the seed from which all of this party's secrets derive."""
        self.remember(format=FORMAT, seed=os.urandom(32), **facts)
        self.commit()

    @property
    def begun(self) -> bool:
        return self.fact("seed") is not None

    def fact(self, name: str) -> Any:
        row = self._database.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return row and msgpack.unpackb(row[0])

    def remember(self, **facts: object) -> None:
        rows = [(name, msgpack.packb(value)) for name, value in facts.items()]
        self._database.executemany("REPLACE INTO facts VALUES (?, ?)", rows)

    def add(self, step: str, sender: str, parcel: Parcel) -> None:
        body, digest = parcel.body, parcel.digest
        heads = [(step, sender, reader, head, digest, len(body)) for reader, head in parcel.heads.items()]
        pieces = ((digest, start, body[start : start + _PIECE]) for start in range(0, len(body), _PIECE))
        self._database.executemany("INSERT INTO heads VALUES (?, ?, ?, ?, ?, ?)", heads)
        self._database.executemany("INSERT OR IGNORE INTO bodies VALUES (?, ?, ?)", pieces)

    def parcels(self, step: str, sender: str, reader: str | None = None) -> list[Parcel]:
        """What `sender` sent at `step`, to `reader` or to anyone, in its order."""
        heads: dict[tuple[bytes, int], dict[str, bytes]] = {}
        query = "SELECT reader, head, digest, size FROM heads WHERE step = ? AND sender = ? ORDER BY rowid"
        for name, head, digest, size in self._database.execute(query, [step, sender]):
            if reader in (None, name):
                heads.setdefault((digest, size), {})[name] = head
        return [Parcel(each, self._body(digest, size), digest) for (digest, size), each in heads.items()]

    def _body(self, digest: bytes, size: int) -> memoryview:
        body = np.empty(size, np.uint8).data
        for start, piece in self._database.execute(
            "SELECT start, piece FROM bodies WHERE digest = ?", [digest]
        ):
            body[start : start + len(piece)] = piece
        return body

    def commit(self) -> None:
        self._database.commit()

    def erase(self) -> None:
        """Forget the run by deleting the file, so that no crash can leave a part of it for a later run to find."""
        self._is_open = False
        self._database.close()
        self.file.with_name(f"{self.file.name}-journal").unlink(missing_ok=True)  # SQLite's own
        self.file.unlink()

    def _close(self) -> None:
        if self._is_open:
            with closing(self._database):
                self._database.rollback()
                if not self.begun:
                    self.erase()


class InUse(Refusal):
    """Another process holds the journal."""


class Journalled:
    """A mailbox that keeps all that passes through another. Messages to oneself go no further than the journal.

    What comes in, or goes only to oneself, is committed with the next step that goes out. Until then it can be had
    again, and nothing that anyone else has seen depends on it.
    """

    def __init__(
        self, journal: Journal, me: str, carrier: Mailbox, before_sending: Callable[[str, list[Parcel]], None]
    ) -> None:
        self._journal, self._me, self._carrier, self._before_sending = journal, me, carrier, before_sending

    async def post(self, step: str, parcels: Sequence[Parcel]) -> None:
        if stored := self._journal.parcels(step, self._me):
            parcels = stored
        else:
            for parcel in parcels:
                self._journal.add(step, self._me, parcel)
        outgoing = [
            Parcel(heads, parcel.body, parcel.digest)
            for parcel in parcels
            if (heads := {reader: head for reader, head in parcel.heads.items() if reader != self._me})
        ]
        if outgoing:
            self._journal.commit()
            self._before_sending(step, outgoing)
            await self._carrier.post(step, outgoing)

    async def fetch(self, step: str, sender: str, verify: Verify) -> tuple[bytes, memoryview]:
        for parcel in self._journal.parcels(step, sender, self._me):
            return parcel.heads[self._me], parcel.body
        sealed, body = await self._carrier.fetch(step, sender, verify)
        head = verify(sealed)
        check_body(head, body)
        self._journal.add(step, sender, Parcel({self._me: sealed}, body, head.digest))
        return sealed, body

    async def arrivals(self, step: str, senders: Sequence[str], at_least: int) -> tuple[str, ...]:
        name = f"arrivals at {step}"
        if self._journal.fact(name) is None:
            others = [sender for sender in senders if sender != self._me]
            here = {self._me, *await self._carrier.arrivals(step, others, at_least - (self._me in senders))}
            self._journal.remember(**{name: [sender for sender in senders if sender in here]})
        return tuple(self._journal.fact(name))
