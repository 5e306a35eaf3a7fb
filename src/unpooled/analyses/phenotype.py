"""A study's phenotype column as a design matrix that means the same at every site."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from unpooled.analyses.levels import Search, common_keys, label_keys, spell
from unpooled.analyses.moments import MEMBERS, known_sum
from unpooled.analyses.people import MOST_SAMPLES, People
from unpooled.arrays import Floats, Mask
from unpooled.errors import SharedRefusal
from unpooled.secure.consortium import Consortium
from unpooled.secure.disclosure import Disclosure, Readers

KIND = Disclosure(
    "phenotype-kind",
    "How many people have a phenotype, for how many it is a number, and how many sites have over two numbers.",
    "sum",
    Readers.EVERYONE,
)
LEVELS = Search.declare("phenotype", "people", "`min_donors`")
SPELLING = Disclosure(
    "phenotype-levels",
    "The name of each such phenotype level and its number of people. If sites write it with different capitals or "
    "spaces, that number for each way.",
    "sum",
    Readers.EVERYONE,
)
MEAN = Disclosure(
    "phenotype-mean",
    "The mean of the phenotype and of its absolute value, and over how many people.",
    "sum",
    MEMBERS,
)
DISCLOSURES = (KIND, LEVELS.counts, LEVELS.buckets, SPELLING, MEAN)

MOST_LEVELS = 50
NUMERIC_SHARE = 0.8
"""If this share of people have a number, the others' text (such as "unknown") is a missing value."""
BASELINES = ("control", "controls", "ctrl", "healthy", "hc", "normal", "no", "none", "false", "negative")
"""Other levels are compared with one of these if there is one, and else with the first in the alphabet."""


@dataclass(frozen=True)
class Phenotype:
    levels: dict[str, int]
    """People at each level that enough of them have, the baseline first. Empty for a numeric phenotype."""
    design: Floats
    """(own samples, columns): an indicator per level, or the number, less its pooled mean. Zero if unlabelled."""
    labelled: Mask
    unit: float = 1.0
    """What a numeric phenotype was divided by."""

    @property
    def contrasts(self) -> slice:
        """The columns of `design` that a regression takes."""
        return slice(1 if self.levels else 0, None)

    @property
    def terms(self) -> list[str]:
        names = list(self.levels)
        return [f"{name} vs {names[0]}" for name in names[1:]] or ["per unit"]

    def take(self, rows: Mask) -> Self:
        return replace(self, design=self.design[rows], labelled=self.labelled[rows])


async def agree_on_phenotype(
    consortium: Consortium, labels: pd.Series, people: People, min_donors: int
) -> Phenotype | None:
    """None unless `min_donors` people have a number, or two levels have that many each."""
    numbers = pd.to_numeric(labels.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
    is_number = np.isfinite(numbers)
    own = [people.count(labels.notna().to_numpy()), people.count(is_number), len(set(numbers[is_number])) > 2]
    labelled, numbered, varied = await known_sum(consortium, KIND, np.array(own, np.int64), MOST_SAMPLES)

    numeric = numbered >= max(NUMERIC_SHARE * labelled, min_donors)
    if not (numeric and varied):
        levels, indicators = await _levels(
            consortium, labels.where(is_number | (not numeric)), people, min_donors
        )
        if not numeric or (len(levels) == 2 and sum(levels.values()) >= numbered):
            if len(levels) < 2:
                return None
            return await _centred(
                consortium, Phenotype(levels, indicators.astype(float), indicators.sum(axis=1) > 0), people
            )
    return await _centred(
        consortium, Phenotype({}, np.where(is_number, numbers, 0)[:, None], is_number), people
    )


async def _levels(
    consortium: Consortium, labels: pd.Series, people: People, min_donors: int
) -> tuple[dict[str, int], Mask]:
    """The people at each common level, and which of them each sample has: (samples, levels)."""
    keys = label_keys(labels)
    own = pd.Series(people.codes).groupby(keys).nunique().drop(-1, errors="ignore").to_dict()
    common = await common_keys(consortium, LEVELS, own, min_donors)
    if len(common) > MOST_LEVELS:
        raise SharedRefusal(
            f"The phenotype has over {MOST_LEVELS} levels.", "Merge some, with `labels` in mappings."
        )
    spelling = dict(zip(keys, labels, strict=True))
    spelt = await spell(consortium, SPELLING, [(spelling.get(key, ""), own.get(key, 0)) for key in common])
    folded = [name.casefold() for name, _ in spelt]
    order = sorted(range(len(spelt)), key=lambda level: (folded[level] not in BASELINES, folded[level]))
    return dict(spelt[level] for level in order), keys[:, None] == np.array(common, np.int64)[order]


async def _centred(consortium: Consortium, raw: Phenotype, people: People) -> Phenotype:
    each = people.take(raw.labelled).mean(raw.design[raw.labelled])
    own = np.stack([np.ones_like(each), each, np.abs(each)]).sum(axis=1)
    count, total, size = await known_sum(consortium, MEAN, own, bound=1e18)
    # Numbers of any size must fit the fixed bounds of later sums.
    unit = 1.0 if raw.levels or not size[0] else float(size[0] / count[0])
    return replace(
        raw, design=(raw.design - total / np.maximum(count, 1)) * raw.labelled[:, None] / unit, unit=unit
    )
