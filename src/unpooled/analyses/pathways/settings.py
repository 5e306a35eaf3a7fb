"""The `[pathways]` table of a study."""

from typing import Literal

from pydantic import Field

from unpooled.analyses.base import Settings
from unpooled.analyses.pathways import disclosures
from unpooled.analyses.pathways.prior import MIN_SET_SIZE
from unpooled.documents import NamedFile
from unpooled.secure.disclosure import Disclosure, Point


class PathwaysSettings(Settings):
    MINIMUMS = ("min_donors", "min_other_donors")

    gene_sets: tuple[NamedFile, ...] = Field(min_length=1, description="GMT files.")
    scale: Literal["log", "counts"] = Field("log", description="Counts become log2(CPM + 1) first.")
    exact: bool = Field(
        False, description="Open the pooled gene covariance to the lead, and fit on all of it."
    )
    cross_validate: bool = Field(True, description="Hold out a fifth of each set, to test links on.")
    rank: int | None = Field(None, ge=1, le=1_000, description="Latent variables; else from the spectrum.")
    max_genes: int | None = Field(None, ge=2 * MIN_SET_SIZE, description="Keep the most variable genes.")
    public: NamedFile | None = Field(None, description="An expression file to add to the fit, counted once.")
    phenotype: str | None = Field(None, description="A sample column to test each latent variable against.")
    person: str | None = Field(None, description="The sample column that says whose sample it is.")
    min_donors: int = Field(
        5, ge=1, description="A gene or phenotype level seen in fewer people is left out."
    )
    min_other_donors: int = Field(
        0, ge=0, description="A gene needs none or so many people outside each site."
    )

    def disclosures(self) -> tuple[Disclosure, ...]:
        return disclosures.declared(
            exact=self.exact, phenotype=self.phenotype is not None, min_other_donors=self.min_other_donors
        )

    def optional_points(self) -> set[Point]:
        return {Point.DOMINANT_SITE, Point.RARE_GENES}
