"""The command that drafts a study."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unpooled.analyses import NAMES
from unpooled.cli.options import Force
from unpooled.cli.terminal import say


def init(
    analysis: Annotated[str, Argument(metavar="|".join(NAMES), help="The analysis.")],
    file: Annotated[Path, Argument(metavar="FILE", help="This site's data.")],
    name: Annotated[str | None, Option(metavar="TEXT", help="The study's name.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    out: Annotated[
        Path | None, Option(metavar="STUDY", help="Where to write it; else it is printed.")
    ] = None,
    force: Force = False,
) -> None:
    """Draft a commented study from your own file."""
    from unpooled.api.init import init as draft
    from unpooled.files import atomic_file, refuse_to_replace_input
    from unpooled.readers.source import sources_of

    text = draft(analysis, file, name=name, sheet=sheet)
    if out is None:
        say(text.rstrip())
        return
    refuse_to_replace_input(out, sources_of(file))
    with atomic_file(out, force=force) as path:
        path.write_text(text, encoding="utf-8")
    say(f"Wrote {out}. Open it, and check each line that it marks.")
