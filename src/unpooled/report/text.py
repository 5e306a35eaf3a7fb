"""Sections as plain text, for a terminal. Users' text stays text."""

import io
import shutil
from collections.abc import Sequence

import rich.box
import rich.console
import rich.table

from unpooled.analyses.story import Section, Table
from unpooled.report.html import LONGEST_TABLE


def as_text(sections: Sequence[Section]) -> str:
    width = min(shutil.get_terminal_size((110, 24)).columns, 120)
    console = rich.console.Console(
        file=io.StringIO(), width=width, markup=False, emoji=False, highlight=False, force_jupyter=False
    )
    with console.capture() as captured:
        for section in sections:
            console.print(f"\n{section.title}\n{'=' * min(width, len(section.title))}")
            for block in section.blocks:
                console.print(_as_rich(block) if isinstance(block, Table) else block)
    return "\n".join(line.rstrip() for line in captured.get().splitlines()).strip()


def _as_rich(table: Table) -> rich.table.Table:
    cut = f" The first {LONGEST_TABLE} of {len(table.frame):,} rows." * (len(table.frame) > LONGEST_TABLE)
    shown = rich.table.Table(
        box=rich.box.ASCII2, caption=(table.caption + cut).strip() or None, caption_justify="left"
    )
    for name in table.frame.columns:
        shown.add_column(name, overflow="fold")
    for row in table.frame.head(LONGEST_TABLE).itertuples(index=False):
        shown.add_row(*map(str, row))
    return shown
