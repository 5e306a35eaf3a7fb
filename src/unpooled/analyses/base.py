"""What an analysis provides. The layers above know analyses through this alone."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from unpooled.analyses.exposure import ModelExposure, RuleExposure
from unpooled.analyses.findings import Findings, Part
from unpooled.analyses.story import Story
from unpooled.documents import Document
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.records import Records
from unpooled.readers.source import Source
from unpooled.secure.consortium import Consortium
from unpooled.secure.disclosure import Disclosure, Point

if TYPE_CHECKING:
    from anndata import AnnData


class Settings(Document):
    """An analysis's table in the study file. A stored result restores it without the files that it names."""

    MINIMUMS: ClassVar[tuple[str, ...]] = ()
    """The fields that protect small groups. Lowering one is a point to allow; a site may demand more."""

    def disclosures(self) -> tuple[Disclosure, ...]:
        """All that a run with these settings may open, in order."""
        raise NotImplementedError

    def minimums(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in self.MINIMUMS}

    def points(self) -> set[Point]:
        """What sites must allow because of these settings, whatever the data."""
        lowered = any(
            value < type(self).model_fields[name].default for name, value in self.minimums().items()
        )
        applies = {Point.EXACT: getattr(self, "exact", False), Point.LOWERED_MINIMUM: lowered}
        return {point for point, holds in applies.items() if holds}

    def optional_points(self) -> set[Point]:
        """What may or may not arise in the run, depending on all sites' data."""
        return set()


@dataclass(frozen=True)
class Demo:
    """A synthetic consortium that has been written to a folder."""

    table: str
    """The analysis's commented table for the study file."""
    sites: Mapping[str, Path]


@dataclass(frozen=True)
class Agreement:
    """How a federated result compares with the pooled one."""

    equal: bool
    measure: str


S = TypeVar("S", bound=Settings)
D = TypeVar("D", bound=Records)


@dataclass(frozen=True, kw_only=True)
class Analysis(Generic[S, D]):
    name: str
    settings: type[S]

    read: Callable[[Sequence[Source], S, SiteMapping, Sequence[str]], D]
    """Check a site's files against the study, keeping the named columns too."""
    empty: Callable[[S], D]
    """What a party without data runs on."""
    fit: Callable[[Consortium, S, D], Coroutine[Any, Any, Findings]]
    """The program that every party runs."""

    story: Callable[[S, Part], Story]
    """The consortium's report, from the shared findings."""
    site_story: Callable[[S, Part, Part], Story] | None = None
    """A site's own report, from the shared and the local findings."""

    demo: Callable[[Path], Demo]
    compare: Callable[[Part, Part], Agreement]
    """Compare the shared findings of a pooled and a federated run."""

    traffic: Callable[[S, D], int] | None = None
    """About how many bytes a site with this data sends in a run, apart from any role that it holds."""
    draft: Callable[[Source], str] | None = None
    """A commented table for the study file, guessed from a site's file."""
    project: Callable[[S, Part, Sequence[Source], SiteMapping], Part] | None = None
    """Score new data with a fitted model. Gives the table `scores`, and `notes` in its summary."""
    to_anndata: Callable[[S, Part, Mapping[str, Part]], "AnnData"] | None = None
    """The shared findings and those of the sites at hand, as one object."""
    exposure: ModelExposure[S, D] | RuleExposure[S, D] | None = None
    """How a result is audited and released. Without this it stays confidential."""

    split: Callable[[S, D, int | str], Mapping[str, D] | None] | None = None
    """Deal one file out to so many rehearsal sites, or by the named column, where that is not done by person."""
    with_all_data: Callable[[S, Sequence[Any], Part], Part] | None = None
    """Add to the shared findings what may be computed only on data that one holds oneself.

    It gets each party's `Findings.workings`, the lead's first.
    """
