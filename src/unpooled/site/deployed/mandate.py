"""An approval as a run holds it: checked before every message, with all that is sent recorded against it."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from unpooled.errors import Refusal, SharedRefusal, refuse_all
from unpooled.leakage.terms import LAXEST, Stance
from unpooled.network.broker.board import RELEASE
from unpooled.network.envelope import Parcel
from unpooled.network.journal import Journal
from unpooled.network.mailbox import Paused
from unpooled.readers.records import Records
from unpooled.secure.disclosure import Point
from unpooled.site.deployed.approval import disclosures_hash
from unpooled.site.deployed.home import Home
from unpooled.site.deployed.ledger import Event, Standing
from unpooled.site.deployed.policy import Policy
from unpooled.site.study import Study

_AGAIN = "Have it approved again with `unpooled approve`."
_OR_END = "or end the run for everyone with `unpooled approve --revoke`."


class Withdrawn(Refusal):
    """The approval has been revoked."""


class Lapsed(Refusal):
    """The approval has expired. A run that is under way can go on once it is renewed."""


def approval_of(study: Study, home: Home) -> Standing:
    if standing := home.ledger.latest(study.hash.hex()):
        return standing
    if any(each.approval.name == study.name for each in home.ledger.standings()):
        raise Refusal("The study has changed since this site approved it.", _AGAIN, file=study.file)
    remedy = "Have it approved with `unpooled approve`."
    raise Refusal("This site has not approved the study.", remedy, file=study.file)


def check_cover(study: Study, home: Home, standing: Standing, data: Records, *, resuming: bool) -> None:
    """Refuse unless the approval covers this run: the same data and disclosures, under today's policy."""
    approval = standing.approval
    if approval.disclosures != disclosures_hash(study):
        raise Refusal("This release would open other things than those that were approved.", _AGAIN)
    if not approval.data:
        return
    if approval.data != data.digest().hex():
        remedy, files = "Restore the data as it was, or have it approved as it is now.", approval.files
        raise Refusal("The data is not what was approved.", remedy, file=files and ", ".join(files))
    policy, points = Policy.at(home.policy_file), set(approval.allowed)
    refuse_all(policy.objections(study, study.roles, approval.people, points, home.policy_file))
    if standing.sent and not (resuming or approval.needs_every_site or Point.SIMILAR_STUDY in points):
        raise Refusal(
            "This site has sent data in an earlier run, and under a quorum the roster of sites could now differ.",
            f"If the approver accepts that, approve again with --allow {Point.SIMILAR_STUDY.value}.",
        )


class Mandate:
    """A replay must agree with what was sent, so a run keeps the release, data and terms with which it began."""

    def __init__(self, study: Study, home: Home, standing: Standing, journal: Journal) -> None:
        self.standing = standing
        self._study, self._home, self._journal = study, home, journal

    def check(self) -> None:
        """Refuse unless the approval holds now. This is cheap."""
        before, self.standing = self.standing, approval_of(self._study, self._home)
        approval, file = self.standing.approval, self._study.file
        if self.standing.state == "revoked":
            raise Withdrawn("This site has revoked its approval of the study.", _AGAIN, file=file)
        if self.standing.state == "expired":
            raise Lapsed(f"The approval lapsed on {approval.expires}.", _AGAIN, file=file)
        if approval != before.approval:
            cause = "The study has been approved anew, on other terms."
            raise Paused(cause, "Run again to go on under those.")

    def begin(self, attempt: int, data: Records) -> None:
        allowed = [point.value for point in self.standing.approval.allowed]
        self._journal.begin(
            attempt=attempt,
            release=RELEASE,
            data=data.digest(),
            allowed=allowed,
            max_auc=self._policy.max_auc,
        )
        self.record("joined", attempt=attempt, hub=self._study.hub.url)

    def check_same_release(self) -> None:
        if (release := self._journal.fact("release")) not in (None, RELEASE):
            raise Paused(
                f"The run began under {release}, and this is {RELEASE}.", f"Resume with that, {_OR_END}"
            )

    def check_same_data(self, data: Records) -> None:
        if self._journal.begun and self._journal.fact("data") != data.digest():
            raise Paused("The data has changed since the run began.", f"Restore it and run again, {_OR_END}")

    def check_no_stricter(self) -> None:
        """The other parties may already have acted on what this site allowed."""
        if not self._journal.begun:
            return
        if lost := [point.value for point in self.allowed if point not in self.standing.approval.allowed]:
            cause = f"The run began with {lost[0]!r} allowed, and cannot take that back."
            raise Paused(cause, f"Approve again with --allow {lost[0]}, {_OR_END}")
        if (self._policy.max_auc or LAXEST) < (
            self._journal.fact("max_auc") or LAXEST
        ) and not self.stance.veto:
            cause = "The run began under a laxer `max_auc` than the policy now has."
            raise Paused(cause, f"Approve again with --veto, {_OR_END}", file=self._home.policy_file)

    @property
    def allowed(self) -> list[Point]:
        return [Point(name) for name in self._journal.fact("allowed")]

    @property
    def stance(self) -> Stance:
        """A veto counts unless the vote has already been cast."""
        veto = self._policy.veto or self.standing.approval.veto
        return Stance.of(self._home.identity, max_auc=self._journal.fact("max_auc"), veto=veto)

    def claim(self, identity: bytes) -> None:
        """Refuse a run in which this site has had a part under another seed.

        Most sites add no nonce to a run's identity. Without this, a hub could replay an old run to them, and one
        that had lost its store would let a site that had lost its journal send every message a second time.
        """
        earlier = self._home.ledger.part_in(identity.hex())
        if earlier is None:
            self.record("began", identity=identity.hex())
        elif earlier != self._part:
            cause = "This site has already had a part in this very run, and its journal of that is gone."
            raise SharedRefusal(cause, "Check the hub, then start a new run.")

    def before_sending(self, step: str, parcels: Sequence[Parcel]) -> None:
        if (self._part, step) in self.standing.sent:
            self.check()
            return
        messages = [
            {"to": list(parcel.heads), "bytes": len(parcel.body), "blake3": parcel.digest.hex()}
            for parcel in parcels
        ]
        self.record_if_valid("sent", step=step, messages=messages)

    def record_if_valid(self, event: Event, **facts: Any) -> None:
        with self._home.ledger.held():  # so that nothing is recorded, or sent, after a revocation
            self.check()
            self.record(event, **facts)

    def record(self, event: Event, **facts: Any) -> None:
        self._home.ledger.add(event, approval=self.standing.id, run=self._part, **facts)

    @cached_property
    def _policy(self) -> Policy:
        return Policy.at(self._home.policy_file)

    @cached_property
    def _part(self) -> str:
        """Names this party's part in this run."""
        return hashlib.sha256(b"ledger" + self._journal.fact("seed")).hexdigest()[:16]
