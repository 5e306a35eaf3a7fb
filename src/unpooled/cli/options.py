"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

StudyFile = Annotated[Path, Argument(metavar="STUDY", help="The study's TOML file.")]
ResultFolder = Annotated[Path, Argument(metavar="RESULT_DIR", help="The folder of a finished result.")]
DataFiles = Annotated[
    list[Path],
    Option(
        "--data", metavar="FILE", help="A data file. Repeat for several, or quote a pattern: 'counts/*.txt'."
    ),
]
MappingFile = Annotated[
    Path | None,
    Option("--mapping", metavar="FILE", help="A TOML file that maps the data's names to the study's."),
]
OutFolder = Annotated[Path, Option("--out", metavar="DIR", help="Where to write the result.")]
Force = Annotated[bool, Option("--force", help="Replace what is there.")]
