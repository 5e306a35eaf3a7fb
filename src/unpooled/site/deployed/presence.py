"""A party's dealings with the hub, for a thread that has no event loop."""

import asyncio
import ssl
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

from unpooled.errors import Refusal
from unpooled.network.background import Background
from unpooled.network.broker import tls
from unpooled.network.broker.board import Note, State
from unpooled.network.broker.connection import Route
from unpooled.network.broker.session import HEARTBEAT_SECONDS, Session, told
from unpooled.network.mailbox import Paused
from unpooled.site.deployed.home import Home
from unpooled.site.study import Study
from unpooled.wording import listed, long_date

T = TypeVar("T")
_QUIET_SECONDS = 2  # a shorter wait is not worth a word
_COURTESY_SECONDS = 30


@contextmanager
def present(study: Study, home: Home) -> Iterator["Presence"]:
    """Nothing is connected until it is needed."""
    lead = study.roles.lead
    pinned = study.hub.certificate == "pinned"
    route = Route(
        study.hub.url, tls.pinned_to(study.directory[lead]) if pinned else ssl.create_default_context()
    )
    session = Session(route, home.party_in(study), home.identity, study.directory, lead, study.hash)
    with Background() as background:
        try:
            yield Presence(study, session, background)
        finally:
            background.call(session.connection.close())


class Presence:
    def __init__(self, study: Study, session: Session, background: Background) -> None:
        self.session = session
        self.obstacle: Refusal | None = None
        """Why `try_to` last failed."""
        self.meanwhile: Callable[[float, str], None] = lambda seconds, line: None
        """Called often during a wait, with its length so far and what it is for. It may raise."""
        self._study, self._background, self._line = study, background, ""
        self._hub = " or ".join(study.hub.url)

    def wait(self, work: Coroutine[Any, Any, T], step: str = "", senders: Sequence[str] = ()) -> T:
        """The result of `work`, unless the run ends first."""
        start, self._line = time.monotonic(), ""

        def meanwhile() -> None:
            waited, trouble = time.monotonic() - start, self.session.connection.trouble
            outage = f"Waiting for the hub at {self._hub}: {trouble}"
            self.meanwhile(waited, outage if trouble and waited > _QUIET_SECONDS else self._line)

        return self._background.call(self._narrated(work, step, senders), meanwhile)

    def try_to(self, work: Coroutine[Any, Any, object], *, insist: bool = False) -> bool:
        """Whether `work` got done soon. Unless told to `insist`, give up at the first outage."""
        start = time.monotonic()

        def give_up() -> None:
            trouble = self.session.connection.trouble
            if time.monotonic() - start > _COURTESY_SECONDS or (trouble and not insist):
                raise Paused(
                    f"The hub at {self._hub} cannot be reached: {trouble or 'no answer'}.", "Ask the lead."
                )

        try:
            self._background.call(work, give_up)
        except Refusal as obstacle:
            self.obstacle = obstacle
            return False
        return True

    def decline(self, state: State) -> bool:
        """Tell the others, if the hub can be reached, that this party stays out."""
        return self.try_to(self.session.arrive()) and self.try_to(self.session.decline(state))

    async def _narrated(self, work: Coroutine[Any, Any, T], step: str, senders: Sequence[str]) -> T:
        narrator = asyncio.create_task(self._narrate(step, senders))
        try:
            return await self.session.unless_over(work)
        finally:
            narrator.cancel()
            self.session.report(step, ())

    async def _narrate(self, step: str, senders: Sequence[str]) -> None:
        pause = float(_QUIET_SECONDS)
        with suppress(Refusal):  # the wait itself meets the same fault, and reports it
            while senders:
                await asyncio.sleep(pause)
                awaited = self.session.mailbox.missing if len(senders) > 1 else senders
                self.session.report(step, awaited)
                if len(awaited) > 1:
                    self._line = f"Waiting for {listed(awaited)}"
                elif awaited:
                    self._line = f"Waiting for {await self._chain(awaited[0])}"
                pause = min(1.3 * pause, HEARTBEAT_SECONDS)

    async def _chain(self, party: str, links: int = 4) -> str:
        """The party, and whom it waits for in turn."""
        await self.session.board.read_notes(party)
        note = self.session.board.notes.get(party)
        state = state_of(note, self.session.attempt, self._study)
        awaited = [name for name in note.waiting_for if name in self._study.directory] if note else []
        if state != "is running":
            return f"{party}, who {state}"
        if len(awaited) == 1 and links:
            return f"{party}, who waits for {await self._chain(awaited[0], links - 1)}"
        return f"{party}, who waits for {listed(awaited)}" if awaited else party


def state_of(note: Note | None, attempt: int, study: Study) -> str:
    """How a party stands in a run, as the end of a sentence."""
    if note is None or note.attempt < attempt:
        return "has not started"
    silent = (datetime.now(UTC) - note.at).total_seconds() > 4 * HEARTBEAT_SECONDS
    if silent and note.state in ("waiting", "running"):
        heard = note.at.astimezone()
        return f"has been silent since {heard:%H:%M} on {long_date(heard)}"
    words = {
        "waiting": "is ready",
        "running": "is running",
        "paused": "has paused",
        "finished": "has finished",
    }
    return words.get(note.state) or told(note, study.hash)
