"""One party's presence at the hub: finding the current run, hearing that it has ended, and leaving it.

The lead opens each run with a call. Nobody sends mail before that, so parties may come in any order.
"""

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, TypeVar

from unpooled.errors import Refusal
from unpooled.network.broker import subjects
from unpooled.network.broker.board import RELEASE, Board, Kind, Note, State
from unpooled.network.broker.connection import Connection, Route, first
from unpooled.network.broker.mailbox import HubMailbox, Pushes
from unpooled.network.endpoint import Endpoint
from unpooled.network.identity import Directory, Identity
from unpooled.network.mailbox import Mailbox, Paused

T = TypeVar("T")
HEARTBEAT_SECONDS = 30
_REASON_SECONDS, _GRACE_SECONDS = 5, 3
_REASON_BYTES = 2048
"""Every reason is sent at this length, or the hub could tell which it is."""
_NEWS = timedelta(minutes=10)
_AGAIN = "Once that is settled, every party runs again."


class Ended(Refusal):
    """The run is over, by another's doing."""


class Mismatch(Refusal):
    """The hub or the lead has another study or release."""


def label(study: bytes) -> str:
    """What the hub says that it serves."""
    return f"{study.hex()} {RELEASE}"


class Session:
    def __init__(
        self,
        route: Route,
        me: str,
        identity: Identity,
        directory: Directory,
        lead: str,
        study: bytes,
    ) -> None:
        self.connection = Connection(route, identity)
        self.board = Board(self.connection, directory)
        self.attempt = 0
        self.mailbox: HubMailbox
        self.reasons: HubMailbox
        """Carries why a run was stopped, which outlasts the run's other mail."""
        self._me, self._identity, self._directory = me, identity, directory
        self._lead, self._study = lead, study
        self._pushes, self._called = Pushes(self.connection), asyncio.Event()
        self._watching: asyncio.Task[None] | None = None
        self._doing: dict[str, Any] = {}
        self._news = False
        self.connection.listen("call.*", self._hear)

    def _hear(self, subject: str, payload: bytes) -> None:
        self.board.hear(subject, payload)
        self._called.set()

    async def arrive(self) -> None:
        """Connect, learn how things stand, and check that the hub has the same study and release."""
        stream, *_ = await asyncio.gather(
            self._stream(), self.board.read_calls(), self.board.read_notes(self._me)
        )
        study, _, release = stream["config"].get("description", "").partition(" ")
        if release != RELEASE:
            raise _other_release("The hub", release)
        if study != self._study.hex():
            cause = f"The hub serves a different study, with hash {study[:12]}, not {self._study.hex()[:12]}."
            raise Mismatch(cause, "Give the hub and every party the same study and files.")

    async def _stream(self) -> dict[str, Any]:
        while "error" in (stream := await self.connection.ask(f"{subjects.INFO}.{self.connection.token}")):
            await asyncio.sleep(0.2)  # the hub is still setting up
        return stream

    @property
    def _opened(self) -> int:
        call = self.board.calls.get(self._lead)
        return call.attempt if call else 0

    @property
    def left_open(self) -> int:
        """The run that the hub believes this party to be in, or 0."""
        mine = self.board.notes.get(self._me)
        return mine.attempt if mine and mine.is_active and mine.attempt not in self.board.purged else 0

    @property
    def upcoming(self) -> int:
        """The latest run or, if this party has already had its part in that, the next."""
        mine = self.board.notes.get(self._me)
        had_part = mine is not None and (mine.attempt, mine.state != "waiting") > (self._opened, False)
        return self._opened + (had_part or self._opened == 0 or self._me == self._lead)

    async def await_opening(self) -> int:
        """The number of the run to join, once the lead has opened it."""
        self.attempt = self.upcoming
        if self._me == self._lead:
            return self.attempt
        if self._opened < self.attempt:
            await self._await_lead()
        elif ended := self._ended_at():
            # A party that started with the others should hear why they ended. A later one is here for the next run.
            self.attempt += 1
            with suppress(TimeoutError):
                async with asyncio.timeout(_GRACE_SECONDS if datetime.now(UTC) - ended < _NEWS else None):
                    await self._await_lead()
        return self._opened

    def _ended_at(self) -> datetime | None:
        calls = [call for call in self.board.calls.values() if call.attempt == self.attempt]
        over = [
            call.at
            for call in calls
            if call.is_stop or call.state == "ended" or self.attempt in self.board.purged
        ]
        return max(over, default=None)

    async def _await_lead(self) -> None:
        mine = self.board.calls.get(self._me)
        takes_back_a_stop = mine is not None and mine.attempt >= self.attempt
        await self._say("waiting", call=takes_back_a_stop)
        while self._opened < self.attempt:
            if not await self._rest():
                await asyncio.gather(self.board.read_calls(), self._say("waiting"))

    async def join(self, attempt: int, patience: float) -> None:
        self.attempt = attempt
        on_hub = partial(HubMailbox, self.connection, self._pushes, self.board.tokens)
        self.mailbox, self.reasons = on_hub(str(attempt), patience), on_hub(subjects.reasons_box(attempt))
        await self._raise_if_over()
        # The hub's own release says nothing of the run's, since it may have been upgraded meanwhile.
        opening = self.board.calls.get(self._lead)
        if opening and opening.attempt == attempt and opening.release != RELEASE:
            raise _other_release("The lead", opening.release)
        await self._say("running", call=self._me == self._lead)
        self._watching = asyncio.create_task(self._watch())

    async def unless_over(self, work: Coroutine[Any, Any, T]) -> T:
        if self._watching and self._watching.done():
            work.close()
            self._watching.result()
        return await (first(work, self._watching) if self._watching else work)

    def report(self, step: str, waiting_for: Sequence[str]) -> None:
        """A change of step goes out with the next heartbeat, and a change in whom this party awaits at once."""
        awaited = list(waiting_for[:5])
        if awaited != self._doing.get("waiting_for", []):
            self._news = True
            self._called.set()
        self._doing = {"step": step, "waiting_for": awaited}

    async def decline(self, state: State) -> None:
        """End the run that this party is in or, if there is none, the one that it would have joined."""
        self.attempt = self.left_open or self.upcoming
        await self.leave(state)

    async def explain(self, reason: str, mailbox: Mailbox) -> None:
        """Seal why this party stops, since the hub is not among those who may know. `mailbox` leads to `reasons`."""
        # Where a great many sites stop at once, each telling every other would swamp the hub.
        to_all = self._me == self._lead or len(self._directory) <= 100
        padded = reason.encode()[:_REASON_BYTES].ljust(_REASON_BYTES)
        await self._for_reasons(mailbox).send("why", [(padded, self._directory if to_all else [self._lead])])

    async def leave(self, state: State, *, explained: bool = False) -> None:
        """Say how this party's part ended."""
        if self._watching:
            self._watching.cancel()
        if explained:
            with suppress(Refusal):
                await self.reasons.flush()
        self._doing = {}
        # Once the lead has moved on, its call belongs to the later run.
        leads = self._me == self._lead and state != "paused" and self._opened <= self.attempt
        await self._say(state, call=leads or state in ("stopped", "withdrew"), explained=explained)

    async def _say(self, state: State, *, call: bool = False, explained: bool = False) -> None:
        about = {"party": self._me, "study": self._study.hex(), "release": RELEASE, "attempt": self.attempt}
        note = Note(**about, state=state, explained=explained, **self._doing)  # type: ignore[arg-type]
        kinds: tuple[Kind, ...] = ("call", "note") if call else ("note",)
        await asyncio.gather(*(self.board.write(kind, note, self._identity) for kind in kinds))

    async def _rest(self) -> bool:
        """Whether a call came, rather than time passing or the connection being lost."""
        return await self.connection.rest(HEARTBEAT_SECONDS, self._called)

    async def _watch(self) -> None:
        while True:
            await self._raise_if_over()
            if not await self._rest():
                stored = self.mailbox.last_stored
                stream, *_ = await asyncio.gather(self._stream(), self.board.read_calls())
                if stream["state"]["last_seq"] < stored:
                    raise Paused("The hub has lost messages from this party.", "Run again to resend them.")
                self._news = True
            if self._news:
                self._news = False
                await self._say("running")

    async def _raise_if_over(self) -> None:
        calls = [call for call in self.board.calls.values() if call.attempt == self.attempt]
        for call in sorted(calls, key=lambda call: (not call.is_stop, not call.explained)):
            if call.is_stop or call.state == "ended":
                raise await self._ending(call)
        if self.attempt in self.board.purged:
            cause = "The run was finished or abandoned without this party, and the hub has deleted it."
            raise Ended(cause, "Ask the lead whether there will be another.")

    async def _ending(self, call: Note) -> Ended:
        if call.explained and call.release == RELEASE:
            with suppress(TimeoutError, Refusal):
                async with asyncio.timeout(_REASON_SECONDS):
                    padded = await self._for_reasons(self.reasons).receive("why", call.party, bytes)
                    reason = padded.decode(errors="replace").rstrip()
                    return Ended(f"{call.party!r} stopped the run: {reason}", _AGAIN)
        return Ended(f"{call.party!r} {told(call, self._study)}.", _AGAIN)

    def _for_reasons(self, mailbox: Mailbox) -> Endpoint:
        run = subjects.reasons_box(self.attempt).encode()
        return Endpoint(self._me, self._identity, self._directory, self._study, mailbox, b"", run=run)


def _other_release(who: str, release: str) -> Mismatch:
    return Mismatch(f"{who} runs {release}, and this is {RELEASE}.", "Install the same release everywhere.")


def told(note: Note, study: bytes) -> str:
    """All that a party's note says about why it is out of a run."""
    if note.release != RELEASE:
        return f"runs a different release, {note.release}"
    if note.study != study.hex():
        return f"has a different study, whose hash begins {note.study[:12]}"
    if note.state == "withdrew":
        return "withdrew its approval"
    return (
        "left the run" if note.state == "ended" else "stopped the run. The cause is shown only at that site"
    )
