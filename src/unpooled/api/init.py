"""Drafting a study from a site's own file."""

from unpooled import analyses
from unpooled.analyses.drafting import FILL_IN, LEAST_PEOPLE, toml
from unpooled.errors import Refusal, nearest
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.source import Source, sources_of
from unpooled.readers.tables import read_table

_HEADING = f"""\
# A draft from one site's file. Check each line marked CONFIRM, and complete each marked {FILL_IN}.
# It names no patient, and no label that fewer than {LEAST_PEOPLE} people have; read it before you share it.
# Then test it on the file: unpooled check STUDY --data FILE
"""


def init(analysis: str, file: Source, *, name: str | None = None, sheet: str | None = None) -> str:
    """The text of a commented study for `analysis`, with columns and labels guessed from `file`.

    `sheet` chooses among a workbook's sheets.
    """
    if analysis not in analyses.NAMES:
        raise Refusal(f"There is no analysis {analysis!r}.", nearest(analysis, analyses.NAMES))
    draft = analyses.named(analysis).draft
    if draft is None:
        raise Refusal(
            f"A study of {analysis} cannot be drafted.", "Start from the one that `unpooled demo` leaves."
        )
    source = sources_of(file)[0]
    if sheet is not None:
        source = read_table(source, SiteMapping(sheet=sheet)).frame
    # Not the file's name, which may be a patient's.
    return f"{_HEADING}name = {toml(name or analysis)}\n\n{draft(source)}"
