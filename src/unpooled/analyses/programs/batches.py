"""Sums by batch. A batch that lies within one site is summed there, and only batches that span sites open."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unpooled.analyses.dominance import ALLOW_IT, leaves_few
from unpooled.analyses.eligibility import Seen
from unpooled.analyses.levels import common_keys, label_keys
from unpooled.analyses.moments import Moments, known_sum, power_sums
from unpooled.analyses.programs.cohort import Cohort
from unpooled.analyses.programs.disclosures import BATCH_GENE_COUNTS, BATCH_SIZES, BATCHES, BATCHES_OUTSIDE
from unpooled.analyses.programs.settings import ProgramSettings
from unpooled.arrays import Floats, Integers, Mask
from unpooled.errors import SharedRefusal
from unpooled.secure.consortium import Consortium
from unpooled.secure.disclosure import Disclosure


@dataclass(frozen=True)
class Batches:
    """The batches that span sites, in an order that all share, and then this site's own."""

    consortium: Consortium
    spanning: int
    members: Mask
    """(batches, own donors)"""
    sizes: Integers
    """(batches, types): donors, at whichever site."""
    number: Integers
    """(types,): batches in the whole consortium."""

    @classmethod
    async def find(cls, consortium: Consortium, settings: ProgramSettings, cohort: Cohort) -> Self:
        keys = label_keys(cohort.table.get(settings.batch, pd.Series(consortium.me, cohort.table.index)))
        spanning = await common_keys(consortium, BATCHES, dict.fromkeys(keys.tolist(), 1), minimum=2)
        members = np.array([*spanning, *np.setdiff1d(keys, spanning)], np.int64)[:, None] == keys
        has = members.T[:, :, None] & cohort.held.T[:, None, :]
        sizes, people, shared = has.sum(axis=0), cohort.people.count(has), len(spanning)

        needed = max(settings.min_donors, 2)
        small = (people > 0) & (people < needed)
        own = np.vstack([sizes[:shared], people[:shared], (sizes > 0)[shared:].sum(0), small[shared:].sum(0)])
        pooled = await known_sum(consortium, BATCH_SIZES, own)
        sizes[:shared], people, (others, small_others) = pooled[:shared], pooled[shared:-2], pooled[-2:]
        if (short := ((people > 0) & (people < needed)).any(axis=0) | (small_others > 0)).any():
            raise SharedRefusal(
                f"A batch has fewer than {needed} people with the cell type "
                f"{', '.join(np.array(settings.cell_types)[short])}, which is too few to correct.",
                "Merge small batches with `labels` in the mappings, remove the cell type, or remove `batch`.",
            )
        if await leaves_few(consortium, BATCHES_OUTSIDE, own[shared:-2], people, settings.min_donors):
            raise SharedRefusal(
                f"One site holds all but fewer than {settings.min_donors} of the people in a batch that spans sites. "
                "It could subtract its own, and be left with their profiles.",
                f'Merge small batches with `labels` in the mappings, or set batch = "site". {ALLOW_IT}',
            )
        return cls(consortium, shared, members, sizes, (people > 0).sum(axis=0) + others)

    async def pool(
        self, disclosure: Disclosure, by_batch: NDArray[Any], of_own: NDArray[Any]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """`by_batch` (batches, ...) with the spanning batches' totals, and the sum of all sites' `of_own` (...)."""
        pooled = await known_sum(
            self.consortium, disclosure, np.concatenate([by_batch[: self.spanning], [of_own]])
        )
        return np.concatenate([pooled[:-1], by_batch[self.spanning :]]), pooled[-1]

    async def count_genes(self, cohort: Cohort, min_donors: int) -> Seen:
        """The counts in each batch that spans sites. A gene needs `min_donors` people in every batch."""
        own = np.zeros((*self.sizes.shape, len(cohort.genes)), np.int64)
        for batch, rows in enumerate(self.members):
            own[batch] = cohort.people_with_gene(rows)
        needed, spanning = min_donors * (self.sizes[..., None] > 0), self.spanning
        short_here = (own[spanning:] < needed[spanning:]).sum(axis=0)
        pooled, short_at_sites = await self.pool(BATCH_GENE_COUNTS, own, short_here)
        enough = (pooled[:spanning] >= needed[:spanning]).all(axis=0) & (short_at_sites == 0)
        return Seen(own[:spanning], pooled[:spanning], enough & (self.number[:, None] > 0))

    def power_sums(self, values: Floats) -> Floats:
        """One cell type's `values` (own donors, genes) to (batches, 2, genes)."""
        return np.reshape([power_sums(values[rows]) for rows in self.members], (-1, 2, values.shape[1]))

    async def moments(
        self, disclosure: Disclosure, sums: Floats, donors: Integers
    ) -> tuple[Moments, Moments]:
        """From `sums` (batches, 2, types, genes): each batch's moments, and the grand mean with all the squares
        within batches."""

        def of(sums: Floats) -> Moments:
            return Moments.of(sums.swapaxes(0, 1), self.sizes[..., None])

        own = np.stack([sums[:, 0], of(sums).squares], axis=1)[self.spanning :].sum(axis=0)
        sums, (total, squares) = await self.pool(disclosure, sums, own)
        each = of(sums)
        total = total + sums[: self.spanning, 0].sum(axis=0)
        return each, Moments(total / donors[:, None], squares + each.squares[: self.spanning].sum(axis=0))
