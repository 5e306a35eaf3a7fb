"""The gate's audit, as every party runs it: test each level of release, from the sparsest to the densest.

Risk need not grow with the level, so any level may be the one that passes. The intervals are widened to match:
the chance that some level passes although it is past the limit is at most 5%.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from unpooled.analyses.moments import known_sum
from unpooled.analyses.people import MOST_SAMPLES
from unpooled.arrays import Floats, Integers
from unpooled.leakage import attack, disclosures
from unpooled.leakage.auc import PARTS, Auc, placement_sums
from unpooled.leakage.holding import FEWEST
from unpooled.leakage.levels import LEVELS, Level, Nearness, Thinned
from unpooled.leakage.subjects import Subjects
from unpooled.leakage.terms import LAXEST
from unpooled.secure.consortium import Consortium
from unpooled.secure.disclosure import Point

TAIL = 0.05 / len(LEVELS)
"""Of each interval, on each side."""
CONFIDENCE = f"{1 - 2 * TAIL:.0%}"
FEWEST_AT_A_SITE = 20
"""A site with so many held-out people also judges each level on its own people alone."""


@dataclass(frozen=True)
class Attempt:
    """One level's outcome. A party that only fills a role knows no more than `level` and `passed`."""

    level: int
    """Counted from 1."""
    passed: bool
    thinned: Thinned | None
    nearness: Nearness
    tests: Auc
    scores: Floats
    """(own people, tests). They stay where they are."""


async def try_levels(
    consortium: Consortium,
    full: pd.DataFrame,
    publishable: list[str],
    subjects: Subjects,
    limit: float,
    earlier_directions: int = 0,
) -> tuple[int, list[Attempt]]:
    """How many held-out people could be tested, and each level that was tried."""
    speaks = subjects.shared_rows is None or consortium.me == consortium.roles.sites[0]
    is_member = subjects.is_member
    own_people = np.array([is_member.sum(), (~is_member).sum() * is_member.any()]) * speaks
    members, tested = (await known_sum(consortium, disclosures.TESTED, own_people, MOST_SAMPLES)).tolist()
    if tested < FEWEST:
        return tested, []

    # A site could subtract its own people. The others must outnumber the directions that it is shown.
    attempts, to_spare = list[Attempt](), members - own_people[0] - 3.0 * full.shape[1] - earlier_directions
    for number, level in enumerate(LEVELS, start=1):
        thin = partial(_thin, level, full, publishable)
        told = await consortium.decide(disclosures.CANDIDATE, thin, tuple[Thinned, Nearness])
        thinned, nearness = told or (None, Nearness(0, 0))
        size = await consortium.decide(disclosures.SIZE, partial(_size, thinned), tuple[int, int])
        genes, components = size or (0, 0)
        # On the tested genes, each component shows one more direction. Over all genes, the fit's rule of three holds.
        to_spare -= components * max(1, 3 * genes / max(len(full), 1))
        if not genes or await _would_expose_others(consortium, subjects, to_spare):
            break

        scores = await score_people(consortium, thinned, (genes, components), subjects)
        tests, passed, hopeless = await _judge(consortium, placement_sums(scores, is_member) * speaks, limit)
        attempts.append(Attempt(number, passed, thinned, nearness, tests, scores))
        if hopeless:
            break
    return tested, attempts


def _thin(level: Level, full: pd.DataFrame, publishable: list[str]) -> tuple[Thinned, Nearness]:
    thinned = level.thin(full[publishable].to_numpy(float))
    ordered = full[[*publishable, *full.columns.difference(publishable)]].to_numpy()
    return thinned, Nearness.of(thinned.dense(full.shape), ordered)


def _size(thinned: Thinned | None) -> tuple[int, int]:
    return thinned.values.shape if thinned else (0, 0)


async def _would_expose_others(consortium: Consortium, subjects: Subjects, to_spare: float) -> bool:
    allowed = Point.DOMINANT_SITE in consortium.points
    if allowed or subjects.shared_rows is not None or len(consortium.roles.sites) == 1:
        return False
    return bool(
        await consortium.sum(disclosures.DOMINANCE, int(consortium.is_site and to_spare < 0), bound=1)
    )


async def _judge(consortium: Consortium, own: Integers, limit: float) -> tuple[Auc, bool, bool]:
    """From a site's `placement_sums`: the pooled tests, whether they pass, and whether any denser level is futile."""
    pooled = await consortium.sum(disclosures.PLACEMENTS, own, bound=PARTS**2 * MOST_SAMPLES)
    tests = Auc.of(np.ones_like(own) if pooled is None else pooled, -ndtri(TAIL))
    exposed_here = own[0, 0] >= FEWEST_AT_A_SITE and Auc.of(own, -ndtri(TAIL)).beyond(limit).any()
    objects = np.array([exposed_here or not tests.within(limit).all(), tests.beyond(LAXEST).any()])
    objections, hopeless = await known_sum(
        consortium, disclosures.OBJECTIONS, objects & consortium.is_site, 1
    )
    return tests, not objections, bool(hopeless)


async def score_people(
    consortium: Consortium, thinned: Thinned | None, size: tuple[int, int], subjects: Subjects
) -> Floats:
    """(own people, tests)"""
    rows, fitted, scores = subjects.rows, ~subjects.held_out, np.zeros((0, len(attack.TESTS)))
    sums = np.zeros((size[1] + 2, size[1] + 1 + size[0]))
    if thinned and consortium.is_site:
        if subjects.shared_rows is not None:
            thinned = thinned.among(np.count_nonzero(rows, axis=0) > 0)
        sums = attack.reference_sums(thinned, rows[fitted]) + attack.reference_sums(thinned, subjects.public)
    if subjects.shared_rows is None:
        sums = await known_sum(consortium, disclosures.REFERENCE, sums, bound=1e15)
    if thinned and len(rows):
        scores = attack.membership_scores(
            thinned, sums, rows, subjects.people, fitted, weighted=subjects.weighted
        )
    if subjects.shared_rows is not None:
        # Each site has tested its own features, of which it holds the whole reference. The evidence is added.
        own = scores if consortium.is_site else np.zeros((subjects.shared_rows, len(attack.TESTS)))
        scores = (await known_sum(consortium, disclosures.DONOR_SCORES, own))[: len(rows)]
    return subjects.people.mean(scores)
