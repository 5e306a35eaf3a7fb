"""Sealing and opening messages. No I/O.

A parcel is one body, encrypted under a fresh key, and a small head for each reader:

    head = version (2 bytes) | MessagePack fields | Ed25519 signature (64) | nonce (12) | wrapped key (48)
    body = AES-256-GCM ciphertext | tag

The signed fields bind the hashes of the body and of its key to study, run, step and sender. Only the wrapped key
differs between readers: it is encrypted by ephemeral X25519, and bound to the rest of the head and to its reader's
name. So a message to 5,000 readers costs one body and one signature, and all who accept it read the same.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgpack
import numpy as np
from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from nacl.exceptions import CryptoError

from unpooled.errors import SharedRefusal
from unpooled.network.identity import Identity, PublicKeys

PROTOCOL_VERSION = 2
LARGEST_HEAD = 2048
LARGEST_BODY = 4 * 2**30
_VERSION = PROTOCOL_VERSION.to_bytes(2, "big")
_SIGNATURE_BYTES, _KEY_BYTES, _NONCE_BYTES, _TAG_BYTES = 64, 32, 12, 16
_WRAP_BYTES = _NONCE_BYTES + _KEY_BYTES + _TAG_BYTES
_BODY_NONCE = bytes(_NONCE_BYTES)  # a body's key is never used for another


class Address(NamedTuple):
    study: bytes
    run: bytes
    step: str
    sender: str


class Head(NamedTuple):
    """The signed fields."""

    study: bytes
    run: bytes
    step: str
    sender: str
    size: int
    digest: bytes
    key_digest: bytes
    """GCM alone would let one body decrypt under two keys."""
    ephemeral: bytes


@dataclass(frozen=True)
class Parcel:
    heads: Mapping[str, bytes]
    body: memoryview
    digest: bytes
    """The body's BLAKE3, as the heads give it."""


class BadMessage(SharedRefusal):
    def __init__(self, sender: str, fault: str, remedy: str = "Check the hub, then start a new run.") -> None:
        super().__init__(f"A message from {sender!r} {fault}.", remedy)


def seal(
    pieces: Sequence[memoryview], address: Address, sender: Identity, readers: Mapping[str, PublicKeys]
) -> Parcel:
    size = sum(map(len, pieces)) + _TAG_BYTES
    if size > LARGEST_BODY:
        cause = f"The message for {address.step} is past the limit of {LARGEST_BODY >> 30} GiB."
        raise SharedRefusal(cause, "Use fewer genes.")
    key, body = os.urandom(_KEY_BYTES), np.empty(size, np.uint8).data
    cipher, written = Cipher(algorithms.AES(key), modes.GCM(_BODY_NONCE)).encryptor(), 0
    for piece in pieces:
        written += cipher.update_into(piece, body[written:])
    body[written:] = cipher.finalize() + cipher.tag

    head = Head(*address, size, blake3(body).digest(), blake3(key).digest(), sender.ephemeral)
    fields = _VERSION + msgpack.packb(head)
    signed, heads = fields + sender.sign("envelope", fields), {}
    for name, keys in readers.items():
        nonce = os.urandom(_NONCE_BYTES)
        heads[name] = signed + nonce + sender.wrapper_to(keys).encrypt(nonce, key, signed + name.encode())
    return Parcel(heads, body, head.digest)


def open_head(
    sealed: bytes, expected: Address, sender: PublicKeys, name: str, reader: Identity
) -> tuple[Head, bytes]:
    """The fields and the body's key, if the head is genuine, and meant for this place and the reader `name`."""
    if len(sealed) > LARGEST_HEAD:
        raise BadMessage(expected.sender, "is too large")
    signed, wrap = sealed[:-_WRAP_BYTES], sealed[-_WRAP_BYTES:]
    head = _signed_fields(signed, expected, sender)
    try:
        nonce, wrapped = wrap[:_NONCE_BYTES], wrap[_NONCE_BYTES:]
        key = reader.wrapper_from(head.ephemeral).decrypt(nonce, wrapped, signed + name.encode())
    except (InvalidTag, CryptoError):
        raise BadMessage(head.sender, "was changed on its way, or is for another party or key") from None
    if blake3(key).digest() != head.key_digest:
        raise BadMessage(head.sender, "holds another key than the one that was signed")
    return head, key


def _signed_fields(signed: bytes, expected: Address, sender: PublicKeys) -> Head:
    name, fields, signature = expected.sender, signed[:-_SIGNATURE_BYTES], signed[-_SIGNATURE_BYTES:]
    if fields[:2] != _VERSION:
        fault = "was changed on its way, or uses another protocol version"
        raise BadMessage(name, fault, "Install the same release everywhere.")
    if not sender.signed("envelope", fields, signature):
        raise BadMessage(name, "was changed on its way, or is not signed with that party's key")
    try:
        head = Head(*msgpack.unpackb(fields[2:]))
        if list(map(type, head)) != list(Head.__annotations__.values()):
            raise TypeError
    except (ValueError, TypeError, msgpack.UnpackException):
        raise BadMessage(name, "is malformed") from None
    if head.study != expected.study:
        raise BadMessage(name, "belongs to a different study", "Give every party the same study and files.")
    if head[:4] != expected:
        raise BadMessage(name, "was replayed from another run or step")
    if not _TAG_BYTES <= head.size <= LARGEST_BODY:
        raise BadMessage(name, "is too large")
    return head


def check_body(head: Head, body: memoryview) -> None:
    if len(body) != head.size or blake3(body).digest() != head.digest:
        raise BadMessage(head.sender, "was changed on its way")


def open_body(head: Head, key: bytes, body: memoryview) -> memoryview:
    """The plaintext of the body that an opened head stands for."""
    check_body(head, body)
    cipher = Cipher(algorithms.AES(key), modes.GCM(_BODY_NONCE, bytes(body[-_TAG_BYTES:]))).decryptor()
    plain = np.empty(head.size, np.uint8).data
    written = cipher.update_into(body[:-_TAG_BYTES], plain)
    try:
        cipher.finalize()
    except InvalidTag:
        raise BadMessage(head.sender, "cannot be decrypted") from None
    return plain[:written]
