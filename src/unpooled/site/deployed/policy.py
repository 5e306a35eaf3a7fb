"""A site's own rules, which no study can lower."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, PositiveInt, field_validator

from unpooled import analyses
from unpooled.documents import Document
from unpooled.errors import Refusal, nearest
from unpooled.leakage.terms import AucLimit
from unpooled.secure.disclosure import Point
from unpooled.secure.roles import Roles

if TYPE_CHECKING:  # importing it loads pandas, which `keygen` can do without
    from unpooled.site.study import Study

TEMPLATE = """\
# This site's own rules. They can demand more than a study does, and no study can lower them.
# To change one, remove its "#".
format = 1

# never_allow = ["exact", "two-sites"]  # points that nobody here may allow
# min_people = 20            # take part only with at least so many people from this site
# min_sites = 4              # and at least so many sites, or so large a quorum
# min_threshold = 3          # and if at least so many members are needed to decrypt counts
# min_cohort_difference = 5  # a cohort that differs from an earlier one by fewer people is a similar study
# approval_days = 90         # an approval lapses after so many days
# max_auc = 0.6              # consent to publication only if no membership test does better
# veto = true                # never consent to publication

[minimums]                   # the least that a study may set
# min_donors = 10
# min_events = 10
# min_at_risk = 20
"""


class Policy(Document):
    format: Literal[1] = 1
    never_allow: tuple[Point, ...] = ()
    min_people: PositiveInt = 1
    min_sites: PositiveInt = 2
    min_threshold: PositiveInt = 2
    min_cohort_difference: int = Field(default=5, ge=5)
    approval_days: int = Field(default=90, ge=1, le=3650)
    max_auc: AucLimit | None = None
    veto: bool = False
    minimums: dict[str, PositiveInt] = Field(default_factory=dict)

    @classmethod
    def at(cls, file: Path) -> Self:
        return cls.load(file) if file.exists() else cls()

    @field_validator("minimums")
    @classmethod
    def _known_minimums(cls, minimums: dict[str, int]) -> dict[str, int]:
        """A misspelt minimum would protect nobody."""
        if minimums:  # which spares importing every analysis
            known = {key for name in analyses.NAMES for key in analyses.named(name).settings.MINIMUMS}
            if unknown := sorted(set(minimums) - known):
                raise ValueError(f"Unknown key {unknown[0]!r}. {nearest(unknown[0], sorted(known))}")
        return minimums

    def objections(
        self, study: "Study", roles: Roles | None, people: int | None, points: set[Point], file: Path
    ) -> list[Refusal]:
        """`roles` is None while the study has no parties, and `people` if the data could not be read."""
        faults = list(self._faults(study, roles, people))
        for point in sorted(points & set(self.never_allow), key=list(Point).index):
            faults.append((f"never allows {point.value!r}", f"The lead must {_AVOIDANCE[point]}."))
        return [Refusal(f"This site's policy {cause}.", remedy, file=file) for cause, remedy in faults]

    def _faults(self, study: "Study", roles: Roles | None, people: int | None) -> Iterator[tuple[str, str]]:
        for key, value in study.settings.minimums().items():
            if value < (least := self.minimums.get(key, 0)):
                remedy = f"The lead must set {key} = {least} or more in [{study.analysis.name}]."
                yield f"demands {key} of at least {least}, and the study has {value}", remedy
        if people is not None and people < self.min_people:
            cause = f"demands at least {self.min_people} people from this site, and there are {people}"
            yield cause, "Add data, or stay out of the study."
        if roles and roles.quorum < self.min_sites:
            cause = f"demands at least {self.min_sites} sites, and the study could run with {roles.quorum}"
            yield cause, "The lead must add sites, or raise the quorum in [roles]."
        if roles and "count" in study.operations and roles.threshold < self.min_threshold:
            cause = (
                f"demands a threshold of at least {self.min_threshold}, and the study has {roles.threshold}"
            )
            yield cause, f"The lead must set threshold = {self.min_threshold} in [roles]."


_AVOIDANCE = {
    Point.EXACT: "set exact = false",
    Point.LOWERED_MINIMUM: "raise every minimum to its default",
    Point.TWO_SITES: "add a third site, and keep the quorum above 2",
    Point.DOMINANT_SITE: "lower the rank, merge small groups, or add sites",
    Point.RARE_GENES: "set min_other_donors to min_donors",
    Point.COMBINER_CONFLICT: "name a combiner that holds no data and is not on the committee",
    Point.SIMILAR_STUDY: "keep to the earlier study, and this site to its earlier cohort",
}
