"""The people whom one party scores in the gate: those that a fit would keep, whether or not they were held out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unpooled.analyses.base import Settings
from unpooled.analyses.dominance import leaves_few
from unpooled.analyses.exposure import ModelExposure, Profiles
from unpooled.analyses.findings import Part
from unpooled.analyses.moments import known_sum
from unpooled.analyses.people import MOST_SAMPLES, People
from unpooled.arrays import Floats, Integers, Mask
from unpooled.leakage import disclosures
from unpooled.leakage.holding import Holding
from unpooled.readers.records import Records
from unpooled.secure.consortium import Consortium

FEWEST_OUTSIDE = 5
"""The default `min_donors`, below which nothing is published."""


@dataclass(frozen=True)
class Subjects:
    """A party without data has no rows."""

    rows: Floats
    """(rows, features)"""
    people: People
    held_out: Mask
    public: Floats
    """(any, features): fitted too, and known to the attacker. One site brings them."""
    weighted: bool
    shared_rows: int | None = None
    """If all sites have these same rows, each with its own features: how many there are."""

    @property
    def is_member(self) -> Mask:
        """(people,), in the order of `People.mean`."""
        return ~np.isin(np.unique(self.people.codes), self.people.codes[self.held_out])


async def find_subjects(
    consortium: Consortium,
    exposure: ModelExposure[Any, Any],
    settings: Settings,
    shared: Part,
    data: Records,
    holding: Holding,
) -> Subjects | None:
    """None if testing them would show a few held-out people to another site."""
    centred = exposure.centred_blocks(settings)
    profiles = Profiles(np.zeros((0, 0)), np.zeros(0, bool), False, np.zeros((centred, 0), bool))
    if consortium.is_site:
        profiles = exposure.profiles(settings, shared, data)

    if holding.linked is None:
        rows, shared_rows = np.flatnonzero(profiles.usable), None
        if centred and await _few_held_out(consortium, profiles, People.of(data.table), holding.held_out):
            return None
    else:
        rows, shared_rows = await _usable_together(consortium, profiles, holding.linked)

    public = exposure.public(settings, shared) if consortium.me == consortium.roles.sites[0] else None
    return Subjects(
        profiles.values[rows],
        People.of(data.table.iloc[rows]),
        holding.held_out[rows],
        profiles.values[:0] if public is None else exposure.profiles(settings, shared, public).values,
        profiles.weighted,
        shared_rows,
    )


async def _few_held_out(consortium: Consortium, profiles: Profiles, people: People, held_out: Mask) -> bool:
    """Once all rows are centred together, the sum of the fitted ones is minus that of the held-out ones."""
    own = people.count((profiles.blocks & profiles.usable & held_out).T)
    pooled = await known_sum(consortium, disclosures.HELD_OUT_BY_TYPE, own, MOST_SAMPLES)
    return await leaves_few(consortium, disclosures.HELD_OUT_OUTSIDE, own, pooled, FEWEST_OUTSIDE)


async def _usable_together(
    consortium: Consortium, profiles: Profiles, linked: Integers
) -> tuple[Integers, int]:
    """This site's rows of the `linked` donors whom a fit would keep, and their number.

    One who was left out of the fit is no member, and counting them as one would pull every AUC towards chance.
    """
    own = np.zeros((2, len(linked)), np.int64)
    if consortium.is_site:
        own[:] = profiles.blocks.sum(axis=0)[linked], ~profiles.eligible[linked]
    blocks, ineligible = await known_sum(consortium, disclosures.USABLE, own, MOST_SAMPLES)
    rows = linked[(blocks >= profiles.fewest_blocks) & (ineligible == 0) & consortium.is_site]
    number = await consortium.decide(disclosures.LINKED, lambda: len(rows), int, by=consortium.roles.sites[0])
    return rows, number or 0
