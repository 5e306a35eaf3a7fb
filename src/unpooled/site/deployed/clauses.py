"""What the approval sheet says, section by section."""

import json
import textwrap
from collections.abc import Collection, Iterator

import pandas as pd
from rich import filesize

from unpooled.analyses.story import Section, Table
from unpooled.documents import plain
from unpooled.leakage import disclosures as gate
from unpooled.readers.records import Records
from unpooled.secure import trust
from unpooled.secure.disclosure import Operation, Point, Readers
from unpooled.secure.roles import Roles
from unpooled.site.deployed.approval import Proposal
from unpooled.site.deployed.ledger import Standing
from unpooled.version import SOFTWARE
from unpooled.wording import long_date

Blocks = Iterator[str | Table]
_ROLES = (
    "A site holds data. The lead makes the shared choices. The other roles compute on masked, split or encrypted "
    "values, and are separate so that no one institution can open a site's part."
)
_IN_PASSING = (
    "The hub and the network see who sends how many bytes to whom, when, and at which step. Sizes can show how "
    "many genes are used, and how many donors or samples a site has.",
    "If the run stops here, the hub and the other parties learn this institution's name, and whether it withdrew. "
    "The parties are told the cause only if it holds nothing from this site's own records.",
)
_IF_OPTIONAL = {Point.RARE_GENES: "no: such genes are then left out"}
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


def clauses(
    proposal: Proposal, allowed: Collection[Point], standing: Standing | None, *, veto: bool
) -> list[Section]:
    parts = {
        "The study": _study(proposal),
        "This site's data": _data(proposal.data),
        "Institutions and roles": _institutions(proposal),
        "What leaves this site, and who can read it": _disclosures(proposal),
        "Who would have to collude": _collusion(proposal),
        "Points to allow": _points(proposal, allowed),
        "Publication": _publication(proposal, veto=veto),
        "Connection and traffic": _traffic(proposal),
        "Limits of the protection": _LIMITS,
        "Retention and withdrawal": _RETENTION,
        "Approval": _approval(proposal, standing),
    }
    return [Section(title, list(blocks)) for title, blocks in parts.items()]


def _study(proposal: Proposal) -> Blocks:
    study, terms = proposal.study, proposal.terms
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
    yield f"An approval covers one completed run, and lapses after {long_date(terms.expires)}."


def _setting(setting: tuple[str, object]) -> str:
    return textwrap.shorten(f"{setting[0]} = {json.dumps(setting[1], ensure_ascii=False)}", 300)


def _data(data: Records | None) -> Blocks:
    if data is None:
        yield "This institution contributes no data."
        return
    people, rows = data.table["person"].nunique(), len(data.table)
    kept = f"{people:,} {'person' if people == 1 else 'people'}"
    if rows != people:
        kept += f", in {rows:,} records"
    yield f"The data fits the study. Kept: {kept}." + ("" if len(data.left_out) else " Nobody is left out.")
    if len(data.left_out):
        counts = data.left_out.groupby("reason", sort=False)["count"].agg(["size", "sum"]).reset_index()
        counts.columns = ["Left out because", "Entries", "Rows or cells"]
        yield Table(counts)
    yield from data.notes


def _institutions(proposal: Proposal) -> Blocks:
    study, roles, me = proposal.study, proposal.roles, proposal.party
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


def _disclosures(proposal: Proposal) -> Blocks:
    study, roles = proposal.study, proposal.roles
    yield (
        "All data leaves encrypted. This site's part of each total is also masked or split, so that no "
        "single recipient can read it. Only the following is ever opened: the software refuses anything else."
    )
    for readers in dict.fromkeys(each.readers for each in study.disclosures):
        rows = [(each.what, each.name, each.times) for each in study.disclosures if each.readers == readers]
        yield Table(
            pd.DataFrame(rows, columns=[f"Opened to {_named(proposal, readers)}", "Step", "Times at most"])
        )
    yield from trust.incidentals(roles, study.operations)
    yield from _IN_PASSING


def _named(proposal: Proposal, readers: Readers) -> str:
    roles, parties = proposal.roles, proposal.study.terms.parties
    if roles is None or Readers.EVERYONE in readers:
        return str(readers)
    return " and ".join(
        str(one) if one is Readers.SITES else f"{one} ({parties[roles.named(one)[0]].institution})"
        for one in readers
    )


def _collusion(proposal: Proposal) -> Blocks:
    yield "One party alone learns only what is opened to it, and what follows from that and its own data."
    yield from trust.collusions(proposal.roles, proposal.study.operations)
    yield "All the other sites together could subtract their own parts from any total opened to them."


def _points(proposal: Proposal, allowed: Collection[Point]) -> Blocks:
    rows = []
    for point in (point for point in Point if point in proposal.required | proposal.optional):
        needed = "yes" if point in proposal.required else _IF_OPTIONAL.get(point, "if the run finds it so")
        rows.append((point.value, proposal.risk(point), needed, "yes" if point in allowed else "no"))
    if rows:
        yield "Here the study reveals, or may reveal, more than usual. Each is allowed by name, with --allow."
        yield Table(pd.DataFrame(rows, columns=["Point", "Risk", "Needed", "Allowed"]))
    else:
        yield "None." if proposal.roles else "None so far. The choice of parties and roles may add some."


def _publication(proposal: Proposal, *, veto: bool) -> Blocks:
    study = proposal.study
    terms = study.terms.publication
    consent = gate.votes(study.analysis, study.settings, terms)
    if consent is None:
        yield "Nothing of this study can be released for publication."
        return
    what = "the coarse, rounded result"
    if terms and consent is gate.VOTES:
        what = f"a sparse, rounded form of the model, if no membership test on it has an AUC above {terms.max_auc}"
        yield f"Each site keeps {terms.shares} of its people out of the fit, to test what would be published."
    if proposal.data is None:
        yield f"With every site's consent, the lead may publish {what}."
    elif veto or proposal.terms.veto:
        yield "This site VETOES publication. It takes part, and the result stays within the consortium."
    else:
        yield f"Approving also CONSENTS TO PUBLICATION of {what}. To take part without that, approve with --veto."


def _traffic(proposal: Proposal) -> Blocks:
    study, roles, data = proposal.study, proposal.roles, proposal.data
    where = " or ".join(study.terms.hub.url) if study.terms.hub else "the consortium's hub"
    yield f"This machine makes one outbound TLS connection, to {where}, and accepts none."
    if data is not None and study.analysis.traffic:
        yield f"As a site it will send about {filesize.decimal(study.analysis.traffic(study.settings, data))}."
    if roles and proposal.party and _duties(proposal.party, roles, study.operations) != "site":
        yield (
            f"In its other roles it receives up to a site's traffic from each of the {len(roles.sites):,} "
            "sites, and may send as much again."
        )


def _approval(proposal: Proposal, standing: Standing | None) -> Blocks:
    terms = proposal.terms
    rows = {
        "Study hash": terms.study,
        "Data digest": terms.data or "no data",
        "Software": SOFTWARE,
        "Approver": standing.approval.approver if standing else "",
        "Date": long_date(standing.given) if standing else "",
        **({"Ledger entry": standing.id} if standing else {}),
        "Signature": "",
    }
    yield "The approval is void if the study, a file that it names, or this site's data changes."
    yield Table(pd.DataFrame(rows.items(), columns=["Item", "Value"]))
