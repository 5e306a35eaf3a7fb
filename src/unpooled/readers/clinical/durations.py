"""Follow-up and entry times in the study's unit, from durations or dates, and doubts about their unit."""

import re
from collections.abc import Iterable
from functools import reduce

import numpy as np

from unpooled.arrays import Floats
from unpooled.errors import Refusal
from unpooled.readers.clinical.dates import read_dates
from unpooled.readers.mapping import DAYS
from unpooled.readers.tables import Table

_UNIT_WORDS = {
    **{word: unit for unit in DAYS for word in (unit, unit.removesuffix("s"))},
    "wks": "weeks",
    "mos": "months",
    "mths": "months",
    "yrs": "years",
}
_LONGEST_YEARS = 60
_ENOUGH_PATIENTS = 5
"""Fewer patients than this may all have short or long follow-up by chance."""


def read_times(table: Table, column: str, unit: str) -> Floats:
    """A column of durations, converted from the site's unit."""
    if _is_timedelta(table, column):
        times = (table.frame[table.find(column)] / np.timedelta64(1, "D")).to_numpy(dtype=float) / DAYS[unit]
    else:
        times = table.numbers(column) * (DAYS[table.mapping.unit or unit] / DAYS[unit])
    return _not_negative(times, table, f"column {table.find(column)!r} is negative")


def _is_timedelta(table: Table, column: str) -> bool:
    return table.frame[table.find(column)].dtype.kind == "m"


def times_from_dates(table: Table, ends: Iterable[str], unit: str) -> Floats:
    """The time from the mapping's `start` to the first of `ends` that has a date."""
    mapping, ends = table.mapping, list(ends)
    # All of a file's dates share one order, so a day above 12 in any column settles it.
    names = [name for name in dict.fromkeys((mapping.start, *mapping.end, mapping.entry)) if name]
    days = dict(zip(names, read_dates(table, names), strict=True))
    end = reduce(
        lambda first, second: np.where(np.isnan(first), second, first), (days[name] for name in ends)
    )
    times = (end - days[names[0]]) / DAYS[unit]
    return _not_negative(times, table, f"{' or '.join(map(repr, ends))} is before {names[0]!r}")


def _not_negative(times: Floats, table: Table, fault: str) -> Floats:
    if (negative := times < 0).any():
        raise Refusal(
            f"A time cannot be negative, but {fault} {table.where(negative)}.",
            "Correct it; a missing time is an empty cell.",
            file=table.file,
        )
    return times


def units_named(table: Table, column: str) -> set[str]:
    """The units that the file itself gives: in the column's name (`OS_MONTHS`), or in CDISC's `AVALU`."""
    text = table.find(column)
    if text.upper() == "AVAL" and table.has("AVALU"):
        text = " ".join(table.labels("AVALU").cat.categories)
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return {_UNIT_WORDS[word] for word in words if word in _UNIT_WORDS}


def _most_in_a_longer_unit(unit: str) -> float:
    return _LONGEST_YEARS * (1 if unit == "months" else 12)


def question_unit(table: Table, column: str, times: Floats, unit: str, horizon: float) -> list[str]:
    """Refuse times whose unit is in doubt, until the site declares it. A slighter doubt becomes a note."""
    declared, times = table.mapping.unit, times[~np.isnan(times)]
    if table.mapping.start or not len(times) or _is_timedelta(table, column):
        return []
    named = units_named(table, column)
    misnamed = named and (declared or unit) not in named
    longest = times.max()
    too_long = unit != "days" and (
        longest * DAYS[unit] > _LONGEST_YEARS * DAYS["years"] or np.median(times) > 5 * horizon
    )
    if misnamed:
        doubt = f"Column {table.find(column)!r} seems to be in {' or '.join(sorted(named))}"
        doubt += f", but is read as {declared or unit}."
    elif longest < horizon / 4 or too_long:
        doubt = (
            f"The longest follow-up is {longest:.4g} {unit}, and the study's horizon is {horizon:g} {unit}."
        )
    else:
        return []
    # Short follow-up under a generous horizon is a doubt only if a longer unit would make sense of it.
    too_short = longest < horizon / 10 and unit != "years" and longest <= _most_in_a_longer_unit(unit)
    implausible = not named and len(times) >= _ENOUGH_PATIENTS and (too_short or too_long)
    if not declared and (misnamed or implausible):
        raise Refusal(
            f"{doubt} Is the file in another unit?",
            f'Declare its unit in the mapping file (unit = "months", say), even if that is "{unit}".',
            file=table.file,
        )
    return [f"{doubt} Check the unit."]
