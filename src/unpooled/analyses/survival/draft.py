"""A `[survival]` table, guessed from one site's clinical table."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from unpooled.analyses.drafting import (
    FILL_IN,
    RARE,
    as_values,
    blank,
    columns_among,
    common_labels,
    guess,
    option,
    toml,
)
from unpooled.arrays import Floats
from unpooled.errors import Refusal
from unpooled.readers.clinical import patient_column, units_named
from unpooled.readers.mapping import DAYS, SiteMapping
from unpooled.readers.source import Source
from unpooled.readers.tables import Table, read_table

_ENDPOINTS = (
    "os",
    "overall_survival",
    "survival",
    "surv",
    "fu",
    "follow_up",
    "pfs",
    "dfs",
    "rfs",
    "efs",
    "dss",
    "",
)
_TIMES = (
    "AVAL",
    *(f"{end}_{word}" for end in _ENDPOINTS for word in ("time", *DAYS)),
    "tte",
    "duration",
    "stop",
)
_STATUSES = (
    "CNSR",
    *(f"{end}_{word}" for end in _ENDPOINTS for word in ("status", "event")),
    *("vital_status", "death", "dead", "died", "fustat", "os", "censored", "censor", "cens", "outcome"),
)
_ENTRIES = ("entry", "entry_time", "tstart")
_STARTS = (
    "STARTDT",
    "start_date",
    "start",
    "diagnosis_date",
    "date_of_diagnosis",
    "randomisation_date",
    "index_date",
)
_ENDS = (
    "ADT",
    "end_date",
    "end",
    "death_date",
    "date_of_death",
    "last_contact",
    "last_contact_date",
    "last_follow_up",
)
_GROUPS = ("TRTP", "TRT01P", "arm", "treatment", "trt", "rx", "group", "cohort", "sex", "gender")
_REPEATS = ("PARAMCD", "etype", "endpoint", "event_type", "visit")
_ROUND_YEARS = (1 / 12, 1 / 4, 1 / 2, 1, 2, 3, 5, 10, 15, 20, 30, 50)
_NO_EVENT = re.compile(r"^(0\b|no\b|n$|false$|event.free)|alive|living|censor|lost|diseasefree", re.I)


def draft(source: Source) -> str:
    table = read_table(source, SiteMapping(), [*_TIMES, *_STATUSES, *_STARTS, *_ENDS, *_GROUPS])
    patient = patient_column(table, None)
    people = table.identifiers(patient) if patient else None
    lines = ["[survival]", *_time(table), *_status(table, people)]
    if patient:
        lines.append(guess("patient", table.find(patient), "lets each site catch a repeated patient"))
    lines += [
        guess("entry", name, "when observation began, if late") for name in columns_among(table, _ENTRIES)[:1]
    ]
    lines += _group(table, people)
    lines += [
        "",
        option("covariates", ["age", "stage"], "hazard ratios from a Cox model"),
        option("levels", {"stage": ["I", "II"]}, "of covariates that are labels, the reference first"),
        option("exact", True, "releases the whole curve; every site must allow it"),
    ]
    if mapping := [*_dates(table), *_row_filter(table, people)]:
        lines += ["", f"# {FILL_IN}: this site's file needs a mapping file (--mapping FILE) that says:"]
        lines += [f"#   {line}" for line in mapping]
    return "\n".join(lines) + "\n"


def _durations(table: Table) -> tuple[str, Floats] | None:
    for name in columns_among(table, _TIMES):
        with suppress(Refusal):
            times = table.numbers(name)
            if len(times := times[times >= 0]):
                return name, times
    return None


def _time(table: Table) -> Iterator[str]:
    if (found := _durations(table)) is None:
        if any(_dates(table)):
            yield guess("time", "time", "computed from dates, as below")
        else:
            yield guess("time", None, "the column of follow-up times")
        yield guess("unit", "days", "or weeks, months, years")
        yield guess("horizon", 1825, "follow-up is censored here")
        return
    name, times = found
    longest = times.max()
    unit = min(
        units_named(table, name), default="days" if longest > 600 else "months" if longest > 25 else "years"
    )
    # A round number, so that the horizon is no patient's own time.
    rounds = [int(years * 365.25 / DAYS[unit] + 0.01) for years in _ROUND_YEARS]
    horizon = next((each for each in rounds if each and each >= np.quantile(times, 0.9)), rounds[-1])
    yield guess("time", name, "the column of follow-up times")
    yield guess("unit", unit, "days, weeks, months or years")
    yield guess("horizon", horizon, "follow-up is censored here")
    yield option("rmst", horizon, "the mean survival up to this time")


def _status(table: Table, people: pd.Series | None) -> Iterator[str]:
    name = next(
        (name for name in columns_among(table, _STATUSES) if table.labels(name).nunique() <= 12), None
    )
    yield guess("event", name, "the column that says how follow-up ended")
    events, censored = _outcomes(name, common_labels(table.labels(name), people)) if name else ([], [])
    for key, labels, meaning in (("event", events, "the event"), ("censored", censored, "no event")):
        if labels:
            yield guess(f"{key}_values", as_values(labels), f"{meaning}; {RARE}")
        else:
            yield blank(
                f"{key}_values", [f"{FILL_IN}: {meaning}"], "any status that is not listed is refused"
            )
    if len(events) > 1:
        yield option(
            "competing", {"other": as_values(events[1:])}, "move here the events that preclude the first"
        )


def _outcomes(column: str, labels: list[str]) -> tuple[list[str], list[str]]:
    """The labels of events and of censoring, by the usual codings."""
    about_censoring = re.match("ce?ns", column, re.I)
    if labels == ["1", "2"] and not about_censoring:
        return ["2"], ["1"]
    labels = ["0", "1"] if labels in (["0"], ["1"]) else labels
    no = [label for label in labels if _NO_EVENT.search(label)]
    yes = [label for label in labels if label not in no]
    if not no:
        return [], []
    says_if_censored = about_censoring and no[0].lower() in ("0", "no", "n", "false")
    return (no, yes) if says_if_censored else (yes, no)


def _group(table: Table, people: pd.Series | None) -> Iterator[str]:
    for name in columns_among(table, _GROUPS):
        if 2 <= len(labels := common_labels(table.labels(name), people)) <= 6:
            yield guess("group", name, "a curve for each group; remove both lines for one curve")
            yield guess("groups", as_values(labels), RARE)
            return
    yield option("group", "arm", "a curve for each group")
    yield option("groups", ["control", "treated"], "all of its labels")


def _dates(table: Table) -> Iterator[str]:
    starts, ends = columns_among(table, _STARTS), columns_among(table, _ENDS)
    if starts and ends and _durations(table) is None:
        yield f"start = {toml(starts[0])}"
        yield f"end = {toml([*ends])}"


def _row_filter(table: Table, people: pd.Series | None) -> Iterator[str]:
    named = columns_among(table, _REPEATS)
    if (people is not None and people.dropna().duplicated().any()) or table.has("PARAMCD"):
        name = next((name for name in named if table.labels(name).nunique() > 1), None)
        labels = as_values(common_labels(table.labels(name), people)) if name else []
        if name and labels:
            yield "[rows]"
            yield f"{toml(name)} = {toml(labels[0])}  # each patient has several rows: choose one of {toml(labels)}"
        elif name or not table.has("PARAMCD"):
            yield "[rows]"
            yield "COLUMN = VALUE  # some patients have several rows: choose one for each"
