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
_LIFETIME_YEARS = 120
_LONGEST_YEARS = 60
"""Longer follow-up is more likely to be in another unit."""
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
    elapsed, which = end - days[names[0]], " or ".join(map(repr, ends))
    if (endless := elapsed > _LIFETIME_YEARS * DAYS["years"]).any():
        cause = f"{which} is over {_LIFETIME_YEARS} years after {names[0]!r} {table.where(endless)}."
        raise Refusal(cause, "Empty the cells that hold a placeholder, such as 9999-12-31.", file=table.file)
    return _not_negative(elapsed / DAYS[unit], table, f"{which} is before {names[0]!r}")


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


def question_unit(table: Table, column: str, times: Floats, unit: str, horizon: float) -> list[str]:
    """Refuse times whose unit is in doubt, until the site declares it. A slighter doubt becomes a note."""
    declared, times = table.mapping.unit, times[~np.isnan(times)]
    if table.mapping.start or not len(times) or _is_timedelta(table, column):
        return []
    named, longest = units_named(table, column), times.max()
    too_long, too_short = _too_long(times, unit, horizon), _too_short(longest, unit, horizon)
    if named and (declared or unit) not in named:
        grave, seen = True, " or ".join(sorted(named))
        doubt = f"Column {table.find(column)!r} seems to be in {seen}, but is read as {declared or unit}."
    elif longest < horizon / 4 or too_long:
        grave = not named and len(times) >= _ENOUGH_PATIENTS and (too_short or too_long)
        doubt = (
            f"The longest follow-up is {longest:.4g} {unit}, and the study's horizon is {horizon:g} {unit}."
        )
    else:
        return []
    if grave and not declared:
        raise Refusal(
            f"{doubt} Is the file in another unit?",
            f'Declare its unit in the mapping file (unit = "months", say), even if that is "{unit}".',
            file=table.file,
        )
    return [f"{doubt} Check the unit."]


def _too_long(times: Floats, unit: str, horizon: float) -> bool:
    years = times.max() * DAYS[unit] / DAYS["years"]
    return unit != "days" and bool(years > _LONGEST_YEARS or np.median(times) > 5 * horizon)


def _too_short(longest: float, unit: str, horizon: float) -> bool:
    """Short follow-up under a generous horizon is a doubt only if a longer unit would make sense of it."""
    years_in_a_longer_unit = longest if unit == "months" else longest / 12
    return unit != "years" and longest < horizon / 10 and years_in_a_longer_unit <= _LONGEST_YEARS
