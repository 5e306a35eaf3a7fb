"""One institution's part in a real run, from approval to saved result."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from unpooled.errors import Refusal
from unpooled.files import refuse_to_overwrite
from unpooled.network.journal import Journal
from unpooled.network.mailbox import Paused
from unpooled.readers.records import Records
from unpooled.report.result import MARKER, Result
from unpooled.site.deployed.commentary import Commentary
from unpooled.site.deployed.home import Home
from unpooled.site.deployed.ledger import Approval
from unpooled.site.deployed.mandate import Mandate, approval_of
from unpooled.site.deployed.participant import Participant
from unpooled.site.deployed.presence import present
from unpooled.site.party import result_of
from unpooled.site.study import Study


def run(
    study: Study,
    home: Home,
    read: Callable[[Approval], Records],
    out: Path | None,
    *,
    force: bool = False,
    tell: Callable[[str], None],
    timeout: float | None = None,
) -> Result | None:
    """Take part, or resume. The journal is erased only once the result, if this party gets one, is in `out`."""
    me, standing = home.party_in(study), approval_of(study, home)
    with Journal.locked(home.journal_file(study.hash.hex())) as journal, present(study, home) as presence:
        mandate, commentary = Mandate(study, home, standing, journal), Commentary(study, tell, timeout)
        party = Participant(study, home, me, read, journal, mandate, presence, commentary)
        gets_result = me == study.roles.lead or study.roles.holds_data(me)
        if out and gets_result:
            force = force or _holds_own_result(out, study, journal.fact("complete"))
            refuse_to_overwrite(out / MARKER, force=force)
        outcome = party.recover() if journal.fact("complete") else party.take_part()
        result = result_of(study, "deployed", outcome, {me: outcome}) if gets_result else None
        if out and result:
            _save(result, out, force=force)
        party.close("finished")
        return result


def _holds_own_result(out: Path, study: Study, completed: int | None) -> bool:
    """Whether this run saved its result there, and crashed before it could erase its journal."""
    with suppress(Refusal):
        if completed and (saved := Result.load(out).run).mode == "deployed":
            return saved.study_hash == study.hash.hex() and saved.finished.timestamp() >= completed
    return False


def _save(result: Result, out: Path, *, force: bool) -> None:
    try:
        result.save(out, force=force)
    except Refusal as refusal:
        remedy = f"{refusal.remedy} The result is safe: run again to save it."
        raise Paused(refusal.cause, remedy, file=refusal.file) from None
