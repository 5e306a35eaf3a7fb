"""A finished analysis, in memory and as a folder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
from pydantic import ValidationError

from unpooled import analyses
from unpooled.analyses.base import Analysis, Settings
from unpooled.analyses.findings import Part
from unpooled.analyses.story import Story
from unpooled.documents import plain
from unpooled.errors import Refusal, nearest
from unpooled.files import as_file_name
from unpooled.progress import working
from unpooled.report import figures, pages, storage
from unpooled.report.record import Record

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.figure import Figure

MARKER = "result.json"


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """What a study found. `summary` and `tables` describe the cohort; `sites` describes individuals."""

    run: Record
    summary: Mapping[str, Any]
    tables: Mapping[str, pd.DataFrame]
    sites: Mapping[str, Part]

    @classmethod
    def of(cls, run: Record, shared: Part, sites: Mapping[str, Part]) -> Self:
        """With summaries as JSON holds them, so that a fresh result behaves as one that was loaded."""
        local = {name: replace(part, summary=plain(part.summary)) for name, part in sites.items()}
        return cls(run, plain(shared.summary), shared.tables, local)

    @property
    def analysis(self) -> Analysis[Any, Any]:
        return analyses.named(self.run.analysis)

    @cached_property
    def settings(self) -> Settings:
        return self.analysis.settings.parse(self.run.settings)

    @property
    def shared(self) -> Part:
        return Part(self.summary, self.tables)

    @cached_property
    def story(self) -> Story:
        story = self.analysis.story(self.settings, self.shared)
        return pages.with_publication(story, self.run, self.shared)

    @property
    def loadings(self) -> pd.DataFrame:
        return self._table("loadings")

    @property
    def curve(self) -> pd.DataFrame:
        return self._table("curve")

    @property
    def scores(self) -> pd.DataFrame:
        """The scores of the sites at hand, with a column `site`."""
        held = [
            part.tables["scores"].assign(site=name)
            for name, part in self.sites.items()
            if "scores" in part.tables
        ]
        if not held:
            raise AttributeError("this result holds no scores")
        return pd.concat(held, ignore_index=True)

    def _table(self, name: str) -> pd.DataFrame:
        if name not in self.tables:
            raise AttributeError(f"this result has no {name}; its tables are {', '.join(self.tables)}")
        return self.tables[name]

    def to_anndata(self) -> "AnnData":
        """Scores in `obsm` and loadings in `varm`."""
        if self.analysis.to_anndata is None:
            raise Refusal(f"A {self.run.analysis} result has no AnnData form.", "Use its `tables`.")
        return self.analysis.to_anndata(self.settings, self.shared, self.sites)

    def plot(self, name: str | None = None) -> "Figure":
        """One of the report's figures, by default the first."""
        plots = {plot.name: plot for plot in self.story.plots}
        name = name or next(iter(plots), "")
        if name not in plots:
            raise Refusal(f"This result has no figure {name!r}.", nearest(name, plots))
        return figures.draw(plots[name])

    def __repr__(self) -> str:
        lines = [f"{self.run.study}: {self.run.analysis}, {self.run.mode}"]
        lines += [f"  {line}" for line in self.story.found]
        return "\n".join(lines + [f"  Take care: {line}" for line in self.story.distrust])

    def _repr_html_(self) -> str:
        return pages.notebook_summary(self.run, self.story)

    def save(self, out: Path | str, *, force: bool = False) -> None:
        """Write the result's folder, whole or not at all."""
        shared = Part({**self.summary, "run": self.run, "site_folders": list(self.sites)}, self.tables)
        with (
            working("Writing the report", 1 + len(self.sites)) as advance,
            storage.whole_folder(Path(out), MARKER, shared, force=force) as folder,
        ):
            pages.write_report(folder, self.run, self.story, self.sites)
            advance(1)
            for name, local in self.sites.items():
                self._save_site(name, local, folder / "sites" / as_file_name(name))
                advance(1)

    def _save_site(self, name: str, local: Part, folder: Path) -> None:
        storage.write_part(local, folder / "site.json")
        tell = self.analysis.site_story
        story = tell(self.settings, self.shared, local) if tell else Story()
        pages.write_site_report(folder, self.run, name, story, local)

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        """Open a result's folder. `sites/`, or some of it, may have been left behind."""
        folder = Path(folder)
        shared = storage.read_part(folder / MARKER)
        summary = dict(shared.summary)
        try:
            run, names, _ = (
                Record.model_validate(summary.pop("run")),
                summary.pop("site_folders"),
                summary.pop("files"),
            )
        except (KeyError, ValidationError):
            raise storage.damaged(folder / MARKER) from None
        local = {name: folder / "sites" / as_file_name(name) / "site.json" for name in names}
        sites = {name: storage.read_part(file) for name, file in local.items() if file.exists()}
        return cls(run, summary, shared.tables, sites)
