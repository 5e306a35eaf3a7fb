"""Analysing data that one holds oneself."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from unpooled.api.arguments import Out, check_out, read, saved
from unpooled.errors import Refusal, nearest, noting, refuse_all
from unpooled.files import atomic_file, refuse_to_overwrite, refuse_to_replace_input
from unpooled.readers.mapping import MappingLike, mapping_of
from unpooled.readers.records import Records
from unpooled.readers.source import Data, sources_of
from unpooled.report.result import Result
from unpooled.report.storage import write_table
from unpooled.site import rehearsal
from unpooled.site.study import Study, StudyLike


def pooled(
    study: StudyLike, *data: Data, mapping: MappingLike = None, out: Out = None, force: bool = False
) -> Result:
    """Run the study on all of `data` together, without cryptography. Writes the result's folder to `out`."""
    check_out(out, force=force)
    study = Study.load(study)
    return saved(rehearsal.run_pooled(study, read(study, list(data), mapping)), out, force=force)


def simulate(
    study: StudyLike,
    sites: Mapping[str, Data] | int | None = None,
    *,
    data: Data | None = None,
    split_by: str | None = None,
    mapping: MappingLike = None,
    mappings: Mapping[str, MappingLike] | None = None,
    out: Out = None,
    force: bool = False,
) -> Result:
    """Rehearse the study with every party on this machine, under full cryptography.

    Either `sites` gives each site's data, or `data` is split: by the column `split_by`, or into a number of
    `sites`. `mappings` gives single sites a mapping other than `mapping`.
    """
    check_out(out, force=force)
    study = Study.load(study)
    held: Mapping[str, Records]
    if isinstance(sites, Mapping) and data is None and split_by is None:
        held = _read_sites(study, sites, mapping, mappings or {})
    elif data is not None and isinstance(sites, int) and split_by is None and not mappings:
        held = rehearsal.split_evenly(study, read(study, data, mapping), sites)
    elif data is not None and sites is None and split_by is not None and not mappings:
        held = rehearsal.split_by(study, read(study, data, mapping, [split_by]), split_by)
    else:
        remedy = (
            "Give --site NAME=FILE for each site, or else --data FILE with --split-by COLUMN or --sites N."
        )
        raise Refusal("It is not clear which site holds what.", remedy)
    return saved(rehearsal.run_simulated(study, held), out, force=force)


def _read_sites(
    study: Study, sites: Mapping[str, Data], mapping: MappingLike, mappings: Mapping[str, MappingLike]
) -> dict[str, Records]:
    held = {}
    problems = [
        Refusal(f"There is a mapping for {name!r}, which is not a site.", nearest(name, sites))
        for name in mappings
        if name not in sites
    ]
    for name, data in sites.items():
        with noting(problems):
            held[str(name)] = read(study, data, mappings.get(name, mapping))
    refuse_all(problems)
    return held


def load(folder: Path | str) -> Result:
    """Open a result's folder."""
    return Result.load(folder)


def project(
    result: Result | Path | str,
    *data: Data,
    mapping: MappingLike = None,
    out: Out = None,
    force: bool = False,
) -> pd.DataFrame:
    """Score new donors or samples with a fitted model. `attrs["notes"]` says what was missing or left out."""
    if out is not None:
        refuse_to_replace_input(Path(out), sources_of(list(data)))
        refuse_to_overwrite(Path(out), force=force)
    fitted = result if isinstance(result, Result) else Result.load(result)
    if fitted.analysis.project is None:
        cause = f"A {fitted.run.analysis} result has no model to score with."
        raise Refusal(
            cause, "Use a result of programs or pathways.", file=None if fitted is result else result
        )
    scored = fitted.analysis.project(
        fitted.settings, fitted.shared, sources_of(list(data)), mapping_of(mapping)
    )
    scores = scored.tables["scores"]
    scores.attrs["notes"] = list(scored.summary.get("notes", ()))
    if out is not None:
        with atomic_file(Path(out), force=force) as file:
            write_table(scores, file)
    return scores
