"""Signed notes in which each party says how its run stands. They hold no value from anyone's data."""

import asyncio
import itertools
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from unpooled.network.broker import subjects
from unpooled.network.broker.connection import Connection
from unpooled.network.envelope import PROTOCOL_VERSION
from unpooled.network.identity import Identity, PublicKeys
from unpooled.network.mailbox import Paused
from unpooled.version import SOFTWARE

RELEASE = f"{SOFTWARE}, protocol {PROTOCOL_VERSION}"
_SIGNATURE_BYTES = 64

Kind = Literal["note", "call"]
State = Literal["waiting", "running", "paused", "finished", "stopped", "withdrew", "ended"]
"""`waiting` is for the lead to open a run. `stopped` and `withdrew` end it; the others have then `ended`."""


class Note(BaseModel):
    party: str
    study: str
    release: str
    attempt: int
    """Runs of a study are numbered from 1."""
    state: State
    step: str = ""
    waiting_for: list[str] = Field(default_factory=list)
    """A few of them at most."""
    explained: bool = False
    """A sealed reason for the stop lies in the mail."""
    at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))

    @property
    def is_active(self) -> bool:
        return self.state in ("running", "paused")

    @property
    def is_over(self) -> bool:
        return not self.is_active and self.state != "waiting"

    @property
    def is_stop(self) -> bool:
        return self.state in ("stopped", "withdrew")


class Board:
    """The notes, and the calls: those notes that open or end a run, which are pushed to everyone."""

    def __init__(self, connection: Connection, directory: Mapping[str, PublicKeys]) -> None:
        self.tokens = {name: subjects.token(keys) for name, keys in directory.items()}
        self.notes: dict[str, Note] = {}
        self.calls: dict[str, Note] = {}
        self.purged: set[int] = set()
        """The runs whose mail the hub has deleted."""
        self._connection, self._directory = connection, directory
        self._names = {token: name for name, token in self.tokens.items()}
        self._clock = itertools.count()
        self._heard: dict[str, int] = {}

    def hear(self, subject: str, payload: bytes) -> None:
        """Take in what was published at `subject`, unless its owner did not sign it."""
        kind, _, token = subject.partition(".")
        self._heard[subject] = next(self._clock)
        if token == subjects.HUB:
            self.purged = {int(number) for number in payload.split() if number.isdigit()}
        elif (name := self._names.get(token)) and (note := self._genuine(name, payload)):
            (self.calls if kind == "call" else self.notes)[name] = note

    def _genuine(self, name: str, payload: bytes) -> Note | None:
        text, signature = payload[:-_SIGNATURE_BYTES], payload[-_SIGNATURE_BYTES:]
        if not self._directory[name].signed("note", text, signature):
            return None
        try:
            return Note.model_validate_json(text)
        except ValidationError:
            return None

    async def read_calls(self) -> None:
        """Few parties have ever called, so their calls are walked through."""
        sequence: int | None = 0
        while sequence is not None:
            sequence = await self._read("call.*", after=sequence)

    async def read_notes(self, *parties: str) -> None:
        """Of these parties, or else of all."""
        await asyncio.gather(*(self._read(f"note.{self.tokens[party]}") for party in parties or self.tokens))

    async def _read(self, wanted: str, after: int = 0) -> int | None:
        """Hear the next entry whose subject matches `wanted`. Returns its sequence number, if there is one."""
        query, asked = json.dumps({"seq": after + 1, "next_by_subj": wanted}).encode(), next(self._clock)
        answer = await self._connection.request(f"{subjects.GET}.{subjects.BOARD}", query)
        if not (answer.data and answer.headers):
            return None
        subject = answer.headers["Nats-Subject"]
        if self._heard.get(subject, 0) <= asked:  # else a push has overtaken the answer
            self.hear(subject, answer.data)
        return int(answer.headers["Nats-Sequence"])

    async def write(self, kind: Kind, note: Note, author: Identity) -> None:
        text = note.model_dump_json().encode()
        subject, payload = f"{kind}.{self._connection.token}", text + author.sign("note", text)
        if "error" in await self._connection.ask(subject, payload):
            raise Paused(
                "The hub cannot store this party's note.", "Check its disk, then run again to resume."
            )
        self.hear(subject, payload)
