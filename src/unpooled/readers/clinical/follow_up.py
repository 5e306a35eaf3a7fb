"""Clinical tables to follow-up: a time, an event, a group and covariates for each patient."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from unpooled.arrays import Floats
from unpooled.errors import Refusal, noting, refuse_all
from unpooled.readers.clinical.durations import question_unit, read_times, times_from_dates
from unpooled.readers.clinical.patients import (
    PATIENT_COLUMNS,
    identify_patients,
    join_patients,
    patient_column,
)
from unpooled.readers.clinical.scores import holder_of, scores_of
from unpooled.readers.labels import label
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.records import Records, empty_table, leave_out, missing_in
from unpooled.readers.source import Source, describe
from unpooled.readers.tables import Table, read_table

NO_GROUP = "all"

Covariates = Mapping[str, Sequence[object] | None]
"""Each covariate's declared labels, or None if it is a number."""


@dataclass(frozen=True, eq=False)
class FollowUp(Records):
    """A row per patient.

    `time` and `entry` (NaN without delayed entry) are in the study's unit, and not yet cut at its horizon.
    `event` is 0 if censored, 1 for the event, and 2... for the competing events in their declared order.
    `group` is `all` if the study has none. A covariate may be missing: the patient still counts in the curve.
    """

    @classmethod
    def empty(cls, covariates: Covariates | None = None, columns: Iterable[str] = ()) -> Self:
        numeric = [name for name, labels in (covariates or {}).items() if labels is None]
        types = {"time": float, "entry": float, "event": np.int64} | dict.fromkeys(numeric, float)
        table = empty_table(["time", "entry", "event", "group", *(covariates or ()), *columns])
        return cls(table.astype(types), leave_out(), ())


@dataclass(frozen=True)
class _Wanted:
    """What the study asks of every file."""

    time: str
    unit: str
    horizon: float
    event: str
    event_codes: Mapping[str, int]
    group: str | None
    groups: Sequence[object]
    entry: str | None
    patient: str | None
    covariates: Covariates
    columns: Sequence[str]


def read_follow_up(
    sources: Sequence[Source],
    *,
    time: str,
    unit: str,
    horizon: float,
    event: str,
    event_values: Sequence[object],
    censored_values: Sequence[object],
    competing: Mapping[str, Sequence[object]] | None = None,
    group: str | None = None,
    groups: Sequence[object] = (),
    entry: str | None = None,
    patient: str | None = None,
    covariates: Covariates | None = None,
    columns: Sequence[str] = (),
    mapping: SiteMapping,
) -> FollowUp:
    """Read the sources as more patients of one cohort, and refuse with all their problems at once."""
    outcomes = [censored_values, event_values, *(competing or {}).values()]
    codes = {label(value): code for code, values in enumerate(outcomes) for value in values}
    wanted = _Wanted(
        time, unit, horizon, event, codes, group, groups, entry, patient, covariates or {}, columns
    )
    if not sources:
        return FollowUp.empty(covariates, columns)
    files = [describe(source) for source in sources]
    problems = [*_clashing_names(wanted), *_given_twice(sources)]
    with noting(problems):
        identifiers = filter(mapping.columns.__contains__, PATIENT_COLUMNS)
        strays = mapping.check_names(
            [time, event, group, entry, patient, *identifiers, *wanted.covariates, *columns]
        )
    parts = []
    for place, source in enumerate(sources, start=1):
        with noting(problems):
            parts.append(_read_one(source, wanted, mapping, f"file {place}, " if len(sources) > 1 else ""))
    refuse_all(problems)
    table, notes = join_patients([part.table for part in parts], files)
    table["person"] = table.index
    return FollowUp(
        table,
        pd.concat([part.left_out for part in parts], ignore_index=True),
        tuple(dict.fromkeys([*(note for part in parts for note in part.notes), *notes, *strays])),
    )


def _given_twice(sources: Sequence[Source]) -> list[Refusal]:
    paths = Counter(Path(source).resolve() for source in sources if isinstance(source, Path | str))
    return [
        Refusal("This file is given twice.", "Give it once.", file=path) for path in paths if paths[path] > 1
    ]


def _clashing_names(wanted: _Wanted) -> list[Refusal]:
    """A further column may take the name of one of `FollowUp`'s own only if it is that very column."""
    own = {"time": wanted.time, "entry": wanted.entry, "event": None, "group": wanted.group, "person": None}
    return [
        Refusal(
            f"A further column cannot be called {name!r}.", "Give it another name, and map the site's to it."
        )
        for name in dict.fromkeys([*wanted.covariates, *wanted.columns])
        if own.get(name, name) != name or (name == "group" and wanted.covariates.get(name, ()) is None)
    ]


def _read_one(source: Source, wanted: _Wanted, mapping: SiteMapping, row_prefix: str) -> FollowUp:
    names = [wanted.time, wanted.event, wanted.group, wanted.entry, mapping.start, *mapping.end]
    table = read_table(source, mapping, [*filter(None, names), *wanted.covariates])
    if table.frame.empty:
        raise Refusal("The table has no rows.", "Check the export.", file=table.file)
    problems: list[Refusal] = []
    rows = len(table.frame)
    with noting(problems):
        table = table.take(table.accepted())
    with noting(problems):
        everyone, notes = _patients(table, wanted, row_prefix)
    refuse_all(problems)

    patients, left_out = _usable(everyone, delayed=bool(wanted.entry))
    if patients.empty:
        cause = f"No patient is left: {', '.join(dict.fromkeys(left_out['reason']))}."
        raise Refusal(cause, "Check that the study and the mapping name the right columns.", file=table.file)
    if filtered := rows - len(everyone):
        left_out = pd.concat([leave_out([""], "rows outside the mapping's filter", filtered), left_out])
    if mapping.unit and mapping.unit != wanted.unit:
        notes.append(f"Times were converted from {mapping.unit} to {wanted.unit}.")
    notes += missing_in(patients, wanted.covariates, "patients")
    return FollowUp(patients, left_out, tuple(notes))


def _patients(table: Table, wanted: _Wanted, row_prefix: str) -> tuple[pd.DataFrame, list[str]]:
    """`FollowUp.table` for every row, with an `event` of -1 where it is missing; and doubts about the unit."""
    mapping, patient = table.mapping, patient_column(table, wanted.patient)
    problems: list[Refusal] = []
    read: dict[str, Any] = {"time": np.nan, "entry": np.nan, "event": 0, "group": NO_GROUP}
    with noting(problems):
        ids = identify_patients(table, patient, row_prefix=row_prefix)
    with noting(problems):
        read["time"] = _times(table, wanted.time, mapping.end, wanted.unit)
        doubts = question_unit(table, wanted.time, read["time"], wanted.unit, wanted.horizon)
    if wanted.entry:
        with noting(problems):
            read["entry"] = _times(table, wanted.entry, [mapping.entry] if mapping.entry else [], wanted.unit)
            _refuse_entry_after_exit(table, read["entry"], read["time"])
    with noting(problems):
        status = table.labels(wanted.event, wanted.event_codes).cat.codes
        read["event"] = np.array([*wanted.event_codes.values(), -1], dtype=np.int64)[status]
    if wanted.group:
        with noting(problems):
            read["group"] = _values(table, wanted.group, wanted.groups)
    scores = None
    if wanted.covariates:
        with noting(problems):
            scores = scores_of(table, patient)
    for name, declared in (dict.fromkeys(wanted.columns, ()) | dict(wanted.covariates)).items():
        with noting(problems):
            read.setdefault(name, _values(holder_of(name, table, scores), name, declared))
    refuse_all(problems)
    return pd.DataFrame(read, index=ids), doubts


def _times(table: Table, column: str, dates: Sequence[str], unit: str) -> Floats:
    return times_from_dates(table, dates, unit) if dates else read_times(table, column, unit)


def _values(table: Table, name: str, declared: Sequence[object] | None) -> np.ndarray:
    """Numbers if `declared` is None; else labels, which are free if it is empty."""
    if declared is not None:
        return table.labels(name, declared or None).to_numpy(dtype=object)
    table.find(name)
    try:
        return table.numbers(name)
    except Refusal as refusal:
        remedy = f"{refusal.remedy} If the column holds labels, the study must list them in `levels`."
        raise Refusal(refusal.cause, remedy, file=refusal.file) from None


def _refuse_entry_after_exit(table: Table, entry: Floats, time: Floats) -> None:
    if (late := (entry > time) & ~np.isclose(entry, time, rtol=1e-9, atol=0)).any():
        cause = f"Entry comes after the end of follow-up {table.where(late)}."
        raise Refusal(cause, "Count both times from the same start.", file=table.file)


def _usable(patients: pd.DataFrame, *, delayed: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The patients who count, and the others, each under the first reason that applies."""
    reasons = {
        "missing time": patients["time"].isna(),
        "missing status": patients["event"] < 0,
        "missing group": patients["group"].isna(),
        "missing entry time": patients["entry"].isna() & delayed,
        "never at risk: entry at the end of follow-up": patients["entry"] >= patients["time"],
    }
    keep, lost = np.ones(len(patients), dtype=bool), []
    for reason, applies in reasons.items():
        lost.append(leave_out(patients.index[keep & applies.to_numpy()], reason))
        keep &= ~applies.to_numpy()
    return patients if keep.all() else patients.loc[keep].copy(), pd.concat(lost)
