"""Whether a study is so like an earlier one that the difference between their results would describe few people.

A cohort is kept as keyed 64-bit hashes of its identifiers. The key never leaves the site, and is apart from the
party's own, which may be replaced.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from unpooled.arrays import Words
from unpooled.errors import Refusal
from unpooled.site.deployed.home import Home, write_private
from unpooled.site.deployed.ledger import Approval, Standing


class Cohort:
    def __init__(self, home: Home, people: Iterable[object]) -> None:
        self._folder = home.folder / "cohorts"
        self._is_first = not (self._folder / "key").exists()
        self._key = os.urandom(32) if self._is_first else (self._folder / "key").read_bytes()
        hashes = (hashlib.blake2b(str(one).encode(), key=self._key, digest_size=8).digest() for one in people)
        self._members: Words = np.unique(np.frombuffer(b"".join(hashes), "<u8"))
        self.name = _name(self._members.tobytes())

    def __len__(self) -> int:
        return len(self._members)

    def keep(self) -> None:
        """Call this with the ledger held."""
        if self._is_first:
            write_private(self._folder / "key", self._key)
        write_private(self._folder / self.name, self._members.tobytes())

    def difference(self, name: str) -> int:
        """How many people are in this cohort or in a kept one, but not in both."""
        file = self._folder / name
        if self._is_first or not file.exists() or _name(kept := file.read_bytes()) != name:
            raise _lost(self._folder)
        return len(np.setxor1d(self._members, np.frombuffer(kept, "<u8"), assume_unique=True))


def _name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _lost(folder: Path) -> Refusal:
    return Refusal("An earlier cohort's record is missing or changed.", "Restore this folder.", file=folder)


def resemblances(
    new: Approval, cohort: Cohort, earlier: Iterable[Standing], least: int, *, rounds_at_random: bool
) -> Iterator[str]:
    """A sentence for each approval that has been used, or still could be, and that `new` is too close to.

    If the study `rounds_at_random`, as `svd` does, even an exact repeat gives another result.
    """
    for standing in earlier:
        old = standing.approval
        counts = standing.sent or (standing.state == "valid" and old.study != new.study)
        if not counts or old.cohort is None or abs(old.people - new.people) >= least:
            continue
        fate = "has been run" if standing.sent else "has not been run, and can still be revoked"
        which = f"{old.name!r}, which was approved on {standing.given} and {fate}"
        if 0 < (people := cohort.difference(old.cohort)) < least:
            yield f"This site's cohort differs in only {people} of its people from that of {which}."
        if people or old.analysis != new.analysis:
            continue
        if changes := _changes(old, new):
            yield f"This study repeats {which}, on the same people but with {changes}."
        elif rounds_at_random and standing.closed == "finished":
            yield (
                f"This study repeats {which}. The two results would differ only in their rounding, which shows "
                "up to `rank` more directions of the covariance."
            )


def _changes(old: Approval, new: Approval) -> str:
    changes = [f"another `{key}`" for key, value in new.settings.items() if old.settings.get(key) != value]
    if old.roster != new.roster:
        changes.insert(0, "another roster of sites")
    elif not (old.needs_every_site and new.needs_every_site):
        changes.insert(0, "a quorum, under which the roster of sites can differ")
    return " and ".join(changes) or ("other values in the data" if old.data != new.data else "")
