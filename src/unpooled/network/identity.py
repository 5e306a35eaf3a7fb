"""A party's long-term keys: Ed25519 to sign, X25519 to receive, and Ed25519 again to log in to the hub."""

import base64
import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import msgpack
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from nacl.exceptions import CryptoError
from nacl.public import Box, PrivateKey, PublicKey
from nacl.signing import SigningKey, VerifyKey

_PREFIX = "unpooled1:"


def derive(secret: bytes, purpose: str, context: bytes = b"") -> bytes:
    """A 32-byte key that is independent of those for any other purpose or context."""
    return HKDF(SHA256(), 32, salt=None, info=_labelled(purpose, context)).derive(secret)


def _labelled(purpose: str, message: bytes) -> bytes:
    return b"unpooled %b\0%b" % (purpose.encode(), message)


@dataclass(frozen=True)
class PublicKeys:
    signing: bytes
    receiving: bytes
    login: bytes
    """Apart from `signing`, because the hub chooses the challenge that this one signs."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """The inverse of `str`. Raises ValueError unless the text is whole."""
        raw = base64.urlsafe_b64decode(text.removeprefix(_PREFIX))
        keys = cls(raw[:32], raw[32:64], raw[64:96])
        if len(keys.login) != 32 or str(keys) != text:
            raise ValueError("not a party's key")
        return keys

    def __str__(self) -> str:
        checksum = self.digest[:3]
        return (
            _PREFIX + base64.urlsafe_b64encode(self.signing + self.receiving + self.login + checksum).decode()
        )

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.signing + self.receiving + self.login).digest()

    @property
    def fingerprint(self) -> str:
        """128 bits, in groups to read aloud."""
        return self.digest[:16].hex(" ", 2)

    def signed(self, purpose: str, message: bytes, signature: bytes) -> bool:
        try:
            # libsodium is quicker at signatures than OpenSSL, and also refuses keys of small order.
            VerifyKey(self.signing).verify(_labelled(purpose, message), signature)
        except CryptoError:
            return False
        return True


class Directory(dict[str, PublicKeys]):
    """Every party's keys, in the study's order. It is not changed once made."""

    @cached_property
    def digest(self) -> bytes:
        """Of the names and signing keys."""
        return hashlib.sha256(msgpack.packb([list(self), [keys.signing for keys in self.values()]])).digest()


class Identity:
    """The long-term private keys, derived from one 32-byte secret, and a passing one to send with."""

    def __init__(self, secret: bytes | None = None) -> None:
        self.secret = os.urandom(32) if secret is None else secret
        self._signing = SigningKey(derive(self.secret, "signing key"))
        self._receiving = PrivateKey(derive(self.secret, "receiving key"))
        self.login = Ed25519PrivateKey.from_private_bytes(derive(self.secret, "login key"))
        self.public = PublicKeys(
            signing=bytes(self._signing.verify_key),
            receiving=bytes(self._receiving.public_key),
            login=self.login.public_key().public_bytes_raw(),
        )
        self._ephemeral = PrivateKey.generate()  # never stored, so it ends with the process
        self.ephemeral = bytes(self._ephemeral.public_key)
        self._wrappers: dict[tuple[bytes, bytes], AESGCM] = {}

    @property
    def signing(self) -> Ed25519PrivateKey:
        """The signing key in the form that certificates take."""
        return Ed25519PrivateKey.from_private_bytes(bytes(self._signing))

    def wrapper_to(self, reader: PublicKeys) -> AESGCM:
        """Wraps keys for `reader`, who also needs `ephemeral`. The sender's stored secret cannot unwrap them."""
        return self._wrapper(self._ephemeral, reader.receiving, (self.ephemeral, reader.receiving))

    def wrapper_from(self, ephemeral: bytes) -> AESGCM:
        """Raises `CryptoError` for what is not a key."""
        return self._wrapper(self._receiving, ephemeral, (ephemeral, self.public.receiving))

    def _wrapper(self, mine: PrivateKey, theirs: bytes, pair: tuple[bytes, bytes]) -> AESGCM:
        if pair not in self._wrappers:
            shared = Box(mine, PublicKey(theirs)).shared_key()
            self._wrappers[pair] = AESGCM(derive(shared, "key wrap", b"".join(pair)))
        return self._wrappers[pair]

    def sign(self, purpose: str, message: bytes) -> bytes:
        """`purpose` keeps a signature on one kind of record from passing for one on another."""
        return self._signing.sign(_labelled(purpose, message)).signature
