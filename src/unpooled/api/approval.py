"""Checking and approving a study at a site. Both are offline, and import nothing that reaches a hub."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from unpooled.api.arguments import Out, read
from unpooled.documents import plain
from unpooled.errors import Refusal, nearest, refuse_all
from unpooled.files import refuse_to_overwrite, refuse_to_replace_input
from unpooled.readers.mapping import MappingLike, mapping_of
from unpooled.readers.source import Data, sources_of
from unpooled.secure.disclosure import Point
from unpooled.site.deployed import approval
from unpooled.site.deployed.home import Folder, Home
from unpooled.site.deployed.sheet import Sheet
from unpooled.site.study import Study, StudyLike


def check(
    study: StudyLike,
    *data: Data,
    mapping: MappingLike = None,
    sheet: Out = None,
    force: bool = False,
    home: Folder = None,
) -> Sheet:
    """Offline. Refuses with every problem at once, or else says what would leave the site and who could read it.

    `sheet` names an HTML file to write.
    """
    _check_sheet(sheet, data, force=force)
    study = Study.load(study)
    shown = Sheet(approval.propose(study, Home.at(home), _holding(study, data, mapping), to_approve=False))
    if sheet is not None:
        shown.save(sheet, force=force)
    return shown


def approve(
    study: StudyLike,
    *data: Data,
    approver: str,
    allow: Iterable[str] = (),
    veto: bool = False,
    mapping: MappingLike = None,
    sheet: Out = None,
    force: bool = False,
    home: Folder = None,
    review: Callable[[Sheet], None] = lambda sheet: None,
) -> Sheet:
    """Record that `approver` has approved one run of the study on this data, allowing the points named.

    With `veto`, the site takes part but does not consent to publication. `review` is shown the sheet first, and
    may raise. The approved sheet is kept in the home, and at `sheet`.
    """
    if not approver.strip():
        raise Refusal("An approval must name its approver.", "Give that person's name with --approver.")
    _check_sheet(sheet, data, force=force)
    study, at, points = Study.load(study), Home.at(home), _points(allow)
    proposal = approval.propose(study, at, _holding(study, data, mapping), to_approve=True)
    review(Sheet(proposal, points, veto))
    standing = approval.grant(proposal, at, approver.strip(), points, veto=veto)
    approved = Sheet(proposal, points, veto, standing, at.sheet_file(standing))
    for file in filter(None, [approved.file, sheet]):
        approved.save(file, force=force)
    return approved


def _check_sheet(sheet: Out, data: tuple[Data, ...], *, force: bool) -> None:
    if sheet is not None:
        refuse_to_replace_input(Path(sheet), sources_of(list(data)) if data else ())
        refuse_to_overwrite(Path(sheet), force=force)


def _holding(study: Study, data: tuple[Data, ...], mapping: MappingLike) -> approval.Holding | None:
    if not data:
        return None
    sources, site_mapping = sources_of(list(data)), mapping_of(mapping)
    files = [Path(source).absolute() for source in sources if isinstance(source, Path | str)]
    return approval.Holding(
        read=partial(read, study, sources, site_mapping),
        files=files if len(files) == len(sources) else None,
        mapping=plain(site_mapping.model_dump(exclude_defaults=True), files=str),
    )


def _points(allow: Iterable[str]) -> set[Point]:
    known = {point.value: point for point in Point}
    names = [
        name.strip() for each in ([allow] if isinstance(allow, str) else allow) for name in each.split(",")
    ]
    refuse_all(
        Refusal(f"There is no point {name!r}.", nearest(name, known)) for name in names if name not in known
    )
    return {known[name] for name in names}
