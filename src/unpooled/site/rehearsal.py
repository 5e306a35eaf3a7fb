"""Running a study on data that one holds oneself: pooled, or with every party on this machine."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unpooled import limits
from unpooled.errors import Refusal
from unpooled.leakage.terms import REHEARSAL, Stance
from unpooled.network.endpoint import Watcher
from unpooled.progress import working
from unpooled.readers.records import Records
from unpooled.report.result import Result
from unpooled.secure import simulation
from unpooled.secure.consortium import Pooled
from unpooled.secure.federated import Federated
from unpooled.site.party import Outcome, result_of, take_part
from unpooled.site.study import Study

UNASSIGNED = "unassigned"


def run_pooled(study: Study, data: Records) -> Result:
    with working("Fitting"):
        outcome = simulation.run_alone(take_part(Pooled(study.disclosures), study, data))
        return result_of(study, "pooled", _with_all_data(study, outcome, []), {"pooled": outcome})


def run_simulated(study: Study, sites: Mapping[str, Records], **options: Any) -> Result:
    """The lead's result, with every site's own part. The options are those of `rehearse`."""
    lead, outcomes = rehearse(study, sites, **options)
    return result_of(study, "simulated", _with_all_data(study, lead, list(outcomes.values())), outcomes)


def rehearse(
    study: Study,
    sites: Mapping[str, Records],
    *,
    quorum: int | None = None,
    absent: Collection[str] = (),
    stances: Mapping[str, Stance] | None = None,
    watcher: Watcher | None = None,
) -> tuple[Outcome, dict[str, Outcome]]:
    """The lead's outcome and every party's. Adds a lead without data and allows what the study asks for."""
    _check_names(list(sites))
    roles = simulation.rehearsal_roles(
        sorted(sites, key=absent.__contains__), study.operations, quorum=quorum
    )
    nothing = study.analysis.empty(study.settings)

    async def program(consortium: Federated) -> Outcome:
        stance = (stances or {}).get(consortium.me, REHEARSAL)
        return await take_part(consortium, study, sites.get(consortium.me, nothing), stance)

    with working(f"Fitting across {len(sites)} sites, under encryption"):
        outcomes = simulation.simulate(
            program, roles, study.disclosures, study=study.hash, absent=absent, watcher=watcher
        )
    return outcomes[roles.lead], outcomes


def _with_all_data(study: Study, lead: Outcome, everyone: Sequence[Outcome]) -> Outcome:
    if study.analysis.with_all_data is None:
        return lead
    workings = [lead.findings.workings, *(each.findings.workings for each in everyone if each is not lead)]
    shared = study.analysis.with_all_data(study.settings, workings, lead.findings.shared)
    return replace(lead, findings=replace(lead.findings, shared=shared))


def _check_names(names: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not 0 < len(name.encode()) <= 80:
            raise Refusal(f"{name!r} cannot name a site.", "Use 1 to 80 characters.")
        if seen.setdefault(name.casefold(), name) != name:
            cause = f"The sites {seen[name.casefold()]!r} and {name!r} differ only in letter case."
            raise Refusal(cause, "Spell them alike if they are one site, or else rename one.")


def split_evenly(study: Study, data: Records, count: int) -> Mapping[str, Records]:
    """Deal people out to `count` sites, in a fixed shuffle that does not depend on the order of rows."""
    limits.SITES.check(count)
    if study.analysis.split and (sites := study.analysis.split(study.settings, data, count)):
        return sites
    person, people = pd.factorize(data.table["person"], sort=True)
    if not 2 <= count <= len(people):
        raise Refusal(
            f"{len(people)} people cannot fill {count} sites.", f"Ask for 2 to {len(people)} sites."
        )
    site = np.random.default_rng(0).permutation(len(people))[person] % count
    return _split(data, site, [f"site{number + 1}" for number in range(count)])


def split_by(study: Study, data: Records, column: str) -> Mapping[str, Records]:
    """A site for each value of `column`. Rows without one form a site too, so that nobody is lost."""
    if study.analysis.split and (sites := study.analysis.split(study.settings, data, column)):
        return sites
    site, names = pd.factorize(data.table[column].astype(object).fillna(UNASSIGNED), sort=True)
    limits.SITES.check(len(names))
    if (pd.Series(site).groupby(data.table["person"].to_numpy()).nunique() > 1).any():
        cause = f"Splitting by {column!r} puts one person at two sites, where they would count twice."
        raise Refusal(cause, "Split by a column that has one value for each person.")
    return _split(data, site, [str(name) for name in names])


def _split(data: Records, site: np.ndarray, names: Sequence[str]) -> dict[str, Records]:
    """What the reader left out belongs to no site, so the first alone lists it."""
    rest = replace(data, left_out=data.left_out[:0])
    rows = pd.Series(site).groupby(site).indices
    return {name: (rest if number else data).take(rows[number]) for number, name in enumerate(names)}
