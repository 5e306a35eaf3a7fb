"""The survival analysis, as every party runs it."""

import math

import numpy as np

from unpooled.analyses.findings import Findings, Part
from unpooled.analyses.survival import cohort, disclosures
from unpooled.analyses.survival.cox import fit_cox
from unpooled.analyses.survival.design import Design
from unpooled.analyses.survival.release import Release, release
from unpooled.analyses.survival.results import shared_tables
from unpooled.analyses.survival.settings import SurvivalSettings
from unpooled.readers.clinical import FollowUp
from unpooled.readers.records import leave_out
from unpooled.secure.consortium import Consortium
from unpooled.secure.count import Counted, ciphertext_bytes, largest_bound


async def fit(consortium: Consortium, settings: SurvivalSettings, data: FollowUp) -> Findings:
    invited = consortium.roles.sites
    counted, moved = await _pool_counts(consortium, settings, data)

    notes = [f"The grid moved {moved:,} of this site's times up to its next point."] if moved else []
    if len(data.table) and not consortium.is_site:
        notes.append("This site's counts came after the roster had closed, so the result is without them.")
        data = cohort.empty(settings)

    cox, local_tables = None, {}
    if settings.covariates:
        design = Design.of(data, settings)
        cox = await fit_cox(consortium, settings, design)
        if len(incomplete := data.table.index[~design.complete]):
            reason = "left out of the Cox model alone: a value is missing"
            local_tables["left_out"] = leave_out(incomplete, reason)

    curves, any_moved = await _release_curves(consortium, settings, counted)
    grid = settings.layout.grid
    summary = curves.summary() | {
        "cox": cox,
        "grid": {"step": grid.step, "points": len(grid), "moved_times": any_moved},
        "contributors": counted.contributors,
        "absent_sites": len(invited) - len(counted.contributors),
    }
    tables = shared_tables(curves, cox["terms"] if cox else [])
    return Findings(Part(summary, tables), Part({"notes": notes}, local_tables))


async def _pool_counts(
    consortium: Consortium, settings: SurvivalSettings, data: FollowUp
) -> tuple[Counted, int]:
    """The pooled table, flat and with a last cell for sites whose times moved; and how many of this site's did."""
    table, moved = settings.layout.tabulate(cohort.followed(data, settings))
    table = np.append(table, moved > 0)
    bound = largest_bound(consortium.roles, len(table))
    return await consortium.count(disclosures.COUNTS, table, bound=bound), moved


async def _release_curves(
    consortium: Consortium, settings: SurvivalSettings, counted: Counted
) -> tuple[Release, bool]:
    """What the combiner makes of the pooled table, and whether the grid moved any time."""

    def from_pooled_table() -> tuple[Release, bool]:
        assert counted.table is not None
        return release(counted.table[:-1].reshape(settings.layout.shape), settings), bool(counted.table[-1])

    curves = disclosures.EXACT_CURVES if settings.exact else disclosures.CURVES
    decided = await consortium.decide(
        curves, from_pooled_table, tuple[Release, bool], by=consortium.roles.combiner
    )
    assert decided is not None
    return decided


def traffic(settings: SurvivalSettings, data: FollowUp) -> int:
    """The encrypted table, and for the Cox model a Hessian and its envelopes in each of some five trials."""
    cox = 5 * (16 * len(settings.terms) ** 2 + 2_000) if settings.covariates else 0
    return ciphertext_bytes(math.prod(settings.layout.shape) + 1) + cox
