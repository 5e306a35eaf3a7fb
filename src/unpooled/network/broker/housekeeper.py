"""The hub's own client. It makes the streams, and deletes the mail of runs that are over."""

import asyncio
import json
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from unpooled.errors import Refusal
from unpooled.network.broker import subjects
from unpooled.network.broker.board import Board
from unpooled.network.broker.connection import Connection
from unpooled.network.identity import PublicKeys

_SWEEP_SECONDS = 60
Stage = Literal["over", "heard by all"]


def board_size(parties: int) -> int:
    return 4 * (parties + 1) * subjects.LARGEST_NOTE


class Housekeeper:
    def __init__(
        self, connection: Connection, directory: Mapping[str, PublicKeys], lead: str, abandon_after: timedelta
    ) -> None:
        self.board = Board(connection, directory)
        self._connection, self._lead, self._abandon_after = connection, lead, abandon_after
        self._changed = asyncio.Event()
        self._stopped: set[int] = set()
        self._done: set[tuple[int, Stage]] = set()
        for kind in ("note", "call"):
            connection.listen(f"{kind}.*", self._hear)

    def _hear(self, subject: str, payload: bytes) -> None:
        self.board.hear(subject, payload)
        self._note_stops()
        self._changed.set()

    def _note_stops(self) -> None:
        """At once, since a party's next call replaces its stop."""
        lead = self.board.calls.get(self._lead)
        for call in self.board.calls.values():
            if lead and call.attempt <= lead.attempt and (call.is_stop or call.state == "ended"):
                self._stopped.add(call.attempt)

    async def make_streams(self, quotas: Mapping[str, int], label: str) -> None:
        """Or bring them up to date, keeping what they hold."""
        size = {"max_msg_size": subjects.LARGEST_NOTE, "max_bytes": board_size(len(quotas))}
        await self._make_stream(subjects.BOARD, subjects=["note.*", "call.*"], **size)
        once = {"discard": "new", "discard_new_per_subject": True, "description": label}
        await asyncio.gather(
            *(
                self._make_stream(token, subjects=[f"mail.{token}.>"], max_bytes=quotas[party], **once)
                for party, token in self.board.tokens.items()
            )
        )

    async def _make_stream(self, name: str, **settings: Any) -> None:
        stream = {
            "name": name,
            "storage": "file",
            "allow_direct": True,
            "max_msgs_per_subject": 1,
            **settings,
        }
        for verb in ("UPDATE", "CREATE"):
            answer = await self._connection.ask(f"$JS.API.STREAM.{verb}.{name}", json.dumps(stream).encode())
            if "error" not in answer:
                return
        cause = f"The server cannot make a stream: {answer['error']['description']}."
        raise Refusal(cause, "Check the hub's disk, and give it no less --storage than before.")

    async def keep(self, tell: Callable[[str], None]) -> None:
        pushed = False
        while True:
            # Nothing is deleted on the word of pushes alone, some of which an outage may have swallowed.
            if not pushed or self._due():
                await asyncio.gather(self.board.read_notes(), self.board.read_calls())
                self._note_stops()
                for attempt, stage in self._due():
                    await self._purge(attempt, stage, tell)
            pushed = await self._connection.rest(_SWEEP_SECONDS, self._changed)

    def _due(self) -> list[tuple[int, Stage]]:
        lead, notes = self.board.calls.get(self._lead), self.board.notes.values()
        if lead is None:
            return []
        due: list[tuple[int, Stage]] = []
        for attempt in range(1, lead.attempt + 1):
            active = [note.at for note in notes if note.attempt == attempt and note.is_active]
            idle = datetime.now(UTC) - max(active, default=lead.at) > self._abandon_after
            finished = not active and (lead.attempt > attempt or lead.state == "finished")
            heard = sum((note.attempt, note.is_over) > (attempt, False) for note in notes)
            if finished or idle or attempt in self._stopped:
                due.append((attempt, "over"))
            if idle or heard == len(self.board.tokens):
                due.append((attempt, "heard by all"))
        return [each for each in due if each not in self._done]

    async def _purge(self, attempt: int, stage: Stage, tell: Callable[[str], None]) -> None:
        """The second stage also catches mail that was on its way during the first."""
        boxes = [str(attempt)] if stage == "over" else [str(attempt), subjects.reasons_box(attempt)]
        await asyncio.gather(
            *(self._empty(token, box) for token in self.board.tokens.values() for box in boxes)
        )
        if attempt not in self.board.purged:
            self.board.purged.add(attempt)
            numbers = " ".join(map(str, sorted(self.board.purged)[-1000:]))
            await self._connection.ask(f"call.{subjects.HUB}", numbers.encode())
            tell(f"Run {attempt} is over, and its messages have been deleted.")
        self._done.add((attempt, stage))

    async def _empty(self, token: str, box: str) -> None:
        only = json.dumps({"filter": f"mail.{token}.{box}.>"})
        await self._connection.ask(f"$JS.API.STREAM.PURGE.{token}", only.encode())
