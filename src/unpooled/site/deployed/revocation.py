"""Taking an approval back."""

from contextlib import suppress
from dataclasses import dataclass

from unpooled.errors import Refusal
from unpooled.network.journal import InUse, Journal
from unpooled.site.deployed.home import Home
from unpooled.site.deployed.presence import present
from unpooled.site.study import Study


@dataclass(frozen=True)
class Revocation:
    approvals: int
    others_told: bool


def revoke(study: Study, home: Home, by: str | None) -> Revocation:
    """Revoke what this site has approved under the study's name, which covers its earlier versions too."""
    _ = home.identity  # refuses a folder that is nobody's home
    with home.ledger.held():
        standings = [
            each for each in home.ledger.standings() if each.approval.name == study.name and not each.closed
        ]
        if not standings:
            remedy = "Check the study and --home. `unpooled status` shows how it stands."
            raise Refusal(
                f"This site has no approval of {study.name!r} to revoke.", remedy, file=home.ledger.file
            )
        for standing in standings:
            home.ledger.add("revoked", approval=standing.id, by=by)
    told = False
    for standing in standings:
        is_this_version = standing.approval.study == study.hash.hex()
        try:
            with Journal.locked(home.journal_file(standing.approval.study)) as journal:
                journal.erase()
        except InUse:  # the running party sees the revocation, tells the others, and erases its own journal
            told = True
            continue
        if is_this_version:
            with suppress(Refusal), present(study, home) as presence:
                told = presence.decline("withdrew")
    return Revocation(len(standings), told)
