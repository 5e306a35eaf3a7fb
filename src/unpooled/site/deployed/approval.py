"""Weighing a study against a site's data, policy and ledger, and recording the decision."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from unpooled.errors import Refusal, noting, refuse_all
from unpooled.leakage.disclosures import HELD_OUT
from unpooled.readers.records import Records
from unpooled.secure.disclosure import Point
from unpooled.secure.roles import Roles
from unpooled.site.deployed.home import Home
from unpooled.site.deployed.ledger import Approval, Standing, hash_of
from unpooled.site.deployed.policy import Policy
from unpooled.site.deployed.similarity import Cohort, resemblances
from unpooled.site.study import Study


@dataclass(frozen=True)
class Holding:
    """A site's data, not yet read."""

    read: Callable[[], Records]
    files: list[Path] | None
    mapping: dict[str, Any]


@dataclass(frozen=True)
class Proposal:
    """All that an approver is asked to agree to."""

    study: Study
    roles: Roles | None
    """None while the study lists no parties."""
    party: str | None
    data: Records | None
    """None at a party that holds none."""
    terms: Approval
    """As it would be recorded, but for the approver's own decisions."""
    cohort: Cohort | None
    required: set[Point]
    optional: set[Point]
    """These depend on all sites' data, so they may or may not arise in the run."""
    resemblances: list[str]
    earlier_approvals: int

    def risk(self, point: Point) -> str:
        return " ".join([point.risk, *(self.resemblances if point is Point.SIMILAR_STUDY else ())])


def propose(study: Study, home: Home, holding: Holding | None, *, to_approve: bool) -> Proposal:
    """Refuses with every problem at once. Unless `to_approve`, the study may still lack its parties and hub."""
    problems: list[Refusal] = []
    roles, party, data, policy = None, None, None, Policy()
    if to_approve or study.terms.parties:
        with noting(problems):
            roles = study.roles
    if to_approve:
        with noting(problems):
            _ = study.hub
    if study.terms.parties:
        with noting(problems if to_approve else []):
            party = home.party_in(study)
    with noting(problems):
        data = _read(study, party, holding) if party or holding or not to_approve else None
    with noting(problems):
        policy = Policy.at(home.policy_file)
    if study.terms.expires and study.terms.expires < date.today():
        remedy = "The lead must set a later date in `expires`."
        problems.append(Refusal(f"The study expired on {study.terms.expires}.", remedy, file=study.file))

    cohort = None if data is None else Cohort(home, data.table["person"].unique())
    terms = _terms(study, roles, data, cohort, holding, policy)
    earlier, least = home.ledger.standings(), policy.min_cohort_difference
    found = (
        resemblances(terms, cohort, earlier, least, rounds_at_random="svd" in study.operations)
        if cohort
        else ()
    )
    similar = list(dict.fromkeys(found))
    required, optional = set[Point](), set[Point]()
    if holding is not None:
        required = _points(study, roles) | ({Point.SIMILAR_STUDY} if similar else set())
        optional = study.settings.optional_points() - set(policy.never_allow)
        problems += policy.objections(
            study, roles, None if cohort is None else len(cohort), required, home.policy_file
        )
    refuse_all(problems)
    return Proposal(study, roles, party, data, terms, cohort, required, optional, similar, len(earlier))


def _read(study: Study, party: str | None, holding: Holding | None) -> Records | None:
    holds_data = party is None or study.terms.parties[party].data
    if holds_data and holding is None:
        remedy = "Name this site's file with --data."
        raise Refusal(
            "No data was given.", remedy + (" If it has none, its entry needs data = false." if party else "")
        )
    if holding and not holds_data:
        remedy = "Leave out --data, or have the lead set data = true."
        raise Refusal(f"The study says that {party!r} holds no data.", remedy, file=study.file)
    return holding.read() if holding else None


def _points(study: Study, roles: Roles | None) -> set[Point]:
    return study.settings.points() | (roles.points(study.operations) if roles else set())


def _terms(
    study: Study,
    roles: Roles | None,
    data: Records | None,
    cohort: Cohort | None,
    holding: Holding | None,
    policy: Policy,
) -> Approval:
    return Approval(
        approver="",
        expires=min(date.today() + timedelta(policy.approval_days), study.terms.expires or date.max),
        allowed=[],
        veto=policy.veto,
        study=study.hash.hex(),
        name=study.name,
        analysis=study.analysis.name,
        settings=_settings(study),
        disclosures=disclosures_hash(study),
        roster=hash_of(sorted(party.key for party in study.terms.parties.values() if party.data)),
        needs_every_site=roles is None or roles.quorum == len(roles.sites),
        data="" if data is None else data.digest().hex(),
        people=len(cohort or ()),
        cohort=cohort.name if cohort else None,
        files=[str(file) for file in holding.files] if holding and holding.files else None,
        mapping=holding.mapping if holding else {},
    )


def _settings(study: Study) -> dict[str, Any]:
    """With the hold-out, since two runs that hold out other people differ by those people."""
    terms = study.terms.publication
    shares = terms.shares if terms and HELD_OUT in study.disclosures else None
    return {**study.plain_settings, "hold_out": shares}


def disclosures_hash(study: Study) -> str:
    return hash_of(
        [(each.name, each.what, each.operation, str(each.readers), each.times) for each in study.disclosures]
    )


def grant(proposal: Proposal, home: Home, approver: str, allow: Collection[Point], *, veto: bool) -> Standing:
    refuse_all(
        Refusal(
            proposal.risk(point),
            f"If the approver accepts that, add --allow {point.value}.",
        )
        for point in Point
        if point in proposal.required and point not in allow
    )
    allowed = [point for point in Point if point in allow and point in proposal.required | proposal.optional]
    decision = {"approver": approver, "allowed": allowed, "veto": veto or proposal.terms.veto}
    approval = proposal.terms.model_copy(update=decision)
    with home.ledger.held():
        if len(home.ledger.standings()) != proposal.earlier_approvals:
            raise Refusal("Another study was approved here meanwhile.", "Try again.", file=home.ledger.file)
        if proposal.cohort:
            proposal.cohort.keep()
        home.ledger.add("approved", **approval.model_dump(mode="json"))
        return home.ledger.standings()[-1]
