"""The sheet that a data-protection officer reads and signs."""

import io
import json
import shutil
import textwrap
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

import pandas as pd
import rich.box
import rich.console
import rich.table

from unpooled.analyses.story import Section, Story, Table
from unpooled.documents import plain
from unpooled.files import atomic_file
from unpooled.leakage import disclosures as gate
from unpooled.readers.records import Records
from unpooled.report import html
from unpooled.secure import trust
from unpooled.secure.disclosure import Operation, Point, Readers
from unpooled.secure.roles import Roles
from unpooled.site.deployed.approval import Proposal
from unpooled.site.deployed.ledger import Standing
from unpooled.version import __version__

Blocks = Iterator[str | Table]
_ROLES = (
    "A site holds data. The lead makes the shared choices. The other roles compute on masked, split or encrypted "
    "values, and are separate so that no one institution can open a site's part."
)
_LIMITS = (
    "The protection assumes that each party runs this software unchanged, though it may study all that it sees. "
    "The cryptography has not been independently audited.",
    "The result is not anonymous. A party that already has a person's data can often tell from it whether that "
    "person took part, so it stays confidential to the consortium.",
)
_RETENTION = (
    "The hub deletes a run's encrypted messages when the run ends or is abandoned, and so does each party. This "
    "site keeps its own result, and a ledger of its approvals and of all that it sent.",
    "`unpooled approve STUDY --revoke` withdraws the approval at any time. Nothing more is sent, and the run ends "
    "for everyone. What has already been opened cannot be recalled.",
)


@dataclass(frozen=True, repr=False)
class Sheet:
    """What would leave a site and who could read it. Print it, show it in a notebook, or save it as HTML."""

    proposal: Proposal
    allowed: Collection[Point] = ()
    veto: bool = False
    standing: Standing | None = None
    """The recorded approval, once there is one."""
    file: Path | None = None
    """Where the approved sheet is kept."""

    @property
    def people(self) -> int:
        return self.proposal.terms.people

    @property
    def lacking(self) -> list[str]:
        """The points that must still be allowed by name."""
        return [
            point.value for point in Point if point in self.proposal.required and point not in self.allowed
        ]

    @cached_property
    def sections(self) -> list[Section]:
        parts = {
            "The study": self._study(),
            "This site's data": _data(self.proposal.data),
            "Institutions and roles": self._institutions(),
            "What leaves this site, and who can read it": self._disclosures(),
            "Who would have to collude": self._collusion(),
            "Points to allow": self._points(),
            "Publication": self._publication(),
            "Connection and traffic": self._traffic(),
            "Limits of the protection": iter(_LIMITS),
            "Retention and withdrawal": iter(_RETENTION),
            "Approval": self._approval(),
        }
        return [Section(title, list(blocks)) for title, blocks in parts.items()]

    def _study(self) -> Blocks:
        study, terms = self.proposal.study, self.proposal.terms
        yield f"Purpose: {study.terms.purpose or 'the study states none.'}"
        yield (
            f"The consortium runs a {study.analysis.name} analysis of all its sites' data together, while each "
            "site's records stay where they are. No code is sent to this site."
        )
        chosen = plain(study.settings.model_dump(exclude_defaults=True))
        yield f"Its settings, which name the variables used: {'; '.join(map(_setting, chosen.items()))}."
        if minimums := study.settings.minimums():
            listed = ", ".join(f"{key} = {value}" for key, value in minimums.items())
            yield f"These minimums keep figures about very few people from being opened: {listed}."
        yield f"An approval covers one completed run, and lapses after {terms.expires:%d %B %Y}."

    def _institutions(self) -> Blocks:
        study, roles, me = self.proposal.study, self.proposal.roles, self.proposal.party
        if roles is None:
            yield "The study lists no parties yet. Check it again once it does."
            return
        duties = {name: _duties(name, roles, study.operations) for name in roles.parties}
        first = sorted(duties, key=lambda name: (name != me, duties[name] == "site"))  # long tables are cut
        rows = [
            (
                f"{name} (this one)" if name == me else name,
                study.terms.parties[name].institution,
                duties[name],
                study.directory[name].fingerprint,
            )
            for name in first
        ]
        caption = "Confirm the fingerprints by phone: whoever holds a key acts as that institution."
        yield Table(pd.DataFrame(rows, columns=["Party", "Institution", "Roles", "Key fingerprint"]), caption)
        yield _ROLES
        if roles.quorum < len(roles.sites):
            yield f"The run may go ahead with as few as {roles.quorum} of the {len(roles.sites)} sites."
        if me is None:
            yield "This machine's key is not among them. `unpooled keygen` prints the entry to send to the lead."

    def _disclosures(self) -> Blocks:
        study, roles = self.proposal.study, self.proposal.roles
        yield (
            "Everything leaves encrypted. This site's part of each total is also masked or split, so that no "
            "single recipient can read it. Only the following is ever opened: the software refuses anything else."
        )
        for readers in dict.fromkeys(each.readers for each in study.disclosures):
            rows = [
                (each.what, each.name, each.times) for each in study.disclosures if each.readers == readers
            ]
            yield Table(
                pd.DataFrame(rows, columns=[f"Opened to {self._named(readers)}", "Step", "Times at most"])
            )
        yield from trust.incidentals(roles, study.operations)
        yield "The hub and the network see who sends how many bytes to whom, when, and at which step."

    def _named(self, readers: Readers) -> str:
        roles, parties = self.proposal.roles, self.proposal.study.terms.parties
        if roles is None or Readers.EVERYONE in readers:
            return str(readers)
        return " and ".join(
            str(one) if one is Readers.SITES else f"{one} ({parties[roles.named(one)[0]].institution})"
            for one in readers
        )

    def _collusion(self) -> Blocks:
        yield "One party alone learns only what is opened to it, and what follows from that and its own data."
        yield from trust.collusions(self.proposal.roles, self.proposal.study.operations)
        yield "All the other sites together could subtract their own parts from any total opened to them."

    def _points(self) -> Blocks:
        proposal, rows = self.proposal, []
        for point in (point for point in Point if point in proposal.required | proposal.optional):
            risk = [point.risk, *(proposal.resemblances if point is Point.SIMILAR_STUDY else ())]
            otherwise = (
                "no: such genes are then left out" if point is Point.RARE_GENES else "if the run finds it so"
            )
            needed = "yes" if point in proposal.required else otherwise
            rows.append((point.value, " ".join(risk), needed, "yes" if point in self.allowed else "no"))
        if rows:
            yield "Here the study reveals, or may reveal, more than usual. Each is allowed by name, with --allow."
            yield Table(pd.DataFrame(rows, columns=["Point", "Risk", "Needed", "Allowed"]))
        else:
            yield "None." if proposal.roles else "None so far. The choice of parties and roles may add some."

    def _publication(self) -> Blocks:
        study = self.proposal.study
        terms, consent = (
            study.terms.publication,
            gate.votes(study.analysis, study.settings, study.terms.publication),
        )
        if consent is None:
            yield "Nothing of this study can be released for publication."
            return
        what = "the coarse, rounded result"
        if terms and consent is gate.VOTES:
            what = f"a sparse, rounded form of the model, if no membership test on it has an AUC above {terms.max_auc}"
            yield f"Each site keeps {terms.shares} of its people out of the fit, to test what would be published."
        if self.proposal.data is None:
            yield f"With every site's consent, the lead may publish {what}."
        elif self.veto or self.proposal.terms.veto:
            yield "This site VETOES publication. It takes part, and the result stays within the consortium."
        else:
            yield f"Approving also CONSENTS TO PUBLICATION of {what}. To take part without that, approve with --veto."

    def _traffic(self) -> Blocks:
        study, roles, data = self.proposal.study, self.proposal.roles, self.proposal.data
        where = " or ".join(study.terms.hub.url) if study.terms.hub else "the consortium's hub"
        yield f"This machine makes one outbound TLS connection, to {where}, and accepts none."
        if data is not None and study.analysis.traffic:
            yield f"As a site it will send about {_size(study.analysis.traffic(study.settings, data))}."
        if roles and self.proposal.party and _duties(self.proposal.party, roles, study.operations) != "site":
            yield (
                f"In its other roles it receives up to a site's traffic from each of the {len(roles.sites):,} "
                "sites, and may send as much again."
            )

    def _approval(self) -> Blocks:
        terms, standing = self.proposal.terms, self.standing
        rows = {
            "Study hash": terms.study,
            "Data digest": terms.data or "no data",
            "Software": f"unpooled {__version__}",
            "Approver": standing.approval.approver if standing else "",
            "Date": f"{standing.given:%d %B %Y}" if standing else "",
            **({"Ledger entry": standing.id} if standing else {}),
            "Signature": "",
        }
        yield "The approval is void if the study, a file that it names, or this site's data changes."
        yield Table(pd.DataFrame(rows.items(), columns=["Item", "Value"]))

    @property
    def _heading(self) -> tuple[str, str]:
        study, me = self.proposal.study, self.proposal.party
        where = f" for {study.terms.parties[me].institution}" if me else ""
        state = "Approved" if self.standing else "Not yet approved"
        return study.name, f"Approval sheet{where}, {date.today():%d %B %Y}. {state}."

    def _repr_html_(self) -> str:
        title, subtitle = self._heading
        return html.render(
            "summary.html", Story(sections=self.sections), None, title=title, subtitle=subtitle
        )

    def save(self, file: Path | str, *, force: bool = False) -> None:
        """Write a page to print and sign."""
        (title, subtitle), marking = (
            self._heading,
            "For this institution's own records. Do not send it to others.",
        )
        page = html.page(Story(sections=self.sections), None, title=title, subtitle=subtitle, marking=marking)
        with atomic_file(Path(file), force=force) as staged:
            staged.write_text(page, encoding="utf-8")

    def __repr__(self) -> str:
        return as_text([Section(self._heading[0], [self._heading[1]]), *self.sections])


def _duties(party: str, roles: Roles, operations: Collection[Operation]) -> str:
    held = {
        "site": roles.holds_data(party),
        "lead": party == roles.lead,
        "committee": party in roles.committee,
        **{
            f"seat {seat}": "svd" in operations and party == who
            for seat, who in zip("ABD", roles.seats, strict=True)
        },
        "combiner": "count" in operations and party == roles.combiner,
        "matcher": "link" in operations and party == roles.matcher,
    }
    return ", ".join(duty for duty, holds in held.items() if holds) or "none"


def _data(data: Records | None) -> Blocks:
    if data is None:
        yield "This institution contributes no data."
        return
    people, rows = data.table["person"].nunique(), len(data.table)
    kept = f"{people:,} {'person' if people == 1 else 'people'}" + (
        f", in {rows:,} records" if rows != people else ""
    )
    yield f"The data fits the study. Kept: {kept}." + ("" if len(data.left_out) else " Nobody is left out.")
    if len(data.left_out):
        counts = data.left_out.groupby("reason", sort=False)["count"].agg(["size", "sum"]).reset_index()
        counts.columns = ["Left out because", "Entries", "Rows or cells"]
        yield Table(counts)
    yield from data.notes


def _setting(setting: tuple[str, object]) -> str:
    return textwrap.shorten(f"{setting[0]} = {json.dumps(setting[1], ensure_ascii=False)}", 300)


def _size(size: int) -> str:
    unit, name = next(
        each for each in [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")] if size >= each[0] or each[1] == "kB"
    )
    return f"{float(f'{size / unit:.2g}'):,g} {name}"


def as_text(sections: Sequence[Section]) -> str:
    """For a terminal. Users' text stays text."""
    width = min(shutil.get_terminal_size((110, 24)).columns, 120)
    console = rich.console.Console(
        file=io.StringIO(), width=width, markup=False, emoji=False, highlight=False, force_jupyter=False
    )
    with console.capture() as captured:
        for section in sections:
            console.print(f"\n{section.title}\n{'=' * min(width, len(section.title))}")
            for block in section.blocks:
                console.print(_as_rich(block) if isinstance(block, Table) else block)
    return "\n".join(line.rstrip() for line in captured.get().splitlines()).strip()


def _as_rich(table: Table) -> rich.table.Table:
    shown = rich.table.Table(box=rich.box.ASCII2, caption=table.caption or None, caption_justify="left")
    for name in table.frame.columns:
        shown.add_column(name, overflow="fold")
    for row in table.frame.head(html.LONGEST_TABLE).itertuples(index=False):
        shown.add_row(*map(str, row))
    return shown
