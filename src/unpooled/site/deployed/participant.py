"""One party in a real run: being admitted, taking part or replaying, and leaving however the run ends."""

import sqlite3
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from unpooled.errors import Refusal, SharedRefusal
from unpooled.network.background import Blocking
from unpooled.network.broker.board import RELEASE, State
from unpooled.network.broker.session import Ended, Mismatch
from unpooled.network.endpoint import Endpoint
from unpooled.network.journal import Journal, Journalled
from unpooled.network.mailbox import Mailbox, Paused
from unpooled.network.memory import MemoryHub
from unpooled.readers.records import Records
from unpooled.secure.federated import Federated
from unpooled.secure.simulation import run_alone
from unpooled.site.deployed.commentary import Commentary
from unpooled.site.deployed.home import Home
from unpooled.site.deployed.ledger import Approval, Event
from unpooled.site.deployed.mandate import Lapsed, Mandate, Withdrawn, check_cover
from unpooled.site.deployed.presence import Presence
from unpooled.site.party import Outcome, take_part
from unpooled.site.study import Study

_TRANSIENT = (Paused, Lapsed, OSError, sqlite3.Error, MemoryError, KeyboardInterrupt, SystemExit)
_ENDINGS: dict[type, State] = {Ended: "ended", Withdrawn: "withdrew"}


@dataclass(frozen=True)
class Participant:
    study: Study
    home: Home
    me: str
    read: Callable[[Approval], Records]
    journal: Journal
    mandate: Mandate
    presence: Presence
    commentary: Commentary

    def take_part(self) -> Outcome:
        session, wait = self.presence.session, self.presence.wait
        self.presence.meanwhile = self._while_waiting
        try:
            data = self._admit()
            self._enter(data)
        except Withdrawn:
            self.journal.erase()
            self.presence.decline("withdrew")
            raise
        with self._leaving_on_failure():
            assert self.study.terms.roles is not None
            wait(session.join(self.journal.fact("attempt"), 3600 * self.study.terms.roles.patience_hours))
            carrier = Blocking(session.mailbox, self._at_step)
            outcome = self._play(
                data, Journalled(self.journal, self.me, carrier, self.mandate.before_sending)
            )
            wait(session.mailbox.flush())
            self.journal.remember(complete=int(time.time()))
            self.journal.commit()
        self.presence.try_to(session.leave("finished"), insist=True)
        return outcome

    def recover(self) -> Outcome:
        """The run is over, and only the saving failed. All is in the journal, and nothing leaves the site."""
        data, session = self._data(), self.presence.session
        self.commentary.tell("The run is complete. Recovering its result from the journal.")
        if self.presence.try_to(session.arrive()) and session.left_open == self.journal.fact("attempt"):
            self.presence.try_to(session.decline("finished"))
        nowhere = MemoryHub().mailbox(self.me)
        return self._play(data, Journalled(self.journal, self.me, nowhere, lambda *_: None))

    def close(self, event: Event, **facts: object) -> None:
        self.mandate.record(event, **facts)
        self.journal.erase()

    def _admit(self) -> Records:
        """The data, if all is as approved. A site that must stay out of a new run says so, lest others wait."""
        if self.mandate.standing.state == "finished":
            remedy = "To run it again, every party approves it again."
            raise Refusal("This site has finished the run that was approved.", remedy, file=self.study.file)
        try:
            self.mandate.check()
            data = self._data()
            check_cover(self.study, self.home, self.mandate.standing, data, resuming=self.journal.begun)
            self.mandate.check_no_stricter()
        except Refusal as refusal:
            if not (self.journal.begun or isinstance(refusal, Paused | Withdrawn)):
                self.presence.decline("stopped")
            raise
        return data

    def _data(self) -> Records:
        study, approval = self.study, self.mandate.standing.approval
        self.mandate.check_same_release()
        data = (
            self.read(approval) if study.roles.holds_data(self.me) else study.analysis.empty(study.settings)
        )
        self.mandate.check_same_data(data)
        return data

    def _enter(self, data: Records) -> None:
        """Find the run to take part in, and begin its journal."""
        session, wait = self.presence.session, self.presence.wait
        try:
            wait(session.arrive())
        except Mismatch:
            if not (self.journal.begun or session.left_open):  # or it would end a run of the hub's own study
                self.presence.try_to(session.decline("stopped"))
            raise
        if self.journal.begun:
            self.commentary.tell(f"Resuming run {self.journal.fact('attempt')} as {self.me}.")
            return
        if session.left_open:
            self.presence.try_to(session.decline("stopped"))
            cause = "This party's key has joined a run whose journal is not here, so that run has been ended."
            raise Refusal(cause, "Use each key on one machine only. Every party can now run again.")
        attempt = wait(session.await_opening(), senders=[self.study.roles.lead])
        self.mandate.begin(attempt, data)
        self.commentary.tell(f"Taking part in run {attempt} as {self.me}.")

    def _play(self, data: Records, mailbox: Mailbox) -> Outcome:
        """Run the study's program from its start. The mailbox replays as much of it as the journal holds."""
        study, seed = self.study, self.journal.fact("seed")
        endpoint = Endpoint(self.me, self.home.identity, study.directory, study.hash, mailbox, seed)
        # The first messages are bound to this, so no two releases ever agree on a run's identity.
        endpoint.run = f"run {self.journal.fact('attempt')} of {RELEASE}".encode()

        async def program(consortium: Federated) -> Outcome:
            self.mandate.claim(endpoint.run)
            return await take_part(consortium, study, data, self.mandate.stance)

        return run_alone(
            Federated(endpoint, study.roles, study.disclosures, self.mandate.allowed).run(program)
        )

    @contextmanager
    def _leaving_on_failure(self) -> Iterator[None]:
        session, try_to = self.presence.session, self.presence.try_to
        try:
            yield
        except _TRANSIENT:
            try_to(session.leave("paused"))
            raise
        except Exception as failure:
            state = _ENDINGS.get(type(failure), "stopped")
            explained = isinstance(failure, SharedRefusal) and self._explain(failure)
            # If the others cannot be told, the journal stays: running again fails alike, and tells them then.
            if (
                try_to(session.leave(state, explained=explained), insist=state == "stopped")
                or state != "stopped"
            ):
                self.close("stopped", how=state)
            raise

    def _explain(self, refusal: SharedRefusal) -> bool:
        """Whether the reason is on its way. Like any message, it is journalled and recorded first."""
        session, reason = self.presence.session, f"{refusal.cause} {refusal.remedy}"
        carrier = Blocking(session.reasons, lambda work, *_: self.presence.try_to(work, insist=True))
        mailbox = Journalled(
            self.journal, self.me, carrier, lambda *_: self.mandate.record_if_valid("told", reason=reason)
        )
        with suppress(Refusal):
            run_alone(session.explain(reason, mailbox))
            return True
        return False

    def _at_step(self, work: Coroutine[Any, Any, Any], step: str, senders: Sequence[str]) -> Any:
        self.commentary.at(step)
        return self.presence.wait(work, step, senders)

    def _while_waiting(self, seconds: float, line: str) -> None:
        self.mandate.check()
        self.commentary.waiting(seconds, line)
