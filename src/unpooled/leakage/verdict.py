"""What the gate found, as the result stores it, and the candidate that sites sign."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from unpooled.analyses.base import Analysis, Settings
from unpooled.analyses.exposure import ModelExposure
from unpooled.analyses.findings import Part
from unpooled.arrays import Floats
from unpooled.documents import plain
from unpooled.leakage.attack import TESTS
from unpooled.leakage.holding import FEWEST
from unpooled.leakage.levels import LEVELS, Thinned
from unpooled.leakage.terms import ENOUGH, LARGEST_AUTOMATIC_SHARE, Publication
from unpooled.leakage.trial import CONFIDENCE, Attempt


def verdict(terms: Publication, tested: int, attempts: Sequence[Attempt], advice: str) -> Part:
    """The gate's summary and its table of tests. `level` is None unless the audit passed."""
    best = densest_passed(attempts)
    summary = {
        "says": _passed(terms, tested, best) if best else _blocked(terms, tested, attempts, advice),
        "max_auc": terms.max_auc,
        "held_out": tested,
        "level": best and best.level,
        **(asdict(best.nearness) if best else {}),
    }
    tables = (
        {"publication_tests": pd.concat(map(_tests, attempts), ignore_index=True).round(3)}
        if attempts
        else {}
    )
    return Part({"publication": summary}, tables)


def densest_passed(attempts: Sequence[Attempt]) -> Attempt | None:
    return next((attempt for attempt in reversed(attempts) if attempt.passed), None)


def safest(attempts: Sequence[Attempt]) -> Attempt:
    return min(attempts, key=lambda attempt: _reach(attempt).max())


def released_loadings(thinned: Thinned, publishable: pd.DataFrame) -> pd.DataFrame:
    """A row for each feature that was kept. They are in the model's order, since that of size would say more."""
    table = pd.DataFrame(
        thinned.values, publishable.index[thinned.features], publishable.columns[thinned.components]
    )
    return table[table.any(axis=1)].reset_index()


def _tests(attempt: Attempt) -> pd.DataFrame:
    about = {"subspace_correlation": attempt.nearness.subspace_correlation, "level_passed": attempt.passed}
    return pd.DataFrame({"level": attempt.level, "test": TESTS, **asdict(attempt.tests), **about})


def _reach(attempt: Attempt) -> Floats:
    """(tests,): how far each interval reaches from chance."""
    return np.maximum(attempt.tests.upper - 0.5, 0.5 - attempt.tests.lower)


def _worst(attempt: Attempt) -> str:
    tests, worst = attempt.tests, _reach(attempt).argmax()
    interval = f"{CONFIDENCE} interval {tests.lower[worst]:.2f} to {tests.upper[worst]:.2f}"
    return f"{TESTS[worst]}, with AUC {tests.auc[worst]:.2f} ({interval})"


def _passed(terms: Publication, tested: int, best: Attempt) -> list[str]:
    near = best.nearness
    return [
        f"A release passed the audit, at subspace correlation {near.subspace_correlation:.2f} with the full model.",
        f"It is level {best.level} of {len(LEVELS)}: {LEVELS[best.level - 1]}. The components that it holds have a "
        f"mean cosine of {near.component_cosine:.2f} with their full loadings.",
        f"Against {tested:,} held-out people, its worst membership test was {_worst(best)}. The limit is "
        f"{terms.max_auc:g}, and chance is 0.5.",
    ]


def _blocked(terms: Publication, tested: int, attempts: Sequence[Attempt], advice: str) -> list[str]:
    share = terms.hold_out or LARGEST_AUTOMATIC_SHARE
    more = (
        f"More people would help: about {ENOUGH} should be held out, which takes {ENOUGH / share:.0f} in all when "
        f"that is {share:.0%} of them."
    )
    if tested < FEWEST:
        return [
            f"Nothing can be released: {tested} held-out people are too few to judge by; it takes {FEWEST}.",
            more,
        ]
    if not attempts:
        return [
            "Nothing can be released: no level could be tested.",
            "Either every component follows one person, or one site has so many of the people that the test would "
            f"show it the others. More people at the other sites would help. {advice}",
        ]
    nearest = safest(attempts)
    limits = f"{1 - terms.max_auc:g} and {terms.max_auc:g}"
    cause = f"at no level did the {CONFIDENCE} interval of every test's AUC lie between {limits}"
    if nearest.tests.within(terms.max_auc).all():
        cause = "every level was past some site's own limit, or exposed that site's people"
    return [
        f"Nothing can be released: {cause}.",
        f"Level {nearest.level} came nearest. Against {tested:,} held-out people, its worst test was "
        f"{_worst(nearest)}.",
        f"{more if tested < ENOUGH else 'More people would help.'} {advice}",
    ]


def candidate(analysis: Analysis[Any, Any], settings: Settings, shared: Part, sites: int) -> Part:
    """All the data of a bundle, from findings that may be released."""
    exposure, summary, tables = analysis.exposure, plain(shared.summary), shared.tables
    assert exposure is not None
    if not isinstance(exposure, ModelExposure):
        public = exposure.candidate(settings, Part(summary, tables))
        return Part({"sites": sites, **public.summary}, public.tables)
    public = exposure.candidate(
        settings, Part(summary, {**tables, "loadings": tables["publication_loadings"]})
    )
    return Part(
        {"sites": sites, **public.summary, "audit": summary["publication"]},
        {**public.tables, "audit": tables["publication_tests"]},
    )
