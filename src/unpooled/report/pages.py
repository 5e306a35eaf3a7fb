"""The two reports of a result: the consortium's, and each site's own."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from unpooled.analyses.findings import Part
from unpooled.analyses.story import Section, Story, Table
from unpooled.report import html
from unpooled.report.record import Record
from unpooled.secure.disclosure import Point
from unpooled.secure.trust import collusions, incidentals
from unpooled.wording import listed, long_date

_MODES = {
    "pooled": "pooled on one machine, without cryptography",
    "simulated": "rehearsed on one machine, under full cryptography",
    "deployed": "run across institutions, under full cryptography",
}


def write_report(folder: Path, run: Record, story: Story, sites: Mapping[str, Part]) -> None:
    sections = [*story.sections, *_exclusions(sites), _disclosures(run), _provenance(run)]
    page = html.page(
        replace(story, sections=sections),
        folder,
        title=run.study,
        subtitle=subtitle(run),
        marking=html.CONFIDENTIAL,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def write_site_report(folder: Path, run: Record, site: str, story: Story, local: Part) -> None:
    left_out = local.tables["left_out"]
    reading = [
        *local.summary["notes"],
        Table(left_out, "What was not used, and why.") if len(left_out) else "Nobody was left out.",
    ]
    page = html.page(
        replace(story, sections=[*story.sections, Section("How this site's data was read", reading)]),
        folder,
        title=f"{run.study} at {site}",
        subtitle=subtitle(run),
        marking="Describes individuals. Keep it at this site.",
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def with_publication(story: Story, run: Record, shared: Part) -> Story:
    """The story with the gate's verdict and the sites' votes, if there are any."""
    says = list(shared.summary.get("publication", {}).get("says", ()))
    found, tests = says[:1], shared.tables.get("publication_tests")
    if run.signatures and (vetoes := [site for site, vote in run.signatures.votes.items() if vote == "veto"]):
        says.append(f"Publication was vetoed by {listed(vetoes)}.")
        found.append(says[-1])
    elif run.signatures:
        says.append("Every site has signed. `unpooled release` writes the version that may be published.")
    if not says:
        return story
    table = [] if tests is None else [Table(tests, "Each test at each level that was tried.")]
    sections = [*story.sections, Section("Publication", [*says, *table])]
    return replace(story, found=[*story.found, *found], sections=sections)


def notebook_summary(run: Record, story: Story) -> str:
    first = replace(story, sections=[Section("", story.plots[:1])])
    return html.render("summary.html", first, None, title=run.study, subtitle=subtitle(run))


def subtitle(run: Record) -> str:
    sites = "" if run.mode == "pooled" else f" of {len(run.roles.sites):,} sites"
    return f"{run.analysis.capitalize()} analysis{sites}, {_MODES[run.mode]}, {long_date(run.finished)}"


def _exclusions(sites: Mapping[str, Part]) -> Iterator[Section]:
    """Only points at the sites' own lists: a reason or a small count can describe one person."""
    if any(len(part.tables["left_out"]) for part in sites.values()):
        where = "Each site's own report and left_out.csv, under sites/, say which and why."
        yield Section("Left out", [f"Some records, or parts of them, were not used. {where}"])


def _disclosures(run: Record) -> Section:
    if run.mode == "pooled":
        return Section("What was disclosed to whom", ["Nothing left this machine."])
    rows = [(each.what, each.readers, each.operation, each.times) for each in run.disclosures if each.times]
    allowed = "Real sites would have to allow" if run.mode == "simulated" else "Every site allowed"
    return Section(
        "What was disclosed to whom",
        [
            Table(pd.DataFrame(rows, columns=["What", "Readers", "Operation", "Times"])),
            *_roles(run),
            *(f"{allowed} “{point}”. {Point(point).risk}" for point in run.points),
        ],
    )


def _roles(run: Record) -> Iterator[str]:
    roles, used = run.roles, {each.operation for each in run.disclosures if each.times}
    combiner = f" Combiner: {roles.combiner}." if "count" in used else ""
    if run.mode == "simulated":
        yield "This rehearsal added the parties that hold no data, and filled the roles itself."
    yield f"Sites: {listed(roles.sites)}. Lead: {roles.lead}.{combiner}"
    yield from collusions(roles, used)
    yield from incidentals(roles, used)


def _provenance(run: Record) -> Section:
    rows = [(key, _setting(value)) for key, value in run.settings.items() if value not in (None, [], {})]
    return Section(
        "Study",
        [
            Table(pd.DataFrame(rows, columns=["Setting", "Value"])),
            f"{run.software}. Study hash {run.study_hash}.",
        ],
    )


def _setting(value: object) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_setting(item)}" for key, item in value.items())
    if isinstance(value, list):
        return listed([_setting(item) for item in value] or ["none"])
    return str(value).lower() if isinstance(value, bool) else str(value).removesuffix(".0")
