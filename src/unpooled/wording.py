"""How reports, sheets and messages write things for people."""

from collections.abc import Iterable
from datetime import date


def long_date(day: date) -> str:
    """`3 January 2027`"""
    return f"{day.day} {day:%B %Y}"


def listed(names: Iterable[str], most: int = 12) -> str:
    """`a, b and c`, or of a longer list the first few `and 7 more`."""
    shown = list(names)
    if len(shown) > most + 1:
        shown[most:] = [f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def shortened(label: str, most: int) -> str:
    """Cut in the middle, since long labels often differ only at their end."""
    end = most // 3
    return label if len(label) <= most else f"{label[: most - end - 1]}…{label[-end:]}"
