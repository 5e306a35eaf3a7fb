"""What the audit and the release need to know of an analysis.

A result is either a model, whose loadings are thinned until membership tests fail on them, or is made coarse by
fixed rules.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

import numpy as np
import pandas as pd

from unpooled.analyses.findings import Part
from unpooled.analyses.story import Story
from unpooled.arrays import Floats, Mask

S = TypeVar("S")
D = TypeVar("D")

OtherView = Literal["site-subspaces", "donor-gram", "gene-covariance"]


@dataclass(frozen=True)
class Profiles:
    """People in a model's feature space, whether or not they were fitted."""

    values: Floats
    """(rows of the data, features), centred and scaled as the model does. A missing value is 0."""
    eligible: Mask
    """(rows of the data,): those that a fit would keep if they had enough blocks."""
    weighted: bool
    """Whether a feature that varies more is scaled to count more, so that loadings are not correlations."""
    blocks: Mask = field(default_factory=lambda: np.zeros((0, 1), bool))
    """(blocks, rows of the data): the groups of features, such as cell types, that each row has here."""
    fewest_blocks: int = 0

    @property
    def usable(self) -> Mask:
        return self.eligible & (self.blocks.sum(axis=0) >= self.fewest_blocks)


@dataclass(frozen=True)
class Variant(Generic[S, D]):
    """The study with another number of samples per gene."""

    change: str
    settings: S
    fitted: D
    public: D | None
    """The part of `fitted` that anyone can have."""


@dataclass(frozen=True, kw_only=True)
class Exposure(Generic[S]):
    candidate: Callable[[S, Part], Part]
    """All that may be published of the shared findings. Every site signs this, so it may only select and round.

    A model's findings come with the thinned table in place of `loadings`.
    """
    story: Callable[[S, Part], Story]
    """The public report, from the candidate alone."""
    methods: Callable[[S, Part], str]
    """Sentences for a paper, from the candidate alone. `[1]` cites the first of `citations`."""
    citations: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class ModelExposure(Exposure[S], Generic[S, D]):
    loadings: Callable[[S, Part], pd.DataFrame]
    """Indexed by feature, with a column for each component."""
    publishable: Callable[[S, Part], Sequence[str]]
    """The components that may be published, in order of interest."""
    profiles: Callable[[S, Part, D], Profiles]
    """The features are the rows of `loadings`."""
    scores: Callable[[S, Part, D], pd.DataFrame]
    """The model's scores of people whom it did not see."""
    other_views: Callable[[S], Sequence[OtherView]]
    """What other designs would show."""
    advice: Callable[[S, Part], str]
    """Which settings would make the model give less away."""
    public: Callable[[S, Part], D | None] = lambda settings, shared: None
    """What was fitted too, and is known to everyone."""
    sites_share_people: Callable[[S], bool] = lambda settings: False
    """Whether sites hold different features of the same people."""
    depends_on_sites: Callable[[S], bool] = lambda settings: True
    """Whether it matters who is at which site. If not, a pooled fit can stand in for a rehearsal."""
    centred_blocks: Callable[[S], int] = lambda settings: 0
    """In how many blocks `profiles` centres rows on one another, so that a fitted row holds part of others."""
    earlier_directions: Callable[[S, Mapping[str, int]], int] = lambda settings, opened: 0
    """How many directions of the covariance the fit opened besides its loadings, from its count of openings."""
    variants: Callable[[S, Part, D], Iterable[Variant[S, D]]] = lambda settings, shared, data: ()


@dataclass(frozen=True, kw_only=True)
class RuleExposure(Exposure[S], Generic[S, D]):
    rebuilt: Callable[[S, D], pd.DataFrame]
    """How much of the data an outsider can work out: `view`, `test`, `share` and `of`, the number at stake."""


def two_figures(table: pd.DataFrame) -> pd.DataFrame:
    """`table` with its floats rounded to two significant figures."""
    floats = table.select_dtypes(float)
    return table.assign(**floats.map(lambda value: float(f"{value:.2g}"))).reset_index(drop=True)
