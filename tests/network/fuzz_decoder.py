"""Feeds the decoder damaged messages under a cap on memory. Run by test_fuzz.py, in a process of its own.

Half of the damage is done before signing, as by a faulty party, since a signature would catch all the rest.
"""

import random
import resource
from collections import Counter
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

from unpooled.network import codec, envelope
from unpooled.network.envelope import Address, BadMessage
from unpooled.network.identity import Identity

SENDER, READER, ADDRESS = (
    Identity(bytes(32)),
    Identity(bytes(range(32))),
    Address(b"study", b"run", "step", "north"),
)
HUGE = [
    b"\xdd\xff\xff\xff\xff",
    b"\xdf\x7f\xff\xff\xff",
    b"\xc6\xff\xff\xff\xff",
    b"\xcf" + b"\x7f" * 8,
    b"\x91" * 1500,
]
VALUES = [
    np.arange(40.0).reshape(5, 8),
    {"a": [1, 2.5, None], "b": (b"x" * 30, np.ones(3, np.uint32))},
    ["text"] * 9,
]


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data) + 1)
        patch = chance.choice([b"", chance.randbytes(1), chance.randbytes(8), chance.choice(HUGE)])
        data[at : at + chance.choice([0, len(patch), len(patch), 1, len(data)])] = patch
    return bytes(data)


def attempt(chance):
    plain, where = b"".join(codec.encode(chance.choice(VALUES))), chance.randrange(5)
    parcel = envelope.seal(
        [memoryview(damaged(plain, chance) if where == 0 else plain)],
        ADDRESS,
        SENDER,
        {"south": READER.public},
    )
    head, body = parcel.heads["south"], bytes(parcel.body)
    if where in (1, 2):
        fields = msgpack.unpackb(head[2:-124])
        fields[chance.randrange(len(fields))] = chance.choice([2**63, -1, b"", bytes(32), "", [], None])
        signed = damaged(head[:-124], chance) if where == 1 else head[:2] + msgpack.packb(fields)
        _, key = envelope.open_head(head, ADDRESS, SENDER.public, "south", READER)
        signed, nonce = signed + SENDER.sign("envelope", signed), chance.randbytes(12)
        head = signed + nonce + SENDER.wrapper_to(READER.public).encrypt(nonce, key, signed + b"south")
    head, body = damaged(head, chance) if where == 3 else head, damaged(body, chance) if where == 4 else body
    try:
        opened = envelope.open_head(head, ADDRESS, SENDER.public, "south", READER)
        codec.decode(envelope.open_body(*opened, memoryview(body)), Any)
    except (BadMessage, codec.Malformed) as refusal:
        return type(refusal).__name__
    return "opened"


if __name__ == "__main__":
    chance = random.Random(0)
    attempt(chance)
    cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + 64 * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    print(*sorted(Counter(attempt(chance) for _ in range(5000))))
