"""A report that is not a study's result (an audit, a bundle, a test of utility), in memory and as a folder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from unpooled.analyses.findings import Part
from unpooled.analyses.story import Story
from unpooled.errors import Refusal
from unpooled.report import html, storage


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    marker: str
    """The JSON file that holds `summary`, and says that the folder is complete."""
    title: str
    subtitle: str
    marking: str
    story: Story
    summary: Mapping[str, Any]
    tables: Mapping[str, pd.DataFrame]
    texts: Mapping[str, str] = field(default_factory=dict)
    """Other files, by name."""

    def __repr__(self) -> str:
        return "\n".join([f"{self.title}: {self.subtitle}", *(f"  {line}" for line in self.story.found)])

    def _repr_html_(self) -> str:
        return html.render("summary.html", self.story, None, title=self.title, subtitle=self.subtitle)

    def save(self, out: Path | str, *, force: bool = False) -> None:
        """Write the folder, whole or not at all."""
        out = Path(out)
        self._refuse_other_files(out)
        with storage.whole_folder(out, self.marker, Part(self.summary, self.tables), force=force) as folder:
            page = html.page(
                self.story, folder, title=self.title, subtitle=self.subtitle, marking=self.marking
            )
            for name, text in {"report.html": page, **self.texts}.items():
                (folder / name).write_text(text, encoding="utf-8")

    def _refuse_other_files(self, out: Path) -> None:
        """Even --force must not overwrite another kind of report, or put a bundle among confidential files."""
        own = {self.marker, *storage.files_listed(out / self.marker)}
        for file in out.glob("report.html" if self.marking == html.CONFIDENTIAL else "**/[!.]*"):
            if file.is_file() and file.relative_to(out).as_posix() not in own:
                cause = f"This folder holds other files, such as {file.name}."
                raise Refusal(cause, "Name a new folder.", file=out)
