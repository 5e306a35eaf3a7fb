"""The `[programs]` table of a study file."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, ClassVar, Literal, Self

import pandas as pd
from pydantic import Field, model_validator

from unpooled.analyses import alignment, associations, eligibility, moments
from unpooled.analyses.base import Settings
from unpooled.analyses.dominance import DOMINANCE
from unpooled.analyses.programs import disclosures as opens
from unpooled.documents import NamedFile
from unpooled.readers.genes import identify_genes
from unpooled.readers.labels import Label, fold
from unpooled.secure.disclosure import Disclosure, Point

BY_SITE = "site"
"""The `batch` that makes each site a batch, unless the files have a column of this name."""

Count = Annotated[int, Field(ge=1, strict=True)]


class ProgramSettings(Settings):
    MINIMUMS: ClassVar[tuple[str, ...]] = ("min_donors", "min_other_donors")

    cell_types: Annotated[tuple[Label, ...], Field(min_length=1, max_length=100)]
    rank: Annotated[Count, Field(le=100)]
    donor: str = "donor"
    cell_type: str = "cell_type"
    person: str | None = None
    split: Literal["donors", "cell-types"] = "donors"
    min_cells: Annotated[int, Field(ge=0, strict=True)] = 10
    complete_donors: bool = False
    min_donors: Count = 5
    min_other_donors: Annotated[int, Field(ge=0, strict=True)] = 0
    normalise: Literal["tmm", "library"] = "tmm"
    genes: Count | Annotated[tuple[str, ...], Field(min_length=2)] = 500
    model: Literal["svd", "tucker"] = "svd"
    gene_rank: Annotated[Count, Field(le=200)] | None = None
    sweeps: Annotated[Count, Field(le=24)] = 24
    local_rank: Count | None = None
    batch: str | None = None
    phenotype: str | None = None
    gene_sets: tuple[NamedFile, ...] = ()
    resamples: Annotated[int, Field(ge=0, le=1000, strict=True)] = 20

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if faults := list(self._faults()):
            raise ValueError(" ".join(faults))
        return self

    def _faults(self) -> Iterator[str]:
        tucker, by_types, types = self.model == "tucker", self.split == "cell-types", len(self.cell_types)
        if len(set(map(fold, self.cell_types))) < types:
            yield "`cell_types` lists a name twice."
        if tucker and not self.gene_rank:
            yield 'The model "tucker" needs `gene_rank`; twice `rank` is usual.'
        if self.gene_rank and not tucker:
            yield '`gene_rank` needs model = "tucker".'
        if self.gene_rank and self.rank > self.gene_rank * types:
            yield "`rank` cannot exceed `gene_rank` times the number of cell types."
        if self.gene_rank and self.gene_rank > self.rank * types:
            yield "`gene_rank` cannot exceed `rank` times the number of cell types."
        if self.local_rank and (tucker or by_types):
            yield '`local_rank` needs split = "donors" and model = "svd".'
        if self.local_rank and self.local_rank < self.rank:
            yield "`local_rank` must be `rank` or more."
        if by_types and self.batch == BY_SITE:
            yield "When sites hold cell types, all donors are at every site: name a column as `batch`."
        if self.batch and self.batch == self.phenotype:
            yield "`batch` and `phenotype` cannot be the same column."

    @property
    def listed_genes(self) -> pd.Index:
        """`genes`, if it is a list, as the readers would name them."""
        names = [] if isinstance(self.genes, int) else list(self.genes)
        return identify_genes(pd.DataFrame(index=names)).genes

    @property
    def programs(self) -> list[str]:
        return [f"P{number + 1}" for number in range(self.rank)]

    def optional_points(self) -> set[Point]:
        return {Point.DOMINANT_SITE, Point.RARE_GENES}

    def disclosures(self) -> tuple[Disclosure, ...]:
        dominance = replace(DOMINANCE, times=1 + self.sweeps * (self.model == "tucker"))
        if self.split == "donors":
            prepare = [opens.COHORT, dominance, *self.per_type_disclosures(), opens.KEPT_GENES, opens.WEIGHTS]
        else:
            prepare = [opens.CLAIMS, opens.LINK, opens.LINKED, opens.PRESENCE, opens.COHORT, dominance]
            prepare += [opens.SOLVABLE, eligibility.OBJECTIONS]
            prepare += [*[opens.NORMALISER] * (self.normalise == "tmm"), opens.OWN_GENES, opens.OWN_WEIGHTS]
        return (
            *alignment.DISCLOSURES,
            *prepare,
            opens.KEPT_TOTALS,
            *self._decomposition(),
            opens.ROTATION,
            opens.SCREE,
            *[opens.UNEVENNESS, opens.NULL_SCREE] * (self.model == "svd"),
            *associations.disclosures(self.phenotype is not None),
            *[opens.ENRICHMENT] * bool(self.gene_sets),
        )

    def per_type_disclosures(self) -> list[Disclosure]:
        """Those of the steps that take one cell type at a time, which are local if sites hold cell types."""
        genes = [
            *eligibility.disclosures(self.min_other_donors),
            *[opens.COUNT_TOTALS, opens.TMM_REFERENCE, opens.TMM_CENTRE] * (self.normalise == "tmm"),
            opens.DETECTED,
        ]
        cohort = [opens.TYPES_OUTSIDE, opens.INCOMPLETE_OUTSIDE]
        if not self.batch:
            return [*cohort, eligibility.GENE_COUNTS, *genes, moments.GENE_TOTALS]
        batches = [opens.BATCHES.counts, opens.BATCHES.buckets, opens.BATCH_SIZES, opens.BATCHES_OUTSIDE]
        protected = [opens.BATCH_LABELLED, opens.BATCH_PHENOTYPES, opens.BATCH_SIDES] * bool(self.phenotype)
        corrected = [opens.BATCH_GENE_COUNTS, *genes, opens.BATCH_TOTALS, opens.KEPT_BATCH_TOTALS]
        restored = [opens.BATCH_ASSOCIATIONS, opens.RESTORED] * bool(self.phenotype)
        return [*cohort, *batches, *protected, *corrected, *restored]

    def _decomposition(self) -> list[Disclosure]:
        factors = opens.PROGRAMS if self.split == "donors" else opens.DONOR_SCORES
        if self.model == "svd":
            return [factors, *[opens.LOADINGS] * (self.split == "cell-types")]
        each_sweep = (opens.SWEEP_LOADINGS, opens.SWEEP_GENES, opens.SWEEP_DONE)
        return [
            opens.GENE_START,
            replace(factors, times=self.sweeps + 1),
            *(replace(each, times=self.sweeps) for each in each_sweep),
            opens.LOADINGS,
        ]
