"""One party's end of a run: typed values in and out, each sealed and bound to its place in the run."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from unpooled.network import codec, envelope
from unpooled.network.envelope import Address, BadMessage, Head
from unpooled.network.identity import Directory, Identity, derive
from unpooled.network.mailbox import Mailbox

Watcher = Callable[[str, str, str, Any], None]
"""Told the reader, step, sender and value of each message that is opened."""


@dataclass
class Traffic:
    messages: int = 0
    sent: int = 0
    received: int = 0


@dataclass
class Endpoint:
    me: str
    identity: Identity
    directory: Directory
    study: bytes
    mailbox: Mailbox
    seed: bytes = field(repr=False)
    """Fresh for each party and run. Every secret of the protocols derives from it."""
    watcher: Watcher | None = None
    run: bytes = b""
    traffic: Traffic = field(default_factory=Traffic)
    _sent: set[str] = field(default_factory=set)

    async def begin(self, lead: str, committee: Sequence[str]) -> None:
        """Agree on the run's identity: the study, hashed with a fresh nonce from the lead and each member."""
        founders, mine = list(dict.fromkeys([lead, *committee])), self.secret("nonce")
        if self.me in founders:
            await self.send("begin.nonce", [(mine, [lead])])
        if self.me == lead:
            gathered = [await self.receive("begin.nonce", founder, bytes) for founder in founders]
            await self.send("begin.run", [(gathered, self.directory)])
        nonces = await self.receive("begin.run", lead, list[bytes])
        if self.me in founders and mine not in nonces:
            raise BadMessage(lead, "was replayed from another run")
        self.run = hashlib.sha256(b"".join([self.study, *nonces])).digest()

    def secret(self, purpose: str) -> bytes:
        return derive(self.seed, purpose, self.run)

    async def send(self, step: str, messages: Iterable[tuple[object, Iterable[str]]]) -> None:
        """Send everything that this party has to say at `step`: pairs of a value and its readers."""
        if step in self._sent:
            raise RuntimeError(f"{self.me} already sent its messages for {step}")
        self._sent.add(step)
        address = Address(self.study, self.run, step, self.me)
        parcels = [
            envelope.seal(
                codec.encode(value), address, self.identity, {r: self.directory[r] for r in readers}
            )
            for value, readers in messages
        ]
        for parcel in parcels:
            if heads := [head for reader, head in parcel.heads.items() if reader != self.me]:
                self.traffic.messages += len(heads)
                self.traffic.sent += len(parcel.body) + sum(map(len, heads))
        await self.mailbox.post(step, parcels)

    async def receive(self, step: str, sender: str, kind: Any) -> Any:
        """The value of type `kind` that `sender` sent to this party at `step`."""
        address = Address(self.study, self.run, step, sender)
        opened: dict[bytes, tuple[Head, bytes]] = {}

        def verify(sealed: bytes) -> Head:
            if sealed not in opened:
                keys = self.directory[sender]
                opened[sealed] = envelope.open_head(sealed, address, keys, self.me, self.identity)
            return opened[sealed][0]

        sealed_head, body = await self.mailbox.fetch(step, sender, verify)
        verify(sealed_head)  # whether or not the mailbox has
        try:
            value = codec.decode(envelope.open_body(*opened[sealed_head], body), kind)
        except codec.Malformed as error:
            raise BadMessage(sender, f"is {error}", "Install the same release everywhere.") from None
        if sender != self.me:
            self.traffic.received += len(sealed_head) + len(body)
        if self.watcher is not None:
            self.watcher(self.me, step, sender, value)
        return value
