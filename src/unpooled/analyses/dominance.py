"""A site can subtract its own part from whatever it reads. These checks count the people who are then left."""

import numpy as np
from numpy.typing import ArrayLike

from unpooled.analyses.moments import known_sum
from unpooled.secure.consortium import Consortium
from unpooled.secure.disclosure import Disclosure, Point, Readers

DOMINANCE = Disclosure(
    "dominance",
    "How many sites have too few people outside them for the directions that are about to be opened.",
    "sum",
    Readers.EVERYONE,
)


async def check_dominance(
    consortium: Consortium, own_people: int, all_people: int, rank: int, *, earlier: int = 0
) -> None:
    """Call this before `rank` directions of the covariance are opened, on top of so many `earlier` ones."""
    dominant = consortium.is_site and all_people - own_people < 3 * rank + earlier
    if await consortium.sum(DOMINANCE, int(dominant), bound=1):
        consortium.require(Point.DOMINANT_SITE)


ALLOW_IT = f"Otherwise every site must approve with --allow {Point.DOMINANT_SITE.value}."


def outside(name: str, group: str, times: int = 1) -> Disclosure:
    """What `leaves_few` opens."""
    what = f"How many sites hold all but a few of the people {group}, and how many do not allow that."
    return Disclosure(f"{name}-outside", what, "sum", Readers.EVERYONE, times)


async def leaves_few(
    consortium: Consortium, disclosure: Disclosure, own: ArrayLike, pooled: ArrayLike, min_donors: int
) -> bool:
    """Whether some group has only a few people outside one site, unless every site allows that.

    `own` and `pooled` count the people in each group.
    """
    others = np.subtract(pooled, own)
    few = consortium.is_site and ((others > 0) & (others < min_donors)).any()
    answers = np.array([few, consortium.forbids(Point.DOMINANT_SITE)])
    few, objections = await known_sum(consortium, disclosure, answers, bound=1)
    if few and not objections:
        consortium.require(Point.DOMINANT_SITE)
    return bool(few and objections)


async def leaves_few_scores(
    consortium: Consortium, disclosure: Disclosure, own: ArrayLike, pooled: ArrayLike, min_donors: int
) -> bool:
    """The same, before sums of scores open. Two sites have both allowed that each learns the other's part of those."""
    return Point.TWO_SITES not in consortium.points and await leaves_few(
        consortium, disclosure, own, pooled, min_donors
    )
