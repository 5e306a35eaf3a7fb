"""All that the gate opens."""

from dataclasses import replace
from typing import Any

from unpooled.analyses.base import Analysis, Settings
from unpooled.analyses.dominance import outside
from unpooled.analyses.exposure import ModelExposure
from unpooled.errors import Refusal
from unpooled.leakage.levels import LEVELS
from unpooled.leakage.terms import Publication
from unpooled.secure.disclosure import Disclosure, Point, Readers

LINK = Disclosure(
    "publication-link",
    "For publication: which of a site's own donors every site holds. The matcher learns how many those are.",
    "link",
    Readers.SITES,
)
LINKED = Disclosure(
    "publication-linked",
    "For publication: how many donors every site holds, and later how many of those can be tested.",
    "decide",
    Readers.EVERYONE,
    times=2,
)
DRAW = Disclosure(
    "publication-draw",
    "For publication: which of those donors are held out of the fit, by the first site's draw.",
    "decide",
    Readers.SITES,
)
USABLE = Disclosure(
    "publication-usable",
    "For publication: how many cell types each of those donors has, and how many sites lack the donor's batch.",
    "sum",
    Readers.SITES,
)
HELD_OUT = Disclosure(
    "publication-held-out",
    "For publication: how many people each allowed share would hold out of the fit.",
    "sum",
    Readers.EVERYONE,
)
HELD_OUT_BY_TYPE = Disclosure(
    "publication-held-out-types",
    "For publication, with `batch`: how many held-out people have each cell type.",
    "sum",
    Readers.SITES,
)
HELD_OUT_OUTSIDE = outside("publication-held-out", "who are held out and have some cell type")
TESTED = Disclosure(
    "publication-tested",
    "For publication: how many fitted and held-out people can be tested.",
    "sum",
    Readers.EVERYONE,
)
CANDIDATE = Disclosure(
    "publication-candidate",
    "For publication, at each level tried: the sparse, rounded loadings, which others were nearly kept, and how near "
    "they are to the full ones.",
    "decide",
    Readers.SITES,
    times=len(LEVELS),
)
SIZE = Disclosure(
    "publication-size",
    "For publication, at each level tried: how many genes and components are tested.",
    "decide",
    Readers.EVERYONE,
    times=len(LEVELS),
)
DOMINANCE = Disclosure(
    "publication-dominance",
    "For publication, at each level tried: how many sites have too few people outside them for it to be tested.",
    "sum",
    Readers.EVERYONE,
    times=len(LEVELS),
)
REFERENCE = Disclosure(
    "publication-reference",
    "For publication, at each level tried: over all who were fitted, the means and variances of the tested genes "
    "and of the components' scores, and the covariances of both with those scores. With `batch`, each person is first "
    "centred on their batch at their site, held-out people included.",
    "sum",
    Readers.SITES,
    times=len(LEVELS),
)
DONOR_SCORES = Disclosure(
    "publication-donor-scores",
    "For publication, at each level tried: each linked donor's score in each membership test, added over the sites.",
    "sum",
    Readers.SITES,
    times=len(LEVELS),
)
PLACEMENTS = Disclosure(
    "publication-tests",
    "For publication, at each level tried: the AUC of each membership test and its variance, over all sites.",
    "sum",
    Readers.LEAD | Readers.SITES,
    times=len(LEVELS),
)
OBJECTIONS = Disclosure(
    "publication-objections",
    "For publication, at each level tried: how many sites find it past their limit, and how many far past.",
    "sum",
    Readers.EVERYONE,
    times=len(LEVELS),
)
VOTES = Disclosure(
    "publication-votes",
    "Each site's signed consent to the PUBLICATION of the release that passed the audit, or its veto.",
    "decide",
    Readers.LEAD,
)
VOTES_ON_RESULT = replace(
    VOTES, what="Each site's signed consent to the PUBLICATION of the coarse, rounded result, or its veto."
)
VOTES_IN_ADVANCE = replace(
    VOTES,
    what="Each site's signed consent, given in advance, to the PUBLICATION of the coarse, rounded result; or its veto.",
)

TRIAL = TESTED, CANDIDATE, SIZE, DOMINANCE, REFERENCE, PLACEMENTS, OBJECTIONS
_TRIAL_OF_SHARED_PEOPLE = USABLE, TESTED, CANDIDATE, SIZE, DONOR_SCORES, PLACEMENTS, OBJECTIONS


def obstacle(analysis: Analysis[Any, Any], settings: Settings) -> tuple[str, str] | None:
    """Why nothing of a study could be published, whatever its data, and the remedy."""
    if analysis.exposure is None:
        return f"A {analysis.name} result has no form that can be published.", "Keep it confidential."
    if Point.LOWERED_MINIMUM in settings.points():
        return (
            "A study with a lowered minimum describes too few people to be published.",
            "Use the default minimums.",
        )
    if Point.EXACT in settings.points() and not isinstance(analysis.exposure, ModelExposure):
        return (
            "An exact result gives away its counts, so it cannot be published.",
            "Run the study without `exact`.",
        )
    return None


def votes(analysis: Analysis[Any, Any], settings: Settings, terms: Publication | None) -> Disclosure | None:
    """How sites consent to publication, or None if nothing of this study can be published."""
    if found := obstacle(analysis, settings):
        if terms:
            raise Refusal(found[0], f"{found[1]} Or else remove the [publication] table.")
        return None
    if isinstance(analysis.exposure, ModelExposure):
        return VOTES if terms else None
    return VOTES_ON_RESULT if terms else VOTES_IN_ADVANCE


def declared(
    analysis: Analysis[Any, Any], settings: Settings, terms: Publication | None
) -> tuple[Disclosure, ...]:
    consent = votes(analysis, settings, terms)
    if consent is None or not isinstance(analysis.exposure, ModelExposure):
        return (consent,) if consent else ()
    if analysis.exposure.sites_share_people(settings):
        return LINK, LINKED, HELD_OUT, DRAW, *_TRIAL_OF_SHARED_PEOPLE, consent
    centred = (HELD_OUT_BY_TYPE, HELD_OUT_OUTSIDE) if analysis.exposure.centred_blocks(settings) else ()
    return HELD_OUT, *centred, *TRIAL, consent
