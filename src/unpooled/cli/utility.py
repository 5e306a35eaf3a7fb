"""The command that asks whether programs are worth it."""

from typing import Annotated

from typer import Option

import unpooled
from unpooled.cli.options import DataFiles, Force, MappingFile, OutFolder, StudyFile
from unpooled.cli.terminal import say, showing_progress


def utility(
    study: StudyFile,
    data: DataFiles,
    out: OutFolder,
    sites: Annotated[
        int | None, Option(metavar="N", help="Federate over this many sites; 3 by default.")
    ] = None,
    split_by: Annotated[str | None, Option(metavar="COLUMN", help="Make the sites from this column.")] = None,
    folds: Annotated[int, Option(metavar="N", min=2, help="Folds of the cross-validation.")] = 5,
    seed: Annotated[int, Option(metavar="N", min=0, help="Seed of the folds and the bootstrap.")] = 0,
    mapping: MappingFile = None,
    force: Force = False,
) -> None:
    """Test whether programs predict better than one cell type."""
    with showing_progress():
        result = unpooled.utility(
            study,
            data,
            sites=sites,
            split_by=split_by,
            folds=folds,
            seed=seed,
            mapping=mapping,
            out=out,
            force=force,
        )
    cautions = "".join(f"  Take care: {line}\n" for line in result.story.distrust)
    say(f"{result!r}\n{cautions}Report: {out / 'report.html'}")
