"""The sheet that a data-protection officer reads and signs."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

from unpooled.analyses.story import Section, Story
from unpooled.files import atomic_file
from unpooled.report import html
from unpooled.report.text import as_text
from unpooled.secure.disclosure import Point
from unpooled.site.deployed.approval import Proposal
from unpooled.site.deployed.clauses import clauses
from unpooled.site.deployed.ledger import Standing
from unpooled.wording import long_date

_MARKING = "For this institution's own records. Do not send it to others."


@dataclass(frozen=True, repr=False)
class Sheet:
    """What would leave a site and who could read it. Print it, show it in a notebook, or save it as HTML."""

    proposal: Proposal
    allowed: Collection[Point] = ()
    veto: bool = False
    standing: Standing | None = None
    """The recorded approval, once there is one."""
    file: Path | None = None
    """Where the approved sheet is kept."""

    @property
    def people(self) -> int:
        return self.proposal.terms.people

    @property
    def lacking(self) -> list[str]:
        """The points that must still be allowed by name."""
        return self._not_allowed(self.proposal.required)

    @property
    def undecided(self) -> list[str]:
        """The points that an approval may allow, but need not."""
        return self._not_allowed(self.proposal.optional - self.proposal.required)

    @cached_property
    def sections(self) -> list[Section]:
        return clauses(self.proposal, self.allowed, self.standing, veto=self.veto)

    def save(self, file: Path | str, *, force: bool = False) -> None:
        """Write a page to print and sign."""
        page = html.page(Story(sections=self.sections), None, marking=_MARKING, **self._heading)
        with atomic_file(Path(file), force=force) as staged:
            staged.write_text(page, encoding="utf-8")

    def __repr__(self) -> str:
        return as_text([Section(self._heading["title"], [self._heading["subtitle"]]), *self.sections])

    def _repr_html_(self) -> str:
        return html.render("summary.html", Story(sections=self.sections), None, **self._heading)

    @property
    def _heading(self) -> dict[str, str]:
        study, me = self.proposal.study, self.proposal.party
        where = f" for {study.terms.parties[me].institution}" if me else ""
        state = "Approved" if self.standing else "Not yet approved"
        return {
            "title": study.name,
            "subtitle": f"Approval sheet{where}, {long_date(date.today())}. {state}.",
        }

    def _not_allowed(self, points: set[Point]) -> list[str]:
        return [point.value for point in Point if point in points and point not in self.allowed]
