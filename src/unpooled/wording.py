"""How reports and sheets write things for people."""

from datetime import date


def long_date(day: date) -> str:
    """`3 January 2027`"""
    return f"{day.day} {day:%B %Y}"
