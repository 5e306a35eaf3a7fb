"""Who is kept out of the fit, so that the release can be tested against people who are not in it."""

import hmac
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unpooled.analyses.moments import known_sum
from unpooled.analyses.people import MOST_SAMPLES, People
from unpooled.arrays import Floats, Integers, Mask
from unpooled.leakage.disclosures import DRAW, HELD_OUT, LINK, LINKED
from unpooled.leakage.terms import SHARES, Publication
from unpooled.readers.records import Records
from unpooled.secure.consortium import Consortium

FEWEST = 30
"""With fewer held-out people than this, nothing is judged."""


def draws(key: bytes, people: "pd.Series[str]") -> Floats:
    """For each row, the least of `SHARES` at which its person is held out, or 1. It depends on nobody else.

    So people keep their draw when others join or leave, which they would not under a quota.
    """
    return np.take([*SHARES, 1.0], np.searchsorted(SHARES, uniform(key, people)))


def uniform(key: bytes, people: "pd.Series[str]") -> Floats:
    """For each row, a number from 0 to 1 that follows from its person and the key."""
    digests = b"".join(hmac.digest(key, str(person).encode(), "sha256")[:4] for person in people)
    return np.frombuffer(digests, ">u4") / 2**32


@dataclass(frozen=True)
class Holding:
    held_out: Mask
    """(rows of this site's data,)"""
    people: int
    """How many were drawn, over all sites. If that is under `FEWEST`, nobody is held out after all."""
    linked: Integers | None = None
    """If sites share people: this site's rows for them, in the common order. Zeros at a party without data."""


async def hold_out(
    consortium: Consortium, data: Records, key: bytes, terms: Publication, *, sites_share_people: bool
) -> Holding:
    drawn, people = draws(key, data.table["person"]), People.of(data.table)
    if not sites_share_people:
        return await _choose_share(consortium, drawn, people, terms)

    # A donor must be out at every site or at none, so the first site's draw stands for all.
    first, rows = consortium.roles.sites[0], await consortium.link(LINK, data.table.index.tolist())
    number = await consortium.decide(LINKED, lambda: len(rows), int, by=first) or 0
    drawn[~np.isin(np.arange(len(drawn)), rows) | (consortium.me != first)] = 1
    own = await _choose_share(consortium, drawn, people, terms)
    agreed = await consortium.decide(DRAW, lambda: own.held_out[rows], np.ndarray, by=first)
    if agreed is None:
        return replace(own, linked=np.zeros(number, np.int64))
    return Holding(np.isin(np.arange(len(drawn)), rows[agreed]), own.people, rows)


async def _choose_share(consortium: Consortium, drawn: Floats, people: People, terms: Publication) -> Holding:
    by_share = await known_sum(consortium, HELD_OUT, people.count(drawn[:, None] <= SHARES), MOST_SAMPLES)
    share = terms.share(by_share.tolist())
    number = int(by_share[SHARES.index(share)])
    return Holding((drawn <= share) & (number >= FEWEST), number)
