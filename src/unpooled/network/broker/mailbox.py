"""A mailbox on the hub. Heads are pushed to their reader, who asks for the stored copy of any that it missed."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence

import numpy as np

from unpooled.errors import SharedRefusal
from unpooled.network.broker import subjects
from unpooled.network.broker.connection import Connection
from unpooled.network.broker.subjects import CHUNK
from unpooled.network.envelope import BadMessage, Parcel
from unpooled.network.mailbox import Paused, Verify

_INLINE = 64 * 2**10  # a body travels with its heads if the copies add up to no more than this
_MOST_PUSHED = 64 * 2**20  # bytes held unread; the rest is fetched when it is wanted
_CHUNKS_AT_ONCE = 24
_SHORTEST_REST_SECONDS, _LONGEST_REST_SECONDS = 0.5, 30


class Pushes:
    """The heads that the hub has pushed to this party."""

    def __init__(self, connection: Connection) -> None:
        self.arrived = asyncio.Event()
        self.contradicted: set[str] = set()
        """The tokens of senders who published two different messages for one step."""
        self.unread: dict[str, bytes] = {}
        self._digests: dict[str, bytes] = {}
        self._held = 0
        connection.listen(subjects.heads_for(connection.token), self.add)

    def add(self, subject: str, payload: bytes) -> None:
        digest = hashlib.sha256(payload).digest()
        if self._digests.setdefault(subject, digest) != digest:
            self.contradicted.add(subject.split(".")[1])
        elif subject not in self.unread and self._held < _MOST_PUSHED:
            self.unread[subject] = payload
            self._held += len(payload)
        self.arrived.set()

    def take(self, subject: str) -> bytes | None:
        payload = self.unread.pop(subject, None)
        self._held -= len(payload or b"")
        return payload


class HubMailbox:
    def __init__(
        self, connection: Connection, pushes: Pushes, tokens: Mapping[str, str], box: str, patience: float = 0
    ) -> None:
        """`box` keeps runs apart. `patience` is the seconds for which `arrivals` holds out for every sender."""
        self.last_stored = 0
        """The highest sequence number that the hub has confirmed."""
        self.missing: Sequence[str] = ()
        """Whom `arrivals` still awaits."""
        self._connection, self._pushes, self._tokens = connection, pushes, tokens
        self._me, self._box, self._patience = connection.token, box, patience
        self._unconfirmed: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None
        self._pushing: set[str] = set()
        """Senders whose last message was pushed, as their next one is therefore likely to be."""

    async def post(self, step: str, parcels: Sequence[Parcel]) -> None:
        """Returns once the heads are on their way. `flush` waits until the hub has them."""
        self._raise_failures()
        await asyncio.gather(*(self._store_body(parcel) for parcel in parcels if not _is_small(parcel)))
        for parcel in parcels:
            inline = bytes(parcel.body) if _is_small(parcel) else b""
            for reader, head in parcel.heads.items():
                subject = subjects.head(self._me, self._box, self._tokens[reader], step)
                payload = len(head).to_bytes(2, "big") + head + inline
                self._unconfirmed.add(task := asyncio.create_task(self._store(subject, payload)))
                task.add_done_callback(self._settle)

    async def flush(self) -> None:
        if self._unconfirmed:
            await asyncio.wait(self._unconfirmed, return_when=asyncio.FIRST_EXCEPTION)
        self._raise_failures()

    async def fetch(self, step: str, sender: str, verify: Verify) -> tuple[bytes, memoryview]:
        payload = await self._payload(step, sender)
        end = 2 + int.from_bytes(payload[:2], "big")
        sealed, inline = payload[2:end], payload[end:]
        head = verify(sealed)
        if inline:
            return sealed, memoryview(inline)
        body = np.empty(head.size, np.uint8).data

        async def fetch_chunk(start: int) -> None:
            subject = subjects.chunk(self._tokens[sender], self._box, head.digest, start)
            chunk = await self._connection.stored(subject)
            if chunk is None:
                raise Paused(f"The hub has lost a message from {sender!r}.", "Have both parties run again.")
            if len(chunk) != min(CHUNK, head.size - start):
                raise BadMessage(sender, "was changed on its way")
            body[start : start + CHUNK] = chunk

        await _for_each_chunk(head.size, fetch_chunk)
        return sealed, body

    async def arrivals(self, step: str, senders: Sequence[str], at_least: int) -> tuple[str, ...]:
        clock = asyncio.get_running_loop().time
        deadline, awaited = clock() + self._patience, {each: self._subject(step, each) for each in senders}
        pushed, pauses = False, _pauses()
        while True:
            self._raise_failures()
            out_of_patience = clock() >= deadline
            awaited = {
                each: subject for each, subject in awaited.items() if subject not in self._pushes.unread
            }
            if out_of_patience or not pushed:
                found = await asyncio.gather(*map(self._connection.stored, awaited.values()))
                awaited = {
                    each: awaited[each] for each, there in zip(awaited, found, strict=True) if not there
                }
            self.missing = list(awaited)
            if not awaited or out_of_patience:
                break
            pushed = await self._connection.rest(min(next(pauses), deadline - clock()), self._pushes.arrived)
        arrived, self.missing = tuple(sender for sender in senders if sender not in awaited), ()
        if len(arrived) < at_least:
            cause = f"Too few parties came in time: {at_least - len(arrived)} more were needed."
            raise SharedRefusal(cause, "Bring in more sites, or lengthen `patience_hours`.")
        return arrived

    def _subject(self, step: str, sender: str) -> str:
        return subjects.head(self._tokens[sender], self._box, self._me, step)

    async def _payload(self, step: str, sender: str) -> bytes:
        subject = self._subject(step, sender)
        payload = self._pushes.take(subject) or await self._pushed_or_stored(subject, sender)
        if self._tokens[sender] in self._pushes.contradicted:
            raise BadMessage(sender, "contradicts an earlier one for the same step")
        return payload

    async def _pushed_or_stored(self, subject: str, sender: str) -> bytes:
        """Whichever comes first."""
        polling = asyncio.create_task(self._poll(subject, at_once=sender not in self._pushing))
        polling.add_done_callback(lambda _: self._pushes.arrived.set())
        try:
            while not (pushed := self._pushes.take(subject)) and not polling.done():
                await self._pushes.arrived.wait()
                self._pushes.arrived.clear()
        finally:
            polling.cancel()
        if pushed:
            self._pushing.add(sender)
            return pushed
        self._pushing.discard(sender)
        return polling.result()

    async def _poll(self, subject: str, *, at_once: bool) -> bytes:
        payload, pauses = await self._connection.stored(subject) if at_once else None, _pauses()
        while not payload:
            self._raise_failures()
            await self._connection.rest(next(pauses), asyncio.Event())
            payload = await self._connection.stored(subject)
        return payload

    async def _store_body(self, parcel: Parcel) -> None:
        async def store_chunk(start: int) -> None:
            subject = subjects.chunk(self._me, self._box, parcel.digest, start)
            await self._store(subject, bytes(parcel.body[start : start + CHUNK]))

        await _for_each_chunk(len(parcel.body), store_chunk)

    async def _store(self, subject: str, payload: bytes) -> None:
        answer = await self._connection.ask(subject, payload)
        if "error" not in answer:
            self.last_stored = max(self.last_stored, answer["seq"])
        elif (earlier := await self._connection.stored(subject)) is None:
            cause = "The hub has no room for this party's messages."
            raise Paused(cause, "Ask the lead to restart it with more --storage, then run again to resume.")
        elif earlier != payload:
            cause = "The hub already holds a different message from one party for one step."
            raise SharedRefusal(cause, "Use each key on one machine only, then start a new run.")

    def _settle(self, task: "asyncio.Task[None]") -> None:
        self._unconfirmed.discard(task)
        if not task.cancelled():
            self._failure = self._failure or task.exception()

    def _raise_failures(self) -> None:
        if self._failure:
            raise self._failure


def _pauses() -> Iterator[float]:
    pause = _SHORTEST_REST_SECONDS
    while True:
        yield pause
        pause = min(2 * pause, _LONGEST_REST_SECONDS)


def _is_small(parcel: Parcel) -> bool:
    return len(parcel.body) * max(1, len(parcel.heads) - 1) <= _INLINE


async def _for_each_chunk(size: int, move: Callable[[int], Awaitable[None]]) -> None:
    starts = iter(range(0, size, CHUNK))

    async def mover() -> None:
        for start in starts:
            await move(start)

    await asyncio.gather(*(mover() for _ in range(min(_CHUNKS_AT_ONCE, -(-size // CHUNK)))))
