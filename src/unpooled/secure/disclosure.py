"""The records of what a study opens, from which the approval sheet, the log and the docs are made."""

from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from typing import Literal

Operation = Literal["sum", "svd", "count", "link", "decide"]


class Readers(Flag):
    LEAD = auto()
    SITES = auto()
    """The parties that hold data."""
    SOLVER = auto()
    """Seat D of `svd`."""
    COMBINER = auto()
    EVERYONE = auto()
    """The lead, the sites, and any party that only fills a role."""

    def __str__(self) -> str:
        if Readers.EVERYONE in self:
            return "every party"
        words = {"LEAD": "the lead", "SITES": "the sites", "SOLVER": "seat D", "COMBINER": "the combiner"}
        return " and ".join(words[str(reader.name)] for reader in self)


@dataclass(frozen=True)
class Disclosure:
    """What is opened, to whom, and how often at most."""

    name: str
    """Lower case with hyphens. It labels messages."""
    what: str
    """One sentence for a data-protection officer."""
    operation: Operation
    readers: Readers
    times: int = field(default=1, compare=False)
    """The study's declaration sets this, so a call may name a constant that was declared with another."""


class UndeclaredOpening(RuntimeError):
    """A program tried to open something that the sites did not approve."""


class Point(Enum):
    """A way in which a study reveals more than usual. It does so only if every site allows that by name."""

    EXACT = "exact"
    LOWERED_MINIMUM = "lowered-minimum"
    TWO_SITES = "two-sites"
    DOMINANT_SITE = "dominant-site"
    RARE_GENES = "rare-genes"
    """The one point without which a run goes on."""
    COMBINER_CONFLICT = "combiner-conflict"
    SIMILAR_STUDY = "similar-study"

    @property
    def risk(self) -> str:
        return _RISKS[self]


_RISKS = {
    Point.EXACT: "Exact results are opened: a whole survival curve gives away every count, and a gene "
    "covariance shows who took part. A lead that holds data can subtract its own from that covariance.",
    Point.LOWERED_MINIMUM: "A minimum is below its default, so figures about very few people are opened.",
    Point.TWO_SITES: "With two sites, each can subtract its own part from a sum and learn the other's. "
    "For a gene that few people there express, that gives away their values and scores, though not who they are.",
    Point.DOMINANT_SITE: "Fewer than three times `rank` people, and `rank` more for each Tucker sweep, are outside "
    "the largest site, which could solve for their covariance; if sites hold cell types, all people count as outside. "
    "Or fewer than `min_donors` people of some group, such as a batch or a phenotype level, are outside one site, "
    "which could subtract its own and be left with theirs.",
    Point.RARE_GENES: "Genes are used that very few people outside one site express. That site could work out those "
    "people's values of the gene, and their scores; they are unnamed, unless sites hold different cell types of the "
    "same people. If any site does not allow this, the run goes on without such genes, and its result differs from "
    "the pooled one.",
    Point.COMBINER_CONFLICT: "The combiner holds data, which it could subtract from the pooled counts, or a "
    "share of the key.",
    Point.SIMILAR_STUDY: "The cohort or roster is close to that of an earlier study, so the difference between "
    "the two results describes few people.",
}
