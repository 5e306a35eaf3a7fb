"""A fit with the gate around it, as every party runs it: hold out, fit, audit, and sign or veto."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from unpooled.analyses.base import Analysis, Settings
from unpooled.analyses.exposure import ModelExposure
from unpooled.analyses.findings import Findings, Part
from unpooled.leakage import disclosures
from unpooled.leakage.holding import FEWEST, hold_out
from unpooled.leakage.signing import VETO, Signer
from unpooled.leakage.subjects import find_subjects
from unpooled.leakage.terms import Publication, Stance
from unpooled.leakage.trial import Attempt, try_levels
from unpooled.leakage.verdict import candidate, densest_passed, released_loadings, verdict
from unpooled.readers.records import Records, leave_out
from unpooled.secure.consortium import Consortium


@dataclass(frozen=True)
class Plan:
    """What the gate needs of a study."""

    analysis: Analysis[Any, Any]
    settings: Settings
    terms: Publication | None
    hash: bytes


@dataclass(frozen=True)
class Gated:
    findings: Findings
    signer: Signer | None = None
    votes: Mapping[str, bytes] = field(default_factory=dict)
    """At the lead alone, and only if there is something to release."""


async def fit_behind_gate(consortium: Consortium, plan: Plan, data: Records, stance: Stance) -> Gated:
    """A study that cannot be published, or does not ask to be, is only fitted."""
    analysis, settings = plan.analysis, plan.settings
    ballot = disclosures.votes(analysis, settings, plan.terms)
    if ballot is None:
        return Gated(await analysis.fit(consortium, settings, data))
    signer = Signer.of(consortium, plan.hash, rehearsal=stance.is_rehearsal, in_advance=plan.terms is None)

    if plan.terms is None:
        # Fixed rules make the release, so a site can sign first, send its counts and go offline.
        await consortium.vote(ballot, VETO if stance.veto else signer.consent(None))
        findings = await analysis.fit(consortium, settings, data)
        return Gated(findings, signer, await consortium.votes(ballot))

    if isinstance(analysis.exposure, ModelExposure):
        findings, passed = await _fit_and_audit(consortium, plan, analysis.exposure, plan.terms, data, stance)
        if not passed:
            return Gated(findings)
    else:
        findings = await analysis.fit(consortium, settings, data)
    vote = VETO
    if consortium.is_site and not stance.veto:
        vote = signer.consent(candidate(analysis, settings, findings.shared, len(consortium.roles.sites)))
    await consortium.vote(ballot, vote)
    return Gated(findings, signer, await consortium.votes(ballot))


async def _fit_and_audit(
    consortium: Consortium,
    plan: Plan,
    exposure: ModelExposure[Any, Any],
    terms: Publication,
    data: Records,
    stance: Stance,
) -> tuple[Findings, bool]:
    """The findings, with the gate's verdict among them, and whether any level passed."""
    settings, share_people = plan.settings, exposure.sites_share_people(plan.settings)
    holding = await hold_out(consortium, data, stance.draw_key, terms, sites_share_people=share_people)
    findings = await plan.analysis.fit(consortium, settings, data.take(~holding.held_out))
    shared, local, knows_model = findings.shared, findings.local, consortium.is_lead or consortium.is_site

    full = exposure.loadings(settings, shared) if knows_model else pd.DataFrame()
    publishable = list(exposure.publishable(settings, shared)) if knows_model else []

    tested, attempts = holding.people, list[Attempt]()
    if holding.people >= FEWEST and (
        subjects := await find_subjects(consortium, exposure, settings, shared, data, holding)
    ):
        limit = min(terms.max_auc, stance.max_auc or 1)
        earlier = exposure.earlier_directions(settings, consortium.opened)
        tested, attempts = await try_levels(consortium, full, publishable, subjects, limit, earlier)
    best = densest_passed(attempts)

    if holding.held_out.any():
        local = _with_held_out(local, exposure, settings, shared, data.take(holding.held_out))
    if knows_model:
        found = verdict(terms, tested, attempts, exposure.advice(settings, shared))
        tables = {**shared.tables, **found.tables}
        if best and best.thinned:
            tables["publication_loadings"] = released_loadings(best.thinned, full[publishable])
        shared = Part({**shared.summary, **found.summary}, tables)
    return replace(findings, shared=shared, local=local), best is not None


def _with_held_out(
    local: Part, exposure: ModelExposure[Any, Any], settings: Settings, shared: Part, held_out: Records
) -> Part:
    listed = leave_out(held_out.table.index, "held out of the fit, to test the release with")
    left_out = pd.concat([local.tables.get("left_out"), listed], ignore_index=True)
    scores = exposure.scores(settings, shared, held_out)
    return Part(local.summary, {**local.tables, "left_out": left_out, "held_out_scores": scores})
