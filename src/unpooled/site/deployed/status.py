"""How a study stands, seen from outside its run."""

from dataclasses import dataclass

import pandas as pd

from unpooled.analyses.story import Section, Table
from unpooled.network.broker.board import Board
from unpooled.report.text import as_text
from unpooled.site.deployed.home import Home
from unpooled.site.deployed.ledger import Standing
from unpooled.site.deployed.presence import present, state_of
from unpooled.site.study import Study
from unpooled.wording import listed, long_date


@dataclass(frozen=True, repr=False)
class Status:
    study: str
    here: list[str]
    """This site's approval, journal and ledger."""
    run: str
    parties: pd.DataFrame
    """`party`, `state`, `step`, `waiting_for`. It has no rows if the hub cannot be reached."""

    def __repr__(self) -> str:
        table = [Table(self.parties.rename(columns=lambda name: name.replace("_", " ").capitalize()))]
        return as_text([Section(self.study, [*self.here, self.run, *(table if len(self.parties) else [])])])


def status(study: Study, home: Home) -> Status:
    standing = home.ledger.latest(study.hash.hex())
    here = [
        _approval(standing),
        f"The ledger is intact: {home.ledger.entries:,} entries, the last {home.ledger.head[:16] or 'none'}.",
    ]
    if home.journal_file(study.hash.hex()).exists():
        here.append(
            "This site has a journal of an unfinished run. If nothing is running, `unpooled run` resumes it."
        )
    with present(study, home) as presence:
        session = presence.session
        if presence.try_to(session.arrive()) and presence.try_to(session.board.read_notes()):
            run, rows = _run(study, session.board)
        else:
            run, rows = str(presence.obstacle), []
    return Status(
        study.name, here, run, pd.DataFrame(rows, columns=["party", "state", "step", "waiting_for"])
    )


def _approval(standing: Standing | None) -> str:
    if standing is None:
        return "This site has not approved this version of the study."
    last_day = long_date(standing.approval.expires)
    fates = {
        "valid": f"It holds until {last_day}.",
        "expired": f"It lapsed on {last_day}.",
        "revoked": "It has been revoked.",
        "finished": "The run that it covered is finished.",
    }
    return f"Approved by {standing.approval.approver} on {long_date(standing.given)}. {fates[standing.state]}"


def _run(study: Study, board: Board) -> tuple[str, list[tuple[str, str, str, str]]]:
    lead = board.calls.get(study.roles.lead)
    attempt, rows = lead.attempt if lead else 1, []
    for party in study.roles.parties:
        note = board.notes.get(party)
        state = state_of(note, attempt, study)
        step, awaited = (note.step, note.waiting_for) if note and state == "is running" else ("", [])
        rows.append((party, state, step, listed(awaited) if awaited else ""))
    rows.sort(key=lambda row: row[1] in ("is running", "has finished"))  # long tables are cut
    if lead is None:
        return "The lead has not yet opened a run.", rows
    stopped = any(call.attempt == attempt and call.is_stop for call in board.calls.values())
    how = "is finished" if lead.state == "finished" else "was stopped" if stopped else None
    if attempt in board.purged:
        return f"Run {attempt} {how or 'is over'}, and the hub has deleted its messages.", rows
    return f"Run {attempt} {how or 'is open'}.", rows
