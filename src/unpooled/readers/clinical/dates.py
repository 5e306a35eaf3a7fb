"""Columns of dates to day numbers. The order of day, month and year is proved or declared, never guessed."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from typing import get_args

import numpy as np
import pandas as pd

from unpooled.arrays import Floats
from unpooled.errors import Refusal
from unpooled.readers.labels import MISSING, fold, label
from unpooled.readers.mapping import DateOrder
from unpooled.readers.tables import Table

_TIME_OF_DAY = re.compile(
    r"(?:T|,?\s+|:)\d\d?:\d\d(?::\d\d(?:\.\d+)?)?\s*(?:[AP]M|Z|UTC|[+-]\d\d:?\d\d)?$", re.I
)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_EXCEL_EPOCH = date(1899, 12, 30).toordinal()


def read_dates(table: Table, names: Sequence[str]) -> list[Floats]:
    """Each column as days, with NaN where it is missing. The columns are taken to share one order."""
    columns = [_without_time_of_day(table.frame[table.find(name)]) for name in names]
    texts = {text for column in columns for text in column.unique() if fold(text) not in MISSING}
    declared = table.mapping.date_order
    orders = [declared] if declared else get_args(DateOrder)
    readings = _most_readable({order: {text: _day(text, order) for text in texts} for order in orders})
    days = next(iter(readings.values()))

    def refusal(among: set[str], cause: str, remedy: str) -> Refusal:
        found = next(found for column in columns if len(found := column[column.isin(among)]))
        where = f"Row {found.index[0]}, column {found.name!r}"
        return Refusal(f"{where}: {found.iloc[0]!r} {cause}.", remedy, file=table.file)

    if unread := {text for text in texts if days[text] is None}:
        like = f"in the order {declared}" if declared else "like the others"
        raise refusal(unread, f"is not a whole date {like}", "Write it as in 2020-04-03, or leave it empty.")
    if unclear := {text for text in texts if len({reading[text] for reading in readings.values()}) > 1}:
        choices = " or ".join(f'"{order}"' for order in readings)
        remedy = f"Give the order of day, month and year in the mapping file: date_order = {choices}."
        raise refusal(unclear, "can be read as more than one date", remedy)
    if (serials := set(filter(_is_serial, texts))) and serials != texts:
        # SAS, Stata and Excel count from different days, so a number is comparable only with a number.
        raise refusal(serials, "is a number among dates", "Format it as a date.")
    return [column.map(days).to_numpy(dtype=float) for column in columns]


def _most_readable(readings: dict[str, dict[str, int | None]]) -> dict[str, dict[str, int | None]]:
    faults = {order: list(days.values()).count(None) for order, days in readings.items()}
    return {order: days for order, days in readings.items() if faults[order] == min(faults.values())}


def _without_time_of_day(column: pd.Series) -> pd.Series:
    """The cells as text, which is empty where they are missing."""
    codes, distinct = pd.factorize(column)
    texts = np.array([*(_TIME_OF_DAY.sub("", label(value)) for value in distinct), ""], dtype=object)
    return pd.Series(texts[codes], column.index, object, column.name)


def _is_serial(text: str) -> bool:
    return re.fullmatch(r"\d{5}", text) is not None


def _day(text: str, order: str) -> int | None:
    """The day's ordinal. A four-digit year or a month's name stands where it does, whatever `order` says."""
    if _is_serial(text):
        return _EXCEL_EPOCH + int(text)
    if re.fullmatch(r"(19|20)\d{6}", text):
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    parts = re.findall(r"[a-z]+|[0-9]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text.lower()))
    if len(parts) != 3:
        return None
    if len(parts[0]) == 4 and parts[0].isdigit():
        order = "ymd"
    elif parts[0].isalpha() or parts[1].isalpha():
        order = "mdy" if parts[0].isalpha() else "dmy"
    year, month, day = (parts[order.index(part)] for part in "ymd")
    try:
        if len(year) not in (2, 4) or len(day) > 2:
            return None
        whole_year = int(year) if len(year) == 4 else datetime.strptime(year, "%y").year
        return date(
            whole_year, int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1, int(day)
        ).toordinal()
    except ValueError:
        return None
