"""The folder in which an institution keeps its key, policy, ledger and journals."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import tomli_w
from pydantic import Field

from unpooled.documents import Document
from unpooled.errors import Refusal
from unpooled.files import atomic_file
from unpooled.network.identity import Identity, PublicKeys
from unpooled.site.deployed import policy
from unpooled.site.deployed.ledger import Ledger, Standing
from unpooled.site.membership import Party, check_name

if TYPE_CHECKING:  # importing it loads pandas, which `keygen` can do without
    from unpooled.site.study import Study

Folder = Path | str | None
_WARNING = "# This institution's private key for unpooled. Back it up, and never send it to anyone.\n"


class KeyFile(Document):
    format: Literal[1]
    secret: str = Field(pattern="^[0-9a-f]{64}$", repr=False)


@dataclass(frozen=True)
class Entry:
    """A party's public entry for the study file."""

    name: str
    party: Party
    home: Path

    @property
    def fingerprint(self) -> str:
        return PublicKeys.parse(self.party.key).fingerprint

    def __repr__(self) -> str:
        return tomli_w.dumps({"parties": {self.name: self.party.model_dump()}})


@dataclass(frozen=True)
class Home:
    folder: Path

    @classmethod
    def at(cls, folder: Folder) -> Self:
        return cls(Path(folder or os.environ.get("UNPOOLED_HOME") or "~/.unpooled").expanduser().absolute())

    @property
    def key_file(self) -> Path:
        return self.folder / "key.toml"

    @property
    def policy_file(self) -> Path:
        return self.folder / "policy.toml"

    def journal_file(self, study_hash: str) -> Path:
        return self.folder / "journals" / f"{study_hash[:32]}.sqlite"

    def sheet_file(self, standing: Standing) -> Path:
        return self.folder / "sheets" / f"{standing.given}-{standing.id[:12]}.html"

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.folder / "ledger.jsonl")

    def entry(self, name: str, institution: str, *, data: bool) -> Entry:
        """Makes the key if there is none. A key is never replaced, since studies may depend on it."""
        try:
            check_name(name)
        except ValueError as fault:
            raise Refusal(f"{fault}.", "Choose a short name, such as north.") from None
        identity = self.identity if self.key_file.exists() else Identity()
        party = Party.parse({"institution": institution, "key": str(identity.public), "data": data})
        secret = tomli_w.dumps({"format": 1, "secret": identity.secret.hex()})
        for file, text in {self.policy_file: policy.TEMPLATE, self.key_file: _WARNING + secret}.items():
            if not file.exists():
                write_private(file, text.encode())
        return Entry(name, party, self.folder)

    @cached_property
    def identity(self) -> Identity:
        if not self.key_file.is_file():
            remedy = "Make one with `unpooled keygen`, or name its folder with --home."
            raise Refusal("There is no key here.", remedy, file=self.folder)
        if os.name == "posix" and self.key_file.stat().st_mode & 0o077:
            remedy = (
                "If nobody has copied it, run `chmod 600` on it. Otherwise move it away and make another."
            )
            raise Refusal("Other users of this machine can read this key.", remedy, file=self.key_file)
        return Identity(bytes.fromhex(KeyFile.load(self.key_file).secret))

    def party_in(self, study: "Study") -> str:
        """The name under which the study lists this institution's key."""
        public = self.identity.public
        for name, keys in study.directory.items():
            if keys == public:
                return name
        cause = f"No party has the key in {self.folder}, whose fingerprint is {public.fingerprint}."
        raise Refusal(cause, "Send the lead the entry that `unpooled keygen` prints.", file=study.file)


def write_private(file: Path, content: bytes) -> None:
    """Write a file that only its owner can read, in a folder that, if it is new, only its owner can enter."""
    is_new = not file.parent.exists()
    with atomic_file(file, force=True) as staged:
        if is_new:
            file.parent.chmod(0o700)
        staged.touch(mode=0o600)
        staged.write_bytes(content)
